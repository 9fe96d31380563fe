"""Whitening a covariance so that holes can be inferred from it, even if columns with none are redundant."""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.gaussian.dependence import CLEAR_SHARE, dependence
from fastclf.gaussian.whitening import VARIANCE_FLOOR, Columnwise


class Conditioning(NamedTuple):
    """W' W is a precision matrix, for the `whitening` W (rank, d). It leaves out the spare columns.

    `is_determined` marks those that have holes: the others predict them exactly, so the likelihood has no
    maximum.
    """

    whitening: Array
    is_determined: Array


def conditioning(covariance: Array, columns: Columnwise, has_holes: Array) -> Conditioning:
    """Columns without holes are taken first, so that one with holes is spare only if it must be."""
    # An extrapolated variance may be negative, and its column is then spare.
    variances = covariance.diagonal().clip(min=0)
    floors = (CLEAR_SHARE * variances + columns.noise) * columns.varies
    given = dependence(covariance, floors * ~has_holes).whitening
    # Each column, less its regression on those without holes.
    residuals = np.eye(len(covariance)) - covariance @ given.T @ given
    is_inferred = has_holes & columns.varies
    floors = (VARIANCE_FLOOR * variances + columns.noise) * is_inferred
    rest = dependence(residuals @ covariance @ residuals.T, floors)
    return Conditioning(np.vstack([given, rest.whitening @ residuals]), rest.is_spare & is_inferred)
