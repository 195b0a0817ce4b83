"""From the files and options of `dcsr bdt` to a checked data set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dcsr import Formula
from dcsr.tables.roles import Role, Roles, left_out, with_role
from experiments.analyses.evolution.ingredients import recognised_vectors, with_vectors
from experiments.analyses.selection.options import Choosing, Learning, Samples, Steps
from experiments.samples import rows as loader
from experiments.samples.naming import SIGNAL, Normalising, named_places, open_samples
from experiments.samples.reading import Reading
from experiments.samples.roles import choose_inputs, require_in_all, say_roles
from experiments.samples.sample import FileSample
from experiments.store.runs import load_formula
from stats.base.estimates import Flags
from stats.classifiers.dataset import LEAK, Dataset
from stats.classifiers.inputs import likely_leaks
from stats.classifiers.two_step import check_goal
from stats.cuts.curves import Efficiencies, score_cut
from stats.cuts.scanning import Cut


@dataclass(frozen=True)
class Added:
    """A learned formula: its column in the data set, and the events that it was learned from."""

    column: str
    formula: Formula
    seen: Flags


@dataclass(frozen=True)
class Material:
    """The columns that --learn builds formulas from, and the vectors among them."""

    columns: list[str]
    vectors: dict[str, tuple[str, ...]]
    genuine: tuple[float, ...]
    """Values that look like placeholders, but that the user has declared measured."""


@dataclass(frozen=True)
class Loaded:
    """The data set, and what the options name in it."""

    data: Dataset
    always: list[str]
    look_alike: str | None
    second_variables: list[str] | None
    roles: Roles
    added: list[Added]
    material: Material | None


def load(
    samples: Samples,
    choosing: Choosing,
    learning: Learning,
    steps: Steps,
    reading: Reading,
    counts_events: bool,
) -> Loaded:
    """With `counts_events`, some figure takes the weights as expected events."""
    places = named_places(samples.signal, samples.background, steps.look_alike)
    named = [*samples.variable, *learning.learn_from]
    normalising = Normalising(samples.scale, samples.cross_section, samples.luminosity)
    opened = normalising.applied(
        open_samples(places, reading, named, samples.group),
        [name for name in places if counts_events or (name != SIGNAL and len(places) > 2)],
    )
    signal = opened[0].outline
    formulas = [load_formula(run) for run in samples.add]
    always, second = (list(signal.expand(it)) for it in (choosing.always, steps.second_variable))
    roles = choose_inputs(opened, samples.variable, samples.exclude, has_classes=True)
    if not (inputs := with_role(roles, "input")):
        raise ValueError("no column is left as an input; name the inputs with --variable")
    require_in_all(opened, inputs)
    material = _material(opened, inputs, learning)
    names = [
        *inputs,
        *filter(None, (samples.mass, samples.reference, learning.decorrelate)),
        *always,
        *second,
    ]
    names += material.columns if material else ()
    runs: dict[str, Path] = {}
    for number, (run, formula) in enumerate(zip(samples.add, formulas, strict=True), 1):
        is_taken = formula.name in (*names, *runs)
        runs[f"{formula.name}_{number}" if is_taken else formula.name] = run
    rows = loader.load(opened, [*names, *runs], runs)
    data = _without_leaks(rows.dataset(SIGNAL, inputs), named=samples.variable)
    roles = left_out(roles, dict.fromkeys(set(inputs) - set(data.variables), LEAK))
    if material:
        leaks = set(likely_leaks(data.inputs(material.columns), data.is_signal)) - set(named)
        material = replace(material, columns=[it for it in material.columns if it not in leaks])
    for columns, reason in (
        (material.columns if material else (), "of the learned formulas"),
        (second, "of the second step"),
        (always, "in every set of the search"),
        (runs, "a run's formula"),
    ):
        roles |= {name: Role("input", reason) for name in columns if name not in data.variables}
    say_roles(roles)
    added = [Added(name, it, rows.seen) for name, it in zip(runs, formulas, strict=True)]
    if rows.seen.any():
        # Refuses now, before any training, formulas that have seen every event.
        data.not_judged_on(rows.seen)
    look_alike = None
    if steps.signal_yield is not None:
        look_alike = list(places)[-1]
        check_goal(data, look_alike, steps.signal_yield)
    return Loaded(data, always, look_alike, second or None, roles, added, material)


def passing(data: Dataset, condition: str) -> Flags:
    """The events that meet a reference cut, which was read as a column."""
    values = data.inputs([condition])[condition].fillna(0)
    if not values.isin([0, 1]).all():
        raise ValueError(f"the reference {condition!r} is not a condition")
    return values.to_numpy(bool)


def kept_by(data: Dataset, passed: Flags) -> Efficiencies:
    return score_cut(Cut(low=1), *data.by_class(passed), groups=data.class_groups)


def _material(
    samples: Sequence[FileSample], inputs: list[str], learning: Learning
) -> Material | None:
    if learning.learn is None:
        return None
    if learning.learn_from:
        inputs = with_role(choose_inputs(samples, learning.learn_from, has_classes=True), "input")
    signal, vectors = samples[0].outline, learning.ingredients.vectors
    if not vectors and not learning.raw:
        vectors = recognised_vectors(signal, inputs)
    return Material(with_vectors(signal, inputs, vectors), vectors, tuple(signal.options.genuine))


def _without_leaks(data: Dataset, named: list[str]) -> Dataset:
    kept = tuple(name for name in data.variables if name in named or name not in data.leaks)
    if not kept:
        raise ValueError(
            f"every input separates the classes perfectly, a likely leak: {', '.join(data.leaks)}; "
            "to use one anyway, name it with --variable"
        )
    return replace(data, variables=kept)
