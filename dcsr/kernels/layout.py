"""What passes between Python and the kernels."""

from typing import Any, NamedTuple

from dcsr.tables import operators

# Events are worked on in blocks, so that a tree's intermediate values stay in the first cache.
BLOCK = 512

# A node's code. The binary operators come first, then the powers, which read an exponent, and then
# the other unary ones. Users' operators follow CUSTOM, and the leaves follow LEAF.
# A TIED constant is a copy of a fitted one, and its value says how many nodes earlier that stands.
FITTED, FIXED, TIED, HOLE = range(4)
# One power stands for all those that have no record of their own.
_COMPILED = [each for each in (*operators.BUILT_IN.values(), operators.power(3)) if each.kernel]
OPERATORS = dict(
    enumerate(sorted(_COMPILED, key=lambda each: (-each.arity, not each.exponent)), HOLE + 1)
)
CODES = {each.name: code for code, each in OPERATORS.items()}
UNARY = min(code for code, each in OPERATORS.items() if each.arity == 1)
DIV, POW = CODES["div"], CODES["pow"]
CUSTOM, LEAF = max(OPERATORS) + 1, 1024

# The rows of the array that a loss works in, each with one value per event.
PREDICTION, SLOPE, CURVATURE, SPARE, EVENT_LOSS, MODES = range(6)

# The kinds of loss.
SQUARED, ABSOLUTE, LOGISTIC, PROFILE, CALLBACK, VARIED = range(6)


class Programs(NamedTuple):
    """Trees in prefix order, end to end; tree `i` is `starts[i]:starts[i + 1]`."""

    codes: Any
    values: Any
    starts: Any


class BlockedInputs(NamedTuple):
    """`columns[block, leaf, event]`, and a row for each user's operator.

    That row holds its arity, then the addresses of its value and of its two derivatives.
    """

    columns: Any
    functions: Any


class Goal(NamedTuple):
    """What the loss compares predictions with. The arrays are padded to whole blocks with weight 0.

    Under PROFILE, `group` says which of `groups` histograms an event falls in. Their gains are
    added if `per_factor` is 0; otherwise that many make each factor of a geometric mean.
    If `basis` has rows, LOGISTIC and PROFILE add the penalty of `flatness.py`.
    Under CALLBACK, `callback` is the address of a C function that stands in for `losses.assess`.
    Its first argument is `context`, through which it finds its own data.
    `is_signed` says that some weights are negative; see `signed.py`.
    VARIED is a histogram loss with systematic variations, which is called like a CALLBACK. It has
    the modes of PROFILE, and one more for each of its `sources`.
    `losses.with_parts` fills in the `parts`.
    """

    kind: int
    target: Any
    weight: Any
    group: Any
    groups: int
    per_factor: int
    basis: Any
    callback: int
    context: int
    is_signed: bool
    sources: int
    parts: tuple[int, ...] = (0, 0, 0)
