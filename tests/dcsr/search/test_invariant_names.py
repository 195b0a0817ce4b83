"""A name that the engine gives to an invariant means the same in cuts and in the catalogue."""

import gzip
import json
import re

import numpy as np
import pandas as pd
import pytest

import observables
from dcsr import Formula, SymbolicRegressor
from dcsr.search.evolution import Evolution
from dcsr.search.vectors import invariants
from observables import catalogue

AXES = ("px", "py", "pz", "e")


@pytest.fixture(scope="module")
def table():
    random, columns = np.random.default_rng(0), {}
    for name in (f"{letter}{rank}" for letter in "lajb" for rank in (1, 2)):
        momentum = random.normal(0, 40, (3, 20))
        energy = np.sqrt((momentum**2).sum(axis=0) + random.uniform(5, 30, 20) ** 2)
        columns |= {f"{name}_{it}": v for it, v in zip(AXES, [*momentum, energy], strict=True)}
    table = pd.DataFrame(columns | dict(zip(("met_x", "met_y"), momentum[1:], strict=True)))
    table.attrs["units"] = dict.fromkeys(table, "GeV")
    return table


def test_every_invariant_is_the_catalogues_quantity_of_that_name(table, tmp_path):
    table.to_parquet(tmp_path / "a.parquet")
    events = observables.read(tmp_path / "a.parquet")
    compared = set()
    for name, text in invariants(events.vectors).items():
        # The catalogue writes the sum `l1l2` as `l1_l2`.
        apart = re.sub(r"(?<=\d)(?=[a-z])", "_", name)
        for known in filter(catalogue.__contains__, {name, apart}):
            values = Formula.parse(text)(table)
            assert catalogue[known](table) == pytest.approx(values, rel=1e-9), known
            compared.add(known)
        if name in events:
            assert events[name].tolist() == pytest.approx(Formula.parse(text)(table), rel=1e-9)
    assert {"pt_met", "mt_l1", "m_j2", "mt_l1_l2", "pt_b1_met"} <= compared


def test_no_vectors_name_gives_an_invariant_the_name_of_another_observable():
    for name in catalogue:
        for label in name.split("_")[1:2]:
            if name in invariants({label: AXES}):
                # Only the menu describes an object of that very name.
                assert catalogue[name].description.endswith(f" of {label}"), name


@pytest.mark.parametrize(
    "options", [{}, {"symmetric": [("l1", "l2")]}, {"blocks": {"both": "mt_l1 + mt_l2"}}]
)
def test_a_checkpoint_with_the_former_names_keeps_its_formulas(table, tmp_path, options):
    vectors = {name: tuple(f"{name}_{axis}" for axis in AXES) for name in ("l1", "l2")}
    inputs, path = table[[*vectors["l1"], *vectors["l2"]]], tmp_path / "checkpoint.json.gz"
    target = Formula.parse("mt_l1*mt_l2/mt_l1l2", definitions=invariants(vectors))(table)
    options |= {"vectors": vectors, "target_unit": "GeV", "checkpoint": path, "random_state": 0}
    SymbolicRegressor(generations=3, population_size=64, **options).fit(inputs, target)
    text = gzip.decompress(path.read_bytes()).decode()
    saved = json.loads(text.replace("mt_l", "et_l"))
    names = ["$both"] if "blocks" in options else ["$et_l1l2"]
    planted = ["add", "mul", 0.7, *names, "mul", 0.2, "$m_l1l2"]
    saved["searches"][0] |= {"engine": ["0.3.0", 1], "trees": [[planted, planted]]}
    path.write_bytes(gzip.compress(json.dumps(saved).encode()))
    model = SymbolicRegressor(generations=3, population_size=64, warm_start=True, **options)
    inherited = []
    with pytest.MonkeyPatch.context() as patch, pytest.warns(UserWarning, match="another release"):
        begin = Evolution.begin
        patch.setattr(
            Evolution,
            "begin",
            lambda it, rng, trees: begin(it, rng, inherited.extend(trees) or trees),
        )
        model.fit(inputs, target)
    assert names[0][1:].replace("et_", "mt_") in [getattr(it, "name", "") for it in inherited[0]]


def test_the_former_name_in_a_block_is_told_the_present_one(table):
    vectors = {name: tuple(f"{name}_{axis}" for axis in AXES) for name in ("l1", "l2")}
    model = SymbolicRegressor(vectors=vectors, blocks={"twice": "2*et_l1l2"}, target_unit="GeV")
    with pytest.raises(ValueError, match="'et_l1l2' is now called 'mt_l1l2'"):
        model.fit(table[[*vectors["l1"], *vectors["l2"]]], table["met_x"])
