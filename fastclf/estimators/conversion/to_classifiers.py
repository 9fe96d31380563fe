"""A fitted state as the attributes from which a scikit-learn classifier scores.

`features` gives the model's feature for each column that the classifier will see.
"""

import copy
import math

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from fastclf.arrays import Array
from fastclf.gaussian.state import GaussianState
from fastclf.logistic.state import LogisticState
from fastclf.logistic.tuned import TunedState
from fastclf.model_file.saved_model import FittedState
from fastclf.scorers import DiagonalScorer, LinearScorer, QuadraticScorer

# That of a column which naive Bayes leaves out. No cell then moves a score, and float32 still holds it.
_VAST_VARIANCE = 1e30


def classifier_of(
    estimator: BaseEstimator, state: FittedState, features: Array, keeps_lda: bool
) -> BaseEstimator:
    if isinstance(state, LogisticState):
        return _logistic(estimator, state, features)
    scorer = state.likelihoods.scorer
    if isinstance(scorer, DiagonalScorer):
        return _naive_bayes(estimator, state, scorer, features)
    if isinstance(scorer, QuadraticScorer):
        return _qda(estimator, state, scorer, features)
    # skl2onnx doubles the log-odds of a two-class LDA, unsaid. A logistic model is the same function.
    if state.likelihoods.covariance.size and (keeps_lda or len(state.classes) > 2):
        return _lda(estimator, state, features)
    return _with_linear_scores(LogisticRegression(), state, features, n_iter_=np.zeros(1, np.int32))


def _with_linear_scores(
    model: BaseEstimator, state: FittedState, features: Array, **others: Array
) -> BaseEstimator:
    """An encoder gives an unseen level no column, so the intercept takes what such a level scores."""
    scorer, places = state.predictor.scorer, state.columns.places
    assert isinstance(scorer, LinearScorer)
    is_level = places.is_level()
    model.coef_ = scorer.level_terms(places.spans()).take(features, axis=1)
    model.intercept_ = scorer.intercept() + scorer.coef[:, is_level] @ scorer.centre[is_level]
    vars(model).update(others)
    return model


def _penalty_of(estimator: BaseEstimator, state: LogisticState) -> tuple[float, float]:
    if isinstance(state, TunedState):
        chosen = state.tuned.chosen()
        return chosen["C"], chosen["l1_ratio"]
    # A search whose coefficients were assigned has chosen none.
    return estimator._problem()[:2] if hasattr(estimator, "_problem") else (1.0, 0.0)


def _logistic(estimator: BaseEstimator, state: LogisticState, features: Array) -> LogisticRegression:
    C, l1_ratio = _penalty_of(estimator, state)
    model = LogisticRegression(
        **_penalty_as_spelt(C, l1_ratio if math.isfinite(C) else 0.0),
        fit_intercept=estimator.fit_intercept,
        class_weight=copy.deepcopy(estimator.class_weight),
        max_iter=max(estimator.max_iter, state.n_iter + state.converged),
    )
    return _with_linear_scores(model, state, features, n_iter_=np.array([state.n_iter], np.int32))


def _penalty_as_spelt(C: float, l1_ratio: float) -> dict[str, float | str | None]:
    """For the installed release: `penalty` is needed until 1.7, and `alpha` stands for 1 / `C` from 1.10."""
    defaults = LogisticRegression().get_params()
    solver = {"solver": "saga"} if l1_ratio else {}
    if "alpha" in defaults:
        return {"alpha": 1 / C, "l1_ratio": l1_ratio, **solver}
    if defaults["penalty"] != "l2":
        return {"C": C, "l1_ratio": l1_ratio, **solver}
    if math.isinf(C):
        return {"penalty": None}
    return {"C": C, "penalty": "elasticnet", "l1_ratio": l1_ratio, **solver} if l1_ratio else {"C": C}


def _given_priors(state: GaussianState) -> Array | None:
    return None if state.given_priors is None else state.priors.copy()


def _means(state: GaussianState, features: Array) -> Array:
    """A level has a column for each spelling, and those must add up to its mean."""
    return np.asarray((state.moments.means / np.bincount(features))[:, features])


def _lda(estimator: BaseEstimator, state: GaussianState, features: Array) -> LinearDiscriminantAnalysis:
    """Of scikit-learn's solvers, only lsqr needs nothing but these attributes."""
    return _with_linear_scores(
        LinearDiscriminantAnalysis(solver="lsqr", shrinkage=estimator.shrinkage, priors=_given_priors(state)),
        state,
        features,
        covariance_=state.likelihoods.covariance[np.ix_(features, features)],
        means_=_means(state, features),
        priors_=state.priors.copy(),
    )


def _qda(
    estimator: BaseEstimator, state: GaussianState, scorer: QuadraticScorer, features: Array
) -> QuadraticDiscriminantAnalysis:
    """scikit-learn scores -(|(x - mean) @ rotation / sqrt(scaling)|^2 + sum(log(scaling))) / 2."""
    model = QuadraticDiscriminantAnalysis(
        priors=_given_priors(state), reg_param=getattr(estimator, "reg_param", 0.0)
    )
    whitenings = []
    for factor in scorer.factors:
        factor = factor[factor.any(axis=1)][:, features]
        # Turning the factor keeps its distances exact, even where mixed units leave the SVD inexact.
        whitenings.append(factor.T @ np.linalg.svd(factor, full_matrices=False)[0][:, ::-1])
    lengths = [np.linalg.norm(each, axis=0) for each in whitenings]
    # What the determinants then lack goes into the lengths of the rotations. What all lack does not matter.
    errors = scorer.offsets - [np.log(each).sum() for each in lengths]
    errors -= errors.mean()
    lengths = [each * np.exp(error / max(1, len(each))) for each, error in zip(lengths, errors, strict=True)]
    model.rotations_ = [whitening / each for whitening, each in zip(whitenings, lengths, strict=True)]
    model.scalings_ = [each**-2 for each in lengths]
    model.means_, model.priors_ = _means(state, features), state.priors.copy()
    return model


def _naive_bayes(
    estimator: BaseEstimator, state: GaussianState, scorer: DiagonalScorer, features: Array
) -> GaussianNB:
    model = GaussianNB(priors=_given_priors(state), var_smoothing=estimator.var_smoothing)
    slopes = np.where(scorer.slopes > 0, scorer.slopes, _VAST_VARIANCE**-0.5)
    model.theta_, model.var_ = (
        (scorer.centre - scorer.shifts / slopes)[:, features],
        slopes[:, features] ** -2,
    )
    model.class_prior_, model.class_count_ = state.priors.copy(), state.moments.counts.copy()
    # The smoothing is each column's own, and is in `var_` already.
    model.epsilon_ = 0.0
    return model
