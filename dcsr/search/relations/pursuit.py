"""The few columns, among thousands, whose sum is a given vector to the last digit.

Forward selection alone is misled by columns that merely resemble the right ones. But without noise
it takes the right ones in the end, and backward elimination then drops the others at no cost.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgeqrf, dtrtri

from dcsr.tables.arrays import Floats, Indices

# Residuals are shares of the vector's length. This one is float64's rounding.
ROUNDING = 3e-15
# A column's squared distance from those already taken is known only this closely.
_LEAST_DISTANCE = 1e-14


class Subset(NamedTuple):
    members: Indices
    coefficients: Floats
    residual: float


def subsets(columns: Floats, aim: Floats, given: int, most: int) -> list[Subset]:
    """The best subset found of each size up to `most`, from the smallest up.

    `columns` has one in each row, of length 1. The selection starts from the first `given`.
    """
    return list(_eliminated(columns, aim, _selected(columns, aim, given, most)))[::-1]


def _selected(columns: Floats, aim: Floats, given: int, most: int) -> Indices:
    """Orthogonal least squares: each step takes the column that lowers the residual most."""
    basis, residual = np.zeros((most, len(aim))), aim.copy()
    distances, overlaps = np.ones(len(columns)), columns @ aim
    members: list[int] = []
    for step in range(most):
        gains = np.where(distances > _LEAST_DISTANCE, overlaps**2 / (distances + 1e-300), 0)
        # Where two columns would serve alike, the earlier and simpler one is taken.
        best = step if step < given else int((gains >= (1 - 1e-7) * gains.max()).argmax())
        if not gains[best] and step >= given:
            break
        direction = columns[best]
        for _ in range(2):
            direction = direction - (basis[:step] @ direction) @ basis[:step]
        distances[best] = 0
        if (length := np.linalg.norm(direction)) < 1e-9:
            continue
        basis[step] = direction / length
        members.append(best)
        for _ in range(2):
            residual -= (basis[: step + 1] @ residual) @ basis[: step + 1]
        if np.linalg.norm(residual) < ROUNDING:
            break
        distances -= (columns @ basis[step]) ** 2
        overlaps = columns @ residual
    return np.array(members, dtype=np.intp)


def _eliminated(columns: Floats, aim: Floats, members: Indices) -> Iterator[Subset]:
    triangle = np.vstack([columns[members], aim]).T
    while count := len(members):
        triangle = np.triu(dgeqrf(triangle)[0][: count + 1])
        inverse = dtrtri(triangle[:count, :count])[0]
        coefficients = inverse @ triangle[:count, count]
        yield Subset(members, coefficients, abs(float(triangle[count, count])))
        is_kept = np.ones(count + 1, dtype=bool)
        is_kept[(coefficients**2 / (inverse**2).sum(axis=1)).argmin()] = False
        members, triangle = members[is_kept[:-1]], triangle[:, is_kept]
