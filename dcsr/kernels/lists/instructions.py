"""The instructions of programs over lists, and how their values lie in memory.

A program runs on a group of m events whose lists all have the same length n, so nothing is padded.
A value for each object is an array `[object, event]` of n·m numbers. Turning that array by d·m
places brings each object i to its partner (i + d) mod n, in all the events at once. The turns
d = 1 … n/2 meet every pair, so a value for each pair is an array `[turn, object, event]`, of which
only a few turns exist at a time. Every loop thus reads adjacent numbers, whether the lists hold two
objects or thousands, and the order in which an event's terms are added depends on n alone.
"""

import re

from dcsr.tables.operators import BUILT_IN

MAX_PAIRED_OBJECTS = 10_000

# An instruction gives a value for each event, for each object, or for each pair of objects.
EVENT, OBJECT, PAIR = range(3)
# It is a row of these. A and B are earlier rows, or NONE. NUMBER is whatever else it needs.
CODE, SCOPE, A, B, NUMBER = range(5)
NONE = -1

# fmt: off
(
    CONSTANT,    # NUMBER itself.
    LENGTH,      # The number of objects.
    LOAD,        # The column at the address with the index NUMBER.
    STORE,       # Writes A to the output's row NUMBER.
    COPY,        # A if the list has at least NUMBER objects, and otherwise 0.
    REPEATED,    # For each object, the event's A, or that of its first object.
    TWICE,       # A followed by A, in which any turn of A lies in one piece.
    OWN,         # A for the first object of each pair.
    OTHER,       # A for the second object of each pair. A is a TWICE.
    SEPARATION,  # The squared ΔR of each pair, from the TWICE of η and that of φ.
    CALL,        # The C function at the address with the index NUMBER, of A and B.
    # The last three reduce the products A·B, in the way that NUMBER says.
    REDUCE,      # Over the objects.
    FORWARD,     # Over the pairs in which an object is first. A is the second one's, as a TWICE.
    BACKWARD,    # Over the pairs in which an object is second. A is the first one's.
) = range(14)
# fmt: on
# How terms are reduced. A maximum is the negative of a minimum.
TOTAL, LEAST = range(2)

# The other instructions work on each value alone, as in `dcsr.kernels.loops`. Their `exponent` is
# NUMBER. The operators' own records are for the search, and so `sqrt` and `log` take |a|.
_ELEMENTWISE = {name: each.kernel for name, each in BUILT_IN.items() if each.kernel} | {
    "plain_sqrt": "np.sqrt(a)",
    # Adding the NaN vectorises better than choosing it.
    "plain_log": "log(abs(a)) + (type(a)(np.nan) if a < zero else zero)",
    # As in NumPy, −∞ is the one negative number that has fractional powers. For it, a − a is NaN.
    "log_of_base": "log(abs(a)) + (type(a)(np.nan) if a < a - a else zero)",
    "power_from_log": "power_from_log(a, exponent)",
    # A NaN on either side must survive, or the result would depend on the order of the objects.
    "min": "a if (a < b) | (a != a) else b",
    "max": "a if (a > b) | (a != a) else b",
    "tan": "np.tan(a)",
    "log10": "np.log10(a)",
    "hypot": "np.hypot(a, b)",
    "atan2": "np.arctan2(a, b)",
    "deltaphi": "wrap(a - b)",
    "%": "np.mod(a, b)",
    # A list's axis needs these quicker forms.
    "axis_sin": "axis_sin(a)",
    "axis_cos": "axis_cos(a)",
    "axis_atan2": "axis_atan2(a, b)",
    "sum_of_squares": "a * a + b * b",
    # Derivatives need these.
    "equal": "one if a == b else zero",
    "product_or_zero": "a * b if a != zero else zero",
    "ratio_or_zero": "a / b if b != zero else zero",
}
# The derivative of a function of one argument `a`, whose value is `b`.
_ELEMENTWISE |= {
    f"slope_of_{name}": re.sub(r"\bout\b", "b", re.sub(r"\bup\b", "one", each.gradients[0]))
    for name, each in BUILT_IN.items()
    if each.kernel and each.arity == 1 and each.exponent is None
}
# With NUMBER as one argument, these need no register filled with it.
_ELEMENTWISE |= {
    f"{name}_number": re.sub(r"\bb\b", "exponent", _ELEMENTWISE[name])
    for name in ("add", "sub", "mul", "div", "min", "max")
} | {"number_sub": "exponent - a", "number_div": "exponent / a"}
ELEMENTWISE = BACKWARD + 1
CODES = {name: code for code, name in enumerate(_ELEMENTWISE, ELEMENTWISE)}
EXPRESSIONS = {CODES[name]: expression for name, expression in _ELEMENTWISE.items()}
