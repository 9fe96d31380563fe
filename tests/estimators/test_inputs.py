"""Tables, sparse matrices and the caller's own output array."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests import datasets
from tests.lineup import GAUSSIAN, GENERATIVE, STREAMING, assert_right_fit, build

X, y = datasets.plain(columns=4, classes=3)
MIXED = pa.table(
    {
        "income": X[:, 0],
        "height": X[:, 1].astype(np.float32),
        "visits": (10 * X[:, 2]).astype(np.int16),
        "member": X[:, 3] > 1,
    }
)
VALUES = np.column_stack([column.to_numpy() for column in MIXED.columns]).astype(float)
NULLABLE = {
    pa.float64(): pd.Float64Dtype(),
    pa.float32(): pd.Float32Dtype(),
    pa.int16(): pd.Int16Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}


def chunked(table):
    """Each column is cut at rows of its own, and has an empty chunk."""
    cuts = enumerate(table.columns, start=1)
    columns = [
        pa.chunked_array([*c[: 37 * j].chunks, pa.array([], c.type), *c[37 * j :].chunks]) for j, c in cuts
    ]
    return pa.table(columns, names=table.column_names)


TABLES = {
    "pandas": lambda table: table.to_pandas().set_axis(range(len(table), 0, -1)),
    "pandas nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "pandas on Arrow": lambda table: chunked(table).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.from_arrow,
    "Polars chunked": lambda table: pl.from_arrow(chunked(table), rechunk=False),
    "Arrow": lambda table: table,
    "Arrow chunked": chunked,
    "Arrow batch": lambda table: table.combine_chunks().to_batches()[0],
}


@pytest.fixture(params=list(TABLES))
def convert(request):
    """A function from an Arrow table to one kind of table."""
    return TABLES[request.param]


def test_mixed_columns_give_the_fit_of_their_values(name, convert):
    model = build(name).fit(convert(MIXED), y)
    assert model.feature_names_in_.tolist() == MIXED.column_names
    assert_right_fit(model, VALUES, y, given=convert(MIXED))


@pytest.mark.parametrize("name", GAUSSIAN)
def test_a_long_table_keeps_its_precision(name, convert, dtype):
    X, y = datasets.correlated(70_001, dtype=dtype)
    table = convert(pa.table(list(X.T), names=list("abcde")))
    model = build(name).fit(table, y)
    assert model.predict_proba(table).dtype == dtype
    assert_right_fit(model, X, y, given=table, atol=1e-4 if dtype is np.float32 else 1e-9)


def test_columns_are_matched_by_name(name, convert):
    model = build(name).fit(MIXED.to_pandas(), y)
    shuffled = MIXED.select([2, 0, 3, 1])
    with_extras = shuffled.add_column(0, "note", [["text"] * len(y)]).append_column("gap", [[None] * len(y)])
    for table in (shuffled, with_extras):
        assert_right_fit(model, VALUES, y, given=convert(table))
    with pytest.raises(ValueError, match="visits"):
        model.predict(convert(MIXED.rename_columns({"visits": "calls"})))


@pytest.mark.parametrize("name", STREAMING)
def test_partial_fit_matches_columns_by_name(name, convert):
    def streamed(second):
        model = build(name).partial_fit(convert(MIXED), y, classes=[0, 1, 2])
        return model.partial_fit(convert(second), y).predict_proba(MIXED)

    assert_array_equal(streamed(MIXED.select([2, 0, 3, 1])), streamed(MIXED))


@pytest.mark.parametrize("column", ["income", "visits", "member"])
def test_a_null_is_named_by_position_and_column(name, convert, column):
    holes = pa.array(MIXED[column].to_numpy(), mask=np.isin(np.arange(len(y)), [141, 250]))
    table = convert(MIXED.set_column(MIXED.column_names.index(column), column, holes))
    model = build(name).fit(MIXED, y)
    for call in (model.predict_proba, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match=f"row 141, column '{column}'"):
            call(table)


def test_text_in_place_of_numbers_is_named(name, convert):
    table = convert(MIXED.set_column(2, "visits", [["12"] * len(y)]))
    for call in (build(name).fit(MIXED, y).predict, lambda X: build(name).fit(X, y)):
        with pytest.raises((TypeError, ValueError), match="visits"):
            call(table)


def test_an_empty_table_scores_to_an_empty_result(name):
    model = build(name).fit(MIXED, y)
    for empty in (MIXED[:0], MIXED[:0].to_pandas(), pl.from_arrow(MIXED[:0])):
        assert model.predict_proba(empty).shape == (0, 3)


@pytest.mark.parametrize(
    "series", [pd.Series, pl.Series, pa.array, lambda values: pa.chunked_array([values])]
)
def test_labels_and_weights_may_be_columns(name, series):
    labels, weights = np.array(["ash", "birch", "cedar"])[y].tolist(), datasets.weights(len(y))
    model = build(name).fit(X, series(labels), sample_weight=series(weights))
    assert model.classes_.tolist() == ["ash", "birch", "cedar"]
    assert_right_fit(model, X, y, weights)
    with pytest.raises(ValueError, match="row 17"):
        model.fit(X, series([*labels[:17], None, *labels[18:]]))


@pytest.mark.parametrize("name", GENERATIVE)
@pytest.mark.parametrize(
    "container", [sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.coo_array]
)
def test_gaussian_models_take_sparse_input(name, container, dtype):
    dense = np.where(X > 0.5, X, 0).astype(dtype)
    model = build(name).fit(container(dense), y)
    assert_right_fit(model, dense, y, given=container(dense), atol=1e-4 if dtype is np.float32 else 1e-9)
    dense[141, 2] = np.nan
    with pytest.raises(ValueError, match="row 141, column 2"):
        model.predict(container(dense))


@pytest.mark.parametrize("name", GAUSSIAN)
@pytest.mark.parametrize("kind", ["Fortran", "int8", "pandas", "sparse"])
def test_input_is_never_converted_whole(name, kind):
    rows, columns = 600_000, 32
    rng = np.random.default_rng(0)
    cells, labels = rng.integers(-40, 4, (rows, columns), dtype=np.int8).clip(0), rng.integers(0, 2, rows)
    given = {
        "Fortran": lambda: cells.astype(float, order="F"),
        "int8": lambda: cells,
        "pandas": lambda: pd.DataFrame(cells).astype({0: float}).rename(columns=str),
        "sparse": lambda: sparse.csr_array(cells).astype(float),
    }[kind]()
    build(name).fit(given, labels).predict(given)  # The compiler's memory is not the job's.
    tracemalloc.start()
    try:
        build(name).fit(given, labels).predict(given)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < rows * columns * 8 / 2


def read_only(array):
    array.flags.writeable = False
    return array


BAD_OUTPUTS = {
    "too few rows": np.zeros((299, 3)),
    "too many rows": np.zeros((301, 3)),
    "too few columns": np.zeros((300, 2)),
    "flat": np.zeros(900),
    "float32": np.zeros((300, 3), np.float32),
    "integer": np.zeros((300, 3), np.int64),
    "big-endian": np.zeros((300, 3), ">f8"),
    "read-only": read_only(np.zeros((300, 3))),
    "list": [[0.0] * 3] * 300,
}


@pytest.mark.parametrize("kind", list(BAD_OUTPUTS))
def test_an_unfit_output_is_refused_untouched(name, kind):
    model = build(name).fit(X, y)
    with pytest.raises((TypeError, ValueError), match=r"\bout\b"):
        model.predict_proba(X, out=BAD_OUTPUTS[kind])
    assert not np.any(BAD_OUTPUTS[kind])


@pytest.mark.parametrize("kind", ["Fortran", "strided", "overlapping the input"])
def test_an_awkward_output_is_filled_or_refused(name, kind):
    X, y = datasets.plain(classes=3)
    model, memory = build(name).fit(X, y), np.vstack([X, X])
    out = datasets.LAYOUTS[kind](np.zeros_like(X)) if kind in datasets.LAYOUTS else memory[100:400]
    try:
        model.predict_proba(memory[:300], out=out)
    except ValueError as error:
        assert "out" in str(error)
    else:
        assert_array_equal(out, model.predict_proba(X))


@pytest.mark.parametrize("k", [0, -1, 4, 1.5])
def test_top_k_needs_a_whole_number_up_to_the_classes(name, k):
    model = build(name).fit(X, y)
    with pytest.raises((TypeError, ValueError), match=r"\bk\b"):
        model.predict_top_k(X, k)


@pytest.mark.parametrize("cell", [np.float32, np.int16])
def test_a_slice_of_a_small_table_of_one_dtype(convert, cell):
    values = (10 * X).astype(cell)
    table = pa.table(list(values.T), names=list("abcd"))
    model = build("GaussianNB").fit(values, y)
    assert_allclose(model.predict_proba(convert(table[7:90])), model.predict_proba(values[7:90]), atol=1e-5)
    holes = pa.array(values[:, 2], mask=np.arange(len(y)) == 18)
    with pytest.raises(ValueError, match="row 11, column 'c'"):
        model.predict_proba(convert(table.set_column(2, "c", holes)[7:90]))
