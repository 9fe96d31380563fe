"""`FileDataset`: the training data of `fastclf fit`, read again for each pass."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from fastclf import tables
from fastclf.arrays import Array, Real
from fastclf.cli.categories import Labels, levels_of
from fastclf.cli.inputs import MOST_CELLS, features_of, numeric_names, real_of
from fastclf.cli.terminal import Advance
from fastclf.errors import listed, shown
from fastclf.rows.labelled import Batch, Dataset, Total, as_batch
from fastclf.schema import Columns
from fastclf.tables import ColumnError, Selection, Table

# Files up to this size may be few enough cells to keep in memory, and are then read only once.
_SMALL_BYTES = 64 << 20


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


class _Part(NamedTuple):
    features: pl.DataFrame
    labels: pl.Series
    weights: pl.Series | None

    def take(self, rows: Array) -> "_Part":
        weights = None if self.weights is None else self.weights[rows]
        return _Part(self.features[rows], self.labels[rows], weights)


def columns_of(table: Table, roles: Roles, advance: Advance) -> Columns:
    """The model's columns. Finding the levels of categorical ones takes a pass."""
    names = table.names_except(roles.not_features, also=roles.categorical)
    numeric = table.names_except(roles.names)
    if not names:
        raise ColumnError(f"{table.paths[0]}: has no column left to fit on; drop fewer")
    for name in roles.categorical:
        if table.names_except([*roles.not_features, name], also=roles.categorical) == names:
            raise ColumnError(
                f"--categorical {shown(name)} is also the label, the weight or dropped; give it one role"
            )
    if kinds := table.non_numbers(numeric):
        held = ", and ".join(
            f"column {listed([name for name in kinds if kinds[name] == kind])} holds {kind}"
            for kind in dict.fromkeys(kinds.values())
        )
        raise ColumnError(
            f"{table.paths[0]}: {held}, not numbers; give each such column to --categorical or to --drop"
        )
    categorical = [name for name in names if name not in numeric]
    return Columns(len(names), tuple(names), levels_of(table, categorical, advance) if categorical else {})


@dataclass(frozen=True, eq=False)
class FileDataset(Dataset):
    table: Table
    columns: Columns
    roles: Roles
    labels: Labels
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
        return _Part(features, self.labels.of(batch), weights)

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
