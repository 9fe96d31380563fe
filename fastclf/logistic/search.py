"""The steps of the exact solver. They see the data only through `Objective.evaluate`."""

import math
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.kernels.logistic import NO_HESSIAN
from fastclf.logistic.directions import ProximalNewton, QuasiNewton, Step
from fastclf.logistic.monitor import AFFORDABLE, NEAR, Monitor
from fastclf.logistic.objective import Objective, Point
from fastclf.logistic.passes import Curvature
from fastclf.logistic.plans import Plan

# Within this gap, a step on the whole Hessian is too short to need checking.
_CLOSE = 1e-6
_LONGEST_STRIDE = 1.6
# A step that fails is cut back to this typical change in a score at most.
_WILD_SCORE = 30.0
# A step must gain this share of what its slope promises (Armijo's condition).
_SUFFICIENT_GAIN = 1e-4
_MOST_TRIES = 40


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


class Search:
    """Damped quasi-Newton steps with a line search. Call `move_to` first."""

    def __init__(
        self,
        objective: Objective,
        plans: list[Plan],
        progress: Progress | None = None,
        least_damping: float = 0.0,
    ) -> None:
        self.objective, self.monitor, self._progress = objective, Monitor(plans), progress
        self._directions = self._new_directions()
        self._least_damping, self._damping, self._stride, self._n_steps = least_damping, 0.0, 1.0, 0

    def _new_directions(self) -> ProximalNewton | QuasiNewton:
        is_proximal = self.objective.l1 and self.monitor.plan.is_whole
        return ProximalNewton(self.objective) if is_proximal else QuasiNewton(self.objective)

    def adopt(self, plan: Plan) -> None:
        """Go on from the present point with another plan."""
        self.monitor.plan = self.monitor.next_plan = plan
        self._directions = self._new_directions()
        self.move_to(self.point.theta, self.point.curvatures)

    def move_to(self, theta: Array, curvatures: Array) -> None:
        """Begin afresh at `theta`, where each logit's curvature is expected to be about `curvatures`."""
        if self.objective.is_too_coarse_for(theta):
            self.objective = self.objective.in_double()
        request = self.monitor.plan.request(self.objective, curvatures)
        self.point = self.objective.evaluate(theta, request)
        if not self.point.is_finite():
            self.objective = self.objective.checked()
            self.point = self.objective.evaluate(theta, request)
        self._measured, self.monitor.age = self.point, 0
        self._damp(self._damping)

    def run(self, tolerance: float, max_steps: int) -> Solution:
        """Step until the gap is within `tolerance`. It may be called again, with a smaller one."""
        monitor, is_unpenalised = self.monitor, not (self.objective.l1 or self.objective.l2)
        while True:
            point, n_steps = self.point, self._n_steps
            self.last_step = step = self._next_step(tolerance)
            is_new = len(monitor.gaps) == n_steps
            monitor.gaps[n_steps:] = [abs(step.decrement) / 2 / (point.value or 1)]
            gap = monitor.gap(after_step=False)
            if self._progress and is_new:
                self._progress(n_steps, point.value * self.objective.unit, gap)
            if is_unpenalised and point.separates:
                return Solution(point.theta, Outcome.SEPARABLE, n_steps, math.inf)
            is_sure = (
                gap < _CLOSE and monitor.plan.is_whole and self._size_of(step) < 1e-2 * self.objective.n_rows
            )
            final_gap = monitor.gap(after_step=is_sure)
            if final_gap <= tolerance and (hidden := self.objective.hidden_gap(point)) > max(tolerance, gap):
                gap = final_gap = hidden
            if final_gap <= tolerance:
                theta = step.taken(point.theta, 1.0, self.objective) if is_sure else point.theta
                return Solution(theta, Outcome.CONVERGED, min(n_steps + 1, max_steps), final_gap)
            if n_steps >= max_steps:
                return Solution(point.theta, Outcome.OUT_OF_STEPS, n_steps, gap)
            if not self._advance(step, monitor.wants_curvature(tolerance)):
                return Solution(point.theta, Outcome.STALLED, n_steps, gap)
            self._n_steps += 1

    def _damp(self, damping: float, forget: bool = True) -> None:
        self._damping = damping
        if forget:
            self._directions.forget()
        self._directions.rebuild(self.monitor.plan, self._measured, damping + self._least_damping)

    def _size_of(self, step: Step) -> float:
        """The sum over rows of the squared change in the scores, if the columns were uncorrelated."""
        squares = step.move.reshape(self.objective.shape) ** 2
        return self.objective.n_rows * float((squares @ self.objective.spread).sum())

    def _is_ruled_by_damping(self, step: Step) -> bool:
        return self._damping > 0 and self._damping * self._size_of(step) > step.decrement / 10

    def _next_step(self, tolerance: float) -> Step:
        step = self._directions.step(self.point)
        if not step.decrement >= 0:
            self._directions.forget()
            step = self._directions.step(self.point)
        # Damping hides what is left to gain in the directions that it rules.
        while step.decrement <= 20 * tolerance * self.point.value and self._is_ruled_by_damping(step):
            self._damp(self._damping / 100)
            step = self._directions.step(self.point)
        return step

    def _search_along(self, step: Step, request: Curvature) -> tuple[Point | None, int]:
        """A lower point, unless rounding hides any that there is, and how many tries failed."""
        objective, before, monitor = self.objective, self.point, self.monitor
        length, self._stride = self._stride if monitor.gaps[-1] > NEAR / 2 else 1.0, 1.0
        noise = before.value * (3e-8 if objective.layout.real is np.float32 else 1e-14)
        for n_failed in range(_MOST_TRIES):
            after = objective.evaluate(step.taken(before.theta, length, objective), request)
            expected, rise = length * step.decrement, after.value - before.value
            if rise <= noise - _SUFFICIENT_GAIN * expected:
                if monitor.plan.is_whole and not (n_failed or monitor.age or self._damping or objective.l1):
                    # Far from the optimum the curvature falls along each Newton step, which then stops
                    # short. Expect the next to do as this one did.
                    slope_used = 1 + float(after.gradient.ravel() @ step.move) / step.decrement
                    self._stride = min(max(1.0, length / max(slope_used, 0.1)), _LONGEST_STRIDE)
                return after, n_failed
            # A step that has been cut back once may be cut again, so measure nothing dear meanwhile.
            request = request if monitor.next_plan.cost < 1 else Curvature()
            # The minimum of the parabola through what is known.
            cut = max(0.1, expected / (2 * (rise + expected))) if math.isfinite(rise) else 0.1
            size = self._size_of(step)
            cut = min(cut, _WILD_SCORE * math.sqrt(objective.n_rows / size) / length)
            if cut > 0.25 or n_failed > 10 or monitor.age or monitor.plan.kind == NO_HESSIAN:
                length *= min(0.5, cut)
            else:
                # A step this wrong ran along a direction in which the rows that matter are saturated, and
                # show no curvature. Damping shortens it there, and leaves the other directions alone.
                self._damp(self._damping + (1 / cut - 1) * step.decrement / size)
                step, length = self._directions.step(before), 1.0
        return None, n_failed

    def _advance(self, step: Step, with_curvature: bool) -> bool:
        """Move to a lower point. False if there is none to be found."""
        objective, before, monitor = self.objective, self.point, self.monitor
        request = monitor.next_plan.request(objective, before.curvatures) if with_curvature else Curvature()
        after, n_failed = self._search_along(step, request)
        if after is None and objective.layout.real is np.float64:
            return False
        if after is None or objective.is_too_coarse_for(after.theta):
            self.objective = objective.in_double()
            self.move_to((after or before).theta, before.curvatures)
            return True

        self.point, monitor.age = after, monitor.age + 1
        monitor.is_rough = n_failed > 0 or self._is_ruled_by_damping(step)
        with_curvature |= n_failed > 1 and monitor.plan.cost < AFFORDABLE * monitor.age
        if not (with_curvature and monitor.next_plan.is_whole):
            self._directions.learn(before, after)
        if with_curvature:
            relaxed = self._damping / (1 if n_failed else 10 ** min(monitor.age, 4))
            plan = monitor.renew(objective, n_failed > 0)
            if not len(after.matrices) and plan.kind != NO_HESSIAN:
                after = objective.evaluate(after.theta, plan.request(objective, after.curvatures))
            self._measured = after
            self._damp(relaxed, forget=False)
        return True
