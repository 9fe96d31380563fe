"""A short cut for a few rows of a pandas or Polars table with categorical columns.

Asking for a column costs more than taking a whole row as Python's values.
"""

import sys
from typing import Any

import numpy as np

from fastclf.rows.arrays import ArrayRows
from fastclf.rows.base import Rows
from fastclf.rows.coded import MatchedRows
from fastclf.rows.codes import Codes
from fastclf.rows.filled import filled
from fastclf.schema import Columns
from fastclf.spelling import UNKNOWN

_FEW_ROWS = 8
_NUMBERS = {int, float, bool, np.float64, np.float32, np.int64, np.int32, np.int16, np.int8, np.bool_}
_LEVELS = {*_NUMBERS, str, type(None)}


def few_rows(X: Any, columns: Columns) -> Rows | None:
    """None unless X is such a table, and holds nothing that calls for an error or for care."""
    if not (columns.levels and columns.names and (table := _cells_of(X))):
        return None
    present, cells, dtypes = table
    by_name = dict(zip(present, zip(dtypes, zip(*cells, strict=True), strict=True), strict=True))
    if len(by_name) < len(present) or not all(map(by_name.__contains__, columns.names)):
        return None
    numeric = [by_name[name] for name in columns.numeric_names]
    categorical = [by_name[name][1] for name in columns.categorical_names]
    if not (
        {type(cell) for _, column in numeric for cell in column} <= _NUMBERS
        and {type(cell) for column in categorical for cell in column} <= _LEVELS
    ):
        return None
    codes, unseen = np.empty((len(categorical), len(cells)), np.int32), {}
    for own, column, (at, levels) in zip(codes, categorical, columns.levels.items(), strict=True):
        own[:] = found = [levels.spellings.exact.get(cell, UNKNOWN) for cell in column]
        if UNKNOWN in found:
            own[:] = levels.spellings.positions(column)
            if count := np.count_nonzero(own == UNKNOWN):
                unseen[at] = int(count)
    if unseen and columns.refuses_unseen:
        return None
    singles = (_is_single(dtype) for dtype, _ in numeric)
    real = np.float32 if numeric and all(singles) else np.float64
    numbers = np.array([column for _, column in numeric], real).reshape(-1, len(cells)).T
    return MatchedRows(filled(ArrayRows(numbers), columns), list(map(Codes, codes)), columns, unseen)


def _is_single(dtype: object) -> bool:
    return str(dtype) in ("float32", "Float32", "float[pyarrow]")


def _cells_of(X: Any) -> tuple[list[str], list[Any], list[object]] | None:
    """The names, rows and dtypes."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if polars and isinstance(X, polars.DataFrame) and 0 < len(X) <= _FEW_ROWS:
        return X.columns, X.rows(), X.dtypes
    if not (pandas and isinstance(X, pandas.DataFrame) and 0 < len(X) <= _FEW_ROWS):
        return None
    rows = [X.iloc[at] for at in range(len(X))]
    # A row of numbers alone has been converted to one dtype, which may have rounded some.
    if rows[0].dtype.kind != "O":
        return None
    return X.columns.tolist(), [row.tolist() for row in rows], X.dtypes.tolist()
