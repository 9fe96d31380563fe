"""Scoring the rows of files, a part at a time."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from fastclf.errors import BadRowError, shown
from fastclf.rows import file_features
from fastclf.rows.base import Rows
from fastclf.rows.codes import Codes
from fastclf.rows.dictionary import codes_for
from fastclf.rows.file_features import Advance, categories_of, real_of, rows_of, selection_of
from fastclf.rows.unseen import unseen_counts
from fastclf.scoring.predictor import Predictor
from fastclf.tables import Chunk, Table

Result = TypeVar("Result")


class ScoredTable:
    """A table, read for a fitted model. A bad row stops it, or with `flag` is only counted."""

    def __init__(self, table: Table, predictor: Predictor, flag: bool) -> None:
        self.table, self.predictor, self._flag = table, predictor, flag
        self._columns = replace(
            predictor.columns, allows_holes=predictor.marginalize or bool(predictor.columns.fills)
        )
        self._real = real_of(table, self._columns)
        self.n_rows = self.n_bad = 0
        # By the position of a categorical column, the rows that were scored with an unseen level.
        self.unseen: Counter[int] = Counter()

    def chunks(
        self, advance: Advance, kept: Sequence[str] = (), text: Sequence[str] = ()
    ) -> Generator[Chunk]:
        wanted = selection_of(self._columns, text=text, kept=kept)
        most_rows = file_features.MOST_CELLS // max(self._columns.count, len(self.predictor.classes)) + 1
        with closing(self.table.chunks(wanted, flag_bad_rows=True)) as chunks:
            for chunk in chunks:
                yield from chunk.sliced(most_rows)
                advance(chunk.size)

    def scored(self, chunk: Chunk, score: Callable[[Rows], Result]) -> Iterator[tuple[Chunk, Result]]:
        """The rows, whole or in parts, each with `score` of those that have no `reasons`."""
        chunk, rows = self._good_rows(chunk)
        try:
            result = score(rows)
        except BadRowError as error:
            if not self._flag:
                raise BadRowError(chunk.rows[error.row], error.problem, chunk.source) from None
            # The kernels name only the first row whose scores overflow. Halving finds the others.
            reason = pl.Series([f"the row{error.problem}"])
            for part in chunk.sliced((len(chunk) + 1) // 2):
                yield from self.scored(part if len(chunk) > 1 else replace(part, reasons=reason), score)
            return
        self.n_rows += len(chunk)
        self.n_bad += len(chunk) - rows.n_rows
        self.unseen.update(unseen_counts(rows))
        yield chunk, result

    def _good_rows(self, chunk: Chunk) -> tuple[Chunk, Rows]:
        columns, numbers = self._columns, [each.to_numpy() for each in chunk.numbers]
        dictionaries = categories_of(self.table, chunk)
        codes, unseen = codes_for(dictionaries, columns.levels, None)
        for own, levels, (name, cells) in zip(
            dictionaries, columns.levels.values(), chunk.categories.items(), strict=True
        ):
            if own.is_untyped and levels.spellings.exact.keys() >= {"", None}:
                chunk = chunk.flagging(pl.Series(own.indexes < 0), pl.Series(name, cells), _blank_problem)
        for at, each, (name, cells) in zip(columns.levels, codes, chunk.categories.items(), strict=True):
            if columns.refuses_unseen and at in unseen:
                chunk = chunk.flagging(pl.Series(each.levels() < 0), pl.Series(name, cells), _unseen_problem)
        if not self._flag:
            chunk.raise_if_bad()
        if chunk.reasons is not None:
            is_good = chunk.reasons.is_null().to_numpy()
            numbers, codes = (
                [each[is_good] for each in numbers],
                [Codes(each.levels(is_good)) for each in codes],
            )
            counts = (int(np.count_nonzero(each.indexes < 0)) for each in codes)
            unseen = {at: count for at, count in zip(columns.levels, counts, strict=True) if count}
        return chunk, rows_of(numbers, codes, columns, self._real, unseen)


def _blank_problem(_: str) -> str:
    return (
        'is empty, which may be a null or the text "", and the pipeline that this model came from scores '
        "those differently; score a Parquet file"
    )


def _unseen_problem(cell: str) -> str:
    if not cell.strip():
        return "is empty; fill it or remove the row"
    return f"holds {shown(cell)}, a level not seen in training; recode it or remove the row"
