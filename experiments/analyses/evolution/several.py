"""The folder and report of a run with several targets or classes, each of which has a run too."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dcsr import Formula
from dcsr.estimators.several import MOST_SEARCHES, probabilities
from dcsr.tables.display import TextTable
from dcsr.tables.stored import formats
from dcsr.tables.syntax import quoted
from experiments.analyses.evolution.analysis import Evolved
from experiments.analyses.evolution.loading import SearchEvents
from experiments.analyses.selection import sections
from experiments.report.page import Report
from experiments.samples.reading import Reading, open_events
from experiments.store.output import write_json
from experiments.store.runs import FORMULA_FILE, PARTS_FILE, record_seen
from stats.base.estimates import Estimate, weighted_mean


@dataclass(frozen=True)
class Part:
    """One target or class, with its folder's name and the result of its search."""

    key: str
    folder: str
    result: Evolved


def folder_names(keys: Sequence[str]) -> dict[str, str]:
    """A name for each that any file system takes, and that nothing else in the folder has."""
    if not 2 <= len(keys) <= MOST_SEARCHES:
        raise ValueError(
            f"there may be from 2 to {MOST_SEARCHES} targets or classes, not {len(keys)}"
        )
    taken, names = {"figures", "runs", "checkpoints"}, dict[str, str]()
    for key in keys:
        if key in names:
            raise ValueError(f"{key!r} is given twice")
        name = re.sub(r"\W+", "_", re.sub(r"^-", "minus_", key), flags=re.ASCII)[:40] or "_"
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        names[key] = name
    return names


def class_conditions(files: Sequence[str], label: str, reading: Reading) -> dict[str, str]:
    """The condition that picks the rows of each value of a column, after any cuts."""
    values: set[object] = set()
    for chunk in open_events(files, reading).chunks([label]):
        if (column := chunk.iloc[:, 0]).isna().any():
            raise ValueError(f"the label {label!r} is missing in some events; cut those away")
        values.update(column.unique().tolist())
        if len(values) > MOST_SEARCHES:
            raise ValueError(f"the label {label!r} has over {MOST_SEARCHES} different values")
    conditions = {}
    for value in sorted(values):  # type: ignore[type-var]
        if isinstance(value, str):
            conditions[value] = "'" + value.replace("'", "''") + "'"
        elif float(value).is_integer():  # type: ignore[arg-type]
            conditions[f"{value:.0f}"] = f"{value:.0f}"
        else:
            raise ValueError(f"the label {label!r} must hold text or whole numbers, not {value}")
    return {name: f"{quoted(label)} == {text}" for name, text in conditions.items()}


def finish_targets(parts: Sequence[Part], out: Path, report: Report) -> list[str | TextTable]:
    """Write the list of the formulas, and return what the command prints."""
    formats.PARTS.save(
        out / PARTS_FILE, {"formulas": [f"{it.folder}/{FORMULA_FILE}" for it in parts]}
    )
    return _formulas(parts, "Target", report)


def finish_classes(
    parts: Sequence[Part], events: SearchEvents, name: str, out: Path, report: Report
) -> list[str | TextTable]:
    """Write each class's probability as a formula, and score those on the test events."""
    log_odds = {it.folder: it.result.calibration for it in parts if it.result.calibration}
    chances = probabilities(log_odds, f"{name}_p")
    files = {f"probability-{folder}.json": formula for folder, formula in chances.items()}
    record_seen(out, chances.values(), events.table[~events.is_test])
    for file, formula in files.items():
        write_json(out / file, formula.to_dict())
    formats.PARTS.save(out / PARTS_FILE, {"formulas": list(files)})
    printed = _formulas(parts, "Class", report)
    report.text("Each formula separates its class from all the others.")
    if events.is_test.any():
        report.section("On test events")
        table = _confusion([it.key for it in parts], chances.values(), events, report)
        report.add(table)
        printed += ["", table]
    return printed


def _formulas(parts: Sequence[Part], heading: str, report: Report) -> list[str | TextTable]:
    report.section("Formulas")
    sections.formulas(report, [it.result.formula for it in parts])
    scores = [it.result.scores.rows.get(it.result.formula.name, {}) for it in parts]
    titles = list(scores[0])[:1]
    table = TextTable(
        [heading, "Folder", *(it[0].upper() + it[1:] for it in titles), "Formula"],
        (
            [it.key, it.folder, *map(own.get, titles), str(it.result.formula)]
            for it, own in zip(parts, scores, strict=True)
        ),
        "Each folder is a whole run, with its own report",
    )
    report.add(table)
    report.results["parts"] = {
        it.key: {"folder": it.folder, "formula": it.result.formula.to_dict(), "test": own}
        for it, own in zip(parts, scores, strict=True)
    }
    return ["", table]


def _confusion(
    keys: Sequence[str], chances: Iterable[Formula], events: SearchEvents, report: Report
) -> TextTable:
    """The share of each class's weight that is given to each class, as the likeliest."""
    test = events.is_test
    values = np.array([formula(events.table[test]) for formula in chances])
    # An event without a value is given to no class.
    given = np.where(np.isfinite(values).all(axis=0), values.argmax(axis=0), -1)
    truth, weight, event = np.asarray(events.sample)[test], events.weight[test], events.event[test]
    shares: dict[str, Mapping[str, Estimate]] = {
        key: {
            other: weighted_mean(1.0 * (given[own] == place), weight[own], event[own])
            for place, other in enumerate(keys)
        }
        for key in keys
        if weight[own := truth == key].sum() > 0
    }
    report.results["confusion"] = shares
    return TextTable(
        ["True class", *(f"Taken for {key}" for key in keys)],
        ([key, *row.values()] for key, row in shares.items()),
        f"Shares of {np.count_nonzero(test):,} events that no search saw",
    )
