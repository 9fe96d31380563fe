"""Training data whose rows are multiplied by a matrix as they are read, a block at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.blas import serial_blas
from fastclf.rows.arrays import ArrayRows, source_of
from fastclf.rows.base import COPY_BYTES, Block, Rows
from fastclf.rows.labelled import Batch, Dataset

Data = TypeVar("Data", Batch, Dataset)


def rotated(data: Data, matrix: Array) -> Data:
    """The rows `matrix` x, in float64, where `matrix` is square and mostly the identity."""
    return data.changed(partial(rotated_batch, matrix), data.columns, np.float64)


def rotated_batch(matrix: Array, batch: Batch) -> Batch:
    return replace(batch, rows=_RotatedRows(batch.rows, matrix))


def changed_columns(matrix: Array) -> Array:
    """A mask of the rows of `matrix` that are not the identity's."""
    return np.asarray((matrix.diagonal() != 1) | (np.count_nonzero(matrix, axis=1) != 1))


class _RotatedRows(Rows):
    def __init__(self, rows: Rows, matrix: Array) -> None:
        self._rows, self._is_changed = rows, changed_columns(matrix)
        self._lines = matrix[self._is_changed]
        self.n_rows, self.n_columns, self.names, self.real = (
            rows.n_rows,
            rows.n_columns,
            rows.names,
            np.float64,
        )

    def blocks(self, real: Real, most_rows: int) -> Iterator[Block]:
        step = min(most_rows, COPY_BYTES // (8 * self.n_columns) + 1)
        for start in range(0, self.n_rows, step):
            part = self.take(np.arange(start, min(start + step, self.n_rows))).dense()
            yield Block(start, start + len(part), source_of(part, real), part)

    def take(self, indexes: Array) -> Rows:
        part = self._rows.take(indexes).dense().astype(np.float64, copy=False)
        with serial_blas:
            part[:, self._is_changed] = part @ self._lines.T
        return ArrayRows(part)

    def take_columns(self, columns: Array) -> Rows:
        return ArrayRows(self.dense()[:, columns])

    def dense(self) -> Array:
        return self.take(np.arange(self.n_rows)).dense()
