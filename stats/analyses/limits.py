"""A whole search: confidence levels, limits, candidates and yield fits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from dcsr.tables.wording import Argument, ParameterError
from stats.analyses.channels import Channels, Mass
from stats.analyses.yields import YieldSummary, summarise_yields
from stats.display import Row, Tabulated
from stats.limits.candidates import candidate_table
from stats.limits.confidence import DEFAULT_TOYS, HypothesisTest, Toys, hypothesis_test
from stats.limits.scans import Scan, mass_scan, require_confidence, scan_of_masses, strength_scan
from stats.profiling.likelihood import Method, ProfileLikelihood, require_method
from stats.profiling.minimising import FitError
from stats.profiling.results import ProfileFit
from stats.templates.model import Normalisation, TemplateModel
from stats.templates.regions import ProfileModel

COMBINED = "Combined"
T = TypeVar("T")


@dataclass(frozen=True)
class LimitAnalysis(Tabulated):
    """The results of a search. Those that are not scans hold at the test mass `mass`."""

    models: dict[Mass, TemplateModel] = field(repr=False)
    mass: Mass
    mass_scan: Scan | None
    """The levels against the test mass, if there are several."""
    strengths: dict[Mass, Scan]
    """The limits on the signal strength, by test mass."""
    tests: dict[str, HypothesisTest]
    """For everything combined, and then for each experiment, channel and group."""
    part_scans: dict[str, Scan]
    """The mass scan of each experiment, channel and group, if `scan_parts` asked for them."""
    candidates: pd.DataFrame | None
    yields: dict[str, YieldSummary]
    """Each channel's fit of two yields, unless there are `fits`. It takes templates as exact."""
    fits: dict[Mass, ProfileFit] = field(default_factory=dict)
    """The profile-likelihood fit at each mass that has limits, if the search needs one."""
    notes: tuple[str, ...] = ()
    """What was done to the variations at `mass`, and which test masses could not be fitted."""
    method: Method = "toys"
    """`"toys"` or `"asymptotic"`, whichever gave the levels at `mass`."""

    @property
    def fit(self) -> ProfileFit | None:
        """The profile-likelihood fit at the test mass `mass`."""
        return self.fits.get(self.mass)

    @property
    def model(self) -> TemplateModel:
        """The model at the test mass `mass`."""
        return self.models[self.mass]

    @property
    def strength(self) -> Scan:
        """The limits on the signal strength at the test mass `mass`."""
        return self.strengths[self.mass]

    def _rows(self) -> list[Row]:
        return [
            {"Mass": None if mass is None else f"{mass:g}", **scan.limits}
            for mass, scan in self.strengths.items()
        ]

    def _caption(self) -> str:
        return self.strength._caption()


def analyse_limits(
    channels: Channels,
    normalisations: Sequence[Normalisation] = (),
    toys: Toys = DEFAULT_TOYS,
    *,
    free: Sequence[str] = (),
    smooth: bool = True,
    method: Method = "auto",
    mass: float | None = None,
    at: Sequence[float] = (),
    inject: float | None = None,
    confidence: float = 0.95,
    every_strength: bool = True,
    groups: Mapping[str, Sequence[str]] | None = None,
    scan_parts: bool = False,
    jobs: int = 1,
) -> LimitAnalysis:
    """Test every mass, limit the signal strength, list the candidates and fit the yields.

    Parameters
    ----------
    channels
        The result of `channels_from_events`, `channels_from_histograms` or `channels_from_yields`.
    normalisations
        The uncertainties on the yields of the signal and the background.
    toys
        The number of pseudo-experiments and their seed.
    free, smooth
        As for `ProfileModel`.
    method
        `"toys"` or `"asymptotic"`. A control region, a free background, or a variation that changes
        some yield needs a `ProfileLikelihood`, which by default chooses. Otherwise it is toys.
    mass
        The test mass for the detailed results. By default it is the most signal-like one, or the
        middle one if there are no data.
    at
        Further test masses at which a profile likelihood gives limits and impacts.
    inject
        A test mass whose signal is planted, to show the median levels that it would give.
    confidence
        The confidence level of the limits.
    every_strength
        Limit the signal strength at every test mass, and not only at `mass`.
    groups
        Named sets of channels or experiments, which get levels of their own.
    scan_parts
        Also scan the mass in each experiment, channel and group.
    jobs
        The number of cores to use.
    """
    models = channels.models(normalisations)
    known = {point: model for point, model in models.items() if point is not None}
    require_tested("mass", [mass], list(known))
    require_tested("inject", [inject], list(known))
    require_tested("at", at, list(known))
    _require_testable(models)
    profiled = channels.profile_models(normalisations, free, smooth)
    parts = _parts(next(iter(profiled.values())), groups or {})
    if _is_profiled(method, profiled, toys):
        require_confidence(confidence)
        search = _ProfiledSearch(profiled, inject, confidence, method, toys)
        return search.analysis(channels, mass, at, every_strength, parts, scan_parts)
    injected = None if inject is None else models[inject]
    scan, part_scans = None, {}
    if len(known) > 1:
        scan = mass_scan(known, toys, injected=injected, confidence=confidence, jobs=jobs)
        for name, members in parts.items() if scan_parts else ():
            own = {point: model.only(*members) for point, model in known.items()}
            part_scans[name] = mass_scan(own, toys, confidence=confidence, jobs=jobs).levels_only()
    if mass is None:
        mass = next(iter(models)) if scan is None else _most_signal_like(scan)
    model = models[mass]
    limited = models if every_strength else {mass: model}
    # The tests are short, so they fill the cores that the last scans leave idle.
    found = Parallel(jobs, prefer="threads")(
        [
            *(delayed(strength_scan)(it, toys, confidence=confidence) for it in limited.values()),
            delayed(hypothesis_test)(model, toys, injected),
            *(delayed(hypothesis_test)(model.only(*members), toys) for members in parts.values()),
        ]
    )
    strengths, tests = found[: len(limited)], found[len(limited) :]
    return LimitAnalysis(
        models,
        mass,
        scan,
        dict(zip(limited, strengths, strict=True)),
        dict(zip([COMBINED, *parts], tests, strict=True)),
        part_scans,
        None if model.observed is None else candidate_table(model, channels.candidates),
        {
            it.full_name: summarise_yields(it, channels.events.get(it.full_name), mass, toys.seed)
            for it in model.channels
        },
    )


def _is_profiled(method: Method, models: Mapping[Mass, ProfileModel], toys: Toys) -> bool:
    require_method(method)
    is_profiled = method == "asymptotic" or any(it.needs_profiling for it in models.values())
    if is_profiled and not toys.profile:
        raise ParameterError(
            Argument("profile", False),
            " cannot go with variations, control regions, free normalisations or the asymptotic "
            "formulae, where every uncertainty is fitted",
        )
    return is_profiled


class _ProfiledSearch:
    """A search with pyhf's profile likelihood, which leaves out a test mass whose fits fail."""

    def __init__(
        self,
        models: Mapping[Mass, ProfileModel],
        inject: Mass,
        confidence: float,
        method: Method,
        toys: Toys,
    ) -> None:
        self.models, self.confidence = models, confidence
        self.injected = None if inject is None else models[inject]
        self.likelihood_of = partial(ProfileLikelihood, method=method, toys=toys)
        self.likelihoods = {mass: self.likelihood_of(model) for mass, model in models.items()}
        self.notes: list[str] = []

    def each(
        self, masses: Iterable[Mass], compute: Callable[[Mass], T], what: str
    ) -> dict[Mass, T]:
        results = {}
        for mass in masses:
            try:
                results[mass] = compute(mass)
            except FitError as error:
                self.notes.append(f"Mass {mass:g} has no {what}, because {error}.")
        return results

    def scan(self, test: Callable[[Mass], HypothesisTest], what: str) -> Scan | None:
        masses = sorted(it for it in self.models if it is not None)
        tests = self.each(masses if len(masses) > 1 else (), test, what)
        tested = [mass for mass in masses if mass in tests]
        return scan_of_masses(tested, [*tests.values()], self.confidence) if tested[1:] else None

    def part_test(self, members: Sequence[str], mass: Mass) -> HypothesisTest:
        return self.likelihood_of(self.models[mass].only(*members)).test()

    def analysis(
        self,
        channels: Channels,
        mass: Mass,
        at: Sequence[float],
        every_strength: bool,
        parts: Mapping[str, Sequence[str]],
        scan_parts: bool,
    ) -> LimitAnalysis:
        scan = self.scan(lambda it: self.likelihoods[it].test(self.injected), "levels")
        if mass is None:
            mass = next(iter(self.models)) if scan is None else _most_signal_like(scan, True)

        def limited(point: Mass) -> tuple[Scan, ProfileFit]:
            likelihood = self.likelihoods[point]
            limits = likelihood.strength_scan(self.confidence)
            return limits, likelihood.fit(impacts=point in (mass, *at))

        # Without the mass that is shown in detail there is no result, so its failure is an error.
        found = {mass: limited(mass)}
        tests = {COMBINED: self.likelihoods[mass].test(self.injected)}
        others = (it for it in self.models if it != mass and (every_strength or it in at))
        found |= self.each(others, limited, "limit")
        part_scans = {}
        for name, members in parts.items():
            try:
                tests[name] = self.part_test(members, mass)
                if scan_parts and (
                    own := self.scan(partial(self.part_test, members), f"{name} levels")
                ):
                    part_scans[name] = own
            except ValueError as error:
                self.notes.append(f"{name} alone has no levels: {error}.")
        models = {point: model.nominal for point, model in self.models.items()}
        model, masses = models[mass], [it for it in models if it in found]
        method = self.likelihoods[mass].method
        if unlike := [f"{it:g}" for it in masses if self.likelihoods[it].method != method]:
            other = "the asymptotic formulae" if method == "toys" else "toys"
            self.notes.append(f"At mass {', '.join(unlike)} the levels come from {other}.")
        return LimitAnalysis(
            models,
            mass,
            scan,
            {it: found[it][0] for it in masses},
            tests,
            part_scans,
            None if model.observed is None else candidate_table(model, channels.candidates),
            {},
            {it: found[it][1] for it in masses},
            (*self.likelihoods[mass].notes, *self.notes),
            method,
        )


def require_tested(parameter: str, masses: Sequence[Mass], tested: Sequence[Mass]) -> None:
    """Refuse any of a parameter's masses that is not a test mass. None stands for no mass."""
    for mass in masses:
        if mass is not None and mass not in tested:
            listed = ", ".join(f"{each:g}" for each in tested if each is not None) or "none"
            raise ParameterError(
                Argument(parameter), f": {mass:g} is not among the test masses ({listed})"
            )


def _require_testable(models: Mapping[Mass, TemplateModel]) -> None:
    for mass, model in models.items():
        try:
            for channel in model.channels:
                channel.require_finite_evidence()
            if not model.signal.any():
                raise ValueError("the signal is zero in every bin")
        except ValueError as error:
            raise ValueError(error if mass is None else f"at mass {mass:g}, {error}") from None


def _parts(model: ProfileModel, groups: Mapping[str, Sequence[str]]) -> dict[str, Sequence[str]]:
    """The members of each experiment, channel and group that gets levels of its own."""
    parts: dict[str, Sequence[str]] = {}
    channels = [region.channel for region in model.regions if not region.control]
    for names in ([it.experiment for it in channels], [it.name for it in channels]):
        if len(set(names)) > 1:
            parts |= {name: [name] for name in names}
    for name, members in groups.items():
        if name == COMBINED:
            raise ParameterError(
                Argument("groups"), f": {name!r} stands for all channels; rename it"
            )
        # An unknown member is refused before any toys are drawn.
        model.nominal.only(*members)
    return parts | dict(groups)


def _most_signal_like(scan: Scan, by_p_value: bool = False) -> float:
    if scan.observed is None:
        return float(scan.points[len(scan.points) // 2])
    if by_p_value and min(levels.p_value for levels in scan.observed) < 0.5:
        return float(scan.points[np.argmin([levels.p_value for levels in scan.observed])])
    return float(scan.points[np.argmin([levels.minus_2_ln_q for levels in scan.observed])])
