"""From the files and options of `dcsr bdt` to the events that all of its stages share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dcsr.tables.fields import list_without_over
from dcsr.tables.roles import Role, left_out, with_role
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection.learning import Terminals
from experiments.analyses.selection.separating import LoadedInputs
from experiments.analyses.selection.settings import BdtSettings, SelectionSamples
from experiments.report.page import Report
from experiments.samples import rows as loader
from experiments.samples.lists import names_only_fields, say_lists, with_fields
from experiments.samples.naming import SIGNAL
from experiments.samples.roles import choose_inputs, require_in_all, say_roles, show_roles
from experiments.samples.varied import load_varied
from experiments.store.runs import load_formula
from stats.classifiers.dataset import LEAK, Dataset
from stats.classifiers.inputs import likely_leaks, numeric_columns


def load(
    inputs: StageInputs,
    files: SelectionSamples,
    training: BdtSettings,
    others: Mapping[str, Sequence[str]],
) -> LoadedInputs:
    """Read the samples of `inputs` once. `others` are further columns, by what they are for.

    The variables of the data set are the selection's inputs, and its `column_roles` name every
    column of the files.
    """
    samples, learn = list(inputs.samples.values()), training.learn
    roles = choose_inputs(samples, files.variable, files.exclude, has_classes=True)
    if not (variables := with_role(roles, "input")):
        has_jets = "tau21_particles" in samples[0].outline
        example = ", as in --variable substructure_particles for rows that are jets" * has_jets
        raise ValueError(f"no column is left as an input; name the inputs with --variable{example}")
    require_in_all(samples, variables)
    terminals, parts, events = None, variables, samples[0].outline
    if learn:
        if learn.inputs:
            named = [
                str(it) for it in learn.inputs if not names_only_fields(events, learn.over, it)
            ]
            parts = named and with_role(choose_inputs(samples, named, has_classes=True), "input")
        for name in (it for it in parts if events.first.resolve(it).jagged):
            raise list_without_over(name, events.schema)
        terminals = Terminals.of(learn, samples, parts, inputs.genuine, learn.inputs)
        roles = with_fields(events, roles, terminals.field_roles)
        say_lists(events, learn.over, roles)
    names = [*variables, *filter(None, (training.mass, training.reference, training.flat_in))]
    names += [name for columns in others.values() for name in columns]
    names += [*terminals.columns, *terminals.fields] if terminals else ()
    runs = _by_column(files.add, names)
    wanted = [*map(str, names), *runs]
    varied = load_varied(samples, wanted, runs, vary=training.vary) if training.vary else None
    rows = loader.load(samples, wanted, runs) if varied is None else varied.nominal
    data = _without_leaks(rows.dataset(SIGNAL, variables), named=files.variable)
    roles = left_out(roles, dict.fromkeys(set(variables) - set(data.variables), LEAK))
    if learn and terminals:
        leaks = set(likely_leaks(numeric_columns(data.table, terminals.columns), data.is_signal))
        leaks -= {*files.variable, *learn.inputs}
        terminals = replace(terminals, columns=[it for it in terminals.columns if it not in leaks])
        others = {"of the learned formulas": terminals.columns, **others}
    for reason, columns in {**others, "a run's formula": list(runs)}.items():
        roles |= {name: Role("input", reason) for name in columns if name not in data.variables}
    say_roles(roles)
    if rows.seen.any():
        # This refuses now, before any training, formulas that have seen every event.
        data.not_judged_on(rows.seen)
    return LoadedInputs(
        **vars(replace(inputs, learned=runs)),
        data=replace(data, column_roles=roles),
        varied=varied,
        terminals=terminals,
        seen=rows.seen,
    )


def show_samples(report: Report, data: Dataset) -> list[str]:
    """Add the section on the samples and their columns, and return its warnings."""
    report.section("Samples")
    summary = data.summary()
    header = "Sample", "Events", "Sum of weights", "Effective events", "Negative weights"
    caption = "Some rows are one event. They share a fold, and count as one in errors."
    report.table(header, summary.itertuples(index=False), "" if data.events is None else caption)
    report.results["samples"] = summary.to_dict("records")
    report.results["roles"] = show_roles(report, data.column_roles)
    report.results["leaks"] = data.leaks
    warnings = []
    for name in data.leaks:
        fate = "used, since it was named" if name in data.variables else "left out"
        warnings.append(f"Likely leak: {name} separates the classes perfectly. It is {fate}.")
        print(warnings[-1], flush=True)
        report.warning(warnings[-1])
    return warnings


def _by_column(runs: Sequence[Path], taken: Sequence[str]) -> dict[str, Path]:
    """Each run by the name of its formula, which gets a number if a column has that name."""
    columns: dict[str, Path] = {}
    for number, run in enumerate(runs, 1):
        name = load_formula(run).name
        columns[f"{name}_{number}" if name in (*taken, *columns) else name] = run
    return columns


def _without_leaks(data: Dataset, named: list[str]) -> Dataset:
    kept = tuple(name for name in data.variables if name in named or name not in data.leaks)
    if not kept:
        raise ValueError(
            f"every input separates the classes perfectly, a likely leak: {', '.join(data.leaks)}; "
            "to use one anyway, name it with --variable"
        )
    return replace(data, variables=kept)
