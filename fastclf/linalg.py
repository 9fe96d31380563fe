"""The factorisations that fits need, and the rule under which they run."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_lock = threading.Lock()
_n_inside = 0
_saved: list[int] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@cache
def lapack() -> Any:
    """Imported on first use, since scoring never needs it."""
    from scipy.linalg import lapack

    return lapack


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    lapack()
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, until the last fit that is running leaves.

    Its threads spin after each call and would compete with the kernels', and their number would
    show in the last bits of a fit.
    """
    global _n_inside, _saved
    libraries = _blas_libraries()
    with _lock:
        if _n_inside == 0:
            _saved = [library.num_threads for library in libraries]
            for library in libraries:
                library.set_num_threads(1)
        _n_inside += 1
    try:
        yield
    finally:
        with _lock:
            _n_inside -= 1
            if _n_inside == 0:
                for library, count in zip(libraries, _saved, strict=True):
                    library.set_num_threads(count)


def cholesky(matrix: Array, overwrite: bool = False) -> Array | None:
    """Lower-triangular L, in C order, with L L' = matrix; None if that is not positive definite."""
    # LAPACK sees the transpose, and so needs no reordered copy.
    factor, status = lapack().dpotrf(matrix.T, overwrite_a=overwrite)
    # NaN anywhere reaches the last pivot.
    return None if status or not math.isfinite(factor[-1, -1] if len(factor) else 0) else np.asarray(factor.T)


def inverse_cholesky(matrix: Array) -> Array | None:
    """Lower-triangular W with W matrix W' = I; None if the matrix is not positive definite."""
    if (factor := cholesky(matrix)) is None:
        return None
    return np.asarray(lapack().dtrtri(factor.T, overwrite_c=True)[0].T)


def inverse_choleskys(matrices: Array) -> Array | None:
    """`inverse_cholesky` of each of a stack; None if any is not positive definite."""
    factors = np.empty_like(matrices)
    for factor, matrix in zip(factors, matrices, strict=True):
        if (inverse := inverse_cholesky(matrix)) is None:
            return None
        factor[...] = inverse
    return factors


def triangular(factor: Array) -> Array:
    """A square lower-triangular L with |L x| = |factor x|, by a QL factorisation."""
    rank, d = factor.shape
    lower = np.zeros((d, d))
    lower[d - rank :] = np.flip(np.linalg.qr(factor[:, ::-1], mode="r"))
    return lower


def exceeds(matrix: Array, floor: Array | float) -> bool:
    """Whether matrix - diag(floor) is positive definite: far cheaper than finding eigenvalues."""
    lowered = matrix.copy()
    diagonal_of(lowered)[...] -= floor
    return cholesky(lowered, overwrite=True) is not None


def diagonal_of(matrices: Array) -> Array:
    """A view of the diagonals that can be written to."""
    return np.asarray(np.einsum("...ii->...i", matrices))
