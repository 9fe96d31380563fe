"""The arithmetic between two passes of a logistic fit. As NumPy calls it would outlast a small pass."""

import math

from fastclf.machinery.compiling import routine
from fastclf.machinery.fortran import LEFT, PLAIN, TRANSPOSED, TRSM, TRSV, UPPER, call_fortran
from fastclf.machinery.launch import Kernel
from fastclf.machinery.views import View, at, reshaped


@Kernel
def assemble_hessian(
    task: int, scratch: tuple[View], pairs: View, size: int, n_anchored: int, out: View
) -> None:
    """The Hessian of three or more classes, from their PAIRS matrix, whose blocks are `size` square.

    Adding to every class alike changes no probability. For the first `n_anchored` coordinates of a block,
    that direction is given an ordinary curvature.
    """
    n = pairs.stride
    for start in range(0, n, size):
        for i in range(start, start + size):
            line, own = at(out, i, 0), at(out, i, start)
            for j in range(n):
                line[j] = -pairs[i, j]
            # Each line of blocks sums to zero, which gives the diagonal one without cancelling p against p^2.
            for j in range(size):
                own[j] = 0.0
            for other in range(0, n, size):
                if other != start:
                    for j in range(size):
                        own[j] += pairs[i, other + j]
    for j in range(n_anchored):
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
def _centre_lines(vector: View, size: int, totals: View) -> None:
    for j in range(size):
        totals[j] = 0.0
    for start in range(0, vector.stride, size):
        for j in range(size):
            totals[j] += vector[start + j]
    for start in range(0, vector.stride, size):
        for j in range(size):
            vector[start + j] -= totals[j] * (size / vector.stride)


@Kernel
def find_descent(
    task: int,
    scratch: tuple[View, View],
    routines: View,
    factors: View,
    scales: View,
    sums_to_zero: bool,
    moves: View,
    changes: View,
    n_learnt: int,
    rescales: bool,
    slope: View,
    descent: View,
) -> None:
    """descent = -B slope, by the two loops of L-BFGS. B starts as scales (L L')^-1, for the `factors` L.

    Step t's move and change of gradient, scaled to a product of 1, are in line t of their rings, modulo the
    length. If it `rescales`, the start is sized to fit the latest step. scales is (lines, size).
    """
    (notes, totals), n, depth = scratch, slope.stride, min(n_learnt, moves.rows)
    gain = 1.0
    if rescales and depth:
        change = at(changes, (n_learnt - 1) % moves.rows, 0)
        for j in range(n):
            descent[j] = change[j]
        _solve_triangular(routines, factors, TRANSPOSED, descent)
        expected = 0.0
        for j in range(n):
            expected += scales[j] * descent[j] * descent[j]
        gain = 1.0 / expected

    for j in range(n):
        descent[j] = -slope[j]
    for age in range(depth):
        line = (n_learnt - 1 - age) % moves.rows
        notes[age] = _dot(at(moves, line, 0), descent)
        _add_multiple(descent, -notes[age], at(changes, line, 0))
    _solve_triangular(routines, factors, TRANSPOSED, descent)
    _solve_triangular(routines, factors, PLAIN, descent)
    for j in range(n):
        descent[j] *= gain * scales[j]
    if sums_to_zero:
        _centre_lines(descent, scales.stride, totals)
    for age in range(depth - 1, -1, -1):
        line = (n_learnt - 1 - age) % moves.rows
        _add_multiple(descent, notes[age] - _dot(at(changes, line, 0), descent), at(moves, line, 0))


@Kernel
def penalise(
    task: int,
    scratch: tuple[View],
    theta: View,
    is_free: View,
    l2: float,
    l1: float,
    slopes: View,
    penalty: View,
) -> None:
    """Make the loss's slopes (lines, 1 + d) the smooth objective's, and give both penalties' sum."""
    if theta.rows > 1:
        # The classes' gradients sum to zero. Rounding must not push along a direction with no curvature.
        _centre_lines(reshaped(slopes, 1, theta.rows * theta.stride), theta.stride, scratch[0])
    total = 0.0
    for k in range(theta.rows):
        slopes[k, 0] *= is_free[0]
        for j in range(1, theta.stride):
            slopes[k, j] = (slopes[k, j] + l2 * theta[k, j]) * is_free[j]
            total += (l2 / 2 * abs(theta[k, j]) + l1) * abs(theta[k, j])
    penalty[0] = total
