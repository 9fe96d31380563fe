"""`from_sklearn`: a fitted scikit-learn model, with its preprocessing, as one fastclf estimator."""

import copy
from collections.abc import Callable

import numpy as np
from sklearn import discriminant_analysis, linear_model, naive_bayes
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fastclf.blas import serial_blas
from fastclf.estimators.base import Classifier
from fastclf.estimators.conversion.exporting import exported, is_ours
from fastclf.estimators.conversion.features import Cell, Feature
from fastclf.estimators.conversion.from_gaussian import from_lda, from_naive_bayes, from_qda
from fastclf.estimators.conversion.from_logistic import from_logistic, from_sgd
from fastclf.estimators.conversion.recoding import recoding_of, unchanged
from fastclf.estimators.conversion.source import Source
from fastclf.estimators.conversion.steps import Step
from fastclf.estimators.conversion.tracing import check_steps, check_width, traced
from fastclf.model_file.saved_model import FittedState
from fastclf.rows.labels import encode_labels, require_two_classes
from fastclf.schema import Columns

_CONVERTERS: dict[type, Callable[[Source], Classifier[FittedState]]] = {
    discriminant_analysis.LinearDiscriminantAnalysis: from_lda,
    discriminant_analysis.QuadraticDiscriminantAnalysis: from_qda,
    naive_bayes.GaussianNB: from_naive_bayes,
    linear_model.LogisticRegression: from_logistic,
    linear_model.LogisticRegressionCV: from_logistic,
    linear_model.SGDClassifier: from_sgd,
}


def from_sklearn(model: BaseEstimator) -> Classifier[FittedState]:
    """A fastclf estimator that gives the probabilities of a fitted scikit-learn one, and can be saved.

    `model` is an LDA, a QDA, a `GaussianNB`, a `LogisticRegression` or its search, a two-class log-loss
    `SGDClassifier` or one of fastclf's estimators. Pipelines and `ColumnTransformer`s of imputers, scalers
    and one-hot encoders may come before it. They are folded into the parameters, so the result takes the raw
    table. Nothing that `model` goes through later changes it.
    """
    *transformers, last = Step(model).flattened() or [Step(model)]
    if is_ours(last.estimator):
        check_is_fitted(last.estimator)
        if not transformers:
            return copy.deepcopy(last.estimator)  # type: ignore[no-any-return]
        # Its own fills and levels are then two more steps like any others.
        *own, last = Step(exported(last, keeps_lda=True), last.path).flattened()
        transformers += own
    if type(last.estimator) not in _CONVERTERS:
        raise last.unknown_type()
    with serial_blas, np.errstate(all="ignore"):
        converted = _CONVERTERS[type(last.estimator)](_source_of(transformers, last))
        scorer = converted.scorer_
    if not (np.isfinite(scorer.weights).all() and np.isfinite(scorer.offsets.max())):
        raise last.refusal("its parameters are not finite, as a prior or a variance of zero makes them")
    return converted


def _source_of(transformers: list[Step], last: Step) -> Source:
    check_steps(transformers, last)
    classes = encode_labels(last.estimator.classes_)[0]
    require_two_classes(classes)
    if not np.array_equal(classes, last.estimator.classes_):
        raise last.refusal("its classes_ are not distinct and sorted; sort them, with its parameters")
    first = [*transformers, last][0].estimator
    names = getattr(first, "feature_names_in_", None)
    raw = Columns(first.n_features_in_, None if names is None else tuple(names.tolist()))
    if not transformers:
        return Source(last, classes, unchanged(raw))
    features = traced(transformers, [Feature(Cell(column)) for column in range(raw.count)])
    check_width(last, features)
    return Source(last, classes, recoding_of(features, raw))
