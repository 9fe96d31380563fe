"""The penalty on theta (logits, 1 + d), whose first column, the intercepts, has none."""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array


class Penalty(NamedTuple):
    """l2 |W|^2 / 2 + l1 |W|_1"""

    l2: float
    l1: float

    @property
    def is_none(self) -> bool:
        return not (self.l1 or self.l2)

    def over(self, divisor: float) -> "Penalty":
        return Penalty(self.l2 / divisor, self.l1 / divisor)

    def value(self, theta: Array) -> float:
        coef = theta[:, 1:].ravel()
        return float(self.l2 / 2 * (coef @ coef) + (self.l1 and self.l1 * np.abs(coef).sum()))

    def steepest(self, theta: Array, gradient: Array) -> Array:
        """The least subgradient, given the `gradient` of all but the L1 term. At the optimum it is zero."""
        if not self.l1:
            return gradient
        slopes = gradient + np.where(theta, np.copysign(self.l1, theta), -gradient.clip(-self.l1, self.l1))
        slopes[:, 0] = gradient[:, 0]
        return np.asarray(slopes)

    def along(self, theta: Array, move: Array, length: float) -> tuple[Array, Array]:
        """theta + length move, and the direction there. Past the move's end, L1 signs are kept."""
        moved = theta + length * move
        if not self.l1 or length <= 1:
            return moved, move
        is_moving = moved * (theta + move) > 0
        is_moving[:, 0] = True
        return moved * is_moving + 0.0, move * is_moving

    def slope(self, theta: Array, gradient: Array, move: Array) -> float:
        """Of the objective along `move`, as that arrives at theta."""
        slope = float(np.vdot(gradient, move))
        if self.l1:
            coef, change = theta[:, 1:], move[:, 1:]
            slope += self.l1 * float(np.vdot(np.sign(np.where(coef, coef, -change)), change))
        return slope
