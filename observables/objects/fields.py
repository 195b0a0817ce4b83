"""The fields of a list of objects, which a formula knows as `NAME_FIELD` however they are stored.

So `Jet_pt` may be Delphes' `Jet.PT` or follow from `Jet_px` and `Jet_py`, and after the mapping
`good=Jet[Jet_pt > 30 GeV]`, `good_area` is `Jet_area` of the selected jets.
"""

from collections.abc import Callable, Collection
from functools import reduce

from observables.expressions.columns import Column, stored_inputs
from observables.expressions.parser import indexed
from observables.objects.components import Components
from observables.objects.mapping import Objects, merged

Lookup = Callable[[str], Column]


def further_fields(
    objects: Objects, name: str, names: Collection[str], column: Lookup
) -> Components:
    """The fields of a list that are no standard components. `column` reads one of the `names`."""
    terms = []
    for owner, conditions in objects.origins(name):
        # The subjets in `FatJet_sub_pt` are a list of their own.
        others = [it for it in objects.groups if it != owner and it.startswith(owner)]
        taken = set(objects.groups.get(owner, {}).values())
        own = {
            it[len(owner) + 1 :]: column(it)
            for it in names
            if _belongs(it, [owner]) and it not in taken and not _belongs(it, others)
        }
        lists = {field: it for field, it in own.items() if it.jagged and it.kind != "text"}
        terms.append({field: reduce(indexed, conditions, it) for field, it in lists.items()})
    return merged(terms) if terms else {}


def _belongs(name: str, owners: Collection[str]) -> bool:
    return name.startswith(tuple(owner + mark for owner in owners for mark in "_."))


def has_own_mass(parts: Components) -> bool:
    """Whether a mass or energy is stored. An object without either counts as massless."""
    momentum = stored_inputs(parts[it] for it in ("px", "py", "pz") if it in parts)
    return "m" in parts and not set(stored_inputs([parts["m"]])) <= set(momentum)
