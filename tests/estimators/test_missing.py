"""With missing="marginalize", a row is scored by SciPy's Gaussian of the columns that it has."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from tests import datasets, reference
from tests.lineup import CV, GAUSSIAN, GENERATIVE, LDA, NAIVE_BAYES, ORACLES, QDA, build, gaussian_oracle

X, y = datasets.correlated()
gaussian = pytest.mark.parametrize("name", GAUSSIAN)
discriminant = pytest.mark.parametrize("name", [LDA, QDA])


def marginalizing(name, **params):
    return build(name, missing="marginalize", **params)


def with_holes(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X).astype(X.dtype)


def scipy_joint(oracle, rows):
    joint = np.tile(np.log(oracle.priors), (len(rows), 1))
    for line, row in zip(joint, rows.astype(float), strict=True):
        if (seen := ~np.isnan(row)).any():
            for k, (mean, covariance) in enumerate(zip(oracle.means, oracle.covariances, strict=True)):
                line[k] += multivariate_normal.logpdf(row[seen], mean[seen], covariance[np.ix_(seen, seen)])
    return joint


def assert_scores(model, rows, joint, tolerance=1e-8):
    density = logsumexp(joint, axis=1)
    log_proba = joint - density[:, None]
    proba, scores = np.exp(log_proba), model.decision_function(rows)
    labels, top = model.predict_top_k(rows, 2)
    for actual, expected in [
        (model.predict_proba(rows), proba),
        (model.predict_log_proba(rows), log_proba),
        (model.predict_joint_log_proba(rows), joint),
        (model.score_samples(rows), density),
        (scores[:, None] if scores.ndim == 1 else np.diff(scores), np.diff(joint)),
        (top, -np.sort(-proba)[:, :2]),
        (np.take_along_axis(proba, labels, axis=1), top),
        (proba[np.arange(len(proba)), model.predict(rows)], top[:, 0]),
    ]:
        assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


@gaussian
@pytest.mark.parametrize(("columns", "classes"), [(1, 2), (5, 2), (6, 3), (35, 7)])
@pytest.mark.parametrize("share", [0.03, 0.7])
def test_every_method_matches_scipy(name, columns, classes, share, dtype):
    X, y = datasets.correlated(1500, columns, classes, dtype=dtype)
    model, rows = marginalizing(name).fit(X, y), with_holes(X[: 400 // classes], share)
    rows[5] = np.nan
    assert model.predict_proba(rows).dtype == dtype
    assert_scores(model, rows, scipy_joint(ORACLES[name](X, y), rows), 1e-4 if dtype is np.float32 else 1e-8)


@pytest.mark.parametrize("name", GENERATIVE)
def test_a_row_with_nothing_gets_the_priors(name):
    model, nothing = marginalizing(name, priors=[0.2, 0.7, 0.1]).fit(X, y), np.full((1, 5), np.nan)
    assert_allclose(model.predict_proba(nothing), [[0.2, 0.7, 0.1]], rtol=1e-10)
    assert_allclose(model.score_samples(nothing), 0, atol=1e-10)
    assert_allclose(model.with_priors([0.5, 0, 0.5]).predict_proba(nothing), [[0.5, 0, 0.5]], rtol=1e-10)


@pytest.mark.parametrize(
    ("name", "params"),
    [(LDA, {"shrinkage": 0.3}), (QDA, {"pooling": 0.5, "reg_param": 0.1, "unbiased": True}), (CV, {})],
)
def test_the_regularised_covariance_is_the_one_marginalised(name, params):
    model, rows = marginalizing(name, **params).fit(X, y), with_holes(X[:40], 0.3)
    assert_scores(model, rows, scipy_joint(gaussian_oracle(model, X, y), rows))


@gaussian
@pytest.mark.parametrize("share", [0.001, 0.3])
def test_many_rows(name, share, dtype):
    model = marginalizing(name).fit(X, y)
    rows = with_holes(np.tile(X, (120, 1)).astype(dtype), share)
    expected = ORACLES[name](X, y).predict_proba(rows)
    assert_allclose(model.predict_proba(rows), expected, rtol=0, atol=1e-4 if dtype is np.float32 else 1e-8)


@gaussian
def test_units_and_offsets(name):
    units, offsets = np.array([1e6, 1e-6, 1, 1, 1]), np.array([0, 0, 1e5, 0, 0])
    model, rows = marginalizing(name).fit(X * units + offsets, y), with_holes(X[:40], 0.3)
    joint = scipy_joint(ORACLES[name](X, y), rows) - (~np.isnan(rows) @ np.log(units))[:, None]
    assert_scores(model, rows * units + offsets, joint)


CONTAINERS = {
    "pandas": lambda rows: pd.DataFrame(rows).astype("Float64"),
    "polars": lambda rows: pl.DataFrame(rows).fill_nan(None),
    "arrow": lambda rows: pl.DataFrame(rows).fill_nan(None).to_arrow(),
    "masked": lambda rows: np.ma.masked_array(np.nan_to_num(rows), np.isnan(rows)),
    "None": lambda rows: np.where(np.isnan(rows), None, rows),
    "Fortran": np.asfortranarray,
    "sparse": sparse.csr_array,
}


@gaussian
@pytest.mark.parametrize("kind", list(CONTAINERS))
@pytest.mark.parametrize("share", [0.02, 0.4])
def test_any_kind_of_null_is_a_hole(name, kind, share):
    rows = with_holes(X, share)
    actual = marginalizing(name).fit(X, y).predict_proba(CONTAINERS[kind](rows))
    assert_allclose(actual, ORACLES[name](X, y).predict_proba(rows), rtol=0, atol=1e-8)


LEVELS = np.eye(3)[np.arange(len(y)) % 3]
REDUNDANT = {
    "constant": [np.full(len(y), 0.1)],
    "duplicate": [X[:, 0]],
    "two duplicates": [X[:, 0], X[:, 0]],
    "another unit": [2.54 * X[:, 0] + 7],
    "sum": [X[:, :3].sum(axis=1)],
    "one-hot": [LEVELS],
    "all at once": [np.ones(len(y)), LEVELS, 2.54 * X[:, 0], -3 * X[:, 0], X[:, 1] + X[:, 2]],
}


@discriminant
@pytest.mark.parametrize("kind", list(REDUNDANT))
@pytest.mark.parametrize("classes", [2, 3])
def test_a_redundant_column_stands_in_for_a_missing_one(name, kind, classes):
    wide, labels = np.column_stack([X[:, :3], *REDUNDANT[kind]]), y % classes
    rows = with_holes(wide[:40], 0.4)
    rows[0] = np.nan
    joint = np.tile(np.log(np.bincount(labels) / len(y)), (len(rows), 1))
    for i, row in enumerate(rows):
        seen = np.flatnonzero(~np.isnan(row))
        if np.ptp(wide[:, seen], axis=0).any():
            kept = seen[reference.independent_columns(wide[:, seen])]
            joint[i] = scipy_joint(ORACLES[name](wide[:, kept], labels), row[None, kept])
    assert_scores(marginalizing(name).fit(wide, labels), rows, joint)


@discriminant
def test_a_weighted_sum_gives_the_density_of_what_is_observed(name):
    wide = np.column_stack([X, 5 * X[:, 0] - 3 * X[:, 1]])
    rows, kept = wide[:20].copy(), [1, 3, 4, 5]
    rows[:, [0, 2]] = np.nan
    joint = scipy_joint(ORACLES[name](wide[:, kept], y), rows[:, kept])
    assert_scores(marginalizing(name).fit(wide, y), rows, joint)


@discriminant
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_hole_in_a_column_that_marks_a_class(name):
    marked = np.column_stack([X, y == 2])
    model, rows = marginalizing(name).fit(marked, y), with_holes(marked[:60], 0.3)
    expected = gaussian_oracle(model, marked, y).predict_proba(rows)
    assert_allclose(model.predict_proba(rows), expected, rtol=0, atol=1e-5)


def test_naive_bayes_passes_over_a_constant_column():
    padded = np.insert(X, 1, 0.1, axis=1)
    rows = with_holes(padded[:40], 0.3)
    joint = scipy_joint(reference.naive_bayes(X, y), np.delete(rows, 1, axis=1))
    assert_scores(marginalizing(NAIVE_BAYES).fit(padded, y), rows, joint)


@gaussian
def test_infinity_is_still_refused(name):
    rows = with_holes(X, 0.3)
    rows[41, 2] = np.inf
    with pytest.raises(ValueError, match="row 41, column 2 is infinite"):
        marginalizing(name).fit(X, y).predict(rows)


@pytest.mark.parametrize("name", [LDA, QDA, CV])
def test_partial_fit_and_the_search_refuse_incomplete_rows(name):
    incomplete = X.copy()
    incomplete[41, 2] = np.nan
    with pytest.raises(ValueError, match=r"row 41, column 2 is NaN.*incomplete rows"):
        getattr(marginalizing(name), "fit" if name == CV else "partial_fit")(incomplete, y)


def assert_fits_observed_values(model, X, y, weights, tolerance):
    for j, column in enumerate(X.T):
        seen = ~np.isnan(column)
        oracle = reference.naive_bayes(column[seen, None], y[seen], weights[seen], unbiased=model.unbiased)
        assert_allclose(model.theta_[:, j], oracle.means[:, 0], rtol=tolerance, atol=tolerance)
        assert_allclose(model.var_[:, j], oracle.covariances[:, 0, 0], rtol=tolerance)
    assert_allclose(model.class_count_, np.bincount(y, weights), rtol=tolerance)


@pytest.mark.parametrize("rows", [600, 120_000])
@pytest.mark.parametrize("unbiased", [False, True])
def test_naive_bayes_fits_the_observed_values(rows, unbiased, dtype):
    X, y = datasets.correlated(rows, dtype=dtype)
    X, weights = with_holes(X + 1000, 0.5), datasets.weights(rows)
    model = marginalizing(NAIVE_BAYES, unbiased=unbiased).fit(X, y, weights)
    assert_fits_observed_values(model, X, y, weights, 1e-5 if dtype is np.float32 else 1e-10)


@pytest.mark.parametrize("chunks", [3, 200])
def test_naive_bayes_adds_incomplete_chunks(chunks):
    incomplete, model = with_holes(X, 0.3), marginalizing(NAIVE_BAYES)
    for rows in np.split(y.argsort(), chunks):
        model.partial_fit(incomplete[rows], y[rows])
    assert_fits_observed_values(model, incomplete, y, np.ones(len(y)), 1e-10)


@pytest.mark.parametrize("value", [np.nan, 0.1], ids=["empty", "constant"])
def test_naive_bayes_ignores_a_column_that_told_it_nothing(value):
    padded = np.column_stack([X, with_holes(np.full(len(y), value), 0.5)])
    actual = marginalizing(NAIVE_BAYES).fit(padded, y).predict_proba(np.column_stack([X, X[:, 0]]))
    assert_allclose(actual, reference.naive_bayes(X, y).predict_proba(X), atol=1e-10)


def test_a_class_with_no_value_in_a_column_takes_the_overall_gaussian():
    incomplete = np.where(y == 1, np.nan, X[:, 0])[:, None]
    model = marginalizing(NAIVE_BAYES).fit(incomplete, y)
    overall = multivariate_normal.logpdf(X[:, 0], np.nanmean(incomplete), np.nanvar(incomplete))
    assert_allclose(model.predict_joint_log_proba(X[:, :1])[:, 1], overall + np.log(np.mean(y == 1)))


@gaussian
def test_partial_fit_scores_holes_with_the_latest_model(name):
    model, rows = marginalizing(name).partial_fit(X[:200], y[:200]), with_holes(X[:40], 0.3)
    assert_scores(model, rows, scipy_joint(ORACLES[name](X[:200], y[:200]), rows))
    assert_scores(model.partial_fit(X[200:], y[200:]), rows, scipy_joint(ORACLES[name](X, y), rows))


@gaussian
def test_complete_rows_and_the_input_are_left_alone(name, dtype):
    rows = with_holes(X.astype(dtype), 0.02)
    original, is_complete = rows.copy(), ~np.isnan(rows).any(axis=1)
    actual = marginalizing(name).fit(X, y).predict_proba(rows)
    assert_array_equal(actual[is_complete], build(name).fit(X, y).predict_proba(rows[is_complete]))
    assert_array_equal(rows, original)


@discriminant
@pytest.mark.parametrize("data", ["adult_hw2_106", "covtype_15120"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_real_tables_of_one_hot_columns(name, data, dtype):
    X, y = datasets.load(data)[:2]
    model, rows = marginalizing(name).fit(X.astype(dtype), y), with_holes(X[:5], 0.2)
    rows[0] = np.nan
    covariances = np.broadcast_to(model.covariance_, (len(model.classes_), X.shape[1], X.shape[1]))
    for row, actual in zip(rows, model.predict_joint_log_proba(rows), strict=True):
        seen = np.flatnonzero(~np.isnan(row))
        kept = seen[reference.independent_columns(X[:, seen])] if len(seen) else seen
        oracle = reference.Gaussians(model.classes_, model.priors_, model.means_, covariances)
        observed = np.where(np.isin(np.arange(len(row)), kept), row, np.nan)
        assert_allclose(actual, oracle.predict_joint_log_proba([observed])[0], rtol=1e-8, atol=1e-8)
