"""The moments of each fold and of each training set."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from fastclf.arrays import Array
from fastclf.gaussian.moments import ClassMoments, moments_of
from fastclf.rows.labelled import Batch


def fold_moments(batch: Batch, folds: Array, n_folds: int, n_jobs: int | None, nan_advice: str) -> Array:
    """An array of each fold's `ClassMoments`, from one pass in which each fold's classes count as others."""
    n_classes = len(batch.classes)
    cells = folds.clip(min=0) * np.int64(n_classes) + batch.codes
    is_present = np.bincount(cells) > 0
    codes = (is_present.cumsum() - 1).astype(np.int32)[cells]
    by_cell = replace(batch, classes=np.flatnonzero(is_present), codes=codes)
    whole = moments_of(by_cell, "full", n_jobs, nan_advice=nan_advice)
    bounds = whole.classes.searchsorted(np.arange(n_folds + 1) * n_classes)
    sizes = np.bincount(folds[batch.weights > 0] if len(batch.weights) else folds, minlength=n_folds)
    parts = [
        replace(
            whole,
            classes=batch.classes[whole.classes[part] % n_classes],
            counts=whole.counts[part],
            means=whole.means[part],
            scatter=whole.scatter[part],
            n_rows=int(size),
            weightless=batch.classes[np.unique(whole.weightless % n_classes)],
        )
        for part, size in zip(map(slice, bounds, bounds[1:]), sizes, strict=True)
    ]
    return np.array(parts, object)


def complements(parts: Array, outside: tuple[ClassMoments, ...] = ()) -> Iterator[ClassMoments]:
    """For each part in turn, the sum of the others. Subtracting it from the total would lose digits."""
    if len(parts) == 1:
        yield from outside
        return
    first, second = np.array_split(parts, 2)
    yield from complements(first, (reduce(add, [*outside, *second]),))
    yield from complements(second, (reduce(add, [*outside, *first]),))


def moments_of_rows(batch: Batch, indexes: Array, n_jobs: int | None) -> ClassMoments:
    """Weights pick the rows out, so that none is copied."""
    repeats = np.bincount(indexes, minlength=batch.rows.n_rows).astype(np.float64)
    weights = repeats * batch.weights if len(batch.weights) else repeats
    return moments_of(replace(batch, weights=weights), "full", n_jobs)
