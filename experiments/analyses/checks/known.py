"""The known variables that a learned one resembles most."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

import stats
from dcsr.tables.display import TextTable
from dcsr.tables.frames import units_of
from dcsr.tables.identity import Identity
from dcsr.tables.roles import ENTRY, SOURCE
from experiments.samples.rows import load
from experiments.samples.sample import EventSample
from observables.library.catalogue import catalogue
from observables.library.observable import columns_read
from observables.reading.event_files import is_flat
from stats.base.estimates import Estimate, Flags, Floats, Indices
from stats.display import with_error
from stats.variables.resemblance import Resemblance

# These fix a correlation of 99% to about 0.04%.
_EVENTS_PER_CLASS = 3000
# For a larger sample, the files are not read again for columns that are no inputs.
_MOST_EVENTS_TO_READ = 500_000


def drawn(
    table: pd.DataFrame, weights: Floats, classes: Sequence[Flags], seed: int
) -> tuple[Indices, Floats]:
    """A few thousand rows of each class, and weights that give the classes equal totals."""
    places = Identity.of(table).place(seed + 2)
    rows, shares = [np.empty(0, np.intp)], [np.empty(0)]
    for flags in classes:
        own = np.flatnonzero(flags & (weights != 0))
        own = own[np.argsort(places[own], kind="stable")[:_EVENTS_PER_CLASS]]
        if weights[own].sum() > 0:
            rows.append(own)
            shares.append(weights[own] / weights[own].sum())
    return np.concatenate(rows), np.concatenate(shares)


def catalogue_values(
    samples: Sequence[EventSample], table: pd.DataFrame, rows: Indices
) -> dict[str, Floats]:
    """Each entry of the catalogue that the samples can give, for some rows of their loaded table.

    Entries that need lists of particles are left out as too slow, and so are those in a rest
    frame, of which there are over a thousand that nobody would recognise.
    """
    if not samples[0].outline.vectors:
        return {}
    needs, stated = _columns_needed(samples), units_of(table)
    columns = list(dict.fromkeys(name for names in needs.values() for name in names))
    # Without its unit, a column cannot be taken to GeV.
    loaded = table.iloc[rows][[name for name in columns if name in stated]].reset_index(drop=True)
    absent = [name for name in columns if name not in stated]
    if absent and len(table) <= _MOST_EVENTS_TO_READ:
        # A column that nobody asked for may be unreadable, or hold undeclared placeholders.
        with suppress(ValueError):
            more = load([it.quiet() for it in samples], absent)
            keys = [pd.MultiIndex.from_frame(it[[SOURCE, ENTRY]]) for it in (more.identity, table)]
            part = more.table.iloc[keys[0].get_indexer(keys[1][rows])].reset_index(drop=True)
            loaded, stated = pd.concat([loaded, part], axis=1), stated | units_of(more.table)
    loaded.attrs = {"units": {name: stated[name] for name in loaded if name in stated}}
    names = [name for name, own in needs.items() if set(own) <= set(loaded)]
    # Of entries that coincide, as mT^true and m_ll do without neutrinos, the simplest comes first.
    names.sort(key=lambda name: len(needs[name]))
    values = catalogue.compute(loaded, names)
    return {name: values[name].to_numpy(float, na_value=np.nan) for name in values}


def _columns_needed(samples: Sequence[EventSample]) -> dict[str, list[str]]:
    """The columns behind each entry that all samples have as one number per event."""
    resolver, needs, usable = samples[0].outline.first, {}, {}
    available = resolver.available
    for name in (name for name in catalogue if "_in_" not in name and "_along_" not in name):
        with suppress(ValueError):
            own = [name] if name in available else columns_read([catalogue[name]], available)
            for column in (column for column in own if column not in usable):
                usable[column] = all(
                    column in it.outline and is_flat(it.outline.first.column(column))
                    for it in samples
                )
            if all(usable[column] for column in own):
                needs[name] = own
    return needs


def findings(found: Mapping[str, Resemblance], truth: str | None = None) -> list[str]:
    """A sentence on each variable. `truth` names what the second correlation holds equal."""
    lines = []
    for name, best in ((name, it.closest[0]) for name, it in found.items() if it.closest):
        sign = "anti" * ((best.within or best.correlation).value < 0)
        line = f"{name} is {_per_cent(best.correlation, sign)} {sign}correlated with {best.name}"
        within = f", and {_per_cent(best.within, sign)} at equal {truth}" if best.within else ""
        lines.append(f"{line}{within}.")
    return lines


def table_of(found: Mapping[str, Resemblance], truth: str | None = None) -> TextTable:
    rows = [
        [name, it.name, *(_cell(each) for each in (it.correlation, it.within) if each)]
        for name, each in found.items()
        for it in each.closest
    ]
    header = ["Variable", "Resembles", "Rank correlation [%]"]
    compared = max((it.compared for it in found.values()), default=0)
    caption = f"The closest of {compared} inputs, rivals and entries of the catalogue."
    return TextTable(header + [f"At equal {truth} [%]"] * bool(truth), rows, caption)


def closest(found: Resemblance | None) -> dict[str, Estimate]:
    """The number that a study can name."""
    return {"resemblance": found.closest[0].correlation} if found and found.closest else {}


def resemblances(
    variables: Mapping[str, Floats], known: Sequence[Any], weights: Floats, **options: Any
) -> dict[str, Resemblance]:
    """Of tables in `known` that share a name or its values, the first one's counts."""
    merged: dict[str, Floats] = {}
    for each in known:
        merged |= {name: each[name] for name in each if name not in merged}
    if not weights.sum() > 0:
        return {}
    return {
        name: stats.resemblance(it, merged, weights, **options) for name, it in variables.items()
    }


def _cell(figure: Estimate) -> str:
    return with_error(100 * figure.value, 100 * figure.error)


def _per_cent(figure: Estimate, reverse: str) -> str:
    """With as many decimals as keep a near miss from reading as 100%."""
    value = -100 * figure.value if reverse else 100 * figure.value
    decimals = next((it for it in (1, 2, 3) if round(abs(value), it) < 100), 0)
    return f"{value:.{decimals}f}%"
