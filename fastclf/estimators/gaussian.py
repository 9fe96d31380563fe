"""What LDA, QDA and naive Bayes share: each is a function of `ClassMoments`."""

import copy
import warnings
from collections.abc import Sized
from dataclasses import replace
from functools import partial
from typing import ClassVar, Self, cast

from sklearn.utils import Tags

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.estimators.base import Classifier, fitted
from fastclf.estimators.editing import Assigned, renamed_gaussian
from fastclf.estimators.sklearn_private import Constraints, StrOptions
from fastclf.gaussian.basis import Checked, checked_moments
from fastclf.gaussian.models import Model, SecondLook
from fastclf.gaussian.moments import ClassMoments
from fastclf.gaussian.scatter import Covariance
from fastclf.gaussian.state import GaussianState, Likelihoods
from fastclf.priors import Priors, resolve_priors
from fastclf.rows.labelled import Dataset
from fastclf.rows.labels import encode_labels, require_two_classes, require_weight
from fastclf.scoring.predictor import Predictor


class SingularCovarianceWarning(UserWarning):
    """The data does not determine the covariances, and the fit used a rule in their place."""


def warn_of(model: Model, second_look: SecondLook | None, moments: ClassMoments) -> Likelihoods:
    likelihoods = model(
        moments, second_look=second_look and partial(_with_classes, second_look, moments.classes)
    )
    if likelihoods.warning:
        warnings.warn(likelihoods.warning, SingularCovarianceWarning, stacklevel=2)
    return likelihoods


def _with_classes(second_look: SecondLook, classes: Array) -> Checked | None:
    """Measuring again leaves out the classes that have no weight."""
    checked = second_look()
    return checked and checked._replace(moments=checked.moments.with_classes(classes))


class GaussianScoring(Classifier[GaussianState]):
    """The methods and attributes of any model whose state is a `GaussianState`."""

    _parameter_constraints: ClassVar[Constraints] = {
        **Classifier._parameter_constraints,
        "priors": [None, dict, "array-like"],
        "unbiased": ["boolean"],
        "missing": [StrOptions({"error", "marginalize"})],
    }
    priors: Priors
    unbiased: bool
    missing: str

    def _edited(self, base: GaussianState | None, assigned: Assigned) -> GaussianState:
        return renamed_gaussian(type(self).__name__, base, assigned)

    @property
    def _measured(self) -> GaussianState:
        (state := self._fitted_state).check_has_means()
        return state

    @fitted
    def moments_(self) -> ClassMoments:
        return self._measured.moments

    @fitted
    def priors_(self) -> Array:
        return self._measured.priors

    @fitted
    def means_(self) -> Array:
        return self.moments_.means

    def predict_joint_log_proba(self, X: object) -> Array:
        """log P(k) + log f_k(x) for each row and class, (n, K)."""
        return self._apply(Predictor.predict_joint_log_proba, X)

    def score_samples(self, X: object) -> Array:
        """The log-density of each row, (n,). It is low for a row that is unlike every class."""
        return self._apply(Predictor.score_samples, X)

    def with_priors(self, priors: Priors) -> Self:
        """A copy of the fitted model, for a population with another mix of classes."""
        state = self._fitted_state.with_priors(copy.deepcopy(priors))
        _ = state.predictor
        other = copy.copy(self)
        other.priors, other._state = priors, state
        return other


class GaussianClassifier(GaussianScoring):
    _covariance: ClassVar[Covariance]
    # Whether `fit` takes a y of one label, as scikit-learn's estimator of the same name does.
    _fits_one_class: ClassVar[bool] = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "marginalize"
        return tags

    def _model(self) -> Model:
        """The function from moments to likelihoods that the parameters stand for."""
        raise NotImplementedError

    def _measure(self, data: Dataset) -> ClassMoments:
        raise NotImplementedError

    def _state_for(
        self, moments: ClassMoments, second_look: SecondLook | None = None, model: Model | None = None
    ) -> GaussianState:
        derive, priors = partial(warn_of, model or self._model(), second_look), copy.deepcopy(self.priors)
        moments = replace(moments.with_weightless(), columns=self._with_rule_for_unseen(moments.columns))
        return GaussianState(type(self).__name__, moments, derive, priors, self.missing == "marginalize")

    def _adopt(
        self, moments: ClassMoments, second_look: SecondLook | None = None, model: Model | None = None
    ) -> Self:
        require_weight(moments.classes[moments.counts > 0])
        state = self._state_for(moments, second_look, model)
        if not self._fits_one_class:
            require_two_classes(state.classes)
        _ = state.priors, state.predictor
        self._state = state
        return self

    def _fit_on(self, data: Dataset) -> Self:
        return self._adopt_measured(data, self._measure(data))

    def _adopt_measured(self, data: Dataset, moments: ClassMoments) -> Self:
        return self._adopt(moments, partial(checked_moments, data, moments, self._measure, self.n_jobs))

    def fit(self, X: object, y: object, sample_weight: object = None) -> Self:
        """Fit in one pass over X, or more for holes or redundancies. A weight counts as copies of its row."""
        data = self._training_data(X, y, sample_weight)
        with serial_blas:
            return self._fit_on(data)

    def fit_moments(self, moments: ClassMoments) -> Self:
        """Fit on moments that are already measured, with no pass over any rows."""
        self._check_parameters()
        if not isinstance(moments, ClassMoments):
            raise TypeError(
                f"moments is a {type(moments).__name__}; pass the result of ClassMoments.from_data"
            )
        return self._adopt(moments.reduced_to(self._covariance))

    def partial_fit(self, X: object, y: object, classes: object = None, sample_weight: object = None) -> Self:
        """Add rows to the fit. Any chunk may bring new classes; naming `classes` reserves their columns."""
        state = self._state_to_go_on_from()
        if state and not state.follows_from_moments:
            raise ValueError(
                "this model was converted from scikit-learn or has assigned coefficients, so it has no "
                "moments to add to; call fit instead"
            )
        earlier = state.moments if state else None
        data = self._training_data(X, y, sample_weight, earlier.columns if earlier else None)
        moments = self._measure(data).with_weightless()
        if earlier:
            moments = earlier + moments
        if classes is not None:
            moments = moments.with_classes(encode_labels(classes)[0])
        if self.priors is not None and len(cast(Sized, self.priors)) <= len(moments.classes):
            resolve_priors(self.priors, moments.classes, moments.counts + 1)
        self._state = self._state_for(moments)
        return self
