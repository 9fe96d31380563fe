"""The exact solver's strategy: where to start, which Hessians to use, and when to finish with Newton."""

import math
from contextlib import suppress

import numpy as np

from fastclf.arrays import Array
from fastclf.logistic.directions import Step
from fastclf.logistic.monitor import AFFORDABLE
from fastclf.logistic.objective import Objective
from fastclf.logistic.plans import Plan, plans_for, whole_kind
from fastclf.logistic.search import Outcome, Progress, Search, Solution

# An exact Hessian of this many flops costs about as much as the rest of a small step.
_CHEAP_HESSIAN = 2e7
# What each row adds to that, whatever its width.
_ROW_WORK = 2000
_FEW_COEFFICIENTS = 128
_FULL_PRECISION = 1e-14
_POLISHING_STEPS = 8
# A whole Hessian that costs no more passes than this is used from the start, where nothing else will do.
_MOST_PASSES = 200
# A sample says nothing of a rare column that it lacks, and must not move along it.
_SAMPLE_DAMPING = 1e-7
# A sample's optimum is only a start, so it is not sought closely.
_SAMPLE_TOLERANCE = 1e-4
_SAMPLE_STEPS = 12


def solve(
    objective: Objective,
    start: Array | None,
    tolerance: float,
    max_steps: int,
    progress: Progress | None = None,
    covariance: Array | None = None,
) -> Solution:
    """`covariance`, that of the columns, lets an unpenalised fit notice classes that are partly separable."""
    if is_polished := _is_polished(objective):
        search = Search(
            objective.in_double(), [Plan(whole_kind(objective), objective.n_rows, 0.0, True)], progress
        )
    else:
        search = Search(objective, _plans_to_try(objective), progress)
    _begin(search, start)
    if objective.l1 and not search.monitor.plan.is_whole:
        solution = _run_orthant_wise(search, tolerance, max_steps)
    else:
        solution = search.run(tolerance, max_steps)
    if solution.outcome is Outcome.CONVERGED and is_polished:
        solution = search.run(
            min(tolerance, _FULL_PRECISION), min(max_steps, solution.n_steps + _POLISHING_STEPS)
        )
        if solution.outcome is not Outcome.SEPARABLE:
            solution = solution._replace(outcome=Outcome.CONVERGED)
    is_judged = solution.outcome is Outcome.CONVERGED and search.monitor.plan.is_whole
    if is_judged and covariance is not None and is_flat(objective, search.last_step, covariance):
        return solution._replace(outcome=Outcome.PARTLY_SEPARABLE)
    return solution


def _run_orthant_wise(search: Search, tolerance: float, max_steps: int) -> Solution:
    """These steps crawl on correlated columns, and then give way to the whole Hessian if it can be held."""
    whole = plans_for(search.objective)[0]
    patience = min(max_steps, _MOST_PASSES) if math.isfinite(whole.cost) else max_steps
    # They see less of the gap, since coefficients at zero take no part in them.
    solution = search.run(tolerance / 4, patience)
    if solution.outcome is not Outcome.OUT_OF_STEPS or patience == max_steps:
        return solution
    search.adopt(whole)
    return search.run(tolerance, max_steps)


def _is_polished(objective: Objective) -> bool:
    """People read the coefficients of small fits and of unpenalised ones, so those get all their digits."""
    count = math.prod(objective.shape)
    if objective.l1 or objective.l2:
        return 2 * count <= _FEW_COEFFICIENTS and objective.n_rows * (count**2 + _ROW_WORK) <= _CHEAP_HESSIAN
    return count <= _FEW_COEFFICIENTS


def _plans_to_try(objective: Objective) -> list[Plan]:
    """The plans to climb: the best that is cheap, after any better ones that may prove worth their cost."""
    plans = plans_for(objective)
    if objective.l1:
        return [plans[0] if plans[0].cost <= _MOST_PASSES else plans[-1]]
    if not objective.l2 and plans[0].cost <= _MOST_PASSES:
        # Only the whole Hessian shows whether there is a finite optimum.
        return plans[:1]
    return plans[: 1 + next(i for i, plan in enumerate(plans) if plan.cost <= AFFORDABLE)]


def _begin(search: Search, start: Array | None) -> None:
    """Start from the given point, or from the optimum of a sample, unless the intercepts alone do better."""
    objective = search.objective
    curvatures = at_start = objective.curvatures_at_start()
    if start is None and (needed := 2000 + 40 * math.prod(objective.shape)) <= objective.most_sampled:
        sample = objective.on_sample(max(needed, objective.n_rows // 128))
        on_sample = Search(sample, _plans_to_try(sample), least_damping=_SAMPLE_DAMPING)
        # A bad cell is left for the pass over all rows, which can say where it is.
        with suppress(ValueError):
            _begin(on_sample, None)
            on_sample.run(_SAMPLE_TOLERANCE, _SAMPLE_STEPS)
            start = on_sample.point.theta
            curvatures = on_sample.point.curvatures * objective.n_rows / sample.n_rows
    if start is not None:
        search.move_to(start, curvatures)
    if start is None or not search.point.value < objective.value_at_start():
        search.move_to(objective.start(), at_start)


def is_flat(objective: Objective, step: Step, covariance: Array) -> bool:
    """Whether a Newton step at the optimum still moves scores, though only those of rows that are certain."""
    move = step.move.reshape(objective.shape)[:, 1:]
    move = move - move.mean(axis=0) if len(move) > 1 else move
    change = objective.n_rows * float(np.sum(move @ covariance * move))
    return change > 1e-3 and step.decrement < 1e-6 * change
