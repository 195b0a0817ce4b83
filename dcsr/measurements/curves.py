"""One formula with named constants, and its fit to measurements."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import least_squares
from scipy.special import kl_div, roots_legendre

from dcsr.formulas.formula import Formula
from dcsr.tables.arrays import Floats
from dcsr.tables.measurements import Measurements

# The Gauss–Legendre nodes along each side of a bin, by the number of binned variables. They are
# doubled until that moves no pull by more than `_INTEGRATION_ERROR`.
_NODES = {0: (1,), 1: (8, 16, 32, 64, 128, 256), 2: (4, 8, 16), 3: (3, 6)}
_INTEGRATION_ERROR = 0.01
_STEP = 1e-6
# A constant is redundant if the others can imitate its effect to within this share.
_REDUNDANT = 1e-7
_RUINED = 1e30


class FitError(ValueError):
    """A formula cannot be fitted to these measurements."""


@dataclass(frozen=True)
class Quadrature:
    """Points, and for each measurement the weights under which its own points add up to it."""

    points: Mapping[str, Floats]
    weights: Floats

    @classmethod
    def at(cls, points: Mapping[str, Floats]) -> "Quadrature":
        return cls(dict(points), np.ones((len(next(iter(points.values()))), 1)))

    @classmethod
    def across(cls, data: Measurements, order: int) -> "Quadrature":
        places, shares = roots_legendre(order)
        grid = np.meshgrid(*[(places + 1) / 2] * len(data.binned), indexing="ij")
        fractions = dict(zip(data.binned, grid, strict=True))
        shares = np.ravel(reduce(np.multiply.outer, [shares / 2] * len(grid), 1.0))
        points = {
            name: (bins[:, :1] + np.diff(bins) * np.ravel(fractions.get(name, 0 * shares))).ravel()
            for name, bins in data.bins.items()
        }
        return cls(points, np.outer(data.widths, shares))


class Likelihood:
    """Residuals whose squares add up to χ², which for counts is −2 ln λ (Baker and Cousins)."""

    def __init__(self, data: Measurements) -> None:
        self.data = data
        self.whitening = None
        if data.correlation is not None:
            root = np.linalg.cholesky(data.correlation)
            self.whitening = solve_triangular(root, np.eye(len(data)), lower=True)
        self.nodes = [Quadrature.across(data, order) for order in self._orders()]

    def _orders(self) -> list[int]:
        binned = len(self.data.binned)
        first, *finer = _NODES[binned]
        return [
            first,
            *(it for it in finer if it == 2 * first or len(self.data) * it**binned < 1e5),
        ]

    def errors(self, expected: Floats) -> Floats:
        """An asymmetric error counts on the side where the curve lies."""
        if self.data.errors is None:
            return np.sqrt(expected)
        return np.where(expected < self.data.values, self.data.errors[0], self.data.errors[1])

    def pulls(self, expected: Floats) -> Floats:
        """Positive where the measurement lies above the curve."""
        values = self.data.values
        if self.data.errors is None:
            return np.sign(values - expected) * np.sqrt(2 * kl_div(values, expected).clip(0))
        return (values - expected) / self.errors(expected)

    def whitened(self, pulls: Floats) -> Floats:
        """Rows of pulls, as combinations that are uncorrelated."""
        return pulls if self.whitening is None else pulls @ self.whitening.T

    def residuals(self, expected: Floats) -> Floats:
        with np.errstate(all="ignore"):
            pulls = np.nan_to_num(self.pulls(expected), nan=_RUINED)
        return self.whitened(pulls.clip(-_RUINED, _RUINED))

    def residual_slopes(self, expected: Floats, slopes: Floats) -> Floats:
        """The derivatives of the residuals, given those of the expected values, a row each."""
        with np.errstate(all="ignore"):
            pulls, factor = self.pulls(expected), 1 / self.errors(expected)
            if self.data.errors is None:
                exact = (self.data.values / expected - 1) / pulls
                factor = np.where(abs(pulls) > 1e-3, exact, factor)
            return self.whitened(np.nan_to_num(-slopes * factor, posinf=0, neginf=0))


@dataclass(frozen=True)
class Curve:
    """`shape` is the formula with its constants as further inputs, in the order of `names`."""

    shape: Formula
    names: tuple[str, ...]
    # The nodes that a search chose, in which a function counts twice.
    size: float = 0

    @classmethod
    def parse(
        cls,
        text: str,
        units: Mapping[str, str],
        data: Measurements,
        name: str,
        size: float = 0,
    ) -> "Curve":
        """`units` are those of the constants."""
        every = data.units | dict(units)
        shape = Formula.parse(text, every, name=name, unit=data.formula_unit)
        return cls(shape, tuple(units), size)

    def values(self, constants: Floats, nodes: Quadrature) -> Floats:
        """A row of expected values for each row of constants."""
        rows, size = np.atleast_2d(constants), nodes.weights.size
        columns = {name: np.tile(each, len(rows)) for name, each in nodes.points.items()}
        columns |= {name: np.repeat(rows[:, at], size) for at, name in enumerate(self.names)}
        with np.errstate(all="ignore"):
            return (self.shape(columns).reshape(-1, *nodes.weights.shape) * nodes.weights).sum(-1)

    def slopes(self, constants: Floats, nodes: Quadrature, steps: Floats) -> Floats:
        """The derivatives of the expected values, with a row for each constant."""
        moved = self.values(constants + np.vstack([np.diag(steps), -np.diag(steps)]), nodes)
        with np.errstate(all="ignore"):
            return np.subtract(*np.split(moved, 2)) / (2 * steps[:, None])


@dataclass(frozen=True, eq=False)
class FittedCurve:
    curve: Curve
    constants: Floats
    likelihood: Likelihood
    # The place of the nodes that suffice, among the likelihood's.
    level: int = 0

    @property
    def nodes(self) -> Quadrature:
        return self.likelihood.nodes[self.level]

    @cached_property
    def expected(self) -> Floats:
        return self.values(self.nodes)

    @cached_property
    def chi2(self) -> float:
        return float(np.sum(self.likelihood.residuals(self.expected) ** 2))

    def values(self, nodes: Quadrature) -> Floats:
        return self.curve.values(self.constants, nodes)[0]

    def shifts(self, nodes: Quadrature) -> Floats:
        """How the values move along independent directions of one standard deviation each."""
        return self.directions @ self.curve.slopes(self.constants, nodes, self._steps)

    @cached_property
    def directions(self) -> Floats:
        """Rows whose outer products add up to the inverse of the Fisher information."""
        sizes = np.linalg.norm(self._sensitivities, axis=1)
        axes, strengths, _ = np.linalg.svd(self._sensitivities / sizes[:, None], False)
        return (axes / strengths).T / sizes

    @cached_property
    def redundant(self) -> list[str]:
        """The constants that do nothing which the ones before them cannot do."""
        kept: list[Floats] = []
        names = []
        for name, row in zip(self.curve.names, self._sensitivities, strict=True):
            size = np.linalg.norm(row)
            if 0 < size < np.inf and np.linalg.svdvals([*kept, row / size])[-1] > _REDUNDANT:
                kept.append(row / size)
            else:
                names.append(name)
        return names

    @cached_property
    def _steps(self) -> Floats:
        """A constant that happens to be near zero needs a step that still moves the curve."""
        steps, least = _steps_for(self.constants), 1e-3 * _STEP * abs(self.expected)
        while True:
            moves = abs(self.curve.slopes(self.constants, self.nodes, steps)) * steps[:, None]
            if not (is_lost := (moves <= least).all(axis=1) & (steps < _STEP)).any():
                return steps
            steps = np.where(is_lost, 100 * steps, steps)

    @cached_property
    def _sensitivities(self) -> Floats:
        slopes = self.curve.slopes(self.constants, self.nodes, self._steps)
        errors = self.likelihood.errors(self.expected)
        # Far in a tail, an expected count may be rounded to zero.
        return self.likelihood.whitened(slopes / np.where(errors > 0, errors, np.inf))

    def is_integrated(self) -> bool:
        """Whether finer nodes would change nothing. Measurements at points need none."""
        if not self.likelihood.data.binned:
            return True
        finer = self.values(self.likelihood.nodes[self.level + 1])
        changes = self.likelihood.residuals(finer) - self.likelihood.residuals(self.expected)
        is_close = np.allclose(finer, self.expected, rtol=1e-9, atol=0)
        return bool(is_close or abs(changes).max() < _INTEGRATION_ERROR)


def fitted(curve: Curve, start: Floats, likelihood: Likelihood, effort: int = 5000) -> FittedCurve:
    """The constants of least χ², found within `effort` steps of Levenberg–Marquardt."""
    for level in range(max(len(likelihood.nodes) - 1, 1)):
        result = FittedCurve(curve, start, likelihood, level)
        if not result.chi2 < _RUINED**2 / 2:
            positive = " and positive" * (likelihood.data.errors is None)
            raise FitError(f"the formula is not finite{positive} with its starting constants")
        start = _minimum(result, effort)
        if (result := FittedCurve(curve, start, likelihood, level)).is_integrated():
            return result
    raise FitError("the formula changes too sharply within a bin to be integrated over it")


def _minimum(first: FittedCurve, effort: int) -> Floats:
    curve, likelihood, nodes = first.curve, first.likelihood, first.nodes

    def slopes(constants: Floats) -> Floats:
        steps = _steps_for(np.maximum(abs(constants), 1e-3 * abs(first.constants)))
        own = curve.slopes(constants, nodes, steps)
        return likelihood.residual_slopes(curve.values(constants, nodes)[0], own).T

    with np.errstate(all="ignore"):
        found = least_squares(
            lambda constants: likelihood.residuals(curve.values(constants, nodes)[0]),
            first.constants,
            slopes,
            method="lm",
            x_scale="jac",
            ftol=1e-9,
            xtol=1e-12,
            max_nfev=effort,
        )
    if not found.success:
        raise FitError("the fit did not converge; start it from better constants")
    return found.x


def _steps_for(constants: Floats) -> Floats:
    return _STEP * np.where(abs(constants) < 1e-290, 1, abs(constants))
