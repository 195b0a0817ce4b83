"""Variables' names on figures, and figures of several panels."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from experiments.report.page import Report
from observables.library.catalogue import catalogue
from stats.style import plain


def label_of(name: str, unit: str = "") -> str:
    """A built-in observable's symbol, or else the name as plain text, with any unit."""
    built_in = name in catalogue and catalogue[name].source != "user"
    text = f"${catalogue[name].label}$" if built_in else plain(name)
    return f"{text} [{plain(unit)}]" if unit else text


@contextmanager
def panels(report: Report, name: str, caption: str, count: int) -> Iterator[list[Any]]:
    """The axes of one figure, in rows of three, or of two if that leaves no gap."""
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    size = (6.4 if count == 1 else 13, rows * (3.9 if columns == 3 else 4.6))
    with report.figure(name, caption, size=size, nrows=rows, ncols=columns, squeeze=False) as axes:
        for spare in axes.flat[count:]:
            spare.remove()
        yield list(axes.flat[:count])
