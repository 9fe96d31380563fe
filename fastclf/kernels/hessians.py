"""From the matrices that a pass adds up to the Hessian."""

from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import NoAreas, record
from fastclf.machinery.views import View, at


@record
class Centring:
    matrices: View
    # Of one block's columns, with a 0 first for the column of ones.
    centre: View


@Kernel
def centre_matrices(task: int, scratch: NoAreas, given: Centring) -> None:
    """Turn each square block of one matrix from a sum of (1, x)(1, x)' into that for x - centre, in place."""
    centre, width, size = given.centre, given.matrices.stride, given.centre.stride
    for top in range(task * width, (task + 1) * width, size):
        for left in range(0, width, size):
            ones = at(given.matrices, top, left)
            for j in range(1, size):
                ones[j] -= ones[0] * centre[j]
            for i in range(1, size):
                row, own, shift = at(ones, i, 0), ones[i, 0], centre[i]
                for j in range(size):
                    row[j] -= own * centre[j] + shift * ones[j]


@record
class Assembly:
    crossed: View
    size: int
    out: View


@Kernel
def assemble_hessian(task: int, scratch: NoAreas, given: Assembly) -> None:
    """The Hessian of three or more classes, from their CROSSED matrix, whose blocks are `size` square."""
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
