"""Events reweighted in a coupling, for which the optimal observable is known in closed form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dcsr.tables.arrays import Floats

REWEIGHTED = {"w_sm": 0.0, "w_up": 1.0, "w_down": -1.0}


@dataclass(frozen=True)
class Toy:
    """`optimal` is each event's mean score at its inputs, which no variable can improve on."""

    table: pd.DataFrame
    optimal: Floats


def _toy(
    columns: Mapping[str, Floats],
    units: dict[str, str],
    score: Floats,
    optimal: Floats,
    weight: Floats | float = 1.0,
) -> Toy:
    """Each weight is that of a squared amplitude, (1 + coupling·score/2)²."""
    table = pd.DataFrame(columns).assign(weight=weight)
    for name, value in REWEIGHTED.items():
        table[name] = table["weight"] * (1 + value * score / 2) ** 2
    table.attrs["units"] = dict.fromkeys(columns, "") | units
    return Toy(table, optimal)


def cp_odd_jets(count: int, rng: np.random.Generator) -> Toy:
    """Two tagging jets, whose signed azimuthal difference a CP-odd coupling shifts."""
    columns: dict[str, Floats] = {}
    pt, phi = 25 + rng.gamma(2, 30, (2, count)), rng.uniform(-np.pi, np.pi, (2, count))
    for at, (jet, side) in enumerate((("jf", 1), ("jb", -1))):
        columns |= {f"{jet}_pt": pt[at], f"{jet}_phi": phi[at]}
        columns[f"{jet}_eta"] = side * rng.uniform(0.5, 4.5, count)
    score = np.prod(pt / np.hypot(pt, 80), axis=0) * np.sin(phi[0] - phi[1])
    return _toy(columns, {"jf_pt": "GeV", "jb_pt": "GeV"}, score, score)


def latent_angles(count: int, rng: np.random.Generator) -> Toy:
    """A decay whose azimuth is measured worse at low momentum, and whose helicity is not seen.

    The inputs explain about an eighth of the joint score's variance.
    """
    pt, cosine = 20 + rng.exponential(80, count), rng.uniform(-1, 1, count)
    phi, width = rng.uniform(-np.pi, np.pi, count), np.sqrt(20 / pt)
    helicity = rng.choice([1, -1], count, p=[0.8, 0.2])
    score = helicity * (1 - cosine**2) * np.cos(2 * phi)
    measured = (rng.normal(phi, width) + np.pi) % (2 * np.pi) - np.pi
    optimal = 0.6 * (1 - cosine**2) * np.cos(2 * measured) * np.exp(-2 * width**2)
    columns = {"pt": pt, "cos_theta": cosine, "phi": measured, "y": rng.normal(size=count)}
    return _toy(columns, {"pt": "GeV"}, score, optimal)


def contact_interaction(count: int, rng: np.random.Generator) -> Toy:
    """Drell–Yan pairs, whose score grows as m² on a falling spectrum, with negative weights.

    The quark's direction is not seen, but is likelier to follow the pair at a high rapidity.
    """
    mass, rapidity = 200 * rng.random(count) ** (-1 / 7), rng.uniform(-2.4, 2.4, count)
    cosine = 2 * np.sinh(np.arcsinh(rng.uniform(-2, 2, count)) / 3)
    direction = np.where(rng.uniform(-1, 1, count) < np.tanh(rapidity), 1, -1)
    growth, asymmetry = (mass / 1000) ** 2, 2 * cosine / (1 + cosine**2)
    scores = (growth * (1 + it * asymmetry) for it in (direction, np.tanh(rapidity)))
    columns = {"m": mass, "y": rapidity, "cos_theta": cosine, "pt": rng.exponential(20, count)}
    weight = rng.choice([1.0, -1.0], count, p=[0.9, 0.1])
    return _toy(columns, {"m": "GeV", "pt": "GeV"}, next(scores), next(scores), weight)


def tau_polarisation(count: int, rng: np.random.Generator) -> Toy:
    """Two τ leptons of one helicity, which decay to a pion and to a lepton, in MeV.

    The coupling is the polarisation, near −0.15. The spectra are those of the collinear limit.
    """
    energy, nominal = rng.uniform(20_000, 100_000, 4 * count), -0.15
    pion, lepton = rng.random((2, 4 * count))
    helicity = np.where(rng.uniform(-1, 1, 4 * count) < nominal, 1, -1)
    even, odd = 5 - 9 * lepton**2 + 4 * lepton**3, 1 - 9 * lepton**2 + 8 * lepton**3
    density = (1 + helicity * (2 * pion - 1)) * (even + helicity * odd)
    kept = np.flatnonzero(rng.uniform(0, 12, 4 * count) < density)[:count]
    analyser = ((2 * pion - 1) * even + odd) / (even + (2 * pion - 1) * odd)
    columns = {"e_tau": energy, "e_pi": energy * pion, "e_l": energy * lepton}
    scores = ((it / (1 + nominal * it))[kept] for it in (helicity, analyser))
    columns = {name: values[kept] for name, values in columns.items()}
    return _toy(columns, dict.fromkeys(columns, "MeV"), next(scores), next(scores))


TOYS: dict[str, Callable[[int, np.random.Generator], Toy]] = {
    "cp-odd": cp_odd_jets,
    "latent": latent_angles,
    "heavy-tail": contact_interaction,
    "tau-polarisation": tau_polarisation,
}
