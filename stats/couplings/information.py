"""The Fisher information on a coupling that the histogram of a variable carries."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from dcsr.tables.columns import finite, numbers
from dcsr.tables.couplings import Reweighting, score_line
from dcsr.tables.couplings import reweighting as reweighting
from stats.base.estimates import Estimate, Floats, Indices, Tally
from stats.cuts.scanning import checked_groups, checked_weights
from stats.display import Row, Tabulated
from stats.variables.ceiling import tree_ceiling

BINS = 60
# With fewer effective events, the noise of a bin's mean score cannot be told.
_LEAST_BIN_EVENTS = 10
# If fewer effective events than this hold a variance, its error is itself unreliable.
_LEAST_CARRIERS = 30


@dataclass(frozen=True)
class CouplingInformation(Tabulated):
    """Information per event, in 1/coupling². Any background counts among the events.

    The noise bias is subtracted, so a variable that knows nothing scatters about zero.
    """

    shape: Estimate
    """In the shape of the variable's histogram, with the total yield left free."""
    mean: Estimate
    """In the variable's mean alone. For an optimal observable, that is all of `shape`."""
    rate: Estimate
    """In the number of events, if their normalisation is known. No variable changes it."""
    bound: Estimate
    """The variance of the joint score: `shape` if all of the simulation's truth were seen."""
    share_of_bound: Estimate
    flags: tuple[str, ...]
    yields: Floats = field(repr=False)
    """Each bin's share of the events, and below it the further terms of its polynomial."""
    influence: Floats = field(repr=False)
    """Each event's first-order share of the fluctuation of `shape`, for paired errors."""

    def ratio(self, reference: "CouplingInformation") -> Estimate:
        """`shape` ÷ another variable's on the same events, with the paired error."""
        if len(self.influence) != len(reference.influence):
            raise ValueError("a paired ratio needs both variables measured on the same events")
        if not reference.shape.value > 0:
            raise ValueError("the reference variable carries no information on the coupling")
        ours, theirs = (Tally(it.shape.value, it.influence) for it in (self, reference))
        return (ours / theirs).estimate()

    def expected_error(self, events: float = 1, *, rate: bool = False) -> Estimate:
        """1/√(N·I) for N `events`, from the shape alone or with the `rate` too.

        It is infinite if the information is within its error of zero.
        """
        _check_events(events)
        value = self.shape.value + rate * self.rate.value
        # The two parts are correlated, and the sum of their errors is never too small.
        error = self.shape.error + rate * self.rate.error
        if not value > error:
            return Estimate(np.inf, 0.0)
        low, middle, high = (events * (value + it * error) for it in (-1, 0, 1))
        return Estimate(middle**-0.5, (low**-0.5 - high**-0.5) / 2)

    def interval(self, events: float, *, rate: bool = False) -> tuple[float, float]:
        """The expected 68% interval for N `events`, as two distances from the hypothesis.

        They are the nearest places at which −2 ln(likelihood ratio) of the Asimov histogram is 1.
        Unlike `expected_error`, this counts the quadratic and higher terms of the weights. An end
        is infinite if there is none within a thousand times that error.
        """
        width, observed = self.expected_error(events, rate=rate).value, self.yields[0]

        def excess(distance: float) -> float:
            expected = np.maximum(polynomial.polyval(distance, self.yields), 1e-300)
            expected /= 1 if rate else expected.sum()
            deviance = expected - observed + observed * np.log(observed / expected)
            return float(2 * events * deviance.sum() - 1)

        def end(sign: int) -> float:
            steps = sign * width * np.append(0, np.geomspace(1e-3, 1e3, 121))
            beyond = next((at for at, it in enumerate(steps) if excess(it) > 0), None)
            if beyond is None:
                return sign * np.inf
            return float(brentq(excess, *steps[beyond - 1 : beyond + 1], xtol=1e-9 * width))

        return (end(-1), end(1)) if np.isfinite(width) else (-np.inf, np.inf)

    def _rows(self) -> list[Row]:
        parts = {"The shape": self.shape, "The mean": self.mean, "The rate": self.rate}
        parts["The joint score's shape"] = self.bound
        return [{"From": name, "Information per event": it} for name, it in parts.items()]

    def _caption(self) -> str:
        return "; ".join(self.flags)


def coupling_information(
    values: ArrayLike,
    scores: ArrayLike | Reweighting,
    weights: ArrayLike | None = None,
    *,
    bins: int = BINS,
    groups: ArrayLike | None = None,
) -> CouplingInformation:
    """I = Σ_bins (∂p/∂θ)²/p, which is the variance of the mean score in the variable's bins.

    Parameters
    ----------
    values
        Any variable. NaN values fill a bin of their own.
    scores
        Each event's d ln(weight)/dθ, which is 0 for a background, or the result of `reweighting`.
    weights
        The event weights, which may be negative. A result of `reweighting` has its own.
    bins
        The most bins. They are finer in the tails, and each has ten effective events or more.
    groups
        Event numbers. Rows with the same number count as one event.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=100_000)  # The coupling is its mean.
    >>> [round(coupling_information(it, x).shape.value, 2) for it in (x, np.sign(x))]
    [1.0, 0.64]
    """
    sample = _events(scores, weights)
    values = numbers(values, "the variable", len(sample.weights))
    if bins < 2:
        raise ValueError(f"information needs at least 2 bins, not {bins}")
    events = checked_groups(groups, len(values), "variable")
    share = sample.weights / sample.weights.sum()
    mean = share @ sample.scores
    score = sample.scores - mean

    def tally(value: float, influence: Floats) -> Tally:
        return Tally(value, influence if events is None else _sums(events, influence))

    place = bin_places(values, share, bins)
    sizes, means, variances = bin_means(place, score, share, events)
    value = float(sizes @ (means**2 - (1 - sizes) * variances))
    shape = tally(value, share * (means[place] * (2 * score - means[place]) - value))
    bound = tally(share @ score**2, share * (score**2 - share @ score**2))
    noise = tally(mean, share * score).estimate().error ** 2
    rate = Estimate(float(mean**2 - noise), float(np.sqrt(4 * mean**2 * noise + 2 * noise**2)))
    flags = [
        f"a few events of extreme score or weight hold {what}, so its error is unreliable"
        for what, parts in (("the information", means[place] * score), ("the bound", score**2))
        if np.sum(abs(share * parts)) ** 2 < _LEAST_CARRIERS * np.sum((share * parts) ** 2)
    ]
    return CouplingInformation(
        shape=shape.estimate(),
        mean=tally(*_in_the_mean(values, score, share)).estimate(),
        rate=rate,
        bound=bound.estimate(),
        share_of_bound=(shape / bound).estimate(),
        flags=tuple(flags),
        yields=np.array([sizes, *(np.bincount(place, share * it) for it in sample.terms)]),
        influence=shape.influence,
    )


def coupling_ceiling(
    inputs: Any,
    scores: ArrayLike | Reweighting,
    is_test: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    seed: int = 0,
) -> CouplingInformation:
    """`coupling_information` on the test events, of boosted trees that learn the score on the rest.

    The joint score's bound is out of reach if the inputs lack some of the truth. This is what a
    flexible model finds in the inputs themselves. A formula can beat it if the scores are noisy.

    Parameters
    ----------
    inputs, is_test, seed
        As for `tree_ceiling`.
    scores, weights, groups
        As for `coupling_information`, for every row, whether for training or test.
    """
    sample, test = _events(scores, weights), np.asarray(is_test, bool)
    values = tree_ceiling(inputs, sample.scores, test, sample.weights, loss="squared", seed=seed)
    events = None if groups is None else np.asarray(groups)[test]
    return coupling_information(values, sample[test], groups=events)


def bin_places(values: Floats, weights: Floats, bins: int) -> Indices:
    """Each event's bin. The scores take no part in this, so the bins cannot fit their noise.

    Equal populations would lose the information in a tail. These bins lose the least for a
    Gaussian score, as their density follows the cube root of its distribution.
    """
    levels, level = np.unique(values, return_inverse=True)
    place = np.arange(len(levels))
    if len(levels) > bins:
        sizes = np.bincount(level, abs(weights) * ~np.isnan(values))
        ranks = (np.cumsum(sizes) - sizes / 2) / (sizes.sum() or 1)
        place = np.searchsorted(ndtr(np.sqrt(3) * ndtri(np.arange(1, bins) / bins)), ranks)
        place[np.isnan(levels)] = bins
    place = place[level]
    totals, squares = np.bincount(place, weights), np.bincount(place, weights**2)
    # Sparse bins are merged from both ends towards the fullest one, which keeps the tails apart.
    middle = int(np.argmax(totals))
    merged = np.full(len(totals), middle)
    for side in (np.arange(middle), np.arange(len(totals) - 1, middle, -1)):
        start = 0
        for end in range(1, len(side) + 1):
            run = side[start:end]
            if totals[run].sum() > np.sqrt(_LEAST_BIN_EVENTS * squares[run].sum()):
                merged[run], start = run[0], end
    if not totals[merged == middle].sum() > 0:
        # Negative weights have cancelled the rest, which leaves no histogram to speak of.
        merged[:] = middle
    return np.unique(merged, return_inverse=True)[1][place]


def bin_means(
    place: Indices, scores: Floats, weights: Floats, events: Indices | None = None
) -> tuple[Floats, Floats, Floats]:
    """Each bin's total weight, its mean score, and an unbiased variance of that mean."""
    sizes = _sums(place, weights)
    means = np.bincount(place, weights * scores) / sizes
    misses = weights * (scores - means[place])
    if events is not None:
        cells, cell = np.unique(events * len(sizes) + place, return_inverse=True)
        place, misses, weights = (
            cells % len(sizes),
            *(_sums(cell, it) for it in (misses, weights)),
        )
    pairs = np.maximum(sizes**2 - np.bincount(place, weights**2), sizes**2 / 2)
    return sizes, means, np.bincount(place, misses**2) / pairs


def _sums(places: Indices, values: Floats) -> Floats:
    return np.asarray(np.bincount(places, values), float)


def _in_the_mean(values: Floats, score: Floats, share: Floats) -> tuple[float, Floats]:
    """Cov(v, score)²/Var v, and each row's influence on it. Missing values stand at the mean."""
    known = np.isfinite(values)
    values = np.where(known, values, 0.0)
    values /= abs(values).max() or 1
    values = known * (values - share @ values / (share @ known or 1))
    fitted = score_line(values, score, share)[0] * values
    value = float(share @ fitted**2)
    return value, share * (fitted * (2 * score - fitted) - value)


def _events(scores: ArrayLike | Reweighting, weights: ArrayLike | None) -> Reweighting:
    if not isinstance(scores, Reweighting):
        terms = finite(scores, "the score")[None]
    elif weights is None:
        terms, weights = scores.terms, scores.weights
    else:
        raise ValueError("the result of reweighting has its own weights; give them to that")
    return Reweighting(checked_weights(weights, terms.shape[1], "sample"), terms)


def _check_events(events: float) -> None:
    if not 0 < events < np.inf:
        raise ValueError(f"the number of events must be positive, not {events!r}")
