"""`from_sklearn`: a fitted scikit-learn model's own parameters, as the state of a fastclf estimator.

Nothing is fitted again, so the probabilities are the source's, whichever solver or shrinkage gave them.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn import discriminant_analysis, linear_model, naive_bayes
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.estimators.base import Classifier
from fastclf.estimators.discriminant import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastclf.estimators.gaussian import GaussianClassifier
from fastclf.estimators.logistic import LogisticRegression
from fastclf.estimators.naive_bayes import GaussianNB
from fastclf.gaussian.models import diagonal_likelihoods, linear_discriminant, pooled_density
from fastclf.gaussian.moments import ClassMoments
from fastclf.gaussian.shrinkage import Shrinkage
from fastclf.gaussian.state import GaussianState, Likelihoods
from fastclf.gaussian.whitening import Whitening
from fastclf.linalg import triangular
from fastclf.logistic.state import LogisticState
from fastclf.model_file.saved_model import FittedState
from fastclf.rows.labels import encode_labels, require_two_classes
from fastclf.schema import Columns
from fastclf.scorers import Density, LinearScorer, QuadraticScorer

_CONVERTIBLE = (
    "from_sklearn takes a fitted LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis, GaussianNB, "
    'LogisticRegression or two-class SGDClassifier(loss="log_loss"), alone or after one StandardScaler '
    "in a Pipeline"
)


class Source(NamedTuple):
    """A scikit-learn classifier that sees (x - shift) / scale in place of x."""

    model: BaseEstimator
    columns: Columns
    classes: Array
    shift: Array
    scale: Array
    # The mean row, if a scaler measured it, and otherwise zero.
    centre: Array

    def parameters(self, *names: str) -> dict[str, Any]:
        return {name: copy.deepcopy(getattr(self.model, name)) for name in names}

    def refusal(self, reason: str) -> ValueError:
        return ValueError(f"cannot convert this {type(self.model).__name__}: {reason}")

    def linear_parameters(self) -> tuple[Array, Array]:
        coef = self.model.coef_
        coef = (coef.toarray() if hasattr(coef, "toarray") else coef) / self.scale
        return np.ascontiguousarray(coef), self.model.intercept_ - coef @ self.shift

    def centred(self, means: Array) -> tuple[Array, Array]:
        """A point among the class means, and the means as seen from it, with no digit lost to the shift."""
        centre = self.shift + self.scale * means.mean(axis=0)
        return centre, self.scale * means - (centre - self.shift)


def from_sklearn(model: BaseEstimator) -> Classifier[FittedState]:
    """A fastclf estimator that gives the probabilities of a fitted scikit-learn one, and can be saved.

    `model` is an LDA, a QDA, a `GaussianNB`, a `LogisticRegression` or a two-class log-loss
    `SGDClassifier`, alone or after a `StandardScaler` in a `Pipeline`. The scaler is folded into the
    parameters, so the result takes the raw columns. It shares no memory with `model`.
    """
    scaler, classifier = _steps_of(model)
    with serial_blas, np.errstate(all="ignore"):
        source = _source_of(scaler, classifier)
        converted = _CONVERTERS[type(classifier)](source)
        scorer = converted.scorer_
    if not (np.isfinite(scorer.weights).all() and np.isfinite(scorer.offsets.max())):
        raise source.refusal("its parameters are not finite, as a prior or a variance of zero makes them")
    return converted


def _steps_of(model: BaseEstimator) -> tuple[StandardScaler | None, BaseEstimator]:
    """Types must match exactly, since a subclass may compute its probabilities in another way."""
    steps = [step for _, step in model.steps] if type(model) is Pipeline else [model]
    steps = [step for step in steps if step is not None and not isinstance(step, str)]
    *before, classifier = steps or [model]
    strangers = [step for i, step in enumerate(before) if i or type(step) is not StandardScaler]
    if type(classifier) not in _CONVERTERS:
        strangers.append(classifier)
    if strangers:
        names = " or ".join(f"{type(step).__module__}.{type(step).__name__}" for step in strangers)
        raise TypeError(f"cannot convert {names}; {_CONVERTIBLE}")
    for step in (*before, classifier):
        check_is_fitted(step)
    return (before[0] if before else None), classifier


def _source_of(scaler: StandardScaler | None, model: BaseEstimator) -> Source:
    d, names = model.n_features_in_, getattr(scaler or model, "feature_names_in_", None)
    classes = encode_labels(model.classes_)[0]
    require_two_classes(classes)
    centre = np.zeros(d) if scaler is None or scaler.mean_ is None else np.array(scaler.mean_, np.float64)
    return Source(
        model,
        Columns(d, None if names is None else tuple(names.tolist())),
        classes,
        centre if scaler and scaler.with_mean else np.zeros(d),
        np.array(scaler.scale_, np.float64) if scaler and scaler.with_std else np.ones(d),
        centre,
    )


def _from_logistic(source: Source) -> Classifier[FittedState]:
    model = source.model
    # Releases before 1.8 also fit one class against the rest, and a softmax of two classes.
    scheme = getattr(model, "multi_class", None)
    if scheme == "ovr" or model.solver == "liblinear":
        _require_softmax(source, 'fit it with another solver and no multi_class="ovr"')
    if scheme == "multinomial" and len(source.classes) == 2:
        # The scores are -s and s, so the log-odds are 2 s.
        doubled = copy.copy(model)
        doubled.coef_, doubled.intercept_ = 2 * model.coef_, 2 * model.intercept_
        source = source._replace(model=doubled)
    C, l1_ratio = _penalty_of(model)
    parameters = source.parameters("fit_intercept", "class_weight")
    return _as_logistic(source, LogisticRegression(C=C, l1_ratio=l1_ratio, **parameters), math.isfinite(C))


def _penalty_of(model: linear_model.LogisticRegression) -> tuple[float, float]:
    """`C` and `l1_ratio`. `alpha` stands for 1 / `C` from 1.10, and until 1.9 `penalty` overrides both."""
    penalty, C = getattr(model, "penalty", "deprecated"), getattr(model, "C", "deprecated")
    C = (1 / model.alpha if model.alpha else np.inf) if isinstance(C, str) else C
    if penalty is None or math.isinf(C):
        return np.inf, 0.0
    return float(C), {"l1": 1.0, "l2": 0.0}.get(penalty, model.l1_ratio or 0.0)


def _require_softmax(source: Source, remedy: str) -> None:
    """For a model that fits each class against the rest, which is a softmax only if there are two."""
    if len(source.classes) > 2:
        raise source.refusal(
            f"its {len(source.classes)} classes are fitted one against the rest, which is not a softmax; "
            f"{remedy}"
        )


def _from_sgd(source: Source) -> Classifier[FittedState]:
    if source.model.loss != "log_loss":
        raise source.refusal(f'its loss is {source.model.loss!r}; only loss="log_loss" is a logistic model')
    _require_softmax(source, "fit fastclf.MiniBatchLogisticRegression instead")
    estimator = LogisticRegression(**source.parameters("fit_intercept", "class_weight"))
    return _as_logistic(source, estimator, source.model.penalty is not None)


def _as_logistic(
    source: Source, estimator: LogisticRegression, is_penalised: bool
) -> Classifier[FittedState]:
    n_iter = int(np.max(source.model.n_iter_))
    estimator._state = LogisticState(
        type(estimator).__name__,
        source.columns,
        source.classes,
        *source.linear_parameters(),
        source.centre,
        n_iter,
        n_iter < source.model.max_iter,
        is_penalised,
    )
    return estimator


def _from_lda(source: Source) -> Classifier[FittedState]:
    model, priors = source.model, _shares(source.model.priors_)
    estimator = LinearDiscriminantAnalysis(**source.parameters("priors", "shrinkage", "n_components"))
    moments = _moments(source, estimator, model.means_)
    centre, means = source.centred(model.means_)
    coef, intercept = source.linear_parameters()
    scorer = LinearScorer.of(
        coef, intercept - (np.diff(np.log(priors)) if len(coef) == 1 else np.log(priors)), centre
    )
    density: Density
    # With given priors, the covariance that the svd solver stores is not the one that it used.
    if model.solver == "svd" and not (model.store_covariance and model.priors is None):
        covariance, factor = np.empty(0), triangular(model.scalings_.T / source.scale)
        density = pooled_density(centre, Whitening(factor, means @ factor.T, 0.0), np.empty((0, len(centre))))
    else:
        covariance = _covariance_used(model) * np.outer(source.scale, source.scale)
        measured = replace(moments, scatter=covariance * moments.counts.sum())
        density = linear_discriminant(measured, Shrinkage(None, "identity"), unbiased=False).density
    return _as_gaussian(estimator, moments, Likelihoods(scorer, density, covariance, 1.0), priors)


def _covariance_used(model: discriminant_analysis.LinearDiscriminantAnalysis) -> Array:
    """Older svd solvers store the scatter over N but use it over N - K, which is what `scalings_` whiten."""
    covariance = np.asarray(model.covariance_, np.float64)
    if model.solver != "svd" or not model.scalings_.size:
        return covariance
    return np.asarray(covariance / np.mean(np.diag(model.scalings_.T @ covariance @ model.scalings_)))


def _from_qda(source: Source) -> Classifier[FittedState]:
    model = source.model
    # scikit-learn's eigen solver ignores reg_param. Before 1.8 there is only svd.
    setting = "reg_param" if getattr(model, "solver", "svd") == "svd" else "shrinkage"
    estimator = QuadraticDiscriminantAnalysis(**source.parameters("priors", setting), pooling=0.0)
    centre, means = source.centred(model.means_)
    scorer, covariances = QuadraticScorer.zeros(centre, len(means)), []
    for k, (rotation, variances) in enumerate(zip(model.rotations_, model.scalings_, strict=True)):
        # Roots and logarithms are taken in the source's dtype, so that they round as its own do.
        factor = triangular((rotation * variances**-0.5).T / source.scale)
        scorer.shifts[k], scorer.factors[k] = -factor @ means[k], factor
        scorer.offsets[k] = -float(np.log(variances).sum()) / 2
        axes = source.scale[:, None] * rotation
        covariances.append(axes * variances @ axes.T)
    scorer.offsets[:] -= np.log(np.sqrt(2 * np.pi) * source.scale).sum()
    likelihoods = Likelihoods(scorer, scorer, np.array(covariances))
    return _as_gaussian(estimator, _moments(source, estimator, model.means_), likelihoods, model.priors_)


def _from_naive_bayes(source: Source) -> Classifier[FittedState]:
    model, estimator = source.model, GaussianNB(**source.parameters("priors", "var_smoothing"))
    if (is_unseen := (model.class_count_ == 0) & (model.class_prior_ > 0)).any():
        label = source.classes[is_unseen].tolist()[0]
        raise source.refusal(f"class {label!r} has a prior but no rows; give partial_fit some first")
    _, scorer, variances, *_ = diagonal_likelihoods(
        *source.centred(model.theta_), model.var_ * source.scale**2
    )
    # As in QDA, the logarithms are the source's own.
    offsets = -np.log(2 * np.pi * model.var_).sum(axis=1).astype(np.float64) / 2 - np.log(source.scale).sum()
    scorer = replace(scorer, offsets=offsets)
    priors = np.exp(np.log(model.class_prior_).astype(np.float64))
    moments = replace(_moments(source, estimator, model.theta_), counts=model.class_count_.astype(np.float64))
    return _as_gaussian(estimator, moments, Likelihoods(scorer, scorer, variances), priors)


def _shares(priors: ArrayLike) -> Array:
    values = np.array(priors, np.float64)
    return np.asarray(values / values.sum())


def _moments(source: Source, estimator: GaussianClassifier, means: Array) -> ClassMoments:
    """The class means alone. scikit-learn keeps no scatter, and its LDA and QDA keep no counts."""
    return ClassMoments(
        estimator._covariance,
        source.columns,
        source.classes,
        counts=np.ones(len(means)),
        means=np.ascontiguousarray(source.shift + source.scale * means),
        scatter=np.empty(0),
        n_rows=0,
        rounding=np.full(len(source.scale), np.finfo(means.dtype).epsneg, np.float64),
    )


def _as_gaussian(
    estimator: GaussianClassifier, moments: ClassMoments, likelihoods: Likelihoods, priors: ArrayLike
) -> Classifier[FittedState]:
    estimator._state = GaussianState(type(estimator).__name__, moments, likelihoods, _shares(priors), False)
    return estimator


_CONVERTERS: dict[type, Callable[[Source], Classifier[FittedState]]] = {
    discriminant_analysis.LinearDiscriminantAnalysis: _from_lda,
    discriminant_analysis.QuadraticDiscriminantAnalysis: _from_qda,
    naive_bayes.GaussianNB: _from_naive_bayes,
    linear_model.LogisticRegression: _from_logistic,
    linear_model.SGDClassifier: _from_sgd,
}
