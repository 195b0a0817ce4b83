"""The three built-in studies of jets, from Pythia to the report, at their tiny size."""

import json
import math

import pytest
from matplotlib.figure import Figure

from experiments.studies import run_study
from experiments.studies.loading import load_study

pytest.importorskip("pythia8mc")
pytest.importorskip("fastjet")

STUDIES = "vh-discriminants", "multiple-radii", "vbf-two-step"


@pytest.fixture
def tiny(tmp_path, monkeypatch, stored_study):
    # Rendering a hundred figures is most of the cost; the kinds' own tests render each sort.
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)

    def run(name):
        done = run_study(name, tmp_path / "out", size="tiny", jobs=1, cache=tmp_path / "cache")
        stored = json.loads((tmp_path / "out" / "results.json").read_text())["results"]
        assert stored["numbers"].keys() == done.numbers.keys()
        assert len(done.verdicts) >= 3
        stored_study(name, done)
        return {name: number.value for name, number in done.numbers.items()}

    return run


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.parametrize("size", ["full", "quick"])
def test_the_larger_sizes_are_valid(name, size):
    assert load_study(name, size).stages.keys() == load_study(name, "tiny").stages.keys()


def test_vh_discriminants_finds_the_peak_in_every_channel(tiny):
    numbers = tiny("vh-discriminants")
    for channel in ("zh", "wh", "zh_tev", "wh_tev"):
        assert numbers[f"{channel}.auc"] > 0.6
        assert math.isfinite(numbers[f"{channel}.learned.gain"])
    # The paper has 370 events and 33,700.
    assert 150 < numbers["zh_jets.reference.signal"] < 500
    assert 8000 < numbers["zh_jets.reference.background"] < 40_000


def test_multiple_radii_fills_the_table_and_wider_jets_weigh_more(tiny):
    numbers = tiny("multiple-radii")
    for region in ("low", "high"):
        relative = [value for name, value in numbers.items() if name.startswith(f"{region}.")]
        assert len(relative) == 11 * 4 + 2 * 2
        assert numbers[f"{region}.mass.xs"] == 1
    assert numbers["low_masses.mean.m_bb_ak12.zh"] > numbers["low_masses.mean.m_bb_ak05.zh"]


def test_vbf_two_step_keeps_the_papers_yields_and_gluon_jets_are_wider(tiny):
    numbers = tiny("vbf-two-step")
    assert 5.1 <= numbers["ww.all.yield.vbf"] < 3 * 5.1
    assert 6.19 <= numbers["aa.all.yield.vbf_aa"] < 3 * 6.19
    assert numbers["ww_inputs.mean.sum_girth.ggf"] > numbers["ww_inputs.mean.sum_girth.vbf"]
