"""Reading rows of any dtype and layout, so that no other kernel needs to know of either.

A *source* is an int64 table with one line for each run of evenly spaced columns: an array is one
run, and a frame has up to one for each column. Each run names the compiled function that converts
its cells to the dtype of the arithmetic, and none if they can be used where they lie.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types

from fastclf.machinery.compiling import call, compiled, define, inline, routine, widened
from fastclf.machinery.target import CACHE_LINE
from fastclf.machinery.views import View, ViewType, address_of, at, itemsize, prefetch, reshaped, view_at

# The fields of a run. Steps are in bytes. BY_COLUMNS says that the cells of a column lie closest.
CONVERTER, BY_COLUMNS, WIDTH, ADDRESS, ROW_STEP, COLUMN_STEP = range(6)
# A CSR matrix holds the addresses of its index arrays in place of the steps.
ROW_STARTS, COLUMN_INDEXES = ROW_STEP, COLUMN_STEP


def call_address(address: int, *arguments: Any) -> None:
    """In a kernel, call the function that `reader_address` gave, with arguments of the types it was given."""
    raise NotImplementedError


define(
    call_address,
    lambda *arguments: types.none(*map(widened, arguments)),
    lambda context, builder, signature, values: call(
        context, builder, values[0], types.none(*signature.args[1:]), values[1:]
    ),
)


def _typed_view(dtype: Any) -> Any:
    return ViewType(numba.from_dtype(np.dtype(dtype)))


def cells_of(dtype: Any) -> Any:
    """A primitive `f(address)` that gives a view of cells of `dtype`."""
    return _cells_of(np.dtype(dtype).name)


@cache
def _cells_of(name: str) -> Any:
    view = _typed_view(name)

    def cells(address: int) -> View:
        raise NotImplementedError

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = context.make_helper(builder, view)
        fields.data = builder.inttoptr(values[0], fields.data.type)
        return fields._getvalue()

    cells.__name__ = name
    define(cells, lambda address: view(types.int64), lower)
    return cells


def reader_address(function: Any, *views: Any) -> int:
    """The address of `function(run, first, n_rows, *views)`, for views of the given dtypes."""
    return compiled(
        function, (_typed_view(np.int64), types.int64, types.int64, *map(_typed_view, views))
    ).address


@cache
def dense_converter(dtype: np.dtype[Any], real: type[Any]) -> int:
    cells = cells_of(dtype)

    def convert(run: View, first: int, n_rows: int, target: View) -> None:
        """Copy rows into `target` along whichever axis is closer in memory."""
        start = run[ADDRESS] + first * run[ROW_STEP]
        n_lines, length, line_step, step = n_rows, run[WIDTH], run[ROW_STEP], run[COLUMN_STEP]
        if run[BY_COLUMNS]:
            n_lines, length, line_step, step = length, n_lines, step, line_step
        if line_step == length * step:
            n_lines, length = 1, n_lines * length
        ahead = n_rows * run[ROW_STEP]
        for i in range(n_lines):
            line = cells(start + i * line_step)
            for offset in range(0, length * step if step <= CACHE_LINE else 0, CACHE_LINE):
                prefetch(address_of(line) + ahead + offset)
            if step == itemsize(line):
                for j in range(length):
                    target[i, j] = line[j]
            else:
                for j in range(length):
                    target[i, j] = cells(address_of(line) + j * step)[0]

    return reader_address(convert, real)


@routine
def fetch(source: View, first: int, n_rows: int, staging: View) -> View:
    """Rows first to first + n_rows, laid out as the source is: where they lie, or else in `staging`."""
    by_columns = source[BY_COLUMNS]
    if not source[CONVERTER]:
        step = source[COLUMN_STEP] if by_columns else source[ROW_STEP]
        return view_at(staging, source[ADDRESS] + first * source[ROW_STEP], step // itemsize(staging))
    fetched = reshaped(staging, 0, n_rows if by_columns else source[WIDTH])
    column = 0
    for run in range(source.rows):
        call_address(source[run, CONVERTER], at(source, run, 0), first, n_rows, at(fetched, column, 0))
        column += source[run, WIDTH]
    return fetched


@inline
def upcoming(source: View, first: int, n_rows: int) -> tuple[int, int]:
    """The address and size of the given rows, for prefetching. A converter does its own."""
    is_dense = not source[CONVERTER] and source[ROW_STEP] <= 2 * source[WIDTH] * source[COLUMN_STEP]
    return source[ADDRESS] + first * source[ROW_STEP], n_rows * source[ROW_STEP] * is_dense
