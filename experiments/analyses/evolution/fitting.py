"""Running the search, once or many times, with its checkpoints and its progress display."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

import dcsr
from dcsr.estimators.runs import best_of
from experiments.analyses.evolution.display import progress_display
from experiments.analyses.evolution.folder import CHECKPOINT_FILE, CHECKPOINT_FOLDER
from experiments.analyses.evolution.grid import grid_of, grid_options
from experiments.analyses.evolution.loading import SearchEvents
from experiments.analyses.evolution.settings import EvolveSettings
from experiments.analyses.evolution.varied import Sides
from experiments.analyses.inputs import StageInputs
from experiments.store.runs import load_formula


@dataclass(frozen=True)
class Fitted:
    """The fitted estimator, and the warnings that its search gave.

    After an experiment, `groups` has the runs of each setting, and `model` is the best run, which
    is one of `best_group`.
    """

    model: Any
    notes: list[str]
    groups: list["dcsr.Runs"]
    best_group: "dcsr.Runs | None"

    @property
    def interrupted(self) -> bool:
        return bool(self.best_group.interrupted if self.best_group else self.model.interrupted_)


def estimator(settings: EvolveSettings, events: SearchEvents, inputs: StageInputs) -> Any:
    parameters = settings.parameters(inputs.seed, inputs.jobs)
    if settings.max_size is None:
        del parameters["max_size"]
    if "generations" in grid_of(settings):
        # The grid then sets the budget, so the default time does not apply.
        parameters["max_time"] = settings.time
    runs = settings.starting_runs
    parameters |= {
        "start": [load_formula(text) if text in runs else text for text in settings.start],
        "repetition": settings.repetition,
        "inputs": events.inputs,
        "vectors": events.vectors,
        "genuine": inputs.genuine,
        "name": inputs.name,
    }
    if settings.learns_coupling:
        parameters |= {"nominal": settings.nominal, "hypothesis": settings.hypothesis}
        return dcsr.OptimalObservable(reweighted=settings.reweighted or None, **parameters)
    parameters |= {"expected_events": settings.expected_events, **settings.guides()}
    if settings.wants_significance:
        # The search does without the test events, so the rest have to make up the yields.
        whole = float(events.weight[~events.is_background].sum())
        parameters |= {"loss": "significance", "expected_events": settings.expected_events or whole}
        parameters["fit_bins"] = settings.fit_bins
    if settings.target is None:
        mass = settings.decorrelate and str(settings.decorrelate)
        return dcsr.SymbolicClassifier(metric=settings.metric, decorrelate=mass, **parameters)
    return dcsr.SymbolicRegressor(
        loss=settings.loss,
        scales="auto" if settings.scales is None else settings.scales,
        keep_outliers=settings.keep_outliers,
        hypothesis=settings.hypothesis,
        window=settings.window,
        given=settings.given and str(settings.given),
        **parameters,
    )


def fit(
    model: Any,
    settings: EvolveSettings,
    events: SearchEvents,
    work: Path,
    on_start: Callable[[], None] = lambda: None,
) -> Fitted:
    """Fit the model, going on from any checkpoints in `work`.

    A single search calls `on_start` after its first generation, when its input has proved sound.
    """
    arguments, groups, best_group = _fit_arguments(settings, events), [], None
    with warnings.catch_warnings(record=True, action="always") as caught:
        if settings.is_experiment:
            groups = _fit_many(model, arguments, settings, work / CHECKPOINT_FOLDER)
            best_group, model = _best_run(groups)
        else:
            _fit_one(model, arguments, work / CHECKPOINT_FILE, on_start)
    notes = dict.fromkeys(str(each.message) for each in caught if each.category is UserWarning)
    fitted = Fitted(model, list(notes), groups, best_group)
    if fitted.interrupted and settings.in_study:
        # What was cut short must not be cached as finished.
        raise KeyboardInterrupt
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
    return fitted


def _fit_arguments(settings: EvolveSettings, nominal: SearchEvents) -> dict[str, Any]:
    events = nominal.varied or nominal
    # The estimators drop events of no weight, which spares a copy of the table without them.
    table, weight = events.table, np.where(events.is_test, 0, events.weight)
    is_signal, sides = ~events.is_background, Sides({})
    if nominal.varied:
        used = [*nominal.inputs, *map(str, filter(None, [settings.given]))]
        sides = nominal.varied.sides.acting_on(used, events.weight).times(
            np.where(events.is_test, 0.0, 1.0)
        )
    if settings.drop_missing == "training":
        # They would refuse the missing values of the test events, though.
        table, weight, is_signal = (each[~events.is_test] for each in (table, weight, is_signal))
        sides = sides[~events.is_test]
    if settings.is_discriminant:
        return {"X": table, "y": is_signal, "sample_weight": weight, "variations": sides.for_fit()}
    signal, background = is_signal, ~is_signal
    if not sides:
        # Slices need no copies. Only another sample's events can come after the background's.
        signal, background = slice(is_signal.sum()), slice(is_signal.sum(), None)  # type: ignore[assignment]
    target = None if settings.reweighted else table[settings.answers[0]][signal]
    arguments = {"X": table[signal], "y": target, "sample_weight": weight[signal]}
    if sides:
        arguments["variations"] = sides[signal].for_fit()
    if settings.background:
        arguments |= {"background": table[background], "background_weight": weight[background]}
    if settings.background and sides:
        arguments["background_variations"] = sides[background].for_fit()
    return arguments


def _fit_one(
    model: Any, arguments: dict[str, Any], checkpoint: Path, on_start: Callable[[], None]
) -> None:
    if checkpoint.exists():
        print(f"Resuming from {checkpoint}", file=sys.stderr)
    with progress_display() as show:

        def on_progress(progress: dcsr.Progress) -> None:
            if progress.generation == 1:
                on_start()
            show(progress)

        model.set_params(callback=on_progress, checkpoint=checkpoint, warm_start=True)
        model.fit(**arguments)


def _fit_many(
    model: Any, arguments: dict[str, Any], settings: EvolveSettings, checkpoints: Path
) -> list["dcsr.Runs"]:
    grid = grid_of(settings)
    total, finished = settings.runs * prod(map(len, grid.values())), count(1)

    def announce(fitted: Any) -> None:
        options = grid_options({name: getattr(fitted, name) for name in grid})
        run = ", ".join(f"{k} {v}" for k, v in ({"run": fitted.repetition} | options).items())
        loss = fitted.front_["validation_loss"][fitted.front_["chosen"]].item()
        line = f"{next(finished)} of {total}: {run}; validation loss {loss:.5g}: {fitted.formula_}"
        print(line, file=sys.stderr)

    advice = " Ctrl-C stops, and --resume goes on." * (not settings.in_study)
    print(f"Making {total} runs.{advice}", file=sys.stderr)
    return dcsr.scan(
        model,
        grid,
        runs=settings.runs,
        folder=checkpoints,
        resume=True,
        on_run=announce,
        **arguments,
    )


def _best_run(groups: list["dcsr.Runs"]) -> tuple["dcsr.Runs", Any]:
    """The best of the runs that have the first setting's loss and use of units.

    Other losses do not compare, and a formula without units is no rival of one with them.
    """

    def kind(runs: "dcsr.Runs") -> list[object]:
        return [runs.settings.get(name) for name in ("loss", "units")]

    return best_of([runs for runs in groups if kind(runs) == kind(groups[0])])
