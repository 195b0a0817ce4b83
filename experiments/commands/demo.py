"""`dcsr demo`."""

from itertools import count
from pathlib import Path
from typing import Literal

from experiments.analyses.evolution.options import Ingredients, Search, Task
from experiments.samples import HWW
from experiments.samples.reading import Reading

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
    from experiments.analyses.evolution.run import run_evolution

    names = (Path("dcsr-demo" + f"-{number}" * (number > 1)) for number in count(1))
    folder = out or next(name for name in names if overwrite or not name.exists())
    rivals = ["s_mass", "mt_true", "mt_approx"]
    task = Task(target="m_h", loss=loss, compare=rivals, test_fraction=0.3, name="m_learned")
    ingredients = Ingredients(constant=["m_W=80.4 GeV"] if loss == "resolution" else [])
    budget = SECONDS if time is None and generations is None else time
    search = Search(budget, generations, seed=seed, jobs=jobs)
    run_evolution([str(HWW)], folder, overwrite, task, ingredients, search, Reading())
    print(f"Next: dcsr export {folder} --to sympy")
