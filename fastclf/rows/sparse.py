"""Rows of a SciPy sparse matrix, which is never made dense as a whole."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels import csr
from fastclf.machinery.parts import part_count
from fastclf.machinery.threads import CALL_WORK
from fastclf.rows.base import Block, Rows, Spreads, readable
from fastclf.rows.segments import Csr, Segment, Use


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
        self._types = csr.CsrTypes(self._values.dtype, starts.dtype)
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

    @property
    def segment(self) -> Segment:
        return Csr(self.n_columns, self.n_rows, self.n_entries)

    def blocks(self, real: Real, most_rows: int) -> Iterator[Block]:
        return self._blocks(most_rows, converter=csr.converter(self._types, np.dtype(real)))

    def blocks_as(self, segment: Segment, use: Use, real: Real, most_rows: int) -> Iterator[Block]:
        if type(segment) is not Csr:
            return self.blocks(real, most_rows)
        functions = {"product": csr.product(self._types)}
        if use is not Use.PRODUCT:
            functions["transposed"] = csr.transposed_product(self._types)
        if use is Use.GRAM:
            functions |= {
                "converter": csr.converter(self._types, np.dtype(real)),
                "squared": csr.product(self._types, True),
            }
        return self._blocks(most_rows, **functions)

    def _blocks(
        self, most_rows: int, converter: int = 0, product: int = 0, transposed: int = 0, squared: int = 0
    ) -> Iterator[Block]:
        for start in range(0, self.n_rows, most_rows):
            addresses = [array.ctypes.data for array in (self._values, self._starts[start:], self._columns)]
            source = np.array(
                [[converter, False, self.n_columns, *addresses, product, transposed, squared]], np.int64
            )
            yield Block(start, min(start + most_rows, self.n_rows), source, self)

    @np.errstate(all="ignore")
    def quick_spreads(self, weights: Array, n_jobs: int | None) -> Spreads | None:
        if type(self.segment.cheapest()) is not Csr:
            return None
        shares = weights / (weights.sum() or 1) if len(weights) else np.full(self.n_rows, 1 / self.n_rows)
        mean, square = (self._column_sums(shares, squared, n_jobs) for squared in (False, True))
        # These sums cancel where a column is full and nearly constant, and repeated entries make the squares
        # too small. The variance only sizes steps, so a floor is enough.
        variance = np.maximum(square - mean * mean, 1e-14 * square)
        variance = np.where(square < mean * mean * (1 - 1e-9), square, variance)
        return Spreads(mean, variance, self._ordinary_square())

    def _column_sums(self, weights: Array, squared: bool, n_jobs: int | None) -> Array:
        row_work = self.segment.product_work(1, 8)
        n_parts = part_count(self.n_rows * row_work, 8 * self.n_columns, self.n_rows * row_work)
        sums, function = np.zeros((n_parts, self.n_columns, 1)), csr.transposed_product(self._types, squared)
        for start, stop, source, _ in self._blocks(CALL_WORK // row_work + 1, transposed=function):
            given = csr.ColumnSums(source=source, weights=weights[start:stop], n_parts=n_parts, sums=sums)
            csr.add_column_sums.run(
                csr.COLUMN_SUM_SCRATCH, given, n_tasks=n_parts, work=(stop - start) * row_work, n_jobs=n_jobs
            )
        return np.asarray(sums.sum(axis=0)[:, 0])

    def _ordinary_square(self) -> Array:
        """Each column's mean square in the first or the last rows, whichever has no far cell.

        A rare column's one small entry would pass for its scale, so it takes several.
        """
        n_rows, squares = self.n_rows // 32 + 1, []
        for start in (0, self.n_rows - n_rows):
            entries = slice(*self._starts[[start, start + n_rows]])
            columns, values = self._columns[entries], self._values[entries].astype(np.float64)
            is_valid = (columns >= 0) & (columns < self.n_columns)
            total, count = (
                np.bincount(columns[is_valid], each, self.n_columns) for each in (values[is_valid] ** 2, None)
            )
            squares.append(np.where(count >= 3, total / n_rows, np.inf))
        return np.asarray(np.minimum(*squares))

    def take(self, indexes: Array) -> Rows:
        taken = self.matrix[indexes]
        if taken.nnz and not 0 <= taken.indices.min() <= taken.indices.max() < self.n_columns:
            raise ValueError("X is a damaged sparse matrix: a column index is out of range; build it again")
        return SparseRows(taken)

    def dense(self) -> Array:
        return np.asarray(self.matrix.astype(self.real).toarray())
