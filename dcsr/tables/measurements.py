"""Measured values with their errors, or counts, at points or in bins."""

import operator
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from dcsr.tables.arrays import Floats
from dcsr.tables.headers import split_header
from dcsr.tables.units import Unit, combined, parse_unit
from dcsr.tables.wording import Argument, ParameterError

Contents = Literal["counts", "totals", "averages"]
MAX_MEASUREMENTS, MAX_VARIABLES, MAX_BINNED = 5000, 10, 3


@dataclass(frozen=True, eq=False)
class Measurements:
    """What `fit_measurements` fits. Build it with `Measurements.of` or `Measurements.of_histogram`.

    `bins` has a row (low, high) for each measurement in each variable, and the two are equal for a
    point. `errors` has the rows (down, up), and is None for counts.
    """

    values: Floats
    bins: dict[str, Floats]
    errors: Floats | None
    correlation: Floats | None
    contents: Contents
    units: dict[str, Unit]
    unit: Unit

    @classmethod
    def of(
        cls,
        values: ArrayLike,
        at: Mapping[str, ArrayLike],
        errors: Any = None,
        *,
        covariance: ArrayLike | None = None,
        correlation: ArrayLike | None = None,
        contents: Contents | None = None,
        units: Mapping[str, Unit] | None = None,
        unit: Unit = None,
    ) -> "Measurements":
        """
        Parameters
        ----------
        values
            The measured values. Without errors or a covariance, they are Poisson counts.
        at
            Each variable's value at every measurement, or its bin edges, or a row (low, high) for
            every bin.
        errors
            The standard deviations, or a tuple (down, up) of them.
        covariance
            The whole covariance matrix of the values, in place of `errors`.
        correlation
            The matrix of correlations between the `errors`.
        contents
            What a bin holds: Poisson `"counts"`, other `"totals"` such as a sum of weights, or
            `"averages"` such as a differential cross section. Values with errors in bins need it.
        units, unit
            The unit of each variable, and that of the values.

        >>> Measurements.of([9, 4, 1], {"t": [0, 1, 2, 5]}, units={"t": "ps"}).formula_unit
        '1/ps'
        """
        y = _numbers(values, "the values")
        if y.ndim != 1 or not 2 <= len(y) <= MAX_MEASUREMENTS:
            raise ValueError(
                f"a fit takes a row of 2 to {MAX_MEASUREMENTS:,} measurements, not the shape "
                f"{y.shape}; merge bins, or use SymbolicRegressor for events"
            )
        if not isinstance(at, Mapping) or not 1 <= len(at) <= MAX_VARIABLES:
            raise ValueError(f"give 1 to {MAX_VARIABLES} variables by name, as in {{'m': edges}}")
        bins = {str(name): _bins(name, given, len(y)) for name, given in at.items()}
        for name in set(units or ()) - set(bins):
            raise ParameterError(Argument("units"), f": {name!r} is none of {', '.join(bins)}")
        stated = {name: _checked((units or {}).get(name)) for name in bins}
        sides, matrix = _errors(len(y), errors, covariance, correlation)
        data = cls(y, bins, sides, matrix, contents or "counts", stated, _checked(unit))
        if len(data.binned) > MAX_BINNED:
            raise ValueError(f"at most {MAX_BINNED} variables may be binned")
        return replace(data, contents=data._checked_contents(contents))

    @classmethod
    def of_histogram(
        cls,
        histogram: Any,
        *,
        contents: Contents | None = None,
        units: Mapping[str, Unit] | None = None,
        unit: Unit = None,
    ) -> "Measurements":
        """The bins of a `hist.Hist` of one to three axes, without its underflow and overflow.

        Parameters
        ----------
        histogram
            An axis is known by its name, or else by its label, which may state a unit: `m [GeV]`.
        contents
            By default counts, if the variances equal the contents, and otherwise totals. Give
            `"averages"` for a profile, or if the contents were divided by the bins' widths.
        units, unit
            As for `of`.
        """
        values, variances = np.ravel(histogram.values()), histogram.variances()
        at, stated = {}, {}
        places = np.indices([len(axis) for axis in histogram.axes])
        for axis, place, letter in zip(histogram.axes, places, "xyzw", strict=False):
            label, own = split_header(getattr(axis, "label", "") or "")
            name = getattr(axis, "name", "") or ("" if label.startswith("Axis ") else label)
            name = name if name and name not in at else letter
            edges = np.asarray(axis.edges, float)
            at[name], stated[name] = np.c_[edges[:-1], edges[1:]][place.ravel()], own
        if variances is None and contents != "counts":
            raise ValueError("the histogram was weighted without storing its errors; fill it anew")
        build = partial(cls.of, units=stated | dict(units or {}), unit=unit)
        is_count = np.array_equal(np.ravel(variances), values) and (values % 1 == 0).all()
        if contents == "counts" or (is_count and contents is None):
            return build(values, at, contents="counts")
        errors = np.sqrt(np.ravel(variances))
        if empty := np.count_nonzero(~(kept := errors > 0)):
            warnings.warn(
                f"{empty} bins are left out since they have no error; if they are empty, that "
                "raises the fit near them, so merge them with their neighbours",
                stacklevel=2,
            )
        at = {name: each[kept] for name, each in at.items()}
        return build(values[kept], at, errors[kept], contents=contents or "totals")

    def _checked_contents(self, contents: Contents | None) -> Contents:
        if contents not in (None, *get_args(Contents)):
            raise ParameterError(
                Argument("contents"), f" is counts, totals or averages, not {contents!r}"
            )
        if self.errors is not None:
            if contents == "counts":
                raise ValueError("counts take no errors, since theirs follow from the fit")
            if contents is None and self.binned:
                raise ParameterError(
                    "say what the bins hold: ",
                    Argument("contents", "totals"),
                    " if a wider bin holds more, or ",
                    Argument("contents", "averages"),
                    " if the values are per unit of the variable, or are means",
                )
            return contents or "averages"
        is_whole = contents == "counts" or (self.values % 1 == 0).all()
        if contents not in (None, "counts") or not is_whole or self.values.min() < 0 or self.unit:
            raise ParameterError("values that are not counts need ", Argument("errors"))
        if not self.values.any():
            raise ValueError("every count is zero, so there is nothing to fit")
        return "counts"

    def __len__(self) -> int:
        return len(self.values)

    @property
    def binned(self) -> list[str]:
        """The variables that have bins."""
        return [name for name, each in self.bins.items() if np.ptp(each, axis=1).any()]

    @property
    def centres(self) -> dict[str, Floats]:
        """The middle of each bin, or the point itself."""
        return {name: each.mean(axis=1) for name, each in self.bins.items()}

    @property
    def widths(self) -> Floats:
        """What turns a formula's average over each bin into the value: its volume, or 1."""
        sizes = [np.ptp(self.bins[it], axis=1) for it in self.binned if self.contents != "averages"]
        return np.prod([np.ones(len(self)), *sizes], axis=0)

    @property
    def formula_unit(self) -> Unit:
        """That of a formula which is averaged or integrated over the bins to give the values."""
        if self.unit is None and all(each is None for each in self.units.values()):
            return None
        per = [self.units[name] or "" for name in self.binned if self.contents != "averages"]
        return combined(lambda *units: reduce(operator.truediv, units), self.unit or "", *per)

    def within(self, low: float, high: float, variable: str | None = None) -> "Measurements":
        """Those that lie wholly between `low` and `high` of a `variable`, by default the first."""
        lows, highs = self._ends(variable)
        return self._rows((lows >= low) & (highs <= high))

    def outside(self, low: float, high: float, variable: str | None = None) -> "Measurements":
        """Those that lie wholly outside `low` to `high` of a `variable`, by default the first."""
        lows, highs = self._ends(variable)
        return self._rows((highs <= low) | (lows >= high))

    def _ends(self, variable: str | None) -> Floats:
        if variable is not None and variable not in self.bins:
            raise ValueError(f"{variable!r} is none of the variables {', '.join(self.bins)}")
        # An edge such as 0.30000000000000004 is meant to be 0.3.
        bins = self.bins[variable or next(iter(self.bins))]
        return np.vectorize(lambda edge: float(f"{edge:.14g}"))(bins.T)

    def _rows(self, kept: Any) -> "Measurements":
        if kept.sum() < 2:
            raise ValueError(f"that range leaves {kept.sum()} of the {len(self)} measurements")
        return replace(
            self,
            values=self.values[kept],
            bins={name: each[kept] for name, each in self.bins.items()},
            errors=None if self.errors is None else self.errors[:, kept],
            correlation=None if self.correlation is None else self.correlation[np.ix_(kept, kept)],
        )

    def to_dict(self) -> dict[str, Any]:
        """The arguments of `of`, as plain lists."""
        return {
            "values": self.values.tolist(),
            "at": {name: each.tolist() for name, each in self.bins.items()},
            "errors": None if self.errors is None else self.errors.tolist(),
            "correlation": None if self.correlation is None else self.correlation.tolist(),
            "contents": self.contents,
            "units": self.units,
            "unit": self.unit,
        }


def _checked(unit: Unit) -> Unit:
    return None if unit is None else parse_unit(unit)


def _numbers(given: Any, what: str) -> Floats:
    if hasattr(given, "magnitude"):
        raise ValueError(f"give {what} as plain numbers, and their unit in `units` or `unit`")
    try:
        numbers = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{what} must be an array of numbers") from None
    if not np.isfinite(numbers).all():
        raise ValueError(f"{what} must be finite; leave out the rows that are not")
    return numbers


def _bins(name: str, given: ArrayLike, count: int) -> Floats:
    numbers = _numbers(given, f"the values of {name!r}")
    if numbers.shape == (count,):
        numbers = np.c_[numbers, numbers]
    elif numbers.shape == (count + 1,):
        numbers = np.c_[numbers[:-1], numbers[1:]]
    elif numbers.shape != (count, 2):
        raise ValueError(
            f"{name!r} needs {count} values, {count + 1} edges or {count} pairs (low, high), "
            f"not the shape {numbers.shape}"
        )
    widths = numbers[:, 1] - numbers[:, 0]
    if widths.any() and widths.min() <= 0:
        raise ValueError(f"bin {widths.argmin()} of {name!r} must end above where it begins")
    return numbers


def _errors(
    count: int, errors: Any, covariance: ArrayLike | None, correlation: ArrayLike | None
) -> tuple[Floats | None, Floats | None]:
    """The errors down and up, and their correlations."""
    if covariance is not None and (errors is not None or correlation is not None):
        raise ValueError("a covariance holds the errors and their correlations; give it alone")
    if errors is None and covariance is None:
        if correlation is not None:
            raise ParameterError(Argument("correlation"), " needs ", Argument("errors"))
        return None, None
    what, given = ("correlation", correlation) if covariance is None else ("covariance", covariance)
    matrix = None if given is None else _numbers(given, f"the {what}")
    if matrix is not None and matrix.shape != (count, count):
        raise ValueError(f"the {what} must be {count} by {count}, not of shape {matrix.shape}")
    if covariance is not None and matrix is not None:
        errors = np.sqrt(matrix.diagonal().clip(0))
    sides = _numbers(errors, "the errors")
    if sides.shape not in ((), (count,), (2, count)):
        raise ValueError(f"give {count} errors, or a tuple (down, up) of {count} each")
    sides = np.broadcast_to(sides, (2, count))
    if (wrong := (sides.min(axis=0) < 0) | (sides.max(axis=0) == 0)).any():
        raise ValueError(f"the error of measurement {wrong.argmax()} must be positive")
    # A value at a physical bound has no error towards it. The fit needs one on either side.
    sides = np.where(sides > 0, sides, sides[::-1])
    if matrix is None:
        return sides, None
    if covariance is not None:
        matrix = matrix / np.outer(*sides)
    if not np.allclose(matrix, matrix.T, atol=1e-3) or not np.allclose(matrix.diagonal(), 1):
        ones = " with ones on its diagonal" * (covariance is None)
        raise ValueError(f"the {what} must be symmetric{ones}")
    matrix = (matrix + matrix.T) / 2
    if np.linalg.eigvalsh(matrix)[0] < 1e-10:
        raise ValueError(
            f"the {what} is not positive definite; if the values are normalised to a fixed sum, "
            "leave out one bin"
        )
    return sides, matrix
