"""Experiments, kills and clusters, with real processes on this machine."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from joblib import Parallel, delayed

import dcsr
from experiments.benchmarks import reproducibility
from experiments.benchmarks.base.measurement import Setup, dcsr_command
from experiments.samples import HWW
from experiments.store.runs import load_formula, load_front

pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

EVOLVE = ("evolve", "h.parquet", "--target", "m_h", "--loss", "relative")
SMALL = ("--population-size", 16, "--max-size", 9)


@pytest.fixture(autouse=True)
def events(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.read_parquet(HWW)[:500]
    table.to_parquet("h.parquet")
    return table


@pytest.fixture(scope="module")
def client():
    with reproducibility.local_cluster() as client:
        yield client


@pytest.fixture
def tasks(client):
    """How many tasks the cluster has been given since this was last asked."""

    def total():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    counts = [total()]

    def since():
        counts.append(total())
        return counts[-1] - counts[-2]

    return since


def results(folder):
    found = json.loads(Path(folder, "results.json").read_bytes())["results"]
    found.get("runs", {}).pop("seconds", None)
    return found


def test_one_seed_gives_one_result_in_every_way(client, monkeypatch):
    monkeypatch.setattr(reproducibility, "local_cluster", lambda: nullcontext(client))
    figures = list(reproducibility.measure(Setup(quick=True)))
    assert [figure.met for figure in figures] == [True] * 4
    client.wait_for_workers(2)


def test_a_killed_local_worker_changes_nothing(events):
    before, shared = set(psutil.Process().children()), []

    def kill(progress):
        if progress.workers:
            shared.append(progress.generation)
        time.sleep(0 if shared else 1.5)
        if len(shared) == 3 and progress.workers:
            (worker,) = set(psutil.Process().children()) - before
            worker.kill()

    model = reproducibility.fit(True, 0, n_jobs=2, callback=kill)
    assert len(shared) == 3 and set(psutil.Process().children()) == before
    assert model.front_.equals(reproducibility.fit(True, 0, n_jobs=1).front_)


def test_an_experiment_that_is_killed_here_ends_the_same_on_a_cluster(
    cli, client, tasks, events, tmp_path
):
    command = (*EVOLVE, *SMALL, "--runs", 3, "--grid", "generations=3,20")
    outcome = cli(*command, "--jobs", 1, "--out", "here")
    assert "How often each formula was chosen" in outcome.out, outcome.err
    table = pd.read_csv("here/runs.csv")
    assert table["generations"].tolist() == [3, 3, 3, 20, 20, 20]
    assert load_formula("here") in [load_formula(f"here/{name}") for name in table["formula"]]
    is_seen = load_formula(f"here/{table['formula'][2]}").seen(events)
    values = load_formula(f"here/{table['formula'][2]}")(events)
    assert is_seen.sum() == 400 and load_front("here")
    assert table["test"][2] == pytest.approx(np.mean(abs(values / events["m_h"] - 1)[~is_seen]))
    assert {"convergence", "merged-front"} <= {it.stem for it in tmp_path.glob("here/figures/*")}

    with subprocess.Popen(
        dcsr_command(*command, "--jobs", 2, "--out", "killed"), stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("1 of 6"))
        workers = psutil.Process(process.pid).children()
        process.kill()
    assert not (tmp_path / "killed/results.json").exists()
    deadline = time.monotonic() + 60
    while any(map(is_alive, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert "--resume to go on" in cli(*command, "--out", "killed").err
    assert "holds an experiment" in cli(*EVOLVE, "--resume", "--out", "killed").err
    resumed = cli(*command, "--scheduler", client.scheduler.address, "--resume", "--out", "killed")
    assert resumed.status == 0 and tasks() >= 6
    assert results("killed") == results("here")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_resume_starts_extends_and_refuses(cli, tmp_path):
    command = (*EVOLVE, *SMALL, "--jobs", 1, "--test-fraction", 0, "--out", "run")
    assert cli(*command, "--generations", 2, "--resume").status == 0
    first = pd.read_csv("run/history.csv")
    assert "the seed is 1, but was 0" in cli(*command, "--resume", "--seed", 1).err
    assert "give only one" in cli(*command, "--resume", "--overwrite").err
    assert "holds a single run" in cli(*command, "--resume", "--runs", 2).err
    assert "Resuming" in cli(*command, "--generations", 5, "--resume").err
    history = pd.read_csv("run/history.csv")
    assert len(history) == 5 and history[:2].equals(first)
    (tmp_path / "run/checkpoint.json.gz").unlink()
    assert "holds no checkpoint" in cli(*command, "--resume").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--grid", "depth=1,2"), "cannot vary 'depth'"),
        (("--grid", "max-size=9,big"), "cannot take the values"),
        (("--grid", "max-size=9,0"), "max_size must be"),
        (("--grid", "max-size"), "write it like"),
        (("--grid", "operators=+ *,+ tangent"), "unknown operator"),
        (("--runs", 2, "--repetition", 2), "one run alone"),
        (("--scheduler", "nowhere"), "looks like tcp://HOST:8786"),
        (("--scheduler", "tls://127.0.0.1:1"), "TLS"),
    ],
)
def test_bad_options_are_refused(cli, tmp_path, options, message):
    assert message in cli(*EVOLVE, *options, "--out", "run").err
    assert not (tmp_path / "run").exists()


def test_an_unreachable_scheduler_is_a_clear_error(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("dcsr.parallel.cluster.CONNECTION_SECONDS", 0.3)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    outcome = cli(*EVOLVE, "--scheduler", address, "--out", "run")
    assert outcome.status == 2 and not (tmp_path / "run").exists()
    assert outcome.err.startswith(f"error: no Dask scheduler answered at {address}")


def test_data_goes_to_each_worker_once(client, request):
    # Every two seconds, Dask would drop a copy that no task happens to be using.
    client.amm.stop()
    request.addfinalizer(client.amm.start)
    data = {"inside a closure": np.random.default_rng(0).random(1_000_000)}

    def look(index):
        values = data["inside a closure"]
        time.sleep(0.02)
        return os.getpid(), values.ctypes.data, values[index]

    def sent():
        return [key for key, size in client.nbytes(summary=False).items() if size > 1e6]

    with dcsr.on_cluster(client):
        earlier = len(sent())
        found = [row for _ in range(2) for row in Parallel()(map(delayed(look), range(10)))]
        assert len(sent()) <= earlier + 1
    assert [value for *_, value in found] == 2 * data["inside a closure"][:10].tolist()
    processes, copies = ({row[:end] for row in found} for end in (1, 2))
    assert len(copies) == len(processes) and (os.getpid(),) not in processes


def test_a_task_s_error_comes_back(client):
    with dcsr.on_cluster(client):
        with pytest.raises(ValueError, match="invalid literal"):
            Parallel()(delayed(int)(text) for text in ("1", "x"))
        with pytest.raises(ValueError, match="cannot be sent to the cluster"):
            Parallel()(delayed(id)(each) for each in (1, sys._getframe()))


def test_a_worker_that_cannot_import_a_task_s_module_says_so(client, tmp_path, monkeypatch):
    (tmp_path / "only_here").mkdir()
    (tmp_path / "only_here/local_module.py").write_text("def job(): pass")
    monkeypatch.syspath_prepend(tmp_path / "only_here")
    from local_module import job

    with dcsr.on_cluster(client), pytest.raises(ImportError, match="worker cannot load its task"):
        Parallel()(delayed(job)() for _ in range(2))


def test_a_user_s_loss_runs_on_the_cluster(client, events):
    shared = []

    def watch(progress):
        shared.extend([progress.generation] * progress.workers)
        time.sleep(0 if shared else 1)

    model = dcsr.SymbolicRegressor(
        loss=lambda y, p: abs(y - p) ** 1.5, generations=15, population_size=16, random_state=0
    )
    serial = model.set_params(n_jobs=1).fit(events, events["m_h"]).front_
    with dcsr.on_cluster(client):
        model.set_params(n_jobs=-1, callback=watch).fit(events, events["m_h"])
    assert shared and model.front_.equals(serial)


def test_the_variable_search_and_toys_are_the_same_on_a_cluster(client, tasks):
    import stats

    rng = np.random.default_rng(0)
    is_signal = np.arange(3000) % 2 == 0
    table = pd.DataFrame(rng.normal(is_signal[:, None] * [1, 0.8, 0.3, 0]), columns=list("abcd"))
    data = stats.Dataset.of(table, is_signal)
    models = {
        mass: stats.TemplateModel(
            [stats.Channel.of([size, 1.0, 2.0], [9.0, 20.0, 1.0], [9, 22, 1])]
        )
        for mass, size in ((100.0, 9.0), (110.0, 2.0))
    }

    def work(jobs):
        trees = stats.BoostedTrees(trees=5)
        search = stats.search_variables(data, size=2, beam=2, classifier=trees, jobs=jobs)
        searched = tasks()
        scan = stats.mass_scan(models, stats.Toys(500))
        sets = [(each.variables, each.merit) for stage in search.stages for each in stage]
        return sets, scan.observed, (searched > 4, tasks() >= 2)

    *here, used = work(1)
    assert used == (False, False)
    with dcsr.on_cluster(client):
        assert work(-1) == (*here, (True, True))


def test_generated_events_are_the_same_on_a_cluster(cli, client, tasks):
    pytest.importorskip("pythia8mc")
    command = ("generate", "hww", "--events", 20, "--mass", 150)
    for name, option in (("a", ("--jobs", 1)), ("b", ("--scheduler", client.scheduler.address))):
        outcome = cli(*command, *option, "--cache", name, "--out", f"{name}.parquet")
        assert outcome.status == 0, outcome.err
        assert (tasks() > 0) == (name == "b")
    assert pd.read_parquet("a.parquet").equals(pd.read_parquet("b.parquet"))
