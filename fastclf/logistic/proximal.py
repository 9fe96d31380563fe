"""Steps with an L1 penalty, on the whole Hessian: proximal Newton (Lee, Sun and Saunders, 2014)."""

import numpy as np

from fastclf.arrays import Array
from fastclf.gaussian.dependence import dependence
from fastclf.kernels.lasso import Lasso, SupportSolve, Sweeps, solve_on_support, sweep
from fastclf.linalg import diagonal_of
from fastclf.logistic.blurred import factor_of, lasso_on_factor
from fastclf.logistic.conjugate import cost_of
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.preconditioners import anchored, noise_of
from fastclf.logistic.prepared import Point, Prepared
from fastclf.logistic.products import HessianProducts
from fastclf.logistic.steps import Step, step_to
from fastclf.machinery import fortran
from fastclf.machinery.records import NO_SCRATCH

# Sweeps have settled once one gains less than this share of the total.
_SETTLED = 1e-4
# A solve costs about as much as this many sweeps of a few hundred coefficients.
_FIRST_SWEEPS, _SWEEPS_BETWEEN_SOLVES, _MOST_ROUNDS = 30, 5, 50
# A step that gains this share of the objective is not the last, so it need not be exact.
_CLEAR_GAIN = 1e-5
# After a gain of less than this share, the fit may be stopping or crawling.
_SMALL_GAIN = 1e-2
# A matrix holds two digits of a direction with this many times its noise.
_CLEAR_NOISES = 100


class ProximalNewton:
    def __init__(self, data: Prepared, penalty: Penalty, measured: Point, floor: Array) -> None:
        n_logits = data.layout.n_logits
        penalties = np.zeros(data.shape)
        penalties[:, 1:] = penalty.lasso
        self._data, self._penalty, self._penalties = data, penalty, penalties.ravel()
        self._hessian, is_fixed = (
            anchored(measured.curvature.sums[0], n_logits, floor[:1]),
            np.tile(~data.is_free, n_logits),
        )
        self._hessian[is_fixed] = self._hessian[:, is_fixed] = 0
        diagonal = diagonal_of(self._hessian)
        diagonal += noise_of(data) * diagonal + np.tile(floor, n_logits) + is_fixed

    def learn(self, before: Point, after: Point) -> None:
        """The update of BFGS."""
        move, change = (after.theta - before.theta).ravel(), (after.gradient - before.gradient).ravel()
        expected = self._hessian @ move
        if move @ change > 1e-3 * (move @ expected) > 0:
            scaled = np.array([change / (move @ change), -expected / (move @ expected)])
            self._hessian += scaled.T @ [change, expected]

    def step(self, point: Point, floor: Array, tolerance: float) -> Step:
        theta = self._minimum(point)
        step = step_to(theta.reshape(point.theta.shape), point, self._penalty)
        return (
            self._unblurred(point, floor, theta != 0, step)
            if step.decrement < _SMALL_GAIN * point.value
            else step
        )

    def _unblurred(self, point: Point, floor: Array, is_used: Array, step: Step) -> Step:
        """A small step may only show that rounding has given some flat direction a curvature."""
        data, penalty, theta, diagonal = (
            self._data,
            self._penalty,
            point.theta.flatten(),
            self._hessian.diagonal(),
        )
        is_used = is_used | (theta != 0) | (np.abs(point.gradient.ravel()) >= self._penalties)
        (used,) = np.nonzero(is_used & np.tile(data.is_free, len(point.theta)))
        # No coefficient can go further than value / l1. Over that way, such curvature may add up to nothing.
        if not (noise_of(data) * point.value * diagonal > self._penalties**2)[
            used[self._penalties[used] > 0]
        ].any():
            return step
        hessian = self._hessian[np.ix_(used, used)]
        found = dependence(hessian, _CLEAR_NOISES * noise_of(data) * diagonal[used])
        if not len(found.relations):
            return step
        if data.layout.real is np.float32:
            return step._replace(needs_double=True)
        products = HessianProducts(data, point, floor)

        def multiply(relation: Array) -> Array:
            move = np.zeros(theta.size)
            move[used] = relation
            return products(move.reshape(data.shape)).ravel()[used]

        factor, gradient = factor_of(hessian, found, multiply), point.gradient.ravel()[used]
        theta[used] = lasso_on_factor(factor, found, gradient, theta[used], self._penalties[used])
        exact = step_to(theta.reshape(data.shape), point, penalty, cost_of(data, products))
        return exact if exact.decrement > step.decrement else step

    def _minimum(self, point: Point) -> Array:
        """Sweeps find which coefficients are zero, and exact solves find the others."""
        theta, slopes = point.theta.flatten(), point.gradient.flatten()
        lasso = Lasso(hessian=self._hessian, penalties=self._penalties, theta=theta, slopes=slopes)
        for number in range(_MOST_ROUNDS):
            gains = np.zeros(_SWEEPS_BETWEEN_SOLVES if number else _FIRST_SWEEPS)
            sweep.run(NO_SCRATCH, Sweeps(lasso=lasso, gains=gains, share=_SETTLED))
            step = step_to(theta.reshape(point.theta.shape), point, self._penalty)
            if number and gains.sum() <= _SETTLED * step.decrement:
                break
            # Only a solve can show that little is left, since sweeps also gain little when they crawl.
            if (
                not number
                and gains[-1] <= _SETTLED * gains.sum()
                and step.decrement > _CLEAR_GAIN * point.value
            ):
                break
            (support,) = np.nonzero((theta != 0) | (self._penalties == 0))
            memory = np.empty((len(support) + 3, len(support)))
            given = SupportSolve(lasso=lasso, routines=fortran.addresses(), support=support, memory=memory)
            solve_on_support.run(NO_SCRATCH, given)
        return theta
