"""Scoring the rows of files, a part at a time."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

import polars as pl

from fastclf.errors import BadRowError
from fastclf.rows import file_features
from fastclf.rows.base import Rows
from fastclf.rows.file_features import Advance, real_of, selection_of, vectors_of
from fastclf.rows.vectors import one_hot
from fastclf.scoring.predictor import Predictor
from fastclf.tables import Chunk, Table

Result = TypeVar("Result")


class ScoredTable:
    """A table, read for a fitted model. A bad row stops it, or with `flag` is only counted."""

    def __init__(self, table: Table, predictor: Predictor, flag: bool) -> None:
        self.table, self.predictor, self._flag = table, predictor, flag
        self._columns = replace(predictor.columns, allows_holes=predictor.marginalize)
        self._real = real_of(table, self._columns)
        self.n_rows = self.n_bad = 0

    def chunks(
        self, advance: Advance, kept: Sequence[str] = (), text: Sequence[str] = ()
    ) -> Generator[Chunk]:
        wanted = selection_of(self._columns, text=text, kept=kept)
        most_rows = file_features.MOST_CELLS // max(self._columns.n_features, len(self.predictor.classes)) + 1
        with closing(self.table.chunks(wanted, flag_bad_rows=True)) as chunks:
            for chunk in chunks:
                yield from chunk.sliced(most_rows)
                advance(chunk.size)

    def scored(self, chunk: Chunk, score: Callable[[Rows], Result]) -> Iterator[tuple[Chunk, Result]]:
        """The rows, whole or in parts, each with `score` of those that have no `reasons`."""
        chunk, vectors = vectors_of(chunk, self._columns)
        if not self._flag:
            chunk.raise_if_bad()
        if chunk.reasons is not None:
            is_good = chunk.reasons.is_null().to_numpy()
            vectors = [vector[is_good] for vector in vectors]
        try:
            result = score(one_hot(self._columns, vectors, self._real))
        except BadRowError as error:
            if not self._flag:
                raise BadRowError(chunk.rows[error.row], error.problem, chunk.source) from None
            # The kernels name only the first row whose scores overflow. Halving finds the others.
            reason = pl.Series([f"the row{error.problem}"])
            for part in chunk.sliced((len(chunk) + 1) // 2):
                yield from self.scored(part if len(chunk) > 1 else replace(part, reasons=reason), score)
            return
        self.n_rows += len(chunk)
        self.n_bad += len(chunk) - len(vectors[0])
        yield chunk, result
