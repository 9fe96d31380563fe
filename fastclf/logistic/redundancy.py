"""Which coefficients the data can tell apart, which matters once no penalty does."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.gaussian.basis import find_basis, spread_of
from fastclf.gaussian.moments import ClassMoments
from fastclf.gaussian.subspace import Subspace
from fastclf.gaussian.whitening import Columnwise
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.prepared import Prepared
from fastclf.logistic.problem import Problem, prepared_of
from fastclf.logistic.solution import Solution
from fastclf.logistic.statistics import Statistics, statistics_of
from fastclf.rows.labelled import Dataset
from fastclf.rows.labels import require_two_classes
from fastclf.rows.rotated import rotated

# Finding redundant columns takes a factorisation of their covariance. With more, damping the steps has to do.
MOST_COLUMNS = 2000


class Design(NamedTuple):
    """The columns that the solver fits: far from collinear, and so not always the user's own.

    Masks and matrices are over the intercept and the columns. A logit's parameters times `to_solver` give
    the same scores on the solver's columns. Times `to_user` they do so on the user's, and are 0 for those
    that are not `identified`.
    """

    data: Dataset
    statistics: Statistics
    # Times a row of the solver's columns, it gives the user's.
    unrotating: Array
    is_free: Array
    identified: Array
    to_solver: Array
    to_user: Array


def prepare(
    data: Dataset, problem: Problem, is_judged: bool = True
) -> tuple[Prepared, Statistics, Design | None]:
    """Without a penalty, the data are those of a design, in which redundant columns take no part."""
    if math.isfinite(problem.C) or data.columns.n_features > MOST_COLUMNS or not is_judged:
        statistics = problem.statistics(data)
        return prepared_of(data, statistics, problem), statistics, None
    statistics = statistics_of(data, problem.n_jobs, with_covariance=True)
    require_two_classes(statistics.classes)
    design = _design_of(data, statistics, problem.fit_intercept, problem.n_jobs)
    prepared = prepared_of(design.data, design.statistics, problem)
    return replace(prepared, is_free=design.is_free), statistics, design


def user_parameters(
    solution: Solution, penalty: Penalty, design: Design | None
) -> tuple[Array, Array, Array]:
    """coef, intercept, and a centre from which to score."""
    parameters, centre = solution.data.parameters_of(solution.theta, penalty), solution.data.layout.centre
    return (
        (*mapped(*parameters, design.to_user), design.unrotating @ centre)
        if design
        else (*parameters, centre)
    )


def mapped(coef: Array, intercept: Array, matrix: Array) -> tuple[Array, Array]:
    """The parameters times one of a design's matrices."""
    theta = np.column_stack([intercept, coef]) @ matrix + 0.0
    return theta[:, 1:].copy(), theta[:, 0].copy()


def _design_of(data: Dataset, statistics: Statistics, fit_intercept: bool, n_jobs: int | None) -> Design:
    """`statistics` has the covariance."""
    moments = fitted = _spread(statistics, fit_intercept)
    columns, d = Columnwise(moments), len(statistics.mean)
    to_solver, to_user, unrotating = np.eye(1 + d), np.eye(1 + d), np.eye(d)
    is_spare = ~columns.varies
    to_user[1:][is_spare] = 0
    if columns.plain_whitening(moments.pooled_covariance()) is None:
        basis = find_basis(data, moments, n_jobs, fit_intercept)
        if basis and basis.is_rotated:
            data = rotated(data, basis.matrix)
            statistics = statistics_of(data, n_jobs, with_covariance=True)
            fitted = _spread(statistics, fit_intercept)
        checked = basis.applied(fitted) if basis else None
        subspace = Subspace(columns, (checked.moments if checked else moments).pooled_covariance(), checked)
        matrix = basis.matrix if basis else np.eye(d)
        unrotating[...] = np.linalg.inv(matrix)
        to_solver[1:, 1:], to_user[1:, 1:] = unrotating, matrix
        is_spare, relations = subspace.is_spare, subspace.relations
        levels = relations @ subspace.centre
        to_solver = to_solver @ _zeroing(is_spare, relations @ to_solver[1:, 1:], levels)
        to_user[1:][is_spare] = 0
        if subspace.can_move:
            to_user = to_user @ _zeroing(subspace.is_last, relations, levels)
    is_free = np.append(fit_intercept, ~is_spare)
    identified = np.append(fit_intercept, to_user[:, 1:].any(axis=0))
    return Design(data, statistics, unrotating, is_free, identified, to_solver, to_user)


def _spread(statistics: Statistics, fit_intercept: bool) -> ClassMoments:
    """The moments of all rows as one class, about the origin if there is no intercept."""
    whole = statistics.moments.as_one_class()
    centre, covariance = spread_of(whole, fit_intercept)
    return replace(whole, means=centre[None], scatter=covariance * whole.counts)


def _zeroing(is_zeroed: Array, relations: Array, levels: Array) -> Array:
    """The matrix that moves some columns' coefficients to the others, given that relations . x = levels."""
    matrix, zeroed = np.eye(1 + len(is_zeroed)), 1 + np.flatnonzero(is_zeroed)
    matrix[zeroed] = -np.linalg.solve(relations[:, is_zeroed], np.column_stack([-levels, relations]))
    matrix[:, zeroed] = 0
    return matrix
