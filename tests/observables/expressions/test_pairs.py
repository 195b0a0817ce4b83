"""`best_pair`, against awkward's combinations."""

import awkward as ak
import numpy as np
import pytest
import uproot
import vector
from numpy.testing import assert_allclose, assert_array_equal

import observables

Z = "best_pair({}, first.pdgid == -second.pdgid, abs(pair.m - 91.19 GeV))"
FIELDS = [
    "m",
    "pt",
    "eta",
    "phi",
    "dr",
    "first.pt",
    "second.eta",
    "first.charge",
    "second.pdgid",
    "first.index",
]


def momenta(**fields):
    fields = {name: ak.values_astype(values, float) for name, values in fields.items()}
    return ak.zip(fields, with_name="Momentum4D", behavior=vector.backends.awkward.behavior)


def filled(values):
    return ak.to_numpy(ak.fill_none(values, np.nan)).astype(float)


def nearest_z(leptons):
    a, b = ak.unzip(ak.combinations(leptons[ak.argsort(-leptons.pt, stable=True)], 2))
    allowed = (a.charge != b.charge) & (abs(a.code) == abs(b.code))
    a, b = a[allowed], b[allowed]
    best = ak.argmin(abs((a + b).mass - 91.19), axis=1, keepdims=True)
    return a[best], b[best]


def assert_same_z(events, leptons):
    a, b = nearest_z(ak.with_field(leptons, ak.local_index(leptons), "place"))
    z = a + b
    expected = [z.mass, z.pt, z.eta, z.phi, a.deltaR(b), a.pt, b.eta, a.charge, b.code, a.place]
    expected = np.array([filled(ak.firsts(it)) for it in expected])
    assert 0 < np.isnan(expected[0]).sum() < expected.shape[1]
    found = events.table([f"z.{field}" for field in FIELDS]).to_numpy(float, na_value=np.nan)
    assert_allclose(found.T, expected, rtol=1e-6, atol=1e-6)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A file of up to six leptons per event, in MeV, and the same leptons in GeV."""
    random = np.random.default_rng(6)
    counts = random.integers(0, 7, 300)
    size = counts.sum()
    flat = {
        "pt": 5 + random.exponential(40, size),
        "eta": random.uniform(-2.5, 2.5, size),
        "phi": random.uniform(-np.pi, np.pi, size),
        "mass": np.full(size, 0.1),
        "code": random.choice([11, -11, 13, -13], size),
    }
    lists = {name: ak.unflatten(values, counts) for name, values in flat.items()}
    stored = {"lep_pt": 1e3 * lists["pt"], "lep_m": 1e3 * lists["mass"], "lep_pdgid": lists["code"]}
    stored |= {"lep_eta": lists["eta"], "lep_phi": lists["phi"], "lep_tight": lists["eta"] > -1}
    path = tmp_path_factory.mktemp("pairs") / "leptons.parquet"
    ak.to_parquet(ak.Array(stored), path, extensionarray=False)

    def read(**options):
        return observables.read(path, units={"lep_pt": "MeV", "lep_m": "MeV"}, **options)

    return read, momenta(**lists, charge=-np.sign(lists["code"]))


@pytest.mark.parametrize("name", ["nano_tt_v15", "nanoAOD_2015_CMS_Open_Data_ttbar"])
def test_nanoaod(data, name):
    path = data / "public" / f"{name}.root"
    parts = {it: it for it in ("pt", "eta", "phi", "mass", "charge")} | {"code": "pdgId"}
    with uproot.open(path) as file:
        tree = file["Events"]
        both = {
            ours: ak.concatenate([tree[f"{it}_{theirs}"].array() for it in ("Electron", "Muon")], 1)
            for ours, theirs in parts.items()
        }
    # A stored electron mass may be negative by rounding, which vector also takes as m² < 0.
    assert_same_z(observables.read(path, definitions={"z": Z.format("lepton")}), momenta(**both))


def test_atlas_open_data(data):
    path = data / "public" / "atlas25_ttWW.root"
    with uproot.open(path) as file:
        lep = file["analysis"].arrays(
            [f"lep_{it}" for it in ["pt", "eta", "phi", "e", "charge", "type"]]
        )
    pt, eta, phi, e, charge, flavour = ak.unzip(lep)
    leptons = momenta(pt=pt, eta=eta, phi=phi, E=e, charge=charge, code=-charge * flavour)
    assert_same_z(observables.read(path, definitions={"z": Z.format("lepton")}), leptons)


def test_a_cut_picks_its_own_pair_in_any_unit(mixed):
    read, leptons = mixed
    a, b = nearest_z(leptons)
    mass, pt = filled(ak.firsts((a + b).mass)), filled(ak.firsts(a.pt))
    z = Z.format("lepton")
    events = read(cuts=[f"abs({z} - 91 GeV) < 20 GeV", f"{z}.first.pt > 50 GeV"])
    table = events.table([f"{z}.m"], gev=True)
    passed = (abs(mass - 91) < 20) & (pt > 50)
    assert_array_equal(table.index, np.flatnonzero(passed))
    assert_allclose(table.iloc[:, 0], mass[passed])


def test_a_second_pair_comes_from_the_others(mixed):
    read, leptons = mixed
    a, b = (ak.fill_none(ak.firsts(it.pt), np.nan) for it in nearest_z(leptons))
    others = leptons[(leptons.pt != a) & (leptons.pt != b) & ~np.isnan(a)]
    c, d = nearest_z(others)
    events = read(definitions={"z1": Z.format("lepton"), "z2": Z.format("z1.others")})
    table = events.table(["z2", "z1.others.pt[0]"], gev=True)
    assert_allclose(table.T, [filled(ak.firsts((c + d).mass)), filled(ak.firsts(others.pt))])


def test_two_lists_other_fields_and_no_condition(mixed):
    read, leptons = mixed
    a, b = ak.unzip(ak.cartesian([leptons[leptons.charge > 0], leptons]))
    distance = ak.mask(a.deltaR(b), a.pt != b.pt)
    c, d = ak.unzip(ak.combinations(leptons[leptons.eta > -1], 2))
    events = read(mapping={"plus": "lep[lep_pdgid < 0]"})
    names = [
        "best_pair(plus, lep, pair.dr).dr",
        "best_pair(lep, first.tight & second.tight, -pair.m)",
    ]
    expected = [filled(ak.min(distance, axis=1)), filled(ak.max((c + d).mass, axis=1))]
    assert_allclose(events.table(names, gev=True).T, expected)


def test_a_changed_list_is_paired_anew(mixed):
    read, leptons = mixed
    a, b = nearest_z(
        momenta(
            pt=1.3 * leptons.pt,
            **{it: leptons[it] for it in ("eta", "phi", "mass", "code", "charge")},
        )
    )
    expected = filled(ak.firsts((a + b).mass))
    events = read(definitions={"z": Z.format("lepton"), "lep_pt": "1.3*lep_pt"})
    assert_allclose(events.table(["z.m"], gev=True)["z.m"], expected)


def test_a_variation_picks_its_own_pair(mixed):
    read, _ = mixed
    z = {"z": Z.format("lepton")}
    varied = read(definitions=z).varied(
        ["z.first.eta"], ["les: scale lepton by 30% with met fixed"]
    )
    scaled = read(definitions=z | {"lep_pt": "1.3*lep_pt"}).table(["z.first.eta"])
    assert_allclose(varied.tables("les")[0][0]["z.first.eta"], scaled["z.first.eta"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("best_pair(lepton)", "LIST, CONDITION, SCORE"),
        ("best_pair(l1, pair.m)", "'l1' is no list of objects"),
        ("best_pair(lepton, pair.charge == 0)", "is a condition"),
        ("best_pair(lepton, pair.m, pair.pt)", "no condition"),
        ("best_pair(lepton, pair.mass)", "a pair has no 'mass'"),
        ("best_pair(lepton, first.iso)", "has no 'iso'"),
        ("best_pair(lepton, abs(pair.m - 91))", "say which unit"),
        ("best_pair(lepton, pair.m).", "a quantity of the pair"),
    ],
)
def test_mistakes_are_named(mixed, text, message):
    with pytest.raises(ValueError, match=message):
        mixed[0](definitions={"z": text})
