"""Many sketches as programs for the kernels, with a choice of which numbers to fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dcsr.kernels.layout import CODES, DIV, FITTED, FIXED, LEAF, POW, Programs
from dcsr.objectives.scoring import Scorer
from dcsr.search.sketching.groups import Exponents, Groups
from dcsr.search.sketching.sketch import BRACKET, Factor, Sketch, Term
from dcsr.search.tuning import Tuning
from dcsr.tables.arrays import Floats, Indices

ADD, MUL, EXP, LOG, SQRT, SQUARE = map(
    CODES.__getitem__, ("add", "mul", "exp", "log", "sqrt", "square")
)
# In place of a code, a number has its role. Each role is freed along with those before it.
OUTER_COEFFICIENT, COEFFICIENT, OUTER_EXPONENT, EXPONENT = -1, -2, -3, -4
_ROUNDING_STEPS = 5
# A fit ends when a step promises less than this share of the loss.
_TOLERANCE, _ROUNDING_TOLERANCE = 3e-2, 3e-3


@dataclass
class Batch:
    """A monomial is the program c·exp(Σ aⱼ·log Πⱼ), on the columns of `Groups.columns`."""

    sketches: Sequence[Sketch]
    codes: Any
    values: Floats
    starts: Indices
    uphill_steps: int

    @classmethod
    def of(
        cls,
        sketches: Sequence[Sketch],
        groups: Groups,
        uphill_steps: int = Tuning.uphill_steps,
        is_logarithmic: bool = False,
    ) -> "Batch":
        """If it `is_logarithmic`, a program gives the logarithm of its value over the scale."""
        writer, starts = _Writer(groups), [0]
        for sketch in sketches:
            if is_logarithmic and len(sketch) == 1:
                writer.logarithm(sketch[0])
            else:
                writer.put(*([LOG] if is_logarithmic else [MUL, LEAF]))
                writer.sum(sketch, is_outer=True)
            starts.append(len(writer.codes))
        codes, values = np.array(writer.codes, np.int32), np.array(writer.values)
        return cls(sketches, codes, values, np.array(starts), uphill_steps)

    def part(self, indices: Indices) -> "Batch":
        lengths = np.diff(self.starts)[indices]
        starts = np.concatenate([[0], np.cumsum(lengths)])
        nodes = np.arange(starts[-1]) + np.repeat(self.starts[indices] - starts[:-1], lengths)
        sketches = [self.sketches[index] for index in indices]
        return Batch(sketches, self.codes[nodes], self.values[nodes], starts, self.uphill_steps)

    def fit(self, scorer: Scorer, last_role: int, iterations: int) -> Floats:
        """The losses, after fitting the numbers whose role is not beyond `last_role`."""
        return self._fit(
            scorer, (self.codes < 0) & (self.codes >= last_role), iterations, _TOLERANCE
        )

    def round(self, scorer: Scorer, with_fractions: Any) -> Floats:
        """Fix the exponents at simple values, the clearest first, and refit the rest each time."""
        owners = np.repeat(np.arange(len(self.sketches)), np.diff(self.starts))
        is_free = self.codes < 0
        for steps_left in range(_ROUNDING_STEPS, 0, -1):
            sites = np.flatnonzero(is_free & (self.codes <= OUTER_EXPONENT))
            nearest, doubt = _nearest_simple(self.values[sites], with_fractions[owners[sites]])
            order = np.lexsort((doubt, owners[sites]))
            sites, nearest, doubt = sites[order], nearest[order], doubt[order]
            first, end = (
                np.searchsorted(owners[sites], owners[sites], s) for s in ("left", "right")
            )
            is_due = (doubt < 0.01) | (np.arange(len(sites)) - first < (end - first) / steps_left)
            self.values[sites[is_due]], is_free[sites[is_due]] = nearest[is_due], False
            losses = self._fit(scorer, is_free, 8, _ROUNDING_TOLERANCE)
        return losses

    def round_clear(self, scorer: Scorer) -> Floats:
        """Fix only the exponents that are simple beyond doubt, and leave the others free."""
        is_free = self.codes < 0
        for _ in range(2):
            self._fit(scorer, is_free, 8, _ROUNDING_TOLERANCE)
            sites = np.flatnonzero(self.codes <= OUTER_EXPONENT)
            nearest, doubt = _nearest_simple(self.values[sites], False)
            is_due = doubt < 0.008
            self.values[sites[is_due]], is_free[sites[is_due]] = nearest[is_due], False
        return self._fit(scorer, is_free, 8, _ROUNDING_TOLERANCE)

    def fitted(self, index: int) -> Sketch:
        own = slice(self.starts[index], self.starts[index + 1])
        return _refilled(self.sketches[index], iter(self.values[own][self.codes[own] < 0].tolist()))

    def _fit(self, scorer: Scorer, is_free: Any, iterations: int, tolerance: float) -> Floats:
        codes = np.where(self.codes < 0, np.where(is_free, FITTED, FIXED), self.codes)
        programs = Programs(codes.astype(np.int32), self.values, self.starts)
        return scorer.run(programs, iterations, tolerance=tolerance, climbs=self.uphill_steps)


def _nearest_simple(exponents: Floats, with_fractions: Any) -> tuple[Floats, Floats]:
    """Whole numbers or, if near enough, fractions; without `with_fractions`, only if certain."""
    nearest = exponents.round()
    doubt = abs(exponents - nearest)
    for parts, wide_reach in ((2, 0.15), (3, 0.01), (4, 0.01)):
        reach = np.where(with_fractions, wide_reach, 2e-3)
        fraction = (exponents * parts).round() / parts
        is_near = (abs(exponents - fraction) < reach) & (fraction % 1 != 0)
        nearest = np.where(is_near, fraction, nearest)
        doubt = np.where(is_near, parts * abs(exponents - fraction), doubt)
    return nearest + 0.0, doubt


class _Writer:
    def __init__(self, groups: Groups) -> None:
        self.codes: list[int] = []
        self.values: list[float] = []
        count, first = len(groups.zero), LEAF + 1 + len(groups.signed)
        self._heads = {}
        for is_outer in (True, False):
            roles = (OUTER_COEFFICIENT, OUTER_EXPONENT) if is_outer else (COEFFICIENT, EXPONENT)
            products = [code for j in range(count) for code in (MUL, roles[1], first + j)]
            monomial = [MUL, roles[0], EXP, *[ADD] * (count - 1), *products]
            self._heads[is_outer] = monomial if count else [roles[0]]

    def put(self, *codes: int, value: float = 0.0) -> None:
        self.codes += codes
        self.values += [value] * len(codes)

    def sum(self, terms: Sketch, is_outer: bool = False, is_bracket: bool = False) -> None:
        self.put(*[ADD] * (len(terms) - 1))
        for index, (coefficient, exponents, factors) in enumerate(terms):
            if factors:
                self.put(*[MUL] * len(factors))
            if is_bracket and index == 0:
                self.put(FIXED, value=coefficient)
            else:
                self._monomial(self._heads[is_outer], coefficient, exponents)
            for factor in factors:
                self.factor(factor)

    def logarithm(self, term: Term) -> None:
        """As a sum of logarithms, which no range of values can make overflow."""
        coefficient, exponents, factors = term
        self.put(*[ADD] * len(factors))
        head = [ADD] * bool(exponents) + [LOG, OUTER_COEFFICIENT, *self._heads[True][3:]]
        self._monomial(head, coefficient, exponents)
        for factor in factors:
            self.put(MUL, FIXED, value=factor.power)
            if factor.kind == "exp":
                self.sum(factor.terms)
            else:
                self.put(LOG)
                self.factor(factor._replace(power=1.0))

    def _monomial(self, head: list[int], coefficient: float, exponents: Exponents) -> None:
        values = [coefficient] * len(head)
        if exponents:
            values[len(exponents) + 3 :: 3] = exponents
        self.codes += head
        self.values += values

    def factor(self, factor: Factor) -> None:
        kind, power, terms = factor
        if power < 0:
            self.put(DIV, FIXED, value=1.0)
        whole = abs(power) * (2 if power % 1 else 1)
        if whole != 1:
            self.put(SQUARE if whole == 2 else POW, value=whole)
        if power % 1:
            self.put(SQRT, value=0.5)
        if isinstance(kind, int):
            self.put(LEAF + 1 + kind)
            return
        if kind != BRACKET:
            self.put(CODES[kind])
        self.sum(terms, is_bracket=kind == BRACKET)


def _refilled(terms: Sketch, numbers: Iterator[float], is_bracket: bool = False) -> Sketch:
    result = []
    for index, (coefficient, exponents, factors) in enumerate(terms):
        if index or not is_bracket:
            coefficient, exponents = next(numbers), tuple([next(numbers) for _ in exponents])
        factors = tuple(
            [
                Factor(kind, p, _refilled(inner, numbers, kind == BRACKET))
                for kind, p, inner in factors
            ]
        )
        result.append(Term(coefficient, exponents, factors))
    return tuple(result)
