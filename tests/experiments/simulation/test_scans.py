"""Scans of Pythia's settings."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import observables
from experiments.simulation import Scan, Simulation, generate, plan, summary

pytest.importorskip("pythia8mc")

Z_PRIME = """NewGaugeBoson:ffbar2gmZZprime = on
Zprime:gmZmode = 3
32:m0 = 500
32:onMode = off
32:onIfAny = 13
PartonLevel:MPI = off
PartonLevel:ISR = off
PartonLevel:FSR = off
HadronLevel:all = off
"""


@pytest.fixture
def card(tmp_path):
    path = tmp_path / "zprime.cmnd"
    path.write_text(Z_PRIME)
    return path


def test_a_point_has_the_events_and_weights_of_a_run_with_that_value(card, tmp_path):
    settings = Simulation("card", 60, card=card, jets=False)
    table = generate(replace(settings, scan={"32:m0": [1000, 2000]}), jobs=1)
    alone = generate(replace(settings, pythia=["32:m0 = 2000"]), jobs=1, cache=tmp_path)
    point = table[table["gen_32_m0"] == 2000].sort_values("event")
    np.testing.assert_array_equal(point[["l1_px", "weight"]], alone[["l1_px", "weight"]])
    peaks = observables.compute(table, "m_ll")["m_ll"].groupby(table["gen_32_m0"]).median()
    assert list(peaks) == pytest.approx([1000, 2000], rel=0.02)
    assert table["event"].is_unique
    light, heavy = summary(table).cross_sections
    assert (light.point, heavy.total) == ((("32:m0", 1000),), pytest.approx(alone["weight"].sum()))
    assert light.total > 10 * heavy.total


@pytest.mark.parametrize("suffix", ["parquet", "csv", "root"])
def test_the_column_keeps_its_unit_and_is_no_input_in_any_format(cli, card, tmp_path, suffix):
    out = tmp_path / f"events.{suffix}"
    scans = "--scan", "32:m0=1:2:1 TeV", "--scan", "Zprime:vmu=-0.08"
    more = "--events", "60", "--no-jets", "--jobs", "1", "--keep", "gen_*", "l1_p[xy]"
    outcome = cli("generate", card, *scans, *more, "--out", out)
    assert outcome.status == 0, outcome.err
    assert "32:m0 = 2000, Zprime:vmu = -0.08: 60 events" in outcome.out
    events = observables.read(out)
    assert {name: it.kind for name, it in events.roles().items()} == {
        **dict.fromkeys(["l1_px", "l1_py"], "input"),
        **dict.fromkeys(["gen_32_m0", "gen_zprime_vmu"], "truth"),
    }
    table = events.table(["gen_32_m0"])
    assert (set(table["gen_32_m0"]), table.attrs["units"]["gen_32_m0"]) == ({1000, 2000}, "GeV")


@pytest.mark.parametrize(
    ("process", "scan", "more", "message"),
    [
        ("wlv", {"TimeShower:alphaSvalu": [0.12]}, {}, "does not understand"),
        ("wlv", {"6:mass": [170]}, {}, "does not understand|cannot scan"),
        ("wlv", {"1234567:m0": [170]}, {}, "does not understand"),
        ("wlv", {"TimeShower:alphaSvalue": [0.12, 0.9]}, {}, "uses 0.25|does not understand"),
        ("wlv", {"TimeShower:alphaSorder": [1.5]}, {}, "whole number"),
        ("wlv", {"Random:seed": [1, 2]}, {}, "cannot be scanned"),
        ("wlv", {"24:m0": [70]}, {}, "masses.* in place of 24:m0"),
        ("wlv", {"6:m0": [170]}, {"pythia": "6:m0 = 171"}, "both scanned and set"),
        ("wlv", {"6:m0": [170, 170]}, {}, "twice"),
        ("wlv", {"6:m0; 5": [170]}, {}, "cannot scan"),
        ("wlv", {"24:mWidth": [3]}, {}, "doForceWidth"),
        ("wlv", {"25:m0": [30]}, {}, "beyond 25:mMin"),
    ],
)
def test_a_scan_that_pythia_would_not_follow_is_refused(process, scan, more, message):
    with pytest.raises(ValueError, match=message):
        generate(Simulation(process, 5, scan=scan, **more), jobs=1)


def test_a_setting_has_a_unit_only_if_one_is_known_or_given():
    assert Scan("PhaseSpace:pTHatMin", [20]).unit == "GeV"
    assert Scan("ContactInteractions:Lambda", [2000]).unit is None
    assert Scan("ContactInteractions:Lambda", [2000], "GeV").unit == "GeV"
    with pytest.raises(ValueError, match="takes 6:m0 in GeV"):
        Scan("6:m0", [0.17], "TeV")


def test_the_energy_of_a_built_in_process_can_be_scanned():
    table = generate(Simulation("wlv", 40, scan={"Beams:eCM": [2000, 14000]}), jobs=1)
    low, high = table.groupby("gen_beams_ecm")["weight"].sum()
    assert 5 < high / low < 20


def test_chunks_without_the_new_features_keep_their_names(tmp_path, monkeypatch):
    """A cache that was filled before scans, taus and boosted jets existed is still used."""
    monkeypatch.setattr("experiments.simulation.chunks.pythia_version", lambda: "8.317.2")
    settings = Simulation("ttbar", 100, detector="lhc").with_defaults()
    assert (
        plan.plan(settings, tmp_path)[0].chunks[0].file_name
        == "70a3b1310b1b1767bcefe3ec9cdcfed2.parquet"
    )


def test_every_point_showers_the_same_events_of_an_lhe_file(data):
    lhe = data / "public" / "pylhe-testfile-pythia-6.413-ttbar.lhe"
    settings = Simulation("lhe", 10, lhe=lhe, jets=False)
    table = generate(replace(settings, scan={"PartonLevel:ISR": [0, 1]}), jobs=1)
    assert (pd.crosstab(table["event"], table["gen_partonlevel_isr"]) == 1).all(axis=None)
    with pytest.raises(ValueError, match="fixes the mass of particle 6"):
        generate(replace(settings, scan={"6:m0": [170]}), jobs=1)
