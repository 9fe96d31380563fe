"""Approximate inverses of the Hessian, from exact to diagonal, and the choice between them."""

from typing import NamedTuple

import numpy as np

from fastclf.kernels.logistic import BLOCKS, NONE, PAIRS, SHARED
from fastclf.linalg import diagonal_of, inverse_cholesky
from fastclf.logistic.objective import Objective, Point
from fastclf.logistic.passes import Curvature
from fastclf.rows.base import Array

# No set of matrices is larger than this many cells.
_MOST_CELLS = 2**22
# What a factorisation costs for each cubed column, on one thread, in the flops of a kernel on two.
_FACTOR_WORK = 6.0
_ROWS_PER_COLUMN = 12
# What Python adds to each pass.
_PASS_OVERHEAD = 2e7


class Plan(NamedTuple):
    """Which curvature to measure, from about how many rows, and what that costs in passes."""

    kind: int
    n_rows: float
    cost: float
    is_whole: bool

    def request(self, objective: Objective, curvatures: Array) -> Curvature:
        """`curvatures` are those of a recent point."""
        if self.kind == NONE or self.n_rows >= objective.n_rows:
            return Curvature(self.kind, 0.0, 1.0)
        # Leverage averages a half, so that a row of average leverage keeps its weight.
        gains = np.divide(
            0.5 / max(1, objective.is_free[1:].sum()),
            objective.spread,
            where=objective.is_free,
            out=np.zeros(len(objective.spread)),
        )
        gains[0] = 0
        total = curvatures.mean() if self.kind == BLOCKS else curvatures.sum()
        return Curvature(
            self.kind, max(float(total), 1e-30) / self.n_rows, self.n_rows / objective.n_rows, gains
        )


def plan_for(objective: Objective, kind: int, least_rows: float = 0) -> Plan:
    """Measure that kind on enough rows, or on as many as are nearly free."""
    layout = objective.layout
    n_matrices, size = layout.matrix_shape(kind)
    if n_matrices * size * size > _MOST_CELLS:
        return Plan(kind, 0, np.inf, False)
    pass_work, row_work = (
        objective.pass_work + _PASS_OVERHEAD,
        n_matrices * size * (size + 64) * layout.itemsize / 4,
    )
    n_rows = min(objective.n_rows, max(least_rows, _ROWS_PER_COLUMN * size, pass_work / 2 / (row_work or 1)))
    cost = (n_rows * row_work + _FACTOR_WORK * n_matrices * size**2 * (size + 200)) / pass_work
    return Plan(kind, n_rows, cost, kind == whole_kind(objective))


def whole_kind(objective: Objective) -> int:
    return SHARED if objective.layout.n_lines == 1 else PAIRS


def best_plan(objective: Objective, most_cost: float) -> Plan:
    """The most faithful curvature whose cost in passes is within reason."""
    kinds = (SHARED,) if objective.layout.n_lines == 1 else (PAIRS, BLOCKS, SHARED)
    plans = (plan_for(objective, kind) for kind in kinds)
    return next((plan for plan in plans if plan.cost <= most_cost), Plan(NONE, 0, 0.0, False))


def whole_hessian(objective: Objective, point: Point) -> Array:
    """The Hessian of the loss and the smooth penalty, over theta flattened."""
    (n_lines, size), hessian = objective.shape, np.array(point.matrices[0])
    if n_lines > 1:
        # Each line of blocks sums to zero, which gives the diagonal ones without cancelling p against p^2.
        blocks = hessian.reshape(n_lines, size, n_lines, size)
        own = np.einsum("kikj->kij", blocks)
        own[...] = 0
        own[...] = -blocks.sum(axis=2)
        np.negative(hessian, out=hessian)
    diagonal_of(hessian).reshape(n_lines, size)[:, 1:] += objective.l2
    return hessian


def conditioned(matrix: Array, is_free: Array, floor: Array, noise: float) -> Array:
    """Make `matrix` safely positive definite, in place, and cut its fixed coordinates off from the rest."""
    matrix[~is_free], matrix[:, ~is_free] = 0, 0
    diagonal = diagonal_of(matrix)
    diagonal[...] = np.where(is_free, diagonal * (1 + noise) + floor, 1)
    return matrix


def noise_of(objective: Objective) -> float:
    """The share by which rounding may have understated a matrix's eigenvalues."""
    return 1e-6 if objective.layout.real is np.float32 else 1e-13


def floor_of(objective: Objective, damping: float) -> Array:
    """Curvature to add to each coordinate, as if `damping` were added to every row's p (1 - p)."""
    return np.asarray((damping + 1e-20) * objective.n_rows * objective.spread)


class Preconditioner:
    """M = scales (W' W), with one W for all of theta, one for each line, one shared by the lines, or none."""

    def __init__(self, objective: Objective, kind: int, point: Point, damping: float = 0.0) -> None:
        (n_lines, size), is_free = objective.shape, objective.is_free
        self.n_rows = objective.n_rows
        self.scales = np.tile(is_free.astype(np.float64), (n_lines, 1))
        self.factors, self._sums_to_zero = np.empty((0, size, size)), n_lines > 1 and not objective.l1
        ridge, floor = objective.l2 * (np.arange(size) > 0), floor_of(objective, damping)
        if kind == NONE:
            self.scales /= np.where(is_free, point.curvatures[:, None] * objective.spread + ridge + floor, 1)
            return
        if kind == PAIRS:
            matrices, is_free, floor = (
                whole_hessian(objective, point)[None],
                np.tile(is_free, n_lines),
                np.tile(floor, n_lines),
            )
            # Adding to every class alike changes no probability. Give that direction an ordinary curvature.
            blocks = matrices.reshape(n_lines, size, n_lines, size)
            np.einsum("kili->kli", blocks)[...] += np.einsum("kiki->ki", blocks).min(axis=0) / n_lines
        else:
            matrices = point.matrices / (n_lines if kind == SHARED else 1)
            diagonal_of(matrices)[...] += ridge
            if kind == SHARED and n_lines > 1:
                self.scales *= (
                    (point.curvatures.mean() + objective.l2 + floor[0])
                    / (point.curvatures + objective.l2 + floor[0])
                )[:, None]
        self.factors = np.array(
            [_whitener(matrix, is_free, floor, noise_of(objective)) for matrix in matrices]
        )

    def __call__(self, vector: Array) -> Array:
        """M vector, for a flat vector."""
        result = vector.reshape(self.scales.shape)
        if len(self.factors):
            segments = vector.reshape(len(self.factors), -1, self.factors.shape[1])
            result = (segments @ self.factors.mT @ self.factors).reshape(self.scales.shape)
        result = result * self.scales
        if self._sums_to_zero:
            result -= result.mean(axis=0)
        return result.ravel()


def _whitener(matrix: Array, is_free: Array, floor: Array, noise: float) -> Array:
    while (factor := inverse_cholesky(conditioned(matrix, is_free, floor, noise))) is None:
        if (noise := 100 * noise) > 1e4:
            raise ValueError(
                "the columns or weights are so large that the fit's curvature overflows; rescale them"
            )
    return factor
