"""What `fastclf.kernels.marginals` needs of a Gaussian scorer, worked out once."""

import numpy as np

from fastclf.kernels.single_row import DIAGONAL, SHARED
from fastclf.linalg import serial_blas
from fastclf.rows.base import Array
from fastclf.scorers import Scorer


def marginal_terms(density: Scorer) -> Array:
    d, n_classes, weights = len(density.centre), len(density.offsets), density.weights
    if density.kind == DIAGONAL:
        slopes, at_centre = weights[::2, 1:], weights[1::2, 1:]
        # A constant column has no slope, and no part in the density.
        log_slopes = np.log(slopes / np.sqrt(2 * np.pi), where=slopes > 0, out=np.zeros_like(slopes))
        return np.asarray(at_centre**2 / 2 - log_slopes)
    blocks = (weights[:d] if density.kind == SHARED else weights).reshape(-1, d, 1 + d)
    with serial_blas():
        products = blocks[:, :, 1:].mT @ blocks
        redundancy = density.redundancies.T @ density.redundancies
    pulls = np.broadcast_to(-products[:, :, 0], (n_classes, d)).copy()
    if density.kind == SHARED:
        pulls[n_classes - len(weights[d:]) :] += weights[d:, 1:]
    return np.vstack([pulls, redundancy, products[:, :, 1:].reshape(-1, d)])
