"""Fits a drawn problem through a public estimator, and holds what the fit claims against the oracle."""

import warnings
from typing import NamedTuple

import numpy as np

from fastclf import LogisticRegression, MiniBatchLogisticRegression
from tests.logistic.oracle import RIGHT, UNDECIDED, WRONG, Gap

LIMITS = {"exact": 1e-6, "minibatch": 1e-2}


class Finding(NamedTuple):
    verdict: str
    reason: str
    gap: Gap | None = None


def methods_for(problem):
    return ["exact"] if problem.l1_ratio else ["exact", "minibatch"]


def fit(problem, method):
    """The fitted model, and the text of its warnings."""
    shared = {"C": problem.C, "fit_intercept": problem.fit_intercept}
    if method == "exact":
        model = LogisticRegression(l1_ratio=problem.l1_ratio, **shared)
    else:
        model = MiniBatchLogisticRegression(random_state=0, **shared)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(problem.X, problem.y, sample_weight=problem.weights)
    return model, " ".join(str(warning.message) for warning in caught)


def judge(problem, oracle, method, model, warning):
    coef, intercept = model.coef_, model.intercept_
    gap = oracle.gap(coef, intercept, LIMITS[method]) if model.converged_ else None
    if gap and gap.verdict(LIMITS[method]) == WRONG:
        return Finding(WRONG, "converged above the optimum", gap)
    if not model.converged_ and not warning:
        return Finding(WRONG, "neither converged nor warned")
    if warning and method == "exact":
        exists = oracle.has_optimum(coef, intercept)
        if exists is None:
            return Finding(UNDECIDED, "warned, and there may be no optimum", gap)
        if exists:
            return Finding(WRONG, "warned, though there is an optimum", gap)
    if warning and method == "minibatch":
        is_tall = len(problem.y) >= max(1000, 20 * (np.size(coef) + np.size(intercept)))
        if is_tall and problem.C <= 1:
            return Finding(WRONG, "warned on tall data", gap)
    if gap:
        return Finding(gap.verdict(LIMITS[method]), "converged", gap)
    return Finding(RIGHT, "warned, as it may")
