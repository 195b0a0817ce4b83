"""Scans of CLs against the test mass and the signal strength, and the limits they set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from joblib import Parallel, delayed
from scipy.interpolate import PchipInterpolator

from stats.base.estimates import Estimate, Floats
from stats.display import Row, Tabulated, with_error
from stats.limits.confidence import (
    DEFAULT_TOYS,
    Calculator,
    HypothesisTest,
    Levels,
    Toys,
    hypothesis_test,
)
from stats.limits.toys import Distribution
from stats.templates.model import TemplateModel, require_same_bins

STRENGTH_STEP = 1.35
MAX_STRENGTH_STEPS = 60
# A limit is interpolated only between points whose ln CLs differ by less than this.
MAX_LOG_DROP = 2.5
MAX_HALVINGS = 30
KEPT_QUANTILES = 10_000
BANDS = ("−2σ", "−1σ", "Expected", "+1σ", "+2σ")
BEYOND_REACH = "CLs is beyond the toys' reach; use more toys"
ScanRow = tuple[Levels | None, tuple[Levels, ...]]
"""The observed levels at one point, if there are data, and those of each band."""


@dataclass(frozen=True)
class Limit(Tabulated):
    """Where a CLs curve crosses 1 − CL. Without a crossing `value` is None and `flag` says why."""

    value: float | None
    error: float = 0.0
    """From the finite number of toys."""
    flag: str = ""
    excluded: tuple[tuple[float, float], ...] = ()
    """Every excluded stretch of the scanned range."""

    def __str__(self) -> str:
        return "none" if self.value is None else with_error(self.value, self.error)

    def _rows(self) -> list[Row]:
        return [{"Limit": str(self), "Flag": self.flag}]


@dataclass(frozen=True)
class Scan(Tabulated):
    """Levels at each point of a scan, and its limits. Bands are in order of rising CLs."""

    points: Floats
    confidence: float
    observed: tuple[Levels, ...] | None
    expected: tuple[tuple[Levels, ...], ...]
    """For each band from −2σ to +2σ, the levels at each point."""
    observed_limit: Limit | None
    expected_limits: tuple[Limit, ...]
    tests: tuple[HypothesisTest, ...] = field(default=(), repr=False)
    """In a mass scan, the whole test at each mass."""

    @property
    def limits(self) -> dict[str, Limit]:
        """The observed limit, if there are data, and each band's, by their titles."""
        observed = {"Observed": self.observed_limit} if self.observed_limit else {}
        return observed | dict(zip(BANDS, self.expected_limits, strict=True))

    def levels_only(self) -> "Scan":
        """The same without the pseudo-experiments of its tests."""
        return replace(self, tests=tuple(test.levels_only() for test in self.tests))

    def _rows(self) -> list[Row]:
        return [{"Outcome": name, **limit._rows()[0]} for name, limit in self.limits.items()]

    def _caption(self) -> str:
        kind = "lower limits on the mass" if self.tests else "upper limits on the signal strength"
        return f"{100 * self.confidence:g}% {kind}"


def mass_scan(
    models: Mapping[float, TemplateModel],
    toys: Toys = DEFAULT_TOYS,
    *,
    injected: TemplateModel | None = None,
    confidence: float = 0.95,
    jobs: int | None = None,
) -> Scan:
    """Test each mass. A limit is the lower bound on the mass: all below it is excluded."""
    require_confidence(confidence)
    if len(models) < 2:
        raise ValueError("a mass scan needs at least two test masses")
    require_same_bins(models)

    def test(mass: float) -> HypothesisTest:
        result = hypothesis_test(models[mass], toys, injected)
        return replace(
            result,
            background_only=_thinned(result.background_only),
            signal_plus_background=_thinned(result.signal_plus_background),
        )

    masses = sorted(models)
    tests = Parallel(jobs, prefer="threads")(delayed(test)(mass) for mass in masses)
    return scan_of_masses(masses, tests, confidence)


def scan_of_masses(
    masses: Sequence[float], tests: Sequence[HypothesisTest], confidence: float
) -> Scan:
    """The scan that the tests at some rising masses make."""
    rows = [(each.observed, each.expected) for each in tests]
    return replace(_scan(np.array(masses), rows, confidence, _lower_limit), tests=tuple(tests))


def mass_reach(scan: Scan, sigmas: float = 3) -> Estimate:
    """The mass at which the median significance of a signal first falls to a given level.

    The significance is interpolated linearly between test masses, and the error is that of the
    toys. Both are NaN if the significance starts below the level or never falls to it.

    Parameters
    ----------
    scan
        The result of `mass_scan`.
    sigmas
        The one-sided significance, in standard deviations.
    """
    if not scan.tests:
        raise ValueError("a mass reach needs a scan of the mass, and not of the signal strength")
    expected = [test.expected_with_signal for test in scan.tests]
    after = next((place for place, it in enumerate(expected) if it.significance < sigmas), 0)
    if after == 0:
        return Estimate(np.nan, np.nan)
    high, low = expected[after - 1 : after + 1]
    slope = (scan.points[after] - scan.points[after - 1]) / (high.significance - low.significance)
    mass = scan.points[after - 1] + slope * (high.significance - sigmas)
    error = slope * max(high.significance_error, low.significance_error)
    return Estimate(float(mass), float(error))


def strength_scan(
    model: TemplateModel, toys: Toys = DEFAULT_TOYS, *, confidence: float = 0.95
) -> Scan:
    """Upper limits on the factor that multiplies the signal. The range widens until it holds them.

    >>> from stats import Channel
    >>> model = TemplateModel([Channel.of([1.0], [0.5], [0])])
    >>> round(strength_scan(model).observed_limit.value, 3)
    2.996
    """
    require_confidence(confidence)
    # The variance of a count is b + σ², which is b times this.
    widening = 1 + model.background_errors**2 / np.where(model.background > 0, model.background, 1)
    separation = float(model.signal @ (np.expm1(model.event_weights) / widening))
    if separation <= 0:
        raise ValueError("the signal is zero in every bin, so there is nothing to limit")
    # The limit of a search with no background, and that of one with plenty.
    guess = max(-np.log1p(-confidence) / model.signal.sum(), 2 / separation**0.5)

    def levels(strength: float) -> ScanRow:
        calculator = Calculator(model.scaled(strength), toys)
        return calculator.observed(), calculator.expected()

    return scan_from(guess, levels, confidence)


def scan_from(
    guess: float,
    levels_at: Callable[[float], ScanRow],
    confidence: float,
    max_steps: int = MAX_STRENGTH_STEPS,
) -> Scan:
    """Step the strength down and up from a `guess` until every limit lies between two steps."""
    rows: dict[float, ScanRow] = {}

    def curves(step: float) -> list[Levels]:
        if step not in rows:
            rows[step] = levels_at(guess * STRENGTH_STEP**step)
        observed, expected = rows[step]
        return [*expected, observed] if observed else [*expected]

    def excluded(levels: Levels) -> bool:
        return levels.cls < 1 - confidence

    def settled(levels: Levels) -> bool:
        """More signal cannot lower a CLs that is only a bound."""
        return excluded(levels) or "cls" in levels.bounds

    def steep_crossing(first: Levels, second: Levels) -> bool:
        is_steep = np.log(first.cls / second.cls) > MAX_LOG_DROP
        return excluded(second) and not settled(first) and is_steep

    low = high = 0
    while any(map(excluded, curves(low))) and low > -max_steps:
        low -= 1
    while not all(map(settled, curves(high))) and high < max_steps:
        high += 1
    # The interpolation needs three points to follow a curve. More would cost toys and gain nothing.
    added: list[float] = [high - 2, high - 1]
    for _ in range(MAX_HALVINGS):
        for step in added:
            curves(step)
        # Above a strong signal in the data, CLs falls from 1 to nothing within one step.
        added = [
            (left + right) / 2
            for left, right in pairwise(sorted(rows))
            if any(map(steep_crossing, curves(left), curves(right)))
        ]
    steps = sorted(rows)
    for lower, higher in pairwise(steps):
        (weaker, weaker_bands), (observed, bands) = rows[lower], rows[higher]
        observed = _capped(observed, weaker) if observed and weaker else None
        rows[higher] = observed, tuple(map(_capped, bands, weaker_bands))
    strengths = guess * STRENGTH_STEP ** np.array(steps, dtype=float)
    return scan_of_strengths(strengths, [rows[step] for step in steps], confidence)


def scan_of_strengths(strengths: Floats, rows: list[ScanRow], confidence: float) -> Scan:
    """The scan that the observed and expected levels at some rising strengths make."""
    return _scan(strengths, rows, confidence, _upper_limit)


def _capped(levels: Levels, weaker: Levels) -> Levels:
    """CLs falls with the signal, so a weaker signal's value may bound it better than the toys."""
    return replace(levels, cls=min(levels.cls, weaker.cls)) if "cls" in levels.bounds else levels


def require_confidence(confidence: float) -> None:
    if not 0.5 <= confidence < 1:
        raise ValueError(f"the confidence level must be from 0.5 to below 1, not {confidence:g}")


def _thinned(distribution: Distribution) -> Distribution:
    """Enough of a distribution to plot, so that a scan's memory does not grow with the toys."""
    if len(distribution.values) <= KEPT_QUANTILES:
        return distribution
    return Distribution(distribution.quantile((np.arange(KEPT_QUANTILES) + 0.5) / KEPT_QUANTILES))


_Stretches = tuple[tuple[float, float], ...]


def _scan(
    points: Floats,
    rows: list[ScanRow],
    confidence: float,
    choose: Callable[[_Stretches, Floats], tuple[float | None, str]],
) -> Scan:
    def limit(curve: tuple[Levels, ...]) -> Limit:
        logs = np.log([levels.cls / (1 - confidence) for levels in curve])
        excess = PchipInterpolator(points, logs)
        roots = excess.roots(extrapolate=False)
        ends = np.unique(np.r_[points[0], roots[np.isfinite(roots)], points[-1]]).tolist()
        stretches = tuple((a, b) for a, b in pairwise(ends) if excess((a + b) / 2) < 0)
        value, flag = choose(stretches, points)
        if value is None:
            if any("cls" in levels.bounds and levels.cls >= 1 - confidence for levels in curve):
                flag = BEYOND_REACH
            return Limit(None, 0.0, flag, stretches)
        after = int(np.clip(np.searchsorted(points, value), 1, len(points) - 1))
        near = slice(after - 1, after + 1)
        if bounds := [levels.cls for levels in curve[near] if "cls" in levels.bounds]:
            # Unless the bound is far below 1 − CL, the crossing shows only where the toys ran out.
            if np.log(max(bounds) / (1 - confidence)) > -MAX_LOG_DROP:
                return Limit(None, 0.0, BEYOND_REACH, stretches)
            flag = "conservative: a neighbouring CLs is only a bound; use more toys"
        errors = [levels.cls_error / levels.cls for levels in curve[near]]
        error = np.interp(value, points[near], errors) * np.ptp(points[near]) / np.ptp(logs[near])
        return Limit(value, float(error), flag, stretches)

    observed = tuple(levels for levels, _ in rows if levels) or None
    expected = tuple(zip(*(bands for _, bands in rows), strict=True))
    observed_limit = limit(observed) if observed else None
    return Scan(points, confidence, observed, expected, observed_limit, tuple(map(limit, expected)))


def _lower_limit(excluded: _Stretches, masses: Floats) -> tuple[float | None, str]:
    if not excluded:
        return None, f"no mass from {masses[0]:g} to {masses[-1]:g} is excluded"
    start, end = excluded[0]
    if start > masses[0]:
        return None, f"no lower limit: the lowest test mass, {masses[0]:g}, is not excluded"
    if end == masses[-1]:
        return None, f"every test mass is excluded: the limit lies above {masses[-1]:g}"
    return end, ""


def _upper_limit(excluded: _Stretches, strengths: Floats) -> tuple[float | None, str]:
    if not excluded or excluded[-1][1] < strengths[-1]:
        return None, f"the limit lies above the scanned strengths, up to {strengths[-1]:.3g}"
    return excluded[-1][0], ""
