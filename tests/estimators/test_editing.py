"""An assignment to a model takes effect, and an edit in place takes effect or raises."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import validate_data

import fastclf
from tests import datasets, reference
from tests.lineup import EXACT, LDA, LINEAR, LOGISTIC, MINIBATCH, NAIVE_BAYES, STREAMING, build

X, y = datasets.correlated(150, 4, 3)
TABLE = pd.DataFrame(X, columns=list("abcd"))
COEF, INTERCEPT = np.random.default_rng(0).normal(size=(3, 4)), np.array([0.5, -1.0, 2.0])
each_linear = pytest.mark.parametrize("name", [*LINEAR, "LogisticRegressionCV"])


def assert_scores_by(model, coef, intercept, X=X):
    expected = np.exp(reference.logistic_log_proba(coef, intercept, X))
    assert_allclose(model.predict_proba(X), expected, atol=1e-12)
    assert_allclose(model.predict_proba(X[:1]), expected[:1], atol=1e-12)
    assert_allclose(np.exp(model.predict_log_proba(X.astype(np.float32))), expected, atol=1e-4)
    assert_array_equal(model.predict(X), np.asarray(model.classes_)[expected.argmax(axis=1)])


@each_linear
@pytest.mark.parametrize("labels", [y, y == 1], ids=["three", "two"])
def test_assigning_to_a_fitted_model(name, labels, tmp_path):
    model = build(name).fit(X, labels)
    original, before = copy.copy(model), model.predict_proba(X)
    coef, intercept = COEF[: len(model.coef_)], INTERCEPT[: len(model.coef_)]
    model.coef_ = coef
    assert_scores_by(model, coef, original.intercept_)
    model.intercept_ = intercept.tolist()
    model.save(tmp_path / "model.npz")
    for each in model, pickle.loads(pickle.dumps(model)), fastclf.load(tmp_path / "model.npz"):
        assert_scores_by(each, coef, intercept)
        assert_allclose(each.intercept_, intercept)
    assert_array_equal(original.predict_proba(X), before)
    assert_array_equal(model.fit(X, labels).predict_proba(X), before)


@each_linear
def test_assigning_to_a_new_model(name):
    model = build(name)
    model.classes_ = np.array(["x", "y", "z"])
    with pytest.raises(NotFittedError, match="not fitted"):
        model.predict(X)
    model.coef_ = COEF
    with pytest.raises(NotFittedError, match="no intercept_"):
        model.predict(X)
    model.intercept_ = INTERCEPT
    assert_scores_by(model, COEF, INTERCEPT)
    assert model.n_features_in_ == 4
    assert not any(hasattr(model, each) for each in ("means_", "priors_", "scalings_", "C_"))


@each_linear
def test_dropping_columns_and_putting_them_back(name):
    """As celltypist does with the genes that a sample lacks."""
    model, kept = build(name).fit(X, y), [0, 2]
    coef, intercept = model.coef_, model.intercept_
    model.n_features_in_ = 2
    with pytest.raises(ValueError, match=r"2 features|say 2"):
        model.predict(X[:, kept])
    model.coef_ = model.coef_[:, kept]
    assert_scores_by(model, coef[:, kept], intercept, X[:, kept])
    model.n_features_in_, model.coef_ = 4, coef
    assert_scores_by(model, coef, intercept)


@each_linear
def test_an_edit_in_place_raises_or_takes_effect(name):
    model = build(name).fit(X, y)
    for array in model.coef_, model.intercept_, model.classes_:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)
    model.coef_ = own = COEF.copy()
    assert_scores_by(model, COEF, model.intercept_)
    own[0] = 0
    model.coef_ *= 2
    assert_scores_by(model, COEF * [[0], [2], [2]], model.intercept_)


@pytest.mark.parametrize("name", [LDA, EXACT])
def test_an_intercept_is_as_assigned_whatever_the_priors(name):
    model = build(name).fit(X, y).with_priors([1, 2, 7])
    moved = model.intercept_
    model.coef_ = COEF
    assert_scores_by(model, COEF, moved)
    model.intercept_ = INTERCEPT
    assert_scores_by(model, COEF, INTERCEPT)
    assert_scores_by(model.with_priors([1, 1, 1]), COEF, INTERCEPT - np.log([1, 2, 7]))
    model = build(name).fit(X, y, y != 1)
    model.coef_ = COEF
    assert_scores_by(model, COEF, model.intercept_)


def test_renaming_classes_and_columns(name):
    model, labels = build(name).fit(X, y), np.array(["z", "x", "y"])
    predicted, accuracy = model.predict(X), model.score(X, y)
    model.classes_, model.feature_names_in_ = labels, list("abcd")
    assert_array_equal(model.predict(TABLE[list("dcba")]), labels[predicted])
    assert model.score(X, labels[y]) == accuracy
    if name in STREAMING:
        with pytest.raises(ValueError, match="sorted order"):
            model.partial_fit(X, labels[y])
    del model.feature_names_in_
    assert not hasattr(model, "feature_names_in_")
    assert_array_equal(model.predict(TABLE.set_axis(list("dcba"), axis=1)), labels[predicted])


def test_a_subclass_that_calls_validate_data(name):
    class Validating(getattr(fastclf, name)):
        def fit(self, X, y):
            return super().fit(*validate_data(self, X, y))

    model = Validating(**build(name).get_params() | ({"warm_start": True} if name == EXACT else {}))
    for rows in TABLE, X[:, :2]:
        assert_allclose(model.fit(rows, y).predict_proba(rows), build(name).fit(rows, y).predict_proba(rows))
    model = build(name).fit(TABLE, y)
    validate_data(model, X)
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("coef_", COEF[:2], r"shape \(2, 4\)"),
        ("coef_", COEF * np.nan, "NaN"),
        ("coef_", COEF * 1j, "real numbers"),
        ("intercept_", [1, 2], "one for each"),
        ("intercept_", [np.inf, 0, 0], "infinity"),
        ("classes_", [1, 1, 2], "different labels"),
        ("classes_", [1, 2], "agree"),
        ("feature_names_in_", ["a"], "4 different texts"),
        ("n_features_in_", 2.5, "whole number"),
    ],
)
@pytest.mark.parametrize("name", [LDA, EXACT])
def test_a_bad_assignment_is_an_error_at_the_next_use(name, attribute, value, message):
    model = build(name).fit(X, y)
    setattr(model, attribute, value)
    with pytest.raises(ValueError, match=message):
        model.predict(X)


def test_what_is_derived_from_moments_cannot_be_assigned():
    with pytest.raises(AttributeError, match="theta_ is read-only"):
        build(NAIVE_BAYES).fit(X, y).theta_ = COEF


def test_an_edited_lda_does_not_fall_back_on_its_covariance():
    model, holed = build(LDA, missing="marginalize").fit(X, y), np.where(np.eye(1, 4), np.nan, X[:1])
    projected, model.coef_ = model.transform(X), COEF
    assert_array_equal(model.transform(X), projected)
    for call, message in [
        (lambda: model.predict(holed), "NaN"),
        (lambda: model.score_samples(X), "density"),
        (lambda: model.partial_fit(X, y), "assigned coefficients"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("name", [LDA, EXACT])
def test_coefficients_of_levels(name):
    table = pd.DataFrame({"x": X[:, 0], "city": np.array(list("pqr"))[np.arange(len(X)) % 3]})
    model = build(name).fit(table, y)
    model.coef_ = COEF
    expected = reference.logistic_log_proba(COEF, model.intercept_, pd.get_dummies(table).to_numpy(float))
    assert_allclose(model.predict_log_proba(table), expected, atol=1e-12)


@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_fit_goes_on_from_assigned_coefficients(is_fitted):
    exact = build(EXACT, warm_start=True)
    ascent = build(MINIBATCH, learning_rate=1e-12)
    for model in exact, ascent:
        if is_fitted:
            model.set_params(tol=1e9).fit(TABLE, y)
        model.coef_, model.intercept_ = COEF / 100, INTERCEPT
    with pytest.warns(ConvergenceWarning):
        exact.set_params(max_iter=0).fit(TABLE, y)
    ascent.classes_ = np.arange(3)
    for model in exact, ascent.partial_fit(TABLE, y):
        expected = reference.logistic_log_proba(COEF / 100, INTERCEPT, X)
        assert_allclose(model.predict_log_proba(X), expected, atol=1e-8)


@pytest.mark.parametrize("name", LOGISTIC)
def test_sparsify_and_densify(name):
    model = build(name).fit(X, y)
    coef = model.coef_
    assert issparse(model.sparsify().coef_)
    assert_scores_by(model, coef, model.intercept_)
    assert_array_equal(model.densify().coef_, coef)


def test_saving_a_model_that_was_never_fitted(tmp_path):
    search, lda = fastclf.LogisticRegressionCV(), build(LDA)
    for model in search, lda:
        model.coef_, model.intercept_, model.classes_ = np.ones((1, 4)), np.ones(1), np.arange(2)
    search.save(tmp_path / "model.npz")
    assert_array_equal(fastclf.load(tmp_path / "model.npz").predict_proba(X), search.predict_proba(X))
    with pytest.raises(ValueError, match="assign them to a LogisticRegression"):
        lda.save(tmp_path / "model.npz")
