"""The numbers that a fitted constant may be rounded to, and how the special ones are written."""

import math
from bisect import bisect_left
from functools import cache
from itertools import product
from typing import NamedTuple

from dcsr.formulas.trees import PI, Constant, Nodes, apply, branch_at, branch_end, grafted
from dcsr.tables import operators as ops

# A number's cost is the χ² by which it must fit better than 1 to be preferred. One digit more
# gives ten times the choice, so it costs 2·ln 10.
_DIGIT_COST = 2 * math.log(10)
# So many digits give any float64 back exactly.
_MOST_DIGITS = 17
_PRIME_COSTS = {2: 1.6, 3: 3.2, 5: 5.5, 7: 8.0}
# Something like 5π/8 lies near any number, so it counts only where three digits would not do.
_SPECIAL_COST, _SPECIAL_REACH = 3 * _DIGIT_COST, 1e-3
_PLAIN_REACH = 0.3


class Special(NamedTuple):
    """numerator/denominator · π^pi_power, or its square root."""

    value: float
    cost: float
    numerator: int
    denominator: int
    pi_power: int
    is_root: bool


def roundings(value: float, is_pure: bool) -> list[tuple[float, float]]:
    """Each rounding as (cost, number), cheapest first. Only pure numbers get fractions and π."""
    options = [(_DIGIT_COST * n, float(f"{value:.{n}g}")) for n in range(1, _MOST_DIGITS + 1)]
    if is_pure:
        for table, reach in zip(_tables(), (_PLAIN_REACH, _SPECIAL_REACH), strict=True):
            options += [
                (each.cost, math.copysign(each.value, value)) for each in _near(table, value, reach)
            ]
    cheapest = {number: cost for cost, number in sorted(options, reverse=True)}
    return sorted((cost, number) for number, cost in cheapest.items())


def is_decimal(number: float) -> bool:
    """Whether a number reads well in digits, unlike 2/3 or π, which `spelled` writes out."""
    return _special(number) is None


def is_simple(number: float) -> bool:
    """Whether a law might hold this very number: 1 to 10, a small ratio, or a special one."""
    is_plain = bool(_near(_tables()[0], number, 1e-13))
    return is_plain or abs(number) in range(11) or not is_decimal(number)


def spelled(nodes: Nodes) -> Nodes:
    """The tree with its special numbers written out, so 0.0795774715…*a/b becomes a/(4*pi*b)."""
    for site in reversed(range(len(nodes))):
        node = nodes[site]
        is_number = isinstance(node, Constant) and node is not PI and not node.ret.powers
        if is_number and (number := _special(node.value)):
            return spelled(_with_special(nodes, site, number))
    return nodes


def _special(value: float) -> Special | None:
    matches = [each for table in _tables() for each in _near(table, value, 1e-13)]
    return matches[0] if matches and float(f"{value:.4g}") != value else None


def _with_special(nodes: Nodes, site: int, number: Special) -> Nodes:
    above = _whole_times_pi(number.numerator, number.pi_power)
    below = _whole_times_pi(number.denominator, -number.pi_power)
    if number.is_root and above and below:
        above, below = apply(ops.DIV, above, below), []
    if number.is_root:
        above, below = (part and apply(ops.SQRT, part) for part in (above, below))
    if nodes[site].value < 0:
        above = apply(ops.NEG, above) if above else [Constant(-1.0)]
    start = site
    while start and nodes[start - 1].token is ops.MUL:
        start -= 1
    if above or start == site:
        nodes = grafted(nodes, site, above or [Constant(1.0)])
    else:
        nodes = nodes[: site - 1] + nodes[site + 1 :]
    if not below:
        return nodes
    if not start or nodes[start - 1].token is not ops.DIV:
        return grafted(nodes, start, apply(ops.DIV, branch_at(nodes, start), below))
    first = branch_end(nodes, start)
    while nodes[first].token is ops.MUL:
        first += 1
    return grafted(nodes, first, apply(ops.MUL, below, branch_at(nodes, first)))


def _whole_times_pi(whole: int, pi_power: int) -> Nodes:
    """The tree of whole·π^pi_power without any negative power, or no nodes if that is 1."""
    number: Nodes = [Constant(float(whole))] if whole > 1 else []
    if pi_power <= 0:
        return number
    raised: Nodes = [PI] if pi_power == 1 else apply(ops.power(pi_power), [PI])
    return apply(ops.MUL, number, raised) if number else raised


def _near(table: list[Special], value: float, reach: float) -> list[Special]:
    size = abs(value)
    first, end = (bisect_left(table, (size * (1 + sign * reach),)) for sign in (-1, 1))
    return sorted(table[first:end], key=lambda each: each.cost)[:3]


@cache
def _tables() -> tuple[list[Special], list[Special]]:
    """Ratios of the numbers up to 4, and the rest, each in order of value."""
    costs = {1: 0.0}
    for whole in range(2, 513):
        for prime, cost in _PRIME_COSTS.items():
            if whole % prime == 0 and whole // prime in costs:
                costs[whole] = costs[whole // prime] + cost
    ratios = [
        (above, below, costs[above] + costs[below])
        for above, below in product(costs, costs)
        if math.gcd(above, below) == 1 and costs[above] + costs[below] < 17
    ]
    plain, special = [], []
    for (above, below, cost), power, is_root in product(ratios, range(-5, 6), (False, True)):
        value = (above / below * math.pi**power) ** (0.5 if is_root else 1)
        if max(above, below) <= 4 and not power and not is_root:
            plain.append(Special(value, cost, above, below, power, is_root))
        elif (cost := cost + 1.5 * abs(power) + 4 * is_root) < 20:
            special.append(Special(value, _SPECIAL_COST + cost / 2, above, below, power, is_root))
    return sorted(plain), sorted(special)
