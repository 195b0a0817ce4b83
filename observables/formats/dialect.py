"""How a table was typed: its separator, decimal mark and columns."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dcsr.tables.roles import is_identifier
from dcsr.tables.units import Unit
from observables.expressions.columns import Column, Kind
from observables.formats.cells import (
    FALSE,
    NULLS,
    NUMBER,
    TRUE,
    cells,
    holds_data,
    is_numeric,
    is_value,
    is_word,
)
from observables.formats.header import Grid, Row
from observables.formats.quoting import numbered_rows, restored_name
from observables.formats.source import FORMATS, FileError
from observables.formats.text import Line

SAMPLE_ROWS = 500
# In order of preference: a comma beside a semicolon is a decimal mark. TTree::Scan prints stars.
SEPARATORS = ("\t", ";", "|", ",", "*", " ")
EXCEL_SEPARATOR = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

Marked = tuple[int, int, str]


@dataclass(frozen=True)
class Dialect:
    """`columns` has None for a cell that is left empty by a separator at an end of each line.

    `headings` are the lines above the events, which files joined with `cat` repeat.
    """

    separator: str
    decimal: str
    first_line: int
    headings: list[str]
    columns: list[Column | None]


def find_dialect(path: Path) -> Dialect:
    lines, content = first_lines(path)
    declared = EXCEL_SEPARATOR.fullmatch(content[0][1]) if content else None
    content = content[declared is not None :]
    if not content:
        raise FileError(f"{path} is empty")
    grid = split_rows(path, content, declared and declared[1])
    start = grid.first_event()
    first_line = grid.rows[start][0]
    lines = [line for line in lines if line[0] < first_line]
    comments = [line for line in lines if not holds_data(line[1])]
    above = grid.rows[:start] or grid.commented_header(comments)
    above = [(number, list(map(restored_name, row))) for number, row in above]
    events = [(number, row) for number, row in grid.rows[start:] if len(row) == grid.width]
    columns = list(described(grid.names_and_units(above), events, has_header=bool(above)))
    refuse_printed_lists(path, columns, events)
    headings = [line.strip() for _, line in lines if holds_data(line)]
    return Dialect(grid.separator, find_decimal(grid, events), first_line, headings, columns)


def first_lines(path: Path) -> tuple[list[Line], list[Line]]:
    """The start of a file, and those of its lines that hold anything."""
    lines, content = [], []
    for line in numbered_rows(path):
        lines.append(line)
        if holds_data(line[1]):
            content.append(line)
        if len(content) == SAMPLE_ROWS:
            break
    return lines, content


def split_rows(path: Path, content: list[Line], declared: str | None) -> Grid:
    separator, width = find_separator([line for _, line in content], declared)
    rows = [(number, cells(line, separator)) for number, line in content]
    full = [row for _, row in rows if len(row) == width]
    numeric = [
        index for index in range(width) if is_numeric([row[index] for row in full[1:] or full])
    ]
    if not numeric:
        if len(rows) == 1 and width > 1:
            raise FileError(f"{path} has a header but no events")
        raise FileError(f"{path} has no column of numbers; the formats are {FORMATS}")
    return Grid(path, separator, width, rows, numeric)


def find_separator(lines: list[str], declared: str | None) -> tuple[str, int]:
    """A separator that splits the last lines, which lie below any title, and the row's width.

    One that leaves only numbers is best, and then one that leaves some.
    """
    sample = lines[-min(len(lines) // 2 + 1, 50) :]
    found: list[tuple[int, str, int]] = []
    for separator in SEPARATORS if declared is None else declared:
        # A scan's rows also start with a star, unlike those that name a Z*.
        if separator == "*" and not declared and not sample[-1].lstrip().startswith("*"):
            continue
        rows = [cells(line, separator) for line in sample]
        widths = Counter(len(row) for row in reversed(rows))
        if 2 * widths.pop(1, 0) <= len(rows) and len(rows[-1]) + len(rows[0]) > 2:
            width = widths.most_common(1)[0][0]
            last = next(row for row in reversed(rows) if len(row) == width)
            flaws = any(map(is_word, last)) + (not any(map(is_value, last)))
            found.append((flaws, separator, width))
    return min(found, key=lambda it: it[0], default=(0, declared or ",", 1))[1:]


def described(
    header: list[tuple[str, Unit]], events: list[Row], has_header: bool
) -> Iterator[Column | None]:
    names = [name for name, _ in header]
    for index, (name, unit) in enumerate(header):
        values = [row[index] for _, row in events if row[index] not in NULLS]
        if not name and not values:
            yield None
            continue
        if not name and has_header and not any(names[:index]):
            # The levels of a pandas index, which are bookkeeping under either name.
            name = "index" if index == 0 and "index" not in names else f"Unnamed: {index}"
        name = name or f"column{index + 1}"
        yield Column(name, unit, kind_of(name, values))


def kind_of(name: str, values: list[str]) -> Kind:
    if values and not is_numeric(values):
        return "text"
    if values and all(value in TRUE or value in FALSE for value in values):
        return "condition"
    whole = all(re.fullmatch(r"[-+]?\d+", value) for value in values)
    # A real number keeps 15 digits, which would spoil a time stamp or a hash.
    exact = is_identifier(name) or 15 < max(map(len, values), default=0) < 20
    return "integer" if values and whole and exact else "real"


def refuse_printed_lists(path: Path, columns: list[Column | None], events: list[Row]) -> None:
    """Refuse ROOT's printout of lists, which has a column Instance or leaves Row blank."""
    names = [column and column.name for column in columns]
    if names[:2] == [None, "Row"] and ("Instance" in names or not all(it[1] for _, it in events)):
        raise FileError(
            f"{path} is ROOT's printout of lists, with several rows an event; "
            "give the ROOT file itself"
        )


def find_decimal(grid: Grid, events: list[Row]) -> str:
    marked = marked_numbers(events)
    if not marked and grid.separator != "," and len(grid.rows) >= SAMPLE_ROWS - 1:
        # Whole numbers so far: the first fraction decides, however far down it is.
        later = (
            marked_numbers([(number, cells(line, grid.separator))])
            for number, line in numbered_rows(grid.path)
            if number > grid.rows[-1][0] and ("," in line or "." in line) and holds_data(line)
        )
        marked = next(filter(None, later), [])
    commas = [it for it in marked if "," in it[2]]
    grouped = all(THOUSANDS.fullmatch(cell) for _, _, cell in marked)
    if commas:
        unclear = len(commas) < len(marked) or (grouped and grid.separator != ";")
    else:
        # Where semicolons separate, 1.234 beside 950 may well be a thousand.
        pointed = {index for _, index, _ in marked} if grouped and grid.separator == ";" else ()
        unclear = any(row[index].isdecimal() for index in pointed for _, row in events)
    if unclear:
        raise FileError(
            f"{grid.path}, {doubt(marked)}; save the numbers with one decimal mark and no "
            "thousands separator"
        )
    return "," if commas else "."


def doubt(marked: list[Marked]) -> str:
    """Describe why the decimal mark is unclear: it may separate thousands, or both marks occur."""
    firsts = []
    for mark, word in ((",", "comma"), (".", "point")):
        if found := [(line, cell) for line, _, cell in marked if mark in cell]:
            line, example = found[0]
            if all(THOUSANDS.fullmatch(cell) for _, cell in found):
                return f"line {line}: the {word} in {example!r} may mark decimals or thousands"
            firsts.append(f"line {line} has a decimal {word} in {example!r}")
    return ", but ".join(firsts)


def marked_numbers(rows: list[Row]) -> list[Marked]:
    """The line, column and text of each number with a point or a comma."""
    return [
        (line, index, cell)
        for line, row in rows
        for index, cell in enumerate(row)
        if ("." in cell or "," in cell) and NUMBER.fullmatch(cell)
    ]
