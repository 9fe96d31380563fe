"""`to_sklearn`: a fitted estimator as plain scikit-learn objects."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

import fastclf
from fastclf.blas import serial_blas
from fastclf.estimators.conversion.preprocessor import name_inputs, preprocessor_of
from fastclf.estimators.conversion.steps import Step
from fastclf.estimators.conversion.to_classifiers import classifier_of
from fastclf.registry import ESTIMATORS
from fastclf.scorers import CountedScorer, QuadraticScorer
from fastclf.scoring.predictor import Predictor


def is_ours(model: BaseEstimator) -> bool:
    name = type(model).__name__
    return name in ESTIMATORS and type(model) is getattr(fastclf, name)


def exported(step: Step, keeps_lda: bool = False) -> BaseEstimator:
    """The classifier alone, or in a pipeline if the model has levels or fills."""
    if not is_ours(step.estimator):
        raise TypeError(
            f"cannot convert {step}: a subclass may compute its probabilities in another way; "
            "fit the estimator that it derives from"
        )
    state = step.estimator._fitted_state
    predictor, columns = state.predictor, state.columns
    _refuse_the_inexpressible(step, predictor)
    preprocessor, features = None, np.arange(columns.n_features)
    if columns.levels or columns.fills:
        is_strict = columns.refuses_unseen or predictor.density is not None
        is_dense = predictor.density is predictor.scorer
        preprocessor, features = preprocessor_of(step, columns, is_strict, is_dense)
    with serial_blas:
        classifier = classifier_of(step.estimator, state, features, keeps_lda)
    classifier.classes_, classifier.n_features_in_ = state.classes.copy(), len(features)
    if preprocessor is None:
        name_inputs(classifier, columns, slice(None))
        return classifier
    return Pipeline([("columns", preprocessor), ("classifier", classifier)])


def _refuse_the_inexpressible(step: Step, predictor: Predictor) -> None:
    """Where only some rows are beyond scikit-learn, the parameter says whether those may be errors."""
    estimator, columns = step.estimator, predictor.columns
    if len(predictor.classes) < 2:
        raise step.refusal("it has seen only one class; give it rows of another")
    if isinstance(predictor.scorer, CountedScorer):
        raise step.refusal(
            f"it counts the levels of column {columns.key(next(iter(columns.levels)))!r}, which "
            "scikit-learn's GaussianNB cannot; fit a logistic model, or on numbers alone"
        )
    integrates_unseen = columns.levels and isinstance(predictor.density, QuadraticScorer)
    for name, setting, what, applies in (
        ("missing", "marginalize", "a hole", predictor.marginalize),
        ("unseen", "ignore", "an unseen level", integrates_unseen and not columns.refuses_unseen),
    ):
        if applies and getattr(estimator, name) != "error":
            raise step.refusal(
                f'with {name}="{setting}" it integrates out {what}, which scikit-learn cannot; for a model '
                f'that raises on such a row, call set_params({name}="error") first, with no new fit'
            )
