"""Varied columns as `dcsr compute` and `dcsr apply` write them, beside the nominal ones."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from observables.base.variation import as_variations
from observables.base.varied_table import PASSED, WEIGHT, VariedTable, assigned, key_of, picked
from observables.reading.events import Events


def varied_tables(
    events: Events, columns: Sequence[Any], vary: Sequence[str], weighted: bool, is_friend: bool
) -> Iterator[pd.DataFrame]:
    """The chunks of an output: the events that pass under any member, or all for a friend."""
    from observables.reading.variations.reading import Effects, require_one_sample, varied_chunks

    variations = as_variations(vary)
    require_one_sample(variations, None)
    effects = Effects(variations)
    for varied in varied_chunks(events, columns, variations, keep_failed=is_friend):
        if is_friend and (count := (varied.whole.index < 0).sum()):
            raise ValueError(
                f"{count:,} events of the varied trees are not in the nominal one, so a friend of "
                "that has no rows for them; write a .parquet file"
            )
        effects.add(varied)
        yield _beside(varied, events, weighted, is_friend)
    effects.require_plausible_weights()
    if all(isinstance(column, str) for column in columns):
        effects.require_changes()
    # A variable may have been learned so as not to depend on a variation.
    for message in effects.idle():
        print(f"Note: {message}.", file=sys.stderr)


def _beside(varied: VariedTable, events: Events, weighted: bool, is_friend: bool) -> pd.DataFrame:
    """A table with a column `NAME__MEMBER` for whatever a member changes.

    Outside a friend tree, a row that fails has a weight of 0, so that a plain sum is right.
    """
    members = [member for variation in varied.variations for member in variation.members]
    recutting = [it for it in members if key_of(it, PASSED) in varied.whole]
    reweighting = [it for it in members if key_of(it, WEIGHT) in varied.whole]
    if not is_friend:
        reweighting = [it for it in members if it in recutting or it in reweighting]
    keys = {name: name for name in varied.names}

    def add(name: str, member: str | None, key: str) -> str:
        name = name if member is None else f"{name}__{member}"
        if name in keys and name != "weight":
            raise ValueError(f"there is already a column {name!r}; rename it or the variation")
        keys[name] = key
        return name

    member: str | None
    for member in members:
        for name in varied.varied_names(member):
            # The event weight, which is added below, takes the place of a stored column.
            if name != "weight":
                add(name, member, key_of(member, name))
    weights = {}
    if reweighting or (weighted and events.weight_name is not None):
        # With a weight of 1, a stored column of that name is ordinary data.
        is_taken = "weight" in keys and events.weighting == "none"
        for member in (None, *reweighting) if reweighting or not is_taken else ():
            own = key_of(member, WEIGHT)
            key = own if own in varied.whole else WEIGHT
            weights[add("event_weight" if is_taken else "weight", member, key)] = member
    if recutting or (is_friend and events.options.cuts):
        for member in (None, *recutting):
            add("passed", member, key_of(member, PASSED))
    table = picked(varied.whole, keys)
    if is_friend:
        return table
    return assigned(table, {name: varied.weights_of(member) for name, member in weights.items()})
