"""From the cells that are read from files to the features of a model."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from fastclf.arrays import Array, Real
from fastclf.errors import shown
from fastclf.rows.base import Rows
from fastclf.rows.coded import MatchedRows, no_numbers
from fastclf.rows.codes import Codes
from fastclf.rows.dictionary import Dictionary
from fastclf.rows.filled import filled
from fastclf.rows.vectors import VectorRows
from fastclf.schema import Columns
from fastclf.spelling import Spellings
from fastclf.tables import Chunk, Selection, Table
from fastclf.tables.chunk import TEXT_TYPES, Cells

# Many classes make a row far wider than it is in its file.
MOST_CELLS = 1 << 23

Advance = Callable[[float], None]
"""Is told how many more of the files' bytes have been read."""


def real_of(table: Table, columns: Columns) -> Real:
    """One dtype for all rows: float32 only if every numeric feature is, in every file."""
    return np.float32 if columns.numeric and table.is_single(columns.numeric_names) else np.float64


def selection_of(
    columns: Columns, numbers: Sequence[str] = (), text: Sequence[str] = (), kept: Sequence[str] = ()
) -> Selection:
    """The model's columns, and then these others."""
    return Selection(
        [*columns.numeric_names, *numbers], text, kept, columns.categorical_names, columns.allows_holes
    )


def categories_of(table: Table, chunk: Chunk) -> list[Dictionary]:
    dictionaries = _dictionaries_of(chunk.categories)
    for dictionary, (name, cells) in zip(dictionaries, chunk.categories.items(), strict=True):
        # Only the file's type says whether text is declared to be categories, and not the form that it came
        # in.
        dictionary.is_plain_text = not isinstance(cells, pl.Series) or cells.dtype in TEXT_TYPES
        dictionary.is_untyped = table.is_untyped(chunk.source, name)
    return dictionaries


def _dictionaries_of(columns: Mapping[str, Cells]) -> list[Dictionary]:
    if not columns:
        return []
    # narwhals takes a while to import, and columns of numbers do not need it.
    import narwhals as nw

    from fastclf.rows.encoding import dictionaries_of

    return dictionaries_of([nw.from_native(cells, series_only=True) for cells in columns.values()], None)


def labels_among(chunk: Chunk, name: str, known: Spellings, problem: str) -> tuple[Chunk, Array]:
    """Each cell's position in `known`. A row that has none is flagged with the `problem`."""
    (dictionary,) = _dictionaries_of({name: chunk.text[name]})
    positions = dictionary.codes_among(known).levels()
    return chunk.flagging(
        pl.Series(positions < 0), chunk.text[name], lambda cell: f"holds {shown(cell)}, {problem}"
    ), positions


def rows_of(
    numbers: Sequence[Array], codes: Sequence[Codes], columns: Columns, real: Real, unseen: dict[int, int]
) -> Rows:
    if not columns.levels:
        rows = VectorRows(numbers, real)
        rows.names = columns.names
        return filled(rows, columns)
    numeric = filled(VectorRows(numbers, real), columns) if numbers else no_numbers(len(codes[0].indexes))
    return MatchedRows(numeric, codes, columns, unseen)
