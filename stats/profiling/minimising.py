"""The likelihood of a pyhf model, and its minimisation with Minuit.

pyhf's own `fit` depends on a global choice of optimiser, and its NumPy backend has no gradient.
Here one batched call of the model gives every bin's derivatives. From these Minuit gets the
gradient, and variables that are nearly uncorrelated, so it needs only a few steps.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from stats.base.estimates import Flags, Floats
from stats.templates.histfactory import STRENGTH, Json

_STEP = 1e-4
# Below this share of a bin's nominal yield, −ln L continues as a parabola instead of as NaN.
_FLOOR = 1e-3
_ATTEMPTS = 5
# A fit has converged when −ln L is estimated to lie within this of its minimum.
_DISTANCE = 1e-5


class FitError(ValueError):
    """Minuit found no valid minimum."""


@dataclass(frozen=True)
class Data:
    """The counts in all bins, and the auxiliary measurement of each parameter."""

    counts: Floats
    auxiliary: Floats


@dataclass(frozen=True)
class Minimum:
    values: Floats
    cost: float
    """−ln L, less that of the saturated model."""
    gradient: Floats
    floating: Flags
    """The parameters that were neither fixed nor stopped by a bound."""


class Likelihood:
    """−ln L of a workspace whose constraints are all Gaussian. Bins are in pyhf's order."""

    def __init__(self, workspace: Json) -> None:
        # pyhf is slow to load, and fits without variations have no use for it.
        import pyhf

        spec = {"channels": workspace["channels"]}
        self._single = pyhf.Model(spec, poi_name=STRENGTH, validate=False)
        config = self._single.config
        self.samples: list[str] = config.samples
        self.bins: dict[str, slice] = config.channel_slices
        self.start = np.array(config.suggested_init(), float)
        self.fixed = np.array(config.suggested_fixed())
        self.widths = np.full(config.npars, np.inf)
        """The width of each parameter's constraint."""
        self.named: dict[str, int] = {}
        """The position of each parameter other than the bins' simulation errors."""
        self.lowest = np.zeros(config.npars)
        self._group = np.zeros(config.npars, int)
        self._reach = np.ones((config.npars, config.nmaindata))
        channel_of = {
            modifier["name"]: channel["name"]
            for channel in spec["channels"]
            for sample in channel["samples"]
            for modifier in sample["modifiers"]
        }
        for group, name in enumerate(config.par_order):
            own, parameters = config.par_slice(name), config.param_set(name)
            self._group[own] = group
            if parameters.constrained:
                self.widths[own] = parameters.width()
            if not parameters.is_scalar:
                # Each of these scales one bin, so one step in all of them gives all their slopes.
                self._reach[own] = np.eye(config.nmaindata)[self.bins[channel_of[name]]]
                continue
            self.named[name] = own.start
            if parameters.constrained or name == STRENGTH:
                self.lowest[own] = -np.inf
        self.strength = self.named[STRENGTH]
        steps = _STEP * (np.arange(len(config.par_order))[:, None] == self._group)
        self._steps = np.r_[steps, -steps]
        self._batch = pyhf.Model(
            spec, batch_size=len(self._steps), poi_name=STRENGTH, validate=False
        )
        background = self.expected(self.at(self.start, 0))
        self._floor = _FLOOR * np.where(background > 0, background, 1e-6)

    def at(self, values: Floats, strength: float) -> Floats:
        """The same parameters with another signal strength."""
        return np.where(np.arange(len(values)) == self.strength, strength, values)

    def expected(self, values: Floats, *, by_sample: bool = False) -> Floats:
        return np.asarray(self._single.main_model.expected_data(values, by_sample), float)

    def asimov(self, values: Floats) -> Data:
        """The data for which these parameters are the best fit."""
        return Data(np.maximum(self.expected(values), 0), values)

    def slopes(self, values: Floats) -> Floats:
        """The derivative of each bin's yield, with a row for each parameter."""
        rates = np.asarray(self._batch.main_model.expected_data(values + self._steps), float)
        above, below = np.split(rates, 2)
        return ((above - below) / (2 * _STEP))[self._group] * self._reach

    def _terms(self, values: Floats, data: Data) -> tuple[Floats, Floats, Floats]:
        """Each bin's −ln L, its slope against the yield, and its expected curvature."""
        expected, counts = self.expected(values), data.counts
        safe = np.maximum(expected, self._floor)
        below, slope = expected - safe, 1 - counts / safe
        wall = np.maximum(counts, 0.1) / self._floor**2
        cost = safe - counts + xlogy(counts, counts / safe) + below * (slope + wall * below / 2)
        return cost, slope + wall * below, np.where(below < 0, wall, 1 / safe)

    def cost(self, values: Floats, data: Data) -> float:
        pulls = (values - data.auxiliary) / self.widths
        return float(self._terms(values, data)[0].sum() + pulls @ pulls / 2)

    def gradient(self, values: Floats, data: Data) -> Floats:
        from_bins = self.slopes(values) @ self._terms(values, data)[1]
        return from_bins + (values - data.auxiliary) / self.widths**2

    def information(self, values: Floats, data: Data) -> Floats:
        """The Fisher information matrix."""
        slopes = self.slopes(values)
        return slopes * self._terms(values, data)[2] @ slopes.T + np.diag(self.widths**-2.0)

    def minimum(
        self, data: Data, fixed: Mapping[int, float] | None = None, start: Floats | None = None
    ) -> Minimum:
        """The best fit with some parameters `fixed`. A fit that fails from `start` begins anew."""
        fixed = fixed or {}
        floating = ~self.fixed
        floating[list(fixed)] = False
        for first in [self.start] if start is None else [start, self.start]:
            values, free = first.copy(), floating.copy()
            values[list(fixed)] = list(fixed.values())
            while (found := self._migrad(data, values, free)) is not None:
                if not (negative := free & (found < self.lowest)).any():
                    return Minimum(found, self.cost(found, data), self.gradient(found, data), free)
                # A factor on a yield stops at zero.
                values, free = np.where(negative, 0, found), free & ~negative
        names = {place: name for name, place in self.named.items()}
        held = ", ".join(f"{names[place]} = {value:.4g}" for place, value in fixed.items())
        raise FitError(f"the fit{f' with {held}' if held else ''} did not converge")

    def _migrad(self, data: Data, values: Floats, free: Flags) -> Floats | None:
        if not free.any():
            return values
        for attempt in range(_ATTEMPTS):
            values, is_valid = self._attempt(data, values, free, careful=attempt >= 2)
            if not np.isfinite(values).all():
                return None
            if is_valid:
                return values
        return None

    def _attempt(
        self, data: Data, start: Floats, free: Flags, careful: bool
    ) -> tuple[Floats, bool]:
        from iminuit import Minuit

        axes = self._axes(start, data, free)
        minuit = Minuit(
            lambda steps: self.cost(start + axes @ steps, data),
            np.zeros(axes.shape[1]),
            grad=lambda steps: self.gradient(start + axes @ steps, data) @ axes,
            g2=None if careful else np.ones_like,
        )
        minuit.errordef, minuit.errors, minuit.strategy = Minuit.LIKELIHOOD, 1, int(careful)
        minuit.tol = _DISTANCE / (0.002 * Minuit.LIKELIHOOD) / 3
        with np.errstate(all="ignore"):
            minuit.migrad(ncall=2000 + 5 * axes.shape[1] ** 2 * careful, iterate=1)
            values = start + axes @ np.array(minuit.values)
            if not (minuit.valid and np.isfinite(minuit.fval)):
                return values, False
        # Minuit estimates its distance with a curvature that may stem from far away.
        left = self.gradient(values, data) @ self._axes(values, data, free)
        return values, careful or bool(left @ left / 2 < 10 * _DISTANCE)

    def _axes(self, values: Floats, data: Data, free: Flags) -> Floats:
        """Columns that are uncorrelated steps of one standard deviation in the free parameters."""
        information = self.information(values, data)[np.ix_(free, free)]
        scale = np.maximum(information.diagonal(), 1e-100) ** -0.5
        sizes, directions = np.linalg.eigh(information * np.outer(scale, scale))
        axes = np.zeros((len(values), len(scale)))
        axes[free] = scale[:, None] * directions / np.sqrt(np.maximum(sizes, 1e-12))
        return axes

    def covariance(self, minimum: Minimum, data: Data, expected: bool) -> Floats | None:
        """The inverse of the Hessian or of its `expected` value. None if that is not positive."""
        axes, step = self._axes(minimum.values, data, minimum.floating), 1e-3
        if expected:
            return axes @ axes.T
        moved = np.array([self.gradient(minimum.values + step * it, data) for it in axes.T])
        hessian = (moved - minimum.gradient) @ axes / step
        sizes, directions = np.linalg.eigh((hessian + hessian.T) / 2)
        if not sizes[0] > 1e-6:
            return None
        root = axes @ directions / np.sqrt(sizes)
        return root @ root.T
