"""The estimators work wherever scikit-learn's own do."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from tests import datasets
from tests.lineup import CV, EXACT, LDA, MINIBATCH, NAIVE_BAYES, QDA, assert_right_fit, build

X, y = datasets.correlated()
FOLDS = StratifiedKFold(3)
GRIDS = {
    LDA: ("shrinkage", [0.0, 0.9]),
    QDA: ("pooling", [0.0, 0.9]),
    NAIVE_BAYES: ("var_smoothing", [1e-9, 1.0]),
    CV: ("poolings", [[0.0], [0.9]]),
    EXACT: ("C", [1e-3, 1.0]),
    MINIBATCH: ("C", [1e-3, 1.0]),
}
STOCHASTIC_FAILURES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "repeating a row changes the batches"
    for kind in ("dense", "sparse")
}


def fold_scores(model):
    fits = ((clone(model).fit(X[train], y[train]), test) for train, test in FOLDS.split(X, y))
    return [-log_loss(y[test], fit.predict_proba(X[test])) for fit, test in fits]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_check_estimator(name):
    expected = STOCHASTIC_FAILURES if name == MINIBATCH else None
    results = check_estimator(build(name), expected_failed_checks=expected, on_fail=None)
    assert "check_classifiers_train" in {result["check_name"] for result in results}
    failures = [f"{r['check_name']}: {r['exception']!r}" for r in results if r["status"] == "failed"]
    assert not failures, "\n".join(failures)


def test_pipeline(name):
    pipeline = make_pipeline(StandardScaler(), build(name)).fit(X, y)
    scaled = pipeline[0].transform(X)
    assert_right_fit(pipeline[-1], scaled, y)
    assert_array_equal(pipeline.predict_proba(X), pipeline[-1].predict_proba(scaled))


def test_cross_val_score(name):
    scores = cross_val_score(build(name), X, y, cv=FOLDS, scoring="neg_log_loss", error_score="raise")
    assert_allclose(scores, fold_scores(build(name)))


def test_grid_search_in_worker_processes(name):
    parameter, values = GRIDS[name]
    search = GridSearchCV(
        build(name), {parameter: values}, cv=FOLDS, scoring="neg_log_loss", n_jobs=2, error_score="raise"
    ).fit(X, y)
    expected = [np.mean(fold_scores(build(name, **{parameter: value}))) for value in values]
    assert expected[0] != expected[1]
    assert_allclose(search.cv_results_["mean_test_score"], expected)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("classes", [2, 3])
def test_calibration(name, method, classes):
    X, y = datasets.plain(600, classes=classes)
    calibrated = CalibratedClassifierCV(build(name), method=method, cv=FOLDS).fit(X, y)
    for member, (train, _) in zip(calibrated.calibrated_classifiers_, FOLDS.split(X, y), strict=True):
        assert_right_fit(member.estimator, X[train], y[train])
    assert log_loss(y, calibrated.predict_proba(X)) < 0.75 * np.log(classes)


def test_clone_keeps_the_settings_and_drops_the_fit(name):
    parameter, values = GRIDS[name]
    model = build(name, **{parameter: values[1]}).fit(X, y)
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        clone(model).predict(X)


def test_pickle_after_scoring(name, dtype):
    model = build(name).fit(X, y)
    expected = model.predict_proba(X.astype(dtype))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X.astype(dtype)), expected)


def test_weights_are_routed_as_metadata(name):
    weights = datasets.weights(len(y))
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, build(name).set_fit_request(sample_weight=True))
        pipeline.fit(X, y, sample_weight=weights)
    assert_right_fit(pipeline[-1], scaler.transform(X), y, weights)


def test_score_is_weighted_accuracy(name):
    model, weights = build(name).fit(X, y), datasets.weights(len(y))
    assert model.score(X, y, weights) == pytest.approx(np.average(model.predict(X) == y, weights=weights))


@pytest.mark.parametrize(("library", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_lda_set_output(library, kind):
    frame = pd.DataFrame(X, columns=list("abcde"), index=np.arange(len(y)) + 100)
    projected = build(LDA).set_output(transform=library).fit_transform(frame, y)
    assert isinstance(projected, kind)
    assert list(projected.columns) == ["lineardiscriminantanalysis0", "lineardiscriminantanalysis1"]
    assert_allclose(projected.to_numpy(), build(LDA).fit(X, y).transform(X), atol=1e-9)
    if library == "pandas":
        assert projected.index.equals(frame.index)
