"""How many of SRSD's 120 equations, in realistic ranges, the default search recovers."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import yaml

from dcsr import Formula
from dcsr.formulas.trees import DimensionError
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.recovery import trials
from experiments.benchmarks.base.recovery.equations import Equation, Variable

OPTIONS = ("time", "seed", "jobs", "problem", "resume")
_BASE_UNITS = ("m", "s", "kg", "K", "V")
_NORMAL_FLOAT32 = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
# FastSRB draws a whole table again if one value is not real, which never ends for these three.
NOT_IN_FASTSRB = ("II.24.17", "B4", "B7")


def measure(setup: Setup) -> Iterator[Measurement]:
    with_units = trials.picked(setup, equations(setup))
    bare = [replace(each, unit=None) for each in with_units]
    scaled = [replace(each, needs_scale=True) for each in with_units if needs_scale(each)]
    parts = {
        "8000-rows": ([replace(each, sizes=_NORMAL_FLOAT32) for each in bare], 0.0, 8000),
        "200-rows": (bare, 0.0, 200),
        "scales": ([replace(each, sizes=_NORMAL_FLOAT32) for each in scaled], 0.0, 8000),
    }
    records, is_standard = trials.run_parts(setup, parts), trials.is_standard(setup)
    for part, label, goal in (("8000-rows", "8,000 rows", 85), ("200-rows", "200 rows", 75)):
        if own := [each for each in records[part] if each["problem"] not in NOT_IN_FASTSRB]:
            yield trials.rate(f"FastSRB's equations, {label}", own, goal if is_standard else None)
        yield trials.rate(f"All equations, {label}", records[part], None)
        yield trials.median_time(label, records[part])
    if scaled:
        label, least = "with units and scales", 100 * (55 / 67) if is_standard else None
        yield trials.rate(f"Those that need a scale, {label}", records["scales"], least)
        yield trials.median_time(label, records["scales"])


def equations(setup: Setup) -> list[Equation]:
    """From the table of FastSRB, arXiv:2508.14481. Physical constants are plain numbers in it."""
    table = yaml.safe_load(setup.file("srsd/expressions.yaml").read_text("utf-8"))
    return [_equation(name, law) for name, law in table.items()]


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


def needs_scale(equation: Equation) -> bool:
    """Whether it holds a physical constant with a unit. Four others just have wrong units."""
    units = {name: each.unit for name, each in equation.variables.items()}
    try:
        Formula.parse(equation.text, units, unit=equation.unit)
    except DimensionError:
        return bool(re.search(r"\d\.\d", equation.text))
    return False
