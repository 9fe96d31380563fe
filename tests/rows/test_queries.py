"""Polars lazy frames: the fit and the scores are those in memory, or there is an error."""

import itertools
import os
import subprocess
import sys
import tempfile

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastclf
from fastclf.errors import UnseenLevelWarning
from fastclf.rows import queries
from fastclf.rows.sources import training_data
from tests.lineup import CV, EXACT, LDA, MINIBATCH, assert_same_probabilities, build

N_ROWS = 1500
random = np.random.default_rng(0)
CODES = np.sort(random.integers(3, size=N_ROWS))
# Sorted by label, with a level that only the last batch has, and names that Polars reads as patterns.
TABLE = pl.DataFrame(
    {
        "a": random.standard_normal(N_ROWS) + CODES,
        "^b$": random.standard_normal(N_ROWS) - CODES % 2,
        "city": [*random.choice(["Lima", "Oslo"], N_ROWS - 40).tolist(), *["Rome"] * 40],
        "y": np.array(["*", "a", "z"])[CODES],
        "w": random.integers(1, 4, N_ROWS),
    }
)
ENGINES = pytest.mark.parametrize("engine", ["in-memory", "streaming"])


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(queries, "BATCH_CELLS", 1200)


@pytest.fixture(scope="module")
def model():
    return build(LDA).fit(TABLE, "y", "w")


def scanned(table, folder):
    table.write_parquet(folder / "table.parquet", row_group_size=200)
    return pl.scan_parquet(folder / "table.parquet")


def with_cell(name, row, value):
    return TABLE.with_columns(TABLE[name].clone().scatter(row, value))


def changing(*tables):
    """Gives each table in one run, and the last from then on. Counting the rows is the first run."""
    runs = itertools.chain(tables, itertools.repeat(tables[-1]))
    return TABLE.lazy().map_batches(lambda _: next(runs), projection_pushdown=False, slice_pushdown=False)


def test_every_estimator_fits_as_in_memory(name, tmp_path):
    query = scanned(TABLE, tmp_path).filter(pl.col("a") < 4)
    table = query.collect()
    model, expected = build(name).fit(query, "y", "w"), build(name).fit(table, "y", "w")
    assert model.categories_["city"].tolist() == ["Lima", "Oslo", "Rome"]
    assert_same_probabilities(name, model.predict_proba(query).collect(), expected.predict_proba(table))
    assert model.score(query, "y", "w") == pytest.approx(model.score(table, "y", "w"))


def test_searches_and_paths_are_those_in_memory():
    found, expected = (
        fastclf.LogisticRegressionCV(Cs=[0.01, 1], cv=3).fit(each, "y", "w") for each in (TABLE.lazy(), TABLE)
    )
    assert_allclose(found.scores_, expected.scores_, rtol=1e-4)
    found, expected = (fastclf.logistic_path(each, "y", [0.01, 1], 0.0) for each in (TABLE.lazy(), TABLE))
    assert_allclose(found[1], expected[1], atol=1e-4)


def test_summaries_holes_and_chunks_are_those_in_memory():
    table = TABLE.drop("city").with_columns(pl.col("y") == "a")
    model = build(EXACT, C=np.inf).fit(table, "y")
    assert_allclose(model.summary(table.lazy(), "y").covariance, model.summary(table, "y").covariance)
    holed = with_cell("a", 900, None).drop("city")
    found, expected = (build(LDA, missing="marginalize").fit(each, "y") for each in (holed.lazy(), holed))
    assert_allclose(found.coef_, expected.coef_, atol=1e-6)
    found = build(LDA).partial_fit(TABLE.lazy()[:900], "y").partial_fit(TABLE.lazy()[900:], "y")
    assert_allclose(found.predict_proba(TABLE), build(LDA).fit(TABLE, "y").predict_proba(TABLE), atol=1e-9)


def test_an_epoch_has_each_row_once_in_small_mixed_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    data = training_data(TABLE.lazy(), "y", "w", None, 1, MINIBATCH)
    batches = list(data.mixed(np.random.default_rng(0)))
    assert all(len(np.unique(batch.codes)) == 3 and batch.rows.n_rows < N_ROWS / 2 for batch in batches)
    rows = [
        row
        for batch in batches
        for row in zip(batch.rows.dense()[:, 0], batch.classes[batch.codes], batch.weights, strict=True)
    ]
    assert sorted(rows) == sorted(TABLE["a", "y", "w"].rows())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (TABLE[:-1], "gave 1,499 rows where Polars had counted 1,500"),
        (TABLE[:0], "gave 0 rows where"),
        (pl.concat([TABLE, TABLE[:1]]), "gave 1,501 rows where"),
        (with_cell("a", 900, 0.5), "other rows in a later pass"),
        (with_cell("city", 900, "Bern"), "other rows in a later pass"),
        (TABLE.with_columns(pl.col("y").reverse()), "other rows in a later pass"),
    ],
    ids=["fewer", "none", "more", "a cell", "a level", "labels parted"],
)
@pytest.mark.parametrize("name", [LDA, EXACT])
def test_other_rows_in_a_later_pass_are_an_error(name, later, message):
    with pytest.raises(ValueError, match=message):
        build(name).fit(changing(TABLE, TABLE, later), "y")


def test_only_folds_need_one_order(model):
    # The labels keep their order, and so cannot show that the rows have moved.
    moved = TABLE.sort("y", "a")
    fitted = build(LDA).fit(changing(TABLE, TABLE, moved), "y", "w")
    assert_allclose(fitted.predict_proba(TABLE), model.predict_proba(TABLE), atol=1e-9)
    with pytest.raises(ValueError, match="another order in a later pass"):
        build(CV).fit(changing(TABLE, TABLE, TABLE, moved), "y", "w")


def test_a_column_with_categories_of_its_own_is_its_text():
    query = TABLE.lazy().cast({"city": pl.Categorical(pl.Categories.random())})
    assert_allclose(build(LDA).fit(query, "y").coef_, build(LDA).fit(TABLE, "y").coef_, atol=1e-9)


# Some releases of Polars tell of the failure only when their iterator is deleted.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_query_that_fails_part_of_the_way_gives_no_model(tmp_path):
    query = scanned(TABLE.drop("city"), tmp_path)
    cells = bytearray((tmp_path / "table.parquet").read_bytes())
    cells[len(cells) // 2 : len(cells) // 2 + 4096] = bytes(4096)
    (tmp_path / "table.parquet").write_bytes(cells)
    with pytest.raises((ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException)):
        build(LDA).fit(query, "y")


@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [("a", None, ", column 'a' is NaN"), ("y", None, " has a missing label"), ("w", -1, " has a sample_w")],
)
@pytest.mark.parametrize("name", [LDA, EXACT, MINIBATCH, CV])
def test_a_fits_error_counts_rows_from_the_first(name, column, value, problem):
    with pytest.raises(ValueError, match=f"row 1234{problem}"):
        build(name).fit(with_cell(column, 1234, value).lazy(), "y", "w")


def test_what_cannot_be_meant_is_refused_at_once(model):
    query = TABLE.lazy()
    for arguments in (TABLE["y"],), (pl.col("y"),), ("y", np.ones(N_ROWS)):
        with pytest.raises(ValueError, match="must be the name of one of its columns"):
            build(LDA).fit(query, *arguments)
    with pytest.raises(ValueError, match="y is 'label', but X has no such column"):
        build(LDA).fit(query, "label")
    with pytest.raises(ValueError, match="the lazy frame gives no rows"):
        build(LDA).fit(query.filter(pl.col("a") > 99), "y")
    with pytest.raises(ValueError, match="it has no columns"):
        build(LDA).fit(query.select("y"), "y")
    with pytest.raises(ValueError, match="missing the column 'a'"):
        model.predict(query.drop("a"))
    with pytest.raises(ValueError, match="out cannot be filled lazily"):
        model.predict_proba(query, out=np.empty((N_ROWS, 3)))


@ENGINES
def test_each_method_gives_its_arrays_as_lazy_frames(model, engine, tmp_path):
    query = scanned(TABLE, tmp_path)
    for method, arguments, names in [
        ("predict", (), ["prediction"]),
        ("predict_proba", (), ["*", "a", "z"]),
        ("decision_function", (), ["*", "a", "z"]),
        ("score_samples", (), ["score"]),
        ("transform", (), ["0", "1"]),
        ("predict_top_k", (2,), ["0", "1"]),
        ("explain", (1,), ["0"]),
    ]:
        found, expected = (getattr(model, method)(each, *arguments) for each in (query, TABLE))
        for lazy, array in zip(found, expected, strict=True) if arguments else [(found, expected)]:
            frame = lazy.collect(engine=engine)
            assert (frame.columns, frame.schema) == (names, lazy.collect_schema())
            compare = assert_array_equal if array.dtype == object else assert_allclose
            compare(frame.to_numpy(), array.reshape(N_ROWS, -1))


@pytest.mark.parametrize("labels", [CODES, CODES > 0, CODES.astype(str), CODES.astype(bytes), CODES + 0.0])
def test_predictions_keep_the_labels_type(labels):
    model = build(LDA).fit(TABLE[:, :2].to_numpy(), labels)
    found = model.predict(TABLE[:, :2].lazy()).collect().to_series()
    assert found.equals(pl.Series(model.predict(TABLE[:, :2]).tolist()), check_dtypes=True)


@ENGINES
def test_later_steps_act_on_the_scores(model, engine, tmp_path):
    """The class "a" has the name of a feature."""
    lazy = model.predict_proba(scanned(TABLE, tmp_path))
    whole = lazy.collect().lazy()
    for step in [
        lambda scores: scores.head(3),
        lambda scores: scores.tail(3),
        lambda scores: scores.slice(950, 300).slice(100, 5),
        lambda scores: scores.slice(-700, 5),
        lambda scores: scores.head(0),
        lambda scores: scores.filter(pl.col("a") > 0.5).slice(20, 5),
        lambda scores: scores.select("z"),
        lambda scores: scores.select(pl.len()),
    ]:
        assert_allclose(step(lazy).collect(engine=engine).to_numpy(), step(whole).collect().to_numpy())
    assert model.predict(TABLE.lazy().filter(pl.col("a") > 99)).collect(engine=engine).shape == (0, 1)


@ENGINES
def test_scoring_tells_of_bad_rows_and_unseen_levels(model, engine, tmp_path):
    lazy = model.predict(scanned(with_cell("a", 1234, None), tmp_path))
    for each in lazy, lazy.slice(1200, 100):
        with pytest.raises(ValueError, match="row 1234, column 'a' is NaN"):
            each.collect(engine=engine)
    query = scanned(with_cell("city", 1234, "Bern"), tmp_path)
    with pytest.warns(UnseenLevelWarning, match="1 row of column 'city'"):
        model.predict(query).collect(engine=engine)
    with pytest.warns(UnseenLevelWarning, match="1 row of column 'city'"):
        model.score(query, "y")
    with pytest.raises(ValueError, match="row 1234, column 'city' is 'Bern'"):
        build(LDA, unseen="error").fit(TABLE, "y", "w").predict(query).collect(engine=engine)


PROGRAM = """
import polars as pl
from fastclf import GaussianNB
from fastclf.rows import queries

queries.BATCH_CELLS = 300
query = pl.scan_parquet("table.parquet")
scores = GaussianNB().fit(query, "y").predict(query)
print(GaussianNB().fit(pl.concat([query, scores], how="horizontal"), "y").n_features_in_)
GaussianNB().fit(query.with_columns(a=None + pl.col("a")), "y")
"""


def test_one_thread_of_polars_is_enough_and_an_error_lets_the_process_end(tmp_path):
    scanned(TABLE, tmp_path)
    environment = os.environ | {"POLARS_MAX_THREADS": "1"}
    ended = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert ended.stdout == "5\n"
    assert "row 0, column 'a' is NaN" in ended.stderr.splitlines()[-1]
