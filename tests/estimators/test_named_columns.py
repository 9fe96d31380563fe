"""Labels, weights and groups may be names of a table's columns, and dates are told from other non-numbers."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold

from fastclf import ClassMoments
from fastclf.rows.named import split_named
from tests import datasets
from tests.lineup import CV, EXACT, LDA, STREAMING, build

X, codes = datasets.correlated(200, 3, 2)
y, weights = np.array(["no", "yes"])[codes], datasets.weights(200)
FEATURES = pd.DataFrame(X, columns=["a", "b", "c"])
TABLE = FEATURES.assign(churned=y, w=weights)[["a", "churned", "b", "w", "c"]]
KINDS = {
    "pandas": lambda table: table,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "dask": lambda table: dd.from_pandas(table, npartitions=3),
}
every_kind = pytest.mark.parametrize("kind", list(KINDS))


def assert_same(model, other):
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_allclose(model.predict_proba(TABLE), other.predict_proba(X), atol=1e-12)


def test_every_estimator_takes_names(name):
    model = build(name).fit(TABLE, "churned", sample_weight="w")
    assert_same(model, build(name).fit(FEATURES, y, weights))
    assert model.score(TABLE, "churned", "w") == model.score(X, y, weights)


@every_kind
def test_every_table_gives_its_columns(kind):
    table, expected = KINDS[kind](TABLE), build(LDA).fit(X, y, weights)
    assert_same(model := build(LDA).fit(table, "churned", "w"), expected)
    assert_same(build(LDA).fit_moments(ClassMoments.from_data(table, "churned", "w")), expected)
    assert_same(build(LDA).fit(KINDS[kind](FEATURES.assign(w=weights)), y, "w"), expected)
    assert_allclose(model.score(table, "churned"), model.score(X, y))
    assert TABLE.shape[1] == 5


@pytest.mark.parametrize("name", STREAMING)
def test_partial_fit(name):
    model, other = build(name), build(name)
    for rows in slice(100), slice(100, None):
        model.partial_fit(TABLE[rows], "churned", sample_weight="w")
        other.partial_fit(FEATURES[rows], y[rows], sample_weight=weights[rows])
    assert_same(model, other)


def test_summary_and_groups():
    model, groups = build(EXACT, C=np.inf).fit(TABLE, "churned", "w"), np.arange(200) % 7
    assert str(model.summary(TABLE, "churned", "w")) == str(model.summary(FEATURES, y, weights))
    named = build(CV, cv=GroupKFold(3)).fit(TABLE.assign(shop=groups), "churned", "w", groups="shop")
    assert_same(named, build(CV, cv=GroupKFold(3)).fit(X, y, weights, groups))


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
def test_the_table_is_not_copied(kind):
    table = KINDS[kind](pd.DataFrame(X, columns=["a", "w", "c"]))
    rest, column = split_named(table, None, sample_weight="w")
    assert_array_equal(column, X[:, 1])
    assert all(np.shares_memory(rest[each].to_numpy(), table[each].to_numpy()) for each in "ac")


@every_kind
def test_a_name_that_is_absent_is_refused(kind):
    with pytest.raises(ValueError, match=r"y is 'churn', but X has no such column.*'churned'"):
        build(LDA).fit(KINDS[kind](TABLE), "churn")


def test_names_that_cannot_be_meant_are_refused():
    with pytest.raises(ValueError, match="sample_weight is 'w', but X is a ndarray, which has no named"):
        build(LDA).fit(X, y, "w")
    with pytest.raises(ValueError, match="repeats that column name"):
        build(LDA).fit(TABLE.rename(columns={"w": "churned"}), "churned")
    with pytest.raises(ValueError, match="sample_weight is 'w', which the model was fitted on as a feature"):
        build(LDA).fit(TABLE, "churned").score(TABLE, "churned", "w")


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
@pytest.mark.parametrize(
    ("cell", "held"),
    [
        (datetime.date(2020, 1, 2), "dates"),
        (datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC), "dates"),
        (datetime.time(12), "times of day"),
        (datetime.timedelta(1), "durations"),
    ],
)
def test_a_column_of_times_says_what_to_do(kind, cell, held):
    with pytest.raises(ValueError, match=f"column 'seen' holds {held}, not numbers; turn it into numbers"):
        build(LDA).fit(KINDS[kind](TABLE.assign(seen=[cell] * 200)), "churned")
