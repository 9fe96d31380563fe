"""Dividing rows into training sets and held-out ones, by one rule wherever the rows are kept."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np

from fastclf.arrays import Array
from fastclf.rows.labelled import Batch, Dataset
from fastclf.rows.labels import merged_classes, require_two_classes

# The indexes of the training rows and of the held-out rows.
Split = tuple[Array, Array]
NO_FOLD = -1


class Splits(Protocol):
    def __len__(self) -> int: ...

    def repeats(self, batch: Batch) -> Sequence[Array]:
        """For each split, how many times each of the batch's rows is in its training set."""

    def held_out(self, batch: Batch) -> Sequence[Array]:
        """For each split, the ascending indexes of its held-out rows in the batch."""


@dataclass(frozen=True)
class ListedSplits:
    """Of rows in memory."""

    splits: Sequence[Split]

    def __len__(self) -> int:
        return len(self.splits)

    def repeats(self, batch: Batch) -> Sequence[Array]:
        return [np.bincount(train, minlength=batch.rows.n_rows) for train, _ in self.splits]

    def held_out(self, batch: Batch) -> Sequence[Array]:
        return [np.sort(test) for _, test in self.splits]


class _Census(NamedTuple):
    """Of a batch's rows with weight. The classes are in order of appearance."""

    number: int
    classes: Array
    sizes: Array
    checksum: int


def _weighted(batch: Batch) -> Array | slice:
    return np.flatnonzero(batch.weights) if len(batch.weights) else slice(None)


def _by_class(codes: Array) -> Array:
    # NumPy sorts 16 bits in linear time.
    return (codes.astype(np.uint16) if codes.max(initial=0) < 2**16 else codes).argsort(kind="stable")


def _checksum(batch: Batch) -> int:
    return zlib.crc32(np.ascontiguousarray(batch.codes).data, batch.checksum)


def _census(batch: Batch) -> list[_Census]:
    codes = batch.codes[_weighted(batch)]
    sizes = np.bincount(codes)
    (present,) = np.nonzero(sizes)
    present = present[_by_class(codes)[(sizes.cumsum() - sizes)[present]].argsort()]
    return [_Census(batch.number, batch.classes[present], sizes[present], _checksum(batch))]


class StratifiedFolds:
    """scikit-learn's unshuffled `StratifiedKFold` over all rows with weight. One pass counts their labels.

    The classes, in order of appearance, are dealt round the folds. That sets how many rows of a class
    each fold gets, and the class's rows then fill the folds in order.
    """

    def __init__(self, data: Dataset, n_folds: int) -> None:
        counted = data.total(_census)
        self._classes = classes = reduce(merged_classes, [np.sort(each.classes) for each in counted])
        require_two_classes(classes)
        sizes, appearance = np.zeros(len(classes), np.int64), dict[int, None]()
        # For each batch, the rows of each class that come before it.
        self._batches = {}
        for each in counted:
            self._batches[each.number] = sizes.copy(), each.checksum
            positions = classes.searchsorted(each.classes)
            sizes[positions] += each.sizes
            appearance.update(dict.fromkeys(positions.tolist()))
        if sizes.sum() < n_folds:
            raise ValueError(
                f"cv={n_folds} needs that many rows with weight, and there are only {sizes.sum()}; "
                "lower cv or add rows"
            )
        order, ends, places = list(appearance), np.empty_like(sizes), np.arange(n_folds)
        ends[order] = sizes[order].cumsum()
        dealt = (places - (ends - sizes)[:, None]) // n_folds - (places - ends[:, None]) // n_folds
        # Where each fold starts among each class's rows, and where the last ends.
        self._bounds = np.pad(dealt.cumsum(axis=1), [(0, 0), (1, 0)])

    def __len__(self) -> int:
        return int(self._bounds.shape[1]) - 1

    def of(self, batch: Batch) -> Array:
        """Each row's fold."""
        before, checksum = self._batches.get(batch.number, (np.empty(0), None))
        if checksum != _checksum(batch):
            raise ValueError(
                "the rows came in another order in a later pass, so they cannot be kept in their folds; "
                "call persist() on a Dask collection that shuffles or samples, sort a lazy frame by a unique "
                "key, and leave files unchanged"
            )
        kept = _weighted(batch)
        codes = batch.recoded(self._classes).codes[kept]
        after = before + np.bincount(codes, minlength=len(before))
        dealt = np.diff(self._bounds.clip(before[:, None], after[:, None]))
        chosen, folds = np.empty(len(codes), np.int32), np.full(len(batch.codes), NO_FOLD, np.int32)
        chosen[_by_class(codes)] = np.tile(np.arange(len(self), dtype=np.int32), len(before)).repeat(
            dealt.ravel()
        )
        folds[kept] = chosen
        return folds

    def repeats(self, batch: Batch) -> Sequence[Array]:
        folds = self.of(batch)
        return [folds != fold for fold in range(len(self))]

    def held_out(self, batch: Batch) -> Sequence[Array]:
        folds = self.of(batch)
        return [np.flatnonzero(folds == fold) for fold in range(len(self))]


def empty_split(split: int, side: str) -> ValueError:
    return ValueError(f"split {split} of cv has no {side} rows with any weight; use other splits")


def folds_of(splits: Sequence[Split], n_rows: int) -> Array | None:
    """Each row's fold, if every row is held out once and each training set is all the other folds."""
    folds = np.full(n_rows, NO_FOLD, np.int32)
    for fold, (train, test) in enumerate(splits):
        is_whole = (np.bincount(np.concatenate([train, test]), minlength=n_rows) == 1).all()
        if not is_whole or (folds[test] != NO_FOLD).any():
            return None
        folds[test] = fold
    return None if (folds == NO_FOLD).any() else folds
