"""Jets from FastJet: clustering, b-tagging and trimming. Momenta are in GeV."""

import itertools
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from dcsr.tables.lists import Mask, Rows, offsets_from
from observables.physics.collection import Collection

ALGORITHMS = {"ak": "antikt_algorithm", "kt": "kt_algorithm", "ca": "cambridge_algorithm"}
POWERS = {"ak": -1, "kt": 1, "ca": 0}
FIELDS = ["px", "py", "pz", "E"]
# FastJet holds the whole history of every event in a call, some hundred bytes per particle.
PARTICLES_PER_CALL = 50_000


@dataclass(frozen=True)
class Trimming:
    """Keep the subjets of this algorithm and radius that carry more than this fraction of p_T."""

    algorithm: str
    radius: float
    fraction: float


# Gallicchio et al., arXiv:1010.3698, figure 27.
MILD = Trimming("kt", 0.05, 0.01)
AGGRESSIVE = Trimming("ak", 0.2, 0.5)


class Jets(Collection):
    """A list of jets per event. `constituents` has a list of particles per jet.

    A jet is the sum of its constituents, and NaN if it has none. An unknown `radius` is NaN.
    """

    def __init__(self, constituents: Collection, offsets: Rows, radius: float) -> None:
        super().__init__(*constituents.total.components, offsets)
        self.constituents = constituents
        self.radius = radius

    def regroup(self, rows: Rows, counts: Rows) -> "Jets":
        return Jets(self.constituents.lists(rows), offsets_from(counts), self.radius)

    def select(self, keep: Mask) -> "Jets":
        return self.regroup(np.flatnonzero(keep), self.sum(keep).astype(np.intp))

    def one_each(self, rows: Rows) -> "Jets":
        """One jet per event from its row, and a missing jet for −1."""
        return self.regroup(rows, np.ones_like(rows))


def cluster(
    particles: Collection, algorithm: str = "ak", radius: float = 0.5, min_pt: float = 15.0
) -> Jets:
    """Cluster each list of particles into jets of falling p_T.

    `algorithm` is "ak" (anti-k_T), "kt" or "ca" (Cambridge/Aachen).
    """
    return cluster_with_rows(particles, algorithm, radius, min_pt)[0]


def cluster_with_rows(
    particles: Collection, algorithm: str, radius: float, min_pt: float
) -> tuple[Jets, Rows]:
    """The jets of `cluster`, and the row in `particles` of each of their constituents."""
    _check(algorithm, radius)
    usable = np.flatnonzero(_is_usable(particles))
    particles = _usable(particles)
    if not len(particles):
        return Jets(particles.lists(np.arange(0)), particles.offsets, radius), usable
    import awkward as ak

    rows, sizes, counts = [], [], []
    for starts, sequence in _cluster_sequences(particles, algorithm, radius):
        found = sequence.constituent_index(min_pt)
        by_jet = ak.flatten(found)
        counts.append(ak.num(found).to_numpy())
        sizes.append(ak.num(by_jet).to_numpy())
        rows.append(ak.flatten(by_jet).to_numpy() + starts.repeat(counts[-1]).repeat(sizes[-1]))
    members = np.concatenate(rows)
    constituents = particles.regroup(members, np.concatenate(sizes))
    jets = Jets(constituents, offsets_from(np.concatenate(counts)), radius)
    in_order, _ = constituents.rows_of(jets.falling_pt)
    return jets.regroup(jets.falling_pt, jets.counts), usable[members[in_order]]


def as_jets(particles: Collection, radius: float = np.nan) -> Jets:
    """Each list of particles as one jet. Entries without p_T, such as padding, are left out."""
    return Jets(_usable(particles), np.arange(len(particles.counts) + 1), radius)


def b_tagged(jets: Jets, b_hadrons: Collection) -> Mask:
    """Which jets have a B hadron within their radius. A hadron tags only its nearest jet."""
    return jets.nearest_to(b_hadrons, within=jets.radius)


def subjets(jets: Jets, algorithm: str, radius: float) -> Collection:
    """A list of subjets per jet, by falling p_T. They come without constituents."""
    _check(algorithm, radius)
    parts = jets.constituents
    if not len(parts):
        return parts
    from observables.physics.recombination import recombine

    rows = np.array([*parts.components, parts.y, parts.phi])
    (px, py, pz, e), offsets = recombine(rows, parts.offsets, POWERS[algorithm], float(radius))
    return Collection(px, py, pz, e, offsets)


def trim(jets: Jets, trimming: Trimming) -> Jets:
    """The same jets, in the same order, without their soft subjets; NaN if nothing is left."""
    parts = cluster(jets.constituents, trimming.algorithm, trimming.radius, min_pt=0.0)
    kept = parts.select(parts.pt > trimming.fraction * jets.pt[parts.owners])
    remains = Collection(*kept.constituents.components, kept.constituents.offsets[kept.offsets])
    return Jets(remains, jets.offsets, jets.radius)


def _check(algorithm: str, radius: float) -> None:
    if algorithm not in ALGORITHMS:
        raise ValueError(f"no jet algorithm {algorithm!r}; choose from {', '.join(ALGORITHMS)}")
    if not 0 < radius < 10:
        raise ValueError(f"a jet radius must lie between 0 and 10, not {radius}")


def _is_usable(particles: Collection) -> Mask:
    """Which particles FastJet can take. NaN can crash it, and it needs a rapidity."""
    return np.isfinite(particles.pt + particles.pz + particles.e) & (particles.pt > 0)


def _usable(particles: Collection) -> Collection:
    usable = _is_usable(particles)
    return particles if usable.all() else particles.select(usable)


def _cluster_sequences(
    particles: Collection, algorithm: str, radius: float
) -> Iterator[tuple[Rows, Any]]:
    """For each batch of lists, the row at which each list starts and FastJet's clustering."""
    import awkward as ak

    fastjet = _fastjet()
    definition = fastjet.JetDefinition(getattr(fastjet, ALGORITHMS[algorithm]), radius)
    batch = particles.offsets[:-1] // PARTICLES_PER_CALL
    for first, last in itertools.pairwise([*np.unique(batch, return_index=True)[1], len(batch)]):
        offsets = particles.offsets[first : last + 1]
        columns = [
            ak.contents.NumpyArray(np.ascontiguousarray(part[offsets[0] : offsets[-1]], np.float64))
            for part in particles.components
        ]
        lists = ak.contents.ListOffsetArray(
            ak.index.Index64(offsets - offsets[0]), ak.contents.RecordArray(columns, FIELDS)
        )
        yield offsets[:-1], fastjet.ClusterSequence(ak.Array(lists), definition)


@cache
def _fastjet() -> ModuleType:
    if find_spec("fastjet") is None:
        command = shlex.join([sys.executable, "-m", "pip", "install", "fastjet>=3.5"])
        raise ImportError(f"clustering jets needs the jets extra: {command}")
    import fastjet

    # Its banner would land in the middle of a command's output; the manual carries the citation.
    fastjet._swig.ClusterSequence.set_fastjet_banner_stream(None)
    return fastjet
