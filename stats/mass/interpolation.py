"""How well templates are interpolated in the mass, and the choice between two ways to do it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from dcsr.tables.wording import Argument, ParameterError
from stats.base.estimates import Floats, Indices
from stats.mass.split_templates import MovingSignal, SplitYields
from stats.templates.histograms import Binning, Sample
from stats.templates.morphing import morph_signal
from stats.templates.quantiles import MovingShape

# Above this misfit at any mass, moving quantiles are tried in place of the splines in each bin.
POOR = 0.25
# Above this misfit, the figures at a mass are withheld.
UNUSABLE = 0.5
# Few quantiles have little noise, and more can follow a peak that stands on a broad base.
_QUANTILE_COUNTS = (15, 45)
_TAIL_EVENTS = 10


def misfits(
    masses: Floats,
    yields: Floats,
    variances: Floats,
    predict: Callable[[Indices, Floats], Floats] | None = None,
) -> Floats:
    """How badly each mass's shape is predicted when every other mass is left out.

    It is the Hellinger distance to the prediction, less its noise, over that to the neighbouring
    masses. The fit has half these gaps, and so errs several times less. `predict` takes the rows
    to keep and the masses to predict, and is by default the interpolation bin by bin.
    """

    def roots(rows: Floats) -> Floats:
        positive = np.maximum(rows, 0)
        return np.sqrt(positive / positive.sum(axis=1, keepdims=True))

    def by_bin(kept: Indices, at: Floats) -> Floats:
        return morph_signal(masses[kept], yields[kept], variances[kept])(at)

    for mass in masses[yields.sum(axis=1) <= 0]:
        raise ValueError(f"too little signal at mass {mass:g}; simulate more or leave it out")
    rows, own = np.arange(len(masses)), roots(yields)
    squares = np.zeros_like(own)
    for out in filter(len, (rows[1:-1:2], rows[2:-1:2])):
        predicted = (predict or by_bin)(np.delete(rows, out), masses[out])
        squares[out] = (roots(predicted) - own[out]) ** 2
    # The root of a share has a variance of 1/(4N). The prediction has the noise of the neighbours.
    noise = variances.sum(axis=1) / yields.sum(axis=1) ** 2 / 4
    noise = np.max([noise[:-2], noise[1:-1], noise[2:]], axis=0)
    filled, squares = (own[1:-1] > 0).sum(axis=1), squares[1:-1]
    # A misfit counts if it stands clear of the noise in all bins together, or in single ones.
    excess = np.maximum(
        squares.sum(axis=1) - 3 * (filled + 10) * noise,
        (squares * (squares > 40 * noise[:, None])).sum(axis=1),
    )
    excess, steps = np.maximum(excess - 1e-4, 0), (np.diff(own, axis=0) ** 2).sum(axis=1)
    found = np.pad(np.sqrt(excess / ((steps[:-1] + steps[1:]) / 2 + 1e-12)), 2)
    # Each gap is tested from both its ends, and a mass needs the gaps on both its sides.
    return np.max([found[:-2], found[1:-1], found[2:]], axis=0)


def require_close_masses(
    masses: Floats, yields: Floats, variances: Floats, test_masses: Sequence[float]
) -> None:
    """Refuse test masses at which the interpolation bin by bin cannot be trusted."""
    between = [it for it in test_masses if not np.isclose(masses, it).any()]
    if len(masses) < 3 or not between:
        return
    order = np.argsort(masses)
    found = misfits(masses[order], yields[order], variances[order])
    for mass in (it for it in between if np.interp(it, masses[order], found) > UNUSABLE):
        raise ParameterError(
            Argument("test_masses"),
            f": near {mass:g}, the simulated masses are too far apart to interpolate so sharp a "
            "shape; simulate closer ones, or test only those that are simulated",
        )


@dataclass(frozen=True)
class Interpolation:
    """The `misfits` at each mass, of the `moving` quantiles or else of the splines in each bin."""

    misfits: Floats
    moving: MovingSignal | None = None

    def with_bins(self, binning: Binning) -> "Interpolation":
        assert self.moving is not None
        shape = replace(self.moving.shape, edges=binning.axis.edges[1:-1])
        return replace(self, moving=replace(self.moving, shape=shape))


def choose_interpolation(
    masses: Floats, events: Sample, row: Indices, part: Indices, binned: SplitYields, bins: Binning
) -> Interpolation:
    """The splines in each bin, unless they do poorly and moving quantiles do far better.

    `row` numbers each event's mass, `part` is its random part, and `binned` has them in `bins`.
    """
    totals = binned.total, binned.variances.sum(axis=0)
    best = Interpolation(misfits(masses, *totals))
    if events.values.shape[1] > 1 or not np.isfinite(events.values).all():
        return best
    for count in _QUANTILE_COUNTS:
        if best.misfits.max() <= POOR:
            break
        moving = _moving_signal(masses, events, row, part, bins, count)
        if moving is None:
            break

        def predict(kept: Indices, at: Floats, shape: MovingShape = moving.shape) -> Floats:
            rows = {name: getattr(shape, name)[kept] for name in ("masses", "quantiles", "shares")}
            return np.exp(replace(shape, **rows)(at))

        found = misfits(masses, *totals, predict)
        # Quantiles that cannot be smoothed are noisy, and so are only a last resort.
        is_wanted = moving.shape.degree is not None or best.misfits.max() > UNUSABLE
        if is_wanted and found.mean() < best.misfits.mean() / 2:
            best = Interpolation(found, moving)
    return best


def _moving_signal(
    masses: Floats, events: Sample, row: Indices, part: Indices, bins: Binning, count: int
) -> MovingSignal | None:
    """None if the events are too few, or share too many values, for distinct quantiles."""
    values, weights = events.values[:, 0], events.weights
    effective = np.bincount(row, weights) ** 2 / np.bincount(row, weights**2)
    if effective.min() < 10 * _TAIL_EVENTS:
        return None
    tail = max(_TAIL_EVENTS / effective.min(), 2e-4)
    levels = ndtr(np.linspace(-1, 1, count) * -ndtri(tail))
    quantiles, cell = np.empty((len(masses), count)), np.empty_like(row)
    for number, found in enumerate(quantiles):
        own = row == number
        found[:] = np.quantile(
            values[own], levels, weights=abs(weights[own]), method="inverted_cdf"
        )
        cell[own] = np.searchsorted(found, values[own], side="right")
    if (np.diff(quantiles) <= 0).any():
        return None
    cells = SplitYields.from_events(part, row, cell, weights, (len(masses), count + 1))
    shares = cells.total / cells.total.sum(axis=1, keepdims=True)
    shape = MovingShape(masses, quantiles, shares, bins.axis.edges[1:-1], tail / 10)
    return MovingSignal(shape.smoothed(effective), cells)


def events_between(shape: MovingShape) -> tuple[Floats, Indices]:
    """Values that stand for the signal at closely spaced masses, and each one's mass number."""
    masses, levels = (
        np.linspace(shape.masses[0], shape.masses[-1], 200),
        ndtri((np.arange(100) + 0.5) / 100),
    )
    values = [np.interp(levels, z, x) for x, z in zip(*shape.points(masses), strict=True)]
    return np.concatenate(values), np.repeat(np.arange(len(masses)), len(levels))
