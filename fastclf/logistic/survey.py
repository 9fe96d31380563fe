"""The first pass of a logistic fit: the classes, and where and how widely each column varies."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastclf.gaussian.accumulating import Covariance
from fastclf.gaussian.moments import ClassMoments, moments_of
from fastclf.kernels.launch import scratch
from fastclf.kernels.parts import part_count
from fastclf.kernels.sparse import add_column_sums, sparse_sums
from fastclf.kernels.threads import CALL_WORK
from fastclf.rows.base import Array
from fastclf.rows.errors import check_finite, overflow_error
from fastclf.rows.labelled import Batch, Dataset, thinned
from fastclf.rows.sparse import SparseRows

_SAMPLE_ROWS = 4096
_GLIMPSED_ROWS = 32
# A column's variance is this many times that of its ordinary cells if it holds a code such as 99999.
_RULED_BY_OUTLIERS = 1e5


class Survey(NamedTuple):
    """`counts` are sums of weights.

    `moments` are those of dense rows, or of sparse ones if a covariance was asked for.
    """

    classes: Array
    counts: Array
    n_rows: int
    mean: Array
    variance: Array
    moments: ClassMoments | None
    # The mean and variance again, but those of the ordinary cells in a column that a few far ones rule.
    middle: Array
    typical: Array


@dataclass(frozen=True)
class _Glimpse:
    """Moments, and a few of their rows."""

    moments: ClassMoments
    rows: Array

    @classmethod
    def of(cls, covariance: Covariance, n_jobs: int | None, batch: Batch) -> "_Glimpse":
        places = np.arange(0, batch.rows.n_rows, batch.rows.n_rows // _GLIMPSED_ROWS + 1)
        return cls(moments_of(batch, covariance, n_jobs), batch.rows.take(places).dense())

    def __add__(self, other: "_Glimpse") -> "_Glimpse":
        rows = np.concatenate([self.rows, other.rows])
        return _Glimpse(self.moments + other.moments, rows[:: len(rows) // (2 * _GLIMPSED_ROWS) + 1])

    def survey(self) -> Survey:
        moments, (mean, variance) = self.moments, self.moments.overall()
        low, middle, high = np.sort(self.rows, axis=0)[np.array([1, 8, 15]) * len(self.rows) // 16].astype(
            np.float64
        )
        # Seven eighths of a normal column lie within three standard deviations' width.
        typical = _typical(variance, ((high - low) / 3) ** 2)
        middle = np.where(typical < variance, middle, mean)
        return Survey(
            moments.classes, moments.counts, moments.n_rows, mean, variance, moments, middle, typical
        )


def _typical(variance: Array, ordinary: Array) -> Array:
    return np.where((ordinary > 0) & (variance > _RULED_BY_OUTLIERS * ordinary), ordinary, variance)


def is_sparse(data: Dataset) -> bool:
    """Whether the rows are sparse enough that reading only their entries is quicker."""
    rows = data.rows if isinstance(data, Batch) else None
    return isinstance(rows, SparseRows) and 4 * rows.n_entries < rows.n_rows * rows.n_columns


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
                return sample._replace(
                    counts=sample.counts * (total / sample.counts.sum()), n_rows=n_rows, moments=None
                )
    return survey(data, n_jobs)


def survey(data: Dataset, n_jobs: int | None, with_covariance: bool = False) -> Survey:
    if with_covariance or not is_sparse(data):
        return data.total(partial(_Glimpse.of, "pooled" if with_covariance else "diagonal", n_jobs)).survey()
    assert isinstance(data, Batch) and isinstance(data.rows, SparseRows)
    weights = data.weights if len(data.weights) else np.ones(data.rows.n_rows)
    counts = np.bincount(data.codes, weights, len(data.classes))
    shares = weights / (counts.sum() or 1)
    with np.errstate(all="ignore"):
        mean, square = (_column_sums(data.rows, shares, squared, n_jobs) for squared in (False, True))
    if not np.isfinite(square).all():
        check_finite(data.rows)
        raise overflow_error(data.rows, int(np.isfinite(square).argmin()))
    # These sums cancel where a column is full and nearly constant, and repeated entries make the squares
    # too small. The variance only sizes steps, so a floor is enough.
    variance = np.maximum(square - mean * mean, 1e-14 * square)
    variance = np.where(square < mean * mean * (1 - 1e-9), square, variance)
    typical = _typical(variance, _ordinary_square(data.rows))
    middle, n_rows = np.where(typical < variance, 0, mean), int(np.count_nonzero(weights))
    return Survey(data.classes[counts > 0], counts[counts > 0], n_rows, mean, variance, None, middle, typical)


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
