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
# A mean curvature that is none. One cell of 1e12 among ordinary ones leaves 1e-24 of its column's spread.
SPENT = 1e-30
# A direction is flat if it has less than such a share of its columns' curvature. Columns that are nearly
# collinear may pass the first, and then hide an escape.
_FLAT_SHARES = 1e-8, 1e-11
# Shares of the objective. The flat part may be only a little of the way that the separable rows have come.
_NO_RISE, _CLEAR_RISE, _LENGTHS = 1e-9, 1e-7, 2.0 ** np.arange(10)
# Conjugate gradients find that part to eight digits.
_SOLVED = 1e-16


def escape(position: Position) -> Array | None:
    data, point, measured, powers = position.data, position.point, position.measured, position.powers()
    diagonal = np.append(powers.totals.sum(), powers.sums[1].sum(axis=0))
    is_spent = diagonal < SPENT * data.n_rows * data.spread
    if (move := _way_out(data, point, point.theta * is_spent)) is not None:
        return move
    # Where sums are centred late, a column's curvature is known only beside what cancelled.
    diagonal[1:] += diagonal[0] * data.layout.segment.late_centre(data.layout.centre) ** 2
    for share in _FLAT_SHARES:
        flat = _flat_part(data, point, measured, share * diagonal / len(point.theta))
        if _is_rounding(data, flat) or (move := _way_out(data, point, flat)) is not None:
            break
    return move


def _is_rounding(data: Prepared, move: Array) -> bool:
    """A true escape has set whole rows apart, and even a little of it moves their scores."""
    return data.n_rows * data.size_of(move) < 1e-2


def _way_out(data: Prepared, point: Point, move: Array) -> Array | None:
    """The move or its opposite, if that costs nothing as far out as the other way first costs much."""
    for length in () if _is_rounding(data, move) else _LENGTHS:
        behind, ahead = (
            data.evaluate(point.theta + sign * length * move, NO_PENALTY).value / point.value - 1
            for sign in (-1, 1)
        )
        cheap, dear = sorted([behind, ahead])
        # The move is inexact, so it may also cost a billionth of the other way's loss, counted in rows.
        if not cheap < _NO_RISE + _NO_RISE * dear * data.n_rows:
            break
        if dear > _CLEAR_RISE:
            return move if ahead < behind else -move
    return None


def _flat_part(data: Prepared, point: Point, measured: Point, shift: Array) -> Array:
    """((H + shift)^-1 shift)^2 theta, which keeps the directions with less curvature than the shift."""
    floor, move = floor_of(data, NO_PENALTY, 0.0) + shift, point.theta
    solve, products = NewtonCG(data, NO_PENALTY, measured, floor).solve, HessianProducts(data, point, floor)
    for _ in range(2):
        slopes, move = -shift * move * data.is_free, np.zeros(data.shape)
        size = np.vdot(slopes, solve(slopes))
        for move, left, _, _ in islice(conjugate_gradients(products, solve, slopes), 4 * MOST_PRODUCTS):  # noqa: B007
            if np.vdot(left, solve(left)) < _SOLVED * size:
                break
        if _is_rounding(data, move):
            break
    return move
