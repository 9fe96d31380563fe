"""Training data in Dask arrays and DataFrames: each partition is a `Batch`, measured where it lies."""

import copy
import operator
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import accumulate, pairwise, repeat
from typing import Any, Generic

import numpy as np
from dask import is_dask_collection
from dask.task_spec import TaskRef
from scipy.sparse import issparse

from fastclf.arrays import Array, Real
from fastclf.rows.columns import as_rows
from fastclf.rows.dealing import RUN_ROWS, hand_of
from fastclf.rows.declaring import Named
from fastclf.rows.labelled import Batch, Dataset, Total, as_weights, joined
from fastclf.rows.labels import encode_labels
from fastclf.rows.pairing import Pairing, has_disk_shuffle, index_of
from fastclf.rows.partitions import Partitions, computed_together, in_partition, no_rows
from fastclf.schema import Columns

# The results that one task adds up.
FAN_IN = 8
# `mixed` brings about this many bytes of rows to this process at a time, from at least this many partitions.
MIXED_BYTES = 2**26
MIXED_PARTITIONS = 8


class DaskDataset(Dataset):
    """y and the weights are matched with the rows of X by position. Each may be in Dask or in memory."""

    def __init__(
        self, X: Any, y: Any, sample_weight: Any, expected: Columns | None, model: str, named: Named
    ) -> None:
        if y is None:
            raise ValueError(f"{model} requires y to be passed, but the target y is None")
        empty = as_rows(no_rows(X) if expected else _typed_sample(X), expected, model, named)
        self.columns, self._real, self._model = expected or empty.described(), empty.real, model
        if not self.columns.count:
            raise ValueError("X is empty: it has no columns; pass at least one")
        self._rows = rows = Partitions.of(X)
        self._inputs = [rows, _labels_beside(rows, y)]
        if sample_weight is not None:
            self._inputs.append(_weights_beside(rows, sample_weight))
        self._needs_proof = _shuffled_apart(X, y=y, sample_weight=sample_weight)

    @property
    def real(self) -> Real:
        return self._real

    def read_as(self, columns: Columns, n_jobs: int | None) -> Dataset:
        other = copy.copy(self)
        other.columns = columns
        return other

    @property
    def _on_batch(self) -> Callable[..., Any]:
        return partial(_on_batch, self.columns, self._model)

    def total(self, measure: Callable[[Batch], Total]) -> Total:
        rows, *others = self._inputs
        sums = rows.map(
            "measure", partial(_paired, partial(self._on_batch, measure), self._needs_proof), *others
        )
        while len(keys := sums.keys) > 1:
            groups = (keys[start : start + FAN_IN] for start in range(0, len(keys), FAN_IN))
            sums = sums.derive("add", ((_add, *map(TaskRef, group)) for group in groups))
        paired: _Paired[Total] | None = sums.compute()[0]
        if paired is None:
            raise ValueError("X is empty: none of its partitions has any rows; pass at least one row")
        for pairing in paired.pairings:
            pairing.check()
        return paired.total

    @cached_property
    def _extents(self) -> Array:
        """The rows and the bytes of each partition. Only a pass can tell the size of sparse blocks."""
        extent = partial(_extent, np.dtype(self.real).itemsize, self.segment.cells_per_row)
        return np.transpose(self._rows.map("extent", extent).compute())

    def mixed(self, random: np.random.Generator | None) -> Iterator[Batch]:
        lengths, sizes = self._extents
        filled = np.flatnonzero(lengths)
        if random is None:
            for index in filled.tolist():
                n_rounds = -(-sizes[index] // MIXED_BYTES)
                yield from self._dealt([index], np.arange(n_rounds)[None], -(-lengths[index] // n_rounds))
            return
        n_groups = min(-(-sizes.sum() // MIXED_BYTES), max(1, len(filled) // MIXED_PARTITIONS))
        # A group has one partition from each stretch of the data, so it is a fair mix of sorted rows too.
        stretches = np.tile(np.arange(n_groups), (-(-len(filled) // n_groups), 1))
        group_of = random.permuted(stretches, axis=1).ravel()[: len(filled)]
        for group in (filled[group_of == number] for number in range(n_groups)):
            hands = np.tile(np.arange(-(-sizes[group].sum() // MIXED_BYTES)), (len(group), 1))
            yield from self._dealt(group.tolist(), random.permuted(hands, axis=1), RUN_ROWS)

    def _dealt(self, group: Sequence[int], hands: Array, run_rows: int) -> Iterator[Batch]:
        """Deal each partition's runs into hands. Round r joins hand `hands[p, r]` of each partition p."""
        rows, *others = (each.only(group) for each in self._inputs)
        # One task gathers a partition's inputs, so that X and y come from the same reading of their source.
        inputs, n_rounds = rows.map("inputs", _gather, *others), hands.shape[1]
        if n_rounds > 1:
            inputs = inputs.held()
        for round_of_hands in hands.T:
            calls = (
                (
                    _apply,
                    partial(self._on_batch, partial(hand_of, hand, n_rounds, run_rows), index),
                    TaskRef(key),
                )
                for hand, index, key in zip(round_of_hands, group, inputs.keys, strict=True)
            )
            if batches := [batch for batch in inputs.derive("deal", calls).compute() if batch.rows.n_rows]:
                yield joined(batches)


def _typed_sample(X: Any) -> Any:
    """Rows that show each column's kind. Whether objects are text, only their values can tell."""
    empty = no_rows(X)
    if not any(dtype == np.object_ for dtype in getattr(empty, "dtypes", ())):
        return empty
    objects = X[[name for name, dtype in empty.dtypes.items() if dtype == np.object_]]
    has_text = objects.map_partitions(_text_marks, meta=objects._meta.astype(bool)).any().compute()
    return empty.astype(dict.fromkeys(has_text.index[has_text], "string"))


def _text_marks(part: Any) -> Any:
    """One row, which says whether each column holds any text."""
    return part.map(lambda cell: isinstance(cell, str)).astype(bool).any().to_frame().T


def _shuffled_apart(X: Any, **others: Any) -> dict[str, bool]:
    """For each input with a value for every row, whether only one of it and X has a shuffle still to run."""

    def is_shuffled(given: Any) -> bool:
        return is_dask_collection(given) and has_disk_shuffle(Partitions.of(given).graph)

    return {
        name: is_shuffled(X) != is_shuffled(given)
        for name, given in others.items()
        if getattr(given, "ndim", isinstance(given, Sized))
    }


@dataclass(frozen=True)
class _Paired(Generic[Total]):
    total: Total
    pairings: list[Pairing]

    def __add__(self, other: "_Paired[Total]") -> "_Paired[Total]":
        return _Paired(
            operator.add(self.total, other.total), list(map(operator.add, self.pairings, other.pairings))
        )


def _paired(
    measure: Callable[..., Total | None],
    needs_proof: dict[str, bool],
    index: int,
    X: Any,
    labels: "_Labels",
    *weights: Any,
) -> _Paired[Total] | None:
    if (total := measure(index, X, labels, *weights)) is None:
        return None
    indexes = {"y": labels.index, "sample_weight": index_of(*weights or [None])}
    return _Paired(
        total, [Pairing.of(name, index_of(X), indexes[name], needs_proof[name]) for name in needs_proof]
    )


def computed_beside(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any]:
    """The labels and weights of rows in memory, of which either or both are lazy."""
    given = {"y": y, "sample_weight": sample_weight}
    lazy = {
        name: each for name, each in given.items() if is_dask_collection(each) and getattr(each, "ndim", 0)
    }
    if lazy:
        given |= zip(lazy, computed_together(list(lazy.values())), strict=True)
    for name, needs_proof in _shuffled_apart(X, y=y, sample_weight=sample_weight).items():
        Pairing.of(name, index_of(X), index_of(given[name]), needs_proof).check()
    y, sample_weight = (each.compute() if is_dask_collection(each) else each for each in given.values())
    return y, sample_weight


@dataclass(frozen=True)
class _Labels:
    """`index` is that of pandas, if the labels had one."""

    classes: Array
    codes: Array
    index: Any

    def __sizeof__(self) -> int:
        """Dask plans its transfers and its spilling by this."""
        return self.codes.nbytes


def _labels_beside(rows: Partitions, y: Any) -> Partitions:
    if not is_dask_collection(y):
        classes, codes = encode_labels(y)
        _check_count(rows, len(codes), "y")
        parts = (_Labels(classes, codes[span], index_of(y, span)) for span in _spans(rows))
        return rows.from_values("labels", parts)
    given = Partitions.of(y)
    labels = _cut_beside(rows, given, "y").map("labels", _encode)
    # Labels that are computed anew may come in another order each time, as after a shuffle, along with X.
    return labels.held() if given.is_in_memory else labels


def _weights_beside(rows: Partitions, sample_weight: Any) -> Partitions:
    if is_dask_collection(sample_weight) and sample_weight.ndim:
        return _cut_beside(rows, Partitions.of(sample_weight), "sample_weight")
    if np.ndim(sample_weight) == 0:
        return rows.from_values("weights", repeat(as_weights(sample_weight, 1)[0], len(rows.keys)))
    weights = as_weights(sample_weight, sum(rows.lengths))
    if index_of(sample_weight) is None:
        return rows.from_values("weights", (weights[span] for span in _spans(rows)))
    return rows.from_values("weights", (sample_weight.iloc[span] for span in _spans(rows)))


def _spans(rows: Partitions) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *accumulate(rows.lengths)])]


def _cut_beside(rows: Partitions, column: Partitions, name: str) -> Partitions:
    if len(rows.keys) == len(column.keys) and not (rows.known_lengths or column.known_lengths):
        # Columns of one DataFrame. Counting their rows would cost a pass, so each task checks its own.
        return column
    _check_count(rows, sum(column.lengths), name)
    return column.cut_to(rows.lengths)


def _check_count(rows: Partitions, count: int, name: str) -> None:
    if count != sum(rows.lengths):
        raise ValueError(f"X has {sum(rows.lengths)} rows but {name} has {count}; pass one for each row")


def _encode(index: int, y: Any) -> _Labels:
    with in_partition(index):
        return _Labels(*encode_labels(y), index_of(y))


def _on_batch(
    columns: Columns,
    model: str,
    measure: Callable[[Batch], Total],
    index: int,
    X: Any,
    labels: _Labels,
    weights: Any = None,
) -> Total | None:
    """None for a partition with no rows."""
    with in_partition(index):
        for name, column in ("y", labels.codes), ("sample_weight", weights):
            if np.ndim(column) and len(column) != X.shape[0]:
                raise ValueError(
                    f"X has {X.shape[0]} rows but {name} has {len(column)}; take both from one DataFrame, "
                    f"or pass {name} as an array with known chunk sizes"
                )
        if not X.shape[0]:
            return None
        rows = as_rows(X, columns, model)
        weights = as_weights(weights, rows.n_rows)
        return measure(Batch(columns, rows, labels.classes, labels.codes, weights, index))


def _add(*totals: Any) -> Any:
    present = [total for total in totals if total is not None]
    return reduce(operator.add, present) if present else None


def _extent(itemsize: int, n_columns: int, _: int, X: Any) -> tuple[int, int]:
    """A label and a weight take 12 bytes, and an entry's column 4."""
    n_rows = X.shape[0]
    return n_rows, 12 * n_rows + ((itemsize + 4) * X.nnz if issparse(X) else itemsize * n_rows * n_columns)


def _gather(_: int, *blocks: Any) -> tuple[Any, ...]:
    return blocks


def _apply(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(*arguments)
