"""An L1 penalty leaves most columns at zero. So fit on a few, and add those whose slopes pass the penalty.

While too many do, each stage raises the penalty until only a few would. Its optimum is then near the last,
and shows which columns come next.
"""

import math

import numpy as np

from fastclf.arrays import Array
from fastclf.logistic.newton import Newton
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import is_nearly_diagonal
from fastclf.logistic.prepared import Point, Prepared
from fastclf.logistic.solution import Limits, Outcome, Solution, Start

# A stage adds as many coefficients as are in use, or this many, whose Hessian costs less than a step's
# overhead.
LEAST_ROOM = 64
# The slopes fall as a stage fits, so its penalty is this share of the first slope that finds no room.
_STAGE_PENALTY = 0.3
# This many times the room is four stages off. Where steps on a diagonal do well, those cost more than a fit.
_FAR_OFF = 16
# A stage is mostly one step.
_STAGE_TOLERANCE, _STAGE_TIGHTENING = 0.5, 10


def entering(data: Prepared, penalty: Penalty, point: Point, room: int) -> tuple[Array, Array]:
    """The column and scaled slope of each zero that passes the penalty. The first `room` promise the most."""
    slopes = np.abs(point.gradient[:, 1:]) * (point.theta[:, 1:] == 0)
    slopes /= penalty.scales
    places = np.flatnonzero(slopes > penalty.l1)
    columns, slopes = places % slopes.shape[1], slopes.take(places)
    if len(places) <= room:
        return columns, slopes
    order = np.argpartition(
        (penalty.l1 - slopes) * penalty.on_columns(columns).scales / np.sqrt(data.spread[1 + columns]), room
    )
    return columns[order], slopes[order]


def solve_on_working_sets(data: Prepared, penalty: Penalty, start: Start, limits: Limits) -> Solution:
    theta, stage_l1, tolerance, solution = start.theta, math.inf, _STAGE_TOLERANCE, None
    is_inside, is_final = np.zeros(data.shape[1] - 1, bool), False
    while True:
        point = start.point if start.point and start.point.theta is theta else data.evaluate(theta, penalty)
        if not point.is_finite():
            data = data.checked()
            point = data.evaluate(theta, penalty)
        if not solution and not point.value <= data.value_at_start():
            point = data.evaluate(theta := data.start(), penalty)
        room = max(LEAST_ROOM, int(np.count_nonzero(theta)))
        columns, slopes = entering(data, penalty, point, room)
        if len(columns) > _FAR_OFF * room and not solution and is_nearly_diagonal(data, point.curvature):
            return Newton(data, penalty, Start(theta, point.curvature, start.sample)).run(limits)
        if is_final:
            # From here the set only grows, so that it cannot cycle.
            columns = columns[~is_inside[columns]]
            if solution and not len(columns):
                return solution._replace(data=data, theta=theta, curvature=point.curvature, point=point)
        else:
            # At the true penalty, each stage must go further than the last, or it might not move.
            tolerance /= _STAGE_TIGHTENING if stage_l1 <= penalty.l1 else 1
            is_inside, is_final = (
                np.asarray(theta[:, 1:].any(axis=0)),
                bool(4 * len(columns) <= room or tolerance < max(limits.tolerance, 1e-8)),
            )
        stage_l1 = max(
            penalty.l1, _STAGE_PENALTY * min(stage_l1, float(slopes[room:].max(initial=0))) * (not is_final)
        )
        is_inside[columns[:room]] = True
        stage = limits if is_final else limits._replace(tolerance=tolerance, is_rough=True)
        here = Start(theta, point.curvature, start.sample)
        if 2 * np.count_nonzero(is_inside) > len(is_inside):
            is_inside[:] = True
            solution = Newton(data, penalty._replace(l1=stage_l1), here).run(stage)
            if is_final:
                return solution
        else:
            solution = _on_columns(data, penalty._replace(l1=stage_l1), here, stage, is_inside)
        data, theta, limits = solution.data, solution.theta, limits._replace(steps_before=solution.n_steps)
        if solution.outcome is Outcome.OUT_OF_STEPS:
            return solution


def _on_columns(data: Prepared, penalty: Penalty, start: Start, limits: Limits, is_inside: Array) -> Solution:
    # Kernels need one column at least.
    columns = np.flatnonzero(is_inside) if is_inside.any() else np.zeros(1, np.intp)
    here = Start(start.theta[:, np.append(0, 1 + columns)], start.curvature)
    solution = Newton(data.on_columns(columns), penalty.on_columns(columns), here).run(limits)
    return on_all_columns(solution, data, columns)._replace(curvature=start.curvature)


def on_all_columns(solution: Solution, data: Prepared, columns: Array) -> Solution:
    """Of a fit to those columns of the data."""
    layout, theta, centre = solution.data.layout, np.zeros(data.shape), data.layout.centre.copy()
    theta[:, np.append(0, 1 + columns)], centre[columns] = solution.theta, layout.centre
    data = data.in_double() if layout.real is np.float64 else data
    return solution.on(data.centred_at(centre), theta)
