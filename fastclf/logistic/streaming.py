"""Mini-batch ascent on one chunk after another, for `partial_fit`."""

from dataclasses import replace

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.kernels.logistic import NO_HESSIAN, POOLED
from fastclf.logistic.curvature import Curvature
from fastclf.logistic.epochs import run_epoch
from fastclf.logistic.features import scoring_centre
from fastclf.logistic.minibatch import (
    Settings,
    check_not_diverged,
    plain_schedule,
    step_preconditioner,
    tuned_schedule,
    uncentred,
)
from fastclf.logistic.prepared import Prepared
from fastclf.logistic.problem import Problem, prepared_of
from fastclf.logistic.state import LogisticState, Stream, split_intercept, spread_logits
from fastclf.logistic.statistics import Statistics, affords_covariance, statistics_of
from fastclf.rows.labelled import Dataset
from fastclf.rows.labels import merged_classes

# Up to this many columns, steps are whitened by the covariance of all rows so far, and beyond it only scaled.
_MOST_WHITENED = 256
# After n rows a step moves this many times as far as it would in a running mean. The curvature that
# scales the steps is that at the start, which is usually too high, and this makes up for it.
_BOLDNESS = 30.0
_PRIOR_ROWS = 10
# The typical change in a score that one mini-batch may make, however heavy or rare its rows.
_LONGEST_STEP = 0.25


@serial_blas
@np.errstate(all="ignore")
def continue_on(
    name: str,
    earlier: LogisticState | None,
    rows: Dataset,
    declared: Array,
    problem: Problem,
    settings: Settings,
) -> LogisticState:
    is_whitened = settings.is_tuned and affords_covariance(rows) and rows.columns.n_features <= _MOST_WHITENED
    chunk = statistics_of(rows, problem.n_jobs, with_covariance=is_whitened, is_exact=problem.standardize)
    earlier = earlier and earlier.widened(rows.columns)
    classes = merged_classes(merged_classes(chunk.labels, declared), earlier.classes if earlier else declared)
    if len(classes) < 2:
        raise ValueError(
            "the first chunk has only one class; name them all with partial_fit(X, y, classes=...)"
        )
    d = rows.columns.n_features
    counts = np.zeros(len(classes))
    counts[classes.searchsorted(chunk.classes)] = chunk.counts
    if earlier and earlier.stream:
        counts[classes.searchsorted(earlier.classes)] += earlier.stream.counts
    old_classes, old_average = classes[:2], np.zeros((1, 1 + d))
    if earlier:
        # A class that has had no weight may yet get some, so it starts where a new one does.
        old_classes = earlier.classes
        old_average = np.column_stack([split_intercept(earlier.intercept)[0], earlier.coef])
    stream = _with_chunk(earlier.stream if earlier else None, chunk, counts, old_average)
    if not stream.weight:
        raise ValueError("every sample_weight so far is zero; pass partial_fit some rows that have weight")
    average = spread_logits(old_average, old_classes, classes)
    iterate = spread_logits(stream.iterate, old_classes, classes)

    # The objective is that of all rows so far. A class that has been rare may yet come, so each gets a few.
    shares = counts / stream.weight + _PRIOR_ROWS / stream.n_rows
    columns = stream.mean, _squares(stream.scatter) / stream.weight
    counts = stream.weight * shares / shares.sum()
    seen = Statistics(classes, counts, stream.n_rows, *columns, chunk.moments, chunk.segment, classes)
    data = prepared_of(rows, seen, problem).in_double()
    penalty = problem.penalty(data, seen)
    if len(data.counts) < len(classes):
        raise ValueError(
            "class_weight gives a class no weight, which partial_fit cannot leave out; drop its rows instead"
        )
    if not settings.is_tuned:
        data = uncentred(data)
        theta = data.theta_of(average[:, 1:], average[:, 0])
        result = run_epoch(data, penalty, plain_schedule(settings), settings.random, theta)
    else:
        kind = POOLED if stream.scatter.ndim == 2 else NO_HESSIAN
        sized = replace(data, counts=data.counts * max(1, chunk.n_rows) / stream.n_rows)
        schedule = tuned_schedule(sized, settings, kind)
        # Steps are counted in rows, since the mini-batches' size follows that of the chunks.
        schedule = schedule._replace(
            n_chains=1,
            decay=schedule.rate / _BOLDNESS,
            steps_before=(stream.n_rows - chunk.n_rows) / schedule.step_rows,
            average_from=0,
            recency=4,
            longest_step=_LONGEST_STEP**2 * data.curvature_at_start().totals.sum() / data.n_rows,
        )
        theta, mean = (data.theta_of(each[:, 1:], each[:, 0]) for each in (iterate, average))
        if not earlier:
            theta = mean = data.start()
        preconditioner = step_preconditioner(data, penalty, _bounding_curvature(data, stream))
        result = run_epoch(
            data, penalty, schedule, settings.random, theta, average=mean, preconditioner=preconditioner
        )
    mean_value = result.mean_loss + penalty.value(result.average) / data.n_rows
    if settings.rate is not None:
        check_not_diverged(
            settings.rate, result.iterate, mean_value if chunk.n_rows >= 100 else 0, len(classes)
        )
    coef, intercept = data.parameters_of(result.iterate, penalty)
    stream = stream._replace(iterate=np.column_stack([intercept, coef]))
    coef, intercept = data.parameters_of(result.average, penalty)
    curve = (*(earlier.loss_curve if earlier else ()), mean_value)
    centre = scoring_centre(rows.columns, stream.mean, stream.mean, not penalty.is_none)
    fitted = coef, intercept, centre, len(curve), False, not penalty.is_none
    state = LogisticState(name, rows.columns, classes, *fitted, stream, curve)
    # A stream of format 1 may have begun with a sample's counts and mean.
    if earlier and earlier.shares is None:
        return state
    weights = stream.counts * data.layout.factors
    return replace(state, shares=weights / weights.sum(), means=stream.mean)


def _with_chunk(stream: Stream | None, chunk: Statistics, counts: Array, start: Array) -> Stream:
    """Merge the chunk's mean and scatter in. If either side has only variances, so does the result."""
    moments = chunk.moments.as_one_class()
    if stream:
        scatter = stream.scatter
        if scatter.ndim == 1 or moments.covariance == "diagonal":
            own, scatter = _squares(moments.pooled_covariance()) * moments.counts, _squares(scatter)[None]
            moments = replace(moments, covariance="diagonal", scatter=own[None])
        weight = stream.counts.sum(keepdims=True)
        moments = (
            replace(moments, counts=weight, means=stream.mean[None], scatter=scatter, n_rows=stream.n_rows)
            + moments
        )
    scatter = moments.scatter if moments.covariance == "pooled" else moments.scatter[0]
    return Stream(stream.iterate if stream else start, moments.n_rows, counts, moments.means[0], scatter)


def _squares(scatter: Array) -> Array:
    return scatter.diagonal() if scatter.ndim == 2 else scatter


def _bounding_curvature(data: Prepared, stream: Stream) -> Curvature:
    """That of all rows so far, when only the intercepts are fitted."""
    at_start = data.curvature_at_start()
    if stream.scatter.ndim == 1:
        return at_start
    offset = np.append(1, stream.mean - data.layout.centre)
    matrix = np.outer(offset, offset)
    # Until there are many rows for each column, the covariance understates what the next row may do.
    caution = len(offset) / stream.n_rows + 1e-6
    matrix[1:, 1:] += (stream.scatter + caution * np.diag(stream.scatter.diagonal())) / stream.weight
    return Curvature(at_start.totals, POOLED, at_start.totals.sum() * matrix[None])
