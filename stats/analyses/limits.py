"""A whole search: confidence levels, limits, candidates and yield fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from dcsr.tables.wording import Argument, ParameterError
from stats.analyses.channels import Channels, Mass
from stats.analyses.yields import YieldSummary, summarise_yields
from stats.display import Row, Tabulated
from stats.limits.candidates import candidate_table
from stats.limits.confidence import DEFAULT_TOYS, HypothesisTest, Toys, hypothesis_test
from stats.limits.scans import Scan, mass_scan, strength_scan
from stats.templates.model import Normalisation, TemplateModel

COMBINED = "Combined"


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
    mass: float | None = None,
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
        The result of `channels_from_events` or `channels_from_yields`.
    normalisations
        The uncertainties on the yields of the signal and the background.
    toys
        The number of pseudo-experiments and their seed.
    mass
        The test mass for the detailed results. By default it is the most signal-like one, or the
        middle one if there are no data.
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
    _require_testable(models)
    parts = _parts(next(iter(models.values())), groups or {})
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
    strengths = Parallel(jobs, prefer="threads")(
        delayed(strength_scan)(each, toys, confidence=confidence) for each in limited.values()
    )
    tests = {COMBINED: hypothesis_test(model, toys, injected)}
    tests |= {name: hypothesis_test(model.only(*members), toys) for name, members in parts.items()}
    return LimitAnalysis(
        models,
        mass,
        scan,
        dict(zip(limited, strengths, strict=True)),
        tests,
        part_scans,
        None if model.observed is None else candidate_table(model, channels.candidates),
        {
            it.full_name: summarise_yields(it, channels.events.get(it.full_name), mass, toys.seed)
            for it in model.channels
        },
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


def _parts(model: TemplateModel, groups: Mapping[str, Sequence[str]]) -> dict[str, Sequence[str]]:
    """The members of each experiment, channel and group that gets levels of its own."""
    parts: dict[str, Sequence[str]] = {}
    for names in ([it.experiment for it in model.channels], [it.name for it in model.channels]):
        if len(set(names)) > 1:
            parts |= {name: [name] for name in names}
    for name, members in groups.items():
        if name == COMBINED:
            raise ParameterError(
                Argument("groups"), f": {name!r} stands for all channels; rename it"
            )
        # An unknown member is refused before any toys are drawn.
        model.only(*members)
    return parts | dict(groups)


def _most_signal_like(scan: Scan) -> float:
    if scan.observed is None:
        return float(scan.points[len(scan.points) // 2])
    return float(scan.points[np.argmin([levels.minus_2_ln_q for levels in scan.observed])])
