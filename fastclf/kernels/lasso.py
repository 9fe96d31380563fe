"""Minimising a quadratic plus an L1 penalty: one coordinate at a time, or all that are not zero at once."""

import math

from fastclf.machinery.compiling import inline
from fastclf.machinery.fortran import LOWER, POTRF, call_fortran
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import NoAreas, record
from fastclf.machinery.views import View, at


@record
class Lasso:
    hessian: View
    penalties: View
    theta: View
    # The quadratic's gradient at theta, which is kept so.
    slopes: View


@record
class Sweeps:
    lasso: Lasso
    # What each sweep gained at least. They stop once one gains less than `share` of them all.
    gains: View
    share: float


@inline
def _move(lasso: Lasso, j: int, value: float) -> None:
    change, row, slopes = value - lasso.theta[j], at(lasso.hessian, j, 0), lasso.slopes
    lasso.theta[j] = value
    for i in range(slopes.stride if change else 0):
        slopes[i] += change * row[i]


@Kernel
def sweep(task: int, scratch: NoAreas, given: Sweeps) -> None:
    """Minimise along each coordinate in turn."""
    lasso, total = given.lasso, 0.0
    for number in range(given.gains.stride):
        gain = 0.0
        for j in range(lasso.theta.stride):
            curvature = lasso.hessian[j, j]
            pull = curvature * lasso.theta[j] - lasso.slopes[j]
            value = math.copysign(max(0.0, abs(pull) - lasso.penalties[j]) / curvature, pull) + 0.0
            gain += curvature * (value - lasso.theta[j]) ** 2 / 2
            _move(lasso, j, value)
        given.gains[number], total = gain, total + gain
        if gain <= given.share * total:
            return


@record
class SupportSolve:
    lasso: Lasso
    routines: View
    # The m coordinates that are not zero, or have no penalty.
    support: View
    # Room for (m + 3, m).
    memory: View


@inline
def _solve(factor: View, vector: View) -> None:
    """vector = (R' R)^-1 vector, for the upper triangular R."""
    size = vector.stride
    for i in range(size):
        vector[i] = own = vector[i] / factor[i, i]
        row, later = at(factor, i, i + 1), at(vector, 0, i + 1)
        for j in range(size - i - 1):
            later[j] -= own * row[j]
    for i in range(size - 1, -1, -1):
        row, later, total = at(factor, i, i + 1), at(vector, 0, i + 1), 0.0
        for j in range(size - i - 1):
            total += row[j] * later[j]
        vector[i] = (vector[i] - total) / factor[i, i]


@inline
def _drop(factor: View, dropped: int) -> None:
    """Cut one coordinate off from the rest of R, by rotating its row into the later ones."""
    size = factor.stride
    for i in range(dropped + 1, size):
        row, spare = at(factor, i, i), at(factor, dropped, i)
        length = math.hypot(row[0], spare[0])
        cosine, sine = row[0] / length, spare[0] / length
        for j in range(size - i):
            row[j], spare[j] = cosine * row[j] + sine * spare[j], cosine * spare[j] - sine * row[j]
        spare[0] = 0.0
    for i in range(dropped):
        factor[i, dropped] = 0.0


@Kernel
def solve_on_support(task: int, scratch: NoAreas, given: SupportSolve) -> None:
    """With the signs fixed the problem is smooth. Head for its minimum, and hold at zero whatever gets there.

    Sweeps crawl where columns are correlated, and this does not.
    """
    lasso, support, factor, size = given.lasso, given.support, given.memory, given.support.stride
    values, slopes, move = at(factor, size, 0), at(factor, size + 1, 0), at(factor, size + 2, 0)
    for i in range(size):
        own = support[i]
        values[i] = lasso.theta[own]
        slopes[i] = lasso.slopes[own] + math.copysign(lasso.penalties[own], values[i])
        for j in range(i, size):
            factor[i, j] = lasso.hessian[own, support[j]]
    if call_fortran(given.routines[POTRF], LOWER, size, factor, size, 0):
        return
    dropped = 0
    while dropped >= 0:
        for i in range(size):
            move[i] = -slopes[i]
        _solve(factor, move)
        length, dropped = 1.0, -1
        for i in range(size):
            if lasso.penalties[support[i]] and values[i] * (values[i] + length * move[i]) < 0:
                length, dropped = -values[i] / move[i], i
        for i in range(size):
            values[i] += length * move[i]
            slopes[i] *= 1 - length
        if dropped >= 0:
            values[dropped] = slopes[dropped] = 0.0
            _drop(factor, dropped)
    for i in range(size):
        _move(lasso, support[i], values[i])
