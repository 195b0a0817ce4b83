"""Where a text table's events start, and the names and units above them."""

import re
from dataclasses import dataclass
from pathlib import Path

from dcsr.tables.headers import header_unit, split_header
from dcsr.tables.units import Unit
from observables.formats.cells import NO_UNIT, NULLS, cells, is_value, is_word
from observables.formats.source import FileError
from observables.formats.text import Line

Row = tuple[int, list[str]]

# To pint these are the pint and the pixel.
NEVER_UNITS = ("pt", "px")


@dataclass(frozen=True)
class Grid:
    """A file's first rows, with their line numbers. `numeric` indexes the columns of numbers."""

    path: Path
    separator: str
    width: int
    rows: list[Row]
    numeric: list[int]

    def first_event(self) -> int:
        """The position in `rows` of the first event."""
        starts = (index for index, (_, row) in enumerate(self.rows) if self.is_event(row))
        start = next(starts, len(self.rows))
        while start > 0 and self.is_flawed_event(start - 1):
            start -= 1
        if start == 0 and self.numbers_columns():
            start = 1
        if start == len(self.rows):
            raise FileError(f"{self.path} has a header but no events")
        return start

    def count(self, row: list[str]) -> tuple[int, int]:
        """How many values and how many words a row has in the columns of numbers."""
        held = [row[index] for index in self.numeric]
        return sum(map(is_value, held)), sum(map(is_word, held))

    def is_event(self, row: list[str]) -> bool:
        if len(row) != self.width:
            return len(row) > 1 and 2 * sum(map(is_value, row)) > len(row)
        values, words = self.count(row)
        return values > words and not any(is_usual_unit(row[index]) for index in self.numeric)

    def is_flawed_event(self, index: int) -> bool:
        """Whether a row above the first clean event is itself an event, with a stray word in it.

        Otherwise it would be taken for the header, and the real header for a title.
        """
        row = self.rows[index][1]
        if len(row) != self.width:
            return False
        values, words = self.count(row)
        if values + words == 0:
            # A row with no values is an event of missing ones, unless it has only dashes, which
            # are units.
            return any(cell not in NO_UNIT for cell in row)
        below_names = index > 0 and self.is_filled(self.rows[index - 1][1])
        if below_names and self.units_in(row) is not None:
            return False
        return values > 0 and (values >= words or below_names)

    def numbers_columns(self) -> bool:
        """Whether the first row is 0, 1, 2, …, which pandas writes for a table without names."""
        (number, row), *others = self.rows
        indexed = row[0] == "" and len(row) > 1
        if row[indexed:] != [str(index) for index in range(self.width - indexed)]:
            return False
        fractions = any("." in cell or "," in cell for _, other in others for cell in other)
        if not indexed and fractions != (self.width > 2):
            raise FileError(
                f"{self.path}, line {number}, may be an event or the numbers that pandas gives "
                "to unnamed columns; put a line of names above it or in its place"
            )
        return indexed or fractions

    def is_filled(self, row: list[str]) -> bool:
        """Whether a row could name the columns. pandas leaves its index unnamed."""
        return len(row) == self.width and all(row[index] for index in self.numeric if index)

    def units_in(self, row: list[str]) -> list[Unit] | None:
        """The units in a row of units; None if it is another kind of row."""
        stated = [cell.strip("[]()") for cell in row]
        if any(cell in NEVER_UNITS for cell in stated):
            return None
        units = [None if cell in NULLS else header_unit(cell, any_unit=True) for cell in stated]
        known = (cell in NULLS or cell == "1" or it for cell, it in zip(stated, units, strict=True))
        return units if any(map(is_usual_unit, row)) or all(known) else None

    def commented_header(self, comments: list[Line]) -> list[Row]:
        """The header in the comments above the events, as NumPy's `savetxt` writes it."""
        texts = [(number, line.strip().lstrip("#").strip()) for number, line in comments]
        found: list[Row] = []
        for number, text in [(number, text) for number, text in texts if text][:-3:-1]:
            splits = (cells(text, it) for it in (self.separator, ",", " "))
            rows = [row for row in map(self.rejoined, splits) if len(row) == self.width]
            # Blanks may also split `pt, eta`, but leave its commas behind.
            row = min(rows, key=lambda row: "".join(row).count(","), default=None)
            if row is None or (any(map(is_value, row)) and self.units_in(row) is None):
                break
            found.insert(0, (number, row))
        return found

    def rejoined(self, row: list[str]) -> list[str]:
        """The cells with `pt [GeV]` joined again, where blanks as separators have cut it in two."""
        if len(row) == self.width or any(" " in cell or not cell for cell in row):
            return row
        return re.findall(r"\S+(?: [\[(]\S*[\])])?", " ".join(row))

    def fitted(self, number: int, header: list[str]) -> list[str]:
        """The header with one cell per column, whichever of the lines end in a separator."""
        row = self.rejoined(header)
        events = [event for line, event in self.rows if line > number]
        if any(row[self.width :]) or any(any(event[len(row) : self.width]) for event in events):
            raise FileError(
                f"{self.path}, line {number}: the header has {len(header)} cells but the rows "
                f"below have {self.width}; check the separator and decimal mark, "
                "or start a title with #"
            )
        return (row + [""] * self.width)[: self.width]

    def names_and_units(self, above: list[Row]) -> list[tuple[str, Unit]]:
        """Each column's name and unit, from the rows above the events. Any title is ignored."""
        if not above:
            return [("", None)] * self.width
        number, header = above[-1][0], self.fitted(*above[-1])
        upper = above[-2][1] if len(above) > 1 else []
        units = self.units_in(header) if self.is_filled(upper) else None
        if units is None:
            return list(map(split_header, header))
        # Any title with the right number of words fills a row.
        bare = all(cell.isalpha() and not is_usual_unit(cell) for cell in header)
        if bare and self.separator == " ":
            raise FileError(
                f"{self.path}, line {number}, may hold names or units; "
                "put units in square brackets, or remove the title above the names"
            )
        named = zip(map(split_header, upper), units, strict=True)
        return [(name, own if unit is None else unit) for (name, own), unit in named]


def is_usual_unit(cell: str) -> bool:
    """Whether a cell is an energy or an angle."""
    return header_unit(cell.strip("[]()"), any_unit=False) is not None
