"""`dcsr demo`."""

from itertools import count
from pathlib import Path
from typing import Literal

from experiments.commands.evolve import evolve
from experiments.commands.flags import command
from experiments.commands.options import RunOptions
from experiments.samples import HWW

SECONDS = 15.0


class DemoOptions(RunOptions):
    out: Path | None = None
    """The run folder. By default dcsr-demo, or the next free name after it."""
    loss: Literal["relative", "resolution"] = "relative"
    """Choi's mean relative error, or the resolution of a template fit."""
    time: float | None = None
    """Seconds to search for. 15, unless --generations is given."""
    generations: int | None = None
    """Stop after this many."""


@command
def demo(*, options: DemoOptions) -> None:
    """Learn a Higgs mass variable from the bundled H→WW sample, and compare it with known ones."""
    names = (Path("dcsr-demo" + f"-{number}" * (number > 1)) for number in count(1))
    folder = options.out or next(name for name in names if options.overwrite or not name.exists())
    seconds = SECONDS if options.time is None and options.generations is None else options.time
    evolve(
        [str(HWW)],
        target=["m_h"],
        constant=["m_W=80.4 GeV"] if options.loss == "resolution" else [],
        compare=["s_mass", "mt_true", "mt_approx"],
        test_fraction=0.3,
        name="m_learned",
        **options.model_dump() | {"out": folder, "time": seconds},
    )
    print(f"Next: dcsr export {folder} --to sympy")
