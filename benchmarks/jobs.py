"""Gaussian fits and scoring calls, each measured beside its peers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import fastclf
from benchmarks import hardware, peers
from benchmarks.agreement import CHECKED_ROWS, check_agreement
from benchmarks.lines import Line, Options
from benchmarks.stopwatch import measure_ours, race
from benchmarks.workloads import Data, row_chunks

ESTIMATORS = {
    "lda": "LinearDiscriminantAnalysis",
    "qda": "QuadraticDiscriminantAnalysis",
    "nb": "GaussianNB",
    "logistic": "LogisticRegression",
    "minibatch": "MiniBatchLogisticRegression",
}
GAUSSIAN_MODELS = ("lda", "qda", "nb")
LINEAR_MODELS = ("lda", "logistic", "minibatch")
SCORING_METHODS = ("predict_proba", "predict", "predict_log_proba", "decision_function", "predict_top_k")
# The time to score does not depend on how many rows the model was fitted on.
TRAINING_ROWS = 30_000
# With fewer, a covariance is shrunk.
ROWS_PER_COLUMN = 5
CHUNKS = 10


def estimator(model: str, **parameters: Any) -> Any:
    return getattr(fastclf, ESTIMATORS[model])(**parameters)


def fit(model: str, data: Data, options: Options, **parameters: Any) -> Any:
    return estimator(model, n_jobs=options.threads, **parameters).fit(data.X, data.y, data.weights)


def fit_regularised(model: str, data: Data, options: Options) -> Any:
    return fit(model, data, options, **regularisation(model, data))


def chunks_of(data: Data) -> list[tuple[Any, np.ndarray, np.ndarray | None]]:
    """The arguments of up to `CHUNKS` calls of `partial_fit`, already in their container."""
    parts = map(data.part, row_chunks(len(data.y), 1, cells=-(-len(data.y) // CHUNKS)))
    return [(part.X, part.y, part.weights) for part in parts]


def feed(model: Any, chunks: list[tuple[Any, np.ndarray, np.ndarray | None]], classes: np.ndarray) -> Any:
    for X, y, weights in chunks:
        model.partial_fit(X, y, classes=classes, sample_weight=weights)
    return model


def gaussian_fit(model: str, data: Data, options: Options, our_fit: Callable[..., Any] = fit) -> Line:
    parameters = regularisation(model, data)
    ours = measure_ours(partial(our_fit, model, data, options, **parameters), options)
    line = Line(ours.seconds, notes=[f"{name}={value}" for name, value in parameters.items()])
    line.limit = hardware.limit(model, "fit", data, len(data.class_counts), 0, options)
    if not options.peers:
        return line
    weights = {"sample_weight": data.weights} if model == "nb" else {}
    peer = peers.GAUSSIAN[model](**parameters)
    race(line, {"scikit-learn": lambda: peer.fit(peers.dense(data.X), data.y, **weights)}, options)

    sample = data.head(CHECKED_ROWS).X
    seen, columns, reasons = peers.dense(sample), slice(None), []
    if data.weights is not None and not weights:
        reasons.append("the peer takes no weights: timed without, checked on repeated rows")
    if parameters and data.sparse and not (varies := np.ptp(data.values.toarray(), axis=0) > 0).all():
        reasons.append("fastclf drops constant columns before shrinking: checked on the peer without them")
        seen, columns = seen[:, varies], varies
    if reasons:
        counts = 1 if data.weights is None else data.weights.astype(int)
        peer.fit(peers.dense(data.values)[:, columns].repeat(counts, axis=0), data.y.repeat(counts))
        line.notes += reasons
    answers = peers.dense(ours.answer.predict_proba(sample)), peer.predict_proba(seen)
    check_agreement(line, "predict_proba", *answers, data.values.dtype)
    return line


def training_rows(data: Data) -> Data:
    """The start of the data if it has every class, or else all of it, without weights."""
    head = data.head(TRAINING_ROWS)
    return replace(head if len(head.class_counts) == len(data.class_counts) else data, weights=None)


def fitted_peer(model: str, fitted: Any, training: Data) -> Any:
    """A scikit-learn model that should score as `fitted` does."""
    if model in LINEAR_MODELS:
        return peers.with_coefficients(LogisticRegression(), fitted, training)
    return peers.GAUSSIAN[model](**regularisation(model, training)).fit(
        peers.dense(training.values), training.y
    )


def scoring(model: str, method: str, data: Data, options: Options, rows: int | None = None) -> Line:
    """Score the first `rows` rows, or all, with a model fitted on the start of the data."""
    training, scored = training_rows(data), data.head(rows or len(data.y))
    fitted = fit_regularised(model, training, options)
    classes = len(fitted.classes_)
    arguments = (min(5, classes),) if method == "predict_top_k" else ()

    ours = measure_ours(partial(getattr(fitted, method), scored.X, *arguments), options)
    written = sum(part.nbytes for part in ours.answer) if arguments else ours.answer.nbytes
    line = Line(ours.seconds, limit=hardware.limit(model, "score", scored, classes, written, options))
    if options.peers:
        peer = fitted_peer(model, fitted, training)
        theirs = race(line, peers.scorers(peer, method, arguments, scored, options), options)
        check_agreement(line, method, ours.answer, theirs, data.values.dtype)
    return line


def regularisation(model: str, data: Data) -> dict[str, float]:
    """Shrinkage for both sides where a covariance has too few rows, since the peer then refuses or drifts."""
    rows = {"lda": len(data.y) - len(data.class_counts), "qda": data.class_counts.min()}
    few = rows.get(model, np.inf) < ROWS_PER_COLUMN * data.values.shape[1]
    # A class's sparse rows say little about its rare columns, however many they are.
    return {"shrinkage": 0.1} if few or (model == "qda" and data.sparse) else {}
