"""A whole search: confidence levels, limits, candidates and yield fits."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from experiments.analyses.likelihood.limit_models import Channels, Mass
from stats.base.estimates import Estimate
from stats.limits.candidates import candidate_table
from stats.limits.confidence import HypothesisTest, Toys, hypothesis_test
from stats.limits.scans import Scan, mass_scan, strength_scan
from stats.templates.model import Channel, Normalisation, TemplateModel
from stats.yields.fit import YieldFit, binned_significances, cross_section_significance, fit_channel


@dataclass
class YieldResults:
    """One channel by the methods of Chien et al. `flags` say why a figure is None."""

    cross_section_significance: Estimate | None = None
    fit_significance: Estimate | None = None
    observed_significance: float | None = None
    fit: YieldFit | None = None
    flags: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class LimitAnalysis:
    """`tests`, `candidates` and `yields` are at the test mass `mass`."""

    models: dict[Mass, TemplateModel]
    mass: Mass
    mass_scan: Scan | None
    strengths: dict[Mass, Scan]
    tests: dict[str, HypothesisTest]
    """For everything combined, then for each experiment and each channel."""
    candidates: pd.DataFrame | None
    yields: dict[str, YieldResults]


def analyse(
    channels: Channels,
    normalisations: Sequence[Normalisation],
    toys: Toys,
    *,
    mass: Mass = None,
    inject: Mass = None,
    confidence: float = 0.95,
    every_strength: bool = True,
    jobs: int = 1,
) -> LimitAnalysis:
    """Without `mass`, the details are for the most signal-like test mass, or the middle one.

    Without `every_strength`, the signal strength is limited at that mass alone.
    """
    models = {m: TemplateModel(each, normalisations) for m, each in channels.by_mass.items()}
    known = {m: model for m, model in models.items() if m is not None}
    for option, value in (("--mass", mass), ("--inject", inject)):
        if value is not None and value not in known:
            listed = ", ".join(f"{each:g}" for each in known) or "none"
            raise ValueError(f"{option} {value:g} is not among the test masses ({listed})")
    for test_mass, model in models.items():
        try:
            for channel in model.channels:
                channel.require_finite_evidence()
            if not model.signal.any():
                raise ValueError("the signal is zero in every bin")
        except ValueError as error:
            where = "" if test_mass is None else f"at mass {test_mass:g}, "
            raise ValueError(f"{where}{error}") from None
    injected = None if inject is None else models[inject]
    scan = None
    if len(known) > 1:
        scan = mass_scan(known, toys, injected=injected, confidence=confidence, jobs=jobs)
    if mass is None:
        mass = next(iter(models)) if scan is None else _most_telling(scan)
    model = models[mass]
    limited = models if every_strength else {mass: model}
    strengths = Parallel(jobs, prefer="threads")(
        delayed(strength_scan)(each, toys, confidence=confidence) for each in limited.values()
    )
    tests = {"Combined": hypothesis_test(model, toys, injected)}
    for names in ([c.experiment for c in model.channels], [c.name for c in model.channels]):
        if len(set(names)) > 1:
            tests |= {
                name: hypothesis_test(model.only(name), toys) for name in dict.fromkeys(names)
            }
    return LimitAnalysis(
        models,
        mass,
        scan,
        dict(zip(limited, strengths, strict=True)),
        tests,
        None if model.observed is None else candidate_table(model, channels.candidates),
        {c.full_name: _yield_results(c, channels, mass, toys.seed) for c in model.channels},
    )


def _most_telling(scan: Scan) -> float:
    if scan.observed is None:
        return float(scan.points[len(scan.points) // 2])
    return float(scan.points[np.argmin([levels.minus_2_ln_q for levels in scan.observed])])


def _yield_results(channel: Channel, channels: Channels, mass: Mass, seed: int) -> YieldResults:
    """A singular fit is flagged here, because it takes nothing from the limits."""
    results, events = YieldResults(), channels.events.get(channel.full_name)
    # At an interpolated mass there are templates, but no events.
    simulated = events is not None and (mass is None or mass in events.signal.origin)
    try:
        search = events.search(mass) if events and simulated else None
        expected = search.significances(seed) if search else binned_significances(channel)
        results.cross_section_significance = expected.cross_section
        results.fit_significance = expected.fit
        if channel.observed is not None:
            results.observed_significance = cross_section_significance(
                channel.signal, channel.background, channel.observed
            )
        if expected.fit is None:
            raise ValueError(
                "the fit is singular: one bin cannot fix two yields, nor can equal shapes"
            )
        if events and search and events.observed is not None:
            results.fit = search.fit(events.observed)
        elif channel.observed is not None:
            results.fit = fit_channel(channel)
    except ValueError as error:
        results.flags.append(str(error))
    results.flags += results.fit.flags if results.fit else ()
    return results
