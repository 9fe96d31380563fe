"""Search directions: each takes a point to a step, and says how much its model expects the step to gain."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrs

from fastclf.arrays import Array
from fastclf.kernels.lasso import Sweeps, sweep
from fastclf.linalg import cholesky, diagonal_of
from fastclf.logistic.objective import Objective, Point
from fastclf.logistic.plans import Plan
from fastclf.logistic.preconditioners import (
    History,
    Preconditioner,
    floor_of,
    loss_hessian,
    noise_of,
)
from fastclf.machinery.records import NO_SCRATCH

# A proximal step alternates sweeps of coordinate descent with exact solves, until a round adds
# less than this share to the gain.
_SETTLED = 1e-4
_MOST_ROUNDS = 50
_SWEEPS_PER_ROUND = 20
_SOLVES_PER_ROUND = 50


class Step(NamedTuple):
    """`decrement` is minus the objective's slope along `move`.

    Where given, theta must stay in the `orthant`.
    """

    move: Array
    decrement: float
    orthant: Array | None = None

    def taken(self, theta: Array, length: float, objective: Objective) -> Array:
        moved = theta + length * self.move.reshape(theta.shape)
        if self.orthant is not None:
            moved *= moved * self.orthant.reshape(theta.shape) >= 0
        return least_penalised(moved, objective)


def least_penalised(theta: Array, objective: Objective) -> Array:
    """Shift each column's coefficients together, which changes no probability, to the least penalty."""
    n_logits = len(theta)
    if n_logits == 1 or not objective.l1:
        return theta
    # The minimum is a median of the coefficients and these points (Li and Osher, 2009).
    coef, ratio = theta[:, 1:], objective.l1 / (objective.l2 or 1e-100 * objective.l1)
    between = coef.mean(axis=0) + ratio * (n_logits - 2 * np.arange(n_logits + 1)[:, None]) / n_logits
    coef -= np.partition(np.vstack([coef, between]), n_logits, axis=0)[n_logits]
    return theta


class QuasiNewton:
    """L-BFGS on a preconditioner.

    With an L1 penalty it keeps to one orthant at a time (Andrew and Gao, 2007).
    """

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        size = objective.shape[0] * objective.shape[1]
        # Remember as many steps as cost a fraction of a pass to use.
        depth = int(min(max(8, objective.pass_work / (400 * size)), 30))
        self._history = History(depth, size)

    def rebuild(self, plan: Plan, measured: Point, damping: float) -> None:
        self._preconditioner = Preconditioner(self._objective, plan.kind, measured, damping)
        if plan.is_whole:
            self.forget()

    def forget(self) -> None:
        self._history.n_learnt = 0

    def learn(self, before: Point, after: Point) -> None:
        move, change = (after.theta - before.theta).ravel(), (after.gradient - before.gradient).ravel()
        if self._objective.l1:
            # How the slopes of coefficients that stay at zero change is of no use.
            change *= move != 0
        self._history.learn(move, change)

    def step(self, point: Point) -> Step:
        slope, l1 = point.gradient.ravel(), self._objective.l1
        if not l1:
            move = self._preconditioner.descent(slope, self._history)
            return Step(move, -float(slope @ move))
        signs = np.sign(point.theta)
        signs[:, 0] = 0
        steepest = point.gradient + l1 * signs
        is_zero = point.theta == 0
        is_zero[:, 0] = False
        steepest -= is_zero * steepest.clip(-l1, l1)
        slope, is_zero = steepest.ravel(), is_zero.ravel()
        move = self._preconditioner.descent(slope, self._history)
        move *= ~is_zero | (move * slope < 0)
        return Step(move, float(-slope @ move), signs.ravel())


class ProximalNewton:
    """Minimises the quadratic model plus the L1 penalty. BFGS corrects the Hessian between refreshes."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        n_logits, size = objective.shape
        self._measured = self._hessian = np.empty((0, 0))
        self._penalties = np.tile(objective.l1 * (np.arange(size) > 0), n_logits)

    def rebuild(self, plan: Plan, measured: Point, damping: float) -> None:
        objective, is_free = self._objective, self._objective.free_coefficients.ravel()
        hessian = loss_hessian(measured, n_anchored=1) * is_free * is_free[:, None]
        diagonal = diagonal_of(hessian)
        diagonal *= 1 + max(noise_of(objective), 1e-11)
        diagonal += np.where(is_free, np.tile(floor_of(objective, damping), objective.shape[0]), 1)
        self._measured = self._hessian = hessian

    def forget(self) -> None:
        self._hessian = self._measured

    def learn(self, before: Point, after: Point) -> None:
        move, change = (after.theta - before.theta).ravel(), (after.gradient - before.gradient).ravel()
        expected = self._hessian @ move
        if move @ change > 1e-3 * (move @ expected) > 0:
            scaled = np.array([change / (move @ change), -expected / (move @ expected)])
            self._hessian = self._hessian + scaled.T @ [change, expected]

    def step(self, point: Point) -> Step:
        start, gradient = point.theta.ravel(), point.gradient.ravel()
        theta, gained = start.copy(), 0.0

        def decrement(theta: Array) -> float:
            return float(gradient @ (start - theta) + self._penalties @ (np.abs(start) - np.abs(theta)))

        def gain(theta: Array) -> float:
            return decrement(theta) - float((theta - start) @ self._hessian @ (theta - start)) / 2

        for _ in range(_MOST_ROUNDS):
            slopes = gradient + self._hessian @ (theta - start)
            given = Sweeps(
                hessian=self._hessian,
                penalties=self._penalties,
                n_sweeps=_SWEEPS_PER_ROUND,
                theta=theta,
                slopes=slopes,
            )
            sweep.run(NO_SCRATCH, given)
            before, gained = gained, gain(theta)
            if gained - before <= _SETTLED * gained:
                break
            shifted = least_penalised(theta.reshape(point.theta.shape).copy(), self._objective).ravel()
            theta = max(theta, shifted, key=gain)
            # Each solve that stops at a zero leaves a smaller support to solve on.
            for _ in range(_SOLVES_PER_ROUND):
                points = self._solved_on_support(theta, gradient + self._hessian @ (theta - start))
                previous, theta = theta, max(theta, *points, key=gain)
                if len(points) == 1 or theta is previous:
                    break
            gained = gain(theta)
        return Step(theta - start, decrement(theta))

    def _solved_on_support(self, theta: Array, slopes: Array) -> list[Array]:
        """Points toward the model's minimum for the present signs, with each coefficient stopped at zero.

        Coordinate descent crawls where columns are correlated, but with known signs the model is smooth.
        """
        (support,) = np.nonzero((theta != 0) | (self._penalties == 0))
        (factor,), is_definite = cholesky(self._hessian[np.ix_(support, support)][None])
        if not (len(support) and is_definite[0]):
            return [theta]
        signs, move = np.sign(theta) * (self._penalties > 0), np.zeros_like(theta)
        move[support] = -dpotrs(factor.T, (slopes + self._penalties * signs)[support])[0]
        crosses = (theta + move) * signs < 0
        first = (-theta[crosses] / move[crosses]).min(initial=1) * (1 + 1e-12)
        points = [theta + length * move for length in ({first, first**0.5, 1.0} if crosses.any() else {1.0})]
        return [point * (point * signs >= 0) for point in points]
