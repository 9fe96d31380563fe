"""What the two logistic estimators share: weights, progress and sparse rows."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests import datasets, reference
from tests.lineup import LOGISTIC, PROMISED_GAP, assert_right_fit, build

pytestmark = pytest.mark.parametrize("name", LOGISTIC)
class_counts = pytest.mark.parametrize("classes", [2, 3])


@class_counts
def test_an_integer_weight_repeats_its_row(name, classes):
    X, y = datasets.correlated(classes=classes)
    repeats = np.random.default_rng(0).integers(3, size=len(y)) * (1 + 3 * (X[:, 0] * y > 0))
    assert_right_fit(build(name, C=0.01).fit(X, y, repeats), X.repeat(repeats, axis=0), y.repeat(repeats))


@class_counts
@pytest.mark.parametrize("class_weight", ["balanced", {"b": 7.0}], ids=str)
def test_class_weights_multiply_sample_weights(name, classes, class_weight):
    X, y = datasets.correlated(classes=classes)
    weights = datasets.weights(len(y)) * (1 + 4 * y)
    balancing = weights.sum() / (classes * np.bincount(y, weights))
    factors = balancing if class_weight == "balanced" else np.array([1, 7, 1])
    model = build(name, C=0.01, class_weight=class_weight).fit(X, np.array(list("abc"))[y], weights)
    assert_right_fit(model, X, y, weights * factors[y])


@pytest.mark.parametrize("class_weight", [{"yes": 2}, {0: -1}, {0: np.nan}], ids=str)
def test_bad_class_weights_are_refused(name, class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        build(name, class_weight=class_weight).fit(*datasets.plain())


@class_counts
def test_no_intercept(name, classes):
    X, y = datasets.correlated(classes=classes)
    X += 5
    model = build(name, fit_intercept=False).fit(X, y)
    assert not model.intercept_.any()
    assert (
        reference.logistic_gap(model.coef_, model.intercept_, X, y, fit_intercept=False) <= PROMISED_GAP[name]
    )


def test_the_coefficients_of_three_classes_sum_to_zero(name):
    model = build(name).fit(*datasets.correlated())
    assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-12)


def test_only_verbose_shows_the_objective(name, capsys):
    X, y = datasets.correlated()
    weights = datasets.weights(len(y))
    build(name).fit(X, y, weights)
    assert capsys.readouterr() == ("", "")
    model = build(name, verbose=1).fit(X, y, weights)
    output, progress = capsys.readouterr()
    shown = float(progress.splitlines()[-1].split("objective")[1].split()[0])
    assert output == ""
    assert shown == pytest.approx(reference.logistic_objective(model.coef_, model.intercept_, X, y, weights))


def thin(classes=2, density=0.1):
    X, y = datasets.correlated(500, 30, classes)
    return np.round(8 * X) * (np.random.default_rng(0).random(X.shape) < density), y


def with_indexes(matrix, index):
    matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
    return matrix


def unsorted(X):
    backwards = sparse.csr_array(X[:, ::-1])
    return sparse.csr_array((backwards.data, X.shape[1] - 1 - backwards.indices, backwards.indptr), X.shape)


def repeated(X, parts):
    """Each entry as two that sum to it."""
    whole = sparse.csr_array(X)
    return sparse.csr_array(
        (np.outer(whole.data, parts).ravel(), whole.indices.repeat(2), 2 * whole.indptr), X.shape
    )


FORMS = {
    "int32 indexes": lambda X: with_indexes(sparse.csr_array(X), np.int32),
    "int64 indexes": lambda X: with_indexes(sparse.csr_array(X), np.int64),
    "unsorted": unsorted,
    "repeated": lambda X: repeated(X, [0.25, 0.75]),
    "repeated and cancelling": lambda X: repeated(X, [9, -8]),
    "float32": lambda X: sparse.csr_matrix(X, dtype=np.float32),
    "csc": sparse.csc_array,
    "coo": sparse.coo_matrix,
    "lil": sparse.lil_array,
}


@class_counts
@pytest.mark.parametrize("form", list(FORMS))
def test_every_sparse_form_gives_the_dense_fit(name, form, classes):
    for density in (0.1, 0.6):
        X, y = thin(classes, density)
        given = FORMS[form](X)
        assert_right_fit(
            build(name).fit(given, y), X, y, given=given, atol=1e-4 if form == "float32" else 1e-9
        )


@pytest.mark.parametrize("form", ["unsorted", "repeated"])
def test_a_sparse_matrix_is_left_as_it_was(name, form):
    X, y = thin()
    given, untouched = FORMS[form](X), FORMS[form](X)
    build(name).fit(given, y).predict_proba(given)
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(given, part), getattr(untouched, part))


@pytest.mark.parametrize("density", [0.1, 0.6])
@pytest.mark.parametrize(
    ("part", "value"),
    [("indices", 30), ("indices", -1), ("indices", 2**31 - 1), ("indptr", 10**8), ("indptr", -5)],
)
def test_an_index_out_of_range_is_refused(name, part, value, density):
    X, y = thin(density=density)
    model, damaged = build(name).fit(X, y), sparse.csr_array(X)
    getattr(damaged, part)[301] = value
    for call in (model.predict_proba, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="damaged sparse matrix"):
            call(damaged)


def test_nan_in_a_sparse_matrix_is_named(name):
    X, y = thin()
    model = build(name).fit(X, y)
    X[123, 7] = np.nan
    for call in (model.predict_proba, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="row 123, column 7 is NaN"):
            call(sparse.csr_array(X))


def test_memory_follows_the_entries_and_the_coefficients(name):
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 100_000), density=1e-4, format="csr", random_state=rng)
    y = X @ rng.standard_normal(X.shape[1]) + rng.logistic(size=X.shape[0]) > 0
    model = build(name).fit(X, y)
    tracemalloc.start()
    model.fit(X, y).predict_proba(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100 * 8 * (X.nnz + X.shape[1])
    # With a ridge of 1, half the squared gradient bounds how far the objective is above its optimum.
    by_coef, by_intercept = reference.logistic_gradient(model.coef_, model.intercept_, X, y)
    objective = reference.logistic_objective(model.coef_, model.intercept_, X, y)
    assert ((by_coef**2).sum() + by_intercept[0] ** 2 / 100) / 2 <= PROMISED_GAP[name] * objective
