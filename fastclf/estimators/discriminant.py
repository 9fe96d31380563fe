"""Linear and quadratic discriminant analysis."""

import numbers
import warnings
from functools import partial
from typing import ClassVar, Literal, Self, Unpack, cast

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastclf.arrays import Array
from fastclf.errors import BadRowError
from fastclf.estimators import overrides
from fastclf.estimators.base import FRACTION, CategoricalFeatures, coef_names, editable, fitted
from fastclf.estimators.editing import Assigned, edited_lda
from fastclf.estimators.gaussian import GaussianClassifier, SingularCovarianceWarning
from fastclf.estimators.sklearn_arguments import (
    LDA_ORDER,
    DiscriminantArguments,
    accepting,
    refuse_covariance_estimator,
)
from fastclf.estimators.sklearn_private import Constraints, Interval, StrOptions
from fastclf.gaussian.em import MOST_PASSES, Regularisation, checked_despite_holes, expected_moments
from fastclf.gaussian.models import Model, SecondLook, linear_discriminant, quadratic_discriminant
from fastclf.gaussian.moments import ClassMoments, moments_of
from fastclf.gaussian.projection import project
from fastclf.gaussian.shrinkage import Shrinkage
from fastclf.gaussian.state import GaussianState
from fastclf.priors import Priors
from fastclf.rows.labelled import Dataset
from fastclf.rows.readers import read_whole
from fastclf.scorers import LinearScorer

SHRINKAGE_TARGETS = [StrOptions({"identity", "diagonal"})]
_COMMON_CONSTRAINTS: Constraints = {
    **GaussianClassifier._parameter_constraints,
    "shrinkage": [None, StrOptions({"auto"}), FRACTION],
    "shrinkage_target": SHRINKAGE_TARGETS,
}


class Discriminant(GaussianClassifier):
    """A Gaussian classifier with full covariances, which rows with holes give only by iteration."""

    def _check_parameters(self) -> None:
        super()._check_parameters()
        refuse_covariance_estimator(self)

    def _regularisation(self) -> Regularisation:
        raise NotImplementedError

    def _model_with(self, rule: Regularisation) -> Model:
        raise NotImplementedError

    def _model(self) -> Model:
        return self._model_with(self._regularisation())

    def _measure(self, data: Dataset) -> ClassMoments:
        advice = ', or call fit with missing="marginalize"'
        if self.missing == "marginalize":
            advice = ", or call fit on all rows: incomplete rows take many passes, and partial_fit has one"
        return moments_of(data, self._covariance, self.n_jobs, nan_advice=advice)

    def _fit_on(self, data: Dataset) -> Self:
        try:
            # Looking for holes first would cost complete rows a second pass.
            moments = self._measure(data)
        except BadRowError:
            if self.missing == "error":
                raise
        else:
            return self._adopt_measured(data, moments)
        # If the row's fault was not a hole, this meets it again.
        return self._fit_by_em(data)

    def _fit_by_em(self, data: Dataset) -> Self:
        rule = self._regularisation()
        expected = expected_moments(data, self._covariance, rule, self.n_jobs)
        for message in expected.warnings:
            warnings.warn(message, SingularCovarianceWarning, stacklevel=4)
        if not expected.converged:
            warnings.warn(
                f"The fit on rows with holes had not converged after {MOST_PASSES} passes, since the "
                "observed cells say too little; drop columns that are mostly holes or nearly redundant, or "
                "raise the shrinkage.",
                ConvergenceWarning,
                stacklevel=4,
            )
        second_look = partial(checked_despite_holes, data, expected.moments, self.n_jobs)
        model = self._model_with(rule._replace(pooling=expected.pooling))
        return self._adopt(expected.moments, second_look, model)


@accepting(DiscriminantArguments, LDA_ORDER)
class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Discriminant):  # type: ignore[misc]
    """Gaussian classes that share one covariance, so that the log-odds are linear in x.

    Parameters
    ----------
    priors : one for each class, in order or by label. None means the classes' shares of the weight.
    shrinkage : None, "auto", or the share from 0 to 1 by which the covariance moves to the target.
    shrinkage_target : "identity", scaled to the mean variance, or the covariance's own "diagonal".
    n_components : how many directions `transform` gives. None means all min(K - 1, d).
    unbiased : divide the scatter by N - K, not N.
    missing : "error", or "marginalize" to fit on and score a row with NaN by the columns that it has.
    categorical_features : columns that are categorical besides those of such a type, by name or position.
    unseen : "ignore", to warn of a level that the fit never saw and score without it, or "error".
    n_jobs : the number of threads. None means every CPU that the process may use.

    scikit-learn's other arguments are accepted too, in its order.
    """

    _covariance = "pooled"
    _sources = overrides.LINEAR
    _parameter_constraints: ClassVar[Constraints] = {
        **_COMMON_CONSTRAINTS,
        "n_components": [None, Interval(numbers.Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        *_: object,
        priors: Priors = None,
        shrinkage: float | Literal["auto"] | None = None,
        shrinkage_target: str = "identity",
        n_components: int | None = None,
        unbiased: bool = False,
        missing: str = "error",
        categorical_features: CategoricalFeatures = "from_dtype",
        unseen: str = "ignore",
        n_jobs: int | None = None,
        **__: Unpack[DiscriminantArguments],
    ) -> None:
        self.priors = priors
        self.shrinkage = shrinkage
        self.shrinkage_target = shrinkage_target
        self.n_components = n_components
        self.unbiased = unbiased
        self.missing = missing
        self.categorical_features = categorical_features
        self.unseen = unseen
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _regularisation(self) -> Regularisation:
        return Regularisation(Shrinkage(self.shrinkage, self.shrinkage_target))

    def _model_with(self, rule: Regularisation) -> Model:
        return partial(linear_discriminant, shrinkage=rule.shrinkage, unbiased=self.unbiased)

    def _adopt(
        self, moments: ClassMoments, second_look: SecondLook | None = None, model: Model | None = None
    ) -> Self:
        most = min(len(moments.with_weightless().classes) - 1, moments.means.shape[1])
        if (self.n_components or 0) > most > 0:
            raise ValueError(
                f"n_components is {self.n_components}, "
                f"but these classes and columns give at most {most}; lower it"
            )
        return super()._adopt(moments, second_look, model)

    @fitted
    def covariance_(self) -> Array:
        if not (covariance := self._fitted_state.likelihoods.covariance).size:
            raise AttributeError(
                "this model has no covariance_, since its coefficients were assigned, or converted from a "
                "scikit-learn model that kept no covariance_"
            )
        return np.asarray(covariance)

    @property
    def _linear(self) -> LinearScorer:
        return cast(LinearScorer, self._fitted_state.predictor.scorer)

    def _edited(self, base: GaussianState | None, assigned: Assigned) -> GaussianState:
        return edited_lda(type(self).__name__, base, assigned)

    @editable
    def coef_(self) -> Array:
        return self._linear.coef.copy()

    coef_names_ = fitted(coef_names)

    @editable
    def intercept_(self) -> Array:
        return self._linear.intercept()

    @fitted
    def xbar_(self) -> Array:
        return self._fitted_state.projection.origin

    @fitted
    def scalings_(self) -> Array:
        return self._fitted_state.projection.scalings

    @fitted
    def explained_variance_ratio_(self) -> Array:
        return np.asarray(self._fitted_state.projection.variance_ratios[: self.n_components])

    @fitted
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)

    def transform(self, X: object) -> Array:
        """Each row's position along the discriminant directions."""
        state = self._fitted_state
        count = len(state.projection.variance_ratios[: self.n_components])
        return self._apply(partial(project, state.projection, count), X, predictor=state.predictor)

    def fit_transform(self, X: object, y: object = None, **given: object) -> Array:
        return cast(Array, super().fit_transform(read_whole(X), y, **given))


@accepting(DiscriminantArguments)
class QuadraticDiscriminantAnalysis(Discriminant):
    """Gaussian classes, each with its own covariance.

    Parameters
    ----------
    priors, shrinkage, shrinkage_target, missing : as in `LinearDiscriminantAnalysis`.
    categorical_features, unseen, n_jobs : likewise.
    reg_param : the share from 0 to 1 by which each covariance moves to the identity matrix, applied last.
    pooling : the share from 0 to 1 by which each covariance moves to the pooled one, applied first.
        "auto" is 0 unless some class's covariance is singular; then it is 0.9, with a warning.
    unbiased : divide each scatter by N_k - 1, not N_k.

    scikit-learn's other arguments are accepted too.
    """

    _covariance = "full"
    _fits_one_class = False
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
        categorical_features: CategoricalFeatures = "from_dtype",
        unseen: str = "ignore",
        n_jobs: int | None = None,
        **__: Unpack[DiscriminantArguments],
    ) -> None:
        self.priors = priors
        self.reg_param = reg_param
        self.shrinkage = shrinkage
        self.shrinkage_target = shrinkage_target
        self.pooling = pooling
        self.unbiased = unbiased
        self.missing = missing
        self.categorical_features = categorical_features
        self.unseen = unseen
        self.n_jobs = n_jobs

    def _regularisation(self) -> Regularisation:
        shrinkage = Shrinkage(self.shrinkage, self.shrinkage_target, self.reg_param)
        return Regularisation(shrinkage, None if self.pooling == "auto" else float(self.pooling))

    def _model_with(self, rule: Regularisation) -> Model:
        return partial(
            quadratic_discriminant,
            shrinkage=rule.shrinkage,
            unbiased=self.unbiased,
            pooling=rule.pooling,
            n_jobs=self.n_jobs,
        )

    @fitted
    def covariance_(self) -> Array:
        return self._fitted_state.likelihoods.covariance

    @fitted
    def scalings_(self) -> Array:
        """Each class's variances along its principal axes, from the largest, (K, d)."""
        return np.linalg.eigvalsh(self.covariance_)[:, ::-1]

    @fitted
    def rotations_(self) -> Array:
        """Those axes as columns, (K, d, d)."""
        return np.linalg.eigh(self.covariance_).eigenvectors[:, :, ::-1]

    @fitted
    def pooling_(self) -> float:
        return float(self._fitted_state.likelihoods.pooling)
