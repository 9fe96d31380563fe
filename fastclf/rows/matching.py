"""Picking a model's columns out of a table by name, or finding which columns a new table has."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from fastclf.arrays import Array
from fastclf.errors import listed
from fastclf.rows.base import Rows, is_numpy_like
from fastclf.rows.coded import matched, no_numbers
from fastclf.rows.declaring import Named, check_count, declared
from fastclf.rows.encoding import dictionaries_of, is_categorical
from fastclf.rows.filled import filled
from fastclf.rows.frames import FrameRows, checked_real
from fastclf.rows.lists import element_names, holds_lists, matrix_of, widths_of
from fastclf.rows.plain_tables import plain_rows
from fastclf.rows.readers import read_whole
from fastclf.rows.series import Series, as_series, numbers_of
from fastclf.rows.vectors import VectorRows
from fastclf.schema import Columns

# A table's own column, or the elements of one that holds lists.
Cells: TypeAlias = Series | Array


def frame_rows(X: Any, expected: Columns | None, model: str, named: Named, n_jobs: int | None) -> Rows | None:
    """None if X is not a table."""
    if (pyarrow := nw.dependencies.get_pyarrow()) and isinstance(X, pyarrow.RecordBatch):
        X = pyarrow.Table.from_batches([X])
    try:
        frame = nw.from_native(read_whole(X), pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"X repeats a column name; rename or drop the copies. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first")
    if not isinstance(frame, nw.DataFrame):
        return None
    present = frame.columns
    names = tuple(present) if all(isinstance(name, str) for name in present) else None
    cells: Sequence[Cells]
    if not (expected and expected.names and any(isinstance(name, str) for name in present)):
        cells, names = _all_cells(frame, names, expected, named)
    elif absent := set(expected.names).difference(present):
        cells, names = _with_elements(frame, expected.names, absent), expected.names
    elif not expected.levels and names != expected.names and (plain := _plain(frame, expected.names)):
        return filled(plain, expected)
    else:
        cells, names = [frame.get_column(name) for name in expected.names], expected.names
    if expected is None:
        by_type = [
            at for at, each in enumerate(cells) if isinstance(each, nw.Series) and is_categorical(each)
        ]
        expected = declared(len(cells), names, named, by_type)
    check_count(len(cells), expected, model)
    if not expected.levels:
        return filled(_numbers(cells, len(frame), names), expected)
    return _coded(cells, len(frame), expected, n_jobs)


def unlisted(X: object) -> object:
    """A lone column of lists as a matrix, and anything else as it is."""
    column = None if is_numpy_like(X) else as_series(X)
    return matrix_of(column) if column is not None and holds_lists(column) else X


def _all_cells(
    frame: nw.DataFrame[Any], names: tuple[str, ...] | None, expected: Columns | None, named: Named
) -> tuple[Sequence[Cells], tuple[str, ...] | None]:
    """Every column in order, one of lists as its elements, and their names."""
    series = [frame.get_column(name) for name in frame.columns]
    if not any(are_lists := list(map(holds_lists, series))):
        return series, names
    if not all(isinstance(key, str) for key in named):
        raise ValueError(
            "X has a column of lists, so a position in categorical_features could mean a column or an "
            "element; give names"
        )
    # One column of lists has all the features that the other columns leave.
    spare = expected.count - len(series) + 1 if expected and sum(are_lists) == 1 else 0
    cells: list[Cells] = []
    features: list[str] = []
    for column, is_lists in zip(series, are_lists, strict=True):
        own: list[Cells] = [*matrix_of(column, spare if spare > 0 else None).T] if is_lists else [column]
        cells += own
        features += element_names(column.name, len(own)) if is_lists else [column.name]
    if repeated := [name for name, count in Counter(features).items() if count > 1]:
        raise ValueError(
            f"X has a column {listed(repeated)}, which also names an element of a list; rename it"
        )
    return cells, names and tuple(features)


def _with_elements(frame: nw.DataFrame[Any], names: Sequence[str], absent: set[str]) -> list[Cells]:
    """The named columns, of which those that are `absent` have to be elements of lists."""
    elements: dict[str, Array] = {}
    missing = []
    for name, width in widths_of(absent).items():
        if absent.issuperset(own := element_names(name, width)):
            absent = absent.difference(own)
            if name not in frame.columns:
                missing.append(name)
                continue
            elements.update(zip(own, matrix_of(frame.get_column(name), width).T, strict=True))
    if missing := sorted(absent, key=names.index) + sorted(missing):
        raise ValueError(
            f"X is missing the column {listed(missing)}, which the model was fitted on; add or rename it"
        )
    return [elements[name] if name in elements else frame.get_column(name) for name in names]


def _plain(frame: nw.DataFrame[Any], names: Sequence[str]) -> Rows | None:
    try:
        return plain_rows(frame[:, list(names)].to_native())
    except ValueError:
        # pandas cannot pick from a block of big-endian columns, except one at a time.
        return None


def _numbers(cells: Sequence[Cells], n_rows: int, names: tuple[str, ...] | None = None) -> Rows:
    series = [each for each in cells if not isinstance(each, np.ndarray)]
    if len(series) == len(cells):
        return FrameRows(series, n_rows, names)
    vectors = [
        each if isinstance(each, np.ndarray) else numbers_of(each, slice(None), checked_real(each))
        for each in cells
    ]
    rows = VectorRows(
        vectors, np.float32 if all(each.dtype == np.float32 for each in vectors) else np.float64
    )
    rows.names = names
    return rows


def _coded(cells: Sequence[Cells], n_rows: int, columns: Columns, n_jobs: int | None) -> Rows:
    numbers = (
        _numbers([cells[at] for at in columns.numeric], n_rows) if columns.numeric else no_numbers(n_rows)
    )
    series = [each for at in columns.levels if not isinstance(each := cells[at], np.ndarray)]
    if len(series) < len(columns.levels):
        raise ValueError("an element of a list cannot be categorical; give it a column of its own")
    return matched(filled(numbers, columns), dictionaries_of(series, n_jobs), columns, n_jobs)
