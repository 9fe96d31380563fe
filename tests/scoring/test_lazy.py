"""Scoring Dask collections gives the in-memory results, lazily and with the same partitions."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastclf
from tests import datasets

METHODS = [
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "predict_joint_log_proba",
    "score_samples",
    "transform",
]
CHUNKS = (0, 250, 1, 0, 349)


def fitted(classes=3, dtype=np.float64):
    X, codes = datasets.correlated(classes=classes, dtype=dtype)
    table = pd.DataFrame(X, index=np.arange(600) * 2, columns=list("abcde"))
    return fastclf.LinearDiscriminantAnalysis().fit(table, np.array(["ash", "elm", "oak"])[codes]), table


def lazy_forms(table):
    array = da.from_array(table.to_numpy(), (CHUNKS, 2))
    frame = dd.from_pandas(table.assign(note="text").iloc[:, ::-1], npartitions=4)
    late = table.index >= 400
    unknown = array[da.from_array(late, (CHUNKS,))]
    return [
        (array, table),
        (unknown, table[late]),
        (frame, table),
        (frame[frame.index.to_series() >= 400], table[late]),
    ]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", METHODS)
def test_values_are_those_in_memory(method, classes, dtype):
    model, table = fitted(classes, dtype)
    for lazy, rows in lazy_forms(table):
        result, expected = getattr(model, method)(lazy), getattr(model, method)(rows)
        if isinstance(lazy, da.Array):
            assert_array_equal(result.chunks[0], lazy.chunks[0])
            assert (result.dtype, result.shape[1:]) == (dtype, expected.shape[1:])
        else:
            assert result.divisions == lazy.divisions
        assert_allclose(np.asarray(result.compute()), expected, atol=1e-4, strict=True)


def test_labels_and_top_k_are_those_in_memory():
    model, table = fitted()
    for lazy, rows in lazy_forms(table):
        assert_array_equal(model.predict(lazy).compute(), model.predict(rows))
        (labels, values), expected = model.predict_top_k(lazy, 2), model.predict_top_k(rows, 2)
        assert_array_equal(labels.compute(), expected[0])
        assert_allclose(values.compute(), expected[1])


def test_a_frames_results_have_its_index_and_the_classes_as_columns(tmp_path):
    model, table = fitted()
    dd.from_pandas(table, npartitions=4).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    scored = frame[["a"]].assign(label=model.predict(frame), elm=model.predict_proba(frame)["elm"]).compute()
    assert_array_equal(scored.index, table.index)
    assert_array_equal(scored["label"], model.predict(table))
    assert_allclose(scored["elm"], model.predict_proba(table)[:, 1])


def test_a_bad_cell_is_named_only_when_its_partition_is_computed():
    model, table = fitted()
    table.iloc[307, 1] = np.nan
    for lazy in da.from_array(table.to_numpy(), (150, 5)), dd.from_pandas(table, npartitions=4):
        for result in model.predict(lazy), model.predict_proba(lazy):
            assert len(result.partitions[1].compute()) == 150
            with pytest.raises(ValueError, match=r"row 7 of partition 2, column (1|'b') is NaN"):
                result.compute()


def test_a_later_fit_does_not_change_a_lazy_result():
    model, table = fitted()
    for lazy, rows in lazy_forms(table)[::2]:
        first, before = model.predict_proba(lazy), model.predict_proba(rows)
        second = model.partial_fit(table[:50], ["ash"] * 50).predict_proba(lazy)
        assert_allclose((second - first).compute(), model.predict_proba(rows) - before, atol=1e-12)


def test_wrong_columns_and_arguments_are_refused_at_once():
    model, table = fitted()
    array = da.from_array(table.to_numpy())
    for call, message in [
        (lambda: model.predict(array[:, :4]), "X has 4 features"),
        (lambda: model.predict(dd.from_pandas(table.drop(columns="c"))), "missing the column 'c'"),
        (lambda: model.predict_top_k(array, 4), "k is 4"),
        (lambda: model.predict_proba(array, out=np.empty((600, 3))), "out cannot be filled lazily"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
