"""N-subjettiness, energy correlators and soft drop, against FastJet, sums and closed forms."""

import itertools

import awkward as ak
import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser
from numpy.testing import assert_allclose

import observables
from observables.library.catalogue import catalogue, compute

SAFE = [
    "tau1",
    "tau2",
    "tau21",
    "tau32_beta20",
    "tau43_beta05",
    "ecf2",
    "ecf3",
    "c2",
    "d2",
    "d2_beta20",
    "msd_z01_beta10",
]
GROOMED = ["msd", "zg", "rg"]


def shapes(jets, keys, suffix="_ak08"):
    """The shapes of jets that are each given as rows of pT, η and φ."""
    table = {
        f"particle_{part}": [np.reshape(jet, (-1, 3))[:, index].astype(float) for jet in jets]
        for index, part in enumerate(("pt", "eta", "phi"))
    }
    return compute(table, [f"{key}_particles{suffix}" for key in keys]).to_numpy()


@pytest.fixture(scope="module")
def sprays():
    """Jets around φ = π, of sizes on both sides of the correlators' band."""
    random = np.random.default_rng(3)
    jets = []
    for size in (5, 6, 9, 17, 30, 45, 63, 64, 65, 66, 131):
        prongs = random.normal((1.0, np.pi), 0.25, (3, 2))[random.integers(3, size=size)]
        pt = 600 * random.dirichlet(np.full(size, 0.3)) + 0.5
        jets.append(np.column_stack([pt, random.normal(prongs, 0.08)]))
    return jets


def one_jet_each(px, py, pz, e):
    fastjet = pytest.importorskip("fastjet")
    particles = ak.zip({"px": px, "py": py, "pz": pz, "E": e})
    return fastjet.ClusterSequence(particles, fastjet.JetDefinition(fastjet.cambridge_algorithm, 9))


@pytest.fixture(scope="module")
def sequence(sprays):
    pt, eta, phi = (ak.Array([jet[:, index].tolist() for jet in sprays]) for index in range(3))
    return one_jet_each(pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta), pt * np.cosh(eta))


@pytest.mark.parametrize(("spelled", "beta"), [("", 1.0), ("_beta20", 2.0), ("_beta05", 0.5)])
def test_subjettiness_is_that_of_fastjet(sprays, sequence, spelled, beta):
    tau = sequence.njettiness(axes_definition="KT_Axes", njets=[1, 2, 3, 4], beta=beta, R0=0.8)
    tau = tau.to_numpy()
    keys = [f"tau{n}{spelled}" for n in (1, 2, 3, 4, 21, 32, 42)]
    expected = np.column_stack([tau, tau[:, [1, 2, 3]] / tau[:, [0, 1, 1]]])
    # FastJet raises the rounding of a lone particle's distance from its own axis to the power β.
    assert_allclose(shapes(sprays, keys), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(("spelled", "beta"), [("", 1.0), ("_beta20", 2.0), ("_beta05", 0.5)])
def test_correlators_are_the_sums_over_all_pairs_and_triplets(sprays, spelled, beta):
    expected = []
    for pt, eta, phi in (jet.T for jet in sprays):
        z, angle = pt / pt.sum(), np.hypot(eta[:, None] - eta, phi[:, None] - phi) ** beta
        two = z @ angle @ z / 2
        three = np.trace(np.linalg.matrix_power(z * angle, 3)) / 6
        expected.append([two, three, three / two**2, three / two**3])
    keys = [f"{key}{spelled}" for key in ("ecf2", "ecf3", "c2", "d2")]
    assert_allclose(shapes(sprays, keys), expected, rtol=1e-9)


def test_c2_and_d2_are_those_of_fastjet(sprays, sequence):
    expected = [sequence.exclusive_jets_energy_correlator(func=key) for key in ("c2", "d2")]
    assert_allclose(shapes(sprays, ["c2", "d2"]).T, expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("spelled", "z_cut", "beta"), [("", 0.1, 0), ("_z03", 0.3, 0), ("_z02_beta10", 0.2, 1)]
)
def test_soft_drop_is_that_of_fastjet(sprays, sequence, spelled, z_cut, beta):
    groomed = sequence.exclusive_jets_softdrop_grooming(symmetry_cut=z_cut, beta=beta, R0=0.8)
    fields = ("msoftdrop", "symmetrysoftdrop", "deltaRsoftdrop")
    expected = np.maximum([groomed[field].to_numpy() for field in fields], 0)
    found = shapes(sprays, [key + spelled for key in GROOMED])
    assert_allclose(found.T, expected, rtol=1e-7, atol=1e-4)


def test_a_jet_of_an_event_has_the_shapes_of_its_massive_constituents(showers, particles):
    fastjet = pytest.importorskip("fastjet")
    hadrons = [[p for kind, p in final if abs(kind) == 211] for final, _ in showers]
    event = ak.Array([[{"px": p.px, "py": p.py, "pz": p.pz, "E": p.E} for p in h] for h in hadrons])
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, 0.8)
    jets = fastjet.ClusterSequence(event, definition).constituents(20)
    pt = np.hypot(ak.sum(jets.px, axis=2), ak.sum(jets.py, axis=2))
    leading = jets[ak.argmax(pt, axis=1, keepdims=True)][:, 0]
    sequence = one_jet_each(leading.px, leading.py, leading.pz, leading.E)
    expected = [
        sequence.njettiness(axes_definition="KT_Axes", njets=[2], R0=0.8)[:, 0],
        sequence.exclusive_jets_energy_correlator(func="d2"),
        sequence.exclusive_jets_softdrop_grooming().msoftdrop,
    ]
    found = compute(particles, ["tau2_j1_ak08", "d2_j1_ak08", "msd_j1_ak08", "tau21_j9", "zg_j9"])
    assert_allclose(found.iloc[:, :3].T, expected, rtol=1e-6)
    assert found.iloc[:, 3:].isna().all(axis=None)


def test_jets_of_few_particles():
    keys = ["tau1", "tau2", "tau21", "tau32", "ecf2", "ecf3", "c2", "d2", *GROOMED]
    lone, pair = [[50, 1, 2]], [[50, 0, 0.1], [50, 0, -0.1]]
    split, lopsided = [[20, 1, 2], [30, 1, 2], [7, 1, 2]], [[95, 0, 0], [5, 0, 0.3]]
    found = shapes([[], lone, pair, split, lopsided], keys)
    assert np.isnan(found[0]).all()
    assert_allclose(found[1], 0, atol=1e-5)
    assert_allclose(found[2], [0.1 / 0.8, 0, 0, 0, 0.05, 0, 0, 0, 100 * np.sin(0.1), 0.5, 0.2])
    assert_allclose(found[3, :8], 0)
    assert_allclose(found[4, 8:], 0, atol=1e-5)
    assert np.isnan(shapes([[]], keys)).all()
    assert np.isfinite(shapes([[[5, 0, 0], [5, 0, np.pi], [1, 3, 1]]], ["tau21", "d2"])).all()


def test_order_rotations_boosts_and_padding_change_nothing(sprays):
    random, keys = np.random.default_rng(4), SAFE + GROOMED
    moved = [random.permutation([*(jet - (0, 2.1, 1.7)), (0, 0, 0)]) for jet in sprays]
    assert_allclose(shapes(moved, keys), shapes(sprays, keys), rtol=1e-7, atol=1e-5)
    turn = np.array([[1, 0, 0], [0, 0.6, 0.8], [0, -0.8, 0.6]])
    turned = [(jet - (0, 1, np.pi)) @ turn for jet in sprays]
    assert_allclose(shapes(turned, ["c2", "d2"]), shapes(sprays, ["c2", "d2"]))


def test_collinear_splitting_and_soft_emission_change_nothing(sprays):
    expected = shapes(sprays, SAFE)
    split = [np.vstack([jet * (0.3, 1, 1), jet * (0.7, 1, 1)]) for jet in sprays]
    assert_allclose(shapes(split, SAFE), expected, rtol=1e-7, atol=1e-9)
    soft = [np.vstack([jet, (1e-15, 1.4, 2.7), (1e-15, 0.9, 3.1)]) for jet in sprays]
    assert_allclose(shapes(soft, SAFE), expected, rtol=1e-6, atol=1e-7)


def test_only_the_shapes_that_depend_on_the_radius_ask_for_it(sprays):
    free = ["tau21", "d2", "msd", "girth", "m"]
    assert_allclose(shapes(sprays, free, ""), shapes(sprays, free, "_ak04"))
    for key in ("tau1", "msd_beta10", "angularity_m09"):
        with pytest.raises(ValueError, match=r"radius.*_ak08"):
            shapes(sprays, [key], "")


def test_invisible_particles_are_no_part_of_a_row():
    table = {"particle_pt": [[30.0, 20.0]], "particle_eta": [[0, 0]], "particle_phi": [[0, 1]]}
    assert_allclose(catalogue["pt_particles"](table | {"particle_pdgid": [[211, 14]]}), 30)


def test_a_file_whose_rows_are_jets(data):
    path = data / "jets" / "w.parquet"
    events = observables.read(path, units={"particle_pt": "GeV"})
    table = next(iter(events.chunks(["m_particles", "msd_particles", "particle_*"])))[:300]
    assert table.attrs["units"]["msd_particles"] == "GeV"
    assert np.median(table.msd_particles) == pytest.approx(80, abs=3)
    assert (table.msd_particles <= table.m_particles + 1e-6).all()


def test_names():
    wrong = ["tau12", "tau22", "tau0", "d2_beta00", "d2_z01", "msd_z05", "tau21_beta2"]
    assert [key for key in wrong if f"{key}_j1" in catalogue] == []
    for key, jet in zip(SAFE + GROOMED, itertools.cycle(["b2", "particles"]), strict=False):
        entry = catalogue[f"{key}_{jet}"]
        assert "Gallicchio" not in entry.source
        assert MathTextParser("path").parse(f"${entry.label}$").width > 0
