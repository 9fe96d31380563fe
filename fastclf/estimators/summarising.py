"""`summary`, for the estimator that reaches an optimum exactly."""

from collections.abc import Callable

import numpy as np

from fastclf.estimators.base import Classifier
from fastclf.logistic.inference import Summary, summarise
from fastclf.logistic.problem import Problem
from fastclf.logistic.state import LogisticState
from fastclf.rows.sources import as_dataset


class Summarising(Classifier[LogisticState]):
    _problem: Callable[..., Problem]

    def summary(self, X: object, y: object, sample_weight: object = None, *, cov: str = "auto") -> Summary:
        """Standard errors and tests of an unpenalised fit. Pass the rows that it was fitted on.

        `cov` is "model", which reads weights as counts of rows, or "robust", the sandwich, which reads them
        as sampling weights. "auto" is the sandwich if there are class weights or fractional weights.
        """
        state = self._fit
        if state.is_penalised:
            raise ValueError(
                "summary needs an unpenalised fit: a penalty biases the coefficients, so these standard "
                "errors and p-values would be wrong; fit with C=numpy.inf"
            )
        self._check_parameters()
        data = as_dataset(X, y, sample_weight, state.columns, self.n_jobs, state.name)
        return summarise(state, data, self._problem()._replace(C=np.inf), cov)
