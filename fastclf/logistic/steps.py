"""What every method of finding a step is given, and what it gives."""

from typing import NamedTuple, Protocol

from fastclf.arrays import Array
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.prepared import Point


class Step(NamedTuple):
    move: Array
    # Minus the objective's slope along the move. A Newton step gains half of it.
    decrement: float
    # In passes.
    cost: float = 0.0
    # Whether float32 has blurred the Hessian so much that the step means nothing.
    needs_double: bool = False


class Method(Protocol):
    """Minimises a quadratic model of the loss, plus the penalty."""

    def step(self, point: Point, floor: Array, tolerance: float) -> Step:
        """Methods that hold a matrix have the `floor` in it already. A gap below `tolerance` is enough."""

    def learn(self, before: Point, after: Point) -> None:
        """Take note of a step, after which the curvature was not measured."""


def step_to(target: Array, point: Point, penalty: Penalty, cost: float = 0.0) -> Step:
    """With an L1 penalty the slope changes on the way, so the decrement takes that term's whole change."""
    move, changes = target - point.theta, (abs(point.theta[:, 1:]) - abs(target[:, 1:])) * penalty.scales
    return Step(move, float(penalty.l1 * changes.sum() - point.gradient.ravel() @ move.ravel()), cost)
