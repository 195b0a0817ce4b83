"""Lists of four-momenta, such as each event's particles, kept in flat arrays."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from observables.physics.kinematics import Floats, Momentum, wrap

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def offsets_from(counts: Indices) -> Indices:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.intp)


def runs(starts: Indices, counts: Indices) -> Indices:
    """The ranges from each start, of each length, one after another."""
    offsets = offsets_from(counts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)


class Collection(Momentum):
    """List `i` holds the rows from `offsets[i]` up to `offsets[i + 1]`."""

    def __init__(self, px: Floats, py: Floats, pz: Floats, e: Floats, offsets: Indices) -> None:
        super().__init__(px, py, pz, e)
        self.offsets = offsets

    @staticmethod
    def of(*objects: Momentum) -> "Collection":
        """One list a row, from objects that have one entry a row."""
        px, py, pz, e = np.stack([np.stack(one.components) for one in objects], axis=-1)
        offsets = np.arange(len(px) + 1) * len(objects)
        return Collection(px.ravel(), py.ravel(), pz.ravel(), e.ravel(), offsets)

    @cached_property
    def counts(self) -> Indices:
        return np.diff(self.offsets)

    @cached_property
    def owner(self) -> Indices:
        """The list that each row belongs to."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def sum(self, values: Floats | Mask) -> Floats:
        """The sum of a value over each list, which is zero for an empty one."""
        filled = self.counts > 0
        if len(filled) and filled.all():
            return np.add.reduceat(values, self.offsets[:-1], dtype=np.float64)
        sums = np.zeros(len(self.counts))
        sums[filled] = np.add.reduceat(values, self.offsets[:-1][filled], dtype=np.float64)
        return sums

    def sum_or_missing(self, values: Floats) -> Floats:
        """The sum of a value over each list, which is NaN for an empty one."""
        return np.where(self.counts > 0, self.sum(values), np.nan)

    @cached_property
    def total(self) -> Momentum:
        """The four-momentum of each list, which is NaN for an empty one."""
        return Momentum(*map(self.sum_or_missing, self.components))

    def regroup(self, rows: Indices, counts: Indices) -> "Collection":
        """The given rows, cut into lists of the given lengths."""
        offsets = offsets_from(counts)
        return Collection(self.px[rows], self.py[rows], self.pz[rows], self.e[rows], offsets)

    def select(self, keep: Mask) -> "Collection":
        counts = np.bincount(self.owner[keep], minlength=len(self.counts))
        return self.regroup(np.flatnonzero(keep), counts)

    def lists(self, chosen: Indices) -> "Collection":
        """The chosen lists, with an empty one for −1."""
        counts = np.append(self.counts, 0)[chosen]
        return self.regroup(runs(self.offsets[chosen], counts), counts)

    def joined(self, other: "Collection") -> "Collection":
        """Each list followed by the other collection's list of the same number."""
        order = np.argsort(np.concatenate([self.owner, other.owner]), kind="stable")
        px, py, pz, e = np.hstack([self.components, other.components])[:, order]
        return Collection(px, py, pz, e, self.offsets + other.offsets)

    @cached_property
    def falling_pt(self) -> Indices:
        """The rows, with each list in order of falling p_T."""
        return np.lexsort((-self.pt, self.owner))

    def nth_row(self, rank: int, among: Mask | None = None) -> Indices:
        """Each list's row of this rank in p_T, counted from 0, or −1 if it has too few."""
        rows = self.falling_pt if among is None else self.falling_pt[among[self.falling_pt]]
        return _nth_of_groups(rank, rows, self.owner[rows], len(self.counts))

    def nth(self, rank: int) -> Momentum:
        """Each list's entry of this rank in p_T, counted from 0, or NaN if it has too few."""
        return self.take(self.nth_row(rank))

    def pairs_within(self, other: "Collection", radius: float) -> tuple[Indices, Indices, Floats]:
        """Our row, their row and ΔR, for each pair in lists of one number closer than `radius`."""
        counts = other.counts[self.owner]
        ours = np.repeat(np.arange(len(self)), counts)
        theirs = runs(other.offsets[self.owner], counts)
        distance = np.sqrt(
            (self.eta[ours] - other.eta[theirs]) ** 2
            + wrap(self.phi[ours] - other.phi[theirs]) ** 2
        )
        near = distance < radius
        return ours[near], theirs[near], distance[near]

    def nearest_rows(self, other: "Collection", within: float) -> Indices:
        """For each entry, the row of the nearest one in the other's list, or −1 beyond this ΔR."""
        ours, theirs, distance = self.pairs_within(other, within)
        return _nth_of_groups(0, theirs[np.lexsort((distance, ours))], ours, len(self))

    def nearest_to(self, other: "Collection", within: float) -> Mask:
        """Which entries are the nearest, within this ΔR, to an entry in the other's list."""
        return np.isin(np.arange(len(self)), other.nearest_rows(self, within))


def _nth_of_groups(rank: int, rows: Indices, group: Indices, groups: int) -> Indices:
    """One of the rows from each group, or −1. The rows come in the order of their groups."""
    counts = np.bincount(group, minlength=groups)
    enough = counts > rank
    found = np.full(groups, -1)
    found[enough] = rows[offsets_from(counts)[:-1][enough] + rank]
    return found
