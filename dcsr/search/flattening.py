"""Inputs with their drift in a protected variable taken out, as further leaves of a search.

If an input's mean and width in the background follow a mass m, then (x − mean(m))/width(m) does
not depend on m. This is the designed decorrelated tagger of arXiv:1603.00027, with the width as
well as the mean. A search could find each such correction by itself, but it would have to find all
of an input's terms at once before the flatness penalty let it use that input.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import scipy  # It loads each of its parts on first use, so a worker starts sooner.

from dcsr.formulas.trees import Constant, Leaf, Nodes, apply, on_leaves
from dcsr.objectives.decorrelation import Protected
from dcsr.search.vocabulary import Vocabulary
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.dimensions import Dimension
from dcsr.tables.spectra import effective_events, quantile_bins

_MOST_EVENTS, _GLIMPSED_EVENTS = 100_000, 4096
_MOST_FLATTENED = 32
# A leaf stands for the protected variable if their ranks are correlated this strongly.
_LEAST_CORRELATION = 0.95
# What a further term has to take off the χ², and what a further knot has to once there are some.
_CHI2_PER_TERM, _CHI2_PER_KNOT = 8, 3
# A drift of the skewness counts from this χ², for two degrees of freedom.
_CHI2_OF_SKEWNESS = 12
# The ranges of quantiles that stand for the middle of a distribution and for its upper tail.
_MIDDLE, _TAIL = (0.25, 0.75), (0.9, 0.995)
_MOST_KNOTS, _EVENTS_PER_KNOT = 24, 100
_ROUNDS = 3
# An input of which the correction leaves less than this share is the protected variable itself.
_LEAST_REMAINDER = 0.02
# Rounding the coefficients may move a curve by this share of the input's width.
_ROUNDING = 0.004

# The numbers of some terms, with their coefficients.
Curve = tuple[list[int], Floats]


def add_flattened_leaves(vocabulary: Vocabulary, protected: Protected) -> None:
    """Adds `x_flat` for each leaf x that drifts, if some leaf stands for the protected variable."""
    events = np.flatnonzero(protected.background)[:_MOST_EVENTS]
    leaves = [leaf for leaf in vocabulary.leaves if leaf not in vocabulary.constants]
    mass = _stand_in(vocabulary, leaves, protected, events[:_GLIMPSED_EVENTS])
    if mass is None or not {ops.ADD, ops.SUB, ops.MUL, ops.DIV} <= set(vocabulary.operators):
        return
    leaves.remove(mass)
    if len(leaves) > _MOST_FLATTENED:
        leaves.sort(key=lambda leaf: -_separation(vocabulary, leaf, protected))
    drift = _Drift(vocabulary, mass, events, protected.background[events])
    for leaf in leaves[:_MOST_FLATTENED]:
        side = 0 if protected.both_tails else _signal_side(vocabulary, leaf, protected)
        if nodes := drift.removed_from(leaf, side):
            vocabulary.add_leaf(f"{'_'.join(leaf.name.split())}_flat", nodes)


def _stand_in(
    vocabulary: Vocabulary, leaves: Sequence[Leaf], protected: Protected, events: Indices
) -> Leaf | None:
    """The protected variable as a leaf: its own column, or an invariant that rebuilds it."""
    wanted = protected.values[events]
    ranks, likeness = scipy.stats.rankdata(wanted), {}
    for leaf in leaves:
        values = vocabulary.values([leaf], events)
        if np.isfinite(values).all() and np.ptp(values) > 0 and np.ptp(wanted) > 0:
            monotone = abs(np.corrcoef(scipy.stats.rankdata(values), ranks)[0, 1])
            if monotone >= _LEAST_CORRELATION:
                # Of m and m², the one that is linear in the variable gives the plainer formula.
                likeness[leaf] = monotone + 0.01 * abs(np.corrcoef(values, wanted)[0, 1])
    return max(likeness, key=likeness.__getitem__, default=None)


def _separation(vocabulary: Vocabulary, leaf: Leaf, protected: Protected) -> float:
    """How well a leaf tells the classes apart once they have one spectrum."""
    events = np.arange(min(len(protected.values), 4 * _GLIMPSED_EVENTS))
    weight, is_signal = protected.equalised[events], protected.is_signal
    place = quantile_bins(vocabulary.values([leaf], events), weight, 8)
    difference = np.bincount(place, weight * (2 * is_signal[events] - 1))
    return float(np.sum(difference**2 / np.maximum(np.bincount(place, abs(weight)), 1e-300)))


def _signal_side(vocabulary: Vocabulary, leaf: Leaf, protected: Protected) -> int:
    """1 if the signal has the higher values at equal mass, and −1 if it has the lower."""
    events = np.arange(min(len(protected.values), 4 * _GLIMPSED_EVENTS))
    weight, is_signal = protected.equalised[events], protected.is_signal[events]
    ranks = scipy.stats.rankdata(vocabulary.values([leaf], events)) - (len(events) + 1) / 2
    return 1 if (weight * (2 * is_signal - 1)) @ ranks >= 0 else -1


class _Drift:
    """Fits an input's mean and width with the fewest terms in the mass that describe them."""

    def __init__(self, vocabulary: Vocabulary, mass: Leaf, events: Indices, weight: Floats) -> None:
        self.vocabulary, self.events, self.weight = vocabulary, events, weight
        everywhere = vocabulary.values(
            [mass], np.arange(len(next(iter(vocabulary.columns.values()))))
        )
        masses, allowed = everywhere[events], set(vocabulary.operators)
        typical = _rounded(float(np.median(abs(masses))) or 1.0, 1)

        # The first term is the constant, and the second the mass.
        self.terms: list[Nodes] = [[Constant(1.0)], [mass], apply(ops.SQUARE, [mass])]
        if everywhere.min() > 0:
            self.terms.append(apply(ops.DIV, [Constant(1.0)], [mass]))
            self.terms.append(apply(ops.SQRT, [mass]))
            self.terms.append(apply(ops.LOG, apply(ops.DIV, [mass], [Constant(typical, mass.ret)])))
        self.terms = [t for t in self.terms if len(t) == 1 or t[0].token in allowed]
        smooth = range(len(self.terms))
        self.subsets = [list(each) for size in (1, 2) for each in combinations(smooth, size)]
        self.subsets += [[0, 1, other] for other in smooth[2:]]
        # Straight segments follow any other shape.
        knots = _knots(masses, weight) if ops.MIN in allowed else []
        self.segments = list(range(len(self.terms), len(self.terms) + len(knots)))
        self.terms += [apply(ops.MIN, [mass], [Constant(knot, mass.ret)]) for knot in knots]
        self.ranks = 2 * scipy.stats.rankdata(masses) / len(masses) - 1
        self.design = np.array([vocabulary.values(term, events) for term in self.terms])

        # A width has to stay positive somewhat beyond the masses that were seen.
        low, high = everywhere.min(), everywhere.max()
        margin = (high - low) / 4
        grid = np.linspace(max(low - margin, 0.8 * low) if low >= 0 else low - margin,
                           high + margin, 200)  # fmt: skip
        self.on_grid = np.array([on_leaves(term, {mass: grid}, len(grid)) for term in self.terms])

    def removed_from(self, leaf: Leaf, side: int) -> Nodes | None:
        """(leaf − mean)/width up to a constant, or None if the leaf needs or allows no change.

        If the shape drifts too, as that of a count does, no such correction is right for both
        tails. It is then made right for the one on `side`, unless that is 0.
        """
        values = self.vocabulary.values([leaf], self.events)
        if not np.isfinite(values).all() or not np.ptp(values) > 0:
            return None
        spread = np.mean(abs(values - np.median(values)))
        width: Curve = ([0], np.array([spread]))
        _, centre = self._mean(values, self._at_events(width))
        for round_ in range(_ROUNDS + 1):
            widths = self._at_events(width)
            pulls = (values - centre) / widths
            # Clipping the rarest pulls keeps a long tail from deciding the fit.
            clipped = centre + widths * np.clip(pulls, *np.quantile(pulls, [0.002, 0.998]))
            mean, centre = self._mean(clipped, widths)
            distance = abs(clipped - centre)
            if np.mean(distance) < _LEAST_REMAINDER * spread:
                return None
            if round_ < _ROUNDS:
                width = self._width(distance, widths) or width
        if side and (mean[0] or width[0] != [0]) and self._shape_drifts((values - centre) / widths):
            for _ in range(_ROUNDS):
                pulls = side * (values - centre) / widths
                (middle, shift), (tail, tail_shift) = (
                    self._ramp(pulls, r) for r in (_MIDDLE, _TAIL)
                )
                if not tail > middle:
                    break
                medians = centre + side * widths * (middle + shift)
                reaches = widths * (tail - middle + tail_shift - shift)
                width = self._width(reaches, widths) or width
                widths = self._at_events(width)
                mean, centre = self._mean(medians, widths)
        if not mean[0] and width[0] == [0]:
            return None
        nodes: Nodes = [leaf]
        for term, coefficient in zip(mean[0], self._short(mean, widths), strict=True):
            nodes = self._plus(nodes, -coefficient, term, leaf.ret)
        if width[0] == [0]:
            return nodes
        # The width's overall size is free, so its first coefficient is written as ±1.
        terms, size = width[0], abs(width[1][0])
        first, *others = self._short((terms, width[1] / size), widths / size)
        divisor = self.terms[terms[0]] if first > 0 else apply(ops.NEG, self.terms[terms[0]])
        for term, coefficient in zip(terms[1:], others, strict=True):
            divisor = self._plus(divisor, coefficient, term, divisor[0].ret)
        if divisor[0].token is ops.DIV:
            return apply(ops.MUL, nodes, divisor[2:])
        return apply(ops.DIV, nodes, divisor)

    def _shape_drifts(self, pulls: Floats) -> bool:
        """Whether the skewness, apart from the mean and the width, depends on the mass."""
        level = np.clip(scipy.stats.rankdata(pulls) / len(pulls), 0.001, 0.999)
        skew = scipy.special.ndtri(level) ** 3 - 3 * scipy.special.ndtri(level)
        terms = self.weight * (skew - np.average(skew, weights=self.weight))
        shapes = self.ranks, self.ranks**2 - 1 / 3
        chi2 = sum((terms @ shape) ** 2 / np.sum((terms * shape) ** 2) for shape in shapes)
        return bool(chi2 > _CHI2_OF_SKEWNESS)

    def _ramp(self, pulls: Floats, shares: tuple[float, float]) -> tuple[float, Floats]:
        """Where a range of quantiles lies, and for each event an estimate of its local shift."""
        low, high = np.quantile(pulls, shares, method="lower")
        clipped = np.clip(pulls, low, high)
        shifts = (clipped - np.average(clipped, weights=self.weight)) / (shares[1] - shares[0])
        return float(np.mean(pulls[(pulls >= low) & (pulls <= high)])), shifts

    def _mean(self, values: Floats, widths: Floats) -> tuple[Curve, Floats]:
        """The curve and its values. A multiple of the width is free, as it only adds a constant."""
        fit = _LeastSquares(np.vstack([self.design, widths]), values, self.weight, widths)
        free = len(self.design)
        subsets = [[*each, free] for each in ([], *self.subsets)]
        subsets.append(fit.pruned([0, 1, *self.segments, free], [1, *self.segments]))
        _, terms, coefficients = min(map(fit.scored, subsets))
        curve = terms[:-1], np.array(coefficients[:-1])
        return curve, self._at_events(curve) + coefficients[-1] * widths

    def _width(self, distance: Floats, widths: Floats) -> Curve | None:
        fit = _LeastSquares(self.design, distance, self.weight, widths)
        subsets = [*self.subsets, fit.pruned([0, *self.segments], self.segments)]
        for _, terms, coefficients in sorted(map(fit.scored, subsets)):
            if (coefficients @ self.on_grid[terms]).min() > 0:
                return terms, np.array(coefficients)
        return None

    def _at_events(self, curve: Curve) -> Floats:
        return curve[1] @ self.design[curve[0]]

    def _short(self, curve: Curve, widths: Floats) -> list[float]:
        """The coefficients with as few digits as leave the curve where it is."""
        for digits in range(2, 12):
            short = [_rounded(each, digits) for each in curve[1]]
            if np.std(self._at_events((curve[0], short - curve[1])) / widths) < _ROUNDING:
                break
        return short

    def _plus(self, nodes: Nodes, coefficient: float, term: int, dimension: Dimension) -> Nodes:
        factor = self.terms[term]
        summand: Nodes = [Constant(abs(coefficient), dimension / factor[0].ret)]
        if factor[0].token is ops.DIV:
            summand = apply(ops.DIV, summand, factor[2:])
        elif term:
            summand = apply(ops.MUL, summand, factor)
        return apply(ops.SUB if coefficient < 0 else ops.ADD, nodes, summand)


class _LeastSquares:
    """Fits of subsets of the rows of `design`, to values whose scatter goes with `widths`."""

    def __init__(self, design: Floats, values: Floats, weight: Floats, widths: Floats) -> None:
        rows = np.vstack([design, values]) / widths
        products = rows * weight @ rows.T
        self.sizes = np.sqrt(abs(products.diagonal())) + 1e-300
        self.products = products / np.outer(self.sizes, self.sizes)
        # The scatter that no term explains sets the scale of the χ².
        least, _ = self._solved(list(range(len(design))))
        self.variance = max(least, 1e-14) / effective_events(weight)

    def scored(self, terms: list[int]) -> tuple[float, list[int], list[float]]:
        """The χ² with the cost of the terms, the terms, and their coefficients."""
        remainder, coefficients = self._solved(terms)
        # Of forms that fit alike, the earlier terms are the plainer ones.
        cost = _CHI2_PER_TERM * len(terms) + sum(min(term, 2) for term in terms)
        scaled = coefficients * self.sizes[-1] / self.sizes[terms]
        return remainder / self.variance + cost, terms, scaled.tolist()

    def pruned(self, terms: list[int], optional: list[int]) -> list[int]:
        """The terms without those optional ones that are not worth their cost, weakest first."""
        while droppable := [place for place, term in enumerate(terms) if term in optional]:
            inverse = np.linalg.inv(
                self.products[np.ix_(terms, terms)] + 1e-11 * np.eye(len(terms))
            )
            rises = (inverse @ self.products[terms, -1]) ** 2 / abs(inverse.diagonal())
            weakest = min(droppable, key=rises.__getitem__)
            if rises[weakest] > _CHI2_PER_KNOT * self.variance:
                break
            terms = terms[:weakest] + terms[weakest + 1 :]
        return terms

    def _solved(self, terms: list[int]) -> tuple[float, Floats]:
        overlaps = self.products[terms, -1]
        coefficients = np.linalg.lstsq(self.products[np.ix_(terms, terms)], overlaps, 1e-13)[0]
        return float(self.products[-1, -1] - coefficients @ overlaps), coefficients


def _knots(masses: Floats, weight: Floats) -> list[float]:
    """Spaced halfway between equal steps of the mass and equal numbers of events."""
    count = min(int(effective_events(weight) / _EVENTS_PER_KNOT), _MOST_KNOTS)
    shares = np.linspace(0, 0.999, 1000)
    levels = np.quantile(masses, shares, method="lower")
    if count < 2 or not (span := np.ptp(levels)):
        return []
    progress = shares + (levels - levels[0]) / span
    ends = levels[np.searchsorted(progress, np.linspace(0, progress[-1], count + 1)[1:-1])]
    decimals = 2 - int(np.log10(span) // 1)
    return sorted({round(float(end), decimals) for end in ends if end > levels[0]})


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
