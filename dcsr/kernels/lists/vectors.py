"""Arithmetic on 64 bytes of adjacent numbers at once, which LLVM fits to any processor.

numba vectorises neither a minimum that keeps NaN, nor a sum whose order is fixed. Addresses are
integers, and `like` is an array of the numbers' type.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from dcsr.kernels.compiling import intrinsic

BYTES = 64


class Vector(types.Type):
    def __init__(self, number: Any) -> None:
        self.number, self.lanes = number, 8 * BYTES // number.bitwidth
        super().__init__(f"Vector({number})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        number = manager.lookup(vector.number).get_value_type()
        super().__init__(manager, vector, ir.VectorType(number, vector.lanes))


def _built(signature: Any, build: Callable[..., Any]) -> Any:
    """An intrinsic's answer. `build` takes the builder, the result's type and the arguments."""
    return signature, lambda context, builder, _, arguments: build(
        builder, context.get_value_type(signature.return_type), *arguments
    )


def _in_every_lane(builder: Any, kind: Any, number: Any) -> Any:
    first = builder.insert_element(kind(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


@intrinsic
def filled(_: Any, number: Any, like: Any) -> Any:
    return _built(
        Vector(like.dtype)(like.dtype, like),
        lambda builder, kind, value, _: _in_every_lane(builder, kind, value),
    )


@intrinsic
def load(_: Any, address: Any, like: Any) -> Any:
    def build(builder: Any, kind: Any, place: Any, _: Any) -> Any:
        return builder.load(builder.inttoptr(place, kind.as_pointer()), align=4)

    return _built(Vector(like.dtype)(types.int64, like), build)


@intrinsic
def store(_: Any, address: Any, vector: Any) -> Any:
    def build(builder: Any, _: Any, place: Any, value: Any) -> None:
        builder.store(value, builder.inttoptr(place, value.type.as_pointer()), align=4)

    return _built(types.void(types.int64, vector), build)


@intrinsic
def product(_: Any, a: Any, b: Any) -> Any:
    return _built(a(a, b), lambda builder, _, *values: builder.fmul(*values))


@intrinsic
def product_plus(_: Any, a: Any, b: Any, c: Any) -> Any:
    def build(builder: Any, kind: Any, *values: Any) -> Any:
        name = f"llvm.fmuladd.v{a.lanes}f{a.number.bitwidth}"
        signature = ir.FunctionType(kind, [kind] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)

    return _built(a(a, b, c), build)


@intrinsic
def lesser(_: Any, a: Any, b: Any) -> Any:
    """The minimum in each lane, or NaN if either is."""

    def build(builder: Any, _: Any, x: Any, y: Any) -> Any:
        ordinary = builder.select(builder.fcmp_ordered("<", x, y), x, y)
        return builder.select(builder.fcmp_unordered("uno", x, x), x, ordinary)

    return _built(a(a, b), build)


@intrinsic
def spliced(_: Any, count: Any, a: Any, b: Any) -> Any:
    """The first `count` lanes of `a`, and the rest of `b`."""

    def build(builder: Any, _: Any, limit: Any, x: Any, y: Any) -> Any:
        whole = ir.VectorType(ir.IntType(32), a.lanes)
        limits = _in_every_lane(builder, whole, limit)
        return builder.select(builder.icmp_signed("<", whole(list(range(a.lanes))), limits), x, y)

    return _built(a(types.int32, a, b), build)


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start to bring an address into the cache. It need not be a valid one."""

    def build(builder: Any, _: Any, place: Any) -> None:
        whole = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, whole, whole, whole])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(place, cgutils.voidptr_t), *map(whole, (0, 2, 1))])

    return _built(types.void(types.int64), build)
