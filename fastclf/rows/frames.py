"""Rows of a pandas, Polars or Arrow table, whatever its dtypes, nulls and chunks.

Columns are read from the table's own buffers where possible, and otherwise copied a block at a time.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from fastclf.arrays import Array, Real
from fastclf.rows.arrays import ArrayRows
from fastclf.rows.base import COPY_BYTES, Block, Rows, readable, rounding_of
from fastclf.rows.lists import holds_lists
from fastclf.rows.series import PLAIN_DTYPES, Series, numbers_of, real_of
from fastclf.rows.vectors import VectorRows

# A chunk smaller than this is copied together with its neighbours, rather than being a block itself.
_SMALL_CHUNK = 4096
_DATES = "dates", "turn it into numbers, such as the days since a fixed date or the month,"
_TIMES = "times of day", "turn it into numbers, such as the hours since midnight,"
_DURATIONS = "durations", "turn it into numbers, such as seconds,"
# By the names that narwhals gives to dtypes, and pandas to objects.
_TEMPORAL_KINDS = {
    **dict.fromkeys(["date", "datetime", "period"], _DATES),
    **dict.fromkeys(["duration", "timedelta"], _DURATIONS),
    "time": _TIMES,
}


class FrameRows(Rows):
    def __init__(self, columns: list[Series], n_rows: int, names: tuple[str, ...] | None = None) -> None:
        self._columns, self.n_rows, self.n_columns, self.names = columns, n_rows, len(columns), names
        self._is_single = np.array([checked_real(column) is np.float32 for column in self._columns])
        self.real = np.float32 if self._is_single.all() else np.float64
        self._kept: dict[tuple[Real, int], list[Block]] = {}

    def rounding(self) -> Array:
        return rounding_of(self._is_single)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the kept blocks, which hold addresses in this process."""
        return (
            _of_native,
            ([column.to_native() for column in self._columns], self.n_rows, self.names),
            {"labels": self.labels},
        )

    @cached_property
    def _buffers(self) -> list[dict[int, Array]]:
        """For each column, those of its chunks that need no copy, by their first row."""
        return [_buffers_of(column) for column in self._columns]

    def blocks(self, real: Real, most_rows: int) -> Iterator[Block]:
        if (real, most_rows) in self._kept:
            yield from self._kept[real, most_rows]
            return
        kept: list[Block] | None = []
        starts = [np.array(list(buffers), np.int64) for buffers in self._buffers]
        start = 0
        while start < self.n_rows:
            views = [_rest_of_chunk(*pair, start) for pair in zip(self._buffers, starts, strict=True)]
            size = min(most_rows, self.n_rows - start, *[len(view) for view in views if view is not None])
            if n_copied := sum(view is None for view in views):
                size, kept = min(size, max(_SMALL_CHUNK, COPY_BYTES // (8 * n_copied))), None
            arrays = [
                numbers_of(column, slice(start, start + size), self.real) if view is None else view
                for column, view in zip(self._columns, views, strict=True)
            ]
            whole = next(VectorRows([array[:size] for array in arrays], self.real).blocks(real, size))
            block = whole._replace(start=start, stop=start + size)
            if kept is not None:
                kept.append(block)
            yield block
            start += size
        if kept is not None:
            self._kept[real, most_rows] = kept

    def take(self, indexes: Array) -> Rows:
        columns = [self._gathered(*pair, indexes) for pair in zip(self._columns, self._buffers, strict=True)]
        return ArrayRows(np.array(columns, self.real).T)

    def take_columns(self, columns: Array) -> Rows:
        return FrameRows([self._columns[column] for column in columns], self.n_rows)

    def _gathered(self, column: Series, buffers: dict[int, Array], indexes: Array) -> Array:
        is_one_buffer = len(buffers.get(0, ())) == self.n_rows
        return buffers[0][indexes] if is_one_buffer else numbers_of(column, indexes, self.real)

    def dense(self) -> Array:
        return self.take(np.arange(self.n_rows)).dense()


def _of_native(columns: list[Any], n_rows: int, names: tuple[str, ...] | None) -> FrameRows:
    return FrameRows([nw.from_native(column, series_only=True) for column in columns], n_rows, names)


def checked_real(column: Series) -> Real:
    if (real := real_of(column)) is None:
        kind, remedy = _temporal_kind(column) or (_kind_of(column), "convert it")
        raise ValueError(f"column {column.name!r} holds {kind}, not numbers; {remedy} or drop it")
    return real


def _temporal_kind(column: Series) -> tuple[str, str] | None:
    """What a column of dates, times or durations holds, and how to make numbers of it."""
    name = type(column.dtype).__name__
    if column.implementation.is_pandas_like() and column.dtype in (nw.String, nw.Object, nw.Unknown):
        name = nw.dependencies.get_pandas().api.types.infer_dtype(column.to_native())
    elif column.dtype == nw.Unknown:
        # Old releases of narwhals know no times of day.
        native = column.to_native()
        name = re.sub(r"\d.*", "", str(native.type if column.implementation.is_pyarrow() else native.dtype))
    return _TEMPORAL_KINDS.get(name.lower())


def _kind_of(column: Series) -> str:
    if holds_lists(column):
        return "lists"
    if column.dtype in (nw.String, nw.Object):
        return "text"
    kind = type(column.dtype).__name__
    return f"{getattr(column.to_native(), 'dtype', kind) if column.dtype == nw.Unknown else kind} values"


def _buffers_of(column: Series) -> dict[int, Array]:
    native = column.to_native()
    if column.implementation.is_pandas_like():
        dtype = native.dtype
        is_plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.isnative
        # Kernels read neither float16 nor long double.
        return {0: readable(native.to_numpy(), np.float64)} if is_plain and dtype.char not in "eg" else {}
    # Arrow packs booleans into bits, and NumPy has no 128-bit numbers.
    if column.dtype not in PLAIN_DTYPES:
        return {}
    is_polars = column.implementation.is_polars()
    buffers, start = {}, 0
    for chunk in native.get_chunks() if is_polars else native.chunks:
        n_nulls = chunk.null_count() if is_polars else chunk.null_count
        if n_nulls == 0 and len(chunk) >= min(_SMALL_CHUNK, len(native)):
            buffers[start] = chunk.to_numpy()
        start += len(chunk)
    return buffers


def _rest_of_chunk(buffers: Mapping[int, Array], starts: Array, row: int) -> Array | None:
    if not len(starts) or row < starts[0]:
        return None
    start = int(starts[starts.searchsorted(row, "right") - 1]) if len(starts) > 1 else int(starts[0])
    rest = buffers[start][row - start :]
    return rest if len(rest) else None
