"""`View`: how kernels see memory. It is a pointer to rows of contiguous cells, and checks nothing.

`view[i, j]` is a cell, `view[j]` a cell of the first row, `view.rows` the number of rows and
`view.stride` the cells from one row to the next. A C-ordered array arrives as the view of its last
axis, so there `stride` is the number of columns, and a one-dimensional array is a single row.
"""

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import make_attribute_wrapper, models, register_model

from fastclf.machinery.compiling import define, primitive

View: TypeAlias = Any
INT = ir.IntType(64)
INT32 = ir.IntType(32)
BYTES = ir.IntType(8).as_pointer()


class ViewType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        # NumPy's booleans are bytes, and Numba's are bits.
        self.dtype = types.uint8 if dtype == types.boolean else dtype
        super().__init__(f"View({self.dtype})")


@register_model(ViewType)
class _ViewModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, view: ViewType) -> None:
        members = [("data", types.CPointer(view.dtype)), ("stride", types.int64), ("rows", types.int64)]
        super().__init__(manager, view, members)


make_attribute_wrapper(ViewType, "stride", "stride")
make_attribute_wrapper(ViewType, "rows", "rows")


def make_view(builder: Any, data: Any, stride: Any, rows: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, [data, stride, rows])


def cell_type(view: Any) -> Any:
    return view.type.elements[0].pointee


def cell_bytes(view: Any) -> int:
    cell = cell_type(view)
    return int(cell.width // 8) if isinstance(cell, ir.IntType) else 4 if cell == ir.FloatType() else 8


def pointer(builder: Any, view: Any, row: Any, column: Any) -> Any:
    offset = builder.add(builder.mul(row, builder.extract_value(view, 1)), column)
    return builder.gep(builder.extract_value(view, 0), [offset])


@primitive(lambda view, row, column: view)
def at(builder: Any, view: Any, row: Any, column: Any) -> Any:
    """The part of `view` that starts at the given cell."""
    rows = builder.sub(builder.extract_value(view, 2), row)
    return make_view(builder, pointer(builder, view, row, column), builder.extract_value(view, 1), rows)


@primitive(lambda view, start, stop: view)
def lines_of(builder: Any, view: Any, start: Any, stop: Any) -> Any:
    """view[start:stop]"""
    data = pointer(builder, view, start, INT(0))
    return make_view(builder, data, builder.extract_value(view, 1), builder.sub(stop, start))


@primitive(lambda like, address, stride: like)
def view_at(builder: Any, like: Any, address: Any, stride: Any) -> Any:
    """Rows at a byte address, with cells of the same type as `like`."""
    return make_view(builder, builder.inttoptr(address, like.type.elements[0]), stride, INT(0))


@primitive(lambda view, rows, stride: view)
def reshaped(builder: Any, view: Any, rows: Any, stride: Any) -> Any:
    """The same memory, as other rows."""
    return make_view(builder, builder.extract_value(view, 0), stride, rows)


@primitive(lambda view: ViewType(types.int32))
def as_integers(builder: Any, view: Any) -> Any:
    """Scratch memory, used for 32-bit integers."""
    data = builder.bitcast(builder.extract_value(view, 0), INT32.as_pointer())
    return make_view(builder, data, builder.extract_value(view, 1), builder.extract_value(view, 2))


@primitive(lambda view: types.int64)
def address_of(builder: Any, view: Any) -> Any:
    return builder.ptrtoint(builder.extract_value(view, 0), INT)


@primitive(lambda view: types.int64)
def itemsize(builder: Any, view: Any) -> Any:
    return INT(cell_bytes(view))


def emit_prefetch(builder: Any, address: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [BYTES, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    for_reading, all_levels, data_cache = INT32(0), INT32(3), INT32(1)
    builder.call(function, [builder.inttoptr(address, BYTES), for_reading, all_levels, data_cache])


@primitive(lambda address: types.none)
def prefetch(builder: Any, address: Any) -> None:
    """Ask for the cache line at a byte address. Any address is safe."""
    emit_prefetch(builder, address)


def _cell(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index_type, index = signature.args[1], values[1]
    if isinstance(index_type, types.BaseTuple):
        indexes = list(zip(cgutils.unpack_tuple(builder, index), index_type, strict=True))
    else:
        indexes = [(INT(0), types.int64), (index, index_type)]
    return pointer(builder, values[0], *(context.cast(builder, *pair, types.int64) for pair in indexes))


def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_cell(context, builder, signature, values), align=1)


def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _cell(context, builder, signature, values), align=1)
    return context.get_dummy_value()


define(
    operator.getitem,
    lambda view, index: view.dtype(view, index) if isinstance(view, ViewType) else None,
    _get,
    (ViewType, types.Any),
)
define(
    operator.setitem,
    lambda view, index, _: types.none(view, index, view.dtype) if isinstance(view, ViewType) else None,
    _set,
    (ViewType, types.Any, types.Any),
)
