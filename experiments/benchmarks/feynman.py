"""How many of the 120 Feynman equations the default search recovers, with and without noise."""

from collections.abc import Iterator

import pandas as pd

from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.recovery import trials
from experiments.benchmarks.base.recovery.equations import Equation, Variable

OPTIONS = trials.OPTIONS
_BASE_UNITS = {"m": "m", "s": "s", "kg": "kg", "T": "K", "V": "V"}


def measure(setup: Setup) -> Iterator[Measurement]:
    return trials.recovery_rates(setup, equations(setup), goals={0.0: 80, 0.1: 60})


def equations(setup: Setup) -> list[Equation]:
    """The tables of Udrescu and Tegmark, arXiv:1905.11481."""

    def rows(name: str, key: str) -> list[dict]:
        return pd.read_csv(setup.file(f"feynman/{name}.csv")).dropna(subset=key).to_dict("records")

    units = {
        row["Variable"]: "*".join(
            f"{unit}**{row[column]:g}" for column, unit in _BASE_UNITS.items() if row[column]
        )
        for row in rows("units", "Variable")
    }
    # The published table gives the reciprocal of this one.
    units["mu_drift"] = "s/kg"
    return [
        Equation(row["Filename"], row["Formula"], units[row["Output"]], _variables(row, units))
        for name in ("FeynmanEquations", "BonusEquations")
        for row in rows(name, "Filename")
    ]


def _variables(row: dict, units: dict[str, str]) -> dict[str, Variable]:
    """A row's variables, found by their names since the table's count is wrong in ten rows."""
    return {
        name: Variable(units[name], row[f"v{index}_low"], row[f"v{index}_high"])
        for index in range(1, 11)
        if isinstance(name := row[f"v{index}_name"], str)
    }
