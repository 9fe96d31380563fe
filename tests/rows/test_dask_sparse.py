"""Logistic fits on sparse Dask blocks read only the entries."""

from itertools import pairwise

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastclf.kernels import dense_segment
from fastclf.rows.sources import as_dataset
from fastclf.rows.sparse import SparseRows
from tests import reference
from tests.lineup import EXACT, LOGISTIC, MINIBATCH, PROMISED_GAP, build


def words(n_rows, n_columns, n_classes=2):
    random = np.random.default_rng(0)
    columns = (n_columns * random.random((n_rows, 4)) ** 3).astype(int)
    rows = np.arange(n_rows).repeat(4)
    X = sparse.csr_matrix((np.ones(len(rows)), (rows, columns.ravel())), (n_rows, n_columns))
    scores = X @ random.standard_normal((n_columns, n_classes)) + random.gumbel(size=(n_rows, n_classes))
    return X, scores.argmax(axis=1)


def lazily(blocks):
    """As `from_delayed` gives them, with nothing in the metadata to say that they are sparse."""
    return da.concatenate([da.from_delayed(dask.delayed(each), each.shape, float) for each in blocks])


def in_blocks(X, form=sparse.csr_matrix):
    ends = np.linspace(0, X.shape[0], 5).astype(int)
    return [form(X[start:stop]) for start, stop in pairwise(ends)]


@pytest.fixture
def never_dense(monkeypatch):
    monkeypatch.delattr(dense_segment, "KERNELS")
    monkeypatch.setattr(SparseRows, "dense", lambda _: pytest.fail("sparse rows were made dense"))


@pytest.mark.parametrize("name", LOGISTIC)
@pytest.mark.parametrize(
    ("shape", "form"), [((2000, 3000, 3), sparse.csc_matrix), ((70_000, 40, 2), sparse.csr_matrix)]
)
def test_the_fit_is_the_one_in_memory(name, shape, form, never_dense):
    X, y = words(*shape)
    model, best = build(name).fit(lazily(in_blocks(X, form)), y), build(EXACT).fit(X, y)
    value, optimum = (
        reference.logistic_objective(each.coef_, each.intercept_, X, y) for each in (model, best)
    )
    assert value == pytest.approx(optimum, rel=PROMISED_GAP[name])


def test_partial_fit_reads_only_the_entries(never_dense):
    X, y = words(4000, 3000)
    model = build(MINIBATCH).partial_fit(lazily(in_blocks(X)), y)
    assert model.score(X, y) == pytest.approx(build(MINIBATCH).partial_fit(X, y).score(X, y), abs=0.03)


def test_mixed_batches_are_sized_by_their_entries():
    X, y = words(4000, 1_000_000)
    assert len(list(as_dataset(lazily(in_blocks(X)), y).mixed(np.random.default_rng(0)))) == 1


def test_sparse_and_dense_blocks_may_be_mixed():
    X, y = words(1000, 40)
    blocks, weights = in_blocks(X), np.arange(1000) >= 250
    blocks[2] = blocks[2].toarray()
    model, expected = build(EXACT).fit(lazily(blocks), y, weights), build(EXACT).fit(X, y, weights)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)
