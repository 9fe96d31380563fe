"""Gaussian naive Bayes."""

import numbers
from functools import partial
from typing import ClassVar

from fastclf.arrays import Array
from fastclf.estimators.base import CategoricalFeatures, fitted
from fastclf.estimators.gaussian import GaussianClassifier
from fastclf.estimators.sklearn_private import Constraints, Interval
from fastclf.gaussian.models import Model, naive_bayes
from fastclf.gaussian.moments import ClassMoments, moments_of
from fastclf.priors import Priors
from fastclf.rows.labelled import Dataset


class GaussianNB(GaussianClassifier):
    """Classes whose columns are independent: Gaussian if numeric, and counted if categorical.

    Parameters
    ----------
    priors, categorical_features, unseen, n_jobs : as in `LinearDiscriminantAnalysis`.
    var_smoothing : the share of a column's own overall variance that is added to each class's.
    unbiased : divide each scatter by N_k - 1, not N_k.
    missing : "error", or "marginalize" to pass over NaN, both in fitting and in scoring.
    """

    _covariance = "diagonal"
    _parameter_constraints: ClassVar[Constraints] = {
        **GaussianClassifier._parameter_constraints,
        "var_smoothing": [Interval(numbers.Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        priors: Priors = None,
        var_smoothing: float = 1e-9,
        unbiased: bool = False,
        missing: str = "error",
        categorical_features: CategoricalFeatures = "from_dtype",
        unseen: str = "ignore",
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.unbiased = unbiased
        self.missing = missing
        self.categorical_features = categorical_features
        self.unseen = unseen
        self.n_jobs = n_jobs

    def _model(self) -> Model:
        return partial(naive_bayes, var_smoothing=self.var_smoothing, unbiased=self.unbiased)

    def _measure(self, data: Dataset) -> ClassMoments:
        return moments_of(
            data, "diagonal", self.n_jobs, self.missing == "marginalize", ', or pass missing="marginalize"'
        )

    @fitted
    def theta_(self) -> Array:
        return self.means_

    @fitted
    def var_(self) -> Array:
        return self._fitted_state.likelihoods.covariance

    @fitted
    def class_prior_(self) -> Array:
        return self.priors_

    @fitted
    def class_count_(self) -> Array:
        return self.moments_.counts
