"""Rows of a SciPy sparse matrix, which is never made dense as a whole."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastclf.kernels.sparse import CsrTypes, by_column_width, sparse_converter
from fastclf.machinery.threads import CELL_WORK
from fastclf.rows.base import Array, Block, Real, Rows, readable


class SparseRows(Rows):
    def __init__(self, matrix: Any) -> None:
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
            raise ValueError(
                f"X is a {matrix.ndim}D sparse array of {matrix.dtype}; pass rows of real numbers"
            )
        if matrix.format in ("csc", "bsr"):
            # SciPy's conversion trusts the indexes.
            matrix.check_format()
        self.matrix = matrix = matrix.tocsr()
        self.n_rows, self.n_columns = matrix.shape
        self.real = np.float32 if matrix.dtype.char == "f" else np.float64
        self._values = np.ascontiguousarray(readable(matrix.data, self.real))
        self._columns = np.ascontiguousarray(matrix.indices)
        self._starts = starts = np.ascontiguousarray(matrix.indptr, self._columns.dtype)
        self.types = CsrTypes(self._values.dtype, starts.dtype)
        in_range = len(starts) == self.n_rows + 1 and starts[0] >= 0
        if (
            not in_range
            or starts[-1] > min(len(self._values), len(self._columns))
            or (starts[1:] < starts[:-1]).any()
        ):
            raise ValueError(
                "X is a damaged sparse matrix: its indptr does not fit its entries; build it again"
            )
        self.n_entries = int(starts[-1])

    def blocks(self, real: Real, most_rows: int) -> Iterator[Block]:
        return self.blocks_through(lambda types: sparse_converter(types, real), most_rows)

    def blocks_through(self, function: Callable[[CsrTypes], int], most_rows: int) -> Iterator[Block]:
        """As `blocks`, with another function of `fastclf.kernels.sparse` in the converter's place."""
        for start in range(0, self.n_rows, most_rows):
            addresses = [array.ctypes.data for array in (self._values, self._starts[start:], self._columns)]
            source = np.array([[function(self.types), False, self.n_columns, *addresses]], np.int64)
            yield Block(start, min(start + most_rows, self.n_rows), source, self)

    def row_work(self, n_lines: int) -> int:
        return sparse_row_work(self.n_entries // max(1, self.n_rows), n_lines)

    def take(self, indexes: Array) -> Rows:
        taken = self.matrix[indexes]
        if taken.nnz and not 0 <= taken.indices.min() <= taken.indices.max() < self.n_columns:
            raise ValueError("X is a damaged sparse matrix: a column index is out of range; build it again")
        return SparseRows(taken)

    def dense(self) -> Array:
        return np.asarray(self.matrix.astype(self.real).toarray())


def sparse_row_work(n_entries: int, n_lines: int) -> int:
    """The cost in flops of multiplying a row of that many entries by `n_lines` vectors."""
    return (n_entries + 4) * (4 * CELL_WORK + 8 * n_lines)


def by_columns(weights: Array, centre: Array) -> Array:
    """Linear weights (lines, 1 + d) on centred rows, as `sparse_product` takes them for uncentred ones."""
    turned = np.zeros((weights.shape[1], by_column_width(len(weights))))
    turned[:, : len(weights)] = weights.T
    turned[0, : len(weights)] -= np.einsum("kj,j->k", weights[:, 1:], centre)
    return turned
