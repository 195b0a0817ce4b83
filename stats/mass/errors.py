"""The statistical, systematic and total errors on a mass, from one variable's signal events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dcsr.tables.information import mass_shifts
from dcsr.tables.narrow_peaks import Peak
from stats.base.estimates import Estimate, Floats, Tally
from stats.display import Row, Tabulated
from stats.mass.information import local_information, mass_windows
from stats.mass.response import checked_events

Sides = ArrayLike | tuple[ArrayLike, ArrayLike]


@dataclass(frozen=True)
class MassErrors(Tabulated):
    """Errors on a mass, each averaged over the hypotheses, with its own error from the simulation.

    All are infinite for a variable that has no information at some hypothesis.
    """

    statistical: Estimate
    systematic: dict[str, Estimate]
    """The shift from each source, which for a pair is the larger of its two."""
    systematic_total: Estimate
    """The sources in quadrature."""
    total: Estimate
    """The statistical and the systematic error in quadrature."""

    def _rows(self) -> list[Row]:
        errors = [("Statistical", self.statistical), *self.systematic.items()]
        return [{"Source": name, "Error": it} for name, it in [*errors, ("Total", self.total)]]


def mass_errors(
    values: ArrayLike,
    masses: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    expected_events: float,
    variations: Mapping[str, Sides] | None = None,
    varied_weights: Mapping[str, Sides] | None = None,
    hypotheses: Sequence[float] | Floats | None = None,
    window: float | None = None,
    bins: int | None = None,
    groups: ArrayLike | None = None,
) -> MassErrors:
    """The errors of a fit to the shape of a variable, with no background.

    The statistical error is 1/√(N·I). A variation that changes the shares of the bins by Δp moves
    the fitted mass by Σ (∂p/∂M)·Δp/p ÷ I. For a peak that is narrower than the window, the shift
    is measured on a wider copy of it. A change in the rate at each mass is no change of shape.

    Parameters
    ----------
    values, masses, weights
        The variable, the generated mass and the weight of each event.
    expected_events
        The number of signal events N in the fit.
    variations
        For each source, the variable in the same rows one standard deviation up, or a tuple
        (up, down).
    varied_weights
        Likewise the weights, for the sources that change them. An event that fails the cuts on one
        side has a weight of zero there.
    hypotheses, window, bins
        As for `mass_information`.
    groups
        Event numbers. Rows with the same number count as one event in the figures' own errors.

    >>> rng = np.random.default_rng(0)
    >>> masses = rng.uniform(120, 200, 200_000)
    >>> values = rng.normal(masses, 20)
    >>> errors = mass_errors(values, masses, expected_events=100, variations={"scale": values + 1})
    >>> round(errors.statistical.value), round(errors.systematic["scale"].value, 1)
    (2, 1.0)
    """
    values, masses, weights, groups = checked_events(values, masses, weights, groups)
    if not expected_events > 0:
        raise ValueError(f"`expected_events` must be positive, not {expected_events:g}")
    variations, varied_weights = variations or {}, varied_weights or {}
    sources = {
        name: _sides(name, variations.get(name, values), varied_weights.get(name, weights), values)
        for name in {**variations, **varied_weights}
    }
    windows = mass_windows(masses, weights, hypotheses, window)[1]
    # There is a row for the statistical error, for each source and for the two totals.
    means, influences = np.zeros(len(sources) + 3), np.zeros((len(sources) + 3, len(values)))
    for rows in windows:
        own = weights[rows] != 0
        kept = rows[own]
        information = local_information(values[kept], masses[kept], weights[kept], bins, True)
        errors, effects = np.zeros(len(means)), np.zeros((len(means), len(rows)))
        peak = Peak.of(values[rows], masses[rows], weights[rows]) if sources else None
        for place, sides in enumerate(sources.values(), start=1):
            layers, factor = np.column_stack([values[rows], *(v[rows] for v, _ in sides)]), 1.0
            if peak:
                layers, factor = peak.widened(layers, masses[rows]), peak.factor
            varied = [(v, w[rows]) for v, (_, w) in zip(layers.T[1:], sides, strict=True)]
            shifts = mass_shifts(layers[:, 0], masses[rows], weights[rows], varied, bins)
            shift = max(shifts, key=lambda it: abs(it.value))
            errors[place] = abs(shift.value) / factor
            effects[place] = np.sign(shift.value) * shift.influence / factor
        if not information.value > 0 or np.isnan(errors).any():
            unknown = Estimate(np.inf, 0.0)
            return MassErrors(unknown, dict.fromkeys(sources, unknown), unknown, unknown)
        errors[0] = (expected_events * information.value) ** -0.5
        effects[0, own] = -errors[0] * information.influence / (2 * information.value)
        for place, summed in ((-2, slice(1, -2)), (-1, slice(0, -2))):
            errors[place] = np.linalg.norm(errors[summed])
            effects[place] = errors[summed] @ effects[summed] / (errors[place] or 1)
        means += errors / len(windows)
        influences[:, rows] += effects / len(windows)
    first, *each, systematic, total = (
        Tally(*it).estimate(groups) for it in zip(means, influences, strict=True)
    )
    return MassErrors(first, dict(zip(sources, each, strict=True)), systematic, total)


def _sides(name: str, values: Sides, weights: Sides, like: Floats) -> list[tuple[Floats, Floats]]:
    """The values and the weights on each side of one source."""
    given = [
        [np.asarray(side, float) for side in (it if isinstance(it, tuple) else [it])]
        for it in (values, weights)
    ]
    if any(len(it) not in (1, 2) or any(side.shape != like.shape for side in it) for it in given):
        raise ValueError(
            f"the variation {name!r} must have the same {len(like):,} rows as the nominal events, "
            "in one array or in a tuple (up, down)"
        )
    if not all(np.isfinite(side).all() and side.sum() > 0 for side in given[1]):
        raise ValueError(f"the weights of the variation {name!r} need a finite, positive sum")
    return [(given[0][side], given[1][side]) for side in (0, -1)[: max(map(len, given))]]
