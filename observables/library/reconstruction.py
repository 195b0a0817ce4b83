"""The objects of an event by name: read from its columns, or else built from its particles."""

import operator
from collections.abc import Iterable
from functools import reduce
from typing import cast

import numpy as np

from dcsr.tables.lists import Mask
from observables.base.names import listing
from observables.base.spellings import KINEMATIC, REDEFINED, energy_columns, possible_energies
from observables.jets import Jets, as_jets, b_tagged, cluster, trim
from observables.library.jet_choice import TRIMMINGS, JetChoice
from observables.library.view import View, shared
from observables.physics.collection import Collection
from observables.physics.coordinates import PLAIN_UNITS, four_momentum, usable_components
from observables.physics.kinematics import Floats, Momentum
from observables.physics.masses import w_neutrino
from observables.physics.particles import (
    SAME_OBJECT_DISTANCE,
    SortedParticles,
    is_visible,
    sort_particles,
)

SYSTEMS = {
    "ll": ("l1", "l2"),
    "lnu": ("l1", "nu"),
    "bb": ("b1", "b2"),
    "jj": ("j1", "j2"),
    "aa": ("a1", "a2"),
    "tautau": ("tau1", "tau2"),
    "llbb": ("ll", "bb"),
    "lnubb": ("lnu", "bb"),
}
CHARGES = {"lp": 1, "lm": -1}
# For b jets those of arXiv:1010.3698, and for all jets those of arXiv:1706.02864.
DEFAULT_JETS = {"b": "ak05", "j": "ak04"}
MIN_PT = {"b": 15.0, "j": 20.0}
MAX_ETA = {"b": 2.5, "j": 4.5}
# Well below both thresholds, so that a jet that a detector measured too high finds its particles.
MIN_CLUSTERED_PT = 5.0

_GENERATED = ("particle", "bhadron")
_FORMS = [("px", "py", "pz", "e"), ("pt", "eta", "phi", "m")]

# The column of each component.
Form = dict[str, str]


@shared
def momentum(view: View, name: str) -> Momentum:
    """The four-momentum of an object such as `l1`, or of a system such as `bb`."""
    if name in SYSTEMS:
        return total(view, SYSTEMS[name])
    if name == "nu":
        return w_neutrino(momentum(view, "l1"), transverse(view, "met"))
    if form := _redefined_form(view, name) or _stored_form(view, name):
        return _read(view, form)
    if name in CHARGES:
        return _lepton_of_charge(view, CHARGES[name])
    # The final particles do not tell which of them came from a tau.
    if name.startswith("tau"):
        raise _lacking(name, name)
    if not _form(view, "particle"):
        raise _lacking(name, "particle" if _is_reclustered(view, name) else name)
    return from_particles(view, name)


@shared
def from_particles(view: View, name: str) -> Momentum:
    """An object such as `l1`, or `met`, as the event's particles give it."""
    if name == "met":
        visible = particles(view).visible
        return Momentum.in_plane(*(-visible.sum_or_missing(it) for it in (visible.px, visible.py)))
    if name[0] in DEFAULT_JETS:
        return jet(view, name)
    found = particles(view)
    return (found.leptons if name[0] == "l" else found.photons).nth(int(name[1:]) - 1)


def total(view: View, names: tuple[str, ...]) -> Momentum:
    return reduce(operator.add, (momentum(view, name) for name in names))


@shared
def transverse(view: View, name: str) -> Momentum:
    """An object or `met` for uses that need only p_x and p_y, so that p_z need not be stored."""
    if name in SYSTEMS:
        return reduce(operator.add, (transverse(view, part) for part in SYSTEMS[name]))
    if name == "nu":
        return transverse(view, "met")
    cartesian, polar = [(f"{name}_px", f"{name}_py")], [(f"{name}_pt", f"{name}_phi")]
    if name == "met":
        cartesian[:0] = [(f"{REDEFINED}met_px", f"{REDEFINED}met_py"), ("met_x", "met_y")]
        polar.insert(0, ("met", "met_phi"))
    elif _is_reclustered(view, name) or _form(view, name) or _redefined_form(view, name):
        return momentum(view, name)
    for x, y in cartesian:
        if view.has(x, y):
            return Momentum.in_plane(view.numbers(x, "GeV"), view.numbers(y, "GeV"))
    for length, angle in polar:
        if view.has(length, angle):
            pt, phi = view.numbers(length, "GeV"), view.numbers(angle, "rad")
            return four_momentum({"pt": pt, "phi": phi, "pz": np.zeros_like(pt), "e": pt})
    if name != "met":
        return momentum(view, name)
    if not _form(view, "particle"):
        raise ValueError("needs the columns met_x and met_y, or met and met_phi")
    return from_particles(view, name)


@shared
def jet(view: View, name: str) -> Jets:
    """A jet such as `b1` with its constituents, one per event.

    If the table has that jet, this is the nearest one clustered from the particles, so that a
    shape describes the same jet as the table's columns do.
    """
    choice = _choice(view, name[0])
    jets = _clustered(view.with_jets(None), choice.algorithm, choice.radius)
    if _stored_form(view, name):
        rows = Collection.of(momentum(view, name)).nearest_rows(jets, within=choice.radius)
    else:
        rows = jets.nth_row(int(name[1:]) - 1, _accepted(view, jets, name[0]))
    return _trimmed(jets.one_each(rows), choice)


def row_as_jet(view: View) -> Jets:
    """All of a row's visible particles as one jet. A jet definition gives only its radius."""
    constituents = collection(view, "particle", may_be_massless=True)
    if view.has("particle_pdgid"):
        constituents = constituents.select(is_visible(constituents, _codes(view, constituents)))
    if view.jets is None and not view.columns.jets:
        return as_jets(constituents)
    choice = _choice(view, "j")
    return _trimmed(as_jets(constituents, choice.radius), choice)


@shared
def all_jets(view: View, family: str) -> Collection:
    """Every jet, tagged or not. Any clustering uses the settings of the `family`, `b` or `j`."""
    if view.jets is None and (_form(view, "jet") or not _form(view, "particle")):
        return collection(view, "jet")
    choice = _choice(view, family)
    jets = _clustered(view.with_jets(None), choice.algorithm, choice.radius)
    jets = _trimmed(
        jets.select((jets.pt > MIN_PT[family]) & (abs(jets.eta) < MAX_ETA["j"])), choice
    )
    return _with_redefined(view, jets.select(np.isfinite(jets.e)), "jb")


@shared
def other_jets(view: View, family: str) -> Collection:
    """Every jet but the two leading ones of a family."""
    jets = all_jets(view, family)
    leading = Collection.of(momentum(view, f"{family}1"), momentum(view, f"{family}2"))
    return jets.select(~jets.nearest_to(leading, SAME_OBJECT_DISTANCE))


def reconstructed(view: View) -> Collection:
    """All jets, leptons and photons."""
    found = all_jets(view, "b")
    for kind in "la":
        if (stored := _stored(view, kind)) is not None:
            found = found.joined(stored)
        elif _form(view, "particle"):
            isolated = particles(view)
            built = isolated.leptons if kind == "l" else isolated.photons
            found = found.joined(_with_redefined(view, built, kind))
    return found


def particles(view: View) -> SortedParticles:
    return _sorted_particles(view.with_jets(None))


@shared
def collection(view: View, name: str, may_be_massless: bool = False) -> Collection:
    """The list columns `name_px`, ... as one collection."""
    form = _form(view, name, may_be_massless)
    if not form:
        raise _lacking(name, name)
    lists = {part: view.lists(column, _unit(part)) for part, column in form.items()}
    first = next(iter(form))
    for part, column in form.items():
        if not np.array_equal(lists[part].counts, lists[first].counts):
            raise ValueError(f"the lists in {form[first]} and {column} differ in length")
    momenta = four_momentum({part: it.values for part, it in lists.items()})
    return Collection(*momenta.components, lists[first].offsets)


@shared
def _sorted_particles(view: View) -> SortedParticles:
    final = collection(view, "particle")
    if not view.has("particle_pdgid"):
        raise ValueError("needs the column particle_pdgid, to tell neutrinos and leptons from jets")
    return sort_particles(final, _codes(view, final), identified=_stored(view, "la"))


def _codes(view: View, final: Collection) -> Floats:
    pdgid = view.lists("particle_pdgid", "")
    if not np.array_equal(pdgid.counts, final.counts):
        raise ValueError("the lists in particle_pdgid and the particles' momenta differ in length")
    return pdgid.values


def _lepton_of_charge(view: View, sign: int) -> Momentum:
    """The harder of `l1` and `l2` that has this charge."""
    if not view.has("l1_charge", "l2_charge"):
        raise ValueError("needs the columns l1_charge and l2_charge")
    charged = [sign * view.numbers(f"{name}_charge", "") > 0 for name in SYSTEMS["ll"]]
    choices = zip(*(momentum(view, name).components for name in SYSTEMS["ll"]), strict=True)
    return Momentum(*(np.select(charged, parts, np.nan) for parts in choices))


def _stored(view: View, kinds: str) -> Collection | None:
    """The table's own objects of these kinds, such as `l1` and `l2`, if it has such columns."""
    names = [f"{kind}{rank}" for kind in kinds for rank in range(1, 10)]
    objects = [momentum(view, name) for name in names if _form(view, name)]
    if not objects:
        return None
    stored = Collection.of(*objects)
    return stored.select(np.isfinite(stored.e))


@shared
def _clustered(view: View, algorithm: str, radius: float) -> Jets:
    view.columns.clusterings.add((algorithm, radius))
    return cluster(particles(view).jet_input, algorithm, radius, MIN_CLUSTERED_PT)


def _accepted(view: View, jets: Jets, family: str) -> Mask:
    accepted = jets.pt > MIN_PT[family]
    if family == "b":
        accepted[accepted] = b_tagged(jets.select(accepted), collection(view, "bhadron"))
    return accepted & (abs(jets.eta) < MAX_ETA[family])


def _choice(view: View, family: str) -> JetChoice:
    return view.jets or JetChoice.parse(view.columns.jets or DEFAULT_JETS[family])


def _trimmed(jets: Jets, choice: JetChoice) -> Jets:
    return trim(jets, TRIMMINGS[choice.trimming]) if choice.trimming else jets


def _is_reclustered(view: View, name: str) -> bool:
    return view.jets is not None and name[0] in DEFAULT_JETS


def _stored_form(view: View, name: str) -> Form:
    return {} if _is_reclustered(view, name) else _form(view, name)


def _redefined_form(view: View, name: str) -> Form:
    return {} if _is_reclustered(view, name) else _form(view, REDEFINED + name)


@shared
def _form(view: View, name: str, may_be_massless: bool = False) -> Form:
    """The column of each component that gives an object. Leptons and photons need no mass."""
    columns = {part: f"{name}_{part}" for part in KINEMATIC if view.has(f"{name}_{part}")}
    if usable_components(columns) and columns.keys().isdisjoint("em"):
        columns |= _spelled_otherwise(view, name)
    form = {part: columns[part] for part in usable_components(columns)}
    return form if len(form) == 4 or may_be_massless or name[0] in "la" else {}


def _spelled_otherwise(view: View, name: str) -> Form:
    """Find an energy or mass under a name such as `l1_PE`, so that the object is not massless."""
    names = [it for it in cast(Iterable[object], view.columns.names) if isinstance(it, str)]
    found = energy_columns(name, names)
    unclear = [it for columns in found.values() if len(columns) > 1 for it in columns]
    if unclear := unclear if found else possible_energies(name, names):
        raise ValueError(
            f"{listing(unclear)} may be the energy or mass of {name}; "
            f"call the right column {name}_e or {name}_m, or add a column {name}_m of zeros"
        )
    return {part: columns[0] for part, columns in found.items()}


def _read(view: View, form: Form) -> Momentum:
    return four_momentum({part: view.numbers(form[part], _unit(part)) for part in form})


def _unit(part: str) -> str:
    return PLAIN_UNITS.get(part, "GeV")


def _with_redefined(view: View, built: Collection, kinds: str) -> Collection:
    """A list that was built from particles, with the new momenta of its redefined objects."""
    for name in (f"{kind}{rank}" for kind in kinds for rank in range(1, 10)):
        if _redefined_form(view, name):
            rows = Collection.of(from_particles(view, name)).nearest_rows(built, within=1e-9)
            components = np.array(built.components)
            components[:, rows[rows >= 0]] = np.array(momentum(view, name).components)[:, rows >= 0]
            px, py, pz, e = components
            built = Collection(px, py, pz, e, built.offsets)
    return built


def _lacking(wanted: str, stored: str) -> ValueError:
    cartesian, polar = (" ".join(f"{stored}_{part}" for part in form) for form in _FORMS)
    purpose = "" if wanted == stored else f" to cluster {wanted} anew"
    origin = " (as from HepMC, or `dcsr generate --particles`)" if stored in _GENERATED else ""
    return ValueError(f"needs the columns {cartesian}, or {polar}{origin}{purpose}")
