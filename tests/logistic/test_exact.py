"""`LogisticRegression` reaches the optimum of its objective, and says so only when it has."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from tests import datasets, reference
from tests.lineup import EXACT, build

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
class_counts = pytest.mark.parametrize("classes", [2, 4])


def raw(classes, rows=600, columns=5):
    X, y = datasets.correlated(rows, columns, classes)
    return (X + 3) * np.geomspace(0.01, 1000, columns), y


@class_counts
@pytest.mark.parametrize("C", [1e-6, 1.0, 1e4, np.inf])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_small_fits_have_the_optimums_coefficients(classes, C, fit_intercept):
    X, y = raw(classes)
    weights = datasets.weights(len(y))
    model = build(EXACT, C=C, fit_intercept=fit_intercept).fit(X, y, weights)
    coef, intercept = reference.logistic_optimum(X, y, weights, C=C, fit_intercept=fit_intercept)
    assert model.converged_
    assert_allclose(model.coef_ * X.std(axis=0), coef * X.std(axis=0), rtol=0, atol=1e-7, strict=True)
    assert_allclose(model.intercept_, intercept, rtol=0, atol=1e-6 * fit_intercept, strict=True)


@pytest.mark.parametrize("shape", [(2, 140_000, 16), (3, 140_000, 16), (2, 60, 400), (3, 60, 200)], ids=str)
def test_tall_and_wide_fits_reach_the_gap(shape, dtype):
    X, y = raw(*shape)
    X = X.astype(dtype)
    model = build(EXACT).fit(X, y)
    assert model.converged_
    assert reference.logistic_gap(model.coef_, model.intercept_, X.astype(float), y) <= 1e-6


def test_float32_rows_are_not_copied():
    X, y = datasets.correlated(200_000, 64, 2, dtype=np.float32)
    model = build(EXACT).fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def counts_of_words(rows, columns, classes):
    rng = np.random.default_rng(0)
    X = sparse.random_array((rows, columns), density=min(0.2, 30 / columns), format="csr", random_state=rng)
    scores = X @ (3 * rng.standard_normal((columns, classes)) * (rng.random((columns, 1)) < 0.3))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


L1_PROBLEMS = {
    "dense": lambda classes: (*datasets.correlated(600, 12, classes), 0.03),
    "raw": lambda classes: (*raw(classes), 0.1),
    "dense and wide": lambda classes: (*datasets.correlated(100, 1500, classes), 0.3),
    "sparse": lambda classes: (*counts_of_words(2000, 40, classes), 0.1),
    "sparse and wide": lambda classes: (*counts_of_words(3000, 30_000, classes), 3.0),
}


def duality_gap(model, X, y, weights):
    """A bound on the gap that needs no optimum: the residuals, shrunk until feasible, are a dual point."""
    C, ratio, targets = model.C, model.l1_ratio, reference.one_hot(y)
    p = np.exp(reference.logistic_log_proba(model.coef_, model.intercept_, X))
    pull = np.abs(X.T @ ((p - targets) * weights[:, None])[:, -len(model.coef_) :])
    share = min(1, 1 / (C * pull.max())) if ratio == 1 else 1
    conjugate = 0 if ratio == 1 else (np.maximum(pull - ratio / C, 0) ** 2).sum() * C / (2 - 2 * ratio)
    q = targets + share * (p - targets)
    dual = -weights @ (q * np.log(q.clip(min=1e-300))).sum(axis=1) - conjugate
    return (
        reference.logistic_objective(model.coef_, model.intercept_, X, y, weights, C=C, l1_ratio=ratio) / dual
        - 1
    )


@class_counts
@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize("problem", list(L1_PROBLEMS))
def test_l1_fits_satisfy_the_optimality_conditions(problem, l1_ratio, classes):
    X, y, C = L1_PROBLEMS[problem](classes)
    weights, penalty = datasets.weights(len(y)), {"C": C, "l1_ratio": l1_ratio}
    model = build(EXACT, **penalty).fit(X, y, weights)
    assert model.converged_
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size
    violation = reference.optimality_violation(model.coef_, model.intercept_, X, y, weights, **penalty)
    assert violation < 1e-2 * l1_ratio / C

    tight = build(EXACT, tol=1e-13, **penalty).fit(X, y, weights)
    assert abs(duality_gap(tight, X, y, weights)) < 1e-5
    ours, best = (
        reference.logistic_objective(each.coef_, each.intercept_, X, y, weights, **penalty)
        for each in (model, tight)
    )
    assert ours / best - 1 <= 1e-6


@class_counts
def test_a_strong_l1_penalty_leaves_the_class_shares(classes):
    X, y = datasets.correlated(classes=classes)
    model = build(EXACT, C=1e-4, l1_ratio=1.0).fit(X, y)
    assert not model.coef_.any()
    assert_allclose(model.predict_proba(X[:1])[0], np.bincount(y) / len(y))


@class_counts
def test_l1_with_no_intercept(classes):
    X, y = datasets.correlated(600, 12, classes)
    settings = {"C": 0.05, "l1_ratio": 1.0, "fit_intercept": False}
    model = build(EXACT, **settings).fit(X, y)
    assert not model.intercept_.any()
    assert reference.optimality_violation(model.coef_, model.intercept_, X, y, **settings) < 1e-2 / 0.05


@class_counts
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_warm_start_is_quicker_and_ends_at_the_same_place(classes, l1_ratio):
    X, y = raw(classes)
    cold = build(EXACT, C=1.01, l1_ratio=l1_ratio).fit(X, y)
    warm = build(EXACT, l1_ratio=l1_ratio, warm_start=True).fit(X, y).set_params(C=1.01).fit(X, y)
    assert warm.n_iter_ < cold.n_iter_
    assert_allclose(warm.predict_proba(X), cold.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("change", ["columns", "classes", "units", "labels"])
def test_a_warm_start_from_another_problem_does_no_harm(change):
    X, y = raw(3)
    model = build(EXACT, warm_start=True).fit(X, y)
    X, y = {"columns": (X[:, 1:], y), "classes": (X, y % 2), "units": (X * 1e4, y), "labels": (X, 2 - y)}[
        change
    ]
    assert model.fit(X, y).converged_
    assert reference.logistic_gap(model.coef_, model.intercept_, X, y) <= 1e-6


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_running_out_of_steps_warns(l1_ratio):
    X, y = datasets.plain(classes=3)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        model = build(EXACT, max_iter=1, l1_ratio=l1_ratio).fit(X, y)
    assert not model.converged_
    assert_array_equal(model.n_iter_, [1])


@class_counts
@pytest.mark.parametrize("rows", [600, 50_000])
def test_a_few_separable_rows_leave_no_optimum(classes, rows):
    X, y = datasets.correlated(rows, 5, classes)
    is_marked = np.isin(np.arange(rows), np.flatnonzero(y == 1)[:10])
    marked = np.column_stack([X, is_marked])
    with pytest.warns(ConvergenceWarning, match="no finite optimum"):
        model = build(EXACT, C=np.inf).fit(marked, y)
    assert not model.converged_
    limit = reference.logistic_optimum(X[~is_marked], y[~is_marked], C=np.inf)
    expected = np.exp(reference.logistic_log_proba(*limit, X))
    expected[is_marked] = np.eye(classes)[1]
    assert_allclose(model.predict_proba(marked), expected, atol=1e-4)


def test_one_separable_class_among_three_leaves_no_optimum():
    X, y = datasets.plain(classes=3)
    X[y == 2] += 20
    with pytest.warns(ConvergenceWarning, match="no finite optimum"):
        model = build(EXACT, C=np.inf).fit(X, y)
    assert not model.converged_
    assert (model.predict(X) == 2).tolist() == (y == 2).tolist()


def test_a_confident_outlier_is_not_taken_for_separation():
    X, y = datasets.plain()
    X[np.argmax(y)] = 1000
    assert build(EXACT, C=np.inf).fit(X, y).converged_


@class_counts
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_a_full_one_hot_set_and_a_copy_without_a_penalty(classes, form):
    X, y = datasets.correlated(2000, 2, classes)
    X = np.column_stack([X, np.eye(20)[np.arange(2000) % 20], X[:, 0]])
    model = build(EXACT, C=np.inf).fit(form(X), y)
    expected = reference.logistic_log_proba(*reference.logistic_optimum(X[:, :-2], y, C=np.inf), X[:, :-2])
    assert model.converged_
    assert_allclose(model.predict_proba(X), np.exp(expected), atol=1e-7)


def assert_lasso_optimum(X, y, **params):
    model = build(EXACT, l1_ratio=1.0, **params).fit(X, y)
    assert model.converged_
    reached = reference.logistic_objective(model.coef_, model.intercept_, X, y, l1_ratio=1.0)
    model.set_params(tol=1e-13, warm_start=True).fit(X, y)
    # At the optimum, the loss's slope is at most 1 in size, and is minus the sign of a nonzero coefficient.
    slopes, _ = reference.logistic_gradient(model.coef_, model.intercept_, X, y, C=np.inf)
    excess = np.where(model.coef_ == 0, np.abs(slopes) - 1, np.abs(slopes + np.sign(model.coef_)))
    assert (excess / np.sqrt(np.mean(X**2, axis=0))).max() < 5e-5
    assert (
        reached / reference.logistic_objective(model.coef_, model.intercept_, X, y, l1_ratio=1.0) < 1 + 1e-6
    )


@pytest.mark.parametrize("shape", [(1000, 50, 10), (400, 80, 12)], ids=["whole at once", "whole in the end"])
def test_lasso_converges_on_columns_that_are_nearly_one(shape):
    (n, d, n_classes), random = shape, np.random.default_rng(0)
    y = np.arange(n) % n_classes
    noise, means = random.normal(size=(n, d)), 0.1 * random.normal(size=(n_classes, d))
    assert_lasso_optimum(noise + means[y] + 20 * random.normal(size=(n, 1)), y)


@pytest.mark.parametrize(("d", "n_classes"), [(60, 2), (20, 7)])
def test_lasso_converges_far_from_the_origin_with_no_intercept(d, n_classes):
    random, y = np.random.default_rng(1), np.arange(3000) % n_classes
    X = random.normal(size=(3000, d)) + 0.5 * random.normal(size=(n_classes, d))[y]
    assert_lasso_optimum(X + random.choice([0, 10, 1000], d), y, fit_intercept=False)
