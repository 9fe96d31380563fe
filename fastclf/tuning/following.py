"""`Path`: the optima of one data set under a run of penalties, each sought from those before it."""

import math
from typing import NamedTuple

from fastclf.arrays import Array
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import PATIENCE
from fastclf.logistic.prepared import Prepared
from fastclf.logistic.row_space import RowSpace, row_space, row_space_cost
from fastclf.logistic.solution import Limits, Solution, Start
from fastclf.logistic.solver import solve

# A row space serves a whole path, which takes about as many steps as this many fits.
_FITS_IN_A_PATH = 5


class _Reached(NamedTuple):
    penalty: Penalty
    solution: Solution


class Path:
    """Its penalties differ only by a factor, and get weaker."""

    def __init__(self, data: Prepared) -> None:
        self._data = data
        self._space: RowSpace | None = None
        self._reached: list[_Reached] = []

    def solve(self, penalty: Penalty, limits: Limits) -> Solution:
        if not (self._reached or penalty.l1) and row_space_cost(self._data) < 2 * PATIENCE * _FITS_IN_A_PATH:
            self._space = row_space(self._data, penalty)
        if not self._space:
            return self._solve(self._data, penalty, limits)
        return self._space.lifted(
            self._solve(self._space.data, penalty._replace(scales=1.0), limits), self._data
        )

    def _solve(self, data: Prepared, penalty: Penalty, limits: Limits) -> Solution:
        if self._reached:
            solution = solve(self._reached[-1].solution.data, penalty, self._start(penalty), limits)
        else:
            solution = solve(data, penalty, None, limits)
        # Only the latest needs its curvature, which may be large.
        earlier = [
            each._replace(
                solution=each.solution.on(each.solution.data, each.solution.theta)._replace(curvature=None)
            )
            for each in self._reached[-2:]
        ]
        self._reached = [*earlier, _Reached(penalty, solution)]
        return solution

    def _start(self, penalty: Penalty) -> Start:
        before, last = self._reached[-1]
        point, measured = last.point and last.point.under(penalty, before), last.measured
        if measured:
            is_here = measured.point is last.point
            measured = measured._replace(
                point=point if point and is_here else measured.point.under(penalty, before)
            )
        # A step on the whole Hessian is the best forecast, and a working set needs the slopes of all columns.
        if not point or (measured and not measured.plan.is_whole and len(self._reached) > 1):
            return Start(self._forecast(penalty), last.data.curvature_at_start(), last.sample, None, measured)
        return Start(point.theta, point.curvature, last.sample, point, measured)

    def _forecast(self, penalty: Penalty) -> Array:
        """Straight on, in the penalty's logarithm."""
        (*_, first, second), theta = [self._reached[0], *self._reached], self._reached[-1].solution.theta
        strengths = [each.l1 + each.l2 for each in (first.penalty, second.penalty, penalty)]
        if (
            first.solution.data.layout.centre is not second.solution.data.layout.centre
            or strengths[0] == strengths[1]
        ):
            return theta
        share = min(1.0, math.log(strengths[1] / strengths[2]) / math.log(strengths[0] / strengths[1]))
        return penalty.along(first.solution.theta, theta - first.solution.theta, 1 + share)[0]
