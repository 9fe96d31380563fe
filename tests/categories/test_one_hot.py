"""Each estimator is the oracle's fit on explicit 0/1 columns, and naive Bayes that on counts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastclf
from tests import lineup, reference
from tests.categories import tables
from tests.categories.tables import assert_right_fit, build, customers, expanded, levels_of
from tests.lineup import CV, EXACT, LDA, LINEAR, LOGISTIC, NAIVE_BAYES, PROMISED_GAP, QDA

pytestmark = pytest.mark.filterwarnings("ignore::fastclf.SingularCovarianceWarning")


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 3, 7])
@pytest.mark.parametrize("columns", [["income", "city", "age", "plan"], ["city", "plan"]], ids=len)
def test_fit(name, columns, classes, is_weighted):
    table, y = customers(300 * classes, classes, seed=classes)
    table, weights = table[columns], tables.some_zero_weights(len(y)) if is_weighted else None
    assert_right_fit(build(name).fit(table, y, weights), table, y, weights)


def test_float32(name):
    table, y = customers(dtype=np.float32)
    model = build(name).fit(table, y)
    assert_right_fit(model, table, y, atol=1e-4)
    assert [model.predict_proba(table[:rows]).dtype for rows in (1, 600)] == [np.float32] * 2
    assert build(name).fit(table[["plan"]], y).predict_proba(table).dtype == np.float64


@pytest.mark.filterwarnings("ignore::fastclf.UnseenLevelWarning")
def test_a_level_with_no_weight_is_not_one(name):
    table, y = customers()
    weights = (table["city"].notna() & (table["plan"] != "free")).to_numpy(float)
    assert_right_fit(build(name).fit(table, y, weights), table, y, weights)


@pytest.mark.parametrize("name", LINEAR)
def test_features_are_named_in_column_order(name):
    cities = ["city=New York", "city=Oslo", "city=Århus", "city=東京", "city is missing"]
    model = build(name).fit(*customers())
    assert list(model.coef_names_) == ["income", *cities, "age", "plan=basic", "plan=free", "plan=pro"]
    assert (model.n_features_in_, list(model.feature_names_in_)) == (4, ["income", "city", "age", "plan"])


@pytest.mark.parametrize("name", [LDA, QDA, CV])
def test_shrinkage_sees_every_level(name):
    table, y = customers()
    X, params = expanded(table, levels_of(table)), {} if name == CV else {"shrinkage": 0.3}
    model, plain = (lineup.build(name, **params).fit(each, y) for each in (table, X))
    assert_allclose(model.predict_proba(table), plain.predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("level", ["gold", None], ids=["in the middle", "last"])
def test_a_level_with_one_row(name, level):
    table, y = customers()
    table.loc[0, "plan"] = level
    assert_right_fit(build(name).fit(table, y), table, y)


@pytest.mark.parametrize("name", LOGISTIC)
@pytest.mark.parametrize("classes", [2, 3])
def test_no_intercept(name, classes):
    table, y = customers(classes=classes)
    assert_right_fit(build(name, fit_intercept=False).fit(table, y), table, y)


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize("classes", [2, 3, 6])
def test_l1(classes, l1_ratio):
    table, y = customers(classes=classes)
    weights, settings = tables.some_zero_weights(len(y)), {"C": 0.1, "l1_ratio": l1_ratio}
    model = build(EXACT, tol=1e-12, **settings).fit(table, y, weights)
    X = expanded(table, levels_of(table))
    assert reference.optimality_violation(model.coef_, model.intercept_, X, y, weights, **settings) < 1e-2
    assert (model.coef_ == 0).any()


@pytest.mark.parametrize("name", LOGISTIC)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("fit_intercept", "references"), [(True, [1, 7]), (False, [7])])
def test_with_no_penalty_the_first_level_is_the_reference(name, classes, fit_intercept, references):
    table, y = customers(classes=classes)
    model = build(name, C=np.inf, fit_intercept=fit_intercept).fit(table, y)
    assert np.flatnonzero(~model.coef_.any(axis=0)).tolist() == references
    assert_right_fit(model, table, y)


def test_standard_errors_against_the_reference():
    table, y = customers(classes=2)
    model, X = build(EXACT, C=np.inf).fit(table, y), np.delete(expanded(table, levels_of(table)), [1, 7], 1)
    errors = np.ravel(model.summary(table, y).std_err)
    expected = reference.standard_errors(*reference.logistic_optimum(X, y, C=np.inf), X)[0]
    assert_allclose(errors[errors > 0], expected, rtol=1e-3)


def test_integer_codes_in_an_array(name):
    table, y = customers()
    table["city"] = table["city"].map({"Oslo": -3, "Århus": 0, "New York": 10**12, "東京": 7}).fillna(5)
    table = table.drop(columns="plan").astype({"city": int})
    model = build(name, categorical_features=[1]).fit(table.to_numpy(float), y)
    assert tables.listed(model) == {1: [-3, 0, 5, 7, 10**12]}
    expected = np.exp(tables.expected_log_proba(model, table, y))
    for X in (table.to_numpy(float), np.ascontiguousarray(table, float), table.to_numpy(object)):
        assert_allclose(model.predict_proba(X), expected, atol=1e-8)


def shops(classes, rows=20_000, size=3000):
    rng = np.random.default_rng(classes)
    shop, x = (size * rng.random(rows) ** 3).astype(int), rng.normal(size=rows)
    y = (rng.normal(size=(size, classes))[shop] + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    codes = np.unique(shop, return_inverse=True)[1]
    X = sparse.hstack([sparse.csr_array((np.ones(rows), (np.arange(rows), codes))), x[:, None]], "csr")
    return pd.DataFrame({"shop": [f"s{each:04}" for each in shop], "x": x}), X, y


@pytest.mark.parametrize("name", LOGISTIC)
@pytest.mark.parametrize("classes", [2, 6])
def test_thousands_of_levels(name, classes):
    table, X, y = shops(classes)
    model, best = build(name).fit(table, y), build(EXACT, tol=1e-12).fit(table, y)
    assert reference.optimality_violation(best.coef_, best.intercept_, X, y) < 1e-2
    objective, optimum = (reference.logistic_objective(m.coef_, m.intercept_, X, y) for m in (model, best))
    assert objective / optimum - 1 <= PROMISED_GAP[name]
    expected = reference.logistic_log_proba(model.coef_, model.intercept_, X)
    assert_allclose(model.predict_log_proba(table), expected, atol=1e-9)


def test_thousands_of_levels_with_l1():
    table, X, y = shops(2)
    model = build(EXACT, l1_ratio=1.0, tol=1e-12).fit(table, y)
    assert reference.optimality_violation(model.coef_, model.intercept_, X, y, l1_ratio=1.0) < 1e-2


def test_thousands_of_levels_are_counted():
    table, _, y = shops(6, rows=4000, size=2000)
    assert_right_fit(build(NAIVE_BAYES).fit(table, y), table, y)


@pytest.mark.parametrize("name", LINEAR)
def test_the_scorer_takes_the_expanded_features(name):

    table, y = customers()
    model, out = build(name).fit(table, y), np.empty(3)
    fastclf.score_row(model.scorer_, np.array(expanded(table, levels_of(table))[5]), out)
    assert_allclose(out, model.predict_proba(table)[5], atol=1e-9)


def test_naive_bayes_has_no_such_scorer():
    with pytest.raises(AttributeError, match="categorical"):
        _ = build(NAIVE_BAYES).fit(*customers()).scorer_


def test_labels_and_weights_by_name(name):
    table, y = customers()
    weights = tables.some_zero_weights(len(y))
    model = build(name).fit(table.assign(kind=np.array(list("abc"))[y], w=weights), "kind", "w")
    assert_array_equal(model.predict_proba(table), build(name).fit(table, y, weights).predict_proba(table))
