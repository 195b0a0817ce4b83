"""`dcsr evolve`."""

from pathlib import Path
from typing import Annotated

from pydantic import PositiveFloat

from experiments.analyses.checks.settings import ComparedSamples, DataSettings
from experiments.analyses.evolution.settings import EvolveSettings
from experiments.commands.flags import Given, command
from experiments.commands.options import RunOptions
from experiments.samples.reading import Reading
from experiments.settings import Option, Settings, Several


class EvolveFlags(DataSettings, EvolveSettings):
    time: PositiveFloat | None = None
    """Seconds to search for. 60, unless --generations is given."""
    target: Annotated[str | None, Option(type=list[str], read=lambda typed: typed[0])] = None
    """The column that the formula should reproduce, or be sensitive to. Repeat the option for a
    formula of each. Without it, the formula is a discriminant of --signal against --background."""


class ClassOptions(Settings):
    help_group = "Samples"

    label: str | None = None
    """The column that names each event's class. Each class gets a formula and a probability."""
    classes: Annotated[list[str], Several] = []  # noqa: RUF012
    """The same for classes in files of their own: top=top.root w=w.root z=z.root."""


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
    classes: ClassOptions,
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
    from experiments.commands.evolving import Evolving

    evolving = Evolving(files or [], options, samples, given, reading)
    targets = given.values["target"] or []
    if classes.label or classes.classes:
        evolving.classes(classes.label, classes.classes)
    elif len(targets) > 1:
        evolving.targets(targets)
    else:
        evolving.one()
