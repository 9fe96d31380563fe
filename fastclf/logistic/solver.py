"""The exact solver. It sees the data only through `Objective.evaluate`.

It starts from the optimum of a sample, and takes quasi-Newton steps on a Hessian that it measures again
whenever the steps since have cost as much as that does. Where the Hessian is cheap, that is Newton's method.
It stops when its estimate of the gap, (value - optimum) / optimum, is below the tolerance.
"""

import math
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

from fastclf.kernels.logistic import NONE
from fastclf.logistic.directions import ProximalNewton, QuasiNewton, Step
from fastclf.logistic.objective import Objective
from fastclf.logistic.passes import Curvature
from fastclf.logistic.preconditioners import Plan, best_plan, plan_for, whole_kind
from fastclf.rows.base import Array

# An exact Hessian of this many flops takes about a millisecond.
_CHEAP_HESSIAN = 1e8
_FEW_COEFFICIENTS = 128
_FULL_PRECISION = 1e-14
_MOST_PASSES_FOR_CURVATURE = 60


class Outcome(Enum):
    CONVERGED = "converged"
    OUT_OF_STEPS = "out of steps"
    STALLED = "stalled"
    SEPARABLE = "separable"
    PARTLY_SEPARABLE = "partly separable"


class Solution(NamedTuple):
    theta: Array
    outcome: Outcome
    n_steps: int
    gap: float


# Told of each step's number, its objective in the user's units, and its estimated gap.
Progress = Callable[[int, float, float], None]


def solve(
    objective: Objective,
    start: Array | None,
    tolerance: float,
    max_steps: int,
    progress: Progress | None = None,
    covariance: Array | None = None,
) -> Solution:
    """`covariance`, that of the columns, lets an unpenalised fit notice classes that are partly separable."""
    n_coefficients = math.prod(objective.shape)
    is_penalised = bool(objective.l1 or objective.l2)
    is_cheap = (objective.n_rows + 4 * n_coefficients) * n_coefficients**2 <= _CHEAP_HESSIAN
    if is_cheap or (not is_penalised and n_coefficients <= _FEW_COEFFICIENTS):
        objective, aim = objective.in_double(), min(tolerance, _FULL_PRECISION)
        plan = Plan(whole_kind(objective), objective.n_rows, 0.0, True)
    else:
        plan, aim = _plan(objective), tolerance
    search = _Search(objective, plan, start)
    solution = search.run(aim, max_steps, progress)
    if solution.outcome is Outcome.SEPARABLE:
        return solution
    if (
        not is_penalised
        and covariance is not None
        and plan.is_whole
        and solution.gap <= tolerance
        and search.is_flat(covariance)
    ):
        return solution._replace(outcome=Outcome.PARTLY_SEPARABLE)
    return solution._replace(outcome=Outcome.CONVERGED) if solution.gap <= tolerance else solution


def _plan(objective: Objective) -> Plan:
    if not objective.l1:
        return best_plan(objective, _MOST_PASSES_FOR_CURVATURE)
    whole = plan_for(objective, whole_kind(objective), 12)
    return whole if whole.cost <= _MOST_PASSES_FOR_CURVATURE else Plan(NONE, 0, 0.0, False)


class _Search:
    def __init__(self, objective: Objective, plan: Plan, start: Array | None) -> None:
        self.objective, self.plan = objective, plan
        self.directions = (ProximalNewton if objective.l1 and plan.is_whole else QuasiNewton)(objective, plan)
        curvatures = objective.curvatures_at_start()
        n_sampled = max(2000 + 40 * math.prod(objective.shape), objective.n_rows // 128)
        if start is None and 8 * n_sampled <= objective.n_rows:
            sample = objective.on_sample(n_sampled)
            on_sample = _Search(sample, _plan(sample), None)
            on_sample.run(1e-4, 12, None)
            start, curvatures = (
                on_sample.point.theta,
                on_sample.point.curvatures * objective.n_rows / sample.n_rows,
            )
        if start is not None:
            self._move_to(start, curvatures)
        # A guess may be worse than no guess: a sample can be separable, or miss the outliers.
        if start is None or not self.point.value < objective.value_at_start():
            self._move_to(objective.start(), objective.curvatures_at_start())

    def _move_to(self, theta: Array, curvatures: Array) -> None:
        if self.objective.is_too_coarse_for(theta):
            self.objective = self.objective.in_double()
        self.point = self.objective.evaluate(theta, self.plan.request(self.objective, curvatures))
        self.directions.forget()
        self.directions.refresh(self.point)
        self._age = 0

    def run(self, tolerance: float, max_steps: int, progress: Progress | None) -> Solution:
        gaps: list[float] = []
        is_unpenalised = not (self.objective.l1 or self.objective.l2)
        for n_steps in range(max_steps + 1):
            point = self.point
            self.step = step = self.directions.step(point)
            if not step.decrement >= 0:
                self.directions.forget()
                self.step = step = self.directions.step(point)
            gaps.append(abs(step.decrement) / 2 / (point.value or 1))
            gap = self._cautious(gaps)
            if progress:
                progress(n_steps, point.value * self.objective.unit, gap)
            if is_unpenalised and point.separates:
                return Solution(point.theta, Outcome.SEPARABLE, n_steps, math.inf)
            if gap <= tolerance:
                # The last step is too short to need checking, and costs no pass.
                is_trusted = self.plan.is_whole and not self.is_wild(step)
                theta = step.taken(point.theta, 1.0, self.objective) if is_trusted else point.theta
                return Solution(theta, Outcome.CONVERGED, min(n_steps + 1, max_steps), gap)
            if n_steps < max_steps and not self._advance(step, self._needs_curvature(gaps, tolerance)):
                return Solution(point.theta, Outcome.STALLED, n_steps, gaps[-1])
        return Solution(self.point.theta, Outcome.OUT_OF_STEPS, max_steps, gap)

    def _cautious(self, gaps: list[float]) -> float:
        """A step sees the whole gap only if its Hessian is right. Otherwise, allow for the steps still to come."""
        if not gaps[-1] or (self.plan.is_whole and self._age == 0):
            return gaps[-1]
        if len(gaps) == 1:
            return 100 * gaps[-1]
        span = min(len(gaps) - 1, 1 + len(gaps) // 8)
        rate = min((gaps[-1] / gaps[-1 - span]) ** (1 / span), 0.97)
        return max(gap * rate**age for age, gap in enumerate(gaps[: -2 - span : -1])) / (1 - rate)

    def _needs_curvature(self, gaps: list[float], tolerance: float) -> bool:
        if self.plan.cost < 1:
            return self.plan.cost == 0 or gaps[-1] > 1e-3 or self._age > 2
        span = min(self._age, 3)
        if self._age < 1 + self.plan.cost * (0.25 if gaps[-1] > 1e-2 else 0.5):
            return False
        rate = min((gaps[-1] / gaps[-1 - span]) ** (1 / span), 0.99)
        return math.log(tolerance / gaps[-1]) / math.log(rate) > 4 + self.plan.cost

    def _advance(self, step: Step, with_curvature: bool) -> bool:
        """Search along the step for a lower point. False if rounding hides any that there is."""
        objective, before, length = self.objective, self.point, 1.0
        noise = before.value * (3e-8 if objective.layout.real is np.float32 else 1e-14)
        request = self.plan.request(objective, before.curvatures) if with_curvature else Curvature()
        for attempt in range(30):
            # A step that has been cut back once may be cut again, so measure nothing more until it is settled.
            after = objective.evaluate(
                step.taken(before.theta, length, objective), request if attempt == 0 else Curvature()
            )
            expected, rise = length * step.decrement, after.value - before.value
            if rise <= noise - 1e-4 * expected:
                break
            # The minimum of the parabola through what is known, kept within reason.
            length *= min(0.5, max(0.1, expected / (2 * (rise + expected)))) if math.isfinite(rise) else 0.01
        else:
            if objective.layout.real is np.float64:
                return False
            self.objective, after = objective.in_double(), before
        if after is before or objective.is_too_coarse_for(after.theta):
            self._move_to(after.theta, after.curvatures)
            return True
        self.point, self._age = after, self._age + 1
        if not (with_curvature and self.plan.is_whole):
            self.directions.learn(before, after)
        if with_curvature:
            self.point = (
                after if attempt == 0 or self.plan.kind == NONE else objective.evaluate(after.theta, request)
            )
            self.directions.refresh(self.point)
            self._age = 0
        return True

    def is_wild(self, step: Step) -> bool:
        """Whether the step would change a typical score by much, as one along a flat direction can."""
        return bool((step.move.reshape(self.objective.shape) ** 2 @ self.objective.spread).max() > 1)

    def is_flat(self, covariance: Array) -> bool:
        """Whether the last step still moved the scores, though only those of rows that are already certain."""
        move = self.step.move.reshape(self.objective.shape)[:, 1:]
        change = self.objective.n_rows * float(np.einsum("ki,ij,kj", move, covariance, move, optimize=True))
        return change > 1e-3 and self.step.decrement < 1e-6 * change
