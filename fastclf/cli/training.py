"""`FileDataset`: the training data of `fastclf fit`, read again for each pass."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from fastclf import tables
from fastclf.arrays import Array, Real
from fastclf.cli.inputs import MOST_CELLS, features_of, numeric_names, real_of
from fastclf.cli.terminal import Advance
from fastclf.rows.columns import Columns
from fastclf.rows.labelled import Batch, Dataset, Total, as_batch
from fastclf.rows.spelling import appearance
from fastclf.tables import ColumnError, Selection, Table, TableError
from fastclf.tables.errors import listed, shown
from fastclf.tables.paths import is_delimited

MOST_LEVELS = 10_000
# Files up to this size may be few enough cells to keep in memory, and are then read only once.
_SMALL_BYTES = 64 << 20
# Grades such as 0.5 and 1.5 can be classes. More different fractions than this are measurements.
_MOST_FRACTIONS = 100
# NumPy has no type for these.
_NOT_CLASSES = (pl.Decimal, pl.Time, pl.Int128, pl.UInt128)


@dataclass(frozen=True)
class Roles:
    """The columns that the user has named. All others are numeric features."""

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


class LabelsAreText(Exception):
    """A text file's labels began as whole numbers, but not all of them are."""


class _Part(NamedTuple):
    features: pl.DataFrame
    labels: pl.Series
    weights: pl.Series | None

    def take(self, rows: Array) -> "_Part":
        weights = None if self.weights is None else self.weights[rows]
        return _Part(self.features[rows], self.labels[rows], weights)


def columns_of(table: Table, roles: Roles, advance: Advance) -> Columns:
    """The model's columns. Finding the levels of categorical ones takes a pass."""
    names, numeric = table.names_except(roles.not_features), table.names_except(roles.names)
    if not names:
        raise ColumnError(f"{table.paths[0]}: has no column left to fit on; drop fewer")
    for name in roles.categorical:
        if table.names_except([*roles.not_features, name]) == names:
            raise ColumnError(
                f"--categorical {shown(name)} is also the label, the weight or dropped; give it one role"
            )
    if text := table.text_columns(numeric):
        raise ColumnError(
            f"{table.paths[0]}: column {listed(text)} holds text, not numbers; "
            "give each such column to --categorical or to --drop"
        )
    categorical = [name for name in names if name not in numeric]
    return Columns(len(names), tuple(names), _levels(table, categorical, advance) if categorical else {})


def _levels(table: Table, names: list[str], advance: Advance) -> dict[str, tuple[str, ...]]:
    levels: dict[str, set[str]] = {name: set() for name in names}
    with closing(table.batches(Selection(text=names))) as batches:
        for batch in batches:
            for cells in batch.text:
                levels[cells.name].update(map(appearance, cells.unique().head(MOST_LEVELS + 1)))
                if len(levels[cells.name]) > MOST_LEVELS:
                    raise ColumnError(
                        f"{batch.source}: column {shown(cells.name)} has more than {MOST_LEVELS:,} levels, "
                        "too many to one-hot encode; --drop it"
                    )
            advance(batch.size)
    if not all(levels.values()):
        raise _no_rows(table)
    return {name: tuple(sorted(values)) for name, values in levels.items()}


def label_type(table: Table, label: str) -> pl.DataType:
    """The type of the first labels. A text file's are integers if that changes the spelling of none."""
    with closing(table.batches(Selection(text=[label]))) as batches:
        if (batch := next(filter(len, batches), None)) is None:
            raise _no_rows(table)
    labels = batch.text[label]
    if labels.dtype in _NOT_CLASSES:
        raise ColumnError(
            f"{batch.source}: column {shown(label)} holds {labels.dtype} values, which cannot be classes; "
            "store them as text or as 64-bit integers"
        )
    if not is_delimited(batch.source):
        return labels.dtype
    numbers = labels.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if not numbers.has_nulls() and numbers.filter(numbers % 1 != 0).n_unique() > _MOST_FRACTIONS:
        raise ColumnError(
            f"{batch.source}: column {shown(label)} holds continuous values, and a classifier needs a few "
            "discrete classes; bin it, or give another --label"
        )
    return pl.String() if _converted(labels, pl.Int64()) is None else pl.Int64()


@dataclass(frozen=True, eq=False)
class FileDataset(Dataset):
    table: Table
    columns: Columns
    roles: Roles
    label_type: pl.DataType
    allow_missing: bool
    advance: Advance

    @property
    def real(self) -> Real:
        return real_of(self.table, self.columns)

    def total(self, measure: Callable[[Batch], Total]) -> Total:
        return reduce(operator.add, map(measure, self.mixed(None)))

    def mixed(self, random: np.random.Generator | None) -> Iterator[Batch]:
        if random is None:
            yield from map(self._labelled, self._parts())
            return
        with closing(self.table.mixed_batches(self._wanted, seed=int(random.integers(2**63)))) as rounds:
            for batches in rounds:
                if parts := [self._part(batch) for batch in batches if len(batch)]:
                    yield from map(self._labelled, self._shuffled(_joined(parts), random))

    def held_if_small(self) -> Dataset:
        """All rows as one batch in memory, if they are few, and otherwise this data set."""
        if self.table.size > _SMALL_BYTES:
            return self
        parts, n_rows = [], 0
        for part in self._parts():
            parts.append(part)
            if (n_rows := n_rows + len(part.labels)) > self._most_rows:
                return self
        return self._labelled(_joined(parts))

    def with_text_labels(self) -> "FileDataset":
        return replace(self, label_type=pl.String())

    @property
    def _most_rows(self) -> int:
        return MOST_CELLS // self.columns.n_features + 1

    @property
    def _wanted(self) -> Selection:
        numbers = [*numeric_names(self.columns), *self.roles.weights]
        return Selection(numbers, [*self.columns.levels, self.roles.label], (), self.allow_missing)

    def _parts(self) -> Iterator[_Part]:
        with closing(self.table.batches(self._wanted)) as batches:
            for batch in filter(len, batches):
                yield from map(self._part, batch.sliced(self._most_rows))

    def _part(self, batch: tables.Batch) -> _Part:
        batch, features = features_of(batch, self.columns)
        weights = None
        if self.roles.weight:
            weights = batch.numbers[self.roles.weight].cast(pl.Float64).fill_null(np.nan)
            batch = batch.flagging(
                weights.is_nan() | (weights < 0),
                weights,
                lambda cell: f"has a weight of {cell}; weights must be finite and not negative",
            )
        batch.raise_if_bad()
        self.advance(batch.size)
        return _Part(features, self._labels(batch), weights)

    def _labels(self, batch: tables.Batch) -> pl.Series:
        given = batch.text[self.roles.label]
        # As text, 1.0 and true would be other classes than another file's 1 and True.
        is_respelt = self.label_type == pl.String and (given.dtype.is_float() or given.dtype == pl.Boolean)
        if not is_respelt and (labels := _converted(given, self.label_type)) is not None:
            return labels
        if self.label_type.is_integer() and given.dtype == pl.String:
            raise LabelsAreText
        raise ColumnError(
            f"{batch.source}: column {shown(given.name)} holds {given.dtype} labels, and an earlier file "
            f"holds {self.label_type}; give them one type"
        )

    def _shuffled(self, part: _Part, random: np.random.Generator) -> Iterator[_Part]:
        n_rows = len(part.labels)
        for rows in np.array_split(random.permutation(n_rows), n_rows // self._most_rows + 1):
            # Sorted, so that memory is read in order. The ascent shuffles the rows of each batch itself.
            yield part.take(np.sort(rows))

    def _labelled(self, part: _Part) -> Batch:
        return as_batch(part.features, part.labels, part.weights, self.columns)


def _joined(parts: Iterable[_Part]) -> _Part:
    features, labels, weights = zip(*parts, strict=True)
    joined_weights = None if weights[0] is None else pl.concat(weights)
    return _Part(pl.concat(features, how="vertical_relaxed"), pl.concat(labels), joined_weights)


def _converted(labels: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """None if any label would not be the same when converted back."""
    if labels.dtype == dtype:
        return labels
    try:
        converted = labels.cast(dtype)
    except pl.exceptions.PolarsError:
        return None
    return converted if converted.cast(labels.dtype).equals(labels) else None


def _no_rows(table: Table) -> TableError:
    return TableError(f"{table.paths[0]}: has no rows to fit on")
