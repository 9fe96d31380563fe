"""What counts as a level, and what text is refused."""

import datetime
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastclf
from fastclf.rows import survey
from tests.categories import tables
from tests.categories.tables import build, customers
from tests.lineup import EXACT, LDA, NAIVE_BAYES

TABLE, Y = customers(120)
CODES = np.unique(TABLE["plan"], return_inverse=True)[1]
DAYS = pd.to_datetime(["2024-01-01", "2024-02-01", None])


def objects(*values):
    return pd.Series(list(values), dtype=object)


# Three different levels each.
COLUMNS = {
    "intervals": pd.Series(pd.cut([1, 7, 50], [0, 5, 10, 100])),
    "intervals and null": pd.Series(pd.cut([1, 7, 500], [0, 5, 10, 100])),
    "truth values": objects(True, False, None),
    "nullable truth values": pd.Series([True, False, None], dtype="boolean"),
    "times": pd.Series(DAYS),
    "zoned times": pd.Series(DAYS.tz_localize("Europe/Oslo")),
    "category of times": pd.Series(DAYS, dtype="category"),
    "dates": objects(datetime.date(2024, 1, 1), datetime.date(2024, 2, 1), None),
    "periods": pd.Series(DAYS.to_period("M")),
    "durations": pd.Series(pd.to_timedelta([1, 2, None], "D")),
    "big integers": pd.Series([2**62, 2**62 + 1, -5]),
    "big nullable integers": pd.Series([2**62, 2**62 + 1, None], dtype="Int64"),
    "category of big integers": pd.Series(pd.Categorical.from_codes([0, 1, -1], [2**62, 2**62 + 1])),
    "unsigned": pd.Series([2**64 - 1, 2**64 - 2, 0], dtype="uint64"),
    "fractions": pd.Series([0.1, 2, np.nan], dtype="float32"),
    "infinity": pd.Series([0.5, 2, np.inf]),
    "decimals": objects(Decimal("0.10"), Decimal("2"), None),
    "mixed": objects("a", 1, 2.5),
    "pandas' NA": objects("a", "b", pd.NA),
    "leading zeros": objects("01", "1", "001"),
    "the word None": objects("None", "nan", None),
    "bytes": objects(b"a", b"\xff", None),
    "Polars big integers": pl.Series([2**62, 2**62 + 1, None]),
    "Polars small integers": pl.Series([-1, 0, None], dtype=pl.Int8),
    "Polars truth values": pl.Series([True, False, None]),
    "Polars dates": pl.Series([datetime.date(2024, 1, 1), datetime.date(2024, 2, 1), None]),
    "Polars decimals": pl.Series([Decimal("0.10"), Decimal("2.00"), None]),
    "Arrow big integers": pa.array([2**62, 2**62 + 1, None]),
    "Arrow truth values": pa.array([True, False, None]),
    "Arrow times": pa.array(DAYS),
}


def beside_age(column):
    if isinstance(column, pd.Series):
        return TABLE[["age"]].assign(plan=column.iloc[CODES].reset_index(drop=True))
    if isinstance(column, pl.Series):
        return pl.DataFrame({"age": TABLE["age"].to_numpy(), "plan": column.gather(CODES)})
    return pa.table({"age": TABLE["age"].to_numpy(), "plan": column.take(CODES)})


def assert_scored_as_plans(model, table):
    expected = np.exp(tables.expected_log_proba(model, TABLE[["age", "plan"]], Y))
    with warnings.catch_warnings():
        warnings.simplefilter("error", fastclf.UnseenLevelWarning)
        for rows in (1, 8, 120):
            assert_allclose(model.predict_proba(table[:rows]), expected[:rows], atol=1e-9)


@pytest.mark.parametrize("kind", COLUMNS)
def test_levels_of_any_type_are_recognised_again(kind, tmp_path):
    table = beside_age(COLUMNS[kind])
    model = build(NAIVE_BAYES, categorical_features=["plan"]).fit(table, Y)
    model.save(tmp_path / "model.npz")
    for each in (model, fastclf.load(tmp_path / "model.npz")):
        assert_scored_as_plans(each, table)


@pytest.mark.parametrize(
    ("fitted", "scored"),
    [
        (objects("a b", "é", None), objects(" a  b\u00a0", "e\u0301", " ")),
        (objects("a", "b", ""), objects("a", "b", np.nan)),
        (pd.Series([1, 2, 30]), pd.Series([1.0, 2.0, 30.0])),
        (pd.Series([1, 2, np.nan]), pl.Series(["1", "2.0", None])),
        (objects("1", "2", "x"), objects(1, 2.0, "x")),
        (COLUMNS["fractions"], pd.Series([0.1, 2, np.nan])),
        (COLUMNS["truth values"], pl.Series(["true", "false", None])),
        (objects("True", "False", None), COLUMNS["Polars truth values"]),
        (COLUMNS["times"], COLUMNS["Polars dates"]),
        (COLUMNS["dates"], COLUMNS["Arrow times"]),
        (COLUMNS["zoned times"], pl.from_pandas(COLUMNS["zoned times"])),
        (COLUMNS["durations"], pl.from_pandas(COLUMNS["durations"])),
        (COLUMNS["big nullable integers"], COLUMNS["Polars big integers"]),
    ],
)
def test_another_spelling_is_the_same_level(fitted, scored):
    model = build(NAIVE_BAYES, categorical_features=["plan"]).fit(beside_age(fitted), Y)
    assert_scored_as_plans(model, beside_age(scored))


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (pd.Series(pd.Categorical(["s", "l", None], ["s", "m", "l"], ordered=True)), ["s", "l", None]),
        (pd.Series(pd.Categorical(["s", "l", None], ["s", "m", "l"])), ["l", "s", None]),
        (pl.Series(["s", "l", None], dtype=pl.Enum(["s", "m", "l"])), ["s", "l", None]),
        (COLUMNS["intervals"], ["(0, 5]", "(5, 10]", "(10, 100]"]),
        (pd.Series([10.0, 9.0, np.nan], dtype="category"), [9, 10, None]),
        (objects("a ", " a", "b"), ["a", "b"]),
    ],
)
def test_the_order_of_levels(column, levels):
    assert tables.listed(build(EXACT).fit(beside_age(column), Y)) == {"plan": levels}


@pytest.mark.parametrize("value", ["same", None])
def test_a_single_level_changes_nothing(name, value):
    table = TABLE.assign(only=pd.Series([value] * 120, dtype="string"))
    tables.assert_right_fit(build(name).fit(table, Y), table, Y)


@pytest.mark.parametrize(
    "texts",
    [
        ("1.5", "2", "n/a"),
        ("$1,200", "$30", "€5"),
        ("10%", "2.5 %", "?"),
        ("2024-01-05", "2024-02-06", "unknown"),
        ("5/1/2024", "6/1/2024", "7/1/2024"),
    ],
    ids=str,
)
def test_dirty_numbers_are_refused_unless_declared(texts):
    table = beside_age(objects(*texts))
    with pytest.raises(ValueError, match=r"column 'plan' holds .* as text.*drop it.*categorical_features"):
        build(EXACT).fit(table, Y)
    assert_scored_as_plans(build(LDA, categorical_features=["plan"]).fit(table, Y), table)
    assert_scored_as_plans(build(LDA).fit(table.astype({"plan": "category"}), Y), table)


@pytest.mark.parametrize(
    ("rows", "size", "is_refused"), [(1000, 901, True), (1000, 900, False), (999, 999, False)]
)
def test_identifiers(rows, size, is_refused):
    table, y = pd.DataFrame({"id": [f"u{row % size}" for row in range(rows)]}), np.arange(rows) % 2
    build(NAIVE_BAYES).fit(table.astype("category"), y)
    model = build(NAIVE_BAYES, categorical_features=["id"] if is_refused else "from_dtype").fit(table, y)
    assert len(model.categories_["id"]) == size
    if is_refused:
        with pytest.raises(ValueError, match=r"column 'id' looks like an identifier.*categorical_features"):
            build(NAIVE_BAYES).fit(table, y)


def test_text_is_judged_once_for_a_fit():
    model = build(NAIVE_BAYES).partial_fit(TABLE[["age", "plan"]], Y)
    model.partial_fit(beside_age(objects("1", "2", "3")), Y)
    assert len(model.categories_["plan"]) == 6


@pytest.mark.parametrize("kind", ["times", "dates", "Polars dates", "Arrow times"])
def test_a_date_column_is_called_one(kind):
    with pytest.raises((TypeError, ValueError), match=r"column 'plan' holds .*(?i:date|time).*drop"):
        build(EXACT).fit(beside_age(COLUMNS[kind]), Y)


def test_the_limit_on_levels(name, monkeypatch):
    monkeypatch.setattr(survey, "MOST_LEVELS", 3)
    build(name).fit(TABLE.drop(columns="city"), Y)
    with pytest.raises(ValueError, match="column 'city' has more than 3 levels"):
        build(name).fit(TABLE, Y)


def test_an_empty_table_cannot_be_fitted(name):
    with pytest.raises(ValueError, match=r"empty|0 sample"):
        build(name).fit(TABLE[:0], Y[:0])
