"""ROC, ε_S/ε_B and SIC curves, and the area under the ROC curve."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from stats.base.estimates import Estimate, Flags, Floats, Indices, Tally
from stats.cuts.scanning import (
    MIN_BACKGROUND,
    UNGROUPED,
    Cut,
    CutKind,
    CutScan,
    Groups,
    SortedSample,
    checked_groups,
    checked_weights,
    choice_error,
    enough_background,
    sorted_classes,
)
from stats.display import Row, Tabulated, with_error


@dataclass(frozen=True)
class Efficiencies(Tabulated):
    """What cuts keep of signal and background: arrays along a curve, scalars for one cut."""

    signal_efficiency: Floats
    signal_error: Floats
    background_efficiency: Floats
    background_error: Floats

    @staticmethod
    def of(kept: Floats, totals: Floats) -> "Efficiencies":
        """From the sums of `CutScan.kept`, after the cuts and before."""
        columns = []
        for first in (0, 2):
            (weight, squares), (total, total_squares) = kept[first:][:2], totals[first:][:2]
            share = weight / total
            variance = (1 - share) ** 2 * squares + share**2 * (total_squares - squares)
            if len(kept) > 4:
                variance -= 2 * share * (kept[4 + first // 2] - squares)
            columns += [share, np.sqrt(np.maximum(variance, 0)) / total]
        return Efficiencies(*columns)

    @property
    def sic(self) -> Floats:
        """ε_S/√ε_B, the factor by which a cut changes S/√B (arXiv:1010.3698, eq. 15)."""
        return self.signal_efficiency / np.sqrt(self._divisor)

    @property
    def sic_error(self) -> Floats:
        return self._ratio_error(0.5)

    @property
    def s_over_b(self) -> Floats:
        """ε_S/ε_B, the factor by which a cut changes S/B."""
        return self.signal_efficiency / self._divisor

    @property
    def s_over_b_error(self) -> Floats:
        return self._ratio_error(1)

    @property
    def _divisor(self) -> Floats:
        return np.where(self.background_efficiency > 0, self.background_efficiency, np.nan)[()]

    def _ratio_error(self, power: float) -> Floats:
        from_background = power * self.s_over_b * self.background_error
        return np.hypot(self.signal_error, from_background) / self._divisor**power

    def _rows(self) -> list[Row]:
        figures = {
            "ε_S": (self.signal_efficiency, self.signal_error),
            "ε_B": (self.background_efficiency, self.background_error),
            "SIC": (self.sic, self.sic_error),
        }
        return [{name: with_error(*map(float, pair)) for name, pair in figures.items()}]


@dataclass(frozen=True)
class SicCurve(Efficiencies):
    """Efficiencies of the cuts `low <= value < high`, from no cut to the tightest.

    `peak_sic` is the SIC of `best_cut` on the events that chose it, and so runs high. `max_sic`
    is the figure to quote: each fold of the events is scored with the cut in `fold_cuts` that the
    other folds chose, and together they keep `held_out`.
    """

    low: Floats
    high: Floats
    reliable: Flags
    best_cut: Cut
    peak_sic: float
    fold_cuts: tuple[Cut, ...]
    held_out: Efficiencies

    @property
    def max_sic(self) -> float:
        return float(self.held_out.sic)

    @property
    def choice_error(self) -> float:
        return choice_error(self.peak_sic, self.max_sic)

    @property
    def max_sic_error(self) -> float:
        return float(np.hypot(self.held_out.sic_error, self.choice_error))

    @property
    def separation(self) -> float:
        """The largest ε_S − ε_B."""
        return float(np.max(self.signal_efficiency - self.background_efficiency))

    def _rows(self) -> list[Row]:
        kept = {name: cell for name, cell in self.held_out._rows()[0].items() if name != "SIC"}
        best = with_error(self.max_sic, self.max_sic_error)
        return [{"Maximum SIC": best, "Best cut": self.best_cut.describe("x"), **kept}]

    def relative_to(self, reference: Efficiencies) -> "SicCurve":
        """The curve with a reference cut at ε_S = ε_B = SIC = 1. The reference counts as exact."""
        if not reference.sic > 0:
            raise ValueError("the reference cut must keep some signal and some background")

        def rescaled(kept: Efficiencies) -> dict:
            return {
                f"{side}_{part}": getattr(kept, f"{side}_{part}") / divisor
                for side, divisor in (
                    ("signal", reference.signal_efficiency),
                    ("background", reference.background_efficiency),
                )
                for part in ("efficiency", "error")
            }

        return replace(
            self,
            **rescaled(self),
            peak_sic=float(self.peak_sic / reference.sic),
            held_out=Efficiencies(**rescaled(self.held_out)),
        )


def sic_curve(
    signal: ArrayLike,
    background: ArrayLike,
    signal_weights: ArrayLike | None = None,
    background_weights: ArrayLike | None = None,
    *,
    groups: Groups = UNGROUPED,
    kind: CutKind = "one-sided",
    min_background: float = MIN_BACKGROUND,
    seed: int = 0,
) -> SicCurve:
    """The efficiencies and significance improvement of every cut on one variable.

    `kind` is "above" or "below" for the side that the signal is on, "one-sided" to find that
    side, or "window" for the two-sided cut with the least background at each signal efficiency.
    The maximum ignores cuts that leave under `min_background` effective background events.
    `groups` holds the event numbers of the signal's rows and of the background's, if several rows
    can be one event.

    >>> rng = np.random.default_rng(0)
    >>> round(sic_curve(rng.normal(1, 1, 100_000), rng.normal(0, 1, 100_000)).max_sic, 1)
    1.3
    """
    classes = sorted_classes(signal, background, signal_weights, background_weights, groups, seed)
    return curve_of(*classes, kind, min_background)


def _sic_merit(signal: Floats, background: Floats) -> Floats:
    return signal / np.sqrt(background)


def curve_of(
    signal: SortedSample,
    background: SortedSample,
    kind: CutKind,
    min_background: float,
    resolution: int | None = None,
) -> SicCurve:
    scan = CutScan(signal, background, kind, resolution)
    choice = scan.choose(_sic_merit, min_background)
    kept = scan.kept()
    shown = _least_background(kept) if kind == "window" else _one_side(scan, kept, kind, choice.cut)
    # Without missing values, the widest range is the same as no cut.
    missing = scan.cells[[1, 3], :, -1].any()
    widest = scan.stop[shown] - scan.start[shown] == scan.stop[0] - 1
    shown = np.concatenate([[0], shown[(shown > 0) & (missing | ~widest)]])
    kept = kept[:, shown]
    return SicCurve(
        **vars(Efficiencies.of(kept, kept[:, 0])),
        low=scan.bounds[scan.start[shown]],
        high=scan.bounds.take(scan.stop[shown], mode="clip"),
        reliable=enough_background(kept[2], kept[3], min_background),
        best_cut=choice.cut,
        peak_sic=float(Efficiencies.of(choice.kept, scan.totals).sic),
        fold_cuts=choice.fold_cuts,
        held_out=Efficiencies.of(choice.kept_held_out, scan.totals),
    )


def _least_background(kept: Floats) -> Indices:
    """The windows that no other beats in both efficiencies, by falling signal efficiency."""
    order = np.lexsort((kept[2], -kept[0]))
    background = kept[2, order]
    lowest_before = np.concatenate([[np.inf], np.minimum.accumulate(background)[:-1]])
    return order[(background < lowest_before) & (kept[0, order] > 0)]


def _one_side(scan: CutScan, kept: Floats, kind: CutKind, best: Cut) -> Indices:
    """The cuts on the side of the best one or, if that is no cut, on the signal's side."""
    cuts = np.arange(1, len(scan.start))
    if kind != "one-sided":
        return cuts
    above, below = np.split(cuts, 2)
    if np.isfinite([best.low, best.high]).any():
        return above if best.high == np.inf else below
    excess = kept[0] / kept[0, 0] - kept[2] / kept[2, 0]
    return above if excess[above].sum() >= excess[below].sum() else below


def score_cut(
    cut: Cut,
    signal: ArrayLike,
    background: ArrayLike,
    signal_weights: ArrayLike | None = None,
    background_weights: ArrayLike | None = None,
    *,
    groups: Groups = UNGROUPED,
) -> Efficiencies:
    """The efficiencies and SIC of a fixed cut, such as one chosen on another sample."""
    kept, shared, totals = [], [], []
    for values, given, numbers, sample in (
        (signal, signal_weights, groups[0], "signal"),
        (background, background_weights, groups[1], "background"),
    ):
        passed = cut(values)
        weights = checked_weights(given, len(passed), sample)
        passing = weights * passed
        if (events := checked_groups(numbers, len(passed), sample)) is not None:
            passing, weights = (np.bincount(events, w).astype(float) for w in (passing, weights))
        kept += [passing.sum(), passing @ passing]
        shared.append(passing @ weights)
        totals += [weights.sum(), weights @ weights]
    if kept[1] == kept[3] == 0:
        raise ValueError(f"no events pass the cut {cut.describe('value')}")
    return Efficiencies.of(np.array(kept + shared), np.array(totals))


def auc(
    signal: ArrayLike,
    background: ArrayLike,
    signal_weights: ArrayLike | None = None,
    background_weights: ArrayLike | None = None,
    *,
    groups: Groups = UNGROUPED,
) -> Estimate:
    """The chance that a signal event has the higher value, with DeLong's error.

    Ties count half, and missing values lie below all others.
    """
    values = [np.asarray(sample, float) for sample in (signal, background)]
    weights = [
        checked_weights(signal_weights, len(values[0]), "signal"),
        checked_weights(background_weights, len(values[1]), "background"),
    ]
    is_signal = np.repeat([True, False], [len(sample) for sample in values])
    area = auc_tally(np.concatenate(values), is_signal, np.concatenate(weights))
    errors = [
        Tally(area.value, area.influence[side])
        .estimate(checked_groups(numbers, side.sum(), name))
        .error
        for side, numbers, name in zip(
            (is_signal, ~is_signal), groups, ("signal", "background"), strict=True
        )
    ]
    return Estimate(area.value, float(np.linalg.norm(errors)))


def auc_tally(values: Floats, is_signal: Flags, weights: Floats) -> Tally:
    _, rank = np.unique(np.where(np.isnan(values), -np.inf, values), return_inverse=True)
    share = weights / np.where(is_signal, weights[is_signal].sum(), weights[~is_signal].sum())
    signal, background = np.bincount(rank, share * is_signal), np.bincount(rank, share * ~is_signal)
    background_below = np.cumsum(background) - background / 2
    signal_above = 1 - np.cumsum(signal) + signal / 2
    area = float(signal @ background_below)
    placement = np.where(is_signal, background_below[rank], signal_above[rank])
    return Tally(area, share * (placement - area))
