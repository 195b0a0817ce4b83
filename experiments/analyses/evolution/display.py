"""What `dcsr evolve` shows in the terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from dcsr import Progress

_REFRESH_SECONDS = 0.5
_LOG_SECONDS = 10
_LIVE_ROWS = 12


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> Table:
    """Cells are `Text`, so that brackets in a column's name are not read as markup."""
    table = Table(title=Text(title), title_justify="left", box=box.SIMPLE_HEAD, show_edge=False)
    table.min_width = len(title)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    return table


@contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    """The current front, live on a terminal; in a log, its best formula now and then."""
    console = Console(stderr=True)
    due = 0.0
    with Live(console=console, transient=True, auto_refresh=False) as live:

        def show(progress: Progress) -> None:
            nonlocal due
            if progress.seconds < due or not (front := progress.front()):
                return
            due = progress.seconds + (_REFRESH_SECONDS if console.is_terminal else _LOG_SECONDS)
            status = (
                f"Generation {progress.generation}, {progress.seconds:.0f} s, "
                f"{progress.candidates:,} formulas tried"
                + f", {progress.workers} worker(s)"
                * (progress.workers > 0)
            )
            if not console.is_terminal:
                console.out(f"{status}; loss {front[-1][1]:.5g}: {front[-1][2]}", highlight=False)
                return
            shown = front[:: -(1 + (len(front) - 1) // _LIVE_ROWS)][::-1]
            rows = [(size, f"{loss:.5g}", text) for size, loss, text in shown]
            table = text_table(
                ("Size", "Loss", "Formula"), rows, f"{status}. Ctrl-C stops and keeps the best."
            )
            # Room for the terminal's echo of Ctrl-C, which would else wrap and leave a line behind.
            table.width, table.min_width = console.width - 3, None
            table.columns[-1].no_wrap, table.columns[-1].overflow = True, "ellipsis"
            table.columns[-1].ratio = 1
            live.update(table, refresh=True)

        yield show


def say_forbidden(forbidden: Mapping[str, str]) -> None:
    """`forbidden` is an estimator's `forbidden_`."""
    names = [
        name if name == quantity else f"{name} (nearly the same as {quantity})"
        for name, quantity in forbidden.items()
    ]
    if names:
        print(f"Forbidden: {', '.join(names)}", file=sys.stderr)
