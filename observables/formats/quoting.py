"""Text in a CSV file that must come back exactly as it was written.

When writing, text that a spreadsheet or a reader would take for a formula, a number or a missing
value gets an apostrophe before it. When reading, that mark is taken off. The reader works line by
line and trims cells, so a quoted cell with line breaks or outer blanks is first protected with
Unicode noncharacters, which are reserved for such internal use.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from observables.formats.cells import NULLS, SPREADSHEET_ERROR, is_value
from observables.formats.text import MAX_LINE_CHARACTERS, Line, blocks

# Spreadsheets and pandas both read this as missing, while an empty cell is an empty text.
MISSING_TEXT = "#N/A"
EDGE, NEWLINE, RETURN = "\ufdd0", "\ufdd1", "\ufdd2"
BLANKS = " \t\r\n\xa0"

_WORDS = [re.escape(word) for word in sorted(NULLS)] + ["true", "false", "[-+−]?inf(?:inity)?"]
# Dates, times and percentages too, which a spreadsheet would rewrite. A name like 4mu is none.
_NUMERIC = rf"[-+−($€£]?[.,]?[0-9][-0-9.,:/%'’){BLANKS}]*(?:[ed][-+−]?[0-9]+)?"
_MISREAD = "|".join([*_WORDS, _NUMERIC, SPREADSHEET_ERROR, r"\*{3,}", r"[-=+@].+"])
# Text that already looks marked is marked once more, so that reading can undo every mark.
# Arrow and Python both run this pattern, so it keeps to the syntax that they share.
_NEEDS_MARK = rf"(?is)^'*(?:[\t\r].+|[{BLANKS}]*(?:{_MISREAD})[{BLANKS}]*)$"
_COMMENT_OR_QUOTED = re.compile(
    r'^[ \t]*#(?!N/A)[^\r\n]*|(?<![^\s,;|])"([^"]*(?:""[^"]*)*)"(?![^\s,;|])', re.MULTILINE
)
_IS_PLAIN_EDGE = np.array([32 < code < 127 and chr(code) not in "\"'" for code in range(256)])
_PROTECTED = str.maketrans({"\n": NEWLINE, "\r": RETURN})
_ORIGINALS = {EDGE: "", NEWLINE: "\n", RETURN: "\r"}


def marked(text: Any) -> Any:
    """An Arrow array of text, as it is to stand in a file."""
    return pc.replace_substring_regex(text, _NEEDS_MARK, r"'\0").fill_null(MISSING_TEXT)


def restored(cells: pa.ChunkedArray, is_protected: bool) -> pa.ChunkedArray:
    """The text that a column's cells stand for. `is_protected` says if any may be protected."""
    cells = pc.utf8_trim(cells, ' "')
    if pc.any(is_missing := pc.equal(cells, MISSING_TEXT)).as_py():
        cells = pc.if_else(is_missing, None, cells)
    for substitute, original in _ORIGINALS.items() if is_protected else ():
        cells = pc.replace_substring(cells, substitute, original)
    return cells


def restored_name(cell: str) -> str:
    return cell.translate(str.maketrans(_ORIGINALS)).strip()


def row_blocks(path: Path, size: int = 1 << 16, first_line: int = 1) -> Iterator[str]:
    """A table in blocks of whole rows, each row on one line that ends in a plain newline."""
    parts = blocks(path, size, first_line - 1, newline="")
    for block in parts:
        is_plain = '"' not in block or _has_only_plain_quotes(block)
        # An open quote is a stray one if it is still open after the longest line that is allowed.
        limit = len(block) + MAX_LINE_CHARACTERS
        while not is_plain and block.count('"') % 2 and len(block) < limit:
            if not (following := next(parts, "")):
                break
            block += following
        if not is_plain:
            block = _COMMENT_OR_QUOTED.sub(_protected, block)
        yield block.replace("\r\n", "\n").replace("\r", "\n") if "\r" in block else block


def numbered(block: str, first_line: int) -> Iterator[Line]:
    """A block's rows, each with the number of the file's line on which it starts."""
    for row in io.StringIO(block):
        yield first_line, row
        first_line += 1 + inner_breaks(row)


def numbered_rows(path: Path) -> Iterator[Line]:
    number = 1
    for block in row_blocks(path):
        yield from numbered(block, number)
        number += block.count("\n") + inner_breaks(block)


def inner_breaks(rows: str) -> int:
    """How many line breaks lie within the cells of these rows."""
    if EDGE not in rows:
        return 0
    return rows.count(NEWLINE) + rows.count(RETURN) - rows.count(RETURN + NEWLINE)


def _has_only_plain_quotes(block: str) -> bool:
    """Whether no cell needs protection, which is far quicker to tell than to go through them."""
    codes = np.frombuffer(block.encode(), np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    if len(quotes) % 2:
        return False
    breaks = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
    opening, closing = quotes[::2], quotes[1::2]
    return bool(
        _IS_PLAIN_EDGE[codes[opening + 1]].all()
        and _IS_PLAIN_EDGE[codes[closing - 1]].all()
        and not (np.searchsorted(quotes, breaks) % 2).any()
    )


def _protected(match: re.Match[str]) -> str:
    if (text := match[1]) is None:
        return match[0]
    if text.startswith("'") and re.fullmatch(_NEEDS_MARK, text[1:]):
        text = text[1:]
    elif (bare := text.strip(BLANKS)) in NULLS or is_value(bare):
        # Some programs put every cell in quotes, numbers included.
        return match[0]
    elif text == text.strip().strip('"') and "\n" not in text and "\r" not in text:
        return match[0]
    return f'"{EDGE}{text.translate(_PROTECTED)}{EDGE}"'
