"""Mistakes that mypy must reject. It is never run: under `strict`, an `ignore` that hides no error is one."""

import numpy as np

from fastclf.arrays import Array
from fastclf.estimators.base import fitted
from fastclf.estimators.logistic import LogisticRegression
from fastclf.estimators.naive_bayes import GaussianNB
from fastclf.kernels.lasso import Sweeps, sweep
from fastclf.kernels.quasi_newton import Assembly, PenaltyAreas
from fastclf.machinery.records import NO_SCRATCH, scratch
from fastclf.machinery.simd import load
from fastclf.machinery.views import View, at
from fastclf.scorers import LinearScorer


def misusing_a_view(theta: View, given: Sweeps, areas: PenaltyAreas) -> None:
    print(theta.strid)  # type: ignore[attr-defined]
    print(at(theta, 0, 1).row)  # type: ignore[attr-defined]
    print(given.theta.shape)  # type: ignore[attr-defined]
    print(areas.total)  # type: ignore[attr-defined]
    load(0, theta, 0, 2)  # type: ignore[arg-type]
    at(theta, 0)  # type: ignore[call-arg]


def miscalling_a_kernel(a: Array, given: Sweeps, other: Assembly) -> None:
    Sweeps(hessian=a, penalties=a, n_sweeps=1, theta=a)  # type: ignore[call-arg]
    Sweeps(hessian=a, penalties=a, n_sweeps=1, theta=a, slopes=a, stray=a)  # type: ignore[call-arg]
    Sweeps(a, a, 1, a, a)  # type: ignore[call-arg]
    Sweeps(hessian=a, penalties=1, n_sweeps=a, theta=a, slopes=a)  # type: ignore[arg-type]
    PenaltyAreas(totals=a)  # type: ignore[arg-type]
    sweep.run(NO_SCRATCH)  # type: ignore[call-arg]
    sweep.run(given, NO_SCRATCH)  # type: ignore[arg-type]
    sweep.run(NO_SCRATCH, other)  # type: ignore[arg-type]
    sweep.run(scratch(np.float64, PenaltyAreas(totals=(1, 1))), given)  # type: ignore[arg-type]


def misreading_a_fit(logistic: LogisticRegression, bayes: GaussianNB, scorer: LinearScorer) -> None:
    print(logistic._fit.coeff)  # type: ignore[attr-defined]
    print(logistic._fit.moments)  # type: ignore[attr-defined]
    print(bayes._fit.moments.mean)  # type: ignore[attr-defined]
    print(bayes._fit.predictor.scorers)  # type: ignore[attr-defined]
    print(scorer.factors)  # type: ignore[attr-defined]


class MisreadingItsOwnFit(LogisticRegression):
    @fitted
    def misspelt_(self) -> object:
        return self._fit.coeff  # type: ignore[attr-defined]
