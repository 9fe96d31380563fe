"""The exact fit, from data to coefficients."""

import math
from dataclasses import replace

import numpy as np

from fastclf.blas import serial_blas
from fastclf.logistic import redundancy
from fastclf.logistic.objective import Objective, Problem, objective_of
from fastclf.logistic.redundancy import Redundancy, redundancy_of
from fastclf.logistic.search import Outcome, Progress, Solution
from fastclf.logistic.solver import solve
from fastclf.logistic.state import LogisticState
from fastclf.logistic.survey import Survey, survey
from fastclf.rows.labelled import Dataset


def prepare(data: Dataset, problem: Problem) -> tuple[Objective, Survey, Redundancy | None]:
    """Without a penalty, redundant columns keep a coefficient of zero."""
    is_judged = math.isinf(problem.C) and data.columns.n_features <= redundancy.MOST_COLUMNS
    surveyed = survey(data, problem.n_jobs, with_covariance=True) if is_judged else problem.survey(data)
    objective = objective_of(data, surveyed, problem)
    if not is_judged or surveyed.moments is None:
        return objective, surveyed, None
    redundant = redundancy_of(surveyed.moments, problem.fit_intercept)
    return replace(objective, is_free=redundant.independent), surveyed, redundant


@serial_blas
def fit_exactly(
    name: str,
    data: Dataset,
    problem: Problem,
    tolerance: float,
    max_steps: int,
    earlier: LogisticState | None,
    progress: Progress | None,
) -> tuple[LogisticState, Solution]:
    objective, surveyed, redundant = prepare(data, problem)
    classes, start = objective.layout.classes, None
    if earlier and earlier.columns == data.columns and np.array_equal(earlier.classes, classes):
        start = objective.theta_of(earlier.coef, earlier.intercept)
    with np.errstate(all="ignore"):
        solution = solve(
            objective, start, tolerance, max_steps, progress, redundant.covariance if redundant else None
        )
    coef, intercept = objective.parameters_of(solution.theta)
    converged = solution.outcome is Outcome.CONVERGED
    fitted = coef, intercept, surveyed.middle, solution.n_steps, converged, math.isfinite(problem.C)
    return LogisticState(name, data.columns, classes, *fitted), solution
