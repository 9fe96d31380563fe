"""Picking a model's columns out of a table by name, or finding which columns a new table has."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw

from fastclf.errors import listed
from fastclf.rows.base import Rows
from fastclf.rows.coded import matched, no_numbers
from fastclf.rows.declaring import Named, check_count, declared
from fastclf.rows.encoding import dictionaries_of, is_categorical
from fastclf.rows.filled import filled
from fastclf.rows.frames import FrameRows
from fastclf.rows.plain_tables import plain_rows
from fastclf.rows.series import Series
from fastclf.schema import Columns


def frame_rows(X: Any, expected: Columns | None, model: str, named: Named, n_jobs: int | None) -> Rows | None:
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
    names = tuple(present) if all(isinstance(name, str) for name in present) else None
    if expected and expected.names and any(isinstance(name, str) for name in present):
        if absent := sorted(set(expected.names) - set(present), key=expected.names.index):
            raise ValueError(
                f"X is missing the column {listed(absent)}, which the model was fitted on; add or rename it"
            )
        if not expected.levels and names != expected.names and (plain := _plain(frame, expected.names)):
            return filled(plain, expected)
        names = expected.names
    series = [frame.get_column(name) for name in names or present]
    if expected is None:
        expected = declared(
            len(series), names, named, [at for at, each in enumerate(series) if is_categorical(each)]
        )
    check_count(len(series), expected, model)
    if not expected.levels:
        return filled(FrameRows(series, len(frame), names), expected)
    return _coded(series, len(frame), expected, n_jobs)


def _plain(frame: nw.DataFrame[Any], names: Sequence[str]) -> Rows | None:
    try:
        return plain_rows(frame[:, list(names)].to_native())
    except ValueError:
        # pandas cannot pick from a block of big-endian columns, except one at a time.
        return None


def _coded(series: list[Series], n_rows: int, columns: Columns, n_jobs: int | None) -> Rows:
    numbers = (
        FrameRows([series[at] for at in columns.numeric], n_rows) if columns.numeric else no_numbers(n_rows)
    )
    dictionaries = dictionaries_of([series[at] for at in columns.levels], n_jobs)
    return matched(filled(numbers, columns), dictionaries, columns, n_jobs)
