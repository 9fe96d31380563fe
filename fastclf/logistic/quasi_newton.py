"""L-BFGS on a preconditioner: each pass both moves the point and corrects the Hessian."""

import numpy as np
from scipy.linalg.blas import dtrsv

from fastclf.arrays import Array
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import PATIENCE
from fastclf.logistic.preconditioners import Solve
from fastclf.logistic.prepared import Point, Prepared
from fastclf.logistic.steps import Step

# Each remembered step costs about this many flops for each coefficient, since it is read from memory five
# times.
_MEMORY_WORK, _LEAST_DEPTH = 400, 8


class QuasiNewton:
    """With `rescales`, the preconditioner is first sized to fit the latest step."""

    def __init__(self, data: Prepared, penalty: Penalty, solve: Solve, rescales: bool) -> None:
        size = data.shape[0] * data.shape[1]
        depth = int(min(max(_LEAST_DEPTH, data.pass_work / (_MEMORY_WORK * size)), PATIENCE))
        self.penalty, self.solve, self._rescales, self._n_learnt = penalty, solve, rescales, 0
        # Step t's move and change of gradient are in row t, modulo the depth. products[i, j] = move i .
        # change j.
        self._moves, self._changes = np.empty((2, depth, size))
        self._products = np.zeros((depth, depth))

    def learn(self, before: Point, after: Point) -> None:
        move, change = (after.theta - before.theta).ravel(), (after.gradient - before.gradient).ravel()
        if self.penalty.l1:
            # How the slopes of coefficients that stay at zero change is of no use.
            change *= move != 0
        if move @ change > 0:
            row, self._n_learnt = self._n_learnt % len(self._moves), self._n_learnt + 1
            self._moves[row], self._changes[row] = move, change
            self._products[: self._n_learnt, row] = self._moves[: self._n_learnt] @ change

    def adopt(self, penalty: Penalty, shape: tuple[int, int]) -> None:
        """Keep what was learnt, for another penalty."""
        added = np.zeros(shape)
        added[:, 1:], self.penalty = penalty.ridge - self.penalty.ridge, penalty
        moves, changes = self._moves[: self._n_learnt], self._changes[: self._n_learnt]
        changes += moves * added.ravel()
        self._products[: len(moves), : len(moves)] = moves @ changes.T
        # Rounding may have been all that was left of a step's curvature.
        self._n_learnt *= bool((self._products.diagonal()[: len(moves)] > 0).all())

    def step(self, point: Point, floor: Array, tolerance: float) -> Step:
        theta, downhill = point.theta, -self.penalty.steepest(point.theta, point.gradient)
        move = self._corrected(downhill) if self._n_learnt else self.solve(downhill)
        if self.penalty.l1:
            # No coefficient crosses zero, or leaves it uphill (Andrew and Gao, 2007).
            is_stopped = (theta + move) * np.where(theta, theta, downhill) <= 0
            is_stopped[:, 0] = False
            move = np.where(is_stopped, -theta, move)
        return Step(move, float(np.vdot(downhill, move)))

    def _corrected(self, slopes: Array) -> Array:
        """The two loops of L-BFGS, as two triangular solves (Byrd, Nocedal and Schnabel, 1994)."""
        moves, changes = self._moves[: self._n_learnt], self._changes[: self._n_learnt]
        by_age = np.arange(self._n_learnt - len(moves), self._n_learnt) % len(self._moves)
        products, first, second = self._products[by_age][:, by_age], *np.empty((2, len(moves)))
        first[by_age] = dtrsv(products, (moves @ slopes.ravel())[by_age])
        move = self.solve(slopes - (first @ changes).reshape(slopes.shape)).ravel()
        if self._rescales:
            change = changes[by_age[-1]]
            move *= products[-1, -1] / np.vdot(change, self.solve(change.reshape(slopes.shape)))
        second[by_age] = dtrsv(
            products, products.diagonal() * first[by_age] - (changes @ move)[by_age], trans=1
        )
        return np.asarray(move + second @ moves).reshape(slopes.shape)
