"""What a logistic fit is given, and how it ends."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from fastclf.arrays import Array
from fastclf.logistic.curvature import Curvature
from fastclf.logistic.plans import Plan
from fastclf.logistic.prepared import Point, Prepared
from fastclf.logistic.quasi_newton import QuasiNewton

# Told of each step's number, its objective in the user's units, and its estimated gap.
Progress = Callable[[int, float, float], None]


class Limits(NamedTuple):
    tolerance: float
    max_steps: int
    progress: Progress | None = None
    # Those that earlier stages of the fit have taken.
    steps_before: int = 0
    # A result that only starts the next stage ends with the first step that expects to gain little.
    is_rough: bool = False


class Measured(NamedTuple):
    """The latest point whose curvature was measured, and how steps were found from it."""

    point: Point
    plan: Plan
    uses_products: bool
    memory: QuasiNewton | None
    # The passes that the fits so far have taken.
    spent: float = 0.0


class Start(NamedTuple):
    theta: Array
    # Something like that at theta. It decides which rows are picked for the first Hessian.
    curvature: Curvature
    # Some of the rows, if they have been drawn already.
    sample: Prepared | None = None
    # What a fit with another penalty left, under this one. The point need not be at theta.
    point: Point | None = None
    measured: Measured | None = None


class Outcome(Enum):
    CONVERGED = "converged"
    OUT_OF_STEPS = "out of steps"
    STALLED = "stalled"
    SEPARABLE = "separable"
    PARTLY_SEPARABLE = "partly separable"


class Solution(NamedTuple):
    """theta is for `data`, whose centre the fit may have moved."""

    data: Prepared
    theta: Array
    value: float
    outcome: Outcome
    n_steps: int
    gap: float
    # The latest that was measured.
    curvature: Curvature | None = None
    # If some rows are separable: a move, shaped as theta, along which the objective never rises.
    escape: Array | None = None
    # The last that were evaluated and measured, if they were on `data` itself, and any sample of that.
    point: Point | None = None
    measured: Measured | None = None
    sample: Prepared | None = None

    def on(self, data: Prepared, theta: Array) -> "Solution":
        """The same result, for the data that these were derived from."""
        return self._replace(data=data, theta=theta, point=None, measured=None, sample=None)
