"""`FileDataset`: training data in files, read again for each pass."""

import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from fastclf.arrays import Real
from fastclf.errors import listed, shown
from fastclf.rows import file_features
from fastclf.rows.codes import Codes, without_tables
from fastclf.rows.declaring import declared
from fastclf.rows.dictionary import codes_for
from fastclf.rows.file_features import Advance, categories_of, real_of, rows_of, selection_of
from fastclf.rows.file_labels import Labels
from fastclf.rows.labelled import UNWEIGHTED, Batch, Dataset, Total, as_batch
from fastclf.rows.survey import Survey, survey_of
from fastclf.schema import Columns
from fastclf.tables import Chunk, ColumnError, Selection, Table

# Files up to this size may be few enough cells to keep in memory, and are then read only once.
_SMALL_BYTES = 64 << 20


@dataclass(frozen=True)
class Roles:
    """The columns that the user has named. All others are features."""

    label: str
    weight: str | None
    dropped: Sequence[str]
    categorical: Sequence[str]

    @property
    def weights(self) -> list[str]:
        return [self.weight] if self.weight else []

    @property
    def not_features(self) -> list[str]:
        return [self.label, *self.weights, *self.dropped]

    @property
    def names(self) -> list[str]:
        return [*self.not_features, *self.categorical]


def columns_of(table: Table, roles: Roles) -> tuple[Columns, list[str]]:
    """The model's columns, with no levels so far, and the names of those that are categorical in any case."""
    names = table.names_except(roles.not_features, also=roles.categorical)
    unnamed = table.names_except(roles.names)
    if not names:
        raise ColumnError(f"{table.paths[0]}: has no column left to fit on; drop fewer")
    for name in roles.categorical:
        if table.names_except([*roles.not_features, name], also=roles.categorical) == names:
            raise ColumnError(
                f"--categorical {shown(name)} is also the label, the weight or dropped; give it one role"
            )
    judged = [name for name in unnamed if not table.is_category(name)]
    kinds = table.non_numbers(judged)
    if refused := [kind for kind in dict.fromkeys(kinds.values()) if kind != "text"]:
        held = ", and ".join(
            f"column {listed([name for name in kinds if kinds[name] == kind])} holds {kind}"
            for kind in refused
        )
        raise ColumnError(
            f"{table.paths[0]}: {held}, not numbers; turn each such column into numbers, "
            "or give it to --categorical or to --drop"
        )
    trusted = sorted(set(names) - set(judged), key=names.index)
    return replace(declared(len(names), tuple(names), [*trusted, *kinds]), label=roles.label), trusted


@dataclass(frozen=True, eq=False)
class FileDataset(Dataset):
    table: Table
    columns: Columns
    roles: Roles
    labels: Labels
    advance: Advance

    @property
    def real(self) -> Real:
        return real_of(self.table, self.columns)

    def total(self, measure: Callable[[Batch], Total]) -> Total:
        return reduce(operator.add, map(measure, self.mixed(None)))

    def mixed(self, random: np.random.Generator | None) -> Iterator[Batch]:
        if random is None:
            batches = map(self._batch_of, self._frames())
            yield from (replace(batch, number=number) for number, batch in enumerate(batches))
            return
        with closing(self.table.mixed_chunks(self._wanted, seed=int(random.integers(2**63)))) as rounds:
            for chunks in rounds:
                if frames := [self._frame_of(chunk) for chunk in chunks if len(chunk)]:
                    yield from map(self._batch_of, self._shuffled(_joined(frames), random))

    def survey(self, trusted: Collection[int], n_jobs: int | None) -> Survey:
        wanted = Selection(self.roles.weights, [self.roles.label], categories=self.columns.categorical_names)
        with closing(self.table.chunks(wanted)) as chunks:
            return reduce(operator.add, (self._survey_of(chunk, trusted, n_jobs) for chunk in chunks))

    def _survey_of(self, chunk: Chunk, trusted: Collection[int], n_jobs: int | None) -> Survey:
        self.advance(chunk.size)
        weights = (
            chunk.numbers.to_series().to_numpy().clip(min=0).astype(np.float64)
            if self.roles.weight
            else UNWEIGHTED
        )
        return survey_of(categories_of(self.table, chunk), weights, self.columns, trusted, n_jobs)

    def read_as(self, columns: Columns, n_jobs: int | None) -> Dataset:
        return replace(self, columns=columns)

    def held_if_small(self) -> Dataset:
        if self.table.size > _SMALL_BYTES:
            return self
        frames, n_rows = [], 0
        for frame in self._frames():
            frames.append(frame)
            if (n_rows := n_rows + frame.height) > self._most_rows:
                return self
        return self._batch_of(_joined(frames))

    @property
    def _most_rows(self) -> int:
        return file_features.MOST_CELLS // self.columns.count + 1

    @property
    def _wanted(self) -> Selection:
        return selection_of(self.columns, numbers=self.roles.weights, text=[self.roles.label])

    def _frames(self) -> Iterator[pl.DataFrame]:
        with closing(self.table.chunks(self._wanted)) as chunks:
            for chunk in filter(len, chunks):
                yield from map(self._frame_of, chunk.sliced(self._most_rows))

    def _frame_of(self, chunk: Chunk) -> pl.DataFrame:
        """The model's numbers, then its levels, then the labels, then any weights."""
        codes, _ = codes_for(categories_of(self.table, chunk), self.columns.levels, None)
        codes = without_tables(codes, self.columns.places.sizes.tolist(), None)
        vectors = [
            *chunk.numbers.get_columns()[: len(self.columns.numeric)],
            *[each.indexes for each in codes],
        ]
        weights = [chunk.numbers[name].cast(pl.Float64).fill_null(np.nan) for name in self.roles.weights]
        for each in weights:
            chunk = chunk.flagging(
                each.is_nan() | (each < 0),
                each,
                lambda cell: f"has a weight of {cell}; weights must be finite and not negative",
            )
        chunk.raise_if_bad()
        self.advance(chunk.size)
        return pl.DataFrame(
            {str(at): each for at, each in enumerate([*vectors, self.labels.of(chunk), *weights])}
        )

    def _shuffled(self, frame: pl.DataFrame, random: np.random.Generator) -> Iterator[pl.DataFrame]:
        for rows in np.array_split(random.permutation(frame.height), frame.height // self._most_rows + 1):
            # Sorted, so that memory is read in order. The ascent shuffles the rows of each batch itself.
            yield frame[np.sort(rows)]

    def _batch_of(self, frame: pl.DataFrame) -> Batch:
        count, series = self.columns.count, frame.get_columns()
        vectors, n_numbers = [each.to_numpy() for each in series[:count]], len(self.columns.numeric)
        rows = rows_of(
            vectors[:n_numbers], list(map(Codes, vectors[n_numbers:])), self.columns, self.real, {}
        )
        return as_batch(rows, series[count], series[-1] if self.roles.weight else None, self.columns)


def _joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames, how="vertical_relaxed")
