"""Functions on the rows of a CSR matrix, compiled for its dtypes and called by address.

Entries may be unsorted or repeated. One whose column is out of range makes its row NaN.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels.reading import ADDRESS, COLUMN_INDEXES, ROW_STARTS, WIDTH, cells_of, reader_address
from fastclf.kernels.views import View


class CsrTypes(NamedTuple):
    data: np.dtype[Any]
    index: np.dtype[Any]


@cache
def sparse_converter(csr: CsrTypes, real: type[Any]) -> int:
    data, index = cells_of(csr.data), cells_of(csr.index)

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


@cache
def sparse_product(csr: CsrTypes) -> int:
    data, index = cells_of(csr.data), cells_of(csr.index)

    def multiply(run: View, first: int, n_rows: int, weights: View, scores: View) -> None:
        """scores[k, i] = weights[0, k] + sum over j of x[i, j] weights[1 + j, k]"""
        values, starts, columns = data(run[ADDRESS]), index(run[ROW_STARTS]), index(run[COLUMN_INDEXES])
        width = np.uint64(run[WIDTH])
        for i in range(n_rows):
            for k in range(weights.stride):
                total = weights[k]
                for entry in range(starts[first + i], starts[first + i + 1]):
                    if np.uint64(np.int64(columns[entry])) >= width:
                        total = np.nan
                        break
                    total += values[entry] * weights[1 + columns[entry], k]
                scores[k, i] = total

    return reader_address(multiply, np.float64, np.float64)
