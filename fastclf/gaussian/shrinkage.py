"""Regularising covariance matrices."""

from typing import Literal, NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.linalg import diagonal_of


class Shrinkage(NamedTuple):
    amount: float | Literal["auto"] | None = None
    target: str = "identity"
    reg_param: float = 0.0

    def applied(
        self, covariances: Array, counts: Array, varies: Array, rotated: tuple[Array, Array] | None = None
    ) -> Array:
        """Shrunk copies of matrices (G, d, d), estimated from `counts` rows. Constant columns take no part.

        Given `rotated`, a matrix T and the same covariances as measured on T x, the result is of T x too.
        """
        if not (self.amount or self.reg_param):
            return rotated[1] if rotated else covariances
        variances = diagonal_of(covariances) * varies
        amount = (
            _oas(covariances, variances, counts, varies)[:, None]
            if self.amount == "auto"
            else self.amount or 0.0
        )
        target = variances
        if self.target == "identity" and self.amount != "auto":
            target = variances.sum(axis=1, keepdims=True) / max(1, varies.sum()) * varies
        kept = 1 - self.reg_param
        share = np.reshape(kept * (1 - amount), (-1, 1, 1))
        added = kept * amount * target + self.reg_param * varies
        if rotated:
            matrix, covariances = rotated
            return np.asarray(covariances * share + matrix * added[:, None] @ matrix.T)
        shrunk = covariances * share
        diagonal_of(shrunk)[...] += added
        return np.asarray(shrunk)


def _oas(covariances: Array, variances: Array, counts: Array, varies: Array) -> Array:
    """The oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero, for each correlation matrix."""
    inverses = np.divide(1, np.sqrt(variances), out=np.zeros_like(variances), where=variances > 0)
    d = max(1, varies.sum())
    correlations = (
        matrix * scale * scale[:, None] for matrix, scale in zip(covariances, inverses, strict=True)
    )
    mean_square = np.array([np.vdot(matrix, matrix) for matrix in correlations]) / d**2
    mean_variance = (variances > 0).sum(axis=1) / d
    excess = (counts + 1) * (mean_square - mean_variance**2 / d)
    amounts = np.divide(mean_square + mean_variance**2, excess, out=np.ones_like(excess), where=excess > 0)
    return np.asarray(amounts.clip(max=1))
