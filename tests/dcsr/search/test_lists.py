"""What a search over lists finds, and what holds for every formula on its front."""

import numpy as np
import pytest

from dcsr import SymbolicClassifier, SymbolicRegressor

UNITS = {"p_pt": "GeV", "p_eta": "", "p_phi": ""}
SMALL = {"over": "p", "units": UNITS, "generations": 4, "population_size": 64, "islands": 2}
SMALL |= {"n_jobs": 1, "random_state": 0}


def jets(seed, size=600, fewest=2):
    """Each jet has a width of its own, and a sign that tells a wide one from a narrow one."""
    rng = np.random.default_rng(seed)
    is_wide = rng.random(size) < 0.5
    counts = rng.integers(fewest, 9, size)
    widths = np.where(is_wide, 0.25, 0.1) * rng.lognormal(0, 0.2, size)
    table = {
        "p_pt": [1 + rng.exponential(20, count) for count in counts],
        "p_eta": [rng.normal(0, *each) for each in zip(widths, counts, strict=True)],
        "p_phi": [rng.normal(1, *each) for each in zip(widths, counts, strict=True)],
    }
    return table, is_wide


def changed(table, change):
    """`change` gets one jet as an array with a row for each field."""
    rows = [change(np.array(jet)) for jet in zip(*table.values(), strict=True)]
    return {name: [jet[place] for jet in rows] for place, name in enumerate(table)}


def moment(table, exponent):
    return np.array([np.sum((pt / pt.sum()) ** exponent) for pt in table["p_pt"]])


def test_an_exponent_off_the_grid_of_new_sums_is_fitted_exactly():
    (table, _), (new, _) = jets(0), jets(1)
    model = SymbolicRegressor(target_unit="", **SMALL | {"generations": 15})
    model.fit(table, moment(table, 1.35))
    assert model.predict(new) == pytest.approx(moment(new, 1.35), rel=1e-9)


@pytest.fixture(scope="module", params=[False, True], ids=["free", "safe"])
def tagger(request):
    return SymbolicClassifier(irc_safe=request.param, **SMALL).fit(*jets(2))


def test_a_tagger_finds_the_width(tagger):
    assert tagger.score(*jets(3)) > 0.85


def test_no_formula_depends_on_the_order_or_fails_on_a_short_list(tagger):
    table, _ = jets(4, 60, fewest=0)
    backwards = changed(table, lambda jet: jet[:, ::-1])
    assert {len(it) for it in table["p_pt"]} >= {0, 1}
    for formula in tagger.front_["formula"]:
        assert np.isfinite(formula(table)).all(), formula
        assert formula(backwards) == pytest.approx(formula(table), rel=1e-9, abs=1e-9), formula


def test_safe_formulas_ignore_a_collinear_split_and_a_soft_particle():
    model = SymbolicClassifier(irc_safe=True, **SMALL | {"random_state": 1}).fit(*jets(5))
    table, _ = jets(6, 40)

    def split(jet):
        first = jet[:, :1]
        return np.c_[first * [[0.3], [1], [1]], first * [[0.7], [1], [1]], jet[:, 1:]]

    softer = changed(table, lambda jet: np.c_[jet, [1e-12, 0.3, 1.2]])
    assert any("for" in str(it) for it in model.front_["formula"])
    for formula in model.front_["formula"]:
        for other in (changed(table, split), softer):
            assert formula(other) == pytest.approx(formula(table), rel=1e-5, abs=1e-5), formula


@pytest.mark.parametrize("loss", ["relative", "absolute", "resolution"])
def test_a_mass_variable_of_a_list_doubles_with_the_momenta(loss):
    table, _ = jets(7, 3000)
    mass = np.random.default_rng(0).choice([100.0, 120, 140, 160], 3000)
    table["p_pt"] = [pt * each / 100 for pt, each in zip(table["p_pt"], mass, strict=True)]
    model = SymbolicRegressor(target_unit="GeV", loss=loss, scales=False, **SMALL).fit(table, mass)
    doubled = changed(table, lambda jet: jet * [[2], [1], [1]])
    assert model.predict(doubled) == pytest.approx(2 * model.predict(table))
    assert np.corrcoef(model.predict(table), mass)[0, 1] > 0.1


def test_a_seed_gives_one_front_on_two_cores_and_after_a_pause(tmp_path):
    events = jets(8)
    whole = SymbolicClassifier(**SMALL).fit(*events)
    saved = SMALL | {"checkpoint": tmp_path / "search.json.gz", "warm_start": True}
    SymbolicClassifier(**saved | {"generations": 2}).fit(*events)
    for options in (saved, SMALL | {"n_jobs": 2}):
        assert SymbolicClassifier(**options).fit(*events).front_.equals(whole.front_)
