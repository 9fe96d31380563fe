"""Standard errors and tests for an unpenalised fit, from the Hessian at its optimum."""

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.logistic.limit import separated_rows, unbounded
from fastclf.logistic.optimum import ALL_SEPARATED, SAME_ROWS, Optimum, optimum_of
from fastclf.logistic.problem import Problem
from fastclf.logistic.redundancy import MOST_COLUMNS
from fastclf.logistic.references import References
from fastclf.logistic.sandwich import clustered_scatter, gradient_scatter, has_whole_weights
from fastclf.logistic.state import LogisticState
from fastclf.logistic.summary import Summary
from fastclf.rows.labelled import Batch, Dataset

MOST_COEFFICIENTS = 10_000


@serial_blas
@np.errstate(all="ignore")
def summarise(
    state: LogisticState, rows: Dataset, problem: Problem, cov: str, groups: Array | None = None
) -> Summary:
    """`groups` has a code from 0 for each of the rows, which must then be one batch."""
    optimum, n_separated_rows = _reported_optimum(state, rows, problem)
    data, point, factor, separation = optimum.data, optimum.point, optimum.factor, optimum.separation

    # With weights in the data's unit, the inverse Hessian on the user's coefficients is roots' roots.
    roots: Array = np.zeros((len(factor), *data.shape))
    roots[:, optimum.is_fitted] = factor
    coef, roots = optimum.contrasts(point.theta), optimum.contrasts(roots)
    identified, separated = optimum.design.identified, np.zeros(coef.shape, bool)
    if separation:
        separated = unbounded(optimum.contrasts(separation.moves), np.linalg.norm(roots, axis=0))
        if separated[:, identified].all():
            raise ValueError(ALL_SEPARATED)
    roots = roots.reshape(len(factor), coef.size)

    cov, scatter, n_groups = _scatter_for(cov, groups, optimum, problem)
    if scatter is None:
        covariance = roots.T @ roots / data.unit
    else:
        covariance = roots.T @ (factor @ scatter @ factor.T) @ roots
        covariance = (covariance + covariance.T) / 2
    has_no_estimate = (separated | ~identified).ravel()
    covariance[has_no_estimate] = covariance[:, has_no_estimate] = coef[separated] = np.nan

    deviance, null_deviance = (2 * data.unit * loss for loss in (point.loss, data.value_at_start()))
    return Summary(
        names=("(intercept)", *state.columns.feature_names()),
        classes=state.classes,
        coef=coef[0] if len(coef) == 1 else coef,
        covariance=covariance,
        identified=identified,
        reference=optimum.references.mask,
        separated=separated[0] if len(coef) == 1 else separated,
        n_separated_rows=n_separated_rows,
        deviance=deviance,
        null_deviance=null_deviance,
        aic=deviance + 2 * len(coef) * int(data.is_free.sum()),
        cov=cov,
        n_groups=n_groups,
    )


def _scatter_for(
    cov: str, groups: Array | None, optimum: Optimum, problem: Problem
) -> tuple[str, Array | None, int | None]:
    """The kind of covariance, the middle of its sandwich if it is one, and the number of groups."""
    data, theta, is_fitted = optimum.data, optimum.point.theta, optimum.is_fitted
    if groups is not None:
        return "clustered", *clustered_scatter(data, theta, is_fitted, groups, optimum.separation)
    has_counts = cov == "auto" and has_whole_weights(data.rows)
    if cov == "model" or (has_counts and problem.class_weight is None):
        return "model", None, None
    return "robust", gradient_scatter(data, theta, is_fitted, has_counts), None


def _reported_optimum(state: LogisticState, rows: Dataset, problem: Problem) -> tuple[Optimum, int]:
    """The optimum against references that are not separated, and the number of rows that are."""
    n_logits, d = state.coef.shape
    if d > MOST_COLUMNS or n_logits * (1 + d) > MOST_COEFFICIENTS:
        raise ValueError(
            f"summary takes at most {MOST_COLUMNS:,} columns and {MOST_COEFFICIENTS:,} coefficients; "
            "fit fewer columns"
        )
    if len(state.columns.levels) and rows.total(_has_unseen_levels):
        raise ValueError(f"X has levels that the fit never saw; {SAME_ROWS}")
    references = References.of_fit(state.columns.places, problem.fit_intercept)
    optimum = optimum_of(state, rows, problem, references)
    if not optimum.separation:
        return optimum, 0
    n_separated, n_others, sums = separated_rows(optimum.data, optimum.point.theta, optimum.separation)
    # Against a separated reference, every level of its column would be infinite, and the intercept too.
    usable = references.among(n_others, optimum.design.unrotating @ sums)
    return optimum if usable == references else optimum_of(state, rows, problem, usable), n_separated


def _has_unseen_levels(batch: Batch) -> bool:
    return any(
        weights[-1].any()
        for weights in batch.rows.level_weights(batch.weights, batch.codes, len(batch.classes), 1)
    )
