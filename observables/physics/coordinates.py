"""How the components of a four-momentum follow from each other.

`RULES` is the only account of that. `four_momentum` applies it to arrays, and
`observables.objects.components` to the columns of a file.
"""

from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dcsr.tables.wording import Argument, ParameterError
from observables.physics.kinematics import Floats, Momentum, cos_sin

# Room for an angle of 2π that was rounded to few digits.
LARGEST_AZIMUTH = 2 * np.pi + 0.02
# Every other quantity of an object is a momentum.
PLAIN_UNITS = {"phi": "rad", "theta": "rad", "eta": "", "rapidity": "", "cos": "", "sin": ""}


def radians(phi: np.ndarray) -> np.ndarray:
    if np.any(np.abs(phi) > LARGEST_AZIMUTH):
        raise ParameterError(
            "its azimuth exceeds 2π; state degrees with ",
            Argument("units", {"NAME": "deg"}),
            ", or a placeholder with ",
            Argument("missing"),
        )
    return phi


def signed_mass(e: np.ndarray, pt: np.ndarray, pz: np.ndarray) -> np.ndarray:
    """Negative where rounding leaves E below |p|, as in ROOT and vector."""
    square = e**2 - pt**2 - pz**2
    return np.copysign(np.sqrt(np.abs(square)), square)


def energy(pt: np.ndarray, pz: np.ndarray, m: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(pt**2 + pz**2 + m * np.abs(m), 0))


def mass_of(e: Floats, px: Floats, py: Floats, pz: Floats) -> Floats:
    return signed_mass(e, np.hypot(px, py), pz)


class Rule(NamedTuple):
    component: str
    function: Callable[..., Any]
    sources: tuple[str, ...]
    # Whether the sources must be stored, and not follow from others.
    needs_stored: bool = False


RULES = (
    Rule("cos", lambda phi: np.cos(radians(phi)), ("phi",)),
    Rule("sin", lambda phi: np.sin(radians(phi)), ("phi",)),
    Rule("px", np.multiply, ("pt", "cos")),
    Rule("py", np.multiply, ("pt", "sin")),
    Rule("pt", np.hypot, ("px", "py")),
    Rule("phi", np.arctan2, ("py", "px")),
    Rule("pz", lambda pt, eta: pt * np.sinh(eta), ("pt", "eta")),
    Rule("eta", lambda pt, pz: np.arcsinh(pz / pt), ("pt", "pz")),
    # A stored pT may come from another fit than the stored px, py, pz and E.
    Rule("m", mass_of, ("e", "px", "py", "pz"), needs_stored=True),
    Rule("m", signed_mass, ("e", "pt", "pz")),
    Rule("e", energy, ("pt", "pz", "m")),
    # With neither mass nor energy, the object is massless.
    Rule("e", np.hypot, ("pt", "pz")),
    Rule("m", lambda pt, pz: 0 * np.abs(pz), ("pt", "pz")),
)


@cache
def completion(given: frozenset[str]) -> dict[str, Rule]:
    """The rule for each component that follows from those given, in the order of their use."""
    rules: dict[str, Rule] = {}
    for rule in RULES:
        known = {*given, *rules}
        usable = given if rule.needs_stored else known
        if rule.component not in known and usable.issuperset(rule.sources):
            rules[rule.component] = rule
    return rules


def usable_components(stored: Collection[str]) -> tuple[str, ...]:
    """The stored components to build a four-momentum from, or none if they are too few.

    Cartesian components are preferred where both kinds are stored.
    """
    for momentum, others in ((("px", "py", "pz"), "em"), (("pt", "eta", "phi"), "me")):
        if all(part in stored for part in momentum):
            return (*momentum, *[part for part in others if part in stored][:1])
    return ()


def four_momentum(given: Mapping[str, Floats]) -> Momentum:
    """Four-momenta from arrays of components by name, which are in GeV and radians."""
    known = dict(given)
    if "phi" in known:
        known["cos"], known["sin"] = cos_sin(known["phi"])
    rules = completion(frozenset(known))
    return Momentum(*(_values(part, known, rules) for part in ("px", "py", "pz", "e")))


def _values(part: str, known: dict[str, Floats], rules: Mapping[str, Rule]) -> Floats:
    if part not in known:
        sources = [_values(source, known, rules) for source in rules[part].sources]
        if rules[part].function is np.hypot:
            # It guards against an overflow that no momentum reaches, at five times the cost.
            known[part] = np.sqrt(sources[0] * sources[0] + sources[1] * sources[1])
        else:
            known[part] = rules[part].function(*sources)
    return known[part]
