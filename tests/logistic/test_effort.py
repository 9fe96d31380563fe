"""Each family of problem reaches its optimum in a bounded number of passes, so that a crawl fails."""

from collections import Counter

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from benchmarks.recipes import genes, probe
from fastclf.logistic.passes import BatchPass
from fastclf.logistic.products import BatchProducts
from tests import datasets, reference
from tests.lineup import EXACT, MINIBATCH, build
from tests.logistic.oracle import RIGHT, Oracle
from tests.logistic.problems import Problem
from tests.logistic.test_exact import counts_of_words
from tests.logistic.test_far_cells import coded

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def cells_read(monkeypatch):
    """Over all passes and Hessian products, so that a sample or a working set counts for its size."""
    counts = Counter()
    for kind in BatchPass, BatchProducts:

        def counted(self, *arguments, original=kind.__call__):
            counts["calls"] += 1
            counts["cells"] += self._batch.rows.n_rows * self._batch.rows.n_columns
            return original(self, *arguments)

        monkeypatch.setattr(kind, "__call__", counted)
    return counts


def log_normal_factors():
    random = np.random.default_rng(0)
    logs = random.normal(size=(200, 5)) @ random.normal(size=(5, 3000)) + random.normal(size=(200, 3000))
    return np.exp(logs), (logs[:, :5].sum(axis=1) + random.logistic(size=200) > 0) * 1


def images():
    """Like MNIST over 255: strokes that are mostly dark, and a border that is nearly never lit."""
    X, y = probe(5000, 784, 10)
    return ((X - 0.1) * 8 - np.linspace(0, 3, 784, dtype=np.float32)).clip(0, 1), y


def timestamps():
    random = np.random.default_rng(0)
    start, seconds = random.uniform(1.6e9, 1.7e9, 20_000), random.exponential(3, 20_000)
    return np.column_stack([start, start + seconds]), (seconds + random.logistic(size=20_000) > 3) * 1


# The data, the penalty, and the most passes over all cells and calls of any size.
FAMILIES = {
    "tall": (lambda: datasets.correlated(300_000, 16, 2), {}, 5, 16),
    "tall with classes": (lambda: datasets.correlated(200_000, 16, 5), {}, 6, 16),
    "tall lasso": (lambda: datasets.correlated(100_000, 60, 2), {"C": 0.002, "l1_ratio": 1}, 7, 16),
    "codes": (lambda: coded(1e9, 4), {}, 80, 80),
    "timestamps": (timestamps, {}, 25, 55),
    "images": (images, {}, 70, 70),
    "many classes": (lambda: probe(2000, 96, 50), {"C": 1000}, 125, 125),
    "wide ridge": (lambda: genes(150, 5000), {}, 1, 20),
    "wide and log-normal": (log_normal_factors, {}, 9, 130),
    "wide lasso": (lambda: genes(150, 5000), {"C": 10, "l1_ratio": 1}, 16, 60),
    "wide elastic net": (lambda: genes(150, 5000), {"l1_ratio": 0.5}, 12, 36),
    "words": (lambda: counts_of_words(3000, 30_000, 2), {}, 20, 20),
    "words by lasso": (lambda: counts_of_words(3000, 30_000, 2), {"C": 10, "l1_ratio": 1}, 270, 2900),
    "topics by lasso": (lambda: counts_of_words(2000, 10_000, 4), {"C": 3, "l1_ratio": 1}, 220, 1000),
    "many classes by elastic net": (lambda: probe(2000, 96, 50), {"l1_ratio": 0.5}, 140, 150),
}


@pytest.mark.parametrize("family", list(FAMILIES))
def test_the_exact_fit_does_not_crawl(family, cells_read):
    make, penalty, most_passes, most_calls = FAMILIES[family]
    X, y = make()
    model = build(EXACT, **penalty).fit(X, y)
    assert model.converged_
    assert Oracle(Problem(X, y, **penalty)).gap(model.coef_, model.intercept_, 1e-6).verdict(1e-6) == RIGHT
    assert cells_read["cells"] / np.prod(X.shape) <= most_passes
    assert cells_read["calls"] <= most_calls


@pytest.mark.parametrize(("family", "most_epochs"), [("tall", 5), ("tall with classes", 6), ("codes", 20)])
def test_minibatch_ascent_does_not_crawl(family, most_epochs):
    model = build(MINIBATCH).fit(*FAMILIES[family][0]())
    assert model.converged_
    assert model.n_iter_ <= most_epochs


def test_a_hundred_classes_with_a_weak_penalty(cells_read):
    X, y = probe(4000, 384, 100)
    model = build(EXACT, C=100).fit(X, y)
    assert model.converged_
    assert reference.logistic_objective(model.coef_, model.intercept_, X, y, C=100) == pytest.approx(
        206.6, abs=0.05
    )
    assert cells_read["calls"] <= 200


def test_the_path_is_the_same_in_any_layout():
    X, y = images()
    by_rows, by_columns = (
        build(EXACT).fit(layout(X), y) for layout in (np.ascontiguousarray, np.asfortranarray)
    )
    assert abs(by_rows.n_iter_ - by_columns.n_iter_) <= 1
    assert_allclose(by_rows.predict_proba(X), by_columns.predict_proba(X), atol=1e-3)


def test_a_weak_lasso_on_text(cells_read):
    X, y, _, _ = datasets.load("sms")
    model = build(EXACT, C=10, l1_ratio=1).fit(X, y)
    assert model.converged_
    assert (
        Oracle(Problem(sparse.csr_array(X), y, C=10, l1_ratio=1))
        .gap(model.coef_, model.intercept_, 1e-6)
        .verdict(1e-6)
        == RIGHT
    )
    assert cells_read["calls"] <= 120


@pytest.mark.parametrize(
    ("family", "held_cells", "most_passes"),
    [
        ("tall", 0, 8),
        ("images", 0, 42),
        ("wide lasso", 100_000, 30),
        ("many classes", 0, 115),
        ("wide ridge", 2**23, 3),
    ],
)
def test_where_passes_are_dear_they_are_few(family, held_cells, most_passes, monkeypatch):
    monkeypatch.setattr("fastclf.logistic.prepared._HELD_CELLS", held_cells)
    make, penalty, _, _ = FAMILIES[family]
    (X, y), reads = make(), []

    def read(block):
        reads.append(len(block))
        return block

    lazy = da.from_array(X, chunks=(len(y) // 2, -1)).map_blocks(read, meta=X[:0])
    model = build(EXACT, **penalty).fit(lazy, y)
    assert Oracle(Problem(X, y, **penalty)).gap(model.coef_, model.intercept_, 1e-6).verdict(1e-6) == RIGHT
    assert sum(reads) / len(y) <= most_passes
