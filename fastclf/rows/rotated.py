"""Training data whose rows are multiplied by a matrix as they are read, a block at a time."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.rows.base import rounding_of
from fastclf.rows.derived import DerivedRows
from fastclf.rows.labelled import Batch, Dataset

Data = TypeVar("Data", Batch, Dataset)


def rotated(data: Data, matrix: Array) -> Data:
    """The rows `matrix` x, in float64, where `matrix` is square and mostly the identity."""
    return data.changed(partial(rotated_batch, matrix), data.columns, np.float64)


def rotated_batch(matrix: Array, batch: Batch) -> Batch:
    is_changed = changed_columns(matrix)
    rotate = partial(_rotate, is_changed, matrix[is_changed])
    return replace(batch, rows=DerivedRows(batch.rows, rotate, rounding_of(np.zeros(len(matrix), bool))))


def changed_columns(matrix: Array) -> Array:
    """A mask of the rows of `matrix` that are not the identity's."""
    return np.asarray((matrix.diagonal() != 1) | (np.count_nonzero(matrix, axis=1) != 1))


def _rotate(is_changed: Array, lines: Array, cells: Array) -> None:
    with serial_blas:
        cells[:, is_changed] = cells @ lines.T
