"""One pass gives the oracle's loss, gradient and Hessian, on both sides of every tile boundary."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, log_expit

from fastclf.kernels.logistic import PER_CLASS, POOLED
from fastclf.logistic.objective import Problem, objective_of
from fastclf.logistic.passes import Curvature
from fastclf.logistic.plans import whole_kind
from fastclf.logistic.preconditioners import loss_hessian
from fastclf.logistic.statistics import statistics_of
from fastclf.rows.segments import Csr
from fastclf.rows.sources import as_dataset
from tests import datasets, reference
from tests.kernels.test_against_reference import CLASSES, COLUMNS, ROWS
from tests.lineup import EXACT, build

SWEEPS = {
    "rows": [(rows, *rest) for rows in ROWS for rest in [(3, 2), (17, 3)] if rows > 5],
    "columns": [(131, columns, classes) for columns in COLUMNS for classes in (2, 3)],
    "classes": [(259, 5, classes) for classes in CLASSES[:-1]],
    "large": [(40_001, 1, 2), (65_537, 7, 2), (10_011, 33, 3)],
}


def objective_in(real, X, y, weights):
    """Small data would be given float64 arithmetic whatever its dtype."""
    data = as_dataset(X, y, weights)
    objective = objective_of(data, statistics_of(data, None), Problem(np.inf, 0.0, True, None, None))
    centre = objective.layout.centre.astype(real).astype(float)
    layout = replace(objective.layout, real=real, centre=centre)
    return replace(objective, layout=layout, is_free=np.ones_like(objective.is_free))


def assert_pass(real, given, X, y, seed):
    weights = datasets.weights(len(y), seed) if seed % 3 else np.ones(len(y))
    objective = objective_in(real, given, y, weights if seed % 3 else None)
    n_logits, size = objective.shape
    theta = np.random.default_rng(seed).standard_normal(objective.shape) / np.sqrt(size)
    model, shares = (theta[:, 1:], theta[:, 0], X - objective.layout.centre), weights / objective.unit

    def close(actual, expected):
        tolerance = 2e-6 if real is np.float32 else 1e-13
        assert_allclose(actual / len(y), expected / len(y), tolerance, tolerance, err_msg=str(X.shape))

    point = objective.evaluate(theta, Curvature(whole_kind(objective), 0.0, 1.0))
    hessian = reference.loss_hessian(*model, shares)
    by_coef, by_intercept = reference.logistic_gradient(*model, y, shares, C=np.inf)
    for each in (point, objective.evaluate(theta)):
        close(each.loss, reference.logistic_objective(*model, y, shares, C=np.inf))
        close(each.gradient, np.column_stack([by_intercept, by_coef]))
    close(loss_hessian(point), hessian)
    if n_logits > 1:
        blocks = np.einsum("kikj->kij", hessian.reshape(n_logits, size, n_logits, size))
        close(objective.evaluate(theta, Curvature(PER_CLASS, 0.0, 1.0)).matrices, blocks)
        close(objective.evaluate(theta, Curvature(POOLED, 0.0, 1.0)).matrices[0], blocks.sum(axis=0))
    return objective


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sweep", list(SWEEPS))
def test_loss_gradient_and_hessian(sweep, dtype):
    layouts = list(datasets.LAYOUTS.values())
    for seed, shape in enumerate(SWEEPS[sweep]):
        X, y = datasets.correlated(*shape, seed, dtype)
        for layout in layouts[:1] if sweep == "large" else layouts:
            assert_pass(dtype, layout(X), X, y, seed)


@pytest.mark.parametrize("sweep", list(SWEEPS))
def test_loss_gradient_and_hessian_of_sparse_rows(sweep, dtype):
    for seed, shape in enumerate(SWEEPS[sweep]):
        X, y = datasets.correlated(*shape, seed, dtype)
        X *= np.random.default_rng(seed).permutation(X.size).reshape(X.shape) < X.size // 5
        assert isinstance(assert_pass(np.float64, sparse.csr_array(X), X, y, seed).layout.segment, Csr)


def test_exp_and_log1p_are_accurate_over_their_whole_range(dtype):
    """Tails are judged by their relative error, given the score that the model itself computed."""
    model = build(EXACT, fit_intercept=False).fit([[-1.0], [1.0]], [0, 1])
    reach = -np.log(4 * np.finfo(dtype).tiny)
    scores = np.concatenate([np.linspace(0, reach, 50_001), np.geomspace(1e-20, 1, 1000)])
    X = (np.concatenate([scores, -scores])[:, None] / model.coef_).astype(dtype)
    margins = model.decision_function(X).astype(float)[:, None] * [-1, 1]
    tolerance = 4 * np.finfo(dtype).eps
    assert_allclose(model.predict_proba(X), expit(margins), rtol=tolerance, atol=0)
    assert_allclose(model.predict_log_proba(X), log_expit(margins), rtol=tolerance, atol=0)
