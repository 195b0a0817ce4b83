"""Compiling a user's loss of NumPy arrays into a C function.

Most losses treat each event by itself. Such a function is compiled for single numbers and called
in a loop, which vectorises and needs no temporary arrays. Any other is compiled for arrays.
"""

import inspect
import re
import warnings
from collections import namedtuple
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from dcsr.kernels.compiling import njit, pointer
from dcsr.objectives.elementary import REPLACEMENTS
from dcsr.objectives.event_loss import DOUBLES, SIGNATURE
from dcsr.tables.arrays import Floats

# Without fastmath, each event's arithmetic is rounded as NumPy would round it.
_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_jit = njit(forceinline=True, **_OPTIONS)
_jit_checked = njit(forceinline=True, boundscheck=True, **_OPTIONS)

# For single numbers, numba's own `where` allocates an array, and its `clip` does not compile.
_FOR_NUMBERS = REPLACEMENTS | {
    "where": _jit(lambda condition, first, second: first if condition else second),
    "clip": _jit(lambda value, low, high: np.minimum(np.maximum(value, low), high)),
}
_NUMPY_FOR_NUMBERS = ModuleType("numpy_for_numbers")
vars(_NUMPY_FOR_NUMBERS).update(vars(np) | _FOR_NUMBERS | {"__name__": "numpy_for_numbers"})


class NotCompiled(Exception):
    pass


def compiled(function: Callable[..., Any], arguments: Floats, expected: Floats) -> Any:
    """The function as `event_loss.assess` calls it, if it gives `expected` for `arguments`."""
    with suppress(NotCompiled):
        return _verified(function, arguments, expected, for_numbers=True)
    return _verified(function, arguments, expected, for_numbers=False)


def _verified(function: Any, arguments: Floats, expected: Floats, for_numbers: bool) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            jitted = _jitted(function, for_numbers)
            result = _as_c_function(jitted, len(arguments) - 1, for_numbers)
    except Exception as error:
        # numba raises errors of many types for code that it does not support.
        lines = re.sub(r"\x1b\[\d*m", "", str(error)).splitlines()
        causes = (line for line in lines if line.strip() and not line.startswith("Failed in"))
        raise NotCompiled(next(causes, type(error).__name__)) from error
    columns, work = np.delete(arguments, 1, axis=0), arguments[[1, 1]]
    count = work.shape[1]
    failed = result.ctypes(columns.ctypes.data, count, 0, count, work.ctypes.data)
    if failed or not np.allclose(work[1], expected, rtol=1e-6, atol=0, equal_nan=True):
        raise NotCompiled("the compiled code gives other values")
    return result


def _jitted(function: Callable[..., Any], for_numbers: bool) -> Any:
    """A method gets, as `self`, a named tuple of the attributes that it reads."""
    if not inspect.ismethod(function):
        return _with_helpers(function, for_numbers, set())
    owner, code = function.__self__, function.__func__.__code__
    # The fields of a named tuple cannot start with an underscore, so such names get a prefix.
    fields = {
        name: f"private{name}" if name.startswith("_") else name
        for name in code.co_names
        if hasattr(owner, name)
    }
    renamed = code.replace(co_names=tuple(fields.get(name, name) for name in code.co_names))
    method = _with_helpers(_copy(function.__func__, renamed), for_numbers, set())
    values = [getattr(owner, name) for name in fields]
    record: Any = namedtuple
    # numba cannot hold an empty named tuple, or a list.
    attributes = record("Attributes", ["unused_", *fields.values()])(
        0, *(tuple(each) if isinstance(each, list) else each for each in values)
    )
    return _jit(lambda *columns: method(attributes, *columns))


def _with_helpers(function: Any, for_numbers: bool, callers: set[Any]) -> Any:
    """Compiled, along with the functions of its own module that it calls."""
    function = function.py_func if is_jitted(function) else function
    replaced: dict[str, Any] = {}
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        is_helper = inspect.isfunction(value) and value.__module__ == function.__module__
        if for_numbers and _may_combine_events(name):
            raise NotCompiled(f"it uses {name}")
        if for_numbers and value is np:
            replaced[name] = _NUMPY_FOR_NUMBERS
        elif name == "abs" and value is None:
            # numba has Python's own `abs` only for numbers.
            replaced[name] = np.abs
        elif is_helper and value not in callers:
            replaced[name] = _with_helpers(value, for_numbers, callers | {function})
    return _jit_checked(_copy(function, function.__code__, **replaced))


def _may_combine_events(name: str) -> bool:
    """A function such as `mean` compiles for one number too, but then means something else."""
    value = vars(np).get(name)
    return callable(value) and not isinstance(value, np.ufunc) and name not in _FOR_NUMBERS


def _copy(function: Any, code: Any, /, **names: Any) -> Any:
    scope = function.__globals__ | names
    return FunctionType(code, scope, None, function.__defaults__, function.__closure__)


def _as_c_function(function: Any, count: int, for_numbers: bool) -> Any:
    """`count` is the number of columns, of which the first is the target."""
    # A function of arrays gets copies, which it may overwrite.
    take = _jit(
        (lambda row, place: row[place]) if for_numbers else (lambda row, place: row[place].copy())
    )
    # numba cannot unpack the rows of an array as arguments, so each call here appends one.
    call = _jit(lambda table, place, arguments: function(*arguments))
    for row in range(count - 1, 0, -1):
        call = _appending(call, take, row)

    def each_event(table: Any, start: int, prediction: Any, result: Any) -> bool:
        for j in range(len(result)):
            # An unsigned index needs no test of its sign, which would keep the loop scalar.
            place = np.uint64(start + j)
            result[j] = call(table, place, (table[0, place], prediction[j]))
        return True

    def all_events(table: Any, start: int, prediction: Any, result: Any) -> bool:
        place = slice(start, start + len(result))
        losses = call(table, place, (take(table[0], place), prediction.copy()))
        for j in range(min(len(result), len(losses))):
            result[j] = losses[j]
        return len(losses) == len(result)

    # Counting references to the arrays would cost more than the arithmetic of one event.
    fill = njit(_nrt=not for_numbers, **_OPTIONS)(each_event if for_numbers else all_events)

    def evaluate(columns: int, stride: int, start: int, length: int, address: int) -> float:
        table = numba.carray(pointer(columns, DOUBLES), (count, stride))
        work = numba.carray(pointer(address, DOUBLES), (2, length))
        try:
            return 0.0 if fill(table, start, work[0], work[1]) else 1.0
        except Exception:
            return 1.0

    return numba.cfunc(SIGNATURE, error_model="numpy")(evaluate)


def _appending(call: Any, take: Any, row: int) -> Any:
    def appended(table: Any, place: Any, arguments: Any) -> Any:
        return call(table, place, (*arguments, take(table[row], place)))

    return _jit(appended)
