"""One pass gives the oracle's loss, gradient and Hessian, on both sides of every tile boundary."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, log_expit

from fastclf.kernels.logistic import CROSSED, DIAGONAL, PER_CLASS, POOLED
from fastclf.logistic.passes import Request
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import plan_for
from fastclf.logistic.problem import Problem, prepared_of
from fastclf.logistic.products import Cuts, HessianProducts
from fastclf.logistic.row_space import row_products
from fastclf.logistic.statistics import statistics_of
from fastclf.rows.coded_segment import Coded
from fastclf.rows.segments import Csr
from fastclf.rows.sources import training_data
from tests import datasets, reference
from tests.kernels.test_against_reference import CLASSES, COLUMNS, ROWS
from tests.lineup import EXACT, build

SWEEPS = {
    "rows": [(rows, *rest) for rows in ROWS for rest in [(3, 2), (17, 3)] if rows > 5],
    "columns": [(131, columns, classes) for columns in COLUMNS for classes in (2, 3)],
    "classes": [(259, 5, classes) for classes in CLASSES[:-1]],
    "large": [(40_001, 1, 2), (65_537, 7, 2), (10_011, 33, 3)],
}


NO_PENALTY = Penalty(0.0, 0.0)


def prepared_in(real, X, y, weights=None, named=()):
    """Small data would be given float64 arithmetic whatever its dtype."""
    rows = training_data(X, y, weights, None, None, "the model", named)
    data = prepared_of(rows, statistics_of(rows, None), Problem(np.inf, 0.0, True, None, None))
    layout = replace(data.layout, real=real, centre=data.layout.centre.astype(real).astype(float))
    return replace(data, layout=layout, is_free=np.ones_like(data.is_free))


def assert_pass(real, given, X, y, seed, named=()):
    weights = datasets.weights(len(y), seed) if seed % 3 else np.ones(len(y))
    data = prepared_in(real, given, y, weights if seed % 3 else None, named)
    n_logits, size = data.shape
    theta, vector = np.random.default_rng(seed).standard_normal((2, *data.shape)) / np.sqrt(size)
    model, shares = (theta[:, 1:], theta[:, 0], X - data.layout.centre), weights / data.unit

    def close(actual, expected):
        tolerance = 2e-6 if real is np.float32 else 1e-13
        assert_allclose(actual / len(y), expected / len(y), tolerance, tolerance, err_msg=str(X.shape))

    def measured(kind, columns=None):
        return data.evaluate(theta, NO_PENALTY, Request(kind, columns=columns)).curvature.sums

    point = data.evaluate(theta, NO_PENALTY, Request(data.layout.whole_kind, keeps_probabilities=True))
    hessian, bare = reference.loss_hessian(*model, shares), data.evaluate(theta, NO_PENALTY)
    by_coef, by_intercept = reference.logistic_gradient(*model, y, shares, C=np.inf)
    for each in (point, bare):
        close(each.loss, reference.logistic_objective(*model, y, shares, C=np.inf))
        close(each.gradient, np.column_stack([by_intercept, by_coef]))
        close(HessianProducts(data, each, 0.0)(vector).ravel(), hessian @ vector.ravel())
    close(point.curvature.sums[0], hessian)
    p = np.exp(reference.logistic_log_proba(*model))[:, -n_logits:]
    powers = model[2], model[2] ** 2, np.abs(model[2]) ** 3
    close(measured(DIAGONAL), np.array([(shares * (p * (1 - p)).T) @ power for power in powers]))
    if n_logits > 1:
        blocks = np.einsum("kikj->kij", hessian.reshape(n_logits, size, n_logits, size))
        close(measured(PER_CLASS), blocks)
        close(measured(POOLED)[0], blocks.sum(axis=0))
    columns = np.arange(0, size - 1, 3)
    kept = (size * np.arange(n_logits)[:, None] + np.append(0, 1 + columns)).ravel()
    close(measured(data.layout.whole_kind, columns)[0], hessian[np.ix_(kept, kept)])
    if named:
        some, entries = data.on_columns(columns), np.append(0, 1 + columns)
        few = theta[:, 1 + columns], theta[:, 0], model[2][:, columns]
        point = some.evaluate(theta[:, entries], NO_PENALTY, Request(some.layout.whole_kind))
        close(point.curvature.sums[0], reference.loss_hessian(*few, shares))
    return data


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


@pytest.mark.parametrize("sweep", list(SWEEPS))
def test_loss_gradient_and_hessian_of_coded_rows(sweep, dtype):
    """Every third column holds codes, and with some seeds all do. Narrow tables may have many levels."""
    for seed, shape in enumerate(SWEEPS[sweep][: 2 if sweep == "large" else None]):
        given, y = datasets.correlated(*shape, seed, dtype)
        named = list(range(0, shape[1], 3 if seed % 4 or shape[1] > 20 else 1))
        spread = 20 if seed % 2 and shape[1] * shape[2] < 60 else 1
        given[:, named] = (given[:, named] * spread).round().clip(-spread, 2 * spread)
        X = np.hstack(
            [
                reference.one_hot(column) if at in named else column[:, None]
                for at, column in enumerate(given.T)
            ]
        )
        assert isinstance(assert_pass(np.float64, given, X, y, seed, named).layout.segment, Coded)


def test_entries_may_be_unsorted_and_repeated():
    X, y = datasets.correlated(300, 30, 3)
    X *= np.random.default_rng(0).random(X.shape) < 0.1
    tidy = sparse.csr_array(X)
    spans = [np.tile(np.arange(*ends)[::-1], 2) for ends in pairwise(tidy.indptr)]
    entries = np.concatenate(spans)
    untidy = sparse.csr_array((tidy.data[entries] / 2, tidy.indices[entries], 2 * tidy.indptr), X.shape)
    expected, actual = (
        data.centred_at(np.zeros(30)).evaluate(data.start(), NO_PENALTY, Request(CROSSED)).curvature.sums
        for data in (prepared_in(np.float64, each, y) for each in (tidy, untidy))
    )
    assert_allclose(actual, expected, atol=1e-11)


@pytest.mark.parametrize("kind", [POOLED, PER_CLASS, CROSSED])
def test_a_sampled_hessian_is_near_that_of_all_rows(kind):
    X, y = datasets.correlated(60_000, 5, 3)
    data = prepared_in(np.float64, X, y)
    plan = plan_for(data, kind)._replace(n_rows=5000)
    sampled, whole = (
        data.evaluate(data.start(), NO_PENALTY, request).curvature.sums
        for request in (plan.request(data, data.curvature_at_start()), Request(kind))
    )
    assert 1e-4 < np.linalg.norm(sampled - whole) / np.linalg.norm(whole) < 0.1


@pytest.mark.parametrize("layout", list(datasets.LAYOUTS))
@pytest.mark.parametrize("columns", [1, 37, 64])
def test_thinned_products_cost_less_and_differ_little(layout, columns, dtype):
    X, y = datasets.correlated(1500, columns, 40, dtype=dtype)
    data = prepared_in(dtype, datasets.LAYOUTS[layout](X), y, datasets.weights(len(y)))
    theta, vector = np.random.default_rng(0).standard_normal((2, *data.shape))
    point = data.evaluate(12 * theta / np.sqrt(data.spread.mean() * columns), NO_PENALTY)
    whole, thinned = (HessianProducts(data, point, 0.0, cuts) for cuts in (Cuts(), Cuts(np.inf, 1e-4)))
    expected = whole(vector)
    assert np.linalg.norm(thinned(vector) - expected) < 1e-2 * np.linalg.norm(expected)
    assert 0 < thinned.work < whole.work


@pytest.mark.parametrize("layout", list(datasets.LAYOUTS))
@pytest.mark.parametrize("shape", [(1, 5), (7, 128), (33, 129), (70, 700)], ids=str)
def test_the_products_of_rows(layout, shape, dtype):
    X, centre = np.random.default_rng(0).standard_normal(shape).astype(dtype), np.arange(shape[1]) / 100
    for scales in (1.0, np.geomspace(0.5, 20, shape[1])):
        Z = (X - centre) / scales
        assert_allclose(row_products(datasets.LAYOUTS[layout](X), centre, scales, None), Z @ Z.T, atol=1e-10)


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
