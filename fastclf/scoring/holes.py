"""What `fastclf.kernels.marginals` needs of a Gaussian scorer, worked out once."""

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.kernels.single_row import DIAGONAL, SHARED
from fastclf.linalg import last_columns
from fastclf.scorers import Scorer
from fastclf.scoring.marginal_density import log_masses


def marginal_terms(density: Scorer) -> Array:
    d, n_classes, weights = len(density.centre), len(density.offsets), density.weights
    if density.kind == DIAGONAL:
        slopes, at_centre = weights[::2, 1:], weights[1::2, 1:]
        # A constant column has no slope, and no part in the density.
        log_slopes = np.log(slopes / np.sqrt(2 * np.pi), where=slopes > 0, out=np.zeros_like(slopes))
        return np.asarray(at_centre**2 / 2 - log_slopes)
    blocks = (weights[:d] if density.kind == SHARED else weights).reshape(-1, d, 1 + d)
    with serial_blas:
        products = blocks[:, :, 1:].mT @ blocks
        redundancy = density.redundancies.T @ density.redundancies
        jacobian = _jacobian_terms(density, blocks[:, :, 1:])
    pulls = np.broadcast_to(-products[:, :, 0], (n_classes, d)).copy()
    if density.kind == SHARED:
        pulls[n_classes - len(weights[d:]) :] += weights[d:, 1:]
    return np.vstack([pulls, redundancy, jacobian, products[:, :, 1:].reshape(-1, d)])


def _jacobian_terms(density: Scorer, factors: Array) -> Array:
    """A line that marks the spare columns, and one that holds the constant of the log Jacobian.

    A scorer does not say which columns its density is measured in, but it must integrate to 1.
    """
    lines, terms = density.redundancies, np.zeros((2, len(density.centre)))
    if not len(lines):
        return terms
    is_spare = last_columns(lines)
    log_mass = np.logaddexp.reduce(log_masses(density, factors, is_spare))
    is_constant = lines[np.count_nonzero(lines, axis=1) == 1].any(axis=0)
    # A constant adds nothing to the Jacobian, and there may be hundreds of them.
    terms[0], terms[1] = is_spare & ~is_constant, np.linalg.slogdet(lines[:, is_spare])[1] - log_mass
    return terms
