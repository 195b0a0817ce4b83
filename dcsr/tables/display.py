"""Small tables for a terminal, a report and a notebook. Names and cells always stay text."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from numbers import Integral, Real

# These classes keep MathJax from typesetting what stands between two dollar signs.
NOT_TYPESET = 'class="tex2jax_ignore mathjax_ignore"'


class TextTable:
    """Rows of cells under a header. `print` it, show it in a notebook or add it to a report.

    Cells are turned into text by `cell_text`. The columns whose positions are in `right` are
    aligned to the right, and the others to the left. Without it, a terminal aligns numbers to the
    right, and a notebook follows its own style.

    >>> print(TextTable(["Variable", "AUC"], [("m_ll", 0.81234), ("pt", 0.7)], "Ranking"))
    Ranking
    Variable     AUC
    m_ll      0.8123
    pt           0.7
    """

    def __init__(
        self,
        header: Iterable[str],
        rows: Iterable[Iterable[object]],
        caption: str = "",
        right: Sequence[int] | None = None,
    ) -> None:
        self.header, self.caption = list(header), caption.strip()
        self.rows = [[cell_text(value) for value in row] for row in rows]
        self.right = right

    def lines(self) -> list[str]:
        """The caption, the header and the rows, with the columns padded to line up."""
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        right = self.right
        if right is None:
            columns = enumerate(zip(*self.rows, strict=True))
            right = [at for at, cells in columns if all(map(_starts_like_a_number, cells))]
        lines = [
            "  ".join(
                cell.rjust(width) if at in right else cell.ljust(width)
                for at, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        ]
        return [self.caption, *lines] if self.caption else lines

    def __str__(self) -> str:
        return as_text([self])

    def _repr_html_(self) -> str:
        body = "".join(self._html_row("td", row) for row in self.rows)
        return (
            f"<table {NOT_TYPESET}>"
            f'<caption style="min-width:20em;text-align:left">{escape(self.caption)}</caption>'
            f"<thead>{self._html_row('th', self.header)}</thead><tbody>{body}</tbody></table>"
        )

    def _html_row(self, tag: str, cells: Sequence[str]) -> str:
        shown = []
        for at, cell in enumerate(cells):
            side = "right" if at in (self.right or ()) else "left"
            style = "" if self.right is None else f' style="text-align: {side}"'
            # A value and its error stay on one line.
            text = escape(cell).replace(" ± ", "\xa0±\xa0")
            shown.append(f"<{tag}{style}>{text}</{tag}>")
        return f"<tr>{''.join(shown)}</tr>"


def as_text(parts: Iterable[str | TextTable]) -> str:
    """Lines and tables for a terminal. A control character from a file is shown as `?`."""
    lines = (line for it in parts for line in ([it] if isinstance(it, str) else it.lines()))
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def as_html(parts: Iterable[str | TextTable]) -> str:
    """Paragraphs and tables for a notebook."""
    shown = (
        f"<p>{escape(it)}</p>" if isinstance(it, str) else it._repr_html_() for it in parts if it
    )
    return f"<div {NOT_TYPESET}>{''.join(shown)}</div>"


def cell_text(value: object) -> str:
    """A float gets four significant digits, and a missing value is a dash."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        return "–" if math.isnan(value) else f"{value:.4g}"
    return "–" if value is None else str(value)


def _starts_like_a_number(cell: str) -> bool:
    unsigned = cell.lstrip("+-−–<>≤≥ ")
    return unsigned in ("", "inf") or unsigned[0].isdigit()
