"""Reading events under their variations: one pass over the files, and one for each varied tree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from dcsr.tables.frames import in_units, units_of
from dcsr.tables.patterns import matches
from dcsr.tables.roles import ENTRY, EVENT, IDENTITY_COLUMNS, NUMBER, SOURCE
from observables.base.names import listing
from observables.base.variation import Variation
from observables.base.varied_table import (
    PASSED,
    WEIGHT,
    VariedTable,
    as_member,
    assigned,
    key_of,
    member_and_name,
    picked,
)
from observables.expressions.operations import constant
from observables.expressions.refusals import context
from observables.formats.recognition import open_source
from observables.objects.keys import Key
from observables.reading.declared_units import with_units
from observables.reading.event_files import Request
from observables.reading.events import Events
from observables.reading.variations.members import Members
from observables.reading.variations.objects import built_objects

# No variation of one standard deviation changes the sum of the weights by this factor.
IMPLAUSIBLE_FACTOR = 10
# Trees of the same events differ only in the few that cross the cuts of whoever wrote them.
LEAST_SHARED = 0.5


@dataclass
class Effects:
    """What the variations did to the tables that were added, by which mistakes are found."""

    variations: Sequence[Variation]
    changing: set[str] = field(default_factory=set)
    names: list[str] = field(default_factory=list)
    # The sum of the absolute weights under each member, and nominally under None.
    sums: dict[str | None, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, varied: VariedTable) -> "Effects":
        self.names = [name for name in varied.names if name not in IDENTITY_COLUMNS]
        self.sums[None] += float(np.nansum(abs(varied.weights)))
        for variation in self.variations:
            if variation.name not in self.changing and varied.changes_anything(variation.name):
                self.changing.add(variation.name)
            for member in variation.members:
                weights = varied.weights_of(member)
                self.sums[member] += float(np.nansum(abs(weights)))
                if count := np.count_nonzero(~np.isfinite(weights) & np.isfinite(varied.weights)):
                    raise ValueError(
                        f"in the variation {variation.text!r}, the weight of {member} is missing "
                        f"or infinite in {count:,} events; check that the files have that entry"
                    )
        return self

    def require_plausible_weights(self) -> None:
        for variation in self.variations:
            if not any(change.targets == ("weight",) for change in variation.changes):
                continue
            for member in variation.members if self.sums[None] else ():
                factor = self.sums[member] / self.sums[None]
                if not 1 / IMPLAUSIBLE_FACTOR < factor < IMPLAUSIBLE_FACTOR:
                    raise ValueError(
                        f"in the variation {variation.text!r}, {member} changes the weights by a "
                        f"factor of {factor:.3g}; 'multiply weight by' takes factors near 1, and "
                        "'replace weight by' takes whole weights"
                    )

    def idle(self) -> list[str]:
        """A message for each variation that changed nothing, though its size is not zero."""
        return [
            f"the variation {it.text!r} changes nothing: the weights, the events that pass and "
            f"the values of {listing(self.names, 5) or 'the columns'} stay as they are"
            for it in self.variations
            if it.name not in self.changing and not it.is_zero
        ]

    def require_changes(self) -> None:
        for message in self.idle():
            raise ValueError(f"{message}. Vary the columns that should change, or leave it out")


def require_one_sample(variations: Sequence[Variation], sample: str | None) -> None:
    """Refuse what only an analysis of several named samples can do."""
    for it in variations:
        if any(change.verb == "use sample" for change in it.changes_for(sample)):
            raise ValueError(
                f"the variation {it.text!r} has other rows than these events, since it takes "
                "another sample; read that sample by itself"
            )
        if it.samples and sample is None:
            raise ValueError(
                f"the variation {it.text!r} is for some samples, and these events have no name; "
                "leave out its 'for'"
            )


def require_applicable(events: Events, variation: Variation, sample: str) -> None:
    """Refuse a variation that names a column, an object or a tree which the events lack."""
    first = _with_built_objects(events, [variation], sample).first
    Members([variation], sample).of(first, {WEIGHT: first.weight or constant("1", 1.0, None)})
    with context("the variation", variation.text):
        for *_, tree in _trees([variation], sample):
            _events_of_tree(events, tree)


def varied_table(
    events: Events,
    columns: Iterable[Request] | None,
    variations: Sequence[Variation],
    sample: str | None,
    *,
    gev: bool = False,
    group: str | None = None,
    keep_failed: bool = False,
) -> VariedTable:
    """The rows that pass under any member, each with its identity. Other samples are left out."""
    requests = events.expand(columns)
    trees = _trees(variations, sample)
    runs = events.schema.run_numbers if trees else []
    runs = [name for name in runs if name in events.first.stored]
    wanted = [*requests.values(), *runs]
    prepared = _with_built_objects(events, variations, sample)
    whole = prepared.identified_table(wanted, gev, group, Members(variations, sample), keep_failed)
    events.tally = prepared.tally
    for variation, member, tree in trees:
        with context("the variation", variation.text):
            other = _events_of_tree(events, tree)
            own = [*requests.values(), *(name for name in runs if name in other)]
            table = other.identified_table(own, gev, group, Members([], None))
            whole = _with_tree(
                whole, table, member, [it for it in runs if it in other], events, other
            )
    unwanted = set(runs).difference(requests)
    whole = picked(whole, {key: key for key in whole if member_and_name(key)[1] not in unwanted})
    varied = VariedTable(whole, variations)
    Effects(variations).add(varied).require_plausible_weights()
    return varied


def varied_chunks(
    events: Events, columns: Iterable[Request], variations: Sequence[Variation], keep_failed: bool
) -> Iterator[VariedTable]:
    """The rows a chunk at a time, indexed by entry, or by −1 if only a varied tree has them."""
    if _trees(variations, None):
        # A tree's events may be in any order, so all of them have to be at hand.
        varied = varied_table(events, columns, variations, None, keep_failed=True)
        whole, count = varied.whole.drop(columns=list(IDENTITY_COLUMNS)), len(varied)
        entries = np.where(np.arange(count) < events.tally.cut_flow[0].events, np.arange(count), -1)
        varied = VariedTable(whole.set_axis(pd.Index(entries, name="entry")), variations)
        yield varied if keep_failed else varied[varied.passed_any]
        return
    prepared, members = _with_built_objects(events, variations, None), Members(variations, None)
    for table in prepared.entry_chunks(columns, False, False, keep_failed, "computed", members):
        events.tally = prepared.tally
        yield VariedTable(table, variations)


def _trees(variations: Sequence[Variation], sample: str | None) -> list[tuple[Variation, str, str]]:
    """Each member that is stored as a tree, after its variation and before the tree's name."""
    return [
        (variation, member, str(tree))
        for variation in variations
        for change in variation.changes_for(sample)
        if change.verb == "use tree"
        for member, tree in zip(variation.members, change.values, strict=True)
    ]


def _events_of_tree(events: Events, tree: str) -> Events:
    """Another tree of the same files, which often has only some of the nominal branches."""
    source, options = open_source(events.paths[0], tree), events.options
    stored, matched = with_units(source, options)
    units = {pattern: unit for pattern, unit in options.units.items() if matched[pattern]}
    missing = [it for it in options.missing if any(matches(name, it[0]) for name in stored)]
    return Events(events.paths, replace(options, tree=tree, units=units, missing=missing), source)


def _with_built_objects(
    events: Events, variations: Sequence[Variation], sample: str | None
) -> Events:
    """The same events, with columns for the varied objects that are built from particles.

    The catalogue builds such an object anew unless a definition changes it, so each gets a
    definition that leaves it as it is.
    """
    changes = [it for variation in variations for it in variation.changes_for(sample)]
    targets = [name for it in changes if not it.changes_weight for name in it.targets]
    changed = events.first.redefined.changed if events.first.redefined else []
    built = built_objects(events.first, targets) if targets else []
    names = [it if it == "met" else f"{it}_pt" for it in built if Key(it, False) not in changed]
    if not names:
        return events
    definitions = {**events.options.definitions, **{name: name for name in names}}
    return Events(
        events.paths, replace(events.options, definitions=definitions), events.first.source
    )


def _with_tree(
    whole: pd.DataFrame,
    table: pd.DataFrame,
    member: str,
    runs: list[str],
    nominal: Events,
    other: Events,
) -> pd.DataFrame:
    """`whole` with a varied tree's `table` as a member, and with the events that only that has."""
    sizes = [[it.tally.files[path].events for path in it.paths] for it in (nominal, other)]
    is_numbered = bool(whole[NUMBER].any() and table[NUMBER].any())
    tree = f"the tree {other.options.tree!r} has other rows than the nominal one"
    if not is_numbered and sizes[0] != sizes[1] and len(table):
        raise ValueError(
            f"{tree}: {sum(sizes[1]):,} in place of {sum(sizes[0]):,}, and no event numbers by "
            "which to match them"
        )
    keys = [SOURCE, NUMBER, *runs] if is_numbered else [SOURCE, ENTRY]
    # The rows of one event, such as its candidates, are matched in their order.
    ours, theirs = (
        pd.MultiIndex.from_frame(it[keys].assign(**{"@row": it.groupby(keys).cumcount()}))
        for it in (whole, table)
    )
    rows = ours.get_indexer(theirs)
    is_new = rows < 0
    if (~is_new).sum() < LEAST_SHARED * min(len(whole), len(table)):
        raise ValueError(f"{tree}: only {(~is_new).sum():,} of its {len(table):,} events match")
    values = pd.DataFrame(in_units(table, units_of(whole)), copy=False)
    new = values[is_new].assign(**{EVENT: values[EVENT][is_new] + len(whole) + whole[EVENT].max()})
    if is_numbered:
        # These entries are those of another tree, and must not be taken for the nominal one's.
        new[ENTRY] += max(*sizes[0], whole[ENTRY].max() + 1)
    rows[is_new] = len(whole) + np.arange(len(new))
    attributes, whole = (
        whole.attrs,
        pd.concat([whole, as_member(new, [], whole)], ignore_index=True),
    )
    names = [name for name in values if name not in (*IDENTITY_COLUMNS, PASSED)]
    places = pd.Series(np.arange(len(whole)))
    places.iloc[rows] = len(whole) + np.arange(len(rows))
    # An event that the tree lacks keeps its nominal values, and fails.
    both = pd.concat([whole[names], values[names]], ignore_index=True).take(places)
    both = both.set_axis([key_of(member, name) for name in names], axis=1).set_axis(whole.index)
    whole = assigned(whole, {**both, key_of(member, PASSED): places >= len(whole)})
    units = attributes["units"]
    units = units | {key_of(member, it): units[it] for it in [*names, WEIGHT] if it in units}
    whole.attrs = attributes | {"units": units}
    return whole
