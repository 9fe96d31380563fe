"""A column is read as its values, however its library stores them: as features, labels and weights."""

from datetime import date
from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import fastclf
from fastclf.levels import Levels
from fastclf.rows.columns import as_rows
from fastclf.rows.labels import encode_labels
from fastclf.rows.sparse import SparseRows
from fastclf.schema import Columns
from tests import datasets
from tests.lineup import EXACT, LDA, NAIVE_BAYES, assert_right_fit, build

X, y = datasets.plain(columns=3, classes=3)
# Whole numbers that are far from their own codes, with zeros for sparse columns to leave out.
COUNTS = (7 * (3 * X).round().clip(0)).astype(np.int64)


def dictionary(values, dtype):
    """Two chunks with their own dictionaries, in no order, that hold a null and each value twice."""
    chunks = []
    for part in (values[:100], values[100:]):
        levels = [None, *dict.fromkeys(reversed(part))] * 2
        codes = [levels.index(value, row % 2 * len(levels) // 2) for row, value in enumerate(part)]
        chunks.append(pa.DictionaryArray.from_arrays(pa.array(codes, pa.int16()), pa.array(levels, dtype)))
    return pa.chunked_array(chunks)


def decimals(values, bits):
    if not hasattr(pa, f"decimal{bits}"):
        pytest.skip(f"this pyarrow has no decimal{bits}")
    cells = [None if value is None else Decimal(str(value)) for value in values]
    return pa.chunked_array([pa.array(cells, getattr(pa, f"decimal{bits}")(9, 2))])


def in_pandas(column):
    return pd.Series(pd.arrays.ArrowExtensionArray(column))


def floats(values):
    return np.array(values, float)


def categorical(values, dtype):
    """With an unused category, and in an order that is not that of the values."""
    levels = pd.Index([999, *sorted(set(values) - {None}, reverse=True)], dtype)
    return pd.Series(pd.Categorical(values, levels))


# From a list of whole numbers and None to a column.
COLUMNS = {
    "pandas sparse": lambda values: pd.Series(pd.arrays.SparseArray(floats(values), fill_value=0)),
    "pandas sparse about 7": lambda values: pd.Series(pd.arrays.SparseArray(floats(values), fill_value=7)),
    "pandas sparse about NaN": lambda values: pd.Series(pd.arrays.SparseArray(floats(values))),
    "pandas big-endian": lambda values: pd.Series(floats(values).astype(">f8")),
    "pandas integer categories": lambda values: categorical(values, "int64"),
    "pandas nullable categories": lambda values: categorical(values, "Int16"),
    "pandas float categories": lambda values: categorical(values, "float64"),
    "pandas Arrow dictionary": lambda values: in_pandas(dictionary(values, pa.int32())),
    "pandas Arrow decimal": lambda values: in_pandas(decimals(values, 256)),
    "Arrow dictionary": lambda values: dictionary(values, pa.int64()),
    "Arrow dictionary of decimals": lambda values: dictionary(values, pa.decimal128(9, 2)),
    **{
        f"Arrow decimal{bits}": lambda values, bits=bits: decimals(values, bits)
        for bits in (32, 64, 128, 256)
    },
    "Polars UInt128": lambda values: pl.Series(values, dtype=pl.UInt128),
    "Polars Int128": lambda values: pl.Series(values, dtype=pl.Int128),
    "Polars decimal": lambda values: pl.Series(values).cast(pl.Decimal(9, 2)),
}


@pytest.fixture(params=list(COLUMNS))
def column_of(request):
    return COLUMNS[request.param]


@pytest.fixture
def is_categorical(request):
    """Whether a fit takes the column for levels. A model of numbers still reads its values."""
    return any(word in request.node.callspec.params["column_of"] for word in ("categories", "dictionary"))


def table_of(**columns):
    """A table of the first column's library."""
    first = next(iter(columns.values()))
    if isinstance(first, pd.Series):
        return pd.DataFrame(columns)
    return pl.DataFrame(columns) if isinstance(first, pl.Series) else pa.table(columns)


def with_hole(values):
    return [None if row == 141 else value for row, value in enumerate(values.tolist())]


@pytest.mark.parametrize("name", [LDA, EXACT])
@pytest.mark.parametrize("n_stored", [1, 3], ids=["beside plain columns", "alone"])
def test_features(name, column_of, is_categorical, n_stored):
    columns = {
        key: column_of(values.tolist()) if at < n_stored else values
        for at, (key, values) in enumerate(zip("abc", COUNTS.T, strict=True))
    }
    table = table_of(**columns)
    model = build(name).fit(table, y)
    levels = {key: np.unique(COUNTS[:, at]) for at, key in enumerate("abc"[: n_stored * is_categorical])}
    np.testing.assert_equal(model.categories_, levels)
    if is_categorical:
        model = build(name).fit(pd.DataFrame(COUNTS, columns=list("abc")), y)
    assert model.feature_names_in_.tolist() == list("abc")
    assert_right_fit(model, COUNTS, y, given=table)
    reordered = table_of(extra=columns["a"], c=columns["c"], a=columns["a"], b=columns["b"])
    assert_allclose(model.predict_proba(reordered), model.predict_proba(COUNTS), atol=1e-12)
    assert_allclose(model.predict_proba(table[120:121]), model.predict_proba(COUNTS[120:121]), atol=1e-12)
    assert model.predict_proba(table[:0]).shape == (0, 3)
    assert_array_equal(as_rows(table, Columns(3)).take(np.array([250, 3, 3])).dense(), COUNTS[[250, 3, 3]])


def test_a_table_that_is_read_in_several_blocks(column_of):
    values, labels = np.tile(COUNTS[:, 0], 30), np.tile(y, 30)
    rows = as_rows(table_of(a=column_of(values.tolist()), b=np.arange(len(values))), Columns(2))
    rows.blocks = lambda real, _, blocks=rows.blocks: blocks(real, 1000)
    assert_right_fit(build(LDA).fit(rows, labels), np.c_[values, : len(values)], labels, given=rows)


def test_a_missing_cell_is_named(column_of, is_categorical):
    table = table_of(a=column_of(COUNTS[:, 0].tolist()), b=column_of(with_hole(COUNTS[:, 1])))
    model = build(LDA).fit(COUNTS[:, :2], y)
    for call in [model.predict] + [lambda X: model.fit(X, y)] * (not is_categorical):
        with pytest.raises(ValueError, match="row 141, column 'b'"):
            call(table)


def test_labels_and_weights(column_of):
    labels, weights = np.array([70, 0, 7])[y], COUNTS[:, 0]
    given = column_of(labels.tolist()), column_of(weights.tolist())
    model = build(LDA).fit(X, *given)
    assert model.classes_.tolist() == [0, 7, 70]
    assert_right_fit(model, X, labels, weights)
    assert model.score(X, *given) == model.score(X, labels, weights)
    assert_array_equal(encode_labels(table_of(y=given[0]))[1], encode_labels(labels)[1])
    with pytest.raises(ValueError, match="row 141 has a missing label"):
        model.fit(X, column_of(with_hole(labels)))
    with pytest.raises(ValueError, match="row 141 has a sample_weight of nan"):
        model.fit(X, y, column_of(with_hole(weights)))


def test_the_levels_of_a_model_with_categories(column_of):
    table = table_of(a=column_of([7, 0, 70, 7]), b=column_of([1, 2, 3, 4]))
    rows = as_rows(table, Columns(2, ("a", "b"), {0: Levels(("0", "7", "70"))}))
    assert rows.dense().tolist() == [[0, 1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 1, 0, 4]]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        (lambda: decimals([-0.25, 1234567.5], 32), [-0.25, 1234567.5]),
        (lambda: decimals([-0.25, 1234567.5], 256), [-0.25, 1234567.5]),
        (lambda: pl.Series([2**127 + 2**100, 3], dtype=pl.UInt128), [2.0**127 + 2.0**100, 3]),
        (lambda: pa.array([2**62 + 1, None]), [2.0**62, np.nan]),
        (lambda: pa.array(np.array([0.5, -3], np.float16)), [0.5, -3]),
        (lambda: pd.Series(np.array([258, -3], ">i2")), [258, -3]),
        (lambda: pd.Series([True, None, False], dtype="category"), [1, np.nan, 0]),
        (lambda: pd.Series([True, False], dtype="Sparse[bool]"), [1, 0]),
        (lambda: pd.Series([0, 5], dtype="Sparse[int8]"), [0, 5]),
    ],
)
def test_values_that_only_some_columns_hold(column, values):
    assert_array_equal(as_rows(table_of(a=column()), Columns(1)).dense()[:, 0], values)


@pytest.mark.parametrize(
    "stored", [">f4", "category", "Sparse[float32]", pd.SparseDtype("float32", 0)], ids=str
)
def test_float32_stays_float32(stored):
    table = pd.DataFrame(X.astype(np.float32)).astype(stored)
    model = build(LDA).fit(X.astype(np.float32) if stored == "category" else table, y)
    assert model.predict_proba(table).dtype == np.float32
    assert_right_fit(model, X.astype(np.float32), y, given=table, atol=1e-4)


def test_a_sparse_table_stays_sparse(name):
    table = pd.DataFrame(COUNTS).astype(pd.SparseDtype("int64", 0))
    assert isinstance(as_rows(table), SparseRows)
    assert_right_fit(build(name).fit(table, y), COUNTS, y, given=table)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["1", "2"], dtype="category"),
        pl.Series(["1", "2"], dtype=pl.Categorical),
        dictionary(["1", "2"], pa.string()),
    ],
    ids=["pandas", "Polars", "Arrow"],
)
def test_categories_of_text_are_not_read_as_codes_or_parsed(column):
    with pytest.raises(ValueError, match="column 'a' holds Categorical values"):
        build(NAIVE_BAYES).fit(X[:, :1], y).predict(table_of(a=column))


@pytest.mark.parametrize("wrap", [lambda column: column, in_pandas], ids=["Arrow", "pandas"])
@pytest.mark.parametrize(
    ("dtype", "classes"),
    [
        (pa.bool_(), [False, True]),
        (pa.float32(), [-1.0, 1e10]),
        (pa.uint64(), [2**63, 2**63 + 1]),
        (pa.large_string(), ["ash", "birch"]),
        (pa.string_view(), ["ash", "birch"]),
        (pa.binary(), [b"ash", b"birch"]),
        (pa.date32(), [date(2020, 1, 1), date(2021, 1, 1)]),
    ],
    ids=lambda value: "" if isinstance(value, list) else str(value),
)
def test_a_dictionary_of_labels_of_any_type(wrap, dtype, classes):
    actual, codes = encode_labels(wrap(dictionary([classes[code] for code in y % 2], dtype)))
    assert actual.tolist() == classes
    assert_array_equal(codes, y % 2)


@pytest.mark.parametrize("classes", [[2**100, 2**100 + 1, 2**101], [-1, 2**63, 2**63 + 1]], ids=str)
def test_labels_beyond_64_bits_are_not_rounded(classes, tmp_path):
    labels = pl.Series([classes[code] for code in y], dtype=pl.Int128)
    model, plain = build(LDA).fit(X, labels), build(LDA).fit(X, y)
    assert model.predict(X).tolist() == [classes[code] for code in plain.predict(X)]
    assert model.score(X, labels) == plain.score(X, y)
    model.save(tmp_path / "model.npz")
    assert fastclf.load(tmp_path / "model.npz").classes_.tolist() == classes


def test_fractional_decimals_are_no_labels():
    with pytest.raises(ValueError, match="continuous"):
        encode_labels(decimals([1, 1.01], 128))


@pytest.mark.parametrize("backing", [np.asarray, da.from_array], ids=["NumPy", "Dask"])
def test_xarray(name, backing):
    weights = datasets.weights(len(y))
    given, *vectors = (xr.DataArray(backing(each)) for each in (X, y, weights))
    model = build(name).fit(given, *vectors)
    assert isinstance(model.predict_proba(given), type(given.data))
    assert_right_fit(model, X, y, weights, given=given)
    assert model.score(given, *vectors) == pytest.approx(model.score(X, y, weights))
