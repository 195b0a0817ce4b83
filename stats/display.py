"""Numbers as text, and results as tables in a notebook."""

import math
from collections.abc import Mapping, Sequence

from dcsr.tables.display import TextTable, cell_text

Row = Mapping[str, object]
MAX_ROWS = 40


class Tabulated:
    """A result that a notebook shows as the table of its `_rows`."""

    def _rows(self) -> Sequence[Row]:
        raise NotImplementedError

    def _caption(self) -> str:
        return ""

    def _repr_html_(self) -> str:
        rows, caption = self._rows(), self._caption()
        if len(rows) > MAX_ROWS:
            rows, caption = rows[:MAX_ROWS], f"{caption} The first {MAX_ROWS} of {len(rows)} rows."
        filled = (name for row in rows for name, cell in row.items() if cell not in (None, ""))
        header = list(dict.fromkeys(filled))
        cells = ([row.get(name) for name in header] for row in rows)
        return TextTable(header, cells, caption)._repr_html_()


def with_error(value: float, error: float, *, signed: bool = False) -> str:
    """A value rounded to the two leading digits of its error.

    >>> with_error(1.23456, 0.0123)
    '1.235 ± 0.012'
    """
    sign = "+z" if signed else "z"
    if not math.isfinite(value):
        return cell_text(float(value))
    # An error at the level of rounding is none.
    if not 1e-12 * abs(value) < error < math.inf:
        return f"{value:{sign}.4g}"
    # Rounded first, since 0.0998 becomes 0.10.
    decimals = max(0, 1 - math.floor(math.log10(float(f"{error:.2g}"))))
    if decimals > 6 or error >= 1e6:
        return f"{value:{sign}.3{'e' if value else 'g'}} ± {error:.1e}"
    return f"{value:{sign}.{decimals}f} ± {error:.{decimals}f}"
