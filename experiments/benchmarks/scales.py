"""How many of the SRSD laws that hold a constant with a unit are recovered with scales=True."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import yaml

from dcsr import Formula
from dcsr.formulas.trees import DimensionError
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.recovery import trials
from experiments.benchmarks.base.recovery.equations import Equation, Variable

OPTIONS = trials.OPTIONS
_BASE_UNITS = ("m", "s", "kg", "K", "V")


def measure(setup: Setup) -> Iterator[Measurement]:
    noiseless = replace(setup, noise=setup.noise or (0.0,))
    return trials.recovery_rates(noiseless, equations(setup), goals={0.0: 100 * 55 / 67})


def equations(setup: Setup) -> list[Equation]:
    """From the table of FastSRB, arXiv:2508.14481."""
    table = yaml.safe_load(setup.file("srsd/expressions.yaml").read_text("utf-8"))
    every = (_equation(name, law) for name, law in table.items())
    return [replace(each, needs_scale=True) for each in every if not _is_scale_free(each)]


def _equation(name: str, law: dict[str, Any]) -> Equation:
    text = law["prepared"].replace("^", "**").replace("3.1415926535897", "pi")
    variables = {key: _variable(each) for key, each in law["vars"].items() if key != "v0"}
    return Equation(name, text.replace("neg(", "(-1)*("), _unit(law["vars"]["v0"]), variables)


def _variable(stored: dict[str, Any]) -> Variable:
    # Some ranges have a remark as a third entry.
    (low, high), (spacing, sign) = map(float, stored["sample_range"][:2]), stored["sample_type"]
    return Variable(_unit(stored), low, high, spacing == "log", sign == "pos_neg", spacing == "int")


def _unit(stored: dict[str, Any]) -> str:
    powers = zip(_BASE_UNITS, stored["units"], strict=True)
    return "*".join(f"{unit}**{power:g}" for unit, power in powers if power)


def _is_scale_free(equation: Equation) -> bool:
    units = {name: each.unit for name, each in equation.variables.items()}
    try:
        Formula.parse(equation.text, units, unit=equation.unit)
    except DimensionError:
        return False
    return True
