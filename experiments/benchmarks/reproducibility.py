"""Whether one seed gives one front: serially, on workers, on Dask, and after kills."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

import dcsr
from dcsr.extras import require_extra
from dcsr.search.checkpoint import Checkpoint
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.samples import HWW
from observables import find_vectors

_SEEDS = 3
# Workers take seconds to start, and a fast search would be over before they had any share in it.
_WAITING_SECONDS = 1.5


def measure(setup: Setup) -> Iterator[Measurement]:
    require_extra("dask", "this benchmark", "distributed")
    seeds = range(1 if setup.quick else _SEEDS)
    serial = [fit(setup.quick, seed, n_jobs=1) for seed in seeds]

    def compared(name: str, way: Callable[[int], tuple[Any, str]]) -> Measurement:
        models, notes = zip(*map(way, seeds), strict=True)
        same = sum(map(_is_same, models, serial))
        name = f"Seeds with the serial formula, front and history, {name}"
        return Measurement(name, same, at_least=len(seeds), note="; ".join(notes))

    yield compared("on two cores", lambda seed: _spread(setup.quick, seed, workers=1))
    with local_cluster() as client, dcsr.on_cluster(client):
        yield compared("on Dask", lambda seed: _spread(setup.quick, seed, workers=2))
        yield compared(
            "on Dask with a worker killed", lambda seed: _spread(setup.quick, seed, 2, client)
        )
    yield compared("after kill -9 and resume", lambda seed: _killed(setup.quick, seed))


@contextmanager
def local_cluster(processes: bool = True) -> Iterator[Any]:
    """A client of two workers, which only this machine can reach."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=processes,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs="CRITICAL",
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def fit(quick: bool, seed: int, **options: Any) -> Any:
    events = pd.read_parquet(HWW).astype(float)[: 1000 if quick else None]
    model = dcsr.SymbolicRegressor(
        loss="relative",
        vectors=find_vectors(events.columns),
        generations=_generations(quick),
        population_size=32 if quick else 256,
        random_state=seed,
        **options,
    )
    return model.fit(events, events["m_h"])


def fit_until_killed(quick: bool, seed: int, checkpoint: str) -> None:
    """Fit, and signal a few generations after a checkpoint that the process may be killed."""

    def wait(progress: dcsr.Progress) -> None:
        if progress.generation == _generations(quick) // 2:
            time.sleep(2)
        if progress.generation == _generations(quick) // 2 + 4:
            print("now", flush=True)
            sys.stdin.read()

    fit(quick, seed, n_jobs=1 if quick else 2, checkpoint=checkpoint, callback=wait)


def _generations(quick: bool) -> int:
    return 40 if quick else 100


def _is_same(model: Any, serial: Any) -> bool:
    course = ["generation", "candidates", "best_loss"]
    return model.front_.equals(serial.front_) and model.history_[course].equals(
        serial.history_[course]
    )


def _spread(quick: bool, seed: int, workers: int, victim_of: Any = None) -> tuple[Any, str]:
    """With a client as `victim_of`, one of its workers is killed after five shared generations."""
    shared: list[int] = []

    def watch(progress: dcsr.Progress) -> None:
        if progress.workers < workers:
            time.sleep(_WAITING_SECONDS * (not shared))
            return
        shared.append(progress.generation)
        if victim_of and len(shared) == 5:
            import psutil

            psutil.Process(victim_of.cluster.workers[0].pid).kill()

    model = fit(quick, seed, n_jobs=2, callback=watch)
    if len(shared) < 5 or shared[4] == model.generations_:
        raise ChildProcessError("the workers did not start in time; use an idle machine")
    if victim_of:
        return model, f"killed in generation {shared[4] + 1}"
    return model, f"{len(shared)} of {model.generations_} generations in other processes"


def _killed(quick: bool, seed: int) -> tuple[Any, str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "checkpoint.json.gz")
        call = f"fit_until_killed({quick}, {seed}, {str(path)!r})"
        command = [sys.executable, "-c", f"from {__name__} import fit_until_killed; {call}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            process.stdout.readline()
            process.kill()
        saved = Checkpoint.load(path).searches[0]["generation"]
        model = fit(quick, seed, n_jobs=1, checkpoint=path, warm_start=True)
    return model, f"resumed from generation {saved}"
