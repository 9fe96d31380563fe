"""`score_row` inside a user's own compiled function."""

import runpy
from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf import score_row
from tests import datasets
from tests.lineup import LDA, build


@numba.njit
def score_each(scorer, X, out):
    return np.array([score_row(scorer, X[i], out[i]) for i in range(len(X))])


@pytest.mark.parametrize("classes", [2, 5])
def test_it_gives_the_estimators_results(name, classes, dtype):
    X, y = datasets.correlated(classes=classes, dtype=dtype)
    model, out = build(name).fit(X, y), np.empty((len(X), classes))
    assert_array_equal(score_each(model.scorer_, X, out), model.predict(X.astype(float)))
    assert_allclose(out, model.predict_proba(X.astype(float)), rtol=0, atol=1e-12)


def test_a_bad_row_gives_minus_one():
    X, y = datasets.plain()
    scorer = build(LDA).fit(X, y).scorer_
    X[0, 0], X[1, 2] = np.nan, np.inf
    assert_array_equal(score_each(scorer, X[:3], np.empty((3, 2))) < 0, [True, True, False])
    assert score_each(scorer, np.ones((1, 4)), np.empty((1, 2))) == -1
    assert score_each(scorer, np.ones((1, 3)), np.empty((1, 1))) == -1


def test_the_example_rings_soon_after_the_fault(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_kernel.py"), run_name="__main__")
    assert 60_000 <= int(capsys.readouterr().out.split()[-1].rstrip(".")) < 60_100
