"""`CodedRows`: numbers beside categorical columns, whose levels are 0/1 columns that are never stored."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels.codes import SPARE, expanding_converter
from fastclf.rows.arrays import ArrayRows
from fastclf.rows.base import Block, Rows, by_columns, rounding_of, table_fields
from fastclf.rows.coded_segment import Coded
from fastclf.rows.codes import Codes, tallies_of
from fastclf.rows.dictionary import Dictionary, codes_for
from fastclf.rows.segments import Segment, Use
from fastclf.schema import Columns, Places


class CodedRows(Rows):
    places: Places

    def __init__(self, numbers: Rows, codes: Sequence[Codes], places: Places) -> None:
        self._numbers, self.codes, self.places = numbers, codes, places
        self.n_rows, self.n_columns, self.real = numbers.n_rows, places.n_features, numbers.real

    @property
    def numbers(self) -> Rows:
        return self._numbers

    @property
    def segment(self) -> Segment:
        return Coded(self.n_columns, self.places)

    def levels(self) -> Iterator[Array]:
        return (codes.levels() for codes in self.codes)

    def level_weights(self, weights: Array, labels: Array, n_classes: int, n_jobs: int | None) -> list[Array]:
        return tallies_of(self.codes, self.places.sizes.tolist(), n_jobs, weights, labels, n_classes)

    def rounding(self) -> Array:
        rounding = rounding_of(np.zeros(self.n_columns, bool))
        rounding[self.places.numbers] = self._numbers.rounding()
        return rounding

    def blocks(self, real: Real, most_rows: int) -> Iterator[Block]:
        for block in self._numbers.blocks(real, most_rows):
            yield self._beside(
                block._replace(source=by_columns(block.source, real)), expanding_converter(np.dtype(real))
            )

    def blocks_as(self, segment: Segment, use: Use, real: Real, most_rows: int) -> Iterator[Block]:
        if type(segment) is not Coded:
            return self.blocks(real, most_rows)
        return (self._beside(block, 0) for block in self._numbers.blocks(real, most_rows))

    def _beside(self, numbers: Block, converter: int) -> Block:
        columns = zip(self.codes, self.places.sizes.tolist(), self.places.starts.tolist(), strict=True)
        fields = [
            each.fields(numbers.start, size, start, self.n_columns) for each, size, start in columns if size
        ]
        categorical = np.array(fields, np.int64).reshape(-1, SPARE + 1)
        tables = (
            *table_fields(numbers.source),
            *table_fields(self.places.numbers),
            *table_fields(categorical),
        )
        source = np.array([[converter, True, self.n_columns, *tables]], np.int64)
        return Block(numbers.start, numbers.stop, source, (self, numbers, categorical))

    def take(self, indexes: Array) -> Rows:
        return CodedRows(
            self._numbers.take(indexes), [Codes(each.levels(indexes)) for each in self.codes], self.places
        )

    def take_columns(self, columns: Array) -> Rows:
        numbers, codes = np.flatnonzero(np.isin(self.places.numbers, columns)), []
        places, positions = self.places.among(columns), np.full(self.n_columns, -1)
        positions[columns] = np.arange(len(columns))
        for each, span, start in zip(self.codes, self.places.spans(), places.starts, strict=True):
            codes.append(each.renumbered((positions[span] - start).clip(min=-1)))
        return CodedRows(
            self._numbers.take_columns(numbers) if len(numbers) else no_numbers(self.n_rows), codes, places
        )

    def without_levels(self, is_dropped: Array) -> Rows:
        pairs = zip(self.codes, self.places.spans(), strict=True)
        codes = [
            each.renumbered(np.where(is_dropped[span], -1, np.arange(span.stop - span.start)))
            for each, span in pairs
        ]
        return CodedRows(self._numbers, codes, self.places)

    def dense(self) -> Array:
        cells = np.zeros((self.n_rows, self.n_columns), self.real)
        cells[:, self.places.numbers] = self._numbers.dense()
        for levels, start in zip(self.levels(), self.places.starts, strict=True):
            cells[levels >= 0, start + levels[levels >= 0]] = 1
        return cells


def no_numbers(n_rows: int) -> Rows:
    return ArrayRows(np.empty((n_rows, 0)))


class MatchedRows(CodedRows):
    """A table's own rows, which know what each cell holds, and how many have a level that `columns` lack."""

    def __init__(
        self,
        numbers: Rows,
        codes: Sequence[Codes],
        columns: Columns,
        unseen: Mapping[int, int],
        dictionaries: Sequence[Dictionary] = (),
    ) -> None:
        super().__init__(numbers, codes, columns.places)
        self.columns, self.unseen, self.dictionaries = columns, unseen, dictionaries
        numbers.labels = list(map(columns.key, columns.numeric))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._numbers, self.codes, self.columns, self.unseen)

    def described(self) -> Columns:
        return self.columns


def matched(
    numbers: Rows, dictionaries: Sequence[Dictionary], columns: Columns, n_jobs: int | None
) -> MatchedRows:
    codes, unseen = codes_for(dictionaries, columns.levels, n_jobs)
    return MatchedRows(numbers, codes, columns, unseen, dictionaries)
