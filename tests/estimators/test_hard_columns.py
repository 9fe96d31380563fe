"""Ordinary columns that break naive arithmetic: offsets, units, constants, redundancy and float32."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from tests import datasets, reference
from tests.lineup import (
    CV,
    LDA,
    LINEAR,
    LOGISTIC,
    QDA,
    assert_distributions,
    assert_right_fit,
    assert_same_probabilities,
    build,
)

X, y = datasets.plain()


def fitted_probabilities(name, X, y, **params):
    return build(name, **params).fit(X, y).predict_proba(X)


def test_many_float32_rows_far_from_the_origin(name):
    X, y = datasets.plain(400_000)
    X = (X + 1000).astype(np.float32)
    assert_right_fit(build(name).fit(X, y), X, y, atol=1e-4)


@pytest.mark.parametrize(("offset", "spread"), [(1e4, 1), (1e8, 1), (1.7e9, 1e6)], ids=["1e4", "1e8", "time"])
def test_an_offset_changes_only_the_intercept(name, offset, spread):
    far = X * [spread, 1, 1] + [offset, 0, 0]
    near = far - [offset, 0, 0]
    model, expected = build(name).fit(far, y), build(name).fit(near, y)
    assert_same_probabilities(name, model.predict_proba(far), expected.predict_proba(near))
    assert_right_fit(model, far, y, atol=1e-6)


@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_units_do_not_matter(name, factor):
    params = {"C": np.inf} if name in LOGISTIC else {}
    rescaled = fitted_probabilities(name, X * [factor, 1, 1], y, **params)
    assert_same_probabilities(name, rescaled, fitted_probabilities(name, X, y, **params))


@pytest.mark.parametrize("when_scoring", [0.1, 0.2, -1e3])
def test_a_column_that_was_constant_has_no_effect(name, when_scoring, dtype):
    rows = np.concatenate([np.flatnonzero(y == 0)[:50], np.flatnonzero(y == 1)])
    clean, labels = X[rows].astype(dtype), y[rows]
    model = build(name).fit(np.insert(clean, 1, 0.1, axis=1), labels)
    actual = model.predict_proba(np.insert(clean, 1, when_scoring, axis=1))
    assert_distributions(actual)
    atol = 1e-4 if dtype is np.float32 else 1e-6
    assert_same_probabilities(name, actual, fitted_probabilities(name, clean, labels), atol)
    if name in LINEAR:
        assert model.coef_[0, 1] == pytest.approx(0, abs=1e-9)


def test_all_columns_constant_gives_the_priors(name, dtype):
    constant, labels = np.tile(np.array([0.1, 0, -3e4], dtype), (250, 1)), np.arange(250) % 5 == 0
    assert_same_probabilities(name, fitted_probabilities(name, constant, labels), [[0.8, 0.2]] * 250)


@pytest.mark.parametrize("name", [LDA, QDA])
@pytest.mark.parametrize("rows", [300, 40_000])
@pytest.mark.parametrize("kind", ["duplicate", "sum", "sum far from the origin", "one-hot"])
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_redundant_column_gives_the_fit_without_it(name, rows, kind, dtype):
    X, y = datasets.plain(rows)
    if kind == "one-hot":
        X = np.column_stack([X, np.eye(3)[np.arange(rows) % 3]])
    else:
        X += 100 * ("far" in kind)
        X = np.column_stack([X, X[:, 0] if kind == "duplicate" else X.sum(axis=1)])
    X = X.astype(dtype)
    assert_right_fit(build(name).fit(X, y), X[:, :-1], y, given=X, atol=1e-4 if dtype is np.float32 else 1e-9)


@pytest.mark.parametrize("name", LOGISTIC)
def test_collinear_columns_without_a_penalty(name):
    redundant = fitted_probabilities(name, np.column_stack([X, X.sum(axis=1)]), y, C=np.inf)
    assert_same_probabilities(name, redundant, fitted_probabilities(name, X, y, C=np.inf))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_column_equal_to_the_label_predicts_it(name, dtype):
    leaky = np.column_stack([X, y]).astype(dtype)
    assert build(name).fit(leaky, y).score(leaky, y) == 1


@pytest.mark.parametrize("rows", [300, 40_000])
@pytest.mark.parametrize("kind", ["marks a class", "nearly a duplicate"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_float32_gives_the_probabilities_of_float64(name, rows, kind):
    X, y = datasets.plain(rows, 4, classes=3)
    X[:, 3] = y == 2 if kind == "marks a class" else X[:, 0] + 1e-3 * X[:, 3]
    single = X.astype(np.float32)
    double = single.astype(float)
    model = build(name).fit(single, y)
    if name in LOGISTIC:
        assert_right_fit(model, single, y, atol=1e-4)
    else:
        assert_allclose(model.predict_proba(single), fitted_probabilities(name, double, y), rtol=0, atol=1e-4)


@pytest.mark.parametrize("data", ["breast cancer", "esl_spam"])
@pytest.mark.filterwarnings("error::UserWarning")
def test_full_rank_data_of_mixed_scales_gets_the_plain_fit(name, data, dtype):
    X, y = load_breast_cancer(return_X_y=True) if data == "breast cancer" else datasets.load(data)[:2]
    X = X.astype(dtype)
    model = build(name).fit(X, y)
    assert_right_fit(model, X, y, atol=1e-4 if dtype is np.float32 else 1e-8)
    if name == QDA:
        assert model.pooling_ == 0


@pytest.mark.parametrize("name", LOGISTIC)
@pytest.mark.parametrize("classes", [2, 3])
def test_separable_classes_have_no_unpenalised_optimum(name, classes):
    X, y = datasets.plain(classes=classes)
    X[:, 0] += 10 * y
    with pytest.warns(ConvergenceWarning, match=r"separa|finite"):
        model = build(name, C=np.inf).fit(X, y)
    assert not model.converged_
    assert np.isfinite(model.coef_).all()
    assert (reference.logistic_log_proba(model.coef_, model.intercept_, X).argmax(axis=1) == y).all()


@pytest.mark.parametrize("name", [LDA, QDA, CV])
def test_too_many_columns_for_a_full_covariance(name):
    with pytest.raises(ValueError, match=r"\d ?[GT]i?B") as refusal:
        build(name).fit(*datasets.plain(20, 200_000))
    refusal.match(r"GaussianNB|LogisticRegression")
