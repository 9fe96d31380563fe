"""L1 steps where a matrix cannot hold the Hessian, as when some rows have a code of 1e9 in several columns.

Such columns differ only in digits that their products have lost. A factor R of the Hessian has twice as many,
so the flat directions are measured again on the rows, and the step is found by least squares on R.
"""

import numpy as np
from scipy.linalg import qr, qr_delete, qr_insert, solve_triangular

from fastclf.arrays import Array
from fastclf.gaussian.dependence import Dependence
from fastclf.logistic.preconditioners import Solve

# The rounding of the rows' own products leaves this share of a column's curvature in any direction.
_LEAST_SHARE = 1e-22
_MOST_CHANGES_EACH = 8


def factor_of(hessian: Array, found: Dependence, multiply: Solve) -> Array:
    """R, from the directions that `hessian` holds, and from products with the relations that it does not."""
    relations, scales = found.relations, np.sqrt(hessian.diagonal()[found.is_spare])
    flat = relations @ np.transpose([multiply(relation) for relation in relations]) / np.outer(scales, scales)
    shares, directions = np.linalg.eigh((flat + flat.T) / 2)
    lower = np.zeros(relations.shape)
    lower[:, found.is_spare] = (directions * np.sqrt(shares.clip(min=_LEAST_SHARE))).T * scales
    return np.vstack([found.whitening @ hessian, lower])


def lasso_on_factor(
    factor: Array, found: Dependence, gradient: Array, theta: Array, penalties: Array
) -> Array:
    """Minimise gradient . move + |R move|^2 / 2 + penalties . |theta + move|, changing one sign at a time."""
    rank, theta, signs = len(found.whitening), theta.copy(), np.sign(theta)
    of_flat = np.linalg.solve(factor[rank:, found.is_spare].T, found.relations @ gradient)
    target = factor @ theta - np.concatenate([found.whitening @ gradient, of_flat])
    support = np.flatnonzero((theta != 0) | (penalties == 0))
    basis, upper = qr(factor[:, support], check_finite=False)
    for _ in range(_MOST_CHANGES_EACH * len(theta)):
        size, now = len(support), theta[support]
        pull = solve_triangular(upper[:size], (penalties * signs)[support], trans="T") if size else now
        reached = basis[:, :size].T @ target - pull
        best = solve_triangular(upper[:size], reached) if size else now
        if len(crossing := np.flatnonzero(best * (penalties * signs)[support] < 0)):
            lengths = now[crossing] / (now - best)[crossing]
            at = crossing[lengths.argmin()]
            theta[support] += lengths.min() * (best - now)
            theta[support[at]], support = 0, np.delete(support, at)
            basis, upper = qr_delete(basis, upper, at, which="col", check_finite=False)
            continue
        theta[support] = best
        slopes = (basis[:, :size] @ reached - target) @ factor
        slopes[support] = 0
        excess = np.abs(slopes) - penalties * (1 + 1e-6)
        if excess[entering := int(excess.argmax())] <= 0:
            break
        signs[entering], support = -np.sign(slopes[entering]), np.append(support, entering)
        column = factor[:, entering]
        basis, upper = (
            qr_insert(basis, upper, column, size, which="col", check_finite=False)
            if size
            else qr(column[:, None])
        )
    return theta
