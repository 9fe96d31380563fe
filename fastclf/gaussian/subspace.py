"""Whitening a covariance that is singular or nearly so, within the directions in which the data varies.

x is the user's columns and z those of a `Basis`, which is x itself unless the rows have been checked.
"""

import math
from functools import cached_property

import numpy as np

from fastclf.arrays import Array
from fastclf.gaussian.basis import Basis, Checked
from fastclf.gaussian.dependence import CLEAR_SHARE, arithmetic_share, dependence
from fastclf.gaussian.whitening import ROOT_2PI, VARIANCE_FLOOR, Columnwise, Whitening
from fastclf.linalg import cholesky, inverse_cholesky, last_columns, triangular

# A class with less than this share of some direction's overall variance is singular.
_SINGULAR_SHARE = 1e-12
# A column takes part in a redundancy if it explains this many times the noise, or this share of the variance.
_TELLING_NOISES, _TELLING_SHARE = 1e6, 1e-4
# A move along the redundancies may add this much of their noise to a direction of unit spread.
_MOST_ADDED_NOISE = 1e-2


class Subspace:
    """`within` is the covariance within classes. That, and every one that the methods take, is of z."""

    def __init__(self, columns: Columnwise, within: Array, checked: Checked | None = None) -> None:
        self._columns, moments = columns, columns.moments
        if checked:
            basis, self._z_means = checked.basis, checked.moments.means_about(0.0)
        else:
            basis = Basis(
                np.eye(len(within)), ~columns.varies, columns.centre, columns.variance, columns.noise
            )
            self._z_means = columns.centred_means()
        shares = moments.counts / moments.counts.sum()
        between = np.sqrt(shares)[:, None] * (self._z_means - shares @ self._z_means)
        total = within + between.T @ between
        self._z_variance, self._z_noise = total.diagonal() * columns.varies, basis.matrix**2 @ basis.noise
        self._sum_share = arithmetic_share(moments.n_rows)
        floors = (self._sum_share * self._z_variance + self._z_noise) * columns.varies
        self._z = dependence(total, floors)

        self.centre, self.rank, self._is_rotated = basis.centre, len(self._z.whitening), basis.is_rotated
        # The columns of z that are left out. For each there is a relation r, with r . (x - centre) = 0 on
        # every row, up to its noise.
        self.is_spare = self._z.is_spare
        self.relations, self._relation_noise = self._z.relations @ basis.matrix, self._z.relations**2 @ floors
        # From x - centre to the kept directions, with unit covariance over all rows.
        self._whitening = self._z.whitening @ basis.matrix
        self._scale = np.where(columns.varies, np.sqrt(columns.variance), 1)

    @cached_property
    def _null(self) -> Array:
        """The relations, other than those of constants, as orthonormal rows on standardised columns."""
        return np.linalg.qr((self.relations[self._columns.varies[self.is_spare]] * self._scale).T)[0].T

    @cached_property
    def _takes_part(self) -> Array:
        """A mask of the columns in some relation. Rounding gives every column a tiny part in each."""
        squares, precisions = self.relations**2, np.einsum("ij,ij->j", self._whitening, self._whitening)
        is_needed = squares > _TELLING_NOISES * np.outer(self._relation_noise, precisions)
        return np.asarray((is_needed | _is_telling(squares * self._scale**2)).any(axis=0))

    @cached_property
    def redundancies(self) -> Array:
        """The relations, as a scorer holds them."""
        relations = self._null * (self._takes_part & self._columns.varies) / self._scale
        return np.ascontiguousarray(np.vstack([self._columns.constants(), relations]))

    @cached_property
    def is_last(self) -> Array:
        """A mask of the columns of x that are constant, or follow from earlier ones."""
        return np.asarray(
            last_columns(self._null * (self._takes_part & self._columns.varies)) | ~self._columns.varies
        )

    @cached_property
    def can_move(self) -> bool:
        """Whether weights may move along the relations, to project those out or to spare the last columns.

        Not if a kept direction is itself close to the rounding, as among the powers of a year.
        """
        if not self._is_rotated:
            return True
        moves = np.linalg.solve(self.relations[:, self.is_last].T, self._whitening[:, self.is_last].T)
        return bool((self._relation_noise @ moves**2 < _MOST_ADDED_NOISE**2).all())

    def unresolved_columns(self) -> Array:
        """A mask of the columns of any direction that is too small for unchecked moments to be sure of."""
        columns, parts = self._columns, self._z.whitening**2 * self._z_variance
        is_unclear = CLEAR_SHARE * parts.sum(axis=1) > 1
        if np.count_nonzero(~is_unclear) >= min(len(columns.scale), columns.moments.n_rows - 1):
            return np.zeros(len(columns.varies), bool)
        return np.asarray((_is_telling(parts[is_unclear]).any(axis=0) | self._takes_part) & columns.varies)

    def has_full_rank(self, covariance: Array) -> bool:
        noise = self._sum_share * covariance.diagonal() + self._z_noise
        shares = self._z.whitening @ (covariance - np.diag(noise)) @ self._z.whitening.T
        return bool(cholesky((shares - _SINGULAR_SHARE * np.eye(self.rank))[None]).is_definite[0])

    @cached_property
    def _projected(self) -> Array:
        """The overall whitening, of a row from which the relations are projected out."""
        standardised = self._whitening * self._scale
        if self.can_move:
            standardised = standardised - standardised @ self._null.T @ self._null
        return np.asarray(standardised * self._columns.varies / self._scale)

    @cached_property
    def _log_scale(self) -> float:
        """Of that whitening's density, in the units of the first columns that are independent."""
        jacobian = np.linalg.slogdet(self.relations[:, self.is_last])[1]
        return float(self._z.log_det - jacobian - self.rank * math.log(ROOT_2PI))

    def whitening(self, covariance: Array, classes: slice = slice(None)) -> Whitening:
        """For these classes, which have that covariance."""
        within = self._z.whitening @ covariance @ self._z.whitening.T
        factor, was_floored = inverse_cholesky(within), False
        if factor is not None and np.vdot(factor, factor) * VARIANCE_FLOOR < 1:
            log_det = np.log(factor.diagonal()).sum()
        else:
            shares, directions = np.linalg.eigh(within)
            shares, was_floored = np.maximum(shares, VARIANCE_FLOOR), bool(shares[0] < VARIANCE_FLOOR)
            factor, log_det = (directions / np.sqrt(shares)).T, -np.log(shares).sum() / 2
        means = self._z.whitening @ self._z_means[classes].T
        turned = triangular(factor @ np.hstack([means, self._projected]), n_means := means.shape[1])
        return Whitening(turned[:, n_means:], turned[:, :n_means].T, log_det + self._log_scale, was_floored)


def _is_telling(parts: Array) -> Array:
    return np.asarray(parts > _TELLING_SHARE * parts.sum(axis=1, keepdims=True))
