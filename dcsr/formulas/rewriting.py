"""Writing a formula as a physicist would: squares completed, factors drawn out, identities used.

The algebra only ever collects and cancels, since it runs on every tree of a search. The changes
here may lengthen a formula before they shorten it, so they get a short search of their own.
"""

import math
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache, reduce
from itertools import combinations, pairwise, permutations

import numpy as np

from dcsr.formulas.algebra import Base, Factors, Sum, Term, simplified, terms_of, tree_of
from dcsr.formulas.parsing import Scope
from dcsr.formulas.reductions import within
from dcsr.formulas.trees import (
    Call,
    Constant,
    DimensionError,
    Leaf,
    Nodes,
    apply,
    arguments_at,
    branch_at,
    grafted,
    substituted,
)
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS

# The search ends when so many forms in a row have led to nothing better.
_PATIENCE, _MOST_FORMS = 4, 250
# A form that saves so many nodes is followed up at once.
_LARGE_GAIN = 3
_LARGEST_DENOMINATOR = 500
# Coefficients have been rounded, so they satisfy an identity only this closely.
_CLOSE = 1e-5

_OF_INVERSES = {
    ("cos", "asin"): "sqrt(1 - a**2)",
    ("sin", "acos"): "sqrt(1 - a**2)",
    ("sin", "atan"): "a/sqrt(1 + a**2)",
    ("cos", "atan"): "1/sqrt(1 + a**2)",
    ("tan", "asin"): "a/sqrt(1 - a**2)",
    ("tan", "acos"): "sqrt(1 - a**2)/a",
    ("cosh", "log"): "(a + 1/a)/2",
    ("sinh", "log"): "(a - 1/a)/2",
    ("tanh", "log"): "(a**2 - 1)/(a**2 + 1)",
} | {
    (name, each.inverse): "a"
    for name, each in ops.FUNCTIONS.items()
    if each.inverse and not each.exponent
}
_BY_HALVES = {"sin": "2*sin(a/2)*cos(a/2)", "cos": "1 - 2*sin(a/2)**2"}
# Each says that the first function is the product of the other two.
_PRODUCTS = (("sin", "tan", "cos"), ("sinh", "tanh", "cosh"))
# Two terms, the sign between them, and their sum.
_SUMS = {
    ("cos(a)**1 cos(b)**1", "sin(a)**1 sin(b)**1", 1): "cos(a - b)",
    ("cos(a)**1 cos(b)**1", "sin(a)**1 sin(b)**1", -1): "cos(a + b)",
    ("cos(b)**1 sin(a)**1", "cos(a)**1 sin(b)**1", 1): "sin(a + b)",
    ("cos(b)**1 sin(a)**1", "cos(a)**1 sin(b)**1", -1): "sin(a - b)",
    ("cosh(a)**1 cosh(b)**1", "sinh(a)**1 sinh(b)**1", 1): "cosh(a + b)",
    ("cosh(a)**1 cosh(b)**1", "sinh(a)**1 sinh(b)**1", -1): "cosh(a - b)",
    ("cos(a)**2", "sin(a)**2", 1): "1",
    ("cosh(a)**2", "sinh(a)**2", -1): "1",
    ("", "cos(a)**2", -1): "sin(a)**2",
    ("", "sin(a)**2", -1): "cos(a)**2",
    ("", "cosh(a)**2", -1): "-sinh(a)**2",
    ("", "sinh(a)**2", 1): "cosh(a)**2",
    ("cosh(a)**1", "sinh(a)**1", 1): "exp(a)",
    ("cosh(a)**1", "sinh(a)**1", -1): "exp(-a)",
    ("exp(a)**1", "exp(b)**1", 1): "2*exp((a + b)/2)*cosh((a - b)/2)",
    ("exp(a)**1", "exp(b)**1", -1): "2*exp((a + b)/2)*sinh((a - b)/2)",
    ("exp(a)**1", "exp(a)**-1", 1): "2*cosh(a)",
    ("exp(a)**1", "exp(a)**-1", -1): "2*sinh(a)",
    ("log(a)**1", "log(b)**1", 1): "log(a*b)",
    ("log(a)**1", "log(b)**1", -1): "log(a/b)",
}
_ALWAYS_WRITTEN = {ops.NEG, ops.ABS}


def with_powers(nodes: Nodes, operators: Container[ops.Operator]) -> Nodes:
    """With exp(c*log(x) + y) as x**c*exp(y), if the operators have such a power."""
    for site in reversed(range(len(nodes) if ops.POWER in operators else 0)):
        inside = branch_at(nodes, site + 1) if nodes[site].token is ops.EXP else []
        if not any(node.token is ops.LOG for node in inside):
            continue
        with suppress(ArithmeticError):
            powers, rest = [], []
            for term in terms_of(inside, ()):
                logs = [it for it in term.factors if it[0].nodes[0].token is ops.LOG]
                if len(logs) == 1 and logs[0][1] == 1:
                    exponent = tree_of([_over(term, (logs[0],))])
                    powers.append(apply(ops.POWER, logs[0][0].nodes[1:], exponent))
                else:
                    rest.append(term)
            others = [apply(ops.EXP, tree_of(rest))] if rest else []
            nodes = grafted(nodes, site, _product(*powers, *others))
    return nodes


def with_fixed_powers(nodes: Nodes) -> Nodes:
    """With each exponent that is a number made part of its operator, as the parser makes it."""
    for site in reversed(range(len(nodes))):
        if nodes[site].token is ops.POWER:
            base, (exponent, *_) = arguments_at(nodes, site)
            if isinstance(exponent, Constant):
                nodes = grafted(nodes, site, apply(ops.power(exponent.value), base))
        # A fractional power is defined where the root below it is, so the two are one power.
        node = nodes[site]
        is_power = isinstance(node, Call) and node.name == "pow"
        if is_power and node.value % 2 and nodes[site + 1].token is ops.SQRT:
            merged = apply(ops.power(node.value / 2), branch_at(nodes, site + 2))
            nodes = grafted(nodes, site, merged)
    return nodes


def complexity(nodes: Nodes) -> int:
    """The size of a formula, in which a function such as the sine counts as several nodes."""
    return sum(node.token.complexity if isinstance(node, Call) else 1 for node in within(nodes))


def neatest(
    nodes: Nodes,
    operators: Container[ops.Operator],
    cost: Callable[[Nodes], float],
    non_negative: Container[Leaf],
    is_exact: bool = True,
) -> Nodes:
    """The cheapest equal form that is found, which has no new function beyond `operators`.

    Only a formula that `is_exact` has coefficients whose polynomials are worth factorising.
    """

    def length(form: Nodes) -> float:
        return cost(form) + _clutter(form)

    allowed = _ALWAYS_WRITTEN | {node.token for node in nodes}
    best, waiting, seen, idle = nodes, [nodes], {tuple(nodes)}, 0
    while waiting and idle < _PATIENCE and len(seen) < _MOST_FORMS:
        for form in _other_forms(waiting.pop(0), non_negative, is_exact):
            tidy = simplified(form, non_negative)
            if not tidy or tuple(tidy) in seen:
                continue
            seen.add(tuple(tidy))
            used = (node.token for node in tidy if isinstance(node, Call))
            if all(it in allowed or it in operators or it.name == "pow" for it in used):
                waiting.append(tidy)
                if length(tidy) < length(best) - _LARGE_GAIN:
                    break
        waiting.sort(key=length)
        is_better = waiting and length(waiting[0]) < length(best)
        best, idle = (waiting[0], 0) if is_better else (best, idle + 1)
    return best


def _clutter(nodes: Nodes) -> float:
    """A bracket has to save two nodes, so that a**2 + 2*a*b + c stays as it is.

    So does a root under a logarithm, which is better written as a half before it.
    """
    products = (site for site, node in enumerate(nodes) if node.token in (ops.MUL, ops.DIV))
    heads = [part[0].token for site in products for part in arguments_at(nodes, site)]
    roots = sum((a.token, b.token) == (ops.LOG, ops.SQRT) for a, b in pairwise(nodes))
    return 1.5 * (heads.count(ops.ADD) + heads.count(ops.SUB) + roots)


def _other_forms(nodes: Nodes, non_negative: Container[Leaf], is_exact: bool) -> Iterator[Nodes]:
    with suppress(ArithmeticError, DimensionError):
        if is_exact:
            yield _factored(terms_of(nodes, non_negative))
    for site, node in enumerate(nodes):
        if not isinstance(node, Call):
            continue
        branch = branch_at(nodes, site)
        with suppress(ArithmeticError, DimensionError):
            forms = list(_of_function(branch))
            # Reading a sum takes in all of its terms, so its parts need no turn of their own.
            above = nodes[site - 1].token if site else None
            if above not in (ops.ADD, ops.SUB) and not above is node.token is ops.MUL:
                forms += _of_sum(terms_of(branch, non_negative))
            yield from (grafted(nodes, site, form) for form in forms)


def _factored(terms: Sum) -> Nodes:
    """With each sum split into its factors, those in brackets and under roots too."""

    def rewritten(base: Base) -> Nodes:
        if base.inside:
            return apply(ops.ABS, _factored([Term(1.0, DIMENSIONLESS, base.inside)]))
        return _factored(base.terms) if base.terms else base.nodes

    def written(term: Term) -> Nodes:
        return _tree_with(term, rewritten)

    return _product(*(_total(map(written, each)) for each in _polynomial_factors(terms)))


def _polynomial_factors(terms: Sum) -> list[Sum]:
    """Sums whose product this is. They are sought only if the coefficients have simple ratios."""
    ratios = [term.coefficient / terms[0].coefficient for term in terms]
    simple = [Fraction(each).limit_denominator(_LARGEST_DENOMINATOR) for each in ratios]
    is_simple = all(abs(a - b) <= 1e-7 * abs(a) for a, b in zip(ratios, simple, strict=True))
    if len(terms) < 2 or not is_simple or len({term.unit for term in terms}) > 1:
        return [terms]
    bases = {base.key: base for term in terms for base, _ in term.factors}
    powers = np.array([[_exponents(it.factors).get(key, 0) for key in bases] for it in terms])
    least = powers.min(axis=0)
    if ((powers - least) % 1).any():
        return [terms]
    # Imported here, since only a law needs it and it takes a second.
    import sympy

    exponents = map(tuple, (powers - least).astype(int).tolist())
    polynomial = sympy.Poly.from_dict(
        dict(zip(exponents, simple, strict=True)), sympy.symbols(f"x:{len(bases)}")
    )

    def term(coefficient: float, own: Iterable[float]) -> Term:
        pairs = zip(bases.values(), map(float, own), strict=True)
        return Term(float(coefficient), DIMENSIONLESS, tuple(it for it in pairs if it[1]))

    number, found = polynomial.factor_list()
    sums = [[term(c, own) for own, c in each.terms()] for each, n in found for _ in range(n)]
    return [[term(number, least).times(terms[0].coefficient, terms[0].unit)], *sums]


def _tree_with(term: Term, rewritten: Callable[[Base], Nodes]) -> Nodes:
    """The tree of a term whose bases have other forms."""
    factors = tuple(
        (base._replace(nodes=rewritten(base), terms=None), p) for base, p in term.factors
    )
    return tree_of([term._replace(factors=factors)])


def _of_function(nodes: Nodes) -> Iterator[Nodes]:
    if identity := _OF_INVERSES.get((_name(nodes), _name(nodes[1:]))):
        yield _filled(identity, nodes[2:])
    if identity := _BY_HALVES.get(_name(nodes)):
        yield _filled(identity, nodes[1:])
    if nodes[0].token is ops.LOG and len(terms := terms_of(nodes[1:], ())) == 1:
        # Every root and square comes out of a logarithm.
        own_powers = [power for _, power in terms[0].factors]
        powers = {*own_powers} if len(own_powers) == 1 else {*map(abs, own_powers)}
        for power in powers - {1} if abs(terms[0].coefficient) == 1 and len(powers) == 1 else ():
            inside = _tree(tuple((base, own / power) for base, own in terms[0].factors))
            yield _filled(f"{power}*log(a)", inside)
    if nodes[0].token in (ops.SIN, ops.COS):
        terms = terms_of(nodes[1:], ())
        varying = [term for term in terms if term.factors]
        quarters = sum(term.coefficient for term in terms if not term.factors) / (math.pi / 2)
        whole = round(quarters)
        if varying and whole and abs(quarters - whole) < _CLOSE:
            turn = (whole + (nodes[0].token is ops.COS)) % 4
            yield _filled(("sin(a)", "cos(a)", "-sin(a)", "-cos(a)")[turn], tree_of(varying))


def _of_sum(terms: Sum) -> Iterator[Nodes]:
    """The sum with some of its terms in another form."""
    for count, rule in ((1, _of_term), (2, _of_pair), (3, _completed_square)):
        for places in permutations(range(len(terms)), count):
            rest = [term for index, term in enumerate(terms) if index not in places]
            for form in rule(*(terms[index] for index in places)):
                yield _plus(form, rest)
    factors = {(base.key, power): base for term in terms for base, power in term.factors}
    for (key, power), base in factors.items() if len(terms) > 1 else ():
        sharing = [it for it in terms if _exponents(it.factors).get(key, 0) / power >= 1]
        for group in [terms, *[sharing] * (1 < len(sharing) < len(terms))]:
            inside = tree_of([_over(term, ((base, power),)) for term in group])
            form = _product(_tree(((base, power),)), inside)
            yield _plus(form, [term for term in terms if term not in group])


def _of_term(term: Term) -> Iterator[Nodes]:
    for base, power in term.factors:
        rest = tree_of([_over(term, ((base, power),))])
        if base.terms and power == 1:
            yield _total(_product(rest, tree_of([each])) for each in base.terms)
        if base.nodes[0].token is ops.POWER:
            inside, exponent = arguments_at(base.nodes, 0)
            for shift in (0, 1, -1, 2, -2):
                shifted = _filled(f"a**({power}*b + {shift})*a**{-shift}", inside, exponent)
                yield _product(rest, shifted)
    if exponentials := tuple(it for it in term.factors if _name(it[0].nodes) == "exp"):
        parts = [_filled(f"{power}*a", base.nodes[1:]) for base, power in exponentials]
        yield _product(tree_of([_over(term, exponentials)]), apply(ops.EXP, _total(parts)))
    for one, other in combinations(term.factors, 2):
        names = {_name(it.nodes) for it, _ in (one, other)}
        for whole, left, right in _PRODUCTS if one[0].nodes[1:] == other[0].nodes[1:] else ():
            spellings = {whole: f"{left}(a)*{right}(a)", left: f"{whole}(a)/{right}(a)"}
            spellings[right] = f"{whole}(a)/{left}(a)"
            for base, power in (one, other) if names <= spellings.keys() else ():
                form = _filled(f"({spellings[_name(base.nodes)]})**{power}", base.nodes[1:])
                yield _product(tree_of([_over(term, ((base, power),))]), form)


def _of_pair(first: Term, second: Term) -> Iterator[Nodes]:
    ratio = second.coefficient / first.coefficient
    if abs(abs(ratio) - 1) > _CLOSE or first.unit is not second.unit:
        return
    ours, theirs = _exponents(first.factors), _exponents(second.factors)
    common = tuple(it for it in first.factors if theirs.get(it[0].key) == ours[it[0].key])
    own = [_over(term, common).factors for term in (first, second)]
    arguments = list({tuple(base.nodes[1:]): None for each in own for base, _ in each})
    if len(arguments) > 2 or not all(_name(base.nodes) for each in own for base, _ in each):
        return
    for order in permutations(arguments):
        letters = dict(zip(order, "ab", strict=False))
        left, right = (
            " ".join(
                sorted(f"{_name(b.nodes)}({letters[tuple(b.nodes[1:])]})**{p:g}" for b, p in each)
            )
            for each in own
        )
        if identity := _SUMS.get((left, right, round(ratio))):
            yield _product(
                tree_of([first._replace(factors=common)]), _filled(identity, *map(list, order))
            )


def _completed_square(first: Term, middle: Term, last: Term) -> Iterator[Nodes]:
    """A + 2·A·r + A·r² as A·(1 + r)², with the denominator of r taken into the bracket."""
    ratio = _over(middle, first.factors).over(2 * first.coefficient, first.unit)
    if _exponents(_over(last, middle.factors).factors) != _exponents(ratio.factors):
        return
    if math.isclose(first.coefficient * ratio.coefficient**2, last.coefficient, rel_tol=_CLOSE):
        below = tuple(it for it in ratio.factors if it[1] < 0)
        bracket = _plus(_tree(tuple((b, -power) for b, power in below)), [_over(ratio, below)])
        yield _product(tree_of([first]), _tree(below), _tree(below), apply(ops.SQUARE, bracket))


def _name(nodes: Nodes) -> str:
    """That of the built-in function of one argument with which the nodes begin, or nothing."""
    node = nodes[0]
    is_built_in = node.arity == 1 and ops.FUNCTIONS.get(node.name) is node.token
    return node.name if is_built_in else ""


def _exponents(factors: Factors) -> dict[str, float]:
    return {base.key: power for base, power in factors}


def _over(term: Term, divisors: Factors) -> Term:
    bases: dict[str, Base] = {base.key: base for base, _ in (*term.factors, *divisors)}
    own, taken = _exponents(term.factors), _exponents(divisors)
    factors = ((bases[key], own.get(key, 0) - taken.get(key, 0)) for key in sorted(bases))
    return term._replace(factors=tuple(it for it in factors if it[1]))


def _tree(factors: Factors) -> Nodes:
    return tree_of([Term(1.0, DIMENSIONLESS, factors)])


def _product(*factors: Nodes) -> Nodes:
    return reduce(lambda product, factor: apply(ops.MUL, product, factor), factors)


def _total(parts: Iterable[Nodes]) -> Nodes:
    return reduce(lambda total, part: apply(ops.ADD, total, part), parts)


def _plus(nodes: Nodes, terms: Sum) -> Nodes:
    return apply(ops.ADD, nodes, tree_of(terms)) if terms else nodes


def _filled(template: str, *arguments: Nodes) -> Nodes:
    """The template with pure numbers in the place of a and b."""
    nodes, leaves = _parsed(template)
    if any(each[0].ret is not DIMENSIONLESS for each in arguments):
        raise DimensionError("an identity holds for pure numbers")
    return substituted(nodes, dict(zip(leaves, arguments, strict=False)))


@cache
def _parsed(template: str) -> tuple[Nodes, list[Leaf]]:
    scope = Scope(None)
    return scope.parse(template), [scope.leaf(name) for name in "ab"]
