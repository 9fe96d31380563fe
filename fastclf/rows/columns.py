"""From whatever the user passed to `Rows`, with the columns that a model expects."""

import sys
from typing import Any

import numpy as np

from fastclf.rows.arrays import ArrayRows, array_rows, as_matrix
from fastclf.rows.base import Rows
from fastclf.rows.coded import CodedRows, MatchedRows, matched, no_numbers
from fastclf.rows.codes import without_tables
from fastclf.rows.declaring import Named, check_count, declared
from fastclf.rows.dictionary import codes_for, of_array
from fastclf.rows.filled import filled
from fastclf.rows.plain_tables import plain_rows
from fastclf.rows.sparse import SparseRows
from fastclf.rows.vectors import VectorRows
from fastclf.schema import Columns


def as_rows(
    X: Any,
    expected: Columns | None = None,
    model: str = "the model",
    named: Named = (),
    n_jobs: int | None = 1,
) -> Rows:
    """Named columns are matched by name, and others by position.

    With none `expected`, the categorical ones are those of such a type and those `named`.
    """
    if isinstance(X, Rows):
        if expected and X.n_columns != expected.n_features:
            raise ValueError(f"these rows were not read for the columns of {model}")
        return X
    rows: Rows | None
    has_levels = bool(expected.levels if expected else len(named))
    if isinstance(X, np.ndarray):
        rows = None
    elif (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(X):
        if has_levels:
            raise ValueError("X is sparse, and so can have no categorical columns; pass a table or an array")
        rows = SparseRows(X)
    elif has_levels or not (rows := plain_rows(X, expected.names if expected else None)):
        # narwhals takes a while to import, and arrays do not need it.
        from fastclf.rows.matching import frame_rows, unlisted

        if rows := frame_rows(X, expected, model, named, n_jobs):
            return rows
        X = unlisted(X)
    if has_levels:
        return _coded_array(X, expected, model, named, n_jobs)
    rows = rows or array_rows(X)
    if expected is None:
        return rows
    check_count(rows.n_columns, expected, model)
    return filled(rows, expected)


def _coded_array(X: Any, expected: Columns | None, model: str, named: Named, n_jobs: int | None) -> Rows:
    # NumPy would turn the numbers in a list of rows into text, if there is any beside them.
    array = as_matrix(X if hasattr(X, "dtype") else np.asarray(X, object))
    columns = expected or declared(array.shape[1], None, named)
    check_count(array.shape[1], columns, model)
    if not columns.levels:
        return array_rows(X)
    numbers = no_numbers(len(array))
    if columns.numeric and type(array) is np.ndarray and array.dtype.kind in "biuf":
        numbers = VectorRows([array[:, at] for at in columns.numeric], ArrayRows(array).real)
    elif columns.numeric:
        numbers = array_rows(array[:, columns.numeric], columns.numeric)
    return matched(
        filled(numbers, columns), [of_array(array[:, at]) for at in columns.levels], columns, n_jobs
    )


def read_as(rows: Rows, columns: Columns, n_jobs: int | None) -> Rows:
    """Rows that were read with no fills, as they would be with these fills and perhaps more levels."""
    numbers = filled(rows.numbers, columns)
    if not isinstance(rows, MatchedRows):
        return CodedRows(numbers, rows.codes, columns.places) if isinstance(rows, CodedRows) else numbers
    if rows.columns.levels is columns.levels:
        return MatchedRows(numbers, rows.codes, columns, rows.unseen)
    # A fit may read them many times, so the levels are looked up once.
    codes, unseen = codes_for(rows.dictionaries, columns.levels, n_jobs)
    return MatchedRows(numbers, without_tables(codes, columns.places.sizes.tolist(), n_jobs), columns, unseen)
