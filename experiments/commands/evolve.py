"""`dcsr evolve`."""

from pathlib import Path

from experiments.analyses.evolution.options import Ingredients, Repeats, Search, Task
from experiments.commands.scheduler import Scheduler, on_scheduler
from experiments.samples.reading import Reading


def evolve(
    files: list[str] | None = None,
    /,
    *,
    out: Path,
    overwrite: bool = False,
    resume: bool = False,
    scheduler: Scheduler = None,
    task: Task | None = None,
    ingredients: Ingredients | None = None,
    search: Search | None = None,
    repeats: Repeats | None = None,
    reading: Reading | None = None,
) -> None:
    """Learn a formula from event files.

    Parameters
    ----------
    files
        Event files or globs.
    out
        The run folder, for the formula, the front, the settings and the report.
    overwrite
        Replace the results in that folder.
    resume
        Go on from that folder's checkpoints, if it has any. Give the same options again; --time,
        --generations and --runs may be raised.
    """
    # Imported here so that `--help` need not wait for numba and scikit-learn.
    from experiments.analyses.evolution.run import run_evolution

    options = (
        task or Task(),
        ingredients or Ingredients(),
        search or Search(),
        reading or Reading(),
    )
    with on_scheduler(scheduler):
        run_evolution(files or [], out, overwrite, *options, repeats, resume)
