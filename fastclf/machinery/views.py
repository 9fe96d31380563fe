"""`View`: how kernels see memory."""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from types import NoneType
from typing import Any, SupportsIndex

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import make_attribute_wrapper, models, register_model

from fastclf.arrays import Array
from fastclf.machinery.bounds import CHECKS_BOUNDS, emit_check
from fastclf.machinery.compiling import primitive
from fastclf.machinery.llvm_ir import (
    BYTE,
    INT,
    INT32,
    Builder,
    LlvmType,
    Value,
    pointer_to,
    retyped,
    target_of,
)
from fastclf.machinery.numba_private import Context, Signature, cgutils, define


class View:
    """A pointer to rows of contiguous cells. It checks nothing, except in the mode of `bounds`.

    `view[i, j]` is a cell, and `view[j]` a cell of the first row. A C-ordered array arrives as the view of
    its last axis, so there `stride` is the number of columns, and a one-dimensional array is a single row.
    This class only tells the type checker what kernels may do with one.
    """

    rows: int
    # The cells from one row to the next.
    stride: int

    def __getitem__(self, index: SupportsIndex | tuple[SupportsIndex, int]) -> Any:
        """An integer or a float, as the array's dtype has it."""

    def __setitem__(
        self, index: SupportsIndex | tuple[SupportsIndex, int], cell: float | SupportsIndex
    ) -> None: ...

    def __set__(self, record: object, array: Array) -> None:
        """A record's field that kernels see as a view is given as an array."""


class ViewType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: types.Type) -> None:
        # NumPy's booleans are bytes, and Numba's are bits.
        self.dtype = types.uint8 if dtype == types.boolean else dtype
        super().__init__(f"View({self.dtype})")


@register_model(ViewType)
class _ViewModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: object, view: ViewType) -> None:
        numbers = ["stride", "rows", *(["low", "high"] if CHECKS_BOUNDS else [])]
        members = [("data", types.CPointer(view.dtype)), *[(name, types.int64) for name in numbers]]
        super().__init__(manager, view, members)


make_attribute_wrapper(ViewType, "stride", "stride")
make_attribute_wrapper(ViewType, "rows", "rows")
_DATA, _STRIDE, _ROWS, _LOW, _HIGH = range(5)


def make_view(
    builder: Builder, data: Value, stride: Value, rows: Value, bounds: Sequence[Value] = ()
) -> Value:
    """Its bounds, where those are checked, are the given addresses or else its own cells."""
    if CHECKS_BOUNDS and not bounds:
        bounds = [
            builder.ptrtoint(end, INT) for end in (data, builder.gep(data, [builder.mul(stride, rows)]))
        ]
    return cgutils.make_anonymous_struct(builder, [data, stride, rows, *(bounds if CHECKS_BOUNDS else ())])


def _bounds_of(builder: Builder, view: Value) -> list[Value]:
    return [builder.extract_value(view, field) for field in (_LOW, _HIGH) if CHECKS_BOUNDS]


# Users' memory is known only by its addresses. Tests put that against a protected page instead.
_UNBOUNDED = INT(0), INT(2**63 - 1)


def is_view(value: Value) -> bool:
    return isinstance(value.type, ir.LiteralStructType)


def cell_type(view: Value) -> LlvmType:
    return target_of(view.type.elements[_DATA])


def cell_bytes(view: Value) -> int:
    cell = cell_type(view)
    return int(cell.width // 8) if isinstance(cell, ir.IntType) else 4 if cell == ir.FloatType() else 8


def pointer(builder: Builder, view: Value, row: Value, column: Value) -> Value:
    offset = builder.add(builder.mul(row, builder.extract_value(view, _STRIDE)), column)
    return builder.gep(builder.extract_value(view, _DATA), [offset])


def accessed(builder: Builder, view: Value, row: Value, column: Value, n_cells: Value) -> Value:
    """The pointer through which to read or write that many cells from (row, column) on."""
    start = pointer(builder, view, row, column)
    if not CHECKS_BOUNDS:
        return start
    return emit_check(builder, start, builder.mul(n_cells, INT(cell_bytes(view))), *_bounds_of(builder, view))


def _like_the_first(view: ViewType, *_: types.Type) -> ViewType:
    return view


@primitive(View, _like_the_first)
def at(builder: Builder, view: View, row: int, column: int) -> Value:
    """The part of `view` that starts at the given cell."""
    stride, rows = builder.extract_value(view, _STRIDE), builder.sub(builder.extract_value(view, _ROWS), row)
    return make_view(builder, pointer(builder, view, row, column), stride, rows, _bounds_of(builder, view))


@primitive(View, _like_the_first)
def rows_of(builder: Builder, view: View, start: int, stop: int) -> Value:
    """view[start:stop]"""
    data, stride = pointer(builder, view, start, INT(0)), builder.extract_value(view, _STRIDE)
    return make_view(builder, data, stride, builder.sub(stop, start), _bounds_of(builder, view))


@primitive(View, _like_the_first)
def reshaped(builder: Builder, view: View, rows: int, stride: int) -> Value:
    """The same memory, as other rows."""
    return make_view(builder, builder.extract_value(view, _DATA), stride, rows, _bounds_of(builder, view))


@primitive(View, lambda view: ViewType(types.int32))
def as_integers(builder: Builder, view: View) -> Value:
    """Scratch memory, used for 32-bit integers."""
    data, stride, rows = (builder.extract_value(view, field) for field in (_DATA, _STRIDE, _ROWS))
    return make_view(builder, retyped(builder, data, INT32), stride, rows, _bounds_of(builder, view))


@primitive(View, _like_the_first)
def view_at(builder: Builder, like: View, address: int, stride: int) -> Value:
    """Rows at a byte address, with cells of the same type as `like`."""
    return make_view(
        builder, builder.inttoptr(address, pointer_to(cell_type(like))), stride, INT(0), _UNBOUNDED
    )


def view_type(dtype: np.dtype[np.generic] | type[np.generic]) -> ViewType:
    return ViewType(numba.from_dtype(np.dtype(dtype)))


@cache
def cells_of(dtype: np.dtype[np.generic]) -> Callable[[int], View]:
    """A primitive `f(address)` that gives a view of the cells of `dtype` from there on."""
    name = dtype.name

    @primitive(View, lambda _: view_type(dtype))
    def cells(builder: Builder, address: int) -> Value:
        bits = 8 * np.dtype(name).itemsize
        cell = {"float32": ir.FloatType(), "float64": ir.DoubleType()}.get(name, ir.IntType(bits))
        return make_view(builder, builder.inttoptr(address, pointer_to(cell)), INT(0), INT(0), _UNBOUNDED)

    return cells


@primitive(int)
def address_of(builder: Builder, view: View) -> Value:
    return builder.ptrtoint(builder.extract_value(view, _DATA), INT)


@primitive(int)
def itemsize(builder: Builder, view: View) -> Value:
    return INT(cell_bytes(view))


def emit_prefetch(builder: Builder, address: Value) -> None:
    signature = ir.FunctionType(ir.VoidType(), [pointer_to(BYTE), INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    for_reading, all_levels, data_cache = INT32(0), INT32(3), INT32(1)
    builder.call(function, [builder.inttoptr(address, pointer_to(BYTE)), for_reading, all_levels, data_cache])


@primitive(NoneType)
def prefetch(builder: Builder, address: int) -> None:
    """Ask for the cache line at a byte address. Any address is safe."""
    emit_prefetch(builder, address)


def _cell(context: Context, builder: Builder, signature: Signature, values: Sequence[Value]) -> Value:
    index_type, index = signature.args[1], values[1]
    if isinstance(index_type, types.BaseTuple):
        indexes = list(zip(cgutils.unpack_tuple(builder, index), index_type, strict=True))
    else:
        indexes = [(INT(0), types.int64), (index, index_type)]
    row, column = (context.cast(builder, *pair, types.int64) for pair in indexes)
    return accessed(builder, values[0], row, column, INT(1))


define(
    operator.getitem,
    lambda view, index: view.dtype(view, index) if isinstance(view, ViewType) else None,
    lambda context, builder, signature, values: builder.load(
        _cell(context, builder, signature, values), align=1
    ),
    (ViewType, types.Any),
)


def _set(context: Context, builder: Builder, signature: Signature, values: Sequence[Value]) -> Value:
    builder.store(values[2], _cell(context, builder, signature, values), align=1)
    return context.get_dummy_value()


define(
    operator.setitem,
    lambda view, index, _: types.none(view, index, view.dtype) if isinstance(view, ViewType) else None,
    _set,
    (ViewType, types.Any, types.Any),
)
