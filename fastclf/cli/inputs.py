"""From the batches of a table to the rows that a model takes."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import polars as pl

from fastclf.arrays import Real
from fastclf.cli.terminal import Advance, tell
from fastclf.errors import BadRowError, listed, shown
from fastclf.rows.base import Rows
from fastclf.rows.spelling import positions_among
from fastclf.rows.vectors import VectorRows
from fastclf.schema import Columns
from fastclf.scoring.predictor import Predictor
from fastclf.tables import Batch, ColumnError, Selection, Table, TableError, numerals

Result = TypeVar("Result")

# One-hot columns and many classes make a row far wider than it is in its file.
MOST_CELLS = 1 << 23


@dataclass(frozen=True)
class Files:
    sources: Sequence[str]
    encoding: str
    decimal: numerals.DecimalMark | None

    def open(self, needed: Sequence[str]) -> Table:
        return Table(self.sources, needed, encoding=self.encoding, decimal=self.decimal)


def numeric_names(columns: Columns) -> list[str]:
    return [name for name in columns.names or () if name not in columns.levels]


def real_of(table: Table, columns: Columns) -> Real:
    """One dtype for all batches: float32 only if every feature is, in every file."""
    return np.float32 if not columns.levels and table.is_single(numeric_names(columns)) else np.float64


def codes_of(cells: pl.Series, known: Sequence[object]) -> pl.Series:
    """Each cell's position in `known`, or null."""
    values = cells.unique()
    codes = pl.Series(positions_among(known, values), dtype=pl.Int32)
    return cells.replace_strict(values, codes, default=None, return_dtype=pl.Int32)


def features_of(batch: Batch, columns: Columns) -> tuple[Batch, pl.DataFrame]:
    """The batch with unknown levels flagged, and the model's columns with levels spelt as it has them."""
    if not columns.levels:
        # A column of weights may follow the features.
        return batch, pl.DataFrame(batch.numbers.get_columns()[: columns.count])
    features = []
    for name in columns.names or ():
        if name not in columns.levels:
            features.append(batch.numbers[name])
            continue
        levels, cells = columns.levels[name], batch.text[name]
        codes = codes_of(cells, levels)
        batch = batch.flagging(
            codes.is_null(),
            cells,
            lambda cell: f"holds {shown(cell)}, a level not seen in training; recode it or remove the row",
        )
        features.append(pl.Series(name, levels).gather(codes))
    return batch, pl.DataFrame(features)


class ScoredTable:
    """A table, read for a fitted model. A bad row stops it, or with `flag` is only counted."""

    def __init__(self, table: Table, predictor: Predictor, flag: bool) -> None:
        self.table, self.predictor, self._flag = table, predictor, flag
        self._real = real_of(table, predictor.columns)
        self.n_rows = self.n_bad = 0

    def batches(
        self, advance: Advance, kept: Sequence[str] = (), text: Sequence[str] = ()
    ) -> Generator[Batch]:
        columns = self.predictor.columns
        text = list(dict.fromkeys([*columns.levels, *text]))
        wanted = Selection(numeric_names(columns), text, kept, self.predictor.marginalize)
        most_rows = MOST_CELLS // max(columns.n_features, len(self.predictor.classes)) + 1
        with closing(self.table.batches(wanted, flag_bad_rows=True)) as batches:
            for batch in batches:
                yield from batch.sliced(most_rows)
                advance(batch.size)

    def scored(self, batch: Batch, score: Callable[[Rows], Result]) -> Iterator[tuple[Batch, Result]]:
        """The batch, whole or in parts, each with `score` of those of its rows that have no `reasons`."""
        batch, features = features_of(batch, self.predictor.columns)
        if not self._flag:
            batch.raise_if_bad()
        if batch.reasons is not None:
            features = features.filter(batch.reasons.is_null())
        try:
            result = score(self._rows(features))
        except BadRowError as error:
            if not self._flag:
                raise TableError(f"{batch.source}: row {batch.rows[error.row]}{error.problem}") from None
            # The kernels name only the first row whose scores overflow. Halving finds the others.
            reason = pl.Series([f"the row{error.problem}"])
            for part in batch.sliced((len(batch) + 1) // 2):
                yield from self.scored(part if len(batch) > 1 else replace(part, reasons=reason), score)
            return
        self.n_rows += len(batch)
        self.n_bad += len(batch) - features.height
        yield batch, result

    def _rows(self, features: pl.DataFrame) -> Rows:
        if self.predictor.columns.levels:
            return self.predictor.rows_of(features)
        return VectorRows([column.to_numpy() for column in features], self._real)


@contextmanager
def opened_for(
    predictor: Predictor, files: Files, others: Sequence[str], flag: bool
) -> Iterator[ScoredTable]:
    """`others` are the columns that are needed besides the model's."""
    with files.open([*(predictor.columns.names or ()), *others]) as table:
        if predictor.columns.names is None:
            predictor = replace(predictor, columns=_by_position(table, others, predictor.columns.count))
        yield ScoredTable(table, predictor, flag)


def _by_position(table: Table, others: Sequence[str], count: int) -> Columns:
    names = table.names_except(others)
    if len(names) != count:
        raise ColumnError(
            f"the model was fitted on {count} unnamed columns, and {table.paths[0]} has {len(names)}: "
            f"{listed(names)}; name any others with --keep or --label, or fit on a table with names"
        )
    if names != list(map(str, range(count))) and not numerals.is_text(pl.Series(names)):
        raise ColumnError(f"{table.paths[0]}: starts with numbers; add a header that names its columns")
    tell(f"the model's columns have no names, so these are taken in order: {listed(names)}")
    return Columns(count, tuple(names))
