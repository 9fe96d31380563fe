"""The first pass of a logistic fit: the classes, and where and how widely each column varies."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastclf.gaussian.accumulating import Covariance
from fastclf.gaussian.moments import ClassMoments, moments_of
from fastclf.kernels.sparse import add_column_sums, sparse_sums
from fastclf.machinery.launch import scratch
from fastclf.machinery.parts import part_count
from fastclf.machinery.threads import CALL_WORK
from fastclf.rows.base import Array
from fastclf.rows.columns import Columns
from fastclf.rows.errors import check_finite, overflow_error
from fastclf.rows.labelled import ONE_CLASS, Batch, Dataset, thinned
from fastclf.rows.labels import merged_classes
from fastclf.rows.sparse import SparseRows

_SAMPLE_ROWS = 4096
_GLIMPSED_ROWS = 32
# With less than this share of the cells filled, reading only the entries is quicker.
_SPARSE_SHARE = 0.25
# A column's variance is this many times that of its ordinary cells if it holds a code such as 99999.
_RULED_BY_OUTLIERS = 1e5


class Survey(NamedTuple):
    """`counts` are sums of weights. `moments` have the covariance, if that was asked for."""

    classes: Array
    counts: Array
    n_rows: int
    mean: Array
    variance: Array
    moments: ClassMoments | None
    # The mean and variance again, but those of the ordinary cells in a column that a few far ones rule.
    middle: Array
    typical: Array
    # The entries of an average row, if all rows are sparse enough that reading only those is quicker.
    row_entries: int | None


@dataclass(frozen=True)
class _Census:
    """What a survey needs of each batch. The `moments` may count all classes as one."""

    classes: Array
    counts: Array
    moments: ClassMoments
    # The rows, with or without weight, and their entries, which are infinite unless they are stored sparse.
    size: Array
    # A few dense rows, or else the sparse rows' `_ordinary_square`.
    glimpse: Array
    ordinary_square: Array | float = np.inf

    def __add__(self, other: "_Census") -> "_Census":
        classes = merged_classes(self.classes, other.classes)
        counts = np.zeros(len(classes))
        for each in self, other:
            counts[classes.searchsorted(each.classes)] += each.counts
        glimpse = np.concatenate([self.glimpse, other.glimpse])
        return _Census(
            classes,
            counts,
            self.moments.as_one_class() + other.moments.as_one_class(),
            self.size + other.size,
            glimpse[:: len(glimpse) // (2 * _GLIMPSED_ROWS) + 1],
            np.minimum(self.ordinary_square, other.ordinary_square),
        )

    def survey(self) -> Survey:
        moments, (mean, variance) = self.moments, self.moments.overall()
        centre, ordinary = np.zeros(len(mean)), self.ordinary_square
        if len(self.glimpse):
            places = np.array([1, 8, 15]) * len(self.glimpse) // 16
            low, centre, high = np.sort(self.glimpse, axis=0)[places].astype(np.float64)
            # Seven eighths of a normal column lie within three standard deviations' width.
            ordinary = ((high - low) / 3) ** 2
        is_ruled = (ordinary > 0) & (variance > _RULED_BY_OUTLIERS * ordinary)
        n_rows, n_entries = self.size.tolist()
        return Survey(
            self.classes,
            self.counts,
            moments.n_rows,
            mean,
            variance,
            moments if moments.covariance == "pooled" else None,
            np.where(is_ruled, centre, mean),
            np.where(is_ruled, ordinary, variance),
            int(n_entries // n_rows) if n_entries < _SPARSE_SHARE * n_rows * len(mean) else None,
        )


def is_sparse(data: Dataset) -> bool:
    """Whether rows in memory are sparse enough. Of any others, only a survey can tell."""
    rows = data.rows if isinstance(data, Batch) else None
    return isinstance(rows, SparseRows) and rows.n_entries < _SPARSE_SHARE * rows.n_rows * rows.n_columns


def quick_survey(data: Dataset, n_jobs: int | None) -> Survey:
    """From a sample of many rows in memory, which saves a pass. Then only the total of `counts` is exact."""
    if isinstance(data, Batch) and not is_sparse(data) and data.rows.n_rows >= 64 * _SAMPLE_ROWS:
        weights, n_rows = data.weights, data.rows.n_rows
        # A bad cell is reported with its row among all of them.
        with suppress(ValueError):
            sample = survey(thinned(data, n_rows // _SAMPLE_ROWS), n_jobs)
            # Whether a class has weight, and whether a column is constant, only all rows can tell.
            if len(sample.classes) == len(data.classes) and sample.variance.all():
                total = weights.sum() if len(weights) else n_rows
                n_rows = int(np.count_nonzero(weights)) if len(weights) else n_rows
                counts = sample.counts * (total / sample.counts.sum())
                return sample._replace(counts=counts, n_rows=n_rows, row_entries=None)
    return survey(data, n_jobs)


def survey(data: Dataset, n_jobs: int | None, with_covariance: bool = False) -> Survey:
    return data.total(partial(_census, "pooled" if with_covariance else "diagonal", n_jobs)).survey()


def _census(covariance: Covariance, n_jobs: int | None, batch: Batch) -> _Census:
    rows = batch.rows
    size = np.array([rows.n_rows, rows.n_entries if isinstance(rows, SparseRows) else np.inf])
    if covariance == "diagonal" and isinstance(rows, SparseRows) and is_sparse(batch):
        weights = batch.weights if len(batch.weights) else np.ones(rows.n_rows)
        counts = np.bincount(batch.codes, weights, len(batch.classes))
        moments = _sparse_moments(batch.columns, rows, weights, n_jobs)
        no_rows = np.empty((0, rows.n_columns))
        return _Census(
            batch.classes[counts > 0], counts[counts > 0], moments, size, no_rows, _ordinary_square(rows)
        )
    moments = moments_of(batch, covariance, n_jobs)
    glimpse = rows.take(np.arange(0, rows.n_rows, rows.n_rows // _GLIMPSED_ROWS + 1)).dense()
    return _Census(moments.classes, moments.counts, moments, size, glimpse)


def _sparse_moments(columns: Columns, rows: SparseRows, weights: Array, n_jobs: int | None) -> ClassMoments:
    """Of all classes as one, from the entries alone."""
    total = weights.sum(keepdims=True)
    shares = weights / (total.item() or 1)
    with np.errstate(all="ignore"):
        mean, square = (_column_sums(rows, shares, squared, n_jobs) for squared in (False, True))
    if not np.isfinite(square).all():
        check_finite(rows)
        raise overflow_error(rows, int(np.isfinite(square).argmin()))
    # These sums cancel where a column is full and nearly constant, and repeated entries make the squares
    # too small. The variance only sizes steps, so a floor is enough.
    variance = np.maximum(square - mean * mean, 1e-14 * square)
    variance = np.where(square < mean * mean * (1 - 1e-9), square, variance)
    n_rows, scatter = int(np.count_nonzero(weights)), total * variance[None]
    return ClassMoments("diagonal", columns, ONE_CLASS, total, mean[None], scatter, n_rows, rows.rounding())


def _ordinary_square(rows: SparseRows) -> Array:
    """Each column's mean square in the first or the last rows, whichever has no far cell.

    A rare column's one small entry would pass for its scale, so it takes several.
    """
    n_rows, squares = rows.n_rows // 32 + 1, []
    for start in (0, rows.n_rows - n_rows):
        entries = slice(*rows.matrix.indptr[[start, start + n_rows]])
        columns, values = rows.matrix.indices[entries], rows.matrix.data[entries].astype(np.float64)
        total, count = (np.bincount(columns, each, rows.n_columns) for each in (values * values, None))
        squares.append(np.where(count >= 3, total / n_rows, np.inf))
    return np.asarray(np.minimum(*squares))


def _column_sums(rows: SparseRows, weights: Array, squared: bool, n_jobs: int | None) -> Array:
    row_work = rows.row_work(1)
    n_parts = part_count(rows.n_rows * row_work, 8 * rows.n_columns, rows.n_rows * row_work)
    sums = np.zeros((n_parts, rows.n_columns, 1))
    blocks = rows.blocks_through(partial(sparse_sums, squared=squared), CALL_WORK // row_work + 1)
    for start, stop, source, _ in blocks:
        areas = scratch(np.float64, (1, 1))
        add_column_sums.run(
            n_parts, (stop - start) * row_work, n_jobs, areas, source, weights[start:stop], n_parts, sums
        )
    return np.asarray(sums.sum(axis=0)[:, 0])
