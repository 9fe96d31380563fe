"""Cholesky factors of a stack of matrices."""

import math

from fastclf.machinery.fortran import PLAIN, POTRF, TRTRI, UPPER, call_fortran
from fastclf.machinery.launch import Kernel
from fastclf.machinery.views import View, at


@Kernel
def factorise(
    task: int,
    scratch: tuple[View],
    routines: View,
    matrices: View,
    is_kept: View,
    growth: float,
    added: View,
    inverted: bool,
    factors: View,
    is_definite: View,
) -> None:
    """The last n columns of factors[task] = L, or its inverse, with L L' = matrices[task], (n, n).

    The diagonal is first multiplied by `growth`, and then given `added`: a line for each matrix, or one for
    all. A coordinate that is not kept is cut off from the rest, with a 1 in L and a 0 in the inverse.
    """
    n = matrices.stride
    matrix, factor = at(matrices, task * n, 0), at(factors, task * n, factors.stride - n)
    for i in range(n):
        given, line = at(matrix, i, 0), at(factor, i, 0)
        for j in range(n):
            line[j] = given[j] if (j < i) & (is_kept[i] != 0) & (is_kept[j] != 0) else 0.0
        line[i] = growth * given[i] + added[task % added.rows, i] if is_kept[i] else 1.0
    status = call_fortran(routines[POTRF], UPPER, n, factor, factors.stride, 0)
    is_sound = status == 0
    for i in range(n):
        is_sound &= factor[i, i] < math.inf
    is_definite[task] = is_sound
    if inverted and is_sound:
        call_fortran(routines[TRTRI], UPPER, PLAIN, n, factor, factors.stride, 0)
        for i in range(n):
            factor[i, i] *= is_kept[i]
