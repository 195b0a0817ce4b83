"""How the kernels are compiled, and the few low-level operations that numba lacks."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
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


class _HelperCode(JITCodeLibrary):
    """A helper's code, which is kept as it was written until a kernel takes it in.

    numba would optimise it and make machine code of it, and do both again within each caller, and
    within each caller's caller. That took half of the first compile.
    """

    @property
    def codegen(self) -> Any:
        """Without machine code, there is no place for the address of a function's environment."""
        return SimpleNamespace(set_env=lambda *_: None)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCode(JITCodeLibrary):
    """Machine code that calls its own copy of each helper.

    numba optimises a helper within each caller, which reorders its sums, and would then run the
    copy that was loaded first. A seed would so give one result just after compiling, and another
    from the cache.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class _KernelCompiler(Compiler):
    code: type[JITCodeLibrary] = _KernelCode

    def __init__(self, typing_context: Any, target_context: Any, _: None, *rest: Any) -> None:
        library = self.code(target_context.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing_context, target_context, library, *rest)


class _HelperCompiler(_KernelCompiler):
    code = _HelperCode


# NaN and infinity keep their meaning, since they are how a useless tree shows itself.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_IN_ORDER = {"contract", "nsz"}
_ANY_ORDER = {"contract", "nsz", "reassoc"}
_CALLED = {"no_cpython_wrapper": True, "pipeline_class": _HelperCompiler, **_OPTIONS}

allocating: Decorator = njit(fastmath=_IN_ORDER, _nrt=True, **_CALLED)
# Counting references to arrays costs more than a block's arithmetic, so helpers do without.
helper: Decorator = njit(fastmath=_IN_ORDER, _nrt=False, **_CALLED)
inlined: Decorator = njit(fastmath=_IN_ORDER, _nrt=False, forceinline=True, **_CALLED)
# Sums vectorise only if they may be reordered.
summing: Decorator = njit(fastmath=_ANY_ORDER, _nrt=False, **_CALLED)


def typed_as(function: Callable[..., Any]) -> Decorator:
    """Decorates what chooses, by the arguments' types, the code that stands for `function`."""
    options: Any = {"forceinline": True, "pipeline_class": _HelperCompiler}
    return numba.extending.overload(function, jit_options=options, strict=False)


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
    dispatcher = njit(nogil=True, **options)(_named_by_sources(function))
    # This hook imports every package that extends numba, though no kernel takes their types.
    dispatcher._compilation_chain_init_hook = lambda: None
    return with_disk_cache(dispatcher)


def loss_callback(function: Callable[..., Any]) -> Any:
    """A C function for `Goal.callback`, which is compiled at once and cached on disk."""
    return _c_function(_named_by_sources(function), (types.int64,) * 5)


def _c_function(function: Callable[..., Any], arguments: tuple[types.Type, ...]) -> Any:
    options = {"error_model": "numpy", "fastmath": _IN_ORDER}
    compiled: Any = CFunc(function, (arguments, types.float64), {}, options, _KernelCompiler)
    compiled.py_func = function
    with_disk_cache(compiled).compile()
    return compiled


def loss_part(function: Callable[..., Any]) -> Callable[..., int]:
    """A part of a loss that few searches need, and that is compiled only for those.

    The result takes examples of the arguments, and gives an address for `call_address`.
    """
    function = _named_by_sources(function)

    @cache
    def compiled(*arguments: types.Type) -> Any:
        return _c_function(function, arguments)

    return lambda *examples: int(compiled(*map(numba.typeof, examples)).address)


@intrinsic
def pointer(_: Any, address: Any, like: Any) -> Any:
    """The numbers at an address, of an array's type. Unlike a slice, it needs no bookkeeping."""
    result = types.CPointer(like.dtype)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, like), build


@intrinsic
def add_lanes(_: Any, address: Any, numbers: Any) -> Any:
    """Add a tuple of numbers to those at an address, in one instruction."""

    def build(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        values = cgutils.unpack_tuple(builder, arguments[1])
        vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
        for lane, value in enumerate(values):
            vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
        place = builder.inttoptr(arguments[0], vector.type.as_pointer())
        builder.store(builder.fadd(builder.load(place, align=4), vector), place, align=4)

    return types.void(types.int64, numbers), build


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
