"""Naive Bayes where some class has no variance in some column."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastclf import GaussianNB
from tests import datasets
from tests.lineup import assert_right_fit


def with_a_constant_class(n_rows, value=0.0):
    """Class 2 has that many rows, all with one value in column 0."""
    X, y = datasets.plain(200 + n_rows)
    y[:n_rows], X[:n_rows, 0] = 2, value
    return X, y


def own_and_pooled(X, y):
    own = np.array([X[y == k].var(axis=0) for k in range(3)])
    return own, np.bincount(y) @ own / len(y)


@pytest.mark.parametrize("value", [0.0, 0.1, 1e9])
def test_every_class_is_pooled_in_that_column_and_in_no_other(value):
    X, y = with_a_constant_class(10, value)
    expected, pooled = own_and_pooled(X, y)
    expected[:, 0] = 0.1 * expected[:, 0] + 0.9 * pooled[0]
    assert_allclose(GaussianNB(var_smoothing=0).fit(X, y).var_, expected)


@pytest.mark.parametrize("n_rows", [2, 9])
def test_a_small_class_is_pooled_alone(n_rows):
    X, y = with_a_constant_class(n_rows)
    expected, pooled = own_and_pooled(X, y)
    expected[2, 0] = 0.9 * pooled[0]
    assert_allclose(GaussianNB(var_smoothing=0).fit(X, y).var_, expected)


def test_a_class_that_is_constant_up_to_rounding_is_pooled_too():
    X, y = with_a_constant_class(20, 0.3)
    expected = GaussianNB().fit(X, y).var_
    X[:7, 0] = 0.1 + 0.2
    assert_allclose(GaussianNB().fit(X, y).var_, expected)


@pytest.mark.parametrize("n_rows", [4, 10])
@pytest.mark.parametrize("unbiased", [False, True])
def test_weights_count_as_rows(n_rows, unbiased):
    X, y = with_a_constant_class(n_rows)
    model = GaussianNB(unbiased=unbiased).fit(X, y, np.full(len(y), 3))
    assert_right_fit(model, X.repeat(3, axis=0), y.repeat(3))


@pytest.mark.parametrize("n_rows", [9, 10])
@pytest.mark.parametrize("weight", [1e-11, 0.1])
def test_the_scale_of_small_weights_does_not_matter(n_rows, weight):
    X, y = with_a_constant_class(n_rows)
    assert_right_fit(GaussianNB().fit(X, y, np.full(len(y), weight)), X, y)


def test_chunks_give_the_same_model_in_any_units():
    X, y = with_a_constant_class(30, 0.1)
    model, scaled = GaussianNB(), X * [1e6, 1, 1e-6]
    for rows in np.array_split(np.arange(len(y)), 40):
        model.partial_fit(scaled[rows], y[rows])
    assert_right_fit(model, X, y, given=scaled)


def test_only_observed_cells_count():
    X, y = with_a_constant_class(30)
    X[5:30, 0], X[:, 2] = np.nan, np.nan
    model = GaussianNB(missing="marginalize", var_smoothing=0, unbiased=True)
    is_observed = ~np.isnan(X[:, 0])
    expected = model.fit(X[is_observed, :1], y[is_observed]).var_
    assert_allclose(model.fit(X, y).var_[:, :1], expected)


def test_error_on_digits():
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), test_size=0.4, random_state=0)
    assert round(1 - GaussianNB().fit(X, y).score(X_test, y_test), 3) <= 0.110


@pytest.mark.parametrize(
    ("table", "error"),
    [
        ("esl_zip", 0.174),
        ("covtype_15120", 0.355),
        ("shuttle", 0.106),
        ("adult_hw2_106", 0.317),
        ("pendigits", 0.181),
    ],
)
def test_error_on_public_tables(table, error):
    X, y, X_test, y_test = datasets.load(table)
    assert round(1 - GaussianNB().fit(X, y).score(X_test, y_test), 3) <= error
