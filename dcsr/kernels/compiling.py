"""How the kernels are compiled, and the few low-level operations that numba lacks."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numba.extending
import numpy as np
from llvmlite import ir
from llvmlite.binding import Linkage
from numba.core import cgutils, types
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from dcsr.cache_folder import with_disk_cache
from dcsr.kernels.layout import OPERATORS

Decorator = Callable[[Callable[..., Any]], Any]

# Within compiled code, their results take other arguments than they were written with.
intrinsic: Decorator = numba.extending.intrinsic
njit: Callable[..., Decorator] = numba.njit

# numba would compile a function anew for a literal True or False, but not for these.
YES, NO = np.True_, np.False_

# NaN and infinity keep their meaning, since they are how a useless tree shows itself.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_IN_ORDER = {"contract", "nsz"}
_ANY_ORDER = {"contract", "nsz", "reassoc"}

allocating: Decorator = njit(fastmath=_IN_ORDER, _nrt=True, no_cpython_wrapper=True, **_OPTIONS)

# Counting references to arrays costs more than a block's arithmetic, so helpers do without.
_HELPER = {"_nrt": False, "no_cpython_wrapper": True, **_OPTIONS}
helper: Decorator = njit(fastmath=_IN_ORDER, **_HELPER)
inlined: Decorator = njit(fastmath=_IN_ORDER, forceinline=True, **_HELPER)
# Sums vectorise only if they may be reordered.
summing: Decorator = njit(fastmath=_ANY_ORDER, **_HELPER)


class _OwnHelpers(JITCodeLibrary):
    """Machine code that calls its own copy of each helper.

    numba optimises a helper again within each caller, which reorders its sums, and then runs the
    copy that was loaded first. A seed would so give one result just after compiling, and another
    from the cache.
    """

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal


class _KernelCompiler(Compiler):
    def __init__(self, typing_context: Any, target_context: Any, _: None, *rest: Any) -> None:
        library = _OwnHelpers(target_context.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing_context, target_context, library, *rest)


def _named_by_sources(function: Callable[..., Any]) -> Callable[..., Any]:
    """numba's cache notices changes only in the function's own file, so its name covers the rest.

    Those are the files of this folder, and of the function's own.
    """
    folders = {Path(__file__).parent, Path(function.__code__.co_filename).parent}
    paths = sorted(path for folder in folders for path in folder.glob("*.py"))
    records = repr([(each.name, each.kernel, each.gradients) for each in OPERATORS.values()])
    sources = b"".join(path.read_bytes() for path in paths) + records.encode()
    function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    return function


def kernel(function: Callable[..., Any]) -> Any:
    """An entry point: cached on disk, and run without the interpreter's lock."""
    options = {"fastmath": _IN_ORDER, "pipeline_class": _KernelCompiler, **_OPTIONS}
    return with_disk_cache(njit(nogil=True, **options)(_named_by_sources(function)))


def loss_callback(function: Callable[..., Any]) -> Any:
    """A C function for `Goal.callback`, which is compiled at once and cached on disk."""
    signature, options = ((types.int64,) * 5, types.float64), {"error_model": "numpy"}
    callback: Any = CFunc(_named_by_sources(function), signature, {}, options, _KernelCompiler)
    callback.py_func = function
    with_disk_cache(callback).compile()
    return callback


@intrinsic
def pointer(_: Any, address: Any, like: Any) -> Any:
    """The numbers at an address, of an array's type. Unlike a slice, it needs no bookkeeping."""
    result = types.CPointer(like.dtype)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, like), build


@intrinsic
def reinterpret(_: Any, value: Any) -> Any:
    """The bits of a float32 as an int32, or the reverse."""
    result = types.int32 if value == types.float32 else types.float32

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value), build


@intrinsic
def call_address(_: Any, address: Any, arguments: Any) -> Any:
    """Call a C function that returns a double. With only its address, a kernel can be cached."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.DoubleType(), [each.type for each in unpacked])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)

    return types.float64(types.int64, arguments), build
