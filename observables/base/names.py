"""What a column's name says: which object and component it is."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

CARTESIAN = ("px", "py", "pz", "e")
MOMENTA = (*CARTESIAN, "pt", "m")
COMPONENTS = {
    **{name: name for name in (*MOMENTA, "eta", "phi", "charge", "pdgid", "btag", "status")},
    **{"energy": "e", "mass": "m", "q": "charge", "pid": "pdgid", "type": "type"},
    **{"pe": "e", "en": "e", "fe": "e", "fm": "m", "mm": "m"},
}
MISSING_MOMENTUM = {"x": "px", "y": "py", "et": "pt", "met": "pt"}
MET_COLUMNS = {"met": "pt", "met_x": "px", "met_y": "py", "met_phi": "phi"}

ANY_COMPONENT = "|".join(COMPONENTS)
# Muon_pt and Jet.PT; pt1, pt_l1, phiMET and a bare pt.
OBJECT_FIRST = re.compile(r"(?P<object>.+)[_.](?P<component>[a-z]+)", re.IGNORECASE)
COMPONENT_FIRST = re.compile(
    rf"(?P<component>{ANY_COMPONENT})(?:_(?=.)|(?=(?:\d+|met)?$))(?P<object>.*)", re.IGNORECASE
)

# l1_phi, phiMET, dphi_ll and deltaPhi, but not m_phi, the mass of a meson.
AZIMUTH = re.compile(r"(?:.*[_.])?(?:d|delta_?|Δ)?(?:phi|φ)(?:\d*|met|_.+)", re.IGNORECASE)


def split_component(name: str) -> tuple[str, str] | None:
    """The object and standard component in a name such as `Muon_Px` or `px1`."""
    for pattern in (OBJECT_FIRST, COMPONENT_FIRST):
        if match := pattern.fullmatch(name):
            owner, spelling = match["object"], match["component"].lower()
            if spelling in COMPONENTS:
                return owner, COMPONENTS[spelling]
            if spelling in MISSING_MOMENTUM and re.search("met$|miss", owner, re.IGNORECASE):
                return owner, MISSING_MOMENTUM[spelling]
    return None


def is_second_choice(name: str) -> bool:
    """Whether a name is LHCb's `_MM`, the mass before the vertex fit. `_M` is preferred to it."""
    return name.lower().endswith(("_mm", ".mm"))


def group_components(names: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each object with a transverse momentum, the column of each of its components."""
    names = list(names)
    groups: dict[str, dict[str, str]] = {}
    for name in sorted(names, key=is_second_choice):
        if parts := split_component(name):
            groups.setdefault(parts[0], {}).setdefault(parts[1], name)
    for name in names:
        # As in `met` beside `met_phi`.
        if name in groups:
            groups[name].setdefault("pt", name)
    return {
        owner: group
        for owner, group in groups.items()
        if {"px", "py"} <= group.keys() or {"pt", "phi"} <= group.keys()
    }


def standard_object(owner: str) -> str:
    """The standard name of a file's object: `l1` for `lep1`, or for the `1` in `px1`."""
    lower = owner.lower()
    if lower in ("met", "missinget", "pri_met", "etmiss", "ptmiss"):
        return "met"
    if match := re.fullmatch(r"(l|a|j|b|lep|lepton|photon|jet|bjet|)_?([1-9]\d*)", lower):
        return {"": "l", "photon": "a"}.get(match[1], match[1][:1]) + match[2]
    return {"": "l1", "lep": "lepton"}.get(lower, lower)


def standard_column(owner: str, component: str) -> str:
    """The standard name of an object's component, or an empty string if it has none."""
    if owner == "met":
        return next((name for name, part in MET_COLUMNS.items() if part == component), "")
    return f"{owner}_{component}"


def object_and_component(name: str) -> tuple[str, str]:
    """The two parts of a standard name such as `l1_pt`. This undoes `standard_column`."""
    if name in MET_COLUMNS:
        return "met", MET_COLUMNS[name]
    owner, _, component = name.rpartition("_")
    return owner, component


def find_vectors(names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The complete (px, py, pz, E) and (px, py) vectors among column names.

    >>> find_vectors(["px1", "py1", "pz1", "E1", "met", "met_x", "met_y"])
    {'l1': ('px1', 'py1', 'pz1', 'E1'), 'met': ('met_x', 'met_y')}
    """
    vectors: dict[str, tuple[str, ...]] = {}
    for owner, group in group_components(names).items():
        label = standard_object(owner)
        if label == owner.lower() != "met" or label in vectors:
            label = owner
        for components in (("px", "py", "pz", "e"), ("px", "py")):
            if all(component in group for component in components):
                vectors[label] = tuple(group[component] for component in components)
                break
    return vectors


def is_momentum(name: str) -> bool:
    """Whether a name is that of a momentum, energy or mass."""
    parts = split_component(name)
    return standard_object(name) == "met" or (parts is not None and parts[1] in MOMENTA)


def is_azimuth(name: str) -> bool:
    """Whether a name is that of an azimuth, or of the difference of two."""
    return AZIMUTH.fullmatch(name) is not None and not re.match(r"(?:m|mass|pt|e)_", name.lower())


def listing(names: Iterable[str], most: int = 20) -> str:
    """The names joined by commas, with a count in place of those beyond the first `most`."""
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def choices(name: str, known: Iterable[str]) -> str:
    """The known names for an error message, those nearest to `name` first."""
    known = list(known)
    by_lower = {other.lower(): other for other in known}
    nearest = [by_lower[near] for near in get_close_matches(name.lower()[:100], by_lower, n=5)]
    return listing(dict.fromkeys([*nearest, *known]))
