"""Rows of a NumPy array of any numeric dtype and layout."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.rows.base import COPY_BYTES, KERNEL_DTYPES, Block, Rows, Strip, holds_numbers, readable


class ArrayRows(Rows):
    def __init__(self, array: Array) -> None:
        self.array = array
        self.n_rows, self.n_columns = array.shape
        self.real = np.float32 if array.dtype.char == "f" else np.float64
        self._is_readable = type(array) is np.ndarray and array.dtype in KERNEL_DTYPES

    def blocks(self, real: Real, most_rows: int) -> Iterator[Block]:
        if self._is_readable and 0 < self.n_rows <= most_rows:
            return iter([Block(0, self.n_rows, source_of(self.array, real), self.array)])
        return self._in_parts(real, most_rows)

    def _in_parts(self, real: Real, most_rows: int) -> Iterator[Block]:
        is_masked = type(self.array) is not np.ndarray
        if is_masked or not (self._is_readable or self.array.dtype == bool):
            most_rows = min(most_rows, max(1, COPY_BYTES // (8 * self.n_columns)))
        for start in range(0, self.n_rows, most_rows):
            part = self.array[start : start + most_rows]
            part = ArrayRows(part).dense() if is_masked else readable(part, self.real)
            yield Block(start, start + len(part), source_of(part, real), part)

    def free_array(self) -> Array | None:
        return self.array

    def take(self, indexes: Array) -> Rows:
        return ArrayRows(self.array[indexes])

    def take_columns(self, columns: Array) -> Rows:
        is_by_rows = self.array.flags.c_contiguous
        return ArrayRows(self.array.take(columns, axis=1) if is_by_rows else self.array[:, columns])

    def dense(self) -> Array:
        return np.ma.filled(self.array.astype(self.real, copy=False), np.nan)


def source_of(array: Array, real: Real) -> Array:
    n_rows, width = array.shape
    row_step, column_step = array.strides
    by_columns = n_rows > 1 and (width == 1 or abs(row_step) < abs(column_step))
    strip = Strip(array.dtype, width, array.ctypes.data, row_step, column_step)
    return np.array([strip.fields(by_columns, real, is_alone=True)], np.int64)


def array_rows(X: Any, positions: Sequence[int] | None = None) -> ArrayRows:
    """`positions` are those that the columns have in the user's array."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in KERNEL_DTYPES:
        return ArrayRows(X)
    X = as_matrix(X)
    if not holds_numbers(X.dtype):
        _check_numbers(X, positions or range(X.shape[1]))
    return ArrayRows(X)


def as_matrix(X: Any) -> Array:
    if (torch := sys.modules.get("torch")) and isinstance(X, torch.Tensor) and X.dtype == torch.bfloat16:
        # PyTorch cannot hand these to NumPy.
        X = X.double()
    array: Array = X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported; pass the real and imaginary parts as separate columns")
    if array.ndim != 2:
        raise ValueError(
            f"Expected a 2D array of rows by columns, got a {array.ndim}D array of shape {array.shape}. "
            "Reshape "
            "your data with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row"
        )
    return array


def _check_numbers(X: Array, positions: Sequence[int]) -> None:
    """An array of objects is read as numbers, with None for a missing cell."""
    if X.dtype.kind != "O":
        kind = "strings" if X.dtype.kind in "SUT" else X.dtype
        raise ValueError(f"X holds {kind}, not numbers; pass a table, or convert its columns first")
    for cells, position in zip(X.T, positions, strict=True):
        try:
            cells.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"column {position} is not numeric ({error}); "
                "convert it, drop it, or fit with it in categorical_features"
            ) from None
