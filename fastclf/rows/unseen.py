"""Telling of cells whose level a model has never seen."""

import sys
import traceback
import warnings
from collections.abc import Mapping
from itertools import takewhile

from fastclf.errors import BadRowError, UnseenLevelWarning, listed, shown
from fastclf.rows.base import Rows
from fastclf.rows.coded import MatchedRows
from fastclf.schema import Columns
from fastclf.spelling import is_null


def unseen_counts(rows: Rows) -> Mapping[int, int]:
    """By the position of each column that has any such rows."""
    return rows.unseen if isinstance(rows, MatchedRows) else {}


def describe_unseen(columns: Columns, counts: Mapping[int, int]) -> str:
    cases = [
        f"{count:,} {'row' if count == 1 else 'rows'} of column {columns.key(at)!r}"
        for at, count in sorted(counts.items())
    ]
    return (
        f"A level or a null that the fit never saw is in {listed(cases, str)}. "
        "Those rows were scored without "
        'it; check whether its spelling has changed, or fit with unseen="error" to refuse them.'
    )


def warn_of_unseen(rows: Rows) -> None:
    if isinstance(rows, MatchedRows) and rows.unseen:
        warnings.warn(
            describe_unseen(rows.columns, rows.unseen), UnseenLevelWarning, stacklevel=_outside_level()
        )


def refuse_unseen(rows: Rows) -> None:
    """Raise for the first such row."""
    if not (isinstance(rows, MatchedRows) and rows.unseen):
        return
    row, number, at = min(
        (int((rows.codes[number].levels() < 0).argmax()), number, at)
        for number, at in enumerate(rows.columns.levels)
        if at in rows.unseen
    )
    raise BadRowError(
        row, f", column {rows.columns.key(at)!r} {unseen_problem(rows.dictionaries[number].value_in(row))}"
    )


def unseen_problem(value: object) -> str:
    if is_null(value):
        return "is missing; fill it"
    return f"is {shown(value)}, a level not seen in training; drop or recode it"


def _outside_level() -> int:
    """The `stacklevel`, for its caller, of the nearest code that is not this package's."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return 1 + len(
        list(takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith("fastclf."), frames))
    )
