"""The distribution of −2 ln Q under a hypothesis: by exact sums, by toys, and in far tails."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq, minimize
from scipy.special import logsumexp

from stats.base.estimates import Floats
from stats.limits.drawing import normal_numbers, poisson_counts
from stats.limits.poisson import BATCH_CELLS, add_poisson_sums, count_range, poisson_probabilities
from stats.limits.profile_kernel import Likelihood, likelihood_ratios
from stats.templates.model import TemplateModel

MAX_OUTCOMES = 300_000
MAX_TANGENTS = 12
# NumPy cannot draw Poisson counts of a mean much above this.
MAX_MEAN = 1e17
# Outcomes this improbable are left out of exact sums, which then hold down to EXACT_REACH.
NEGLIGIBLE, EXACT_REACH = 1e-19, 1e-10
SMALLEST = 1e-300


@dataclass(frozen=True)
class Distribution:
    """Values of −2 ln Q in rising order: toys, or every outcome with its probability."""

    values: Floats
    probabilities: Floats | None = None

    def quantile(self, levels: ArrayLike) -> Floats:
        levels = np.asarray(levels)
        if self.probabilities is None:
            return self.values[(levels * (len(self.values) - 1)).round().astype(int)]
        return self.values[np.searchsorted(np.cumsum(self.probabilities)[:-1], levels)]

    def tail(self, value: float, upper: bool) -> float:
        """The probability above `value`, or below it."""
        position = np.searchsorted(self.values, value)
        if self.probabilities is None:
            return float(len(self.values) - position if upper else position) / len(self.values)
        part = self.probabilities[position:] if upper else self.probabilities[:position]
        return min(float(part.sum()), 1.0)


class Ensemble:
    """A model's pseudo-experiments, in the bins that can matter.

    Each draws the normalisations and the simulation errors, then Poisson counts. −2 ln Q compares
    the two hypotheses with each bin's background at its best value within its error, and with
    `profile` at their best normalisations too.
    """

    def __init__(self, model: TemplateModel, profile: bool = True) -> None:
        weights = model.event_weights
        slopes = model.log_slopes("signal"), model.log_slopes("background")
        # Bins without signal matter only if they measure a normalisation.
        self.kept = (weights > 0) | (profile & slopes[1].any(axis=0) & (model.background > 0))
        self.signal, self.background = model.signal[self.kept], model.background[self.kept]
        self.signal_slopes, self.background_slopes = (each[:, self.kept] for each in slopes)
        columns = np.hstack([self.signal_slopes, self.background_slopes])
        self.distinct_slopes, numbers = np.unique(columns, axis=1, return_inverse=True)
        self.slope_numbers = numbers.reshape(2, -1)
        errors, signal_errors = model.background_errors[self.kept], model.signal_errors[self.kept]
        variances = (errors / self.background) ** 2
        self.bin_slopes = np.sqrt(np.log1p(variances))
        self.shared = len(self.signal_slopes)
        self.noisy_bins = len(self.signal) if variances.any() else 0
        # An uncertain signal widens the count as well. The statistic takes that as a further error
        # on the background, of less size where the signal dominates the bin.
        widening = errors**2 + signal_errors**2 * self.background / (self.signal + self.background)
        self.likelihood = self._likelihood(widening / self.background**2, self.shared * profile)
        self.weights = self._tangent(self.background)[0]
        spreads = self.weights**2 * (self.background + errors**2)
        # Each bin's share of the variance of −2 ln Q.
        self.shares = spreads / (spreads.sum() or 1)
        self.signal_slope, self.signal_factor = self._signal_noise(signal_errors, widening)
        self.nuisances = self.shared + self.noisy_bins + (self.signal_slope > 0)

    def _likelihood(self, variances: Floats, fitted: int) -> Likelihood | None:
        """What is fitted in each pseudo-experiment, or None if −2 ln Q is linear in the counts."""
        if not (self.signal.any() and (fitted or variances.any())):
            return None
        starts = np.flatnonzero(np.diff(self.slope_numbers, prepend=-1).any(axis=0))
        on_signal, on_background = (
            np.array(each[:fitted, starts].T, order="C")
            for each in (self.signal_slopes, self.background_slopes)
        )
        rates = ((on_background > 0) * on_background.sum(axis=1, keepdims=True)).max(axis=0)
        # Below this, rounding would matter more than the error does.
        variances = np.where(variances * self.background > 1e-7, variances, 0)
        ends = np.append(starts, len(variances))
        return Likelihood(
            self.signal, self.background, variances, ends, on_signal, on_background, rates
        )

    def _tangent(self, counts: Floats, simulated: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """The slopes of ln Q in each bin's count, and in its simulated background.

        With exact yields the first is ln(1 + s/b). An error σ makes it about s/(b + σ²).
        """
        if self.likelihood is None:
            return np.log1p(self.signal / self.background), 0 * counts
        rows = counts[None], np.full((1, len(counts)), simulated)
        _, ratios, own_ratios = likelihood_ratios(self.likelihood, *rows)
        variances = self.likelihood.variances
        return np.log(ratios), np.log(own_ratios) / np.where(variances > 0, variances, np.inf)

    def _signal_noise(self, errors: Floats, widening: Floats) -> tuple[float, float]:
        """The width of one log-normal factor on the signal, and the factor that removes a bias.

        −2 ln Q is nearly linear in the counts, so the errors move it as one normalisation does.
        A bin whose simulation fell high gets both too high a weight and too much signal.
        """
        shift = self.weights @ self.signal
        if not shift > 0:
            return 0.0, 1.0
        slopes = 1 / (self.signal + self.background + widening)
        # Scaling all the weights changes nothing, so a bin that dominates needs no correction.
        bias = (slopes * (1 - self.shares)) @ errors**2
        relative_error = np.linalg.norm(self.weights * errors) / shift
        return float(np.sqrt(np.log1p(relative_error**2))), float(np.exp(-bias / shift))

    def statistic(self, counts: Floats, simulated: Floats | float = 1.0) -> Floats:
        """−2 ln Q (Gross and Klier, eq. 2) for rows of counts in the kept bins."""
        if self.likelihood is None:
            return 2 * (self.signal.sum() - counts @ self.weights)
        rows = np.ascontiguousarray(np.atleast_2d(counts), float)
        values = likelihood_ratios(self.likelihood, rows, np.full(rows.shape, simulated))[0]
        return values.reshape(counts.shape[:-1])

    def tie_width(self, value: float) -> float:
        """Outcomes this close to `value` tie with it but for rounding, or the fits' precision."""
        if self.likelihood is None:
            return 1e-12 * (abs(value) + self.signal.sum()) + 1e-300
        return 1e-6 * min(float(np.sqrt(self.weights**2 @ self.background)), 1)

    def is_empty_outcome(self, value: float) -> bool:
        """Whether `value` is that of no events where an exact signal is expected."""
        is_exact = not (self.signal_slope or self.signal_slopes.any())
        return is_exact and abs(value - 2 * self.signal.sum()) <= self.tie_width(value)

    def toys(self, signal: Floats, size: int, rng: np.random.Generator) -> Distribution:
        """Pseudo-experiments with `signal`, given in the kept bins, on top of the background."""
        values = np.concatenate([batch for batch, *_ in self._draw(signal, size, rng)])
        values.sort()
        return Distribution(values)

    def exact(self, signal: Floats, observed: Floats | None) -> Distribution | None:
        """Every outcome, or None if there are too many or the yields are uncertain."""
        if self.nuisances:
            return None
        # Bins of equal s/b have equal weights, so only the sum of their counts matters.
        weights, group = np.unique(self.weights, return_inverse=True)
        means = np.bincount(group, signal + self.background)
        spanned = [means]
        if len(weights) == 1:
            # With a single count, it is cheap to list outcomes far enough out for any tail.
            others = (self.background, self.signal + self.background, observed)
            spanned += [np.bincount(group, each) for each in others if each is not None]
        values, probabilities = np.array([2 * self.signal.sum()]), np.ones(1)
        for weight, mean, span in zip(weights, means, np.transpose(spanned), strict=True):
            low, high = count_range(span.min())[0], count_range(span.max())[1]
            if len(values) * (high - low) > MAX_OUTCOMES:
                return None
            counts = np.arange(low, high)
            values = np.add.outer(values, -2 * weight * counts).ravel()
            probabilities = np.outer(probabilities, poisson_probabilities(counts, mean)).ravel()
            if len(weights) > 1:
                likely = probabilities > NEGLIGIBLE
                values, probabilities = values[likely], probabilities[likely]
        order = np.argsort(values)
        return Distribution(values[order], probabilities[order])

    @cached_property
    def exact_reach(self) -> float:
        return EXACT_REACH if len(np.unique(self.weights)) > 1 else SMALLEST

    def far_tail(
        self, signal: Floats, value: float, upper: bool, size: int, rng: np.random.Generator
    ) -> tuple[float, float] | None:
        """The logarithm of a small tail probability and its error, by reweighting.

        Toys are drawn about the likeliest way to reach `value`: shifted nuisances, and tilted
        Poisson means. None if that fails.
        """
        if not self.weights.any():
            return None
        if (way := self._likeliest_way(signal, value)) is None:
            return None
        shift, log_gain = way
        logs = []
        for values, means, draws, counts in self._draw(signal, size, rng, shift, np.exp(log_gain)):
            log_weights = means @ np.expm1(log_gain) - draws @ shift + shift @ shift / 2
            if counts is None:
                # The tilt is a multiple of the weights, so −2 ln Q holds all that is needed.
                tilt = log_gain.sum() / self.weights.sum()
                log_weights -= tilt * (self.signal.sum() - values / 2)
            else:
                log_weights -= counts @ log_gain
            logs.append(log_weights[(values >= value) == upper])
        hits = np.concatenate(logs)
        if len(hits) == 0:
            return None
        total = logsumexp(hits)
        error = np.sqrt(max(np.exp(2 * (hits - total)).sum() - 1 / size, 0))
        log = float(total - np.log(size))
        # Below SMALLEST the result is only a bound, for which a rough figure will do.
        return (log, float(error)) if error < 0.2 or log < np.log(SMALLEST) - 10 else None

    def _draw(
        self,
        signal: Floats,
        size: int,
        rng: np.random.Generator,
        shift: Floats | float = 0.0,
        gain: Floats | float = 1.0,
    ) -> Iterator[tuple[Floats, Floats, Floats, Floats | None]]:
        """Batches of −2 ln Q, the Poisson means before `gain`, the nuisances, and any counts."""
        if not self.nuisances:
            means, values = signal + self.background, np.full(size, 2 * self.signal.sum())
            add_poisson_sums(values, means * gain, -2 * self.weights, rng)
            yield values, means, np.empty(0), None
            return
        rows = max(BATCH_CELLS // max(len(self.weights), 1), 1)
        for start in range(0, size, rows):
            draws = shift + normal_numbers(rng, min(rows, size - start), int(self.nuisances))
            means = np.add(*self._yields(signal, draws))
            counts = poisson_counts(rng, means * gain)
            yield self.statistic(counts, self._simulated(draws)), means, draws, counts

    def _simulated(self, nuisances: Floats) -> Floats | float:
        """Each bin's simulated background in a toy, as a multiple of the nominal one.

        Only the ratio of the true background to the simulated one is known. A bin that dominates
        the search varies the true one, which keeps the far tails of that bin right. Many small
        bins vary the simulated one, as a repeated analysis would. If they varied the true one,
        bins whose simulation fell low would together pass for a signal.
        """
        if not self.noisy_bins:
            return 1.0
        slopes = (1 - self.shares) * self.bin_slopes
        exponents = nuisances[..., self.shared : self.shared + self.noisy_bins] * -slopes
        exponents -= slopes**2 / 2
        return np.exp(exponents, out=exponents)

    def _yields(self, signal: Floats | float, nuisances: Floats) -> tuple[Floats, Floats]:
        shared, own, of_signal = np.split(
            nuisances, [self.shared, self.shared + self.noisy_bins], axis=-1
        )
        # Most bins share their slopes, so few exponentials are needed.
        factors = np.exp(shared @ self.distinct_slopes)
        on_signal, on_background = (
            factors if factors.shape[-1] == 1 else factors.take(numbers, axis=-1)
            for numbers in self.slope_numbers
        )
        background = self.background * on_background
        if own.size:
            exponents = own * (self.shares * self.bin_slopes)
            background *= np.exp(exponents, out=exponents)
        if of_signal.size:
            on_signal = on_signal * np.exp((of_signal - self.signal_slope / 2) * self.signal_slope)
        return np.broadcast_to(signal, self.signal.shape) * on_signal, background

    def _slope_sums(self, signal: Floats, background: Floats) -> Floats:
        return signal @ self.signal_slopes.T + background @ self.background_slopes.T

    def _likeliest_way(self, signal: Floats, value: float) -> tuple[Floats, Floats] | None:
        """The nuisances, and the logarithms of factors on the means, that best reach `value`.

        With fitted yields −2 ln Q is not linear, so its tangent is taken anew near each solution.
        None if that does not come within a standard deviation of `value`.
        """

        def miss(counts: Floats, nuisances: Floats) -> float:
            return float(self.statistic(counts[None], self._simulated(nuisances))[0] - value) / 2

        point, start = self.background + signal, np.zeros(self.nuisances)
        best, least = None, 1.0
        for attempt in range(MAX_TANGENTS):
            weights, by_simulation = self._tangent(point, self._simulated(start))
            target = float(point @ weights + np.sum(by_simulation * self._simulated(start)))
            target += miss(point, start)
            shift = self._likeliest_nuisances(signal, weights, by_simulation, target, start)
            means = np.add(*self._yields(signal, shift))
            rest = target - np.sum(by_simulation * self._simulated(shift))
            log_gain = weights * _tilt(means, weights, rest)
            if self.likelihood is None:
                return shift, log_gain
            counts = means * np.exp(log_gain)
            if not counts.max() < MAX_MEAN:
                break
            distance = abs(miss(counts, shift)) / np.sqrt((counts + 0.01) @ weights**2 + 1e-300)
            if distance < least:
                best, least = (shift, log_gain), distance
            if distance < 0.15:
                break
            # Full steps either converge at once or oscillate, so later steps are halved.
            step = 1.0 if attempt < 2 else 0.5
            point, start = point + step * (counts - point), start + step * (shift - start)
        return best

    def _likeliest_nuisances(
        self, signal: Floats, weights: Floats, by_simulation: Floats, target: float, start: Floats
    ) -> Floats:
        """The likeliest nuisances for which the linearised statistic equals `target`.

        That statistic is `weights` · counts + `by_simulation` · simulated.
        """

        def improbability(nuisances: Floats) -> tuple[float, Floats]:
            above, below = self._yields(signal, nuisances)
            from_simulation = by_simulation * self._simulated(nuisances)
            tilt = _tilt(above + below, weights, target - from_simulation.sum())
            gain = np.expm1(tilt * weights)
            own = self.shares * below * gain - (1 - self.shares) * tilt * from_simulation
            pull = np.r_[
                self._slope_sums(above * gain, below * gain),
                (own * self.bin_slopes)[: self.noisy_bins],
                above @ gain * self.signal_slope,
            ]
            cost = nuisances @ nuisances / 2 + (above + below) @ (
                (gain + 1) * tilt * weights - gain
            )
            return float(cost), nuisances - pull[: self.nuisances]

        if not self.nuisances:
            return start
        bounds = [(-40, 40)] * self.nuisances
        return minimize(improbability, start, jac=True, bounds=bounds, tol=1e-5).x


def _tilt(means: Floats, weights: Floats, target: float) -> float:
    """The t for which Σ weight · mean · exp(t · weight) equals `target`."""
    largest = abs(weights).max()
    if not largest:
        return 0.0
    scaled, terms = weights / largest, means * weights

    def excess(tilt: float) -> float:
        # The cap lies far beyond any possible count, and keeps the sum from overflowing.
        return terms @ np.exp(np.minimum(tilt * scaled, 200)) - target

    side = 1.0 if excess(0) < 0 else -1.0
    while excess(side) * side < 0:
        if abs(side) > 1e6:
            # Not even empty bins reach the target, and they are as near as any outcome comes.
            return side / largest
        side *= 4
    return brentq(excess, 0, side) / largest
