"""The exact fit, from data to coefficients."""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.logistic.features import scoring_centre
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.problem import Problem
from fastclf.logistic.redundancy import Design, mapped, prepare, user_parameters
from fastclf.logistic.solution import Limits, Outcome, Solution
from fastclf.logistic.solver import solve
from fastclf.logistic.state import LogisticState
from fastclf.logistic.statistics import Statistics
from fastclf.rows.labelled import Dataset
from fastclf.schema import Columns


class Fit(NamedTuple):
    state: LogisticState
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
    if earlier and earlier.columns == data.columns and np.array_equal(earlier.classes, classes):
        given = earlier.coef, earlier.fitted_intercept
        start = prepared.theta_of(*(mapped(*given, design.to_solver) if design else given))
    solution = solve(prepared, penalty, start, limits)
    return fit_of(name, data.columns, solution, penalty, statistics, design)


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
    if solution.escape is None:
        return Fit(state, solution.outcome, solution.gap)
    return Fit(
        state, solution.outcome, solution.gap, columns.listed(_separating(solution, statistics, design))
    )


def _separating(solution: Solution, statistics: Statistics, design: Design | None) -> Array:
    """A mask of the columns with a notable part in the escape."""
    assert solution.escape is not None
    move = solution.escape if solution.escape[:, 1:].any() else solution.theta * solution.escape[:, :1]
    move = (move @ design.to_user if design else move)[:, 1:]
    sizes = np.abs(move).max(axis=0) * np.sqrt(statistics.variance)
    return np.asarray(sizes >= sizes.max() / 1000)
