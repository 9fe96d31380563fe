"""Rows whose columns are separate NumPy vectors, read where they lie."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels.reading import ADDRESS, ROW_STEP
from fastclf.rows.arrays import ArrayRows
from fastclf.rows.base import Block, Rows, Strip, readable, rounding_of


class VectorRows(Rows):
    def __init__(self, vectors: Sequence[Array], real: Real) -> None:
        self._vectors = [readable(vector, real) for vector in vectors]
        self.n_rows, self.n_columns, self.real = len(vectors[0]), len(vectors), real
        self._sources: dict[Real, Array] = {}

    def rounding(self) -> Array:
        return rounding_of([vector.dtype == np.float32 for vector in self._vectors])

    def blocks(self, real: Real, most_rows: int) -> Iterator[Block]:
        if real not in self._sources:
            self._sources[real] = _source_of(self._vectors, real)
        for start in range(0, self.n_rows, most_rows):
            source = self._sources[real].copy()
            source[:, ADDRESS] += start * source[:, ROW_STEP]
            yield Block(start, min(start + most_rows, self.n_rows), source, self._vectors)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the sources, which hold addresses in this process."""
        return type(self), (self._vectors, self.real), {"names": self.names, "labels": self.labels}

    def take(self, indexes: Array) -> Rows:
        return ArrayRows(np.array([vector[indexes] for vector in self._vectors], self.real).T)

    def take_columns(self, columns: Array) -> Rows:
        return VectorRows([self._vectors[column] for column in columns], self.real)

    def dense(self) -> Array:
        return np.array(self._vectors, self.real).T


def _source_of(columns: Sequence[Array], real: Real) -> Array:
    """Columns that lie at even steps, as those of one pandas block do, become one strip."""
    strips: list[Strip] = []
    for column in columns:
        address, row_step = column.ctypes.data, column.strides[0]
        if strips and strips[-1].dtype == column.dtype and strips[-1].row_step == row_step:
            dtype, width, start, _, column_step = strips[-1]
            if width == 1 or address == start + width * column_step:
                strips[-1] = Strip(dtype, width + 1, start, row_step, (address - start) // width)
                continue
        strips.append(Strip(column.dtype, 1, address, row_step, 0))
    first, is_alone = strips[0], len(strips) == 1
    is_row_major = is_alone and first.width > 1 and abs(first.column_step) < abs(first.row_step)
    return np.array([strip.fields(not is_row_major, real, is_alone) for strip in strips], np.int64)
