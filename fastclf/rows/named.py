"""Taking the labels, weights or groups out of a table, where they are given as names of its columns."""

import sys
from typing import Any

from fastclf.errors import listed, shown
from fastclf.rows.readers import read_whole
from fastclf.schema import Columns


def split_named(X: Any, expected: Columns | None, **given: Any) -> tuple[Any, ...]:
    """X without the columns that are named, and then each given argument, with its column for a name.

    A lazy frame keeps its columns and the names stay names, since it is split a batch at a time.
    """
    X = read_whole(X)
    names = {argument: str(name) for argument, name in given.items() if isinstance(name, str)}
    if not names:
        return X, *given.values()
    present = _column_names(X)
    for argument, name in names.items():
        subject = f"{argument} is {shown(name)}"
        if present is None:
            raise ValueError(
                f"{subject}, but X is a {type(X).__name__}, which has no named columns; "
                f"pass a pandas, Polars, Arrow or Dask table as X, or the values themselves as {argument}"
            )
        if name not in present:
            raise ValueError(f"{subject}, but X has no such column; name one of {listed(present)}")
        if present.count(name) > 1:
            raise ValueError(f"{subject}, and X repeats that column name; rename or drop the copies")
        if expected and name in (expected.names or ()):
            raise ValueError(
                f"{subject}, which the model was fitted on as a feature; "
                f"name another column, or pass the values themselves as {argument}"
            )
    if _is_a(X, "polars", "LazyFrame"):
        return X, *given.values()
    columns = given | {argument: X[name] for argument, name in names.items()}
    return _without(X, list(dict.fromkeys(names.values()))), *columns.values()


def _is_a(X: object, module: str, *classes: str) -> bool:
    """A library that was never imported cannot have made X."""
    library = sys.modules.get(module)
    return library is not None and isinstance(X, tuple(getattr(library, name) for name in classes))


def _column_names(X: Any) -> list[object] | None:
    if _is_a(X, "polars", "LazyFrame"):
        return list(X.collect_schema())
    if _is_a(X, "pyarrow", "Table", "RecordBatch"):
        return list(X.schema.names)
    is_frame = any(_is_a(X, module, "DataFrame") for module in ("pandas", "polars", "dask.dataframe"))
    return list(X.columns) if is_frame else None


def _without(X: Any, names: list[str]) -> Any:
    if _is_a(X, "pyarrow", "Table", "RecordBatch"):
        return X.select([at for at, name in enumerate(X.schema.names) if name not in names])
    if _is_a(X, "polars", "DataFrame"):
        # Polars would read a name such as "*" as a pattern.
        return type(X)([column for column in X.get_columns() if column.name not in names])
    if not _is_a(X, "pandas", "DataFrame"):
        return X.drop(columns=names)
    # Before pandas 3, `drop` copies every other column.
    rest = X.copy(deep=False)
    for name in names:
        del rest[name]
    return rest
