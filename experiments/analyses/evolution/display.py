"""The progress of a search in the terminal, and the titles of its losses."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    # Importing it would load the whole search, which `dcsr bdt` seldom needs.
    from dcsr import Progress

FRONT_HEADINGS = {
    "cost": "Cost",
    "loss": "Training loss",
    "validation_loss": "Validation loss",
    "validation_auc": "Validation AUC",
    "validation_sic": "Validation SIC",
    "validation_significance": "Validation significance",
    "validation_information": "Validation information",
    "formula": "Formula",
}
_LOSS_LABELS = {
    None: "Log-loss",
    "squared": "Mean squared error",
    "absolute": "Mean absolute error",
    "relative": "Mean relative error",
    "relative_rms": "Relative RMS",
    "resolution": "Resolution × √N",
    "information": "Error on the coupling × √N",
    "significance": "1 ÷ expected significance",
}
_REFRESH_SECONDS = 0.5
_LOG_SECONDS = 10
_LIVE_ROWS = 12


def loss_label(loss: str | None, front_columns: Iterable[str]) -> str:
    """With errors from variations on its front, the resolution loss is the total error."""
    errors = sum(name.startswith("error_") for name in front_columns)
    return "Total error" if errors > 1 else _LOSS_LABELS[loss]


@contextmanager
def progress_display() -> Iterator[Callable[["Progress"], None]]:
    """The current front, live on a terminal; in a log, its best formula now and then."""
    console = Console(stderr=True)
    due = 0.0
    with Live(console=console, transient=True, auto_refresh=False) as live:

        def show(progress: "Progress") -> None:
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
            title = Text(f"{status}. Ctrl-C stops and keeps the best.")
            table = Table("Size", "Loss", title=title, title_justify="left", box=box.SIMPLE_HEAD)
            table.add_column("Formula", no_wrap=True, overflow="ellipsis", ratio=1)
            # Room for the terminal's echo of Ctrl-C, which would else wrap and leave a line behind.
            table.width, table.show_edge = console.width - 3, False
            for size, loss, text in shown:
                # As `Text`, brackets in a column's name are not read as markup.
                table.add_row(str(size), f"{loss:.5g}", Text(text))
            live.update(table, refresh=True)

        yield show


def say_forbidden(forbidden: Mapping[str, str]) -> None:
    """Print what was forbidden. `forbidden` is an estimator's `forbidden_`."""
    names = [
        name if name == quantity else f"{name} (nearly the same as {quantity})"
        for name, quantity in forbidden.items()
    ]
    if names:
        print(f"Forbidden: {', '.join(names)}", file=sys.stderr)
