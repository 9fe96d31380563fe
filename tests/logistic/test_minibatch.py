"""Mini-batch ascent: the plain rule to the digit, and the tuned one to its gap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from tests import datasets, reference
from tests.lineup import EXACT, MINIBATCH, build

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
class_counts = pytest.mark.parametrize("classes", [2, 4])
forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])


def thin(classes, dtype=np.float64):
    X, y = datasets.correlated(601, 17, classes, dtype=dtype)
    return X * (np.random.default_rng(0).random(X.shape) < 0.2), y


def assert_parameters(model, expected):
    assert_allclose(model.coef_, expected[0], rtol=0, atol=1e-11)
    assert_allclose(model.intercept_, expected[1], rtol=0, atol=1e-11)


@class_counts
@forms
@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
def test_a_numeric_rate_is_the_plain_rule(classes, form, weighted, dtype):
    X, y = thin(classes, dtype)
    weights = datasets.weights(len(y)) if weighted else None
    for batch_size in (1, 7, 32, 65, 300, 601, 1000):
        rule = {"learning_rate": 0.05, "batch_size": batch_size, "C": 0.1}
        model = build(MINIBATCH, max_iter=3, tol=0, shuffle=False, **rule).fit(form(X), y, weights)
        assert_parameters(model, reference.minibatch_ascent(X, y, weights, epochs=3, **rule))
        assert model.n_iter_ == 3


@class_counts
@forms
def test_partial_fit_follows_the_plain_rule_with_the_weight_so_far(classes, form):
    X, y = thin(classes)
    weights, rule = datasets.weights(len(y)), {"learning_rate": 0.05, "batch_size": 32, "C": 0.1}
    model, expected, labels = build(MINIBATCH, shuffle=False, **rule), None, np.arange(classes)
    for rows in np.split(np.arange(len(y)), [1, 2, 100, 357]):
        model.partial_fit(form(X[rows]), y[rows], labels, weights[rows])
        so_far = {"classes": labels, "start": expected, "total_weight": weights[: rows[-1] + 1].sum()}
        expected = reference.minibatch_ascent(X[rows], y[rows], weights[rows], **rule, **so_far)
        assert_parameters(model, expected)
    assert model.n_iter_ == len(model.loss_curve_) == 5


@class_counts
def test_partial_fit_goes_on_from_fit(classes):
    X, y = thin(classes)
    rule = {"learning_rate": 0.05, "batch_size": 32}
    model = build(MINIBATCH, max_iter=1, shuffle=False, **rule).fit(X, y).partial_fit(X, y)
    start = reference.minibatch_ascent(X, y, **rule)
    assert_parameters(model, reference.minibatch_ascent(X, y, start=start, total_weight=2 * len(y), **rule))


@pytest.mark.parametrize(("rows", "batch_size"), [(101, 1), (1000, 64), (1031, 256), (1031, 5000)])
def test_a_shuffled_epoch_updates_on_every_row_once(rows, batch_size):
    """Each row has a column to itself, whose coefficient is then half the rate over its batch's size."""
    y, rate = np.arange(rows) % 2, 0.01
    settings = {"C": np.inf, "fit_intercept": False, "max_iter": 1, "batch_size": batch_size}
    model = build(MINIBATCH, learning_rate=rate, **settings).fit(np.eye(rows), y)
    sizes = np.sort(rate * (y - 0.5) / model.coef_[0])
    assert_allclose(
        sizes, [rows % batch_size] * (rows % batch_size) + [batch_size] * (rows - rows % batch_size)
    )


@pytest.mark.parametrize("rate", ["auto", 0.05])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("seed", [int, np.random.default_rng, np.random.RandomState])
def test_the_seed_decides_the_fit(rate, method, seed):
    X, y = datasets.correlated()
    first, same, other = (
        getattr(build(MINIBATCH, learning_rate=rate, max_iter=3, random_state=seed(number)), method)(
            X, y
        ).coef_
        for number in (1, 1, 2)
    )
    assert_array_equal(first, same)
    assert not np.array_equal(first, other)


@class_counts
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("rate", "scale"), [(0.5, 1e4), (1e6, 1), (1e300, 1)])
def test_a_diverging_fit_names_the_rate_and_changes_nothing(classes, method, rate, scale):
    X, y = datasets.correlated(classes=classes)
    model = build(MINIBATCH).fit(X, y)
    before = model.coef_.copy()
    with pytest.raises(ValueError, match="diverged") as caught:
        getattr(model.set_params(learning_rate=rate), method)(X * scale, y)
    assert f"learning_rate={rate:g}" in str(caught.value)
    assert_array_equal(model.coef_, before)


@pytest.mark.parametrize("rate", ["auto", 0.05])
def test_running_out_of_epochs_warns_and_the_curve_shows_why(rate):
    X, y = datasets.plain(classes=3)
    weights = datasets.weights(len(y))
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = build(MINIBATCH, learning_rate=rate, max_iter=2).fit(X, y, weights)
    objective = reference.logistic_objective(model.coef_, model.intercept_, X, y, weights)
    assert not model.converged_
    assert model.n_iter_ == len(model.loss_curve_) == 2
    assert model.loss_curve_[0] > model.loss_curve_[1] == pytest.approx(objective / weights.sum())


def uneven(rows, classes):
    """Column scales from 0.1 to 10,000, and means of three spreads."""
    X, y = datasets.correlated(rows, 12, classes)
    return ((X - X.mean(axis=0)) / X.std(axis=0) + 3) * np.geomspace(0.1, 10_000, 12), y


def gap_to_the_exact_fit(model, X, y):
    """The oracle checks that the exact fit is an optimum, which is far quicker than finding one."""
    exact = build(EXACT, tol=1e-12).fit(X, y)
    by_coef, by_intercept = reference.logistic_gradient(exact.coef_, exact.intercept_, X, y)
    assert max(np.abs(by_coef / X.std(axis=0)).max(), np.abs(by_intercept).max()) < 1e-4 * len(y)
    ours, best = (reference.logistic_objective(each.coef_, each.intercept_, X, y) for each in (model, exact))
    return ours / best - 1


@class_counts
@pytest.mark.parametrize("batch_size", ["auto", 1, 50, 10_000, 10**12])
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_tuned_rule_stops_by_itself_at_any_batch_size(classes, batch_size):
    X, y = uneven(3000, classes)
    model = build(MINIBATCH, batch_size=batch_size).fit(X, y)
    assert model.converged_
    assert reference.logistic_gap(model.coef_, model.intercept_, X, y) <= 10 * model.tol


@pytest.mark.parametrize(("classes", "dtype"), [(2, np.float32), (3, np.float64)])
def test_two_epochs_on_a_million_rows_sorted_by_label(classes, dtype):
    X, y = uneven(1_000_000, classes)
    order = np.argsort(y, kind="stable")
    X, y = X[order].astype(dtype), y[order]
    model = build(MINIBATCH, max_iter=2).fit(X, y)
    assert model.n_iter_ <= 2
    assert gap_to_the_exact_fit(model, X.astype(float), y) <= 1e-3


@class_counts
def test_one_tuned_pass_in_chunks_gets_near_the_optimum(classes):
    X, y = uneven(50_000, classes)
    model = build(MINIBATCH)
    for rows in np.array_split(np.arange(len(y)), 25):
        model.partial_fit(X[rows], y[rows])
    assert gap_to_the_exact_fit(model, X, y) <= 1e-2


@pytest.mark.parametrize("learning_rate", ["auto", 1e-9])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_batch_size_beyond_the_rows_means_all_of_them(method, learning_rate):
    X, y = uneven(300, 3)
    whole, beyond = (
        getattr(build(MINIBATCH, batch_size=size, learning_rate=learning_rate, max_iter=5), method)(X, y)
        for size in (300, 10**12)
    )
    assert_allclose(beyond.coef_, whole.coef_, rtol=1e-9)
