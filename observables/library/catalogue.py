"""Every observable by name, and tables of them.

catalogue["s_mass"](table)
register(lambda pt_ll, met: pt_ll / met, name="balance", unit="")
compute(table, ["hww_masses", "balance"])
"""

import difflib
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from observables.library import groups, hww, menu, radiation, two_decays, vbf, vh, whole_event
from observables.library.adoption import ObservableLike, adopt
from observables.library.groups import Group
from observables.library.jet_choice import CHOICE, JetChoice
from observables.library.observable import Observable, evaluate
from observables.library.view import Table

_WITH_JETS = re.compile(rf"(\w+?)_({CHOICE})")


class Catalogue(Mapping[str, Observable]):
    """Observables by name.

    It lists the papers' variables and the registered ones, and also finds every name that the
    menu, the masses of two decays, the jet shapes or a jet suffix can build, such as `dr_j1_l2`,
    `mt2_bb` or `m_bb_kt12`.
    """

    def __init__(self) -> None:
        self._registered: dict[str, Observable] = {}

    @cached_property
    def groups(self) -> dict[str, Group]:
        return groups.built_in()

    @cached_property
    def unlisted(self) -> list[str]:
        """The members of groups that are not in the list, though they are found by name."""
        names = self.expand(name for name, group in self.groups.items() if not group.is_listed)
        return [name for name in names if name not in self._listed]

    def __getitem__(self, name: str) -> Observable:
        found = self._find(name)
        if found is None:
            raise KeyError(self._unknown(name))
        return found

    def __contains__(self, name: object) -> bool:
        return self._find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed | self._registered)

    def __len__(self) -> int:
        return len(self._listed | self._registered)

    def expand(self, names: Iterable[str]) -> list[str]:
        """The names with each group, which may carry a jet suffix, replaced by its members."""
        return list(dict.fromkeys(member for name in names for member in self._members(name)))

    def suggest(self, name: str) -> list[str]:
        """Names of observables and groups that resemble this one."""
        known = dict.fromkeys([*self, *self.groups, *self.unlisted])
        return difflib.get_close_matches(name.lower(), list(known))

    def hint(self, name: str) -> str:
        """What to try in place of an unknown name."""
        near = self.suggest(name)
        return f"did you mean {' or '.join(near)}?" if near else "`dcsr catalogue` lists them"

    def register(
        self,
        function: ObservableLike | Callable[..., Any],
        /,
        *,
        name: str | None = None,
        unit: str | None = None,
        label: str | None = None,
        source: str = "user",
        overwrite: bool = False,
    ) -> Observable:
        """Add a learned formula, or a function whose parameters name columns or observables.

        A function receives arrays with energies in GeV and angles in radians, and `unit` is that
        of its result. A formula has its own unit, and is converted if `unit` is another.
        """
        added = adopt(function, self._unless_stored, name, unit)
        if added.name in self._registered and not overwrite:
            raise ValueError(f"{added.name!r} is already registered; pass overwrite=True")
        if self._built_in(added.name) or self._members(added.name) != [added.name]:
            raise ValueError(f"{added.name!r} is a built-in name; choose another with name=")
        self._registered[added.name] = replace(added, label=label or added.label, source=source)
        return self._registered[added.name]

    def compute(self, table: Table, wanted: str | Iterable[str | ObservableLike]) -> pd.DataFrame:
        """A table of the wanted observables and groups, which share their work.

        A name that is already a column is copied. Units are in `attrs["units"]`.
        """
        chosen = self._choose(wanted, table)
        computed = [one for one in chosen.values() if one is not None]
        result = pd.DataFrame(
            evaluate(computed, table).T,
            columns=[one.name for one in computed],
            index=table.index if isinstance(table, pd.DataFrame) else None,
            copy=False,
        )
        if stored := {name: table[name] for name, one in chosen.items() if one is None}:
            result = pd.concat([result, pd.DataFrame(stored)], axis=1)[list(chosen)]
        units = getattr(table, "attrs", {}).get("units", {})
        result.attrs = {"units": {name: units[name] for name in stored if name in units}}
        result.attrs["units"] |= {one.name: one.unit for one in computed}
        return result

    @cached_property
    def _fixed(self) -> dict[str, Observable]:
        families = [hww.observables(), vbf.observables(), vh.radiation()]
        families += [*map(vh.kinematic, ("ll", "lnu"))]
        families += map(whole_event.observables, whole_event.SETS)
        return {one.name: one for family in families for one in family}

    @cached_property
    def _listed(self) -> dict[str, Any]:
        grouped = (name for it in self.groups.values() if it.is_listed for name in it.members)
        return dict.fromkeys([*grouped, *self._fixed, "m_aa", *radiation.names(("j1", "j2"))])

    def _find(self, name: object) -> Observable | None:
        if not isinstance(name, str):
            return None
        return self._registered.get(name) or self._built_in(name)

    def _built_in(self, name: str) -> Observable | None:
        match = _WITH_JETS.fullmatch(name)
        base = match[1] if match else name
        found = self._fixed.get(base) or menu.build(base) or radiation.build(base)
        found = found or two_decays.build(base)
        return _reclustered(found, name, JetChoice.parse(match[2])) if match and found else found

    def _members(self, name: str) -> list[str]:
        if name in self.groups:
            return list(self.groups[name].members)
        match = _WITH_JETS.fullmatch(name)
        if match is None or match[1] not in self.groups:
            return [name]
        members = self.groups[match[1]].members
        return [one if _WITH_JETS.fullmatch(one) else f"{one}_{match[2]}" for one in members]

    def _unknown(self, name: str) -> str:
        return f"no column or observable {name!r}; {self.hint(str(name))}"

    def _choose(
        self, wanted: str | Iterable[str | ObservableLike], stored: Container[str]
    ) -> dict[str, Observable | None]:
        """What to compute under each name, and `None` for a column that is there already."""
        chosen: dict[str, Observable | None] = {}
        asked_by: dict[str, object] = {}
        for item in [wanted] if isinstance(wanted, str) else wanted:
            if isinstance(item, str):
                names = [item] if item in stored else self._members(item)
                found = {name: self._unless_stored(name, stored) for name in names}
            else:
                found = {item.name: adopt(item, self._unless_stored)}
            for name, observable in found.items():
                origin = name if isinstance(item, str) or item is self._find(name) else item
                if asked_by.setdefault(name, origin) != origin:
                    raise ValueError(f"two different observables are both called {name!r}")
                chosen[name] = observable
        return chosen

    def _unless_stored(self, name: str, stored: Container[str]) -> Observable | None:
        if name in stored:
            return None
        if name not in self:
            raise ValueError(self._unknown(name))
        return self[name]


def _reclustered(base: Observable, name: str, choice: JetChoice) -> Observable:
    return replace(
        base,
        name=name,
        label=rf"{base.label}\ [{choice.label}]",
        description=f"{base.description}; jets: {choice}",
        function=lambda view: base.function(view.with_jets(choice)),
    )


catalogue = Catalogue()
register = catalogue.register
compute = catalogue.compute
