"""`summary` marks the coefficients that separable rows send to infinity, and gives the others' limits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.lineup import EXACT, build
from tests.logistic.oracle_inference import estimates, ruled_out

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

N, RANDOM = 400, np.random.default_rng(0)
AGE, CITY, BAND = RANDOM.normal(size=N), RANDOM.choice(list("abcd"), N), RANDOM.choice(list("pqr"), N)
SCORES = np.outer(AGE, [0, 1, -1]) + RANDOM.gumbel(size=(N, 3))
WEIGHTS, AMOUNT = RANDOM.uniform(0.2, 3, N), RANDOM.exponential(size=N)
TABLE = pd.DataFrame({"age": AGE, "city": CITY, "band": BAND})
# Some groups lie wholly within a city.
GROUPS = np.char.add(CITY, RANDOM.integers(6, size=N).astype(str))
IS_RARE = np.arange(N) % 20 == 0


def labels(classes, is_separated, label=1):
    return np.where(is_separated, label, SCORES[:, :classes].argmax(axis=1))


def summary_of(X, y, weights=None, cov="auto", groups=None, **params):
    model = build(EXACT, C=np.inf, **params).fit(X, y, weights)
    return model.summary(X, y, weights, cov=cov, groups=groups)


def assert_at_limit(summary, design, y, weights=None, cov="model"):
    is_ruled_out = ruled_out(design, y)
    coef, covariance = estimates(design, y, weights, cov, is_ruled_out=is_ruled_out)
    assert np.isnan(coef).any()
    assert_array_equal(summary.separated[..., summary.identified].ravel(), np.isnan(coef))
    assert_allclose(summary.coef[..., summary.identified].ravel(), coef, rtol=1e-6)
    assert_allclose(summary.std_err[..., summary.identified].ravel(), covariance.diagonal() ** 0.5, rtol=1e-6)
    assert summary.n_separated_rows == is_ruled_out.any(axis=1).sum()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("column", "level"), [("city", "c"), ("city", "a"), ("band", "p")])
@pytest.mark.parametrize(
    ("weights", "groups", "params"),
    [
        (None, None, {}),
        (WEIGHTS, None, {"class_weight": {0: 3}}),
        (WEIGHTS, GROUPS, {}),
        (None, None, {"fit_intercept": False}),
    ],
    ids=["plain", "weighted", "clustered", "no intercept"],
)
def test_the_rest_is_the_fit_without_a_separated_level(classes, column, level, weights, groups, params):
    """Levels a and p would be their columns' references."""
    is_kept, name = (TABLE[column] != level).to_numpy(), f"{column}={level}"
    y = labels(classes, ~is_kept, classes - 2)
    summary = summary_of(TABLE, y, weights, groups=groups, **params)
    weights, groups = (None if each is None else each[is_kept] for each in (weights, groups))
    expected = summary_of(TABLE[is_kept], y[is_kept], weights, groups=groups, **params)

    frame = summary.to_frame()
    is_level = frame.index.get_level_values("name") == name
    pd.testing.assert_frame_equal(frame[~is_level], expected.to_frame(), rtol=1e-6)
    assert (frame["status"][is_level] == "separated").all()
    assert frame[is_level].drop(columns="status").isna().all(axis=None)
    assert_allclose(summary.covariance[np.ix_(~is_level, ~is_level)], expected.covariance, atol=1e-8)
    assert (summary.n_separated_rows, summary.n_groups) == ((~is_kept).sum(), expected.n_groups)
    assert summary.deviance == pytest.approx(expected.deviance)
    assert f"No finite estimate for '{name}'" in str(summary)


SEPARATING = {
    "a flag": IS_RARE,
    "an amount": IS_RARE * AMOUNT,
    "the intercept too": ~IS_RARE,
    "two columns together": AGE + IS_RARE,
}


@pytest.mark.parametrize("kind", SEPARATING)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_every_coefficient_that_diverges_is_marked(kind, classes, form):
    X, y = np.column_stack([AGE, SEPARATING[kind], BAND == "q"]), labels(classes, IS_RARE)
    summary = summary_of(form(X), y, WEIGHTS)
    assert_at_limit(summary, np.column_stack([np.ones(N), X]), y, WEIGHTS, "robust")


@pytest.mark.parametrize("absent", [0, 2])
@pytest.mark.parametrize("level", ["a", "c"])
def test_a_level_that_lacks_one_class_still_tells_the_others_apart(absent, level):
    y = labels(3, (level == CITY) & (SCORES.argmax(axis=1) == absent))
    summary = summary_of(TABLE[["age", "city"]], y)
    others = CITY[:, None] == list("acd" if level == "a" else "bcd")
    assert_at_limit(summary, np.column_stack([np.ones(N), AGE, others]), y)


def test_a_class_that_is_set_apart_leaves_the_others():
    y = labels(2, AGE > 1, 2)
    assert_at_limit(summary_of(AGE[:, None], y), np.column_stack([np.ones(N), AGE]), y)
    with pytest.raises(ValueError, match="the first class is separable"):
        summary_of(AGE[:, None], 2 - y)


def test_separated_holes_beside_a_redundant_column():
    X, y = np.column_stack([AGE, np.where(IS_RARE, np.nan, AMOUNT), 2 * AGE]), labels(2, IS_RARE)
    frame = summary_of(X, y, missing="indicator").to_frame()
    pd.testing.assert_frame_equal(frame[:-1], summary_of(X[~IS_RARE], y[~IS_RARE]).to_frame(), rtol=1e-6)
    assert frame["status"].iloc[-2:].to_dict() == {"x2": "not identified", "x1 is missing": "separated"}


@pytest.mark.parametrize("kind", ["a far code", "late digits"])
def test_awkward_columns_are_not_taken_for_separated_ones(kind):
    y = labels(2, IS_RARE)
    is_far = (np.arange(N) % 50 == 1) & (y == 1)
    start = 1.7e9 + 1e7 * AMOUNT
    X = np.column_stack([np.where(is_far, 1e12, AGE)] if kind == "a far code" else [start, start + AGE])
    summary, expected = summary_of(np.column_stack([X, IS_RARE]), y), summary_of(X[~IS_RARE], y[~IS_RARE])
    assert_allclose(summary.coef, [*expected.coef, np.nan], rtol=1e-5)
    assert_allclose(summary.std_err, [*expected.std_err, np.nan], rtol=1e-5)
    assert summary.n_separated_rows == IS_RARE.sum()


@pytest.mark.parametrize("label", [0, 1, 2])
def test_far_codes_alone_mark_nothing(label):
    y = labels(3, IS_RARE, label)
    summary = summary_of(np.column_stack([AGE, np.where(IS_RARE, 1e7, AMOUNT)]), y)
    assert np.isfinite(summary.std_err).all()


def test_a_fit_that_went_far_enough_to_lose_its_digits():
    X, y = np.column_stack([AGE, AGE + IS_RARE, AMOUNT]), labels(2, IS_RARE)
    model = build(EXACT, C=np.inf).fit(X, y)
    model._state = replace(model._state, coef=model.coef_ + np.array([-1e15, 1e15, 0]))
    assert_at_limit(model.summary(X, y), np.column_stack([np.ones(N), X]), y)


def test_a_fit_that_overlooked_its_separated_rows():
    X, y = np.column_stack([AGE, IS_RARE]), labels(2, IS_RARE)
    model = build(EXACT, C=np.inf).fit(X, y)
    model._state = replace(model._state, converged=True)
    assert_at_limit(model.summary(X, y), np.column_stack([np.ones(N), X]), y)


def test_other_rows_than_a_separated_fits_are_refused():
    y = labels(2, CITY == "c")
    with pytest.raises(ValueError, match="rows and weights that fit was given"):
        build(EXACT, C=np.inf).fit(TABLE, y).summary(TABLE[:200], y[:200])


def test_dask_gives_the_same_table():
    dd = pytest.importorskip("dask.dataframe")
    table = TABLE.assign(y=labels(2, CITY == "a"))
    model = build(EXACT, C=np.inf).fit(table, "y")
    lazy = model.summary(dd.from_pandas(table, npartitions=2), "y", cov="robust")
    pd.testing.assert_frame_equal(lazy.to_frame(), model.summary(table, "y", cov="robust").to_frame())
