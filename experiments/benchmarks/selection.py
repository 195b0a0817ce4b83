"""SIC curves, variable ranking and boosted trees: speed, accuracy and coverage."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.metrics import roc_curve

import stats
from experiments.benchmarks.base.measurement import Measurement, Setup, best_time, command_time
from experiments.benchmarks.base.toy_events import overlapping_variables


def measure(setup: Setup) -> Iterator[Measurement]:
    yield from curve_speed(setup)
    yield from ranking_speed(setup)
    yield from coverage(setup)
    yield from higgs_challenge(setup)


def curve_speed(setup: Setup) -> Iterator[Measurement]:
    rng, events = np.random.default_rng(0), 100_000 if setup.quick else 10_000_000
    signal, background = rng.normal(1, 1, events // 2), rng.normal(0, 1, events // 2)
    weights = rng.exponential(size=(2, events // 2))
    weighted = partial(stats.sic_curve, signal, background, *weights)
    name = f"SIC curve, {events:,} events"
    yield Measurement(name, best_time(lambda: stats.sic_curve(signal, background)), "s", at_most=3)
    yield Measurement(f"{name}, weighted", best_time(weighted), "s", at_most=3)
    labels, values = np.repeat([1, 0], events // 2), np.concatenate([signal, background])
    peer = best_time(lambda: roc_curve(labels, values, sample_weight=weights.ravel()), 1)
    yield Measurement(
        "scikit-learn's roc_curve on the same", peer, "s", note="no errors or maximum"
    )
    cuts, curve = np.linspace(0, 4, 4001), weighted()
    exact = np.max(norm.sf(cuts - 1) / np.sqrt(norm.sf(cuts)))
    pull = (curve.max_sic - exact) / curve.max_sic_error
    note = f"{curve.max_sic:.4f} against {exact:.4f}"
    yield Measurement("Gaussians' maximum SIC, pull", pull, "σ", at_least=-3, at_most=3, note=note)


def ranking_speed(setup: Setup) -> Iterator[Measurement]:
    events, variables = (4000, 10) if setup.quick else (200_000, 800)
    toy = overlapping_variables(events, variables)
    seconds = best_time(
        lambda: stats.rank_variables(stats.Dataset.of(toy.table, toy.is_signal, toy.weights)), 1
    )
    name = f"Ranking {variables} variables with windows, {events:,} weighted events"
    yield Measurement(name, seconds, "s", at_most=30, note="with the checks of the input")


def coverage(setup: Setup) -> Iterator[Measurement]:
    """How often the truth lies within the errors: 1 and 0 if the classes have one distribution."""
    seeds, model = 2 if setup.quick else 100, stats.BoostedTrees(20, 3, 0.2, 32)
    pulls: dict[str, list[float]] = {}
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        data = stats.Dataset.of(
            rng.normal(size=(4000, 5)), np.arange(4000) % 2, rng.uniform(0.2, 2, 4000)
        )
        without, with_noise = (
            stats.cross_validate(data, data.variables[:count], model, seed=seed, jobs=1)
            for count in (2, 5)
        )
        window = stats.sic_curve(*data.by_class(data.table["x0"]), kind="window", seed=seed)
        gain = stats.paired_gain(without, with_noise)
        real = stats.sic_curve(rng.gamma(2, size=2000), rng.exponential(size=2000), seed=seed)
        same = "Identical classes"
        for name, value, error, truth in (
            ("A real signal's maximum SIC", real.max_sic, real.max_sic_error, 2 * np.exp(-0.5)),
            (f"{same}, maximum SIC of a window", window.max_sic, window.max_sic_error, 1),
            (f"{same}, maximum SIC of a BDT", without.max_sic.value, without.max_sic.error, 1),
            (f"{same}, SIC gain from noise", gain.max_sic.value, gain.max_sic.error, 0),
            (f"{same}, AUC gain from noise", gain.auc.value, gain.auc.error, 0),
        ):
            pulls.setdefault(name, []).append(abs(value - truth) / (error + 1e-12))
    for name, distances in pulls.items():
        for sigmas, nominal in ((1, 0.683), (2, 0.954)):
            error = 100 * np.sqrt(nominal * (1 - nominal) / seeds)
            yield Measurement(
                f"{name} within {sigmas}σ",
                100 * float(np.mean(np.less_equal(distances, sigmas))),
                "%",
                error=error,
                at_least=100 * nominal - 2 * error,
                note=f"of {seeds} seeds",
            )


def higgs_challenge(setup: Setup) -> Iterator[Measurement]:
    files = [setup.file(f"public/train_sml_{name}.csv") for name in ("sig", "bg")]
    tables = [pd.read_csv(file, na_values=[-999]) for file in files]
    model = stats.BoostedTrees(10) if setup.quick else None

    def validated(weights: list[pd.Series] | int) -> stats.CrossValidation:
        return stats.cross_validate(
            stats.Dataset.from_samples(*tables, weights=weights), None, model
        )

    area = validated(1).auc
    yield Measurement(
        "HiggsML held-out AUC, unweighted", area.value, "", area.error, at_least=0.885
    )
    usual, tiny = (validated([scale * t["Weight"] for t in tables]) for scale in (1, 1e-8))
    yield Measurement("HiggsML held-out AUC, weighted", usual.auc.value, error=usual.auc.error)
    change = max(
        np.abs(usual.scores - tiny.scores).max(), abs(usual.max_sic.value - tiny.max_sic.value)
    )
    yield Measurement(
        "Largest change of a score or of SIC with weights × 1e-8", change, at_most=1e-9
    )
    with tempfile.TemporaryDirectory() as folder:
        samples = "--signal", files[0], "--background", files[1], "--missing", -999
        smaller = ["--rank-only", "--variable", "DER_mass_vis"] if setup.quick else []
        seconds = command_time("bdt", *samples, *smaller, "--out", Path(folder) / "run")
    yield Measurement("dcsr bdt on HiggsML, from files to report", seconds, "s")
