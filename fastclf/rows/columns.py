"""From whatever the user passed to `Rows`, with the columns that a model expects."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastclf.arrays import Array
from fastclf.rows.arrays import array_rows
from fastclf.rows.base import Rows
from fastclf.rows.plain_tables import plain_rows
from fastclf.rows.sparse import SparseRows


@dataclass(frozen=True)
class Columns:
    """The input of a model. A column in `levels` holds categories, and is read as one feature for each."""

    count: int
    names: tuple[str, ...] | None = None
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def n_features(self) -> int:
        return self.count + sum(len(levels) - 1 for levels in self.levels.values())

    def feature_names(self) -> list[str]:
        names = self.names or [f"x{column}" for column in range(self.count)]
        return [
            feature
            for name in names
            for feature in (
                [f"{name}={level}" for level in self.levels[name]] if name in self.levels else [name]
            )
        ]

    def listed(self, is_named: Array) -> str:
        """The first few of the features in this mask, for a message."""
        names = self.feature_names() if self.names else range(self.count)
        chosen = [repr(names[feature]) for feature in np.flatnonzero(is_named)]
        return ", ".join(chosen[:10]) + (f" and {len(chosen) - 10} more" if chosen[10:] else "")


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
