"""Steps with an L1 penalty, where the Hessian is too large to hold.

While no sign changes the model is smooth, so conjugate gradients minimise it. Coefficients that cross zero
are held there, and the rest are solved again (Keskar, Nocedal, Oztoprak and Waechter, 2016).
"""

import numpy as np

from fastclf.arrays import Array
from fastclf.logistic.conjugate import MOST_PRODUCTS, conjugate_gradients, cost_of, is_enough
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import matrices_work, step_work
from fastclf.logistic.prepared import Point, Prepared
from fastclf.logistic.products import HessianProducts
from fastclf.logistic.steps import Step, step_to
from fastclf.logistic.stiff import measure_stiff, with_stiff

# Conjugate gradients pause once this share of their move lies beyond zero.
_MOST_CROSSED = 0.05
# A step ends with the first round that adds less than this share to its gain.
_LEAST_GAIN = 0.1
# More coefficients than rows may be free, so a class's block is raised by this share of its diagonal.
_GROWTH = 1e-2
# A coefficient that is heading for zero aims at most this many times too far, however little curvature it
# has.
_MOST_OVERSHOOT = 10


class OrthantCG:
    def __init__(self, data: Prepared, penalty: Penalty, measured: Point, floor: Array) -> None:
        self._data, self._penalty, self._curvature = data, penalty, measured.curvature
        self._stiff = measure_stiff(data, penalty, measured)

    def learn(self, before: Point, after: Point) -> None:
        """The products are of each point's own Hessian."""

    def step(self, point: Point, floor: Array, tolerance: float) -> Step:
        data, penalty, theta, gradient = self._data, self._penalty, point.theta, point.gradient
        pulls = penalty.steepest(theta, gradient) / np.where(theta, theta, np.inf)
        pulls[:, 0] = 0
        # Nor can any coefficient go further from zero than the objective over the penalty.
        bounding = np.abs(penalty.steepest(theta, gradient))
        bounding[:, 0] = 0
        bounding[:, 1:] *= penalty.lasso / point.value
        floor = floor + np.maximum(pulls / _MOST_OVERSHOOT, bounding)
        products, gained, may_enter, n_rounds = HessianProducts(data, point, floor), 0.0, True, 0
        while products.count < MOST_PRODUCTS:
            steepest, n_rounds = penalty.steepest(theta, gradient) * data.is_free, n_rounds + 1
            signs = np.sign(np.where(theta, theta, -steepest * may_enter)) * data.is_free
            signs[:, 0] = 0
            free = signs != 0
            free[:, 0] = data.is_free[0]
            solve, move = (
                with_stiff(data, self._curvature, self._stiff, floor, free, _GROWTH),
                np.zeros_like(theta),
            )
            for iterate in conjugate_gradients(products, solve, steepest * free):
                move, beyond = iterate.move, np.minimum((theta + iterate.move) * signs, 0)
                is_done = (
                    is_enough(gained + iterate.gain, iterate.prospect, point.value)
                    or products.count >= MOST_PRODUCTS
                )
                if is_done or data.size_of(beyond) > _MOST_CROSSED * data.size_of(move):
                    break
            moved, change, gain = _within_orthant(products, theta, move, signs, steepest)
            if not gain > 0:
                break
            theta, gradient, gained = moved, gradient + change, gained + gain
            is_little = gain < _LEAST_GAIN * gained
            if may_enter and is_little:
                break
            may_enter = is_little or bool(moved[signs != 0].all())
        factoring = n_rounds * matrices_work(*data.layout.matrix_shape(self._curvature.kind, data.shape[1]))
        return step_to(
            theta, point, penalty, cost_of(data, products) + factoring / step_work(data, data.pass_work)
        )


def _within_orthant(
    products: HessianProducts, theta: Array, move: Array, signs: Array, steepest: Array
) -> tuple[Array, Array, float]:
    """A point along the move, stopped at zeros, where the model gains; its change of gradient; the gain."""
    for length in 4.0 ** -np.arange(20):
        moved = theta + length * move
        is_crossed = moved * signs < 0
        moved[is_crossed] = 0
        change = products(moved - theta)
        gain = -float(np.vdot(steepest + change / 2, moved - theta))
        if gain > 0 or not is_crossed.any():
            break
    return moved, change, gain
