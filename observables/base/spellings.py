"""The less common names of an object's components, and names that may be its energy or mass."""

import re
from collections.abc import Iterable

from observables.base.names import is_second_choice, split_component, standard_object

KINEMATIC = ("px", "py", "pz", "e", "pt", "eta", "phi", "m")
# Quantities that a file may store beside the components, and that follow from them.
DEPENDENT = ("p", "et", "theta", "rapidity")
# The prefix of the columns that pass the catalogue a redefined object built from particles.
# Under its plain name the object would count as stored, which changes the particles used for jets.
REDEFINED = "redefined "
_RARER = {**{name: name for name in DEPENDENT}, "mpx": "px", "mpy": "py"}
_ANY_RARER = "|".join(_RARER)
_RARER_PATTERNS = (
    re.compile(rf"(?P<object>.+)[_.](?P<spelling>{_ANY_RARER})", re.IGNORECASE),
    re.compile(rf"(?P<spelling>{_ANY_RARER})(?:_(?=.)|(?=\d*$))(?P<object>.*)", re.IGNORECASE),
)

_QUALIFIERS = (
    r"(?:[_.]?(?:raw|corr(?:ected)?|calib(?:rated)?|reco?|tot(?:al)?|inv(?:ariant)?|nom(?:inal)?"
    r"|fit(?:ted)?|meas(?:ured)?|smeared|[gm]ev|p4|fcoordinates|sq(?:uared)?)){0,3}"
)
_ENERGY_LIKE = re.compile(
    rf"{_QUALIFIERS}[_.]?(?:f?(?:e|en|ene|ener|energy|m|mass)2?|pe|mm|p0){_QUALIFIERS}",
    re.IGNORECASE,
)


def component_of(name: str) -> tuple[str, str] | None:
    """The object and the part of its four-momentum that a name describes, in any spelling."""
    if (parts := split_component(name)) is not None:
        return parts if parts[1] in KINEMATIC else None
    for pattern in _RARER_PATTERNS:
        if match := pattern.fullmatch(name):
            return match["object"], _RARER[match["spelling"].lower()]
    return None


def energy_columns(owner: str, names: Iterable[str]) -> dict[str, list[str]]:
    """The columns that are an object's energy `e`, and those that are its mass `m`."""
    found: dict[str, list[str]] = {}
    for name in sorted((it for it in names if owner in it), key=is_second_choice):
        other, part = split_component(name) or ("", "")
        if other == owner and part in ("e", "m") and not (part in found and is_second_choice(name)):
            found.setdefault(part, []).append(name)
    return found


def possible_energies(owner: str, names: Iterable[str]) -> list[str]:
    """The columns that may be an object's energy or mass, such as `Jet_rawMass` or `muE`."""
    standard = standard_object(owner)
    if not owner or re.fullmatch(r"photons?|a\d+", standard):
        return []

    def may_be(name: str) -> bool:
        if name.startswith(owner) and _ENERGY_LIKE.fullmatch(name, len(owner)):
            return True
        other, part = component_of(name) or ("", "")
        return part in ("e", "m") and bool(other) and standard_object(other) == standard

    return list(filter(may_be, names))
