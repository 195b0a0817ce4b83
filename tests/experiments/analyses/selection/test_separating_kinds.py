"""The stages that separate signal from background, on Gaussian events with known answers."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from experiments.store.learned import load_learned
from experiments.studies import check_study, run_study

EVENTS = 3000
SAMPLES = """
title = "Gaussians"
[samples.s]
files = "s.parquet"
[samples.b]
files = "b.parquet"
[samples.'$\\rival']
files = "rival.parquet"
"""
CLASSES = 'signal = "s"\nbackground = "b"\n'
SMALL = 'folds = 2\nclassifier = { preset = "search", trees = 20 }\n'


def gaussians(seed, x, y, mass, total):
    """x and y are shifted by that much. u − v is narrow if x is, though neither shows it alone."""
    rng = np.random.default_rng(seed)
    columns = {name: rng.normal(mean, 1, EVENTS) for name, mean in (("x", x), ("y", y), ("z", 0))}
    columns["u"] = rng.uniform(0, 1000, EVENTS)
    columns["v"] = columns["u"] + rng.normal(x * 10, 5, EVENTS)
    columns["m"] = mass(rng)
    table = pd.DataFrame(columns | {"label": x, "weight": total / EVENTS})
    table.attrs["units"] = dict.fromkeys("xyz", "") | dict.fromkeys("uvm", "GeV")
    return table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("separating")

    def peak(rng):
        return rng.normal(120, 10, EVENTS)

    def flat(rng):
        return rng.uniform(20, 220, EVENTS)

    gaussians(0, 1, 1, peak, 100).to_parquet(folder / "s.parquet")
    gaussians(1, 0, 0, flat, 10_000).to_parquet(folder / "b.parquet")
    gaussians(2, 1, 0, peak, 100).to_parquet(folder / "rival.parquet")
    return folder


@pytest.fixture
def study(folder, tmp_path):
    def run(stages, check_only=False):
        (path := folder / "study.toml").write_text(SAMPLES + stages)
        if check_only:
            return check_study(path, cache=folder / "cache")
        return run_study(path, tmp_path / "out", jobs=1, cache=folder / "cache")

    return run


def agrees(figure, exact, slack=0.0):
    return abs(figure.value - exact) < 3 * figure.error + slack


def auc_of(shift):
    return norm.cdf(shift / np.sqrt(2))


def test_bdt_beside_its_rivals_and_as_a_later_variable(study, tmp_path, stored_study):
    done = study(f"""
[stages.tree]
kind = "bdt"
{CLASSES}{SMALL}
inputs = ["x", "y"]
reference = "x > 1"
rivals.'<x>' = {{ inputs = ["x", "y"], first = 1 }}
rivals.linear = {{ inputs = ["x", "y"], classifier.method = "fisher" }}
[stages.later]
kind = "distributions"
samples = ["s", "b"]
plot = ["tree", "x"]
planes = [["x", "y"]]
correlations = ["u", "v", "x"]
""")
    numbers = done.numbers
    assert agrees(numbers["tree.auc"], auc_of(np.sqrt(2)), 0.01)
    assert agrees(numbers["tree.rivals.linear.auc"], auc_of(np.sqrt(2)))
    assert agrees(numbers["tree.rivals.<x>.auc_gain"], auc_of(np.sqrt(2)) - auc_of(1))
    reference = 0.5 / np.sqrt(norm.sf(1))
    assert agrees(numbers["tree.relative_sic"], numbers["tree.max_sic"].value / reference)
    assert numbers["later.mean.tree.s"].value > 0.2 > -0.2 > numbers["later.mean.tree.b"].value
    assert agrees(numbers["later.mean.x.s"], 1)
    shapes = done.results["later"]
    assert shapes.correlations["b"].loc["u", "v"] > 0.99
    assert shapes.histograms["x"].yields["b"].sum() == pytest.approx(10_000)
    assert load_learned(tmp_path / "out/stages/tree").inputs == ("x", "y")
    assert "<x>" not in done.report.read_text()
    stored_study("bdt", done)


def test_formulas_find_the_difference_that_trees_miss(study, stored_study):
    done = study(f"""
[stages.gap]
kind = "learn-discriminant"
{CLASSES}
inputs = ["u", "v"]
rivals = "u"
generations = 4
[stages.tree]
kind = "bdt"
{CLASSES}{SMALL}
inputs = ["u", "v"]
rivals.given = "gap"
learn = {{ generations = 4 }}
checks = false
""")
    numbers = done.numbers
    assert agrees(numbers["gap.auc"], auc_of(2), 0.01)
    assert agrees(numbers["gap.rivals.u.auc"], 0.5)
    assert numbers["tree.auc"].value < 0.7
    assert agrees(numbers["tree.learned.auc"], auc_of(2), 0.02)
    assert done.results["tree"].judged_share == pytest.approx(0.7, abs=0.01)
    stored_study("formulas", done)


def test_ranking_and_search_choose_what_separates(study, stored_study):
    done = study(f"""
[stages.single]
kind = "ranking"
{CLASSES}
inputs = ["z", "x", "m", "lab*"]
pairs = 3
checks = false
[stages.search]
kind = "variable-search"
{CLASSES}
inputs = ["u", "z", "x", "y", "m"]
size = 3
beam = 1
classifier = {{ preset = "search", trees = 15 }}
[stages.tree]
kind = "bdt"
{CLASSES}{SMALL}
search = "search"
checks = false
[stages.later]
kind = "distributions"
samples = ["s", "b"]
plot = ["tree", "z"]
[stages.all]
kind = "distributions"
samples = ["s", "b"]
plot = "z"
""")
    # The three quarters that chose the tree's inputs are in no later figure of its score.
    errors = [done.numbers[f"{stage}.mean.z.s"].error for stage in ("later", "all")]
    assert errors[0] / errors[1] == pytest.approx(2, rel=0.1)
    assert [entry["variable"] for entry in done.results["single"].entries] == ["m", "x", "z"]
    best, whole = done.numbers["single.best"], done.numbers["single.max_sic.m"]
    assert agrees(best, whole.value)
    assert best.error > 1.1 * whole.error
    assert set(done.results["tree"].own.variables) == {"m", "x", "y"}
    assert done.results["tree"].judged_share == pytest.approx(0.25, abs=0.01)
    assert done.numbers["search.3.share"].value == 1
    assert done.numbers["search.1.auc_left"].value > 3 * done.numbers["search.1.auc_left"].error
    stored_study("search", done)


def test_windows_and_significances_of_a_peak_on_a_flat_background(study, stored_study):
    done = study(f"""
[stages.window]
kind = "mass-window"
{CLASSES}
masses = "m"
reference = "110 GeV < m < 130 GeV"
checks = false
[stages.table]
kind = "interpretations"
{CLASSES}{SMALL}
baseline = "mass"
learn.generations = 4
rows.mass.inputs = "m"
rows.count = {{ inputs = "m", combine = "window", window = [110, 130] }}
rows.both = {{ inputs = ["m", "x"], combine = "bdt", over = "count" }}
rows.gap = {{ inputs = ["u", "v"], combine = "formula", bins = 4 }}
""")
    numbers = done.numbers
    # On a flat background the best window reaches 1.4 widths to each side.
    assert abs(numbers["window.m.low"].value - 106) < 4
    assert abs(numbers["window.m.high"].value - 134) < 4
    counted = 100 * (2 * norm.cdf(1) - 1) / np.sqrt(1000)
    assert agrees(numbers["window.reference.significance"], counted)
    # √∫s²/b, with 50 background events a GeV.
    shape = 100 / np.sqrt(2 * np.sqrt(np.pi) * 10 * 50)
    assert agrees(numbers["table.mass.xs_significance"], shape)
    assert agrees(numbers["table.count.xs"], counted / shape, 0.02)
    assert agrees(numbers["table.both.xs_gain"], numbers["table.both.xs"].value * shape / counted)
    assert numbers["table.gap.xs_significance"].value > 2
    stored_study("windows", done)


def test_two_steps_keep_the_yield_and_reject_the_look_alike(study, folder, tmp_path, stored_study):
    done = study(f"""
[stages.steps]
kind = "two-step"
{CLASSES}{SMALL}
look_alike = '$\\rival'
signal_yield = 25
first = ["x", "m"]
second = "y"
first_cuts = 0.0
learn = {{ inputs = ["y", "z"], generations = 2 }}
[stages.later]
kind = "distributions"
samples = ["s", '$\\rival']
plot = "steps_second"
""")
    numbers, first_cut = done.numbers, done.results["steps"].yields.two_step.cuts[0]
    signal = pd.read_parquet(folder / "s.parquet")
    first = load_learned(tmp_path / "out/stages/steps/first")
    survivors = 100 * np.mean(first(signal) >= first_cut)
    rivals = survivors * norm.sf(1 + norm.isf(25 / survivors))
    assert agrees(numbers["steps.two_step.contamination"], 100 * rivals / (rivals + 25), 2)
    assert agrees(numbers["steps.first.contamination"], 50)
    assert numbers["steps.learned.yield.s"].value == pytest.approx(25, rel=0.1)
    assert agrees(numbers["steps.learned.ratio"], 1, 0.1)
    assert numbers["later.mean.steps_second.s"].value > 0
    stored = json.loads((tmp_path / "out/results.json").read_text())["results"]["numbers"]
    assert stored["steps.first.ratio"]["value"] == numbers["steps.first.ratio"].value < 0.6
    stored_study("two-steps", done)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('kind = "bdt"', "give inputs, or"),
        ('kind = "bdt"\ninputs = "x"\nclassifier.preset = "vbff"', "did you mean 'vbf'"),
        (
            'kind = "bdt"\ninputs = "x"\nclassifier = { method = "fisher", trees = 3 }',
            "sets up a BDT",
        ),
        ('kind = "bdt"\ninputs = "x"\nrivals.a = "xx"', "rivals.a.inputs"),
        ('kind = "bdt"\ninputs = "x"\nlearn.operators = "+ root"', "root"),
        ('kind = "variable-search"\ninputs = ["x", "y"]', "cannot choose 10 of 2"),
        ('kind = "interpretations"\nbaseline = "on"\nrows.one.inputs = "m"', "did you mean 'one'"),
        (
            'kind = "interpretations"\nbaseline = "a"\nrows.a = { inputs = "m", bins = [2, 1] }',
            "rising",
        ),
        (
            'kind = "two-step"\nlook_alike = "b"\nsignal_yield = 1\nfirst = "x"\nsecond = "y"',
            "named twice",
        ),
    ],
)
def test_mistakes_are_refused_before_any_work(study, keys, message):
    with pytest.raises(ValueError, match=message):
        study(f"[stages.a]\n{CLASSES}{keys}\n", check_only=True)


def test_a_search_on_other_events_cannot_supply_variables(study):
    with pytest.raises(ValueError, match="other samples"):
        study(
            f'[stages.a]\nkind = "variable-search"\n{CLASSES}inputs = "x"\nsize = 1\n'
            '[stages.t]\nkind = "bdt"\nsignal = "b"\nbackground = "s"\nsearch = "a"\n',
            check_only=True,
        )
