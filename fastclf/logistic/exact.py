"""The exact fit, from data to coefficients."""

import math

import numpy as np

from fastclf.blas import serial_blas
from fastclf.logistic.objective import Problem
from fastclf.logistic.redundancy import mapped, prepare
from fastclf.logistic.search import Outcome, Progress, Solution
from fastclf.logistic.solver import solve
from fastclf.logistic.state import LogisticState
from fastclf.rows.labelled import Dataset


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
    objective, statistics, design = prepare(data, problem)
    classes, start = objective.layout.classes, None
    if earlier and earlier.columns == data.columns and np.array_equal(earlier.classes, classes):
        given = earlier.coef, earlier.intercept
        start = objective.theta_of(*(mapped(*given, design.to_solver) if design else given))
    with np.errstate(all="ignore"):
        solution = solve(
            objective, start, tolerance, max_steps, progress, design.covariance if design else None
        )
    coef, intercept = objective.parameters_of(solution.theta)
    if design:
        coef, intercept = mapped(coef, intercept, design.to_user)
    converged = solution.outcome is Outcome.CONVERGED
    fitted = coef, intercept, statistics.middle, solution.n_steps, converged, math.isfinite(problem.C)
    return LogisticState(name, data.columns, classes, *fitted), solution
