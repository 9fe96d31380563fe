"""`summary`: standard errors, tests and deviances, and when it refuses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from tests import datasets, reference
from tests.lineup import EXACT, build


def summary_of(X, y, weights=None, **params):
    return build(EXACT, C=np.inf, **params).fit(X, y, weights).summary(X, y, weights)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_every_statistic(classes, form, dtype):
    X, y = datasets.correlated(3000, 5, classes)
    X = (X * [1e-3, 1, 1, 10, 1e3] * (np.random.default_rng(0).random(X.shape) < 0.2)).astype(dtype)
    weights = datasets.weights(len(y))
    summary = summary_of(form(X), y, weights)

    optimum = reference.logistic_optimum(X, y, weights, C=np.inf)
    lines = np.column_stack(optimum[::-1])
    coef = lines[0] if classes == 2 else lines[1:] - lines[0]
    std_err = reference.standard_errors(*optimum, X, weights).reshape(coef.shape)
    assert_allclose(summary.coef, coef, rtol=1e-6, strict=True)
    assert_allclose(summary.std_err, std_err, rtol=1e-6, strict=True)
    assert_allclose(summary.z, coef / std_err, rtol=1e-6)
    assert_allclose(summary.p_value, stats.chi2.sf((coef / std_err) ** 2, 1), rtol=1e-3)
    assert_allclose(summary.conf_int, np.stack(stats.norm.interval(0.95, coef, std_err), axis=-1), rtol=1e-4)

    counts = np.bincount(y, weights)
    deviance = 2 * reference.logistic_objective(*optimum, X, y, weights, C=np.inf)
    assert summary.deviance == pytest.approx(deviance)
    assert summary.null_deviance == pytest.approx(-2 * counts @ np.log(counts / counts.sum()))
    assert summary.aic == pytest.approx(deviance + 2 * coef.size)


def test_a_two_by_two_table_has_woolfs_standard_error():
    counts = np.array([30, 10, 20, 45])
    summary = summary_of([[0], [0], [1], [1]], [0, 1, 0, 1], counts)
    assert summary.coef[1] == pytest.approx(np.log(30 * 45 / (10 * 20)))
    assert summary.std_err[1] == pytest.approx(np.sqrt((1 / counts).sum()))


def test_with_no_intercept():
    X, y = datasets.plain()
    summary = summary_of(X, y, fit_intercept=False)
    optimum = reference.logistic_optimum(X, y, C=np.inf, fit_intercept=False)
    hessian = reference.loss_hessian(*optimum, X, np.ones(len(y)))[1:, 1:]
    assert_allclose(summary.std_err[1:], np.sqrt(np.diag(np.linalg.inv(hessian))))
    assert summary.aic == pytest.approx(summary.deviance + 2 * 3)


def test_the_table_names_columns_and_classes():
    X, y = datasets.plain(classes=3)
    summary = summary_of(
        pd.DataFrame(X, columns=["age", "dose", "weight"]), np.array(["ill", "mild", "well"])[y]
    )
    text = str(summary)
    assert "'mild' against 'ill'" in text
    assert "'well' against 'ill'" in text
    doses = [
        [float(cell) for cell in line.split()[1:3]] for line in text.splitlines() if line.startswith("dose")
    ]
    assert_allclose(doses, np.column_stack([summary.coef[:, 2], summary.std_err[:, 2]]), rtol=1e-4)


def test_columns_that_cannot_be_told_apart_are_marked():
    X, y = datasets.plain()
    plain, summary = summary_of(X, y), summary_of(np.column_stack([X, 2 * X[:, 0]]), y)
    assert_array_equal(summary.identified, [True, False, True, True, False])
    assert_array_equal(np.isnan(summary.p_value), ~summary.identified)
    assert_allclose(summary.std_err[summary.identified], plain.std_err[[0, 2, 3]])
    assert summary.aic == pytest.approx(plain.aic)
    assert str(summary).count("not identified") == 2


def test_a_penalised_fit_is_refused():
    X, y = datasets.plain()
    with pytest.raises(ValueError, match=r"penalty biases.*C=numpy.inf"):
        build(EXACT).fit(X, y).summary(X, y)


def test_other_rows_than_the_fits_are_refused():
    X, y = datasets.plain()
    with pytest.raises(ValueError, match="rows and weights that fit was given"):
        build(EXACT, C=np.inf).fit(X, y).summary(X[:100], y[:100])


@pytest.mark.parametrize("n_marked", [10, 150], ids=["some rows", "a whole class"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_separable_rows_get_no_standard_errors(n_marked):
    X, y = datasets.plain()
    X = np.column_stack([X, np.isin(np.arange(len(y)), np.flatnonzero(y)[:n_marked])])
    with pytest.raises(ValueError, match="optimum"):
        summary_of(X, y)
