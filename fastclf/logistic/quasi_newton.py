"""L-BFGS on a preconditioner: each pass both moves the point and corrects the Hessian."""

import numpy as np
from scipy.linalg.blas import dtrsv

from fastclf.arrays import Array
from fastclf.logistic.plans import PATIENCE
from fastclf.logistic.preconditioners import Solve
from fastclf.logistic.prepared import Point, Prepared
from fastclf.logistic.steps import Step

# Each remembered step costs about this many flops for each coefficient, since it is read from memory five
# times.
_MEMORY_WORK, _LEAST_DEPTH = 400, 8


class QuasiNewton:
    """With `rescales`, the preconditioner is first sized to fit the latest step."""

    def __init__(self, data: Prepared, solve: Solve, rescales: bool) -> None:
        size = data.shape[0] * data.shape[1]
        depth = int(min(max(_LEAST_DEPTH, data.pass_work / (_MEMORY_WORK * size)), PATIENCE))
        self.solve, self._rescales, self._n_learnt = solve, rescales, 0
        # Step t's move and change of gradient are in row t, modulo the depth. products[i, j] = move i .
        # change j.
        self._moves, self._changes = np.empty((2, depth, size))
        self._products = np.zeros((depth, depth))

    def learn(self, before: Point, after: Point) -> None:
        move, change = (after.theta - before.theta).ravel(), (after.gradient - before.gradient).ravel()
        if move @ change > 0:
            row, self._n_learnt = self._n_learnt % len(self._moves), self._n_learnt + 1
            self._moves[row], self._changes[row] = move, change
            self._products[: self._n_learnt, row] = self._moves[: self._n_learnt] @ change

    def step(self, point: Point, floor: Array, tolerance: float) -> Step:
        move = self._corrected(-point.gradient) if self._n_learnt else self.solve(-point.gradient)
        return Step(move, -float(np.vdot(point.gradient, move)))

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
