"""Servers that warm up and then list what their requests still had to compile or load."""

import pickle
import warnings
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

import fastclf
from fastclf.machinery import compiling
from tests import datasets, lineup

METHODS = [
    "predict", "predict_proba", "predict_log_proba", "decision_function",
    "predict_joint_log_proba", "score_samples", "transform",
]  # fmt: skip


def made_ready_by(action):
    before = set(compiling._compiled)
    action()
    return sorted(set(compiling._compiled) - before)


def requests(dtypes, with_holes, with_sparse):
    X, _ = datasets.correlated(70_000, 5)
    # Too far out for float32 arithmetic.
    X[1::1000] *= 1e4
    if with_holes:
        X[::7, 2] = np.nan
    for dtype in dtypes:
        for rows in (X[:1].astype(dtype), X[:3].astype(dtype), X.astype(dtype)):
            yield from (rows, np.asfortranarray(rows), datasets.strided(rows))
            yield from (pd.DataFrame(rows), pl.DataFrame(rows))
            yield from [sparse.csr_array(rows), sparse.csc_matrix(rows)] * with_sparse
    if len(dtypes) > 1:
        yield pd.DataFrame(np.nan_to_num(X)).astype({0: np.float32, 1: np.int64, 2: bool})


def serve(models, dtypes, with_holes=False, with_sparse=False):
    names = [name for name in METHODS if not (with_holes and name == "transform")]
    for X in requests(dtypes, with_holes, with_sparse):
        for model in models:
            model.predict_top_k(X, 2)
            if type(model).__name__ not in (lineup.QDA, lineup.CV) and not with_holes:
                model.explain(X, 2)
            for method in filter(None, (getattr(model, name, None) for name in names)):
                method(X)


def serve_in_stages(path):
    """Each stage widens the last, so that what a narrow warm-up leaves out shows in the next."""
    models = pickle.loads(Path(path).read_bytes())
    both, report = [np.float32, np.float64], {}

    fastclf.warm_up("LogisticRegression", dtypes=[np.float64], parallel=False)
    try:
        report["layer"] = numba.threading_layer()
    except ValueError:
        report["layer"] = None
    exact = models[lineup.EXACT].set_params(n_jobs=1)
    report["narrow"] = made_ready_by(lambda: serve([exact], [np.float64]))
    report["left out"] = made_ready_by(lambda: models[lineup.QDA].predict_log_proba(np.zeros((1, 5))))

    fastclf.warm_up()
    report["default"] = made_ready_by(lambda: serve([models[name] for name in lineup.ALL], both))
    fastclf.warm_up(models["holes"])
    report["holes"] = made_ready_by(lambda: serve([models["holes"]], both, with_holes=True))
    fastclf.warm_up(fastclf.GaussianNB, exact, dtypes=both, sparse=True)
    report["sparse"] = made_ready_by(
        lambda: serve([models[lineup.NAIVE_BAYES], exact], both, with_sparse=True)
    )

    def fit():
        for rows in (200, 150_000):
            X, y = datasets.correlated(rows, 16, dtype=np.float32)
            for name in lineup.ALL:
                lineup.build(name).fit(X, y, datasets.weights(rows)).score(X, y)

    fastclf.warm_up(dtypes=[np.float32], fit=True)
    report["fit"] = made_ready_by(fit)
    return report


def raw_table():
    X, y = datasets.correlated(3000, 3)
    X[::7, 2] = np.nan
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    return table.assign(town=[f"t{row % 9}" for row in range(len(X))]), y


def serve_raw_tables(path):
    models, (table, _) = pickle.loads(Path(path).read_bytes()), raw_table()
    table.loc[5, "town"] = "new"
    coded = table.astype({"town": "category"})
    tables = table, coded, table[:1], pl.from_pandas(table), pl.from_pandas(coded)
    fastclf.warm_up(*models, dtypes=[np.float64])
    with warnings.catch_warnings(action="ignore", category=fastclf.UnseenLevelWarning):
        methods = [model.predict_proba for model in models] + [models[0].explain, models[2].explain]
        return made_ready_by(lambda: [method(X) for method in methods for X in tables])
