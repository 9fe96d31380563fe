"""One table gives one model and the same scores, whatever holds it and however it numbers its levels."""

from concurrent.futures import ThreadPoolExecutor

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastclf
from fastclf.rows import files as file_rows
from tests.categories import tables
from tests.categories.tables import assert_right_fit, build, customers
from tests.cli.test_fit import KINDS
from tests.lineup import CV, EXACT, LOGISTIC, NAIVE_BAYES, QDA

pytestmark = pytest.mark.filterwarnings("ignore::fastclf.UnseenLevelWarning")

TEXT = ["city", "plan"]
# Each part brings new levels.
TABLE, Y = customers()
ORDER = np.argsort(TABLE["plan"].to_numpy(), kind="stable")[::-1]
TABLE, Y = TABLE.iloc[ORDER].reset_index(drop=True), Y[ORDER]


def pandas_as(dtype):
    return lambda table: table.astype(dict.fromkeys(TEXT, dtype))


def reversed_categories(table):
    levels = {key: ["unused", *sorted(set(table[key].dropna()), reverse=True)] for key in TEXT}
    return table.astype({key: pd.CategoricalDtype(levels[key]) for key in TEXT})


def enums(table):
    levels = {key: ["A", *sorted(set(table[key].dropna()))] for key in TEXT}
    return pl.from_pandas(table).cast({key: pl.Enum(levels[key]) for key in TEXT})


def arrow(table, change=lambda array: array):
    def column(key):
        cells = pa.array(table[key], pa.string() if key in TEXT else None)
        parts = [cells[start : start + 97] for start in range(0, len(cells) + 97, 97)]
        return pa.chunked_array(list(map(change, parts)) if key in TEXT else parts)

    return pa.table({key: column(key) for key in table})


HOLDERS = {
    "pandas object": pandas_as(object),
    "pandas string": pandas_as("string[python]"),
    "pandas Arrow string": pandas_as("string[pyarrow]"),
    "pandas category": pandas_as("category"),
    "pandas reversed category": reversed_categories,
    "pandas Arrow dictionary": lambda it: arrow(it, pa.Array.dictionary_encode).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "Polars String": pl.from_pandas,
    "Polars Categorical": lambda it: pl.from_pandas(it).cast(dict.fromkeys(TEXT, pl.Categorical)),
    "Polars Enum": enums,
    "Arrow": arrow,
    "Arrow dictionaries": lambda it: arrow(it, pa.Array.dictionary_encode),
    "Arrow encoded nulls": lambda it: arrow(it, lambda part: part.dictionary_encode("encode")),
}
holders = pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)


@holders
def test_the_same_model(name, hold):
    model = build(name).fit(hold(TABLE), Y)
    assert_right_fit(model, TABLE, Y)
    assert_allclose(model.predict_proba(hold(TABLE)), model.predict_proba(TABLE), atol=1e-12)


@holders
@pytest.mark.parametrize("name", [EXACT, NAIVE_BAYES, QDA])
def test_slices_score_as_the_whole(name, hold):
    """On both sides of the short cut for few rows, with a dictionary whose values come into use in turn."""
    model, new = build(name).fit(TABLE, Y), TABLE.copy()
    new.loc[::5, "city"], new.loc[::7, "plan"], new.loc[1::9, "plan"] = "Bergen", None, " pro "
    expected = np.exp(tables.expected_log_proba(model, TABLE, Y, given=new.replace(" pro ", "pro")))
    held = hold(new)
    for start, rows in [(2, 0), (2, 1), (7, 1), (0, 8), (2, 9), (95, 8), (590, 10), (290, 20), (0, 600)]:
        part = slice(start, start + rows)
        assert_allclose(model.predict_proba(held[part]), expected[part], atol=1e-8)
        if rows:
            assert_allclose(model.predict_proba(hold(new[part])), expected[part], atol=1e-8)


@holders
def test_a_slice_has_only_its_own_levels(hold):
    model = build(NAIVE_BAYES).fit(hold(TABLE)[250:], Y[250:])
    assert_right_fit(model, TABLE[250:], Y[250:], given=TABLE)


def test_threads_score_other_dictionaries_at_once():
    model = build(EXACT).fit(TABLE, Y)
    expected, held = model.predict_proba(TABLE), [hold(TABLE) for hold in HOLDERS.values()]

    def check(turn):
        part = slice(turn, turn + 30)
        assert_allclose(model.predict_proba(held[turn // 3 % len(held)][part]), expected[part], atol=1e-12)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(400)))


def test_polars_categories_that_are_made_anew():
    model = build(EXACT).fit(TABLE, Y)
    expected = model.predict_proba(TABLE)
    for start in (0, 580, 300, 10):
        part, dtype = slice(start, start + 20), pl.Categorical(pl.Categories("fastclf tests"))
        scores = model.predict_proba(pl.from_pandas(TABLE[part]).cast(dict.fromkeys(TEXT, dtype)))
        assert_allclose(scores, expected[part], atol=1e-12)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("kind", ["csv", "parquet", "dictionary"])
def test_files(name, kind, is_streamed, command, monkeypatch):
    if is_streamed:
        monkeypatch.setattr(file_rows, "_SMALL_BYTES", 0)
    weights = tables.some_zero_weights(len(Y))
    whole = HOLDERS["Polars Categorical" if kind == "dictionary" else "Polars String"](TABLE)
    for at, part in enumerate(whole.with_columns(kind=Y, w=weights).iter_slices(150)):
        part.write_csv(f"part-{at}.csv") if kind == "csv" else part.write_parquet(f"part-{at}.parquet")
    settings = ["--set", "shrinkages=[0.0]"] * (name == CV)
    command(f"fit part-* --label kind --weight w --model {KINDS[name]} -o model.npz", *settings)
    model = fastclf.load("model.npz")
    assert_right_fit(model, TABLE, Y, weights)
    assert_allclose(
        command("score model.npz part-* -o -").table()[:, 1:], model.predict_proba(TABLE), atol=1e-8
    )


@pytest.mark.parametrize("kind", ["text", "unknown categories"])
def test_dask(name, kind):
    with dask.config.set(scheduler="synchronous"):
        frame = dd.from_pandas(TABLE.assign(kind=Y), npartitions=3)
        frame = frame if kind == "text" else pandas_as("category")(frame)
        model = build(name).fit(frame, "kind")
        assert_right_fit(model, TABLE, Y)
        assert_allclose(
            np.asarray(model.predict_proba(frame).compute()), model.predict_proba(TABLE), atol=1e-12
        )


@pytest.mark.parametrize("name", LOGISTIC)
def test_holes_in_some_parts_only(name, command, monkeypatch):
    monkeypatch.setattr(file_rows, "_SMALL_BYTES", 0)
    table = TABLE.assign(kind=Y, age=TABLE["age"].mask((TABLE.index < 220) & (TABLE.index % 20 > 0)))
    table.loc[:199, "age"] = np.nan
    for at in range(3):
        table[200 * at : 200 * at + 200].to_csv(f"part-{at}.csv", index=False)
    settings = "--set missing=indicator --set standardize=true"
    command(f"fit part-* --label kind --model {KINDS[name]} {settings} -o model.npz")
    held, spread = (build(name, missing="indicator", standardize=True) for _ in range(2))
    with dask.config.set(scheduler="synchronous"):
        spread.fit(dd.from_pandas(table, npartitions=3), "kind")
    expected, atol = held.fit(table, "kind").predict_proba(table), 1e-3 if name == EXACT else 0.1
    assert_allclose(spread.predict_proba(table), expected, atol=atol)
    assert_allclose(command("score model.npz part-* -o -").table()[:, 1:], expected, atol=atol)
