"""What the lines and cells of a text table hold."""

import csv
import re

NO_UNIT = ("", "-", "--")
NULLS = frozenset(
    spelling
    for word in (*NO_UNIT, "?", "NA", "N/A", "#N/A", "<NA>", "NaN", "-NaN", "Null", "None")
    for spelling in (word, word.lower(), word.upper())
)
TRUE, FALSE = ("True", "true", "TRUE"), ("False", "false", "FALSE")
# Fortran writes a double's exponent with a D.
NUMBER = re.compile(
    r"[-+−]?(?:(?:\d+(?:\.\d*|,\d+)?|[.,]\d+)(?:e[-+−]?\d+|d[-+]\d+)?|inf(?:inity)?)",
    re.IGNORECASE | re.ASCII,
)
SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]"
# What stands for a number but cannot be read as one, and must not pass for text:
# (1.5), 1.5-, 1 234, 1,234.5, #DIV/0! and Fortran's *****.
FORMATTED_NUMBER = re.compile(
    rf"\(\d[\d.,]*\)|\d[\d.,]*-|-?\d{{1,3}}(?:[\s'’.,]\d{{3}})+(?:[.,]\d+)?"
    rf"|{SPREADSHEET_ERROR}|\*{{3,}}"
)
EMPTY_ROW = ' \t\r\n,;|"'
COMMENT = re.compile(rf"[ \t]*(?!#N/A|{SPREADSHEET_ERROR})#")
# A rule under a header or around a table, and the last line of TTree::Scan.
DECORATION = re.compile(r"(?=.*(?:---|===))[-=+|:\s]+|\*{10,}\s*|==> \d+ selected entr\w+\s*")


def holds_data(line: str) -> bool:
    """Whether a line is no comment, empty row or rule."""
    return line[0].isalnum() or (
        bool(line.strip(EMPTY_ROW)) and not COMMENT.match(line) and not DECORATION.fullmatch(line)
    )


def cells(line: str, separator: str) -> list[str]:
    """The trimmed cells of a line. A space as the separator means any run of blanks."""
    if separator == " ":
        line = " ".join(line.split())
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in row]


def is_value(cell: str) -> bool:
    return (
        bool(NUMBER.fullmatch(cell) or FORMATTED_NUMBER.fullmatch(cell))
        or cell in TRUE
        or cell in FALSE
    )


def is_word(cell: str) -> bool:
    return cell not in NULLS and not is_value(cell)


def is_numeric(column: list[str]) -> bool:
    """Whether a column holds numbers. A stray word is allowed here, and reported with its line."""
    values = [cell for cell in column if cell not in NULLS]
    return any(map(is_value, values[-1:])) or 2 * sum(map(is_value, values)) > len(values)
