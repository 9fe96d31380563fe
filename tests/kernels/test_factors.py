"""Stacked factorisations, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf.linalg import cholesky


def definite(count, size):
    roots = np.random.default_rng(size).standard_normal((count, size, 2 * size))
    return roots @ roots.mT


@pytest.mark.parametrize("size", [1, 2, 7, 130])
def test_factors_are_numpys(size):
    matrices, added = definite(5, size), np.arange(5.0 * size).reshape(5, size)
    expected = np.linalg.cholesky(matrices + np.eye(size) * (matrices / 2 + added[:, None]))
    settings = {"growth": 1.5, "added": added, "n_jobs": None}
    assert_allclose(cholesky(matrices, **settings).lower, expected, atol=1e-12)
    wider = np.full((5, size, 1 + size), 7.0)
    assert cholesky(matrices, inverted=True, out=wider, **settings).is_definite.all()
    assert_allclose(wider[:, :, 1:], np.linalg.inv(expected), atol=1e-12)
    assert_array_equal(wider[:, :, 0], 7)


def test_a_dropped_coordinate_may_hold_anything():
    matrices, is_kept = definite(2, 5), np.array([False, True, True, False, True])
    expected = np.zeros_like(matrices)
    expected[np.ix_([0, 1], is_kept, is_kept)] = np.linalg.inv(
        np.linalg.cholesky(matrices[:, is_kept][..., is_kept])
    )
    matrices[:, ~is_kept] = matrices[..., ~is_kept] = np.nan
    assert_allclose(cholesky(matrices, inverted=True, is_kept=is_kept).lower, expected, atol=1e-13)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e3])
@pytest.mark.parametrize("cell", [(0, 0), (3, 1), (3, 3)])
def test_only_the_bad_matrix_is_flagged(value, cell):
    matrices = definite(3, 4)
    matrices[1][cell] = matrices[1][cell[::-1]] = value
    assert cholesky(matrices).is_definite.tolist() == [True, False, True]
