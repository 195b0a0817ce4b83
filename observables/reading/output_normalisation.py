"""What an output must state so that it is normalised like the events that it was made from."""

import math
from collections.abc import Collection

import pandas as pd

from observables.expressions.columns import stored_inputs
from observables.formats.generation import Generation
from observables.formats.source import Source
from observables.reading.events import Events
from observables.reading.normalisation import shares_of
from observables.reading.weight_units import is_copy, weight_unit


def generation_of_output(
    events: Events, columns: Collection[str], is_cut: bool
) -> Generation | None:
    """The record for a Parquet or ROOT output, or None if there is nothing to state.

    `columns` are those of the output. Call this after the pass that wrote them.
    """
    weight = events.first.weight
    totals = [events.tally.files[path] for path in events.paths]
    stated = [it.generation for it in totals]
    streams = tuple(dict.fromkeys(stream for it in stated for stream in it.streams))
    is_skim = is_cut or any(it.is_skim for it in stated)
    if not (is_skim or any(it.cross_sections for it in stated)):
        return Generation(streams=streams) if streams else None
    name = None if weight is None else output_weight(events, columns)
    try:
        shares = shares_of(events)
    except ValueError:
        # Whoever needs the normalisation is refused; the output is of use without it.
        return Generation(name, is_skim=True, streams=streams)
    sums = [it.sum_of_weights for it in shares]
    counts = [it.generation.events if it.generation.is_skim else it.events for it in totals]
    is_known = None not in sums
    jobs = [it.cross_sections for it in shares]
    return Generation(
        name,
        tuple(job for each in jobs for job in each) if all(jobs) else (),
        is_skim or not is_known,
        sum(filter(None, counts)) if is_known and None not in counts else None,
        math.fsum(filter(None, sums)) if is_known else None,
        streams,
    )


def mark_mixed_weights(events: Events, table: pd.DataFrame) -> None:
    """Mark a table's weights as not normalised if those of any later file are not."""
    if "weight" in table and weight_unit(events.first) != "":
        later = map(events.resolver_of, events.paths[1:])
        if any(weight_unit(resolver) == "" for resolver in later):
            table.attrs["units"]["weight"] = ""


def mark_for_text(events: Events, table: pd.DataFrame, is_cut: bool) -> None:
    """Note in `attrs` that events were removed, since a text table can state no normalisation."""
    if is_cut:
        table.attrs["skimmed"] = table.columns[0]
    elif any(is_incomplete(it.source) for it in events.resolvers()):
        weight = "" if events.first.weight is None else output_weight(events, table.columns)
        table.attrs["skimmed"] = weight if weight in table else table.columns[0]
    streams = {it for each in events.resolvers() for it in each.source.generation.streams}
    table.attrs["streams"] = sorted(streams)


def is_incomplete(source: Source) -> bool:
    return source.generation.is_skim and source.generation.events != source.count()


def output_weight(events: Events, columns: Collection[str]) -> str:
    """The output's column that holds the event weight: `weight`, unless it was only copied."""
    weight = events.first.weight
    assert weight is not None
    stored = stored_inputs([weight])
    if "weight" not in columns and len(stored) == 1 and is_copy(weight, stored[0].name):
        return stored[0].name
    return "weight"
