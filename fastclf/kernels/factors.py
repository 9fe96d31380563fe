"""Cholesky factors of a stack of matrices."""

import math

from fastclf.machinery.fortran import PLAIN, POTRF, TRTRI, UPPER, call_fortran
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import NoAreas, record
from fastclf.machinery.views import View, at


@record
class Factorising:
    routines: View
    matrices: View
    # `is_kept` and `added` have a row for each matrix, or one for all.
    # A coordinate that is not kept is cut off from the rest, with a 1 in L and a 0 in the inverse.
    is_kept: View
    # The diagonal is multiplied by `growth`, and then given `added`.
    growth: float
    added: View
    inverted: bool
    factors: View
    is_definite: View


@Kernel
def factorise(task: int, scratch: NoAreas, given: Factorising) -> None:
    """The last n columns of factors[task] = L, or its inverse, with L L' = matrices[task], (n, n)."""
    n, routines, factors = given.matrices.stride, given.routines, given.factors
    is_kept = at(given.is_kept, task % given.is_kept.rows, 0)
    matrix, factor = at(given.matrices, task * n, 0), at(factors, task * n, factors.stride - n)
    added = at(given.added, task % given.added.rows, 0)
    for i in range(n):
        source, row = at(matrix, i, 0), at(factor, i, 0)
        for j in range(n):
            row[j] = source[j] if (j < i) & (is_kept[i] != 0) & (is_kept[j] != 0) else 0.0
        row[i] = given.growth * source[i] + added[i] if is_kept[i] else 1.0
    status = call_fortran(routines[POTRF], UPPER, n, factor, factors.stride, 0)
    is_sound = status == 0
    for i in range(n):
        is_sound &= factor[i, i] < math.inf
    given.is_definite[task] = is_sound
    if given.inverted and is_sound:
        call_fortran(routines[TRTRI], UPPER, PLAIN, n, factor, factors.stride, 0)
        for i in range(n):
            factor[i, i] *= is_kept[i]
