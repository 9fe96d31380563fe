"""A level or a null that the fit never saw is scored by each model's rule, and is never passed over."""

import warnings

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from fastclf import UnseenLevelWarning
from tests import reference
from tests.categories import tables
from tests.categories.tables import build, customers, expanded, levels_of
from tests.lineup import GAUSSIAN, LDA, LOGISTIC, NAIVE_BAYES, QDA

pytestmark = pytest.mark.filterwarnings("ignore::fastclf.UnseenLevelWarning")

TABLE, Y = customers()
LEVELS = levels_of(TABLE)
NEW = TABLE[:40].copy()
NEW.loc[[2, 3, 30], "city"] = "Bergen"
NEW.loc[[3, 5], "plan"] = None
NEW.loc[[6, 31], "plan"] = "gold"
METHODS = [
    "predict", "predict_proba", "predict_log_proba", "decision_function", "predict_top_k",
    "predict_joint_log_proba", "score_samples", "transform",
]  # fmt: skip


def calls(model):
    for method in filter(lambda method: hasattr(model, method), METHODS):
        yield lambda X, method=method: getattr(model, method)(X, *[2] * (method == "predict_top_k"))
    yield lambda X: model.score(X, Y[: len(X)])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rows", [7, 40])
def test_every_method_follows_the_models_rule(name, classes, rows):
    y, new = Y % classes, NEW[:rows]
    model = build(name).fit(TABLE, y)
    expected, scores = tables.expected_log_proba(model, TABLE, y, given=new), model.decision_function(new)
    assert_allclose(model.predict_log_proba(new), expected, atol=1e-8)
    assert_allclose(model.predict_proba(new), np.exp(expected), atol=1e-8)
    assert_array_equal(model.predict(new), expected.argmax(axis=1))
    assert_array_equal(model.predict_top_k(new, 2)[0], (-expected).argsort(axis=1)[:, :2])
    odds = scores if classes == 2 else scores[:, 1] - scores[:, 0]
    assert_allclose(odds, expected[:, 1] - expected[:, 0], atol=1e-8)


@pytest.mark.parametrize("name", GAUSSIAN)
def test_densities_leave_the_column_out(name):
    model, new = build(name).fit(TABLE, Y), NEW.assign(plan="gold")
    joint = model.predict_joint_log_proba(new)
    without = build(name).fit(TABLE.drop(columns="plan"), Y).predict_joint_log_proba(new)
    assert_allclose(joint, without, atol=1e-7)
    assert_allclose(model.score_samples(new), logsumexp(joint, axis=1), atol=1e-8)
    if name == NAIVE_BAYES:
        assert_allclose(joint, tables.counted_joint(TABLE, Y, None, new), atol=1e-8)


@pytest.mark.parametrize("name", GAUSSIAN)
def test_beside_holes_in_numbers(name):
    model, new = build(name, missing="marginalize").fit(TABLE, Y), NEW.copy()
    new.loc[::3, "age"] = np.nan
    tables.assert_right_fit(model, TABLE, Y, given=new)


@pytest.mark.parametrize("name", [LDA, QDA, NAIVE_BAYES])
def test_with_nothing_seen_the_priors_are_left(name):
    model = build(name).fit(TABLE[["plan"]], Y)
    assert_allclose(model.predict_proba(NEW.assign(plan="gold")), [np.bincount(Y) / len(Y)] * 40, atol=1e-9)


def at_the_mean(weights=None):
    X = expanded(NEW, LEVELS, np.nan)
    return np.where(np.isnan(X), np.average(expanded(TABLE, LEVELS), axis=0, weights=weights), X)


@pytest.mark.parametrize("name", LOGISTIC)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_with_no_penalty_it_has_the_columns_mean_effect(name, fit_intercept):
    weights = tables.some_zero_weights(len(Y))
    model = build(name, C=np.inf, fit_intercept=fit_intercept).fit(TABLE, Y, weights)
    expected = reference.logistic_log_proba(model.coef_, model.intercept_, at_the_mean(weights))
    assert_allclose(model.predict_log_proba(NEW), expected, atol=1e-8)


def test_a_projection_puts_it_at_the_columns_mean():
    plain = build(LDA).fit(expanded(TABLE, LEVELS), Y)
    assert_allclose(build(LDA).fit(TABLE, Y).transform(NEW), plain.transform(at_the_mean()), atol=1e-8)


@pytest.mark.parametrize(
    "convert", [lambda it: it, pl.from_pandas, pa.table], ids=["pandas", "Polars", "Arrow"]
)
def test_one_warning_counts_the_rows_of_each_column(name, convert):
    for call in calls(build(name).fit(TABLE, Y)):
        for rows, counts in [
            (40, "3 rows of column 'city'.*4 rows of column 'plan'"),
            (3, "1 row of column"),
        ]:
            with pytest.warns(UnseenLevelWarning, match=counts) as caught:
                call(convert(NEW[:rows]))
            assert len(caught) == 1
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            call(convert(TABLE))


def test_on_request_it_is_an_error(name):
    for call in calls(build(name, unseen="error").fit(TABLE, Y)):
        for rows in (3, 40):
            with pytest.raises(ValueError, match="row 2, column 'city' is 'Bergen', a level not seen"):
                call(NEW[:rows])
        with pytest.raises(ValueError, match="row 1, column 'plan' is missing"):
            call(NEW[4:])
