"""The key `vary` of a study and of its stages."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import stats
from experiments.studies import check_study, run_study

HEADING = """
title = "Varied"
vary = ["x: scale x by 5%", "xs: normalise by 10% for other"]
[samples.signal]
files = "signal.parquet"
expected_events = 30
cuts = ["x > 5"]
[samples.flat]
files = "flat.parquet"
expected_events = 400
cuts = ["x > 5"]
[samples.other]
files = "other.parquet"
expected_events = 500
cuts = ["x > 5"]
"""


def stage(name, keys="", background='"flat"', kind="limit", variables="variables"):
    named = f'signal = "signal"\nbackground = {background}\n{variables} = ["x"]\n'
    return f'[stages.{name}]\nkind = "{kind}"\n{named}{keys}\n'


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Writes a study with the given stages beside its files."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, mean in (("signal", 6), ("flat", 5), ("other", 4.8)):
        columns = {"x": rng.normal(mean, 1, 1500), "weight": rng.choice([1, 2, -0.5], 1500)}
        pd.DataFrame(columns | {"y": rng.normal(mean, 3, 1500)}).to_parquet(f"{name}.parquet")

    def write(*stages):
        (tmp_path / "study.toml").write_text(HEADING + "".join(stages))
        return "study.toml"

    return write


def test_a_stage_takes_the_variations_of_its_samples_unless_it_has_its_own(study):
    stages = [
        stage("both", background='["flat", "other"]'),
        stage("one"),
        stage("own", 'vary = ["x", "w: normalise by 1%"]'),
        stage("none", "vary = []"),
    ]
    checked = check_study(study(*stages)).stages
    names = {name: [text.partition(":")[0] for text in it.vary] for name, it in checked.items()}
    assert names == {"both": ["x", "xs"], "one": ["x"], "own": ["x", "w"], "none": []}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (stage("b", 'vary = "sx"'), "stages.b: vary: there is no variation 'sx'"),
        (stage("b", 'vary = "xs"'), "stages.b: the variation 'xs' changes none of its samples"),
        (stage("b", 'vary = "v: replace x by x_up"'), "stages.b: .*no column 'x_up'"),
        (stage("b", 'vary = "v: use sample othr for flat"'), "did you mean 'other'"),
        (stage("b", 'vary = "x"', kind="ranking", variables="inputs"), "there is no key 'vary'"),
    ],
)
def test_a_variation_is_checked_before_any_work(study, second, message):
    with pytest.raises(ValueError, match=message):
        check_study(study(stage("a", background='"other"'), second))


def test_a_variation_that_no_stage_takes_is_refused(study):
    with pytest.raises(ValueError, match="no stage takes the variation 'xs"):
        check_study(study(stage("a")))


def test_a_selection_reports_the_effects_that_its_saved_classifiers_have(study, cli, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    shower = '"shower: use sample other with yield fixed for flat"'
    keys = f'vary = ["x", {shower}]\nclassifier = {{ method = "fisher" }}\nfolds = 2'
    stages = stage("a", keys, kind="bdt", variables="inputs").replace('["x"]', '["x", "y"]', 1)
    unvaried = stage("b", "vary = []", kind="bdt", variables="inputs") + "folds = 2\n"
    path = study(stages, unvaried + 'classifier = { method = "fisher" }\n')
    Path(path).write_text(Path(path).read_text().replace(', "xs: normalise by 10% for other"', ""))
    results = run_study(path, "out", jobs=1, cache=Path("cache"))
    selection = stats.Selection.load("out/stages/a")
    cut = results.results["a"].own.curve.best_cut

    def yields(name, scale):
        table = pd.read_parquet(f"{name}.parquet").eval(f"x = {scale} * x").query("x > 5")
        return np.array([table.weight.sum(), table.weight[cut(selection(table))].sum()])

    signal, flat = (yields(name, 1.05) / yields(name, 1) for name in ("signal", "flat"))
    wanted = {
        "x.up.yield.signal": signal[0] - 1,
        "x.up.yield.flat": flat[0] - 1,
        "x.up.signal": signal[1] - 1,
        "x.up.significance": signal[1] / np.sqrt(flat[1]) - 1,
        "shower.up.yield.flat": 0,
    }
    for name, value in wanted.items():
        assert results.numbers[f"a.vary.{name}"].value == pytest.approx(value, abs=1e-9)
    page = results.report.read_text()
    assert "scale x by 5%" in page
    assert "variations enters this stage" in page

    samples = "--signal", "signal.parquet", "--background", "flat.parquet", "--cut", "x > 5"
    options = "--classifier", "fisher", "--folds", 2, "--jobs", 1, "--vary", "x: scale x by 5%"
    assert "x changes x, and not y" in cli("bdt", *samples, *options, "--out", "run").out
    effect = json.loads(Path("run/results.json").read_text())["results"]["systematics"]["effects"]
    assert effect["x"]["yields"]["flat"][0]["value"] == pytest.approx(flat[0] - 1)
    assert "--rank-only" in cli("bdt", *samples, *options, "--rank-only", "--out", "other").err
