"""Embeddings in a column of lists, bfloat16, and Arrow's record-batch readers."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

from tests.lineup import CV, EXACT, LDA, assert_right_fit, build

random = np.random.default_rng(0)
y = random.integers(2, size=200)
X = random.standard_normal((200, 3)) + y[:, None]
AGE, CITY = random.integers(90, size=200), random.choice(["Lima", "Oslo"], 200).tolist()
NAMES = ["emb[0]", "emb[1]", "emb[2]"]
FIXED = pa.list_(pa.float64(), 3)


def in_pandas(lists, dtype, others):
    return pd.DataFrame({"emb": pd.Series(lists, dtype=dtype), **others})


def in_chunks(lists):
    """Neither chunk starts at the start of its buffer."""
    whole = pa.array([[9.0] * 3, *lists], pa.large_list(pa.float64()))
    return pa.chunked_array([whole[1:3], whole[3:]])


ANY_LENGTH = {
    "arrow list": lambda lists, **others: pa.table({"emb": in_chunks(lists), **others}),
    "polars list": lambda lists, **others: pl.DataFrame({"emb": pl.Series(in_chunks(lists)), **others}),
    "pandas list": lambda lists, **others: in_pandas(lists, object, others),
    "pandas arrays": lambda lists, **others: in_pandas(
        [each if each is None else np.array(each, float) for each in lists], object, others
    ),
}
TABLES = ANY_LENGTH | {
    "arrow": lambda lists, **others: pa.table({"emb": pa.array([[9.0] * 3, *lists], FIXED)[1:], **others}),
    "arrow tensor": lambda lists, **others: pa.table(
        {"emb": pa.fixed_shape_tensor(pa.float64(), [3]).wrap_array(pa.array(lists, FIXED)), **others}
    ),
    "polars": lambda lists, **others: pl.DataFrame(
        {"emb": pl.Series([[9.0] * 3, *lists], dtype=pl.Array(pl.Float64, 3))[1:], **others}
    ),
    "pandas arrow": lambda lists, **others: in_pandas(lists, pd.ArrowDtype(FIXED), others),
}


def flat(cells, **others):
    return pd.DataFrame(cells, columns=NAMES).assign(**others)


def with_list(row, cells):
    return [cells if at == row else each for at, each in enumerate(X.tolist())]


@pytest.fixture(params=TABLES)
def table(request):
    return TABLES[request.param]


def test_every_estimator_fits_lists(name):
    given = TABLES["arrow"](X.tolist())
    assert_right_fit(build(name).fit(given, y), X, y, given=given)


def test_lists_alone_are_the_array(table):
    given, on_array = table(X.tolist()), build(LDA).fit(X, y)
    model = build(LDA).fit(given, y)
    assert model.feature_names_in_.tolist() == NAMES
    for fitted in model, on_array, build(LDA).fit(given["emb"], y):
        for rows in given, given["emb"], X:
            assert_allclose(fitted.predict_proba(rows), on_array.predict_proba(X))
    assert model.predict_proba(given[:0]).shape == (0, 2)


@pytest.mark.parametrize("others", [{"age": AGE}, {"city": CITY, "age": AGE}], ids=["numbers", "levels"])
def test_lists_beside_other_columns(table, others):
    expected = build(EXACT).fit(flat(X, **others), y)
    model = build(EXACT).fit(table(X.tolist(), **others, y=y), "y")
    assert_array_equal(model.coef_names_, expected.coef_names_)
    assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    given = table(X.tolist(), tags=[[1] * (row % 3) for row in range(200)], **dict(reversed(others.items())))
    probabilities = model.predict_proba(flat(X, **others))
    assert_allclose(model.predict_proba(given), probabilities)
    assert_allclose(model.predict_proba(given[5:6]), probabilities[5:6])


def test_two_columns_of_lists_keep_their_types():
    single = X.astype(np.float32)
    given = pl.DataFrame({"a": single, "b": np.stack([AGE, AGE % 7], axis=1).astype(np.int8)})
    cells = np.column_stack([single, AGE, AGE % 7])
    assert_right_fit(build(LDA).fit(given, y), cells, y, given=given, atol=1e-6)
    assert build(LDA).fit(given[["a"]], y).predict_proba(given).dtype == np.float32


def test_a_null_list_says_where(table):
    model = build(EXACT, missing="indicator").fit(table(X.tolist()), y)
    for row in 0, 7:
        for call in model.predict, lambda given: model.fit(given, y):
            with pytest.raises(ValueError, match=f"row {row}, column 'emb' has no list"):
                call(table(with_list(row, None)))


def test_a_null_in_a_list_is_a_hole(table):
    given = table(with_list(7, [1.0, None, 2.0]))
    with pytest.raises(ValueError, match=r"row 7, column 'emb\[1\]' is NaN"):
        build(LDA).fit(given, y)
    assert build(EXACT, missing="indicator").fit(given, y).coef_names_[-1] == "emb[1] is missing"


@pytest.mark.parametrize("kind", ANY_LENGTH)
def test_lists_of_another_length_say_where(kind):
    table, model = ANY_LENGTH[kind], build(LDA).fit(flat(X), y)
    ragged = with_list(7, [1.0, 2.0])
    # The elements still come to a whole number of rows.
    ragged[8] = [1.0, 2.0, 3.0, 4.0]
    with pytest.raises(
        ValueError, match="row 7, column 'emb' has a list of length 2, but the first row has 3"
    ):
        build(LDA).fit(table(ragged), y)
    with pytest.raises(ValueError, match="row 7, column 'emb' has an empty list"):
        model.predict(table(with_list(7, [])))
    with pytest.raises(ValueError, match="row 0, column 'emb' has a list of length 4, but the model takes 3"):
        model.predict(table(np.ones((5, 4)).tolist()))


@pytest.mark.parametrize("library", [pa.table, pl.DataFrame, pd.DataFrame])
def test_lists_that_cannot_be_meant_are_refused(library):
    for cell in ["1", "2"], [[1.0], [2.0]]:
        with pytest.raises(ValueError, match="column 'emb' holds lists of something other than numbers"):
            build(LDA).fit(library({"emb": [cell] * 200}), y)
    given = library({"emb": X.tolist(), "age": AGE})
    with pytest.raises(ValueError, match="could mean a column or an element; give names"):
        build(LDA, categorical_features=[1]).fit(given, y)
    with pytest.raises(ValueError, match="an element of a list cannot be categorical"):
        build(LDA, categorical_features=["emb[1]"]).fit(given, y)
    with pytest.raises(ValueError, match="also names an element of a list"):
        build(LDA).fit(library({"emb": X.tolist(), "emb[1]": AGE}), y)
    model = build(LDA).fit(given, y)
    with pytest.raises(ValueError, match="X is missing the column 'emb',"):
        model.predict(library({"age": AGE}))
    with pytest.raises(ValueError, match="column 'emb' holds no lists"):
        model.predict(library({"emb": AGE, "age": AGE}))
    with pytest.raises(ValueError, match="column 'age' holds lists, not numbers"):
        model.predict(library({"emb": X.tolist(), "age": X.tolist()}))


@pytest.mark.parametrize("kind", ["polars", "polars list", "pandas arrow"])
def test_lists_in_lazy_tables(kind):
    table = TABLES[kind](X.tolist(), y=y)
    given = dd.from_pandas(table, npartitions=2) if kind == "pandas arrow" else table.lazy()
    model = build(LDA).fit(given, "y")
    assert_right_fit(model, X, y)
    scores = model.predict_proba(given)
    assert_allclose(scores.compute() if kind == "pandas arrow" else scores.collect(), model.predict_proba(X))


@pytest.mark.parametrize("narrow", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats_are_their_values(narrow):
    given = X.astype(getattr(pytest.importorskip("ml_dtypes"), narrow))
    exact = given.astype(np.float64)
    for rows in given, given[:, ::-1][:, ::-1], pd.DataFrame(given), pd.DataFrame({"emb": list(given)}):
        model = build(LDA).fit(rows, y)
        assert_right_fit(model, exact, y, given=rows)
        assert_allclose(model.predict_proba(rows[:1]), model.predict_proba(exact[:1]))
    with pytest.raises(ValueError, match="continuous"):
        build(LDA).fit(given, given[:, 0])
    given[7, 1] = np.nan
    with pytest.raises(ValueError, match="row 7, column 1 is NaN"):
        build(LDA).fit(given, y)


def test_bfloat16_tensors_are_their_values():
    given = pytest.importorskip("torch").tensor(X).bfloat16()
    assert_right_fit(build(LDA).fit(given, y), given.double().numpy(), y, given=given)


def reader_of(**others):
    return TABLES["arrow"](X.tolist(), **others).to_reader(max_chunksize=30)


def test_a_reader_gives_all_its_rows(name):
    assert_right_fit(build(name).fit(reader_of(y=y), "y"), X, y, given=reader_of())


def test_a_reader_serves_a_splitter_and_labels_in_memory():
    model = build(CV, cv=KFold(3)).fit(reader_of(), y)
    assert model.best_score_ == pytest.approx(build(CV, cv=KFold(3)).fit(X, y).best_score_)
    assert model.score(reader_of(), y) == model.score(X, y)


def test_a_reader_is_never_read_in_part():
    model, used = build(LDA).fit(X, y), reader_of()
    used.read_all()
    with pytest.raises(ValueError, match="no rows left"):
        model.predict(used)
    batches = iter(reader_of())
    # Unlike a generator, this goes on after an error.
    flaky = map(lambda at: next(batches) if at != 2 else 1 / 0, range(8))  # noqa: C417
    reader = pa.RecordBatchReader.from_batches(used.schema, flaky)
    with pytest.raises(ZeroDivisionError):
        model.predict(reader)
    with pytest.raises(ValueError, match="an earlier call has read"):
        model.predict(reader)


def test_a_fresh_reader_serves_fit_transform():
    assert_allclose(build(LDA).fit_transform(reader_of(), y), build(LDA).fit_transform(X, y))


def test_tensors_with_permuted_axes_are_refused():
    kind = pa.fixed_shape_tensor(pa.float64(), [1, 3], permutation=[1, 0])
    with pytest.raises(ValueError, match="'emb' holds tensors whose axes"):
        build(LDA).fit(pa.table({"emb": kind.wrap_array(pa.array(X.tolist(), FIXED))}), y)
