"""scikit-learn's LDA, QDA and naive Bayes, as the state of the estimator of the same name."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn import discriminant_analysis

from fastclf.arrays import Array
from fastclf.estimators.conversion.from_logistic import as_logistic
from fastclf.estimators.conversion.source import Source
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
from fastclf.scorers import Density, LinearScorer, QuadraticScorer


class _Axes(NamedTuple):
    """The source's feature order[j] is (x[j] - shift[j]) / scale[j]."""

    order: Array
    shift: Array
    scale: Array

    @property
    def log_volume(self) -> float:
        return float(np.log(np.abs(self.scale)).sum())

    def centred(self, means: Array) -> tuple[Array, Array]:
        """A point among the class means, and the means as seen from it, with no digit lost to the shift."""
        means = means[:, self.order]
        centre = self.shift + self.scale * means.mean(axis=0)
        return centre, self.scale * means - (centre - self.shift)

    def factor(self, whitening: Array) -> Array:
        """From a matrix whose columns whiten the source's features."""
        return triangular(whitening[self.order].T / self.scale)


def _axes_of(source: Source) -> _Axes:
    recoding = source.recoding
    if (order := recoding.order()) is not None:
        return _Axes(order, recoding.shift[order], recoding.scale[order])
    for uses in recoding.uses:
        for encoding in uses.encodings:
            raise encoding.step.refusal(
                f"{source.step} takes its 0/1 columns for Gaussians, which fastclf's does not do with "
                "levels; fit fastclf's on the raw table instead"
            )
    raise source.step.refusal(
        "its features must be the raw numbers, each used once, and marks of their holes; drop columns by "
        "name, or fit fastclf's on the raw table instead"
    )


def from_lda(source: Source) -> GaussianClassifier | LogisticRegression:
    if source.recoding.order() is None:
        # Its Gaussians are not over the raw columns, but its scores are still linear in them.
        return as_logistic(source, LogisticRegression(), is_penalised=True)
    model, priors, axes = source.model, _shares(source.model.priors_), _axes_of(source)
    estimator = LinearDiscriminantAnalysis(**source.parameters("priors", "shrinkage", "n_components"))
    moments = _moments(source, axes, estimator, model.means_)
    centre, means = axes.centred(model.means_)
    coef, intercept = source.linear_parameters()
    scorer = LinearScorer.of(
        coef, intercept - (np.diff(np.log(priors)) if len(coef) == 1 else np.log(priors)), centre
    )
    density: Density
    # With given priors, the covariance that the svd solver stores is not the one that it used.
    if model.solver == "svd" and not (model.store_covariance and model.priors is None):
        covariance, factor = np.empty(0), axes.factor(model.scalings_)
        density = pooled_density(centre, Whitening(factor, means @ factor.T, 0.0), np.empty((0, len(centre))))
    else:
        covariance = _covariance_used(model)[np.ix_(axes.order, axes.order)] * np.outer(
            axes.scale, axes.scale
        )
        measured = replace(moments, scatter=covariance * moments.counts.sum())
        density = linear_discriminant(measured, Shrinkage(None, "identity"), unbiased=False).density
    return _as_gaussian(estimator, moments, Likelihoods(scorer, density, covariance, 1.0), priors)


def _covariance_used(model: discriminant_analysis.LinearDiscriminantAnalysis) -> Array:
    """Older svd solvers store the scatter over N but use it over N - K, which is what `scalings_` whiten."""
    covariance = np.asarray(model.covariance_, np.float64)
    if model.solver != "svd" or not model.scalings_.size:
        return covariance
    return np.asarray(covariance / np.mean(np.diag(model.scalings_.T @ covariance @ model.scalings_)))


def from_qda(source: Source) -> GaussianClassifier:
    model, axes = source.model, _axes_of(source)
    # scikit-learn's eigen solver ignores reg_param. Before 1.8 there is only svd.
    setting = "reg_param" if getattr(model, "solver", "svd") == "svd" else "shrinkage"
    estimator = QuadraticDiscriminantAnalysis(**source.parameters("priors", setting), pooling=0.0)
    centre, means = axes.centred(model.means_)
    scorer, covariances = QuadraticScorer.zeros(centre, len(means)), []
    for k, (rotation, variances) in enumerate(zip(model.rotations_, model.scalings_, strict=True)):
        # Roots and logarithms are taken in the source's dtype, so that they round as its own do.
        factor = axes.factor(rotation * variances**-0.5)
        scorer.shifts[k], scorer.factors[k] = -factor @ means[k], factor
        scorer.offsets[k] = -float(np.log(variances).sum()) / 2
        directions = axes.scale[:, None] * rotation[axes.order]
        covariances.append(directions * variances @ directions.T)
    scorer.offsets[:] -= len(centre) * np.log(2 * np.pi) / 2 + axes.log_volume
    likelihoods = Likelihoods(scorer, scorer, np.array(covariances))
    moments = _moments(source, axes, estimator, model.means_)
    return _as_gaussian(estimator, moments, likelihoods, model.priors_)


def from_naive_bayes(source: Source) -> GaussianClassifier:
    model, axes = source.model, _axes_of(source)
    estimator = GaussianNB(**source.parameters("priors", "var_smoothing"))
    if (is_unseen := (model.class_count_ == 0) & (model.class_prior_ > 0)).any():
        label = source.classes[is_unseen].tolist()[0]
        raise source.step.refusal(f"class {label!r} has a prior but no rows; give partial_fit some first")
    _, scorer, variances, *_ = diagonal_likelihoods(
        *axes.centred(model.theta_), model.var_.take(axes.order, axis=1) * axes.scale**2
    )
    # As in QDA, the logarithms are the source's own.
    offsets = -np.log(2 * np.pi * model.var_).sum(axis=1).astype(np.float64) / 2 - axes.log_volume
    scorer = replace(scorer, offsets=offsets)
    priors = np.exp(np.log(model.class_prior_).astype(np.float64))
    moments = _moments(source, axes, estimator, model.theta_)
    moments = replace(moments, counts=model.class_count_.astype(np.float64))
    return _as_gaussian(estimator, moments, Likelihoods(scorer, scorer, variances), priors)


def _shares(priors: ArrayLike) -> Array:
    values = np.array(priors, np.float64)
    return np.asarray(values / values.sum())


def _moments(source: Source, axes: _Axes, estimator: GaussianClassifier, means: Array) -> ClassMoments:
    """The class means alone. scikit-learn keeps no scatter, and its LDA and QDA keep no counts."""
    return ClassMoments(
        estimator._covariance,
        source.recoding.columns,
        source.classes,
        counts=np.ones(len(means)),
        means=np.ascontiguousarray(axes.shift + axes.scale * means[:, axes.order]),
        scatter=np.empty(0),
        n_rows=0,
        rounding=np.full(len(axes.scale), np.finfo(means.dtype).epsneg, np.float64),
    )


def _as_gaussian(
    estimator: GaussianClassifier, moments: ClassMoments, likelihoods: Likelihoods, priors: ArrayLike
) -> GaussianClassifier:
    estimator._state = GaussianState(type(estimator).__name__, moments, likelihoods, _shares(priors), False)
    return estimator
