"""The estimators under test, by name, and what it means for each to have the right fit."""

import inspect

import numpy as np
from numpy.testing import assert_allclose

import fastclf
from tests import reference

LDA = "LinearDiscriminantAnalysis"
QDA = "QuadraticDiscriminantAnalysis"
NAIVE_BAYES = "GaussianNB"
CV = "DiscriminantAnalysisCV"
EXACT = "LogisticRegression"
MINIBATCH = "MiniBatchLogisticRegression"

GAUSSIAN = [LDA, QDA, NAIVE_BAYES]
GENERATIVE = [*GAUSSIAN, CV]
LOGISTIC = [EXACT, MINIBATCH]
LINEAR = [LDA, *LOGISTIC]
STREAMING = [*GAUSSIAN, MINIBATCH]
ALL = [*GENERATIVE, *LOGISTIC]

ORACLES = {LDA: reference.lda, QDA: reference.qda, NAIVE_BAYES: reference.naive_bayes, CV: reference.qda}
PROMISED_GAP = {EXACT: 1e-6, MINIBATCH: 1e-2}


def build(name, **params):
    """A new estimator whose fit is repeatable."""
    seed = {"random_state": 0} if name == MINIBATCH else {}
    return getattr(fastclf, name)(**seed | params)


def gaussian_oracle(model, X, y, sample_weight=None):
    """The oracle's fit with the model's settings, or with those that its search chose."""
    name = type(model).__name__
    params = model.best_params_ if name == CV else model.get_params()
    known = inspect.signature(ORACLES[name]).parameters
    return ORACLES[name](X, y, sample_weight, **{key: params[key] for key in params if key in known})


def assert_right_fit(model, X, y, sample_weight=None, *, given=None, atol=1e-9):
    """The model is the oracle's fit of X and y, and scores `given` (by default X) as the oracle scores X."""
    name = type(model).__name__
    probabilities = model.predict_proba(X if given is None else given)
    X = np.asarray(X, dtype=float)
    if name in LOGISTIC:
        gap = reference.logistic_gap(model.coef_, model.intercept_, X, y, sample_weight, C=model.C)
        assert gap <= PROMISED_GAP[name]
        expected = np.exp(reference.logistic_log_proba(model.coef_, model.intercept_, X))
    else:
        expected = gaussian_oracle(model, X, y, sample_weight).predict_proba(X)
    assert_allclose(probabilities, expected, rtol=0, atol=atol, equal_nan=False)


def assert_same_probabilities(name, actual, expected, atol=1e-6):
    """For two fits of equivalent problems. Mini-batch ascent stops near the optimum, not at it."""
    assert_allclose(actual, expected, rtol=0, atol=0.05 if name == MINIBATCH else atol, equal_nan=False)


def assert_distributions(probabilities):
    assert (probabilities >= 0).all()
    assert_allclose(probabilities.sum(axis=1), 1, rtol=100 * np.finfo(probabilities.dtype).eps)
