"""What `fastclf.kernels.marginals` needs of a Gaussian scorer, worked out once."""

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.linalg import last_columns
from fastclf.scorers import Density, DiagonalScorer, PooledScorer, QuadraticScorer
from fastclf.scoring.marginal_density import log_masses


def marginal_terms(density: Density) -> Array:
    d, n_classes = len(density.centre), len(density.offsets)
    if isinstance(density, DiagonalScorer):
        return np.asarray(density.shifts**2 / 2 - density.log_heights())
    with serial_blas:
        products = density.factors.mT @ density.blocks
        redundancy = density.redundancies.T @ density.redundancies
        jacobian = _jacobian_terms(density)
    pulls = np.broadcast_to(-products[:, :, 0], (n_classes, d)).copy()
    if isinstance(density, PooledScorer):
        pulls[n_classes - len(density.linear.coef) :] += density.linear.coef
    return np.vstack([pulls, redundancy, jacobian, products[:, :, 1:].reshape(-1, d)])


def _jacobian_terms(density: QuadraticScorer) -> Array:
    """A row that marks the spare columns, and one that holds the constant of the log Jacobian.

    A scorer does not say which columns its density is measured in, but it must integrate to 1.
    """
    relations, terms = density.redundancies, np.zeros((2, len(density.centre)))
    if not len(relations):
        return terms
    is_spare = last_columns(relations)
    log_mass = np.logaddexp.reduce(log_masses(density, density.factors, is_spare))
    is_constant = relations[np.count_nonzero(relations, axis=1) == 1].any(axis=0)
    # A constant adds nothing to the Jacobian, and there may be hundreds of them.
    terms[0], terms[1] = is_spare & ~is_constant, np.linalg.slogdet(relations[:, is_spare])[1] - log_mass
    return terms
