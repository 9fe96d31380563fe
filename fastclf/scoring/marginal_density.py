"""A Gaussian scorer's density of some of its columns, for holes that the kernel cannot integrate out."""

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.linalg import diagonal_of, last_columns
from fastclf.scorers import PooledScorer, QuadraticScorer


def _spanning(redundancies: Array, is_spare: Array) -> Array:
    """The matrix from the other columns to all of them."""
    spanning = np.eye(len(is_spare))[:, ~is_spare]
    spanning[is_spare] = -np.linalg.solve(redundancies[:, is_spare], redundancies[:, ~is_spare])
    return spanning


def _r_factors(matrices: Array) -> Array:
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def _log_scales(triangles: Array) -> Array:
    return np.asarray(np.log(np.abs(diagonal_of(triangles)) / np.sqrt(2 * np.pi)).sum(axis=1))


def log_masses(density: QuadraticScorer, factors: Array, is_spare: Array) -> Array:
    """The integral of each class's exp(score) over the columns that are not spare."""
    spanned = factors @ _spanning(density.redundancies, is_spare)
    return np.asarray(density.offsets - _log_scales(_r_factors(spanned)))


@serial_blas
def without_columns(density: QuadraticScorer, is_hole: Array) -> QuadraticScorer:
    """The density of the other columns, by orthogonal factorisations, which lose no digits."""
    d, n_classes = len(is_hole), len(density.offsets)
    blocks = _class_blocks(density)
    masses = log_masses(density, blocks[:, :, 1:], last_columns(density.redundancies))
    order, is_spare = np.argsort(is_hole, kind="stable"), np.empty(d, bool)
    is_spare[order] = last_columns(density.redundancies[:, order])
    spanned = blocks[:, :, 1:] @ _spanning(density.redundancies, is_spare)
    (observed,), is_free = np.nonzero(~is_hole & ~is_spare), is_hole[~is_spare]
    # With the holes first, R's later rows are free of them. Reversing the rest makes those lower triangular.
    columns = spanned[:, :, is_free], spanned[:, :, ~is_free][:, :, ::-1], blocks[:, :, :1]
    first, rank = np.count_nonzero(is_free), len(is_free)
    rest = np.flip(_r_factors(np.concatenate(columns, axis=2))[:, first:rank, first:], (1, 2))
    marginal = QuadraticScorer.zeros(density.centre, n_classes)
    marginal.blocks[:, observed[:, None], np.append(0, 1 + observed)] = rest
    marginal.offsets[:] = masses - np.logaddexp.reduce(masses) + _log_scales(rest[:, :, 1:])
    return marginal


def _class_blocks(density: QuadraticScorer) -> Array:
    """(K, d, 1 + d): each class's block, with any linear term folded in."""
    if not isinstance(density, PooledScorer):
        return density.blocks
    factor, coef = density.factors[0], density.linear.coef
    blocks = np.tile(density.blocks, (len(density.offsets), 1, 1))
    # A linear term is a whitened mean times the factor. Columns are scaled, or units would set the rank.
    lengths = np.linalg.norm(factor, axis=0)
    lengths[lengths == 0] = 1
    steps = np.linalg.lstsq((factor / lengths).T, (coef / lengths).T, rcond=1e-14)[0]
    blocks[-len(coef) :, :, 0] -= steps.T
    return blocks
