"""The expected significance of a counting experiment, and the cut that maximises it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stats.base.estimates import Estimate, Floats
from stats.cuts.scanning import (
    MIN_BACKGROUND,
    UNGROUPED,
    Cut,
    CutKind,
    CutScan,
    Groups,
    choice_error,
    sorted_classes,
)
from stats.display import Row, Tabulated


def expected_significance(
    signal: ArrayLike, background: ArrayLike, background_uncertainty: float = 0.0
) -> Floats:
    """Median discovery significance of yields s and b, with a relative uncertainty on b.

    The profile likelihood ratio when every count equals its expectation, with b measured in a
    control region. It tends to s/√(b + σ²) for small s.

    >>> round(float(expected_significance(10, 10_000, 0.01)), 3)
    0.071
    """
    s, b = np.asarray(signal, float), np.asarray(background, float)
    if not 0 <= background_uncertainty < np.inf:
        raise ValueError("the background uncertainty is a fraction of at least 0, such as 0.1")
    if not ((s >= 0).all() and (b > 0).all()):
        raise ValueError("a significance needs a positive background and no negative signal")
    variance = (background_uncertainty * b) ** 2
    half_square = (s + b) * np.log1p(s * b / (b * b + (s + b) * variance))
    if background_uncertainty:
        half_square -= b * b / variance * np.log1p(variance * s / (b * (b + variance)))
    else:
        half_square -= s
    return np.sqrt(2 * np.maximum(half_square, 0))


@dataclass(frozen=True)
class SignificanceScan(Tabulated):
    """The best cut, with the held-out yields and significance that it can be expected to give."""

    cut: Cut
    significance: Estimate
    signal: Estimate
    background: Estimate
    background_uncertainty: float

    def _rows(self) -> list[Row]:
        yields = {"Signal": self.signal, "Background": self.background}
        return [{"Significance": self.significance, "Best cut": self.cut.describe("x"), **yields}]


def best_significance(
    signal: ArrayLike,
    background: ArrayLike,
    signal_weights: ArrayLike | None = None,
    background_weights: ArrayLike | None = None,
    *,
    groups: Groups = UNGROUPED,
    background_uncertainty: float = 0.0,
    kind: CutKind = "one-sided",
    min_background: float = MIN_BACKGROUND,
    seed: int = 0,
) -> SignificanceScan:
    """The cut of highest expected significance. The weights must sum to expected event counts."""
    samples = sorted_classes(signal, background, signal_weights, background_weights, groups, seed)

    def merit(s: Floats, b: Floats) -> Floats:
        yields = s * samples[0].scale, b * samples[1].scale
        return expected_significance(*yields, background_uncertainty)

    choice = CutScan(*samples, kind).choose(merit, min_background)
    s, s_squares, b, b_squares = choice.kept_held_out[:4]
    value = error = np.nan
    if s > 0 and b > 0:
        value, step = float(merit(s, b)), 1e-3
        from_signal = (merit(s * (1 + step), b) - value) / (step * s) * np.sqrt(s_squares)
        from_background = (merit(s, b * (1 + step)) - value) / (step * b) * np.sqrt(b_squares)
        from_choice = choice_error(float(merit(choice.kept[0], choice.kept[2])), value)
        error = float(np.linalg.norm([from_signal, from_background, from_choice]))
    return SignificanceScan(
        choice.cut,
        Estimate(value, error),
        Estimate(s * samples[0].scale, np.sqrt(s_squares) * samples[0].scale),
        Estimate(b * samples[1].scale, np.sqrt(b_squares) * samples[1].scale),
        background_uncertainty,
    )
