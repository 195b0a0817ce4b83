"""Every component of an object, from whichever of them a file holds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dcsr.tables.units import Unit
from observables.columns import Column, converted, derived

Components = dict[str, Column]

# Room for an angle of 2π that was rounded to few digits.
LARGEST_AZIMUTH = 2 * np.pi + 0.02


def radians(phi: np.ndarray) -> np.ndarray:
    if np.any(np.abs(phi) > LARGEST_AZIMUTH):
        raise ValueError(
            "its azimuth exceeds 2π; state degrees with --unit NAME=deg, "
            "or a placeholder with --missing VALUE"
        )
    return phi


def signed_mass(e: np.ndarray, pt: np.ndarray, pz: np.ndarray) -> np.ndarray:
    """Negative where rounding leaves E below |p|, as in ROOT and vector."""
    square = e**2 - pt**2 - pz**2
    return np.copysign(np.sqrt(np.abs(square)), square)


def energy(pt: np.ndarray, pz: np.ndarray, m: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(pt**2 + pz**2 + m * np.abs(m), 0))


def completed(name: str, given: Components) -> Components:
    """Add the components that follow from those given. With no mass or energy, it is massless."""
    parts = dict(given)
    unit = parts["pt" if "pt" in parts else "px"].unit

    def add(component: str, function: Callable[..., Any], *sources: str) -> None:
        if component in parts or not all(source in parts for source in sources):
            return
        scales: dict[str, Unit] = {"phi": "rad", "eta": None}
        inputs = [converted(parts[source], scales.get(source, unit)) for source in sources]
        known = all(parts[source].unit is not None for source in sources if source not in scales)
        result = {"phi": "rad", "eta": ""}.get(component, unit) if known else None
        parts[component] = derived(f"{name}_{component}", result, function, *inputs)

    add("px", lambda pt, phi: pt * np.cos(radians(phi)), "pt", "phi")
    add("py", lambda pt, phi: pt * np.sin(radians(phi)), "pt", "phi")
    add("pt", np.hypot, "px", "py")
    add("phi", np.arctan2, "py", "px")
    add("pz", lambda pt, eta: pt * np.sinh(eta), "pt", "eta")
    add("eta", lambda pt, pz: np.arcsinh(pz / pt), "pt", "pz")
    add("e", energy, "pt", "pz", "m")
    add("e", np.hypot, "pt", "pz")
    if "e" in given and {"px", "py", "pz"} <= given.keys():
        # A stored pT may come from another fit than the stored px, py, pz and E.
        add("m", lambda e, x, y, z: signed_mass(e, np.hypot(x, y), z), "e", "px", "py", "pz")
    elif "e" in given:
        add("m", signed_mass, "e", "pt", "pz")
    add("m", lambda pt, pz: 0 * np.abs(pz), "pt", "pz")
    return parts
