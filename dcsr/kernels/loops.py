"""The loop over a block of events for each operator, written from the operators' records.

numba vectorises a loop only if the operator's arithmetic stands inside it, and a call to a compiled
function for each operator would lengthen the first compile. So the source of the loops is put
together here. A record's expressions may use `np`, the functions of `elementary`, the float32
numbers `zero` and `one`, and the `exponent` of a power.
"""

import linecache
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from dcsr.kernels import elementary
from dcsr.kernels.compiling import helper, inlined
from dcsr.kernels.layout import BLOCK, OPERATORS

_NAMES = vars(elementary) | {"__name__": __name__, "zero": np.float32(0), "one": np.float32(1)}


def _function(name: str, parameters: str, body: list[str], **names: Any) -> Any:
    """A function from its lines, which are kept so that numba's error messages can show them."""
    lines = [f"def {name}({parameters}):\n", *(f"    {line}\n" for line in body)]
    file = f"<{__name__}.{name}>"
    linecache.cache[file] = (0, None, lines, file)
    namespace = _NAMES | names
    exec(compile("".join(lines), file, "exec"), namespace)
    return namespace[name]


def _is_among(keys: list[int]) -> str:
    return " or ".join(f"key == {key}" for key in keys)


def keyed_loops(
    name: str, arrays: list[str], expressions: Mapping[int, str], sized: bool = False, **names: Any
) -> Any:
    """A function of a key, a `result` array, `arrays` and an exponent, with a loop for each key.

    The loops run over a block, unless they are `sized` by one more argument. The expressions may
    also use `names`.
    """
    sharing = defaultdict(list)
    for key, expression in expressions.items():
        sharing[expression].append(key)
    body: list[str] = []
    for expression, keys in sharing.items():
        body += [
            f"{'elif' if body else 'if'} {_is_among(keys)}:",
            f"    for j in range({'size' if sized else BLOCK}):",
            # A load under a condition would vectorise badly, so all of them come first.
            *(
                f"        {it} = {it}_row[j]"
                for it in arrays
                if re.search(rf"\b{it}\b", expression)
            ),
            f"        result[j] = {expression}",
        ]
    rows = ", ".join(f"{it}_row" for it in arrays)
    return _function(name, f"key, result, {rows}, exponent{', size' * sized}", body, **names)


def _values(arity: int) -> dict[int, str]:
    return {code: each.kernel for code, each in OPERATORS.items() if each.arity == arity}


def _gradients() -> dict[int, str]:
    """Keyed by 2·code + side. `a` is the argument on that side, so that more loops are shared."""
    swapped = {"a": "b", "b": "a"}
    return {
        2 * code + side: re.sub(r"\b[ab]\b", lambda it: swapped[it[0]], text) if side else text
        for code, operator in OPERATORS.items()
        for side, text in enumerate(operator.gradients)
    }


_PASSED_ON = [key for key, text in _gradients().items() if text == "up"]
_COMPUTED = {key: text for key, text in _gradients().items() if key not in _PASSED_ON}

# Arithmetic is so quick that the cost of a call would show.
binary = inlined(keyed_loops("binary", ["a", "b"], _values(2)))
unary = helper(keyed_loops("unary", ["a"], _values(1)))
gradient = helper(keyed_loops("gradient", ["up", "out", "a", "b"], _COMPUTED))
# A derivative of 1 needs no loop, because the argument can share its parent's derivative.
is_passed_on = inlined(_function("is_passed_on", "key", [f"return {_is_among(_PASSED_ON)}"]))
