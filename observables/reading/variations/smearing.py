"""Random numbers that belong to an event, so that no chunking or cut changes them."""

import zlib

import numpy as np

from dcsr.tables.identity import row_hashes
from dcsr.tables.lists import Values, as_lists, shaped_like
from dcsr.tables.roles import ENTRY, NUMBER
from observables.expressions.columns import Column

# Every chunk carries these beside its stored columns.
_IDENTITY = (Column(ENTRY, kind="integer"), Column(NUMBER, kind="integer"))


def normal_numbers(seed: str, mark: Column) -> Column:
    """A standard normal number for each value of `mark`, which is an azimuth or a plain column.

    It depends on the seed, the event's number or entry, and the object's place in its list. The
    mark enters too, because files may each count from 0 or give all their events one number.
    """

    def numbers(entry: np.ndarray, number: np.ndarray, marks: Values) -> Values:
        lists = as_lists(marks)
        event = np.where(number > 0, number, ~entry.astype(np.uint64))[lists.owners]
        place = np.arange(len(event)) - lists.offsets[lists.owners]
        salt = np.full(len(event), zlib.crc32(seed.encode()))
        first = row_hashes([salt, event, place, lists.values.astype(np.float32)])
        radial, angular = (((it >> 11) + 0.5) / 2**53 for it in (first, row_hashes([first])))
        # This is the transform of Box and Muller.
        return shaped_like(marks, np.sqrt(-2 * np.log(radial)) * np.cos(2 * np.pi * angular))

    return Column("smearing", "", "real", mark.jagged, (*_IDENTITY, mark), numbers)
