"""The oracle is itself checked, against scikit-learn, SciPy and published figures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from sklearn.covariance import oas
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB

from tests import datasets, reference
from tests.scikit_learn import is_unbiased, logistic, with_params

X, y = datasets.correlated()
WEIGHTS = datasets.weights(len(y))


@pytest.mark.parametrize(
    ("oracle", "peer", "params"),
    [
        (reference.lda, LinearDiscriminantAnalysis(), {}),
        (reference.lda, LinearDiscriminantAnalysis(solver="lsqr"), {"shrinkage": 0.3}),
        (reference.qda, QuadraticDiscriminantAnalysis(), {"priors": [0.2, 0.3, 0.5]}),
        (reference.qda, QuadraticDiscriminantAnalysis(), {"reg_param": 0.3}),
        (reference.qda, QuadraticDiscriminantAnalysis(), {"solver": "eigen", "shrinkage": 0.3}),
        (reference.naive_bayes, GaussianNB(), {"var_smoothing": 0.0}),
    ],
)
def test_gaussian_posteriors_match_scikit_learn(oracle, peer, params):
    expected = with_params(peer, **params).fit(X, y).predict_proba(X)
    params = {name: value for name, value in params.items() if name != "solver"}
    if oracle is not reference.naive_bayes and "shrinkage" not in params:
        params["unbiased"] = is_unbiased(type(peer)())
    assert_allclose(oracle(X, y, **params).predict_proba(X), expected, atol=1e-12)


def test_weighted_moments_match_numpy():
    moments = reference.moments(X, y, WEIGHTS)
    assert_allclose(moments.class_covariances()[1], np.cov(X[y == 1].T, aweights=WEIGHTS[y == 1], ddof=0))
    assert_allclose(moments.total_covariance(), np.cov(X.T, aweights=WEIGHTS, ddof=0))


def test_oas_weight_matches_scikit_learn():
    expected = oas(X / X.std(axis=0))[1]
    assert 0 < expected < 1
    assert reference.oas_weight(np.cov(X.T), len(X)) == pytest.approx(expected)


def test_marginal_densities_match_scipy():
    model = reference.qda(X, y)
    rows = np.where(np.random.default_rng(0).random((30, 5)) < 0.3, np.nan, X[:30])
    for row, joint in zip(rows, model.predict_joint_log_proba(rows), strict=True):
        seen = ~np.isnan(row)
        density = multivariate_normal(model.means[2, seen], model.covariances[2][np.ix_(seen, seen)])
        assert joint[2] == pytest.approx(np.log(model.priors[2]) + density.logpdf(row[seen]))
    assert_allclose(model.predict_proba(np.full((1, 5), np.nan))[0], model.priors)


@pytest.mark.parametrize(
    ("oracle", "params", "errors"),
    [
        (reference.lda, {}, [0.3162879, 0.5562771]),
        (reference.qda, {}, [0.0113636, 0.5281385]),
        (reference.naive_bayes, {"unbiased": True}, [0.2765152, 0.5324675]),
    ],
)
def test_vowel_errors(oracle, params, errors):
    X, y, X_test, y_test = datasets.load("esl_vowel")
    model = oracle(X, y, **params)
    measured = [np.mean(model.predict(X) != y), np.mean(model.predict(X_test) != y_test)]
    assert_allclose(measured, errors, atol=1e-7)


@pytest.mark.parametrize(
    ("data", "error"), [("covtype_15120", 0.330), ("shuttle", 0.044), ("pendigits", 0.138)]
)
def test_qda_pools_singular_classes(data, error):
    X, y, X_test, y_test = datasets.load(data)
    kept = reference.independent_columns(X)
    predicted = reference.qda(X[:, kept], y).predict(X_test[:, kept])
    assert np.mean(predicted != y_test) == pytest.approx(error, abs=5e-4)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("labels", [y == 0, y], ids=["binary", "multinomial"])
def test_logistic_optimum_matches_scikit_learn(labels, fit_intercept):
    params = {"C": 0.1, "fit_intercept": fit_intercept}
    peer = logistic(solver="newton-cholesky", tol=1e-12, **params).fit(X, labels, WEIGHTS)
    coef, intercept = reference.logistic_optimum(X, labels, WEIGHTS, **params)
    assert_allclose(coef, peer.coef_, atol=1e-8)
    assert_allclose(intercept, peer.intercept_, atol=1e-8)
    assert reference.logistic_gap(coef / 2, intercept, X, labels, WEIGHTS, **params) > 1e-2


def test_logistic_gradient_is_the_slope_of_the_objective():
    theta = np.random.default_rng(0).standard_normal(18)

    def at(function, theta):
        return function(theta[:15].reshape(3, 5), theta[15:], sparse.csr_array(X), y, WEIGHTS, C=0.1)

    slope = approx_fprime(theta, lambda theta: at(reference.logistic_objective, theta))
    assert_allclose(np.concatenate(at(reference.logistic_gradient, theta), axis=None), slope, atol=1e-3)


@pytest.mark.parametrize("data", ["esl_spam", "shuttle"])
def test_logistic_optima_of_raw_tables(data):
    X, y, _, _ = datasets.load(data)
    optimum = reference.logistic_objective(*reference.logistic_optimum(X, y), X, y)
    assert optimum == pytest.approx(datasets.LOGISTIC_OPTIMA[data], abs=1e-6)


def test_heart_disease_table():
    X, y, _, _ = datasets.load("esl_saheart", datasets.HEART_COLUMNS)
    coef, intercept = reference.logistic_optimum(X, y, C=np.inf)
    published = [-4.1295997, 0.0057607, 0.0795256, 0.1847793, 0.9391855, -0.0345434, 0.0006065, 0.0425412]
    errors = [0.96416, 0.00563, 0.02622, 0.05741, 0.22487, 0.02911, 0.00446, 0.01017]
    assert_allclose(np.append(intercept, coef), published, rtol=0, atol=1e-6)
    assert_allclose(reference.standard_errors(coef, intercept, X)[0], errors, rtol=0, atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
def test_optimality_conditions_hold_at_the_optimum_alone(l1_ratio):
    params = {"C": 0.05, "l1_ratio": l1_ratio}
    peer = logistic(solver="saga", tol=1e-12, max_iter=10_000, random_state=0, **params).fit(X, y)
    assert (peer.coef_ == 0).any()
    assert reference.optimality_violation(peer.coef_, peer.intercept_, X, y, **params) < 1e-6
    assert reference.optimality_violation(peer.coef_ + 1e-3, peer.intercept_, X, y, **params) > 1


def test_ascent_on_single_rows_is_stochastic_gradient_descent():
    peer = SGDClassifier(
        "log_loss", alpha=1 / len(X), learning_rate="constant", eta0=0.01, shuffle=False, max_iter=2, tol=None
    ).fit(X, y == 0)
    coef, intercept = reference.minibatch_ascent(X, y == 0, learning_rate=0.01, batch_size=1, epochs=2)
    assert_allclose(coef, peer.coef_, atol=1e-10)
    assert_allclose(intercept, peer.intercept_, atol=1e-10)


def test_ascent_on_one_batch_reaches_the_optimum():
    centred = X - X.mean(axis=0)
    fit = reference.minibatch_ascent(centred, y, WEIGHTS, learning_rate=1.0, batch_size=len(X), epochs=500)
    assert reference.optimality_violation(*fit, centred, y, WEIGHTS) < 1e-6
