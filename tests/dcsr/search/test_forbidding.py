import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from dcsr import SymbolicClassifier, SymbolicRegressor

VECTORS = {name: [f"{name}_{part}" for part in ("px", "py", "pz", "e")] for name in ("l1", "l2")}
QUICK = {"vectors": VECTORS, "generations": 5, "islands": 2, "n_jobs": 1, "random_state": 0}


@pytest.fixture(scope="module")
def pairs():
    rng, table = np.random.default_rng(0), pd.DataFrame()
    for columns in VECTORS.values():
        momentum = rng.normal(0, 40, (2000, 3))
        table[columns] = np.column_stack([momentum, np.linalg.norm(momentum, axis=1)])
    table.attrs["units"] = dict.fromkeys(table, "GeV")
    total = table[VECTORS["l1"]].to_numpy() + table[VECTORS["l2"]].to_numpy()
    return table, np.sqrt(total**2 @ [-1, -1, -1, 1])


def test_a_forbidden_mass_is_not_rebuilt_under_any_spelling(pairs):
    table, mass = pairs
    free = SymbolicRegressor(target_unit="GeV", **QUICK).fit(table, mass)
    assert free.predict(table) == pytest.approx(mass)
    assert free.forbidden_ == {}

    model = SymbolicRegressor(target_unit="GeV", forbid=["m_l1l2"], **QUICK).fit(table, mass)
    assert model.forbidden_ == {"m_l1l2": "m_l1l2", "dot_l1_l2": "m_l1l2"}
    for formula in model.front_["formula"]:
        assert not {"m_l1l2", "dot_l1_l2"} & set(formula.definitions)
        if formula.inputs:
            assert abs(spearmanr(formula(table), mass)[0]) < 0.99


def test_patterns_and_symmetry(pairs):
    table, mass = pairs
    model = SymbolicClassifier(forbid="pt_l?", symmetric=[("l1", "l2")], **QUICK)
    model.set_params(generations=1).fit(table, mass > 90)
    assert set(model.forbidden_) == {"pt_l1", "pt_l2"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forbid": ["m_ll"]}, "matches none .* did you mean m_l1"),
        ({"forbid": ["l1_px"]}, "cannot forbid 'l1_px'"),
        ({"forbid": [3]}, "names or patterns"),
        ({"forbid": ["*"]}, "every input is forbidden"),
        ({"forbid": ["m_l1l2"], "blocks": {"b": "dot_l1_l2/pt_l1"}}, "block 'b' contains 'm_l1l2'"),
        ({"forbid": ["m_l1l2"], "start": ["m_l1l2 + pt_l1"]}, "formula 1 contains 'm_l1l2'"),
    ],
)
def test_what_cannot_be_forbidden_is_refused(pairs, options, message):
    table, mass = pairs
    with pytest.raises(ValueError, match=message):
        SymbolicClassifier(**options, **QUICK).fit(table, mass > 90)
