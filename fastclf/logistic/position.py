"""`Position`: where the exact solver stands, with its model of the objective there."""

from dataclasses import replace

import numpy as np

from fastclf.arrays import Array
from fastclf.kernels.logistic import DIAGONAL, NO_HESSIAN
from fastclf.logistic.conjugate import NewtonCG
from fastclf.logistic.curvature import Curvature, drift
from fastclf.logistic.orthants import OrthantCG
from fastclf.logistic.passes import Request
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import Plan, first_plan, plan_for
from fastclf.logistic.preconditioners import floor_of, preconditioner_of, summing_to_zero
from fastclf.logistic.prepared import Point, Prepared
from fastclf.logistic.proximal import ProximalNewton
from fastclf.logistic.quasi_newton import QuasiNewton
from fastclf.logistic.solution import Measured, Start
from fastclf.logistic.steps import Method, Step


class Position:
    """It suits the data's centre and precision to the point, and the method to the plan."""

    point: Point
    # The latest point whose curvature was measured, and the method that was built on it.
    measured: Point
    method: Method

    def __init__(self, data: Prepared, penalty: Penalty, start: Start) -> None:
        self.data, self.penalty, self.plan = data, penalty, first_plan(data, penalty, start.curvature)
        self.uses_products, self.damping = (
            bool(penalty.l1) and self.plan.kind > NO_HESSIAN and not self.plan.is_whole,
            0.0,
        )
        self._quasi_newton: QuasiNewton | None = None
        if not start.measured:
            self.restart(start.theta, start.curvature)
            return
        self.measured, self.plan, self.uses_products, self._quasi_newton = start.measured
        is_there = start.point and start.point.theta is start.theta
        self.point = (
            start.point if start.point and is_there else self.evaluate(start.theta, None, start.curvature)
        )
        self.rebuild()
        if start.point and not is_there:
            self.method.learn(start.point, self.point)

    @property
    def knowledge(self) -> Measured:
        return Measured(self.measured, self.plan, self.uses_products, self._quasi_newton)

    @property
    def is_exact(self) -> bool:
        """Whether steps are on the Hessian of the present point, over all rows."""
        is_fresh = self.measured is self.point and self.plan.n_rows >= self.data.n_rows
        return self.uses_products or (self.plan.is_whole and is_fresh)

    def evaluate(self, theta: Array, plan: Plan | None, recent: Curvature) -> Point:
        request = plan.request(self.data, recent) if plan else Request()
        keeps = self.uses_products and not self.data.rows.reading_work
        return self.data.evaluate(theta, self.penalty, request._replace(keeps_probabilities=keeps))

    def step(self, tolerance: float) -> Step:
        step = self.method.step(self.point, floor_of(self.data, self.penalty, self.damping), tolerance)
        if not step.needs_double:
            return step
        self.use_double()
        return self.step(tolerance)

    def powers(self, sample: Prepared | None = None) -> Curvature:
        """The DIAGONAL curvature here, of all rows or of a sample."""
        if self.point.curvature.kind == DIAGONAL and not sample:
            return self.point.curvature
        data = replace(self.data, rows=sample.rows) if sample else self.data
        return data.evaluate(self.point.theta, self.penalty, Request(DIAGONAL)).curvature

    def restart(self, theta: Array, recent: Curvature) -> None:
        """Measure at theta, and forget what earlier steps taught."""
        if self.data.is_too_coarse_for(theta):
            self.data = self.data.in_double()
        point = self.evaluate(theta, self.plan, recent)
        if not point.is_finite():
            self.data = self.data.checked()
            point = self.evaluate(theta, self.plan, recent)
        self._quasi_newton = None
        self.point = self.measured = point
        if not self.recentre(point.curvature):
            self.rebuild()

    def move_to(self, point: Point, plan: Plan | None) -> None:
        """Go on from a lower point, and measure its curvature by the plan if there is one."""
        recent, before, self.point = self.measured.curvature, self.point, point
        if not (plan and plan.is_whole):
            self.method.learn(before, point)
        self.plan = plan or self.plan
        if self.data.is_too_coarse_for(point.theta) or not point.is_finite():
            self.restart(point.theta, recent)
        elif plan:
            if point.curvature.kind != plan.kind:
                point = self.evaluate(
                    point.theta, plan, recent.times(point.curvature.totals.sum() / recent.totals.sum())
                )
            self.point = self.measured = point
            if not self.recentre(point.curvature):
                self.rebuild()

    def recentre(self, curvature: Curvature) -> bool:
        """Move the centre if this curvature says so, and then measure again."""
        before = self.data
        if not before.is_free[0] or (shift := drift(curvature)) is None:
            return False
        self.data = before.centred_at(before.layout.centre + shift * before.is_free[1:])
        if self.data is before:
            return False
        theta = self.point.theta.copy()
        theta[:, 0] += theta[:, 1:] @ (self.data.layout.centre - before.layout.centre)
        self.point = self.measured = self.evaluate(theta, self.plan, Curvature(curvature.totals))
        self._quasi_newton = None
        self.rebuild()
        return True

    def use_double(self) -> None:
        self.data = self.data.in_double()
        self.restart(self.point.theta, self.measured.curvature)

    def use_more_rows(self) -> None:
        """Get nearer to the Hessian itself: by products, unless the whole of it is being measured."""
        self.uses_products |= not self.plan.is_whole
        self.plan = plan_for(
            self.data, max(self.plan.kind, DIAGONAL), 4 * self.plan.n_rows * self.plan.is_whole
        )
        self.restart(self.point.theta, self.measured.curvature)

    def rebuild(self) -> None:
        data, penalty, measured, is_whole = self.data, self.penalty, self.measured, self.plan.is_whole
        floor = floor_of(data, penalty, self.damping)
        if penalty.l1 and self.plan.kind > NO_HESSIAN:
            self.uses_products = not is_whole
            self.method = (ProximalNewton if is_whole else OrthantCG)(data, penalty, measured, floor)
            return
        if is_whole or not self.uses_products:
            preconditioner = preconditioner_of(data, measured.curvature, floor, data.is_free)
            if preconditioner.is_doubtful and data.layout.real is np.float32:
                self.use_double()
                return
            solve = preconditioner if penalty.l1 else summing_to_zero(preconditioner)
            # Products hold twice the digits that a matrix does.
            self.uses_products = preconditioner.is_doubtful
        if self.uses_products:
            self.method = NewtonCG(data, penalty, measured, floor)
        elif self._quasi_newton and not is_whole:
            self.method, self._quasi_newton.solve = self._quasi_newton, solve
        else:
            self.method = self._quasi_newton = QuasiNewton(data, penalty, solve, not is_whole)
