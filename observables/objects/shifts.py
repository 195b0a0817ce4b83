"""An object after some of its components were redefined.

What a definition leaves open is held fixed:

- A new pT, |p|, η or φ keeps the mass, and the others of pT, η and φ.
- A new px, py or pz keeps the mass, and the other two of them.
- A new mass or energy keeps the momentum. If both are new, only its direction is kept.

A change is applied to the earlier value of each component, so that a factor of 1 changes nothing
even in a file whose pT comes from another fit than its px and py.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dcsr.tables.operators import wrap
from observables.base.names import listing
from observables.base.spellings import DEPENDENT
from observables.expressions.columns import Column, converted, derived
from observables.expressions.refusals import failing_where, is_refusable
from observables.objects.components import AGREEMENT, Components, cartesian, checked, following
from observables.physics.coordinates import PLAIN_UNITS, energy, mass_of
from observables.physics.kinematics import Floats, Momentum

TRANSVERSE = {"px", "py", "pt", "phi"}
ATTRIBUTES = {"rapidity": "y"}


def finite_or(values: Floats, fallback: Floats) -> Floats:
    """The values, with those of `fallback` where they are NaN or infinite."""
    return np.where(np.isfinite(values), values, fallback)


def unless_repaired(old: Floats, other: Floats, new: Floats) -> Floats:
    """The earlier value from which a change is measured, which is usually `old`.

    A file may give a quantity twice, as `old` and as `other`. A definition that sets the one to the
    other, as `pt=hypot(px, py)` does, only repairs it. It then counts as no change, so that the
    other components stay as they are.
    """
    return np.where(abs(new - other) <= 1e-12 * abs(other), new, old)


def moved(part: str, stored: Floats, before: Floats, after: Floats) -> Floats:
    """A stored value, changed as much as the value that the Cartesian components give."""
    before = unless_repaired(before, stored, after)
    if part == "phi":
        turn = wrap(after - before)
        return finite_or(np.where(abs(turn) < 1e-12, stored, wrap(stored + turn)), after)
    changed = stored + (after - before) if part in PLAIN_UNITS else stored * (after / before)
    return finite_or(changed, after)


def implied(part: str, *cartesian: Floats) -> Floats:
    """A quantity as it follows from (px, py, pz, E), or from (px, py)."""
    vector = Momentum(*cartesian) if len(cartesian) == 4 else Momentum.in_plane(*cartesian)
    return getattr(vector, ATTRIBUTES.get(part, part))


def moving_with(part: str, quantity: Callable[..., Floats]) -> Callable[..., Floats]:
    """`moved` as a function of the stored value, the old components and the new components."""

    def values(stored: Floats, *both: Floats) -> Floats:
        half = len(both) // 2
        return moved(part, stored, quantity(*both[:half]), quantity(*both[half:]))

    return values


def dependent(
    name: str, part: str, stored: Column, before: Components, after: Components
) -> Column:
    """A stored quantity such as |p| or θ, after its object has changed."""
    values = moving_with(part, partial(implied, part))
    sources = [
        (part, in_unit_of(before["pt"], part, stored)),
        *cartesian(before),
        *cartesian(after),
    ]
    column = following(name, part, before["pt"].unit, values, *sources)
    return replace(column, unit=None) if stored.unit is None else converted(column, stored.unit)


def in_unit_of(pt: Column, part: str, column: Column) -> Column:
    """A stored |p| or E_T that lacks a unit takes that of the pT, since it is only scaled."""
    if column.unit is not None or part in PLAIN_UNITS:
        return column
    return derived(column.name, pt.unit, lambda values: values, column)


class Shift:
    """Works out all components of one object from its earlier ones and the `defined` ones.

    This is the one place where a new momentum reaches the other components. It takes columns and
    knows nothing of names or files. If the stored |p|, E_T, θ or rapidity is among the defined
    components, `before` must hold that too.
    """

    def __init__(self, name: str, before: Components, defined: Components) -> None:
        before, defined = dict(before), dict(defined)
        for parts in (before, defined):
            parts |= {
                it: in_unit_of(before["pt"], it, parts[it]) for it in DEPENDENT if it in parts
            }
        self.name, self.before, self.defined = name, before, defined
        self.unit = before["pt"].unit
        self.after = {**before, **defined}
        # The defined components that the others determine already, and so have to agree with them.
        self.redundant = set(defined) & set(DEPENDENT)
        self.checks: list[Column] = []

    def components(self) -> Components:
        """All components after the change. Computing them fails if the definitions disagree."""
        defined = self.defined.keys()
        if defined.isdisjoint({*TRANSVERSE, "pz", "eta"}):
            self.rescale()
        else:
            self.move_transverse()
            if "pz" in self.before:
                self.move_longitudinal()
        if "e" in self.before:
            self.move_energy()
        self.checks += [self.agreement(part) for part in sorted(self.redundant)]
        # A defined px beside a defined pT has been checked, and keeps the very values it was given.
        parts = {
            part: it for part, it in (self.after | self.defined).items() if part not in DEPENDENT
        }
        return checked(parts, self.checks)

    def new(self, part: str, function: Callable[..., Any], sources: str) -> Column:
        """A column computed from the components named in `sources`.

        A name with `old_` in front means that component's earlier value.
        """
        columns = [
            (own, (self.after if own == source else self.before)[own])
            for source in sources.split()
            for own in [source.removeprefix("old_")]
        ]
        return following(self.name, part, self.unit, function, *columns)

    def set(self, part: str, function: Callable[..., Any], sources: str) -> None:
        self.after[part] = self.new(part, function, sources)

    def rescale(self) -> None:
        """Keep the direction, where only |p| is defined, or only the energy and the mass."""
        if "pz" not in self.before:
            return
        if "p" in self.defined:
            self.redundant.remove("p")
            function, sources = (lambda value, p, old: value * (p / old)), "p old_p"
        elif {"e", "m"} <= self.defined.keys():
            function, sources = self.scaled_to_energy, "e m old_px old_py old_pz"
        else:
            return
        for part in ("px", "py", "pz", "pt"):
            self.set(part, function, f"old_{part} {sources}")

    def scaled_to_energy(self, value: Floats, e: Floats, m: Floats, *momentum: Floats) -> Floats:
        if np.any(e < m * (1 - AGREEMENT)):
            raise ValueError(f"the definitions give {self.name} less energy than mass")
        squares = np.maximum(e * e - m * abs(m), 0), sum(part * part for part in momentum)
        return np.where(squares[1] == 0, value, value * np.sqrt(squares[0] / squares[1]))

    def move_transverse(self) -> None:
        """Make px and py agree with pT and φ, whichever of them were defined."""
        defined = self.defined.keys() & TRANSVERSE
        if not defined:
            return
        if defined <= {"px", "py"} or {"px", "py"} <= defined:
            self.redundant |= defined - {"px", "py"}
            for part in {"pt", "phi"} - defined:
                self.follow(part, "px py")
            return
        self.redundant |= defined - {"pt", "phi"}
        sources = "pt phi old_pt old_phi old_px old_py"
        self.set("px", lambda *parts: self.turned(*parts)[0], sources)
        self.set("py", lambda *parts: self.turned(*parts)[1], sources)

    def turned(self, *parts: Floats) -> tuple[Floats, Floats]:
        """px and py after the pT and the azimuth have changed."""
        pt, phi, old_pt, old_phi, px, py = parts
        if np.any((pt < 0) & (old_pt >= 0)):
            raise ValueError(
                f"the definitions give {self.name} a negative pT; bound it, as in max(0, ...)"
            )
        old_pt = unless_repaired(old_pt, np.hypot(px, py), pt)
        old_phi = unless_repaired(old_phi, np.arctan2(py, px), phi)
        scale, cos, sin = pt / old_pt, np.cos(phi - old_phi), np.sin(phi - old_phi)
        return (
            finite_or(scale * (px * cos - py * sin), pt * np.cos(phi)),
            finite_or(scale * (px * sin + py * cos), pt * np.sin(phi)),
        )

    def move_longitudinal(self) -> None:
        """Make pz follow a new pT or η, or η follow new Cartesian components."""
        defined = self.defined.keys()
        if "pz" not in defined and not defined.isdisjoint({"pt", "eta"}):
            self.set("pz", pz_of, "pt eta old_pt old_eta old_px old_py old_pz")
        elif {"pz", "eta"} <= defined:
            self.redundant.add("eta")
        elif not defined.isdisjoint({"px", "py", "pz"}):
            self.follow("eta", "px py pz")

    def follow(self, part: str, sources: str) -> None:
        """Change pT, φ or η as the Cartesian components have changed."""

        def of(px: Floats, py: Floats, *pz: Floats) -> Floats:
            if part == "phi":
                return np.arctan2(py, px)
            return np.arcsinh(pz[0] / np.hypot(px, py)) if pz else np.hypot(px, py)

        earlier = " ".join(f"old_{source}" for source in (part, *sources.split()))
        self.set(part, moving_with(part, of), f"{earlier} {sources}")

    def move_energy(self) -> None:
        """Make the energy follow the momentum and the mass, or the mass a defined energy."""
        defined = self.defined.keys()
        if {"e", "m"} <= defined:
            self.redundant.add("e")
        elif "e" in defined:
            self.set("m", mass_of, "e px py pz")
            self.checks.append(self.enough_energy())
        elif "m" in defined:
            self.set("e", energy_of, "px py pz m")
        elif any(self.after[part] is not self.before[part] for part in ("px", "py", "pz")):
            self.set("e", energy_at_same_mass, "old_e old_px old_py old_pz px py pz")

    def enough_energy(self) -> Column:
        """A step that fails where a defined energy is below the momentum."""

        def shortfall(px: Floats, py: Floats, pz: Floats, e: Floats) -> Floats:
            return np.maximum(1 - e / np.sqrt(px * px + py * py + pz * pz), 0)

        shortfalls = [self.new("eta", shortfall, "px py pz e")]
        if not is_refusable(self.before["e"]):
            shortfalls.append(self.new("eta", shortfall, "old_px old_py old_pz old_e"))
        name = self.defined["e"].name
        message = (
            f"the definition of {name} gives {self.name} less energy than momentum; "
            "to scale the whole object, define its pT instead"
        )
        return failing_where(exceeds_earlier, message, name, *shortfalls)

    def agreement(self, part: str) -> Column:
        """A step that fails where a defined component is not what the others make it."""
        others = [it.name for own, it in self.defined.items() if own != part]
        message = (
            f"the definition of {self.defined[part].name} contradicts "
            + (f"that of {listing(others)}" if others else f"the momentum of {self.name}")
            + "; define only the pT, η, φ or mass that changes, and the other components follow"
        )
        form = [own for own, _ in cartesian(self.before)]
        form = [*form[:3], "m"] if part == "e" else form

        def expected(*parts: Floats) -> Floats:
            return energy_of(*parts) if part == "e" else implied(part, *parts)

        def check(given: Floats, *parts: Floats) -> Floats:
            gap, size = given - expected(*parts), np.hypot(*parts[:2])
            if part in PLAIN_UNITS:
                gap, size = (wrap(gap) if part == "phi" else gap), np.ones_like(gap)
            return abs(gap) / (size if part in ("px", "py", *PLAIN_UNITS) else abs(given))

        def gap(value: Column, parts: Components) -> Column:
            sources = [(own, parts[own]) for own in form]
            return following(self.name, "eta", self.unit, check, (part, value), *sources)

        gaps = [gap(self.defined[part], self.after)]
        # The file's own components need not agree, and the definitions may keep that difference.
        if not is_refusable(self.before[part]):
            gaps.append(gap(self.before[part], self.before))
        return failing_where(exceeds_earlier, message, self.defined[part].name, *gaps)


def exceeds_earlier(gap: Floats, earlier: Any = 0.0) -> Any:
    """Whether components disagree by more than they did in the file itself."""
    return gap > AGREEMENT + 2 * np.nan_to_num(earlier)


def pz_of(pt: Floats, eta: Floats, old_pt: Floats, old_eta: Floats, *momentum: Floats) -> Floats:
    """The pz after pT or η has changed. `momentum` is the earlier (px, py, pz)."""
    old_pz, transverse = momentum[2], np.hypot(*momentum[:2])
    old_pt = unless_repaired(old_pt, transverse, pt)
    old_eta = unless_repaired(old_eta, np.arcsinh(old_pz / transverse), eta)
    scaled = old_pz * (pt / old_pt)
    changed = finite_or(scaled + pt * (np.sinh(eta) - np.sinh(old_eta)), pt * np.sinh(eta))
    # A particle along the beam has no pT to scale.
    return np.where((pt == 0) & (old_pt == 0) & (eta == old_eta), old_pz, changed)


def energy_of(px: Floats, py: Floats, pz: Floats, m: Floats) -> Floats:
    return energy(np.hypot(px, py), pz, m)


def energy_at_same_mass(e: Floats, *both: Floats) -> Floats:
    """The new energy, where `both` is the old (px, py, pz) followed by the new one."""
    before, after = (sum(part * part for part in half) for half in (both[:3], both[3:]))
    return np.sqrt(np.maximum(e * e + (after - before), 0))
