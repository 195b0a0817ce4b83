"""Arithmetic on a few adjacent float32 numbers at once.

numba would vectorise these loops across events instead, with gathers that are several times slower.
"""

from typing import Any

from llvmlite import ir
from numba.core import types

from dcsr.kernels.compiling import intrinsic


def _place(builder: Any, address: Any, lanes: int) -> Any:
    return builder.inttoptr(address, ir.VectorType(ir.FloatType(), lanes).as_pointer())


@intrinsic
def add_eight(_: Any, total: Any, term: Any) -> Any:
    """Add the eight numbers at the address `term` to those at the address `total`."""

    def build(_: Any, builder: Any, __: Any, addresses: Any) -> None:
        places = [_place(builder, each, 8) for each in addresses]
        sums = builder.fadd(*(builder.load(each, align=4) for each in places))
        builder.store(sums, places[0], align=4)

    return types.void(types.int64, types.int64), build


@intrinsic
def dot_three(_: Any, first: Any, second: Any) -> Any:
    """The dot product of the three numbers at each address. A fourth must be readable."""

    def build(_: Any, builder: Any, __: Any, addresses: Any) -> Any:
        terms = builder.fmul(*(builder.load(_place(builder, it, 4), align=4) for it in addresses))
        a, b, c = (builder.extract_element(terms, ir.IntType(32)(lane)) for lane in range(3))
        return builder.fadd(builder.fadd(a, b), c)

    return types.float32(types.int64, types.int64), build
