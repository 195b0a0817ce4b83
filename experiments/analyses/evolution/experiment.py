"""The results of many runs, and what they add to a run folder and to a report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcsr import Formula, Runs
from dcsr.tables.display import TextTable, cell_text
from dcsr.tables.training_events import Split
from experiments.analyses.evolution.coupling import CouplingScorer
from experiments.analyses.evolution.display import FRONT_HEADINGS, loss_label
from experiments.analyses.evolution.fitting import Fitted
from experiments.analyses.evolution.folder import CONVERGENCE_FILE, RUNS_FILE, RUNS_FOLDER
from experiments.analyses.evolution.grid import grid_options
from experiments.analyses.evolution.scores import Scorer
from experiments.evolution import plots
from experiments.report.page import Report
from experiments.samples.reading import Reading
from experiments.store.learned import save_reading
from experiments.store.output import write_bytes, write_json
from experiments.store.runs import record_seen
from stats.base.estimates import Estimate

_LISTED_FORMULAS = 10
# The colours of a figure tell no more lines apart.
_GROUPS_PER_FIGURE = 6


@dataclass(frozen=True)
class RunGroup:
    """The runs of one setting. These are the tables of `dcsr.Runs`, which can be cached."""

    options: dict[str, Any]
    loss: str | None
    best_run: int
    best_formula: Formula
    table: pd.DataFrame
    front: pd.DataFrame
    frequencies: pd.DataFrame
    losses: pd.DataFrame
    convergence: pd.DataFrame

    @classmethod
    def of(cls, runs: Runs, table: pd.DataFrame) -> "RunGroup":
        """`table` takes the place of `runs.table`, so that it can hold scores too."""
        best, options = runs.best, grid_options(runs.settings)
        tables = table, runs.front, runs.frequencies, runs.losses, runs.convergence
        return cls(options, getattr(best, "loss", None), best.repetition, best.formula_, *tables)

    @property
    def label(self) -> str:
        options = [f"{name} {value}" for name, value in self.options.items()]
        return ", ".join(options) or f"{len(self.table)} runs"

    def frequency_table(self) -> TextTable:
        found = self.frequencies
        columns = [name for name in FRONT_HEADINGS if name in found]
        rows = [
            [f"{row['runs']} of {len(self.table)}", row["size"], *map(row.get, columns)]
            for row in found[:_LISTED_FORMULAS].to_dict("records")
        ]
        caption = "How often each formula was chosen"
        caption += f" with {self.label}" * bool(self.options)
        caption += f" ({len(rows)} of {len(found)} formulas)" * (len(rows) < len(found))
        return TextTable(["Runs", "Size", *map(FRONT_HEADINGS.__getitem__, columns)], rows, caption)


@dataclass(frozen=True)
class Experiment:
    """`groups[best]` holds the best run, and `score` is the title of every run's test score."""

    groups: list[RunGroup]
    best: int
    score: str

    @classmethod
    def of(cls, fitted: Fitted, scorer: Scorer | CouplingScorer) -> "Experiment":
        # Every run is scored by the first setting's loss, so that all settings compare.
        loss = getattr(fitted.groups[0].best, "loss", None)
        formulas = {formula for runs in fitted.groups for formula in runs.table["formula"]}
        scores = {formula: scorer.main_score(formula, loss) for formula in formulas}
        groups = []
        for runs in fitted.groups:
            tests = [scores[formula][1] for formula in runs.table["formula"]]
            table = runs.table.assign(
                test=[it.value for it in tests], test_error=[it.error for it in tests]
            )
            table = table.drop(columns="seconds") if scorer.settings.in_study else table
            groups.append(RunGroup.of(runs, table))
        best = next(at for at, runs in enumerate(fitted.groups) if runs is fitted.best_group)
        return cls(groups, best, scores[fitted.model.formula_][0])

    def save(self, out: Path, reading: Reading, seen: pd.DataFrame | None, split: Split) -> None:
        table, folder = self._joined("table"), out / RUNS_FOLDER
        names = [f"setting-{row.setting}-run-{row.run}.json" for row in table.itertuples()]
        # First, so that no formula ever lies there without the record of what it has seen.
        record_seen(folder, table["formula"], seen, split)
        save_reading(reading, folder)
        for name, formula in zip(names, table["formula"], strict=True):
            write_json(folder / name, formula.to_dict())
        # A spreadsheet would run a formula's text that starts with a sign, so it gets the file.
        listed = table.assign(formula=[f"{RUNS_FOLDER}/{name}" for name in names])
        for name, table in ((RUNS_FILE, listed), (CONVERGENCE_FILE, self._joined("convergence"))):
            write_bytes(out / name, table.to_csv(index=False).encode())

    def results(self) -> dict[str, Any]:
        """The part of results.json."""
        parts = {"runs": "table", "front": "front", "frequencies": "frequencies"}
        tables = {name: self._joined(part) for name, part in parts.items()}
        return {"settings": [group.options for group in self.groups], **tables}

    def comparison(self) -> TextTable:
        rows = []
        for number, group in enumerate(self.groups, 1):
            table = group.table
            best = table[table["run"] == group.best_run].iloc[0]
            low, median, high = np.quantile(table["test"], [0.16, 0.5, 0.84], method="nearest")
            rows.append(
                [
                    f"{number}: {group.label}" if group.options else "All",
                    len(table),
                    f"{table['size'].median():g}",
                    table["validation_loss"].median(),
                    median,
                    f"{cell_text(low)} to {cell_text(high)}" if np.isfinite(median) else None,
                    Estimate(best["test"], best["test_error"]),
                ]
            )
        header = ["Setting", "Runs", "Median size", "Median validation loss"]
        header += ["Test: median run", "Test: central 68%", "Test: best run"]
        caption = f"The runs, with the {self.score} on test events where a formula is finite"
        return TextTable(header, rows, caption)

    def show(self, report: Report, best_run: int) -> None:
        report.section("The runs")
        where = f" with {self.groups[self.best].label}" * (len(self.groups) > 1)
        report.text(
            f"{sum(len(it.table) for it in self.groups)} independent runs trained and chose on the "
            f"same events. The formula above is that of run {best_run}{where}: the smallest that "
            "is as good as any on the validation events."
        )
        report.add(self.comparison())
        for loss in dict.fromkeys(group.loss for group in self.groups):
            alike = [group for group in self.groups if group.loss == loss]
            for first in range(0, len(alike), _GROUPS_PER_FIGURE):
                shown = alike[first : first + _GROUPS_PER_FIGURE]
                label = loss_label(loss, alike[0].front)
                _show_figures(report, {group.label: group for group in shown}, label)
        for group in self.groups:
            if len(self.groups) > 1:
                report.section(f"With {group.label}")
            report.add(group.frequency_table())
            headings = {"size": "Size", "run": "From run", "runs": "On fronts", **FRONT_HEADINGS}
            columns = [name for name in headings if name in group.front]
            rows = group.front[columns].itertuples(index=False)
            caption = "The merged front, with the number of runs whose front holds each formula."
            report.table([headings[name] for name in columns], rows, caption)

    def _joined(self, part: str) -> pd.DataFrame:
        tables = {number: getattr(group, part) for number, group in enumerate(self.groups, 1)}
        return pd.concat(tables, names=["setting"]).reset_index(level=0).reset_index(drop=True)


def _show_figures(report: Report, groups: dict[str, RunGroup], label: str) -> None:
    caption = "The best training loss by generation: the median run, and the central 68%."
    with report.figure("convergence", caption) as ax:
        plots.plot_convergence(groups, label, ax)
    caption = "The merged front on training events. Dots are the formulas that the runs chose."
    with report.figure("merged-front", caption) as ax:
        plots.plot_merged_fronts(groups, label, ax)
