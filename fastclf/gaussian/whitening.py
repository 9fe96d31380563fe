"""From a covariance matrix, singular or not, to the map that whitens it.

Everything is judged on standardised columns, so that nothing depends on a column's unit.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastclf.gaussian.basis import Basis, Checked
from fastclf.gaussian.dependence import CLEAR_SHARE, arithmetic_share, dependence, rounding_noise
from fastclf.gaussian.moments import ClassMoments
from fastclf.linalg import cholesky, inverse_cholesky, last_columns, triangular
from fastclf.rows.base import Array

# A direction that varies only between classes is given this share of its overall variance within them.
VARIANCE_FLOOR = 1e-9
# A class with less than this share of some direction's overall variance is singular.
_SINGULAR_SHARE = 1e-12
# A column takes part in a redundancy if it explains this many times the noise, or this share of the variance.
_TELLING_NOISES, _TELLING_SHARE = 1e6, 1e-4
_ROOT_2PI = math.sqrt(2 * math.pi)


class Whitening(NamedTuple):
    """A class's density is exp(log_scale - |factor (x - centre) - mean|^2 / 2), for its line of `means`.

    `factor` is lower triangular.
    """

    factor: Array
    means: Array
    log_scale: float
    was_floored: bool = False


class Columnwise:
    """Each column's overall mean and spread, and the variance that rounding gives it."""

    def __init__(self, moments: ClassMoments) -> None:
        self.moments = moments
        self.centre, self.variance = moments.overall()
        self.varies = self.variance > 0
        self.scale = np.sqrt(self.variance[self.varies])
        size = np.hypot(self.centre, np.sqrt(self.variance))
        self.noise = rounding_noise(moments.rounding, size, self.variance)

    def centred_means(self) -> Array:
        return self.moments.means_about(self.centre)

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
        noise = (self.noise[self.varies] / self.scale**2).max(initial=0)
        return np.asarray(trace * (VARIANCE_FLOOR * len(self.scale) + noise) < 1)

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
        return (
            Whitening(factors[0], self.centred_means() @ factors[0].T, log_scales[0]) if is_plain[0] else None
        )


class Subspace:
    """The directions in which the data as a whole varies, given its covariance `within` classes.

    That, and every covariance that the methods take, is of the basis's columns if they are `checked`.
    """

    def __init__(self, columns: Columnwise, within: Array, checked: Checked | None = None) -> None:
        self._columns, moments = columns, columns.moments
        if checked:
            self._basis, self._means = checked.basis, checked.moments.means_about(0.0)
        else:
            self._basis = Basis(
                np.eye(len(within)), ~columns.varies, columns.centre, columns.variance, columns.noise
            )
            self._means = columns.centred_means()
        self.centre, matrix = self._basis.centre, self._basis.matrix
        shares = moments.counts / moments.counts.sum()
        between = np.sqrt(shares)[:, None] * (self._means - shares @ self._means)
        total = within + between.T @ between
        self._variance, self._share = total.diagonal() * columns.varies, arithmetic_share(moments.n_rows)
        self._noise = matrix**2 @ self._basis.noise * columns.varies
        self._floors = self._share * self._variance + self._noise
        self._found = found = dependence(total, self._floors)
        self.rank = len(found.whitening)
        # For each spare column, a line r with r . (x - centre) = 0 on every row.
        self.is_spare, self.lines = found.is_spare, found.lines @ matrix
        self._varies = columns.varies[found.is_spare]
        self._whitening = found.whitening @ matrix

    @cached_property
    def _null(self) -> Array:
        """The lines, other than those of constants, as orthonormal rows on standardised columns."""
        return np.linalg.qr((self.lines[self._varies] * self._scale).T)[0].T

    @cached_property
    def _scale(self) -> Array:
        return np.where(self._columns.varies, np.sqrt(self._columns.variance), 1)

    @cached_property
    def _takes_part(self) -> Array:
        """A mask of the columns in some redundancy. Rounding gives every column a tiny part in each."""
        squares, precisions = self.lines**2, np.einsum("ij,ij->j", self._whitening, self._whitening)
        is_needed = squares > _TELLING_NOISES * np.outer(self._found.lines**2 @ self._floors, precisions)
        parts = squares * self._scale**2
        return np.asarray(
            (is_needed | (parts > _TELLING_SHARE * parts.sum(axis=1, keepdims=True))).any(axis=0)
        )

    @cached_property
    def redundancies(self) -> Array:
        """The lines, as a scorer holds them."""
        lines = self._null * self._takes_part / self._scale
        return np.ascontiguousarray(np.vstack([self._columns.constants(), lines]))

    @cached_property
    def is_last(self) -> Array:
        """A mask of the columns that are constant, or follow from earlier ones."""
        return np.asarray(last_columns(self._null * self._takes_part) | ~self._columns.varies)

    def columns_in_doubt(self) -> Array:
        """A mask of the columns of any direction that is too small for moments to be sure of."""
        columns, whitening = self._columns, self._found.whitening
        parts = whitening**2 * self._variance
        is_unclear = CLEAR_SHARE * parts.sum(axis=1) > 1
        if np.count_nonzero(~is_unclear) >= min(len(columns.scale), columns.moments.n_rows - 1):
            return np.zeros(len(columns.varies), bool)
        is_involved = (parts > _TELLING_SHARE * parts.sum(axis=1, keepdims=True))[is_unclear].any(axis=0)
        return np.asarray((is_involved | self._takes_part) & columns.varies)

    def has_full_rank(self, covariance: Array) -> bool:
        noise, whitening = self._share * covariance.diagonal() + self._noise, self._found.whitening
        shares = whitening @ (covariance - np.diag(noise)) @ whitening.T
        return bool(cholesky((shares - _SINGULAR_SHARE * np.eye(self.rank))[None]).is_definite[0])

    @cached_property
    def _projected(self) -> Array:
        """The whitening of the data as a whole, of a row from which the redundancies are projected out."""
        standardised = self._whitening * self._scale
        projected = standardised - standardised @ self._null.T @ self._null
        return np.asarray(projected * self._columns.varies / self._scale)

    @cached_property
    def _log_scale(self) -> float:
        """Of that whitening's density, in the units of the first columns that are independent."""
        jacobian = np.linalg.slogdet(self.lines[:, self.is_last])[1]
        return float(self._found.log_det - jacobian - self.rank * math.log(_ROOT_2PI))

    def whitening(self, covariance: Array, classes: slice = slice(None)) -> Whitening:
        """For these classes, which have that covariance."""
        overall = self._found.whitening
        within = overall @ covariance @ overall.T
        factor, was_floored = inverse_cholesky(within), False
        if factor is not None and np.vdot(factor, factor) * VARIANCE_FLOOR < 1:
            log_det = np.log(factor.diagonal()).sum()
        else:
            shares, directions = np.linalg.eigh(within)
            shares, was_floored = np.maximum(shares, VARIANCE_FLOOR), bool(shares[0] < VARIANCE_FLOOR)
            factor, log_det = (directions / np.sqrt(shares)).T, -np.log(shares).sum() / 2
        means = overall @ self._means[classes].T
        turned = triangular(factor @ np.hstack([means, self._projected]), n_means := means.shape[1])
        return Whitening(turned[:, n_means:], turned[:, :n_means].T, log_det + self._log_scale, was_floored)
