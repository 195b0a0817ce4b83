"""Signal templates as smooth functions of the mass."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline
from scipy.linalg import cho_solve_banded, cholesky_banded

from stats.base.estimates import Floats
from stats.templates.histograms import finite_array
from stats.templates.quantiles import MovingShape

MAX_MASSES = 200
MAX_KNOTS = 50
# Yields without errors count as this many events, so the curve passes through them.
EXACT_EVENTS = 1e9
# Generous widths for a logarithm's slope and curvature, from one simulated mass to the next.
# Without them a bin that is empty at some mass would dive there, and overshoot elsewhere.
PRIOR_WIDTHS = {1: 8.0, 2: 2.0}
STIFFNESSES = np.logspace(10, -2, 13)


@dataclass(frozen=True)
class _LogSplines:
    """Penalised Poisson regression of each column's logarithm on the mass.

    The penalty is on the third derivative, so it leaves alone the parabola that a Gaussian peak
    traces in a bin as it moves past.
    """

    basis: BSpline
    design: Floats
    roughness: Floats
    prior: Floats
    exposure: Floats
    stiffness: Floats
    coefficients: Floats

    @classmethod
    def fit(cls, masses: Floats, values: Floats, exposure: Floats) -> "_LogSplines":
        """`values · exposure` fluctuate as counts. Marginal likelihood chooses the stiffness."""
        knots = masses[np.unique(np.linspace(0, len(masses) - 1, MAX_KNOTS).round().astype(int))]
        degree = min(3, len(masses))
        padded = np.pad(knots, degree, mode="edge")
        basis = BSpline(padded, np.eye(len(knots) + degree - 1), degree)
        steps = np.diff(knots)
        scale = np.sqrt(steps / steps.mean())[:, None] * steps.mean() ** degree
        roughness = basis(knots[:-1] + steps / 2, degree) * scale
        rows = np.concatenate(
            [
                basis(knots[:-1] + steps / 2, order) * (steps**order / width)[:, None]
                for order, width in PRIOR_WIDTHS.items()
            ]
        )
        prior = rows.T @ rows / len(steps)
        level = np.log((exposure @ values + 0.1) / exposure.sum())
        start = np.outer(level, np.ones(len(basis.c)))
        trial = cls(basis, basis(masses), roughness, prior, exposure, 0 * level, start)
        trials, costs = [], []
        for stiffness in STIFFNESSES:
            trial = replace(trial, stiffness=np.full_like(level, stiffness)).refit(values)
            cost, gradient, factor = trial._objective(values)
            volume = 2 * np.log(factor[0]).reshape(gradient.shape).sum(axis=1)
            volume -= len(roughness) * np.log(stiffness)
            trials.append(trial.coefficients)
            costs.append(cost + volume / 2)
        best = np.argmin(costs, axis=0)
        coefficients = np.array(trials)[best, np.arange(len(best))]
        return replace(trial, stiffness=STIFFNESSES[best], coefficients=coefficients)

    def refit(self, values: Floats) -> "_LogSplines":
        """Newton's method from the present curves, at the present stiffness."""
        fit = self
        for _ in range(100):
            _, gradient, factor = fit._objective(values)
            step = cho_solve_banded((factor, True), gradient.ravel()).reshape(gradient.shape)
            # Only the rise of an expectation can overshoot badly, so only that is damped.
            logs, rise = fit.coefficients @ self.design.T, -step @ self.design.T
            room = np.maximum(-np.log(self.exposure) - logs, 0) + 1
            damping = np.maximum((rise / room).max(axis=1, keepdims=True), 1)
            fit = replace(fit, coefficients=fit.coefficients - step / damping)
            if (gradient * step).sum(axis=1).max() < 1e-2:
                break
        return fit

    def _objective(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Each column's cost and gradient, and the Cholesky factor of all their curvatures.

        A spline's coefficient meets only its neighbours, so together they form one banded matrix.
        """
        logs = self.coefficients @ self.design.T
        counts, expected = values.T * self.exposure, np.exp(logs) * self.exposure
        bends = self.coefficients @ self.roughness.T
        cost = (expected - counts * logs).sum(axis=1) + self.stiffness * (bends**2).sum(axis=1) / 2
        pull = self.coefficients @ self.prior
        cost += (pull * self.coefficients).sum(axis=1) / 2
        gradient = (expected - counts) @ self.design + pull
        gradient += self.stiffness[:, None] * bends @ self.roughness
        size, bending = len(self.basis.c), self.roughness.T @ self.roughness
        bands = np.zeros((self.basis.k + 1, len(expected), size))
        for lag, band in enumerate(bands):
            band[:, : size - lag] = (
                expected @ (self.design[:, lag:] * self.design[:, : size - lag])
                + self.stiffness[:, None] * bending.diagonal(lag)
                + self.prior.diagonal(lag)
            )
        # The ridge keeps a bin that is empty at nearly every mass solvable.
        bands[0] += 1e-6 + 1e-14 * bands[0].max(axis=1, keepdims=True)
        return cost, gradient, cholesky_banded(bands.reshape(len(bands), -1), lower=True)

    def __call__(self, masses: Floats) -> Floats:
        return self.basis(masses) @ self.coefficients.T


@dataclass(frozen=True)
class SignalMorph:
    """Signal yields in each bin at any mass between the simulated ones; call it with the mass.

    The rate and the shape are smoothed apart, each as far as its simulation errors warrant.
    """

    masses: Floats
    _rate: _LogSplines = field(repr=False)
    _shape: _LogSplines | MovingShape = field(repr=False)

    @property
    def distinct_shapes(self) -> int:
        """About how many masses a scan must try so as not to step over a narrow peak."""
        if isinstance(self._shape, MovingShape):
            return len(self._shape.edges)
        return len(self.masses) - 1

    def __call__(self, mass: ArrayLike) -> Floats:
        masses = finite_array(mass, "the masses")
        for outside in masses[(masses < self.masses[0]) | (masses > self.masses[-1])]:
            raise ValueError(
                f"mass {outside:g} is outside the simulated range, "
                f"{self.masses[0]:g} to {self.masses[-1]:g}"
            )
        logs = self._shape(masses)
        # The floor keeps every event possible under every hypothesis.
        shape = np.exp(logs - logs.max(axis=-1, keepdims=True)) + 1e-12
        return np.exp(self._rate(masses)) * shape / shape.sum(axis=-1, keepdims=True)

    def refit(self, yields: Floats) -> "SignalMorph":
        """The same smoothing of slightly different yields, for resampling."""
        rates, shapes = _rates_and_shapes(self.masses, yields)
        return SignalMorph(self.masses, self._rate.refit(rates), self._shape.refit(shapes))


def morph_signal(
    masses: ArrayLike, yields: ArrayLike, variances: ArrayLike | None = None
) -> SignalMorph:
    """Interpolate `yields`, a row of bins for each mass. Without `variances` they are exact.

    >>> morph = morph_signal([100, 110, 120], [[4, 1], [2, 2], [1, 4]])
    >>> morph(105).round(1)
    array([2.8, 1.4])
    """
    masses = finite_array(masses, "the masses")
    yields = finite_array(yields, "the signal yields")
    variances = 0 * yields if variances is None else finite_array(variances, "the variances")
    if yields.ndim != 2 or masses.shape != yields.shape[:1] or variances.shape != yields.shape:
        raise ValueError("mismatched binning: give one row of yields and variances for each mass")
    require_mass_points(masses, at_least=2)
    for row, column in np.argwhere(yields < -4 * np.sqrt(variances)):
        raise ValueError(
            f"the signal is {yields[row, column]:g} in bin {column} at mass {masses[row]:g}; "
            "yields must not be negative"
        )
    order = np.argsort(masses)
    masses, yields, variances = masses[order], yields[order], variances[order]
    rates, shapes = _rates_and_shapes(masses, yields)
    events = 1 / np.maximum(variances.sum(axis=1) / rates[:, 0] ** 2, 1 / EXACT_EVENTS)
    return SignalMorph(
        masses,
        _LogSplines.fit(masses, rates, events / rates[:, 0]),
        _LogSplines.fit(masses, shapes, events),
    )


def morph_quantiles(shape: MovingShape, yields: Floats, variances: Floats) -> SignalMorph:
    """The morph for `yields` in the cells of `shape`, which are also what its `refit` takes."""
    rate = morph_signal(shape.masses, *(it.sum(axis=1)[:, None] for it in (yields, variances)))
    return replace(rate, _shape=shape.refit(_rates_and_shapes(shape.masses, yields)[1]))


def require_mass_points(masses: Floats, at_least: int) -> None:
    if len(np.unique(masses)) < len(masses):
        raise ValueError("a mass has more than one signal template")
    if not at_least <= len(masses) <= MAX_MASSES:
        raise ValueError(
            f"the signal must be simulated at {at_least} to {MAX_MASSES} distinct masses, "
            f"not {len(masses):,}"
        )


def _rates_and_shapes(masses: Floats, yields: Floats) -> tuple[Floats, Floats]:
    rates = yields.sum(axis=1, keepdims=True)
    for mass in masses[rates[:, 0] <= 0]:
        raise ValueError(f"too little signal at mass {mass:g}; simulate more or leave it out")
    positive = np.maximum(yields, 0)
    return rates, positive / positive.sum(axis=1, keepdims=True)
