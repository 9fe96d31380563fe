"""With no penalty, finding a move along which some rows grow ever more certain and no row loses.

At the end of a fit those rows have no curvature left. Either they alone made up some column, or the Hessian
is flat along some combination of columns, with a part of theta lying along it.
"""

from itertools import islice

import numpy as np

from fastclf.arrays import Array
from fastclf.logistic.conjugate import MOST_PRODUCTS, NewtonCG, conjugate_gradients
from fastclf.logistic.penalty import NO_PENALTY
from fastclf.logistic.position import Position
from fastclf.logistic.preconditioners import floor_of
from fastclf.logistic.prepared import Point, Prepared
from fastclf.logistic.products import HessianProducts

# An unpenalised fit goes on to this gap, which leaves separable rows no more curvature than that.
FULL_PRECISION = 1e-12
# A direction is flat if it has less than this share of its columns' curvature.
_FLAT = 1e-8


def escape(position: Position) -> Array | None:
    data, point, measured, powers = position.data, position.point, position.measured, position.powers()
    diagonal = np.append(powers.totals.sum(), powers.sums[1].sum(axis=0))
    # One cell of 1e12 among ordinary ones leaves 1e-24 of its column's spread.
    is_spent = diagonal < 1e-30 * data.n_rows * data.spread
    for move in (
        point.theta * is_spent,
        _flat_part(data, point, measured, _FLAT * diagonal / len(point.theta)),
    ):
        # Taking a true escape away again undoes whole rows, while rounding would move no score by much.
        if data.n_rows * data.size_of(move) > 1:
            behind, ahead = (data.evaluate(point.theta + sign * move, NO_PENALTY).value for sign in (-1, 1))
            if ahead - point.value < 1e-9 * point.value < (behind - point.value) / 10:
                return np.asarray(move)
    return None


def _flat_part(data: Prepared, point: Point, measured: Point, shift: Array) -> Array:
    """(H + shift)^-1 shift theta, which keeps the directions with less curvature than the shift."""
    floor, move = floor_of(data, NO_PENALTY, 0.0) + shift, np.zeros(data.shape)
    solve, slopes = NewtonCG(data, NO_PENALTY, measured, floor).solve, -shift * point.theta * data.is_free
    iterates = conjugate_gradients(HessianProducts(data, point, floor), solve, slopes)
    size = np.vdot(slopes, solve(slopes))
    for move, left, _, _ in islice(iterates, 4 * MOST_PRODUCTS):  # noqa: B007
        if np.vdot(left, solve(left)) < _FLAT * size:
            break
    return move
