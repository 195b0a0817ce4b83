import gzip
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import observables
from experiments.samples.masses import mass_list
from experiments.simulation import Simulation, generate, plan, summary
from experiments.simulation.cards import card_commands, require_read_as_meant
from experiments.simulation.detector import DETECTORS, changed
from experiments.simulation.pythia import check_commands

pythia8mc = pytest.importorskip("pythia8mc")

CARD = """! Drell-Yan
Main:numberOfEvents = 30   ! few
/* not this
HardQCD:all = on
*/
  WeakSingleBoson:ffbar2gmZ = on  # this
23:onMode = off
23:onIfAny = 13
PhaseSpace:mHatMin = 80
PartonLevel:MPI = off
"""


def lhe_text(weights):
    """uū → μ⁺μ⁻ at rest, with muons of 40 GeV, 41 GeV, ... and weights in pb."""
    events = "".join(
        f"""<event>
4 1 {weight} 90 0.0078 0.12
2 -1 0 0 501 0 0 0 {e} {e} 0 0 9
-2 -1 0 0 0 501 0 0 -{e} {e} 0 0 9
13 1 1 2 0 0 {e} 0 0 {e} 0 0 9
-13 1 1 2 0 0 -{e} 0 0 {e} 0 0 9
</event>
"""
        for e, weight in enumerate(weights, 40)
    )
    init = "<init>\n2212 2212 4000 4000 0 0 0 0 -4 1\n1 0 1 1\n</init>\n"
    return f'<LesHouchesEvents version="1.0">\n{init}{events}</LesHouchesEvents>\n'


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("out", ["events.parquet", "events.root", "events.csv"])
def test_the_output_reads_back(cli, out):
    assert cli("generate", "ww", "--events", 40, "--jobs", 1, "--out", out).status == 0
    expected = generate(Simulation("ww", 40))
    table = observables.read(out).table(["l1_pt", "j1_eta"], weighted=True)
    np.testing.assert_allclose(table, expected[list(table)], rtol=1e-6)
    assert "--overwrite" in cli("generate", "ww", "--out", out).err


def test_options_reach_the_sample(cli):
    options = "--mass 150:160:10 --events 20 --detector lhc --detector-set jet_radius=0.7 --jobs 1"
    outcome = cli("generate", "hww", *options.split(), "--keep", "m*", "--out", "h.parquet")
    table = pd.read_parquet("h.parquet")
    assert "160 GeV: 20 events, 1375 fb" in outcome.out
    assert list(table) == ["met", "met_x", "met_y", "m_h"]
    assert table.attrs["jets"] == "ak07"
    assert table.attrs["simulation"]["settings"]["masses"] == [150, 160]


def test_unequal_weights_are_always_kept(cli, tmp_path):
    (tmp_path / "nlo.lhe").write_text(lhe_text([3, -1]))
    cli("generate", "nlo.lhe", "--keep", "met", "--jobs", 1, "--out", "out.parquet")
    assert list(pd.read_parquet("out.parquet")) == ["met", "weight"]


def test_mass_ranges_include_both_ends():
    assert mass_list("0.1:0.3:0.1, 5 GeV") == [0.1, 0.2, 0.3, 5]
    assert len(mass_list("120:200:2.5")) == 33


def test_a_card_is_followed(cli, tmp_path):
    (tmp_path / "z.cmnd").write_text(CARD)
    assert cli("generate", "z.cmnd", "--jobs", 1, "--out", "z.parquet").status == 0
    table = pd.read_parquet("z.parquet")
    assert list(abs(table["l2_pdgid"])) == [13] * 30
    assert observables.compute(table, "m_ll")["m_ll"].median() == pytest.approx(91, abs=2)


def test_a_card_saved_on_windows_has_the_same_commands(tmp_path):
    text = CARD + "EnhancedSplittings:List = {fsr:G2BB=2,\n  fsr:G2CC=2}\n"
    (tmp_path / "plain").write_text(text)
    (tmp_path / "windows").write_text(text, encoding="utf-8-sig", newline="\r\n")
    commands = card_commands(tmp_path / "windows")
    assert commands == card_commands(tmp_path / "plain")
    assert commands[11] == "EnhancedSplittings:List = {fsr:G2BB=2, fsr:G2CC=2}"
    assert len(commands) == 7


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("/* HardQCD:all = on", "line 11: no later line starts with"),
        ("“HardQCD:all = on”", "line 11, .* is no command"),
        ("EnhancedSplittings:List = {a,\nb", "line 11: the list has no closing brace"),
    ],
)
def test_a_line_that_would_be_lost_is_named(tmp_path, line, message):
    (tmp_path / "card").write_text(CARD + line, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        card_commands(tmp_path / "card")


def test_values_that_pythia_would_cut_short_are_refused():
    good = [
        "beams:ecm=1.3E4",
        "Beams::eCM 7000. GeV, as in 2010",
        "HardQCD:all = ON ! 1,5",
        "23:onIfAny = 11 -13 leptons",
        "23:0:onMode = 2",
        "25:addChannel = 1 0.5 100 22 22",
        "25:name = higgs",
        "PDF:pSet = 8",
        "UncertaintyBands:List = {a fsr:muRfac=0.5, b fsr:muRfac=2}",
    ]
    check_commands({command: command for command in good})
    settings = pythia8mc.Pythia("", False).settings
    bad = {
        "Beams:eCM": ["13,6", "13.6 TeV", "13 000", "1.3D4"],
        "HardQCD:all": ["“on”", ".true.", "on;"],
        "Next:numberCount": ["1e4"],
        "25:m0": ["125,5", "heavy"],
        "23:onIfAny": ["11,13", "11 13, 15", "e mu"],
        "23:onMode": ['"on"'],
    }
    for name, values in bad.items():
        for value in values:
            with pytest.raises(ValueError, match=f"{name} takes"):
                require_read_as_meant(f"{name} = {value}", settings)
    with pytest.raises(ValueError, match=r"no file absent\.slha"):
        require_read_as_meant("SLHA:file = absent.slha", settings)


def test_detector_settings_may_be_typed_freely():
    typed = changed(DETECTORS["lhc"], {"Jet-pT": "25 GeV", "JET_ALGORITHM": "KT"})
    assert typed == replace(DETECTORS["lhc"], jet_pt=25, jet_algorithm="kt")


def test_a_summary_shows_as_tables_in_a_notebook():
    table = generate(Simulation("ww", 40, cuts="met < 50"), jobs=1)
    page = summary(table)._repr_html_()
    assert f"<td>met &lt; 50</td><td>{len(table)}</td><td>{table['weight'].sum():.4g}</td>" in page
    assert "<td>1.6</td>" in page


def test_a_file_that_a_command_names_is_part_of_the_cache_key(tmp_path):
    settings = Simulation("ww", pythia=["SLHA:file = model.slha"]).with_defaults()
    names = set()
    for text in ("one spectrum", "another"):
        (tmp_path / "model.slha").write_text(text)
        names.add(plan.plan(settings, tmp_path)[0].chunks[0].file_name)
    assert len(names) == 2


def test_each_lhe_event_is_showered_once_with_its_signed_weight(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "EVENTS_A_CHUNK", 2)
    weights = np.array([3.0, -1.0, 2.0, 5.0, 1.0])
    path = tmp_path / "my events.lhe.gz"
    path.write_bytes(gzip.compress(b'<?xml version="1.0"?>\n' + lhe_text(weights).encode()))
    table = generate(Simulation("lhe", lhe=path, pythia=["PartonLevel:FSR = off"]), jobs=1)
    assert list(table["weight"]) == pytest.approx(1000 * weights / 5)
    assert list(observables.compute(table, "m_ll")["m_ll"]) == pytest.approx(range(80, 90, 2), 1e-3)


@pytest.mark.parametrize(
    ("strategy", "header", "weights"),
    [(-3, "", [1, 1, -1, 1]), (-4, "<header>\n sum = event_norm\n</header>\n", [3, 2, -1, 3])],
)
def test_weights_sum_to_the_stated_cross_section(tmp_path, strategy, header, weights):
    text = lhe_text(weights).replace("-4 1\n1 0", f"{strategy} 1\n7 0")
    (path := tmp_path / "events.lhe").write_text(text.replace("<init>", f"{header}<init>"))
    table = generate(Simulation("lhe", lhe=path, jets=False), jobs=1)
    assert list(table["weight"]) == pytest.approx(7000 * np.array(weights) / sum(weights))


@pytest.mark.parametrize(
    ("name", "events", "picobarns"),
    [("pythia-6.413-ttbar", 100, 5.48036), ("madgraph-2.0.0-wbj", 59, 50.1091)],
)
def test_real_lhe_files(data, name, events, picobarns):
    table = generate(Simulation("lhe", lhe=data / "public" / f"pylhe-testfile-{name}.lhe"), jobs=1)
    assert (len(table), table["weight"].sum()) == pytest.approx((events, 1000 * picobarns), 1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hw", "choose from hww"),
        ("hww --mass 200:100:5", "cannot read the masses"),
        ("hww --mass 125,125", "given twice"),
        ("hww --mass 30", "between 45 GeV"),
        ("hww --energy 14", "14 TeV is 14000"),
        ("hww --events 0", "--events: it should be greater than 0"),
        ("hww --events 1000000000", "may have 100,000,000"),
        ("hww --decay bb", "no decay 'bb'"),
        ("hww --beams ee", "pp, ppbar"),
        ("hww --pythia 25:m0=130", "use --mass"),
        ("hww --pythia Top:mass=1", "does not understand 'Top:mass=1'"),
        ("hww --events 5 --cut lepton>1", "no column 'lepton' in the sample"),
        ("hww --events 5 --cut met>1e5", "no event passes"),
        ("hww --events 5 --keep j1_pt", "matches none"),
        ("ww --mass 125", "no mass to vary"),
        ("zh --detector atlas", "choose from none"),
        ("zh --detector-set muon_efficiency=2", "muon_efficiency must lie in 0…1"),
        ("ttbar --energy 200", "vanishing cross sections"),
        ("absent.lhe", "absent.lhe"),
        ("cut.lhe", "cut.lhe is truncated"),
        ("table.lhe", "not an LHE file"),
        ("whole.lhe --events 3", "holds only 2 events"),
        ("whole.lhe --energy 8000", "fixes the beams"),
        ("table.csv", "not a Pythia card"),
        ("reads.cmnd", "give it as the process"),
        ("comma.cmnd", "comma.cmnd, line 12: Pythia would misread '23:m0 = 91,2'"),
        ("unit.lhe", "Pythia would ignore the weights"),
        ("matched.lhe", "made for jet matching"),
        ("whole.lhe --pythia JetMatching:merge=on", "jet matching and NLO merging are not"),
        ("whole.lhe --pythia POWHEG:veto=1", "POWHEG's vetoes"),
        ("ww --pythia Init:plugins={a::b}", "would run the code"),
        ("zh --detector-set jet_constant=5", "jet_constant must lie in 0…1"),
        ("zh --detector-set jet_radius=0,7", "needs a number such as 0.5"),
    ],
)
def test_bad_input_gets_one_line(cli, tmp_path, arguments, message):
    for name, text in {
        "whole.lhe": lhe_text([1, 1]),
        "cut.lhe": lhe_text([1, 1])[:-60],
        "matched.lhe": lhe_text([1]).replace("<init>", "<header>\n 1 = ickkw\n</header>\n<init>"),
        "unit.lhe": lhe_text([1, 5]).replace("-4 1", "3 1"),
        "comma.cmnd": CARD + "\n23:m0 = 91,2\n",
        "table.lhe": "pt,eta\n",
        "table.csv": "pt,eta\n",
        "reads.cmnd": "Beams:frameType = 4\nBeams:LHEF = whole.lhe\n",
    }.items():
        (tmp_path / name).write_text(text)
    outcome = cli("generate", *arguments.split(), "--jobs", 1, "--out", "out.parquet")
    assert outcome.status == 2
    assert message in outcome.err.splitlines()[-1]
    assert not (tmp_path / "out.parquet").exists()


def test_a_requirement_that_no_event_meets_stops_the_job(monkeypatch):
    monkeypatch.setattr("experiments.simulation.pythia.MOST_VETOES_IN_A_ROW", 100)
    settings = Simulation("wbb", 5, pythia=["PartonLevel:ISR = off", "PartonLevel:FSR = off"])
    with pytest.raises(ValueError, match="none of 100 events had two b quarks"):
        generate(settings, jobs=1)


@pytest.mark.parametrize("package", ["pythia8mc", "wurlitzer"])
def test_without_the_extra_it_is_named(cli, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    outcome = cli("generate", "hww", "--out", "h.parquet")
    assert "needs the pythia extra" in outcome.err


def test_names_take_any_letter_case_and_the_cross_section_has_an_error(cli):
    options = "ZH --decay AA --beams PPbar --energy 1960 --events 20 --jobs 1 --out h.parquet"
    assert re.search(r"Pythia's [\d.]+ ± [\d.]+ fb", cli("generate", *options.split()).out)
    assert pd.read_parquet("h.parquet")["a2_pt"].notna().all()


def test_events_dropped_in_unweighting_are_counted(cli, tmp_path):
    (tmp_path / "weighted.lhe").write_text(lhe_text([1, 1e-9, 1e-9, 1]).replace("-4 1", "2 1"))
    outcome = cli("generate", "weighted.lhe", "--jobs", 1, "--out", "out.parquet")
    assert re.search("left out 2 .* unweighting", outcome.out)
    assert list(pd.read_parquet("out.parquet")["weight"]) == pytest.approx([500, 500])


def test_the_benchmark_runs(cli):
    outcome = cli("bench", "generation", "--quick")
    assert outcome.status == 0
    assert "bundled sample" in outcome.out


def test_pythia_loads_beside_a_folder_called_python(tmp_path):
    (tmp_path / "python").mkdir()
    (tmp_path / "python" / "module.pyc").write_bytes(b"\xf0\x0d")
    code = "from experiments.simulation.pythia import import_pythia; import_pythia()"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0
