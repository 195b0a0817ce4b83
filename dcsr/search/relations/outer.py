"""Functions that a whole law may stand in, as a rapidity does in a logarithm."""

from collections.abc import Callable, Container
from typing import NamedTuple

import numpy as np

from dcsr.search.sketching.sketch import BRACKET, Sketch, Term, enclosed
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats


class Outer(NamedTuple):
    """`factor` times the function of this name, which is undone by `undo`."""

    name: str
    undo: Callable[[Floats], Floats]
    factor: float = 1.0

    def inverse(self, target: Floats) -> Floats:
        return self.undo(target / self.factor)

    def around(self, inside: Sketch) -> Sketch:
        if self.name != "asinh":
            return (enclosed(inside, self.name)._replace(coefficient=self.factor),)
        square = enclosed(inside, BRACKET, 2.0)
        root = enclosed((Term(1.0, square.exponents), square), BRACKET, 0.5)
        return (enclosed((*inside, root), ops.LOG.name),)

    def suits(self, target: Floats, operators: Container[ops.Operator]) -> bool:
        """Whether the target lies in the function's range, and makes use of that range."""
        operator = ops.BUILT_IN.get(self.name, ops.LOG)
        function = np.arcsinh if self.name == "asinh" else operator.function
        with np.errstate(all="ignore"):
            is_in_range = np.allclose(self.factor * function(self.inverse(target)), target)
        return bool(operator in operators and is_in_range and 0.1 < abs(target).max() < 40)


OUTERS = (
    Outer("log", np.exp),
    Outer("asinh", np.sinh),
    Outer("acos", np.cos),
    Outer("atan", np.tan),
    Outer("atan", np.tan, 2.0),
    Outer("asin", np.sin),
)
