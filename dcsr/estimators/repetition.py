"""Experiments of many independent runs, with one setting or a grid of them."""

import os
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from math import prod
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.base import clone

from dcsr.estimators.base import seed_of
from dcsr.estimators.classifier import SymbolicClassifier
from dcsr.estimators.optimal import OptimalObservable
from dcsr.estimators.regressor import SymbolicRegressor
from dcsr.estimators.runs import Runs
from dcsr.estimators.several import classes_of, targets_of
from dcsr.parallel.cluster import active_cluster
from dcsr.parallel.pools import serve_only_this_parent
from dcsr.search import checkpoint
from dcsr.search.running import load_kernels
from dcsr.tables.arrays import Table
from dcsr.tables.files import locked, write_bytes

MAX_RUNS = 10_000
CHECKPOINTS = "setting-*-run-*.json.gz"
_PROBE_EVENTS = 256
_OWN_PARAMETERS = ("random_state", "repetition", "checkpoint", "warm_start", "n_jobs")


class _Run(NamedTuple):
    point: int
    model: Any
    path: Path | None


def repeat(
    model: Any,
    X: Table,
    y: Any,
    *,
    runs: int,
    folder: str | os.PathLike[str] | None = None,
    resume: bool = False,
    on_run: Callable[[Any], object] | None = None,
    **fit_parameters: Any,
) -> Runs:
    """Fit independent copies of an estimator of one formula, `model.n_jobs` at a time.

    Parameters
    ----------
    runs
        How many. Run n is the fit that the model gives alone with `repetition=n`.
    folder
        Where each run keeps its checkpoint.
    resume
        Go on from the checkpoints in that folder. The runs and their budgets may be raised.
    on_run
        Called with each fitted copy as it is finished.
    fit_parameters
        Further arguments of `fit`, such as `sample_weight`.
    """
    options: dict[str, Any] = {"runs": runs, "folder": folder, "resume": resume, "on_run": on_run}
    return scan(model, {}, X, y, **options, **fit_parameters)[0]


def scan(
    model: Any,
    grid: Mapping[str, Sequence[Any]],
    X: Table,
    y: Any,
    *,
    runs: int = 1,
    folder: str | os.PathLike[str] | None = None,
    resume: bool = False,
    on_run: Callable[[Any], object] | None = None,
    **fit_parameters: Any,
) -> list[Runs]:
    """`repeat` for each combination of the values in `grid`, such as `{"max_size": [20, 40]}`.

    The last parameter varies fastest. After Ctrl-C, the result holds the finished runs.
    """
    points = _grid_points(model, grid, runs)
    is_classifier = isinstance(model, SymbolicClassifier) and y is not None
    if len(classes_of(y)[0]) > 2 if is_classifier else targets_of(y) is not None:
        raise ValueError("runs compare single formulas, so y must be one target, or two classes")
    with nullcontext() if folder is None else locked(folder, is_folder=True):
        planned = _planned(model, points, runs, None if folder is None else Path(folder), resume)
        fitted: list[list[Any]] = [[] for _ in points]
        shared: dict[Any, Any] = {}
        results = _fitted(planned, model.n_jobs, (X, y, fit_parameters))
        try:
            for run in results:
                _share_events(run.model, shared)
                fitted[run.point].append(run.model)
                if on_run:
                    on_run(run.model)
        except KeyboardInterrupt:
            if not any(fitted):
                raise
        finally:
            results.close()
    if is_interrupted := (done := sum(map(len, fitted))) < len(planned):
        warnings.warn(f"interrupted after {done} of {len(planned)} runs", stacklevel=2)
    table = next(filter(None, fitted))[0]._table(X, reset=False)
    probe = table.iloc[np.random.default_rng(0).permutation(len(table))[:_PROBE_EVENTS]]
    return [
        Runs(sorted(models, key=lambda each: each.repetition), point, is_interrupted, probe)
        for models, point in zip(fitted, points, strict=True)
        if models
    ]


def _share_events(model: Any, shared: dict[Any, Any]) -> None:
    """All runs learn from the same events, so one copy of their record is enough."""
    calibration = [model.calibration_] if hasattr(model, "calibration_") else []
    for formula in (*model.front_["formula"], *calibration):
        if events := formula.training_events:
            values = {name: shared.setdefault(name, it) for name, it in events.values.items()}
            identity = shared.setdefault(None, events.identity)
            formula.learned_from(replace(events, values=values, identity=identity))


def _grid_points(model: Any, grid: Mapping[str, Sequence[Any]], runs: int) -> list[dict[str, Any]]:
    """Every combination of the grid's values, checked."""
    if not isinstance(model, SymbolicRegressor | SymbolicClassifier | OptimalObservable):
        kind = type(model).__name__
        raise ValueError(
            "runs need an OptimalObservable, a SymbolicRegressor or a SymbolicClassifier, "
            f"not a {kind}"
        )
    if model.checkpoint is not None:
        raise ValueError("each run needs its own checkpoint; give a folder instead")
    if not isinstance(runs, Integral) or runs < 1:
        raise ValueError(f"runs must be a whole number of at least 1, not {runs!r}")
    for name, values in grid.items():
        if name not in model.get_params() or name in _OWN_PARAMETERS:
            raise ValueError(f"a grid cannot vary {name!r}")
        if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
            raise ValueError(f"the grid needs a list of values for {name!r}, not {values!r}")
    if (total := runs * prod(map(len, grid.values()))) > MAX_RUNS:
        raise ValueError(f"an experiment may have {MAX_RUNS:,} runs, and this one has {total:,}")
    points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    for point in points:
        clone(model).set_params(**point)._check_parameters()
    return points


def _planned(
    model: Any, points: list[dict[str, Any]], runs: int, folder: Path | None, resume: bool
) -> list[_Run]:
    """The settings take turns, so that all have some runs early on."""
    if resume and folder is None:
        raise ValueError("resume needs the folder of the checkpoints")
    saved = min(folder.glob(CHECKPOINTS), default=None) if folder else None
    if saved and not resume:
        raise FileExistsError(f"{folder} holds checkpoints; pass resume=True to go on from them")
    seed = seed_of(model.random_state)
    if saved and not isinstance(model.random_state, Integral):
        seed = checkpoint.Checkpoint.load(saved).identity.seed
    variants = [clone(model).set_params(**each, random_state=seed) for each in points]
    return [
        _Run(
            point,
            clone(variant).set_params(repetition=number),
            folder and folder / f"setting-{point + 1}-run-{number}.json.gz",
        )
        for number, (point, variant) in product(range(1, runs + 1), enumerate(variants))
    ]


def _fitted(planned: list[_Run], n_jobs: int | None, data: Any) -> Generator[_Run, None, None]:
    jobs = effective_n_jobs(n_jobs)
    # A cluster's workers may not see this machine's files, so their checkpoints travel.
    is_remote = jobs > 1 and active_cluster() is not None
    if not is_remote:
        # Or else every worker would compile them.
        load_kernels()
    resumed = [run for run in planned if run.path and run.path.exists()]
    # These come first, so that other data or settings are refused before anything is written.
    for batch in filter(None, (resumed, [r for r in planned if not (r.path and r.path.exists())])):
        cores = 1 if is_remote else max(jobs // len(batch), 1)
        parallel = Parallel(
            jobs if is_remote else min(jobs, len(batch)),
            return_as="generator_unordered",
            batch_size=1,
            initializer=serve_only_this_parent,
        )
        results = parallel(delayed(_fit)(run, *data) for run in _readied(batch, cores, is_remote))
        try:
            for run, notices in results:
                if is_remote and run.path:
                    write_bytes(run.path, run.model._reached, overwrite=True)
                for notice in notices:
                    warnings.warn(notice, stacklevel=3)
                run.model.set_params(checkpoint=None, warm_start=False, n_jobs=n_jobs)
                yield run
        finally:
            # It would warn of cancelled tasks on top of whatever stopped the experiment.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                results.close()


def _readied(batch: list[_Run], cores: int, is_remote: bool) -> Iterator[_Run]:
    for run in batch:
        run.model.set_params(warm_start=True, n_jobs=cores)
        if not is_remote:
            run.model.checkpoint = run.path and run.path.absolute()
        elif run.path and run.path.exists():
            run.model._reached = run.path.read_bytes()
        yield run


def _fit(run: _Run, X: Table, y: Any, parameters: dict[str, Any]) -> tuple[_Run, list[str]]:
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as notices:
        run.model.fit(X, y, **parameters)
    if run.model.interrupted_:
        raise KeyboardInterrupt
    return run, [str(each.message) for each in notices if each.category is UserWarning]
