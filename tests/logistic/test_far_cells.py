"""Cells that hold a code for "unknown", a rare class, and a few very heavy rows."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from tests import reference
from tests.lineup import EXACT, LOGISTIC, MINIBATCH, PROMISED_GAP, build
from tests.logistic.oracle import RIGHT, Oracle
from tests.logistic.problems import Problem


def sloped(rows, classes=2, intercept=0.0):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 12)) * (random.random((rows, 12)) < [1, 1, *[0.02] * 10])
    scores = X[:, 0] + X[:, 1] + intercept + random.logistic(size=rows)
    return X, np.digitize(scores, [0, 1.5][: classes - 1])


@pytest.mark.parametrize("name", LOGISTIC)
@pytest.mark.parametrize("code", [99_999, 999_999_999, 1e12])
@pytest.mark.parametrize(
    ("rows", "classes", "form"),
    [
        (2000, 2, np.asarray),
        (2000, 3, np.asarray),
        (2000, 2, scipy.sparse.csr_array),
        (270_000, 2, np.asarray),
    ],
)
def test_one_far_cell_does_not_hide_its_column(name, code, rows, classes, form):
    X, y = sloped(rows, classes)
    X[0, 0], y[0] = code, classes - 1
    # At the optimum that row is certain, so the optimum is that of the others.
    best = build(EXACT).fit(X[1:], y[1:])
    model = build(name).fit(form(X), y)
    values = [reference.logistic_objective(each.coef_, each.intercept_, X, y) for each in (model, best)]
    assert values[0] / values[1] - 1 <= PROMISED_GAP[name]
    assert model.converged_


def coded(code, classes=2, seed=1):
    """Four in ten rows of one class have the code."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((20000, 5))
    y = (X @ random.standard_normal((5, classes)) * 0.7 + random.gumbel(size=(20000, classes))).argmax(1)
    X[(random.random(20000) < 0.4) & (y == 1), 0] = code
    return X, y


def test_a_code_that_one_class_has_does_not_stop_the_fit():
    X, y = coded(99999999)
    model = build(EXACT).fit(X, y)
    assert model.converged_
    assert reference.logistic_objective(model.coef_, model.intercept_, X, y) == pytest.approx(5917, abs=0.5)


@pytest.mark.parametrize("name", LOGISTIC)
@pytest.mark.parametrize("code", [999, -999, 1e9, -1e12])
@pytest.mark.parametrize(("classes", "seed"), [(2, 1), (2, 2), (4, 3)])
def test_codes_in_one_class_whichever_way_the_column_slopes(name, code, classes, seed):
    X, y = coded(code, classes, seed)
    model = build(name).fit(X, y)
    assert model.converged_
    gap = Oracle(Problem(X, y)).gap(model.coef_, model.intercept_, PROMISED_GAP[name])
    assert gap.verdict(PROMISED_GAP[name]) == RIGHT


def streamed(X, y, weights):
    model = build(MINIBATCH)
    for start in range(0, len(y), 1000):
        chunk = slice(start, start + 1000)
        model.partial_fit(X[chunk], y[chunk], [0, 1], weights[chunk])
    return model


def test_partial_fit_learns_a_rare_class():
    X, y = sloped(200_000, intercept=-7.5)
    model, best = streamed(X, y, np.ones(len(y))), build(EXACT).fit(X, y)
    assert_allclose(model.coef_[0, :2], best.coef_[0, :2], rtol=0.2)


def test_partial_fit_survives_a_few_very_heavy_rows():
    X, y = sloped(30_000)
    weights = np.exp(3 * np.random.default_rng(1).normal(size=len(y)))
    fits = streamed(X, y, weights), build(EXACT).fit(X, y, weights)
    values = [reference.logistic_objective(each.coef_, each.intercept_, X, y, weights) for each in fits]
    assert values[0] < 1.25 * values[1]


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize(
    ("rows", "columns", "code", "dtype"),
    [
        (100_000, 8, 9999999, "f8"),
        (5000, 30, 99999999, "f8"),
        (2000, 8, 999999999, "f8"),
        (300_000, 8, 99999, "f4"),
    ],
)
def test_a_code_in_several_columns_of_the_same_rows(rows, columns, code, dtype, l1_ratio):
    """Their coefficients must add up to nearly 0, which leaves the coded rows a level of their own."""
    random = np.random.default_rng(2)
    X = random.standard_normal((rows, columns)).astype(dtype)
    y = X @ random.standard_normal(columns) + random.logistic(size=rows) > 0
    is_coded = random.random(rows) < 0.08
    X[is_coded, :3] = code
    model = build(EXACT, l1_ratio=l1_ratio).fit(X, y)
    differences = np.column_stack([X[:, :2] - X[:, [2]], X[:, 3:], is_coded]).astype(float)
    (best,), intercept = reference.logistic_optimum(differences, y, C=np.inf)
    coef = np.array([[*best[:2], best[-1] / code - best[:2].sum(), *best[2:-1]]])
    values = [
        reference.logistic_objective(*each, X.astype(float), y, l1_ratio=l1_ratio)
        for each in [(model.coef_, model.intercept_), (coef, intercept)]
    ]
    assert model.converged_
    assert values[0] < values[1] * (1 + 1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_codes_in_several_columns_of_wide_data(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(0, 100, (60, 400)), np.arange(60) % 3
    X[:, :4][random.random((60, 4)) < 0.08] = 999999999
    weights = random.choice([1, 3.5, 40], 60)
    model = build(EXACT).fit(X, y, weights)
    assert Oracle(Problem(X, y, weights)).gap(model.coef_, model.intercept_, 1e-6).verdict(1e-6) == RIGHT
