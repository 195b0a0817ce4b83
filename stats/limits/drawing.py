"""The normal and Poisson numbers of NumPy's default generator, drawn in half the time or less.

They are most of the cost of a limit with uncertain yields. NumPy makes a function call for each
uniform number, and several logarithms and hard-to-predict branches for each count.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic
from scipy.special import gammaln

from stats.base.compiling import compiled
from stats.base.estimates import Floats

# The halves of PCG64's 128-bit state, and those of its increment.
State = tuple[Any, Any, Any, Any]

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
# Counts of a smaller mean come from a product of uniform numbers, and the others by rejection.
_REJECTION_FROM = 10
# Up to this mean the test for rejection is so precise that the order of its terms cannot matter.
_LARGEST_MEAN = 1e6
_LOG_FACTORIALS = gammaln(np.arange(1.0, 4097))


@compiled()
def normal_numbers(rng: np.random.Generator, rows: int, columns: int) -> Floats:
    """The same as `rng.standard_normal((rows, columns))`."""
    return rng.standard_normal((rows, columns))


def poisson_counts(rng: np.random.Generator, means: Floats) -> Floats:
    """The same as `rng.poisson(means)`, but as floats."""
    state: Any = rng.bit_generator.state
    if state["bit_generator"] != "PCG64" or not (
        means.size and means.min() > 0 and means.max() < _LARGEST_MEAN
    ):
        return np.asarray(rng.poisson(means), float)
    words = [half for key in ("state", "inc") for half in divmod(state["state"][key], 2**64)]
    flat = means.ravel()
    chances_of_none = np.exp(-np.minimum(flat, _REJECTION_FROM))
    counts, high, low = _counts(np.array(words, np.uint64), flat, np.log(flat), chances_of_none)
    state["state"]["state"] = high << 64 | low
    rng.bit_generator.state = state
    return counts.reshape(means.shape)


@intrinsic
def _advanced(_: Any, state: Any) -> Any:
    """The halves of PCG64's next state. This is LLVM's code, since numba has no 128-bit integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, narrow = ir.IntType(128), ir.IntType(64)
        words = [builder.zext(it, wide) for it in cgutils.unpack_tuple(builder, arguments[0])]
        now, step = (builder.or_(builder.shl(words[i], wide(64)), words[i + 1]) for i in (0, 2))
        after = builder.add(builder.mul(now, wide(_MULTIPLIER)), step)
        halves = [builder.trunc(it, narrow) for it in (builder.lshr(after, wide(64)), after)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(uint64, 2)(types.UniTuple(uint64, 4)), generate


@compiled(inline="always")
def _uniform(state: State) -> tuple[float, State]:
    """The next uniform number of PCG64 (O'Neill's XSL RR), and the state after it."""
    high, low = _advanced(state)  # type: ignore[call-arg, var-annotated]
    mixed, turn = high ^ low, high >> uint64(58)
    bits = (mixed >> turn) | (mixed << ((uint64(64) - turn) & uint64(63)))
    return np.int64(bits >> uint64(11)) * 2.0**-53, (high, low, state[2], state[3])


@compiled(inline="always")
def _log_is_at_most(x: float, bound: float) -> bool:
    """A float's bits, read as an integer, give its logarithm at most 0.06 too low (Mitchell)."""
    rough = (np.float64(x).view(np.int64) * 2.0**-52 - 1023) * np.log(2)
    return bool(rough + 0.06 <= bound or (rough <= bound and np.log(x) <= bound))


@compiled(error_model="numpy")
def _counts(
    words: np.ndarray, means: Floats, logs: Floats, chances_of_none: Floats
) -> tuple[Floats, int, int]:
    """Poisson counts by Knuth's product, and by Hörmann's transformed rejection (PTRS, 1993).

    Hörmann's quick tests for acceptance and rejection only foretell the full one. They are left
    out, because a branch that the processor mispredicts costs more than that test.
    """
    state, counts = (words[0], words[1], words[2], words[3]), np.empty_like(means)
    # Done beforehand, these roots and divisions take several means at once.
    widths = 0.931 + 2.53 * np.sqrt(means)
    scales = 1.1239 + 1.1328 / (widths - 3.4)
    for i, mean in enumerate(means):
        if mean < _REJECTION_FROM:
            count = 0.0
            product, state = _uniform(state)
            while product > chances_of_none[i]:
                u, state = _uniform(state)
                count, product = count + 1, product * u
        else:
            a, b, scale = -0.059 + 0.02483 * widths[i], widths[i], scales[i]
            while True:
                u, state = _uniform(state)
                v, state = _uniform(state)
                edge = 0.5 - abs(u - 0.5)
                count = np.floor((2 * a / edge + b) * (u - 0.5) + mean + 0.43)
                if count < 0:
                    continue
                if count < len(_LOG_FACTORIALS):
                    log_factorial = _LOG_FACTORIALS[uint64(np.int64(count))]
                else:
                    log_factorial = math.lgamma(count + 1)
                height = v * scale * edge * edge / (a + b * edge * edge)
                if _log_is_at_most(height, count * logs[i] - mean - log_factorial):
                    break
        counts[i] = count
    return counts, state[0], state[1]
