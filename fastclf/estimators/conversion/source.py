"""`Source`: a scikit-learn classifier, with what its pipeline does to the raw columns."""

import copy
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator

from fastclf.arrays import Array
from fastclf.estimators.conversion.recoding import Recoding
from fastclf.estimators.conversion.steps import Step


class Source(NamedTuple):
    step: Step
    classes: Array
    recoding: Recoding

    @property
    def model(self) -> BaseEstimator:
        return self.step.estimator

    def parameters(self, *names: str) -> dict[str, Any]:
        return {name: copy.deepcopy(getattr(self.model, name)) for name in names}

    def linear_parameters(self) -> tuple[Array, Array]:
        coef = self.model.coef_
        coef = coef.toarray() if hasattr(coef, "toarray") else coef
        return self.recoding.folded(coef, self.model.intercept_)
