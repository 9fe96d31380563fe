"""The penalty on theta (logits, 1 + d), whose first column, the intercepts, has none."""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array


class Penalty(NamedTuple):
    """l2 |W scales|^2 / 2 + l1 |W scales|_1, where `scales` has a factor for each column, or one for all."""

    l2: float
    l1: float
    scales: Array | float = 1.0

    @property
    def is_none(self) -> bool:
        return not (self.l1 or self.l2)

    @property
    def ridge(self) -> Array | float:
        """The curvature that it gives to each column's coefficients."""
        return self.l2 * self.scales * self.scales

    @property
    def lasso(self) -> Array | float:
        """The slope that each column's coefficients must pass in order to leave zero."""
        return self.l1 * self.scales

    def over(self, divisor: float) -> "Penalty":
        return Penalty(self.l2 / divisor, self.l1 / divisor, self.scales)

    def on_columns(self, columns: Array) -> "Penalty":
        return self._replace(scales=self.scales[columns]) if isinstance(self.scales, np.ndarray) else self

    def value(self, theta: Array) -> float:
        coef = (theta[:, 1:] * self.scales).ravel()
        return float(self.l2 / 2 * (coef @ coef) + (self.l1 and self.l1 * np.abs(coef).sum()))

    def steepest(self, theta: Array, gradient: Array) -> Array:
        """The least subgradient, given the `gradient` of all but the L1 term. At the optimum it is zero."""
        if not self.l1:
            return gradient
        slopes, coef, lasso = gradient.copy(), theta[:, 1:], self.lasso
        slopes[:, 1:] += np.where(coef, np.copysign(lasso, coef), -gradient[:, 1:].clip(-lasso, lasso))
        return slopes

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
            coef, change = theta[:, 1:], move[:, 1:] * self.scales
            slope += self.l1 * float(np.vdot(np.sign(np.where(coef, coef, -change)), change))
        return slope


NO_PENALTY = Penalty(0.0, 0.0)
