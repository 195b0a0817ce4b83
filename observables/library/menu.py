"""Variables built from objects, a frame and a property: Gallicchio et al., section 3.4.

A name is PROPERTY_OBJECT[_OBJECT...][_in_FRAME or _along_FRAME], such as `dr_b1_l1_in_llbb`.
"""

import itertools
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

from observables.library.observable import Observable
from observables.library.reconstruction import CHARGES, SYSTEMS, momentum, total, transverse
from observables.library.view import View, shared
from observables.physics import kinematics
from observables.physics.kinematics import Floats, Momentum, delta_phi, ratio

SOURCE = "Gallicchio et al., arXiv:1010.3698"
_ALGEBRA = "vector algebra"


@dataclass(frozen=True)
class Property:
    """In `label`, # stands for the objects. With no `source`, it has that of its family."""

    unit: str
    label: str
    description: str
    function: Callable[..., Floats]
    source: str = ""


OF_ONE = {
    "pt": Property("GeV", "p_T^{#}", "transverse momentum", lambda a: a.pt),
    "px": Property("GeV", "p_x^{#}", "x momentum", lambda a: a.px),
    "py": Property("GeV", "p_y^{#}", "y momentum", lambda a: a.py),
    "pz": Property("GeV", "p_z^{#}", "z momentum", lambda a: a.pz),
    "p": Property("GeV", r"|\vec{p}\,|_{#}", "momentum", lambda a: a.p),
    "e": Property("GeV", "E_{#}", "energy", lambda a: a.e),
    "et": Property("GeV", "E_T^{#}", "E sin θ", lambda a: a.et),
    "m": Property("GeV", "m_{#}", "invariant mass", lambda a: a.m),
    "mt": Property("GeV", "m_T^{#}", "√(m² + pT²)", lambda a: a.mt),
    "mpt": Property("", "(m/p_T)_{#}", "mass over pT", lambda a: ratio(a.m, a.pt)),
    "eta": Property("", r"\eta_{#}", "pseudorapidity", lambda a: a.eta),
    "y": Property("", "y_{#}", "rapidity", lambda a: a.y),
    "phi": Property("rad", r"\phi_{#}", "azimuth", lambda a: a.phi),
    "theta": Property("rad", r"\theta_{#}", "polar angle", lambda a: a.theta),
    "costheta": Property("", r"\cos\theta_{#}", "cos θ", lambda a: a.cos_theta),
}
OF_TWO = {
    "deta": Property("", r"|\Delta\eta_{#}|", "|Δη|", lambda a, b: abs(a.eta - b.eta)),
    "dy": Property("", r"|\Delta y_{#}|", "|Δy|", lambda a, b: abs(a.y - b.y)),
    "dphi": Property("rad", r"|\Delta\phi_{#}|", "|Δφ|", lambda a, b: abs(delta_phi(a, b))),
    "sdeta": Property("", r"\Delta\eta_{#}", "signed Δη", lambda a, b: a.eta - b.eta),
    "sdy": Property("", r"\Delta y_{#}", "signed Δy", lambda a, b: a.y - b.y),
    "sdphi": Property("rad", r"\Delta\phi_{#}", "signed Δφ", delta_phi),
    "dr": Property("", r"\Delta R_{#}", "distance in (η, φ)", kinematics.delta_r),
    "angle": Property("rad", r"\Delta\theta_{#}", "opening angle", kinematics.opening_angle),
    "twist": Property("rad", r"\tau_{#}", "twist angle", kinematics.twist),
    "bearing": Property("rad", r"\tau^{2\pi}_{#}", "twist from 0 to 2π", kinematics.bearing),
    "acoplanarity": Property("rad", r"\mathrm{acop}_{#}", "acoplanarity", kinematics.acoplanarity),
    "sumeta": Property("", r"\Sigma\eta_{#}", "sum of η", lambda a, b: a.eta + b.eta),
    "sumy": Property("", r"\Sigma y_{#}", "sum of y", lambda a, b: a.y + b.y),
    "sumpt": Property("GeV", r"\Sigma p_T^{#}", "scalar sum of pT", lambda a, b: a.pt + b.pt),
    "dpt": Property("GeV", r"\Delta p_T^{#}", "difference of pT", lambda a, b: a.pt - b.pt),
    "adpt": Property("GeV", r"|\Delta p_T^{#}|", "|ΔpT|", lambda a, b: abs(a.pt - b.pt)),
    "sump": Property("GeV", r"\Sigma p_{#}", "scalar sum of |p|", lambda a, b: a.p + b.p),
    "dp": Property("GeV", r"\Delta p_{#}", "difference of |p|", lambda a, b: a.p - b.p),
    "sume": Property("GeV", r"\Sigma E_{#}", "sum of E", lambda a, b: a.e + b.e),
    "de": Property("GeV", r"\Delta E_{#}", "difference of E", lambda a, b: a.e - b.e),
    "vdpt": Property(
        "GeV", r"|\Delta\vec{p}_T^{\,#}|", "pT of the vector difference", lambda a, b: (a - b).pt
    ),
    "vdp": Property(
        "GeV", r"|\Delta\vec{p}_{#}|", "|p| of the vector difference", lambda a, b: (a - b).p
    ),
    "dot": Property(
        "GeV**2", r"(p\cdot p)_{#}", "Minkowski product", kinematics.minkowski_dot, _ALGEBRA
    ),
    "dotT": Property(
        "GeV**2",
        r"(p_T\cdot p_T)_{#}",
        "transverse dot product",
        kinematics.transverse_dot,
        _ALGEBRA,
    ),
    "crossT": Property(
        "GeV**2",
        r"(p_T\times p_T)_{#}",
        "transverse cross product",
        kinematics.transverse_cross,
        _ALGEBRA,
    ),
    "coscs": Property(
        "",
        r"\cos\theta^\mathrm{CS}_{#}",
        "Collins–Soper cos θ",
        kinematics.collins_soper,
        "Collins and Soper, Phys. Rev. D16 (1977) 2219",
    ),
}
OF_THREE = {
    "triple": Property(
        "GeV**3", r"(p\cdot p\times p)_{#}", "triple product", kinematics.triple_product, _ALGEBRA
    )
}
OF_FOUR = {"eps": Property("GeV**4", r"\epsilon_{#}", "ε tensor", kinematics.epsilon, _ALGEBRA)}
# In the laboratory these need only p_x and p_y, so `met` can take part.
TRANSVERSE = {"pt", "px", "py", "phi", "dphi", "sdphi", "sumpt", "dpt", "adpt", "vdpt"}
TRANSVERSE |= {"dotT", "crossT"}

_SYMBOLS = {
    "tau": r"\tau ",
    "lp": r"\ell^+",
    "lm": r"\ell^-",
    "l": r"\ell ",
    "a": r"\gamma ",
    "nu": r"\nu ",
    "met": r"\mathrm{miss}",
}
OBJECT = rf"(?:[labj][1-9]|tau[1-9]|nu|met|{'|'.join([*SYSTEMS, *CHARGES])})"
_FRAME = rf"{OBJECT}|(?:[labj][1-9]){{2,4}}"
_NAME = re.compile(rf"([a-z]+T?)((?:_{OBJECT}){{1,8}})(?:_(in|along)_({_FRAME}))?")


def symbol(name: str) -> str:
    """The LaTeX for an object or a system."""
    return re.sub("|".join(_SYMBOLS), lambda match: _SYMBOLS[match[0]], name).strip()


def build(name: str) -> Observable | None:
    """The variable of this name, if the name describes one."""
    match = _NAME.fullmatch(name)
    if match is None:
        return None
    key, written, relation, frame = match[1], match[2][1:].split("_"), match[3], match[4]
    objects = written
    if key in OF_TWO and len(written) == 1:
        objects = list(SYSTEMS.get(written[0], ()))
    chosen = OF_ONE.get(key) or {2: OF_TWO, 3: OF_THREE, 4: OF_FOUR}.get(len(objects), {}).get(key)
    if chosen is None:
        return None
    flat = key in TRANSVERSE and frame is None
    if ("met" in (*objects, frame) and not flat) or frame in objects:
        return None

    def function(view: View) -> Floats:
        parts = [
            transverse(view, one) if flat else _seen(view, one, relation, frame) for one in objects
        ]
        return chosen.function(*[reduce(operator.add, parts)] if key in OF_ONE else parts)

    label = chosen.label.replace("#", ",".join(map(symbol, written)))
    description = f"{chosen.description} of {(' + ' if key in OF_ONE else ' and ').join(objects)}"
    if frame:
        rotated = relation == "along"
        label += rf"\ ({symbol(frame)}\ \mathrm{{{'axis' if rotated else 'frame'}}})"
        description += f" in the {frame} rest frame{', about its flight' if rotated else ''}"
    source = chosen.source or f"{SOURCE}, §3.1–3.4"
    return Observable(name, chosen.unit, label, source, description, function)


def names(boson: str) -> list[str]:
    """The menu for H → bb beside a boson `ll` or `lnu`, without constants and repetitions."""
    return list(dict.fromkeys(_menu(boson)))


@shared
def _seen(view: View, name: str, relation: str | None, frame: str) -> Momentum:
    if relation is None:
        return momentum(view, name)
    system = total(view, tuple(re.findall("[labj][1-9]", frame)) or (frame,))
    if relation == "in":
        return momentum(view, name).in_rest_frame_of(system)
    return _seen(view, name, "in", frame).aligned_with(system)


def _menu(boson: str) -> Iterator[str]:
    leptons, whole = SYSTEMS[boson], f"{boson}bb"
    everything = ["bb", boson, "b1", "b2", *leptons]

    def singles(objects: list[str], keys: str, keys_if_massive: str) -> Iterator[str]:
        for one in objects:
            for key in (keys if one in leptons else f"{keys} {keys_if_massive}").split():
                yield f"{key}_{one}"

    def pairs(objects: list[str], keys: str, keys_if_massive: str) -> Iterator[str]:
        for pair in itertools.combinations(objects, 2):
            written = {SYSTEMS["bb"]: "bb", leptons: boson}.get(pair, "_".join(pair))
            # With one of its own parts, a system gives back the other part or its own mass.
            repeats = ["vdpt", "vdp"] if pair[1] in SYSTEMS.get(pair[0], ()) else []
            repeats += ["m"] if repeats and pair[0] == boson else []
            for key in (keys if pair == leptons else f"{keys} {keys_if_massive}").split():
                if key not in repeats:
                    yield f"{key}_{written}"

    angles, sums = "deta dphi dr twist", "sumeta sumpt dpt"
    yield from singles(everything, "pt eta costheta p", "y e m mt mpt")
    yield from pairs(everything, f"{angles} {sums} angle dp vdpt vdp m pt p", "dy sumy sump")
    for frame in ("bb", boson, whole):
        # The two parts of a system at rest mirror each other, so one of them is enough.
        mirrored = boson if frame == whole else SYSTEMS[frame][1]
        moving = [one for one in everything if one not in (frame, mirrored)]
        for variable in itertools.chain(
            singles(moving, "pt eta costheta p", "y e"),
            pairs(moving, f"{angles} {sums} angle dp vdpt vdp", "dy sump"),
        ):
            yield f"{variable}_in_{frame}"
        for variable in itertools.chain(
            singles(moving, "pt eta costheta phi", ""), pairs(moving, f"{angles} sumpt dpt", "")
        ):
            yield f"{variable}_along_{frame}"
