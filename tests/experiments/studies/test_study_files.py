"""The core of `dcsr study`: checking, normalising, caching and publishing."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import observables
from dcsr import Formula
from experiments.analyses.claims import Claim, Condition
from experiments.store.caching import source_digest
from experiments.studies import built_in, check_study, load_study, run_study
from experiments.studies.encoding import decode, encode
from experiments.studies.kinds.limit import Limit
from experiments.studies.publishing import StudyResults
from observables.library.catalogue import catalogue
from stats.base.estimates import Estimate

STUDY = """
title = "A test"
luminosity = 10

[samples.signal]
files = "signal.parquet"
cross_section = 2
cuts = "x > 100 GeV"

[samples.background]
files = "background.parquet"
cross_section = 30

[stages.levels]
kind = "quoted-levels"
levels.A = { one_minus_cl_b = 0.5, cl_sb = 0.1 }

[stages.limit]
kind = "limit"
signal = "signal"
background = "background"
variables = "x"
bins = 1
toys = { full = 200, quick = 100 }

[[claims]]
claim = "A is excluded."
tests = { number = "levels.exclusion.A", at_least = 0.95 }
"""


def write_events(path, mean, seed=0):
    table = pd.DataFrame({"x": np.random.default_rng(seed).normal(mean, 20, 400)})
    table["weight"] = np.where(np.arange(400) % 10, 3e-8, -1e-8)
    table.attrs["units"] = {"x": "GeV"}
    observables.write(table, path, overwrite=True)
    return table


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Writes the study file with some text replaced, and returns its path."""
    monkeypatch.setenv("DCSR_CACHE", str(tmp_path / "cache"))
    write_events(tmp_path / "signal.parquet", 120)
    write_events(tmp_path / "background.parquet", 100)

    def write(*changes):
        text = STUDY
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "study.toml").write_text(text, encoding="utf-8")
        return tmp_path / "study.toml"

    return write


@pytest.fixture
def run(study, tmp_path, monkeypatch, capsys):
    """Runs without the limit's figures, and returns the stages that were computed."""
    monkeypatch.setattr(Limit, "show", lambda *_: None)

    def stages_run(*changes, **options):
        run_study(study(*changes), tmp_path / "out", overwrite=True, jobs=1, **options)
        lines = capsys.readouterr().err.splitlines()
        return [line.partition(":")[0] for line in lines if line.endswith(": running")]

    return stages_run


def results(tmp_path):
    return json.loads((tmp_path / "out" / "results.json").read_bytes())["results"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("luminosity", "lumi_nosity", "no key 'lumi_nosity'; did you mean 'luminosity'"),
        ("toys =", "toy =", "stages.limit: there is no key 'toy'; did you mean 'toys'"),
        (
            "cross_section = 2",
            "cross_section = 2\nCross_Section = 3",
            "cross_section is given twice",
        ),
        (
            "cross_section = 2",
            "cross_section = 2,5",
            "line 7.*`cross_section = 2,5`; .*decimal point",
        ),
        ("cross_section = 2", 'cross_section = "2,5"', "cross_section: cannot read '2,5'"),
        ("cross_section = 2", "cross_section = 2 pb", "line 7.*with its unit, in quotes"),
        ("cross_section = 2", 'cross_section = "2 GeV"', "cannot convert GeV to fb"),
        ('"A test"', "“A test”", "line 2.*straight quotes"),
        ('"signal.parquet"', r'"C:\data\s.parquet"', "line 6.*single quotes"),
        ('"signal.parquet"', r'"data\new.parquet"', "signal.files.*single quotes"),
        ("[stages.levels]", "[stages.limit]", "line 18.*already given"),
        ("bins = 1", f"{'a.' * 200_000}a = 1", "nested more than"),
        ("luminosity = 10", "", "stages.limit: .*'signal' are in fb.*give a luminosity"),
        ("background.parquet", "signal.parquet", "hold the same events"),
        (
            'files = "background.parquet"\ncross_section = 30',
            'like = "signal"\ntree = "t"',
            "give its own",
        ),
        ("cross_section = 2", "cross_section = -2", "samples.signal.cross_section: .*greater"),
        ("cross_section = 2", "cross_section = true", "samples.signal.cross_section: .*true"),
        ("cross_section = 2", 'units.weight = ""', "samples.signal: the weight .* not normalised"),
        ("cross_section = 2", "events = 2", "events is not for a sample from files"),
        ('"limit"', '"limits"', "stages.limit: there is no kind 'limits'; did you mean 'limit'"),
        ('signal = "signal"', 'signal = "sginal"', "stages.limit.signal: .* mean 'signal'"),
        ('variables = "x"', 'variables = "xx"', "stages.limit.variables: no column 'xx'.* has x"),
        ('variables = "x"', 'variables = "s_mas"', "the catalogue has s_mass"),
        ("x > 100", "y > 100", "samples.signal: in the cut .* no column 'y'"),
        ("signal.parquet", "none.parquet", "samples.signal: no file"),
        ("exclusion.A", "exclusion.a", r"claims\[1\].tests: .* mean 'levels.exclusion.A'"),
        (", at_least = 0.95", "", r"claims\[1\].tests\[1\]: give at_least"),
        ("quick =", "quik =", "stages.limit.toys: there is no size 'quik'; did you mean 'quick'"),
        ("full = 200, ", "", "the size 'full' is needed"),
        ("bins = 1", 'data = "background"', "needs observed = true"),
        ('title = "A test"', 'title = "A"\nversion = 2', "version 2, from a newer dcsr"),
        ('title = "A test"', "title = A test", "not valid TOML.*line 2"),
        ("bins = 1", f"bins = {'[' * 2000}{']' * 2000}", "nested more than"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_before_any_work(study, tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        run_study(study((old, new)), tmp_path / "out")
    assert not (tmp_path / "cache").exists()
    assert not (tmp_path / "out").exists()


def test_a_size_that_is_left_out_takes_the_next_larger(study):
    toys = [load_study(study(), size).stages["limit"].toys for size in ("full", "quick", "tiny")]
    assert toys == [200, 100, 100]


def test_a_file_saved_on_windows_is_the_same_study(study):
    path = study()
    plain = load_study(path)
    path.write_bytes(STUDY.replace("\n", "\r\n").encode("utf-8-sig"))
    assert check_study(path) == plain
    path.write_bytes(STUDY.encode("utf-16"))
    with pytest.raises(ValueError, match="save it as UTF-8"):
        load_study(path)


def test_other_spellings_and_units_are_the_same_study(study, tmp_path, monkeypatch):
    (tmp_path / "données").mkdir()
    write_events(tmp_path / "données" / "s.parquet", 120)
    plain = load_study(study(("signal.parquet", "données/s.parquet")))
    path = study(
        ('"signal.parquet"', r"'données\s.parquet'"),
        ("luminosity = 10", 'LUMINOSITY = "10000/pb"'),
        ("cross_section = 2", 'Cross-Section = "0.002 pb"'),
        ("[stages.limit]", "[stages.limit]\ncombine = 'Grid'"),
        ('kind = "limit"', 'Kind = "Limit"'),
        ("{ full = 200, quick", '{ Full = "200", QUICK'),
    )
    monkeypatch.chdir(tmp_path / "données")
    typed = check_study(f"../{path.name}")
    assert typed.samples == plain.samples
    assert typed.stages["limit"].identity() | {"kind": "limit"} == plain.stages["limit"].identity()


def test_a_column_without_a_unit_is_not_taken_for_gev(study, tmp_path):
    pd.DataFrame({"x": [1e5, 2e5]}).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(ValueError, match="'x' is GeV in 'signal' but unknown in 'background'"):
        check_study(study(('"background.parquet"', '"b.csv"')))
    check_study(study(('"background.parquet"', '"b.csv"\nunits.x = "MeV"')))


def test_a_count_of_rows_is_not_set_beside_expected_events(study, tmp_path):
    pd.DataFrame({"x [GeV]": [90, 110]}).to_csv(tmp_path / "b.csv", index=False)
    changes = [("luminosity = 10", ""), ("cross_section = 2", "expected_events = 2")]
    changes += [('"background.parquet"\ncross_section = 30', '"b.csv"')]
    with pytest.raises(ValueError, match="in events in 'signal' but absent in 'background'"):
        check_study(study(*changes))
    check_study(study(*changes, ('"b.csv"', '"b.csv"\nweight = "1"')))


def test_weights_in_pb_are_converted_to_fb(run, tmp_path):
    run(("cross_section = 30", 'weight = "weight"\nunits.weight = "pb"'))
    expected = results(tmp_path)["samples"]["background"]["cut_flow"]["expected"][-1]
    assert expected == pytest.approx(10 * 1000 * (360 * 3e-8 - 40e-8))


def test_several_masses_do_not_share_one_cross_section(run):
    with pytest.raises(ValueError, match="would share one cross_section"):
        run(("cross_section = 2", 'cross_section = 2\ndefine.m_h = "120 + 10 * (x > 120 GeV)"'))


LEARNING = """
[stages.f]
kind = "learn-formula"
signal = "{}"
inputs = "{}"
target = "{}"
[stages.levels]"""


def test_data_that_taught_a_formula_are_not_fitted_with_it(study, tmp_path):
    write_events(tmp_path / "data.parquet", 100)
    data = '[samples.data]\nfiles = "data.parquet"\nobserved = true'
    path = study(
        ("[stages.levels]", data + LEARNING.format("data", "x", "2 * x")),
        ('variables = "x"', 'variables = "f"\ndata = "data"'),
    )
    with pytest.raises(ValueError, match="learned from the events of 'data'"):
        check_study(path)


def test_training_events_behind_another_detector_are_not_judged_on(study):
    pytest.importorskip("pythia8mc")
    samples = """
        [samples.true]
        process = "wlv"
        [samples.smeared]
        like = "true"
        detector = "lhc"
        jets = false
    """
    later = '[stages.shape]\nkind = "distributions"\nsamples = "smeared"\nplot = "f"\n[[claims]]'
    changes = (
        ("[stages.levels]", samples + LEARNING.format("true", "met", "m_w")),
        ("[[claims]]", later),
    )
    with pytest.raises(ValueError, match="'smeared' and 'true' come from the same generated"):
        check_study(study(*changes))
    check_study(study(*changes, ("jets = false", "jets = false\nseed = 1")))


def test_changed_code_or_a_changed_observable_is_not_taken_from_the_cache(run, monkeypatch):
    monkeypatch.setattr(catalogue, "_registered", {})
    own = 'variables = "x"', 'variables = "own"'
    for factor, stages in ((1, ["levels", "limit"]), (1, []), (2, ["limit"])):
        observable = Formula.parse(f"{factor} * x", units={"x": "GeV"})
        catalogue.register(observable, name="own", overwrite=True)
        assert run(own) == stages
    monkeypatch.setattr("experiments.studies.cache.code_digest", lambda: "edited")
    assert run(own) == ["levels", "limit"]


def test_the_digest_of_the_code_follows_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr("experiments.store.caching.ROOT", tmp_path)
    (tmp_path / "stats").mkdir()
    digests = set()
    for text in ("a = 1", "a = 2", "a = 1"):
        (tmp_path / "stats" / "module.py").write_text(text)
        digests.add(source_digest.__wrapped__("stats"))
    assert len(digests) == 2


def test_a_run_that_fails_leaves_the_earlier_results(run, tmp_path, monkeypatch):
    def files():
        return {it: it.read_bytes() for it in (tmp_path / "out").rglob("*") if it.is_file()}

    run()
    before = files()
    with pytest.raises(ValueError, match="no event of the sample"):
        run(("x > 100", "x > 1000"))
    monkeypatch.setattr(Limit, "details", lambda *_: object())
    with pytest.raises(TypeError):
        run(("stages.limit", "stages.other"))
    assert files() == before


def test_results_show_as_tables_in_a_notebook():
    formula = Formula.parse("sqrt(x)", units={"x": ""})
    numbers = {"<b>": Estimate(1.23456, 0.0123)}
    page = StudyResults("r", numbers, {"a < b": "confirmed"}, {}, {"f": [formula]})._repr_html_()
    assert "<td>&lt;b&gt;</td><td>1.235 ± 0.012</td>" in page.replace("\xa0", " ")
    assert "<td>a &lt; b</td><td>confirmed</td>" in page
    assert r"\sqrt{x}" in page


def test_weights_become_expected_events(run, tmp_path):
    regions = """
        [samples.scaled]
        like = "signal"
        expected_events = 7
        [samples.region]
        like = "scaled"
        more_cuts = "x > 130 GeV"
        [stages.levels]"""
    run(("[stages.levels]", regions))
    table = write_events(tmp_path / "again.parquet", 120)
    above = {cut: table["weight"][table["x"] > cut].sum() for cut in (-np.inf, 100, 130)}
    found = {name: it["cut_flow"]["expected"] for name, it in results(tmp_path)["samples"].items()}
    assert found["signal"] == pytest.approx([20, 20 * above[100] / above[-np.inf]])
    assert found["scaled"][1] == pytest.approx(7)
    assert found["region"][1:] == pytest.approx([7, 7 * above[130] / above[100]])
    (channel,) = results(tmp_path)["stages"]["limit"]["details"]["channels"]
    assert channel["signal"] + channel["background"] == pytest.approx([found["signal"][1], 300])


def test_only_what_an_edit_touches_runs_again(run, tmp_path):
    assert run() == ["levels", "limit"]
    first = results(tmp_path)
    assert run() == []
    assert results(tmp_path) == first
    assert run(("bins = 1", 'bins = 1\ntitle = "New"\nyields = false'), ("0.95", "0.5")) == []
    assert results(tmp_path)["claims"][0]["verdict"] == "confirmed"
    assert run(("cl_sb = 0.1", "cl_sb = 0.2")) == ["levels"]
    assert run(("x > 100", "x > 110")) == ["limit"]
    assert run(("luminosity = 10", "luminosity = 40")) == ["limit"]
    assert results(tmp_path)["numbers"] != first["numbers"]
    assert run(rerun=["levels"]) == ["levels"]
    write_events(tmp_path / "signal.parquet", 120, seed=1)
    assert run() == ["limit"]


def test_a_sample_that_becomes_data_is_not_taken_from_the_cache(run, tmp_path):
    assert run(("cross_section = 30", 'weight = "1"')) == ["levels", "limit"]
    assert run(("cross_section = 30", "observed = true")) == ["limit"]


def test_a_comparison_keeps_the_sign_of_a_small_difference(run, tmp_path):
    compare = 'compare = [{ number = "exclusion.A", paper = 0.802 }]'
    run(("levels.A =", f"{compare}\nlevels.A ="))
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "(-0.2%)" in page
    assert "Agrees" not in page
    run(("levels.A =", f"{compare.replace('802', '802, paper_error = 0.01')}\nlevels.A ="))
    assert "Agrees" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_a_crash_or_a_damaged_cache_loses_only_that_stage(run, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(Limit, "compute", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run()
    assert not (tmp_path / "out").exists()
    capsys.readouterr()
    assert run() == ["limit"]
    for path in tmp_path.glob("cache/studies/columns/*/*.parquet"):
        path.write_bytes(b"PAR1")
    records = sorted(tmp_path.glob("cache/studies/stages/*/stage.json"))
    record = next(path for path in records if b"exclusion.A" in path.read_bytes())
    record.write_bytes(record.read_bytes()[:50])
    assert run() == ["levels"]
    for path in records:
        path.write_text('{"format": "dcsr-stage", "version": 2}')
    with pytest.raises(ValueError, match="newer dcsr"):
        run()


def test_names_stay_text_and_inside_the_folder(study, tmp_path):
    path = study(
        ("samples.signal", "samples.'<script>'"),
        ('signal = "signal"', "signal = '<script>'"),
        ("samples.background", r"samples.'$\bad'"),
        ('background = "background"', r"background = '$\bad'"),
        ("stages.limit", 'stages."../<b>"'),
    )
    page = run_study(path, tmp_path / "out", jobs=1).report.read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert r"$\bad" in page
    assert not any(text in page for text in ("<script>", "../<b>", "http://", "https://"))
    assert results(tmp_path)["files"] == ["stages/stage.2/workspaces/model.json"]


def test_the_command_lists_copies_checks_and_keeps_results(cli, study, tmp_path, monkeypatch):
    monkeypatch.setattr(Limit, "show", lambda *_: None)
    assert all(name in cli("study").out for name in built_in())
    copy = tmp_path / "mine.toml"
    assert cli("study", "lep-higgs", "--copy", copy).status == 0
    assert "is valid" in cli("study", copy, "--check").out
    assert "already in use" in cli("study", "higgs-mass", "--copy", copy).err
    assert "did you mean 'lep-higgs'" in cli("study", "lep-higs", "--check").err
    arguments = ("study", study(), "--quick", "--jobs", 1, "--out", tmp_path / "out")
    assert "Not confirmed: A is excluded." in cli(*arguments).out
    assert "already in use" in cli(*arguments).err
    (own := tmp_path / "out" / "stages" / "limit" / "notes.txt").write_text("mine")
    assert cli(*arguments, "--overwrite").status == 0
    assert own.read_text() == "mine"


@pytest.mark.parametrize(
    ("value", "error", "verdict"),
    [
        (2, 0.4, "confirmed"),
        (2, 0.6, "undecided"),
        (4.3, 0.2, "undecided"),
        (4.5, 0.2, "not confirmed"),
        (0.5, 0.2, "not confirmed"),
        (math.nan, math.nan, "undecided"),
        (math.inf, math.inf, "undecided"),
    ],
)
def test_a_verdict_allows_for_the_error(value, error, verdict):
    numbers = {"a": Estimate(value, error), "b": Estimate(2, 0)}
    tests = [{"number": name, "at_least": 1, "at_most": 4} for name in numbers]
    assert Claim(claim="", tests=tests).verdict(numbers) == verdict


def test_a_ratio_and_a_difference_have_the_errors_of_random_draws():
    numbers = {"a": Estimate(3, 0.03), "b": Estimate(-2, 0.05)}
    a, b = (
        np.random.default_rng(i).normal(*vars(it).values(), 10**5)
        for i, it in enumerate(numbers.values())
    )
    for key, draws in (("over", a / b), ("minus", a - b)):
        found = Condition(number="a", at_least=0, **{key: "b"}).measured(numbers)
        assert (found.value, found.error) == pytest.approx((draws.mean(), draws.std()), rel=0.01)


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(allow_nan=False)
        | st.text(max_size=5),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.tuples(inner, inner)
            | st.builds(Estimate, inner, inner)
            | st.dictionaries(st.sampled_from(["array", "record", 1.5, None, (1, 2)]), inner)
        ),
        max_leaves=8,
    )
)
def test_results_survive_the_cache(value):
    assert decode(json.loads(json.dumps(encode(value)))) == value


def test_tables_survive_the_cache_and_foreign_types_do_not():
    table = pd.DataFrame({"a": np.float32([1.1, np.nan]), 2.5: ["x", "y"]}, index=[3, 7])
    pd.testing.assert_frame_equal(decode(json.loads(json.dumps(encode(table)))), table)
    with pytest.raises(ValueError, match="no result type"):
        decode({"record": ["pathlib", "Path", {"mapping": []}]})


@pytest.mark.parametrize(
    ("kind", "key", "message"),
    [
        ("bdt", "learn = 2", "learn: it should be a table, as in { key = value }"),
        ("bdt", "rivals = 'x'", "rivals: it should be a table, as in { name = value }"),
        ("learn-discriminant", "symmetric = ['a', 'b']", "symmetric[1]: it should be a list"),
        ("learn-discriminant", "symmetric = [['a']]", "[1]: an exchange needs two objects"),
        ("learn-discriminant", "target = 'x'", "target: this key does not apply here"),
        ("limit", "bins = [3, 2]", "bins: bin edges must be at least two rising numbers"),
    ],
)
def test_a_value_of_the_wrong_form_is_refused_in_the_terms_of_toml(kind, key, message, tmp_path):
    (tmp_path / "events.csv").write_text("x\n1\n")
    inputs = "variables" if kind == "limit" else "inputs"
    (tmp_path / "wrong.toml").write_text(
        "title = 't'\nsamples.s.files = 'events.csv'\nsamples.b.files = 'events.csv'\n"
        f"[stages.one]\nkind = '{kind}'\nsignal = 's'\nbackground = 'b'\n{inputs} = 'x'\n{key}\n"
    )
    with pytest.raises(ValueError) as caught:
        check_study(tmp_path / "wrong.toml")
    assert message in str(caught.value)
