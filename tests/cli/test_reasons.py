from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastclf

NAMES = ["007", "1e3", "=cmd()"]


@pytest.fixture
def expected(command, trees):
    """The contributions to trees.csv under model.npz, whose columns have awkward names."""
    table, is_oak = trees[:, :3].rename(dict(zip("abc", NAMES, strict=True))), trees["kind"] == "oak"
    table.write_csv("trees.csv")
    model = fastclf.LinearDiscriminantAnalysis(missing="marginalize").fit(table, is_oak)
    model.save("model.npz")
    X = table.to_numpy()
    return (X - X.mean(axis=0)) * model.coef_


@pytest.mark.parametrize(("output", "read"), [("out.parquet", pl.read_parquet), ("out.arrow", pl.read_ipc)])
def test_leading_columns_follow_the_scores_as_text(command, expected, output, read):
    command(f"score model.npz trees.csv --reasons 2 -o {output}")
    scores = read(output)
    assert scores.columns[3:] == [f"reason{n}_{what}" for n in (1, 2) for what in ("column", "contribution")]
    assert scores.dtypes[3:] == [pl.String, pl.Float64] * 2
    assert scores[:, 3::2].rows() == [tuple(NAMES[at] for at in row[:2]) for row in np.argsort(-expected)]
    assert_allclose(scores[:, 4::2], -np.sort(-expected)[:, :2], atol=1e-9)


@pytest.mark.parametrize(("option", "last"), [("", "'=cmd()"), ("--verbatim", "=cmd()")])
def test_a_name_is_never_a_formula(command, expected, option, last):
    scores = command(f"score model.npz trees.csv --reasons 1 {option} -o -").table(infer_schema=False)
    assert scores["reason1_column"].to_list() == [[*NAMES[:2], last][at] for at in expected.argmax(axis=1)]


def test_rows_with_no_reasons_stop_the_run_or_are_flagged(command, refusal, expected):
    Path("new.csv").write_text("\n".join([",".join(NAMES), "1,2,3", "1,x,3", "1,2,", "1,2,3"]))
    outcome = command("score model.npz new.csv --reasons 1 --bad-rows flag -o -")
    scores = outcome.table()
    assert "2 of 4 rows were bad" in outcome.err
    assert scores["reason1_contribution"].is_null().to_list() == [False, True, True, False]
    assert "LDA cannot explain" in scores["reason"][2]
    Path("new.csv").write_text("\n".join([",".join(NAMES), "1,x,3"]))
    assert (
        command("score model.npz new.csv --reasons 1 --bad-rows flag -o -").table().columns == scores.columns
    )
    Path("new.csv").write_text("\n".join([",".join(NAMES), "1,2,3", "1,2,"]))
    assert "new.csv: row 3, column '=cmd()' is NaN" in refusal(
        "score model.npz new.csv --reasons 1 -o out.csv"
    )


def test_a_model_with_no_names_takes_the_files(command, trees):
    X = trees[:, :3].to_numpy()
    model = fastclf.GaussianNB().fit(X, trees["kind"])
    model.save("model.npz")
    scores = command("score model.npz trees.csv --keep kind --top-k 1 --reasons 1 -o -").table()
    assert scores["reason1_column"].to_list() == ["abc"[at] for at in model.explain(X, 1)[0][:, 0]]


def test_refusals(command, refusal, trees):
    trees.with_columns(reason1_column=1).write_csv("new.csv")
    command("fit trees.csv --label kind --model nb -o model.npz")
    assert "the model has only 3 columns" in refusal("score model.npz trees.csv --reasons 4 -o -")
    assert "a column that scoring writes" in refusal(
        "score model.npz new.csv --keep reason1_column --reasons 1 -o -"
    )
    command("fit trees.csv --label kind --model qda -o model.npz")
    assert "products of columns" in refusal("score model.npz trees.csv --reasons 1 -o -")
