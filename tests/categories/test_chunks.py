"""Later chunks may bring new levels and holes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastclf
from tests import reference
from tests.categories import tables
from tests.categories.tables import assert_right_fit, build, customers
from tests.lineup import GAUSSIAN, MINIBATCH, STREAMING

pytestmark = pytest.mark.filterwarnings("ignore::fastclf.SingularCovarianceWarning")

# The null comes first, and then levels that sort before those that are known.
TABLE, Y = customers()
TABLE = TABLE.sort_values("city", ascending=False, na_position="first", kind="stable")
TABLE, Y = TABLE.reset_index(drop=True).astype({"city": "string"}), Y[TABLE.index]
PARTS = [slice(0, 60), slice(60, 300), slice(300, 309), slice(309, 600)]


@pytest.mark.parametrize("name", GAUSSIAN)
@pytest.mark.parametrize("dtype", ["string", "category"])
def test_chunks_give_the_whole_fit(name, dtype):
    model, weights = build(name, unseen="error"), tables.some_zero_weights(len(Y))
    for part in PARTS:
        model.partial_fit(TABLE[part].astype({"city": dtype}), Y[part], [0, 1, 2], weights[part])
    assert_right_fit(model, TABLE, Y, weights)


@pytest.mark.parametrize("name", STREAMING)
@pytest.mark.parametrize("rows", [1, 8])
def test_a_chunk_of_few_rows_may_bring_a_level(name, rows):
    table = TABLE.assign(plan=TABLE["plan"].mask(TABLE.index == 599, "gold"))
    model = build(name).partial_fit(table[:-rows], Y[:-rows]).partial_fit(table[-rows:], Y[-rows:])
    assert tables.listed(model) == tables.levels_of(table)
    if name in GAUSSIAN:
        assert_right_fit(model, table, Y)


@pytest.mark.parametrize("name", GAUSSIAN)
def test_moments_merge_their_levels(name):
    first, *others = (fastclf.ClassMoments.from_data(TABLE[part], Y[part]) for part in PARTS)
    assert_right_fit(build(name).fit_moments(sum(others, first)), TABLE, Y)


def test_a_new_level_starts_from_zero():
    rule = {"learning_rate": 1e-3, "batch_size": 20}
    model, X, fit = (
        build(MINIBATCH, shuffle=False, **rule),
        tables.expanded(TABLE, tables.levels_of(TABLE)),
        None,
    )
    for part in PARTS:
        model.partial_fit(TABLE[part], Y[part], [0, 1, 2])
        fit = reference.minibatch_ascent(
            X[part], Y[part], classes=[0, 1, 2], start=fit, total_weight=part.stop, **rule
        )
    assert_allclose(model.coef_, fit[0], atol=1e-10)
    assert_allclose(model.predict_log_proba(TABLE), reference.logistic_log_proba(*fit, X), atol=1e-9)


@pytest.mark.parametrize("C", [1.0, np.inf])
def test_many_rounds_come_near_the_optimum(C):
    model = build(MINIBATCH, C=C).partial_fit(TABLE[:200], Y[:200], [0, 1, 2])
    for _ in range(60):
        model.partial_fit(TABLE, Y)
    X = tables.expanded(TABLE, tables.levels_of(TABLE))
    assert reference.logistic_gap(model.coef_, model.intercept_, X, Y, C=np.inf) < 1e-2
    assert C == 1 or not model.coef_[:, [1, 7]].any()


def test_a_fill_stays_once_its_column_has_had_holes():
    table, model = TABLE.copy(), build(MINIBATCH, missing="indicator")
    table.loc[70::9, "age"], table.loc[400::9, "income"] = np.nan, np.nan
    for part in PARTS:
        model.partial_fit(table[part], Y[part], [0, 1, 2])
    assert list(model.coef_names_[-2:]) == ["income is missing", "age is missing"]
    filled = table.fillna({"age": table["age"][:300].mean(), "income": table["income"].mean()})
    X = np.hstack([tables.expanded(filled, tables.levels_of(table)), table[["income", "age"]].isna()])
    expected = reference.logistic_log_proba(model.coef_, model.intercept_, X)
    assert_allclose(model.predict_log_proba(table), expected, atol=1e-9)


@pytest.mark.parametrize("name", STREAMING)
def test_a_loaded_model_takes_new_levels(name, tmp_path):
    model = build(name).partial_fit(TABLE[:300], Y[:300], [0, 1, 2])
    model.save(tmp_path / "model.npz")
    first, second = (
        each.partial_fit(TABLE[300:], Y[300:]).predict_proba(TABLE)
        for each in (model, fastclf.load(tmp_path / "model.npz"))
    )
    assert_allclose(first, second, atol=1e-12)
