"""Seeded generators, and loaders for the public data sets in the folder that FASTCLF_DATA names."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_files

DENSE = [
    "adult_hw2_106", "covtype_15120", "esl_saheart", "esl_spam", "esl_vowel", "esl_zip", "letter",
    "pendigits", "pokemon_water_normal", "shuttle",
]  # fmt: skip
SPARSE_COLUMNS = {"a9a": 123, "sms": 7456}
HEART_COLUMNS = ["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]

# Of the training rows, at C=1, from scikit-learn 1.9.1's Newton solvers at tol=1e-11.
LOGISTIC_OPTIMA = {
    "adult_hw2_106": 10321.977987,
    "esl_spam": 635.207815,
    "shuttle": 4608.165497,
    "letter": 13208.056839,
    "covtype_15120": 7836.381790,
    "esl_zip": 475.227383,
    "a9a": 10528.572431,
    "sms": 173.476651,
}


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def path(name):
    """The file of this name, whatever its extensions. Skips the calling test when there is no data."""
    folder = os.environ.get("FASTCLF_DATA")
    if not folder:
        pytest.skip("FASTCLF_DATA is not set to the folder of public data sets")
    (file,) = Path(folder).glob(f"{name}.*")
    return file


@cache
def _table(name):
    return pd.read_csv(path(name))


def load(name, columns=None):
    """Training and test rows. A table with no `split` column is used whole for both."""
    if name in SPARSE_COLUMNS:
        files = [path(f"{name}_train"), path(f"{name}_test")]
        return Split(*load_svmlight_files(files, n_features=SPARSE_COLUMNS[name]))
    table = _table(name)
    features = table[columns] if columns else table.drop(columns="split", errors="ignore").iloc[:, :-1]
    X, y = np.array(features, dtype=float, order="C"), np.array(table.iloc[:, -1].tolist())
    if "split" not in table:
        return Split(X, y, X, y)
    train = (table["split"] == "train").to_numpy()
    return Split(X[train], y[train], X[~train], y[~train])


def _balanced_labels(rng, rows, classes):
    return rng.permutation(np.arange(rows) % classes)


def plain(rows=300, columns=3, classes=2, seed=0):
    """Standard normal columns, with class means 1 apart in each."""
    rng = np.random.default_rng(seed)
    y = _balanced_labels(rng, rows, classes)
    return rng.standard_normal((rows, columns)) + y[:, None], y


def correlated(rows=600, columns=5, classes=3, seed=0, dtype=np.float64):
    """Overlapping classes of unequal size, each with its own well-conditioned covariance.

    Every class has at least half of an equal share of the rows.
    """
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.ones(classes))
    y = np.concatenate([np.arange(rows - rows // 2) % classes, rng.choice(classes, rows // 2, p=shares)])
    y = rng.permutation(y)
    X = rng.standard_normal((rows, columns))
    common = np.eye(columns) + 0.2 * rng.uniform(-1, 1, (columns, columns)) / np.sqrt(columns)
    for k in range(classes):
        mixing = common + 0.4 * rng.uniform(-1, 1, (columns, columns)) / columns
        X[y == k] = X[y == k] @ mixing + rng.standard_normal(columns) / np.sqrt(columns)
    return (X + rng.uniform(-2, 2, columns)).astype(dtype), y


def weights(rows, seed=0):
    return np.random.default_rng(seed).uniform(0.2, 3.0, rows)


def strided(X):
    """A view of the same values that is contiguous along neither axis. The gaps hold NaN."""
    spaced = np.full((2 * X.shape[0], 3 * X.shape[1]), np.nan, dtype=X.dtype)
    spaced[::2, ::3] = X
    return spaced[::2, ::3]


LAYOUTS = {"C": np.ascontiguousarray, "Fortran": np.asfortranarray, "strided": strided}
