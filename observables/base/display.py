"""Small tables for a terminal and for a notebook. Names and cells from a file stay text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from dcsr.tables.roles import Roles, grouped_roles
from observables.base.names import listing


@dataclass(frozen=True)
class Listing:
    """Rows of cells under a header. The columns in `figures` are aligned to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures: range = range(0)

    def lines(self) -> list[str]:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [
            "  ".join(
                cell.rjust(width) if index in self.figures else cell.ljust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        ]

    def html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            sides = ("right" if index in self.figures else "left" for index in range(len(cells)))
            shown = (
                f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )
            return f"<tr>{''.join(shown)}</tr>"

        body = "".join(row("td", cells) for cells in self.rows)
        return f"<table><thead>{row('th', self.header)}</thead><tbody>{body}</tbody></table>"


def as_text(parts: Iterable[str | Listing]) -> str:
    lines = (line for it in parts for line in ([it] if isinstance(it, str) else it.lines()))
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def as_html(parts: Iterable[str | Listing]) -> str:
    shown = (f"<p>{escape(it)}</p>" if isinstance(it, str) else it.html() for it in parts if it)
    # The classes keep MathJax from typesetting what stands between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(shown)}</div>'


def role_lines(roles: Roles, most: int = 20) -> list[str]:
    """A line for each role and reason, which names at most so many of its columns."""
    titles = {"unused": "left out"}
    return [
        f"{titles.get(kind, kind).capitalize()} ({reason}): {listing(names, most)}"
        for (kind, reason), names in grouped_roles(roles)
    ]


def unit_text(unit: str | None) -> str:
    """A pure number shows as 1, and an unknown unit as nothing."""
    return "" if unit is None else unit or "1"
