"""The one reader and writer of content that states its format and version."""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from dcsr.tables.files import write_bytes

Content = dict[str, Any]
# What parsing raises on damaged bytes, and what using damaged content raises.
_DAMAGE = (
    *(json.JSONDecodeError, UnicodeDecodeError, RecursionError, zlib.error, BadZipFile, EOFError),
    *(LookupError, TypeError, AttributeError, OverflowError),
)


class NewerVersionError(ValueError):
    """The content is from a later release, so it must not be treated as damaged and replaced."""


@dataclass(frozen=True)
class Format:
    """A stored format. `noun` is what messages call it.

    `migrations[n]` turns the content of version n into that of version n + 1. Every earlier
    version needs one, so the present version follows from their number.
    """

    name: str
    noun: str
    migrations: Mapping[int, Callable[[Content], Content]] = field(default_factory=dict)

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    @property
    def header(self) -> Content:
        return {"format": self.name, "version": self.version}

    def stamped(self, content: Mapping[str, Any]) -> Content:
        """The content, preceded by the format's name and present version."""
        return {**self.header, **content}

    def save(self, path: Path, content: Mapping[str, Any]) -> None:
        """Write JSON atomically. The caller must have the right to replace the file."""
        text = json.dumps(self.stamped(content), indent=2, ensure_ascii=False) + "\n"
        write_bytes(path, text.encode(), overwrite=True)

    def check_version(self, version: Any) -> None:
        # Some JSON tools rewrite 1 as 1.0.
        if type(version) not in (int, float) or version < 1 or version % 1:
            raise ValueError(f"it is damaged, since its format version is {version!r}")
        if version > self.version:
            raise NewerVersionError(
                f"it has format version {version}, from a newer dcsr; upgrade dcsr to read it"
            )

    def upgraded(self, stored: Any) -> Content:
        """Parsed content in the present version. Foreign and newer content is refused."""
        if not isinstance(stored, dict) or stored.get("format") != self.name:
            raise ValueError(f"it is not a dcsr {self.noun}")
        self.check_version(stored.get("version"))
        for version in range(int(stored["version"]), self.version):
            stored = self.migrations[version](stored) | {"version": version + 1}
        return stored

    def parse(self, text: str | bytes) -> Content:
        return self.upgraded(json.loads(text))

    @contextmanager
    def reading(self, source: object) -> Iterator[None]:
        """Word any failure to parse or use content in this block as an error about `source`."""
        try:
            yield
        except _DAMAGE as error:
            detail = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"cannot read {source}: it is damaged, or not a dcsr {self.noun} ({detail})"
            ) from error
        except ValueError as error:
            kind = NewerVersionError if isinstance(error, NewerVersionError) else ValueError
            raise kind(f"cannot read {source}: {error}") from error

    @contextmanager
    def opened(self, path: Path) -> Iterator[Content]:
        """A JSON file's content in the present version, to be used within `reading`."""
        with self.reading(path):
            yield self.parse(path.read_bytes())

    def peek(self, path: Path) -> Content:
        """A file's content in whatever version it has, or {} unless it has this format."""
        if not path.is_file():
            return {}
        with path.open("rb") as file:
            # The name comes first, so a large file of another kind need not be parsed.
            if f'"{self.name}"'.encode() not in file.read(100):
                return {}
        try:
            stored = json.loads(path.read_bytes())
        except (ValueError, RecursionError):
            return {}
        return stored if isinstance(stored, dict) and stored.get("format") == self.name else {}
