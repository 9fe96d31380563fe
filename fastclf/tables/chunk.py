"""A run of rows from one file, and the reasons why some of them cannot be used."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from fastclf.errors import BadRowError, shown
from fastclf.tables.errors import ColumnError
from fastclf.tables.numerals import MISSING, NUMERAL

if TYPE_CHECKING:
    import pyarrow as pa

Cells: TypeAlias = "pl.Series | pa.ChunkedArray"
TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
# This many rows show what kind of values a column holds.
SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Selection:
    """What to read. A column may be in several groups, and chunks spell its name as it is here."""

    numbers: Sequence[str] = ()
    """Features and weights, which must be finite numbers."""
    text: Sequence[str] = ()
    """Labels, which are read unaltered and must be filled. Text is `String`."""
    kept: Sequence[str] = ()
    """Columns that are read unaltered and unchecked."""
    categories: Sequence[str] = ()
    """Categorical columns, which are unchecked. Text may come in Arrow's dictionaries."""
    allow_missing: bool = False
    """Whether an empty, NaN or `NA` cell among the numbers is passed on as null or NaN."""

    def __post_init__(self) -> None:
        # Polars takes such a name for a pattern, even in the methods of a Series.
        for name in [*self.numbers, *self.text, *self.categories]:
            if name.startswith("^") and name.endswith("$"):
                raise ColumnError(f"cannot use column {shown(name)}; rename it without the outer ^ and $")

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.numbers, *self.text, *self.kept, *self.categories]))


@dataclass(frozen=True)
class Chunk:
    """The columns asked for, in that order. A group with no columns is an empty frame."""

    numbers: pl.DataFrame
    text: pl.DataFrame
    kept: pl.DataFrame
    categories: Mapping[str, Cells]
    source: Path
    rows: range | pl.Series
    """Row numbers from 1. In a text file they are a spreadsheet's, so the header counts."""
    size: float
    """How many of the file's bytes on disk these rows stand for."""
    reasons: pl.Series | None = None
    """Why each row is bad, and null for a good one; None when all are good.

    A reason starts with a word of ours, so no spreadsheet takes it for a formula.
    """
    n_empty: int = 0
    """How many empty rows of a text file were passed over among these."""

    def __len__(self) -> int:
        return len(self.rows)

    def flagging(self, bad: pl.Series, cells: pl.Series, problem: Callable[[str], str]) -> "Chunk":
        """Mark the rows where `bad` is true, saying what `problem` finds in each of their `cells`.

        A row keeps its first reason.
        """
        if self.reasons is not None:
            bad = bad & self.reasons.is_null()
        if not bad.any():
            return self
        texts = cells.filter(bad).cast(pl.String).fill_null("")
        told = {text: f"column {shown(cells.name)} {problem(text)}" for text in texts.unique()}
        reasons = pl.repeat(None, len(self), dtype=pl.String, eager=True)
        reasons.scatter(bad.arg_true(), texts.replace_strict(told))
        return replace(self, reasons=reasons if self.reasons is None else self.reasons.fill_null(reasons))

    def sliced(self, most_rows: int) -> list["Chunk"]:
        """The same rows, in chunks of at most this many."""
        if len(self) <= most_rows:
            return [self]
        return [self._part(slice(start, start + most_rows)) for start in range(0, len(self), most_rows)]

    def _part(self, part: slice) -> "Chunk":
        rows, reasons = self.rows[part], None if self.reasons is None else self.reasons[part]
        return Chunk(
            self.numbers[part],
            self.text[part],
            self.kept[part],
            {name: cells[part] for name, cells in self.categories.items()},
            self.source,
            rows,
            self.size * len(rows) / len(self),
            reasons if reasons is not None and reasons.count() else None,
        )

    def raise_if_bad(self) -> None:
        if self.reasons is not None:
            first = self.reasons.is_not_null().arg_true()[0]
            raise BadRowError(self.rows[first], f", {self.reasons[first]}", self.source)


def checked(chunk: Chunk, cells: pl.DataFrame, wanted: Selection) -> Chunk:
    """Flag the bad cells of a chunk, quoting them from `cells`, which holds them as they were read."""
    for number in chunk.numbers:
        # A sum is the cheapest pass that any NaN or infinity spoils.
        if number.has_nulls() or (number.dtype.is_float() and number.sum() * 0 != 0):
            cell = cells[number.name]
            bad = ~number.cast(pl.Float64).is_finite().fill_null(False)
            if wanted.allow_missing:
                bad &= ~_stripped(cell).str.to_lowercase().is_in(MISSING)
            chunk = chunk.flagging(bad, cell, _number_problem)
    for text in chunk.text:
        if text.dtype.is_float():
            chunk = chunk.flagging(text.is_nan().fill_null(True), text, _unfilled_problem)
        elif text.dtype == pl.String:
            chunk = chunk.flagging(_stripped(text) == "", text, _unfilled_problem)
        else:
            chunk = chunk.flagging(text.is_null(), text, _unfilled_problem)
    return chunk


def _stripped(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().fill_null("")


def _unfilled_problem(cell: str) -> str:
    return f"is {cell.strip() or 'empty'}; fill it or remove the row"


def _number_problem(cell: str) -> str:
    if not cell.strip():
        return _unfilled_problem(cell)
    if re.match(NUMERAL, cell) and re.search("[.,]", cell):
        return f"holds {shown(cell)}, whose decimal mark is in doubt; correct it, or give --decimal . or ,"
    return f"holds {shown(cell)}, which is not a finite number; correct it or remove the row"
