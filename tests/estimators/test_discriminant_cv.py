"""The two-pass search gives the scores of fitting every candidate on every training set."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from fastclf.folds import NO_FOLD, StratifiedFolds
from fastclf.rows.labelled import as_batch
from tests import datasets, reference
from tests.lineup import CV, LDA, QDA, build
from tests.pieces import Pieces

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, y = datasets.correlated()
GRID = {"poolings": [0.0, 0.4, 1.0], "shrinkages": [0.0, 0.05, 1.0]}
scorings = pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy"])


def fold_scores(model):
    return np.array([column for key, column in model.cv_results_.items() if key.startswith("split")]).T


def brute_force(model, X, y, splits, weights=None):
    weights, classes = reference.weights_of(y, weights), np.unique(y)

    def score(params, train, test):
        fit = build(QDA, **params, priors=model.priors, unbiased=model.unbiased)
        fit.fit(X[train], y[train], weights[train])
        if model.scoring == "accuracy":
            return accuracy_score(y[test], fit.predict(X[test]), sample_weight=weights[test])
        proba = np.zeros((len(test), len(classes)), X.dtype)
        proba[:, classes.searchsorted(fit.classes_)] = fit.predict_proba(X[test])
        return -log_loss(y[test], proba, sample_weight=weights[test], labels=classes)

    return np.array([[score(params, *split) for split in splits] for params in model.cv_results_["params"]])


def assert_brute_force(X, y, weights=None, **params):
    model = build(CV, cv=3, **GRID | params).fit(X, y, weights)
    expected = brute_force(model, X, y, list(StratifiedKFold(3).split(X, y)), weights)
    tolerance = 1e-5 if X.dtype == np.float32 else 1e-8
    assert_allclose(fold_scores(model), expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def test_results_are_those_of_grid_search():
    model = build(CV, **GRID).fit(X, y)
    grid = {"pooling": GRID["poolings"], "shrinkage": GRID["shrinkages"], "shrinkage_target": ["diagonal"]}
    search = GridSearchCV(build(QDA), grid, scoring="neg_log_loss").fit(X, y)
    assert set(model.cv_results_) == {key for key in search.cv_results_ if not key.endswith("_time")}
    for key, column in model.cv_results_.items():
        if key.startswith("param"):
            assert list(column) == list(search.cv_results_[key])
        else:
            assert_allclose(column, search.cv_results_[key], rtol=1e-9)
    assert (model.best_params_, model.best_index_) == (search.best_params_, search.best_index_)
    assert model.best_score_ == pytest.approx(search.best_score_)
    assert len(pd.DataFrame(model.cv_results_)) == 9


def test_fold_scores_are_those_of_the_oracle():
    model = build(CV).fit(X, y)
    for fold, (train, test) in enumerate(StratifiedKFold().split(X, y)):
        fits = [reference.qda(X[train], y[train], **params) for params in model.cv_results_["params"]]
        expected = [fit.predict_log_proba(X[test])[np.arange(len(test)), y[test]].mean() for fit in fits]
        assert_allclose(fold_scores(model)[:, fold], expected, rtol=1e-9)


def widened(*columns):
    return np.column_stack([X, *columns]), y


def with_cell(value):
    far = X.copy()
    far[7, 1] = value
    return far, y


HARD = {
    "plain": (X, y),
    "two classes": datasets.correlated(classes=2),
    "one column": (X[:, :1], y),
    "many columns and classes": datasets.correlated(2500, 37, 11),
    "units and offsets": (X * [1e6, 1, 1e-6, 1, 1] + [0, 1e4, 0, 0, 0], y),
    "constant column": widened(np.full(len(y), 0.1)),
    "all constant": (np.ones_like(X), y),
    "constant in one training set": widened(np.arange(len(y)) == 0),
    "duplicate": widened(X[:, 0]),
    "one-hot": widened(np.eye(3)[np.arange(len(y)) % 3]),
    "constant in one class": widened(X[::-1, 0] * (y != 1)),
    "marks a class": widened(y == 2),
    "fewer rows than columns": datasets.plain(24, 30),
    "class of one row": (X, np.r_[9, y[1:]]),
    "sorted labels": (X[y.argsort()], np.array(["c", "a", "b"])[np.sort(y)]),
    "outlier": with_cell(1e3),
}


@pytest.mark.parametrize("kind", list(HARD))
def test_log_loss_is_that_of_brute_force(kind, dtype):
    X, y = HARD[kind]
    assert_brute_force(X.astype(dtype), y)


@pytest.mark.parametrize("kind", ["plain", "all constant", "one-hot", "marks a class", "class of one row"])
def test_accuracy_is_that_of_brute_force(kind, dtype):
    X, y = HARD[kind]
    assert_brute_force(X.astype(dtype), y, scoring="accuracy")


@pytest.mark.parametrize("kind", ["units and offsets", "constant column", "duplicate", "marks a class"])
def test_shrinking_toward_the_identity(kind):
    assert_brute_force(*HARD[kind], shrinkage_target="identity")


@scorings
@pytest.mark.parametrize("params", [{"unbiased": True}, {"priors": [0.7, 0.3, 0]}], ids=str)
def test_weights_and_settings_reach_every_candidate(scoring, params):
    assert_brute_force(X, y, datasets.weights(len(y)), scoring=scoring, **params)


def test_priors_of_a_class_that_a_training_set_lacks():
    X, y = HARD["class of one row"]
    model = build(CV, cv=3, priors={9: 0.4, 0: 0.1, 1: 0.2, 2: 0.3}, **GRID).fit(X, y)
    lacking = [split for split in StratifiedKFold(3).split(X, y) if 0 in split[1]]
    expected = brute_force(model.set_params(priors=[0.1, 0.2, 0.3]), X, y, lacking)
    assert_allclose(fold_scores(model)[:, :1], expected, rtol=1e-9)


def test_a_held_out_row_that_overflows_float32():
    X, y = with_cell(1e30)
    splits = [(np.arange(100, 600), np.arange(100))]
    model = build(CV, cv=splits, scoring="accuracy", poolings=[0.0]).fit(X.astype(np.float32), y)
    assert_allclose(fold_scores(model), brute_force(model, X, y, splits))


def test_many_float32_rows_in_any_layout_and_on_any_threads(layout):
    X, y = datasets.correlated(40_003, 17, dtype=np.float32)
    assert_brute_force(layout(X), y, poolings=[0.4], shrinkages=[0.0, 0.05])
    one, two = (fold_scores(build(CV, n_jobs=n, **GRID).fit(layout(X), y)) for n in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize("container", [pd.DataFrame, sparse.csr_array])
def test_frames_and_sparse_rows(container):
    assert_allclose(fold_scores(build(CV).fit(container(X), y)), fold_scores(build(CV).fit(X, y)), rtol=1e-9)


@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.KFold(3, shuffle=True, random_state=0),
        model_selection.GroupKFold(3),
        model_selection.TimeSeriesSplit(3, gap=5),
        model_selection.ShuffleSplit(2, random_state=0),
        model_selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        model_selection.PredefinedSplit(np.arange(len(y)) % 3 - 1),
        [(np.arange(400) // 2, np.arange(300, 600))],
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_any_splitter(splitter):
    groups, weights = np.arange(len(y)) % 7, datasets.weights(len(y))
    model = build(CV, cv=splitter, **GRID).fit(X, y, weights, groups)
    splits = list(model_selection.check_cv(splitter).split(X, y, groups))
    assert_allclose(fold_scores(model), brute_force(model, X, y, splits, weights), rtol=1e-9)
    assert_allclose(model.means_, reference.moments(X, y, weights).means)


@pytest.mark.parametrize("seed", range(20))
def test_folds_are_scikit_learns_without_the_weightless_rows(seed):
    rng = np.random.default_rng(seed)
    labels, n_folds = rng.choice(9, 120, p=rng.dirichlet(np.ones(9))), int(rng.integers(2, 8))
    kept = rng.random(120) < 0.8
    batch = as_batch(X[:120], labels, kept)
    folds = StratifiedFolds(batch, n_folds).of(batch)
    assert (folds[~kept] == NO_FOLD).all()
    for fold, (_, test) in enumerate(StratifiedKFold(n_folds).split(labels[kept], labels[kept])):
        assert_array_equal(np.flatnonzero(folds[kept] == fold), test)


@pytest.mark.parametrize("kind", ["plain", "sorted labels"])
def test_batches_have_the_folds_of_all_rows_in_three_passes(kind):
    X, y = HARD[kind]
    pieces, weights = np.split(np.arange(len(y)), [100, 150, 420, 598]), datasets.weights(len(y))
    weights[100:150] = 0
    data = Pieces([as_batch(X[rows], y[rows], weights[rows]) for rows in pieces])
    model = build(CV, cv=3, **GRID).fit(data, None)
    (kept,) = np.nonzero(weights)
    splits = [(kept[train], kept[test]) for train, test in StratifiedKFold(3).split(X[kept], y[kept])]
    assert data.n_passes == 3
    assert_allclose(fold_scores(model), brute_force(model, X, y, splits, weights), rtol=1e-9)
    with pytest.raises(ValueError, match="pass a number"):
        build(CV, cv=StratifiedKFold()).fit(data, None)


def test_the_best_estimator_is_the_refit_and_stands_alone():
    settings = {"priors": [0.2, 0.3, 0.5], "unbiased": True, "missing": "marginalize"}
    model = build(CV, **settings).fit(X, y)
    best, refit = model.best_estimator_, build(QDA, **model.best_params_, **settings).fit(X, y)
    before = model.predict_proba(X)
    assert best.get_params() == refit.get_params()
    assert_allclose(best.covariance_, refit.covariance_, atol=1e-12)
    assert_array_equal(best.predict_proba(X), before)
    assert_allclose(best.partial_fit(X + 1, y).score_samples(X), refit.partial_fit(X + 1, y).score_samples(X))
    assert_array_equal(model.predict_proba(X), before)
    shifted = model.with_priors([0.8, 0.1, 0.1])
    assert_array_equal(shifted.best_estimator_.predict_proba(X), shifted.predict_proba(X))


def test_the_default_grid_holds_lda_and_qda():
    results = build(CV).fit(X, y).cv_results_
    for name, pooling in (LDA, 1), (QDA, 0):
        is_plain = (results["param_pooling"] == pooling) & (results["param_shrinkage"] == 0)
        expected = model_selection.cross_val_score(build(name), X, y, scoring="neg_log_loss").mean()
        assert results["mean_test_score"][is_plain].item() == pytest.approx(expected)


def test_x_is_not_copied_whole():
    X, y = datasets.plain(600_000, 32)
    model = build(CV, poolings=[1.0], shrinkages=[0.0]).fit(X[:50_000], y[:50_000])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"poolings": []}, "poolings"),
        ({"poolings": [0, 1.5]}, "poolings"),
        ({"shrinkages": [np.nan]}, "shrinkages"),
        ({"shrinkages": ["auto"]}, "shrinkages"),
        ({"scoring": "f1"}, "scoring"),
        ({"cv": 1}, "cv"),
        ({"cv": 601}, "lower cv"),
        ({"cv": [1]}, "pairs of training and test"),
        ({"cv": "5"}, "pairs of training and test"),
        ({"cv": []}, "no splits"),
        ({"cv": [(np.arange(0), np.arange(9))]}, "split 0 of cv has no training"),
        ({"cv": [(np.arange(99), np.arange(0))]}, "split 0 of cv has no held-out"),
        ({"priors": [0.5, 0.5]}, "priors"),
    ],
    ids=str,
)
def test_a_bad_setting_is_named(params, words):
    model = build(CV, **params)
    with pytest.raises(ValueError, match=words):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        _ = model.best_params_


def test_groups_are_not_ignored():
    with pytest.raises(ValueError, match="GroupKFold"):
        build(CV).fit(X, y, groups=y)


@pytest.mark.parametrize("data", ["adult_hw2_106", "esl_spam", "letter", "pendigits", "shuttle"])
def test_real_tables_do_as_well_as_the_better_of_lda_and_qda(data):
    X, y, X_test, y_test = datasets.load(data)
    plain = max(build(name).fit(X, y).score(X_test, y_test) for name in (LDA, QDA))
    assert build(CV, scoring="accuracy").fit(X, y).score(X_test, y_test) >= plain - 0.01
