"""What `fastclf.kernels.marginals` needs of a Gaussian scorer, worked out once."""

import numpy as np

from fastclf.blas import serial_blas
from fastclf.kernels.marginals import NEGLIGIBLE
from fastclf.kernels.single_row import DIAGONAL, SHARED
from fastclf.linalg import diagonal_of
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
    is_spare = _spare_columns(lines)
    # From the other columns to all of them.
    spanned = np.eye(len(is_spare))[:, ~is_spare]
    spanned[is_spare] = -np.linalg.solve(lines[:, is_spare], lines[:, ~is_spare])
    slopes = np.abs(diagonal_of(np.asarray(np.linalg.qr(factors @ spanned, mode="r"))))
    log_mass = np.logaddexp.reduce(density.offsets - np.log(slopes / np.sqrt(2 * np.pi)).sum(axis=1))
    is_constant = lines[np.count_nonzero(lines, axis=1) == 1].any(axis=0)
    # A constant adds nothing to the Jacobian, and there may be hundreds of them.
    terms[0], terms[1] = is_spare & ~is_constant, np.linalg.slogdet(lines[:, is_spare])[1] - log_mass
    return terms


def _spare_columns(redundancies: Array) -> Array:
    """A mask of the columns that follow from earlier ones: one for each redundancy."""
    lengths = np.linalg.norm(redundancies, axis=0)
    left, is_spare = redundancies / np.where(lengths > 0, lengths, 1), np.zeros(len(lengths), bool)
    for column in np.flatnonzero(lengths)[::-1]:
        line = left[:, column]
        if (square := line @ line) > NEGLIGIBLE:
            is_spare[column] = True
            left = left - np.outer(line, line @ left / square)
    return is_spare
