import json
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest
import sympy

from dcsr import Formula
from experiments.benchmarks.base.measurement import dcsr_command
from experiments.samples import HWW
from experiments.store.runs import load_formula

BRIEF = ("--generations", 3, "--population-size", 64, "--jobs", 1)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def events():
    values = np.random.default_rng(0).uniform(10, 90, (300, 3))
    table = pd.DataFrame(values, columns=["E", "p T", "other"])
    table["m"] = np.sqrt(2 * table["E"] * table["p T"] / 1000)
    table["Event"], table["weight"] = np.arange(300), 1e-8
    table.to_csv("events.csv", index=False)
    return table


UNITS = ("--unit", "E=GeV", "--unit", "p T=MeV", "--unit", "m=GeV")


def test_from_a_csv_file_to_every_export_and_a_new_column(cli, events, tmp_path):
    outcome = cli("evolve", "events.csv", "--target", "m", *UNITS, *BRIEF, "--out", "run")
    assert "learned = sqrt(2*E*`p T`)  [GeV]" in outcome.out
    assert "Left out (not covered by --unit): other" in outcome.err
    assert "Weight (by its name): weight\n  Event number (by its name): Event" in outcome.err
    settings = json.loads((tmp_path / "run/settings.json").read_text())
    # The first guess is exact, so the search ends early.
    assert (settings["seed"], settings["generations"]) == (0, 1)
    assert settings["inputs"] == {"E": "GeV", "p T": "MeV"} and "deap" in settings["versions"]
    assert len(pd.read_csv("run/history.csv")) == 1
    assert {"front", "history", "response"} <= {
        path.stem for path in tmp_path.glob("run/figures/*.pdf")
    }
    assert load_formula("run").seen(events).sum() == 240

    expression = sympy.sympify(cli("export", "run", "--to", "sympy").out)
    assert float(
        expression.subs({sympy.Symbol("E"): 8, sympy.Symbol("p T"): 1000})
    ) == pytest.approx(4)
    assert cli("export", "run", "--to", "latex").out == "\\sqrt{2\\,E\\,\\mathrm{p\\ T}}\n"
    assert "double learned(double E, double p_T)" in cli("export", "run", "--to", "cpp").out
    namespace = {}
    exec(cli("export", "run", "--to", "python").out, namespace)
    assert namespace["learned"](8, 1000) == pytest.approx(4)
    assert cli("export", "run", "--to", "json", "--size", 3, "--out", "small.json").status == 0
    assert Formula.load("small.json").size <= 3
    assert "already in use" in cli("export", "run", "--out", "small.json").err

    assert cli("apply", "run", "events.csv", "--out", "more.parquet").status == 0
    assert pd.read_parquet("more.parquet")["learned"].to_numpy() == pytest.approx(
        events["m"].to_numpy()
    )

    before = (tmp_path / "run/formula.json").read_bytes()
    again = ("evolve", "events.csv", "--target", "E", *BRIEF, "--out", "run")
    assert "run is already in use" in cli(*again).err
    assert (tmp_path / "run/formula.json").read_bytes() == before
    assert "ordinary symbolic regression" in cli(*again, "--overwrite").err
    assert load_formula("run").unit == ""


def test_the_demo_beats_s_mass_on_events_that_it_never_saw(cli, tmp_path):
    (tmp_path / "dcsr-demo").mkdir()
    outcome = cli("demo", "--generations", 2)
    assert all(name in outcome.out for name in ("m_learned =", "s_mass", "mt_true", "mt_approx"))
    scores = json.loads((tmp_path / "dcsr-demo-2/results.json").read_text())["results"]["test"]
    assert scores["m_learned"]["relative error"]["value"] < 0.185
    sample = pd.read_parquet(HWW)
    unseen = sample[~load_formula("dcsr-demo-2").seen(sample)]
    error = np.mean(abs(load_formula("dcsr-demo-2")(unseen) / unseen["m_h"] - 1))
    assert (len(unseen), error) == (
        19_800,
        pytest.approx(scores["m_learned"]["relative error"]["value"]),
    )


def test_polar_objects_become_vectors_and_the_formula_applies_to_the_same_file(cli):
    rng = np.random.default_rng(0)
    ranges = {"pt": (20, 60), "eta": (-2, 2), "phi": (-3, 3)}
    table = pd.DataFrame(
        {f"{part}{n}": rng.uniform(*ranges[part], 400) for n in "12" for part in ranges}
    )
    separation = np.cosh(table["eta1"] - table["eta2"]) - np.cos(table["phi1"] - table["phi2"])
    table.assign(M=np.sqrt(2 * table["pt1"] * table["pt2"] * separation)).to_csv(
        "z.csv", index=False
    )
    units = ("--unit", "pt?=GeV", "--unit", "M=GeV", "--unit", "eta?=", "--unit", "phi?=rad")
    assert (
        "learned = m_l1l2 "
        in cli("evolve", "z.csv", "--target", "M", *units, *BRIEF, "--out", "run").out
    )
    cli("apply", "run", "z.csv", "--out", "z.parquet")
    applied = pd.read_parquet("z.parquet")
    assert applied["learned"].to_numpy() == pytest.approx(applied["M"].to_numpy())


def test_a_discriminant_from_files_in_different_units(cli, tmp_path):
    rng = np.random.default_rng(0)
    peak = {
        "m [GeV]": rng.normal(85, 5, 1500),
        "hole [GeV]": [-999, 1, 2] * 500,
        "sample [GeV]": 1 + rng.random(1500),
    }
    flat = {
        "m [MeV]": rng.uniform(30e3, 170e3, 1500),
        "hole [GeV]": 1.0,
        "sample [GeV]": -rng.random(1500),
    }
    pd.DataFrame(peak).to_csv("s.csv", index=False)
    pd.DataFrame(flat).to_csv("b.csv", index=False)
    command = ("evolve", "--signal", "s.csv", "--background", "b.csv", *BRIEF, "--out", "run")
    assert "-999" in cli(*command).err.replace("−", "-")
    assert "'hole' is missing (NaN) in 500 event(s)" in cli(*command, "--missing", -999).err
    outcome = cli(*command, "--missing", -999, "--drop-missing", "columns", "--metric", "sic")
    assert "likely leak): sample" in outcome.err
    assert load_formula("run").units == {"m": "GeV"}
    assert (
        json.loads((tmp_path / "run/results.json").read_text())["results"]["test"]["learned"][
            "AUC"
        ]["value"]
        > 0.92
    )
    assert Formula.load("run/calibration.json")({"m": [85.0, 160.0]}) @ [1, -1] > 3


def test_the_resolution_loss_with_a_background_and_a_given_variable(cli):
    sample = pd.read_parquet(HWW)
    sample[:5000].to_parquet("signal.parquet")
    sample[5000:6000].drop(columns="m_h").to_parquet("background.parquet")
    options = ("--loss", "resolution", "--background", "background.parquet", "--given", "mt_true")
    more = ("--constant", "m_W=80.4 GeV", "--symmetric", "l1,l2", "--start", "m_l1l2 + met")
    outcome = cli(
        "evolve", "signal.parquet", "--target", "m_h", *options, *more, *BRIEF, "--out", "run"
    )
    assert outcome.status == 0
    assert "mt_true" not in load_formula("run").inputs and load_formula("run").unit == "GeV"


def test_repeated_rows_of_an_event_do_not_shrink_the_errors(cli, events, tmp_path):
    noisy = events.assign(m=events["m"] + np.random.default_rng(1).normal(0, 0.1, len(events)))
    errors = []
    for copies in (1, 4):
        pd.concat([noisy] * copies).to_csv("events.csv", index=False)
        cli("evolve", "events.csv", "--target", "m", *UNITS, *BRIEF, "--out", "run", "--overwrite")
        scores = json.loads((tmp_path / "run/results.json").read_text())["results"]["test"]
        errors.append(scores["learned"]["RMS error"]["error"])
    assert errors[1] == pytest.approx(errors[0], rel=0.05)


def test_ctrl_c_keeps_the_best_so_far(tmp_path):
    command = dcsr_command(
        "evolve", HWW, "--target", "m_h", "--loss", "relative", "--time", 600, "--out", "run"
    )
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
        # A test run in the background ignores Ctrl-C, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if line.startswith("Generation"))
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.stderr.read()
    assert json.loads((tmp_path / "run/settings.json").read_text())["interrupted"]
    assert load_formula("run").unit == "GeV"


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        (("--unit", "other=furlongs_per_GeV"), {}, "furlongs_per_GeV"),
        (
            ("--target", "other", "--unit", "other=s", "--no-scales"),
            {},
            "cannot be formed from inputs in GeV",
        ),
        (("--target", "other"), {}, "'other' has no unit; give one with --unit"),
        (("--target", "mass"), {}, "mass"),
        ((), {"E": [1, 2, np.nan] * 100}, "'E' is missing (NaN) in 100 event(s), first in row 2"),
        ((), {"E": [1, np.inf, 3] * 100}, "'E' is infinite in 100 event(s), first in row 1"),
        (
            ("--loss", "relative"),
            {"m": [0, 1, 2] * 100},
            "'m' is 0 in 100 event(s), first in row 0",
        ),
        (("--loss", "resolution"), {"m": 125}, "several values of the target"),
        (("--start", "(" * 999 + "E"), {}, "nested more than"),
        (("--start", "E +"), {}, "starting formula 1: expected a number"),
        (("--start", "E*E"), {}, "starting formula is in GeV**2"),
        (("--vector", "v=E,other", "--unit", "other=s"), {}, "need one dimension"),
        (("--hypothesis", 3), {}, "--hypothesis is for --loss resolution"),
        (("--operators", "+ sech"), {}, "unknown operator 'sech'"),
        (("--time", 0), {}, "--time: it should be greater than 0"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(
    cli, events, tmp_path, options, change, message
):
    events.assign(**change).to_csv("events.csv", index=False)
    target = () if "--target" in options else ("--target", "m")
    outcome = cli("evolve", "events.csv", *target, *UNITS, *BRIEF, *options, "--out", "run")
    assert outcome.status == 2
    assert (
        outcome.err.splitlines()[-1].startswith("error: ")
        and message in outcome.err.splitlines()[-1]
    )
    assert not (tmp_path / "run").exists()


def test_an_empty_file_and_a_missing_run(cli, tmp_path):
    (tmp_path / "empty.csv").touch()
    assert "empty" in cli("evolve", "empty.csv", "--target", "m", "--out", "run").err.replace(
        "empty.csv", ""
    )
    assert "neither a run folder" in cli("export", "run").err


@pytest.mark.parametrize(
    "name",
    [
        "mass-variable",
        "known-masses",
        "invariants",
        "information",
        "resources",
        "discriminant",
        "scorer",
        "cores",
        "jets",
        "detector-resolution",
        "total-error",
        "profiled-significance",
    ],
)
def test_the_benchmarks_run(cli, request, monkeypatch, tmp_path, name):
    simulated = ("detector-resolution", "total-error", "profiled-significance")
    needs = {"scorer": "pyoperon"} | dict.fromkeys(simulated, "pythia8mc")
    pytest.importorskip(needs.get(name, "dcsr"))
    monkeypatch.setenv("DCSR_CACHE", str(tmp_path))
    data = ("--data", request.getfixturevalue("data")) if name in ("discriminant", "jets") else ()
    assert cli("bench", name, "--quick", *data, "--out", "figures.json").status == 0
    figures = json.loads((tmp_path / "figures.json").read_text())["figures"]
    assert len(figures) > 1 and all(it["value"] >= 0 or "lead" in it["name"] for it in figures)


def test_events_that_a_starting_run_saw_are_no_test_events(cli, events):
    common = ("evolve", "events.csv", "--target", "m", *UNITS, *BRIEF, "--test-fraction", 0.5)
    cli(*common, "--out", "first")
    assert cli(*common, "--start", "first", "--seed", 1, "--out", "second").status == 0
    first, second = (load_formula(run).seen(events) for run in ("first", "second"))
    assert second[first].all() and not second.all()


def test_a_constant_column_with_a_unit_is_an_input_only_by_name(cli, events):
    events.assign(beam=7000.0).to_csv("events.csv", index=False)
    common = ("evolve", "events.csv", "--target", "m", "--unit", "*=GeV", *BRIEF)
    outcome = cli(*common, "--out", "default")
    assert "Left out (a constant with a unit; name it in --variable to use it): beam" in outcome.err
    assert (
        "Input (named): E, beam\n" in cli(*common, "--variable", "E", "beam", "--out", "named").err
    )


def test_rivals_are_checked_first_and_their_gaps_are_told(cli, events, tmp_path):
    events.assign(gappy=events["m"].where(events["E"] > 50)).to_csv("events.csv", index=False)
    common = ("evolve", "events.csv", "--target", "m", *UNITS, *BRIEF, "--compare", "gappy")
    common += ("--exclude", "gappy", "--out", "run")
    assert "not convertible" in cli(*common, "--unit", "gappy=rad").err
    assert not (tmp_path / "run").exists()
    outcome = cli(*common, "--unit", "gappy=GeV")
    is_test = ~load_formula("run").seen(events)
    assert f"not finite on {(is_test & (events['E'] <= 50)).sum()} test event(s)" in outcome.err
    assert f"On {(is_test & (events['E'] > 50)).sum()} events" in outcome.out


def test_a_declared_vector_is_never_dropped_in_silence(cli):
    vector = ("--vector", "met=met_x,met_y", "--exclude", "met_x")
    outcome = cli("evolve", HWW, "--target", "m_h", *vector, *BRIEF, "--out", "run")
    assert "--vector met needs 'met_x', which is left out: excluded" in outcome.err


def test_a_discriminant_keeps_all_azimuths_and_is_fair_to_rivals(cli, tmp_path):
    rng = np.random.default_rng(0)
    for name, scale in (("signal", 20), ("background", 40)):
        table = pd.DataFrame(rng.uniform(-3, 3, (1000, 2)), columns=["PRI_tau_phi", "PRI_met_phi"])
        table[["PRI_tau_pt", "PRI_met"]] = rng.exponential(scale, (1000, 2))
        table.assign(mass=rng.uniform(50, 150, 1000)).to_csv(f"{name}.csv", index=False)
    outcome = cli(
        *("evolve", "--signal", "signal.csv", "--background", "background.csv", *BRIEF),
        *("--unit", "*=GeV", "--unit", "*_phi=rad", "--compare", "PRI_met", "mass"),
        *("--decorrelate", "mass", "--out", "run"),
    )
    assert "PRI_met_phi" in outcome.err and "Vectors" not in outcome.err
    scores = json.loads((tmp_path / "run/results.json").read_text())["results"]["test"]
    assert scores["−(PRI_met)"]["AUC"]["value"] == pytest.approx(2 / 3, abs=0.07)
    flatness = json.loads((tmp_path / "run/results.json").read_text())["results"]["flatness"]
    own, *_, mass = flatness["scores"].values()
    assert (own["is_flat"], mass["is_flat"]) == (True, False)


def test_objects_in_lists_are_pointed_out(cli, data):
    lhe = data / "public" / "jhugen_ZH_bb.lhe"
    outcome = cli(
        "evolve", lhe, "--target", "l1_pt", "--drop-missing", "events", *BRIEF, "--out", "run"
    )
    assert "Left out (picked from a list; name it in --variable to use it): l1_*" in outcome.err


def test_samples_must_be_weighted_alike_and_distinct(cli, events):
    events.to_csv("signal.csv", index=False)
    events.drop(columns="weight").assign(E=events["E"] + 1).to_csv("bare.csv", index=False)
    command = ("evolve", "signal.csv", "--target", "m", "--loss", "resolution", "--out", "run")
    assert "--scale 'bare=WEIGHT'" in cli(*command, "--background", "bare.csv").err
    assert "signal.csv" in cli(*command, "--background", "bare.csv", "s*.csv").err.split("error")[1]


def test_a_symmetry_needs_two_objects(cli):
    outcome = cli("evolve", HWW, "--target", "m_h", "--symmetric", "l1", "--out", "run")
    assert "write it like --symmetric l1,l2" in outcome.err
