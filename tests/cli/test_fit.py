import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastclf
from fastclf.rows import files as file_rows
from tests import datasets, lineup, reference
from tests.categories.tables import customers

KINDS = dict(zip(lineup.ALL, ["lda", "qda", "nb", "rda", "logistic", "minibatch"], strict=True))
FIT = "fit --label kind --model lda -o model.npz"


@pytest.fixture
def streamed(monkeypatch):
    """Treat even small files as too large to hold."""
    monkeypatch.setattr(file_rows, "_SMALL_BYTES", 0)


def test_small_file_gives_the_model_of_its_rows(name, command, trees):
    command(f"fit trees.csv --label kind --model {KINDS[name]} -o model.npz")
    expected = lineup.build(name).fit(trees.drop("kind"), trees["kind"])
    assert_allclose(fastclf.load("model.npz").predict_proba(trees), expected.predict_proba(trees), atol=1e-6)


def test_streamed_parts_sorted_by_label_give_the_right_fit(name, command, streamed):
    X, y = datasets.correlated(rows=3000, columns=3)
    X, y, weights = X[y.argsort()], np.sort(y), datasets.weights(3000)
    table = pl.DataFrame(X, ["a", "b", "c"]).with_columns(kind=y, w=weights)
    table.clear().write_csv("part-99.csv")
    for index, part in enumerate(table.iter_slices(150)):
        write, extension = [(part.write_csv, "csv"), (part.write_parquet, "parquet")][index % 2]
        write(f"part-{index}.{extension}")
    command(f"fit part-* --label kind --weight w --model {KINDS[name]} -o model.npz")
    lineup.assert_right_fit(fastclf.load("model.npz"), X, y, weights, given=table)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_categorical_columns_are_encoded_and_python_applies_the_levels(command, trees, request, is_streamed):
    if is_streamed:
        request.getfixturevalue("streamed")
    soil, wet = np.arange(300) % 3, np.arange(300) % 7 < 3
    trees.with_columns(soil=soil, wet=wet).write_csv("trees.csv")
    command(f"{FIT} trees.csv --categorical SOIL --categorical wet --set unseen=error")
    X = np.column_stack([trees[:, :3], soil == 1, soil == 2, wet])
    expected = reference.lda(X, trees["kind"].to_numpy()).predict_proba(X)
    model, frame = fastclf.load("model.npz"), trees.to_pandas().assign(soil=soil, wet=wet)
    for given in (
        frame,
        frame.astype({"soil": float}),
        frame.astype({"soil": "category"}),
        pl.from_pandas(frame),
    ):
        assert_allclose(model.predict_proba(given), expected, atol=1e-9)
    assert model.predict_proba(frame[:0]).shape == (0, 3)
    with pytest.raises(ValueError, match=r"row 2, column 'soil' is '?4'?, a level not seen"):
        model.predict(frame.assign(soil=soil**2))
    assert "soil: 0, 1, 2" in command("info model.npz").out


@pytest.mark.parametrize(
    ("first", "second", "classes"),
    [("2", "10", [1, 2, 10]), ("02", "10", ["02", "1", "10"]), ("2", "x", ["1", "2", "x"])],
)
def test_text_labels_are_integers_only_if_all_are_spelt_so(command, first, second, classes):
    Path("1.csv").write_text(f"x,kind\n1,1\n2,1\n3,{first}\n5,{first}\n")
    Path("2.csv").write_text(f"x,kind\n7,{second}\n9,{second}\n")
    command(f"{FIT} 1.csv 2.csv")
    assert fastclf.load("model.npz").classes_.tolist() == classes


@pytest.mark.parametrize(
    "dtype", [pl.Date, pl.Datetime("ns"), pl.Datetime("us", "Europe/Paris"), pl.Boolean, pl.Float32], ids=str
)
def test_typed_labels_and_levels_are_recognised_again(command, dtype):
    kinds = pl.Series([0, 0, 0, 1, 1, 1]) * (1000 if dtype.is_temporal() else 1)
    table = pl.DataFrame({"x": [1, 2, 3, 7, 8, 9], "kind": kinds.cast(dtype)})
    table = table.with_columns(group=table["kind"].shuffle(1))
    table.write_parquet("t.parquet")
    command(f"{FIT} t.parquet --categorical group")
    assert json.loads(command("evaluate model.npz t.parquet --json").out)["confusion_matrix"] == [
        [3, 0],
        [0, 3],
    ]
    assert fastclf.load("model.npz").predict_proba(table.to_pandas()).argmax(axis=1).tolist() == [
        0,
        0,
        0,
        1,
        1,
        1,
    ]


def test_labels_of_clashing_types_are_refused(refusal):
    Path("1.csv").write_text("x,kind\n1,True\n2,False\n")
    pl.DataFrame({"x": [1, 2], "kind": [True, False]}).write_parquet("2.parquet")
    assert "2.parquet: column 'kind' holds Boolean labels" in refusal(f"{FIT} 1.csv 2.parquet")


def test_settings_reach_the_estimator(command, trees):
    command(
        "fit trees.csv --label kind --model logistic -o model.npz --set C=inf --set fit_intercept=false",
        *("--set", 'class_weight={"oak": 2}'),
    )
    model = fastclf.load("model.npz")
    assert (model.C, model.fit_intercept, model.class_weight) == (np.inf, False, {"oak": 2})


@pytest.mark.parametrize("name", lineup.GAUSSIAN)
@pytest.mark.parametrize("is_held", [True, False])
def test_gaussians_fit_and_score_around_empty_cells(command, trees, name, is_held, monkeypatch):
    if not is_held:
        monkeypatch.setattr("fastclf.rows.file_features.MOST_CELLS", 300)
        monkeypatch.setattr("fastclf.gaussian.incomplete.COPY_BYTES", 0)
    holed = trees.with_columns(pl.when(pl.int_range(300) % 5 > 0).then("a"))
    holed.write_csv("trees.csv")
    command(f"fit trees.csv --label kind --model {KINDS[name]} --set missing=marginalize -o model.npz")
    expected = lineup.build(name, missing="marginalize").fit(holed, "kind").predict_proba(holed)
    assert_allclose(command("score model.npz trees.csv -o -").table()[:, 1:], expected, atol=1e-9)


@pytest.mark.parametrize("kind", ["lda", "nb"])
def test_a_file_of_one_class_is_refused(refusal, trees, kind):
    trees.with_columns(kind=pl.lit("oak")).write_csv("trees.csv")
    assert "only one class" in refusal(f"fit trees.csv --label kind --model {kind} -o model.npz")
    assert not Path("model.npz").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--label a", "'a' holds continuous values"),
        ("--label species", "has no column 'species'"),
        ("--categorical kind", "give it one role"),
        ("--drop a --drop b --drop c", "no column left"),
        ("--set C=1", "one of lda's missing, n_components"),
        ("--set shrinkage=lots", "'shrinkage' parameter"),
        ("-o trees.csv", "is also an input"),
        ("-o -", "cannot go to standard output"),
        ("--encoding hex", "unknown encoding 'hex'"),
        ("~absent.csv", "~absent.csv: no such file"),
        ("-o absent/model.npz", "absent/model.npz: No such file"),
    ],
)
def test_mistakes_get_one_line_and_leave_no_file(refusal, trees, options, message):
    assert message in refusal(f"{FIT} trees.csv {options}")
    assert [path.name for path in Path().iterdir()] == ["trees.csv"]


def test_bad_weight_is_named_by_file_row_and_column(refusal):
    Path("t.csv").write_text("x,w,kind\n1,1,a\n\n2,-1,b\n")
    assert "t.csv: row 4, column 'w' has a weight of -1.0" in refusal(f"{FIT} t.csv --weight w")


def test_empty_weight_is_not_marginalized(refusal):
    Path("t.csv").write_text("x,w,kind\n1,1,a\n2,,b\n")
    message = refusal(f"{FIT} t.csv --weight w --model nb --set missing=marginalize")
    assert "t.csv: row 3, column 'w' has a weight of NaN" in message


def test_empty_name_is_not_the_working_folder(refusal, trees):
    assert "name is empty" in refusal(FIT, "")


def test_file_whose_name_starts_with_a_tilde(command, trees):
    Path("trees.csv").rename("~trees.csv")
    command(f"{FIT} ~trees.csv")
    assert list(fastclf.load("model.npz").classes_) == ["01", "NA", "oak"]


@pytest.mark.parametrize("dtype", [pl.Decimal(9, 0), pl.Time, pl.Int128, pl.UInt128], ids=str)
def test_labels_that_numpy_cannot_hold_are_refused_by_name(refusal, dtype):
    pl.DataFrame({"x": [1, 2], "kind": pl.Series([0, 1]).cast(dtype)}).write_parquet("t.parquet")
    assert f"t.parquet: column 'kind' holds {dtype}" in refusal(f"{FIT} t.parquet")


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["2", "1", "v", "u"])], ids=["open", "closed"])
def test_dictionary_columns_are_their_text(command, dtype):
    table = pl.DataFrame({"x": [1, 2, 4, 7, 5, 9], "c": list("uvuuvv"), "kind": list("111222")})
    table.write_parquet("text.parquet")
    table.cast({"c": dtype, "kind": dtype}).write_parquet("coded.parquet")
    reports = []
    for path in ("text.parquet", "coded.parquet"):
        command(f"{FIT} {path} --categorical c")
        reports.append(json.loads(command(f"evaluate model.npz {path} --json").out))
    for report in reports:
        report["means"] = [each.pop("mean_probability") for each in report["deciles"]]
    for name in ("log_loss", "brier_score", "means"):
        assert reports[0].pop(name) == pytest.approx(reports[1].pop(name), rel=1e-12)
    assert reports[0] == reports[1]


@pytest.mark.parametrize("write", ["csv", "parquet"])
def test_name_that_polars_takes_for_a_pattern_can_only_be_dropped_or_kept(command, refusal, trees, write):
    getattr(trees.with_columns(pl.lit("1").alias("^a$")), f"write_{write}")(path := f"t.{write}")
    for role in ("", "--categorical ^a$", "--weight ^a$", "--drop kind --label ^a$"):
        assert "cannot use column '^a$'" in refusal(f"{FIT} {path} {role}")
    command(f"{FIT} {path} --drop ^a$")
    assert command(f"score model.npz {path} --keep ^a$ -o -").out.startswith("^a$,prediction,")


def test_file_without_rows(refusal):
    Path("t.csv").write_text("x,kind\n")
    assert "t.csv: has no rows" in refusal(f"{FIT} t.csv")


@pytest.mark.parametrize("twin", ["Yes ", "yes.", "\N{FULLWIDTH LATIN SMALL LETTER Y}es"])
def test_labels_that_are_nearly_the_same_get_a_warning(command, twin):
    Path("t.csv").write_text(f"x,kind\n1,yes\n2,yes\n3,no\n5,{twin}\n", encoding="utf-8")
    warning = command(f"{FIT} t.csv").err
    assert "holds both" in warning and repr(twin) in warning


def test_levels_that_look_the_same_are_one(command):
    cities = ["São Paulo", "Sa\N{COMBINING TILDE}o\xa0Paulo ", "Rome", " Rome"] * 2
    pl.DataFrame({"city": cities, "kind": list("aaababbb")}).write_csv("t.csv")
    assert command(f"{FIT} t.csv --categorical city").err == ""
    assert command("info model.npz").out.endswith("city: Rome, São Paulo\n")


def test_census_with_its_text_columns(command):
    path = datasets.path("adult_raw")
    table = pd.read_csv(path, keep_default_na=False).drop(columns="split")
    text = table.columns.drop(["income", *table.select_dtypes("number")])
    options = " ".join(f"--categorical {name}" for name in text)
    command(f"fit --label income --drop split {options} --model lda -o model.npz", path)
    X = pd.get_dummies(table.drop(columns="income")).to_numpy(float)
    expected = fastclf.LinearDiscriminantAnalysis().fit(X, table["income"])
    assert_allclose(
        command("score model.npz -o -", path).table()[:, 1:], expected.predict_proba(X), atol=1e-8
    )
    figures = json.loads(command("evaluate model.npz --json", path).out)
    assert figures["accuracy"] == pytest.approx(expected.score(X, table["income"]))


def test_pokemon(command):
    path = datasets.path("Pokemon")
    dropped = ["--drop", "#", "--drop", "Name", "--drop", "Type 2"]
    command("fit --label Legendary --model logistic -o model.npz", path, *dropped, "--categorical", "Type 1")
    scores, table = command("score model.npz --keep Name -o -", path).table(), pl.read_csv(path)
    assert scores["Name"].equals(table["Name"])
    figures = json.loads(command("evaluate model.npz --json", path).out)
    assert figures["accuracy"] == (scores["prediction"] == table["Legendary"]).mean() > 0.93


@pytest.mark.parametrize("write", ["csv", "parquet"])
def test_a_search_of_files_is_the_one_in_memory(command, write):
    table, y = customers()
    table = pl.DataFrame({name: column.tolist() for name, column in table.items()}).with_columns(kind=y)
    for at, part in enumerate([table[:70], table[70:]]):
        getattr(part, f"write_{write}")(f"t{at}.{write}")
    command(f"fit t0.{write} t1.{write} --label kind --model logistic-cv --output model.npz")
    model, expected = fastclf.load("model.npz"), fastclf.LogisticRegressionCV().fit(table, "kind")
    assert model.scores_ == pytest.approx(expected.scores_, abs=1e-5)
    assert f"C={expected.C_!r}" in command("info model.npz").out
