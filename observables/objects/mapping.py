"""The standard objects (`l1`, `j2`, `met`, `jet`) found in a file or mapped by the user."""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from dcsr.tables.lists import Lists, joined
from dcsr.tables.wording import Argument, ParameterError
from observables.base.names import choices, group_components, listing, standard_object
from observables.base.spellings import energy_columns, possible_energies
from observables.expressions.columns import Column, converted, derived
from observables.expressions.operations import compare, number
from observables.expressions.parser import indexed
from observables.expressions.refusals import Refusable, refused, unit_mismatch
from observables.objects.components import AGREEMENT, Components, completed
from observables.physics.particles import ELECTRON, MUON, can_be_seen, is_weak_b_hadron

COLLECTIONS = {"l": "lepton", "a": "photon", "j": "jet", "b": "bjet", "tau": "tau"}
FLAVOURS = {"electron": ELECTRON, "muon": MUON}
NUMBERED = re.compile(r"([lajb]|tau)([1-9]\d{0,3})")
# Muon, Muon[0], Jet[Jet_btag > 0.8] or Jet[Jet_btag > 0.8][0], joined by +.
SUBSCRIPT = r"\[((?>(?:[^\[\]]|\[[^\[\]]*\])*))\]"
# Blanks that the name could take or leave would be tried in every way.
TERM = re.compile(rf"\s*+([^\[\]+]*[^\[\]+\s])\s*+((?>(?:{SUBSCRIPT})*))\s*+(?:\+|$)")


class Objects:
    """Finds objects among column names.

    `column` gives the column of one of those names whatever is mapped, and `expression` that of a
    condition in a mapping.
    """

    def __init__(
        self,
        names: list[str],
        mapping: Mapping[str, str],
        column: Callable[[str], Column],
        expression: Callable[[str], Column],
    ) -> None:
        self.names = names
        self.groups = group_components(names)
        self.mapping = mapping
        self.column = column
        self.expression = expression
        self.found: dict[str, Components | None] = {}
        self.read: dict[str, Components | None] = {}
        # The stored lists that each selected collection is taken from, each with its conditions.
        self.selections: dict[str, list[tuple[str, list[Column]]]] = {}

    def find(self, name: str) -> Components | None:
        """All the components of an object or collection, or None if the file has no such thing."""
        if name not in self.found:
            # Marked first, so that within its own mapping an object's names mean stored columns.
            self.found[name] = None
            self.found[name] = self.build(name)
        return self.found[name]

    def is_mapped(self, name: str) -> bool:
        """Whether the user has mapped an object, or the collection that it is numbered in."""
        rank = NUMBERED.fullmatch(name)
        return name in self.mapping or (rank is not None and COLLECTIONS[rank[1]] in self.mapping)

    def build(self, name: str) -> Components | None:
        """Find an object by its mapping, or else among the stored columns or the collections."""
        rank = NUMBERED.fullmatch(name)
        parts: Components | None
        if name in self.mapping:
            parts = self.described(name)
        elif self.is_mapped(name):
            parts = self.assembled(name)
        else:
            parts = self.stored(name) or self.assembled(name)
        if parts is None:
            return None
        if parts["pt"].jagged and name == "particle" and "status" in parts:
            final = compare(operator.eq, "final", parts["status"], number(1))
            return self.selected(name, name, parts, final)
        if parts["pt"].jagged and name == "met":
            return leading(parts, 0)
        if parts["pt"].jagged and rank:
            if name in self.mapping:
                raise ValueError(f"{name} is one object, so choose one with an index such as [0]")
            return None
        return with_charge(parts) if re.fullmatch(r"l\d+|lepton", name) else parts

    def stored(self, name: str) -> Components | None:
        """The object whose columns have this name, or stand for this standard one."""
        owner = self.owner(name)
        return None if owner is None else self.of_columns(owner)

    def owner(self, name: str) -> str | None:
        """The prefix of that object's columns."""
        owners = [it for it in self.groups if name.lower() in (standard_object(it), it.lower())]
        return name if name in self.groups else max(owners, key=len, default=None)

    def origins(self, name: str) -> list[tuple[str, list[Column]]]:
        """The prefix of each stored list behind a collection, with the conditions on it."""
        if self.find(name) is None:
            return [] if name in self.mapping else [(name, [])]
        owner = self.owner(name)
        return self.selections.get(name, [] if owner is None else [(owner, [])])

    def selected(self, name: str, source: str, parts: Components, condition: Column) -> Components:
        """The collection `name`: those of the `parts` of `source` that meet a condition."""
        owner = self.owner(source)
        is_described = source in self.selections and (source != name or name in self.mapping)
        origins = self.selections[source] if is_described else [(owner, [])] if owner else []
        # A condition on several joined lists does not apply to any one of them.
        self.selections[name] = [(it, [*own, condition]) for it, own in origins if not origins[1:]]
        return subscripted(parts, condition)

    def of_columns(self, owner: str) -> Components | None:
        """The object whose columns have this prefix. It is read only once."""
        if owner not in self.read:
            self.read[owner] = self.read_columns(owner)
        return self.read[owner]

    def read_columns(self, owner: str) -> Components | None:
        """The components of the columns with this prefix, or None if they give no momentum."""
        energies = energy_columns(owner, self.names)
        given = {part: self.column(column) for part, column in self.groups[owner].items()}
        jagged = given["pt" if "pt" in given else "px"].jagged
        given = {
            part: column
            for part, column in given.items()
            if column.kind != "text" and column.jagged == jagged
        }
        if not ({"px", "py"} <= given.keys() or {"pt", "phi"} <= given.keys()):
            return None
        if "charge" in given and "pdgid" not in given:
            if owner.lower() in FLAVOURS:
                given["pdgid"] = pdgid(given["charge"], number(FLAVOURS[owner.lower()]))
            elif owner == "lep" and "type" in given:
                # ATLAS stores a lepton's flavour, 11 or 13, as its type.
                given["pdgid"] = pdgid(given["charge"], given["type"])
        given.pop("type", None)
        if "btag" in given and self.groups[owner]["btag"].endswith(".BTag"):
            given["btag"] = delphes_b_tag(given["btag"])
        for part in energies.keys() & given.keys():
            if (standard := f"{standard_object(owner)}_{part}") in energies[part]:
                given[part] = self.column(standard)
            else:
                given[part] = self.only_one(owner, given[part], energies[part])
        parts = completed(owner or "l1", given)
        if "e" in parts and given.keys().isdisjoint("em") and (unclear := self.unclear(owner)):
            name = f"{owner}_" if not owner.isdigit() else f"l{owner}_"
            reason = (
                f"{listing(unclear)} may be the energy or mass of {owner}; say which with "
                f"{Argument('mapping', {name + 'e': 'COLUMN'})} or "
                f"{Argument('mapping', {name + 'm': 'COLUMN'})}, "
                f"or pass {Argument('definitions', {name + 'm': '0'})}"
            )
            parts |= {part: refused(parts[part], reason) for part in "em"}
        return parts

    def unclear(self, owner: str) -> list[str]:
        """The columns that may be an object's energy or mass, and belong to no other object."""
        others = {it for name, own in self.groups.items() if name != owner for it in own.values()}
        return [name for name in possible_energies(owner, self.names) if name not in others]

    def only_one(self, owner: str, chosen: Column, names: list[str]) -> Column:
        """The column of an energy or mass with several names. It fails if their values differ."""
        others = [it for it in map(self.column, names) if it is not chosen and it.kind != "text"]
        others = [converted(it, chosen.unit) for it in others if it.jagged == chosen.jagged]
        if not others:
            return chosen

        def agreed(values: np.ndarray, *copies: np.ndarray) -> np.ndarray:
            if any(np.any(abs(copy - values) > AGREEMENT * abs(values)) for copy in copies):
                raise ParameterError(
                    f"{listing(names)} differ, and each may be meant for {owner}; "
                    "choose one, as in ",
                    Argument("mapping", {names[0]: names[1]}),
                )
            return values

        return Refusable(**vars(derived(chosen.name, chosen.unit, agreed, chosen, *others)))

    def assembled(self, name: str) -> Components | None:
        """A standard object that follows from others."""
        if match := NUMBERED.fullmatch(name):
            parts = self.find(COLLECTIONS[match[1]])
            if parts is None or not parts["pt"].jagged:
                return parts if match[2] == "1" else None
            rank = int(match[2]) - 1
            # An object that a mapping has chosen must not come up again under another number.
            for other in filter(None, map(NUMBERED.fullmatch, self.mapping)):
                if other[1] == match[1] and (chosen := self.as_chosen(other[0])):
                    parts = without(parts, chosen)
                    rank -= int(other[2]) < int(match[2])
            return leading(parts, rank)
        if name == "lepton":
            flavours = [self.stored(flavour) for flavour in FLAVOURS]
            lists = [parts for parts in flavours if parts and parts["pt"].jagged]
            return merged(lists) if lists else None
        final = self.find("particle") if name == "visible" else None
        if final and {"pdgid", "eta"} <= final.keys() and final["pt"].jagged:
            seen = derived(name, "", can_be_seen, final["eta"], final["pdgid"], kind="condition")
            return self.selected(name, "particle", final, seen)
        record = self.stored("particle") if name == "bhadron" else None
        # Only a generator's whole record, as in Delphes, has the hadrons that decayed.
        if record and {"status", "pdgid"} <= record.keys() and record["pt"].jagged:
            tags = derived("B hadron", "", is_weak_b_hadron, record["pdgid"], kind="condition")
            return subscripted(record, tags)
        jets = self.find("jet") if name == "bjet" else None
        # A real-valued tag is a discriminant, whose working point only the user knows.
        if jets and "btag" in jets and jets["btag"].kind != "real" and jets["pt"].jagged:
            tagged = compare(operator.gt, "tagged", jets["btag"], number(0))
            return self.selected(name, "jet", jets, tagged)
        return None

    def as_chosen(self, name: str) -> Components | None:
        """An object with the momentum that it has in the list that it was taken from."""
        return self.find(name)

    def describes_object(self, text: str) -> bool:
        """Whether a mapping's text starts with an object, as `Muon[0]` does, and not a column."""
        match = TERM.match(text)
        return match is not None and match[1].lower() in map(str.lower, self.groups)

    def described(self, name: str) -> Components:
        """The object or collection that a name is mapped to, by a text such as `Electron+Muon`."""
        terms: list[Components] = []
        text, position, origins = self.mapping[name], 0, []
        while position < len(text) or not terms:
            match = TERM.match(text, position)
            if match is None:
                raise ValueError("write it like Muon[0] or Electron+Muon")
            parts = self.stored(match[1])
            if parts is None:
                known = choices(match[1], self.groups) or "none"
                raise ValueError(f"no object {match[1]!r}; the objects are {known}")
            indices = list(map(self.expression, re.findall(SUBSCRIPT, match[2])))
            terms.append(reduce(subscripted, indices, parts))
            origins.append((str(self.owner(match[1])), indices))
            position = match.end()
        if len(terms) > 1 and not all(parts["pt"].jagged for parts in terms):
            raise ValueError("+ joins collections, not single objects")
        self.selections[name] = origins
        return merged(terms)


def subscripted(parts: Components, index: Column) -> Components:
    return {part: indexed(column, index) for part, column in parts.items()}


def leading(parts: Components, rank: int) -> Components:
    """The object of a collection that has a given rank by falling pT, counted from 0."""
    rows = Column("rank", inputs=(parts["pt"],), compute=lambda pt: pt.ranked(rank))
    return {
        part: replace(column, jagged=False, inputs=(column, rows), compute=Lists.at)
        for part, column in parts.items()
    }


def without(collection: Components, chosen: Components) -> Components:
    """A collection less one object, which is recognised by its transverse momentum."""

    def differs(part: str) -> Column:
        own = converted(chosen[part], collection[part].unit)
        return derived(part, "", np.not_equal, collection[part], own)

    others = derived("others", "", np.maximum, differs("pt"), differs("phi"), kind="condition")
    return subscripted(collection, others)


def merged(collections: list[Components]) -> Components:
    """Several collections as one, with the components that they share."""
    first = collections[0]
    if len(collections) == 1:
        return first
    result = {}
    for part, column in first.items():
        if all(part in other for other in collections):
            inputs = tuple(converted(other[part], column.unit) for other in collections)
            unit = column.unit if all(other.unit is not None for other in inputs) else None
            result[part] = Column(column.name, unit, column.kind, True, inputs, joined)
            if mismatch := unit_mismatch(other[part] for other in collections):
                result[part] = refused(result[part], mismatch)
    return result


def pdgid(charge: Column, flavour: Column) -> Column:
    return derived("pdgid", charge.unit, lambda q, f: -q * f, charge, flavour, kind="integer")


def delphes_b_tag(bits: Column) -> Column:
    """Delphes keeps one bit for each tagger of its card, and bit 0 for the default b tagger.

    The other bits may be further working points or charm tags, which the file does not record.
    """
    if bits.kind == "real":
        return bits
    return derived("btag", bits.unit, lambda values: values % 2, bits, kind="integer")


def with_charge(lepton: Components) -> Components:
    """A lepton with the charge that its PDG code implies, if it has none of its own."""
    if "charge" in lepton or "pdgid" not in lepton:
        return lepton
    code = lepton["pdgid"]
    charge = derived("charge", code.unit, lambda codes: -np.sign(codes), code, kind="integer")
    return {**lepton, "charge": charge}
