"""From samples and settings to one table, with the inputs and the test events of a search."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from dcsr.estimators.tables import scales_among
from dcsr.search.subsampling import MOST_EVENTS, thinned
from dcsr.tables.categories import categories_of, holds_text, text_marks
from dcsr.tables.columns import values_of
from dcsr.tables.frames import with_totals
from dcsr.tables.identity import Identity
from dcsr.tables.roles import CATEGORIES, Roles, left_out
from dcsr.tables.units import conversion
from dcsr.tables.wording import Argument
from experiments.analyses.evolution.columns import Columns, choose_columns
from experiments.analyses.evolution.settings import EvolveSettings
from experiments.analyses.evolution.varied import Sides, VariedEvents
from experiments.analyses.inputs import StageInputs
from experiments.samples import rows as loader
from experiments.samples.lists import advice_on_lists, lists_among, say_lists
from experiments.samples.rows import Rows
from experiments.samples.varied import load_varied
from experiments.store.migrations.split import LEAST_TEST_EVENTS, released_test_events
from experiments.store.runs import load_formula
from observables.base.names import listing
from observables.reading.events import Events
from stats.base.estimates import Flags, Floats, Indices
from stats.classifiers.dataset import LEAK
from stats.classifiers.inputs import likely_leaks, numeric_columns

# Categories give the target away if they leave less than this share of its variance.
_TOLD = 1e-4


@dataclass(frozen=True)
class SearchEvents:
    """Signal and background in one table, in the signal's units and with each row's identity."""

    table: pd.DataFrame
    weight: Floats
    sample: pd.Categorical
    is_background: Flags
    event: Indices
    """Equal for the rows of one event, which count as one in statistical errors."""
    is_test: Flags
    inputs: list[str]
    vectors: dict[str, tuple[str, ...]]
    has_units: bool
    lists: dict[str, list[str]]
    roles: Roles
    rivals: list[str]
    training_side: pd.DataFrame | None
    """In a study, all rows but the test events, with those that the search could not use."""
    varied: VariedEvents | None = None
    """For a loss that gives a total error or a significance."""

    def values(self, name: str) -> Floats:
        return self.table[name].to_numpy(float)


def load(
    settings: EvolveSettings, inputs: StageInputs, released: Mapping[str, Any] | None = None
) -> SearchEvents:
    """`released` are the settings of a run that release 0.3.0 began, and that is resumed."""
    columns = choose_columns(settings, inputs, released["inputs"] if released else ())
    rivals = list(map(str, inputs.expand(settings.signal[0], settings.rivals)))
    side_columns = [str(name) for name in (settings.given, settings.decorrelate) if name]
    targets = settings.answers
    arguments = (
        [inputs.samples[name] for name in (*settings.signal, *settings.background)],
        [*columns.inputs, *side_columns, *rivals, *map(str, filter(None, [settings.known]))],
        inputs.learned,
    )
    options: dict[str, Any] = {"first_only": targets, "first": len(settings.signal), "gev": False}
    options["trusted"] = inputs.trusted
    if settings.vary:
        varied = load_varied(*arguments, vary=settings.vary, known=inputs.samples, **options)
        rows, sides = varied.aligned, Sides.of(varied)
    else:
        rows, sides = loader.load(*arguments, **options), Sides({})
    if not columns.has_units:
        rows.table.attrs["units"] = {}
    units, is_test = rows.table.attrs["units"], _test_events(settings, rows, inputs.seed)
    training_side = rows[~is_test].identified if settings.in_study else None
    outline = inputs.samples[settings.signal[0]].outline
    columns = _without(columns, _unusable(settings, inputs, rows, columns), settings, outline)
    needed = [*columns.inputs, *targets, *side_columns]
    kept = _complete(settings, _with_totals(rows, columns), needed, is_test)
    for side in sides.every if settings.drop_missing in ("events", "training") else ():
        varied_inputs = with_totals(side, [it for it in side if it in columns.inputs])
        kept &= np.isfinite(varied_inputs.to_numpy()).all(axis=1)
    if not kept.all():
        rows, is_test, sides = rows[kept], is_test[kept], sides[kept]
    # The estimator would thin the training events too, but only after the report's work on all.
    most = round(MOST_EVENTS / (1 - settings.test_fraction))
    if len(rows) > most and not (released or settings.in_study):
        draws = Identity.of(rows.identity).place(inputs.seed + 1)
        sizes = sides.sizes(rows.weights)
        drawn, weights = thinned(sizes, _is_background(settings, rows), draws, most)
        print(f"Drawn for the search and its test: {drawn.sum():,} events", file=sys.stderr)
        sides, weights = (
            sides[drawn].times(weights / sizes[drawn]),
            weights * (rows.weights != 0)[drawn],
        )
        rows, is_test = replace(rows[drawn], weights=np.asarray(weights, float)), is_test[drawn]
    table = rows.identified.reset_index(drop=True)
    if released:
        is_test = released_test_events(rows, columns.inputs, settings.test_fraction, inputs.seed)
    for run in settings.starting_runs:
        # A starting formula brings along what it learned from its own events.
        is_test &= ~load_formula(run).seen(table)
    for name in rivals if settings.target else ():
        # A rival in another dimension is refused now rather than after the search.
        conversion(name, units.get(name), units.get(settings.target) or None)
    _say_choices(columns, int(np.count_nonzero(~kept)))
    say_lists(outline, columns.lists, columns.roles)
    whole = None
    if settings.wants_significance or (settings.expected_events and settings.target):
        own = _is_background(settings, rows), np.asarray(rows.events, np.intp), is_test
        whole = VariedEvents(table, rows.weights, *own, sides)
    if sides and not (passes := rows.weights != 0).all():
        rows, is_test, table = rows[passes], is_test[passes], table[passes].reset_index(drop=True)
    return SearchEvents(
        table=table,
        weight=rows.weights,
        sample=rows.sample,
        is_background=_is_background(settings, rows),
        event=np.asarray(rows.events, np.intp),
        is_test=is_test,
        rivals=rivals,
        training_side=training_side,
        varied=whole,
        **vars(columns),
    )


def _with_totals(rows: Rows, columns: Columns) -> Rows:
    """The rows with each list as its sum and each text as a number, which shows missing values."""
    texts = {it: text_marks(rows.table[it]) for it in columns.inputs if holds_text(rows.table[it])}
    fields = [f"{name}_{it}" for name, own in columns.lists.items() for it in own]
    return replace(rows, table=rows.table.assign(**with_totals(rows.table, fields), **texts))


def _is_background(settings: EvolveSettings, rows: Rows) -> Flags:
    return np.asarray(rows.sample.codes >= len(settings.signal))


def _test_events(settings: EvolveSettings, rows: Rows, seed: int) -> Flags:
    is_test = rows.test_events(settings.test_fraction, seed)
    if not settings.in_study:
        # So few events give no useful score, and the search needs them more.
        return is_test & (len(pd.unique(rows.events[is_test][:10_000])) >= LEAST_TEST_EVENTS)
    if not (is_test.any() or rows.seen.any()):
        raise ValueError(
            f"none of the {len(rows)} events is a test event; raise test_fraction, or give "
            "more events"
        )
    return is_test


def _say_choices(columns: Columns, incomplete_events: int) -> None:
    lines = []
    if not columns.has_units:
        lines.append("There are no units, so this is ordinary symbolic regression.")
    if columns.vectors:
        lines.append(f"Vectors, searched through their invariants: {', '.join(columns.vectors)}")
    if incomplete_events:
        lines.append(f"Left out (missing values): {incomplete_events:,} events")
    for line in lines:
        print(line, file=sys.stderr)


def _unusable(
    settings: EvolveSettings, inputs: StageInputs, rows: Rows, columns: Columns
) -> dict[str, str]:
    """The inputs that their values rule out, each with the reason."""
    table, names, units = (
        _with_totals(rows, columns).table,
        columns.inputs,
        rows.table.attrs["units"],
    )
    named = {*settings.inputs, *(f"{it}_{f}" for it, own in settings.over.items() for f in own)}
    unnamed = [name for name in names if name not in named]
    reasons = {
        name: reason
        for name in names
        if columns.roles[name] == CATEGORIES and (reason := _against_text(settings, rows, name))
    }
    numbers = [name for name in names if not holds_text(rows.table[name])]
    if settings.drop_missing == "columns":
        reasons |= {name: "missing values" for name in names if table[name].isna().any()}
    if columns.has_units:
        if settings.units_are_optional and units.keys() & names:
            reasons |= {name: "no unit" for name in numbers if name not in units}
        options = inputs.samples[settings.signal[0]].outline.options
        declared = {*options.units, *chain(*columns.vectors.values())}
        # A time stamp is nearly constant, but may form a difference with an input or the target.
        partners = [*numbers, *filter(None, [settings.target])]
        numeric = {
            it: values_of(rows.table, it) for it in partners if table[it].dtype.kind in "biuf"
        }
        candidates = [name for name in unnamed if name in numeric and name not in declared]
        reason = f"a constant with a unit; name it in {Argument('inputs')} to use it"
        reasons |= dict.fromkeys(
            scales_among(candidates, numeric, units, settings.constants), reason
        )
    if settings.is_discriminant:
        # Lists were named for their momenta, however well those separate the classes.
        momenta = {f"{name}_{it}" for name in columns.lists for it in ("pt", "eta", "phi")}
        unnamed = [name for name in unnamed if name not in momenta]
        leaks = likely_leaks(numeric_columns(table, unnamed), ~_is_background(settings, rows))
        reasons |= dict.fromkeys(leaks, LEAK)
    return reasons


def _against_text(settings: EvolveSettings, rows: Rows, name: str) -> str | None:
    """Why a column of text that no option names is no input, if there is a reason."""
    values, target = rows.table[name], rows.table[settings.target]
    advice = f"; name it in {Argument('inputs')} to use it"
    try:
        if not holds_text(values) or len(categories_of(values, name)) < 2:
            raise ValueError
    except ValueError:
        return "holds text too varied for categories, or of one kind"
    if values.isna().any() and not settings.drop_missing:
        return f"holds text with missing values{advice}"
    is_number = target.dtype.kind in "biuf"
    if is_number and target.groupby(values).transform("var").mean() <= _TOLD * target.var():
        return f"holds text that gives the target away{advice}"
    return None


def _without(
    columns: Columns, reasons: dict[str, str], settings: EvolveSettings, events: Events
) -> Columns:
    """The columns without these inputs, and without the vectors that need them."""
    names = [name for name in columns.inputs if name not in reasons]
    roles = left_out(columns.roles, reasons)
    unused = {name: role.reason for name, role in roles.items() if name not in names}
    for name, components in settings.components.items():
        if lost := next((part for part in components if part in unused), None):
            vector = f"{Argument('components')} {name}"
            raise ValueError(f"{vector} needs {lost!r}, which is left out: {unused[lost]}")
    if not names:
        parts = f"left out: {listing(unused)}", advice_on_lists(events, roles)
        raise ValueError("; ".join(["no input is left to learn from", *filter(None, parts)]))
    vectors = {name: parts for name, parts in columns.vectors.items() if set(parts) <= set(names)}
    lists = lists_among(events, settings.over, names)
    return replace(columns, inputs=names, vectors=vectors, roles=roles, lists=lists)


def _complete(settings: EvolveSettings, rows: Rows, names: list[str], is_test: Flags) -> Flags:
    """The events to keep. Values that cannot be learned from are an error that names their row."""
    is_background, dropping = _is_background(settings, rows), settings.drop_missing
    complete, cut = np.ones(len(rows), dtype=bool), Argument("cuts")
    for name in names:
        if rows.table[name].dtype.kind not in "biuf":
            raise ValueError(f"column {name!r} does not hold one number per event")
        values = rows.values(name)
        if name in settings.answers:
            values = np.where(is_background, 1, values)
        if dropping == "events":
            complete &= ~np.isnan(values)
        elif dropping == "training" and name not in settings.answers:
            complete &= np.isfinite(values)
            continue
        is_divisor = name == settings.target and settings.loss in ("relative", "relative_rms")
        faults = {
            "is missing (NaN)": (
                np.isnan(values) & (complete | (dropping == "training")),
                f"pass {Argument('drop_missing', 'events')} or columns, or use {cut}",
            ),
            "is infinite": (np.isinf(values), f"remove such events with {cut}"),
            "is 0": ((values == 0) & is_divisor, "a relative loss is undefined there"),
        }
        for fault, (is_faulty, advice) in faults.items():
            if len(faulty := np.flatnonzero(is_faulty)):
                first = faulty[0] - np.count_nonzero(~is_background) * is_background[faulty[0]]
                row = "background row" if is_background[faulty[0]] else "row"
                raise ValueError(
                    f"column {name!r} {fault} in {len(faulty)} event(s), first in {row} {first} "
                    f"(counting from 0, after any cuts); {advice}"
                )
    if dropping == "training":
        _require_mostly_complete(rows.table[names], complete, is_background)
        return complete | is_test
    if not complete.any():
        raise ValueError(
            f"every event has a missing value; pass {Argument('drop_missing', 'columns')}"
        )
    return complete


def _require_mostly_complete(table: pd.DataFrame, complete: Flags, is_background: Flags) -> None:
    """A formula is scored on all test events, so it must not be learned from a minority."""
    if any(side.any() and complete[side].mean() < 0.5 for side in (is_background, ~is_background)):
        shares = np.isfinite(table).mean().sort_values(kind="stable")
        raise ValueError(
            "over half of the signal or background lacks an input; leave out those that are "
            f"often missing, beginning with {listing(shares[shares < 1].index[:8])}"
        )
