"""The options that say where a command's analysis works and writes."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeInt

from experiments.commands.scheduler import SCHEDULER_HELP
from experiments.settings import Option, Settings


def _some_cores(jobs: int) -> int:
    if jobs == 0:
        raise ValueError("it must be at least 1, or -1 for all cores")
    return jobs


class RunOptions(Settings):
    """The options of every command that runs an analysis."""

    out: Path | None = None
    """The folder for the report, results.json and the other results."""
    overwrite: Annotated[bool, Option(negatable=True)] = False
    """Replace the results in that folder."""
    seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 0
    """Fixes every random choice: the splits, folds, searches and pseudo-experiments."""
    jobs: Annotated[int, AfterValidator(_some_cores)] = -1
    """The number of cores to use; −1 for all. The result does not depend on it."""
    scheduler: Annotated[str | None, Option(help=SCHEDULER_HELP)] = None
