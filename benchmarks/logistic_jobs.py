"""Logistic fits beside their peers, compared at a gap: (objective - optimum) / optimum."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, SGDClassifier

from benchmarks import hardware, peers
from benchmarks.jobs import chunks_of, estimator, feed, fit
from benchmarks.lines import Line, Options
from benchmarks.stopwatch import Call, measure_ours, pause, race, repeat_if_cheap, run_within
from benchmarks.workloads import Data, Workload, generate, row_chunks

EXACT_GAP = 1e-6
# A mini-batch fit stops on an estimate of its gap, so the true gap may be some times its `tol`.
ESTIMATE_SLACK = 3
TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-9)
# saga cannot be interrupted, so it is given a number of epochs and no tolerance.
SAGA_EPOCHS = (2, 6, 20, 60, 200)


@dataclass
class Problem:
    """scikit-learn's objective on some data. Its optimum is the lowest value known or seen."""

    data: Data
    options: Options
    C: float = 1.0
    l1_ratio: float = 0.0
    known_optimum: float | None = None

    @property
    def penalty(self) -> dict[str, float]:
        return {"C": self.C, "l1_ratio": self.l1_ratio}

    @cached_property
    def total_weight(self) -> float:
        return len(self.data.y) if self.data.weights is None else float(self.data.weights.sum())

    @cached_property
    def codes(self) -> np.ndarray:
        return np.unique(self.data.y, return_inverse=True)[1]

    @cached_property
    def optimum(self) -> float:
        if self.known_optimum is not None:
            return self.known_optimum
        return self.objective(fit("logistic", self.data, self.options, tol=1e-9, **self.penalty))

    def objective(self, model: Any) -> float:
        """Evaluated by NumPy in float64, whichever library fitted the model."""
        coef, values = np.atleast_2d(model.coef_).astype(np.float64), self.data.values
        total = ((1 - self.l1_ratio) / 2 * (coef**2).sum() + self.l1_ratio * np.abs(coef).sum()) / self.C
        for chunk in row_chunks(len(self.codes), values.size // len(self.codes) + len(coef)):
            scores, codes = values[chunk].astype(np.float64) @ coef.T + model.intercept_, self.codes[chunk]
            if len(coef) == 1:
                loss = np.logaddexp(0, scores[:, 0] * (1 - 2 * codes))
            else:
                scores -= scores.max(axis=1, keepdims=True)
                loss = np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(len(codes)), codes]
            total += loss.sum() if self.data.weights is None else loss @ self.data.weights[chunk]
        return float(total)

    def gap(self, objective: float) -> float:
        self.optimum = min(self.optimum, objective)
        return objective / self.optimum - 1


def exact_fit(problem: Problem, peer_gap: float = EXACT_GAP, patience: float = 20) -> Line:
    """The default fit against the fastest peer that gets within `peer_gap` in `patience` seconds."""
    call = partial(fit, "logistic", problem.data, problem.options, **problem.penalty)
    return _fit_to_gap(problem, call, EXACT_GAP, peer_gap, patience)


def minibatch_fit(problem: Problem) -> Line:
    """The default fit against the fastest peer that reaches its `tol`."""
    call = partial(fit, "minibatch", problem.data, problem.options, random_state=0)
    tol = estimator("minibatch").tol
    return _fit_to_gap(problem, call, ESTIMATE_SLACK * tol, tol, patience=2)


def two_epochs(problem: Problem, allowed_gap: float | None) -> Line:
    data = problem.data
    ours = partial(fit, "minibatch", data, problem.options, max_iter=2, random_state=0)
    theirs = partial(_sgd(problem, max_iter=2).fit, data.X, data.y, sample_weight=data.weights)
    return _against_sgd(problem, ours, theirs, allowed_gap)


def epoch_in_chunks(problem: Problem) -> Line:
    data, options = problem.data, problem.options
    chunks, classes = chunks_of(data), np.unique(data.y)
    line = _against_sgd(
        problem,
        lambda: feed(estimator("minibatch", random_state=0, n_jobs=options.threads), chunks, classes),
        lambda: feed(_sgd(problem), chunks, classes),
    )
    line.limit = hardware.limit("logistic", "pass", data, len(classes), 0, options)
    return line


def _fit_to_gap(problem: Problem, call: Call, our_gap: float, peer_gap: float, patience: float) -> Line:
    ours = measure_ours(call, problem.options)
    line = Line(ours.seconds)
    objective = problem.objective(ours.answer)
    problem.gap(objective)
    # A peer that is stopped must at least have had the time to show a 2x difference.
    patience = max(patience, 2 * ours.seconds)
    reached = _race_to_gap(line, problem, peer_gap, patience) if problem.options.peers else None
    gap = problem.gap(objective)
    line.agrees, line.evidence = gap <= our_gap, f"gap {gap:.0e}"
    if reached is not None:
        line.evidence += f", peer's {problem.gap(reached):.0e}"
    return line


def _sgd(problem: Problem, **parameters: Any) -> SGDClassifier:
    alpha, threads = 1 / (problem.C * problem.total_weight), problem.options.threads
    return SGDClassifier("log_loss", alpha=alpha, tol=None, random_state=0, n_jobs=threads, **parameters)


def _against_sgd(problem: Problem, our_fit: Call, their_fit: Call, allowed_gap: float | None = None) -> Line:
    ours = measure_ours(our_fit, problem.options)
    line, objective = Line(ours.seconds), problem.objective(ours.answer)
    gap = problem.gap(objective)
    # On raw columns SGD can end above its start, so to beat it is not enough.
    start = problem.total_weight * np.log(len(problem.data.class_counts))
    line.agrees, line.evidence = bool(objective < start), f"gap {gap:.0e}"
    if allowed_gap is not None:
        line.targets[f"gap under {allowed_gap:g}"] = gap <= allowed_gap
    if (peer := race(line, {"SGDClassifier": their_fit}, problem.options)) is not None:
        peer_gap = problem.gap(problem.objective(peer))
        line.agrees &= gap <= peer_gap
        line.evidence += f", peer's {peer_gap:.0e}"
    return line


def _race_to_gap(line: Line, problem: Problem, gap: float, patience: float) -> float | None:
    """Tighten each peer until it reaches the gap or takes longer than the best so far.

    Returns the objective of the peer that the line names, unless that peer was stopped.
    """
    _warm_peers()
    reached, stopped = None, None
    closest = (np.inf, "", 0.0)
    for name, attempts in _peer_attempts(problem).items():
        for call in attempts:
            pause(problem.options)
            # The slack lets a peer's first, cold run lose to the best warm time and still be repeated.
            allowed = patience if line.other_seconds is None else 1.1 * line.other_seconds + 0.05
            if (result := run_within(call, allowed)) is None:
                stopped = stopped or name
                break
            objective = problem.objective(result.answer)
            closest = min(closest, (objective, name, result.seconds))
            if problem.gap(objective) <= gap:
                seconds = repeat_if_cheap(call, result, problem.options).seconds
                if line.other_seconds is None or seconds < line.other_seconds:
                    line.peer, line.other_seconds, reached = name, seconds, objective
                break
    if reached is None:
        line.lower_bound = True
        line.notes.append(f"no peer reached a gap of {gap:g}")
        if stopped:
            line.peer, line.other_seconds = stopped, patience
        else:
            reached, line.peer, line.other_seconds = closest
    return reached


@cache
def _warm_peers() -> None:
    """Let every peer finish its imports, since a time limit that strikes inside one corrupts the process."""
    data = generate.__wrapped__(Workload(100, 2, 2))  # Uncached, so that the large workload stays.
    for l1_ratio in (0, 1):
        for attempts in _peer_attempts(Problem(data, Options(), l1_ratio=l1_ratio)).values():
            attempts[0]()


def _peer_attempts(problem: Problem) -> dict[str, list[Call]]:
    """Each suitable peer's fits from loose to tight, the likeliest winner first."""
    data, options = problem.data, problem.options
    rows, columns = data.values.shape
    binary = len(data.class_counts) == 2
    unknowns = columns * (1 if binary else len(data.class_counts))

    def attempt(make: Callable[..., Any], **parameters: Any) -> Call:
        return lambda: make(**parameters).fit(data.X, data.y, data.weights)

    def ladder(make: Callable[..., Any], **parameters: Any) -> list[Call]:
        return [attempt(make, tol=t, max_iter=10_000, **problem.penalty, **parameters) for t in TOLERANCES]

    attempts = {}
    if problem.l1_ratio == 0:
        # Past this cost a single Hessian takes longer than the other solvers' whole fits.
        hessian_flops = rows * unknowns**2 + unknowns**3 / 3
        if hessian_flops < 2e10:
            attempts["newton-cholesky"] = ladder(LogisticRegression, solver="newton-cholesky")
        if peers.installed("sklearnex") and not data.sparse and data.weights is None:
            attempts["oneDAL"] = ladder(partial(peers.onedal_logistic, options))
        attempts |= {solver: ladder(LogisticRegression, solver=solver) for solver in ("lbfgs", "newton-cg")}
        if 2e10 <= hessian_flops < 1e11:
            attempts["newton-cholesky"] = ladder(LogisticRegression, solver="newton-cholesky")
    if binary and (problem.l1_ratio == 1 or (problem.l1_ratio == 0 and data.sparse)):
        # liblinear penalises the intercept, which scaling makes negligible. It cannot be
        # interrupted, so it is spared the tightest tolerance.
        attempts["liblinear"] = ladder(LogisticRegression, solver="liblinear", intercept_scaling=10)[:-1]
    if binary and columns <= 5000 and peers.installed("glum"):
        attempts["glum"] = [_glum_fit(problem, tolerance) for tolerance in TOLERANCES]
    if problem.l1_ratio > 0:
        saga = partial(LogisticRegression, solver="saga", tol=0, random_state=0, **problem.penalty)
        attempts["saga"] = [attempt(saga, max_iter=epochs) for epochs in SAGA_EPOCHS]
    return attempts


def _glum_fit(problem: Problem, tolerance: float) -> Call:
    from glum import GeneralizedLinearRegressor

    data, codes = problem.data, problem.codes
    settings = {"alpha": 1 / (problem.C * problem.total_weight), "l1_ratio": problem.l1_ratio}
    # glum needs its rows and weights in one float type. It gets them so, as plain arrays, at no charge.
    X = data.values if data.values.dtype.kind == "f" else data.values.astype(np.float64)
    weights = None if data.weights is None else data.weights.astype(X.dtype)
    model = partial(GeneralizedLinearRegressor, family="binomial", gradient_tol=tolerance, **settings)
    return lambda: model().fit(X, codes, sample_weight=weights)
