"""Logistic fits beside their peers, compared at a gap: (objective - optimum) / optimum."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from sklearn.linear_model import SGDClassifier

from benchmarks import hardware, logistic_peers
from benchmarks.jobs import chunks_of, estimator, feed, fit
from benchmarks.ladder import climb
from benchmarks.lines import Line, Options
from benchmarks.stopwatch import Call, measure_ours, race, repeat_if_cheap
from benchmarks.workloads import Data, Workload, generate, row_chunks

EXACT_GAP = 1e-6
LOOSE_GAP = 1e-4
L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic net": 0.5}
# A mini-batch fit stops on an estimate of its gap, so the true gap may be some times its `tol`.
ESTIMATE_SLACK = 3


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


def exact_fit(
    problem: Problem,
    peer_gap: float = EXACT_GAP,
    patience: float = 20,
    lead: float = 2,
    only: str | None = None,
) -> Line:
    """The default fit against the fastest peer that gets within `peer_gap`, or against `only` that one.

    A peer is stopped after `patience` seconds, but not before it has had the time to show a ratio of `lead`.
    """
    call = partial(fit, "logistic", problem.data, problem.options, **problem.penalty)
    return _fit_to_gap(problem, call, EXACT_GAP, peer_gap, patience, lead, only)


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


def _fit_to_gap(
    problem: Problem,
    call: Call,
    our_gap: float,
    peer_gap: float,
    patience: float,
    lead: float = 2,
    only: str | None = None,
) -> Line:
    ours = measure_ours(call, problem.options)
    line = Line(ours.seconds)
    objective = problem.objective(ours.answer)
    problem.gap(objective)
    patience = max(patience, lead * ours.seconds)
    reached = _race_to_gap(line, problem, peer_gap, patience, only) if problem.options.peers else None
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


def _race_to_gap(line: Line, problem: Problem, gap: float, patience: float, only: str | None) -> float | None:
    """Tighten each peer until it reaches the gap or takes longer than the best so far.

    Returns the objective of the peer that the line names, unless that peer was stopped.
    """
    _warm_peers()
    reached, stopped = None, None
    closest = (np.inf, "", 0.0)

    def excess(model: Any) -> float:
        return problem.gap(problem.objective(model)) / gap

    solvers = logistic_peers.solvers(problem)
    for name in [only] if only else solvers:
        # The slack lets a peer's first, cold run lose to the best warm time and still be repeated.
        allowed = patience if line.other_seconds is None else 1.1 * line.other_seconds + 0.05
        last = climb(solvers[name], excess, allowed, problem.options)
        if last.result is None:
            stopped = stopped or name
            continue
        if last.result.answer is None:
            continue
        objective = problem.objective(last.result.answer)
        closest = min(closest, (objective, name, last.result.seconds))
        if last.reached:
            call = partial(solvers[name].fit, last.setting)
            seconds = repeat_if_cheap(call, last.result, problem.options).seconds
            if line.other_seconds is None or seconds < line.other_seconds:
                line.peer, line.other_seconds, reached = name, seconds, objective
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
        for solver in logistic_peers.solvers(Problem(data, Options(tiny=True), l1_ratio=l1_ratio)).values():
            solver.fit(solver.ladder[0])
