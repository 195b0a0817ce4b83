"""Limits, significances, pulls, impacts and the goodness of fit of a `ProfileModel`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from scipy.special import chdtrc

from dcsr.tables.wording import Argument, ParameterError
from stats.base.estimates import Estimate, Flags, Floats
from stats.limits.confidence import DEFAULT_TOYS, SIGMAS, HypothesisTest, Levels, Toys
from stats.limits.scans import Scan, ScanRow, require_confidence, scan_from, scan_of_strengths
from stats.limits.toys import Distribution
from stats.profiling.asymptotics import (
    Profile,
    asymptotic_levels,
    deficit,
    expected_levels,
    log_cls,
)
from stats.profiling.minimising import Data, FitError, Likelihood, Minimum
from stats.profiling.results import GoodnessOfFit, Impact, ProfileFit, RegionYields
from stats.profiling.toys import FittedHypotheses
from stats.templates.histfactory import free_parameter, profile_workspace
from stats.templates.model import require_same_bins
from stats.templates.nuisances import nuisances_of
from stats.templates.regions import SIGNAL, ProfileModel

Method = Literal["auto", "toys", "asymptotic"]
MAX_BINS = 1000
# With fewer background events than this under the signal, asymptotic limits are over 5% too
# strong.
FEW_EVENTS = 20
_MAX_REFINEMENTS = 24
_POINTS = 48
_REACH = 1000
_MAX_TOY_STEPS = 23


def require_method(method: Method) -> None:
    if method not in get_args(Method):
        raise ParameterError(Argument("method"), f" is auto, toys or asymptotic, not {method!r}")


class ProfileLikelihood:
    """A model as pyhf builds it, fitted with Minuit.

    Parameters
    ----------
    model
        The regions, with their variations and free normalisations.
    method
        Whether the levels come from `"toys"` or from the `"asymptotic"` formulae. By default toys
        are used where there are too few events for the formulae.
    toys
        The number of pseudo-experiments and their seed.

    >>> from stats import Region, Template
    >>> background = Template.of([100, 50], variations={"scale": ([105, 56], [96, 45])})
    >>> likelihood = ProfileLikelihood(ProfileModel([Region.of([2, 10], {"ww": background})]))
    >>> round(likelihood.strength_scan().expected_limits[2].value, 1)
    1.8
    """

    def __init__(
        self, model: ProfileModel, method: Method = "auto", toys: Toys = DEFAULT_TOYS
    ) -> None:
        require_method(method)
        self._method, self.toys = method, toys
        self.model, nominal = model, model.nominal
        if len(nominal.signal) > MAX_BINS:
            raise ValueError(f"a profile likelihood may have at most {MAX_BINS:,} bins; use fewer")
        if not nominal.signal.any():
            raise ValueError("the signal is zero in every bin, so there is nothing to limit")
        nuisances = nuisances_of(model)
        self.notes = nuisances.notes
        """What was done to the variations, and what to beware of in them."""
        self.workspace = profile_workspace(model, nuisances)
        """The HistFactory workspace that is fitted, but for the constraints of free variations."""
        self._likelihood = likelihood = Likelihood(self.workspace)
        for name in set(model.free_variations) & likelihood.named.keys():
            likelihood.widths[likelihood.named[name]] = np.inf
        self._data = None
        if nominal.observed is not None:
            self._data = Data(self._in_order(model, "observed"), likelihood.start)
        self._require_determined()

    def _in_order(self, model: ProfileModel, contents: str) -> Floats:
        channels = {it.channel.full_name: it.channel for it in model.regions}
        return np.concatenate([getattr(channels[name], contents) for name in self._likelihood.bins])

    def _require_determined(self) -> None:
        likelihood = self._likelihood
        shapes = likelihood.slopes(likelihood.start)[np.isinf(likelihood.widths)]
        shapes /= np.maximum(np.linalg.norm(shapes, axis=1, keepdims=True), 1e-300)
        if np.linalg.matrix_rank(shapes, 1e-6) < len(shapes):
            raise ParameterError(
                Argument("free"),
                f": these bins cannot tell the signal and {', '.join(self.model.free)} apart; "
                "add a control region for each free background, or free fewer",
            )

    @cached_property
    def _observed(self) -> Profile | None:
        return None if self._data is None else Profile(self._likelihood, self._data)

    @cached_property
    def _expected(self) -> Profile:
        """Of the Asimov data of the background, with its parameters fitted to any data."""
        likelihood, observed = self._likelihood, self._observed
        values = observed.fit(0).values if observed else likelihood.at(likelihood.start, 0)
        return Profile(likelihood, likelihood.asimov(values), values)

    @cached_property
    def method(self) -> Method:
        """`"toys"` or `"asymptotic"`, whichever gives the levels."""
        if self._method != "auto":
            return self._method
        background, share = self._skewness
        # By this fraction the formulae undercut the exact limit of the one bin that matters most.
        bias = share * 0.22 / background**0.5
        # If the variations cost less than that, adding them would strengthen the limit.
        cost = self._asimov_error / self._error_with(self._is_unvaried) - 1
        return "toys" if background < FEW_EVENTS or bias > max(cost, 0.01) else "asymptotic"

    def _levels(self, profile: Profile) -> Levels:
        """Those of a data set at the nominal signal strength."""
        if self.method == "toys":
            return self._toy_levels(profile)
        ratio, one = 2 * (profile.fit(1).cost - profile.fit(0).cost), np.ones(1)
        self._expected.fit(1)
        separation = np.sqrt(self._expected.statistic(one))
        below = deficit(profile.statistic(one), separation)
        return asymptotic_levels(below[0], separation[0], ratio, profile.significance)

    def _toy_levels(self, profile: Profile) -> Levels:
        find = FittedHypotheses.observed if profile is self._observed else FittedHypotheses.median
        levels = find(FittedHypotheses(profile, 1, self.toys))
        # A fit of far too much signal, or of next to none, says little about an excess.
        strength = min(max(1, self._asimov_error), max(profile.best, 3 * self._asimov_error))
        if strength == 1:
            return levels
        near = find(FittedHypotheses(profile, strength, self.toys))
        bounds = [it for it in levels.bounds if it != "p_value"]
        bounds += [it for it in near.bounds if it == "p_value"]
        return replace(
            levels, p_value=near.p_value, p_value_error=near.p_value_error, bounds=tuple(bounds)
        )

    def test(self, injected: ProfileModel | None = None) -> HypothesisTest:
        """The observed and expected levels of the nominal signal.

        Parameters
        ----------
        injected
            A model whose signal is planted on the background, such as that of another mass.
        """
        likelihood, observed = self._likelihood, self._observed
        # The best fit describes the background whether or not the data hold a signal.
        values = observed.fit(observed.best).values if observed else likelihood.start
        with_signal = Profile(likelihood, likelihood.asimov(likelihood.at(values, 1)), values)
        planted = None
        if injected is not None:
            require_same_bins({0: self.model.nominal, 1: injected.nominal})
            counts = likelihood.expected(likelihood.at(values, 0))
            data = Data(np.maximum(counts, 0) + self._in_order(injected, "signal"), values)
            planted = self._levels(Profile(likelihood, data, values))
        if self.method == "toys":
            bands = FittedHypotheses(self._expected, 1, self.toys).expected()
        else:
            self._expected.fit(1)
            bands = expected_levels(float(self._expected.statistic(np.ones(1))[0]) ** 0.5)
        seen, nothing = self._levels(observed) if observed else None, Distribution(np.empty(0))
        median = self._levels(with_signal)
        return HypothesisTest(seen, bands, median, planted, False, nothing, nothing)

    def strength_scan(self, confidence: float = 0.95) -> Scan:
        """The observed and expected upper limits on the factor that multiplies the signal.

        Parameters
        ----------
        confidence
            The confidence level of the limits.
        """
        require_confidence(confidence)
        if self.method == "toys":
            guess = max(2 * self._asimov_error, 3 / self.model.nominal.signal.sum())
            return scan_from(guess, self._toy_row, confidence, _MAX_TOY_STEPS)
        return self._asymptotic_scan(confidence)

    def _toy_row(self, strength: float) -> ScanRow:
        data = self._observed
        seen = FittedHypotheses(data, strength, self.toys).observed() if data else None
        return seen, FittedHypotheses(self._expected, strength, self.toys).expected()

    def _asymptotic_scan(self, confidence: float) -> Scan:
        expected, observed = self._expected, self._observed
        fitted: list[float] = []
        wanted = [2 * self._asimov_error + (observed.best if observed else 0)]
        for _ in range(_MAX_REFINEMENTS):
            for strength in wanted:
                for profile in filter(None, (expected, observed)):
                    profile.fit(strength)
            fitted += wanted
            crossings = self._crossings(min(fitted) / 100, max(fitted), confidence)
            # Each limit gets a fit close to it, so that the interpolation adds no error.
            wanted = [it for it in crossings if abs(np.log(it / np.array(fitted))).min() > 0.1]
            # An uncertainty that can take all the signal away leaves no limit at any strength.
            wanted = [it for it in wanted if it < _REACH * fitted[0]]
            if not wanted:
                break
        low, high = min(crossings) / 4, min(1.2 * max(crossings), max(fitted))
        near = np.outer(crossings, [0.999, 1.001]).ravel()
        points = np.unique(
            np.r_[np.geomspace(min(low, high / 2), high, _POINTS), near[near < high]]
        )
        separations = np.sqrt(expected.statistic(points))
        seen: list[Levels | None] = [None] * len(points)
        if observed:
            statistics, significance = observed.statistic(points), observed.significance
            seen = [
                asymptotic_levels(below, separation, q - significance**2, significance)
                for below, separation, q in zip(
                    deficit(statistics, separations), separations, statistics, strict=True
                )
            ]
        rows = list(zip(seen, map(expected_levels, separations), strict=True))
        return scan_of_strengths(points, rows, confidence)

    def _crossings(self, lowest: float, highest: float, confidence: float) -> list[float]:
        """Each limit as far as the fits up to `highest` tell, or a higher strength to try."""
        points = np.geomspace(lowest, highest, 20_000)
        separations = np.sqrt(self._expected.statistic(points))
        deficits: list[Floats | float] = [-sigmas for sigmas in SIGMAS]
        if self._observed:
            deficits.append(deficit(self._observed.statistic(points), separations))
        allowed = (log_cls(it, separations) >= np.log1p(-confidence) for it in deficits)
        ends = (np.flatnonzero(it).max(initial=0) for it in allowed)
        return sorted({2.5 * highest if at == len(points) - 1 else points[at] for at in ends})

    @cached_property
    def _asimov_error(self) -> float:
        """The error of the signal strength, roughly, if there is no signal."""
        return self._error_with(np.ones(len(self._likelihood.start), bool))

    @cached_property
    def _is_unvaried(self) -> Flags:
        """Marks the signal strength and the simulation errors among the parameters."""
        likelihood = self._likelihood
        named = [at for at in likelihood.named.values() if at != likelihood.strength]
        return ~np.isin(np.arange(len(likelihood.start)), named)

    def _error_with(self, floating: Flags) -> float:
        likelihood, free = self._likelihood, floating & ~self._likelihood.fixed
        information = likelihood.information(self._expected.fit(0).values, self._expected.data)
        unit = likelihood.at(0 * likelihood.start, 1)[free]
        variance = unit @ np.linalg.solve(information[np.ix_(free, free)], unit)
        return max(float(variance**0.5), 1 / self.model.nominal.signal.sum())

    @cached_property
    def _skewness(self) -> tuple[float, float]:
        """The background of one bin whose count would be as skewed as the test statistic, and the
        largest share that any bin has of the statistic's variance."""
        # A free background may be far from its simulated size.
        background = np.maximum(self._expected.data.counts, 1e-9)
        signal = 2 * self._asimov_error * self._in_order(self.model, "signal")
        weights = np.log1p(signal / background)
        variances = background * weights**2
        second, third = variances.sum(), variances @ weights
        return float(second**3 / third**2), float(variances.max() / second)

    def fit(self, *, impacts: bool = True) -> ProfileFit:
        """The best fit, with its pulls, its goodness, and the yields before and after it.

        Parameters
        ----------
        impacts
            Also find each parameter's impact on the signal strength, which takes four fits each.
        """
        likelihood, observed = self._likelihood, self._observed
        data = self._data or likelihood.asimov(likelihood.start)
        best, is_held = self._best(data)
        # Where a fit has no minimum, its errors are those that it would expect.
        covariance = likelihood.covariance(best, data, expected=is_held)
        flags = list(self._flags(best, covariance is not None, is_held))
        impacts &= not is_held
        if covariance is None:
            covariance = np.full((len(best.values),) * 2, np.nan)
        errors = np.sqrt(covariance.diagonal())
        fitted = {
            name: Estimate(float(best.values[at]), float(errors[at]))
            for name, at in likelihood.named.items()
        }
        is_free, is_named = np.isinf(likelihood.widths), np.zeros(len(errors), bool)
        is_named[list(likelihood.named.values())] = True
        pulls = {name: fitted[name] for name, at in likelihood.named.items() if not is_free[at]}
        flags += [
            f"The data pull {name} to {pull.value:+.1f}σ; check that the model describes them."
            for name, pull in pulls.items()
            if abs(pull.value) > 3
        ]
        if narrow := [name for name, pull in pulls.items() if pull.error < 0.3]:
            flags.append(
                f"The fit narrows {', '.join(narrow)} to under 30% of the stated size. That holds "
                "only if one parameter describes the source in every bin and region."
            )

        def error_with(floating: np.ndarray) -> float:
            """The error of the strength when the other parameters are fixed at their best."""
            held = best.floating & ~floating
            shared = covariance[likelihood.strength, held]
            explained = shared @ np.linalg.solve(covariance[np.ix_(held, held)], shared)
            return float(np.sqrt(np.maximum(errors[likelihood.strength] ** 2 - explained, 0)))

        statistical = error_with(is_free)
        free = [*map(free_parameter, self.model.free_backgrounds), *self.model.free_variations]
        prior = np.diag(np.where(is_free | likelihood.fixed, 0, likelihood.widths**2))
        return ProfileFit(
            Estimate(float(best.values[likelihood.strength]), float(errors[likelihood.strength])),
            statistical,
            max(error_with(is_free | ~is_named) ** 2 - statistical**2, 0.0) ** 0.5,
            pulls,
            {name: fitted[name] for name in free if name in fitted},
            self._goodness(best) if observed else None,
            self._goodness(observed.fit(0)) if observed else None,
            tuple(flags),
            self._yields(likelihood.start, prior),
            self._yields(best.values, covariance),
            self._impacts(data, best, errors) if impacts and np.isfinite(errors).all() else {},
        )

    def _best(self, data: Data) -> tuple[Minimum, bool]:
        """The best fit, and whether a deficit forced its signal strength to be held at zero."""
        likelihood, observed = self._likelihood, self._observed
        if observed is None:
            return likelihood.minimum(data), False
        physical = observed.fit(observed.best)
        if observed.best > 0:
            return physical, False
        with suppress(FitError):
            found = likelihood.minimum(data, start=physical.values)
            if (
                likelihood.expected(found.values) >= likelihood.expected(physical.values) / 50
            ).all():
                return found, False
        floating = physical.floating.copy()
        floating[likelihood.strength] = True
        return replace(physical, floating=floating), True

    def _flags(self, best: Minimum, has_errors: bool, is_held: bool) -> Iterator[str]:
        likelihood, background = self._likelihood, self.model.nominal.background
        if self.method == "asymptotic" and self._skewness[0] < FEW_EVENTS:
            yield (
                f"The signal lies on only about {self._skewness[0]:.2g} background events. "
                f"The asymptotic formulae need {FEW_EVENTS}, so the limits may be too strong and "
                "the significances are rough."
            )
        nominal = self.model.nominal
        if (noise := np.linalg.norm(nominal.signal_errors) / nominal.signal.sum()) > 0.2:
            yield (
                f"The simulation fixes the signal only to {noise:.0%}, so the fit can take much "
                "of it away, which weakens the limits; simulate more signal."
            )
        if self._data and np.mean(background[background > 0] < 5) > 0.2:
            yield "Many bins expect under 5 events, so the goodness of fit is only approximate."
        if self._data and (p_value := self._goodness(best).p_value) < 1e-3:
            yield f"The model does not describe the data (p = {p_value:.1g}); distrust its limits."
        if not has_errors:
            yield "The best fit has no positive curvature, so its errors and impacts are unknown."
        if is_held:
            yield (
                "A negative signal would empty a bin, so the strength is held at zero. The errors "
                "are the expected ones, and there are no impacts."
            )
        for name in self.model.free_backgrounds:
            if not best.floating[likelihood.named[free_parameter(name)]]:
                yield f"The normalisation of {name} has stopped at zero, and has no error there."

    def _goodness(self, minimum: Minimum) -> GoodnessOfFit:
        free = np.count_nonzero(minimum.floating & np.isinf(self._likelihood.widths))
        degrees = int(np.count_nonzero(self.model.nominal.background) - free)
        statistic = max(2 * minimum.cost, 0.0)
        return GoodnessOfFit(
            statistic, degrees, float(chdtrc(degrees, statistic)) if degrees > 0 else np.nan
        )

    def _yields(self, values: Floats, covariance: Floats) -> dict[str, RegionYields]:
        likelihood = self._likelihood
        rates = dict(
            zip(likelihood.samples, likelihood.expected(values, by_sample=True), strict=True)
        )
        slopes = likelihood.slopes(values)
        errors = np.sqrt(np.maximum((slopes * (covariance @ slopes)).sum(axis=0), 0))
        yields = {}
        for region in self.model.regions:
            channel, own = region.channel, likelihood.bins[region.channel.full_name]
            backgrounds = {name: rates[name][own] for name in region.backgrounds}
            yields[channel.full_name] = RegionYields(
                rates[SIGNAL][own], backgrounds, errors[own], channel.observed, channel.edges
            )
        return yields

    def _impacts(self, data: Data, best: Minimum, errors: Floats) -> dict[str, Impact]:
        likelihood, strength = self._likelihood, self._likelihood.strength

        def shift(at: int, step: float) -> float:
            if np.isinf(step):
                return np.nan
            held = {at: max(best.values[at] + step, likelihood.lowest[at])}
            try:
                moved = likelihood.minimum(data, held, best.values)
            except FitError:
                return np.nan
            return float(moved.values[strength] - best.values[strength])

        impacts = {
            name: Impact(*(shift(at, sign * it) for it in sizes for sign in (1, -1)))
            for name, at in likelihood.named.items()
            if at != strength
            for sizes in [(errors[at], likelihood.widths[at])]
        }
        largest = {name: np.fmax(abs(it.up), abs(it.down)) for name, it in impacts.items()}
        return {name: impacts[name] for name in sorted(impacts, key=lambda it: -largest[it])}
