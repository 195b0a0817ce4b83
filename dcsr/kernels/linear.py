"""Small dense linear algebra. BLAS would start threads of its own and vary with their number."""

from typing import Any

import numpy as np

from dcsr.kernels.compiling import allocating, helper, pointer, summing


@summing
def add_products(vector: Any, rows: Any, count: int, start: int, length: int, totals: Any) -> None:
    """Add to `totals` the vector's dot product with each of the first `count` rows from `start`."""
    zero, origin = rows.dtype.type(0), np.int64(rows.ctypes.data) + start * rows.itemsize
    stride, last = rows.shape[1] * rows.itemsize, count - 1
    for first in range(0, count, 4):
        # Four at a time share the loads of the vector; past the end, the last row repeats.
        a = pointer(origin + first * stride, rows)
        b = pointer(origin + min(first + 1, last) * stride, rows)
        c = pointer(origin + min(first + 2, last) * stride, rows)
        d = pointer(origin + min(first + 3, last) * stride, rows)
        sum_a = sum_b = sum_c = sum_d = zero
        for j in range(length):
            sum_a += vector[j] * a[j]
            sum_b += vector[j] * b[j]
            sum_c += vector[j] * c[j]
            sum_d += vector[j] * d[j]
        sums = (sum_a, sum_b, sum_c, sum_d)
        for lane in range(min(4, count - first)):
            totals[first + lane] += sums[lane]


@allocating
def cholesky(matrix: Any, damping: float) -> Any:
    lower = np.empty(matrix.shape)
    factorise(matrix, len(matrix), damping, lower)
    return lower


@helper
def factorise(matrix: Any, size: int, damping: float, lower: Any) -> None:
    """Cholesky's factor of a matrix, given as its lower half, with its diagonal raised by a share.

    A variable that the earlier ones make redundant gets an infinite pivot, and so a step of 0.
    """
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j] * (1 + damping if i == j else 1)
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if j < i:
                lower[i, j] = rest / lower[j, j]
            else:
                lower[i, i] = np.sqrt(rest) if rest > 0.1 * damping * matrix[i, i] > 0 else np.inf


@helper
def solve_lower(lower: Any, vector: Any) -> None:
    for i in range(len(vector)):
        for k in range(i):
            vector[i] -= lower[i, k] * vector[k]
        vector[i] /= lower[i, i]


@helper
def solve_upper(lower: Any, vector: Any) -> None:
    for i in range(len(vector) - 1, -1, -1):
        for k in range(i + 1, len(vector)):
            vector[i] -= lower[k, i] * vector[k]
        vector[i] /= lower[i, i]
