"""Programs for `dcsr.kernels.lists`, built as graphs in which equal values are computed once.

Each value is computed in the narrowest scope that it can have, so what depends on one object never
stands in a loop over pairs. No rule here looks at what else the graph holds, and so a sum has the
same value in any batch.
"""

from collections.abc import Callable
from functools import partial

from dcsr.kernels.lists import instructions as op
from dcsr.kernels.lists.instructions import CODES, EVENT, NONE, OBJECT, PAIR
from dcsr.tables.operators import BUILT_IN

# A value is known by its row among the instructions.
Value = int
Instruction = tuple[int, int, Value, Value, float]

ADD, SUB, MUL, DIV, NEG, SQUARE = (
    CODES[it] for it in ("add", "sub", "mul", "div", "neg", "square")
)
_COMMUTING = {CODES[name] for name in ("add", "mul", "min", "max")}
# The forms of operators whose second argument, or whose first, is a number.
_BY_NUMBER = {CODES[it[:-7]]: code for it, code in CODES.items() if it.endswith("_number")}
_OF_NUMBER = {code: _BY_NUMBER[code] for code in _COMMUTING} | {
    SUB: CODES["number_sub"],
    DIV: CODES["number_div"],
}
_WITH_FACTOR = {_BY_NUMBER[code]: code for code in (MUL, DIV)}
_ANTISYMMETRIC = {SUB, CODES["deltaphi"]}
_EVEN = {SQUARE, *(CODES[name] for name, each in BUILT_IN.items() if each.parity == 1)}
# Whole powers up to this are products, which cost less than a logarithm and an exponential.
_LARGEST_PRODUCT = 16
# This NUMBER marks the square root of a value that is never negative.
_IS_REAL = 1


class Graph:
    """If it is `exact`, it has no guards, and takes no factor out of a sum.

    Taking one out changes only the rounding, and whether a value that is not finite is NaN or ∞.
    """

    def __init__(self, exact: bool) -> None:
        self.exact = exact
        self.instructions: list[Instruction] = []
        self.addresses: list[int] = []
        self._rows: dict[Instruction, Value] = {}
        self._mirrors = {NONE: NONE}
        self._sqrt = CODES["plain_sqrt" if exact else "sqrt"]
        self.one = self.constant(1)

    def add(
        self, code: int, scope: int, a: Value = NONE, b: Value = NONE, number: float = 0
    ) -> int:
        instruction = (code, scope, a, b, number)
        row = self._rows.get(instruction)
        if row is None:
            row = self._rows[instruction] = len(self.instructions)
            self.instructions.append(instruction)
        return row

    def constant(self, number: float) -> Value:
        return self.add(op.CONSTANT, EVENT, number=number + 0.0)

    def address_index(self, address: int) -> int:
        if address not in self.addresses:
            self.addresses.append(address)
        return self.addresses.index(address)

    def widened(self, value: Value, scope: int) -> Value:
        """A value repeated for each object or pair. An object's goes to the pair's first."""
        code, own_scope, _, _, number = self.instructions[value]
        if own_scope == scope:
            return value
        if code == op.CONSTANT:
            return self.add(op.CONSTANT, scope, number=number)
        if own_scope == EVENT:
            value = self.add(op.REPEATED, OBJECT, value)
        return value if scope == OBJECT else self.add(op.OWN, PAIR, value)

    def twice(self, value: Value) -> Value:
        return self.add(op.TWICE, OBJECT, self.widened(value, OBJECT))

    def of_other(self, value: Value) -> Value:
        """An object's value, taken at the second object of each pair."""
        is_common = self.instructions[value][1] == EVENT
        return value if is_common else self.add(op.OTHER, PAIR, self.twice(value))

    def apply(self, code: int, a: Value, b: Value = NONE, number: float = 0) -> Value:
        """An instruction that works on each value alone."""
        if code == MUL and self.one in (a, b):
            return a if b == self.one else b
        first = self.instructions[a]
        if b == NONE:
            if first[0] == op.OTHER:
                return self.of_other(self.apply(code, self._at_own(a), NONE, number))
            if first[0] == NEG and code in _EVEN:
                return self.apply(code, first[2])
            return self.add(code, first[1], a, NONE, number)
        second = self.instructions[b]
        if second[0] == op.CONSTANT and first[1] > second[1] and code in _BY_NUMBER:
            return self.apply(_BY_NUMBER[code], a, number=second[4])
        if first[0] == op.CONSTANT and second[1] > first[1] and code in _OF_NUMBER:
            return self.apply(_OF_NUMBER[code], b, number=first[4])
        scope = max(first[1], second[1])
        if scope == PAIR and all(it[0] == op.OTHER or it[1] == EVENT for it in (first, second)):
            return self.of_other(self.apply(code, self._at_own(a), self._at_own(b), number))
        if first[1] != second[1]:
            a, b = self.widened(a, scope), self.widened(b, scope)
        if b < a and code in _COMMUTING:
            a, b = b, a
        return self.add(code, scope, a, b, number)

    def _at_own(self, value: Value) -> Value:
        """This undoes `of_other`."""
        code, _, twice, _, _ = self.instructions[value]
        return self.instructions[twice][2] if code == op.OTHER else value

    def root(self, square: Value) -> Value:
        """The square root of a value that is never negative. Its powers need not compute it."""
        return self.apply(self._sqrt, square, number=_IS_REAL)

    def _square_under(self, value: Value) -> Value:
        code, _, square, _, number = self.instructions[value]
        return square if (code, number) == (self._sqrt, _IS_REAL) else NONE

    def power(self, base: Value, exponent: float, is_real: bool = False) -> Value:
        """`is_real` says that the base is never negative."""
        if exponent == 1:
            return base
        if exponent == 0:
            return self.one
        if self.instructions[base][0] == op.OTHER:
            return self.of_other(self.power(self._at_own(base), exponent))
        if (square := self._square_under(base)) != NONE:
            return self.power(square, exponent / 2, is_real=True)
        if not self.exact and self.instructions[base][:2] == (MUL, PAIR):
            own, other, joint = self._factors(base)
            if joint == self.one:
                own, other = self.power(own, exponent), self.power(other, exponent)
                return self.apply(MUL, own, self.of_other(other))
        if exponent == 0.5:
            return self.apply(self._sqrt, base)
        is_whole = exponent % 1 == 0
        if is_whole and abs(exponent) <= _LARGEST_PRODUCT:
            if exponent < 0:
                return self.power(self.apply(DIV, self.one, base), -exponent)
            even = self.one if exponent < 2 else self.apply(SQUARE, self.power(base, exponent // 2))
            return self.apply(MUL, even, base) if exponent % 2 else even
        may_be_undefined = self.exact and not is_whole and not is_real
        logarithm = self.apply(CODES["log_of_base" if may_be_undefined else "log"], base)
        size = self.apply(CODES["power_from_log"], logarithm, number=exponent)
        if not is_whole or exponent % 2 == 0:
            return size
        # An odd power has the sign of its base, and a base of 0 counts as positive.
        sign = self.apply(ADD, self.apply(CODES["sign"], base), self.constant(0.5))
        return self.apply(MUL, size, self.apply(CODES["sign"], sign))

    def log_of_size(self, value: Value) -> Value:
        """log|value|, from the logarithm that the value's powers use."""
        if (square := self._square_under(value)) != NONE:
            return self.apply(MUL, self.constant(0.5), self.log_of_size(square))
        return self.apply(CODES["log"], value)

    def mirrored(self, value: Value) -> Value:
        """A value for each pair, with the two objects exchanged. A symmetric one is itself."""
        # A body may be too deep for recursion.
        waiting = [value]
        while waiting:
            code, _, a, b, _ = self.instructions[last := waiting[-1]]
            needed = (a, b) if code >= op.ELEMENTWISE or code == op.CALL else ()
            if unknown := [each for each in needed if each not in self._mirrors]:
                waiting += unknown
            elif waiting.pop() not in self._mirrors:
                self._mirrors[last] = self._new_mirror(last)
        return self._mirrors[value]

    def _new_mirror(self, value: Value) -> Value:
        code, _, a, b, number = self.instructions[value]
        if code in (op.SEPARATION, op.CONSTANT):
            return value
        if code == op.OWN:
            return value if self.instructions[a][0] == op.REPEATED else self.of_other(a)
        if code == op.OTHER:
            return self.widened(self._at_own(value), PAIR)
        first, second = self._mirrors[a], self._mirrors[b]
        if code in _ANTISYMMETRIC and (first, second) == (b, a) != (a, b):
            return self.apply(NEG, value)
        return self.apply(code, first, second, number)

    def _factors(self, value: Value) -> tuple[Value, Value, Value]:
        """A pair's value as a product: of its first object's, its second one's, and its own."""
        code, scope, a, b, number = self.instructions[value]
        one = self.one
        if scope != PAIR:
            return value, one, one
        if code == op.CONSTANT:
            return self.constant(number), one, one
        if code == op.OWN:
            return a, one, one
        if code == op.OTHER:
            return one, self._at_own(value), one
        if code in _WITH_FACTOR:
            own, other, joint = self._factors(a)
            return self.apply(_WITH_FACTOR[code], own, self.constant(number)), other, joint
        if code not in (MUL, DIV):
            return one, one, value
        own, other, joint = (
            x if y == one else self.apply(code, x, y)
            for x, y in zip(self._factors(a), self._factors(b), strict=True)
        )
        return own, other, joint

    def _over_objects(self, how: int, factor: Value, term: Value) -> Value:
        """Reduce factor·term. A product is formed on the way, which saves a pass."""
        code, scope, a, b, _ = self.instructions[term]
        if factor == self.one and (code, scope) == (MUL, OBJECT):
            factor, term = a, b
        a, b = sorted((self.widened(factor, OBJECT), self.widened(term, OBJECT)))
        return self.add(op.REDUCE, EVENT, a, b, how)

    def _over_partners(self, how: int, factor: Value, term: Value, is_ordered: bool) -> Value:
        """Reduce factor·term over j for each i, or over all pairs if they need no owner i."""
        own, other, joint = self.one, factor, term
        if how == op.TOTAL and not self.exact:
            own, other, joint = self._factors(term)
        joint = self.widened(joint, PAIR)
        mirror = self.mirrored(joint)
        ahead = self.add(op.FORWARD, OBJECT, self.twice(other), joint, how)
        join = partial(self.apply, ADD if how == op.TOTAL else CODES["min"])
        if is_ordered:
            behind = self.add(op.BACKWARD, OBJECT, self.widened(other, OBJECT), mirror, how)
            return self.apply(MUL, own, join(ahead, behind))
        if how == op.LEAST:
            behind = self.add(op.FORWARD, OBJECT, self.twice(factor), mirror, how)
            return self._over_objects(how, self.one, join(ahead, behind))
        # If the term is symmetric, these two halves are one value.
        behind = self.add(op.FORWARD, OBJECT, self.twice(own), mirror, how)
        return join(self._over_objects(how, own, ahead), self._over_objects(how, other, behind))

    def reduced(self, kind: str, indices: tuple[str, ...], term: Value) -> Value:
        """The sum, mean, min or max of a term over i, over j other than i, or over both."""
        how = op.TOTAL if kind in ("sum", "mean") else op.LEAST
        sign = self.constant(-1) if kind == "max" else self.one
        reduce: Callable[[int, Value, Value], Value] = self._over_objects
        if "j" in indices:
            reduce = partial(self._over_partners, is_ordered="i" not in indices)
        value = self.apply(MUL, sign, reduce(how, sign, term))
        if kind == "mean":
            length = self.add(op.LENGTH, EVENT)
            count = length if "i" in indices else self.one
            if "j" in indices:
                count = self.apply(MUL, count, self.apply(SUB, length, self.one))
            value = self.apply(DIV, value, count)
        if "j" not in indices:
            return value
        return self.add(op.COPY, self.instructions[value][1], value, number=2)
