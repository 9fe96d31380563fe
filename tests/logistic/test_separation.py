"""With no penalty, rows that can be made certain leave no optimum. The warning names the columns."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import fastclf
from tests.lineup import EXACT, LOGISTIC, build

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def table(rows, columns, classes=2, rare_share=None):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns))
    y = np.digitize(X[:, 0] + random.logistic(size=rows), np.arange(classes - 1))
    return X, y if rare_share is None else (random.random(rows) < rare_share) * 1


def marks(y, count=5):
    return np.isin(np.arange(len(y)), np.flatnonzero(y == 1)[:count])


def named(name, X, y):
    with pytest.warns(ConvergenceWarning, match="no finite optimum") as caught:
        model = build(name, C=np.inf).fit(X, y)
    assert not model.converged_
    return re.search("by column (.*), so with", str(caught[0].message))[1]


@pytest.mark.parametrize("name", LOGISTIC)
@pytest.mark.parametrize(
    ("rows", "columns", "classes"), [(2000, 20, 2), (5000, 150, 2), (6000, 150, 4), (90_000, 9, 2)]
)
def test_a_level_that_one_class_has_is_named_at_any_width(name, rows, columns, classes):
    X, y = table(rows, columns, classes)
    X[:, 7] = marks(y)
    assert named(name, X, y) == "7"


def test_a_level_is_named_beyond_the_width_of_any_matrix():
    random, y = np.random.default_rng(0), np.arange(60_000) % 2
    # Each column has the same cells in both classes, so none separates until one is marked.
    half = sparse.random_array((30_000, 5000), density=2e-3, format="csr", random_state=random)
    X = sparse.hstack([half[np.arange(60_000) // 2], marks(y)[:, None] * 1.0], format="csr")
    assert named(EXACT, X, y) == "5000"


def test_a_first_step_that_makes_the_rows_certain_does_not_hide_them():
    X, y = table(20_000, 5, rare_share=0.002)
    X[:, 3] = marks(y)
    assert named(EXACT, X, y) == "3"


@pytest.mark.parametrize("rare_share", [0.002, 0.5])
def test_a_reference_level_is_named_by_the_other_levels(rare_share):
    X, y = table(20_000, 2, rare_share=rare_share)
    is_north, is_other = np.arange(len(y)) % 2 == 0, ~marks(y)
    frame = pd.DataFrame({"age": X[:, 0], "north": is_north & is_other, "south": ~is_north & is_other})
    assert named(EXACT, frame, y) == "'north', 'south'"


@pytest.mark.parametrize("code", [999, -999, 1e9, -1e9])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_code_in_one_class_is_not_taken_for_separation(code, classes):
    X, y = table(3000, 4, classes)
    X[marks(y, 200), 0] = code
    assert build(EXACT, C=np.inf).fit(X, y).converged_


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("classes", [3, 4])
@pytest.mark.parametrize("seed", range(4))
def test_a_level_that_lacks_one_class_is_named(seed, classes, fit_intercept):
    random = np.random.default_rng(seed)
    X = random.standard_normal((20_000, 4))
    y = (X @ random.normal(0, 0.5, (4, classes)) + random.gumbel(size=(len(X), classes))).argmax(axis=1)
    level = random.integers(1, 4, len(X))
    level[:12], y[:12] = 0, np.arange(12) % (classes - 1)
    X = np.hstack([X, np.eye(4)[level]])
    model = build(EXACT, C=np.inf, fit_intercept=fit_intercept, warm_start=True)
    for _ in range(2):
        with pytest.warns(ConvergenceWarning, match="by column 4, so with"):
            model.fit(X, y)
        assert np.abs(model.coef_).max() < 1000


@pytest.mark.parametrize("seed", range(10))
def test_a_separated_reference_level_leaves_the_other_coefficients_right(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"x": random.normal(size=400), "b": random.choice(["p", "q"], 400)})
    is_mixed = table["b"] == "q"
    y = is_mixed & (table["x"] + random.logistic(size=400) > 0)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = fastclf.LogisticRegression(C=np.inf).fit(table, y)
    expected = fastclf.LogisticRegression(C=np.inf).fit(table[["x"]][is_mixed], y[is_mixed])
    assert model.coef_[0, 0] == pytest.approx(expected.coef_[0, 0], abs=1e-5)


@pytest.mark.parametrize("seed", [72, 128, 195])
def test_no_step_runs_off_along_a_flat_direction(seed):
    """These draws leave a slope of mere rounding where there is no curvature."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=60), np.where(np.arange(60) < 6, random.exponential(size=60), 0)
    X, y = np.column_stack([x, z + x]), (z > 0) | (x + random.logistic(size=60) > 0)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = fastclf.LogisticRegression(C=np.inf).fit(X, y)
    rest = fastclf.LogisticRegression(C=np.inf).fit(X[6:, :1], y[6:])
    assert model.predict_proba(X[6:]) == pytest.approx(rest.predict_proba(X[6:, :1]), abs=1e-6)
