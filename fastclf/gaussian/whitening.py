"""From a covariance matrix, singular or not, to the map that whitens it.

Everything is judged on standardised columns, so that nothing depends on a column's unit.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastclf.gaussian.moments import ClassMoments
from fastclf.linalg import cholesky, inverse_cholesky, triangular
from fastclf.rows.base import Array

# A direction that varies only between classes is given this share of its overall variance within them.
VARIANCE_FLOOR = 1e-9
# A standardised variance below this is what float64 arithmetic left of zero.
_ARITHMETIC_NOISE = 1e-12
# A column of float32 timestamps may be mostly rounding. It is still not redundant by itself.
_MOST_ROUNDING_NOISE = 1e-4
_ROOT_2PI = math.sqrt(2 * math.pi)


class Whitening(NamedTuple):
    """The density of a centred row x is exp(log_scale - |factor x|^2 / 2). `factor` is lower triangular."""

    factor: Array
    log_scale: float
    was_floored: bool = False


class Columnwise:
    """Each column's overall mean and spread, and the noise that its dtype leaves once it is standardised."""

    def __init__(self, moments: ClassMoments) -> None:
        self._moments = moments
        self.centre, self.variance = moments.overall()
        self.varies = self.variance > 0
        self.scale = np.sqrt(self.variance[self.varies])
        rounding = 2 * moments.rounding[self.varies] * np.hypot(1, self.centre[self.varies] / self.scale)
        self.noise = np.minimum(rounding**2, _MOST_ROUNDING_NOISE) + _ARITHMETIC_NOISE

    def between(self) -> Array:
        """The standardised covariance of the class means."""
        counts, means = self._moments.counts, self._moments.means
        root = np.sqrt(counts / counts.sum())[:, None] * (means - self.centre)[:, self.varies] / self.scale
        return np.asarray(root.T @ root)

    def standardised(self, matrix: Array) -> Array:
        varying = matrix if self.varies.all() else matrix[np.ix_(self.varies, self.varies)]
        return np.asarray(varying / self.scale / self.scale[:, None])

    def embedded(self, factor: Array) -> Array:
        """A factor of the varying columns as one of all columns, still lower triangular."""
        if self.varies.all():
            return factor
        whole = np.zeros((len(self.varies), len(self.varies)))
        whole[np.ix_(self.varies, self.varies)] = factor
        return whole

    def constants(self) -> Array:
        """The redundancies that constant columns are."""
        if len(self.scale) == len(self.varies):
            return np.empty((0, len(self.varies)))
        (constant,) = np.nonzero(~self.varies)
        lines = np.zeros((len(constant), len(self.varies)))
        lines[np.arange(len(constant)), constant] = 1
        return lines

    def is_far_from_singular(self, trace: Array) -> Array:
        """Whether nothing need be floored or projected out, given the trace of the standardised inverse."""
        # The smallest eigenvalue is at least 1 / trace, and the largest overall one at most d.
        return np.asarray(trace * (VARIANCE_FLOOR * len(self.scale) + self.noise.max(initial=0)) < 1)

    def plain_whitenings(
        self, covariances: Array, out: Array | None = None, n_jobs: int | None = 1
    ) -> tuple[Array, Array, Array]:
        """Factors and log scales by Cholesky alone, and whether that proves each matrix far from singular."""
        factors, is_definite = cholesky(
            covariances, inverted=True, is_kept=self.varies, out=out, n_jobs=n_jobs
        )
        with np.errstate(all="ignore"):
            traces = np.einsum("kij,kij->kj", factors, factors) @ self.variance
            log_scales = np.log(factors.diagonal(0, 1, 2)[:, self.varies] / _ROOT_2PI).sum(axis=1)
            return factors, log_scales, is_definite & self.is_far_from_singular(traces)

    def plain_whitening(self, covariance: Array) -> Whitening | None:
        factors, log_scales, is_plain = self.plain_whitenings(covariance[None])
        return Whitening(factors[0], log_scales[0]) if is_plain[0] else None


class Subspace:
    """The directions in which the data as a whole varies, given its covariance within classes."""

    def __init__(self, columns: Columnwise, within: Array) -> None:
        self.columns = columns
        variances, directions = np.linalg.eigh(columns.standardised(within) + columns.between())
        is_kept = variances > columns.noise @ directions**2
        self.variances = variances[is_kept]
        self.basis = directions[:, is_kept]
        self._null = directions[:, ~is_kept]
        self.rank = len(self.variances)

    def redundancies(self) -> Array:
        columns = self.columns
        # Rounding gives every column a tiny part in every redundancy.
        takes_part = np.einsum("ij,ij->i", self._null, self._null) > 1e-8
        lines = np.zeros((self._null.shape[1], len(columns.varies)))
        lines[:, columns.varies] = self._null.T * takes_part / columns.scale
        return np.vstack([columns.constants(), lines])

    def has_full_rank(self, covariance: Array) -> bool:
        lowered = self.columns.standardised(covariance) - np.diag(self.columns.noise)
        return bool(cholesky((self.basis.T @ lowered @ self.basis)[None]).is_definite[0])

    @cached_property
    def independent_columns(self) -> Array:
        """A mask of as many of the varying columns as there are directions, from which the others follow."""
        from scipy.linalg import qr

        is_kept = np.ones(len(self.basis), bool)
        if n_null := self._null.shape[1]:
            # Of columns that are equally redundant, drop the later.
            preference = 1 + 1e-6 * np.arange(len(self.basis))
            is_kept[qr(self._null.T * preference, mode="r", pivoting=True)[1][:n_null]] = False
        return is_kept

    @cached_property
    def _log_volume(self) -> float:
        """Of a unit cube of this basis, in the units of the independent columns."""
        is_kept = self.independent_columns
        return float(np.linalg.slogdet(self.basis[is_kept])[1] + np.log(self.columns.scale[is_kept]).sum())

    def whitening(self, covariance: Array) -> Whitening:
        unit_overall = self.basis / np.sqrt(self.variances)
        within = unit_overall.T @ self.columns.standardised(covariance) @ unit_overall
        factor, was_floored = inverse_cholesky(within), False
        if factor is not None and np.vdot(factor, factor) * VARIANCE_FLOOR < 1:
            log_det = np.log(factor.diagonal()).sum()
        else:
            shares, directions = np.linalg.eigh(within)
            shares, was_floored = np.maximum(shares, VARIANCE_FLOOR), bool(shares[0] < VARIANCE_FLOOR)
            factor, log_det = (directions / np.sqrt(shares)).T, -np.log(shares).sum() / 2
        log_scale = log_det - np.log(2 * np.pi * self.variances).sum() / 2 - self._log_volume
        lower = triangular(factor @ unit_overall.T)
        return Whitening(self.columns.embedded(lower / self.columns.scale), log_scale, was_floored)
