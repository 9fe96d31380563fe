"""The estimators' other methods, each measured beside its peers: projections, densities, chunks, searches."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV

import fastclf
from benchmarks import densities, hardware, jobs, peers
from benchmarks.agreement import check_values, spread
from benchmarks.lines import Line, Options
from benchmarks.stopwatch import measure_ours, race
from benchmarks.workloads import Data

SHRINKAGES = (0.05, 0.2, 0.6)


def transform(data: Data, options: Options, rows: int) -> Line:
    """The data must need no shrinkage, which scikit-learn also applies to the scatter between classes."""
    training, scored = jobs.training_rows(data), data.head(rows)
    fitted = jobs.fit("lda", training, options)
    ours = measure_ours(partial(fitted.transform, scored.X), options)
    directions = ours.answer.shape[1]
    line = Line(ours.seconds)
    line.limit = hardware.limit("lda", "score", scored, directions, ours.answer.nbytes, options)
    if options.peers:
        # This solver's `transform` is one product, with no centring.
        peer = peers.GAUSSIAN["lda"](solver="eigen").fit(training.X, training.y)
        theirs = race(line, {"scikit-learn": partial(peer.transform, scored.X)}, options)
        # Distances to the class means do not depend on the centre, nor on the directions' signs.
        means = Data(peer.means_, peer.classes_, container=data.container).X
        distances = (
            cdist(spread(answer), model.transform(means))
            for model, answer in ((fitted, ours.answer), (peer, theirs))
        )
        check_values(line, *distances, data.values.dtype)
    return line


def accuracy(model: str, data: Data, options: Options, rows: int) -> Line:
    """`score`, against each peer's `predict` and a mean, which is quicker than scikit-learn's `score`."""
    training, scored = jobs.training_rows(data), data.head(rows)
    fitted = jobs.fit_regularised(model, training, options)
    ours = measure_ours(partial(fitted.score, scored.X, scored.y, scored.weights), options)
    line = Line(ours.seconds)
    line.limit = hardware.limit(model, "score", scored, len(fitted.classes_), scored.y.nbytes, options)

    def share_right(predict: Callable[[], np.ndarray]) -> float:
        return float(np.average(np.ravel(predict()) == scored.y, weights=scored.weights))

    if options.peers:
        predictors = peers.scorers(jobs.fitted_peer(model, fitted, training), "predict", (), scored, options)
        theirs = race(line, {name: partial(share_right, call) for name, call in predictors.items()}, options)
        check_values(line, ours.answer, theirs, data.values.dtype)
    return line


def density(model: str, method: str, data: Data, options: Options, rows: int) -> Line:
    """`score_samples` or `predict_joint_log_proba`."""
    training, scored = jobs.training_rows(data), data.head(rows)
    fitted = jobs.fit_regularised(model, training, options)
    ours = measure_ours(partial(getattr(fitted, method), scored.X), options)
    line = Line(ours.seconds)
    line.limit = hardware.limit(model, "score", scored, len(fitted.classes_), ours.answer.nbytes, options)
    if options.peers:
        theirs = race(line, densities.scorers(model, method, training, scored), options)
        check_values(line, spread(ours.answer), spread(theirs), data.values.dtype)
    return line


def gaussian_partial_fit(model: str, data: Data, options: Options) -> Line:
    """scikit-learn fits all rows at once; its naive Bayes also tries the same chunks."""
    chunks, classes, first_row = jobs.chunks_of(data), np.unique(data.y), data.head(1).X

    def fit_in_chunks(model: str, data: Data, options: Options, **parameters: Any) -> Any:
        fitted = jobs.feed(jobs.estimator(model, n_jobs=options.threads, **parameters), chunks, classes)
        # The model is worked out on first use, and that is part of the fit.
        fitted.predict(first_row)
        return fitted

    line = jobs.gaussian_fit(model, data, options, fit_in_chunks)
    if model == "nb":
        race(
            line,
            {"scikit-learn in chunks": lambda: jobs.feed(peers.GAUSSIAN[model](), chunks, classes)},
            options,
        )
    return line


def cross_validation(data: Data, options: Options) -> Line:
    """The same folds and candidates on both sides, so no pooling, which scikit-learn lacks."""
    search = fastclf.DiscriminantAnalysisCV(
        poolings=[0], shrinkages=SHRINKAGES, shrinkage_target="identity", n_jobs=options.threads
    )
    ours = measure_ours(partial(search.fit, data.X, data.y), options)
    line = Line(ours.seconds, notes=[f"{len(SHRINKAGES)} candidates"])
    peer = GridSearchCV(peers.GAUSSIAN["qda"](), {"shrinkage": SHRINKAGES}, scoring="neg_log_loss")
    if race(line, {"GridSearchCV": partial(peer.fit, data.X, data.y)}, options) is not None:
        check_values(
            line, *(side.cv_results_["mean_test_score"] for side in (search, peer)), data.values.dtype
        )
    return line
