"""Approximate inverses of the Hessian plus a `floor` on its diagonal, from exact to diagonal.

Each acts on the coefficients that are `free`, and gives zero for the rest.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotri, dpotrs

from fastclf.arrays import Array
from fastclf.kernels.logistic import CROSSED, DIAGONAL, NO_HESSIAN, POOLED
from fastclf.linalg import cholesky, diagonal_of
from fastclf.logistic.curvature import Curvature
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.prepared import Prepared

# From slopes to a move, both shaped as theta.
Solve = Callable[[Array], Array]
# Classes whose curvatures are within this factor share a matrix.
_CLASS_SPACING = 4.0


def noise_of(data: Prepared) -> float:
    """The share by which rounding may have understated a matrix's eigenvalues."""
    return 1e-6 if data.layout.real is np.float32 else 1e-13


def floor_of(data: Prepared, penalty: Penalty, damping: float) -> Array:
    """The penalty's curvature, and more as if `damping` were added to every row's p (1 - p).

    A trace of that is always there, since saturated rows may leave no curvature at all.
    """
    floor = data.n_rows * (damping + 1e-40) * data.spread
    floor[1:] += penalty.ridge
    return floor


def anchored(hessian: Array, n_logits: int, floor: Array) -> Array:
    """A copy in which adding to every class alike has a curvature, for the parameters that `floor` covers.

    That changes no probability, so the floor is taken off that direction, and the class with most curvature
    is held still instead. A step on it is then right but for such a shift.
    """
    hessian, size = hessian.copy(), len(hessian) // n_logits
    if n_logits > 1:
        across = np.einsum("kjlj->jkl", hessian.reshape(n_logits, size, n_logits, size))[: len(floor)]
        own, parameters = diagonal_of(across), np.arange(len(floor))
        held = parameters, own.argmax(axis=1)
        extra = own[held] + floor
        across -= floor[:, None, None] / n_logits
        own[held] += extra
    return hessian


class Diagonal:
    """Each column by itself, once its logit's intercept has taken up its mean.

    A categorical column's levels count as one column. They add up to the intercept, so with their sums h of
    curvature, and the total t, their block is diag(h) - h h' / t. Sherman and Morrison give its inverse.
    """

    is_doubtful = False

    def __init__(self, data: Prepared, curvature: Curvature, floor: Array, free: Array) -> None:
        totals, spans = curvature.totals[:, None], data.layout.segment.level_spans * bool(data.is_free[0])
        diagonal, self._means = totals * data.spread, None
        if curvature.kind == DIAGONAL:
            first, diagonal[:, 1:], _ = curvature.sums
            if data.is_free[0]:
                self._means = first / (totals + floor[..., :1])
                diagonal[:, 1:] = np.maximum(
                    diagonal[:, 1:] - first * self._means, noise_of(data) * diagonal[:, 1:]
                )
        for span in spans:
            sums = totals * data.layout.centre[span] + (first[:, span] if curvature.kind == DIAGONAL else 0)
            diagonal[:, 1:][:, span] = np.maximum(sums, noise_of(data) * totals * data.layout.centre[span])
        self.scales = np.divide(1, diagonal + floor, where=free, out=np.zeros(data.shape))
        self._blocks = []
        for span in (slice(1 + span.start, 1 + span.stop) for span in spans):
            shares = diagonal[:, span] * self.scales[:, span]
            left = totals[:, 0] + floor[..., 0] - np.vecdot(shares, diagonal[:, span])
            self._blocks.append(
                (span, shares, np.maximum(left, 100 * noise_of(data) * totals[:, 0] + floor[..., 0]))
            )

    def __call__(self, slopes: Array) -> Array:
        if self._means is not None:
            slopes = slopes.copy()
            slopes[:, 1:] -= self._means * slopes[:, :1]
        move = slopes * self.scales
        for span, shares, left in self._blocks:
            move[:, span] += shares * (np.vecdot(shares, slopes[:, span]) / left)[:, None]
        if self._means is not None:
            move[:, 0] -= np.einsum("kj,kj->k", self._means, move[:, 1:])
        return np.asarray(move)

    @property
    def inverses(self) -> Array:
        return np.empty((0, *self.scales.shape[1:] * 2))


class Factored:
    """scales (L L')^-1, with one L for all of theta, or one for each group of logits.

    It is doubtful if rounding has blurred some direction.
    """

    def __init__(
        self,
        data: Prepared,
        curvature: Curvature,
        floor: Array,
        free: Array,
        growth: float = 0.0,
        spacing: float = _CLASS_SPACING,
    ) -> None:
        n_logits, size, matrices = data.layout.n_logits, floor.shape[-1], curvature.sums
        self.scales = free = free & np.ones((n_logits, size), bool)
        self._groups: list[Array | slice] = [slice(k, k + 1) for k in range(len(matrices))]
        if curvature.kind == CROSSED:
            # A floor for each coefficient, as an L1 penalty has, tells the classes' shared direction from
            # others.
            matrices = anchored(matrices[0], n_logits, floor if floor.ndim == 1 else floor[0, :1])[None]
            self._groups, floor, free = (
                [slice(None)],
                np.broadcast_to(floor, free.shape).ravel(),
                free.reshape(1, -1),
            )
        elif curvature.kind == POOLED and n_logits > 1:
            shares = np.maximum(curvature.totals / (curvature.totals.sum() or 1), 1e-12 / n_logits)
            levels, members = np.unique(
                np.round(np.log(shares * n_logits) / np.log(spacing)), return_inverse=True
            )
            self._groups = [np.flatnonzero(members == level) for level in range(len(levels))]
            self._groups = self._groups if len(levels) > 1 else [slice(None)]
            typical = np.array([shares[group].mean() for group in self._groups])
            self.scales = free * (typical[members] / shares)[:, None]
            matrices, free = matrices * typical[:, None, None], np.atleast_2d(free.any(axis=0))
        noise = max(growth, noise_of(data))
        while not (
            found := cholesky(
                matrices, is_kept=free, growth=1 + noise, added=floor, n_jobs=data.layout.n_jobs
            )
        ).is_definite.all():
            if (noise := noise * 100) > 1e4:
                raise ValueError(
                    "the columns or weights are so large that the curvature overflows; rescale them"
                )
        self._factors, self._free = found.lower, self.scales > 0
        self._n_solved, self._real = 0, data.layout.real
        pivots = self._factors.diagonal(0, 1, 2) ** 2
        self.is_doubtful = bool((free & (pivots < 100 * noise * matrices.diagonal(0, 1, 2))).any())

    def __call__(self, slopes: Array) -> Array:
        move, width = slopes * self._free, self._factors.shape[1]
        self._n_solved += slopes.size // (len(self._factors) * width)
        # An inverse costs as much as solving for half as many vectors as it has, and then serves twice as
        # fast.
        inverses = self.inverses if 2 * self._n_solved > width and not self.is_doubtful else None
        for index, group in enumerate(self._groups):
            own = move[group].reshape(-1, width)
            if inverses is None:
                own = dpotrs(self._factors[index].T, own.T)[0].T
            else:
                own = own.astype(inverses.dtype, copy=False) @ inverses[index]
            move[group] = own.reshape(-1, move.shape[1])
        move *= self.scales
        return np.asarray(move)

    @cached_property
    def inverses(self) -> Array:
        """(L L')^-1 for each L, in the dtype of the arithmetic."""
        inverses = np.empty(self._factors.shape, self._real)
        for inverse, factor in zip(inverses, self._factors, strict=True):
            upper = dpotri(factor.T)[0].astype(self._real, copy=False)
            np.add(upper, upper.T, out=inverse)
        diagonal_of(inverses)[...] /= 2
        return inverses


Preconditioner = Diagonal | Factored


def preconditioner_of(
    data: Prepared,
    curvature: Curvature,
    floor: Array,
    free: Array,
    growth: float = 0.0,
    spacing: float = _CLASS_SPACING,
) -> Preconditioner:
    if curvature.kind in (NO_HESSIAN, DIAGONAL):
        return Diagonal(data, curvature, floor, free)
    return Factored(data, curvature, floor, free, growth, spacing)


def summing_to_zero(solve: Solve) -> Solve:
    """Without an L1 penalty, the classes' coefficients are least when they sum to zero."""

    def projected(slopes: Array) -> Array:
        move = solve(slopes)
        return np.asarray(move - move.sum(axis=0) / len(move)) if len(move) > 1 else move

    return projected
