"""Filling each row's holes with what its class's Gaussian expects there, given the row's other cells.

With x the row less its class's mean, zero in its m holes M, and P the precision matrix, the holes have the
covariance C = P[M, M]^-1 and the mean -C (P x)[M]. That is m d + m^3 operations, however wide the row.
"""

from fastclf.kernels.marginals import gather_system
from fastclf.machinery.compiling import inline
from fastclf.machinery.launch import Kernel
from fastclf.machinery.parts import part_of
from fastclf.machinery.records import Area, record
from fastclf.machinery.views import View, as_integers, at


@record
class Filling:
    # (n, d), in float64. Each NaN is overwritten.
    cells: View
    codes: View
    # Empty if all are 1.
    weights: View
    # (K, d), and (G, d, d) with one matrix for each class or one for all.
    means: View
    precisions: View
    n_parts: int
    # (parts, G, d, d): [M, M] += w C
    scatter: View


@record
class FillingAreas:
    centred: Area
    holes: Area
    system: Area


def filling_areas(n_columns: int, most_holes: int) -> FillingAreas:
    return FillingAreas(centred=(1, n_columns), holes=(1, n_columns + 1), system=(most_holes, most_holes + 1))


@inline
def _invert(system: View, m: int) -> None:
    """[A | g] becomes [A^-1 | A^-1 g], by Gauss and Jordan. A is positive definite, so any pivot will do."""
    for a in range(m):
        inverse, system[a, a] = 1.0 / system[a, a], 1.0
        for b in range(m + 1):
            system[a, b] *= inverse
        for other in range(m):
            if other != a:
                factor, system[other, a] = system[other, a], 0.0
                for b in range(m + 1):
                    system[other, b] -= factor * system[a, b]


@Kernel
def fill_expected(task: int, scratch: FillingAreas, given: Filling) -> None:
    """Fill one part of the rows, and add their holes' covariances to that part's scatter."""
    d, n_rows, n_parts = given.cells.stride, given.cells.rows, given.n_parts
    x, holes, system = scratch.centred, as_integers(scratch.holes), scratch.system
    scatters, class_step = part_of(given.scatter, task, n_parts), d if given.precisions.rows > d else 0
    for i in range(task * n_rows // n_parts, (task + 1) * n_rows // n_parts):
        k, m = given.codes[i], 0
        row, mean, scatter = at(given.cells, i, 0), at(given.means, k, 0), at(scatters, k * class_step, 0)
        for j in range(d):
            cell = row[j]
            x[j], holes[m] = cell - mean[j] if cell == cell else 0.0, j
            m += cell != cell
        gather_system(at(given.precisions, k * class_step, 0), x, holes, m, system)
        _invert(system, m)
        weight = given.weights[i] if given.weights.stride else 1.0
        for a in range(m):
            row[holes[a]] = mean[holes[a]] - system[a, m]
            for b in range(m):
                scatter[holes[a], holes[b]] += weight * system[a, b]
