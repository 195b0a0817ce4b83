"""Finding unchanged copies of recorded rows by their values, without being misled by chance."""

from collections.abc import Iterable

import numpy as np

from dcsr.tables.arrays import Indices
from dcsr.tables.identity import Hashes

# Values are too coarse to identify events if more than this share of the rows has an equal.
_MOST_EQUAL = 0.02
# A few values may stand for something, such as all inputs missing, and be shared by many events.
_SPECIAL_VALUES, _SPECIAL_REPEATS = 5, 10


def fingerprints(columns: Iterable[np.ndarray]) -> Hashes:
    """A hash of each row in single precision. Stored selections depend on its exact values."""
    keys = np.zeros(1, np.uint64)
    for column in columns:
        with np.errstate(over="ignore"):
            values = np.asarray(column, np.float32)
        # NaN and zero each have several bit patterns.
        bits = np.where(np.isnan(values), np.float32(np.nan), values + 0).view(np.uint32)
        keys = (keys ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


def looked_up(keys: np.ndarray, values: Indices, wanted: np.ndarray) -> Indices:
    """The value of each wanted key among sorted keys, or −1."""
    places = np.searchsorted(keys[:-1], wanted)
    return np.where(keys[places] == wanted, values[places], -1)


class EqualRows:
    """A lookup of recorded rows by their fingerprints. The `rows` must all be different events."""

    def __init__(self, prints: Hashes, rows: Indices) -> None:
        self._prints, first, self._counts = np.unique(
            prints[rows], return_index=True, return_counts=True
        )
        common = np.flatnonzero(self._counts > _SPECIAL_REPEATS)
        special = common[np.argsort(self._counts[common])[-_SPECIAL_VALUES:]]
        self._special, self._rows = self._prints[special], rows[first]
        self._rows[special], self._counts[special] = -1, 0
        self._repeated = int(self._counts[self._counts > 1].sum())
        self.is_coarse = self._repeated > _MOST_EQUAL * self._counts.sum()

    def rows(self, prints: Hashes) -> Indices:
        """The recorded row with each fingerprint, or −1."""
        return looked_up(self._prints, self._rows, prints)

    def is_special(self, prints: Hashes) -> np.ndarray:
        return np.isin(prints, self._special)

    def has_copies(self, prints: Hashes) -> bool:
        """Whether more of these rows equal recorded ones than chance explains.

        For independent events, the values that occur once on each side number at most
        2√(ab), where a and b count those that occur twice on one side and not on the other.
        """
        distinct, counts = np.unique(prints, return_counts=True)
        recorded = looked_up(self._prints, self._counts, distinct)
        if not self._repeated:
            # If no two recorded rows are equal, about one new row in as many may still equal one.
            chance = 5 * len(prints) / len(self._prints)
            return bool(np.count_nonzero(recorded > 0) > min(chance, len(self._prints) / 2))
        once_each = np.count_nonzero((counts == 1) & (recorded == 1))
        theirs = np.count_nonzero(self._counts == 2) - np.count_nonzero(recorded == 2) + 1
        ours = np.count_nonzero((counts == 2) & (recorded < 0))
        ours = max(ours, theirs * (len(prints) / self._counts.sum()) ** 2)
        # Twice the bound, and five standard deviations, allow for the noise in these counts.
        chance = 4 * np.sqrt(ours * theirs)
        return bool(once_each > chance + 5 * np.sqrt(chance) + 20 * self.is_coarse)
