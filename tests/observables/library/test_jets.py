"""Jets and their shapes, against FastJet's one-event interface and plain loops."""

import sys

import numpy as np
import pytest
import vector
from numpy.testing import assert_allclose, assert_array_equal

from dcsr.tables.lists import offsets_from
from observables import jets
from observables.library import observable, reconstruction
from observables.library.catalogue import catalogue, compute
from observables.physics.collection import Collection
from observables.physics.coordinates import four_momentum

fastjet = pytest.importorskip("fastjet")
ALGORITHMS = {
    "ak": fastjet.antikt_algorithm,
    "kt": fastjet.kt_algorithm,
    "ca": fastjet.cambridge_algorithm,
}


def clustered(momenta, algorithm, radius):
    """(jet, constituents) by falling pT, as vector's objects."""
    inputs = [fastjet.PseudoJet(one.px, one.py, one.pz, one.E) for one in momenta]
    for index, one in enumerate(inputs):
        one.set_user_index(index)
    sequence = fastjet.ClusterSequence(inputs, fastjet.JetDefinition(ALGORITHMS[algorithm], radius))
    return [
        (
            vector.obj(px=jet.px(), py=jet.py(), pz=jet.pz(), E=jet.E()),
            [momenta[part.user_index()] for part in jet.constituents()],
        )
        for jet in fastjet.sorted_by_pt(sequence.inclusive_jets())
    ]


def hadron_jets(event, algorithm, radius):
    return clustered([one for kind, one in event[0] if abs(kind) == 211], algorithm, radius)


def b_jets(event, algorithm="ak", radius=0.5):
    hard = [found for found in hadron_jets(event, algorithm, radius) if found[0].pt > 15]
    return [found for found in hard if any(found[0].deltaR(b) < radius for b in event[1])][:2]


def offsets(jet, parts):
    return np.array([[part.rapidity - jet.rapidity, part.deltaphi(jet)] for part in parts])


def shapes_by_loop(jet, parts, radius):
    where = offsets(jet, parts)
    r, share = np.hypot(*where.T), np.array([part.pt for part in parts]) / jet.pt
    theta, energy = np.pi * r / (2 * radius), np.array([part.E for part in parts])
    p = np.array([[part.px, part.py, part.pz] for part in parts])
    axis = np.array([jet.px, jet.py, jet.pz]) / jet.p
    across = p - np.outer(p @ axis, axis)
    _, small, large = np.linalg.eigvalsh(across.T @ (across / energy[:, None]))
    pull = (share * r) @ where
    sub = [found.pt for found, _ in clustered(parts, "kt", 0.1)]
    return {
        "girth": share @ r,
        "psi_c": share @ (r < 0.1),
        "psi_s": share @ ((r > 0.1) & (r < 0.2)),
        "planar_flow": 4 * small * large / (small + large) ** 2,
        "pull_y": pull[0],
        "pull_phi": pull[1],
        "pull": np.hypot(*pull),
        "pull_angle": np.arctan2(pull[1], pull[0]),
        "nconstituents": len(parts),
        "ptd": np.linalg.norm(share) / share.sum(),
        "nsub_kt01": len(sub),
        "subpt_mean_kt01": np.mean(sub),
        "subpt_std_kt01": np.std(sub),
        **{f"subpt{rank + 1}_kt01": [*sub, np.nan, np.nan][rank] for rank in range(3)},
        **{
            f"angularity_{name}": energy
            @ (np.sin(theta) ** a * (1 - np.cos(theta)) ** (1 - a))
            / jet.mass
            for name, a in (("m09", -0.9), ("p001", 0.01), ("p15", 1.5))
        },
    }


@pytest.mark.parametrize(
    ("suffix", "radius"), [("ak04", 0.4), ("ak12", 1.2), ("kt07", 0.7), ("ca055", 0.55)]
)
def test_m_bb_for_any_algorithm_and_radius(showers, particles, suffix, radius):
    pairs = [b_jets(event, suffix[:2], radius) for event in showers]
    assert_allclose(catalogue[f"m_bb_{suffix}"](particles), [(a[0] + b[0]).mass for a, b in pairs])


@pytest.mark.parametrize(
    ("name", "algorithm", "radius", "fraction"),
    [("mild", "kt", 0.05, 0.01), ("aggressive", "ak", 0.2, 0.5)],
)
def test_trimming(showers, particles, name, algorithm, radius, fraction):
    expected = []
    for event in showers:
        kept = [
            [sub for sub, _ in clustered(parts, algorithm, radius) if sub.pt > fraction * jet.pt]
            for jet, parts in b_jets(event)
        ]
        expected.append(sum(kept[0][1:] + kept[1], kept[0][0]).mass if all(kept) else np.nan)
    result = compute(particles, "m_bb_trimmed")
    assert_allclose(result[f"m_bb_ak05_{name}"], expected)
    assert (result[f"m_bb_ak05_{name}"] < result.m_bb_ak05).sum() > 8


def test_shapes_of_a_jet(showers, particles):
    for name, rank in (("b1", 0), ("b2", 1)):
        expected = [shapes_by_loop(*b_jets(event)[rank], 0.5) for event in showers]
        result = compute(particles, [f"{key}_{name}" for key in expected[0]])
        assert_allclose(result, [list(row.values()) for row in expected], rtol=1e-7)


def test_pull_angles(showers, particles):
    result = compute(particles, [f"pull_{key}{n}" for key in ("alpha", "beta") for n in (1, 2, "")])
    for event, row in zip(showers, result.to_numpy(), strict=True):
        pair, alpha, beta = b_jets(event), [], []
        for (jet, parts), (other, _) in (pair, pair[::-1]):
            shapes = shapes_by_loop(jet, parts, 0.5)
            pull = np.array([shapes["pull_y"], shapes["pull_phi"]]) / shapes["pull"]
            way = offsets(jet, [other])[0]
            alpha.append(np.arccos(pull @ way / np.hypot(*way)))
            beta.append(np.arccos(pull[0] * np.sign(jet.rapidity)))
        assert_allclose(row, [*alpha, np.hypot(*alpha), *beta, np.hypot(*beta)], atol=1e-7)


def test_shapes_of_the_tagging_jets(showers, particles):
    for event, row in zip(showers, compute(particles, "vbf_shapes").to_numpy(), strict=True):
        a, b = (shapes_by_loop(*found, 0.4) for found in hadron_jets(event, "ak", 0.4)[:2])
        expected = [(a[key] + b[key]) / n for key, n in (("girth", 1), ("psi_c", 2), ("psi_s", 2))]
        assert_allclose(row, expected)


def test_leptons_met_and_extra_jets_come_from_the_particles(showers, particles):
    result = compute(
        particles, ["pt_l1", "pt_l2", "pt_a1", "pt_met", "n_extra_jets", "pt_extra_jet"]
    )
    assert_allclose(result[["pt_l1", "pt_l2", "pt_a1", "n_extra_jets"]], [[70, 40, np.nan, 1]] * 12)
    for event, row in zip(showers, result.itertuples(), strict=True):
        visible = [one for kind, one in event[0] if kind != 14]
        assert row.pt_met == pytest.approx(sum(visible[1:], visible[0]).pt)
        assert row.pt_extra_jet == pytest.approx(hadron_jets(event, "ak", 0.5)[0][0].pt)


def test_only_isolated_leptons_and_photons_leave_the_jets(make_particles):
    def at(kind, pt, phi):
        return kind, vector.obj(pt=pt, eta=0.0, phi=phi, mass=0.0)

    dressed, alone = [at(11, 30, 0), at(22, 12, 0.05)], [at(22, 25, -2)]
    in_jet = [at(13, 50, 2), at(22, 40, 2.2), at(211, 20, 2.1)]
    table = make_particles([(dressed + alone + in_jet, [])])
    result = compute(table, ["e_l1", "e_l2", "e_a1", "e_a2", "e_j1", "e_j2", "evis_objects"])
    assert_allclose(result.iloc[0], [42, np.nan, 25, np.nan, 110, np.nan, 177])


def test_a_shape_belongs_to_the_jet_that_the_table_holds(particles):
    truth = compute(particles, ["pt_b2", "eta_b2", "phi_b2", "m_b2", "girth_b2", "pt_b1"])
    measured = particles.drop(columns=particles.filter(like="bhadron").columns)
    for part in ("pt", "eta", "phi", "m"):
        measured[f"b1_{part}"] = truth[f"{part}_b2"] * 1.02
    assert_allclose(catalogue["girth_b1"](measured), truth.girth_b2)
    # A suffix sets the table's jets aside.
    measured[particles.columns] = particles
    assert_allclose(catalogue["pt_b1_ak05"](measured), truth.pt_b1)


def test_a_table_can_state_its_jets(particles):
    expected = catalogue["girth_b1_kt08"](particles)
    assert not np.allclose(catalogue["girth_b1"](particles), expected)
    particles.attrs["jets"] = "kt08"
    assert_array_equal(catalogue["girth_b1"](particles), expected)


def test_one_b_hadron_tags_one_jet():
    phi = np.array([0.0, 0.6])
    particles = Collection(
        50 * np.cos(phi), 50 * np.sin(phi), 0 * phi, 50 + 0 * phi, np.array([0, 2])
    )
    hadron = Collection(*np.array([[np.cos(0.35)], [np.sin(0.35)], [0], [5]]), np.array([0, 1]))
    found = jets.cluster(particles, "ak", 0.5)
    assert_allclose(found.phi[jets.b_tagged(found, hadron)], [0.6])


def test_events_without_jets_are_missing(showers, make_particles):
    final, hadrons = showers[0]
    zero, lost = vector.obj(px=0, py=0, pz=0, E=0), vector.obj(px=np.nan, py=1, pz=1, E=2)
    junk = [(211, zero), (211, lost), (2212, vector.obj(px=0, py=0, pz=7e3, E=7e3))]
    table = make_particles([([], []), (final, hadrons[:1]), (final + junk, hadrons), (junk, [])])
    result = compute(table, ["zh_radiation", "m_bb_trimmed"])
    assert result.iloc[[0, 3]].isna().all(axis=None)
    assert result.filter(regex="b2|m_bb|alpha|extra").iloc[1].isna().all()
    clean = compute(make_particles([showers[0]]), result.columns)
    assert_allclose(result.iloc[2], clean.iloc[0])


def test_a_jet_of_one_particle_has_no_direction_of_pull(make_particles):
    table = make_particles([([(211, vector.obj(pt=50, eta=1, phi=2, mass=0.14))], [])])
    result = compute(table, ["girth_j1", "psi_c_j1", "pull_angle_j1", "planar_flow_j1"])
    assert_allclose(result.iloc[0], [0, 1, np.nan, np.nan], atol=1e-12)


def test_each_definition_is_clustered_once(particles, monkeypatch):
    calls = []

    def counted(momenta, algorithm, radius, min_pt):
        calls.append((algorithm, radius))
        return jets.cluster(momenta, algorithm, radius, min_pt)

    monkeypatch.setattr(reconstruction, "cluster", counted)
    compute(particles, ["zh_all", "m_bb_radii", "m_bb_trimmed", "vbf_ww_all", "zh_best_ak07"])
    assert sorted(calls) == [("ak", tenths / 10) for tenths in range(4, 16)]


def test_clusterings_are_known_beforehand(particles):
    def known(name, jets=None):
        return observable.clusterings(catalogue[name], particles, jets)

    assert known("m_bb_ak05_mild") == known("girth_b1") == {("ak", 0.5)}
    assert known("girth_b1", jets="kt07") == {("kt", 0.7)}
    assert known("m_ll") == set()


def test_results_do_not_depend_on_batches(particles, monkeypatch):
    whole = compute(particles, ["zh_radiation", "m_bb_trimmed"])
    monkeypatch.setattr(jets, "PARTICLES_PER_CALL", 100)
    monkeypatch.setattr(observable, "BLOCK_ROWS_WITH_PARTICLES", 5)
    assert_allclose(compute(particles, whole.columns), whole)


def test_lists_may_be_python_or_numpy_objects(particles):
    plain = {name: [np.array(row) for row in particles[name]] for name in particles}
    assert_array_equal(catalogue["m_bb"](plain), catalogue["m_bb"](particles))


@pytest.mark.parametrize(
    ("dropped", "message"),
    [("bhadron_px", "bhadron_px"), ("particle_pdgid", "pdgid"), ("particle_e", "cluster b1 anew")],
)
def test_a_missing_column_is_named(particles, dropped, message):
    with pytest.raises(ValueError, match=f"m_bb_ak07: needs .*{message}"):
        compute(particles.drop(columns=dropped), "m_bb_ak07")


@pytest.mark.parametrize("name", ["particle_pz", "particle_pdgid"])
def test_lists_of_unequal_length_are_refused(particles, name):
    particles[name] = particles["bhadron_e"]
    with pytest.raises(ValueError, match=f"{name}.* differ in length"):
        compute(particles, "m_bb")


def test_without_fastjet_the_extra_is_named(particles, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastjet", None)
    jets._fastjet.cache_clear()
    with pytest.raises(ImportError, match=r"the jets extra: .* -m pip install .fastjet"):
        compute(particles, "m_bb")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("radius", [0.05, 0.2, 0.6])
def test_subjets_are_those_of_fastjet(algorithm, radius):
    random = np.random.default_rng(3)
    counts = np.concatenate([[0, 1, 2, 300], random.integers(0, 40, 200)])
    size = counts.sum()
    # Sprays that straddle φ = π, with masses from nothing to more than the p_T.
    polar = (
        random.exponential(3, size),
        random.normal(2, 0.3, size),
        random.normal(np.pi, 0.3, size),
        random.choice([0, 0.14, 0.94], size),
    )
    momenta = four_momentum(dict(zip(("pt", "eta", "phi", "m"), polar, strict=True)))
    parts = Collection(*momenta.components, offsets_from(counts))
    found = jets.subjets(jets.Jets(parts, np.array([0, len(counts)]), 1.0), algorithm, radius)
    expected = jets.cluster(parts, algorithm, radius, min_pt=0)
    assert_array_equal(found.offsets, expected.offsets)
    assert_allclose(found.components, expected.components, atol=1e-9)


def test_identical_particles_make_one_subjet():
    parts = Collection(*np.tile([[3.0], [4.0], [0.0], [5.0]], 5), np.array([0, 5]))
    for algorithm in ALGORITHMS:
        assert_allclose(
            jets.subjets(jets.Jets(parts, np.array([0, 1]), 1), algorithm, 0.1).pt, [25]
        )


def test_only_the_tables_own_leptons_leave_its_jets(make_particles):
    def at(kind, pt, phi):
        return kind, vector.obj(pt=pt, eta=0.0, phi=phi, mass=0.0)

    # A muon from a B decay that looks isolated, and an identified electron that does not.
    table = make_particles(
        [([at(13, 30, 0), at(211, 20, 0.35), at(11, 40, 2), at(211, 25, 2.2)], [])]
    )
    assert_allclose(compute(table, ["e_j1", "e_l1"]), [[65, 30]])
    table[["l1_pt", "l1_eta", "l1_phi"]] = 41.0, 0.0, 2.0
    assert_allclose(compute(table, ["e_j1", "e_j2"]), [[50, 25]])
