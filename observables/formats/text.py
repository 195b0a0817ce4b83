"""Reading a text file, compressed or not, in bounded memory."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from observables.formats.source import FileError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd"}
MAX_LINE_CHARACTERS = 1_000_000

Line = tuple[int, str]


@contextmanager
def opened(path: Path, mode: str = "rt", newline: str | None = None) -> Iterator[IO[Any]]:
    """Open a file as UTF-8 text or bytes, decompressing it if its suffix says so."""
    from fsspec.core import OpenFile
    from fsspec.implementations.local import LocalFileSystem

    compression = COMPRESSIONS.get(path.suffix.lower())
    with OpenFile(
        LocalFileSystem(), str(path), mode, compression, encoding="utf-8-sig", newline=newline
    ) as file:
        yield file


def blocks(
    path: Path, size: int = 1 << 16, skipped_lines: int = 0, newline: str | None = None
) -> Iterator[str]:
    """A file's text in blocks of whole lines, each of about `size` characters.

    As for `open`, a `newline` of "" leaves the ends of lines as they are.
    """
    with opened(path, newline=newline) as file:
        for _ in range(skipped_lines):
            file.readline()
        while block := file.read(size) + file.readline(MAX_LINE_CHARACTERS + 1):
            body = block.removesuffix("\n").removesuffix("\r")
            if len(body) - max(body.rfind("\n"), body.rfind("\r")) - 1 >= MAX_LINE_CHARACTERS:
                raise FileError(f"{path} has a line of over {MAX_LINE_CHARACTERS:,} characters")
            yield block


def numbered_lines(path: Path) -> Iterator[Line]:
    return enumerate(chain.from_iterable(map(io.StringIO, blocks(path))), 1)
