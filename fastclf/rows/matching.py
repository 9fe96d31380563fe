"""Picking a model's columns out of a table by name, and one-hot encoding those that hold categories."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import narwhals as nw

from fastclf.errors import BadRowError, listed
from fastclf.rows.base import Rows
from fastclf.rows.frames import FrameRows
from fastclf.rows.plain_tables import plain_rows
from fastclf.rows.series import decoded
from fastclf.rows.spelling import positions_among
from fastclf.schema import Columns


def frame_rows(X: Any, expected: Columns | None) -> Rows | None:
    """None if X is not a table."""
    if (pyarrow := nw.dependencies.get_pyarrow()) and isinstance(X, pyarrow.RecordBatch):
        X = pyarrow.Table.from_batches([X])
    try:
        frame = nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"X repeats a column name; rename or drop the copies. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first")
    if not isinstance(frame, nw.DataFrame):
        return None
    present = frame.columns
    if expected is None or expected.names is None or not any(isinstance(name, str) for name in present):
        return FrameRows(frame)
    if tuple(present) != expected.names:
        if absent := sorted(set(expected.names) - set(present), key=expected.names.index):
            raise ValueError(
                f"X is missing the column {listed(absent)}, which the model was fitted on; add or rename it"
            )
        frame = _selected(frame, list(expected.names))
    frame = one_hot(frame, expected) if expected.levels else frame
    return plain_rows(frame.to_native()) or FrameRows(frame)


def _selected(frame: nw.DataFrame[Any], names: list[str]) -> nw.DataFrame[Any]:
    try:
        return frame[:, names]
    except ValueError:
        # pandas cannot pick from a block of big-endian columns, except one at a time.
        return nw.from_dict({name: frame[name] for name in names})


def one_hot(frame: nw.DataFrame[Any], columns: Columns) -> nw.DataFrame[Any]:
    """Replace each column of categories, in its place, by one column `name=level` for each level."""
    features = []
    for name in frame.columns:
        if name not in columns.levels:
            features.append(frame[name])
            continue
        levels = columns.levels[name]
        codes = _level_codes(decoded(frame[name]), levels)
        features += [
            (codes == code).cast(nw.UInt8).alias(f"{name}={level}") for code, level in enumerate(levels)
        ]
    return frame.select(features)


def _level_codes(cells: nw.Series[Any], levels: Sequence[str]) -> nw.Series[Any]:
    if cells.null_count():
        raise BadRowError(int(cells.is_null().arg_true()[0]), f", column {cells.name!r} is missing; fill it")
    is_decimal = cells.dtype == nw.Decimal
    if is_decimal or cells.dtype in (nw.Categorical, nw.Enum):
        cells = cells.cast(nw.String)
    values = cells.unique().to_list()
    codes = positions_among(levels, map(Decimal, values) if is_decimal else values)
    if unseen := [value for value, code in zip(values, codes, strict=True) if code is None]:
        row = int(cells.is_in(unseen).arg_true()[0])
        problem = f"is {str(cells[row])!r}, a level not seen in training; drop or recode it"
        raise BadRowError(row, f", column {cells.name!r} {problem}")
    return cells.replace_strict(values, codes, return_dtype=nw.Int32) if values else cells.cast(nw.Int32)
