"""What `dcsr evolve --runs` and `--grid` add to a run folder and to its report."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import stats
from dcsr import Formula, Runs
from dcsr.estimators.runs import best_of
from experiments.analyses.evolution import scores
from experiments.analyses.evolution.folder import CONVERGENCE_FILE, RUNS_FILE, RUNS_FOLDER
from experiments.analyses.evolution.loading import Loaded
from experiments.analyses.evolution.options import Task, grid_options
from experiments.analyses.evolution.summary import FRONT_HEADINGS, LOSS_LABELS
from experiments.evolution import plots
from experiments.report.page import Report
from experiments.samples.reading import Reading
from experiments.store import runs as run_files
from experiments.store.learned import save_reading
from experiments.store.output import write_bytes, write_json
from stats.base.estimates import Estimate
from stats.display import cell_text, with_error

_LISTED_FORMULAS = 10
# The colours of a figure tell no more lines apart.
_GROUPS_A_FIGURE = 6
Table = tuple[list[str], list[list[object]], str]


@dataclass
class Experiment:
    """`groups` has the runs of each setting."""

    groups: list[Runs]
    loaded: Loaded
    task: Task

    @cached_property
    def winner(self) -> tuple[Runs, Any]:
        """Other losses do not compare, and a formula without units is no rival of one with them."""

        def kind(runs: Runs) -> list[object]:
            return [runs.settings.get(name) for name in ("loss", "units")]

        return best_of([runs for runs in self.groups if kind(runs) == kind(self.groups[0])])

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row a run, with its score on the test events."""
        table = self._joined("table")
        found = {each: self._test_score(each)[1] for each in set(table["formula"])}
        tests = [found[formula] for formula in table["formula"]]
        return table.assign(test=[t.value for t in tests], test_error=[t.error for t in tests])

    def save(self, out: Path, reading: Reading) -> None:
        formulas, folder = self.table["formula"], out / RUNS_FOLDER
        names = [f"setting-{row.setting}-run-{row.run}.json" for row in self.table.itertuples()]
        # First, so that no formula ever lies there without the record of what it has seen.
        run_files.record_seen(folder, formulas)
        save_reading(reading, folder)
        for name, formula in zip(names, formulas, strict=True):
            write_json(folder / name, formula.to_dict())
        # A spreadsheet would run a formula's text that starts with a sign, so it gets the file.
        listed = self.table.assign(formula=[f"{RUNS_FOLDER}/{name}" for name in names])
        for name, table in ((RUNS_FILE, listed), (CONVERGENCE_FILE, self._joined("convergence"))):
            write_bytes(out / name, table.to_csv(index=False).encode())

    def tables(self) -> list[Table]:
        """For the terminal: the best setting's formulas, and how the settings compare."""
        return [self._frequencies(self.winner[0]), self._comparison()]

    def compose(self, report: Report) -> None:
        group, model = self.winner
        report.section("The runs")
        where = f" with {self._label(group)}" * (len(self.groups) > 1)
        report.text(
            f"{len(self.table)} independent runs trained and chose on the same events. The formula "
            f"above is that of run {model.repetition}{where}: the smallest that is as good as any "
            "on the validation events."
        )
        report.table(*self._comparison())
        for loss in dict.fromkeys(map(self._loss, self.groups)):
            alike = [runs for runs in self.groups if self._loss(runs) == loss]
            for first in range(0, len(alike), _GROUPS_A_FIGURE):
                shown = alike[first : first + _GROUPS_A_FIGURE]
                self._figures(report, {self._label(runs): runs for runs in shown}, loss)
        for runs in self.groups:
            if len(self.groups) > 1:
                report.section(f"With {self._label(runs)}")
            report.table(*self._frequencies(runs))
            columns = ["size", "run", "runs", *(n for n in FRONT_HEADINGS if n in runs.front)]
            headings = {"size": "Size", "run": "From run", "runs": "On fronts", **FRONT_HEADINGS}
            rows = runs.front[columns].itertuples(index=False)
            caption = "The merged front, with the number of runs whose front holds each formula."
            report.table([headings[name] for name in columns], rows, caption)
        report.results["settings"] = [grid_options(runs.settings) for runs in self.groups]
        parts = {"runs": self.table} | {n: self._joined(n) for n in ("front", "frequencies")}
        for name, table in parts.items():
            report.results[name] = table.assign(formula=table["formula"].map(str))

    def _figures(self, report: Report, groups: dict[str, Runs], loss: str | None) -> None:
        label = LOSS_LABELS[loss]
        caption = "The best training loss by generation: the median run, and the central 68%."
        with report.figure("convergence", caption) as ax:
            plots.plot_convergence(groups, label, ax)
        caption = "The merged front on training events. Dots are the formulas that the runs chose."
        with report.figure("merged-front", caption) as ax:
            plots.plot_merged_fronts(groups, label, ax)

    def _joined(self, part: str) -> pd.DataFrame:
        tables = {number: getattr(runs, part) for number, runs in enumerate(self.groups, 1)}
        return pd.concat(tables, names=["setting"]).reset_index(level=0).reset_index(drop=True)

    def _loss(self, runs: Runs) -> str | None:
        return getattr(runs.models[0], "loss", None)

    def _label(self, runs: Runs) -> str:
        options = [f"{name} {value}" for name, value in grid_options(runs.settings).items()]
        return ", ".join(options) or f"{len(runs.models)} runs"

    def _frequencies(self, runs: Runs) -> Table:
        found, total = runs.frequencies, len(runs.models)
        columns = [name for name in FRONT_HEADINGS if name in found]
        rows = [
            [f"{row['runs']} of {total}", row["size"], *(cell_text(row[n]) for n in columns)]
            for row in found[:_LISTED_FORMULAS].to_dict("records")
        ]
        caption = "How often each formula was chosen"
        caption += f" with {self._label(runs)}" * bool(runs.settings)
        caption += f" ({len(rows)} of {len(found)} formulas)" * (len(rows) < len(found))
        return ["Runs", "Size", *(FRONT_HEADINGS[name] for name in columns)], rows, caption

    def _comparison(self) -> Table:
        rows: list[list[object]] = []
        for runs, (number, own) in zip(self.groups, self.table.groupby("setting"), strict=True):
            best, tests = own[own["run"] == runs.best.repetition].iloc[0], own["test"]
            low, median, high = np.quantile(tests, [0.16, 0.5, 0.84], method="nearest")
            rows.append(
                [
                    f"{number}: {self._label(runs)}" if runs.settings else "All",
                    len(own),
                    f"{own['size'].median():g}",
                    cell_text(own["validation_loss"].median()),
                    cell_text(median),
                    f"{cell_text(low)} to {cell_text(high)}" if np.isfinite(median) else "–",
                    with_error(best["test"], best["test_error"]),
                ]
            )
        name, _ = self._test_score(self.winner[1].formula_)
        header = ["Setting", "Runs", "Median size", "Median validation loss"]
        header += ["Test: median run", "Test: central 68%", "Test: best run"]
        return header, rows, f"The runs, with the {name} on test events where a formula is finite"

    def _test_score(self, formula: Formula) -> tuple[str, Estimate]:
        """By the first setting's loss, so that all settings compare."""
        loaded, task, loss = self.loaded, self.task, self._loss(self.groups[0])
        rows = np.flatnonzero(loaded.is_test & ~(loaded.is_background & (loss is not None)))
        values = formula(loaded.table.iloc[rows])
        rows, values = rows[np.isfinite(values)], values[np.isfinite(values)]
        weight, event = loaded.weight[rows], loaded.event[rows]
        if loss is None:
            sides = ~loaded.is_background[rows], loaded.is_background[rows]
            if all(weight[side].sum() > 0 for side in sides):
                classes = [each[side] for each in (values, weight) for side in sides]
                groups = event[sides[0]], event[sides[1]]
                if task.metric != "sic":
                    return "AUC", stats.auc(*classes, groups=groups)
                curve = stats.sic_curve(*classes, groups=groups)
                return "maximum SIC", Estimate(curve.max_sic, curve.max_sic_error)
        elif weight.sum() > 0:
            target = loaded.table[task.target].to_numpy(float)[rows]
            if loss != "resolution":
                found = scores.regression_scores(loss, values, target, weight, event)
                return next(iter(found.items()))
            hypotheses = None if task.hypothesis is None else [task.hypothesis]
            # Too few events give no figure, which the summary of the best run explains.
            with suppress(ValueError):
                information = stats.mass_information(
                    values, target, weight, hypotheses=hypotheses, window=task.window
                )
                return "resolution × √N", information.resolution
        return "score", Estimate(np.nan, np.nan)
