"""`dcsr bdt` as a short study: the stages that its flags ask for, in the order of its report."""

from dataclasses import replace
from typing import Any

from experiments.analyses.checks.data import DataCheck
from experiments.analyses.selection.bdt import Bdt
from experiments.analyses.selection.learning import FOLDER
from experiments.analyses.selection.loading import load, show_samples
from experiments.analyses.selection.mass_window import MassWindow
from experiments.analyses.selection.ranking import Ranking
from experiments.analyses.selection.settings import (
    BdtSettings,
    RankingSettings,
    SelectionSamples,
    TwoStepSettings,
    VariableSearchSettings,
)
from experiments.analyses.selection.two_step import TwoStep
from experiments.analyses.selection.variable_search import VariableSearch
from experiments.analyses.stage import Stage
from experiments.commands.running import CommandRun
from experiments.samples.naming import SIGNAL, named_places, open_data, open_samples
from experiments.samples.normalising import normalised
from experiments.samples.reading import Reading
from experiments.settings import FROM_FLAGS, Settings
from experiments.store.learned import SEARCH_FILE, save_reading
from observables.base.names import listing
from stats.classifiers.two_step import check_goal

_HEADINGS = {
    "window": "Mass window",
    "ranking": "Single variables",
    "search": "Variable search",
    "bdt": "Selection",
    "steps": "Two steps",
}


class _CommandTwoStep(TwoStep):
    def selection_files(self, name: str) -> dict[str, str]:
        return {f"{step}_step": f"{step}-step.skops" for step in ("first", "second")}


def run_selection(
    run: CommandRun,
    files: SelectionSamples,
    reading: Reading,
    choosing: RankingSettings,
    training: BdtSettings,
    steps: TwoStepSettings | None,
    rank_only: bool,
) -> None:
    """Read the events, and run the mass window, the ranking or search, and the classifiers."""
    assert run.folder is not None
    if files.luminosity is not None and training.background_uncertainty is None:
        training = training.model_copy(update={"background_uncertainty": 0.0})
    places = named_places(files.signal, files.background, files.look_alike)
    named = [*files.variable, *(training.learn.inputs if training.learn else ())]
    counts_events = steps is not None or training.background_uncertainty is not None
    compared = [name for name in places if counts_events or (name != SIGNAL and len(places) > 2)]
    samples = open_samples(places, reading, named, files.group)
    simulated, observed = normalised(samples, files, compared), open_data(files.data, reading)
    run.use([*simulated, *observed])
    data_keys = files.data_keys(training)
    check = DataCheck(training, data_keys.get("data", []), list(places)[1:], [SIGNAL])
    check.check(run.inputs)
    every_region = run.inputs.samples
    run.use([check.in_signal_region(run.inputs).samples[it.name] for it in simulated])

    expand, searches = samples[0].outline.expand, isinstance(choosing, VariableSearchSettings)
    always = list(expand(choosing.always)) if isinstance(choosing, VariableSearchSettings) else []
    second = list(expand(steps.second)) if steps else []
    rivals = {name: list(expand(rival.inputs)) for name, rival in training.rivals.items()}
    others = {f"of the rival {name}": columns for name, columns in rivals.items()}
    others |= {"of the second step": second, "in every set of the search": always}
    loaded = load(run.inputs, files, training, others)
    run.inputs = replace(loaded, samples=every_region)
    check.require_columns(run.inputs, loaded.data.variables)
    data, background = loaded.data, list(places)[1:]
    if steps:
        check_goal(data, background[-1], steps.signal_yield)
    warnings = show_samples(run.report, data)

    def stage(name: str, kind: type[Stage], given: Settings | None = None, **keys: Any) -> Any:
        """Run a stage under its heading, with the `given` settings and more `keys`."""
        run.report.section(_HEADINGS[name])
        table = {"signal": SIGNAL, "background": background} | dict(given or {}) | keys
        return run.stage(name, kind.model_validate(table, context=FROM_FLAGS), data=data)

    reference, variables = training.reference, list(data.variables)
    if training.mass:
        keys: dict[str, Any] = {"masses": training.mass, "min_background": training.min_background}
        found = stage("window", MassWindow, **keys)
        if reference is None:
            cut = found.first.curve.best_cut
            reference = cut.describe(training.mass)
            data = data.with_column(reference, cut(data.inputs([training.mass])[training.mass]))
    # Presets are for the BDT. Any other classifier searches as it is.
    quick = (choosing if training.classifier.method == "bdt" else training).classifier
    if searches:
        keys = {"inputs": variables, "always": always, "classifier": quick, "checks": True}
        found = stage("search", VariableSearch, choosing, **keys)
        data, variables = data.not_judged_on(found.used), list(found.sets.variables)
    else:
        keys = {"inputs": variables, "classifier": quick, "correlations": rank_only}
        stage("ranking", Ranking, choosing, **keys)
    if not rank_only:
        keys = {"inputs": variables, "rivals": rivals, "reference": reference, "methods": True}
        keys |= data_keys
        trained = stage("bdt", Bdt, training, add=list(loaded.learned), label="Selection", **keys)
        if trained.learned:
            formulas = trained.learned.formulas.overall
            paths = (run.folder.path / FOLDER / f"{each.name}.json" for each in formulas)
            print(f"Formulas: {listing(map(str, paths))}")
    if steps:
        keys = {"first": variables, "second": second, "look_alike": background.pop()}
        stage("steps", _CommandTwoStep, steps, classifier=training.classifier, **keys)
        if training.vary:
            warnings.append("The variations do not enter the two steps, whose figures are nominal.")
            print(warnings[-1])
            run.report.warning(warnings[-1])

    if warnings:
        run.report.results["warnings"] = warnings + run.report.results.get("warnings", [])
    save_reading(reading, loaded.folder)
    run.report.rendered_figures()
    run.folder.remove_earlier(keep=[SEARCH_FILE] if searches else [])
