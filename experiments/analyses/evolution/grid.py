"""Between the words of `dcsr evolve --grid` and the grid of parameters that `dcsr.scan` takes."""

import shlex
from collections.abc import Callable, Mapping
from typing import Any, get_args

from experiments.analyses.evolution.search_settings import comma_separated
from experiments.analyses.evolution.settings import EvolveSettings, Loss
from experiments.wording import assignments


def _seconds(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise ValueError(text)
    return float(text)


# Each option's parameter, and the function that reads one of its values.
_OPTIONS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "time": ("max_time", _seconds),
    "generations": ("generations", int),
    "operators": ("operators", str),
    "max-size": ("max_size", int),
    "population-size": ("population_size", int),
    "islands": ("islands", int),
    "loss": ("loss", {loss: loss for loss in get_args(Loss)}.__getitem__),
    "units": ("units", {"on": None, "off": False}.__getitem__),
}


def grid_of(settings: EvolveSettings) -> dict[str, list[Any]]:
    """The values of each parameter that the grid varies."""
    grid: dict[str, list[Any]] = {}
    for text in settings.grid:
        ((given, values),) = assignments("--grid", [text], "max-size=20,40").items()
        option = given.lower().replace("_", "-")
        if option not in _OPTIONS:
            raise ValueError(f"--grid cannot vary {given!r}; choose from {', '.join(_OPTIONS)}")
        name, read = _OPTIONS[option]
        if name in grid:
            raise ValueError(f"--grid names {option} twice; list its values with commas")
        try:
            grid[name] = list(dict.fromkeys(map(read, comma_separated(values))))
        except (ValueError, KeyError):
            raise ValueError(f"--grid {option} cannot take the values {values!r}") from None
    for loss in grid.get("loss", ()):
        settings.model_copy(update={"loss": loss}).check_options()
    return grid


def grid_options(point: Mapping[str, Any]) -> dict[str, Any]:
    """A point of the grid in the words of --grid."""
    options = {name: option for option, (name, _) in _OPTIONS.items()}
    words = {"units": "off" if point.get("units") is False else "on"}
    return {options[name]: words.get(name, value) for name, value in point.items()}


def flags_of_run(repetition: int, options: Mapping[str, Any]) -> str:
    """The flags that make one of an experiment's runs alone, but for its budget."""
    words = ["--repetition", repetition]
    for name, value in options.items():
        if name == "units":
            words += ["--no-units"] * (value == "off")
        elif name not in ("time", "generations"):
            words += [f"--{name}", value]
    return shlex.join(map(str, words))
