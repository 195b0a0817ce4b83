"""Laws of the form f(y) = P/Q, in which P and Q are short sums of products.

Written as Q·f(y) − P = 0, such a law is linear in its coefficients. So float64 finds it without a
starting value, even beside a pole, or if one of its terms is a billionth of the others.
"""

from collections.abc import Container, Iterator, Mapping
from random import Random
from typing import NamedTuple

import numpy as np

from dcsr.formulas.trees import Leaf
from dcsr.search.relations.factors import (
    ALGEBRAIC,
    CIRCULAR,
    EXPONENTIAL,
    FAMILIES,
    LOGARITHMIC,
    ROOT,
    Factors,
)
from dcsr.search.relations.outer import OUTERS, Outer
from dcsr.search.relations.pursuit import ROUNDING, Subset, subsets
from dcsr.search.relations.series import resummed
from dcsr.search.sketching.groups import Groups, writing_cost
from dcsr.search.sketching.sketch import BRACKET, Sketch, Term, enclosed
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Indices

EVENTS = 128
_CANDIDATES, _MOST_SELECTED, _MOST_TERMS, _FEW_TERMS = 1600, 36, 18, 8
_ROUNDS, _FUNCTIONS = 5, 90
_FUNCTION_POWERS, _POWER_COSTS = np.array([[1, -1, 2, -2], [0, 1.5, 2, 3]])
# Up to this residual, a relation may be a law whose values were rounded.
_NEARLY_EXACT = 3e-6
# A term has to divide the residual by more than this, which one that fits rounding errors does not.
_GAIN_OF_A_TERM = 2


class Form(NamedTuple):
    """The sum to look for: that of a `power` of the target, where 0 stands for its logarithm.

    With an `outer` function, the target is that function of the sum's root. If it `has_angles`,
    the inputs that are pure numbers stand only inside functions.
    """

    power: float = 1
    families: tuple[int, ...] = FAMILIES
    is_ratio: bool = False
    outer: Outer | None = None
    has_angles: bool = False


_FIRST_FORMS = (
    Form(0),
    Form(1, ()),
    Form(1),
    Form(2, (CIRCULAR, EXPONENTIAL), has_angles=True),
    Form(-1),
    Form(1, (), is_ratio=True),
    Form(2, (), is_ratio=True),
    Form(1, (CIRCULAR,)),
    Form(-2, (CIRCULAR,)),
    Form(1, (CIRCULAR,), is_ratio=True),
    Form(0, ()),
    Form(0, (ALGEBRAIC, LOGARITHMIC, ROOT)),
)
_POWERS = {1: 5, 2: 4, -1: 2, -2: 1, 0: 3, 0.5: 0.3}


class Relation(NamedTuple):
    sketch: Sketch
    residual: float


class Finder:
    """The `columns` hold no zeros, and they and the `target` are in working units."""

    def __init__(
        self,
        groups: Groups,
        columns: Mapping[Leaf, Floats],
        target: Floats,
        operators: Container[ops.Operator],
    ) -> None:
        self.factors, self.target = Factors(groups, columns, operators), target
        self.operators = operators
        is_pure = not np.any(groups.scale)
        self._outers = [it for it in OUTERS if is_pure and it.suits(target, operators)]
        self._first_forms = [*_FIRST_FORMS, *(Form(2, (), True, it) for it in self._outers)]

    def relations(self, attempt: int, rng: Random) -> list[Relation]:
        """Those that one attempt finds. The first attempts are at the likeliest forms."""
        (form,) = self._first_forms[attempt : attempt + 1] or [self._drawn_form(rng)]
        with np.errstate(all="ignore"):
            return list(_Attempt(self, form, np.random.default_rng(rng.getrandbits(64))).found())

    def _drawn_form(self, rng: Random) -> Form:
        families = tuple(family for family in FAMILIES if rng.random() < 0.3)
        has_angles = bool({CIRCULAR, EXPONENTIAL} & {*families}) and rng.random() < 0.4
        if self._outers and rng.random() < 0.3:
            outer = rng.choice(self._outers)
            return Form(rng.choice((0, 1, 2)), families, rng.random() < 0.6, outer, has_angles)
        (power,) = rng.choices(list(_POWERS), list(_POWERS.values()))
        return Form(power, families, power > 0 and rng.random() < 0.5, None, has_angles)


class _Attempt:
    """A term is a row of exponents, of which the last is that of f(y): 1 in Q, and 0 in P."""

    def __init__(self, finder: Finder, form: Form, rng: np.random.Generator) -> None:
        self.form, self.rng = form, rng
        costs = [
            it.cost if it.family in form.families else np.inf for it in finder.factors.functions
        ]
        most = _FUNCTIONS if form.power else 4 * _FUNCTIONS
        self.factors = finder.factors.with_functions(_cheapest(np.array(costs), most, rng))
        self.target = form.outer.inverse(finder.target) if form.outer else finder.target
        self.target = self.target / self.factors.scale
        self.operators = finder.operators
        self.width, self.events = self.factors.logs.shape
        self.most = min(_MOST_SELECTED, self.events // 3)
        self._steps, self._costs = self._simple_products()
        self._step_values = self.factors.values(self._steps)

    def found(self) -> Iterator[Relation]:
        outer = self.form.outer
        for sketch, residual in self._of_power() if self.form.power else self._of_logarithm():
            yield Relation(outer.around(sketch) if outer else sketch, residual)

    def _of_power(self) -> Iterator[Relation]:
        lead = self._leading_product()
        ratio = self.target / self.factors.values(lead[None])[0]
        size = float(np.median(abs(ratio)) * np.sign(np.median(ratio) or 1))
        aim = (ratio / size) ** self.form.power
        if not np.isfinite(aim).all() or not (found := self._sums(aim)):
            return
        terms, coefficients, residual = found
        above, below = (
            tuple(
                self.factors.term(sign * coefficient, term[:-1])
                for term, coefficient in zip(terms, coefficients, strict=True)
                if term[-1] == side
            )
            for side, sign in ((0, -1), (1, 1))
        )
        if not above or not below:
            return
        if self.form.power in (1, -1) and len(below) == 1 < len(above):
            is_below = terms[:, -1] == 1
            products = (terms[~is_below] - terms[is_below])[:, :-1]
            shares = -coefficients[~is_below] / coefficients[is_below]
            for term, miss in self._closed_forms(products, shares, aim):
                closed = self.factors.term(size, lead).times(term.raised(self.form.power))
                yield Relation((closed,), miss)
        quotient = _product(above).times(_product(below, -1.0))
        root = _product((quotient,), 1 / self.form.power)
        yield Relation((self.factors.term(size, lead).times(root),), residual)

    def _closed_forms(
        self, products: Floats, coefficients: Floats, aim: Floats
    ) -> list[tuple[Term, float]]:
        """The functions that fit best, if the sum is their Taylor series, and their misses."""
        found = resummed(self.factors, products, coefficients, self.operators)
        misses = [(term, float(np.std(values / aim - 1))) for term, values in found]
        close = [each for each in misses if each[1] < _NEARLY_EXACT]
        least = max(min((miss for _, miss in close), default=0), ROUNDING)
        close = [each for each in close if each[1] < 10 * least]
        return sorted(close, key=lambda each: _length(each[0], self.factors))[:3]

    def _simple_products(self) -> tuple[Floats, Floats]:
        """The factors that lead from a term to its neighbours, and their costs."""
        factors, count = self.factors, self.factors.count
        is_used = ~(factors.holds_pure_leaf & self.form.has_angles)
        monomials = np.zeros((1 + is_used.sum(), self.width))
        monomials[1:, :count] = factors.monomials[is_used]
        costs = np.append(0, factors.costs[is_used])
        rows, prices = [monomials], [costs]
        if self.rng.random() < 0.4:
            has_root = ~monomials[:, :count][:, ~factors.is_positive].any(axis=1)
            rows.append(monomials[has_root] / 2)
            prices.append(costs[has_root] + 3)
        own_costs = np.array([each.cost for each in factors.functions])
        is_bracket = np.array([each.family == ALGEBRAIC for each in factors.functions], dtype=bool)
        # Multiplied out, a bracket is among the monomials already.
        extras = np.where(
            is_bracket & (_FUNCTION_POWERS > 0)[:, None], np.inf, _POWER_COSTS[:, None]
        )
        triples = (own_costs + extras)[:, :, None] + 0.7 * costs[:60]
        places = _cheapest(triples.ravel(), _CANDIDATES, self.rng)
        power, function, monomial = np.unravel_index(places, triples.shape)
        rows.append(monomials[monomial])
        rows[-1][np.arange(len(places)), count + function] = _FUNCTION_POWERS[power]
        price = np.concatenate([*prices, triples.ravel()[places]])
        order = _cheapest(price, _CANDIDATES, self.rng)
        return np.vstack(rows)[order], price[order]

    def _leading_product(self) -> Floats:
        """The product that the target follows most closely, with the target's sign if it can be."""
        factors, count = self.factors, self.factors.count
        aim, lead = np.log(abs(self.target)), np.zeros(self.width)
        used = list(range(count))
        if self.form.families and self.rng.random() < 0.5:
            # A function that holds the target's zeros or poles explains most of its logarithm.
            columns, _ = _normalised(np.vstack([np.ones(self.events), factors.logs]))
            rest = aim / np.linalg.norm(aim)
            found = subsets(columns, rest, 1 + count, min(count + 5, self.most))
            best = min(found, key=lambda it: it.residual * 1.3 ** len(it.members))
            used = sorted({*used, *(best.members[best.members > 0] - 1).tolist()})
        design = np.vstack([np.ones(self.events), factors.logs[used]]).T
        weights = np.ones(self.events)
        for _ in range(4):
            fitted = np.linalg.lstsq(design * weights[:, None], aim * weights)[0]
            misses = abs(design @ fitted - aim)
            weights = (misses + np.median(misses) + 1e-12) ** -0.5
        lead[used] = fitted[1:]
        halves = (2 * lead).round() / 2
        has_root = np.append(factors.is_positive, np.zeros(self.width - count, bool))
        reach = 0.25 if self.form.power % 2 == 0 else self.rng.choice((0.02, 0.1))
        lead = np.where(has_root & (abs(lead - halves) < reach), halves, lead.round()).clip(-8, 8)
        if self.rng.random() < 0.5:
            # An exponent far from a simple one stands in for a function, and only misleads.
            lead[used] *= abs(lead[used] - fitted[1:]) < self.rng.uniform(0, 0.3)
        if self.form.power % 2 == 0:
            ratio = self.target / factors.values(lead[None])[0]
            lead += self._steps[abs(np.sign(self._step_values) @ np.sign(ratio)).argmax()]
        return lead

    def _sums(self, aim: Floats) -> tuple[Floats, Floats, float] | None:
        """Terms that add up to 0, their coefficients, and the residual.

        Each round selects among the neighbours of the terms that the last one kept.
        """
        terms = np.zeros((2, self.width + 1))
        terms[0, -1], coefficients, reached = 1, np.array([1.0, -1.0]), np.inf
        for number in range(_ROUNDS):
            values = self.factors.values(terms[:, :-1]) * aim ** terms[:, -1:]
            weights = 1 / (abs(coefficients) @ abs(values))
            signs = np.sign((coefficients * terms[:, -1]) @ values)
            pool, columns = self._neighbours(terms, values * weights)
            # One more row asks that the mean of Q·f(y) be 1, which rules out Q = 0.
            means = pool[:, -1] * (columns @ signs) / np.sqrt(self.events)
            columns, lengths = _normalised(np.column_stack([means, columns]))
            found = subsets(columns, np.eye(1, self.events + 1)[0], len(terms), self.most)
            if not found:
                return None
            exact = _exact(found)
            best = exact or found[: 4 + 2 * number][-1]
            terms, coefficients = pool[best.members], best.coefficients / lengths[best.members]
            if exact and (exact.residual < 1e3 * ROUNDING or exact.residual > reached / 2):
                break
            if not exact and number and found[-1].residual > reached / 1.5:
                break
            reached = best.residual if exact else found[-1].residual
        return (terms, coefficients, exact.residual) if exact else None

    def _neighbours(self, terms: Floats, values: Floats) -> tuple[Floats, Floats]:
        """The terms and their products with the simplest factors, and the values of all."""
        parents = np.flatnonzero(self.form.is_ratio | (terms[:, -1] == 0))
        count = min(len(self._steps), 2 * _CANDIDATES // max(len(parents), 1))
        chosen = np.array([_cheapest(self._costs, count, self.rng) for _ in parents], dtype=np.intp)
        steps, parent = chosen.T.ravel(), np.tile(parents, count)
        # A random projection tells equal rows of exponents apart from unequal ones.
        probe = self.rng.random(self.width + 1)
        keys = np.append(terms @ probe, (terms @ probe)[parent] + (self._steps @ probe[:-1])[steps])
        first = np.sort(np.unique(keys.round(10), return_index=True)[1])[len(terms) :]
        steps, parent = (each[first[:_CANDIDATES] - len(terms)] for each in (steps, parent))
        pool = terms[parent]
        pool[:, :-1] += self._steps[steps]
        columns = values[parent] * self._step_values[steps]
        return np.vstack([terms, pool]), np.vstack([values, columns])

    def _of_logarithm(self) -> Iterator[Relation]:
        """The target as a product of free powers, times the exponential of a sum."""
        factors, aim = self.factors, np.log(abs(self.target))
        candidates = np.vstack([np.ones(self.events), factors.logs, self._step_values])
        columns, lengths = _normalised(candidates)
        # A miss of the logarithm is a relative one of the target.
        size = np.sqrt(self.events + aim @ aim)
        for end in (1 + self.width, len(columns)):
            if exact := _exact(subsets(columns[:end], aim / size, 1 + factors.count, self.most)):
                break
        else:
            return
        numbers = np.zeros(len(columns))
        numbers[exact.members] = exact.coefficients * size / lengths[exact.members]
        powers, summands = numbers[1 : 1 + self.width], numbers[1 + self.width :]
        simple = (12 * powers).round() / 12
        powers = np.where(abs(powers - simple) < 1e-9 + 1e3 * exact.residual, simple, powers)
        sign = np.sign(np.median(self.target / factors.values(powers[None])[0]))
        term = factors.term(sign * np.exp(numbers[0]), powers)
        if summands.any():
            inside = (factors.term(summands[i], self._steps[i]) for i in np.flatnonzero(summands))
            term = term.times(enclosed(tuple(inside), ops.EXP.name))
        yield Relation((term,), exact.residual)


def _product(terms: Sketch, power: float = 1.0) -> Term:
    """A power of a sum, in a bracket unless it is one term and has no root taken."""
    is_bare = len(terms) == 1 and not power % 1
    return terms[0].raised(power) if is_bare else enclosed(terms, BRACKET, power)


def _cheapest(costs: Floats, count: int, rng: np.random.Generator) -> Indices:
    """The places of at most so many finite costs, from the lowest up. Chance has some say."""
    places = np.flatnonzero(np.isfinite(costs))
    if len(places) > count:
        places = places[np.argpartition(costs[places] + 2 * rng.random(len(places)), count)[:count]]
    return places[np.lexsort((places, costs[places]))]


def _length(term: Term, factors: Factors) -> float:
    """About the number of nodes that it takes to write."""
    cost = writing_cost(np.array(term.exponents) @ factors.groups.powers).sum()
    for _, power, inside in term.factors:
        cost += (abs(power) != 1) + sum(1 + _length(each, factors) for each in inside)
    return float(cost)


def _exact(found: list[Subset]) -> Subset | None:
    """The smallest subset that further terms do not improve, if it leaves next to nothing.

    An approximation gains a little from each of its terms, while a law needs every one.
    """
    scores = [max(it.residual, ROUNDING) * _GAIN_OF_A_TERM**i for i, it in enumerate(found)]
    count = int(np.argmin(scores)) if found else _MOST_TERMS
    if count >= _MOST_TERMS or found[count].residual > _NEARLY_EXACT:
        return None
    is_sudden = count < _FEW_TERMS or found[count - 1].residual > 1e3 * found[count].residual
    return found[count] if is_sudden else None


def _normalised(columns: Floats) -> tuple[Floats, Floats]:
    """Rows of length 1, or of zeros where they overflow, and their former lengths."""
    lengths = np.sqrt(np.einsum("ij,ij->i", columns, columns))
    is_unusable = ~(np.isfinite(lengths) & (lengths > 0))
    columns[is_unusable], lengths[is_unusable] = 0, 1
    return columns / lengths[:, None], lengths
