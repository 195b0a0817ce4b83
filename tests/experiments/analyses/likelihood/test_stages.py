"""The stages for masses and limits against closed forms, and their studies at the tiny size."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import norm, poisson

import observables
from experiments.store.runs import load_formula
from experiments.studies import built_in, load_study, run_study
from stats.limits.poisson import add_poisson_sums


@pytest.fixture(autouse=True)
def unrendered(monkeypatch, tmp_path):
    """Figures are drawn but not laid out, which is most of a report's time."""
    monkeypatch.setenv("DCSR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


def run(tmp_path, text, **options):
    (tmp_path / "study.toml").write_text(text, encoding="utf-8")
    return run_study(tmp_path / "study.toml", tmp_path / "out", jobs=1, overwrite=True, **options)


def within(estimate, value):
    return abs(estimate.value - value) < 4 * estimate.error < 0.5 * abs(value)


def test_lep_higgs(tmp_path, stored_study):
    done = run_study("lep-higgs", tmp_path / "out", size="tiny", jobs=1)
    assert done.numbers["published.exclusion.DELPHI"].value == pytest.approx(0.738, abs=1e-3)
    assert 113 < done.numbers["limit.expected_mass.Combined"].value < 117
    rates = [it for name, it in done.numbers.items() if ".false_exclusion." in name]
    assert min(it.value for it in rates) == 0 < min(it.error for it in rates)
    stored = json.loads((tmp_path / "out" / "results.json").read_bytes())
    assert stored["results"]["numbers"].keys() == done.numbers.keys()
    assert all((tmp_path / "out/figures" / f"{stem}.pdf").exists() for stem in stored["figures"])
    stored_study("lep-higgs", done)


def test_higgs_mass(tmp_path, stored_study):
    pytest.importorskip("pythia8mc")
    done = run_study("higgs-mass", tmp_path / "out", size="tiny", jobs=1)
    assert within(done.numbers["linearity.relative_error.s_mass.lhc"], 0.196)
    assert load_formula(tmp_path / "out/stages/learned") == done.results["learned"].formula
    for claim in load_study("higgs-mass", "tiny").heading.claims:
        # So few events give no resolution, and thus no mean over the masses.
        tests = (it for it in claim.tests if not it.number.endswith((".ratio", ".total")))
        assert all(test.number in done.numbers for test in tests)
    stored_study("higgs-mass", done)


@pytest.mark.parametrize("name", built_in())
@pytest.mark.parametrize("size", ["full", "quick"])
def test_every_size_has_valid_keys(name, size):
    study = load_study(name, size)
    assert study.heading.claims


def test_the_worked_example(tmp_path, data, stored_study):
    page = (Path(__file__).parents[4] / "docs" / "studies.md").read_text(encoding="utf-8")
    for name in ("train_sml_sig.csv", "train_sml_bg.csv"):
        (tmp_path / name).symlink_to(data / "public" / name)
    done = run(tmp_path, re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[0], size="tiny")
    assert done.numbers["score.auc"].value > 0.8
    assert "learned variables over" not in done.report.read_text(encoding="utf-8")
    assert 1 < done.numbers["limit.expected_strength"].value < 100
    # The limit knows of the formula's events through the BDT.
    assert "of 4,999 signal events were used" in done.results["limit"].channels.notes[0]
    stored_study("worked-example", done)


def test_a_gaussian_peak_has_its_known_resolution(tmp_path, stored_study):
    rng = np.random.default_rng(0)
    mass = np.repeat(np.arange(110.0, 141, 5), 3000)
    peak, blur = rng.normal(mass, 10), rng.normal(0, 30, len(mass))
    tables = {
        "signal": pd.DataFrame({"a": peak + blur, "b": blur, "m_h": mass, "weight": 100 / 3000}),
        "data": pd.DataFrame({"a": rng.normal(123, 10, 100), "b": 0.0, "weight": 7.0}),
    }
    for name, table in tables.items():
        table.attrs["units"] = dict.fromkeys(table.columns.drop("weight"), "GeV")
        observables.write(table, tmp_path / f"{name}.parquet")
    study = """
        title = "A peak"
        samples.signal = { files = "signal.parquet", define = { peak = "a - b" } }
        samples.data = { like = "signal", files = "data.parquet", observed = true }
        [stages.sum]
        kind = "learn-formula"
        signal = "signal"
        inputs = "*"
        known = "peak"
        test_fraction = 0.75
        max_size = 3
        generations = 2
        population_size = 16
        [stages.line]
        kind = "linearity"
        samples = "signal"
        variables = ["sum", "a"]
        [stages.fit]
        kind = "mass-fit"
        signal = "signal"
        data = "data"
        variables = ["peak", "sum"]
        at = 125
        toys = 200
        checks = []
    """
    done = run(tmp_path, study)
    numbers = done.numbers
    assert numbers["sum.is_known"].value == 1
    assert done.results["line"]["signal"].events == pytest.approx(0.75 * len(mass), rel=0.01)
    assert within(numbers["line.slope.sum.signal"], 1)
    assert within(numbers["line.width.sum.signal"], np.mean(10 / mass))
    assert numbers["line.information.a.signal"].value == pytest.approx(0.1, abs=0.04)
    assert within(numbers["fit.shape.peak.125"], 10 / np.sqrt(100))
    assert numbers["fit.shape.peak.measured"].value == pytest.approx(
        tables["data"]["a"].mean(), abs=0.7
    )
    # The formula leaves out its events, and the rest make up the yield.
    assert done.results["fit"].studies["sum"].study.model.signal(125).sum() == pytest.approx(
        100, rel=0.01
    )
    changed = run(tmp_path, study.replace("0.75", "0.5"))
    assert changed.results["line"]["signal"].events == pytest.approx(0.5 * len(mass), rel=0.01)
    stored_study("gaussian-peak", done)


def test_a_toy_model_of_one_bin_is_a_counting_experiment(tmp_path, stored_study):
    study = """
        title = "Counting"
        [stages.model]
        kind = "toy-model"
        edges = [90, 130]
        test_masses = [100, 110, 120]
        cross_sections = [[100, 16], [120, 1]]
        experiments = { A = 1, B = 3 }
        mass = 110
        [stages.model.channels.only]
        efficiency = 0.5
        resolution = 1
        tail = 0.5
        background = { cross_section = 2, mass = 110, width = 20 }
        [stages.toys]
        kind = "pseudo-experiments"
        model = "model"
        mass = 110
        [stages.limit]
        kind = "limit"
        model = "model"
        mass = 110
        scan_parts = true
        every_strength = false
        groups.both = ["A", "B"]
    """
    done = run(tmp_path, study)
    numbers, seen = done.numbers, done.results["model"].observed.ravel()
    s, b = 4 * 0.5 * 4, 4 * 2 * (2 * norm.cdf(1) - 1)
    assert (numbers["model.signal"].value, numbers["model.background"].value) == pytest.approx(
        (s, b)
    )
    for part, share, count in (
        ("Combined", 1, seen.sum()),
        ("both", 1, seen.sum()),
        ("A", 0.25, seen[0]),
    ):
        exact = poisson.cdf(count, share * (s + b)) / poisson.cdf(count, share * b)
        assert numbers[f"limit.cls.{part}"].value == pytest.approx(exact, rel=1e-6)
    assert within(numbers["toys.background_like_signal.110"], poisson.sf(s / np.log1p(s / b), b))
    assert numbers["limit.expected_mass.A"].value < numbers["limit.expected_mass.B"].value
    stored_study("counting", done)


def test_sums_over_many_rare_bins_have_poisson_cumulants():
    rng = np.random.default_rng(0)
    means, weights = np.r_[rng.uniform(0, 0.1, 60), 3], rng.uniform(0, 2, 61)
    sums = np.zeros(300_000)
    add_poisson_sums(sums, means, weights, rng)
    cumulants = sums.mean(), sums.var(), np.mean((sums - sums.mean()) ** 3)
    assert cumulants == pytest.approx([means @ weights**power for power in (1, 2, 3)], rel=0.04)
    assert np.mean(sums == 0) == pytest.approx(np.exp(-means.sum()), rel=0.2)
