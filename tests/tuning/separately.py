"""What a search must equal: a fit of its own on each training set, scored by scikit-learn."""

import warnings

import numpy as np
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.utils import _safe_indexing

import fastclf

SHARED = "fit_intercept", "class_weight", "missing", "standardize", "categorical_features"


def score_of(scoring, model, X, y, weights, classes):
    probabilities, dtype = (
        np.zeros((len(y), len(classes))),
        np.result_type(np.float32, getattr(X, "dtype", float)),
    )
    with warnings.catch_warnings(action="ignore", category=fastclf.UnseenLevelWarning):
        probabilities[:, classes.searchsorted(model.classes_)] = model.predict_proba(X)
        if scoring == "roc_auc":
            return roc_auc_score(y, model.decision_function(X), sample_weight=weights)
    if scoring == "accuracy":
        return accuracy_score(y, classes[probabilities.argmax(axis=1)], sample_weight=weights)
    if scoring == "neg_brier_score":
        errors = ((probabilities - (y[:, None] == classes)) ** 2).sum(axis=1)
        return -np.average(errors, weights=weights) / (2 if len(classes) == 2 else 1)
    return -log_loss(y, probabilities.astype(dtype), sample_weight=weights, labels=classes)


def separate_scores(search, X, y, splits, weights=None):
    """(splits, ratios, Cs)"""
    scores, settings = np.empty(search.scores_.shape), {name: getattr(search, name) for name in SHARED}
    for split, ratio, step in np.ndindex(scores.shape):
        train, test = (
            (_safe_indexing(X, rows), y[rows], None if weights is None else weights[rows])
            for rows in splits[split]
        )
        model = fastclf.LogisticRegression(
            C=search.Cs_[step], l1_ratio=search.l1_ratios_[ratio], tol=1e-12, **settings
        )
        scores[split, ratio, step] = score_of(search.scoring, model.fit(*train), *test, np.unique(y))
    return scores
