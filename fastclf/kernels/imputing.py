"""A converter that fills the holes of another source, and adds 0/1 columns that mark them."""

from functools import cache

import numpy as np

from fastclf.kernels.reading import convert, reader_address, table_at
from fastclf.machinery.views import View, at, cells_of

# After the usual three fields: the other source, the marked columns, and the address of the fills.
UNFILLED, MARKED, FILLS, N_FILLS = 3, 6, 9, 10


@cache
def filling_converter(real: np.dtype[np.generic]) -> int:
    doubles = cells_of(np.dtype(np.float64))

    def fill_cells(strip: View, first: int, n_rows: int, target: View) -> None:
        """The other source must be converted by columns."""
        convert(table_at(strip, UNFILLED), first, n_rows, target)
        marked, fills, n_columns = table_at(strip, MARKED), doubles(strip[FILLS]), strip[N_FILLS]
        for j in range(marked.stride):
            cells, marks = at(target, marked[j], 0), at(target, n_columns + j, 0)
            for i in range(n_rows):
                marks[i] = cells[i] != cells[i]
        for j in range(n_columns):
            cells, fill = at(target, j, 0), fills[j]
            for i in range(n_rows):
                cells[i] = cells[i] if cells[i] == cells[i] else fill

    return reader_address(fill_cells, real)
