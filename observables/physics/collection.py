"""Lists of four-momenta, such as each event's particles, kept in flat arrays."""

from functools import cached_property

import numpy as np

from dcsr.tables.lists import ListLayout, Mask, Rows, joining_order, offsets_from
from dcsr.tables.operators import wrap
from observables.physics.kinematics import Floats, Momentum


class Collection(Momentum, ListLayout):
    """Four-momenta, one per row, divided into lists at `offsets`. Its length counts the rows."""

    def __init__(self, px: Floats, py: Floats, pz: Floats, e: Floats, offsets: Rows) -> None:
        Momentum.__init__(self, px, py, pz, e)
        ListLayout.__init__(self, np.diff(offsets))
        self.offsets = offsets

    @staticmethod
    def of(*objects: Momentum) -> "Collection":
        """A collection with one list per event, which holds that event's row of each object."""
        px, py, pz, e = np.stack([np.stack(one.components) for one in objects], axis=-1)
        offsets = np.arange(len(px) + 1) * len(objects)
        return Collection(px.ravel(), py.ravel(), pz.ravel(), e.ravel(), offsets)

    @cached_property
    def total(self) -> Momentum:
        """The four-momentum of each list, which is NaN for an empty one."""
        return Momentum(*map(self.sum_or_missing, self.components))

    def regroup(self, rows: Rows, counts: Rows) -> "Collection":
        """The given rows, cut into lists of the given lengths."""
        offsets = offsets_from(counts)
        return Collection(self.px[rows], self.py[rows], self.pz[rows], self.e[rows], offsets)

    def select(self, keep: Mask) -> "Collection":
        """The same lists, with only the rows that a mask keeps."""
        return self.regroup(np.flatnonzero(keep), self.counts_where(keep))

    def lists(self, chosen: Rows) -> "Collection":
        """The chosen lists, with an empty one for −1."""
        return self.regroup(*self.rows_of(chosen))

    def joined(self, other: "Collection") -> "Collection":
        """Each list followed by the other collection's list of the same number."""
        px, py, pz, e = np.hstack([self.components, other.components])[
            :, joining_order(self, other)
        ]
        return Collection(px, py, pz, e, self.offsets + other.offsets)

    @cached_property
    def falling_pt(self) -> Rows:
        """The rows, with each list in order of falling p_T."""
        return np.lexsort((-self.pt, self.owners))

    def nth_row(self, rank: int, among: Mask | None = None) -> Rows:
        """Each list's row of this rank in p_T, counted from 0, or −1 if it has too few."""
        rows = self.falling_pt if among is None else self.falling_pt[among[self.falling_pt]]
        return _nth_of_groups(rank, rows, self.owners[rows], len(self.counts))

    def nth(self, rank: int) -> Momentum:
        """Each list's entry of this rank in p_T, counted from 0, or NaN if it has too few."""
        return self.take(self.nth_row(rank))

    def pairs_within(self, other: "Collection", radius: float) -> tuple[Rows, Rows, Floats]:
        """The pairs of objects in the same event that are closer in ΔR than `radius`.

        The result holds each pair's row here, its row in `other`, and its ΔR.
        """
        ours, theirs = self.pairs_with(other)
        distance = np.sqrt(
            (self.eta[ours] - other.eta[theirs]) ** 2
            + wrap(self.phi[ours] - other.phi[theirs]) ** 2
        )
        near = distance < radius
        return ours[near], theirs[near], distance[near]

    def nearest_rows(self, other: "Collection", within: float) -> Rows:
        """For each entry, the row of the nearest one in the other's list, or −1 beyond this ΔR."""
        ours, theirs, distance = self.pairs_within(other, within)
        return _nth_of_groups(0, theirs[np.lexsort((distance, ours))], ours, len(self))

    def nearest_to(self, other: "Collection", within: float) -> Mask:
        """Which entries are the nearest, within this ΔR, to an entry in the other's list."""
        return np.isin(np.arange(len(self)), other.nearest_rows(self, within))


def _nth_of_groups(rank: int, rows: Rows, group: Rows, groups: int) -> Rows:
    """The row of this rank in each group, or −1. The rows must be sorted by their `group`."""
    return np.append(rows, -1)[ListLayout(np.bincount(group, minlength=groups)).nth_rows(rank)]
