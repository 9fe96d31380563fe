"""Functions on the rows of a CSR matrix, compiled for its dtypes and called by address.

Entries may be unsorted or repeated. One whose column is out of range makes its row NaN.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels.reading import (
    ADDRESS,
    COLUMN_INDEXES,
    CONVERTER,
    ROW_STARTS,
    WIDTH,
    call_address,
    cells_of,
    reader_address,
)
from fastclf.machinery.compiling import inline
from fastclf.machinery.launch import Kernel
from fastclf.machinery.simd import fma, lanes, load, store
from fastclf.machinery.target import VECTOR_BYTES, round_up
from fastclf.machinery.views import View, at


class CsrTypes(NamedTuple):
    data: np.dtype[Any]
    indices: np.dtype[Any]


@cache
def sparse_converter(csr: CsrTypes, real: type[Any]) -> int:
    data, index = cells_of(csr.data), cells_of(csr.indices)

    def densify(run: View, first: int, n_rows: int, target: View) -> None:
        values, starts, columns = data(run[ADDRESS]), index(run[ROW_STARTS]), index(run[COLUMN_INDEXES])
        width = run[WIDTH]
        for j in range(n_rows * width):
            target[j] = 0
        for i in range(n_rows):
            for entry in range(starts[first + i], starts[first + i + 1]):
                if 0 <= columns[entry] < width:
                    target[i, columns[entry]] += values[entry]
                else:
                    target[i, 0] = np.nan

    return reader_address(densify, real)


def by_column_width(n_lines: int) -> int:
    """The stride of weights or sums that are stored a column to a line, with the classes across."""
    return 1 if n_lines == 1 else round_up(n_lines, VECTOR_BYTES // 8)


@inline
def _dot(
    values: View, columns: View, start: int, stop: int, width: int, weights: View, squared: bool
) -> float:
    total = weights[0]
    for entry in range(start, stop):
        column, value = np.int64(columns[entry]), np.float64(values[entry])
        if np.uint64(column) >= np.uint64(width):
            return np.nan
        total += (value * value if squared else value) * weights[1 + column]
    return total  # type: ignore[no-any-return]


@cache
def sparse_product(csr: CsrTypes, squared: bool = False) -> int:
    data, index = cells_of(csr.data), cells_of(csr.indices)

    def multiply(run: View, first: int, n_rows: int, weights: View, scores: View, spare: View) -> None:
        """scores[k, i] = weights[0, k] + sum over j of x[i, j] weights[1 + j, k], with x^2 if `squared`."""
        values, starts, columns = data(run[ADDRESS]), index(run[ROW_STARTS]), index(run[COLUMN_INDEXES])
        for i in range(n_rows):
            start, stop = starts[first + i], starts[first + i + 1]
            if weights.stride == 1:
                scores[0, i] = _dot(values, columns, start, stop, run[WIDTH], weights, squared)
                continue
            # One test for the whole row keeps the loops below free of branches.
            highest = np.uint64(0)
            for entry in range(start, stop):
                highest = max(highest, np.uint64(np.int64(columns[entry])))
            if highest >= np.uint64(run[WIDTH]):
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
                    store(spare, 0, k, totals)
                for k in range(scores.rows):
                    scores[k, i] = spare[k]

    return reader_address(multiply, np.float64, np.float64, np.float64)


@cache
def sparse_sums(csr: CsrTypes, squared: bool = False) -> int:
    data, index = cells_of(csr.data), cells_of(csr.indices)

    def add_rows(run: View, first: int, n_rows: int, factors: View, sums: View, spare: View) -> None:
        """sums[j, k] += sum over i of factors[k, i] x[i, j], or x[i, j]^2.

        The padding of `sums` gets junk.
        """
        values, starts, columns = data(run[ADDRESS]), index(run[ROW_STARTS]), index(run[COLUMN_INDEXES])
        width = np.uint64(run[WIDTH])
        for i in range(n_rows):
            for k in range(factors.rows):
                spare[k] = factors[k, i]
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
                        store(sums, column, k, fma(load(spare, 0, k, 1), value, load(sums, column, k, 1)))

    return reader_address(add_rows, np.float64, np.float64, np.float64)


@Kernel
def add_column_sums(
    task: int, scratch: tuple[View], source: View, weights: View, n_parts: int, sums: View
) -> None:
    """sums (parts, d, 1) += one part's weighted rows. The source's converter must be `sparse_sums`."""
    start, stop = task * weights.stride // n_parts, (task + 1) * weights.stride // n_parts
    own = at(sums, task * source[WIDTH], 0)
    call_address(source[CONVERTER], source, start, stop - start, at(weights, 0, start), own, scratch[0])
