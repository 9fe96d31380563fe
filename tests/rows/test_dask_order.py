"""Lazy rows stay with their labels and weights, or the fit says that they have parted."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastclf import ClassMoments, DiscriminantAnalysisCV, LinearDiscriminantAnalysis
from tests import datasets, lineup

X, Y = datasets.plain(4000, 2)
WEIGHTS = datasets.weights(4000)
TABLE = pd.DataFrame(X, columns=["a", "b"]).assign(y=Y, w=WEIGHTS, k=np.arange(4000) % 97)
REORDERINGS = {
    "shuffle": lambda table: table.shuffle("k"),
    "set_index": lambda table: table.set_index("k"),
    "merge": lambda table: table.merge(
        dd.from_pandas(pd.DataFrame({"k": range(97)}), npartitions=8), on="k", broadcast=False
    ),
}


@pytest.fixture(autouse=True)
def many_threads():
    with dask.config.set(scheduler="threads", num_workers=8):
        yield


def reordered(how="shuffle"):
    return REORDERINGS[how](dd.from_pandas(TABLE, npartitions=8))


@pytest.mark.parametrize("how", REORDERINGS)
@pytest.mark.parametrize("as_arrays", ["X y w", "X", "y w"])
def test_arrays_taken_from_a_reordered_table_stay_together(how, as_arrays):
    table = reordered(how)
    given = {"X": table[["a", "b"]], "y": table["y"], "w": table["w"]}
    data = [each.values if name in as_arrays.split() else each for name, each in given.items()]
    lineup.assert_right_fit(LinearDiscriminantAnalysis().fit(*data), X, Y, WEIGHTS)


def test_every_pass_over_a_shuffled_table_sees_the_same_folds():
    table = reordered()
    first, second = (DiscriminantAnalysisCV().fit(table[["a", "b"]], table["y"]) for _ in range(2))
    np.testing.assert_equal(first.cv_results_, second.cv_results_)


def test_lazy_labels_and_weights_of_rows_in_memory_are_computed_together():
    table = dd.from_pandas(TABLE, npartitions=4).map_partitions(pd.DataFrame.sample, frac=1)
    moments = ClassMoments.from_data(X, table["y"], table["w"])
    assert_allclose(moments.counts, np.bincount(Y, WEIGHTS))


def test_rows_that_from_pandas_has_sorted_away_from_their_labels_are_refused():
    train = TABLE.sample(frac=0.8, random_state=0)
    with pytest.raises(ValueError, match=r"X and y have the same index in another order.*from_pandas"):
        LinearDiscriminantAnalysis().fit(dd.from_pandas(train[["a", "b"]], npartitions=4), train["y"])


@pytest.mark.parametrize("how", ["merge", "set_index"])
@pytest.mark.parametrize(
    "apart",
    [
        lambda X, y: (X.persist(), y),
        lambda X, y: (X, y.compute()),
        lambda X, y: (X.compute(), y),
        lambda X, y: (X.values, y.compute().to_numpy()),
    ],
)
def test_a_shuffle_that_has_run_for_only_one_input_is_refused(how, apart):
    table = reordered(how)
    with pytest.raises(ValueError, match=r"only one of X and y comes from a lazy shuffle|in another order"):
        LinearDiscriminantAnalysis().fit(*apart(table[["a", "b"]], table["y"]))


def test_a_unique_index_proves_the_order_of_a_shuffle():
    table = TABLE.assign(key=np.random.default_rng(0).permutation(4000) ** 2)
    rows = dd.from_pandas(table, npartitions=4).set_index("key")[["a", "b"]]
    lineup.assert_right_fit(
        LinearDiscriminantAnalysis().fit(rows, table.set_index("key").sort_index()["y"], 2), X, Y
    )


def parted(column):
    """As if persisted by itself after a shuffle: each partition has its rows in another order."""
    return dd.from_pandas(TABLE[column], npartitions=4).map_partitions(pd.Series.sample, frac=1).persist()


@pytest.mark.parametrize(
    ("rest", "culprit"),
    [
        (lambda: [parted("y")], "y"),
        (lambda: [parted("y").compute()], "y"),
        (lambda: [parted("y").repartition(npartitions=2)], "y"),
        (lambda: [Y, parted("w")], "sample_weight"),
        (lambda: [Y, parted("w").compute()], "sample_weight"),
    ],
)
def test_the_same_index_in_another_order_is_refused(rest, culprit):
    rows = dd.from_pandas(TABLE[["a", "b"]], npartitions=4).persist()
    with pytest.raises(ValueError, match=f"X and {culprit} have the same index in another order"):
        LinearDiscriminantAnalysis().fit(rows, *rest())


def test_lazy_labels_that_have_parted_from_rows_in_memory_are_refused():
    with pytest.raises(ValueError, match=r"X and y have the same index.*take both from one DataFrame"):
        LinearDiscriminantAnalysis().fit(TABLE[["a", "b"]], parted("y"))


@pytest.mark.parametrize("seed", range(3))
def test_a_shuffle_persisted_one_at_a_time_is_right_or_refused(seed):
    table = dd.from_pandas(TABLE.assign(k=TABLE["k"] + seed), npartitions=8).shuffle("k")
    rows, y = table[["a", "b"]].persist(), table["y"].persist()
    if rows.compute().index.equals(y.compute().index):
        lineup.assert_right_fit(LinearDiscriminantAnalysis().fit(rows, y), X, Y)
    else:
        with pytest.raises(ValueError, match="same index in another order"):
            LinearDiscriminantAnalysis().fit(rows, y)


def test_unrelated_indexes_are_matched_by_position():
    rows = dd.from_pandas(TABLE[["a", "b"]], npartitions=4)
    y = dd.from_pandas(pd.Series(Y, index=np.arange(4000) + 10**6), npartitions=4)
    lineup.assert_right_fit(LinearDiscriminantAnalysis().fit(rows, y), X, Y)
