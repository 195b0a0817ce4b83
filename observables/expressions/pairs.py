"""`best_pair`: of all pairs of objects that meet a condition, the one with the least score.

Within the call, each quantity is a list with one entry for every pair in the event. So the
condition and the score are ordinary expressions on lists.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from dcsr.tables.lists import Lists, require_same_lengths
from dcsr.tables.syntax import BEST_PAIR, quoted
from observables.expressions.columns import Column, derived
from observables.expressions.operations import as_condition, in_common_unit
from observables.physics import kinematics
from observables.physics.kinematics import Floats, Momentum

Lookup = Callable[[str], Column]

MEMBERS = ("first", "second")
OF_SUM = dict.fromkeys(("m", "pt", "px", "py", "pz", "p", "e", "mt")) | {
    "eta": "",
    "y": "",
    "phi": "rad",
}
BETWEEN: dict[str, tuple[str, Callable[[Momentum, Momentum], Floats]]] = {
    "dr": ("", kinematics.delta_r),
    "deta": ("", lambda a, b: abs(a.eta - b.eta)),
    "dphi": ("rad", lambda a, b: abs(kinematics.delta_phi(a, b))),
}
USAGE = (
    f"write {BEST_PAIR}(LIST, CONDITION, SCORE), as in "
    f"{BEST_PAIR}(lepton, first.pdgid == -second.pdgid, abs(pair.m - 91.19 GeV))"
)
# A pair is held as one number, with its members' places in their lists as digits of this base.
# Unlike rows, places stay valid when a cut removes events.
_BASE = 2**31


class Pairs:
    """Every pair from one list of objects, harder one first, or with one from each of two lists."""

    def __init__(self, lists: list[str], lookup: Lookup) -> None:
        self.lists, self.lookup = (lists[0], lists[-1]), lookup
        self.known: dict[str, Column] = {}
        compute: Callable[..., Lists]
        if len(set(lists)) == 1:
            inputs, compute = [_field(lookup, lists[0], "pt")], _pairs_within
        else:
            inputs = [_field(lookup, name, part) for name in lists for part in ("pt", "phi")]
            compute = _pairs_between
        self.places = Column("pairs", "", "integer", True, tuple(inputs), compute)

    def named(self, name: str) -> Column:
        """What a name means within the condition and the score."""
        head, dot, rest = name.partition(".")
        if not dot or head not in (*MEMBERS, "pair"):
            return self.lookup(name)
        if name not in self.known:
            self.known[name] = (
                self.of_both(rest) if head == "pair" else self.of_member(MEMBERS.index(head), rest)
            )
        return self.known[name]

    def of_member(self, member: int, field: str) -> Column:
        column = _field(self.lookup, self.lists[member], field)
        inputs = (column, _field(self.lookup, self.lists[member], "pt"), self.places)
        name = f"{MEMBERS[member]}.{field}"
        return Column(name, column.unit, column.kind, True, inputs, partial(_of_member, member))

    def of_both(self, field: str) -> Column:
        name = f"pair.{field}"
        if field == "charge":
            charges = [self.named(f"{member}.charge") for member in MEMBERS]
            return derived(name, charges[0].unit, np.add, *charges, kind=charges[0].kind)
        if field not in OF_SUM and field not in BETWEEN:
            raise ValueError(
                f"a pair has no {field!r}; choose from {', '.join([*OF_SUM, *BETWEEN])} "
                "and charge, or take a member's, as in first.pt"
            )
        axes = [f"{member}.{axis}" for member in MEMBERS for axis in ("px", "py", "pz", "e")]
        unit, components = in_common_unit(*map(self.named, axes))

        def function(*values: Floats) -> Floats:
            a, b = Momentum(*values[:4]), Momentum(*values[4:])
            return BETWEEN[field][1](a, b) if field in BETWEEN else getattr(a + b, field)

        plain = BETWEEN[field][0] if field in BETWEEN else OF_SUM[field]
        return derived(name, unit if plain is None else plain, function, *components)


@dataclass(frozen=True, eq=False, kw_only=True)
class BestPair(Column):
    """The mass of the chosen pair, from which its other quantities can be had."""

    pairs: Pairs
    # The chosen pair's place among the pairs of its event, or −1.
    choice: Column

    def part(self, name: str, field: str) -> Column:
        """The column of a field such as `pt`, `first.charge` or `others.eta`."""
        head, _, rest = field.partition(".")
        if head == "others":
            return self.others(name, rest)
        column = self.pairs.named(field if head in MEMBERS and rest else f"pair.{field}")
        return Column(name, column.unit, column.kind, False, (column, self.choice), _of_choice)

    def others(self, name: str, field: str) -> Column:
        """A field of the objects that are not in the pair."""
        if len(set(self.pairs.lists)) > 1:
            raise ValueError(f"{name}: only a pair from a single list has others")
        column, pt = (_field(self.pairs.lookup, self.pairs.lists[0], it) for it in (field, "pt"))
        inputs = (column, pt, self.pairs.places, self.choice)
        return Column(name, column.unit, column.kind, True, inputs, _of_others)


def best_pair(
    name: str, arguments: list[str], lookup: Lookup, parse: Callable[[str, Lookup], Column]
) -> BestPair:
    """The column of a call, from the text of its arguments."""
    lists = [it.strip("`") for it in arguments[:2]]
    if len(arguments) < 3 or (len(arguments) == 3 and not _is_list(lookup, lists[1])):
        lists = lists[:1]
    expressions = arguments[len(lists) :]
    if len(expressions) not in (1, 2):
        raise ValueError(USAGE)
    for one in lists:
        if not _is_list(lookup, one):
            raise ValueError(f"{one!r} is no list of objects, such as lepton, jet or Muon; {USAGE}")
    pairs = Pairs(lists, lookup)
    *conditions, score = (parse(text, pairs.named) for text in expressions)
    if score.kind == "condition":
        raise ValueError(f"the score {score.name!r} is a condition, and must be a number; {USAGE}")

    def allowed(places: Floats, scores: Floats, holds: Floats | int = 1) -> Floats:
        return np.where(holds == 1, scores, np.nan) + np.zeros(len(places))

    scores = derived(name, score.unit, allowed, pairs.places, score, *map(as_condition, conditions))
    choice = Column(name, "", "integer", False, (scores,), _place_of_least)
    mass = pairs.named("pair.m")
    return BestPair(
        name, mass.unit, inputs=(mass, choice), compute=_of_choice, pairs=pairs, choice=choice
    )


def _is_list(lookup: Lookup, name: str) -> bool:
    if quoted(name) == name and name.partition(".")[0] not in (*MEMBERS, "pair"):
        with suppress(ValueError):
            return _field(lookup, name, "pt").jagged
    return False


def _field(lookup: Lookup, objects: str, field: str) -> Column:
    """A list's column, which is called `Muon_pt` or `Muon.pt`. Every list has an `index`."""
    for separator in "._" if "." in objects else "_.":
        with suppress(ValueError):
            if (column := lookup(f"{objects}{separator}{field}")).jagged:
                return column
    if field == "index":
        inputs = (_field(lookup, objects, "pt"),)
        return Column(field, "", "integer", True, inputs, lambda it: Lists(it.counts, _places(it)))
    raise ValueError(
        f"{objects} has no {field!r}, since there is no list {objects}_{field}; a standard list "
        "has only the standard components, so pair the file's own, such as Muon, to use its others"
    )


def _places(lists: Lists) -> np.ndarray:
    """Each entry's place within its own list."""
    return np.arange(len(lists.values)) - lists.offsets[lists.owners]


def _pairs_within(pt: Lists) -> Lists:
    a, b = pt.pairs_with(pt)
    is_harder = (pt.values[a] > pt.values[b]) | ((pt.values[a] == pt.values[b]) & (a < b))
    return _packed(pt, a[is_harder], pt, b[is_harder])


def _pairs_between(pt: Lists, phi: Lists, other_pt: Lists, other_phi: Lists) -> Lists:
    """An object that is in both lists, as a b jet is among all jets, makes no pair with itself."""
    a, b = pt.pairs_with(other_pt)
    differ = (pt.values[a] != other_pt.values[b]) | (phi.values[a] != other_phi.values[b])
    return _packed(pt, a[differ], other_pt, b[differ])


def _packed(first: Lists, a: np.ndarray, second: Lists, b: np.ndarray) -> Lists:
    counts = np.bincount(first.owners[a], minlength=len(first))
    return Lists(counts, _places(first)[a].astype(np.int64) * _BASE + _places(second)[b])


def _of_member(member: int, column: Lists, pt: Lists, pairs: Lists) -> Lists:
    require_same_lengths(column, pt)
    rows = column.offsets[pairs.owners] + np.divmod(pairs.values, _BASE)[member]
    return Lists(pairs.counts, column.values[rows])


def _place_of_least(scores: Lists) -> np.ndarray:
    rows = Lists(scores.counts, -scores.values).ranked(0)
    return np.where(rows < 0, -1, rows - scores.offsets[:-1])


def _of_choice(column: Lists, choice: np.ndarray) -> np.ndarray:
    return column.at(np.where(choice < 0, -1, column.offsets[:-1] + choice))


def _of_others(column: Lists, pt: Lists, pairs: Lists, choice: np.ndarray) -> Lists:
    require_same_lengths(column, pt)
    found = choice >= 0
    keep = found[column.owners]
    for places in np.divmod(pairs.values[(pairs.offsets[:-1] + choice)[found]], _BASE):
        keep[column.offsets[:-1][found] + places] = False
    return Lists(column.counts_where(keep), column.values[keep])
