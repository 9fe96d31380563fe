"""The arithmetic between two passes of a logistic fit. As NumPy calls it would outlast a small pass."""

import math

from fastclf.machinery.compiling import routine
from fastclf.machinery.fortran import LEFT, PLAIN, TRANSPOSED, TRSM, TRSV, UPPER, call_fortran
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import Area, NoAreas, record
from fastclf.machinery.views import View, at, reshaped


@record
class Assembly:
    crossed: View
    size: int
    n_anchored: int
    out: View


@Kernel
def assemble_hessian(task: int, scratch: NoAreas, given: Assembly) -> None:
    """The Hessian of three or more classes, from their CROSSED matrix, whose blocks are `size` square.

    Adding to every class alike changes no probability. For the first `n_anchored` coordinates of a block,
    that direction is given an ordinary curvature.
    """
    crossed, size, out, n = given.crossed, given.size, given.out, given.out.stride
    for start in range(0, n, size):
        for i in range(start, start + size):
            row, own = at(out, i, 0), at(out, i, start)
            for j in range(n):
                row[j] = -crossed[i, j]
            # Each row of blocks sums to zero, which gives the diagonal one without cancelling p against p^2.
            for j in range(size):
                own[j] = 0.0
            for other in range(0, n, size):
                if other != start:
                    for j in range(size):
                        own[j] += crossed[i, other + j]
    for j in range(given.n_anchored):
        least = math.inf
        for i in range(j, n, size):
            least = min(least, out[i, i])
        for i in range(j, n, size):
            for other in range(j, n, size):
                out[i, other] += least * size / n


@routine
def _dot(a: View, b: View) -> float:
    total = 0.0
    for j in range(a.stride):
        total += a[j] * b[j]
    return total


@routine
def _add_multiple(total: View, factor: float, added: View) -> None:
    for j in range(total.stride):
        total[j] += factor * added[j]


@routine
def _solve_triangular(routines: View, factors: View, form: int, vector: View) -> None:
    """Solve for each stretch of the flat vector by its own triangular factor, or all by the only one."""
    n = factors.stride
    if factors.rows == n < vector.stride:
        call_fortran(
            routines[TRSM], LEFT, UPPER, form, PLAIN, n, vector.stride // n, 1.0, factors, n, vector, n
        )
        return
    for start in range(0, factors.rows, n):
        call_fortran(routines[TRSV], UPPER, form, PLAIN, n, at(factors, start, 0), n, at(vector, 0, start), 1)


@routine
def _centre_logits(vector: View, size: int, totals: View) -> None:
    for j in range(size):
        totals[j] = 0.0
    for start in range(0, vector.stride, size):
        for j in range(size):
            totals[j] += vector[start + j]
    for start in range(0, vector.stride, size):
        for j in range(size):
            vector[start + j] -= totals[j] * (size / vector.stride)


@record
class Steps:
    """Step t's move and change of gradient, scaled to a product of 1, are in row t, modulo the rows."""

    moves: View
    changes: View
    n_learnt: int


@record
class Descent:
    routines: View
    # B starts as scales (L L')^-1, for the `factors` L. scales is (logits, size).
    factors: View
    scales: View
    sums_to_zero: bool
    # Whether that start is sized to fit the latest step.
    rescales: bool
    history: Steps
    slope: View
    descent: View


@record
class DescentAreas:
    # A cell for each step of the history, and one for each coordinate of a logit.
    projections: Area
    totals: Area


@Kernel
def find_descent(task: int, scratch: DescentAreas, given: Descent) -> None:
    """descent = -B slope, by the two loops of L-BFGS."""
    routines, factors, scales, descent = given.routines, given.factors, given.scales, given.descent
    moves, changes, n_learnt = given.history.moves, given.history.changes, given.history.n_learnt
    projections, n, depth = scratch.projections, descent.stride, min(n_learnt, moves.rows)
    gain = 1.0
    if given.rescales and depth:
        change = at(changes, (n_learnt - 1) % moves.rows, 0)
        for j in range(n):
            descent[j] = change[j]
        _solve_triangular(routines, factors, TRANSPOSED, descent)
        expected = 0.0
        for j in range(n):
            expected += scales[j] * descent[j] * descent[j]
        gain = 1.0 / expected

    for j in range(n):
        descent[j] = -given.slope[j]
    for age in range(depth):
        row = (n_learnt - 1 - age) % moves.rows
        projections[age] = _dot(at(moves, row, 0), descent)
        _add_multiple(descent, -projections[age], at(changes, row, 0))
    _solve_triangular(routines, factors, TRANSPOSED, descent)
    _solve_triangular(routines, factors, PLAIN, descent)
    for j in range(n):
        descent[j] *= gain * scales[j]
    if given.sums_to_zero:
        _centre_logits(descent, scales.stride, scratch.totals)
    for age in range(depth - 1, -1, -1):
        row = (n_learnt - 1 - age) % moves.rows
        _add_multiple(descent, projections[age] - _dot(at(changes, row, 0), descent), at(moves, row, 0))


@record
class Penalising:
    theta: View
    is_free: View
    l2: float
    l1: float
    slopes: View
    penalty: View


@record
class PenaltyAreas:
    # A cell for each coordinate of a logit.
    totals: Area


@Kernel
def penalise(task: int, scratch: PenaltyAreas, given: Penalising) -> None:
    """Make the loss's slopes (logits, 1 + d) the smooth objective's, and give both penalties' sum."""
    theta, is_free, l2, l1, slopes = given.theta, given.is_free, given.l2, given.l1, given.slopes
    if theta.rows > 1:
        # The classes' gradients sum to zero. Rounding must not push along a direction with no curvature.
        _centre_logits(reshaped(slopes, 1, theta.rows * theta.stride), theta.stride, scratch.totals)
    total = 0.0
    for k in range(theta.rows):
        slopes[k, 0] *= is_free[0]
        for j in range(1, theta.stride):
            slopes[k, j] = (slopes[k, j] + l2 * theta[k, j]) * is_free[j]
            total += (l2 / 2 * abs(theta[k, j]) + l1) * abs(theta[k, j])
    given.penalty[0] = total
