"""The Gaussian models reproduce published figures on public data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests import datasets, reference
from tests.lineup import LDA, NAIVE_BAYES, QDA, assert_distributions, assert_right_fit, build

# Test error with a pooling of 0.9, on the sets that have a class with a singular covariance.
POOLED_QDA_ERRORS = {
    "adult_hw2_106": 0.204,
    "covtype_15120": 0.330,
    "esl_zip": 0.096,
    "shuttle": 0.044,
    "pendigits": 0.138,
}


def test_pokemon_means_and_covariance():
    X, y, _, _ = datasets.load("pokemon_water_normal", ["Defense", "Sp. Def"])
    model = build(QDA).fit(X, y)
    assert model.classes_.tolist() == ["Normal", "Water"]
    assert_array_equal(model.moments_.counts, [61, 79])
    assert_allclose(model.means_, [[55.6, 59.8], [75.0, 71.3]], atol=0.05)
    assert_allclose(model.covariance_[1], [[874, 327], [327, 929]], atol=0.5)


@pytest.mark.parametrize(
    ("name", "priors", "right"), [(QDA, None, 45), (LDA, [0.5, 0.5], 51), (LDA, None, 54)]
)
def test_pokemon_test_rows(name, priors, right, dtype):
    X, y, X_test, y_test = datasets.load("pokemon_water_normal")
    model = build(name, priors=priors).fit(X.astype(dtype), y)
    assert (model.predict(X_test.astype(dtype)) == y_test).sum() == right


@pytest.mark.parametrize(
    ("name", "params", "errors"),
    [
        (LDA, {}, [0.3162879, 0.5562771]),
        (QDA, {}, [0.0113636, 0.5281385]),
        (NAIVE_BAYES, {"unbiased": True}, [0.2765152, 0.5324675]),
    ],
)
def test_vowel_errors(name, params, errors):
    X, y, X_test, y_test = datasets.load("esl_vowel")
    model = build(name, **params).fit(X, y)
    assert_allclose([1 - model.score(X, y), 1 - model.score(X_test, y_test)], errors, atol=1e-7)


@pytest.mark.parametrize(
    ("data", "variance"), [("sirstv", 1.0831828e-2), ("atmwtag", 2.28155932971014e-10), ("smls04", 1e-2)]
)
def test_nist_pooled_variance(data, variance):
    X, y, _, _ = datasets.load(f"nist_anova_{data}")
    assert_allclose(build(LDA, unbiased=True).fit(X, y).covariance_, [[variance]], rtol=1e-8)


@pytest.mark.parametrize(("data", "error"), POOLED_QDA_ERRORS.items())
def test_default_qda_on_sets_with_a_singular_class(data, error, dtype):
    X, y, X_test, y_test = datasets.load(data)
    with pytest.warns(UserWarning, match="pooling"):
        model = build(QDA).fit(X.astype(dtype), y)
    assert_distributions(model.predict_proba(X_test.astype(dtype)))
    assert np.mean(model.predict(X_test.astype(dtype)) != y_test) <= error + 0.001


@pytest.mark.parametrize("data", [data for data in datasets.DENSE if data not in POOLED_QDA_ERRORS])
@pytest.mark.filterwarnings("error::UserWarning")
def test_default_qda_on_the_other_sets_is_maximum_likelihood(data):
    X, y, _, _ = datasets.load(data)
    model = build(QDA).fit(X, y)
    assert model.pooling_ == 0
    assert_right_fit(model, X[:, reference.independent_columns(X)], y, given=X, atol=1e-8)
