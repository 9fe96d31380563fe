"""Fitting on Dask collections: their many shapes on the threaded scheduler, and then a real cluster."""

import os
from collections import Counter
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import StratifiedKFold

import fastclf
from fastclf.machinery import threads
from fastclf.rows import dask as dask_rows
from fastclf.rows.sources import as_dataset
from tests import datasets, lineup

X, CODES = datasets.correlated(1200)
Y = np.array(["ash", "elm", "oak"])[CODES]
WEIGHTS = datasets.weights(1200)
NAMES = list("abcde")
TABLE = pd.DataFrame(X, columns=NAMES).assign(y=Y, w=WEIGHTS)
# More partitions than one task adds up, with empty ones first, last and between.
UNEVEN = (0, 1, 199, 0, 0, 300, 100, 100, 100, 100, 300, 0)


def arrays(chunks=UNEVEN, *columns):
    return [da.from_array(each, (chunks, *each.shape[1:])) for each in columns or (X, Y, WEIGHTS)]


def frames(table=None):
    table = dd.from_pandas(TABLE, npartitions=5) if table is None else table
    return table[NAMES], table["y"], table["w"]


def unknown_lengths():
    keep = da.from_array(np.ones(1200, bool), 250)
    return [each[keep] for each in arrays(250)]


def emptied_frames():
    table = dd.from_pandas(pd.concat([TABLE.assign(w=-1.0), TABLE], ignore_index=True), npartitions=7)
    return frames(table[table["w"] > 0])


FORMS = {
    "uneven arrays": arrays,
    "one block": partial(arrays, 1200),
    "persisted arrays": lambda: dask.persist(*arrays()),
    "column chunks": lambda: (da.from_array(X, (500, 2)), *arrays(500)[1:]),
    "other chunks": lambda: (arrays()[0], arrays(170)[1], arrays((0, 1200, 0))[2]),
    "column of labels": lambda: (arrays()[0], arrays(170)[1][:, None], WEIGHTS),
    "unknown lengths": unknown_lengths,
    "unknown lengths beside memory": lambda: (unknown_lengths()[0], Y.tolist(), pd.Series(WEIGHTS)),
    "sparse blocks": lambda: (arrays(500)[0].map_blocks(scipy.sparse.csr_array), Y, WEIGHTS),
    "frames": frames,
    "persisted frames": lambda: dask.persist(*frames()),
    "emptied frames": emptied_frames,
    "shuffled frames": lambda: frames(dd.from_pandas(TABLE, npartitions=5).shuffle("a")),
    "categories": lambda: frames(dd.from_pandas(TABLE.astype({"y": "category"}), npartitions=3)),
    "frame beside arrays": lambda: (frames()[0], *arrays((100, 200, 300, 400, 200))[1:]),
    "array beside frames": lambda: (arrays()[0], *frames()[1:]),
    "rows in memory": lambda: (X, frames()[1], arrays()[2]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_oracles_fit(form):
    model = fastclf.QuadraticDiscriminantAnalysis().fit(*FORMS[form]())
    lineup.assert_right_fit(model, X, Y, WEIGHTS)
    assert model.score(*FORMS[form]()) == pytest.approx(np.average(model.predict(X) == Y, weights=WEIGHTS))


def test_a_number_weighs_every_row():
    assert fastclf.ClassMoments.from_data(*arrays()[:2], 2.0).counts.sum() == 2400


def test_partial_fit_adds_a_collection_matched_by_name():
    rest = dd.from_pandas(TABLE[500:], npartitions=3)
    model = fastclf.LinearDiscriminantAnalysis().partial_fit(TABLE[NAMES][:500], Y[:500])
    lineup.assert_right_fit(model.partial_fit(rest[rest.columns[::-1]], rest["y"]), X, Y)


@pytest.mark.parametrize("weights", [WEIGHTS.round(), WEIGHTS], ids=["counts", "fractions"])
def test_summary_is_the_one_in_memory(weights):
    model = fastclf.LogisticRegression(C=np.inf).fit(X, Y, weights)
    lazy = model.summary(*arrays(UNEVEN, X, Y, weights))
    assert_allclose(lazy.std_err, model.summary(X, Y, weights).std_err)


def test_parquet_files_give_the_oracles_fit(tmp_path):
    dd.from_pandas(TABLE, npartitions=6).to_parquet(tmp_path)
    model = fastclf.GaussianNB().fit(*frames(dd.read_parquet(tmp_path)))
    lineup.assert_right_fit(model, X, Y, WEIGHTS)
    assert model.feature_names_in_.tolist() == NAMES


def test_a_gaussian_fit_reads_each_partition_once():
    reads = []

    def read(start):
        reads.append(start)
        return TABLE[start : start + 400]

    fastclf.LinearDiscriminantAnalysis().fit(*frames(dd.from_map(read, [0, 400, 800], meta=TABLE[:0])))
    assert sorted(reads) == [0, 400, 800]


def test_rows_that_come_in_a_new_order_on_each_pass_keep_their_labels():
    table = dd.from_pandas(TABLE, npartitions=3).persist().map_partitions(pd.DataFrame.sample, frac=1)
    lineup.assert_right_fit(fastclf.LogisticRegression().fit(*frames(table)), X, Y, WEIGHTS)


def test_persisted_labels_are_encoded_once(monkeypatch):
    encoded, encode = [], dask_rows.encode_labels
    monkeypatch.setattr(dask_rows, "encode_labels", lambda y: encoded.append(len(y)) or encode(y))
    assert fastclf.LogisticRegression().fit(*dask.persist(*frames())).n_iter_ > 1
    assert sum(encoded) == 1200


def spoiled(column, value):
    table = TABLE.copy()
    table.loc[487, column] = value
    return frames(dd.from_pandas(table, npartitions=5))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: spoiled("c", np.nan), "row 7 of partition 2, column 'c' is NaN"),
        (lambda: spoiled("y", None), "row 7 of partition 2 has a missing label"),
        (lambda: spoiled("w", -1), "row 7 of partition 2 has a sample_weight of -1"),
        (lambda: (arrays(400)[0], spoiled("y", None)[1]), "row 87 of partition 1 has a missing label"),
        (lambda: (arrays()[0], Y[1:]), "X has 1200 rows but y has 1199"),
        (lambda: (*arrays()[:2], arrays()[2][1:]), "X has 1200 rows but sample_weight has 1199"),
        (lambda: (frames()[0], frames()[1].loc[1:]), "in partition 0, X has 240 rows but y has 239"),
        (lambda: (arrays()[0][:0], Y[:0]), "X is empty"),
        (lambda: (arrays()[0], None), "requires y"),
        (lambda: (arrays()[2], Y), "1D Dask Array"),
        (
            lambda: (dd.from_pandas(TABLE.assign(y="12"), npartitions=2), Y),
            "column 'y' holds numbers as text",
        ),
    ],
)
def test_bad_input_says_what_and_where(data, message):
    with pytest.raises(ValueError, match=message):
        fastclf.LinearDiscriminantAnalysis().fit(*data())


def threads_granted(batch):
    counts = []
    threads.run_on_threads(lambda spread, n_workers: counts.append(n_workers), 64, 2.0**40, 64)
    return counts


def test_tasks_take_one_thread_whatever_n_jobs_says():
    before = threads_granted(None)
    with dask.config.set(scheduler="synchronous"):
        assert as_dataset(*arrays(600)).total(threads_granted) == [1, 1]
    assert threads_granted(None) == before


@pytest.mark.parametrize("chunk", [20_000, 5000, 500])
def test_mixed_batches_are_bounded_fair_and_hold_each_row_once(chunk, monkeypatch):
    monkeypatch.setattr(dask_rows, "MIXED_BYTES", 2000 * 20)
    numbers = np.arange(20_000)
    data = as_dataset(*arrays(chunk, numbers[:, None] * 1.0, numbers // 5000))
    for random in np.random.default_rng(0), None:
        batches = list(data.mixed(random))
        seen = np.concatenate([batch.rows.dense()[:, 0] for batch in batches])
        assert_array_equal(np.sort(seen) if random else seen, numbers)
        assert_array_equal(np.concatenate([batch.classes[batch.codes] for batch in batches]), seen // 5000)
        assert max(batch.rows.n_rows for batch in batches) < 2400
        if random:
            assert min(np.bincount(batch.codes, minlength=4).min() for batch in batches) > 300


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture(params=[np.arange(1200), np.argsort(Y, kind="stable")], ids=["mixed", "sorted"])
def order(request):
    return request.param


@pytest.mark.parametrize("name", [*lineup.GAUSSIAN, *lineup.LOGISTIC])
def test_a_cluster_gives_the_in_memory_model(client, name, order):
    rows, y, weights = X[order], Y[order], WEIGHTS[order]
    held = dask.persist(*arrays(UNEVEN, rows, y, weights))
    model = lineup.build(name).fit(*held)
    lineup.assert_right_fit(model, rows, y, weights)
    expected = lineup.build(name).fit(rows, y, weights).predict_proba(rows)
    lineup.assert_same_probabilities(name, model.predict_proba(held[0]).compute(), expected, atol=1e-4)


def test_a_search_on_a_cluster_is_the_one_in_memory(client, order):
    rows, y = X[order], Y[order]
    model = lineup.build(lineup.CV).fit(*arrays((400, 0, 400, 400), rows, y))
    expected = lineup.build(lineup.CV, cv=StratifiedKFold(5)).fit(rows, y)
    assert_allclose(model.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert_allclose(model.predict_proba(rows), expected.predict_proba(rows), atol=1e-9)
    lineup.assert_right_fit(model, rows, y)


def test_ascent_on_sorted_frames_that_do_not_fit_in_one_batch(client, monkeypatch):
    monkeypatch.setattr(dask_rows, "MIXED_BYTES", 400 * 52)
    table = TABLE.sort_values("y", ignore_index=True)
    rows, y, _ = dask.persist(*frames(dd.from_pandas(table, npartitions=16)))
    model = lineup.build(lineup.MINIBATCH, tol=1e-3).fit(rows, y, table["w"])
    lineup.assert_right_fit(model, X, Y, WEIGHTS)


def test_a_shuffle_on_a_cluster_keeps_rows_with_their_labels(client):
    model = fastclf.LinearDiscriminantAnalysis().fit(*FORMS["shuffled frames"]())
    lineup.assert_right_fit(model, X, Y, WEIGHTS)


def test_a_workers_error_arrives_whole(client):
    with pytest.raises(ValueError, match="row 7 of partition 2, column 'c' is infinite"):
        fastclf.GaussianNB().fit(*spoiled("c", np.inf))


def process_and_threads(batch):
    return Counter({(os.getpid(), *threads_granted(batch)): 1})


def test_partitions_are_measured_on_the_workers_with_one_thread_each(client):
    used = as_dataset(*arrays(100)).total(process_and_threads)
    assert set(used) <= {(pid, 1) for pid in client.run(os.getpid).values()}
    assert used.total() == 12


def test_a_fit_survives_the_loss_of_a_worker(client, tmp_path):
    fuse = tmp_path / "fuse"

    def die_once(block):
        try:
            fuse.unlink()
        except FileNotFoundError:
            return block
        os._exit(1)

    class Interrupted(fastclf.LogisticRegression):
        def _show_progress(self, *report):
            reports.append(report)
            if len(reports) == 1:
                fuse.touch()

    reports = []
    rows, y = dask.persist(*arrays(100)[:2])
    wait([rows, y])
    assert all(client.has_what().values())
    before = set(client.run(os.getpid).values())
    model = Interrupted().fit(rows.map_blocks(die_once, meta=X[:0]), y, WEIGHTS)
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert_allclose(
        model.predict_proba(X), fastclf.LogisticRegression().fit(X, Y, WEIGHTS).predict_proba(X), atol=1e-4
    )
