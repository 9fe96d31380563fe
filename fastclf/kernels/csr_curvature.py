"""The curvature of CSR rows, from their entries alone. As in `csr`, these are called by address."""

from functools import cache

import numpy as np

from fastclf.kernels.csr import CsrTypes
from fastclf.kernels.reading import ADDRESS, COLUMN_INDEXES, ROW_STARTS, WIDTH, reader_address
from fastclf.machinery.compiling import inline
from fastclf.machinery.views import View, as_integers, at, cells_of

N_POWERS = 4


@cache
def powers(csr: CsrTypes) -> int:
    data, index = cells_of(csr.data), cells_of(csr.indices)

    def add_powers(
        strip: View, first: int, n_rows: int, factors: View, sums: View, centre: View, per_class: View
    ) -> None:
        """sums[j] += (1, z, z^2, |z|^3) factors[:, i], over entries alone, with z = x[i, j] - centre[j]."""
        values, starts, columns = data(strip[ADDRESS]), index(strip[ROW_STARTS]), index(strip[COLUMN_INDEXES])
        n_logits = factors.rows
        for i in range(n_rows):
            for k in range(n_logits):
                per_class[k] = factors[k, i]
            for entry in range(starts[first + i], starts[first + i + 1]):
                column = np.int64(columns[entry])
                if np.uint64(column) < np.uint64(strip[WIDTH]):
                    z, own = np.float64(values[entry]) - centre[column], at(sums, int(column), 0)
                    for k in range(n_logits):
                        own[k] += per_class[k]
                        own[n_logits + k] += per_class[k] * z
                        own[2 * n_logits + k] += per_class[k] * (z * z)
                        own[3 * n_logits + k] += per_class[k] * (z * z * abs(z))

    return reader_address(add_powers, np.float64, np.float64, np.float64, np.float64)


@inline
def add_sparse_outer(matrix: View, factors: View, size: int, places: View, cells: View, count: int) -> None:
    """matrix += v v', on and above the diagonal, where v is `cells` at `places`, times each factor."""
    for k in range(factors.stride):
        for other in range(k, factors.stride):
            block, factor = at(matrix, k * size, other * size), factors[k] * factors[other]
            for a in range(count if factor else 0):
                row, scaled = at(block, places[a], 0), factor * cells[a]
                for b in range(a if other == k else 0, count):
                    row[places[b]] += scaled * cells[b]


@cache
def outer(csr: CsrTypes) -> int:
    data, index = cells_of(csr.data), cells_of(csr.indices)

    def add_outer(
        strip: View, i: int, size: int, factors: View, places: View, listed: View, matrix: View
    ) -> None:
        """As `SegmentKernels.add_outer`. `listed` has two rows of `size`, for the entries in order."""
        values, starts, columns = data(strip[ADDRESS]), index(strip[ROW_STARTS]), index(strip[COLUMN_INDEXES])
        cells, found, count = listed, as_integers(at(listed, 1, 0)), 1
        cells[0], found[0] = 1.0, 0
        for entry in range(starts[i], starts[i + 1]):
            column = np.int64(columns[entry])
            if np.uint64(column) >= np.uint64(strip[WIDTH]):
                continue
            place, slot = places[column] if places.stride else 1 + column, count
            while place and found[slot - 1] >= place:
                slot -= 1
            if slot < count and found[slot] == place:
                cells[slot] += values[entry]
            elif place:
                for later in range(count, slot, -1):
                    cells[later], found[later] = cells[later - 1], found[later - 1]
                cells[slot], found[slot], count = values[entry], place, count + 1
        add_sparse_outer(matrix, factors, size, found, cells, count)

    return reader_address(add_outer, np.float64, np.int64, np.float64, np.float64)
