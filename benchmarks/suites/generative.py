"""Cross-validation, missing values and top-k.

The first two use the multi workload. The baselines take minutes, so each is timed on a part of the work and
scaled up, as its line says.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import fastclf
from benchmarks import jobs, peers
from benchmarks.agreement import CHECKED_ROWS, check_agreement
from benchmarks.lines import Case, Line, Options
from benchmarks.stopwatch import extra_memory, measure_ours, race, run_once
from benchmarks.workloads import WORKLOADS, Workload, generate

MANY_CLASSES = Workload(1_000_000, 128, 1000)


def cases(options: Options) -> Iterator[Case]:
    yield "multi DiscriminantAnalysisCV", partial(_cross_validation, options)
    yield "multi qda predict_proba, 5% missing", partial(_missing, "qda", options)
    yield "multi lda predict_proba, 5% missing", partial(_missing, "lda", options)
    yield f"{MANY_CLASSES.sized(options.tiny)} lda top 5", partial(_top_five, options)


def _scale_up(line: Line, done: int, whole: int, unit: str) -> None:
    assert line.other_seconds is not None
    line.other_seconds *= whole / done
    line.notes.append(f"baseline timed on {done:,} of {whole:,} {unit} and scaled")


def _cross_validation(options: Options) -> Line:
    data = generate(WORKLOADS["multi"].sized(options.tiny))
    ours = measure_ours(lambda: fastclf.DiscriminantAnalysisCV(cv=5).fit(data.X, data.y), options)
    line, results = Line(ours.seconds), ours.answer.cv_results_
    if options.peers:
        search = GridSearchCV(
            peers.GAUSSIAN["qda"](), {"shrinkage": [None]}, scoring="neg_log_loss", refit=False
        )
        line.peer, line.other_seconds = "GridSearchCV", run_once(partial(search.fit, data.X, data.y)).seconds
        _scale_up(line, 1, len(results["params"]), "candidates")
        # Plain QDA is the one candidate that the two libraries share.
        plain = next(i for i, p in enumerate(results["params"]) if not (p["pooling"] or p["shrinkage"]))
        difference = abs(results["mean_test_score"][plain] - search.best_score_)
        line.agrees, line.evidence = bool(difference < 1e-4), f"plain QDA's log loss to {difference:.0e}"
    return line.require_speedup(30)


def _solve_each_row(model: Any, X: np.ndarray) -> np.ndarray:
    """Marginal posteriors with one system for each row, or for each row and class."""
    covariance, scores = np.asarray(model.covariance_), []
    for row in X:
        seen = np.flatnonzero(~np.isnan(row))
        block, centred = covariance[..., seen[:, None], seen], row[seen] - model.means_[:, seen]
        if block.ndim == 2:
            distances = (centred * np.linalg.solve(block, centred.T).T).sum(axis=1)
        else:
            distances = (centred * np.linalg.solve(block, centred[..., None])[..., 0]).sum(axis=1)
            distances += np.linalg.slogdet(block)[1]
        scores.append(np.log(model.priors_) - distances / 2)
    return softmax(scores, axis=1)


def _missing(model: str, options: Options) -> Line:
    data = generate(WORKLOADS["multi"].sized(options.tiny))
    fitted = jobs.fit(model, data, options, missing="marginalize")
    holes = np.random.default_rng(0).random(data.values.shape, dtype=np.float32) < 0.05
    X = np.where(holes, np.float32("nan"), data.values)
    ours = measure_ours(partial(fitted.predict_proba, X), options)
    line, part = Line(ours.seconds), X[:CHECKED_ROWS]
    if (theirs := race(line, {"NumPy": partial(_solve_each_row, fitted, part)}, options)) is not None:
        _scale_up(line, len(part), len(X), "rows")
        check_agreement(line, "predict_proba", ours.answer[: len(part)], theirs, X.dtype)
    return line.require_speedup(20)


def _top_five(options: Options) -> Line:
    data = generate(MANY_CLASSES.sized(options.tiny))
    fitted = jobs.fit("lda", data, options)
    call = partial(fitted.predict_top_k, data.X, 5)
    ours = measure_ours(call, options)
    line, part = Line(ours.seconds), data.X[: len(data.y) // 10]
    peer = peers.with_coefficients(LogisticRegression(), fitted, data)
    if (theirs := race(line, {"scikit-learn": partial(peers.top_k, peer, part, 5)}, options)) is not None:
        _scale_up(line, len(part), len(data.y), "rows")
        same_rows = [output[: len(part)] for output in ours.answer]
        check_agreement(line, "predict_top_k", same_rows, theirs, part.dtype)
    extra = extra_memory(call) - sum(output.nbytes for output in ours.answer)
    return line.require_speedup(3).require_memory_under(max(extra, 0), 100e6)
