"""The LEP confidence levels: Gross and Klier, "Higgs Statistics for Pedestrians", section 4."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import gammainc, ndtr, ndtri

from stats.base.estimates import Estimate, Floats
from stats.display import Row, Tabulated, with_error
from stats.limits.toys import SMALLEST, Distribution, Ensemble
from stats.templates.histograms import Yields
from stats.templates.model import Channel, Normalisation, TemplateModel, require_same_bins

SIGMAS = (-2, -1, 0, 1, 2)
MAX_TOYS = 20_000_000
# With fewer toys than this in a tail, counting them gives way to reweighting.
FEW_TOYS = 200
_TITLES = {
    "1 − CL_b": "one_minus_cl_b",
    "CL_s+b": "cl_sb",
    "CLs": "cls",
    "p-value": "p_value",
    "σ one-sided": "significance",
    "σ two-sided": "two_sided_significance",
}


def gaussian_significance(p_value: float, *, two_sided: bool = False) -> float:
    """A p-value in Gaussian standard deviations, never negative.

    5σ is 2.9e-7 one-sided, as is usual today, and 5.7e-7 two-sided, as at LEP.
    """
    if not 0 < p_value <= 1:
        raise ValueError(f"a p-value lies above 0 and up to 1, not at {p_value:g}")
    return max(0.0, float(-ndtri(p_value / 2 if two_sided else p_value)))


def exclusion_confidence(cl_sb: float, cl_b: float) -> float:
    """CL = 1 − CLs = 1 − CL_s+b/CL_b.

    >>> round(exclusion_confidence(0.033, 1 - 0.874), 3)
    0.738
    """
    if not (0 <= cl_sb <= 1 and 0 < cl_b <= 1):
        raise ValueError("CL_s+b and CL_b are probabilities, and CL_b cannot be 0")
    return 1 - min(cl_sb / cl_b, 1.0)


@dataclass(frozen=True)
class Levels(Tabulated):
    """The confidence levels of one value of −2 ln Q. Ties count in CL_s+b and in CL_b."""

    minus_2_ln_q: float
    cls: float
    cl_sb: float
    cl_b: float
    one_minus_cl_b: float
    p_value: float
    """The chance of a background outcome at least as signal-like: 1 − CL_b, plus the ties."""
    cls_error: float
    cl_sb_error: float
    cl_b_error: float
    one_minus_cl_b_error: float
    p_value_error: float
    bounds: tuple[str, ...]
    """The fields that are only upper bounds, being beyond the toys' reach."""

    @property
    def significance(self) -> float:
        return gaussian_significance(self.p_value)

    @property
    def two_sided_significance(self) -> float:
        return gaussian_significance(self.p_value, two_sided=True)

    @property
    def significance_error(self) -> float:
        """The error of the one-sided significance, from the finite number of toys."""
        return self.p_value_error / _density(self.significance)

    def estimate(self, name: str) -> Estimate:
        """A level, or `"significance"`, with its error from the toys.

        Beyond the toys' reach a significance is only a lower bound, so its error is NaN.
        """
        is_bound = name == "significance" and "p_value" in self.bounds
        error = math.nan if is_bound else getattr(self, f"{name}_error")
        return Estimate(getattr(self, name), error)

    def text(self, name: str) -> str:
        """A level with its error from the toys, or a significance; either may be a bound."""
        value = getattr(self, name)
        if name.endswith("significance"):
            return f"{'> ' if 'p_value' in self.bounds else ''}{value:.2f}"
        if name in self.bounds:
            return f"< {value:.2g}"
        return with_error(value, getattr(self, f"{name}_error"))

    def cells(self) -> Row:
        """The levels as text, by their titles."""
        return {"−2 ln Q": self.minus_2_ln_q} | {it: self.text(_TITLES[it]) for it in _TITLES}

    def _rows(self) -> list[Row]:
        return [self.cells()]


@dataclass(frozen=True)
class HypothesisTest(Tabulated):
    """Signal plus background against background alone, at one test mass."""

    observed: Levels | None
    expected: tuple[Levels, ...]
    """With no signal: at −2σ, −1σ, the median, +1σ and +2σ, in order of rising CLs."""
    expected_with_signal: Levels
    injected: Levels | None
    """The median when another signal, such as that of another mass, is present."""
    exact: bool
    background_only: Distribution = field(repr=False)
    signal_plus_background: Distribution = field(repr=False)

    @property
    def outcomes(self) -> dict[str, Levels]:
        """The observed and the median levels, as far as there are any, by their titles."""
        every = {
            "Observed": self.observed,
            "Expected, background": self.expected[2],
            "Expected, signal": self.expected_with_signal,
            "Injected signal": self.injected,
        }
        return {name: levels for name, levels in every.items() if levels is not None}

    def levels_only(self) -> "HypothesisTest":
        """The same without its pseudo-experiments, which are most of a test's size."""
        nothing = Distribution(self.background_only.values[:0])
        return replace(self, background_only=nothing, signal_plus_background=nothing)

    def _rows(self) -> list[Row]:
        return [{"Outcome": name, **levels.cells()} for name, levels in self.outcomes.items()]


@dataclass(frozen=True)
class CLs(Levels):
    """The observed levels, with the expected ones and the distributions under `test`."""

    test: HypothesisTest = field(repr=False)

    def _rows(self) -> list[Row]:
        return self.test._rows()


@dataclass(frozen=True)
class Toys:
    """How the distributions of −2 ln Q are made.

    `exact` sums over all outcomes where that is feasible. Each bin's background is fitted within
    its error under each hypothesis in every pseudo-experiment, and with `profile` so are the
    normalisations. Without it they only widen the distributions, as they did at LEP.
    """

    size: int = 100_000
    seed: int = 0
    exact: bool = True
    profile: bool = True

    def __post_init__(self) -> None:
        if not 100 <= self.size <= MAX_TOYS:
            raise ValueError(f"toys must be from 100 to {MAX_TOYS:,}, not {self.size}")


DEFAULT_TOYS = Toys()


@dataclass(frozen=True)
class Tail:
    """The logarithm of a probability, and its error."""

    log: float
    error: float
    is_bound: bool = False

    @property
    def value(self) -> float:
        return max(float(np.exp(self.log)), SMALLEST)


def _density(sigmas: float) -> float:
    return math.exp(-(sigmas**2) / 2) / math.sqrt(2 * math.pi)


def _log_slope(tail: float) -> float:
    """How fast the logarithm of a Gaussian tail of this size changes, per standard deviation."""
    return _density(ndtri(tail)) / tail


def with_band_error(levels: Levels, sigmas: float, toys: int) -> Levels:
    """The levels have the error of CL_b, but that of a band's quantile moves CL_s+b by more."""
    share = ndtr(sigmas)
    shift = np.sqrt(share * (1 - share) / toys) / _density(sigmas)
    slopes = _log_slope(levels.cl_sb) ** 2 - _log_slope(levels.cl_b) ** 2
    added = levels.cls * shift * np.sqrt(max(slopes, 0))
    return replace(levels, cls_error=float(np.hypot(levels.cls_error, added)))


def levels_of_tails(
    minus_2_ln_q: float, cls: Tail, cl_sb: Tail, cl_b: Tail, p_value: Tail, untied: Tail
) -> Levels:
    tails = {"cls": cls, "cl_sb": cl_sb, "cl_b": cl_b, "p_value": p_value, "one_minus_cl_b": untied}
    return Levels(
        minus_2_ln_q=float(minus_2_ln_q),
        **{name: tail.value for name, tail in tails.items()},
        **{f"{name}_error": tail.value * tail.error for name, tail in tails.items()},
        bounds=tuple(
            name for name, tail in tails.items() if tail.is_bound or tail.value == SMALLEST
        ),
    )


class Calculator:
    """The two distributions of −2 ln Q for one model, and the levels that follow from them."""

    def __init__(self, model: TemplateModel, toys: Toys) -> None:
        self.ensemble = Ensemble(model, toys.profile)
        self.toys, self.rng = toys, np.random.default_rng(toys.seed)
        observed = model.observed
        self.counts = None if observed is None else observed[self.ensemble.kept]
        self.signals = 0 * self.ensemble.signal, self.ensemble.signal_factor * self.ensemble.signal
        self.distributions = [self.distribution(signal) for signal in self.signals]

    def distribution(self, signal: Floats) -> Distribution:
        exact = self.ensemble.exact(signal, self.counts) if self.toys.exact else None
        return exact or self.ensemble.toys(signal, self.toys.size, self.rng)

    def observed(self) -> Levels | None:
        if self.counts is None:
            return None
        return self.levels(float(self.ensemble.statistic(self.counts[None])[0]))

    def expected(self) -> tuple[Levels, ...]:
        return tuple(self._band(-sigmas) for sigmas in SIGMAS)

    def _band(self, sigmas: int) -> Levels:
        """At a quantile of the background's distribution, which toys fix only roughly."""
        distribution, share = self.distributions[0], ndtr(sigmas)
        levels = self.levels(float(distribution.quantile(share)))
        is_exact = distribution.probabilities is not None
        return levels if is_exact else with_band_error(levels, sigmas, self.toys.size)

    def levels(self, value: float) -> Levels:
        width = self.ensemble.tie_width(value)
        cl_b, cl_sb = (self._tail(hypothesis, value - width, upper=True) for hypothesis in (0, 1))
        if self.toys.exact and not self.ensemble.nuisances and value == 2 * self.signals[1].sum():
            # No events: the one outcome that can be summed in any number of bins.
            cl_b, cl_sb = (Tail(-(s + self.ensemble.background).sum(), 0.0) for s in self.signals)
        p_value = self._tail(0, value + width, upper=False)
        # Found in its own right, because 1 − cl_b would round to zero.
        untied = self._tail(0, value - width, upper=False)
        error = float(np.hypot(cl_sb.error, cl_b.error))
        # A bound on the denominator says nothing about the ratio.
        log_cls = 0 if cl_b.is_bound else min(cl_sb.log - cl_b.log, 0)
        cls = Tail(log_cls, error, cl_sb.is_bound or cl_b.is_bound)
        if self.toys.exact and self.ensemble.is_empty_outcome(value):
            # The signal makes that outcome rarer by exp(−s), whatever the background is.
            cls = Tail(-self.signals[1].sum(), 0.0)
            cl_sb = replace(cl_b, log=cl_b.log + cls.log)
        return levels_of_tails(value, cls, cl_sb, cl_b, p_value, untied)

    def _tail(self, hypothesis: int, value: float, upper: bool) -> Tail:
        distribution = self.distributions[hypothesis]
        share, size = distribution.tail(value, upper), len(distribution.values)
        if distribution.probabilities is not None:
            if share > self.ensemble.exact_reach:
                return Tail(np.log(share), 0.0)
            fallback = Tail(np.log(self.ensemble.exact_reach), 0.0, is_bound=True)
        elif share > 0:
            fallback = Tail(np.log(share), math.sqrt((1 - share) / (share * size)))
            if share * size >= min(FEW_TOYS, size / 10):
                return fallback
        else:
            # No toy in `size` puts the probability below 3/size at 95% confidence.
            fallback = Tail(np.log(3 / size), 0.0, is_bound=True)
        signal, size = self.signals[hypothesis], int(np.clip(self.toys.size / 5, 2000, 50_000))
        # The same random numbers for every tail, so that their noise partly cancels in ratios.
        rng = np.random.default_rng([self.toys.seed, 1])
        reweighted = self.ensemble.far_tail(signal, value, upper, size, rng)
        if reweighted is None:
            return fallback
        # Reweighting follows one way into the tail, but the plain toys may show another.
        if distribution.probabilities is None and share > 0:
            drawn = len(distribution.values)
            if gammainc(share * drawn, drawn * np.exp(reweighted[0] + 3 * reweighted[1])) < 1e-5:
                return fallback
        return Tail(*reweighted)


def hypothesis_test(
    model: TemplateModel, toys: Toys = DEFAULT_TOYS, injected: TemplateModel | None = None
) -> HypothesisTest:
    """Observed and expected levels. `injected` is a model whose signal is planted in the toys."""
    calculator = Calculator(model, toys)
    observed, expected = calculator.observed(), calculator.expected()
    background_only, with_signal = calculator.distributions
    median = calculator.levels(float(with_signal.quantile(0.5)))
    planted = None
    if injected is not None:
        require_same_bins({0: model, 1: injected})
        # The tested signal's own template shares its noise with the weights; no other does.
        is_own = np.array_equal(injected.signal, model.signal)
        signal = calculator.signals[1] if is_own else injected.signal[calculator.ensemble.kept]
        planted = calculator.levels(float(calculator.distribution(signal).quantile(0.5)))
    exact = all(each.probabilities is not None for each in calculator.distributions)
    return HypothesisTest(observed, expected, median, planted, exact, background_only, with_signal)


def cls(
    signal: Yields,
    background: Yields,
    observed: Yields,
    toys: int = 100_000,
    seed: int = 0,
    *,
    signal_uncertainty: float = 0.0,
    background_uncertainty: float = 0.0,
    profile: bool = True,
    exact: bool = True,
) -> CLs:
    """CLs for yields in any number of bins, with fractional uncertainties on their totals.

    >>> round(cls([3.0], [1.5], [0]).cls, 4)
    0.0498
    """
    model = TemplateModel(
        [Channel.of(signal, background, observed)],
        [
            Normalisation(signal_uncertainty, "signal"),
            Normalisation(background_uncertainty, "background"),
        ],
    )
    test = hypothesis_test(model, Toys(toys, seed, exact, profile))
    if test.observed is None:
        raise ValueError("cls needs observed counts; `hypothesis_test` gives expected levels alone")
    return CLs(**vars(test.observed), test=test)
