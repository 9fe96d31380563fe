"""A class with no weight has probability 0, and the others are fitted as if it were not there."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import discriminant_analysis, naive_bayes
from sklearn.datasets import load_iris
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import learning_curve

import fastclf
from fastclf.rows.labelled import as_batch
from tests import datasets
from tests.lineup import (
    ALL,
    CV,
    EXACT,
    GAUSSIAN,
    LDA,
    LOGISTIC,
    MINIBATCH,
    NAIVE_BAYES,
    QDA,
    assert_same_probabilities,
    build,
)
from tests.pieces import Pieces

SEARCH = "LogisticRegressionCV"
X, CODES = datasets.correlated(240, 4, 4)
y = np.array(list("abcd"))[CODES]
HOLED = np.where(np.arange(X.size).reshape(X.shape) % 17 == 0, np.nan, X)
REDUNDANT = np.column_stack([X, X[:, 0] + X[:, 1]])
CASES = [
    *((name, {}, X) for name in [*ALL, SEARCH]),
    *((name, {}, REDUNDANT) for name in (LDA, QDA, CV)),
    *((name, {"missing": "marginalize"}, HOLED) for name in GAUSSIAN),
    *((name, {"shrinkage": "auto", "unbiased": True}, X) for name in (LDA, QDA)),
    (EXACT, {"C": np.inf}, X[:, :1]),
    (EXACT, {"l1_ratio": 1, "class_weight": "balanced"}, X),
]


@pytest.mark.parametrize("absent", ["b", "ac"])
@pytest.mark.parametrize(("name", "settings", "X"), CASES)
def test_the_others_are_fitted_as_if_alone(name, settings, X, absent, tmp_path):
    kept = ~np.isin(y, list(absent))
    model, alone = build(name, **settings).fit(X, y, kept), build(name, **settings).fit(X[kept], y[kept])
    probabilities, has_weight = model.predict_proba(X), np.isin(model.classes_, alone.classes_)
    assert model.classes_.tolist() == list("abcd")
    assert not probabilities[:, ~has_weight].any()
    assert_same_probabilities(name, probabilities[:, has_weight], alone.predict_proba(X))
    assert (model.predict_log_proba(X)[:, ~has_weight] == -np.inf).all()
    model.save(tmp_path / "model.npz")
    assert_array_equal(fastclf.load(tmp_path / "model.npz").predict_proba(X), probabilities)


@pytest.mark.parametrize("name", [LDA, NAIVE_BAYES, EXACT])
def test_the_others_are_explained_and_reweighted_as_if_alone(name):
    kept = np.isin(y, ["b", "d"])
    model, alone = build(name).fit(X, y, kept), build(name).fit(X[kept], y[kept])
    assert_allclose(model.explain(X)[1], alone.explain(X)[1], atol=1e-6)
    expected = alone.with_priors([1, 9]).predict_proba(X)
    assert_allclose(model.with_priors([5, 1, 5, 9]).predict_proba(X)[:, 1::2], expected, atol=1e-6)


def test_projections_summaries_and_paths_are_as_if_alone():
    kept, narrow = np.isin(y, ["b", "d"]), X[:, :1]
    assert_allclose(build(LDA).fit(X, y, kept).transform(X), build(LDA).fit(X[kept], y[kept]).transform(X))
    summary = build(EXACT, C=np.inf).fit(narrow, y, kept).summary(narrow, y, kept)
    alone = build(EXACT, C=np.inf).fit(narrow[kept], y[kept]).summary(narrow[kept], y[kept])
    assert_allclose([summary.coef, summary.std_err], [alone.coef, alone.std_err], rtol=1e-6)
    model = build(EXACT, l1_ratio=1).fit(X, y, kept)
    _, coefs, intercepts = fastclf.logistic_path(X, y, [1.0], sample_weight=kept)
    assert_allclose(coefs[0], model.coef_, atol=1e-5)
    assert_allclose(intercepts[0], model.intercept_, atol=1e-5)
    paths = build(SEARCH, Cs=2).fit(X, y, kept).coefs_paths_
    assert (np.isinf(paths[..., -1]) == [True, False, True, False]).all()


@pytest.mark.parametrize("name", [LDA, CV, EXACT])
def test_a_batch_of_no_weight_brings_its_class(name):
    kept = y != "a"
    pieces = Pieces([as_batch(X[rows], y[rows], 1.0 * kept[rows]) for rows in (~kept, kept)])
    expected = build(name).fit(X, y, kept).predict_proba(X)
    assert_allclose(build(name).fit(pieces, None).predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("name", [LDA, CV])
def test_priors_are_for_every_class(name):
    model = build(name, priors=[1, 2, 3, 4]).fit(X, y, y != "b")
    assert_allclose(model.priors_, np.array([1, 0, 3, 4]) / 8)


@pytest.mark.parametrize("name", LOGISTIC)
def test_a_class_weight_of_zero(name):
    probabilities = build(name, class_weight={"c": 0}).fit(X, y).predict_proba(X)
    assert_same_probabilities(name, probabilities, build(name).fit(X, y, y != "c").predict_proba(X))
    assert not probabilities[:, 2].any()
    with pytest.raises(ValueError, match="class_weight is zero for every class"):
        build(name, class_weight=dict.fromkeys("abcd", 0)).fit(X, y)


@pytest.mark.parametrize("name", [*GAUSSIAN, MINIBATCH])
def test_partial_fit_can_give_it_weight_later(name):
    expected = build(name).fit(X, y).score(X, y)
    for model in build(name).fit(X, y, y != "c"), build(name).partial_fit(X, y, sample_weight=y != "c"):
        assert model.classes_.tolist() == list("abcd")
        for _ in range(10):
            model.partial_fit(X, y)
        assert model.score(X, y) > expected - 0.1


def test_a_warm_start_passes_over_it():
    model = build(EXACT, warm_start=True).fit(X, y, y != "c")
    assert model.n_iter_[0] > 2
    assert model.fit(X, y, y != "c").n_iter_[0] <= 2


@pytest.mark.parametrize("name", [*GAUSSIAN, *LOGISTIC])
@pytest.mark.parametrize(("labels", "certain"), [(CODES, 2), (CODES % 2, 0), (CODES % 2, 1)])
def test_the_only_class_with_weight_is_certain(name, labels, certain, tmp_path):
    build(name).fit(X, labels, labels == certain).save(tmp_path / "model.npz")
    model = fastclf.load(tmp_path / "model.npz")
    for rows in X, X[:1], X.astype(np.float32):
        assert (model.predict_proba(rows) == (np.unique(labels) == certain)).all()
        assert (model.predict(rows) == certain).all()


@pytest.mark.parametrize("name", [LDA, NAIVE_BAYES, EXACT])
@pytest.mark.parametrize("n_common", [1, 2])
def test_bagging_with_a_rare_class(name, n_common):
    labels = np.append(CODES[1:] % n_common, n_common)
    bagging = BaggingClassifier(build(name), 30, oob_score=True, random_state=0).fit(X, labels)
    has_rare = np.array([len(X) - 1 in rows for rows in bagging.estimators_samples_])
    assert 0 < has_rare.sum() < 30
    assert_array_equal([each.predict_proba(X)[:, -1].any() for each in bagging.estimators_], has_rare)
    assert_allclose(bagging.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize(
    "theirs", [naive_bayes.GaussianNB(), discriminant_analysis.LinearDiscriminantAnalysis()], ids=repr
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_learning_curve_that_starts_with_one_class(theirs):
    iris = load_iris(return_X_y=True)
    _, *scores = learning_curve(build(type(theirs).__name__), *iris, error_score="raise")
    assert_allclose(scores, learning_curve(theirs, *iris)[1:], atol=0.04, equal_nan=False)


@pytest.mark.parametrize("name", LOGISTIC)
@pytest.mark.parametrize("classes", [2, 3])
def test_with_no_intercept_a_row_of_zeros_is_a_tie(name, classes, dtype):
    zeros = np.zeros((3000, 3), dtype)
    for seed in range(4):
        X, y = datasets.plain(60, classes=classes, seed=seed)
        model = build(name, fit_intercept=False).fit(X + 0.3, y)
        assert not model.decision_function(zeros).any()
        assert not model.predict(zeros).any()
        assert not model.predict(zeros[:1]).any()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", [EXACT, "LinearDiscriminantAnalysis", "GaussianNB"])
def test_decisions_are_finite_and_give_the_probabilities(name, classes):
    labels = np.unique(y, return_inverse=True)[1] % classes
    model = build(name).fit(X, labels, labels != 1)
    scores = model.decision_function(X)
    scores = np.column_stack([0 * scores, scores]) if classes == 2 else scores
    assert np.isfinite(scores).all()
    assert_allclose(softmax(scores, axis=1), model.predict_proba(X), rtol=1e-9)


def test_a_bag_that_often_lacks_a_class_still_ranks():
    labels = np.arange(len(X)) % 40 == 0
    rows = X + 4 * X.std(axis=0) * labels[:, None]
    bag = BaggingClassifier(build(EXACT), n_estimators=20, max_samples=0.1, random_state=0).fit(rows, labels)
    assert get_scorer("roc_auc")(bag, rows, labels) > 0.9
