"""`dcsr evolve`."""

from pathlib import Path
from typing import Annotated

from pydantic import PositiveFloat

from experiments.analyses.checks.settings import ComparedSamples, DataSettings
from experiments.analyses.evolution.settings import EvolveSettings
from experiments.commands.flags import Given, command
from experiments.commands.options import RunOptions
from experiments.samples.reading import Reading
from experiments.settings import Option
from experiments.store import layouts


class EvolveFlags(DataSettings, EvolveSettings):
    time: PositiveFloat | None = None
    """Seconds to search for. 60, unless --generations is given."""


class EvolveOptions(RunOptions):
    out: Path
    """The run folder, for the formula, the front, the settings and the report."""
    resume: Annotated[bool, Option(negatable=True)] = False
    """Go on from that folder's checkpoints, if it has any. Give the same options again; --time,
    --generations and --runs may be raised."""
    name: str = "learned"
    """The formula's name, and so that of the column which it adds."""


@command
def evolve(
    files: list[str] | None = None,
    /,
    *,
    options: EvolveOptions,
    samples: ComparedSamples,
    given: Given[EvolveFlags],
    reading: Reading,
) -> None:
    """Learn a formula from event files.

    Parameters
    ----------
    files
        Event files or globs.
    """
    # Imported here so that `--help` need not wait for numba and scikit-learn.
    from experiments.analyses.evolution import folder
    from experiments.analyses.evolution.run import EvolveRun, open_files
    from experiments.commands.running import command_run
    from experiments.samples.naming import open_data

    settings, files = given.settings(), files or []
    flags = {"files": files, **samples.model_dump(), **given.values, "reading": vars(reading)}
    flags |= options.model_dump(include={"name", "seed", "jobs"})
    held = folder.held(options.out, options.overwrite, options.resume, settings.is_experiment)
    title = f"Evolution of {options.name}"
    with command_run(layouts.EVOLVE, options, title, flags, held=held, writes_at_once=True) as run:
        simulated = open_files(files, samples, settings, reading)
        run.use([*simulated, *open_data(samples.data, reading)])
        signal, *background = (sample.name for sample in simulated)
        own = options.model_dump(include={"resume", "overwrite"}) | {"held": run.folder}
        own |= samples.data_keys(settings)
        stage = given.build(EvolveRun, signal=signal, background=background, flags=flags, **own)
        run.stage(options.name, stage)
