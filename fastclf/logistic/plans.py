"""The kinds of Hessian that a fit could measure, and what each would cost."""

import math
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.kernels.logistic import CROSSED, NO_HESSIAN, PER_CLASS, POOLED
from fastclf.logistic.objective import Objective
from fastclf.logistic.passes import Curvature

# No set of matrices is larger than this many cells.
_MOST_CELLS = 2**22
# A Hessian is sampled from this many rows, and this many more for each of its columns.
_BASE_ROWS = 300
_ROWS_PER_COLUMN = 12
# Costs, in the flops of a kernel, fitted to whole fits on generated shapes and public tables.
# A step: Python's share, and the arithmetic for each coefficient.
_PASS_OVERHEAD = 1.5e7
_COEFFICIENT_WORK = 1200
# A matrix: picking each row; and then its calls, each cell's memory, and the factorisation per cubed column.
_PICKING_WORK = 400
_MATRIX_WORK = 5e4
_MATRIX_CELL_WORK = 3000
_FACTOR_WORK = 8


class Plan(NamedTuple):
    """Which curvature to measure, from about how many rows, and what that costs in passes."""

    kind: int
    n_rows: float
    cost: float
    is_whole: bool

    def request(self, objective: Objective, curvatures: Array) -> Curvature:
        """`curvatures` are those of a recent point."""
        if self.kind == NO_HESSIAN or self.n_rows >= objective.n_rows:
            return Curvature(self.kind, 0.0, 1.0)
        # Leverage averages a half, so that a row of average leverage keeps its weight.
        gains = np.divide(
            0.5 / max(1, objective.is_free[1:].sum()),
            objective.spread,
            where=objective.is_free,
            out=np.zeros(len(objective.spread)),
        )
        gains[0] = 0
        total = curvatures.mean() if self.kind == PER_CLASS else curvatures.sum()
        return Curvature(
            self.kind, max(float(total), 1e-30) / self.n_rows, self.n_rows / objective.n_rows, gains
        )


def plan_for(objective: Objective, kind: int, least_rows: float = 0) -> Plan:
    """Measure that kind on enough rows, or on more if they are nearly free."""
    layout = objective.layout
    n_matrices, size = layout.matrix_shape(kind)
    if kind == NO_HESSIAN or n_matrices * size * size > _MOST_CELLS:
        return Plan(kind, 0, 0.0 if kind == NO_HESSIAN else np.inf, False)
    pass_work = objective.pass_work + _PASS_OVERHEAD + _COEFFICIENT_WORK * math.prod(objective.shape)
    row_work = n_matrices * (size * (size + 64) * layout.itemsize / 4 + _PICKING_WORK)
    nearly_free = min(pass_work / 4 / row_work, 30 * _ROWS_PER_COLUMN * size)
    n_rows = min(objective.n_rows, max(least_rows, _BASE_ROWS + _ROWS_PER_COLUMN * size, nearly_free))
    factoring = (
        n_matrices * (_MATRIX_WORK + size**2 * (_MATRIX_CELL_WORK + _FACTOR_WORK * size)) + _PASS_OVERHEAD / 2
    )
    return Plan(kind, n_rows, (n_rows * row_work + factoring) / pass_work, kind == whole_kind(objective))


def whole_kind(objective: Objective) -> int:
    return POOLED if objective.layout.n_logits == 1 else CROSSED


def plans_for(objective: Objective) -> list[Plan]:
    """A plan of each kind, from the most faithful to the diagonal, which costs nothing."""
    kinds = (
        (POOLED, NO_HESSIAN) if objective.layout.n_logits == 1 else (CROSSED, PER_CLASS, POOLED, NO_HESSIAN)
    )
    return [plan_for(objective, kind) for kind in kinds]


def best_plan(objective: Objective, most_cost: float) -> Plan:
    return next(plan for plan in plans_for(objective) if plan.cost <= most_cost)
