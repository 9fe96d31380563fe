"""Gaussian fits and scoring calls, each measured beside its peers."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import fastclf
from benchmarks import hardware, peers
from benchmarks.agreement import CHECKED_ROWS, check_agreement
from benchmarks.lines import Line, Options
from benchmarks.stopwatch import measure_ours, race
from benchmarks.workloads import Data

ESTIMATORS = {
    "lda": "LinearDiscriminantAnalysis",
    "qda": "QuadraticDiscriminantAnalysis",
    "nb": "GaussianNB",
    "logistic": "LogisticRegression",
    "minibatch": "MiniBatchLogisticRegression",
}
GAUSSIAN_MODELS = ("lda", "qda", "nb")
SCORING_METHODS = ("predict_proba", "predict", "predict_log_proba", "decision_function", "predict_top_k")
# The time to score does not depend on how many rows the model was fitted on.
TRAINING_ROWS = 30_000


def estimator(model: str, **parameters: Any) -> Any:
    return getattr(fastclf, ESTIMATORS[model])(**parameters)


def fit(model: str, data: Data, options: Options, **parameters: Any) -> Any:
    return estimator(model, n_jobs=options.threads, **parameters).fit(data.X, data.y, data.weights)


def gaussian_fit(model: str, data: Data, options: Options) -> Line:
    parameters = _regularisation(model, data)
    ours = measure_ours(partial(fit, model, data, options, **parameters), options)
    line = Line(ours.seconds, notes=[f"{name}={value}" for name, value in parameters.items()])
    line.limit = hardware.limit(model, "fit", data, len(data.class_counts), 0, options)
    weights = {"sample_weight": data.weights} if model == "nb" else {}
    peer = peers.GAUSSIAN[model](**parameters)
    if (
        race(line, {"scikit-learn": lambda: peer.fit(peers.dense(data.X), data.y, **weights)}, options)
        is None
    ):
        return line
    if data.weights is not None and not weights:
        line.notes.append("the peer takes no weights: timed without, checked on repeated rows")
        repeated = np.repeat(np.arange(len(data.y)), data.weights.astype(int))
        peer.fit(peers.dense(data.values[repeated]), data.y[repeated])
    sample = data.head(CHECKED_ROWS).X
    seen = peers.dense(sample)
    if (
        parameters
        and data.sparse
        and not (varies := np.ptp(values := peers.dense(data.values), axis=0) > 0).all()
    ):
        line.notes.append("fastclf drops constant columns before shrinking: checked on the peer without them")
        counts = 1 if data.weights is None else data.weights.astype(int)
        peer.fit(values[:, varies].repeat(counts, axis=0), data.y.repeat(counts))
        seen = seen[:, varies]
    answers = ours.answer.predict_proba(sample), peer.predict_proba(seen)
    check_agreement(line, "predict_proba", *answers, data.values.dtype)
    return line


def scoring(model: str, method: str, data: Data, options: Options, rows: int | None = None) -> Line:
    """Score the first `rows` rows, or all, with a model fitted on the start of the data."""
    head = data.head(TRAINING_ROWS)
    training = Data(head.values, head.y, container=data.container)
    if len(training.class_counts) < len(data.class_counts):
        training = Data(data.values, data.y, container=data.container)
    scored = data.head(rows or len(data.y))
    parameters = _regularisation(model, training)
    fitted = fit(model, training, options, **parameters)
    classes = len(fitted.classes_)
    arguments = (min(5, classes),) if method == "predict_top_k" else ()

    ours = measure_ours(partial(getattr(fitted, method), scored.X, *arguments), options)
    written = sum(part.nbytes for part in ours.answer) if arguments else ours.answer.nbytes
    line = Line(ours.seconds, limit=hardware.limit(model, "score", scored, classes, written, options))
    if options.peers:
        if model in ("lda", "logistic"):
            peer = peers.with_coefficients(LogisticRegression(), fitted, data)
        else:
            peer = peers.GAUSSIAN[model](**parameters).fit(training.values, training.y)
        theirs = race(line, peers.scorers(peer, method, arguments, scored, options), options)
        check_agreement(line, method, ours.answer, theirs, data.values.dtype)
    return line


def _regularisation(model: str, data: Data) -> dict[str, float]:
    """Shrinkage for both sides where a covariance has too few rows, since the peer then refuses or drifts."""
    rows = {"lda": len(data.y) - len(data.class_counts), "qda": data.class_counts.min()}
    return {"shrinkage": 0.1} if rows.get(model, np.inf) < 5 * data.values.shape[1] else {}
