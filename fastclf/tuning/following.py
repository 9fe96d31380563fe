"""`Path`: the optima of one data set under a run of penalties, each sought from those before it."""

import math
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import PATIENCE
from fastclf.logistic.prepared import Prepared
from fastclf.logistic.row_space import RowSpace, row_space, row_space_cost
from fastclf.logistic.solution import Limits, Solution, Start
from fastclf.logistic.solver import solve

# A row space serves a whole path, which takes about as many steps as this many fits.
_FITS_IN_A_PATH = 5
_FORECAST_FROM = 3


class _Last(NamedTuple):
    penalty: Penalty
    solution: Solution


class _Optimum(NamedTuple):
    place: float
    centre: Array
    theta: Array


class Path:
    """Its penalties differ only by a factor, and get weaker."""

    def __init__(self, data: Prepared) -> None:
        self._data = data
        self._space: RowSpace | None = None
        self._last: _Last | None = None
        self._optima: list[_Optimum] = []

    def solve(self, penalty: Penalty, limits: Limits) -> Solution:
        if not (self._last or penalty.l1) and row_space_cost(self._data) < 2 * PATIENCE * _FITS_IN_A_PATH:
            self._space = row_space(self._data, penalty)
        if not self._space:
            return self._solve(self._data, penalty, limits)
        return self._space.lifted(
            self._solve(self._space.data, penalty._replace(scales=1.0), limits), self._data
        )

    def _solve(self, data: Prepared, penalty: Penalty, limits: Limits) -> Solution:
        if self._last:
            solution = solve(self._last.solution.data, penalty, self._start(penalty, *self._last), limits)
        else:
            solution = solve(data, penalty, None, limits)
        self.note(penalty, solution)
        return solution

    def note(self, penalty: Penalty, solution: Solution) -> None:
        """Go on from this optimum."""
        self._last = _Last(penalty, solution)
        centre = solution.data.layout.centre
        earlier = [each for each in self._optima[1 - _FORECAST_FROM :] if each.centre is centre]
        self._optima = [*earlier, _Optimum(_log_strength(penalty), centre, solution.theta)]

    def on_columns(self, columns: Array) -> "Path":
        """The same path so far, on a copy of some columns, which include those in use."""
        assert self._last
        penalty, last = self._last
        data, entries = last.data.on_columns(columns), np.append(0, 1 + columns)
        inner = Path(data)
        inner._last = _Last(penalty.on_columns(columns), last.on(data, last.theta[:, entries]))
        inner._optima = [
            _Optimum(each.place, data.layout.centre, each.theta[:, entries]) for each in self._optima
        ]
        return inner

    def _start(self, penalty: Penalty, before: Penalty, last: Solution) -> Start:
        point, measured = last.point and last.point.under(penalty, before), last.measured
        if measured:
            is_here = measured.point is last.point
            measured = measured._replace(
                point=point if point and is_here else measured.point.under(penalty, before)
            )
            if measured.memory:
                measured.memory.adopt(penalty, last.data.shape)
        # A step on the whole Hessian is the best forecast.
        if point and ((measured and measured.plan.is_whole) or len(self._optima) < 2):
            return Start(point.theta, point.curvature, last.sample, point, measured)
        return Start(self._forecast(penalty), last.data.curvature_at_start(), last.sample, point, measured)

    def _forecast(self, penalty: Penalty) -> Array:
        """By the polynomial through the latest optima, no further than the last step.

        Signs stay as they are.
        """
        places, last = np.array([each.place for each in self._optima]), self._optima[-1].theta
        if len(np.unique(places)) < max(2, len(places)):
            return last
        place = max(_log_strength(penalty), 2 * places[-1] - places[-2])
        powers = np.vander(places - place)
        shares = np.linalg.solve(powers.T, np.eye(len(places))[-1])
        move = np.tensordot(shares, [each.theta - last for each in self._optima], 1)
        return penalty.along(last - move, move, 2)[0]


def _log_strength(penalty: Penalty) -> float:
    return math.log(penalty.l1 + penalty.l2)
