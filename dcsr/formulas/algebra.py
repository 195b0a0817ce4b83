"""Simplification: like terms collected, factors cancelled, constants merged, guards made visible.

A tree is read as a sum of terms, each a coefficient times powers of bases, and written out
again. SymPy takes a thousand times as long, and knows nothing of the coefficients' units.
"""

import math
from collections.abc import Container
from typing import Literal, NamedTuple

import numpy as np

from dcsr.formulas.trees import FITTED, FIXED, Constant, Leaf, Nodes, apply, fold
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension
from dcsr.tables.units import without_round_off

# What a loss makes of a formula's overall scale and offset. Under "fixed" they matter, under
# "free" they do not, and under "fitted" they stand apart as the nodes of `offset + slope*`.
Frame = Literal["fixed", "free", "fitted"]
FRAME_SIZE = 4
_LARGEST_EXPONENT = 16
_BOUNDED = {each for each in ops.BUILT_IN.values() if each.is_bounded}


class Base(NamedTuple):
    """Something raised to a power: `terms` if it is a sum, `inside` if it is an absolute value."""

    key: str
    nodes: Nodes
    is_non_negative: bool
    terms: "Sum | None" = None
    inside: "Factors | None" = None


Factors = tuple[tuple[Base, float], ...]


class Term(NamedTuple):
    coefficient: float
    unit: Dimension
    factors: Factors = ()

    @property
    def is_bare(self) -> bool:
        return abs(self.coefficient) == 1 and self.unit is DIMENSIONLESS

    def times(self, coefficient: float, unit: Dimension) -> "Term":
        return Term(self.coefficient * coefficient, self.unit * unit, self.factors)

    def over(self, coefficient: float, unit: Dimension) -> "Term":
        return Term(self.coefficient / coefficient, self.unit / unit, self.factors)


Sum = list[Term]


def simplified(nodes: Nodes, non_negative: Container[Leaf], frame: Frame = "fixed") -> Nodes | None:
    """An equal tree, with `abs` under each root and logarithm whose argument could be negative.

    None if a constant overflows or is divided by zero.
    """
    try:
        terms = terms_of(nodes, non_negative)
        if frame == "fixed":
            return tree_of(terms)
        varying = [term for term in terms if term.factors]
        if not varying:
            return None
        slope, unit = _scale_of(varying)
        body = tree_of([term.over(slope, unit) for term in varying])
        if frame == "free":
            return body
        offset = sum(term.coefficient for term in terms if not term.factors)
        return apply(ops.ADD, [Constant(offset)], apply(ops.MUL, [Constant(slope, unit)], body))
    except ArithmeticError:
        return None


def is_non_negative(nodes: Nodes, non_negative: Container[Leaf]) -> bool:
    """Whether the tree's form proves that its value is never negative."""
    try:
        return _is_non_negative(terms_of(nodes, non_negative))
    except ArithmeticError:
        return False


def terms_of(nodes: Nodes, non_negative: Container[Leaf]) -> Sum:
    """A tree as a sum of terms, with like ones collected."""

    def terminal(node: Leaf | Constant) -> Sum:
        if isinstance(node, Constant):
            return [Term(node.value, node.ret)]
        return _lone(Base(repr(node.name), [node], node in non_negative))

    return fold(nodes, terminal, _combine)


def _combine(operator: ops.Operator, *arguments: Sum) -> Sum:
    first, last = arguments[0], arguments[-1]
    if operator is ops.ADD:
        return _collected(first + last)
    if operator in (ops.SUB, ops.NEG):
        negated = [term.times(-1, DIMENSIONLESS) for term in last]
        return negated if operator is ops.NEG else _collected(first + negated)
    if operator is ops.MUL:
        return _product(first, last)
    if operator is ops.DIV:
        return _product(first, _power(last, -1))
    if operator is ops.ABS:
        return _absolute(first)
    if operator is ops.SQRT:
        return _power(_absolute(first), 0.5)
    if operator.exponent is not None and operator.exponent.denominator == 1:
        return _power(first, float(operator.exponent))
    if operator is ops.POWER and _is_constant(last) and 2 * last[0].coefficient in range(-16, 17):
        return _power(_absolute(first), last[0].coefficient)
    if operator in (ops.LOG, ops.POWER):
        return _function(operator, [_absolute(first), *arguments[1:]])
    return _function(operator, list(arguments))


def _lone(base: Base) -> Sum:
    return [Term(1.0, DIMENSIONLESS, ((base, 1.0),))]


def _base(nodes: Nodes, is_non_negative: bool, **parts: "Sum | Factors") -> Base:
    key = " ".join([f"{node.name}{node.value or ''}" for node in nodes])
    return Base(f"({key})", nodes, is_non_negative, **parts)  # type: ignore[arg-type]


def _dimension(term: Term) -> Dimension:
    dimension = term.unit
    for base, exponent in term.factors:
        dimension *= base.nodes[0].ret ** exponent
    return dimension


def _is_constant(terms: Sum) -> bool:
    return len(terms) == 1 and not terms[0].factors


def _is_non_negative(terms: Sum) -> bool:
    """Whether every term is non-negative, or a constant outweighs the rest, as in 1 − cos x."""
    margin = 0.0
    for coefficient, _, factors in terms:
        if coefficient >= 0 and all(b.is_non_negative or power % 2 == 0 for b, power in factors):
            margin += 0 if factors else coefficient
        elif all(base.nodes[0].token in _BOUNDED and power > 0 for base, power in factors):
            margin -= abs(coefficient)
        else:
            return False
    return margin >= 0


def _collected(terms: Sum) -> Sum:
    alike: dict[tuple[tuple[str, float], ...], Term] = {}
    for term in terms:
        key = tuple([(base.key, exponent) for base, exponent in term.factors])
        if (known := alike.get(key)) is not None:
            term = Term(known.coefficient + term.coefficient, term.unit, term.factors)
        alike[key] = term
    remaining = [alike[key] for key in sorted(alike) if alike[key].coefficient != 0]
    return remaining or [Term(0.0, _dimension(terms[0]))]


def _scale_of(terms: Sum) -> tuple[float, Dimension]:
    """The positive factor to take out of a sum so that one of its terms needs no coefficient."""
    lead = max(terms, key=lambda term: (term.is_bare, bool(term.factors), abs(term.coefficient)))
    if len(terms) > 2 and not lead.is_bare:
        # In a**2 + b**2 + 2*a*b, two terms can do without one.
        sizes = [abs(term.coefficient) for term in terms]
        if len(set(sizes)) < len(sizes):
            lead = max(terms, key=lambda term: sizes.count(abs(term.coefficient)))
    return abs(lead.coefficient), lead.unit


def _as_term(terms: Sum) -> Term:
    if len(terms) == 1:
        return terms[0]
    scale, unit = _scale_of(terms)
    if all(term.coefficient < 0 for term in terms):
        scale = -scale
    inner = [term.over(scale, unit) for term in terms]
    return Term(scale, unit, ((_base(tree_of(inner), _is_non_negative(inner), terms=inner), 1.0),))


def _as_sum(coefficient: float, unit: Dimension, factors: Factors) -> Sum:
    """Merge equal bases, drop absolute values under even powers, and open a lone bracket."""
    merged: dict[str, tuple[Base, float]] = {}
    for base, exponent in factors:
        merged[base.key] = base, exponent + merged.get(base.key, (base, 0))[1]
    factors = tuple([merged[key] for key in sorted(merged) if merged[key][1] != 0])
    for index, (base, exponent) in enumerate(factors):
        if not 1 / _LARGEST_EXPONENT <= abs(exponent) <= _LARGEST_EXPONENT:
            raise OverflowError
        if base.inside and exponent % 2 == 0:
            opened = tuple((inner, own * exponent) for inner, own in base.inside)
            return _as_sum(coefficient, unit, factors[:index] + opened + factors[index + 1 :])
    if len(factors) == 1 and factors[0][1] == 1 and factors[0][0].terms:
        return _collected([term.times(coefficient, unit) for term in factors[0][0].terms])
    return _collected([Term(coefficient, unit, factors)])


def _product(left: Sum, right: Sum) -> Sum:
    if _is_constant(left) or _is_constant(right):
        (constant,), terms = (left, right) if _is_constant(left) else (right, left)
        return _collected([term.times(constant.coefficient, constant.unit) for term in terms])
    a, b = _as_term(left), _as_term(right)
    return _as_sum(a.coefficient * b.coefficient, a.unit * b.unit, a.factors + b.factors)


def _power(terms: Sum, exponent: float) -> Sum:
    """A sum raised to a power. The exponent must be whole unless the sum is non-negative."""
    term = _as_term(terms)
    factors = []
    for base, own in term.factors:
        if not base.is_non_negative and own % 2 == 0 and own * exponent % 2 != 0:
            base = _size_of(((base, 1.0),))
        factors.append((base, own * exponent))
    return _as_sum(term.coefficient**exponent, term.unit**exponent, tuple(factors))


def _size_of(factors: Factors) -> Base:
    return _base(apply(ops.ABS, _write_term(1.0, DIMENSIONLESS, factors)), True, inside=factors)


def _absolute(terms: Sum) -> Sum:
    if _is_non_negative(terms):
        return terms
    term = _as_term(terms)
    signed = tuple(each for each in term.factors if not each[0].is_non_negative and each[1] % 2)
    rest = tuple(each for each in term.factors if each[0].is_non_negative or not each[1] % 2)
    sizes = ((_size_of(signed), 1.0),) if signed else ()
    return _as_sum(abs(term.coefficient), term.unit, rest + sizes)


def _function(operator: ops.Operator, arguments: list[Sum]) -> Sum:
    if all(map(_is_constant, arguments)):
        dimension = operator.rule.result([terms[0].unit for terms in arguments])
        assert dimension is not None
        with np.errstate(all="ignore"):
            value = operator.function(*(np.float64(terms[0].coefficient) for terms in arguments))
        return [Term(float(value), dimension)]

    if operator.parity and all(term.coefficient < 0 for term in arguments[0]):
        value_of_opposite = _function(operator, [_combine(ops.NEG, arguments[0])])
        return [term.times(operator.parity, DIMENSIONLESS) for term in value_of_opposite]

    scale, unit, arguments = _without_scales(operator, arguments)
    signs = [_is_non_negative(terms) for terms in arguments]
    branches = [tree_of(terms) for terms in arguments]
    if operator in (ops.MIN, ops.MAX) and branches[0] == branches[1]:
        return [term.times(scale, unit) for term in arguments[0]]
    is_non_negative = {"always": True, "any": any(signs), "all": all(signs), None: False}[
        "all" if operator.exponent else operator.non_negative_if
    ] or operator is ops.POWER
    return [_lone(_base(apply(operator, *branches), is_non_negative))[0].times(scale, unit)]


def _without_scales(
    operator: ops.Operator, arguments: list[Sum]
) -> tuple[float, Dimension, list[Sum]]:
    """The factor and unit that can be taken out of an operator, and the arguments without them.

    A unit rule also says how any positive factor passes through the operator.
    """
    one = (1.0, DIMENSIONLESS)
    scales = [one if _is_constant(terms) else _scale_of(terms) for terms in arguments]
    if operator is ops.POWER and _is_constant(arguments[1]):
        # (2*x)**c has one constant too many. With a unit, that one stays as a round 1 GeV.
        base = [term.over(scales[0][0], DIMENSIONLESS) for term in arguments[0]]
        if len(base) == 1:
            return scales[0][0] ** arguments[1][0].coefficient, DIMENSIONLESS, [base, arguments[1]]
    if operator.rule.takes == "dimensionless":
        return *one, arguments
    # (x/(3 GeV))**0.37 is a pure number, but x**0.37 would have a unit that cannot be written.
    is_free_power = operator.exponent is not None and operator.exponent.denominator > 4
    if is_free_power and scales[0][1].powers and _dimension(arguments[0][0]) is DIMENSIONLESS:
        return *one, arguments
    if operator.rule.takes == "same":
        varying = [term for terms in arguments if not _is_constant(terms) for term in terms]
        scales = [_scale_of(varying)] * len(arguments)
    scale, unit = one
    for (own, own_unit), exponent in zip(scales, operator.rule.powers, strict=True):
        scale, unit = scale * own**exponent, unit * own_unit**exponent
    reduced = [
        [term.over(*own) for term in terms] for terms, own in zip(arguments, scales, strict=True)
    ]
    return scale, unit, reduced


def tree_of(terms: Sum) -> Nodes:
    """The tree of a sum. Terms whose coefficients are equally large share one: 2*(a - b)."""
    groups: dict[object, Sum] = {}
    for index, term in enumerate(terms):
        shares = term.factors and not term.is_bare
        groups.setdefault((abs(term.coefficient), term.unit) if shares else index, []).append(term)
    parts = [group[0] if len(group) == 1 else _as_term(group) for group in groups.values()]
    parts.sort(key=lambda term: (term.coefficient < 0, not term.is_bare, not term.factors))
    nodes = _write_term(*parts[0])
    for coefficient, unit, factors in parts[1:]:
        operator = ops.SUB if coefficient < 0 else ops.ADD
        nodes = apply(operator, nodes, _write_term(abs(coefficient), unit, factors))
    return nodes


def _write_term(coefficient: float, unit: Dimension, factors: Factors) -> Nodes:
    if not math.isfinite(coefficient):
        raise OverflowError
    coefficient = without_round_off(coefficient)
    if not factors:
        # x - x leaves a zero with a unit, which fitting must not turn into a scale.
        return [Constant(coefficient, unit, FITTED if coefficient or not unit.powers else FIXED)]
    for index, (base, exponent) in enumerate(factors if coefficient < 0 else ()):
        # (b − a)·x reads better than −(a − b)·x.
        if base.terms and abs(exponent) == 1 and any(term.coefficient < 0 for term in base.terms):
            opposite = base._replace(nodes=tree_of(_combine(ops.NEG, base.terms)))
            turned = (*factors[:index], (opposite, exponent), *factors[index + 1 :])
            return _write_term(-coefficient, unit, turned)
    under_root = tuple((base, 2 * exponent) for base, exponent in factors if exponent % 1)
    if len(under_root) == len(factors) and coefficient > 0:
        return apply(ops.SQRT, _write_term(coefficient**2, unit**2, under_root))

    above: list[Nodes] = []
    below: list[Nodes] = []
    for base, exponent in sorted(factors, key=lambda factor: len(factor[0].nodes)):
        if not exponent % 1:
            raised = (
                base.nodes if abs(exponent) == 1 else apply(ops.power(abs(exponent)), base.nodes)
            )
            (above if exponent > 0 else below).append(raised)
    if under_root:
        above.append(apply(ops.SQRT, _write_term(1.0, DIMENSIONLESS, under_root)))

    if above and unit.powers and all(power < 0 for _, power in unit.powers):
        below.insert(0, _write_term(1 / coefficient, unit**-1, ()))
    elif not above or unit.powers or abs(coefficient) != 1:
        above.insert(0, [Constant(coefficient, unit)])
    elif coefficient == -1:
        above[0] = apply(ops.NEG, above[0])
    return apply(ops.DIV, _chain(above), _chain(below)) if below else _chain(above)


def _chain(factors: list[Nodes]) -> Nodes:
    nodes = factors[0]
    for factor in factors[1:]:
        nodes = apply(ops.MUL, nodes, factor)
    return nodes
