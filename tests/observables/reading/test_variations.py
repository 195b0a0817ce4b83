"""Varied events against calculations with NumPy, Awkward Array and `vector`."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
import vector
from scipy import stats

import observables
from observables import Variation
from observables.reading import scan

EVENTS = 600


@pytest.fixture(scope="module")
def jets():
    rng = np.random.default_rng(1)
    counts = rng.integers(0, 5, EVENTS)

    def lists(values):
        return ak.unflatten(values, counts)

    pt = ak.sort(lists(20 + rng.exponential(15, counts.sum())), ascending=False)
    parts = {"eta": (-2, 2), "phi": (-3, 3), "mass": (3, 9), "tag": (0, 1)}
    columns = {name: lists(rng.uniform(*ends, counts.sum())) for name, ends in parts.items()}
    return ak.zip({"pt": pt, "pt_up": 1.04 * pt, "pt_down": 0.95 * pt, **columns})


@pytest.fixture(scope="module")
def flat():
    rng = np.random.default_rng(2)
    return {
        "event": np.arange(1000, 1000 + EVENTS),
        "MET_pt": rng.uniform(5, 80, EVENTS),
        "MET_phi": rng.uniform(-3, 3, EVENTS),
        "genWeight": rng.choice([2.0, 2.0, -2.0], EVENTS),
        "sf": rng.uniform(0.9, 1.1, EVENTS),
    }


@pytest.fixture(scope="module")
def file(tmp_path_factory, jets, flat):
    path = tmp_path_factory.mktemp("varied") / "jets.root"
    short = jets.pt[:, :1]
    shuffled = np.random.default_rng(3).permutation(EVENTS)[:-20]
    moved = {name: it[shuffled] for name, it in flat.items()}
    moved["MET_pt"] = 1.1 * moved["MET_pt"]
    moved["event"][:5] += 5000
    trees = {
        "Events": {"Jet": jets, "short": short, **flat},
        "up": moved,
        "strangers": flat | {"event": flat["event"] + 5000},
        "unnumbered": {name: it for name, it in moved.items() if name != "event"},
    }
    with uproot.recreate(path) as out:
        for name, branches in trees.items():
            out.mktree(name, branches)
    return path


def read(file, **options):
    return observables.read(file, tree="Events", units={"*_pt": "GeV", "*_mass": "GeV"}, **options)


def expected(jets, flat, factor, mass_factor=None, moves_met=True):
    """The columns `NAMES` after each jet has been scaled."""
    mass = jets.mass * (factor if mass_factor is None else mass_factor)
    new = vector.zip({"pt": jets.pt * factor, "eta": jets.eta, "phi": jets.phi, "mass": mass})
    met = vector.array({"pt": flat["MET_pt"], "phi": flat["MET_phi"]})
    change = (new.pt - jets.pt) * moves_met
    x = met.px - ak.to_numpy(ak.sum(change * np.cos(jets.phi), axis=1))
    y = met.py - ak.to_numpy(ak.sum(change * np.sin(jets.phi), axis=1))
    order = ak.argsort(new.pt, ascending=False)
    new, tags = ak.pad_none(new[order], 2), ak.pad_none(jets.tag[order], 1)
    columns = [new[:, 0].pt, (new[:, 0] + new[:, 1]).mass, tags[:, 0]]
    columns = [ak.to_numpy(ak.fill_none(it, np.nan)) for it in columns]
    return np.column_stack([*columns, np.hypot(x, y), np.arctan2(y, x)])


NAMES = ["j1_pt", "m_jj", "Jet_tag[0]", "met", "MET_phi"]


@pytest.mark.parametrize(
    ("change", "arguments"),
    [
        ("scale jet by -3%", lambda jets: (0.97,)),
        ("scale Jet by +3% with met fixed", lambda jets: (1.03, None, False)),
        ("scale jet by +3% with mass fixed", lambda jets: (1.03, 1)),
        ("scale Jet_pt by +3%", lambda jets: (1.03, 1)),
        ("replace Jet_pt by Jet_pt_up", lambda jets: (1.04, 1)),
        ("replace Jet_* by *_down", lambda jets: (0.95, 1)),
        ("scale jet by +0.3*Jet_tag", lambda jets: (1 + 0.3 * jets.tag,)),
        ("scale j1 by -30%", lambda jets: (1 - 0.3 * (ak.local_index(jets) == 0),)),
        ("scale j2, jet by +5%", lambda jets: (1.05,)),
    ],
)
def test_objects_reach_masses_order_met_and_cuts(file, jets, flat, change, arguments):
    varied = read(file, cuts=["j1_pt > 35 GeV", "met > 30 GeV"]).varied(NAMES, f"v: {change}")
    for name, values in (
        (None, expected(jets, flat, 1)),
        ("v", expected(jets, flat, *arguments(jets))),
    ):
        passed = (values[:, 0] > 35) & (values[:, 3] > 30)
        ((table, weights),) = varied.tables(name)
        assert table["@entry"].tolist() == np.flatnonzero(passed).tolist()
        np.testing.assert_allclose(table[NAMES], values[passed], rtol=1e-9)
        assert weights.tolist() == flat["genWeight"][passed].tolist()


def test_a_selected_list_gains_the_objects_that_cross_its_threshold(file, jets):
    events = read(file, mapping={"bjet": "Jet[Jet_tag > 0.5 and Jet_pt > 30 GeV]"})
    names = ["count(bjet_pt)", "sum(Jet_pt)"]
    ((table, _),) = events.varied(names, "b: scale bjet by +10%").tables("b")
    chosen = (jets.tag > 0.5) & (1.1 * jets.pt > 30)
    assert table[names[0]].tolist() == ak.sum(chosen, axis=1).tolist()
    np.testing.assert_allclose(table[names[1]], ak.sum(jets.pt * (1 + 0.1 * chosen), axis=1))


def test_a_variation_comes_on_top_of_a_definition(file, jets):
    events = read(file, definitions={"Jet_pt": "1.2*Jet_pt", "ht": "sum(Jet_pt)"})
    for change, factor in (("scale jet by +10%", 1.1), ("replace Jet_pt by Jet_pt_up", 1.04)):
        ((table, _),) = events.varied(["ht"], f"v: {change}").tables("v")
        np.testing.assert_allclose(table["ht"], 1.2 * factor * ak.sum(jets.pt, axis=1))


def test_smearing_is_normal_and_belongs_to_the_event(file, jets, flat, monkeypatch):
    def smeared(text="jer: smear jet by 10%", **options):
        names = ["Jet_pt", "Jet_tag", *NAMES]
        return read(file, **options).varied(names, text).tables("jer")[0][0].set_index("@entry")

    table = smeared()
    # The tags show which jet went where.
    pt, tags = (ak.from_arrow(table[it].array.__arrow_array__()) for it in ("Jet_pt", "Jet_tag"))
    factor = pt[ak.argsort(tags)][ak.argsort(ak.argsort(jets.tag))] / jets.pt
    assert stats.kstest(ak.to_numpy(ak.flatten(factor)), "norm", (1, 0.1)).pvalue > 0.01
    np.testing.assert_allclose(table[NAMES], expected(jets, flat, factor), rtol=1e-9)
    assert not smeared("jer: smear jet by 10% with seed 1")["met"].equals(table["met"])
    monkeypatch.setattr(scan, "MAX_COMPUTED_VALUES", 2000)
    part = smeared(cuts=["sf > 1"])
    pd.testing.assert_frame_equal(part[NAMES], table[NAMES][flat["sf"] > 1])


def test_the_missing_momentum_is_smeared_along_both_axes(file):
    varied = read(file).varied(["met_x", "met_y"], "soft: smear met by 4000 MeV")
    x, y = (varied.table_of("soft_up") - varied.table)[["met_x", "met_y"]].to_numpy().T
    assert stats.kstest([*x, *y], "norm", (0, 4)).pvalue > 0.01
    assert abs(np.corrcoef(x, y)[0, 1]) < 0.15


@pytest.mark.parametrize("is_by_pt", [True, False])
def test_numbered_objects_keep_the_order_that_their_file_has(tmp_path, is_by_pt):
    rng = np.random.default_rng(4)
    pt = rng.uniform(20, 40, (200, 2))
    pt = -np.sort(-pt) if is_by_pt else pt
    parts = {"pt": pt, "eta": rng.normal(size=pt.shape), "phi": rng.uniform(-3, 3, pt.shape)}
    parts["iso"] = rng.uniform(size=pt.shape)
    table = pd.DataFrame({f"l{n + 1}_{k}": it[:, n] for k, it in parts.items() for n in (0, 1)})
    table["m_ll"] = observables.compute(table, ["m_ll"])["m_ll"]
    table.to_parquet(tmp_path / "flat.parquet")
    varied = observables.read(tmp_path / "flat.parquet").varied(None, "v: scale l2 by +21%")
    up, swaps = varied.table_of("v_up"), is_by_pt & (1.21 * pt[:, 1] > pt[:, 0])
    np.testing.assert_allclose(up["l1_pt"], np.where(swaps, 1.21 * pt[:, 1], pt[:, 0]))
    np.testing.assert_allclose(up["l2_iso"], np.where(swaps, *parts["iso"].T))
    np.testing.assert_allclose(up["m_ll"], 1.1 * table["m_ll"])


def test_copies_of_a_jet_move_the_missing_momentum_once(tmp_path):
    jet = {"px": 30.0, "py": 40.0, "pz": 0.0, "e": 51.0}
    table = {f"{name}_{k}": [it] for name in ("j1", "b1") for k, it in jet.items()}
    table |= {f"jet_{k}": [[it, it / 2]] for k, it in jet.items()} | {
        "met_x": [0.0],
        "met_y": [1.0],
    }
    pd.DataFrame(table).to_parquet(tmp_path / "copies.parquet")
    names = ["j1_px", "b1_e", "sum(jet_px)", "met_x"]
    vary = ["all: scale jet by +10%", "b: scale b1 by +10%"]
    varied = observables.read(tmp_path / "copies.parquet").varied(names, vary)
    np.testing.assert_allclose(varied.table_of("all_up")[names], [[33, 56.1, 49.5, -4.5]])
    np.testing.assert_allclose(varied.table_of("b_up")[names], [[33, 56.1, 48, -3]])


def test_the_particles_of_a_varied_jet_follow_it(tmp_path):
    hadrons = vector.array(
        {"pt": [30, 20, 45], "eta": [0, 0.1, 1], "phi": [0, 0.2, 3], "m": [0] * 3}
    )
    jets = [hadrons[0] + hadrons[1], hadrons[2]]
    table = {"particle_pdgid": [[211] * 3]}
    for part in ("px", "py", "pz", "e"):
        table[f"particle_{part}"] = [getattr(hadrons, part).tolist()]
        table[f"jet_{part}"] = [[getattr(jet, part) for jet in jets]]
    pd.DataFrame(table).to_parquet(tmp_path / "both.parquet")
    varied = observables.read(tmp_path / "both.parquet").varied(["m_jj_ak07"], "v: scale j1 by +9%")
    assert varied.table_of("v_up")["m_jj_ak07"][0] == pytest.approx((1.09 * jets[0] + jets[1]).m)


def test_weights_are_factors_or_replacements_as_declared(file, flat):
    vary = [
        "times: multiply weight by sf, 1/sf",
        "whole: replace weight by 2*sf",
        "part: replace sf by sf**2",
        "rate: normalise by +10%, -5%",
        "other: normalise by 50% for ttbar",
        "none: scale jet by 0%",
    ]
    varied = read(file, weight="genWeight*sf").varied(["met"], vary, sample="signal")
    sf, weights = flat["sf"], flat["genWeight"] * flat["sf"]
    wanted = {
        "times": (weights * sf, weights / sf),
        "whole": 2 * sf,
        "part": weights * sf,
        "rate": (1.1 * weights, 0.95 * weights),
    }
    assert list(varied.for_fit()) == list(wanted)
    assert varied.weights_of("none_up").tolist() == weights.tolist()
    for name, sides in varied.for_fit().items():
        np.testing.assert_allclose(sides, wanted[name])


def test_a_fit_gets_aligned_rows_with_no_weight_where_an_event_fails(file, flat):
    varied = read(file, cuts=["met > 40 GeV"]).varied(["met", "sf"], "met: scale met by 10%")
    rows = 1.1 * flat["MET_pt"] > 40
    met, weights = flat["MET_pt"][rows], flat["genWeight"][rows]
    assert varied.weights.tolist() == (weights * (met > 40)).tolist()
    for side, factor in zip(varied.for_fit()["met"], (1.1, 0.9), strict=True):
        passed = factor * met > 40
        assert (list(side), side.attrs["units"]["met"]) == (["met", "@weight"], "GeV")
        assert side["@weight"].tolist() == (weights * passed).tolist()
        np.testing.assert_allclose(side["met"][passed], factor * met[passed])


def test_a_tree_is_matched_by_event_number(file):
    names = ["event", "MET_pt"]
    varied = read(file, cuts=["MET_pt > 40 GeV"]).varied(names, "v: use tree up")
    stored = uproot.open(file)["up"].arrays([*names, "genWeight"], library="pd")
    stored = stored[stored["MET_pt"] > 40].sort_values("event")
    ((table, weights),) = varied.tables("v")
    table = table.assign(genWeight=weights).sort_values("event")
    np.testing.assert_array_equal(table[list(stored)], stored)
    both = varied[varied.passed() & varied.passed("v_up")]
    assert len(both) > 200
    np.testing.assert_allclose(both.table_of("v_up")["MET_pt"], 1.1 * both.table["MET_pt"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("scale jet by 3% with met fixed", "changes nothing"),
        ("replace MET_pt by 1*MET_pt", "changes nothing"),
        ("multiply weight by 1", "changes nothing"),
        ("replace Jet_pt by Jet_pt_UP2", "no column 'Jet_pt_UP2'"),
        ("replace Jet_pt, Jet_mass by *_up", "no column 'Jet_mass_up'"),
        ("scale tau by 0%", "no column 'tau'.*objects there are.*Jet"),
        ("replace Jet_pt by short", "other rows"),
        ("replace MET_pt by Jet_pt", "other rows"),
        ("use tree strangers", "other rows.*only 0 of its 600"),
        ("use tree unnumbered", "other rows.*580 in place of 600"),
        ("use tree absent", "absent"),
        ("use sample other.root for ttbar", "for some samples"),
        ("multiply weight by 100*genWeight", "factors near 1"),
        ("multiply weight by short[0]/short[0]", "missing or infinite"),
        ("scale met by 1 + 0*sf", "not a factor"),
    ],
)
def test_a_variation_that_does_not_fit_the_file(file, change, message):
    with pytest.raises(ValueError, match=message):
        read(file).varied(["MET_pt"], f"v: {change}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scale jet by 3%", "start with a name"),
        ("v: grow jet by 3%", "starts with one of"),
        ("v: scale jet", "write it like"),
        ("v: scale jet by 1.03", "percentage"),
        ("v: multiply weight by 1,05", "decimal point"),
        ("v: scale jet by 3%, 2%", "signs"),
        ("v: normalise by 100%", "stay positive"),
        ("v: smear jet by +3%", "one size"),
        ("v: multiply weight by a, b, c", "how they combine"),
        ("v: multiply weight by w[0..8]", "how they combine"),
        ("v: multiply weight by eigenvector pairs of w[1..3]", "cannot take 3"),
        ("v: multiply weight by replicas of w[1..999999]", "at most"),
        ("v: multiply weight by a with met fixed", "does not fit"),
        ("v: scale jet by 3%; smear met by 5 GeV", "act together"),
        ("v: use sample herwig", "for ttbar"),
    ],
)
def test_text_that_is_no_variation(text, message):
    with pytest.raises(ValueError, match=message):
        Variation(text)


def test_members_combine_as_their_kind_demands():
    values = np.random.default_rng(5).normal(10, 1, (6, 4))
    shifts = values - 10

    def of(kind, option=""):
        return Variation(f"v: multiply weight by {kind} of w[1, 3..7]{option}")

    assert of("envelope").changes[0].values[:3] == ("w[1]", "w[3]", "w[4]")
    pairs = shifts.reshape(3, 2, 4)
    widths = {
        of("envelope"): (shifts.max(0).clip(0), -shifts.min(0).clip(None, 0)),
        of("replicas"): [values.std(0, ddof=1)] * 2,
        of("eigenvectors", " with 90% confidence"): [np.linalg.norm(shifts, axis=0) / 1.644854] * 2,
        of("eigenvector pairs"): [
            np.linalg.norm((sign * pairs).max(1).clip(0), axis=0) for sign in (1, -1)
        ],
    }
    for variation, (up, down) in widths.items():
        np.testing.assert_allclose(variation.band([10] * 4, values), [10 + up, 10 - down], 1e-6)
    components = np.array([up - 10 for up, _ in of("replicas").sources([10] * 4, values).values()])
    np.testing.assert_allclose(components.T @ components, np.cov(values.T), atol=0.01)


def test_lhe_weights_by_id_agree_with_pylhe(data):
    pylhe = pytest.importorskip("pylhe")
    path = data / "public" / "pylhe-testfile-madgraph-2.0.0-wbj.lhe"
    theirs = pd.DataFrame([it.weights for it in pylhe.LHEFile.fromfile(path).events])
    varied = observables.read(path).varied(
        [], "mu: replace weight by envelope of weight_1002..1009"
    )
    ours = [weights for _, weights in varied.tables("mu")]
    np.testing.assert_array_equal(ours, theirs.iloc[:, 1:].T)
    np.testing.assert_array_equal(varied.for_fit()["mu"], theirs[["1003", "1002"]].T)


def test_hepmc_weights_by_name_agree_with_pyhepmc(data):
    import pyhepmc

    path, name = data / "public" / "inputConvert1.hepmc", "MUR0.5_MUF1_PDF261000"
    with pyhepmc.open(path) as events:
        theirs = [event.weight(name) for event in events]
    varied = observables.read(path).varied([], f"mu: replace weight by weight_{name}")
    assert varied.weights_of("mu_up").tolist() == theirs


def test_objects_that_are_built_from_particles(data):
    names = ["j1_pt", "m_jj", "j2_px", "met_x"]
    vary = ["all: scale jet by +5% with met fixed", "one: scale j2 by +5%", "met: scale met by +5%"]
    varied = observables.read(data / "public" / "inputConvert1.hepmc").varied(names, vary)
    varied = varied[varied.table["m_jj"].notna().to_numpy()]
    nominal = varied.table[names]
    assert len(nominal)
    np.testing.assert_allclose(varied.table_of("all_up")[names], nominal * [1.05, 1.05, 1.05, 1])
    np.testing.assert_allclose(varied.table_of("met_up")[names], nominal * [1, 1, 1, 1.05])
    one = varied.table_of("one_up")
    np.testing.assert_allclose(one["met_x"], nominal["met_x"] - 0.05 * nominal["j2_px"])
    assert (one["m_jj"] > nominal["m_jj"]).all()


def test_nanoaod_leptons_and_pdf_replicas(data):
    path = data / "public" / "nanoAOD_2015_CMS_Open_Data_ttbar.root"
    stored = uproot.open(path)["Events"].arrays(filter_name=["Muon_p*", "MET_p*", "*Weight"])
    vary = ["mu: scale Muon by +2%", "pdf: multiply weight by replicas of LHEPdfWeight[1..100]"]
    varied = observables.read(path).varied(["met_x"], vary)
    muons = ak.sum(stored.Muon_pt * np.cos(stored.Muon_phi), axis=1)
    met = stored.MET_pt * np.cos(stored.MET_phi) - 0.02 * muons
    np.testing.assert_allclose(varied.table_of("mu_up")["met_x"], met, atol=1e-4)
    yields = ak.to_numpy(stored.genWeight) @ ak.to_numpy(stored.LHEPdfWeight).astype(float)
    sides = [it for name, it in varied.for_fit().items() if name.startswith("pdf")]
    error = np.linalg.norm([side.sum() - varied.weights.sum() for side in sides])
    assert error == pytest.approx(yields[1:101].std(ddof=1), rel=0.01)


def test_atlas_stored_resolution_keeps_the_jet_mass(data):
    path = data / "public" / "atlas25_zprime.root"
    stored = uproot.open(path)["analysis"].arrays(filter_name="jet_*")
    parts = {"pt": stored.jet_pt, "eta": stored.jet_eta, "phi": stored.jet_phi, "e": stored.jet_e}
    old = vector.zip({name: ak.values_astype(it, float) for name, it in parts.items()})
    energy = np.sqrt(old.mass2 + (stored.jet_pt_jer1 * np.cosh(old.eta)) ** 2)
    varied = observables.read(path).varied(["sum(jet_e)"], "jer: replace jet_pt by jet_pt_jer1")
    np.testing.assert_allclose(
        varied.table_of("jer_up")["sum(jet_e)"], ak.sum(energy, axis=1), 1e-5
    )


def test_higgsml_objects_and_plain_columns(data):
    path = data / "public" / "train_sml_sig.csv"
    stored = pd.read_csv(path)
    text = "tes: scale PRI_tau by +3%; scale DER_mass_vis by +1.5%"
    varied = observables.read(path, missing=[-999]).varied(["PRI_met", "DER_*"], text)
    x, y = (
        stored.PRI_met * part(stored.PRI_met_phi)
        - 0.03 * stored.PRI_tau_pt * part(stored.PRI_tau_phi)
        for part in (np.cos, np.sin)
    )
    assert varied.changed("tes") == ["PRI_met", "DER_mass_vis"]
    wanted = np.column_stack([np.hypot(x, y), 1.015 * stored.DER_mass_vis])
    np.testing.assert_allclose(varied.table_of("tes_up")[varied.changed("tes")], wanted)
