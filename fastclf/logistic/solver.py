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
from fastclf.logistic.objective import Objective, Point
from fastclf.logistic.passes import Curvature
from fastclf.logistic.preconditioners import Plan, best_plan, plan_for, whole_kind
from fastclf.rows.base import Array

# An exact Hessian of this many flops takes about a millisecond.
_CHEAP_HESSIAN = 1e8
_FEW_COEFFICIENTS = 128
_FULL_PRECISION = 1e-14
_POLISHING_STEPS = 8
_MOST_PASSES_FOR_CURVATURE = 60
# Where steps are failing, a Hessian is worth this many passes for each step that it serves.
_AFFORDABLE = 3.0
_NEAR = 1e-2
# A step that fails is cut back to this typical change in a score at most.
_WILD_SCORE = 30.0
# A sample says nothing of a rare column that it lacks, and must not move along it.
_SAMPLE_DAMPING = 1e-7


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
    n_coefficients, is_penalised = math.prod(objective.shape), bool(objective.l1 or objective.l2)
    is_cheap = (objective.n_rows + 4 * n_coefficients) * n_coefficients**2 <= _CHEAP_HESSIAN
    is_polished = is_cheap or (not is_penalised and n_coefficients <= _FEW_COEFFICIENTS)
    if is_polished:
        search = _Search(
            objective.in_double(), Plan(whole_kind(objective), objective.n_rows, 0.0, True), start, progress
        )
    else:
        search = _Search(objective, _plan(objective), start, progress)
    # Orthant-wise steps see less of the gap, since coefficients at zero take no part in them.
    is_orthant_wise = objective.l1 and not search.plan.is_whole
    solution = search.run(tolerance / 4 if is_orthant_wise else tolerance, max_steps)
    if solution.outcome is not Outcome.CONVERGED:
        return solution
    if is_polished:
        polished = search.run(
            min(tolerance, _FULL_PRECISION), min(max_steps, solution.n_steps + _POLISHING_STEPS)
        )
        solution = (
            polished._replace(outcome=Outcome.CONVERGED)
            if polished.outcome is not Outcome.SEPARABLE
            else polished
        )
    if (
        solution.outcome is Outcome.CONVERGED
        and search.plan.is_whole
        and covariance is not None
        and is_flat(objective, search.last_step, covariance)
    ):
        return solution._replace(outcome=Outcome.PARTLY_SEPARABLE)
    return solution


def _plan(objective: Objective) -> Plan:
    if not objective.l1:
        return best_plan(objective, _MOST_PASSES_FOR_CURVATURE)
    whole = plan_for(objective, whole_kind(objective))
    return whole if whole.cost <= _MOST_PASSES_FOR_CURVATURE else Plan(NONE, 0, 0.0, False)


class _Search:
    def __init__(
        self,
        objective: Objective,
        plan: Plan,
        start: Array | None,
        progress: Progress | None,
        least_damping: float = 0.0,
    ) -> None:
        self._least_damping = least_damping
        self.objective, self.plan, self._progress, self._n_steps = objective, plan, progress, 0
        self._gaps: list[float] = []
        self.directions = (ProximalNewton if objective.l1 and plan.is_whole else QuasiNewton)(objective, plan)
        self.damping, curvatures = 0.0, objective.curvatures_at_start()
        if start is None and (needed := 2000 + 40 * math.prod(objective.shape)) <= objective.most_sampled:
            sample = objective.on_sample(max(needed, objective.n_rows // 128))
            on_sample = _Search(sample, _plan(sample), None, None, _SAMPLE_DAMPING)
            on_sample.run(1e-4, 12)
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
        self.point = self._measured = self.objective.evaluate(
            theta, self.plan.request(self.objective, curvatures)
        )
        self._age, self._is_rough = 0, False
        self._restart(self.damping)

    def _restart(self, damping: float) -> None:
        self.damping = damping
        self.directions.forget()
        self.directions.rebuild(self._measured, damping + self._least_damping)

    def _next_step(self, tolerance: float) -> Step:
        step = self.directions.step(self.point)
        if not step.decrement >= 0:
            self.directions.forget()
            step = self.directions.step(self.point)
        # Damping hides what is left to gain in the directions that it rules.
        while (
            step.decrement <= 2 * tolerance * self.point.value
            and self.damping * self._size_of(step) > step.decrement / 10
        ):
            self._restart(self.damping / 100)
            step = self.directions.step(self.point)
        return step

    def _size_of(self, step: Step) -> float:
        """The sum over rows of the squared change in the scores, if the columns were uncorrelated."""
        return self.objective.n_rows * float(
            (step.move.reshape(self.objective.shape) ** 2 @ self.objective.spread).sum()
        )

    def run(self, tolerance: float, max_steps: int) -> Solution:
        """Step until the gap is within `tolerance`. It may be called again, with a smaller one."""
        is_unpenalised = not (self.objective.l1 or self.objective.l2)
        while True:
            point, n_steps = self.point, self._n_steps
            self.last_step = step = self._next_step(tolerance)
            is_new = len(self._gaps) == n_steps
            self._gaps[n_steps:] = [abs(step.decrement) / 2 / (point.value or 1)]
            gap = self._cautious(self._gaps)
            if self._progress and is_new:
                self._progress(n_steps, point.value * self.objective.unit, gap)
            if is_unpenalised and point.separates:
                return Solution(point.theta, Outcome.SEPARABLE, n_steps, math.inf)
            if gap <= tolerance:
                # A last step that is too short to need checking costs no pass.
                is_trusted = self.plan.is_whole and self._size_of(step) < 1e-2 * self.objective.n_rows
                theta = step.taken(point.theta, 1.0, self.objective) if is_trusted else point.theta
                return Solution(theta, Outcome.CONVERGED, min(n_steps + 1, max_steps), gap)
            if n_steps >= max_steps:
                return Solution(point.theta, Outcome.OUT_OF_STEPS, n_steps, gap)
            if not self._advance(step, self._needs_curvature(self._gaps, tolerance)):
                return Solution(point.theta, Outcome.STALLED, n_steps, gap)
            self._n_steps += 1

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
        """Whether to measure the Hessian along with the next point."""
        cost = self.plan.cost
        if not cost or (self._is_rough and cost < _AFFORDABLE * (1 + self._age)):
            return True
        if cost < 1:
            return gaps[-1] > 1e-3 or self._age > 2
        if self._age < 1 + cost * (0.25 if gaps[-1] > _NEAR else 0.5):
            return False
        span = min(self._age, 3)
        rate = min((gaps[-1] / gaps[-1 - span]) ** (1 / span), 0.99)
        return math.log((tolerance or 1e-16) / gaps[-1]) / math.log(rate) > 4 + cost

    def _search_along(self, step: Step, request: Curvature) -> tuple[Point | None, int]:
        """A lower point, unless rounding hides any that there is, and how many tries failed."""
        objective, before, length = self.objective, self.point, 1.0
        noise = before.value * (3e-8 if objective.layout.real is np.float32 else 1e-14)
        for n_failed in range(40):
            # A step that has been cut back once may be cut again, so measure nothing dear until it is settled.
            is_measured = n_failed == 0 or self.plan.cost < 1
            after = objective.evaluate(
                step.taken(before.theta, length, objective), request if is_measured else Curvature()
            )
            expected, rise = length * step.decrement, after.value - before.value
            if rise <= noise - 1e-4 * expected:
                return after, n_failed
            # The minimum of the parabola through what is known.
            cut = max(0.1, expected / (2 * (rise + expected))) if math.isfinite(rise) else 0.1
            size = self._size_of(step)
            cut = min(cut, _WILD_SCORE * math.sqrt(objective.n_rows / size) / length)
            if cut > 0.25 or n_failed > 10 or self._age or self.plan.kind == NONE:
                length *= min(0.5, cut)
            else:
                # A step this wrong ran along a direction in which the rows that matter are saturated, and show
                # no curvature. Damping shortens it there, and leaves the other directions their full step.
                self._restart(self.damping + (1 / cut - 1) * step.decrement / size)
                step, length = self.directions.step(before), 1.0
        return None, n_failed

    def _advance(self, step: Step, with_curvature: bool) -> bool:
        objective, before = self.objective, self.point
        request = self.plan.request(objective, before.curvatures)
        after, n_failed = self._search_along(step, request if with_curvature else Curvature())
        if after is None:
            if objective.layout.real is np.float64:
                return False
            self.objective = objective.in_double()
        if after is None or objective.is_too_coarse_for(after.theta):
            self._move_to((after or before).theta, before.curvatures)
            return True

        self.point, self._age = after, self._age + 1
        self._is_rough = n_failed > 0 or self.damping * self._size_of(step) > step.decrement / 10
        with_curvature |= n_failed > 1 and self.plan.cost < _AFFORDABLE * self._age
        if not (with_curvature and self.plan.is_whole):
            self.directions.learn(before, after)
        if with_curvature:
            is_sampled = 0 < self.plan.n_rows < objective.n_rows
            if is_sampled and (self._age > 2 or n_failed) and step.decrement < _NEAR * before.value:
                # So near the optimum the Hessian hardly changes. If it is wanting, it came from too few rows.
                self.plan = plan_for(objective, self.plan.kind, 2 * self.plan.n_rows)
            is_measured = len(after.matrices) or self.plan.kind == NONE
            self._measured = (
                after
                if is_measured
                else objective.evaluate(after.theta, self.plan.request(objective, after.curvatures))
            )
            self.damping /= 1 if n_failed else 10 ** min(self._age, 4)
            self.directions.rebuild(self._measured, self.damping + self._least_damping)
            self._age = 0
        return True


def is_flat(objective: Objective, step: Step, covariance: Array) -> bool:
    """Whether a Newton step at the optimum still moves scores, though only those of rows that are certain."""
    move = step.move.reshape(objective.shape)[:, 1:]
    move = move - move.mean(axis=0) if len(move) > 1 else move
    change = objective.n_rows * float(np.sum(move @ covariance * move))
    return change > 1e-3 and step.decrement < 1e-6 * change
