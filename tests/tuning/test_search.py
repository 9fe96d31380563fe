"""A search's scores are those of separate fits, wherever the rows are kept."""

import threading

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, linear_model, model_selection
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer, make_scorer, matthews_corrcoef
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, StratifiedKFold
from sklearn.utils.estimator_checks import check_estimator

import fastclf
from fastclf import LogisticRegression, LogisticRegressionCV, logistic_path
from fastclf.logistic import prepared
from fastclf.rows.labelled import as_batch
from fastclf.tuning import fits
from tests import reference
from tests.categories.tables import customers, some_zero_weights
from tests.pieces import Pieces
from tests.tuning.separately import separate_scores

CS, RATIOS = [3.0, 0.01, 0.2], [0, 0.5, 1]


def numbers(n=600, d=6, k=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + rng.normal(size=(n, 1))
    y = (X @ (rng.normal(size=(d, k)) / np.sqrt(d)) + rng.gumbel(size=(n, k))).argmax(axis=1)
    return X * np.geomspace(0.3, 30, d) + 100, y


def thin(k=2):
    X, y = numbers(d=40, k=k)
    return sparse.csr_array((X - 100) * (np.random.default_rng(1).random(X.shape) < 0.15)), y


def raw(k=2):
    """Its holes' means drift, one hole and one level are in a single fold, and another level is the first."""
    X, y = customers(classes=k)
    X["income"] = (X["income"] + np.arange(len(y)) / 20).where(X["age"] < 0.2)
    X.loc[7, "age"], X.loc[[3, 4, 5], "city"], X.loc[590:, "plan"] = np.nan, "Aachen", "new"
    return X, y


def folds(y, count=3):
    return list(StratifiedKFold(count).split(y, y))


@pytest.fixture
def stacked(monkeypatch):
    """Small tables share their passes too, and stay where they are."""
    monkeypatch.setattr(fits, "is_brief", lambda data: False)
    monkeypatch.setattr(prepared, "_HELD_CELLS", 0)
    monkeypatch.setattr("fastclf.logistic.plans._STEP_WORK", 1.0)
    monkeypatch.setattr("fastclf.logistic.plans.FEWEST_STEPS", 0.0)


CASES = {
    "two classes": (numbers, {}),
    "three classes": (lambda: numbers(k=3), {"class_weight": "balanced", "standardize": True}),
    "no intercept": (thin, {"fit_intercept": False}),
    "sparse": (lambda: thin(3), {"standardize": True}),
    "wide": (lambda: numbers(60, 400), {"standardize": True}),
    "raw": (raw, {"missing": "indicator"}),
    "raw, three classes": (lambda: raw(3), {"missing": "indicator", "standardize": True}),
}


@pytest.mark.parametrize("is_stacked", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_scores_are_those_of_separate_fits(case, is_stacked, request, monkeypatch):
    make, settings = CASES[case]
    X, y = make()
    weights = some_zero_weights(len(y)) + 0.1 if is_stacked else None
    if is_stacked:
        request.getfixturevalue("stacked")
    # A lasso has many optima on a full set of levels, and they differ on a level that it never saw.
    ratios = [0, 0.5, 0.9] if case.startswith("raw") else RATIOS
    search = LogisticRegressionCV(Cs=CS, l1_ratios=ratios, cv=3, **settings).fit(X, y, weights)
    monkeypatch.undo()
    assert_allclose(search.scores_, separate_scores(search, X, y, folds(y), weights), rtol=0, atol=1e-5)
    ratio, step = np.unravel_index(search.scores_.mean(axis=0).argmax(), (3, 3))
    assert (search.C_, search.l1_ratio_, search.alpha_) == (CS[step], ratios[ratio], 1 / CS[step])
    refit = LogisticRegression(C=search.C_, l1_ratio=search.l1_ratio_, tol=1e-12, **settings).fit(
        X, y, weights
    )
    assert_allclose(search.predict_proba(X), refit.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("scoring", "k"),
    [("accuracy", 2), ("accuracy", 4), ("neg_brier_score", 2), ("neg_brier_score", 4), ("roc_auc", 2)],
)
def test_scorings_with_overlapping_splits(scoring, k):
    (X, y), weights = raw(k), some_zero_weights(600)
    splits = list(ShuffleSplit(3, test_size=0.4, train_size=0.5, random_state=0).split(y))
    splits.append(tuple(np.random.default_rng(0).integers(600, size=(2, 400))))
    search = LogisticRegressionCV(
        Cs=[1e-9, *CS], l1_ratios=[0, 1], cv=splits, scoring=scoring, missing="indicator"
    )
    search.fit(X, y, weights)
    assert_allclose(search.scores_, separate_scores(search, X, y, splits, weights), rtol=0, atol=1e-5)


@pytest.mark.parametrize("scoring", ["f1_macro", make_scorer(matthews_corrcoef)])
def test_any_scorer_and_groups_by_name(scoring):
    X, y = raw(3)
    groups, settings = np.arange(600) // 37, {"cv": GroupKFold(3), "scoring": scoring}
    search = LogisticRegressionCV(Cs=CS, missing="indicator", **settings)
    search.fit(X.assign(label=y, shop=groups), "label", groups="shop")
    with pytest.warns(fastclf.UnseenLevelWarning):
        grid = GridSearchCV(LogisticRegression(missing="indicator"), {"C": CS}, **settings).fit(
            X, y, groups=groups
        )
    assert_allclose(search.scores_[:, 0], [grid.cv_results_[f"split{at}_test_score"] for at in range(3)])


def test_no_penalty_is_a_candidate():
    X, y = raw()
    X, y = X.drop(columns=["income", "age"]), np.where(np.arange(600) < 6, np.arange(600) % 2, y)
    search = LogisticRegressionCV(alphas=[1, 0], cv=3).fit(X, y)
    assert_array_equal(search.Cs_, [1, np.inf])
    assert_allclose(search.scores_, separate_scores(search, X, y, folds(y)), rtol=0, atol=1e-6)


@pytest.mark.parametrize("k", [2, 3])
def test_a_class_that_a_training_set_lacks_has_no_probability(k):
    X, y = numbers(k=k)
    y[0] = k
    search = LogisticRegressionCV(Cs=CS, cv=3).fit(X, y)
    with pytest.warns(UserWarning, match="least populated"):
        assert_allclose(search.scores_, separate_scores(search, X, y, folds(y)), rtol=0, atol=1e-5)
    assert np.isneginf(search.coefs_paths_[:, 0, 0, k, -1]).sum() == 1


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("k", [2, 3])
def test_it_agrees_with_scikit_learn(k):
    if tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 8):
        pytest.skip("its attributes have other shapes")
    X, y = numbers(k=k)
    X, settings = (
        (X - X.mean(axis=0)) / X.std(axis=0),
        {"Cs": 5, "l1_ratios": (0,), "scoring": "neg_log_loss"},
    )
    theirs = linear_model.LogisticRegressionCV(
        solver="newton-cg", tol=1e-10, use_legacy_attributes=False, **settings
    ).fit(X, y)
    ours = LogisticRegressionCV(**settings).fit(X, y)
    for name in "Cs_", "C_", "scores_", "coefs_paths_", "coef_", "intercept_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6, err_msg=name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape


def in_pieces(X, y, weights=None):
    cuts = np.split(np.arange(len(y)), [len(y) // 7, len(y) // 2, len(y) - 2])
    return Pieces([as_batch(X[rows], y[rows], None if weights is None else weights[rows]) for rows in cuts])


@pytest.mark.parametrize(("scoring", "promised"), [("neg_log_loss", 1e-5), ("roc_auc", 1e-4)])
def test_batches_give_the_same_search_in_few_passes(scoring, promised, monkeypatch):
    monkeypatch.setattr(prepared, "_HELD_CELLS", 0)
    X, y = numbers(60_000)
    order = np.argsort(y + np.random.default_rng(0).normal(size=len(y)))
    X, y = X[order].round(), y[order]
    one, many = in_pieces(X, y), in_pieces(X, y)
    LogisticRegression().fit(one, None)
    search = LogisticRegressionCV(cv=3, scoring=scoring).fit(many, None)
    expected = LogisticRegressionCV(cv=3, scoring=scoring).fit(X, y)
    assert_array_equal(search.Cs_, expected.Cs_)
    assert_allclose(search.scores_, expected.scores_, rtol=0, atol=promised)
    assert many.n_passes <= 3 * one.n_passes


@pytest.mark.parametrize("is_held", [False, True])
def test_dask_gives_the_same_search(is_held, monkeypatch):
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    X, y = raw(3)
    table = X.assign(label=y, weight=some_zero_weights(600))
    search = LogisticRegressionCV(Cs=CS, l1_ratios=[0, 1], cv=3, missing="indicator", standardize=True)
    expected = search.fit(table, "label", "weight").scores_
    monkeypatch.setattr(prepared, "_HELD_CELLS", 10**6 * is_held)
    with dask.config.set(scheduler="synchronous"):
        search.fit(dd.from_pandas(table, npartitions=3), "label", "weight")
    assert_allclose(search.scores_, expected, rtol=0, atol=1e-5)


def test_rows_that_move_between_passes_are_refused(stacked):
    class Restless(Pieces):
        def total(self, measure):
            self.batches[0] = self.batches[0].take(np.roll(np.arange(len(self.batches[0].codes)), 1))
            return super().total(measure)

    threads = threading.active_count()
    with pytest.raises(ValueError, match="another order"):
        LogisticRegressionCV().fit(Restless(in_pieces(*numbers()).batches), None)
    for thread in threading.enumerate()[threads:]:
        thread.join(5)
    assert threading.active_count() <= threads


@pytest.mark.parametrize("ratio", RATIOS)
@pytest.mark.parametrize("shape", [(600, 6, 3), (50, 2000, 2)])
def test_a_path_has_each_optimum(shape, ratio):
    X, y = numbers(*shape)
    Cs, coefs, intercepts = logistic_path(X, y, l1_ratio=ratio)
    assert coefs.shape == (100, len(intercepts[0]), shape[1])
    assert (
        np.abs(coefs[0] * X.std(axis=0)).max()
        < (1e-12 if ratio else 0.02)
        < np.abs(coefs[1]).max() + (not ratio)
    )
    for step in 5, 50, 99:
        alone = LogisticRegression(C=Cs[step], l1_ratio=ratio, tol=1e-12).fit(X, y)
        found, best = (
            reference.logistic_objective(*each, X, y, C=Cs[step], l1_ratio=ratio)
            for each in [(coefs[step], intercepts[step]), (alone.coef_, alone.intercept_)]
        )
        assert found <= best * (1 + 1e-7)
    backwards = logistic_path(X, y, Cs[[50, 5, 50]], ratio)[1]
    assert_allclose(backwards * X.std(axis=0), coefs[[50, 5, 50]] * X.std(axis=0), atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"Cs": [1, 0]}, "positive numbers"),
        ({"Cs": []}, "one or more"),
        ({"alphas": [np.inf]}, "finite numbers"),
        ({"Cs": 3, "alphas": 3}, "only one"),
        ({"l1_ratios": [2]}, "from 0 to 1"),
        ({"scoring": "auc"}, "get_scorer_names"),
        ({"scoring": "roc_auc"}, "roc_auc_ovr"),
        ({"cv": 601}, "only 600"),
        ({"cv": [(np.arange(0), [1, 2])]}, "training set of split 0"),
        ({"cv": [(np.arange(99), np.arange(0))]}, "no held-out rows"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegressionCV(**settings).fit(*numbers(k=3))


def test_fits_that_fall_short_are_counted_and_progress_is_shown(capsys):
    with pytest.warns(ConvergenceWarning) as caught:
        LogisticRegressionCV(Cs=[5], max_iter=1, verbose=1).fit(*numbers())
    assert "5 of the 5 fits used all of max_iter" in str(caught[0].message)
    assert "C 5 " in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_check_estimator():
    results = check_estimator(LogisticRegressionCV(), on_fail=None)
    failures = [f"{r['check_name']}: {r['exception']!r}" for r in results if r["status"] == "failed"]
    assert len(results) > 40
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("label", [-1, 9])
def test_any_scorer_takes_a_training_set_that_lacks_a_class(label):
    X, y = numbers(300)
    y = np.where(np.arange(300) == 200, label, y)
    splits = list(model_selection.KFold(3).split(X))
    search = LogisticRegressionCV(Cs=[1.0], cv=splits, scoring="f1_macro").fit(X, y)
    expected = model_selection.cross_val_score(LogisticRegression(), X, y, cv=splits, scoring="f1_macro")
    assert_allclose(search.scores_.ravel(), expected)


def test_a_search_with_no_mean_score_is_refused():
    X, y = numbers(301)
    search = LogisticRegressionCV(Cs=2, cv=3, scoring=lambda model, X, y: np.nan if len(y) > 100 else 1)
    with pytest.raises(ValueError, match="NaN for split 0 of cv"):
        search.fit(X, y)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("label", [0, 1])
def test_a_training_set_of_one_class_is_certain_of_it(k, label):
    X, y = numbers(300, k=k)
    splits = [(np.flatnonzero(y == label), np.arange(300)), (np.arange(200), np.arange(200, 300))]
    share = np.mean(y == label)
    expected = {"accuracy": share, "f1_micro": share, "neg_brier_score": (share - 1) * (k - 1)}
    for scoring, score in (expected | {"roc_auc": 0.5} if k == 2 else expected).items():
        search = LogisticRegressionCV(Cs=[1e-3, 1], cv=splits, scoring=scoring).fit(X, y)
        assert_allclose(search.scores_[0], score)


@pytest.mark.parametrize("is_wanted", [False, True])
def test_a_scorer_gets_the_weights_unless_it_declines_them(is_wanted):
    X, y = numbers(300)
    weights, splits = 1.0 + 5 * y, [(np.arange(200), np.arange(200, 300))]
    with config_context(enable_metadata_routing=True):
        scorer = get_scorer("accuracy").set_score_request(sample_weight=is_wanted)
        search = LogisticRegressionCV(Cs=[1], cv=splits, scoring=scorer).fit(X, y, weights)
    model = LogisticRegression().fit(X[:200], y[:200], weights[:200])
    assert_allclose(search.scores_, model.score(X[200:], y[200:], weights[200:] if is_wanted else None))
