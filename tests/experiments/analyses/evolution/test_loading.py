from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from experiments.analyses.checks.settings import ComparedSamples
from experiments.analyses.evolution import loading
from experiments.analyses.evolution.run import EvolveRun, open_files
from experiments.analyses.inputs import StageInputs
from experiments.samples.reading import Reading


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def save(path, **columns):
    pd.DataFrame(columns).to_parquet(path)


def loaded(file, samples=None, cut=(), seed=0, **keys):
    """The events as `dcsr evolve FILE --target y` loads them."""
    settings = EvolveRun.model_construct(target="y", signal=["signal"], **keys)
    opened = open_files([file], ComparedSamples(**samples or {}), settings, Reading(cut=list(cut)))
    by_name = {sample.name: sample for sample in opened}
    return loading.load(settings, StageInputs("f", seed, 1, by_name, {}, {}, {}, Path(), Path()))


def test_the_test_events_change_with_neither_inputs_nor_cuts_nor_a_shift(random):
    columns = {"n": random.poisson(3, 1000), "x": random.random(1000), "y": random.random(1000)}
    columns["hole"] = np.where(columns["x"] > 0.8, np.nan, 1 + columns["x"])
    save("a.parquet", **columns)
    save("shifted.parquet", **columns | {"x": 1.03 * columns["x"]})

    def held_out(file, *variables, cut=()):
        events = loaded(file, cut=cut, seed=3, inputs=variables, drop_missing="events")
        return dict(zip(events.table["y"], events.is_test, strict=True))

    every = held_out("a.parquet", "n")
    assert sum(every.values()) == 200
    for other in (
        held_out("a.parquet", "n", "x"),
        held_out("a.parquet", "hole"),
        held_out("a.parquet", "x", cut=["n > 2"]),
        held_out("shifted.parquet", "x"),
    ):
        assert other.items() <= every.items()


@pytest.mark.parametrize(("size", "held_out"), [(40, 0), (60, 12)])
def test_the_command_does_without_a_few_test_events(random, size, held_out):
    save("a.parquet", x=random.random(size), y=random.random(size))
    assert loaded("a.parquet").is_test.sum() == held_out


def test_the_command_thins_training_and_test_events_alike(monkeypatch, random):
    monkeypatch.setattr(loading, "MOST_EVENTS", 4000)
    save("a.parquet", x=random.random(50_000), y=random.random(50_000))
    events = loaded("a.parquet")
    assert len(events.table) == 5000
    assert events.weight.sum() == pytest.approx(50_000)
    assert events.is_test.mean() == pytest.approx(0.2, abs=0.03)


def test_samples_are_named_and_scaled(random):
    save("signal.parquet", x=random.random(300), y=random.random(300), weight=1e-8)
    save("bare.parquet", x=random.random(300))
    samples = {"background": ["top=bare.parquet"], "scale": ["top=3", "signal=2"]}
    events = loaded("signal.parquet", samples, loss="resolution", background=["top"])
    assert events.weight == pytest.approx(np.repeat([2e-8, 3], 300), abs=0)
