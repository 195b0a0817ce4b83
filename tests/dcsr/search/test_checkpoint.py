import errno
import gzip
import json
import os
import pickle

import numpy as np
import pandas as pd
import pytest

from dcsr import SymbolicClassifier, SymbolicFeatures, SymbolicRegressor
from dcsr.search import evolution, history, running
from dcsr.search.history import History, Row
from dcsr.tables.files import helper_file

SMALL = {"generations": 6, "population_size": 32, "max_size": 15, "random_state": 0, "n_jobs": 1}


class Killed(BaseException):
    pass


def killer(at):
    calls = []

    def callback(progress):
        calls.append(progress.generation)
        if len(calls) == at:
            raise Killed

    return callback


@pytest.fixture
def events(uniform):
    table = uniform(300, a="GeV", b="GeV", c="")
    noise = np.random.default_rng(1).normal(0, 0.1, len(table))
    return table, table["a"] * np.sin(table["c"] * table["b"] / table["a"]) + noise


@pytest.fixture
def path(tmp_path):
    return tmp_path / "search.json.gz"


def regressor(**options):
    return SymbolicRegressor(**{"target_unit": "GeV"} | SMALL | options)


def edit(path, change):
    stored = json.loads(gzip.decompress(path.read_bytes()))
    change(stored)
    path.write_bytes(gzip.compress(json.dumps(stored).encode()))


@pytest.mark.parametrize("kind", [regressor, SymbolicClassifier, SymbolicFeatures])
def test_a_killed_fit_ends_as_an_uninterrupted_one(kind, events, path):
    X, y = events
    y = y if kind is regressor else y > y.median()
    # The transformer is killed in its second search.
    options, at = ({"n_formulas": 2}, 10) if kind is SymbolicFeatures else ({}, 4)
    whole = kind(**SMALL | options).fit(X, y)
    options |= SMALL | {"checkpoint": path, "warm_start": True}
    with pytest.raises(Killed):
        kind(**options, callback=killer(at)).fit(X, y)
    seen = []
    resumed = kind(**options, callback=lambda it: seen.append(it.generation)).fit(X[::-1], y[::-1])
    assert seen == [5, 6]
    if kind is SymbolicFeatures:
        assert (resumed.formulas_, resumed.gains_) == (whole.formulas_, whole.gains_)
    else:
        assert resumed.front_.equals(whole.front_)
        assert resumed.history_.drop(columns="seconds").equals(
            whole.history_.drop(columns="seconds")
        )
        assert resumed.history_["seconds"].is_monotonic_increasing


def test_a_warm_start_extends_the_last_fit_and_keeps_its_seed(events):
    model = pickle.loads(pickle.dumps(regressor(generations=3, random_state=None).fit(*events)))
    seed, seen = model.seed_, []
    model.set_params(warm_start=True, generations=6, callback=lambda it: seen.append(it.generation))
    assert model.fit(*events).front_.equals(regressor(random_state=seed).fit(*events).front_)
    assert seen == [4, 5, 6]
    with pytest.warns(UserWarning, match="raise generations or max_time"):
        model.fit(*events)
    with pytest.raises(ValueError, match="reached generation 6, but generations is 2"):
        model.set_params(generations=2).fit(*events)


def test_a_search_that_has_ended_stays_so_until_its_reason_lapses(events, path, tmp_path):
    options = {"generations": None, "checkpoint": path, "warm_start": True}
    timed = regressor(max_time=0.1, **options).fit(*events)
    assert regressor(max_time=0.1, **options).fit(*events).history_.equals(timed.history_)
    stop = timed.generations_ + 2
    for _ in range(2):
        longer = regressor(max_time=600, callback=lambda it: it.generation >= stop, **options)
        assert longer.fit(*events).generations_ == stop


def test_other_data_or_settings_are_refused_by_name(events, path):
    X, y = events
    regressor(generations=1, checkpoint=path).fit(X, y)
    saved = path.read_bytes()
    with pytest.raises(FileExistsError, match="warm_start=True"):
        regressor(checkpoint=path).fit(X, y)
    in_mev = X.copy()
    in_mev.attrs["units"] = X.attrs["units"] | {"b": "MeV"}
    cases = {
        "max_size is 9, but was 15": ({"max_size": 9}, X, y),
        "the seed is 1, but was 0": ({"random_state": 1}, X, y),
        "loss is 'absolute', but was 'squared'": ({"loss": "absolute"}, X, y),
        r"operators is \['add', 'mul'\]": ({"operators": "+ *"}, X, y),
        "constants is": ({"constants": {"m": "1 GeV"}}, X, y),
        "the unit of 'b' is 'MeV', but was 'GeV'": ({}, in_mev, y),
        "column 'c' is missing": ({"inputs": ["a", "b"]}, X, y),
        "there are 299 events, but there were 300$": ({}, X[1:], y[1:]),
        ": the values differ in column 'b'$": ({}, X.assign(b=np.nextafter(X["b"], 9)), y),
        ": the values differ in the target$": ({}, X, 2 * y),
        "in how they are paired into events$": ({}, X, y.to_numpy()[::-1]),
        "differ in the weights$": ({}, X, y, np.arange(1, 301)),
    }
    for message, (options, *data) in cases.items():
        with pytest.raises(ValueError, match=message):
            regressor(checkpoint=path, warm_start=True, **options).fit(*data)
    assert path.read_bytes() == saved


def test_a_loss_function_is_known_by_what_it_does(events, path):
    options = {"generations": 1, "checkpoint": path, "warm_start": True}
    for _ in range(2):
        regressor(loss=lambda y, p: (y - p) ** 2, **options).fit(*events)
    with pytest.raises(ValueError, match="loss is 'the function with"):
        regressor(loss=lambda y, p: (y - p) ** 4, **options).fit(*events)


def test_a_damaged_or_newer_file_is_refused(events, path):
    regressor(generations=1, checkpoint=path).fit(*events)
    whole = path.read_bytes()
    edit(path, lambda stored: stored.update(version=2))
    contents = {
        path.read_bytes(): "format version 2, from a newer dcsr",
        whole[:-9]: "cut short",
        whole[:500] + b"x" + whole[501:]: "damaged|cut short",
        pickle.dumps({}): "not a dcsr checkpoint",
        gzip.compress(b'{"format": "dcsr-formula"}'): "not a dcsr checkpoint",
        gzip.compress(b"[" * 100_000): "not a dcsr checkpoint",
    }
    for content, message in contents.items():
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"cannot read .*({message})"):
            regressor(checkpoint=path, warm_start=True).fit(*events)


def test_a_later_release_carries_on_from_the_trees_and_the_history(events, path, monkeypatch):
    X, y = events[0] * 1e6, events[1] * 1e6
    first = regressor(generations=25, checkpoint=path).fit(X, y)

    def as_of_an_earlier_release(stored):
        stored["searches"][0]["exact"] = {"islands": "of another kind"}
        stored["searches"][0]["trees"].append([["$a leaf that is gone"]] * 2)
        del stored["identity"]["settings"]["symmetric"]
        stored["identity"]["settings"] |= {"islands": 3, "an option that is gone": 1}

    edit(path, as_of_an_earlier_release)
    monkeypatch.setattr(evolution, "STATE_REVISION", -1)
    with pytest.warns(UserWarning, match="another release"):
        later = regressor(generations=26, checkpoint=path, warm_start=True).fit(X, y)
    assert later.history_[:25].equals(first.history_)
    before, after = first.history_.iloc[-1], later.history_.iloc[-1]
    assert after["best_loss"] <= 1.001 * before["best_loss"] < 0.9 * first.history_["best_loss"][0]
    assert after["candidates"] > before["candidates"]


def test_a_full_disk_loses_nothing(events, path, monkeypatch, caplog):
    monkeypatch.setattr(running, "_SAVING_SECONDS", 0)
    monkeypatch.setattr(running, "_SAVING_SHARE", np.inf)

    def no_room(descriptor):
        os.ftruncate(descriptor, 10)
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as disk:

        def fill(progress):
            if progress.generation == 4:
                disk.setattr(os, "fsync", no_room)

        finished = regressor(checkpoint=path, callback=fill).fit(*events)
    assert "No space left" in caplog.text
    assert [each.name for each in path.parent.iterdir()] == [path.name]
    # As a kill during a write leaves it.
    helper_file(path, "part").write_bytes(b"half")
    seen = []
    resumed = regressor(checkpoint=path, warm_start=True, callback=seen.append).fit(*events)
    assert len(seen) == 3 and resumed.front_.equals(finished.front_)


def test_a_checkpoint_that_cannot_be_written_is_an_error_at_once(events, tmp_path):
    (tmp_path / "file").touch()
    seen = []
    with pytest.raises(NotADirectoryError):
        regressor(checkpoint=tmp_path / "file" / "inside", callback=seen.append).fit(*events)
    assert not seen


def test_a_long_history_is_thinned_evenly(monkeypatch):
    monkeypatch.setattr(history, "MOST_ROWS", 10)
    course = History()
    for generation in range(1, 1001):
        course.add(Row(generation, 0.0, 0, 0.0))
        kept = pd.Series([row.generation for row in course.rows])
        assert len(kept) <= 12 and (kept.iloc[0], kept.iloc[-1]) == (1, generation)
        assert kept[1:-1].diff().nunique() <= 1 and len(kept) >= min(generation, 6)


def test_a_longer_search_does_not_pass_for_a_shorter_one(events, path):
    options = {"generations": None, "checkpoint": path, "warm_start": True}
    regressor(max_time=600, callback=lambda it: it.generation == 3, **options).fit(*events)
    edit(path, lambda stored: stored["searches"][0]["history"][-1].__setitem__(1, 50.0))
    with pytest.raises(ValueError, match="has run for 50 s, but max_time is 10"):
        regressor(max_time=10, **options).fit(*events)
