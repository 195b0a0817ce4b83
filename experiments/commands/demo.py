"""`dcsr demo`."""

from itertools import count
from pathlib import Path
from typing import Literal

from experiments.commands.evolve import evolve
from experiments.samples import HWW

SECONDS = 15.0


def demo(
    *,
    loss: Literal["relative", "resolution"] = "relative",
    time: float | None = None,
    generations: int | None = None,
    seed: int = 0,
    jobs: int = -1,
    out: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Learn a Higgs mass variable from the bundled H→WW sample, and compare it with known ones.

    Parameters
    ----------
    loss
        Choi's mean relative error, or the resolution of a template fit.
    time
        Seconds to search for. 15, unless --generations is given.
    generations
        Stop after this many.
    seed
        The seed of the split and of the search.
    jobs
        The number of cores to use; −1 for all.
    out
        The run folder. By default dcsr-demo, or the next free name after it.
    overwrite
        Replace the results in that folder.
    """
    names = (Path("dcsr-demo" + f"-{number}" * (number > 1)) for number in count(1))
    folder = out or next(name for name in names if overwrite or not name.exists())
    evolve(
        [str(HWW)],
        target="m_h",
        loss=loss,
        constant=["m_W=80.4 GeV"] if loss == "resolution" else [],
        compare=["s_mass", "mt_true", "mt_approx"],
        test_fraction=0.3,
        name="m_learned",
        time=SECONDS if time is None and generations is None else time,
        generations=generations,
        seed=seed,
        jobs=jobs,
        out=folder,
        overwrite=overwrite,
    )
    print(f"Next: dcsr export {folder} --to sympy")
