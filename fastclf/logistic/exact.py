"""The exact fit, from data to coefficients."""

import math
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.logistic.features import scoring_centre
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.problem import Problem, class_factors
from fastclf.logistic.redundancy import Design, mapped, prepare, user_parameters
from fastclf.logistic.solution import Limits, Outcome, Solution
from fastclf.logistic.solver import solve
from fastclf.logistic.state import LogisticState
from fastclf.logistic.statistics import Statistics, statistics_of
from fastclf.rows.labelled import Dataset
from fastclf.schema import Columns
from fastclf.scorers import logit_count


class Fit(NamedTuple):
    """The `state` has only the classes that have weight, and `labels` has all."""

    state: LogisticState
    labels: Array
    outcome: Outcome
    gap: float
    # If some rows are separable, the columns that set them apart, for a message.
    separating: str = ""


@serial_blas
@np.errstate(all="ignore")
def fit_exactly(
    name: str, data: Dataset, problem: Problem, limits: Limits, earlier: LogisticState | None
) -> Fit:
    prepared, statistics, design = prepare(data, problem)
    classes, penalty, start = prepared.layout.classes, problem.penalty(prepared, statistics), None
    # A fit that stopped at separable rows has coefficients whose size means nothing.
    if earlier and not (earlier.is_penalised or earlier.converged or earlier.n_iter >= limits.max_steps):
        earlier = None
    if (
        earlier
        and earlier.columns == data.columns
        and np.array_equal(earlier.classes[earlier.is_possible], classes)
    ):
        earlier = earlier.of_possible_classes()
        given = earlier.coef, earlier.fitted_intercept
        start = prepared.theta_of(*(mapped(*given, design.to_solver) if design else given))
    if limits.max_steps:
        solution = solve(prepared, penalty, start, limits)
    else:
        # The solver's own start is already fitted to a sample, or to the classes' shares.
        start = np.zeros(prepared.shape) if start is None else start
        solution = Solution(prepared, start, math.nan, Outcome.OUT_OF_STEPS, 0, math.inf)
    return fit_of(name, data.columns, solution, penalty, statistics, design)


def certain_fit(name: str, data: Dataset, problem: Problem) -> Fit | None:
    """For data whose weight is all in one class: that class is certain. None if y has no other label."""
    statistics = statistics_of(data, problem.n_jobs)
    if len(labels := statistics.labels) < 2:
        return None
    factors = class_factors(problem.class_weight, statistics.classes, statistics.counts)
    is_certain = np.isin(labels, statistics.classes[factors > 0])
    intercept = np.where(is_certain, 0, -np.inf)
    state = LogisticState(
        name,
        data.columns,
        labels,
        np.zeros((logit_count(len(labels)), data.columns.n_features)),
        np.diff(intercept) if len(labels) == 2 else intercept,
        centre=np.zeros(data.columns.n_features),
        n_iter=0,
        converged=True,
        is_penalised=math.isfinite(problem.C),
        shares=is_certain.astype(np.float64),
        means=statistics.mean,
    )
    return Fit(state, labels, Outcome.CONVERGED, 0.0)


def fit_of(
    name: str,
    columns: Columns,
    solution: Solution,
    penalty: Penalty,
    statistics: Statistics,
    design: Design | None,
) -> Fit:
    coef, intercept, centre = user_parameters(solution, penalty, design)
    centre = centre if centre.any() else statistics.mean
    layout = solution.data.layout
    counts, means = statistics.population(layout.n_jobs)
    weights = counts[np.isin(statistics.classes, layout.classes)] * layout.factors
    state = LogisticState(
        name,
        columns,
        layout.classes,
        coef,
        intercept,
        centre=scoring_centre(columns, centre, statistics.mean, not penalty.is_none),
        n_iter=solution.n_steps,
        converged=solution.outcome is Outcome.CONVERGED,
        is_penalised=not penalty.is_none,
        shares=weights / weights.sum(),
        means=means,
    )
    separating = "" if solution.escape is None else columns.listed(_separating(solution, statistics, design))
    return Fit(state, statistics.labels, solution.outcome, solution.gap, separating)


def _separating(solution: Solution, statistics: Statistics, design: Design | None) -> Array:
    """A mask of the columns with a notable part in the escape."""
    assert solution.escape is not None
    move = solution.escape if solution.escape[:, 1:].any() else solution.theta * solution.escape[:, :1]
    move = (move @ design.to_user if design else move)[:, 1:]
    sizes = np.abs(move).max(axis=0) * np.sqrt(statistics.variance)
    return np.asarray(sizes >= sizes.max() / 1000)
