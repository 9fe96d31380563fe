"""The exact Hessian of a few columns, where a cheaper one would be wrong by many powers of ten.

Rows that hold a code such as 1e9 tie the coefficients of their own class to those of its rivals. Moving them
apart then has a vast curvature and moving them together an ordinary one, which no class's own block shows.
"""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.kernels.logistic import CROSSED
from fastclf.logistic.curvature import Curvature
from fastclf.logistic.passes import Request
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.preconditioners import Factored, Solve, preconditioner_of
from fastclf.logistic.prepared import Point, Prepared

# Conjugate gradients get over a mismatch of up to this factor in a few steps.
_STIFFNESS = 100
_MOST_COEFFICIENTS = 1024


class Stiff(NamedTuple):
    """`entries` are those of a logit: the intercept, and the stiff columns."""

    entries: Array
    curvature: Curvature


def stiff_columns(data: Prepared, penalty: Penalty, curvature: Curvature) -> Array:
    """Those whose spread comes from rows with little curvature, and whose penalty cannot make up for it."""
    moments = curvature.moments()
    if data.layout.n_logits == 1 or curvature.kind == CROSSED or moments is None:
        return np.empty(0, np.intp)
    square, spread = moments[1], data.spread[1:]
    outweighs_penalty = curvature.totals.sum() * square > _STIFFNESS**2 * penalty.ridge
    (columns,) = np.nonzero((spread > _STIFFNESS * square) & outweighs_penalty & data.is_free[1:])
    order = np.argsort(square[columns] / spread[columns], kind="stable")
    return np.sort(columns[order[: _MOST_COEFFICIENTS // data.layout.n_logits]])


def measure_stiff(data: Prepared, penalty: Penalty, point: Point) -> Stiff | None:
    if not len(columns := stiff_columns(data, penalty, point.curvature)):
        return None
    curvature = data.evaluate(point.theta, penalty, Request(CROSSED, columns=columns)).curvature
    return Stiff(np.append(0, 1 + columns), curvature)


def with_stiff(
    data: Prepared, curvature: Curvature, stiff: Stiff | None, floor: Array, free: Array, growth: float = 0.0
) -> Solve:
    """The sum of two preconditioners: the exact one on the stiff columns, and `curvature`'s on the rest."""
    if stiff is None:
        return preconditioner_of(data, curvature, floor, free, growth)
    entries, is_other = stiff.entries, np.ones(data.shape[1], bool)
    is_other[entries[1:]] = False
    solve_others = preconditioner_of(data, curvature, floor, free & is_other, growth)
    solve_stiff = Factored(data, stiff.curvature, floor[..., entries], free[..., entries])

    def solve(slopes: Array) -> Array:
        move = solve_others(slopes)
        move[:, entries] += solve_stiff(slopes[:, entries])
        return move

    return solve
