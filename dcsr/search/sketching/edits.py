"""Random changes to a sketch's outline."""

import math
from collections.abc import Callable
from random import Random
from typing import TypeVar

from dcsr.search.grammar import Grammar
from dcsr.search.sketching.groups import Groups, SimpleMonomials
from dcsr.search.sketching.sketch import (
    BRACKET,
    Factor,
    Sketch,
    Term,
    enclosed,
    normalised,
    typical_size,
)
from dcsr.tables import operators as ops

Choice = TypeVar("Choice")

_POWER_WEIGHTS = {1.0: 4, -1.0: 4, 2.0: 2, -2.0: 1, 0.5: 2, -0.5: 2, 1.5: 0.2, -1.5: 0.3, 3.0: 0.2}
_FUNCTION_POWERS = {1.0: 10, 2.0: 4, -1.0: 1.5, -2.0: 1.5, 3.0: 0.3, 4.0: 0.3, -4.0: 0.3}
_PLAIN_NUMBERS = (1, 1, 1, 1, 1, 1, 2, 2, 0.5, 0.5, 0.25, 3, 4, math.pi, 2 * math.pi)


class Editor:
    def __init__(
        self, groups: Groups, grammar: Grammar, rng: Random, seeks_law: bool = False
    ) -> None:
        """One that `seeks_law` has the special operators too."""
        operators = ops.for_laws(grammar.operators) if seeks_law else grammar.operators
        self.groups, self.rng = groups, rng
        self.one = Term(1.0, groups.zero)
        self._monomials = SimpleMonomials(groups)
        self._functions = {
            each.name: each.sketch_weight for each in operators if each.sketch_weight
        }
        self._has_free_powers = ops.POWER in operators
        self._powers = {
            power: weight
            for power, weight in _POWER_WEIGHTS.items()
            if power % 1 == 0 or grammar.has(ops.SQRT)
        }
        self._edits: dict[Callable[[Sketch], Sketch], float] = {
            self._add_term: 5,
            self._add_factor: 6,
            self._enclose: 2,
            self._change_factor: 2.5,
            self._redraw: 2,
            self._remove: 2,
            self._echo: 0.5,
        }

    def edited(self, sketch: Sketch) -> Sketch | None:
        """After one edit or more. None if the numbers overflow."""
        try:
            sketch = normalised(self._somewhere(sketch))
        except ArithmeticError:
            return None
        return self.edited(sketch) if self.rng.random() < 0.25 else sketch

    def _pick(self, weights: dict[Choice, float]) -> Choice:
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def _somewhere(self, terms: Sketch) -> Sketch:
        places = [place for place in _places(terms) if terms[place[0]].factors[place[1]].terms]
        if self.rng.random() * (len(places) + 1) < 1:
            return self._pick(self._edits)(terms)
        index, position = self.rng.choice(places)
        factor = terms[index].factors[position]
        changed = Factor(factor.kind, factor.power, self._somewhere(factor.terms))
        return _with_factors(terms, index, position, changed)

    def _sign(self) -> int:
        return self.rng.choice((1, -1))

    def _monomial(self) -> Term:
        """With a plain coefficient if that gives a moderate value, as it does in many laws."""
        exponents, value = self._monomials.draw(self.rng)
        value *= self.rng.choice(_PLAIN_NUMBERS) ** self.rng.choice((1, 1, -1))
        if not 0.01 < value < 50 or self.rng.random() < 0.25:
            value = self.rng.lognormvariate(-0.5, 1)
        monomial = Term(value, exponents)
        if self.groups.signed and self.rng.random() < len(self.groups.signed) / (
            len(self.groups.signed) + len(exponents)
        ):
            monomial = self._signed_group().times(self.one if self.rng.random() < 0.7 else monomial)
        return monomial

    def _signed_group(self) -> Term:
        group = Factor(
            self.rng.randrange(len(self.groups.signed)), self.rng.choice((1.0, 1.0, 2.0))
        )
        return self.one._replace(factors=(group,))

    def _function(self) -> Term:
        argument: Sketch = (self._monomial(),)
        if self.rng.random() < 0.25:
            argument += (self._counterpart(argument[0]) or _scaled(self._monomial(), -1),)
            if self.rng.random() < 0.25:
                size = sum(abs(each.coefficient) for each in argument)
                argument = (_scaled(enclosed(argument, BRACKET, 2.0), 0.5 / size),)
        name = self._pick(self._functions)
        if name == ops.EXP.name:
            return enclosed(tuple(_scaled(each, self._sign()) for each in argument), name)
        return enclosed(argument, name, self._pick(_FUNCTION_POWERS))

    def _counterpart(self, term: Term) -> Term | None:
        """With a·x, it makes (a ± b)·x."""
        ratio = self._monomials.exchange(term.exponents, self.rng)
        return ratio and term.times(Term(self.rng.choice((-1, -1, 1)) * ratio[1], ratio[0]))

    def _summand(self) -> Term:
        """A pure number to stand beside 1."""
        choice = self.rng.random()
        if choice < 0.35 and self._functions:
            term = self._function().times(self._monomial() if choice < 0.17 else self.one)
        elif choice < 0.45:
            term = self._monomial().times(self._bracket())
        else:
            term = self._monomial()
        return _scaled(term, self._sign() * self.rng.choice((1, 1, 0.1)))

    def _bracket(self) -> Term:
        return enclosed((self.one, self._summand()), BRACKET, self._pick(self._powers))

    def _free_power(self, base: Sketch = (), power: float = 0.0) -> Term:
        """A base to the power of a monomial, which often proves to be a mere number."""
        if not base:
            base = (self._monomial(),)
            if self.rng.random() < 0.8:
                base = (self.one, _scaled(base[0], self.rng.choice((1, 1, -0.3))))
        exponents = self.groups.zero if self.rng.random() < 0.6 else self._monomial().exponents
        exponent = Term(power or self._sign() * self.rng.uniform(0.3, 3), exponents)
        return enclosed((exponent.times(enclosed(base, ops.LOG.name)),), ops.EXP.name)

    def _add_term(self, terms: Sketch) -> Sketch:
        sibling = self.rng.choice(terms)
        if self.rng.random() < 0.15 and (counterpart := self._counterpart(sibling)):
            return (*terms, counterpart)
        choice = self.rng.random()
        if choice < 0.15:
            return (*terms, self._summand())
        if choice < 0.3:
            return (*terms, *self._redraw((sibling.times(self._monomial()),)))
        if choice < 0.9:
            sibling = Term(sibling.coefficient * typical_size(sibling), sibling.exponents)
        return (*terms, sibling.times(self._summand()))

    def _add_factor(self, terms: Sketch) -> Sketch:
        choice = self.rng.random()
        if choice < 0.15 and self.groups.signed:
            factor = self._signed_group()
        elif choice > 0.92 and self._has_free_powers:
            factor = self._free_power()
        else:
            factor = self._function() if choice > 0.6 and self._functions else self._bracket()
        return self._multiplied(terms, factor)

    def _multiplied(self, terms: Sketch, factor: Term) -> Sketch:
        if self.rng.random() < 0.4:
            terms = (enclosed(terms),)
        index = self.rng.randrange(len(terms))
        product = _scaled(terms[index].times(factor), 1 / typical_size(factor))
        return (*terms[:index], product, *terms[index + 1 :])

    def _enclose(self, terms: Sketch) -> Sketch:
        """Under a power or a function, and for a power often with one more term inside."""
        if self._functions and self.rng.random() < 0.2:
            size = sum(abs(term.coefficient) * typical_size(term) for term in terms)
            shrink = self.rng.choice((1, 0.3, 0.1)) / size
            inside = tuple(_scaled(term, shrink) for term in terms)
            return (_scaled(enclosed(inside, self.rng.choice(list(self._functions))), 1 / shrink),)
        power = self._pick(self._powers)
        inside = _each_raised(terms, 1 / power)
        if len(inside) == 1 or self.rng.random() < 0.3:
            inside = self._add_term(inside)
        return (enclosed(inside, BRACKET, power),)

    def _change_factor(self, terms: Sketch) -> Sketch:
        if not (places := _places(terms)):
            return self._add_factor(terms)
        index, position = self.rng.choice(places)
        kind, old_power, inner = terms[index].factors[position]
        power = self._pick(self._powers)
        choice = self.rng.random()
        if choice < 0.25:
            return self._add_factor(_with_factors(terms, index, position))
        if kind == BRACKET and choice < 0.33 and self._has_free_powers:
            return _with_factors(
                terms, index, position, *self._free_power(inner, old_power).factors
            )
        if kind == BRACKET and choice < 0.55:
            inner = _each_raised(inner, old_power / power)
        elif kind == BRACKET:
            # To first order, (1 + x)^p depends on p·x alone.
            inner = (inner[0], *(_scaled(term, old_power / power) for term in inner[1:]))
        elif inner and self._functions and choice < 0.6:
            kind, power = self._pick(self._functions), old_power
        else:
            power = old_power * self.rng.choice((2, 2, -1, 0.5))
        return _with_factors(terms, index, position, Factor(kind, power, inner))

    def _redraw(self, terms: Sketch) -> Sketch:
        """Another start for one monomial, or for all those within one term."""
        index = self.rng.randrange(len(terms))
        term = terms[index]
        if term.factors and self.rng.random() < 0.7:
            factors = [
                each._replace(terms=self._redraw(each.terms)) if each.terms else each
                for each in term.factors
            ]
            term = term._replace(factors=tuple(factors))
        else:
            sibling = terms[index - 1] if len(terms) > 1 else self.one
            fresh = Term(self._sign() * sibling.coefficient, sibling.exponents, term.factors)
            term = fresh.times(self._monomial())
        return (*terms[:index], term, *terms[index + 1 :])

    def _remove(self, terms: Sketch) -> Sketch:
        places = _places(terms)
        if len(terms) > 1 and self.rng.random() * (len(terms) + len(places)) < len(terms):
            index = self.rng.randrange(len(terms))
            return (*terms[:index], *terms[index + 1 :])
        if not places:
            return self._add_term(terms)
        index, position = self.rng.choice(places)
        _, power, inner = terms[index].factors[position]
        bare = [Factor(BRACKET, 1.0 if power > 0 else -1.0, inner)]
        return _with_factors(
            terms, index, position, *bare * bool(inner and self.rng.random() < 0.3)
        )

    def _echo(self, terms: Sketch) -> Sketch:
        """Use what is inside one factor again, under another function or power."""
        insides = [f.terms for term in terms for f in term.factors if f.terms]
        if not insides:
            return self._add_factor(terms)
        inside = self.rng.choice(insides)
        if self._functions and self.rng.random() < 0.6:
            factor = enclosed(inside, self._pick(self._functions), self.rng.choice((1.0, 1.0, 2.0)))
        else:
            factor = enclosed(inside, BRACKET, self._pick(self._powers))
        if self.rng.random() < 0.5:
            return self._multiplied(terms, factor)
        sibling = self.rng.choice(terms)
        return (*terms, Term(0.1 * sibling.coefficient, sibling.exponents).times(factor))


def _scaled(term: Term, factor: float) -> Term:
    return Term(term.coefficient * factor, term.exponents, term.factors)


def _each_raised(terms: Sketch, power: float) -> Sketch:
    """Each term's monomial raised, and its factors too where that leaves whole powers."""
    raised = []
    for term in terms:
        factors = tuple(
            each._replace(power=each.power * power) if each.power * power % 1 == 0 else each
            for each in term.factors
        )
        size = Term(abs(term.coefficient), term.exponents).raised(power)
        raised.append(
            Term(math.copysign(size.coefficient, term.coefficient), size.exponents, factors)
        )
    return tuple(raised)


def _places(terms: Sketch) -> list[tuple[int, int]]:
    return [(i, j) for i, term in enumerate(terms) for j in range(len(term.factors))]


def _with_factors(terms: Sketch, index: int, position: int, *new: Factor) -> Sketch:
    old = terms[index].factors
    term = terms[index]._replace(factors=(*old[:position], *new, *old[position + 1 :]))
    return (*terms[:index], term, *terms[index + 1 :])
