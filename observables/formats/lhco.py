"""LHC Olympics files, as PGS and Delphes write them."""

from collections.abc import Iterator
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from dcsr.tables.lists import Lists
from observables.expressions.columns import Column
from observables.formats.generated import GeneratedSource, collection, list_columns
from observables.formats.source import Chunk, FileError
from observables.formats.text import numbered_lines

TYPES = {"photon": 0, "electron": 1, "muon": 2, "tau": 3, "jet": 4}
MISSING_MOMENTUM = 6
KNOWN_TYPES = {str(code) for code in (*TYPES.values(), MISSING_MOMENTUM)}
CHARGED = ("electron", "muon", "tau")
# After the index and type; two spare cells may follow.
CELLS = ("eta", "phi", "pt", "m", "ntrk", "btag", "hadem")


class LhcoSource(GeneratedSource):
    format = "LHCO"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        columns = [Column(name, kind="integer") for name in ("event", "trigger")]
        columns += [Column("met", "GeV"), Column("met_phi", "rad")]
        for name in (*TYPES, "bjet"):
            columns += list_columns(name, ("pt", "m"), *(["charge"] if name in CHARGED else []))
            others = {"eta": "", "phi": "rad", "ntrk": "", "hadem": ""}
            others |= {"btag": ""} if name.endswith("jet") else {}
            columns += [Column(f"{name}_{part}", it, jagged=True) for part, it in others.items()]
        self.describe(columns)
        # A file in another dialect is refused on opening.
        next(self.events([]), None)

    def events(self, names: list[str]) -> Iterator[tuple[Any, ...]]:
        head: tuple[int, int] | None = None
        rows: list[list[float]] = []
        width = 0
        for number, line in numbered_lines(self.path):
            cells = line.lstrip("\ufeff").partition("#")[0].split()
            if cells and cells[0] == "0":
                if head is not None:
                    yield self.finished(head, rows)
                head, rows = self.event_line(number, cells), []
            elif cells:
                rows.append(self.object_line(number, cells, len(rows) + 1 if head else 0))
                # A lost cell would move those after it into the wrong columns.
                width = width or len(cells)
                if len(cells) != width:
                    raise self.refusal(number, f"it has {len(cells)} cells, and others {width}")
        if head is not None:
            yield self.finished(head, rows)

    def refusal(self, number: int, cause: str) -> FileError:
        return FileError(f"{self.path}, line {number}, is not standard LHCO: {cause}")

    def event_line(self, number: int, cells: list[str]) -> tuple[int, int]:
        if len(cells) != 3 or not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
            raise self.refusal(number, "an event starts with 0, its number and its trigger word")
        return int(cells[1]), int(cells[2])

    def object_line(self, number: int, cells: list[str], index: int) -> list[float]:
        if cells[0] != str(index):
            expected = f"{index} or 0" if index else "0, which starts an event,"
            raise self.refusal(number, f"it starts with {cells[0][:20]!r} where {expected} is due")
        if not 9 <= len(cells) <= 11:
            raise self.refusal(number, f"an object has 11 cells, not {len(cells)}")
        if cells[1] not in KNOWN_TYPES:
            raise self.refusal(number, f"the type {cells[1][:20]!r} is not 0, 1, 2, 3, 4 or 6")
        try:
            row = [float(cell) for cell in cells[1:9]]
        except ValueError as error:
            raise self.refusal(number, str(error)[:80]) from None
        if not all(map(isfinite, row)):
            raise self.refusal(number, "a value is not finite")
        if row[1 + CELLS.index("pt")] < 0:
            raise self.refusal(number, "its pt is negative")
        return row

    def finished(self, head: tuple[int, int], rows: list[list[float]]) -> tuple[Any, ...]:
        if sum(row[0] == MISSING_MOMENTUM for row in rows) != 1:
            raise FileError(
                f"{self.path} is truncated or damaged: event {head[0]} does not have "
                "exactly one line of missing energy (type 6)"
            )
        return np.array(rows), head

    def assemble(self, rows: Lists, *others: tuple[Any, ...]) -> Chunk:
        kind, *cells = rows.values.T
        parts = dict(zip(CELLS, cells, strict=True))
        # The sign of the track count is a lepton's charge.
        parts["charge"] = np.sign(parts["ntrk"]).astype(np.int32)
        event, trigger = np.array(others[0]).T
        missing = kind == MISSING_MOMENTUM
        chunk: Chunk = {"event": event, "trigger": trigger}
        chunk |= {"met": parts["pt"][missing], "met_phi": parts["phi"][missing]}
        kept = {name: kind == code for name, code in TYPES.items()}
        kept["bjet"] = kept["jet"] & (parts["btag"] >= 1)
        for name, keep in kept.items():
            chunk |= collection(name, rows, keep, parts)
        return chunk
