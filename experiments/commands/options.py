"""The options that say where a command's analysis works and writes."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeInt

import dcsr
from dcsr import own_process
from experiments.report.workers import rendering_workers
from experiments.settings import Option, Settings


def _some_cores(jobs: int) -> int:
    if jobs == 0:
        raise ValueError("it must be at least 1, or -1 for all cores")
    return jobs


class WorkOptions(Settings):
    """The options of every command that shares its work among processes."""

    jobs: Annotated[int, AfterValidator(_some_cores)] = -1
    """The number of cores to use; −1 for all. The result does not depend on it."""
    scheduler: str | None = None
    """A Dask scheduler's address, tcp://HOST:PORT, to work on its cluster."""

    def on_scheduler(self) -> AbstractContextManager[None]:
        """Without an address, Dask is not even imported."""
        return nullcontext() if self.scheduler is None else dcsr.on_cluster(self.scheduler)

    def rendering_figures(self) -> AbstractContextManager[None]:
        """Have the other cores render a report's figures, unless a user's program is the caller."""
        if self.jobs == 1 or not own_process.is_prepared():
            return nullcontext()
        from joblib import cpu_count

        cores = cpu_count()
        return rendering_workers(
            (min(self.jobs, cores) if self.jobs > 0 else cores + 1 + self.jobs) - 1
        )


class CachedWorkOptions(WorkOptions):
    cache: Path | None = None
    """Folder for finished work; by default DCSR_CACHE, or else your cache folder."""


class RunOptions(WorkOptions):
    """The options of every command that runs an analysis."""

    out: Path | None = None
    """The folder for the report, results.json and the other results."""
    overwrite: Annotated[bool, Option(negatable=True)] = False
    """Replace the results in that folder."""
    seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 0
    """Fixes every random choice: the splits, folds, searches and pseudo-experiments."""
