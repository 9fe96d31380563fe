"""The command reads raw tables through the same code."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastclf
from tests.categories import tables
from tests.categories.tables import customers

pytestmark = pytest.mark.filterwarnings("ignore::fastclf.UnseenLevelWarning")

TABLE, Y = customers()
FIT = "fit --label kind --model logistic -o model.npz"


def write(path, table=TABLE):
    table = table.assign(kind=Y)
    table.to_parquet(path) if path.endswith("parquet") else table.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_one_warning_tells_of_the_unseen_levels_in_all_files(command, extension):
    command(FIT, write("t.csv"))
    new = TABLE.copy()
    new.loc[:4, "city"], new.loc[3:4, "plan"] = "Bergen", None
    paths = [write(f"{stem}.{extension}", new) for stem in "ab"]
    scored, evaluated = (
        command(line, *paths) for line in ("score model.npz -o -", "evaluate model.npz --json")
    )
    for outcome in (scored, evaluated):
        (warning,) = [line for line in outcome.err.splitlines() if "warning" in line]
        assert "10 rows of column 'city'" in warning and "4 rows of column 'plan'" in warning
    model = fastclf.load("model.npz")
    assert_allclose(scored.table()[600:, 1:], model.predict_proba(new), atol=1e-9)
    assert json.loads(evaluated.out)["accuracy"] == pytest.approx(model.score(new, Y))


def test_on_request_an_unseen_level_is_a_bad_row(command, refusal):
    command(f"{FIT} --set unseen=error", write("t.csv"))
    write("new.csv", TABLE.replace("free", "gold"))
    assert "column 'plan' holds 'gold', a level not seen" in refusal("score model.npz new.csv -o out.csv")
    scores = command("score model.npz new.csv --bad-rows flag -o -").table()
    assert scores["reason"].is_not_null().to_list() == (TABLE["plan"] == "free").tolist()


def test_digits_are_codes_when_named_or_stored_as_a_dictionary(command):
    table = TABLE.assign(plan=TABLE["plan"].map({"basic": 10, "free": 9, "pro": -1}).astype(int))
    for arguments in (
        [write("t.csv", table), "--categorical", "plan"],
        [write("t.parquet", table), "--categorical", "plan"],
        [write("texts.parquet", table.astype({"plan": str}).astype({"plan": "category"}))],
    ):
        command(FIT, *arguments)
        assert sorted(map(int, fastclf.load("model.npz").categories_["plan"])) == [-1, 9, 10]
    command(FIT, "t.csv")
    assert list(fastclf.load("model.npz").categories_) == ["city"]


def test_a_column_of_numbers_with_a_slip_is_refused(refusal):
    write("t.csv", TABLE.assign(age=TABLE["age"].astype(object).mask(TABLE.index == 0, "unknown")))
    assert "'age'" in refusal(FIT, "t.csv")


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_a_text_column_may_be_empty_in_the_first_file(command, extension):
    early = TABLE.assign(city=None)
    command(FIT, write(f"a.{extension}", early), write(f"b.{extension}"))
    tables.assert_right_fit(fastclf.load("model.npz"), pd.concat([early, TABLE]), np.tile(Y, 2))


def test_a_text_column_may_start_late_in_a_file(command):
    rows = np.arange(50_000)
    coupons = np.where(rows < 49_900, None, "spring")
    pd.DataFrame({"x": rows % 13, "coupon": coupons, "kind": rows % 2}).to_csv("t.csv", index=False)
    command(FIT, "t.csv")
    assert tables.listed(fastclf.load("model.npz")) == {"coupon": ["spring", None]}


def test_a_file_is_scored_as_pandas_reads_it(command):
    """Truth values, and codes that a null has turned into floats."""
    table = TABLE.assign(member=np.resize([True, False, None], 600), shop=np.resize([7, 12, np.nan, 3], 600))
    write("t.csv", table)
    table = pd.read_csv("t.csv")
    model = fastclf.GaussianNB(categorical_features=["member", "shop"]).fit(table, "kind")
    model.save("python.npz")
    command("fit t.csv --label kind --model nb -o model.npz --categorical member --categorical shop")
    for path in ("python.npz", "model.npz"):
        outcome = command(f"score {path} t.csv -o -")
        assert "warning" not in outcome.err
        assert_allclose(outcome.table()[:, 1:], model.predict_proba(table), atol=1e-9)
        assert_allclose(fastclf.load(path).predict_proba(table), model.predict_proba(table), atol=1e-9)
    assert tables.listed(fastclf.load("model.npz"))["shop"] == [3, 7, 12, None]


@pytest.mark.parametrize("model", [fastclf.LogisticRegression, fastclf.GaussianNB])
def test_info_is_brief(command, model):
    table = pd.DataFrame({"shop": pd.Categorical([f"s{row}" for row in range(100_000)])})
    model().fit(table, np.arange(100_000) % 2).save("model.npz")
    printed = command("info model.npz").out
    assert "100,000" in printed and len(printed) < 3000
