"""A proof of infrared and collinear safety from the form of a formula.

A safe value does not change when an object splits into two that move together, or when one with
vanishing momentum is added. A sum has both properties if its terms are proportional to each
object's momentum, and otherwise depend only on directions. A split also makes a new pair, so a
term of two objects must vanish at zero angle. And every term must be finite and continuous where
all angles vanish, since that is where a splitting of the hardest object lies.
"""

from collections.abc import Hashable
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from dcsr.formulas.reductions import OBJECTS, OTHERS, Field, Reduction
from dcsr.formulas.trees import Constant, Leaf, Nodes, fold, leaves_of
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats

# The stored fields that the parts of a split object share out, and those that they both keep.
MOMENTA, DIRECTIONS = ("pt", "px", "py", "pz", "e"), ("eta", "phi")
_CONTINUOUS = (ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.ABS, ops.MIN, ops.MAX)
_SIGNS = np.tile([1.0, -1.0], 16)
_NUDGE, _LARGEST_STEP = 1e-11, 1e-4


class _Unsafe(Exception):
    """The proof fails."""


class _Term(NamedTuple):
    """A part of a body in a collinear limit.

    It scales as the momenta of i and j to the `degrees`. Its `value` is exact if it has no `form`,
    and otherwise holds samples at arbitrary inputs. Terms of one `form` are equal at all inputs.
    """

    value: Any
    degrees: tuple[float, float] = (0, 0)
    form: Hashable = None
    is_constant: bool = False

    @property
    def is_zero(self) -> bool:
        return self.form is None and self.value == 0


def is_irc_safe(nodes: Nodes) -> bool:
    """Whether every reduction that a tree depends on is provably infrared and collinear safe.

    Any function of safe sums counts as safe, and the event's own columns are taken to be safe.
    """
    return all(_proven(it) is not None for it in leaves_of(nodes) if isinstance(it, Reduction))


@lru_cache(maxsize=1 << 12)
def _proven(reduction: Reduction) -> _Term | None:
    """A safe reduction as a term of the body around it, or None if the proof fails.

    A mean counts the objects, and a minimum or maximum picks one, so only a sum can be safe.
    """
    if reduction.kind != "sum":
        return None
    try:
        term = _in_limit(reduction.body, is_on_axis=True)
        if reduction.indices != OBJECTS and not _in_limit(reduction.body, False).is_zero:
            return None
    except _Unsafe:
        return None
    # An inner sum may have any degree in i, which the body around it then has to make up to 1.
    of_i = term.degrees[0] if reduction.indices == OTHERS else 1
    is_linear = term.degrees == (of_i, reduction.indices != OBJECTS)
    return term._replace(degrees=(of_i, 0)) if is_linear else None


def _in_limit(body: Nodes, is_on_axis: bool) -> _Term:
    """A body where i and j have one direction, which may be that of the axis."""

    def terminal(node: Leaf | Constant) -> _Term:
        if isinstance(node, Constant):
            return _Term(node.value, is_constant=True)
        if isinstance(node, Reduction):
            if (inner := _proven(node)) is None:
                raise _Unsafe
            return inner
        if not isinstance(node, Field):
            return _Term(_arbitrary(node.name), form=node)
        quantity, is_of_j = node.quantity, node.indices == OTHERS
        if quantity in (("z",) if node.is_derived else MOMENTA):
            share = _arbitrary(node.indices[0])
            return _Term(share * _arbitrary(quantity), (not is_of_j, is_of_j), node)
        if not node.is_derived and quantity not in DIRECTIONS:
            raise _Unsafe
        if node.is_derived and (is_on_axis or len(node.indices) == 2):
            return _Term(0.0)
        values = _arbitrary(quantity)
        is_distance = quantity == "dr"
        return _Term(values if is_distance else values * _SIGNS, form=quantity)

    with np.errstate(all="ignore"):
        return fold(body, terminal, _combined)


@lru_cache
def _arbitrary(name: str) -> Floats:
    """Positive samples of a quantity. They serve only to find where a term is not finite."""
    return np.random.default_rng(crc32(name.encode())).uniform(0.02, 3, len(_SIGNS))


def _combined(operator: ops.Operator, *terms: _Term) -> _Term:
    degrees, first, last = _degrees(operator, terms), terms[0], terms[-1]
    value = operator.function(*(np.asarray(term.value) for term in terms))
    if not np.isfinite(value).all() or _jumps(operator, terms, value):
        raise _Unsafe
    is_exact = (
        all(term.form is None for term in terms)
        or (operator in (ops.MUL, ops.DIV) and (first.is_zero or last.is_zero))
        or (operator in (ops.SUB, ops.DIV, ops.FUNCTIONS["deltaphi"]) and first.form == last.form)
    )
    form = (operator, *(term.value if term.form is None else term.form for term in terms))
    is_constant = all(term.is_constant for term in terms)
    if is_exact:
        return _Term(float(np.ravel(value)[0]), degrees, None, is_constant)
    return _Term(value, degrees, form)


def _degrees(operator: ops.Operator, terms: tuple[_Term, ...]) -> tuple[float, float]:
    """A unit rule also says how a factor on an object's momentum passes through the operator."""
    degrees = [term.degrees for term in terms]
    if operator.rule.takes == "same":
        # A plain zero has every degree, as in max(0, x).
        degrees = [it.degrees for it in terms if not (it.is_constant and it.is_zero)] or degrees
        if len(set(degrees)) > 1:
            raise _Unsafe
        degrees = degrees[:1] * len(terms)
    elif operator.rule.takes == "dimensionless" and set(degrees) != {(0, 0)}:
        raise _Unsafe
    of_i, of_j = (float(np.dot(operator.rule.powers, each)) for each in zip(*degrees, strict=True))
    return of_i, of_j


def _jumps(operator: ops.Operator, terms: tuple[_Term, ...], value: Any) -> bool:
    """Whether a tiny change of the arguments changes the value, as at a pole or a step."""
    if operator in _CONTINUOUS or (operator.exponent or 0) > 0:
        return False
    nudges = product(*([0] if it.is_constant else [-_NUDGE, _NUDGE] for it in terms))
    nearby = (
        operator.function(*(np.add(it.value, by) for it, by in zip(terms, nudge, strict=True)))
        for nudge in nudges
    )
    return any(np.any(abs(it - value) > _LARGEST_STEP * (1 + abs(value))) for it in nearby)
