"""Whether an unpenalised optimum exists. It does unless some direction widens a margin and narrows none."""

import time

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from tests.logistic.oracle_hessian import Hessian
from tests.logistic.oracle_objective import dense


def separates_all(objective, theta):
    scores = objective.scores(theta)
    scores[objective.own] = -np.inf
    return scores.max() < 0


def one_column_separates(objective):
    """Whether a threshold on one column has some classes wholly on one side, and the rest on the other."""
    groups = [objective.design[objective.y == k] for k in range(len(objective.movable))]
    lows = np.array([dense(rows.min(axis=0)).ravel() for rows in groups])
    highs = np.array([dense(rows.max(axis=0)).ravel() for rows in groups])
    order = np.lexsort((highs, lows), axis=0)
    lows, highs = np.take_along_axis(lows, order, 0), np.take_along_axis(highs, order, 0)
    below, above = np.maximum.accumulate(highs)[:-1], lows[1:]
    splits = below <= above if objective.has_intercept else (below <= 0) & (above >= 0)
    varies = lows[0] < highs.max(axis=0) if objective.has_intercept else (lows != 0) | (highs != 0)
    return (splits & np.atleast_2d(varies).any(axis=0))[:, 1:].any()


def units_of(objective):
    """Each column's usual size, which codes do not sway, and each row's size in those units."""
    sizes = objective.sizes
    if sparse.issparse(sizes):
        cells = np.split(sizes.data, sizes.indptr[1:-1])
    else:
        cells = [column[column > 0] for column in sizes.T]
    units = np.array([np.median(column) if column.any() else 1 for column in cells])
    return units, np.maximum(sizes @ (1 / units) / len(units), 1)


def by_dual_point(objective, theta, deadline):
    """(Whether an optimum exists, or None; a floor under the objective), from a well-polished theta.

    A direction that narrows no margin cannot widen one to which a feasible dual point gives weight. So only
    directions that leave all those margins alone remain, and there may be none.
    """
    o, (units, reach) = objective, units_of(objective)
    p = o.evaluate(theta)[1]
    for _ in range(8):
        # Margins that can widen for ever have no weight in any feasible point, and must be given none.
        p = o.as_probabilities(p * (p * reach > 1e-7))
        step = Hessian(o, p, deadline).solve(-o.residuals(p) @ o.design, o.movable, 1e-8)
        q = p + o.change(p, step)
        floor = o.dual(q, theta)
        is_firm = floor > -np.inf and (q >= p / 2).all()
        if is_firm or time.process_time() > deadline:
            break
        p = q * (q > p / 10)
    if is_firm and p.all():
        return True, floor
    # Equal weights on the margins that are held make the null space stand out from the rest.
    held = (p > 0) / reach**2 / len(p)
    hessian = Hessian(o, o.as_probabilities(held), deadline)

    def loose_margins(direction):
        size = np.abs(o.scores(direction) / reach).max()
        for _ in range(2):
            direction = direction - hessian.solve(hessian.times(direction), o.movable, 1e-10)
        return -o.scores(direction) / reach / (size or 1)

    probe = np.random.default_rng(0).standard_normal(theta.shape) * o.movable / units
    if is_firm and np.abs(loose_margins(probe)).max() < 1e-8:
        return True, floor
    margins = loose_margins(theta)
    is_separating = margins.max() > 1e-5 and margins.min() > -1e-11 * margins.max()
    return (False if is_separating else None), floor


def by_linear_programme(objective):
    """Whether an optimum exists, or None if the problem is too large to say."""
    o, (n_classes, width) = objective, objective.movable.shape
    if len(o.y) * n_classes * width > 5e5:
        return None
    units, reach = units_of(o)
    rows = sparse.csr_array(dense(o.design) / units / reach[:, None])
    own = sparse.hstack([rows * (o.y == k)[:, None] for k in range(n_classes)])
    margins = sparse.vstack([own] * n_classes) - sparse.block_diag([rows] * n_classes)
    margins = margins.tocsc()[:, o.movable.ravel()]
    zeros = np.zeros(margins.shape[0])
    result = linprog(-margins.sum(axis=0), -margins, zeros, bounds=(-1, 1), options={"time_limit": 20})
    if not result.success:
        return None
    found = margins @ result.x
    if found.max() < 1e-9:
        return True
    return False if found.max() > 1e-5 and found.min() > -1e-11 * found.max() else None
