"""The Fisher information on a mass that one event's value of a variable carries."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from dcsr.tables.information import (
    Measured,
    linear_information,
    mass_variance,
    narrow_information,
    narrowness,
)
from stats.base.estimates import Estimate, Floats, Indices
from stats.cuts.scanning import checked_groups
from stats.display import Row, Tabulated, with_error
from stats.templates.histograms import finite_array


@dataclass(frozen=True)
class Information(Tabulated):
    """Information in 1/mass², averaged over the hypotheses and at each of them.

    A template fit to N signal events resolves 1/√(N·value). The noise bias is subtracted, so a
    variable that knows nothing of the mass scatters about zero and can come out negative.
    """

    value: float
    error: float
    hypotheses: Floats
    by_hypothesis: Floats
    errors_by_hypothesis: Floats
    influence: Floats = field(repr=False)
    """Each event's first-order share of the fluctuation of `value`, for paired errors."""
    flags: tuple[str, ...] = ()

    @property
    def resolution(self) -> Estimate:
        """1/√I. A fit of the shape to N signal events resolves this, divided by √N.

        The error is half the range that I ± its error spans. If I is within its error of zero,
        that range has no end, and the resolution is infinite.
        """
        low, high = self.value - self.error, self.value + self.error
        if not low > 0:
            return Estimate(np.inf, 0.0)
        return Estimate(self.value**-0.5, (low**-0.5 - high**-0.5) / 2)

    def ratio(self, reference: "Information") -> tuple[float, float]:
        """This information ÷ another variable's on the same events, and the paired error."""
        if len(self.influence) != len(reference.influence):
            raise ValueError("a paired ratio needs both variables measured on the same events")
        if reference.value <= 0:
            raise ValueError("the reference variable carries no information on the mass")
        ratio = self.value / reference.value
        spread = np.linalg.norm(self.influence - ratio * reference.influence)
        return ratio, float(spread / reference.value)

    def _rows(self) -> list[Row]:
        each = zip(self.hypotheses, self.by_hypothesis, self.errors_by_hypothesis, strict=True)
        rows = [*each, ("Mean", self.value, self.error)]
        return [{"Mass": mass, "Information": with_error(*figure)} for mass, *figure in rows]

    def _caption(self) -> str:
        return "; ".join(self.flags)


def mass_information(
    values: ArrayLike,
    masses: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    hypotheses: Sequence[float] | Floats | None = None,
    window: float | None = None,
    bins: int | None = None,
    narrow: bool = True,
    groups: ArrayLike | None = None,
) -> Information:
    """I = Σ_bins (∂p/∂M)²/p for events generated at many masses.

    At each hypothesis the events within ±`window` fill equal-population bins, ∂p/∂M comes from
    a straight-line fit, and the noise bias, (bins − 1)/Σ(M − M̄)² for equal weights, is taken off.
    By default the window is an eighth of the mass range and five hypotheses span the range: for
    120…200 GeV they are 130, 145, 160, 175 and 190 ± 10 GeV. NaN values fill a bin of their own.
    There are 25 bins, or fewer if they would hold under 12 effective events each.

    That straight line cannot find a resolution below the spread of the masses in the window. For
    a variable that comes near it, the window is cut into narrower ones, unless `narrow` is off.
    If the simulated masses are too far apart for that, the result has a flag and a warning.

    `groups` are event numbers. Rows with the same number count as one event in `error`.

    >>> rng = np.random.default_rng(0)
    >>> masses = rng.uniform(120, 200, 100_000)
    >>> round(mass_information(rng.normal(masses, 20), masses).value ** -0.5)
    21
    >>> round(mass_information(rng.normal(masses, 0.5), masses).value ** -0.5, 1)
    0.5
    """
    values = np.asarray(values, dtype=float)
    masses = finite_array(masses, "the masses")
    weights = np.ones_like(masses) if weights is None else finite_array(weights, "the weights")
    if not (values.ndim == 1 and values.shape == masses.shape == weights.shape and values.size):
        raise ValueError("values, masses and weights must hold one number for each event")
    if bins is not None and bins < 2:
        raise ValueError(f"information needs at least 2 bins, not {bins}")
    centres, windows = mass_windows(masses, weights, hypotheses, window)
    estimates, errors, influence = np.empty_like(centres), np.empty_like(centres), 0 * masses
    flags = set()
    for position, rows in enumerate(windows):
        near = rows[weights[rows] != 0]
        found = local_information(values[near], masses[near], weights[near], bins, narrow)
        estimates[position], errors[position] = found.value, found.error
        influence[near] += found.influence / len(centres)
        flags |= {found.flag} - {""}
    for flag in sorted(flags):
        warnings.warn(flag, stacklevel=2)
    if (events := checked_groups(groups, len(values), "variable")) is not None:
        influence = np.bincount(events, influence).astype(float)
    value, error = float(estimates.mean()), float(np.linalg.norm(influence))
    return Information(value, error, centres, estimates, errors, influence, tuple(sorted(flags)))


def mass_windows(
    masses: Floats,
    weights: Floats,
    hypotheses: Sequence[float] | Floats | None,
    window: float | None,
) -> tuple[Floats, list[Indices]]:
    """The hypotheses, and the rows whose masses lie in the window around each."""
    if window is None:
        gap = np.diff(np.unique(masses)).max(initial=0)
        window = float(min(max(np.ptp(masses) / 8, gap), np.ptp(masses) / 2))
        # Each hypothesis sees two masses, however few have been simulated.
        reach = max(window, gap)
    else:
        reach = window
    if hypotheses is None:
        hypotheses = np.linspace(masses.min() + window, masses.max() - window, 5)
    centres = np.atleast_1d(finite_array(hypotheses, "the hypotheses"))
    windows = []
    for centre in centres:
        # The margin keeps a mass on the window's edge inside it despite rounding.
        rows = np.flatnonzero(abs(masses - centre) <= reach * (1 + 1e-6))
        near = rows[weights[rows] != 0]
        if near.size == 0 or np.ptp(masses[near]) == 0:
            raise ValueError(
                f"fewer than two different masses lie within {reach:g} of {centre:g}; "
                "widen the window or simulate more masses"
            )
        if not (weights[near].sum() > 0 and mass_variance(masses[near], weights[near]) > 0):
            raise ValueError(
                f"negative weights cancel the events near mass {centre:g}; "
                "widen the window or simulate more events"
            )
        windows.append(rows)
    return centres, windows


def local_information(
    values: Floats, masses: Floats, weights: Floats, bins: int | None, narrow: bool
) -> Measured:
    linear = linear_information(values, masses, weights, bins)
    share = narrow * narrowness(linear.value * mass_variance(masses, weights))
    if not share:
        return linear
    tiled = narrow_information(values, masses, weights, bins)
    return Measured(
        (1 - share) * linear.value + share * tiled.value,
        (1 - share) * linear.influence + share * tiled.influence,
        tiled.flag,
    )
