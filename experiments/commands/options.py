"""The options that say where a command's analysis works and writes."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeInt

import dcsr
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
