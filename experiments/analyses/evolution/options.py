"""The groups of options of `dcsr evolve`."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from cyclopts import Parameter

from experiments.samples.reading import Flag, Several, Signed, assignments

DEFAULT_SECONDS = 60.0
Loss = Literal["squared", "absolute", "relative", "relative_rms", "resolution"]


@Parameter(name="*", group="What to learn")
@dataclass
class Task:
    """What the formula is for.

    Parameters
    ----------
    target
        The column that the formula should reproduce, or be sensitive to.
    loss
        How to judge a formula of the target. By default squared.
    signal
        Signal files, to learn a discriminant instead. FILE:TREE or 'FILE:label == 1' takes a part.
    background
        Background files, for a discriminant or for the resolution loss. NAME=FILE names one.
    scale
        A factor on one sample's weights: ttbar=1.5, or signal=0.01.
    cross_section
        A sample's cross section before any skim or cut, to which its weights are scaled:
        'ttbar=831 pb'. LHE and HepMC files state their own.
    luminosity
        In fb⁻¹. It turns cross sections into expected events.
    hypothesis
        With the resolution loss: the one target value to be best around.
    window
        With the resolution loss: how far from a value its neighbours reach.
    given
        With the resolution loss: a variable to which the formula should add most.
    metric
        What a discriminant is chosen by. By default auc.
    decorrelate
        A variable, such as a mass, in which cuts must leave the background's spectrum as it is.
    compare
        Columns or catalogue variables to score beside the formula.
    test_fraction
        The share of events that the search never sees, on which the result is scored.
    name
        The formula's name, and so that of the column which it adds.
    """

    target: str | None = None
    loss: Loss | None = None
    signal: Annotated[list[str], Several] = field(default_factory=list)
    background: Annotated[list[str], Several] = field(default_factory=list)
    scale: list[str] = field(default_factory=list)
    cross_section: list[str] = field(default_factory=list)
    luminosity: float | None = None
    hypothesis: float | None = None
    window: float | None = None
    given: str | None = None
    metric: Literal["auc", "sic"] | None = None
    decorrelate: str | None = None
    compare: Annotated[list[str], Several] = field(default_factory=list)
    test_fraction: float = 0.2
    name: str = "learned"

    def __post_init__(self) -> None:
        if not 0 <= self.test_fraction <= 0.9:
            raise ValueError(f"--test-fraction must be from 0 to 0.9, not {self.test_fraction}")
        if self.target is None and not (self.signal and self.background):
            raise ValueError("give --target COLUMN, or --signal FILE and --background FILE")
        only_for = {
            "--target": (self.target is not None, ["loss"]),
            "--loss resolution": (self.loss == "resolution", ["hypothesis", "window", "given"]),
            "a discriminant, without --target": (self.target is None, ["metric", "decorrelate"]),
            "a discriminant or --loss resolution": (
                self.target is None or self.loss == "resolution",
                ["background", "scale", "cross_section", "luminosity"],
            ),
        }
        for purpose, (applies, options) in only_for.items():
            for option in options:
                if not applies and getattr(self, option) not in (None, []):
                    raise ValueError(f"--{option.replace('_', '-')} is for {purpose}")


@Parameter(name="*", group="What to learn from")
@dataclass
class Ingredients:
    """The leaves of the search.

    Parameters
    ----------
    variable
        Inputs: columns, patterns, expressions or catalogue names. By default those that --unit
        covers, or else those with a unit, less those that have another role.
    exclude
        Names or patterns to leave out of the inputs.
    drop_missing
        Leave out the columns, or the events, with missing values. By default they are an error.
    no_units
        Ignore all units: ordinary symbolic regression.
    vector
        An object's components, which its invariants replace: l1=px1,py1,pz1,E1 or met=mx,my.
    raw
        Do not recognise vectors by their columns' names.
    constant
        A named quantity that formulas may use: 'm_W=80.4 GeV'.
    block
        A named formula that the search uses as one leaf: 'ht=l1_pt + l2_pt'.
    start
        A formula to start from, as text or as a run folder.
    symmetric
        Two objects whose exchange must change nothing: l1,l2.
    forbid
        Inputs or invariants that the formula must not contain in any spelling: m_l1l2 'dot_*'.
    """

    variable: Annotated[list[str], Several] = field(default_factory=list)
    exclude: Annotated[list[str], Several] = field(default_factory=list)
    drop_missing: Literal["columns", "events"] | None = None
    no_units: Annotated[bool, Flag] = False
    vector: list[str] = field(default_factory=list)
    raw: Annotated[bool, Flag] = False
    constant: list[str] = field(default_factory=list)
    block: list[str] = field(default_factory=list)
    start: Annotated[list[str], Signed] = field(default_factory=list)
    symmetric: list[str] = field(default_factory=list)
    forbid: Annotated[list[str], Several] = field(default_factory=list)

    @property
    def vectors(self) -> dict[str, tuple[str, ...]]:
        declared = assignments("--vector", self.vector, "l1=px1,py1,pz1,E1")
        return {name: _listed(columns) for name, columns in declared.items()}

    @property
    def starting_runs(self) -> list[str]:
        """Those of `start` that are a run folder or a formula file."""
        short = [text for text in self.start if len(text) < 255]
        return [text for text in short if text.endswith(".json") or Path(text).is_dir()]

    def parameters(self) -> dict[str, Any]:
        """As the estimators take them."""
        from experiments.store.runs import load_formula

        runs = self.starting_runs
        return {
            "constants": assignments("--constant", self.constant, "m_W=80.4 GeV"),
            "blocks": assignments("--block", self.block, "ht=l1_pt + l2_pt"),
            "start": [load_formula(text) if text in runs else text for text in self.start],
            "symmetric": [_listed(pair) for pair in self.symmetric],
            "forbid": self.forbid,
        }


@Parameter(name="*", group="The search")
@dataclass
class Search:
    """The budget and shape of the search.

    Parameters
    ----------
    time
        Seconds to search for. 60, unless --generations is given.
    generations
        Stop after this many. With --seed it fixes the result.
    operators
        The operator set, such as '+ - * / sqrt'. By default all of
        + - * / sqrt square abs min max sin cos exp log cosh tanh asin acos atan.
    max_size
        The most nodes in a formula.
    population_size
        The number of trees kept.
    islands
        The number of populations that they are divided into.
    validation_fraction
        The share of the search's events that is kept from training, to choose the formula on.
    seed
        The seed of the split and of the search.
    jobs
        The number of cores to use; −1 for all. The result does not depend on it.
    repetition
        Make this one of an experiment's runs again, alone.
    """

    time: float | None = None
    generations: int | None = None
    operators: Annotated[str | None, Signed] = None
    max_size: int = 40
    population_size: int = 256
    islands: int = 4
    validation_fraction: float = 0.2
    seed: int = 0
    jobs: int = -1
    repetition: int = 1

    def __post_init__(self) -> None:
        if self.time is not None and not 0 < self.time < float("inf"):
            raise ValueError(f"--time must be a positive number of seconds, not {self.time}")
        if self.seed < 0 or self.jobs == 0:
            raise ValueError("--seed must not be negative, and --jobs not 0")

    def parameters(self, grid: Container[str] = ()) -> dict[str, Any]:
        """As the estimators take them. `grid` names those that an experiment will set."""
        names = {"time": "max_time", "seed": "random_state", "jobs": "n_jobs"}
        parameters = {names.get(name, name): value for name, value in vars(self).items()}
        if self.time is None and self.generations is None and "generations" not in grid:
            parameters["max_time"] = DEFAULT_SECONDS
        return parameters


@Parameter(name="*", group="Many runs")
@dataclass
class Repeats:
    """An experiment.

    Parameters
    ----------
    runs
        The number of independent runs of each setting. Each gets the whole budget.
    grid
        Values to try in every combination: max-size=20,40. It can vary time, generations,
        operators, max-size, population-size, islands, loss, and units=on,off.
    """

    runs: int = 1
    grid: Annotated[list[str], Several] = field(default_factory=list)

    @property
    def is_experiment(self) -> bool:
        return self.runs != 1 or bool(self.grid)

    def parameters(self, task: Task) -> dict[str, list[Any]]:
        """The grid, as `dcsr.scan` takes it."""
        grid: dict[str, list[Any]] = {}
        for text in self.grid:
            ((given, values),) = assignments("--grid", [text], "max-size=20,40").items()
            option = given.lower().replace("_", "-")
            if option not in _GRID:
                raise ValueError(f"--grid cannot vary {given!r}; choose from {', '.join(_GRID)}")
            name, read = _GRID[option]
            if name in grid:
                raise ValueError(f"--grid names {option} twice; list its values with commas")
            try:
                grid[name] = list(dict.fromkeys(map(read, _listed(values))))
            except (ValueError, KeyError):
                raise ValueError(f"--grid {option} cannot take the values {values!r}") from None
        for loss in grid.get("loss", ()):
            # Each has to suit the other options, as --loss would.
            replace(task, loss=loss)
        return grid


def grid_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A point of the grid in the words of --grid."""
    options = {name: option for option, (name, _) in _GRID.items()}
    words = {"units": "off" if settings.get("units") is False else "on"}
    return {options[name]: words.get(name, value) for name, value in settings.items()}


def _seconds(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise ValueError(text)
    return float(text)


_GRID: dict[str, tuple[str, Callable[[str], Any]]] = {
    "time": ("max_time", _seconds),
    "generations": ("generations", int),
    "operators": ("operators", str),
    "max-size": ("max_size", int),
    "population-size": ("population_size", int),
    "islands": ("islands", int),
    "loss": ("loss", {loss: loss for loss in get_args(Loss)}.__getitem__),
    "units": ("units", {"on": None, "off": False}.__getitem__),
}


def _listed(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(","))
