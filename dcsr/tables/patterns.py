"""Which columns a declaration of units such as `*=GeV` covers, for readers and estimators alike."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from dcsr.tables.roles import is_identifier, looks_like_weight
from dcsr.tables.units import ANGLES, ENERGY, Unit, is_same

_MASSES = {"m", "mt", "mass"}
_MOMENTA = {*_MASSES, "pt", "px", "py", "pz", "et", "energy"}
_DIFFERENCES = {"dphi": "rad", "dtheta": "rad", "deta": "", "dr": ""}
_DIRECTIONS = {"phi": "rad", "theta": "rad", "eta": "", **_DIFFERENCES}
_NATURAL_UNITS = _DIRECTIONS | dict.fromkeys(("charge", "pdgid", "btag"), "")
# These say what a column is only at either end of its name, as in `lep_type` and `q1`.
_CODE = re.compile(r"(?i)(?:.+[_.])?(?:q|pid|type|status)|(?:q|pid|type|status)(?:\d+|_..+)")
_COUNT = re.compile(r"(?i)n_?[a-z]\w*|\w+_(?:n|num|size)")
_GREEK = str.maketrans({"Δ": "d", "φ": "phi", "η": "eta", "θ": "theta"})


@dataclass(frozen=True)
class Described:
    """What `declared_unit` needs to know about a column of numbers.

    `stated` is the unit that its table gives it, `kind` is NumPy's letter for its type, and
    `aliases` are its other names.
    """

    name: str
    stated: Unit = None
    kind: str = "f"
    is_counter: bool = False
    aliases: Sequence[str] = ()


class Declared(NamedTuple):
    """The declaration that covers a column, and the unit that the column has from it."""

    pattern: str
    unit: str


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def covers(pattern: str, unit: str, column: Described) -> bool:
    """Whether a declaration applies to a column.

    A weight or an event number gets a unit only under its own name, and never from a wildcard.
    """
    names = [column.name, *column.aliases]
    if pattern in names:
        return True
    if not any(fnmatchcase(name, pattern) for name in names):
        return False
    is_bookkeeping = is_identifier(column.name) or looks_like_weight(column.name)
    return column.is_counter or not (unit and is_bookkeeping)


def declared_unit(column: Described, declarations: Mapping[str, str]) -> Declared | None:
    """A column's unit by the declaration that fits it best, if any covers it.

    If the unit differs from a stated one, the declaration contradicts the table.
    """
    covering = {key: unit for key, unit in declarations.items() if covers(key, unit, column)}
    if named := [key for key in covering if key in (column.name, *column.aliases)]:
        return Declared(named[-1], covering[named[-1]])
    if not covering:
        return None
    own = natural_unit(column)
    pattern, unit = _best_pattern(column.name, covering, is_angle=own == "rad")
    # `l?_*=GeV` means the momenta, and not the angles, charges and counts beside them.
    if column.is_counter or (
        ENERGY.search(unit) and (own is not None or column.stated in ("", "rad"))
    ):
        return Declared(pattern, (own or "") if column.stated is None else column.stated)
    return Declared(pattern, unit)


def _best_pattern(name: str, patterns: Mapping[str, str], is_angle: bool) -> Declared:
    """The pattern that decides a unit. A narrow one such as `met*` outranks a wide one like `*`."""
    angles = {key: unit for key, unit in patterns.items() if is_angle and unit in ANGLES}
    patterns = angles or patterns

    def is_within(inner: str, outer: str) -> bool:
        return fnmatchcase(inner, outer) and not fnmatchcase(outer, inner)

    best = [
        Declared(key, unit)
        for key, unit in patterns.items()
        if not any(is_within(other, key) for other in patterns)
    ]
    # An energy is given to a whole object, and `*_dxy=cm` makes an exception to `Muon_*=GeV`.
    first, *others = [it for it in best if not ENERGY.search(it.unit)] or best
    for other in others:
        if not is_same(first.unit, other.unit):
            raise ValueError(
                f"the patterns {first.pattern!r} and {other.pattern!r} give {name!r} different "
                "units; give that column's unit under its own name"
            )
    return first


def contradicts(declared: Declared, column: Described) -> bool:
    return column.stated is not None and not is_same(column.stated, declared.unit)


def natural_unit(column: Described) -> Unit:
    """`rad` for an angle and `""` for a pure number; None for what may be a momentum."""
    if column.is_counter or column.kind == "b":
        return ""
    name = (column.aliases or [column.name])[-1]
    words = _words(name)
    if not words or words[0] in _MASSES or (len(words) == 2 and words[0] in _MOMENTA):
        # These are `m_phi` and `pt_eta`, of the mesons.
        return None
    if column.kind in "iu" and re.match("n[A-Z]", name):
        return ""
    if words[-1] in _DIRECTIONS:
        return _DIRECTIONS[words[-1]]
    # The `e` of `dphi_e_mu` and `e_charge` is an electron.
    if not _MOMENTA.isdisjoint(words) or (words[-1] == "e" and words[0] not in _DIFFERENCES):
        return None
    if _CODE.fullmatch(name) or (column.kind in "iu" and _COUNT.fullmatch(name)):
        return ""
    return next((_NATURAL_UNITS[word] for word in words if word in _NATURAL_UNITS), None)


def _words(name: str) -> list[str]:
    """The words of a name in small letters, with `deltaPhi` and `Δφ` as `dphi`."""
    # In Electron_dr03TkSumPt, ΔR is only the size of a cone, and `m1` is a muon and not a mass.
    name = re.sub(r"(?i)dr0\d|^m\d+(?=[_.])", "_", name.translate(_GREEK))
    name = re.sub(r"(?i)delta_?(?=phi|theta|eta|r(?![a-z]))", "d", name)
    whole = "|".join(_NATURAL_UNITS)
    # A known word ends where the small letters do, whatever its own capitals: pdgId, BTag, dR.
    word = (
        rf"(?i:{whole}|pt)(?=(?i:met)|[^a-z]|$)|(?i:met)(?=(?i:phi))|[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
    )
    return [it.lower() for it in re.findall(word, name)]
