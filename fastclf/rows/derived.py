"""Rows whose cells are changed as they are read, a block at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.rows.arrays import ArrayRows, source_of
from fastclf.rows.base import COPY_BYTES, Block, Rows


def copied_spans(n_rows: int, n_columns: int, most_rows: int | None = None) -> Iterator[Array]:
    """The indexes of all rows in order, in pieces that are small enough to copy as float64."""
    step = min(most_rows or n_rows, COPY_BYTES // (8 * n_columns)) or 1
    return (np.arange(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def copied_cells(rows: Rows, indexes: Array) -> Array:
    return rows.take(indexes).dense().astype(np.float64, copy=False)


class DerivedRows(Rows):
    """`change` is given a float64 copy of some rows, and alters it in place."""

    def __init__(self, rows: Rows, change: Callable[[Array], None], rounding: Array) -> None:
        self._rows, self._change, self._rounding = rows, change, rounding
        self.n_rows, self.n_columns = rows.n_rows, rows.n_columns
        self.names, self.real = rows.names, np.float64

    def rounding(self) -> Array:
        return self._rounding

    def blocks(self, real: Real, most_rows: int) -> Iterator[Block]:
        for span in copied_spans(self.n_rows, self.n_columns, most_rows):
            part, start = self.take(span).dense(), int(span[0])
            yield Block(start, start + len(part), source_of(part, real), part)

    def take(self, indexes: Array) -> Rows:
        part = copied_cells(self._rows, indexes)
        self._change(part)
        return ArrayRows(part)

    def take_columns(self, columns: Array) -> Rows:
        return ArrayRows(self.dense()[:, columns])

    def dense(self) -> Array:
        return self.take(np.arange(self.n_rows)).dense()
