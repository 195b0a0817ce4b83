"""The user's LHE files, cut into pieces that can be showered apart."""

import gzip
import hashlib
import re
import zlib
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
from boltons.iterutils import chunked_iter

from experiments.simulation.merging import matching_commands, require_merged
from observables.formats.lhe_init import Init

EVENT_WEIGHT = re.compile(rb"<event[^>]*>\s*\S+\s+\S+\s+(\S+)")


@dataclass(frozen=True)
class Split:
    """An LHE file's pieces with their event counts, and the factor on Pythia's cross section."""

    pieces: list[tuple[Path, int]]
    correction: float
    matching: tuple[str, ...]
    """The Pythia commands that the file's NLO generator relies on."""


def split_lhe(
    path: Path, commands: Sequence[str], events: int | None, size: int, folder: Path
) -> Split:
    """Cut the first events of an LHE file into complete files, each named after its content.

    Pythia could skip to its share of one file, but the time for that grows with the square of
    the file's size. `commands` are the user's, which say whether the file is to be merged.
    """
    pieces, weights = [], array("d")
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        blocks = _blocks(file, path)
        header = next(blocks)
        stated = header.decode(errors="replace")
        require_merged(path, stated, commands)
        matching = matching_commands(path, stated, commands)
        for group in chunked_iter(islice(blocks, events), size):
            text = b"".join([header, *group, b"</LesHouchesEvents>\n"])
            piece = folder / f"{hashlib.sha256(text).hexdigest()}.lhe"
            piece.write_bytes(text)
            pieces.append((piece, len(group)))
            for weight in EVENT_WEIGHT.findall(text, len(header)):
                # Pythia leaves out an event that it cannot read.
                with suppress(ValueError):
                    weights.append(float(weight))
    found = sum(count for _, count in pieces)
    if found < (events or 1):
        raise ValueError(f"{path} holds only {found:,} events")
    return Split(pieces, _correction(path, header, np.array(weights)), matching)


def _correction(path: Path, header: bytes, weights: np.ndarray) -> float:
    """With IDWTUP = ±3, Pythia takes every weight as ±1, and the <init> block's total as Σ|w|."""
    if (init := Init.parse(header.decode(errors="replace"))) is None:
        raise ValueError(f"{path} is damaged: its <init> block cannot be read")
    strategy = init.strategy
    if abs(strategy) == 3:
        taken = np.sign(weights) if strategy < 0 else np.ones_like(weights)
        if not np.allclose(weights, taken * abs(weights[:1]), rtol=1e-3, atol=0):
            raise ValueError(
                f"{path} has weighted events, but its <init> block says IDWTUP = {strategy}, so "
                "Pythia would ignore the weights; change that to -4 if their mean is in pb"
            )
        return float(len(taken) / taken.sum()) if taken.sum() > 0 else 1.0
    if abs(strategy) == 4 and not init.is_averaged and weights.sum() > 0:
        return float(init.cross_section / weights.mean())
    return 1.0


def _blocks(file: IO[bytes] | gzip.GzipFile, path: Path) -> Iterator[bytes]:
    """The text up to the end of <init>, then that of each event."""
    block, end = [], b"</init>"
    try:
        start = file.read(4096).find(b"<LesHouchesEvents")
        if start < 0:
            raise ValueError(
                f"{path} is not an LHE file: it does not start with <LesHouchesEvents>"
            )
        # Pythia allows nothing before it, not even an XML declaration.
        file.seek(start)
        for line in file:
            if b"<eventgroup" in line:
                raise ValueError(f"{path} has event groups, which cannot be showered")
            block.append(line)
            if end in line:
                yield b"".join(block)
                block, end = [], b"</event>"
            if b"</LesHouchesEvents>" in line and end == b"</event>":
                return
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from error
    raise ValueError(f"{path} is truncated: it does not end with </LesHouchesEvents>")
