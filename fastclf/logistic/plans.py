"""Which curvature to measure, and when. Costs are counted in passes.

No one can tell beforehand how many steps a cheap Hessian will need. So the choice follows the rule for
renting or buying: pay for something better once making do has cost as much, if enough is left to do.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclf.kernels.logistic import CROSSED, DIAGONAL, NO_HESSIAN, PER_CLASS, POOLED
from fastclf.logistic.curvature import Curvature
from fastclf.logistic.passes import Request
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.prepared import Prepared

# Matrices are held in up to five copies, and this many cells take 128 MB.
_MOST_CELLS = 2**24
# A matrix from n rows is off by about sqrt(size / n), and a step on it leaves size / n of the gap.
_ROWS_PER_COLUMN, _BASE_ROWS = 12, 300
# In the flops of a kernel: Python's share of a step, and NumPy's for each coefficient.
_STEP_WORK, _COEFFICIENT_WORK = 6e7, 1200
# Picking a row; clearing, adding up and copying a cell; and serial LAPACK, for each cubed column.
_PICKING_WORK, _CELL_WORK, _FACTOR_WORK = 400, 1500, 3
# With r rows for each, unrelated columns have a condition number of ((sqrt(r) + 1) / (sqrt(r) - 1))^2: here
# 9.
_AMPLE_ROWS = 4
# No fit takes fewer steps than this, so a Hessian of that cost is never a large loss.
FEWEST_STEPS = 5.0
# Conjugate gradients spend about this many passes on Newton's steps alone. Quasi-Newton gets as many first.
PATIENCE = 20
# After a gain of this share, typical scores have moved by a few tenths, and each row's curvature with them.
_STALE = 3e-2


class Plan(NamedTuple):
    """A kind of curvature, from about `n_rows` rows."""

    kind: int
    n_rows: float
    cost: float
    is_whole: bool

    def request(self, data: Prepared, recent: Curvature) -> Request:
        if self.n_rows >= data.n_rows:
            return Request(self.kind)
        square = data.spread[1:]
        if moments := recent.moments():
            # A column may have had no curvature in the last sample.
            square = np.maximum(moments[1], 1e-24 * square)
        # Leverage averages a half, so that a row of average leverage keeps its weight.
        gains, is_free = np.zeros(len(data.spread)), data.is_free[1:]
        np.divide(0.5 / max(1, is_free.sum()), square, where=is_free, out=gains[1:])
        # A class with a block of its own needs as many rows as any other, however rare it is.
        totals = np.maximum(recent.totals, 1e-20)
        shares = {
            POOLED: np.full(len(totals), totals.sum()),
            PER_CLASS: totals,
            CROSSED: totals * len(totals),
        }
        return Request(self.kind, self.n_rows / shares[self.kind], self.n_rows / data.n_rows, gains)


def step_work(data: Prepared, pass_work: float) -> float:
    return pass_work + _STEP_WORK + _COEFFICIENT_WORK * math.prod(data.shape)


def matrices_work(count: int, width: int) -> float:
    """Of all but the rows' share."""
    if count * width * width > _MOST_CELLS:
        return math.inf
    return count * width**2 * (_CELL_WORK + _FACTOR_WORK * width)


def plan_for(data: Prepared, kind: int, least_rows: float = 0) -> Plan:
    """Measure that kind on enough rows, or on more if they are nearly free."""
    layout, size, unit = data.layout, data.shape[1], step_work(data, data.pass_work)
    count, width = layout.matrix_shape(kind, size)
    if kind in (NO_HESSIAN, DIAGONAL):
        return Plan(kind, data.n_rows, (kind == DIAGONAL) * 1.5 * data.n_rows * layout.row_work / unit, False)
    row_work = layout.matrix_work(kind, size) + count * _PICKING_WORK
    # Beyond thirty times enough, a step's error is that of the curvature's change along it.
    nearly_free = min(unit / 4 / row_work, 30 * _ROWS_PER_COLUMN * width)
    n_rows = max(least_rows, _BASE_ROWS + _ROWS_PER_COLUMN * width, nearly_free)
    n_rows = data.n_rows if 2 * n_rows > data.n_rows or data.n_rows * row_work < _STEP_WORK else n_rows
    return Plan(
        kind, n_rows, (n_rows * row_work + matrices_work(count, width)) / unit, kind == layout.whole_kind
    )


def plans_for(data: Prepared, penalty: Penalty, uses_products: bool = False) -> list[Plan]:
    """A plan of each kind, from the most faithful to the simplest.

    Classes cannot share a matrix if an L1 penalty holds other coefficients at zero in each. And the true
    diagonal changes too much from step to step for quasi-Newton ones to learn from.
    """
    kinds = [POOLED] if data.layout.n_logits == 1 else [CROSSED, PER_CLASS] + [POOLED] * (not penalty.l1)
    return [plan_for(data, kind) for kind in [*kinds, DIAGONAL if uses_products else NO_HESSIAN]]


def is_small(data: Prepared) -> bool:
    """Whether a Newton step on all rows takes less than Python does around it."""
    count, layout = math.prod(data.shape), data.layout
    work = data.pass_work + data.n_rows * layout.matrix_work(layout.whole_kind, data.shape[1])
    return work + matrices_work(1, count) < _STEP_WORK / 4


def is_nearly_diagonal(data: Prepared, curvature: Curvature) -> bool:
    """Of the Hessian, whose signs then settle early: one logit, columns that seldom meet, and ample rows.

    A row counts by its curvature, which is a quarter at most, and none once the model is sure of it.
    """
    n_logits, size = data.shape
    is_ample = 4 * curvature.totals.sum() >= _AMPLE_ROWS * size
    return n_logits == 1 and not data.layout.segment.reads_every_cell and bool(is_ample)


def is_brief(data: Prepared) -> bool:
    """Whether a pass takes less than Python does around it."""
    return data.pass_work < _STEP_WORK


def bytes_of_a_fit(data: Prepared, penalty: Penalty) -> int:
    """About the most that it holds: a quasi-Newton memory, other vectors, and copies of its matrices."""
    shapes = [data.layout.matrix_shape(plan.kind, data.shape[1]) for plan in plans_for(data, penalty)]
    cells = max(count * width**2 for count, width in shapes if count * width**2 <= _MOST_CELLS)
    return 8 * (3 * PATIENCE * math.prod(data.shape) + 5 * cells)


def best_plan(plans: list[Plan], most_cost: float) -> Plan:
    return next((plan for plan in plans if plan.cost <= most_cost), plans[-1])


class Effort(NamedTuple):
    """In passes: all so far, that since the curvature was measured, and what the present pace would need."""

    spent: float
    since_measured: float
    ahead: float


def first_plan(data: Prepared, penalty: Penalty, recent: Curvature) -> Plan:
    """Where signs are in doubt, steps on anything but the whole Hessian each take several products."""
    uses_products = bool(penalty.l1) and not is_nearly_diagonal(data, recent)
    plans = plans_for(data, penalty, uses_products)
    return plans[0] if uses_products and plans[0].cost <= 2 * PATIENCE else best_plan(plans, FEWEST_STEPS)


def next_plan(
    data: Prepared, penalty: Penalty, plan: Plan, effort: Effort, gained: float, uses_products: bool
) -> Plan | None:
    """What to measure with the next pass, if anything, when this share has been `gained` since the last."""
    if not plan.is_whole:
        better = best_plan(
            plans_for(data, penalty, uses_products), min(effort.spent, effort.ahead / 2 - FEWEST_STEPS)
        )
        if better.kind > plan.kind:
            return better
    elif plan.n_rows >= data.n_rows and (plan.cost < 1 or penalty.l1):
        return plan
    if not plan.is_whole:
        # Its error is mostly that of its kind, so measuring gets a small share of the time.
        is_wanting = gained > _STALE or (uses_products and effort.ahead > 3 * plan.cost)
        return (
            plan if is_wanting and (4 if uses_products else 2) * plan.cost <= effort.since_measured else None
        )
    if gained > _STALE:
        return plan if plan.cost <= FEWEST_STEPS * effort.since_measured else None
    if plan.cost + 1 < min(effort.since_measured, effort.ahead - 2):
        # The Hessian has not changed much, so if it serves badly then it came from too few rows.
        return plan_for(data, plan.kind, 2 * plan.n_rows)
    return None
