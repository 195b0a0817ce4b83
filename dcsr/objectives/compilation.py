"""Compiling a user's loss of NumPy arrays into a C function."""

import inspect
import re
import warnings
from collections import namedtuple
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from dcsr.kernels.compiling import njit, pointer
from dcsr.objectives.event_loss import DOUBLES, SIGNATURE
from dcsr.tables.arrays import Floats

# Without fastmath, each event's loss is rounded as NumPy would round it.
_jit = njit(error_model="numpy", boundscheck=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


class NotCompiled(Exception):
    pass


def compiled(function: Callable[..., Any], arguments: Floats, expected: Floats) -> Any:
    """The function as `event_loss.assess` calls it, if it gives `expected` for `arguments`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = _as_c_function(_jitted(function), len(arguments) - 1)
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


def _jitted(function: Callable[..., Any]) -> Any:
    """A method gets, as `self`, a named tuple of the attributes that it reads."""
    if not inspect.ismethod(function):
        return _with_helpers(function, set())
    owner, method = function.__self__, _with_helpers(function.__func__, set())
    names = [name for name in function.__func__.__code__.co_names if hasattr(owner, name)]
    # The fields of a named tuple cannot start with an underscore, so such names are prefixed.
    fields = {name: f"private{name}" if name.startswith("_") else name for name in names}
    code = method.py_func.__code__
    method = _jit(
        _copy(method.py_func, code.replace(co_names=tuple(fields.get(n, n) for n in code.co_names)))
    )
    record: Any = namedtuple
    values = [getattr(owner, name) for name in names]
    attributes = record("Attributes", ["unused_", *fields.values()])(
        0, *(tuple(each) if isinstance(each, list) else each for each in values)
    )
    return _jit(lambda *arrays: method(attributes, *arrays))


def _with_helpers(function: Any, callers: set[Any]) -> Any:
    """Compiled, along with the functions of its own module that it calls."""
    if is_jitted(function):
        return function
    helpers = {
        name: _with_helpers(each, callers | {function})
        for name in function.__code__.co_names
        if inspect.isfunction(each := function.__globals__.get(name))
        and each.__module__ == function.__module__
        and each not in callers
    }
    return _jit(_copy(function, function.__code__, **helpers))


def _copy(function: Any, code: Any, /, **names: Any) -> Any:
    scope = function.__globals__ | names
    return FunctionType(code, scope, None, function.__defaults__, function.__closure__)


def _as_c_function(function: Any, count: int) -> Any:
    """`count` is the number of columns, of which the first is the target."""
    # numba cannot unpack the rows of an array as arguments, so each call here appends one.
    call = _jit(lambda table, start, end, arrays: function(*arrays))
    for row in range(count - 1, 0, -1):
        call = _appending(call, row)

    def evaluate(columns: int, stride: int, start: int, length: int, address: int) -> float:
        table = numba.carray(pointer(columns, DOUBLES), (count, stride))
        work = numba.carray(pointer(address, DOUBLES), (2, length))
        end = start + length
        try:
            # The function gets copies, which it may overwrite.
            losses = call(table, start, end, (table[0, start:end].copy(), work[0].copy()))
        except Exception:
            return 1.0
        if len(losses) != length:
            return 1.0
        result = work[1]
        for j in range(length):
            result[j] = losses[j]
        return 0.0

    return numba.cfunc(SIGNATURE, error_model="numpy")(evaluate)


def _appending(call: Any, row: int) -> Any:
    def appended(table: Any, start: int, end: int, arrays: Any) -> Any:
        return call(table, start, end, (*arrays, table[row, start:end].copy()))

    return _jit(appended)
