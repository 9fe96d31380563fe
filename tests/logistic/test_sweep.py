"""On drawn problems no fit claims an optimum that it has not reached, or gives up on one that it should."""

import numpy as np
import pytest
from scipy.optimize import brentq

from tests import reference, scikit_learn
from tests.logistic import oracle_separation, sweep
from tests.logistic.oracle import RIGHT, UNDECIDED, WRONG, Oracle
from tests.logistic.problems import Problem, draw


def check(seed, budget):
    problem = draw(seed, budget)
    oracle = Oracle(problem)
    findings = {
        method: sweep.judge(problem, oracle, method, *sweep.fit(problem, method))
        for method in sweep.methods_for(problem)
    }
    return {finding.verdict for finding in findings.values()}, f"{problem.description}: {findings}"


@pytest.mark.parametrize("seed", range(160))
def test_small_problems(seed):
    verdicts, report = check(seed, 3e5)
    assert verdicts == {RIGHT}, report


def test_classes_that_must_move_together_past_a_code():
    """Damping that is sized by the coded column would let each step move them by a millionth."""
    verdicts, report = check(778, 1e9)
    assert verdicts == {RIGHT}, report


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1000))
def test_problems_of_every_size(seed):
    verdicts, report = check(seed, 1e9)
    assert WRONG not in verdicts, report
    if UNDECIDED in verdicts:
        pytest.skip(f"The oracle is undecided on seed {seed}, {report}")


def plain(classes, rows=300):
    random = np.random.default_rng(1)
    X = random.standard_normal((rows, 5))
    y = (X @ random.standard_normal((5, classes)) * 0.7 + random.gumbel(size=(rows, classes))).argmax(axis=1)
    return X, y, random


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("C", "l1_ratio"), [(1e-3, 0), (1e6, 0), (np.inf, 0), (0.1, 1), (0.1, 0.5)])
@pytest.mark.parametrize("moved", ["coef", "intercept"])
@pytest.mark.parametrize(("planted", "verdict"), [(1e-5, WRONG), (1e-7, RIGHT)])
def test_the_oracle_brackets_a_planted_gap(classes, C, l1_ratio, moved, planted, verdict):
    X, y, random = plain(classes)
    if l1_ratio:
        peer = scikit_learn.logistic(C, l1_ratio, solver="saga", tol=1e-12, max_iter=10_000, random_state=0)
        coef, intercept = peer.fit(X, y).coef_, peer.intercept_
    else:
        coef, intercept = reference.logistic_optimum(X, y, C=C)
    by_coef = random.standard_normal(coef.shape) * (moved == "coef")
    by_intercept = random.standard_normal(intercept.shape) * (moved == "intercept")

    def fit_at(length):
        return coef + length * by_coef, intercept + length * by_intercept

    def value_at(length):
        return reference.logistic_objective(*fit_at(length), X, y, C=C, l1_ratio=l1_ratio)

    length = brentq(lambda length: value_at(length) / value_at(0) - 1 - planted, 0, 1)
    gap = Oracle(Problem(X, y, C=C, l1_ratio=l1_ratio)).gap(*fit_at(length), 1e-6)
    assert gap.verdict(1e-6) == verdict
    assert gap.at_least - 1e-11 <= planted <= gap.at_most + 1e-11


@pytest.mark.parametrize("code", [-999, 99999999, 1e12])
@pytest.mark.parametrize(("C", "l1_ratio"), [(1, 0), (1, 1), (np.inf, 0)])
def test_the_oracle_sees_through_a_false_stop(code, C, l1_ratio):
    """The coded rows are all but saturated, and their curvature hides what the column is worth elsewhere."""
    X, y, random = plain(2, 20_000)
    X[:, 0] *= np.sign(code * reference.logistic_optimum(X, y)[0][0, 0])
    is_coded = (random.random(len(y)) < 0.4) & (y == 1)
    X[is_coded, 0] = code
    others, intercept = reference.logistic_optimum(X[~is_coded, 1:], y[~is_coded], C=C)
    stop = np.column_stack([[20 / code], others])
    oracle = Oracle(Problem(X, y, C=C, l1_ratio=l1_ratio))
    assert oracle.gap(stop, intercept, 1e-2).verdict(1e-2) == WRONG
    if not l1_ratio:
        best = reference.logistic_optimum(X[~is_coded], y[~is_coded], C=C)
        assert oracle.gap(*best, 1e-6).verdict(1e-6) == RIGHT


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("separated", ["nothing", "all", "a level", "a hidden level"])
def test_the_oracle_knows_whether_there_is_an_optimum(classes, separated):
    X, y, random = plain(classes)
    if separated == "all":
        y = X[:, :classes].argmax(axis=1)
    if "level" in separated:
        X[:, 0] = np.isin(np.arange(len(y)), np.flatnonzero(y == 1)[:5])
    if "hidden" in separated:
        X[:, 1:] = random.integers(-9, 10, X[:, 1:].shape)
        X[:, 0] += X[:, 1]
    oracle, logits = Oracle(Problem(X, y, C=np.inf)), 1 if classes == 2 else classes
    assert oracle.has_optimum(np.zeros((logits, 5)), np.zeros(logits)) == (separated == "nothing")
    assert oracle_separation.by_linear_programme(oracle.objective) == (separated == "nothing")
