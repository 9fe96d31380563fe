"""Adding up the parts of symmetric matrices that tasks have summed above the diagonal."""

import numpy as np

from fastclf.arrays import Array
from fastclf.machinery.launch import Kernel
from fastclf.machinery.parts import part_of
from fastclf.machinery.records import NO_SCRATCH, NoAreas, record
from fastclf.machinery.threads import CELL_WORK
from fastclf.machinery.views import View, at


@record
class Folding:
    parts: View
    n_parts: int
    drift: View
    scale: float
    out: View


@Kernel
def fold_products(task: int, scratch: NoAreas, given: Folding) -> None:
    """out[task] = scale (sum of parts[:, task] - drift[task] drift[task]'), from the upper triangle."""
    size, scale, drift = given.out.stride, given.scale, at(given.drift, task, 0)
    matrix = at(given.out, task * size, 0)
    for i in range(size):
        row, left = at(matrix, i, 0), drift[i]
        for j in range(i, size):
            row[j] = -scale * (left * drift[j])
        for part in range(given.n_parts):
            added = at(part_of(given.parts, part, given.n_parts), task * size + i, 0)
            for j in range(i, size):
                row[j] += scale * added[j]
    # Mirroring a few columns at a time keeps their cache lines in use.
    for start in range(0, size, 8):
        for i in range(start, size):
            for j in range(start, min(i, start + 8)):
                matrix[i, j] = matrix[j, i]


def folded(parts: Array, drift: Array, scale: float, n_jobs: int | None) -> Array:
    """The matrices of `fold_products`, one for each row of `drift`."""
    count, size = drift.shape
    given = Folding(
        parts=parts, n_parts=len(parts), drift=drift, scale=scale, out=(out := np.empty((count, size, size)))
    )
    fold_products.run(NO_SCRATCH, given, n_tasks=count, work=4 * CELL_WORK * parts.size, n_jobs=n_jobs)
    return out
