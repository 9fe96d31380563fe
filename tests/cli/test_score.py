import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import fastclf
from fastclf.rows import file_features
from tests import reference

CLASSES = ["01", "NA", "oak"]


@pytest.fixture
def X(trees):
    return trees[:, :3].to_numpy()


@pytest.fixture
def oracle(command, trees, X):
    """The reference fit of what is now in model.npz."""
    command("fit trees.csv --label kind --model qda -o model.npz")
    return reference.qda(X, trees["kind"].to_numpy())


@pytest.fixture
def binary(trees):
    """A model with integer labels from Python, as binary.npz."""
    labels = (trees["kind"] == "oak").cast(pl.Int64)
    trees.with_columns(kind=labels).write_csv("trees.csv")
    model = fastclf.LogisticRegression().fit(trees.drop("kind"), labels)
    model.save("binary.npz")
    return model


@pytest.mark.parametrize(("output", "read"), [("out.parquet", pl.read_parquet), ("out.arrow", pl.read_ipc)])
def test_kept_columns_then_prediction_then_probabilities(
    command, trees, oracle, X, output, read, monkeypatch
):
    monkeypatch.setattr(file_features, "MOST_CELLS", 200)
    ids = [f"{row:07d}" for row in range(300)]
    trees.select("c", "kind", "b", "a", id=pl.Series(ids)).write_csv("new.csv")
    assert command(f"score model.npz new.csv --keep id --keep kind -o {output}") == ("", "")
    scores, expected = read(output), oracle.predict_proba(X)
    assert scores.columns == ["id", "kind", "prediction", "proba_01", "proba_NA", "proba_oak"]
    assert scores["id"].to_list() == ids
    assert scores["prediction"].to_list() == [CLASSES[best] for best in expected.argmax(axis=1)]
    assert_allclose(scores[:, 3:], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("dtypes", "real"),
    [
        ([pl.Float32] * 3, pl.Float32),
        ([pl.Float32, pl.Int8, pl.Boolean], pl.Float64),
        ([getattr(pl, "Float16", pl.Float32), pl.Int128, pl.Decimal(10, 2)], pl.Float64),
    ],
)
def test_typed_columns(command, trees, oracle, dtypes, real):
    typed = trees[:, :3].cast(dict(zip("abc", dtypes, strict=True)))
    typed.write_ipc("new.arrow")
    command("score model.npz new.arrow -o out.parquet")
    scores = pl.read_parquet("out.parquet")[:, 1:]
    assert scores.dtypes == [real] * 3
    assert_allclose(scores, oracle.predict_proba(typed.cast(pl.Float64).to_numpy()), atol=1e-4)


def test_top_k_and_log_density(command, oracle, X):
    scores = command("score model.npz trees.csv --top-k 2 --log-density -o -").table(infer_schema=False)
    expected = oracle.predict_proba(X)
    assert scores.columns[1:] == ["top1_class", "top1_proba", "top2_class", "top2_proba", "log_density"]
    assert scores["top2_class"].to_list() == [CLASSES[second] for second in expected.argsort()[:, 1]]
    assert_allclose(scores["top2_proba"].cast(float), np.sort(expected)[:, 1], atol=1e-9)
    assert_allclose(scores["log_density"].cast(float), oracle.score_samples(X), atol=1e-9)


def test_unnamed_classes_share_the_rest_of_the_priors(command, trees, oracle, X):
    scores = command("score model.npz trees.csv --prior oak=0.9 -o -").table(infer_schema=False)
    counts = np.unique(trees["kind"], return_counts=True)[1][:2]
    expected = reference.qda(X, trees["kind"].to_numpy(), priors=[*(0.1 * counts / counts.sum()), 0.9])
    assert_allclose(scores[:, 1:].cast(pl.Float64), expected.predict_proba(X), atol=1e-9)


def test_priors_of_a_logistic_model(command, trees, binary):
    scores = command("score binary.npz trees.csv --prior 1=0.02 -o -").table()
    share = (trees["kind"] == "oak").mean()
    odds = np.exp(binary.decision_function(trees)) * (0.02 / 0.98) / (share / (1 - share))
    assert_allclose(scores["proba_1"], odds / (1 + odds), atol=1e-9)


def test_threshold(command, trees, binary):
    scores = command("score binary.npz trees.csv --threshold 0.2 -o -").table()
    assert scores["prediction"].to_list() == (binary.predict_proba(trees)[:, 1] >= 0.2).tolist()
    assert scores["prediction"].to_list() != binary.predict(trees).tolist()


def test_bad_rows_stop_the_run_or_are_flagged(command, refusal, trees):
    trees.with_columns(soil=np.resize(["clay", "sand"], 300)).write_csv("trees.csv")
    command("fit trees.csv --label kind --set unseen=error --model qda -o model.npz")
    rows = ["1,2,3,clay", "1e200,2,3,clay", "1,=1+1,3,clay", "1,2,3,peat", "1,2,,sand", "1,2,3,clay"]
    Path("new.csv").write_text("\n".join(["a,b,c,soil", *rows]))
    Path("out.csv").write_text("earlier")
    assert "new.csv: row 4, column 'b' holds '=1+1'" in refusal("score model.npz new.csv -o out.csv")
    assert Path("out.csv").read_text() == "earlier"
    assert not list(Path().glob(".*"))

    outcome = command("score model.npz new.csv --bad-rows flag -o -")
    scores = outcome.table()
    assert "4 of 6 rows were bad" in outcome.err
    assert scores["proba_oak"].is_null().to_list() == [False, True, True, True, True, False]
    assert scores.row(0) == scores.row(5)
    for reason, part in zip(
        scores["reason"][1:5], ["overflow", "'b'", "not seen", "'c' is empty"], strict=True
    ):
        assert reason[0].isalpha() and part in reason

    Path("new.csv").write_text("\n".join(["a,b,c,soil", *rows[:2]]))
    assert "new.csv: row 3 is so far from the training data" in refusal("score model.npz new.csv -o out.csv")


def test_file_without_rows_gives_a_header(command, oracle):
    Path("new.csv").write_text("a,b,c\n")
    assert command("score model.npz new.csv -o -").out == "prediction,proba_01,proba_NA,proba_oak\n"


def test_spreadsheet_export_scores_as_the_clean_file(command, trees, oracle):
    body = trees.rename({"a": " A "}).write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    Path("new.csv").write_text(f"Bäume\r\n\r\n{body};;;\r\n", encoding="cp1252", newline="")
    assert command("score model.npz new.csv --encoding cp1252 -o -") == command(
        "score model.npz trees.csv -o -"
    )


def test_model_without_names_takes_columns_in_order(command, refusal, trees, X):
    model = fastclf.GaussianNB().fit(X, trees["kind"])
    model.save("model.npz")
    outcome = command("score model.npz trees.csv --keep kind -o -")
    assert "taken in order: 'a', 'b', 'c'" in outcome.err
    assert_allclose(outcome.table(infer_schema=False)[:, 2:].cast(pl.Float64), model.predict_proba(X))
    assert "3 unnamed columns" in refusal("score model.npz trees.csv -o -")
    trees[:, :3].write_csv("bare.csv", include_header=False)
    assert "add a header" in refusal("score model.npz bare.csv -o -")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.npz trees.csv -o trees.csv", "is also an input"),
        ("model.npz trees.csv -o out.xlsx", "unknown format"),
        ("model.npz absent.csv -o -", "absent.csv: no such file"),
        ("absent.npz trees.csv -o -", "absent.npz: No such file"),
        ("trees.csv model.npz -o -", "not a fastclf model"),
        ("model.npz trees.csv -o - --keep prediction", "name of a column that scoring writes"),
        ("model.npz trees.csv -o - --top-k 4", "only 3 classes"),
        ("model.npz trees.csv -o - --threshold 0.5", "two classes"),
        ("model.npz trees.csv -o - --prior 1=0.5", "the classes are '01', 'NA', 'oak'"),
        ("model.npz trees.csv -o - --prior oak", "not CLASS=P"),
        ("model.npz trees.csv -o - --prior oak=0.7 --prior NA=0.7", "add up to 1.4"),
        ("binary.npz trees.csv -o - --threshold nan", "from 0 to 1"),
        ("binary.npz trees.csv -o - --log-density", "not a LogisticRegression"),
    ],
)
def test_mistakes_get_one_line(refusal, oracle, binary, line, message):
    assert message in refusal(f"score {line}")


def test_evaluation_matches_scikit_learn(command, refusal, trees, binary):
    assert "--label" in refusal("evaluate binary.npz trees.csv")
    figures = json.loads(command("evaluate binary.npz trees.csv --label kind --json --plot report.png").out)
    truth, proba = (trees["kind"] == "oak").to_numpy(), binary.predict_proba(trees)[:, 1]
    assert figures["confusion_matrix"] == metrics.confusion_matrix(truth, proba > 0.5).tolist()
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(truth, proba))
    assert figures["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, proba))
    assert figures["brier_score"] == pytest.approx(metrics.brier_score_loss(truth, proba))
    assert sum(decile["rows"] for decile in figures["deciles"]) == len(truth)
    assert Path("report.png").read_bytes().startswith(b"\x89PNG")
    trees.with_columns(kind=truth).write_parquet("truths.parquet")
    assert (
        f"accuracy     {figures['accuracy']:.4f}"
        in command("evaluate binary.npz truths.parquet --label kind").out
    )


def test_evaluation_of_an_unknown_class(command, refusal, oracle):
    Path("new.csv").write_text("a,b,c,kind\n1,2,3,01\n1,2,3,1\n")
    assert "row 3, column 'kind' holds '1', but the classes are" in refusal("evaluate model.npz new.csv")
    assert json.loads(command("evaluate model.npz new.csv --bad-rows flag --json").out)["support"] == [
        1,
        0,
        0,
    ]


def test_labels_are_printed_as_text(command):
    Path("t.csv").write_text("x,kind\n1,[/red]\n2,[/red]\n5,\x1b[2J\n7,\x1b[2J\n")
    command("fit t.csv --label kind --model lda -o model.npz")
    for report in (command("info model.npz").out, command("evaluate model.npz t.csv").out):
        assert "[/red]" in report and r"\x1b[2J" in report and "\x1b" not in report
