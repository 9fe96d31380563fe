"""A raw table with every awkward kind of cell, and what it means for two models to agree on it."""

import warnings

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

NUMBERS, CATEGORIES = ["age", "income"], ["city", "plan", "member"]


def customers(classes=2, rows=240):
    """`income` and `city` have holes, `city` and `plan` rare levels, and `note` is of no use."""
    rng = np.random.default_rng(0)
    y = np.arange(rows) % classes
    cities = rng.choice(["Oslo", "Rome", "Lima"], rows).astype(object)
    cities[:7], cities[7:27] = ["Bern"] * 4 + ["Kyiv"] * 3, np.nan
    income = rng.normal(5000 + 300 * y, 900)
    income[20:50] = np.nan
    table = {
        "city": pd.Series(cities, dtype=object),
        "age": rng.normal(40 + 3 * y, 9),
        "note": [f"row {row}" for row in range(rows)],
        "plan": np.where(np.arange(rows) < 4, 7, rng.integers(1, 4, rows) + y % 2),
        "income": income,
        "member": rng.random(rows) < 0.3 + 0.2 * (y > 0),
    }
    return pd.DataFrame(table), y


def with_unseen(X):
    X = X.copy()
    X.loc[X.index[::5], "city"], X.loc[X.index[::7], "plan"] = "Pune", 99
    return X


def assert_agree(model, source, X):
    """On many rows and on one, which fastclf reads in another way."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Found unknown categories|A level or a null|Skipping features")
        expected = source.predict_proba(X)
        assert_allclose(model.predict_proba(X), expected, rtol=0, atol=1e-9, equal_nan=False)
        assert_allclose(model.predict_proba(X[:1]), expected[:1], rtol=0, atol=1e-9, equal_nan=False)
    assert_array_equal(model.classes_, source.classes_)
