"""From a covariance matrix that is far from singular to the map that whitens it. `subspace` has the others.

Everything is judged on standardised columns, so that nothing depends on a column's unit.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.gaussian.moments import ClassMoments
from fastclf.gaussian.rounding import column_noise
from fastclf.linalg import cholesky

# A direction that varies only between classes is given this share of its overall variance within them.
VARIANCE_FLOOR = 1e-9
ROOT_2PI = math.sqrt(2 * math.pi)


class Whitening(NamedTuple):
    """A class's density is exp(log_scale - |factor (x - centre) - mean|^2 / 2), for its row of `means`.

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
        self.noise = column_noise(moments.rounding, self.centre, self.variance)

    def centred_means(self) -> Array:
        return self.moments.means_about(self.centre)

    def constants(self) -> Array:
        """The redundancies that constant columns are."""
        if len(self.scale) == len(self.varies):
            return np.empty((0, len(self.varies)))
        (constant,) = np.nonzero(~self.varies)
        relations = np.zeros((len(constant), len(self.varies)))
        relations[np.arange(len(constant)), constant] = 1
        return relations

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
            log_scales = np.log(factors.diagonal(0, 1, 2)[:, self.varies] / ROOT_2PI).sum(axis=1)
            return factors, log_scales, is_definite & self.is_far_from_singular(traces)

    def plain_whitening(self, covariance: Array) -> Whitening | None:
        factors, log_scales, is_plain = self.plain_whitenings(covariance[None])
        return (
            Whitening(factors[0], self.centred_means() @ factors[0].T, log_scales[0]) if is_plain[0] else None
        )
