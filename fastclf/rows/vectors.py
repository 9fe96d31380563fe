"""Rows whose columns are separate NumPy vectors, read where they lie."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastclf.rows.arrays import ArrayRows
from fastclf.rows.base import Array, Block, Real, Rows, readable, run_of


class VectorRows(Rows):
    """For a stream of short-lived frames, which would each cost `FrameRows` more to inspect than to score."""

    def __init__(self, vectors: Sequence[Array], real: Real) -> None:
        self._vectors = [readable(vector, real) for vector in vectors]
        self.n_rows, self.n_columns, self.real = len(vectors[0]), len(vectors), real

    def blocks(self, real: Real, most_rows: int) -> Iterator[Block]:
        for start in range(0, self.n_rows, most_rows):
            runs = [
                run_of(each[start:].ctypes.data, each.dtype, 1, (each.strides[0], 0), True, real, False)
                for each in self._vectors
            ]
            yield Block(start, min(start + most_rows, self.n_rows), np.array(runs, np.int64), self._vectors)

    def take(self, indexes: Array) -> Rows:
        return ArrayRows(np.array([vector[indexes] for vector in self._vectors], self.real).T)

    def dense(self) -> Array:
        return np.array(self._vectors, self.real).T
