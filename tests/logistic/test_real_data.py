"""Optima and published figures on public data, with raw columns and default settings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests import datasets, reference
from tests.datasets import HEART_COLUMNS, LOGISTIC_OPTIMA
from tests.lineup import EXACT, MINIBATCH, build


def gap(model, data):
    X, y, _, _ = datasets.load(data)
    return reference.logistic_objective(model.coef_, model.intercept_, X, y) / LOGISTIC_OPTIMA[data] - 1


@pytest.mark.parametrize("data", list(LOGISTIC_OPTIMA))
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_exact_fit_reaches_the_optimum(data, dtype):
    X, y, _, _ = datasets.load(data)
    model = build(EXACT).fit(X.astype(dtype), y)
    assert model.converged_
    assert -1e-8 < gap(model, data) <= 1e-6


@pytest.mark.parametrize("data", list(LOGISTIC_OPTIMA))
def test_minibatch_ascent_gets_near_the_optimum(data, recwarn):
    X, y, _, _ = datasets.load(data)
    model = build(MINIBATCH).fit(X, y)
    assert -1e-8 < gap(model, data) <= (0.1 if data == "shuttle" else 1e-2)
    assert model.converged_ == (not recwarn.list)


def test_the_heart_disease_table():
    X, y, _, _ = datasets.load("esl_saheart", HEART_COLUMNS)
    summary = build(EXACT, C=np.inf).fit(X, y).summary(X, y)
    coef = [-4.1295997, 0.0057607, 0.0795256, 0.1847793, 0.9391855, -0.0345434, 0.0006065, 0.0425412]
    std_err = [0.96416, 0.00563, 0.02622, 0.05741, 0.22487, 0.02911, 0.00446, 0.01017]
    assert_allclose(summary.coef, coef, rtol=0, atol=1e-6)
    assert_allclose(summary.std_err, std_err, rtol=0, atol=1e-4)
    assert_allclose([summary.deviance, summary.null_deviance], [483.17, 596.11], rtol=0, atol=0.005)
    assert summary.aic == pytest.approx(483.17 + 2 * 8, abs=0.005)


def test_pokemon_with_its_redundant_total(dtype):
    X, y, X_test, y_test = datasets.load("pokemon_water_normal")
    model = build(EXACT, C=np.inf).fit(X.astype(dtype), y)
    assert model.converged_
    assert (model.predict(X_test.astype(dtype)) == y_test).sum() == 55


@pytest.mark.parametrize(
    ("data", "error", "within"), [("esl_vowel", 0.512987, 1e-6), ("esl_spam", 0.076, 5e-4)]
)
def test_unpenalised_test_errors(data, error, within):
    X, y, X_test, y_test = datasets.load(data)
    assert 1 - build(EXACT, C=np.inf).fit(X, y).score(X_test, y_test) == pytest.approx(error, abs=within)
