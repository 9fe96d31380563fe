"""Linear and quadratic discriminant analysis."""

import numbers
from functools import partial
from typing import ClassVar, Literal, Self, cast

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from fastclf.arrays import Array
from fastclf.estimators.base import FRACTION, fitted
from fastclf.estimators.gaussian import GaussianClassifier
from fastclf.estimators.sklearn_private import Constraints, Interval, StrOptions
from fastclf.gaussian.models import Model, SecondLook, linear_discriminant, quadratic_discriminant
from fastclf.gaussian.moments import ClassMoments
from fastclf.gaussian.projection import project
from fastclf.gaussian.shrinkage import Shrinkage
from fastclf.priors import Priors
from fastclf.scorers import LinearScorer

SHRINKAGE_TARGETS = [StrOptions({"identity", "diagonal"})]
_COMMON_CONSTRAINTS: Constraints = {
    **GaussianClassifier._parameter_constraints,
    "shrinkage": [None, StrOptions({"auto"}), FRACTION],
    "shrinkage_target": SHRINKAGE_TARGETS,
}


class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GaussianClassifier):  # type: ignore[misc]
    """Gaussian classes that share one covariance, so that the log-odds are linear in x.

    Parameters
    ----------
    priors : one for each class, in order or by label. None means the classes' shares of the weight.
    shrinkage : None, "auto", or the share from 0 to 1 by which the covariance moves to the target.
    shrinkage_target : "identity", scaled to the mean variance, or the covariance's own "diagonal".
    n_components : how many directions `transform` gives. None means all min(K - 1, d).
    unbiased : divide the scatter by N - K, not N.
    missing : "error", or "marginalize" to score a row with NaN by the columns that it has.
    n_jobs : the number of threads. None means every CPU that the process may use.
    """

    _covariance = "pooled"
    _parameter_constraints: ClassVar[Constraints] = {
        **_COMMON_CONSTRAINTS,
        "n_components": [None, Interval(numbers.Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        *,
        priors: Priors = None,
        shrinkage: float | Literal["auto"] | None = None,
        shrinkage_target: str = "identity",
        n_components: int | None = None,
        unbiased: bool = False,
        missing: str = "error",
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.shrinkage = shrinkage
        self.shrinkage_target = shrinkage_target
        self.n_components = n_components
        self.unbiased = unbiased
        self.missing = missing
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _model(self) -> Model:
        return partial(
            linear_discriminant,
            shrinkage=Shrinkage(self.shrinkage, self.shrinkage_target),
            unbiased=self.unbiased,
        )

    def _adopt(self, moments: ClassMoments, second_look: SecondLook | None = None) -> Self:
        most = min(len(moments.classes) - 1, moments.means.shape[1])
        if (self.n_components or 0) > most > 0:
            raise ValueError(
                f"n_components is {self.n_components}, "
                f"but these classes and columns give at most {most}; lower it"
            )
        return super()._adopt(moments, second_look)

    @fitted
    def covariance_(self) -> Array:
        if not (covariance := self._fit.likelihoods.covariance).size:
            raise AttributeError("the scikit-learn model that this was converted from kept no covariance_")
        return np.asarray(covariance)

    @property
    def _linear(self) -> LinearScorer:
        return cast(LinearScorer, self._fit.predictor.scorer)

    @fitted
    def coef_(self) -> Array:
        return self._linear.coef.copy()

    @fitted
    def intercept_(self) -> Array:
        return self._linear.intercept()

    @fitted
    def scalings_(self) -> Array:
        return self._fit.projection.scalings

    @fitted
    def explained_variance_ratio_(self) -> Array:
        return np.asarray(self._fit.projection.variance_ratios[: self.n_components])

    @fitted
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)

    def transform(self, X: object) -> Array:
        """Each row's position along the discriminant directions."""
        state = self._fit
        count = len(state.projection.variance_ratios[: self.n_components])
        return self._apply(partial(project, state.projection, count), X, predictor=state.predictor)


class QuadraticDiscriminantAnalysis(GaussianClassifier):
    """Gaussian classes, each with its own covariance.

    Parameters
    ----------
    priors, shrinkage, shrinkage_target, missing, n_jobs : as in `LinearDiscriminantAnalysis`.
    reg_param : the share from 0 to 1 by which each covariance moves to the identity matrix, applied last.
    pooling : the share from 0 to 1 by which each covariance moves to the pooled one, applied first.
        "auto" is 0 unless some class's covariance is singular; then it is 0.9, with a warning.
    unbiased : divide each scatter by N_k - 1, not N_k.
    """

    _covariance = "full"
    _parameter_constraints: ClassVar[Constraints] = {
        **_COMMON_CONSTRAINTS,
        "reg_param": [FRACTION],
        "pooling": [StrOptions({"auto"}), FRACTION],
    }

    def __init__(
        self,
        *,
        priors: Priors = None,
        reg_param: float = 0.0,
        shrinkage: float | Literal["auto"] | None = None,
        shrinkage_target: str = "identity",
        pooling: float | Literal["auto"] = "auto",
        unbiased: bool = False,
        missing: str = "error",
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.reg_param = reg_param
        self.shrinkage = shrinkage
        self.shrinkage_target = shrinkage_target
        self.pooling = pooling
        self.unbiased = unbiased
        self.missing = missing
        self.n_jobs = n_jobs

    def _model(self) -> Model:
        shrinkage = Shrinkage(self.shrinkage, self.shrinkage_target, self.reg_param)
        pooling = None if self.pooling == "auto" else float(self.pooling)
        return partial(
            quadratic_discriminant,
            shrinkage=shrinkage,
            unbiased=self.unbiased,
            pooling=pooling,
            n_jobs=self.n_jobs,
        )

    @fitted
    def covariance_(self) -> Array:
        return self._fit.likelihoods.covariance

    @fitted
    def pooling_(self) -> float:
        return float(self._fit.likelihoods.pooling)
