"""Approximate inverses of the Hessian, from exact to diagonal, and the choice between them."""

import math
from typing import NamedTuple

import numpy as np

from fastclf.kernels.logistic import BLOCKS, NONE, PAIRS, SHARED
from fastclf.linalg import diagonal_of, inverse_choleskys
from fastclf.logistic.objective import Objective, Point
from fastclf.logistic.passes import Curvature
from fastclf.rows.base import Array

# No set of matrices is larger than this many cells.
_MOST_CELLS = 2**22
# What a factorisation costs for each cubed column, on one thread, in the flops of a kernel on two.
_FACTOR_WORK = 6.0
_ROWS_PER_COLUMN = 12
# What Python adds to each step, what the step's arithmetic costs for each coefficient, and picking a row.
_PASS_OVERHEAD = 3e7
_COEFFICIENT_WORK = 3000
_PICKING_WORK = 2000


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
    """Measure that kind on enough rows, or on more if they are nearly free."""
    layout = objective.layout
    n_matrices, size = layout.matrix_shape(kind)
    if kind == NONE or n_matrices * size * size > _MOST_CELLS:
        return Plan(kind, 0, 0.0 if kind == NONE else np.inf, False)
    pass_work = objective.pass_work + _PASS_OVERHEAD + _COEFFICIENT_WORK * math.prod(objective.shape)
    row_work = n_matrices * (size * (size + 64) * layout.itemsize / 4 + _PICKING_WORK)
    nearly_free = min(pass_work / 4 / row_work, 30 * _ROWS_PER_COLUMN * size)
    n_rows = min(objective.n_rows, max(least_rows, _ROWS_PER_COLUMN * size, nearly_free))
    factoring = (
        n_matrices * (_FACTOR_WORK * size**2 * (size + 200) + _PASS_OVERHEAD / 40) + _PASS_OVERHEAD / 2
    )
    return Plan(kind, n_rows, (n_rows * row_work + factoring) / pass_work, kind == whole_kind(objective))


def whole_kind(objective: Objective) -> int:
    return SHARED if objective.layout.n_lines == 1 else PAIRS


def plans_for(objective: Objective) -> list[Plan]:
    """A plan of each kind, from the most faithful to the diagonal, which costs nothing."""
    kinds = (SHARED, NONE) if objective.layout.n_lines == 1 else (PAIRS, BLOCKS, SHARED, NONE)
    return [plan_for(objective, kind) for kind in kinds]


def best_plan(objective: Objective, most_cost: float) -> Plan:
    return next(plan for plan in plans_for(objective) if plan.cost <= most_cost)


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


def conditioned(matrices: Array, is_free: Array, floor: Array, noise: float) -> Array:
    """Make matrices safely positive definite, in place, and cut their fixed coordinates off from the rest."""
    diagonal = diagonal_of(matrices)
    diagonal *= 1 + noise
    diagonal += floor
    if not is_free.all():
        matrices[..., ~is_free, :], matrices[..., ~is_free] = 0, 0
        diagonal[..., ~is_free] = 1
    return matrices


def noise_of(objective: Objective) -> float:
    """The share by which rounding may have understated a matrix's eigenvalues."""
    return 1e-6 if objective.layout.real is np.float32 else 1e-13


def floor_of(objective: Objective, damping: float) -> Array:
    """Curvature to add to each coordinate, as if `damping` were added to every row's p (1 - p)."""
    return np.asarray(objective.n_rows * (damping * objective.spread + 1e-20 * objective.typical))


class Preconditioner:
    """M = scales (W' W), with one W for all of theta, one for each line, one shared by the lines, or none."""

    def __init__(self, objective: Objective, kind: int, point: Point, damping: float = 0.0) -> None:
        (n_lines, size), is_free = objective.shape, objective.is_free
        self.n_rows, self._sums_to_zero = objective.n_rows, n_lines > 1 and not objective.l1
        self.scales, self.factors = np.ones((n_lines, 1)) * is_free, np.empty((0, size, size))
        floor = floor_of(objective, damping)
        if kind == NONE:
            curvatures = point.curvatures[:, None] * objective.spread + floor
            curvatures[:, 1:] += objective.l2
            np.divide(self.scales, curvatures, out=self.scales, where=is_free)
            return
        if kind == PAIRS:
            matrices = whole_hessian(objective, point)[None]
            is_free, floor = np.tile(is_free, n_lines), np.tile(floor, n_lines)
            # Adding to every class alike changes no probability. Give that direction an ordinary curvature.
            blocks = matrices.reshape(n_lines, size, n_lines, size)
            np.einsum("kili->kli", blocks)[...] += np.einsum("kiki->ki", blocks).min(axis=0) / n_lines
        else:
            matrices = point.matrices / (n_lines if kind == SHARED else 1)
            diagonal_of(matrices)[:, 1:] += objective.l2
            if kind == SHARED and n_lines > 1:
                curvatures = point.curvatures + objective.l2 + floor[0]
                self.scales *= curvatures.mean() / curvatures[:, None]
        noise = noise_of(objective)
        while (factors := inverse_choleskys(conditioned(matrices, is_free, floor, noise))) is None:
            if (noise := 100 * noise) > 1e4:
                raise ValueError(
                    "the columns or weights are so large that the curvature overflows; rescale them"
                )
        self.factors = factors

    def __call__(self, vector: Array) -> Array:
        """M vector, for a flat vector."""
        if len(self.factors):
            vector = (
                vector.reshape(len(self.factors), -1, self.factors.shape[1]) @ self.factors.mT @ self.factors
            )
        result = vector.reshape(self.scales.shape) * self.scales
        if self._sums_to_zero:
            result -= result.sum(axis=0) / len(result)
        return np.asarray(result.ravel())
