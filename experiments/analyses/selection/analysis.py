"""The methods of `dcsr bdt`, in the order of its report."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

import stats
from experiments.analyses.selection import sections, training_report, variables_report
from experiments.analyses.selection.equal_mass import compared
from experiments.analyses.selection.learning import Learned, learn
from experiments.analyses.selection.loading import Added, Loaded, kept_by, passing
from experiments.analyses.selection.options import Choosing, Learning, Samples, Steps, Training
from experiments.report.page import Report
from experiments.samples.reading import Reading
from experiments.store.learned import SEARCH_FILE, SELECTION_FILE, save_reading
from experiments.store.run_folder import RunFolder
from observables.base.names import listing
from stats.base.estimates import Flags
from stats.variables.ranking import Ranking

WITH_ADDED, FIRST_STEP, SECOND_STEP = "with-added.skops", "first-step.skops", "second-step.skops"
WITHOUT_LEARNED = "without-learned.skops"


def counts_events(samples: Samples, training: Training) -> bool:
    """Whether the options ask for a significance, which takes the weights as expected events."""
    return samples.luminosity is not None or training.background_uncertainty is not None


@dataclass
class Analysis:
    """Fills `report`, and collects in `selections` what is to be saved, by file name."""

    report: Report
    training: Training
    model: Any
    selections: dict[str, stats.Selection] = field(default_factory=dict)
    learned: Learned | None = None
    searched: bool = False

    def run(
        self,
        loaded: Loaded,
        samples: Samples,
        choosing: Choosing,
        learning: Learning,
        steps: Steps,
        out: Path,
    ) -> None:
        data = loaded.data
        variables_report.samples(self.report, data, loaded.roles)
        reference = self.reference(data, samples)
        data = self.choose_variables(data, loaded.always, choosing, out / SEARCH_FILE)
        if choosing.rank_only:
            return
        plain = baseline = self.validate(data, None, self.model)
        if loaded.material:
            parameters = learning.parameters(self.training, samples.mass)
            learned = learn(data, loaded.material, self.model, parameters, self.training)
            comparison = compared(baseline, learned, self.model, self.training)
            baseline, self.learned = comparison.baseline, comparison.learned
            self.selections[WITHOUT_LEARNED] = baseline.selection()
            training_report.learned(self.report, comparison)
        self.select(baseline, reference, counts_events(samples, self.training))
        if mass := learning.decorrelate or samples.mass:
            training_report.flatness(self.report, mass, baseline, self.learned)
        if loaded.added:
            self.add(plain, loaded.added)
        self.two_steps(data, loaded, steps)

    def save(self, folder: RunFolder, reading: Reading) -> None:
        """Write the selections and formulas, in place of all that an earlier run left."""
        out = folder.path
        folder.remove_earlier(keep=[SEARCH_FILE] * self.searched)
        for name, selection in self.selections.items():
            selection.save(out / name, overwrite=True)
        save_reading(reading, out)
        if self.learned:
            print(f"Wrote {listing(map(str, self.learned.save(out, reading)))}")

    def validate(self, data: stats.Dataset, variables: Any, model: Any) -> stats.CrossValidation:
        folds = self.training.folds
        return stats.cross_validate(data, variables, model, folds=folds, **self.training.common)

    def reference(self, data: stats.Dataset, samples: Samples) -> tuple[str, Flags] | None:
        """The reference cut and the events that pass it; by default the best mass window."""
        reference = None
        if samples.mass:
            masses = data.inputs([samples.mass])[samples.mass]
            window = stats.best_window(
                *data.by_class(masses),
                groups=data.class_groups,
                min_background=self.training.min_background,
                seed=self.training.seed,
            )
            variables_report.mass_window(self.report, data, samples.mass, window)
            reference = window.curve.best_cut.describe(samples.mass), window.curve.best_cut(masses)
        if samples.reference:
            reference = samples.reference, passing(data, samples.reference)
        return reference

    def choose_variables(
        self, data: stats.Dataset, always: list[str], choosing: Choosing, checkpoint: Path
    ) -> stats.Dataset:
        """The data set to train on. After a search, it has the chosen variables."""
        common, pairs = self.training.common, choosing.pairs
        # Presets are for the BDT; any other classifier searches as it is.
        quick = self.model
        if isinstance(quick, stats.BoostedTrees):
            quick = stats.BoostedTrees.preset(choosing.search_preset)
        if choosing.search is None:
            ranking = stats.rank_variables(data, **common)
            variables_report.ranking(self.report, data, ranking)
            if choosing.rank_only:
                variables_report.correlation_matrices(
                    self.report, data, [v.name for v in ranking[:12]]
                )
        else:
            search = self.search(data, choosing.search, always, quick, choosing, checkpoint)
            variables_report.ranking(self.report, data, search.ranking)
            variables_report.search(self.report, search)
            ranking = Ranking(v for v in search.ranking if v.name not in search.dropped)
            data = replace(search.held_out, variables=search.variables)
            pairs = 10 if pairs is None else pairs
        if len(best := [variable.name for variable in ranking[: max(pairs or 0, 0)]]) > 1:
            variables_report.pairs(self.report, stats.pair_improvement(data, best, quick, **common))
        return data

    def search(
        self,
        data: stats.Dataset,
        size: int,
        always: list[str],
        model: Any,
        choosing: Choosing,
        checkpoint: Path,
    ) -> stats.VariableSearch:
        self.searched = True
        console = Console(stderr=True)
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        ) as bar:
            task = bar.add_task("Ranking", total=None)

            def progress(stage: int, done: int, total: int) -> None:
                bar.update(
                    task, description=f"Stage {stage} of {size}", completed=done, total=total
                )
                if done == total:
                    print(f"Stage {stage} of {size}: {total} sets trained", file=sys.stderr)

            return stats.search_variables(
                data,
                size,
                classifier=model,
                always=always,
                beam=choosing.beam,
                shortlist=choosing.shortlist,
                exhaustive=choosing.exhaustive,
                checkpoint=checkpoint,
                resume=choosing.resume,
                progress=progress,
                **self.training.common,
            )

    def select(
        self, baseline: stats.CrossValidation, reference: tuple[str, Flags] | None, has_yields: bool
    ) -> None:
        """The selection that the run saves: with the learned variables, if there are any."""
        training, data, learned = self.training, baseline.data, self.learned
        validation = learned.validation if learned else baseline
        self.selections[SELECTION_FILE] = validation.selection()
        losses = stats.importances(
            learned.classifiers() if learned else baseline, seed=training.seed
        )
        given = [name for name in losses if name in baseline.variables]
        training_report.selection(self.report, validation, losses)
        variables_report.correlation_matrices(self.report, data, given)
        if reference:
            cut, passed = reference
            ratio, kept = validation.relative_sic(passed), kept_by(data, passed)
            training_report.relative_sic(
                self.report, cut, ratio, validation.curve.relative_to(kept)
            )
        if has_yields:
            best = stats.best_significance(
                *data.by_class(validation.scores),
                groups=data.class_groups,
                background_uncertainty=training.background_uncertainty or 0,
                kind="above",
                min_background=training.min_background,
                seed=training.seed,
            )
            training_report.significance(self.report, validation, best)
        name, pair = type(self.model).__name__.replace("BoostedTrees", "BDT"), given[:2]
        methods = {f"{name} with learned variables": validation} if learned else {}
        methods |= {name: baseline, "Fisher": self.validate(data, None, stats.Fisher())}
        if len(given) > 2:
            methods[f"{name}, best two variables"] = self.validate(data, pair, self.model)
        likelihood = "Likelihood, best two variables" if len(given) > 2 else "Likelihood"
        methods[likelihood] = self.validate(data, pair, stats.BinnedLikelihood())
        training_report.methods(self.report, methods)

    def add(self, baseline: stats.CrossValidation, added: list[Added]) -> None:
        """Each formula's gain, and that of all together, on events that none was learned from."""
        self.report.section("Added formulas")
        for formula in added:
            sections.formula(self.report, formula.formula.renamed(formula.column))
        data = baseline.data
        if (seen := np.any([formula.seen for formula in added], axis=0)).any():
            data = data.not_judged_on(seen)
            sections.warn(
                self.report,
                f"{seen.sum():,} events took part in learning the formula, and are left out of the "
                f"comparison. It rests on {np.count_nonzero(data.judging_weights):,} others.",
            )
        else:
            self.report.text("No record shows that a formula was learned from any of these events.")
        without, columns = replace(baseline, data=data), [formula.column for formula in added]
        for names in dict.fromkeys([*((name,) for name in columns), tuple(columns)]):
            extended = self.validate(data, [*baseline.variables, *names], self.model)
            training_report.gain(
                self.report, " and ".join(names), stats.paired_gain(without, extended)
            )
        self.selections[WITH_ADDED] = extended.selection()

    def two_steps(self, data: stats.Dataset, loaded: Loaded, steps: Steps) -> None:
        if loaded.look_alike is None or steps.signal_yield is None:
            return
        result = stats.two_step_bdt(
            data,
            loaded.look_alike,
            steps.signal_yield,
            second_variables=loaded.second_variables,
            classifier=self.model,
            first_cuts=steps.first_cut or None,
            folds=self.training.folds,
            seed=self.training.seed,
            jobs=self.training.jobs,
        )
        self.selections[FIRST_STEP] = result.first.selection("first_step")
        self.selections[SECOND_STEP] = result.second.selection("second_step")
        training_report.two_step(self.report, result)
