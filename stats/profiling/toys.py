"""CLs of a profile likelihood from pseudo-experiments, for searches with few events.

The data are fitted with a signal and without, and the toys are drawn from those two fits, as at
the LHC. They are not fitted in turn. Their statistic is the likelihood ratio Q of the two fits,
which is the tangent of the profiled ratio at the data, and is LEP's Q if nothing is uncertain.
ln Q is a weighted sum of Poisson counts, plus one Gaussian term from the auxiliary measurements.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, ndtr

from stats.base.estimates import Floats
from stats.limits.confidence import SIGMAS, Levels, Tail, Toys, levels_of_tails, with_band_error
from stats.limits.poisson import add_poisson_sums
from stats.profiling.asymptotics import Profile


@dataclass(frozen=True)
class Outcome:
    """ln Q, and the part of it that comes from the counts."""

    log_q: float
    from_counts: float


@dataclass(frozen=True)
class _Sample:
    log_q: Floats
    from_counts: Floats
    log_weights: Floats
    """They turn the toys into those of the background. Adding ln Q gives those with the signal."""

    def quantile(self, share: float) -> Outcome:
        parts = self.log_q, self.from_counts
        return Outcome(*(float(np.quantile(it, share, method="nearest")) for it in parts))


class FittedHypotheses:
    """The fits of one data set without signal and at one `strength`, and the toys of both."""

    def __init__(self, profile: Profile, strength: float, toys: Toys) -> None:
        likelihood, self.toys, self.data = profile.likelihood, toys, profile.data
        without, with_signal = (profile.fit(it).values for it in (0, strength))
        # A fit may empty a bin that has no data, where an event would have an infinite weight.
        self.background, total = (
            np.maximum(likelihood.expected(it), 1e-9) for it in (without, with_signal)
        )
        self.weights = np.log(total / self.background)
        step = (with_signal - without) / likelihood.widths
        self.variance = float(step @ step)
        """That of the Gaussian term, which is centred on zero for the background."""
        self.signal = strength * likelihood.slopes(likelihood.start)[likelihood.strength].sum()
        self.offset = self._cumulant(1)
        self.auxiliary = float(step @ ((self.data.auxiliary - without) / likelihood.widths))

    def observed(self) -> Levels:
        from_counts = float(self.data.counts @ self.weights)
        return self._levels_at(Outcome(from_counts + self.auxiliary - self.offset, from_counts))

    def median(self) -> Levels:
        """The median of experiments whose expected values are the data, which are Asimov data."""
        rng = np.random.default_rng([self.toys.seed, 2])
        return self._levels_at(self._draw(self.data.counts, self.auxiliary, rng).quantile(0.5))

    def expected(self) -> tuple[Levels, ...]:
        """The bands of the background, in order of rising CLs."""
        sample = self._tilted(0)
        return tuple(
            with_band_error(self._levels(sample.quantile(ndtr(it)), sample, 0), -it, self.toys.size)
            for it in SIGMAS
        )

    def _cumulant(self, tilt: float) -> float:
        """The cumulant generating function of ln Q + `offset` under the background."""
        return float(self.background @ np.expm1(tilt * self.weights) + self.variance * tilt**2 / 2)

    def _draw(self, means: Floats, centre: float, rng: np.random.Generator) -> _Sample:
        gaussian = rng.normal(centre, self.variance**0.5, self.toys.size)
        from_counts = np.zeros(self.toys.size)
        add_poisson_sums(from_counts, means, self.weights, rng)
        return _Sample(from_counts + gaussian - self.offset, from_counts, 0 * gaussian)

    def _tilted(self, tilt: float) -> _Sample:
        """Toys of the background's density times Q to the power `tilt`; 1 gives the signal's."""
        means = self.background * np.exp(tilt * self.weights)
        sample = self._draw(means, tilt * self.variance, np.random.default_rng(self.toys.seed))
        log_weights = self._cumulant(tilt) - tilt * (sample.log_q + self.offset)
        return replace(sample, log_weights=log_weights)

    def _levels_at(self, outcome: Outcome) -> Levels:
        """From toys that are drawn about the outcome, so that they reach any tail."""
        reach = 1 / max(abs(self.weights).max(), 1e-12)

        def excess(tilt: float) -> float:
            means = self.background * np.exp(tilt * self.weights)
            return means @ self.weights + tilt * self.variance - self.offset - outcome.log_q

        # No finite tilt makes empty bins the mean, but the lowest one makes them common.
        low, high = -8 * reach, 30 * reach
        tilt = low if excess(low) >= 0 else high if excess(high) <= 0 else brentq(excess, low, high)
        return self._levels(outcome, self._tilted(tilt), tilt)

    def _levels(self, outcome: Outcome, sample: _Sample, tilt: float) -> Levels:
        # Equal counts tie unless the auxiliary measurements differ by about an event's worth. If
        # they broke every tie, a tiny uncertainty would strengthen a limit (Cousins and Highland,
        # NIM A320 (1992) 331).
        ties = np.isclose(sample.from_counts, outcome.from_counts, rtol=1e-9, atol=0)
        ties &= sample.log_q - outcome.log_q <= abs(self.weights).max()
        below = sample.log_q < outcome.log_q

        def tail(hypothesis: int, rows: np.ndarray, is_lower: bool) -> Tail:
            logs = sample.log_weights + hypothesis * sample.log_q
            # The weights are bounded only on the side that faces away from the hypothesis.
            if is_lower == (tilt < hypothesis) or tilt == hypothesis:
                return _mean(logs, rows)
            rest = _mean(logs, ~rows)
            share = min(rest.value, 1 - 1 / len(logs)) * (not rest.is_bound)
            return Tail(np.log1p(-share), rest.error * share / (1 - share))

        cl_b, cl_sb = (tail(it, below | ties, True) for it in (0, 1))
        p_value, untied = (tail(0, it, False) for it in (~below | ties, ~below & ~ties))
        log_cls = 0 if cl_b.is_bound else min(cl_sb.log - cl_b.log, 0)
        # With the probability exp(−s) the signal adds no event, so CLs cannot lie below that.
        log_cls = max(log_cls, -self.signal)
        cls = Tail(log_cls, np.hypot(cl_sb.error, cl_b.error), cl_sb.is_bound or cl_b.is_bound)
        return levels_of_tails(-2 * outcome.log_q, cls, cl_sb, cl_b, p_value, untied)


def _mean(log_weights: Floats, rows: np.ndarray) -> Tail:
    """The probability of some of the toys, or a bound on it if there are none."""
    size, chosen = len(log_weights), log_weights[rows]
    if not len(chosen):
        return Tail(np.log(3 / size), 0.0, is_bound=True)
    total = logsumexp(chosen)
    error = np.sqrt(max(np.exp(2 * (chosen - total)).sum() - 1 / size, 0))
    return Tail(min(float(total - np.log(size)), 0.0), float(error))
