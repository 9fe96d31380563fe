"""Newton steps by preconditioned conjugate gradients, which need only the Hessian's products."""

import math
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import step_work
from fastclf.logistic.preconditioners import Solve, summing_to_zero
from fastclf.logistic.prepared import Point, Prepared
from fastclf.logistic.products import Cuts, HessianProducts
from fastclf.logistic.steps import Step
from fastclf.logistic.stiff import measure_stiff, with_stiff
from fastclf.logistic.stopping import proven_gap

# A step ends after this many products, so that a better preconditioner gets its turn.
MOST_PRODUCTS = 250
_LEAST_PROSPECT, _MOST_PROSPECT = 1e-2, 0.3


class Iterate(NamedTuple):
    """x, the slopes b + H x that it leaves, and the fall in b . x + x . H x / 2."""

    move: Array
    slopes: Array
    gain: float
    # What as many iterations again would gain, at the pace of the latest (Nash and Sofer, 1990).
    prospect: float


def conjugate_gradients(multiply: Solve, solve: Solve, slopes: Array) -> Iterator[Iterate]:
    move, direction, gain, previous = np.zeros_like(slopes), np.zeros_like(slopes), 0.0, math.inf
    for iteration in count(1):
        solved = solve(slopes)
        size = float(np.vdot(slopes, solved))
        direction = direction * (size / previous) - solved
        product = multiply(direction)
        if not (size > 0 and (curvature := float(np.vdot(direction, product))) > 0):
            return
        length, previous = size / curvature, size
        move, slopes, gain = move + length * direction, slopes + length * product, gain + length * size / 2
        yield Iterate(move, slopes, gain, iteration * length * size / 2)


def is_enough(gain: float, prospect: float, value: float) -> bool:
    """Whether to stop refining a step. A Newton step leaves about the square of its gap, however exact."""
    return prospect <= gain * min(max(math.sqrt(gain / value), _LEAST_PROSPECT), _MOST_PROSPECT)


def cost_of(data: Prepared, products: HessianProducts) -> float:
    return (products.work + products.count * step_work(data, 0) / 4) / step_work(data, data.pass_work)


class NewtonCG:
    def __init__(self, data: Prepared, penalty: Penalty, measured: Point, floor: Array) -> None:
        self._data, self._penalty = data, penalty
        stiff = measure_stiff(data, penalty, measured)
        self.solve = summing_to_zero(with_stiff(data, measured.curvature, stiff, floor, data.is_free))

    def learn(self, before: Point, after: Point) -> None:
        """The products are of each point's own Hessian."""

    def _cuts(self, point: Point) -> Cuts:
        """A probability is left to chance if its row's curvature is small beside the penalty's.

        The noise of that is felt in the next gap, so it is made to fall as the optimum nears.
        """
        gap = float(np.vdot(point.gradient, self.solve(point.gradient))) / point.value
        share = 3 * min(1, abs(gap)) ** 0.25
        # Intercepts have no penalty, so each class must keep enough rows for its own.
        return Cuts(share * float(np.mean(self._penalty.ridge)), float(point.curvature.totals.min()) / 100)

    def step(self, point: Point, floor: Array, tolerance: float) -> Step:
        data = self._data
        products, move = HessianProducts(data, point, floor, self._cuts(point)), np.zeros(data.shape)
        for iterate in islice(conjugate_gradients(products, self.solve, point.gradient), MOST_PRODUCTS):
            move, after = iterate.move, point._replace(gradient=iterate.slopes * data.is_free)
            if (
                is_enough(iterate.gain, iterate.prospect, point.value)
                or proven_gap(data, self._penalty, after) < tolerance / 2
            ):
                break
        return Step(move, -float(np.vdot(point.gradient, move)), cost_of(data, products))
