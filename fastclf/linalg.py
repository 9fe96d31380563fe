"""The factorisations that fits need. Call them under `fastclf.blas.serial_blas`."""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.kernels.factors import Factorising, factorise
from fastclf.kernels.marginals import NEGLIGIBLE
from fastclf.machinery import fortran
from fastclf.machinery.records import NO_SCRATCH
from fastclf.machinery.threads import CALL_WORK, CELL_WORK


class Factors(NamedTuple):
    """Lower-triangular matrices, which hold nothing of use where their own was not positive definite."""

    lower: Array
    is_definite: Array


def cholesky(
    matrices: Array,
    *,
    inverted: bool = False,
    is_kept: Array | None = None,
    growth: float = 1.0,
    added: Array | None = None,
    out: Array | None = None,
    n_jobs: int | None = 1,
) -> Factors:
    """L with L L' = matrix, or its inverse, for each of a stack (G, n, n), in the last columns of `out`.

    `fastclf.kernels.factors` explains the other arguments.
    """
    count, n, _ = matrices.shape
    out, is_definite = np.empty(matrices.shape) if out is None else out, np.empty(count, bool)
    is_kept = np.ones((1, n), bool) if is_kept is None else np.atleast_2d(is_kept)
    added = np.zeros((1, n)) if added is None else np.atleast_2d(added)
    if not n:
        return Factors(out[:, :, :0], np.ones(count, bool))
    work = (1 + inverted) * n * n * (2 * n + 16 * CELL_WORK)
    step = CALL_WORK // work + 1
    for start in range(0, count, step):
        part = slice(start, start + step)
        given = Factorising(
            routines=fortran.addresses(),
            matrices=np.ascontiguousarray(matrices[part]),
            is_kept=is_kept[part] if len(is_kept) > 1 else is_kept,
            growth=growth,
            added=added[part] if len(added) > 1 else added,
            inverted=inverted,
            factors=out[part],
            is_definite=is_definite[part],
        )
        size = min(step, count - start)
        factorise.run(NO_SCRATCH, given, n_tasks=size, work=size * work, n_jobs=n_jobs)
    return Factors(out[:, :, out.shape[2] - n :], is_definite)


def inverse_cholesky(matrix: Array) -> Array | None:
    """Lower-triangular W with W matrix W' = I; None if the matrix is not positive definite."""
    lower, is_definite = cholesky(matrix[None], inverted=True)
    return lower[0] if is_definite[0] else None


def triangular(factor: Array, n_leading: int = 0) -> Array:
    """A square lower-triangular L with |L x| = |factor x|, by a QL factorisation.

    Any leading columns of `factor` are turned along with the rest, and lead the result too.
    """
    rank, d = len(factor), factor.shape[1] - n_leading
    lower = np.zeros((d, n_leading + d))
    lower[d - rank :] = np.flip(np.linalg.qr(factor[:, ::-1], mode="r"))
    return lower


def last_columns(redundancies: Array) -> Array:
    """A mask of the columns that follow from earlier ones: one for each row of `redundancies`.

    This is the one rule for which of several redundant columns counts as the extra one.
    """
    lengths = np.linalg.norm(redundancies, axis=0)
    (involved,) = np.nonzero(lengths)
    is_last = np.zeros(len(lengths), bool)

    def new_directions(columns: Array, left: Array) -> Array:
        """Gram-Schmidt from the last column, by halves, so that most of it is matrix products."""
        if (
            not len(columns)
            or np.count_nonzero(is_last) == len(left)
            or (left**2).sum(axis=0).max() < NEGLIGIBLE
        ):
            return left[:, :0]
        if len(columns) == 1:
            is_last[columns] = True
            return np.asarray(left / np.linalg.norm(left))
        half = len(columns) // 2
        later = new_directions(columns[half:], left[:, half:])
        earlier = new_directions(columns[:half], left[:, :half] - later @ (later.T @ left[:, :half]))
        return np.hstack([later, earlier])

    new_directions(involved, redundancies[:, involved] / lengths[involved])
    return is_last


def diagonal_of(matrices: Array) -> Array:
    """A view of the diagonals that can be written to."""
    return np.asarray(np.einsum("...ii->...i", matrices))
