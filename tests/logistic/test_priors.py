"""A logistic model's training shares and means, and the priors that replace those shares."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model

import fastclf
from fastclf import LogisticRegression, MiniBatchLogisticRegression
from fastclf.logistic import statistics


def drawn(n_rows, n_classes, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 9))
    y = (X[:, :n_classes] + random.gumbel(size=(n_rows, n_classes)) + np.arange(n_classes) / 2).argmax(axis=1)
    return X + np.arange(9), y, random.uniform(0, 2, n_rows)


def assert_describes(model, X, y, weights, factors=1.0, tolerance=1e-12):
    counts = np.bincount(y, weights) * factors
    np.testing.assert_allclose(model._state.shares, counts / counts.sum(), rtol=tolerance)
    np.testing.assert_allclose(
        model._state.means, np.average(X.astype(float), axis=0, weights=weights), atol=tolerance
    )


@pytest.mark.parametrize(
    ("model", "n_classes", "form", "n_own_passes"),
    [
        (LogisticRegression(), 2, np.float32, 0),
        (LogisticRegression(), 3, np.asfortranarray, 0),
        (LogisticRegression(fit_intercept=False), 2, np.float64, 0),
        (LogisticRegression(), 2, sparse.csr_array, 0),
        (MiniBatchLogisticRegression(random_state=0), 2, np.float32, 0),
        (MiniBatchLogisticRegression(random_state=0, max_iter=1, tol=0), 2, np.float32, 1),
    ],
)
@pytest.mark.filterwarnings("ignore:The fit used all")
def test_shares_and_means_are_of_all_rows_where_a_sample_starts_the_fit(
    model, n_classes, form, n_own_passes, monkeypatch
):
    X, y, weights = drawn(300_001, n_classes)
    X = np.float32(X * (np.random.default_rng(1).random(X.shape) < 0.1) if form is sparse.csr_array else X)
    sizes, measure = [], statistics._of_batch
    monkeypatch.setattr(
        statistics, "_of_batch", lambda *given: sizes.append(given[-1].rows.n_rows) or measure(*given)
    )
    assert_describes(model.fit(form(X), y, weights), X, y, weights, tolerance=1e-6)
    assert sizes.count(len(X)) == n_own_passes


@pytest.mark.parametrize("kind", [LogisticRegression, MiniBatchLogisticRegression])
@pytest.mark.parametrize("C", [1, np.inf])
def test_shares_include_class_weights_and_means_do_not(kind, C):
    X, y, weights = drawn(500, 3)
    assert_describes(kind(C=C, class_weight={0: 5}).fit(X, y, weights), X, y, weights, [5, 1, 1])


def test_partial_fit_describes_all_rows_so_far():
    X, y, weights = drawn(900, 3)
    model = MiniBatchLogisticRegression(class_weight={0: 5}, random_state=0).fit(
        X[:300], y[:300], weights[:300]
    )
    for rows in slice(300, 400), slice(400, None):
        model.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    assert_describes(model, X, y, weights, [5, 1, 1])


@pytest.mark.parametrize("priors", [[9, 1], [0, 1], [1, 0], [0.2, 0.5, 0.3], [0.5, 0, 0.5]])
def test_priors_reweigh_the_probabilities_however_often_they_are_given(priors, tmp_path):
    X, y, _ = drawn(400, len(priors))
    model = LogisticRegression().fit(X, y)
    before = model.predict_proba(X)
    ratios = np.divide(priors, sum(priors)) / (np.bincount(y) / len(y))
    expected = before * ratios / (before @ ratios)[:, None]
    once = model.with_priors(dict(enumerate(priors)))
    once.save(tmp_path / "model")
    for other in once, model.with_priors(priors[::-1]).with_priors(priors), fastclf.load(tmp_path / "model"):
        np.testing.assert_allclose(other.predict_proba(X), expected, atol=1e-12)
        np.testing.assert_allclose(other.predict_proba(X[:1]), expected[:1], atol=1e-12)
        np.testing.assert_array_equal(other.with_priors(None).predict_proba(X), before)
    with np.errstate(divide="ignore"):
        moved = np.diff(np.log(ratios)) if len(priors) == 2 else np.log(ratios)
    np.testing.assert_allclose(once.intercept_, model.intercept_ + moved)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_a_fit_forgets_priors_and_what_would_build_on_them_refuses():
    X, y, _ = drawn(400, 2)
    model = LogisticRegression(C=np.inf, warm_start=True).fit(X, y)
    np.testing.assert_allclose(model.with_priors([0, 1]).fit(X, y).intercept_, model.intercept_)
    for priors in np.bincount(y) + np.array([0, 1]), [0, 1]:
        with pytest.raises(ValueError, match="summary needs the intercepts as they were fitted"):
            model.with_priors(priors).summary(X, y)
    with pytest.raises(ValueError, match="partial_fit needs the intercepts as they were fitted"):
        MiniBatchLogisticRegression().partial_fit(X, y).with_priors([1, 1]).partial_fit(X, y)


def test_a_converted_model_has_no_shares_to_replace():
    X, y, _ = drawn(100, 2)
    with pytest.raises(ValueError, match=r"lacks the classes' training shares.*converted"):
        fastclf.from_sklearn(linear_model.LogisticRegression().fit(X, y)).with_priors([1, 1])
