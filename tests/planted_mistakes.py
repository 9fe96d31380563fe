"""Mistakes that mypy must reject. It is never run: under `strict`, an `ignore` that hides no error is one."""

import numpy as np

from fastclf.arrays import Array
from fastclf.estimators.base import fitted
from fastclf.estimators.logistic import LogisticRegression
from fastclf.estimators.naive_bayes import GaussianNB
from fastclf.kernels.csr import ColumnSumAreas
from fastclf.kernels.folding import Folding, fold_products
from fastclf.kernels.hessians import Assembly
from fastclf.machinery.records import NO_SCRATCH, scratch
from fastclf.machinery.simd import load
from fastclf.machinery.views import View, at
from fastclf.scorers import LinearScorer


def misusing_a_view(theta: View, given: Folding, areas: ColumnSumAreas) -> None:
    print(theta.strid)  # type: ignore[attr-defined]
    print(at(theta, 0, 1).row)  # type: ignore[attr-defined]
    print(given.drift.shape)  # type: ignore[attr-defined]
    print(areas.total)  # type: ignore[attr-defined]
    load(0, theta, 0, 2)  # type: ignore[arg-type]
    at(theta, 0)  # type: ignore[call-arg]


def miscalling_a_kernel(a: Array, given: Folding, other: Assembly) -> None:
    Folding(parts=a, n_parts=1, drift=a, scale=1.0)  # type: ignore[call-arg]
    Folding(parts=a, n_parts=1, drift=a, scale=1.0, out=a, stray=a)  # type: ignore[call-arg]
    Folding(a, 1, a, 1.0, a)  # type: ignore[call-arg]
    Folding(parts=1, n_parts=a, drift=a, scale=1.0, out=a)  # type: ignore[arg-type]
    ColumnSumAreas(per_class=a)  # type: ignore[arg-type]
    fold_products.run(NO_SCRATCH)  # type: ignore[call-arg]
    fold_products.run(given, NO_SCRATCH)  # type: ignore[arg-type]
    fold_products.run(NO_SCRATCH, other)  # type: ignore[arg-type]
    fold_products.run(scratch(np.float64, ColumnSumAreas(per_class=(1, 1))), given)  # type: ignore[arg-type]


def misreading_a_fit(logistic: LogisticRegression, bayes: GaussianNB, scorer: LinearScorer) -> None:
    print(logistic._fitted_state.coeff)  # type: ignore[attr-defined]
    print(logistic._fitted_state.moments)  # type: ignore[attr-defined]
    print(bayes._fitted_state.moments.mean)  # type: ignore[attr-defined]
    print(bayes._fitted_state.predictor.scorers)  # type: ignore[attr-defined]
    print(scorer.factors)  # type: ignore[attr-defined]


class MisreadingItsOwnFit(LogisticRegression):
    @fitted
    def misspelt_(self) -> object:
        return self._fitted_state.coeff  # type: ignore[attr-defined]
