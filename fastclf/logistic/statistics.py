"""The first pass of a logistic fit: the classes, and where and how widely each column varies."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.gaussian.moments import ClassMoments, moments_of
from fastclf.gaussian.scatter import Covariance
from fastclf.logistic.census import Census, Population
from fastclf.rows.errors import check_finite, overflow_error
from fastclf.rows.labelled import ONE_CLASS, Batch, Dataset, thinned
from fastclf.rows.labels import merged_classes
from fastclf.rows.segments import Segment

# A sample of this many rows gives variances to 2%, and is taken where it costs at most this share of a pass.
_SAMPLE_ROWS, _MOST_SAMPLE_COST = 4096, 1 / 64
NAN_ADVICE = ', or fit with missing="indicator"'


class Statistics(NamedTuple):
    """`counts` are sums of weights. The `moments` may count all classes as one."""

    classes: Array
    counts: Array
    n_rows: int
    mean: Array
    variance: Array
    moments: ClassMoments
    # The cheapest that serves every batch.
    segment: Segment
    # The `classes`, and those whose rows have no weight.
    labels: Array
    # Only those of a sample have one.
    census: Census | None = None

    def population(self, n_jobs: int | None) -> Population:
        """The counts and the mean of all rows. That takes a pass only if a census is still due."""
        if not self.census:
            return Population(self.counts, self.mean)
        if not self.census.population:
            self.census.population = statistics_of(self.census.rows, n_jobs).population(n_jobs)
        return self.census.population


@dataclass(frozen=True)
class _BatchStatistics:
    classes: Array
    counts: Array
    moments: ClassMoments
    segment: Segment
    labels: Array

    def __add__(self, other: "_BatchStatistics") -> "_BatchStatistics":
        classes = merged_classes(self.classes, other.classes)
        counts = np.zeros(len(classes))
        for each in self, other:
            counts[classes.searchsorted(each.classes)] += each.counts
        moments = self.moments.as_one_class() + other.moments.as_one_class()
        labels = merged_classes(self.labels, other.labels)
        return _BatchStatistics(classes, counts, moments, self.segment + other.segment, labels)

    def finished(self) -> Statistics:
        moments, (mean, variance) = self.moments, self.moments.overall()
        return Statistics(
            self.classes,
            self.counts,
            moments.n_rows,
            mean,
            variance,
            moments,
            self.segment.cheapest(),
            self.labels,
        )


def statistics_of(
    data: Dataset, n_jobs: int | None, with_covariance: bool = False, is_exact: bool = False
) -> Statistics:
    """Unless `is_exact`, the variances of sparse columns are only good enough to size steps."""
    return data.total(
        partial(_of_batch, "pooled" if with_covariance else "diagonal", is_exact, n_jobs)
    ).finished()


def sampled_statistics(data: Dataset, n_jobs: int | None) -> Statistics:
    """From a sample, where that saves a pass. Then only the total of `counts` is exact."""
    if data.sample_cost(_SAMPLE_ROWS) <= _MOST_SAMPLE_COST:
        n_rows, n_weighted, weight, n_classes = data.total(_sizes).tolist()
        # A bad cell is reported with its row among all of them.
        with suppress(ValueError):
            sample = statistics_of(thinned(data, int(n_rows) // _SAMPLE_ROWS), n_jobs)
            # Whether a class has weight, and whether a column is constant, only all rows can tell.
            if len(sample.classes) == n_classes and sample.variance.all():
                counts = sample.counts * (weight / sample.counts.sum())
                return sample._replace(
                    counts=counts,
                    n_rows=int(n_weighted),
                    segment=data.segment.cheapest(),
                    census=Census(data),
                )
    return statistics_of(data, n_jobs)


def affords_covariance(data: Dataset) -> bool:
    """A covariance reads every cell, so it is out of proportion to passes that read only a few."""
    return data.segment.cheapest().cells_per_row == data.columns.n_features


def _sizes(batch: Batch) -> Array:
    n_rows, weights = batch.rows.n_rows, batch.weights
    weighted = (np.count_nonzero(weights), weights.sum()) if len(weights) else (n_rows, n_rows)
    return np.array([n_rows, *weighted, len(batch.classes)])


def _of_batch(covariance: Covariance, is_exact: bool, n_jobs: int | None, batch: Batch) -> _BatchStatistics:
    rows, weights = batch.rows, batch.weights
    if covariance != "diagonal" or not (spreads := rows.quick_spreads(weights, n_jobs)):
        moments = moments_of(batch, covariance, n_jobs, nan_advice=NAN_ADVICE)
        return _BatchStatistics(moments.classes, moments.counts, moments, rows.segment, batch.classes)
    if not np.isfinite(spreads.variance).all():
        check_finite(rows, nan_advice=NAN_ADVICE)
        raise overflow_error(rows, int(np.isfinite(spreads.variance).argmin()))
    mean, variance = observed[1] if is_exact and (observed := rows.observed_spreads(weights)) else spreads
    counts = np.bincount(batch.codes, weights if len(weights) else None, len(batch.classes)).astype(
        np.float64
    )
    total, n_rows = counts.sum(keepdims=True), int(np.count_nonzero(weights)) if len(weights) else rows.n_rows
    moments = ClassMoments(
        "diagonal",
        batch.columns,
        ONE_CLASS,
        total,
        mean[None],
        total * variance[None],
        n_rows,
        rows.rounding(),
    )
    return _BatchStatistics(
        batch.classes[counts > 0], counts[counts > 0], moments, rows.segment, batch.classes
    )
