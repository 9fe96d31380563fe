"""The solver's two judgements: how far it is from the optimum, and when a new Hessian will pay for itself."""

import math

from fastclf.kernels.logistic import NO_HESSIAN
from fastclf.logistic.objective import Objective
from fastclf.logistic.plans import Plan, plan_for

# Where steps are failing, a Hessian is worth this many passes for each step that it serves.
AFFORDABLE = 5.0
# Within this gap, the Hessian hardly changes from one step to the next.
NEAR = 3e-2


class Monitor:
    """Follows the steps of one search.

    `plans` holds the plans that it may use, of which the last comes first.
    """

    def __init__(self, plans: list[Plan]) -> None:
        *self._better, self.plan = plans
        # The plan of the next measurement.
        self.next_plan = self.plan
        # What each step's own model made of the gap.
        self.gaps: list[float] = []
        # The steps since the Hessian was measured, and whether the last was cut back or ruled by damping.
        self.age, self.is_rough = 0, False

    def _rate(self, span: int) -> float:
        """The factor by which the latest steps have each shrunk the gap."""
        return float((self.gaps[-1] / (self.gaps[-1 - span] or 1)) ** (1 / span))

    def gap(self, after_step: bool) -> float:
        """A cautious estimate of the gap, at the present point or after its step."""
        gaps, gap = self.gaps, self.gaps[-1]
        if gap and not (self.plan.is_whole and self.age == 0):
            # A step sees the whole gap only if its Hessian is right. Allow for the steps still to come.
            span = min(len(gaps) - 1, 1 + len(gaps) // 8)
            rate = min(self._rate(span), 0.97) if span else 0.99
            gap = max(earlier * rate**age for age, earlier in enumerate(gaps[: -2 - span : -1])) / (1 - rate)
        if after_step and len(gaps) > 1 and not self.is_rough:
            gap *= min(1, 10 * self._rate(1))
        return gap

    def wants_curvature(self, tolerance: float) -> bool:
        """Whether to measure the Hessian along with the next point. It may choose a better plan for that."""
        gap, n_steps, cost = self.gaps[-1], len(self.gaps) - 1, self.plan.cost
        span = min(n_steps, 3, self.age or 3)
        rate = min(self._rate(span), 0.99) if span else 0.5
        steps_left = math.log((tolerance or 1e-16) / gap) / math.log(rate) if rate > 0 and gap else 0
        for i, plan in enumerate(self._better):
            # As in renting before buying: once the steps so far have cost a good part of it.
            if plan.cost < min(2 * n_steps, (steps_left - 6) / 2):
                self._better, self.next_plan = self._better[:i], plan
                return True
        if self.plan.kind == NO_HESSIAN:
            return self.age >= min(4, n_steps // 2)
        if not cost or (self.is_rough and cost < AFFORDABLE * (1 + self.age)):
            return True
        if cost < 1:
            return gap > NEAR or (self.age > 2 and steps_left > 2)
        return self.age >= 1 + cost * (0.25 if gap > NEAR else 0.5) and steps_left > 4 + cost

    def renew(self, objective: Objective, has_failed: bool) -> Plan:
        """Note that the Hessian is being measured, and give the plan for it."""
        plan = self.next_plan
        is_sampled = plan is self.plan and 0 < plan.n_rows < objective.n_rows
        if is_sampled and (self.age > 2 or has_failed) and self.gaps[-1] < NEAR / 2:
            # If a Hessian from so near the optimum is wanting, it came from too few rows.
            plan = plan_for(objective, plan.kind, 2 * plan.n_rows)
        self.plan, self.next_plan, self.age = plan, plan, 0
        return plan
