"""`dcsr evolve`, from files to its folder."""

import shlex
import sys
import warnings
from contextlib import nullcontext
from itertools import count
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

import dcsr
from dcsr.tables.stored import formats
from experiments.analyses.evolution import folder
from experiments.analyses.evolution.display import progress_display, say_forbidden, text_table
from experiments.analyses.evolution.loading import Loaded, load
from experiments.analyses.evolution.options import Ingredients, Repeats, Search, Task, grid_options
from experiments.samples.reading import Reading
from experiments.samples.roles import add_roles, say_roles
from experiments.store import runs
from experiments.store.learned import save_reading
from experiments.store.migrations.split import released_settings
from experiments.store.output import write_bytes, write_json
from experiments.store.run_folder import RunFolder


def run_evolution(
    files: list[str],
    out: Path,
    overwrite: bool,
    task: Task,
    ingredients: Ingredients,
    search: Search,
    reading: Reading,
    repeats: Repeats | None = None,
    resume: bool = False,
) -> Any:
    """Returns the fitted estimator; of an experiment, the best."""
    repeats = repeats or Repeats()
    grid = repeats.parameters(task)
    if repeats.is_experiment and search.repetition != 1:
        raise ValueError("--repetition makes one run alone; drop --runs and --grid")
    with folder.held(out, overwrite, resume, repeats.is_experiment) as held:
        if resume:
            folder.require_every_run(out, prod(map(len, grid.values())), repeats.runs)
        options = task, ingredients, search, reading, repeats
        return _evolve(files, held, *options, overwrite=overwrite, resume=resume)


def _evolve(
    files: list[str],
    held: RunFolder,
    task: Task,
    ingredients: Ingredients,
    search: Search,
    reading: Reading,
    repeats: Repeats,
    *,
    overwrite: bool,
    resume: bool,
) -> Any:
    out, grid = held.path, repeats.parameters(task)
    released = released_settings(out) if resume else None
    loaded = load(files, task, ingredients, reading, search.seed, released)
    if task.name in loaded.table:
        raise ValueError(f"the events already have a column {task.name!r}; choose another --name")
    if "units" in grid and not loaded.has_units:
        raise ValueError("--grid units needs inputs with units, and no --no-units")
    _say_inputs(loaded)
    parameters = ingredients.parameters() | search.parameters(grid) | {"genuine": reading.genuine}
    model = _estimator(task, loaded, parameters)
    settings = {
        "files": files,
        **vars(task),
        **vars(ingredients),
        **vars(search),
        "time": model.max_time,
        **vars(repeats),
        "reading": vars(reading),
    }
    record = formats.RUN.header | {
        "settings": settings,
        "seed": search.seed,
        "inputs": {name: loaded.table.attrs["units"].get(name) for name in loaded.inputs},
        "vectors": loaded.vectors,
        "left_out": {
            name: role.reason
            for name, role in loaded.roles.items()
            if role.kind not in ("input", "target")
        },
        **({formats.SPLIT_KEY: formats.BY_VALUES} if released else {}),
    }

    groups, events = [], _events(loaded, task)
    with (
        folder.starting_afresh(held) if overwrite else nullcontext(),
        warnings.catch_warnings(record=True, action="always") as notices,
    ):
        if repeats.is_experiment:
            groups = _fit_many(model, events, out, grid, repeats.runs)
        else:
            _fit_one(model, events, out, record)
    remarks = list(
        dict.fromkeys(str(each.message) for each in notices if each.category is UserWarning)
    )
    is_partial = resume and groups and groups[0].interrupted
    if is_partial and sum(len(each.models) for each in groups) < len(folder.reported_runs(out)):
        print(f"{out} keeps its earlier results, which have more runs.", file=sys.stderr)
        raise KeyboardInterrupt
    held.remove_earlier()
    return _write_results(held, model, groups, loaded, task, reading, record, remarks)


def _fit_one(model: Any, events: dict[str, Any], out: Path, record: dict[str, Any]) -> None:
    path = out / folder.CHECKPOINT_FILE
    if path.exists():
        print(f"Resuming from {path}", file=sys.stderr)
    with progress_display() as show:

        def on_progress(progress: dcsr.Progress) -> None:
            # The input is sound by now, so the folder can say what is running in it.
            if progress.generation == 1 and not (out / runs.SETTINGS_FILE).exists():
                write_json(out / runs.SETTINGS_FILE, record)
            show(progress)

        model.set_params(callback=on_progress, checkpoint=path, warm_start=True).fit(**events)
    model.set_params(callback=None, checkpoint=None, warm_start=False)


def _fit_many(
    model: Any, events: dict[str, Any], out: Path, grid: dict[str, list[Any]], each: int
) -> list["dcsr.Runs"]:
    total, finished = each * prod(map(len, grid.values())), count(1)

    def announce(fitted: Any) -> None:
        options = grid_options({name: getattr(fitted, name) for name in grid})
        run = ", ".join(f"{k} {v}" for k, v in ({"run": fitted.repetition} | options).items())
        loss = fitted.front_["validation_loss"][fitted.front_["chosen"]].item()
        line = f"{next(finished)} of {total}: {run}; validation loss {loss:.5g}: {fitted.formula_}"
        print(line, file=sys.stderr)

    print(f"Making {total} runs. Ctrl-C stops, and --resume goes on.", file=sys.stderr)
    kept = out / folder.CHECKPOINT_FOLDER
    return dcsr.scan(model, grid, runs=each, folder=kept, resume=True, on_run=announce, **events)


def _write_results(
    held: RunFolder,
    model: Any,
    groups: list["dcsr.Runs"],
    loaded: Loaded,
    task: Task,
    reading: Reading,
    record: dict[str, Any],
    remarks: list[str],
) -> Any:
    # Imported last, so that the search need not wait for matplotlib.
    from experiments.analyses.evolution.experiment import Experiment
    from experiments.analyses.evolution.summary import Summary
    from experiments.report.page import Report, versions

    out = held.path
    experiment = Experiment(groups, loaded, task) if groups else None
    group, model = experiment.winner if experiment else (None, model)
    runs.save_results(out, model, merged=group and group.front)
    save_reading(reading, out)
    write_bytes(out / "history.csv", model.history_.to_csv(index=False).encode())
    ending = {
        "generations": model.generations_,
        "repetition": model.repetition,
        "interrupted": (group and group.interrupted) or model.interrupted_,
        "versions": versions(),
    }
    write_json(out / runs.SETTINGS_FILE, record | ending)
    _say_formula(model, remarks)

    report = Report(f"Evolution of {task.name}", kind="evolve", settings=record["settings"])
    for remark in remarks:
        report.warning(f"{remark[0].upper()}{remark[1:]}.")
    summary = Summary(report, model, loaded, task)
    summary.compose()
    add_roles(report, loaded.roles)
    tables: list[Any] = [summary.table()] if summary.scores else []
    if summary.sculpting and summary.sculpting.table()[1]:
        tables.append(summary.sculpting.table())
    if experiment and group:
        experiment.save(out, reading)
        experiment.compose(report)
        tables += experiment.tables()
        summary.compose_search("The best run", _options_of(model.repetition, group.settings))
    else:
        summary.compose_search("The search", "")
    for table in tables:
        Console(width=None if sys.stdout.isatty() else 200).print(text_table(*table), "")
    for finding in summary.sculpting.findings() if summary.sculpting else ():
        print(finding)
    print(f"Wrote {out / runs.FORMULA_FILE} and {report.write(out, held.is_foreign)}")
    return model


def _options_of(repetition: int, settings: dict[str, Any]) -> str:
    """The options that make one of an experiment's runs alone, but for its budget."""
    words = ["--repetition", repetition]
    for name, value in grid_options(settings).items():
        if name == "units":
            words += ["--no-units"] * (value == "off")
        elif name not in ("time", "generations"):
            words += [f"--{name}", value]
    return f"{shlex.join(map(str, words))} "


def _estimator(task: Task, loaded: Loaded, parameters: dict[str, Any]) -> Any:
    parameters |= {"inputs": loaded.inputs, "vectors": loaded.vectors, "name": task.name}
    if task.target is None:
        return dcsr.SymbolicClassifier(
            metric=task.metric or "auc", decorrelate=task.decorrelate, **parameters
        )
    options = {name: getattr(task, name) for name in ("hypothesis", "window", "given")}
    return dcsr.SymbolicRegressor(loss=task.loss or "squared", **options, **parameters)


def _events(loaded: Loaded, task: Task) -> dict[str, Any]:
    """The arguments of `fit`."""
    # The estimators drop events of no weight, which spares a copy of the table without them.
    table, weight = loaded.table, np.where(loaded.is_test, 0, loaded.weight)
    if task.target is None:
        return {"X": table, "y": ~loaded.is_background, "sample_weight": weight}
    first_background = np.count_nonzero(~loaded.is_background)
    signal, others = slice(first_background), slice(first_background, None)
    events = {"X": table[signal], "y": table[task.target][signal], "sample_weight": weight[signal]}
    if task.background:
        events |= {"background": table[others], "background_weight": weight[others]}
    return events


def _say_inputs(loaded: Loaded) -> None:
    say_roles(loaded.roles)
    lines = []
    if not loaded.has_units:
        lines.append("There are no units, so this is ordinary symbolic regression.")
    if loaded.vectors:
        lines.append(f"Vectors, searched through their invariants: {', '.join(loaded.vectors)}")
    if loaded.incomplete_events:
        lines.append(f"Left out (missing values): {loaded.incomplete_events:,} events")
    for line in lines:
        print(line, file=sys.stderr)


def _say_formula(model: Any, remarks: list[str]) -> None:
    for remark in remarks:
        print(f"Note: {remark}", file=sys.stderr)
    say_forbidden(model.forbidden_)
    formula = model.formula_
    unit = "" if formula.unit in ("", "dimensionless") else f"  [{formula.unit}]"
    print(f"\n{formula.name} = {formula}{unit}")
    for name, definition in formula.definitions.items():
        print(f"  where {name} = {definition}")
    print()
