"""Template fits and CLs: exactness, pulls, agreement with pyhf, and speed."""

import itertools
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import exponnorm, norm, poisson

import stats
from experiments.benchmarks.base.measurement import Measurement, Setup, best_time, timed

MASSES = np.linspace(120, 200, 33)
SIGNAL = 2 * np.exp(-((np.arange(20) - 12) ** 2) / 8)
BACKGROUND = 20 * np.exp(-np.arange(20) / 8)
OBSERVED = np.random.default_rng(0).poisson(BACKGROUND)


def measure(setup: Setup) -> Iterator[Measurement]:
    yield from exactness()
    yield from mass_fits(setup.quick)
    yield from yield_fits(setup.quick)
    yield from toy_speed(setup.quick)
    yield from against_pyhf(setup.quick)


def exactness() -> Iterator[Measurement]:
    exact = poisson.cdf(4, 8.5) / poisson.cdf(4, 3.2)
    difference = abs(stats.cls(5.3, 3.2, 4).cls / exact - 1)
    yield Measurement("one-bin CLs against Poisson sums", difference, "relative", at_most=1e-9)
    # Weights of ln 2, ln 4 and ln 8 make many outcomes tie.
    background, ratios, observed = np.array([1.5, 0.7, 0.2]), np.array([2, 4, 8]), [2, 1, 1]
    outcomes = np.array(list(itertools.product(range(30), repeat=3)))
    tail = outcomes[outcomes @ [1, 2, 3] <= np.dot(observed, [1, 2, 3])]
    cl_sb, cl_b = (poisson.pmf(tail, k * background).prod(axis=1).sum() for k in (ratios, 1))
    templates = background * (ratios - 1), background, observed
    difference = abs(stats.cls(*templates).cls * cl_b / cl_sb - 1)
    yield Measurement("three-bin CLs against enumeration", difference, "relative", at_most=1e-9)
    toys = stats.cls(*templates, exact=False)
    yield Measurement(
        "the same from toys", abs(toys.cls - cl_sb / cl_b) / toys.cls_error, "σ", at_most=3
    )
    model = stats.TemplateModel([stats.Channel.of(SIGNAL / SIGNAL.sum(), BACKGROUND, 0 * OBSERVED)])
    limit = stats.strength_scan(model).observed_limit
    assert limit is not None and limit.value is not None
    yield Measurement("limit with no events", limit.value, "events", at_least=2.995, at_most=2.997)
    delphi = stats.exclusion_confidence(0.033, 1 - 0.874)
    yield Measurement("DELPHI's confidence level", delphi, at_least=0.7375, at_most=0.7385)


def pull_figures(name: str, mean: float, width: float, fits: int) -> Iterator[Measurement]:
    error = fits**-0.5
    yield Measurement(f"{name} pull mean", mean, error=error, at_least=-0.05, at_most=0.05)
    yield Measurement(
        f"{name} pull width", width, error=error / 2**0.5, at_least=0.95, at_most=1.05
    )


def mass_fits(quick: bool) -> Iterator[Measurement]:
    rng = np.random.default_rng(1)
    events, toys = (500, 100) if quick else (50_000, 10_000)
    masses = np.repeat(MASSES, events)
    background = rng.gamma(6, 20, 20 * events)
    weights = 400 / events * np.exp(-(((masses - 165) / 80) ** 2))

    def study(values: np.ndarray, toys: int, at: list[float] | None) -> stats.ResolutionStudy:
        return stats.mass_resolution(
            values,
            masses,
            background,
            signal_weights=weights,
            background_weights=np.full(len(background), 500 / len(background)),
            toys=toys,
            at=at,
            jobs=-1,
        )

    values = masses * rng.normal(1, 0.15, len(masses))
    # The first call on a machine compiles the fit.
    study(values, 20, [160])
    result, seconds = timed(study, values, toys, None)
    name = f"{toys:,} pseudo-experiments at each of 33 masses"
    yield Measurement(name, seconds, "s", at_most=60, note="both fits, templates and errors")
    inner = slice(4, -4)
    for name, curve in (("shape", result.shape), ("shape and rate", result.shape_and_rate)):
        mean, width = curve.pull_mean[inner], curve.pull_width[inner]
        yield from pull_figures(f"mass, {name}:", mean.mean(), width.mean(), toys * len(mean))
        worst = abs(width - 1).max()
        yield Measurement(f"mass, {name}: worst |pull width − 1|", worst, at_most=0.05)
        yield Measurement(
            f"mass, {name}: coverage", curve.coverage[inner].mean(), note="130–190 GeV"
        )
    blind = study(rng.normal(150, 25, len(masses)), 100, None).shape
    resolved = np.isfinite(blind.resolution).sum()
    yield Measurement("masses resolved by a variable that ignores the mass", resolved, at_most=0)


def interpreted_events(rng: np.random.Generator, signal: int, background: int) -> np.ndarray:
    """Events with five correlated masses each."""
    common = np.r_[rng.normal(125, 10, signal), 50 + rng.exponential(60, background)]
    return common[:, None] + rng.normal(0, 6, (len(common), 5))


def yield_fits(quick: bool) -> Iterator[Measurement]:
    rng = np.random.default_rng(2)
    toys, edges = 50 if quick else 10_000, np.linspace(60, 200, 24)
    # Exact templates: simulated ones would shift every toy's pull by the same amount.
    shapes = norm(125, np.hypot(10, 6)), exponnorm(60 / 6, 50, 6)
    templates = [np.diff(np.r_[0, shape.cdf(edges), 1]) for shape in shapes]
    fits: dict[str, list[stats.YieldFit]] = {"single": [], "merged": []}
    for _ in range(toys):
        data = interpreted_events(rng, rng.poisson(200), rng.poisson(2000))
        bins = np.digitize(data, edges)
        counts = np.bincount(bins[:, 0], minlength=len(edges) + 1)
        fits["single"].append(stats.fit_yields(templates[0], templates[1], counts))
        fits["merged"].append(stats.fit_merged(templates[0], templates[1], bins))
    tables = {name: pd.DataFrame(each) for name, each in fits.items()}
    for name, table in tables.items():
        for sample, true in (("signal", 200), ("background", 2000)):
            pulls = (table[sample] - true) / table[f"{sample}_error"]
            yield from pull_figures(f"{name} fit, {sample}:", pulls.mean(), pulls.std(), toys)
    spread, errors = tables["merged"]["signal"].std(), tables["merged"].mean(numeric_only=True)
    ratio = errors["signal_error"] / spread
    yield Measurement("merged error ÷ spread of toys", ratio, at_least=0.95, at_most=1.05)
    yield Measurement(
        "naive error ÷ spread of toys", errors["naive_signal_error"] / spread, at_most=0.8
    )
    once, repeated = (
        stats.fit_merged(templates[0], templates[1], bins[:, [0] * n]) for n in (1, 5)
    )
    change = max(
        abs(repeated.signal / once.signal - 1), abs(repeated.signal_error / once.signal_error - 1)
    )
    yield Measurement("change from repeating one interpretation", change, "relative", at_most=1e-9)


def toy_speed(quick: bool) -> Iterator[Measurement]:
    toys = 10_000 if quick else 1_000_000
    for name, size in (("", 0.0), (", with a 10% uncertainty", 0.1)):
        job = partial(stats.cls, SIGNAL, BACKGROUND, OBSERVED, toys, background_uncertainty=size)
        # Each call draws them under both hypotheses.
        seconds = best_time(job)
        yield Measurement(f"{toys:,} toys of 20 bins{name}", seconds / 2, "s", at_most=2)


def against_pyhf(quick: bool) -> Iterator[Measurement]:
    import pyhf

    channel = stats.Channel.of(SIGNAL, BACKGROUND, OBSERVED)
    model = stats.TemplateModel([channel], [stats.Normalisation(0.1, "background")])
    ours, theirs = (2_000, 5) if quick else (200_000, 300)
    profiled = stats.Toys(ours, profile=True)
    # pyhf uses a deprecated part of jsonschema.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        workspace = pyhf.Workspace(stats.to_histfactory(model))
        peer = workspace.model()
        data = workspace.data(peer)
        costs = [
            pyhf.infer.mle.fixed_poi_fit(mu, data, peer, return_fitted_val=True)[1] for mu in (1, 0)
        ]
        calculator = pyhf.infer.calculators.ToyCalculator(
            data, peer, ntoys=theirs, track_progress=False
        )
        peer_rate = 2 * theirs / best_time(lambda: calculator.distributions(1.0), repeats=1)
    observed = stats.hypothesis_test(model, profiled).observed
    assert observed is not None
    difference = abs(observed.minus_2_ln_q - float(costs[0] - costs[1]))
    yield Measurement("profiled −2 ln Q against pyhf's", difference, "absolute", at_most=1e-3)
    rate = 2 * ours / best_time(lambda: stats.hypothesis_test(model, profiled))
    note = f"{rate:,.0f} against {peer_rate:,.0f} toys a second"
    yield Measurement(
        "profiled toys against pyhf's", rate / peer_rate, "×", at_least=100, note=note
    )
