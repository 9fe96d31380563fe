"""Functions on the rows of a CSR matrix, compiled for its dtypes and called by address.

Entries may be unsorted or repeated. One whose column is out of range makes its row NaN.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fastclf.kernels.reading import ADDRESS, COLUMN_INDEXES, ROW_STARTS, WIDTH, reader_address
from fastclf.machinery.compiling import call_address, inline
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import Area, record, scratch
from fastclf.machinery.simd import fma, lanes, load, store
from fastclf.machinery.target import VECTOR_BYTES, round_up
from fastclf.machinery.views import View, at, cells_of

# A source of CSR rows has more fields, for the addresses of the functions below that it needs.
PRODUCT, TRANSPOSED_PRODUCT, SQUARED_PRODUCT, POWERS, OUTER = range(6, 11)


class CsrTypes(NamedTuple):
    data: np.dtype[np.generic]
    indices: np.dtype[np.generic]


@cache
def converter(csr: CsrTypes, real: np.dtype[np.generic]) -> int:
    data, index = cells_of(csr.data), cells_of(csr.indices)

    def densify(strip: View, first: int, n_rows: int, target: View) -> None:
        values, starts, columns = data(strip[ADDRESS]), index(strip[ROW_STARTS]), index(strip[COLUMN_INDEXES])
        width = strip[WIDTH]
        for j in range(n_rows * width):
            target[j] = 0
        for i in range(n_rows):
            for entry in range(starts[first + i], starts[first + i + 1]):
                if 0 <= columns[entry] < width:
                    target[i, columns[entry]] += values[entry]
                else:
                    target[i, 0] = np.nan

    return reader_address(densify, real)


def by_column_width(n_logits: int) -> int:
    """The stride of weights or sums that are stored a column to a row, with the logits across."""
    return 1 if n_logits == 1 else round_up(n_logits, VECTOR_BYTES // 8)


@inline
def _dot(
    values: View, columns: View, start: int, stop: int, width: int, weights: View, squared: bool
) -> float:
    total = float(weights[0])
    for entry in range(start, stop):
        column, value = np.int64(columns[entry]), np.float64(values[entry])
        if np.uint64(column) >= np.uint64(width):
            return np.nan
        total += (value * value if squared else value) * weights[1 + column]
    return total


@cache
def product(csr: CsrTypes, squared: bool = False) -> int:
    data, index = cells_of(csr.data), cells_of(csr.indices)

    def multiply(strip: View, first: int, n_rows: int, weights: View, scores: View, per_class: View) -> None:
        """scores[k, i] = weights[0, k] + sum over j of x[i, j] weights[1 + j, k], with x^2 if `squared`."""
        values, starts, columns = data(strip[ADDRESS]), index(strip[ROW_STARTS]), index(strip[COLUMN_INDEXES])
        for i in range(n_rows):
            start, stop = starts[first + i], starts[first + i + 1]
            if weights.stride == 1:
                scores[0, i] = _dot(values, columns, start, stop, strip[WIDTH], weights, squared)
                continue
            # One test for the whole row keeps the loops below free of branches.
            highest = np.uint64(0)
            for entry in range(start, stop):
                highest = max(highest, np.uint64(np.int64(columns[entry])))
            if highest >= np.uint64(strip[WIDTH]):
                scores[0, i] = np.nan
            else:
                for k in range(0, weights.stride, lanes(weights)):
                    totals = load(weights, 0, k, 1)
                    for entry in range(start, stop):
                        value = np.float64(values[entry])
                        totals = fma(
                            load(weights, 1 + columns[entry], k, 1),
                            value * value if squared else value,
                            totals,
                        )
                    store(per_class, 0, k, totals)
                for k in range(scores.rows):
                    scores[k, i] = per_class[k]

    return reader_address(multiply, np.float64, np.float64, np.float64)


@cache
def transposed_product(csr: CsrTypes, squared: bool = False) -> int:
    data, index = cells_of(csr.data), cells_of(csr.indices)

    def add_rows(strip: View, first: int, n_rows: int, factors: View, sums: View, per_class: View) -> None:
        """sums[j, k] += sum over i of factors[k, i] x[i, j], or x[i, j]^2.

        The padding of `sums` gets junk.
        """
        values, starts, columns = data(strip[ADDRESS]), index(strip[ROW_STARTS]), index(strip[COLUMN_INDEXES])
        width = np.uint64(strip[WIDTH])
        for i in range(n_rows):
            for k in range(factors.rows):
                per_class[k] = factors[k, i]
            factor = factors[0, i]
            for entry in range(starts[first + i], starts[first + i + 1]):
                column, value = np.int64(columns[entry]), np.float64(values[entry])
                value = value * value if squared else value
                if np.uint64(column) >= width:
                    sums[0, 0] = np.nan
                elif sums.stride == 1:
                    sums[column] += factor * value
                else:
                    for k in range(0, sums.stride, lanes(sums)):
                        store(sums, column, k, fma(load(per_class, 0, k, 1), value, load(sums, column, k, 1)))

    return reader_address(add_rows, np.float64, np.float64, np.float64)


@record
class ColumnSums:
    source: View
    weights: View
    n_parts: int
    sums: View


@record
class ColumnSumAreas:
    per_class: Area


COLUMN_SUM_SCRATCH = scratch(np.float64, ColumnSumAreas(per_class=(1, 1)))


@Kernel
def add_column_sums(task: int, scratch: ColumnSumAreas, given: ColumnSums) -> None:
    """sums (parts, d, 1) += the transposed product of one part of the rows with their weights."""
    source, n_rows = given.source, given.weights.stride
    start, stop = task * n_rows // given.n_parts, (task + 1) * n_rows // given.n_parts
    weights, sums = at(given.weights, 0, start), at(given.sums, task * source[WIDTH], 0)
    call_address(source[TRANSPOSED_PRODUCT], source, start, stop - start, weights, sums, scratch.per_class)
