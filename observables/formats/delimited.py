"""CSV, TSV and blank-separated tables."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dcsr.tables.headers import SKIMMED, STREAM
from observables.formats.arrow import values_of
from observables.formats.cells import (
    COMMENT,
    EMPTY_ROW,
    FALSE,
    NULLS,
    NUMBER,
    TRUE,
    cells,
    holds_data,
)
from observables.formats.dialect import find_dialect
from observables.formats.generation import Generation, Stream
from observables.formats.quoting import EDGE, inner_breaks, numbered, restored, row_blocks
from observables.formats.source import Chunk, FileError, Source
from observables.formats.text import Line, blocks

BLOCK_CHARACTERS = 1 << 22
SKIPPED_LINE = re.compile(r'\n[ \t,;|"]*[\n#]')
MAY_SKIP = np.array([chr(code) in f"{EMPTY_ROW}#" for code in range(256)])
PLAIN_NUMBER = str.maketrans("−dD", "-ee")
TYPES = {"real": pa.float64(), "integer": pa.int64(), "condition": pa.bool_(), "text": pa.string()}


class DelimitedSource(Source):
    format = "text table"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.dialect = find_dialect(path)
        self.describe(column for column in self.dialect.columns if column is not None)
        self.positions = {
            column.name: index for index, column in enumerate(self.dialect.columns) if column
        }
        headings = "\n".join(self.dialect.headings)
        # Files of several seeds may have been joined with `cat`, each under its own header.
        texts = blocks(path, BLOCK_CHARACTERS) if STREAM.search(headings) else ()
        found = {Stream(it[1], int(it[2])) for text in texts for it in STREAM.finditer(text)}
        self.restore(Generation(is_skim=f"{SKIMMED}]" in headings, streams=tuple(sorted(found))))

    def chunks(self, names: list[str]) -> Iterator[Chunk]:
        # A word in the first column, such as "Total", shows that a row is no event.
        first = self.dialect.columns[0]
        checked = (
            [*dict.fromkeys([*names, first.name])] if first and first.kind != "text" else names
        )
        number = self.dialect.first_line
        for block in row_blocks(self.path, BLOCK_CHARACTERS, number):
            rows = block.encode()
            codes = np.frombuffer(rows, np.uint8)
            starts = codes[np.r_[0, np.flatnonzero(codes[:-1] == ord("\n")) + 1]]
            chunk = None
            if not self.may_mislead(block, starts):
                with suppress(pa.ArrowInvalid):
                    chunk = self.convert(rows, self.dialect.separator, checked)
            if chunk := chunk or self.read_by_line(block, number, checked):
                yield {name: chunk[name] for name in names}
            number += len(starts) + inner_breaks(block)

    def may_mislead(self, block: str, starts: np.ndarray) -> bool:
        """Whether Arrow might take a line for an event that is none, or several lines for one."""
        headings = self.dialect.headings[-2:]
        if any(heading in block for heading in headings) or has_open_quote(block):
            return True
        # Most blocks show by the first character of each line that none is to be skipped.
        return bool(
            MAY_SKIP[starts].any() and SKIPPED_LINE.search("\n" + block.removesuffix("\n") + "\n")
        )

    def read_by_line(self, block: str, first_line: int, names: list[str]) -> Chunk:
        """Leave out the lines that are no events, and tidy the others if Arrow refuses them."""
        lines = list(numbered(block, first_line))
        self.check_comments(lines)
        headings = {STREAM.sub("", heading) for heading in self.dialect.headings}
        # Files joined with `cat` repeat their header, with its byte-order mark.
        lines = [
            (number, text)
            for number, line in lines
            if (text := line.lstrip("\ufeff"))
            and holds_data(text)
            and STREAM.sub("", text.strip()) not in headings
        ]
        if not lines:
            return {}
        rows = "".join(text for _, text in lines)
        if not has_open_quote(rows):
            with suppress(pa.ArrowInvalid):
                return self.convert(rows.encode(), self.dialect.separator, names)
        tidy = "".join(self.tidied(line, names) for line in lines)
        return self.convert(tidy.encode(), "\t", names)

    def check_comments(self, lines: list[Line]) -> None:
        """Refuse a line that starts with # if it may be an event whose first cell is text."""
        first, separator = self.dialect.columns[0], self.dialect.separator
        for number, line in lines if first and first.kind == "text" else ():
            if COMMENT.match(line) and len(cells(line, separator)) == len(self.dialect.columns):
                raise FileError(
                    f"{self.path}, line {number}, may be a comment or an event; "
                    "remove it, or put its first cell in quotes"
                )

    def convert(self, text: bytes, separator: str, names: list[str]) -> Chunk:
        if separator == " ":
            text = b"\n".join([b" ".join(line.split()) for line in text.splitlines()])
        keys = {name: str(self.positions[name]) for name in names}
        # Arrow's threads free their input late; with Python's bytes, that can abort Python's exit.
        owned = pa.allocate_buffer(len(text))
        pa.FixedSizeBufferWriter(owned).write(text)
        table = pyarrow.csv.read_csv(
            pa.BufferReader(owned),
            pyarrow.csv.ReadOptions(
                column_names=[str(index) for index in range(len(self.dialect.columns))]
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in text),
            pyarrow.csv.ConvertOptions(
                column_types={keys[name]: TYPES[self.columns[name].kind] for name in names},
                include_columns=list(keys.values()),
                null_values=list(NULLS),
                true_values=list(TRUE),
                false_values=list(FALSE),
                decimal_point=self.dialect.decimal,
            ),
        )
        is_protected = b'"' in text and EDGE.encode() in text
        return {
            name: values_of(
                restored(table[key], is_protected)
                if self.columns[name].kind == "text"
                else table[key]
            )
            for name, key in keys.items()
        }

    def tidied(self, line: Line, names: list[str]) -> str:
        """A line as Arrow likes it, or an error that names its first bad cell."""
        number, text = line
        row = cells(text, self.dialect.separator)
        width = len(self.dialect.columns)
        if len(row) < width or any(row[width:]):
            raise FileError(
                f"{self.path}, line {number}: {len(row)} cells where the table has {width}; "
                "the line is cut short or has a stray separator"
            )
        tidy = ["NA"] * width
        for name in names:
            cell = row[self.positions[name]]
            kind = self.columns[name].kind
            if kind == "text":
                cell = '"' + cell.replace('"', '""') + '"'
            elif cell not in NULLS and not self.fits(cell, kind):
                expected = {"condition": "true or false", "integer": "a whole number"}
                raise FileError(
                    f"{self.path}, line {number}, column {name!r}: {cell[:40]!r} is not "
                    + expected.get(kind, f"a number with {self.dialect.decimal!r} as decimal mark")
                )
            else:
                cell = cell.translate(PLAIN_NUMBER).removeprefix("+") or "NA"
            tidy[self.positions[name]] = cell
        return "\t".join(tidy) + "\n"

    def fits(self, cell: str, kind: str) -> bool:
        if kind == "condition":
            return cell in TRUE or cell in FALSE
        if kind == "integer":
            return re.fullmatch(r"[-+]?[0-9]{1,19}", cell) is not None and abs(int(cell)) < 2**63
        other_mark = "," if self.dialect.decimal == "." else "."
        return NUMBER.fullmatch(cell) is not None and other_mark not in cell


def has_open_quote(text: str) -> bool:
    return '"' in text and text.count('"') % 2 == 1
