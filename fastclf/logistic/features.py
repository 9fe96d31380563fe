"""What the logistic fits make of a raw table: means for its holes, and references for its levels."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastclf.arrays import Array
from fastclf.gaussian.moments import ClassMoments, moments_of
from fastclf.logistic.references import References
from fastclf.logistic.state import LogisticState
from fastclf.rows.errors import check_finite
from fastclf.rows.labelled import ONE_CLASS, Batch, Dataset
from fastclf.schema import Columns


@dataclass(frozen=True)
class _Observed:
    """Of the numeric columns, as one class."""

    moments: ClassMoments
    has_holes: Array

    def __add__(self, other: "_Observed") -> "_Observed":
        return _Observed(self.moments + other.moments, self.has_holes | other.has_holes)


def with_holes_filled(data: Dataset, earlier: LogisticState | None, n_jobs: int | None) -> Dataset:
    """One pass finds each numeric column's mean, and whether it has holes.

    A fill that an `earlier` chunk has used stays as it is, since its mark's coefficient goes with it.
    """
    columns = data.columns
    if not columns.numeric:
        return data
    seen = data.total(partial(_observe, n_jobs))
    weights, means = seen.moments.cell_counts.sum(axis=0), seen.moments.means.sum(axis=0)
    is_marked = seen.has_holes
    if earlier and earlier.stream:
        before, kept = earlier.columns, list(earlier.columns.marked)
        old_means = earlier.stream.mean[before.places.numbers[: len(before.numeric)]]
        means = old_means + (means - old_means) * (weights / (weights + earlier.stream.weight))
        means[kept], is_marked[kept] = [(before.fills or ())[at] for at in kept], True
    marked = tuple(np.flatnonzero(is_marked).tolist())
    return data.read_as(replace(columns, fills=tuple(means.tolist()), marked=marked), n_jobs)


def _observe(n_jobs: int | None, batch: Batch) -> _Observed:
    rows = batch.rows.numbers
    plain = Batch(Columns(rows.n_columns), rows, ONE_CLASS, np.zeros(rows.n_rows, np.int32), batch.weights)
    moments = _observed_moments(plain, n_jobs)
    # Only whole numbers add up exactly.
    counted = (
        _observed_moments(replace(plain, weights=np.sign(batch.weights)), n_jobs)
        if len(batch.weights)
        else moments
    )
    return _Observed(moments, np.asarray((counted.cell_counts < counted.counts[:, None]).any(axis=0)))


def _observed_moments(batch: Batch, n_jobs: int | None) -> ClassMoments:
    rows, weights = batch.rows, batch.weights
    if not (found := rows.observed_spreads(weights)):
        return moments_of(batch, "diagonal", n_jobs, allow_nan=True)
    observed, (mean, variance) = found
    if not np.isfinite(mean).all():
        check_finite(rows, allow_nan=True)
    total = np.array([weights.sum() if len(weights) else rows.n_rows], np.float64)
    scatter = (observed * variance)[None]
    return ClassMoments(
        "diagonal",
        batch.columns,
        ONE_CLASS,
        total,
        mean[None],
        scatter,
        rows.n_rows,
        rows.rounding(),
        observed[None],
    )


def with_references(data: Dataset, fit_intercept: bool) -> Dataset:
    """With no penalty, each column's first level is a constant 0. With no intercept, one column keeps it."""
    return References.of_fit(data.columns.places, fit_intercept).dropped_from(data)


def scoring_centre(columns: Columns, centre: Array, mean: Array, is_penalised: bool) -> Array:
    """An unseen level reads as this. A penalty gives it 0, and no penalty the column's mean effect."""
    if not columns.levels:
        return centre
    return np.where(columns.places.is_level(), mean * (not is_penalised), centre)
