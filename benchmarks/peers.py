"""Other libraries' Gaussian fits and scorers. A peer that is not installed is left out."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from benchmarks.lines import Options
from benchmarks.stopwatch import Call
from benchmarks.workloads import Data, row_chunks

# Each with its fastest solver.
GAUSSIAN: dict[str, Callable[..., Any]] = {
    "lda": partial(LinearDiscriminantAnalysis, solver="lsqr"),
    "qda": partial(QuadraticDiscriminantAnalysis, solver="eigen"),
    "nb": GaussianNB,
}
# The converted Gaussian graphs hold rows x classes x columns values at once.
ONNX_CHUNK_CELLS = 1 << 24


def installed(*modules: str) -> bool:
    return all(find_spec(module) for module in modules)


def dense(X: Any) -> Any:
    """Rows as a peer can take them: Dask partitions gathered, and a sparse matrix filled in."""
    if hasattr(type(X), "compute"):
        return X.compute()
    return X.toarray() if scipy.sparse.issparse(X) else X


def onedal_logistic(options: Options, **parameters: Any) -> Any:
    # Using the class directly, without `patch_sklearn`, leaves scikit-learn as it is.
    from sklearnex.linear_model import LogisticRegression

    return LogisticRegression(n_jobs=options.threads, **parameters)


def with_coefficients(model: Any, source: Any, data: Data) -> Any:
    """Give a peer's logistic model the weights of a fitted linear model, in the precision of the data."""
    dtype = data.float_dtype
    model.coef_, model.intercept_ = source.coef_.astype(dtype), source.intercept_.astype(dtype)
    model.classes_, model.n_features_in_ = np.asarray(source.classes_), source.coef_.shape[1]
    return model


def top_k(model: Any, X: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Labels and probabilities of the k likeliest classes, from `predict_proba` a chunk at a time."""
    labels, probabilities = [], []
    for chunk in row_chunks(X.shape[0], len(model.classes_), cells=1 << 22):
        proba = model.predict_proba(X[chunk])
        best = np.argpartition(proba, -k, axis=1)[:, -k:]
        chosen = np.take_along_axis(proba, best, axis=1)
        order = np.argsort(-chosen, axis=1)
        labels.append(model.classes_[np.take_along_axis(best, order, axis=1)])
        probabilities.append(np.take_along_axis(chosen, order, axis=1))
    return np.concatenate(labels), np.concatenate(probabilities)


def scorers(
    model: Any, method: str, arguments: tuple[Any, ...], data: Data, options: Options
) -> dict[str, Call]:
    """The calls that do `method` for a fitted scikit-learn model."""
    X = data.X
    if method == "predict_top_k":
        return {"scikit-learn": partial(top_k, model, X, *arguments)}
    if method == "decision_function" and isinstance(model, GaussianNB):
        method = "predict_joint_log_proba"
    calls: dict[str, Call] = {}
    linear = isinstance(model, LogisticRegression)
    if method in ("predict", "predict_proba") and not (data.sparse and linear):
        if installed("onnxruntime", "skl2onnx"):
            calls["ONNX Runtime"] = _onnx_scorer(model, method, data, options)
        if linear and installed("sklearnex"):
            onedal = with_coefficients(onedal_logistic(options), model, data)
            calls["oneDAL"] = partial(getattr(onedal, method), X)
    calls["scikit-learn"] = partial(getattr(model, method), X)
    if data.sparse and not linear:
        calls["scikit-learn"] = lambda: getattr(model, method)(X.toarray())
    return calls


def _onnx_scorer(model: Any, method: str, data: Data, options: Options) -> Call:
    import onnxruntime
    from skl2onnx import to_onnx

    rows, columns = data.values.shape
    dtype = data.float_dtype
    graph = to_onnx(model, np.zeros((1, columns), dtype), options={"zipmap": False})
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph.SerializeToString(), settings, ["CPUExecutionProvider"])
    outputs = [session.get_outputs()[method == "predict_proba"].name]
    chunks = row_chunks(rows, columns * len(model.classes_), ONNX_CHUNK_CELLS)
    whole = isinstance(model, LogisticRegression) or len(chunks) == 1
    X, sparse = data.X, data.sparse
    if whole and data.container == "C" and not sparse and X.dtype == dtype:
        feed = {"X": X}
        return lambda: session.run(outputs, feed)[0]

    def convert_and_run() -> np.ndarray:
        array = np.ascontiguousarray(X.toarray() if sparse else X, dtype)
        if whole:
            return session.run(outputs, {"X": array})[0]
        parts = [session.run(outputs, {"X": array[chunk]})[0] for chunk in chunks]
        # Some converted graphs give their labels as one row.
        return np.concatenate(parts, axis=None if method == "predict" else 0)

    return convert_and_run
