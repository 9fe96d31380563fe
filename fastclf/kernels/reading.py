"""Reading rows of any dtype and layout, so that no other kernel needs to know of either.

A *source* is an int64 table with one row for each *strip* of evenly spaced columns: an array is one
strip, and a frame has up to one for each column. Each names the compiled function that converts
its cells to the dtype of the arithmetic, and none if they can be used where they lie.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import types

from fastclf.machinery.compiling import call_address, compiled, inline, routine
from fastclf.machinery.target import CACHE_LINE
from fastclf.machinery.views import (
    View,
    address_of,
    at,
    cells_of,
    itemsize,
    prefetch,
    reshaped,
    view_at,
    view_type,
)

# The fields of a strip. Steps are in bytes. BY_COLUMNS says that the cells of a column lie closest.
CONVERTER, BY_COLUMNS, WIDTH, ADDRESS, ROW_STEP, COLUMN_STEP = range(6)
# A CSR matrix holds the addresses of its index arrays in place of the steps.
ROW_STARTS, COLUMN_INDEXES = ROW_STEP, COLUMN_STEP


def reader_address(function: Callable[..., None], *views: np.dtype[np.generic] | type[np.generic]) -> int:
    """The address of `function(strip, first, n_rows, *views)`, for views of the given dtypes."""
    return compiled(function, (view_type(np.int64), types.int64, types.int64, *map(view_type, views))).address


@cache
def dense_converter(dtype: np.dtype[np.generic], real: np.dtype[np.generic]) -> int:
    cells = cells_of(dtype)

    def copy_cells(strip: View, first: int, n_rows: int, target: View) -> None:
        """Copy rows into `target` along whichever axis is closer in memory."""
        start = strip[ADDRESS] + first * strip[ROW_STEP]
        n_vectors, length, vector_step, step = n_rows, strip[WIDTH], strip[ROW_STEP], strip[COLUMN_STEP]
        if strip[BY_COLUMNS]:
            n_vectors, length, vector_step, step = length, n_vectors, step, vector_step
        if vector_step == length * step:
            n_vectors, length = 1, n_vectors * length
        ahead = n_rows * strip[ROW_STEP]
        for i in range(n_vectors):
            vector = cells(start + i * vector_step)
            for offset in range(0, length * step if step <= CACHE_LINE else 0, CACHE_LINE):
                prefetch(address_of(vector) + ahead + offset)
            if step == itemsize(vector):
                for j in range(length):
                    target[i, j] = vector[j]
            else:
                for j in range(length):
                    target[i, j] = cells(address_of(vector) + j * step)[0]

    return reader_address(copy_cells, real)


@routine
def fetch(source: View, first: int, n_rows: int, staging: View) -> View:
    """Rows first to first + n_rows, laid out as the source is: where they lie, or else in `staging`."""
    by_columns = source[BY_COLUMNS]
    if not source[CONVERTER]:
        step = source[COLUMN_STEP] if by_columns else source[ROW_STEP]
        return view_at(staging, source[ADDRESS] + first * source[ROW_STEP], step // itemsize(staging))
    fetched = reshaped(staging, 0, n_rows if by_columns else source[WIDTH])
    convert(source, first, n_rows, fetched)
    return fetched


@inline
def convert(source: View, first: int, n_rows: int, target: View) -> None:
    """Have each strip's converter copy its cells."""
    column = 0
    for strip in range(source.rows):
        call_address(source[strip, CONVERTER], at(source, strip, 0), first, n_rows, at(target, column, 0))
        column += source[strip, WIDTH]


@inline
def table_at(strip: View, field: int) -> View:
    """The int64 table whose address, rows and stride are in three fields from this one."""
    return reshaped(view_at(strip, strip[field], 0), strip[field + 1], strip[field + 2])


@inline
def upcoming(source: View, first: int, n_rows: int) -> tuple[int, int]:
    """The address and size of the given rows, for prefetching. A converter does its own."""
    is_dense = not source[CONVERTER] and source[ROW_STEP] <= 2 * source[WIDTH] * source[COLUMN_STEP]
    return source[ADDRESS] + first * source[ROW_STEP], n_rows * source[ROW_STEP] * is_dense
