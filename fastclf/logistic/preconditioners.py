"""Approximate inverses of the Hessian, from exact to diagonal."""

import math

import numpy as np
from scipy.linalg.lapack import dtrtri

from fastclf.arrays import Array
from fastclf.kernels.logistic import CROSSED, NO_HESSIAN, POOLED
from fastclf.kernels.quasi_newton import (
    Assembly,
    Descent,
    DescentAreas,
    Steps,
    assemble_hessian,
    find_descent,
)
from fastclf.linalg import cholesky
from fastclf.logistic.objective import Objective, Point
from fastclf.logistic.plans import whole_kind
from fastclf.machinery import fortran
from fastclf.machinery.records import NO_SCRATCH, scratch


def loss_hessian(point: Point, n_anchored: int = 0) -> Array:
    """Over theta flattened, from a point that has the whole kind of curvature. Do not write to it."""
    (n_logits, size), given = point.theta.shape, point.matrices[0]
    if n_logits == 1:
        return np.asarray(given)
    hessian = np.empty(given.shape)
    assemble_hessian.run(NO_SCRATCH, Assembly(crossed=given, size=size, n_anchored=n_anchored, out=hessian))
    return hessian


def noise_of(objective: Objective) -> float:
    """The share by which rounding may have understated a matrix's eigenvalues."""
    return 1e-6 if objective.layout.real is np.float32 else 1e-13


def floor_of(objective: Objective, damping: float) -> Array:
    """Curvature to add to a logit: the penalty's, and as if `damping` were added to every row's p (1 - p)."""
    floor = objective.least_curvature
    return floor + objective.n_rows * damping * objective.spread if damping else floor


def _safe_factors(objective: Objective, matrices: Array, is_free: Array, floor: Array) -> Array:
    """Cholesky factors, with the diagonals raised until rounding leaves every matrix positive definite."""
    noise, n_jobs = noise_of(objective), objective.layout.n_jobs
    while noise <= 1e4:
        factors, is_definite = cholesky(
            matrices, is_kept=is_free, growth=1 + noise, added=floor, n_jobs=n_jobs
        )
        if np.count_nonzero(is_definite) == len(matrices):
            return factors
        noise *= 100
    raise ValueError("the columns or weights are so large that the curvature overflows; rescale them")


class History:
    """The latest steps and their changes of gradient, as `find_descent` takes them."""

    def __init__(self, depth: int, size: int) -> None:
        self.moves, self.changes = np.empty((2, depth, size))
        self.n_learnt = 0

    def learn(self, move: Array, change: Array) -> None:
        if (product := move @ change) > 0:
            row, scale = self.n_learnt % len(self.moves), 1 / math.sqrt(product)
            np.multiply(move, scale, out=self.moves[row])
            np.multiply(change, scale, out=self.changes[row])
            self.n_learnt += 1


_NO_HISTORY = History(0, 0)


class Preconditioner:
    """M = scales (L L')^-1, with one L for all of theta, one for each logit, one that they share, or none."""

    def __init__(self, objective: Objective, kind: int, point: Point, damping: float = 0.0) -> None:
        (n_logits, size), is_free = objective.shape, objective.is_free
        self.n_rows, self._sums_to_zero = objective.n_rows, n_logits > 1 and not objective.l1
        self._is_whole, self.scales = kind == whole_kind(objective), objective.free_coefficients
        matrices, floor = point.matrices, floor_of(objective, damping)
        if kind == NO_HESSIAN:
            curvatures = point.curvatures[:, None] * objective.spread + floor
            self.scales = self.scales / np.where(is_free, curvatures, 1)
            matrices = np.empty((0, size, size))
        elif kind == CROSSED:
            matrices = loss_hessian(point, n_anchored=size)[None]
            is_free, floor = np.concatenate([is_free] * n_logits), np.concatenate([floor] * n_logits)
        elif kind == POOLED and n_logits > 1:
            curvatures = point.curvatures + (objective.l2 + floor[0])
            self.scales = self.scales * (curvatures.sum() / n_logits / curvatures[:, None])
            matrices = matrices / n_logits
        self._factors = _safe_factors(objective, matrices, is_free, floor)

    def inverses(self) -> Array:
        """(L L')^-1 for each L."""
        roots = np.empty_like(self._factors)
        for root, factor in zip(roots, self._factors, strict=True):
            root[...] = dtrtri(factor.T)[0]
        return np.asarray(roots @ roots.mT)

    def descent(self, slope: Array, history: History = _NO_HISTORY) -> Array:
        """-M slope, for a flat vector, with M first corrected by the `history`."""
        descent = np.empty_like(slope)
        areas = DescentAreas(projections=(1, len(history.moves)), totals=(1, self.scales.shape[1]))
        given = Descent(
            routines=fortran.addresses(),
            factors=self._factors,
            scales=self.scales,
            sums_to_zero=self._sums_to_zero,
            rescales=not self._is_whole,
            history=Steps(moves=history.moves, changes=history.changes, n_learnt=history.n_learnt),
            slope=slope,
            descent=descent,
        )
        find_descent.run(scratch(np.float64, areas), given)
        return descent
