"""From the cells that are read from files to the features of a model."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from fastclf.arrays import Array, Real
from fastclf.errors import shown
from fastclf.schema import Columns
from fastclf.tables import Chunk, Selection, Table

# One-hot columns and many classes make a row far wider than it is in its file.
MOST_CELLS = 1 << 23

Advance = Callable[[float], None]
"""Is told how many more of the files' bytes have been read."""


def real_of(table: Table, columns: Columns) -> Real:
    """One dtype for all rows: float32 only if every feature is, in every file."""
    return np.float32 if not columns.levels and table.is_single(columns.numeric_names) else np.float64


def selection_of(
    columns: Columns, numbers: Sequence[str] = (), text: Sequence[str] = (), kept: Sequence[str] = ()
) -> Selection:
    """The model's columns, and then these others."""
    text = list(dict.fromkeys([*columns.levels, *text]))
    return Selection([*columns.numeric_names, *numbers], text, kept, columns.allows_holes)


def coded(chunk: Chunk, name: str, known: Sequence[object], problem: str) -> tuple[Chunk, Array]:
    """Each cell's position in `known`. A row that has none is flagged with the `problem`."""
    # narwhals takes a while to import, and columns of numbers do not need it.
    import narwhals as nw

    from fastclf.rows.levels import UNKNOWN, codes_of

    codes = codes_of(nw.from_native(chunk.text[name], series_only=True), known)
    is_unknown = pl.Series(codes == UNKNOWN)
    return chunk.flagging(is_unknown, chunk.text[name], lambda cell: f"holds {shown(cell)}, {problem}"), codes


def vectors_of(chunk: Chunk, columns: Columns) -> tuple[Chunk, list[Array]]:
    """Each of the model's columns as numbers or codes, with the rows of unknown levels flagged."""
    numbers, vectors = chunk.numbers.iter_columns(), []
    for name in columns.names or ():
        if name in columns.levels:
            problem = "a level not seen in training; recode it or remove the row"
            chunk, codes = coded(chunk, name, columns.levels[name], problem)
        vectors.append(codes if name in columns.levels else next(numbers).to_numpy())
    return chunk, vectors
