"""Named masses for events with two decays, each of which loses an invisible particle.

A name is VARIABLE_SIDE_SIDE, such as `mct_b1_b2`. A side is an object or a sum such as `l1b1`, and
a single system stands for its two parts.
"""

import re
from collections.abc import Callable

import numpy as np

from observables.library.menu import OBJECT, Property, symbol
from observables.library.observable import Observable
from observables.library.reconstruction import SYSTEMS, total, transverse
from observables.library.view import View
from observables.physics import masses
from observables.physics.kinematics import Floats, Momentum

COLLINEAR = "Ellis, Hinchliffe, Soldate and van der Bij, Nucl. Phys. B297 (1988) 221"
STRANSVERSE = "Lester and Summers, arXiv:hep-ph/9906349"
VARIABLES = {
    "mt2": Property("GeV", "M_{T2}^{#}", "M_T2", masses.mt2, STRANSVERSE),
    "mct": Property(
        "GeV",
        "M_{CT}^{#}",
        "contransverse mass",
        masses.contransverse_mass,
        "Tovey, arXiv:0802.2879",
    ),
    "mcol": Property(
        "GeV", r"m_\mathrm{col}^{#}", "collinear mass", masses.collinear_mass, COLLINEAR
    ),
    "xcol": Property(
        "",
        r"x_\mathrm{col}^{#}",
        "visible momentum fraction of the first, in the collinear approximation,",
        masses.collinear_fraction,
        COLLINEAR,
    ),
    "mttot": Property(
        "GeV",
        r"m_{T,\mathrm{tot}}^{#}",
        "total transverse mass",
        masses.total_transverse_mass,
        "ATLAS, arXiv:1409.6064",
    ),
}
_SIDE = rf"(?:(?!met){OBJECT}){{1,4}}"
_INVISIBLE = r"(?:_inv(?P<mass>\d{1,5}(?:p\d{1,4})?))?"
# These are compiled on first use, so that the catalogue loads no slower for them.
_OF_SIDES = (
    rf"(?P<key>{'|'.join(VARIABLES)})_(?P<first>{_SIDE})(?:_(?P<second>{_SIDE}))?"
    rf"(?:_with_(?P<lost>{_SIDE}))?{_INVISIBLE}"
)
_OVER_PAIRINGS = rf"m_l(?P<jets>[bj])_minimax|mt2_l(?P<mt2_jets>[bj])_min{_INVISIBLE}"

Objects = tuple[str, ...]


def build(name: str) -> Observable | None:
    """The variable of this name, if the name describes one."""
    if match := re.fullmatch(_OF_SIDES, name):
        return _of_sides(match)
    if match := re.fullmatch(_OVER_PAIRINGS, name):
        return _minimax(name, match["jets"]) if match["jets"] else _least_mt2(match)
    return None


def _of_sides(match: re.Match[str]) -> Observable | None:
    key, chosen = match["key"], VARIABLES[match["key"]]
    written = [it for it in match.group("first", "second") if it]
    sides = [_objects(it) for it in (written if match["second"] else SYSTEMS.get(written[0], ()))]
    lost = _objects(match["lost"] or "")
    used = [one for side in (*sides, lost) for one in side]
    if not sides or len(set(used)) < len(used) or (key != "mt2" and (lost or match["mass"])):
        return None

    def function(view: View) -> Floats:
        if key == "mt2":
            return _mt2(view, sides[0], sides[1], lost, _mass(match))
        if key == "mttot":
            return chosen.function(*(_in_plane(view, side) for side in (*sides, ("met",))))
        met = [] if key == "mct" else [transverse(view, "met")]
        return chosen.function(*(total(view, side) for side in sides), *met)

    label = chosen.label.replace("#", ",".join(map(symbol, written)))
    description = f"{chosen.description} of {' and '.join(map(' + '.join, sides))}"
    if key == "mt2":
        label += _mass_label(match)
        description += f", for an invisible mass of {_mass(match):g} GeV"
    if lost:
        label += rf"\ ({symbol(match['lost'])}\ \mathrm{{invisible}})"
        description += f", with {' + '.join(lost)} added to met"
    return Observable(match[0], chosen.unit, label, chosen.source, description, function)


def _minimax(name: str, jets: str) -> Observable:
    return Observable(
        name,
        "GeV",
        rf"m_{{\ell {jets}}}^\mathrm{{minimax}}",
        "ATLAS, arXiv:1806.04667",
        f"the greater lepton–jet mass, in the pairing of ll and {jets * 2} that makes it least",
        _least_over_pairings(
            jets, lambda view, a, b: np.maximum(total(view, a).m, total(view, b).m)
        ),
    )


def _least_mt2(match: re.Match[str]) -> Observable:
    jets, mass = match["mt2_jets"], _mass(match)
    return Observable(
        match[0],
        "GeV",
        rf"M_{{T2}}^{{\ell {jets},\mathrm{{min}}}}{_mass_label(match)}",
        STRANSVERSE,
        f"the lesser M_T2 of the pairings of ll and {jets * 2}, "
        f"for an invisible mass of {mass:g} GeV",
        _least_over_pairings(jets, lambda view, a, b: _mt2(view, a, b, (), mass)),
    )


def _least_over_pairings(
    jets: str, function: Callable[[View, Objects, Objects], Floats]
) -> Callable[[View], Floats]:
    """The lesser value of the two ways to give each lepton one of the two leading jets."""
    first, second = SYSTEMS[jets * 2]
    return lambda view: np.minimum(
        function(view, ("l1", first), ("l2", second)), function(view, ("l1", second), ("l2", first))
    )


def _mt2(view: View, first: Objects, second: Objects, lost: Objects, mass: float) -> Floats:
    return masses.mt2(
        total(view, first), total(view, second), _in_plane(view, ("met", *lost)), mass
    )


def _in_plane(view: View, names: Objects) -> Momentum:
    return sum((transverse(view, name) for name in names[1:]), transverse(view, names[0]))


def _objects(written: str) -> Objects:
    """The single objects in a sum such as `llb1`."""
    found = re.findall(OBJECT, written)
    return tuple(part for one in found for part in SYSTEMS.get(one, (one,)))


def _mass(match: re.Match[str]) -> float:
    return float((match["mass"] or "0").replace("p", "."))


def _mass_label(match: re.Match[str]) -> str:
    return rf"({_mass(match):g}\,\mathrm{{GeV}})" if match["mass"] else ""
