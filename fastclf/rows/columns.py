"""From whatever the user passed to `Rows`, with the columns that a model expects."""

import sys
from typing import Any

import numpy as np

from fastclf.rows.arrays import array_rows
from fastclf.rows.base import Rows
from fastclf.rows.plain_tables import plain_rows
from fastclf.rows.sparse import SparseRows
from fastclf.schema import Columns


def as_rows(X: Any, expected: Columns | None = None, model: str = "the model") -> Rows:
    """Named columns are matched by name, and others by position."""
    rows: Rows
    if isinstance(X, np.ndarray):
        rows = array_rows(X)
    elif isinstance(X, Rows):
        rows = X
    elif (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(X):
        rows = SparseRows(X)
    elif not (expected and expected.levels) and (
        plain := plain_rows(X, expected.names if expected else None)
    ):
        rows = plain
    else:
        # narwhals takes a while to import, and arrays do not need it.
        from fastclf.rows.matching import frame_rows

        rows = frame_rows(X, expected) or array_rows(X)
    if expected is None:
        return rows
    count = expected.n_features if expected.levels else expected.count
    if rows.n_columns != count:
        raise ValueError(
            f"X has {rows.n_columns} features, but {model} is expecting {count} features as input; "
            "pass the columns that it was fitted on"
        )
    return rows
