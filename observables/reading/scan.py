"""One pass over one file: read what is needed, apply the cuts, compute the columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dcsr.tables.lists import Values
from dcsr.tables.patterns import matches
from dcsr.tables.roles import IDENTITY_COLUMNS, is_identifier
from dcsr.tables.units import Unit
from observables.base.placeholders import masked
from observables.base.varied_table import PASSED, key_of
from observables.expressions.columns import Column, Observed, observed_steps, stored_inputs
from observables.expressions.evaluation import Given, evaluate
from observables.formats.source import Chunk, blaming
from observables.reading.guards import Guard, Guards
from observables.reading.identifying import IdentityValues, RowIdentifier
from observables.reading.resolver import Resolver
from observables.reading.tally import FileTotals, Tally

if TYPE_CHECKING:
    from observables.reading.variations.members import Member

# A few stored columns may give hundreds of observables, so the output bounds a chunk too.
MAX_COMPUTED_VALUES = 8_000_000


@dataclass(frozen=True)
class Piece:
    """The result for one chunk.

    `passed` has an entry for every event that was read. `values` and `identities` hold only the
    events that are kept.
    """

    values: dict[str, Values]
    passed: np.ndarray
    identities: IdentityValues
    units: Mapping[str, Unit]
    # How the jets of the file were clustered, if it says so.
    jets: str | None


def stored_chunks(resolver: Resolver, names: list[str], most_events: int) -> Iterator[Chunk]:
    """Chunks of stored columns, with declared placeholders as NaN."""
    placeholders = {
        name: [
            value
            for pattern, value in resolver.options.missing
            if pattern == name or (matches(name, pattern) and not is_identifier(name))
        ]
        for name in names
    }
    with blaming(resolver.source.path):
        for chunk in resolver.source.chunks(names):
            chunk = {name: masked(chunk[name], placeholders[name]) for name in names}
            size = len(chunk[names[0]])
            if size <= most_events:
                yield chunk
                continue
            for start in range(0, size, most_events):
                rows = np.arange(size) // most_events == start // most_events
                yield {name: values[rows] for name, values in chunk.items()}


def scan(
    resolver: Resolver,
    wanted: Mapping[str, Column],
    units: Mapping[str, Unit],
    tally: Tally,
    *,
    keep_failed: bool = False,
    guard: Guard = "all",
    identifier: RowIdentifier | None = None,
    members: "Sequence[Member] | None" = None,
) -> Iterator[Piece]:
    """Compute the `wanted` columns of a file chunk by chunk, and add its cut flow to `tally`.

    With the `members` of some variations, an event is kept if it passes under any of them, and
    the values are the columns of a `VariedTable`.
    """
    columns = list(wanted.values())
    weight = [] if resolver.weight is None else [resolver.weight]
    varied = [it for each in members or () for it in (*each.columns.values(), *(each.cuts or ()))]
    guards = Guards(resolver, [*columns, *varied], guard)
    observed = observed_steps([*resolver.cuts, *columns])
    if identifier is None and (members or not all(column.catalogued for column in observed)):
        identifier = RowIdentifier.of(resolver)
    identifying = identifier.columns if identifier else []
    inputs = stored_inputs([*columns, *varied, *resolver.cuts, *weight, *identifying])
    needed = list(dict.fromkeys(it.name for it in inputs if it.name not in IDENTITY_COLUMNS))
    most_events = max(1, MAX_COMPUTED_VALUES // max(len(columns) + len(varied), 1))
    units = {**units, **{key_of(m.label, it): units[it] for m in members or () for it in m.columns}}
    earlier, start = tally.before_cuts(), 0
    for read in stored_chunks(resolver, needed or [next(iter(resolver.stored))], most_events):
        size = len(next(iter(read.values())))
        identities = identifier.identities(read, start, size) if identifier else {}
        read, start = {**read, **identities}, start + size
        whole = with_computed(read, observed, size) if keep_failed else read
        passed, left = apply_cuts(resolver, resolver.cuts, whole, observed, tally)
        flags = {} if members is None else {PASSED: passed, **varied_cuts(resolver, members, read)}
        if len(flags) > 1:
            passed = np.any(list(flags.values()), axis=0)
            left = {name: values[passed] for name, values in read.items()}
        chunk, size = (whole, size) if keep_failed else (left, int(np.count_nonzero(passed)))
        guards.check(read, chunk)
        values = dict(zip(wanted, evaluate(columns, chunk, size), strict=True))
        for name, column in values.items():
            is_real = isinstance(column, np.ndarray) and column.dtype.kind == "f"
            if is_real and (count := np.count_nonzero(np.isnan(np.asarray(column)))):
                tally.missing[name] += int(count)
        values |= {key: flag[passed | keep_failed] for key, flag in flags.items()}
        for member in members or ():
            own = evaluate(list(member.columns.values()), chunk, size)
            values |= {
                key_of(member.label, k): it for k, it in zip(member.columns, own, strict=True)
            }
        identities = {name: np.asarray(chunk[name]) for name in identities}
        yield Piece(values, passed, identities, units, resolver.source.jets)
    events, total = tally.before_cuts()
    source = resolver.source
    tally.files[source.path] = FileTotals(
        events - earlier[0], total - earlier[1], source.generation
    )


def varied_cuts(
    resolver: Resolver, members: "Sequence[Member]", chunk: Given
) -> dict[str, np.ndarray]:
    """Which events pass, for each member that changes a cut."""
    return {
        key_of(it.label, PASSED): apply_cuts(resolver, it.cuts, chunk, [], Tally())[0]
        for it in members
        if it.cuts
    }


def with_computed(chunk: Given, observed: list[Observed], size: int) -> Given:
    """The chunk with the values of these observables added, so that later steps reuse them."""
    return {**chunk, **dict(zip(observed, evaluate([*observed], chunk, size), strict=True))}


def computed_with(cut: Column, observed: list[Observed]) -> list[Observed]:
    """A cut's observables, and all others that need its jets, so that none is clustered twice."""
    own = observed_steps([cut])
    jets: set[tuple[str, float]] = set()
    sharing = own
    while more := {choice for column in sharing for choice in column.clusterings} - jets:
        jets |= more
        sharing = [column for column in observed if column.clusterings & jets]
    return own + sharing


def apply_cuts(
    resolver: Resolver, cuts: list[Column], chunk: Given, observed: list[Observed], tally: Tally
) -> tuple[np.ndarray, Given]:
    """Which events pass, and the chunk with only those. Each cut sees what the last one left."""
    size = len(next(iter(chunk.values())))
    weights = None
    if resolver.weight is not None:
        weights = np.asarray(evaluate([resolver.weight], chunk, size)[0])
    tally.record(0, "all events", size, weights)
    passed = np.ones(size, bool)
    for position, (text, cut) in enumerate(zip(resolver.options.cuts, cuts, strict=True)):
        chunk = with_computed(chunk, computed_with(cut, observed), size)
        outcome = np.asarray(evaluate([cut], chunk, size)[0], float)
        keep = outcome == 1
        size = int(np.count_nonzero(keep))
        weights = None if weights is None else weights[keep]
        chunk = {name: values[keep] for name, values in chunk.items()}
        passed[np.flatnonzero(passed)[~keep]] = False
        tally.record(position + 1, text, size, weights, int(np.isnan(outcome).sum()))
    return passed, chunk
