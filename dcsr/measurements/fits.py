"""`fit_measurements`, and its result."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc, softmax

from dcsr.formulas.formula import Formula
from dcsr.formulas.parsing import constant_text
from dcsr.measurements.curves import Curve, FitError, FittedCurve, Likelihood, Quadrature, fitted
from dcsr.tables.arrays import Floats, Table
from dcsr.tables.columns import column_of
from dcsr.tables.display import TextTable, as_html, as_text
from dcsr.tables.files import note_input, write_bytes
from dcsr.tables.measurements import Measurements
from dcsr.tables.stored import formats
from dcsr.tables.wording import Argument, ParameterError

SMOOTH_OPERATORS = "+ - * / sqrt square exp log tanh"
DEFAULT_GENERATIONS = 10
MAX_FILE_BYTES = 1_000_000_000
_POOR_FIT = 1e-3
# A formula whose weight is below this share of the best one's is not kept.
_LEAST_WEIGHT = 1e-3
_TEMPLATE_NODES = 32


def fit_measurements(
    data: Measurements,
    formula: str | None = None,
    constants: Mapping[str, str | float] | None = None,
    *,
    name: str = "fit",
    operators: str = SMOOTH_OPERATORS,
    max_size: int = 30,
    generations: int | None = None,
    max_time: float | None = None,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> "MeasurementFit":
    """Find a formula that describes measurements, or fit the constants of a given one.

    Parameters
    ----------
    data
        The values with their errors, or the counts.
    formula
        A formula of the variables and the `constants`. Without it, one is searched for. It is
        integrated over bins that hold counts or totals, and averaged over other bins.
    constants
        The starting value of each constant to fit, with its unit: `{"tau": "2 ps"}`.
    name
        What the formula is called.
    operators, max_size
        The built-in operators of the searches, and the most nodes in their trees.
    generations, max_time
        The length of each of the three searches, and the seconds for all of them together. By
        default each has 10 generations.
    random_state, n_jobs
        The seed, and the number of cores, on which the result does not depend.

    >>> data = Measurements.of([632, 233, 117], {"t": [0, 1, 2, 4]}, units={"t": "ps"})
    >>> fit = fit_measurements(data, "n/tau*exp(-t/tau)", {"n": 900, "tau": "2 ps"})
    >>> "{value:.2f} ± {error:.2f} {unit}".format(**fit.constants.loc["tau"])
    '1.00 ± 0.04 ps'
    """
    if not isinstance(data, Measurements):
        raise ValueError("data must be Measurements; see Measurements.of and .of_histogram")
    if (formula is None) != (not constants):
        raise ParameterError(
            Argument("formula"), " and its starting ", Argument("constants"), " go together"
        )
    likelihood = Likelihood(data)
    if formula is not None:
        result = MeasurementFit([_given(formula, constants or {}, likelihood, name)], [1.0])
    else:
        # Imported here so that a given formula need not wait for the engine.
        from dcsr.measurements.candidates import Candidates

        if not isinstance(operators, str):
            raise ValueError(f"operators must be text, such as {SMOOTH_OPERATORS!r}")
        if generations is None and max_time is None:
            generations = DEFAULT_GENERATIONS
        candidates = Candidates(likelihood, name)
        candidates.add_polynomials()
        options = {"operators": operators, "max_size": max_size, "n_jobs": n_jobs}
        candidates.search(random_state, max_time, generations=generations, **options)
        result = _with_alternatives(*candidates.ranked())
    if result.p_value < _POOR_FIT:
        warnings.warn(
            f"the formula does not describe the measurements (χ²/ndf = {result.chi2:.1f}/"
            f"{result.ndf}), so its errors are too small",
            stacklevel=2,
        )
    return result


def _with_alternatives(chosen: FittedCurve, *others: FittedCurve) -> "MeasurementFit":
    """Each has Akaike's weight (Buckland, Burnham and Augustin, Biometrics 53 (1997) 603).

    Unlike the choice, it ignores a formula's length, since the truth need not be short.
    """

    def criterion(fit: FittedCurve) -> float:
        return fit.chi2 + 2 * len(fit.constants)

    most = min(map(criterion, (chosen, *others))) - 2 * np.log(_LEAST_WEIGHT)
    kept = [chosen, *sorted((it for it in others if criterion(it) <= most), key=criterion)]
    return MeasurementFit(kept, softmax([-criterion(it) / 2 for it in kept]))


def _given(
    text: str, constants: Mapping[str, str | float], likelihood: Likelihood, name: str
) -> FittedCurve:
    data, start, units = likelihood.data, [], {}
    for key, quantity in constants.items():
        if key in data.bins:
            raise ValueError(f"the constant {key!r} has the name of a variable")
        number, units[key] = re.split(r" \[", constant_text(key, quantity)[:-1])
        start.append(float(number))
    if len(start) > len(data):
        raise ValueError(f"{len(data)} measurements cannot fix {len(start)} constants")
    fit = fitted(Curve.parse(text, units, data, name), np.array(start), likelihood)
    if fit.redundant:
        raise FitError(
            f"the measurements do not fix {', '.join(fit.redundant)} apart from the other "
            "constants; write a number in its place, or start from other values"
        )
    return fit


class MeasurementFit:
    """A formula with its fitted constants, their covariance, and the goodness of the fit.

    Attributes
    ----------
    data : Measurements
    chi2, ndf, p_value
        For counts, `chi2` is −2 ln λ against a curve through every count. `ndf` counts the
        constants, and not the search's choice of a form, so it flatters a searched formula.
    expected, pulls : array
        The formula's value for each measurement, and by how many errors that lies above it.
    """

    def __init__(self, curves: Sequence[FittedCurve], weights: ArrayLike) -> None:
        self._curves, self._weights = list(curves), np.asarray(weights, float)
        best = self._best = curves[0]
        self.data = best.likelihood.data
        self.chi2, self.ndf = best.chi2, len(self.data) - len(best.constants)
        self.p_value = float(chdtrc(self.ndf, self.chi2)) if self.ndf else np.nan
        self.expected, self.pulls = best.expected, best.likelihood.pulls(best.expected)

    @cached_property
    def formula(self) -> Formula:
        """It has the constants as named definitions, with all their digits."""
        return _formula(self._best)

    @property
    def constants(self) -> pd.DataFrame:
        """The `value`, `error` and `unit` of each constant."""
        names, units = self._best.curve.names, self._best.curve.shape.units
        errors = np.linalg.norm(self._best.directions, axis=0)
        columns = {"value": self._best.constants, "error": errors}
        return pd.DataFrame(columns | {"unit": [units[name] for name in names]}, list(names))

    @property
    def covariance(self) -> pd.DataFrame:
        """That of the constants, in their units: the inverse of their Fisher information."""
        directions, names = self._best.directions, list(self._best.curve.names)
        return pd.DataFrame(directions.T @ directions, names, names)

    @property
    def alternatives(self) -> pd.DataFrame:
        """The formulas that describe the data about as well, with the chosen one first."""
        return pd.DataFrame(
            {
                "chi2": [each.chi2 for each in self._curves],
                "ndf": [len(self.data) - len(each.constants) for each in self._curves],
                "weight": self._weights,
                "formula": [_formula(each) for each in self._curves],
            }
        )

    def band(self, table: Table = None, *, form: bool = True) -> tuple[Floats, Floats]:
        """The formula's values, and their errors of one standard deviation.

        Parameters
        ----------
        table
            The variables at some points. Without it, the result is for the measurements' own bins.
        form
            Include the choice of the formula, as the weighted mean of the `alternatives`'
            variances and squared distances from it. Otherwise only its constants vary.
        """
        points = None
        if table is not None:
            units = self.data.units.items()
            points = Quadrature.at({name: column_of(table, name, unit) for name, unit in units})
        values = self._best.values(points or self._best.nodes)
        squares = []
        for curve in self._curves if form else [self._best]:
            nodes = points or curve.nodes
            squares.append((curve.shifts(nodes) ** 2).sum(0) + (curve.values(nodes) - values) ** 2)
        return values, np.sqrt(np.average(squares, 0, self._weights[: len(squares)]))

    def refitted(self, data: Measurements) -> "MeasurementFit":
        """The chosen formula, with its constants fitted to other `data` of the same variables."""
        if data.units != self.data.units:
            raise ValueError(f"the data must have the variables and units {self.data.units}")
        start = _quantities(self._best)
        return fit_measurements(data, str(self._best.curve.shape), start, name=self.formula.name)

    def template(self, edges: ArrayLike) -> tuple[Floats, dict[str, tuple[Floats, Floats]]]:
        """The yields in some bins, and their variations up and down, for `stats.Template.of`.

        The variations are independent combinations of the constants, of one standard deviation.

        Parameters
        ----------
        edges
            The bin edges, in the variable's unit.
        """
        data = self.data
        if len(data.bins) > 1 or not data.binned or data.contents == "averages" or data.unit:
            raise ValueError("a template needs a fit to numbers of events in bins of one variable")
        bins = Measurements.of(np.ones(np.size(edges) - 1), dict.fromkeys(data.bins, edges))
        nodes = Quadrature.across(bins, max(_TEMPLATE_NODES, self._best.nodes.weights.shape[1]))
        yields = self._best.values(nodes)
        if not (yields > 0).all():
            raise ValueError("the formula is not positive in every bin of the template")
        factors = np.exp(self._best.shifts(nodes) / yields)
        pairs = zip(self.variation_names, factors, strict=True)
        return yields, {name: (yields * it, yields / it) for name, it in pairs}

    @property
    def variation_names(self) -> list[str]:
        """Those of a `template`'s variations."""
        return [f"{self.formula.name}_{number + 1}" for number in range(len(self._best.constants))]

    def summary(self) -> list[str | TextTable]:
        """The formula, its goodness of fit and its constants, as lines and a table."""
        formula = self.formula
        rows = [
            (name, _to_error(value, error), f"{error:.2g}", unit)
            for name, value, error, unit in self.constants.itertuples()
        ]
        return [
            f"{formula.name} = {formula}" + f"  [{formula.unit}]" * bool(formula.unit),
            f"χ²/ndf = {self.chi2:.1f}/{self.ndf}" + f", p = {self.p_value:.2g}" * bool(self.ndf),
            TextTable(["Constant", "Value", "Error", "Unit"], rows),
        ]

    def __repr__(self) -> str:
        return as_text(self.summary())

    def _repr_html_(self) -> str:
        return as_html(self.summary())

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the data and the formulas to `path` as JSON, if need be with `overwrite`."""
        curves = [
            {
                "text": str(each.curve.shape),
                "units": {name: each.curve.shape.units[name] for name in each.curve.names},
                "constants": each.constants.tolist(),
                "level": each.level,
                "weight": weight,
            }
            for each, weight in zip(self._curves, self._weights.tolist(), strict=True)
        ]
        content = {"name": self.formula.name, "curves": curves, "data": self.data.to_dict()}
        text = json.dumps(formats.MEASUREMENT_FIT.stamped(content))
        write_bytes(Path(path), text.encode(), overwrite=overwrite)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "MeasurementFit":
        """Read the file at `path`, or the fit.json in that folder."""
        file = Path(path) / "fit.json" if Path(path).is_dir() else Path(path)
        note_input(file)
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{file} is not a fit: it is over {MAX_FILE_BYTES:,} bytes")
        with formats.MEASUREMENT_FIT.opened(file) as stored:
            likelihood = Likelihood(Measurements.of(**stored["data"]))
            curves = [
                FittedCurve(
                    Curve.parse(each["text"], each["units"], likelihood.data, stored["name"]),
                    np.array(each["constants"], float).reshape(len(each["units"])),
                    likelihood,
                    each["level"],
                )
                for each in stored["curves"]
            ]
            return cls(curves, [each["weight"] for each in stored["curves"]])


def _quantities(fit: FittedCurve) -> dict[str, str | float]:
    pairs = zip(fit.curve.names, fit.constants.tolist(), strict=True)
    return {name: f"{value!r} {fit.curve.shape.units[name]}" for name, value in pairs}


def _formula(fit: FittedCurve) -> Formula:
    shape, data = fit.curve.shape, fit.likelihood.data
    return Formula.parse(
        str(shape), data.units, name=shape.name, unit=data.formula_unit, constants=_quantities(fit)
    )


def _to_error(value: float, error: float) -> str:
    """With digits down to a hundredth of its error, since the constants are correlated."""
    return f"{value:.{int(np.clip(np.log10(abs(value) / error + 1) + 3, 3, 15))}g}"
