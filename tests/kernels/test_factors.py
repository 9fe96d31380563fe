"""Stacked factorisations and L-BFGS steps, against NumPy and the textbook update."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag

from fastclf.kernels.logistic import NO_HESSIAN, PER_CLASS, POOLED
from fastclf.linalg import cholesky
from fastclf.logistic.objective import Problem, objective_of
from fastclf.logistic.passes import Curvature
from fastclf.logistic.preconditioners import History, Preconditioner
from fastclf.logistic.statistics import statistics_of
from fastclf.rows.sources import as_dataset
from tests import datasets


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


@pytest.mark.parametrize("kind", [NO_HESSIAN, POOLED, PER_CLASS])
@pytest.mark.parametrize("n_steps", [0, 2, 7])
def test_the_two_loops_give_the_bfgs_update_of_the_latest_steps(kind, n_steps):
    data = as_dataset(*datasets.correlated(200, 4, 3))
    # With an L1 share, the lines are not held to a sum of zero.
    objective = objective_of(data, statistics_of(data, 1), Problem(1.0, 0.5, True, None, 1))
    preconditioner = Preconditioner(
        objective, kind, objective.evaluate(objective.start(), Curvature(kind, 0.0, 1.0))
    )
    blocks = list(preconditioner.inverses()) or [np.eye(5)]
    inverse = preconditioner.scales.reshape(-1, 1) * block_diag(*blocks * (3 // len(blocks)))

    random, history = np.random.default_rng(0), History(3, 15)
    moves, slope = random.standard_normal((n_steps, 15)), random.standard_normal(15)
    changes = moves @ definite(1, 15)[0]
    for move, change in zip(moves, changes, strict=True):
        history.learn(move, change)
    if n_steps:
        inverse *= moves[-1] @ changes[-1] / (changes[-1] @ inverse @ changes[-1])
    for move, change in zip(moves[-3:], changes[-3:], strict=True):
        turn = np.eye(15) - np.outer(change, move) / (move @ change)
        inverse = turn.T @ inverse @ turn + np.outer(move, move) / (move @ change)
    assert_allclose(preconditioner.descent(slope, history), -inverse @ slope, rtol=1e-10)
