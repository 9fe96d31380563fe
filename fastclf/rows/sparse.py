"""Rows of a SciPy sparse matrix, which is never made dense as a whole."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels import csr, csr_curvature
from fastclf.kernels.csr_columns import EntrySearch, find_entries
from fastclf.kernels.reading import CONVERTER
from fastclf.machinery.parts import part_count
from fastclf.machinery.records import NO_SCRATCH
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
        return self._blocks(most_rows, {CONVERTER: csr.converter(self._types, np.dtype(real))})

    def blocks_as(self, segment: Segment, use: Use, real: Real, most_rows: int) -> Iterator[Block]:
        if type(segment) is not Csr:
            return self.blocks(real, most_rows)
        functions = {csr.PRODUCT: csr.product(self._types)}
        if use is not Use.PRODUCT:
            functions[csr.TRANSPOSED_PRODUCT] = csr.transposed_product(self._types)
        if use is Use.CURVATURE:
            functions[csr.SQUARED_PRODUCT] = csr.product(self._types, True)
            functions[csr.POWERS] = csr_curvature.powers(self._types)
            functions[csr.OUTER] = csr_curvature.outer(self._types)
        return self._blocks(most_rows, functions)

    def _blocks(self, most_rows: int, functions: dict[int, int]) -> Iterator[Block]:
        """`functions` has the address for each field of the source that needs one."""
        for start in range(0, self.n_rows, most_rows):
            addresses = [array.ctypes.data for array in (self._values, self._starts[start:], self._columns)]
            own = [functions.get(field, 0) for field in range(csr.PRODUCT, csr.OUTER + 1)]
            source = np.array(
                [[functions.get(CONVERTER, 0), False, self.n_columns, *addresses, *own]], np.int64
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
        return Spreads(mean, variance)

    @np.errstate(all="ignore")
    def observed_spreads(self, weights: Array) -> tuple[Array, Spreads]:
        entries = self._without_repeats().tocoo()
        is_hole, total = np.isnan(entries.data), weights.sum() if len(weights) else self.n_rows
        stored = weights[entries.row] if len(weights) else np.ones(entries.nnz)
        sums = partial(np.bincount, entries.col, minlength=self.n_columns)
        observed, of_zeros = total - sums(stored * is_hole), total - sums(stored)
        # In a full column only rounding is left, which a large mean would magnify.
        of_zeros *= of_zeros > 1e-12 * total
        stored, values = stored * ~is_hole, np.where(is_hole, 0, entries.data)
        mean, divisor = np.zeros(self.n_columns), np.where(observed > 0, observed, 1)
        # The second round makes the mean of a constant exact.
        for _ in range(2):
            mean += (sums(stored * (values - mean[entries.col])) - of_zeros * mean) / divisor
        squares = sums(stored * (values - mean[entries.col]) ** 2) + of_zeros * mean**2
        return observed, Spreads(mean, squares / divisor)

    def _without_repeats(self) -> Any:
        """A copy."""
        from scipy.sparse import csr_array

        matrix = csr_array(self.matrix, dtype=self.real, copy=True)
        matrix.check_format()
        matrix.sum_duplicates()
        return matrix

    def _column_sums(self, weights: Array, squared: bool, n_jobs: int | None) -> Array:
        row_work = self.segment.product_work(1, 8)
        n_parts = part_count(self.n_rows * row_work, 8 * self.n_columns, self.n_rows * row_work)
        sums, function = np.zeros((n_parts, self.n_columns, 1)), csr.transposed_product(self._types, squared)
        for start, stop, source, _ in self._blocks(
            CALL_WORK // row_work + 1, {csr.TRANSPOSED_PRODUCT: function}
        ):
            given = csr.ColumnSums(source=source, weights=weights[start:stop], n_parts=n_parts, sums=sums)
            csr.add_column_sums.run(
                csr.COLUMN_SUM_SCRATCH, given, n_tasks=n_parts, work=(stop - start) * row_work, n_jobs=n_jobs
            )
        return np.asarray(sums.sum(axis=0)[:, 0])

    def take_columns(self, columns: Array) -> Rows:
        from scipy.sparse import csr_array

        places = np.full(self.n_columns, -1, self._columns.dtype)
        places[columns] = np.arange(len(columns))
        found: Array = np.empty(self.n_entries + 1, places.dtype)
        starts = np.empty_like(self._starts)
        given = EntrySearch(
            row_starts=self._starts,
            columns=self._columns,
            is_wanted=places >= 0,
            found=found,
            found_starts=starts,
        )
        find_entries.run(NO_SCRATCH, given)
        found = found[: starts[-1]]
        entries = self._values.take(found), places.take(self._columns.take(found)), starts
        return SparseRows(csr_array(entries, (self.n_rows, len(columns))))

    def filled(self, fills: Array, marked: Array) -> Rows:
        """A copy in which NaN is its column's fill, followed by columns that mark those of the `marked`."""
        from scipy.sparse import csr_array, hstack

        if not (len(marked) or np.isnan(self._values).any()):
            return self
        matrix = self._without_repeats()
        is_hole = np.isnan(matrix.data)
        matrix.data[is_hole] = fills[matrix.indices[is_hole]]
        marks = csr_array((is_hole.astype(self.real), matrix.indices, matrix.indptr), matrix.shape)[:, marked]
        marks.eliminate_zeros()
        return SparseRows(hstack([matrix, marks], format="csr"))

    def take(self, indexes: Array) -> Rows:
        taken = self.matrix[indexes]
        if taken.nnz and not 0 <= taken.indices.min() <= taken.indices.max() < self.n_columns:
            raise ValueError("X is a damaged sparse matrix: a column index is out of range; build it again")
        return SparseRows(taken)

    def dense(self) -> Array:
        return np.asarray(self.matrix.astype(self.real).toarray())
