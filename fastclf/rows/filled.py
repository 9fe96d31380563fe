"""Rows whose holes read as given numbers, followed by 0/1 columns that mark the holes of some columns."""

from collections.abc import Iterator

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels.imputing import filling_converter
from fastclf.rows.arrays import ArrayRows
from fastclf.rows.base import Block, Rows, by_columns, rounding_of, table_fields
from fastclf.rows.derived import copied_spans
from fastclf.rows.sparse import SparseRows
from fastclf.schema import Columns


class FilledRows(Rows):
    def __init__(self, rows: Rows, fills: Array, marked: Array) -> None:
        self._rows, self._fills, self._marked = rows, fills, marked
        self.n_rows, self.n_columns, self.real = rows.n_rows, rows.n_columns + len(marked), rows.real
        self.labels, self.names = rows.labels, rows.names

    def rounding(self) -> Array:
        return np.append(self._rows.rounding(), rounding_of(np.zeros(len(self._marked), bool)))

    def blocks(self, real: Real, most_rows: int) -> Iterator[Block]:
        for block in self._rows.blocks(real, most_rows):
            unfilled = by_columns(block.source, real)
            fields = (
                *table_fields(unfilled),
                *table_fields(self._marked),
                self._fills.ctypes.data,
                len(self._fills),
            )
            source = np.array([[filling_converter(np.dtype(real)), True, self.n_columns, *fields]], np.int64)
            yield block._replace(source=source, owner=(self, block, unfilled))

    def take(self, indexes: Array) -> Rows:
        cells = self._rows.take(indexes).dense()
        is_hole = np.isnan(cells)
        return ArrayRows(
            np.hstack([np.where(is_hole, self._fills, cells), is_hole[:, self._marked]], dtype=self.real)
        )

    def take_columns(self, columns: Array) -> Rows:
        spans = copied_spans(self.n_rows, self.n_columns)
        return ArrayRows(np.concatenate([self.take(span).dense().take(columns, axis=1) for span in spans]))

    def dense(self) -> Array:
        return self.take(np.arange(self.n_rows)).dense()


def filled(rows: Rows, columns: Columns) -> Rows:
    """`rows` has the numeric columns."""
    if not columns.fills:
        return rows
    fills, marked = np.array(columns.fills), np.array(columns.marked, np.int64)
    return rows.filled(fills, marked) if isinstance(rows, SparseRows) else FilledRows(rows, fills, marked)
