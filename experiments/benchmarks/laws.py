"""How many of 40 other physics formulas, at SI magnitudes, the default search recovers."""

import re
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable

from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.recovery import trials
from experiments.benchmarks.base.recovery.equations import Equation, Variable

OPTIONS = trials.OPTIONS


def measure(setup: Setup) -> Iterator[Measurement]:
    return trials.recovery_rates(setup, equations(), goals={})


def equations() -> list[Equation]:
    return read(files("experiments") / "data/laws.toml")


def read(file: Traversable) -> list[Equation]:
    table = tomllib.loads(file.read_text("utf-8"))
    return [_equation(name, law, table.get("constants", {})) for name, law in table["laws"].items()]


def _equation(name: str, law: dict, known: dict) -> Equation:
    variables = {
        symbol: Variable(unit, low, high, spans_decades=scale == ["log"])
        for symbol, (unit, low, high, *scale) in law["variables"].items()
    }
    constants = {
        symbol: Variable(unit, value, value)
        for symbol, (unit, value) in known.items()
        if symbol in re.findall(r"\w+", law["formula"])
    }
    variables |= {symbol: constants.pop(symbol) for symbol in law.get("columns", ())}
    return Equation(name, law["formula"], law["unit"], variables, constants)
