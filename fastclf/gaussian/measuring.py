"""Measuring one batch's moments, in float32 where that is exact enough and otherwise in float64."""

from dataclasses import replace

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.blas import serial_blas
from fastclf.gaussian.accumulating import Totals, accumulate
from fastclf.gaussian.level_moments import with_levels
from fastclf.gaussian.scatter import Covariance, check_size
from fastclf.linalg import cholesky, diagonal_of
from fastclf.rows.errors import check_finite, overflow_error
from fastclf.rows.labelled import Batch

# float32 products leave about 1e-7 of noise in a correlation, which an eigenvalue of 1e-2 turns into 1e-5.
_WELL_CONDITIONED = 1e-2
# How many times the scatter itself may be added by a shift that misses the mean, and then taken off.
_TOLERATED_DRIFT: dict[type, float] = {np.float32: 30.0, np.float64: 1e3}
# With fewer cells, float32 would save less time than checking it takes.
_WORTH_SINGLE = 2**19
# Within these bounds, float32's sums of squares and of weights keep clear of underflow and overflow.
_LEAST_VARIANCE = 1e-24
_MOST_VARIANCE = 1e24
_LEAST_CLASS_SHARE = 1e-12


def measure(
    batch: Batch, covariance: Covariance, n_jobs: int | None, allow_nan: bool, nan_advice: str
) -> Totals:
    rows, n_classes = batch.rows, len(batch.classes)
    check_size(covariance, n_classes, rows.n_columns)
    if rows.places is None:
        return _of_numbers(batch, covariance, rows.real, n_jobs, allow_nan, nan_advice)
    if rows.numbers.n_columns:
        # Numbers that are well conditioned among themselves may still follow from the levels.
        real = rows.real if covariance == "diagonal" else np.float64
        totals = _of_numbers(
            replace(batch, rows=rows.numbers), covariance, real, n_jobs, allow_nan, nan_advice
        )
    else:
        counts = np.bincount(batch.codes, batch.weights if len(batch.weights) else None, n_classes)
        nothing = np.empty((n_classes, 0))
        totals = Totals(
            counts.astype(np.float64),
            nothing,
            nothing if covariance == "diagonal" else np.empty((0, 0)),
            None,
        )
    with serial_blas:
        return with_levels(batch, rows.places, totals, covariance, n_jobs)


def _of_numbers(
    batch: Batch, covariance: Covariance, real: Real, n_jobs: int | None, allow_nan: bool, nan_advice: str
) -> Totals:
    """`real` is the least precision to try."""
    rows = batch.rows
    with serial_blas, np.errstate(all="ignore"):
        # Starting from one of the class's own rows makes a constant column's scatter exactly zero.
        shifts = rows.take(_representatives(batch)).dense()
        shifts = np.where(np.isfinite(shifts), shifts, 0)
        pilot = _pilot_shifts(batch, covariance, shifts, allow_nan) if real is np.float32 else None
        if pilot is not None:
            totals, drift = accumulate(batch, covariance, np.float32, pilot, n_jobs, allow_nan)
            suffices = _single_suffices(totals, drift, covariance, _WELL_CONDITIONED, n_jobs)
            if suffices and _is_centred(totals, drift, covariance, np.float32):
                return totals
        totals, drift = accumulate(batch, covariance, np.float64, shifts, n_jobs, allow_nan)
        if not np.isfinite(totals.means).all():
            check_finite(rows, allow_nan=allow_nan, nan_advice=nan_advice)
        if not _is_centred(totals, drift, covariance, np.float64):
            totals, drift = accumulate(batch, covariance, np.float64, totals.means, n_jobs, allow_nan)
        squares = _squares(totals, covariance)
        is_finite = np.isfinite(squares.sum(axis=0) + np.ptp(totals.means, axis=0) ** 2)
    if not is_finite.all():
        raise overflow_error(rows, int(is_finite.argmin()))
    np.maximum(squares, 0, out=squares)
    return totals


def _representatives(batch: Batch) -> Array:
    """One row with some weight from each class, found without reading every label if possible."""
    n_rows, chosen = batch.rows.n_rows, np.full(len(batch.classes), -1)
    step = 2**20
    searches = [
        (0, n_rows, n_rows // (64 * len(chosen)) + 1),
        *((start, start + step, 1) for start in range(0, n_rows, step)),
    ]
    for start, stop, stride in searches:
        candidates = np.arange(start, min(stop, n_rows), stride)
        if len(batch.weights):
            candidates = candidates[batch.weights[candidates] > 0]
        chosen[batch.codes[candidates]] = candidates
        if chosen.min() >= 0:
            break
    # A class with no weight may take any row.
    return np.asarray(np.maximum(chosen, 0))


def _pilot_shifts(batch: Batch, covariance: Covariance, shifts: Array, allow_nan: bool) -> Array | None:
    """Class means from a sample, or None if the sample shows that float32 will not do."""
    n_rows, (n_classes, d) = batch.rows.n_rows, shifts.shape
    least_rows = {"full": 2 * d * n_classes, "pooled": 2 * d, "diagonal": 0}[covariance]
    if n_rows * d < _WORTH_SINGLE or n_rows < least_rows:
        return None
    size = 512 + 8 * n_classes
    # Conditioning shows only in a sample with several rows for each column.
    is_judged = covariance != "diagonal" and 32 * (size + 4 * d) < n_rows
    pilot = batch.take(np.arange(0, n_rows, max(4, n_rows // (size + 4 * d * is_judged)) | 1))
    kind: Covariance = "pooled" if is_judged else "diagonal"
    totals, drift = accumulate(pilot, kind, np.float32, shifts, 1, allow_nan)
    if not _single_suffices(totals, drift, kind, _WELL_CONDITIONED / 8, 1):
        return None
    return totals.means


def _squares(totals: Totals, covariance: Covariance) -> Array:
    """A view of the scatter's diagonals, a row for each matrix."""
    return totals.scatter if covariance == "diagonal" else np.atleast_2d(diagonal_of(totals.scatter))


def _is_centred(totals: Totals, drift: Array, covariance: Covariance, real: type) -> bool:
    added = drift.sum(axis=0) if covariance == "pooled" else drift
    return bool((added <= _TOLERATED_DRIFT[real] * _squares(totals, covariance)).all())


def _single_suffices(
    totals: Totals, drift: Array, covariance: Covariance, least_eigenvalue: float, n_jobs: int | None
) -> bool:
    squares, counts = _squares(totals, covariance), totals.counts
    variances = squares / counts.sum()
    is_constant = np.abs(squares) <= 0
    in_range = (is_constant | ((variances > _LEAST_VARIANCE) & (variances < _MOST_VARIANCE))).all()
    is_balanced = counts[counts > 0].min(initial=np.inf) > _LEAST_CLASS_SHARE * counts.max()
    if not (in_range and is_balanced and np.isfinite(drift).all()):
        return False
    if covariance == "diagonal":
        return True
    # Factorising with a lowered diagonal is far cheaper than finding eigenvalues.
    matrices, added = totals.scatter.reshape(-1, *totals.scatter.shape[-2:]), is_constant.astype(np.float64)
    return bool(cholesky(matrices, growth=1 - least_eigenvalue, added=added, n_jobs=n_jobs).is_definite.all())
