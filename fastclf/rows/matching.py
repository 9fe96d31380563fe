"""Picking a model's columns out of a table by name."""

from typing import Any

import narwhals as nw

from fastclf.arrays import Array
from fastclf.errors import BadRowError, listed, shown
from fastclf.rows.base import Rows
from fastclf.rows.frames import FrameRows, checked_real
from fastclf.rows.levels import UNKNOWN, codes_of
from fastclf.rows.plain_tables import plain_rows
from fastclf.rows.series import Series, decoded, numbers_of
from fastclf.rows.vectors import one_hot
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
    if expected.levels:
        return one_hot(expected, [_vector_of(column, expected) for column in frame.iter_columns()])
    return plain_rows(frame.to_native()) or FrameRows(frame)


def _selected(frame: nw.DataFrame[Any], names: list[str]) -> nw.DataFrame[Any]:
    try:
        return frame[:, names]
    except ValueError:
        # pandas cannot pick from a block of big-endian columns, except one at a time.
        return nw.from_dict({name: frame[name] for name in names})


def _vector_of(column: Series, expected: Columns) -> Array:
    """Its numbers, or the codes of its levels."""
    if column.name not in expected.levels:
        return numbers_of(column, slice(None), checked_real(column))
    codes = codes_of(column, expected.levels[column.name])
    if (is_unknown := codes == UNKNOWN).any():
        cell = decoded(column)[(row := int(is_unknown.argmax())) : row + 1]
        problem = "is missing; fill it"
        if not cell.null_count():
            problem = f"is {shown(cell.to_list()[0])}, a level not seen in training; drop or recode it"
        raise BadRowError(row, f", column {column.name!r} {problem}")
    return codes
