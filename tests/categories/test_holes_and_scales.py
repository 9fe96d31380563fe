"""`missing="indicator"` is a `SimpleImputer` in front, and `standardize` a `StandardScaler`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from tests import datasets, reference
from tests.categories import tables
from tests.lineup import EXACT, LDA, LOGISTIC, PROMISED_GAP, QDA, build

logistic = pytest.mark.parametrize("name", LOGISTIC)
forms = pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])


def uneven(rows=500, columns=12, classes=3, holes=()):
    """Mostly zeros, in units that differ."""
    X, y = datasets.correlated(rows, columns, classes)
    rng = np.random.default_rng(0)
    X *= (rng.random(X.shape) < 0.2) * np.geomspace(0.01, 100, columns)
    for column in holes:
        X[rng.random(rows) < 0.04 * (1 + y), column] = np.nan
    return X, y


def assert_optimal(model, X, y, weights=None, scales=1.0):
    """On the columns of X over their scales."""
    fit = model.coef_ * scales, model.intercept_
    gap = reference.logistic_gap(*fit, X / scales, y, weights, C=model.C, fit_intercept=model.fit_intercept)
    assert gap <= PROMISED_GAP[type(model).__name__]


def assert_scores(model, given, X, atol=1e-9):
    expected = np.exp(reference.logistic_log_proba(model.coef_, model.intercept_, X))
    assert_allclose(model.predict_proba(given), expected, atol=atol)


@logistic
@forms
def test_holes_are_filled_and_marked(name, form, dtype):
    X, y = uneven(holes=[1, 9])
    X, new = X.astype(dtype), uneven(holes=[0, 9])[0].astype(dtype)
    model, imputer = build(name, missing="indicator").fit(form(X), y), SimpleImputer(add_indicator=True)
    assert_optimal(model, imputer.fit_transform(X.astype(float)), y)
    assert list(model.coef_names_[-3:]) == ["x11", "x1 is missing", "x9 is missing"]
    assert_scores(
        model, form(new), imputer.transform(new.astype(float)), 1e-4 if dtype is np.float32 else 1e-9
    )


@logistic
@pytest.mark.parametrize("standardize", [False, True])
def test_weighted_holes_beside_levels(name, standardize):
    table, y = tables.customers()
    weights = tables.some_zero_weights(len(y))
    table.loc[(y == 1) & (table.index % 3 == 0), "income"] = np.nan
    table.loc[weights == 0, "age"] = np.nan
    model = build(name, C=0.02, missing="indicator", standardize=standardize).fit(table, y, weights)
    X, scales = tables.expanded(table, tables.levels_of(table)), np.ones(11)
    scaler = StandardScaler().fit(X[weights > 0], sample_weight=weights[weights > 0])
    scales[[0, 6]] = scaler.scale_[[0, 6]] if standardize else 1
    X = np.column_stack([np.where(np.isnan(X), scaler.mean_, X), np.isnan(X[:, 0])])
    assert_optimal(model, X, y, weights, scales)
    for rows in (8, 600):
        assert_scores(model, table[:rows], X[:rows])


@logistic
def test_by_default_a_hole_is_an_error_that_names_the_way_on(name):
    table, y = tables.customers()
    model = build(name).fit(table, y)
    table.loc[4, "age"] = np.nan
    for call in (model.predict, lambda X: model.predict(X[:5]), lambda X: build(name).fit(X, y)):
        with pytest.raises(ValueError, match=r"row 4, column 'age'.*indicator"):
            call(table)


@logistic
@forms
def test_infinity_is_no_hole(name, form):
    X, y = uneven(holes=[1])
    model = build(name, missing="indicator").fit(form(X), y)
    X[4, 1] = np.inf
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="row 4, column 1"):
            call(form(X))


@pytest.mark.parametrize("name", [LDA, QDA])
def test_em_beside_levels(name):
    table, y = tables.customers()
    table.loc[table["age"] > 0.15, "income"] = np.nan
    X = np.delete(tables.expanded(table, tables.levels_of(table)), [5, 9], axis=1)
    expected = reference.em(getattr(reference, "lda" if name == LDA else "qda"), X, y).predict_proba(X)
    assert_allclose(
        build(name, missing="marginalize").fit(table, y).predict_proba(table), expected, atol=2e-3
    )


@logistic
@forms
@pytest.mark.parametrize("shape", [(500, 12, 2), (500, 12, 3), (20, 40, 2), (15, 28, 3)], ids=str)
def test_standardize(name, form, shape):
    X, y = uneven(*shape)
    X[:, 3], weights = 0, tables.some_zero_weights(len(y))
    model = build(name, C=0.05, standardize=True).fit(form(X), y, weights)
    assert_optimal(model, X, y, weights, StandardScaler().fit(X, sample_weight=weights).scale_)
    assert_scores(model, form(X), X)


@logistic
@forms
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_standardize_measures_the_observed_cells(name, form, fit_intercept):
    X, y = uneven(holes=[1, 9])
    model = build(name, C=0.05, standardize=True, missing="indicator", fit_intercept=fit_intercept)
    scales = np.append(StandardScaler().fit(X).scale_, [1, 1])
    assert_optimal(model.fit(form(X), y), SimpleImputer(add_indicator=True).fit_transform(X), y, None, scales)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize("shape", [(500, 12, 2), (500, 12, 3), (60, 400, 2)], ids=str)
def test_standardize_with_l1(form, l1_ratio, shape):
    (X, y), settings = uneven(*shape), {"C": 0.2, "l1_ratio": l1_ratio}
    model, scales = build(EXACT, standardize=True, tol=1e-12, **settings), StandardScaler().fit(X).scale_
    coef = model.fit(form(X), y).coef_ * scales
    assert reference.optimality_violation(coef, model.intercept_, X / scales, y, **settings) < 1e-3
    assert 0 < np.count_nonzero(coef) < coef.size
