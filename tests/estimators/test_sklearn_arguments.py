"""scikit-learn's arguments are accepted, and those that change the model have their effect or are refused."""

import inspect
import pickle
import re
from ast import literal_eval
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from sklearn import __version__, discriminant_analysis, linear_model, naive_bayes
from sklearn.base import clone
from sklearn.covariance import LedoitWolf
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score

import fastclf
from fastclf import LinearDiscriminantAnalysis, LogisticRegression, LogisticRegressionCV
from tests import datasets
from tests.lineup import EXACT, LDA, MINIBATCH, QDA, build
from tests.logistic.oracle import RIGHT, Oracle
from tests.logistic.problems import Problem

X, y = datasets.correlated(150, 3, 3)
SEARCH = "LogisticRegressionCV"
THEIRS = [
    discriminant_analysis.LinearDiscriminantAnalysis,
    discriminant_analysis.QuadraticDiscriminantAnalysis,
    naive_bayes.GaussianNB,
    linear_model.LogisticRegression,
    linear_model.LogisticRegressionCV,
]
DISCRIMINANT = {"solver": "eigen", "store_covariance": True, "tol": 0.5}
SOLVER = {"solver": "liblinear", "dual": True, "intercept_scaling": 9.0, "random_state": 3}


def is_optimal(model, X, y, **penalty):
    return Oracle(Problem(X, y, **penalty)).gap(model.coef_, model.intercept_, 1e-6).verdict(1e-6) == RIGHT


def positional(estimator):
    parameters = inspect.signature(estimator).parameters.values()
    return [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]


@pytest.mark.parametrize("theirs", THEIRS)
def test_every_default_and_position_of_the_installed_release(theirs):
    ours, order = getattr(fastclf, theirs.__name__), positional(theirs)
    assert positional(ours)[: len(order)] == order
    assert ours(**theirs().get_params()).fit(X, y).score(X, y) > 0.5


def documented_defaults():
    page = (Path(__file__).parents[2] / "docs/scikit-learn.md").read_text(encoding="utf-8")
    table = page.partition("## Defaults")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| `(\w+)` \| `(.+)` \| `(.+)` \|$", table, re.MULTILINE)
    return {(name, key): (literal_eval(theirs), literal_eval(ours)) for name, key, theirs, ours in rows}


def test_the_documented_defaults_are_ours():
    documented = documented_defaults()
    assert (MINIBATCH, "max_iter") in documented
    for (name, key), (_, ours) in documented.items():
        assert getattr(fastclf, name)().get_params()[key] == ours, (name, key)


@pytest.mark.skipif(not __version__.startswith("1.9."), reason="the page compares with scikit-learn 1.9")
def test_every_default_that_differs_is_documented():
    pairs = {each.__name__: each for each in THEIRS} | {MINIBATCH: linear_model.SGDClassifier}
    differences = {}
    for name, estimator in pairs.items():
        theirs, ours = estimator().get_params(), getattr(fastclf, name)().get_params()
        shared = theirs.keys() & ours.keys()
        differences |= {(name, key): (theirs[key], ours[key]) for key in shared if theirs[key] != ours[key]}
    assert documented_defaults() == differences


def test_arguments_by_position():
    assert repr(LinearDiscriminantAnalysis("lsqr", "auto")) == f"{LDA}(shrinkage='auto', solver='lsqr')"
    assert LogisticRegression("l1").penalty == "l1"
    with pytest.raises(TypeError, match="only penalty by position"):
        LogisticRegression("l1", True)
    with pytest.raises(TypeError, match="shrinkage both by position and by name"):
        LinearDiscriminantAnalysis("lsqr", 0.1, shrinkage=0.2)
    with pytest.raises(TypeError, match="solvr"):
        LogisticRegression(solvr="saga")


@pytest.mark.parametrize(
    ("name", "arguments"), [(LDA, DISCRIMINANT), (QDA, DISCRIMINANT), (EXACT, SOLVER), (SEARCH, SOLVER)]
)
def test_a_choice_of_algorithm_changes_nothing_and_is_kept(name, arguments, tmp_path):
    model = build(name, **arguments).fit(X, y)
    assert_array_equal(model.predict_proba(X), build(name).fit(X, y).predict_proba(X))
    model.save(tmp_path / "model.npz")
    for copy in clone(model), pickle.loads(pickle.dumps(model)), fastclf.load(tmp_path / "model.npz"):
        assert copy.get_params().items() >= arguments.items()


@pytest.mark.parametrize(
    ("arguments", "C", "l1_ratio"),
    [
        ({"alpha": 20}, 0.05, 0),
        ({"alpha": 0}, np.inf, 0),
        ({"penalty": None}, np.inf, 0),
        ({"penalty": "l1", "alpha": 4.0}, 0.25, 1),
        ({"penalty": "l2", "C": 0.1, "l1_ratio": None}, 0.1, 0),
        ({"penalty": "elasticnet", "l1_ratio": 0.4}, 1, 0.4),
        ({"multi_class": "multinomial"}, 1, 0),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_penalty(arguments, C, l1_ratio, tmp_path):
    LogisticRegression(**arguments).fit(X[:, :1], y).save(tmp_path / "model.npz")
    model = fastclf.load(tmp_path / "model.npz")
    assert model.get_params().items() >= arguments.items()
    assert is_optimal(model, X[:, :1], y, C=C, l1_ratio=l1_ratio)


@pytest.mark.parametrize(
    ("arguments", "meant", "message"),
    [
        ({"penalty": None, "C": 4}, {"C": np.inf}, "will ignore the C"),
        ({"penalty": "l2", "l1_ratio": 0.5}, {}, "l1_ratio=0.5, which is ignored"),
    ],
)
def test_an_overridden_setting_is_warned_of(arguments, meant, message):
    with pytest.warns(UserWarning, match=message) as caught:
        model = LogisticRegression(**arguments).fit(X[:, :1], y)
    assert [each.filename for each in caught] == [__file__]
    assert_array_equal(model.coef_, LogisticRegression(**meant).fit(X[:, :1], y).coef_)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (EXACT, {"C": 2, "alpha": 0.5}, "set only one"),
        (EXACT, {"penalty": "elasticnet", "l1_ratio": None}, "needs l1_ratio"),
        (EXACT, {"multi_class": "ovr"}, "OneVsRestClassifier"),
        (SEARCH, {"multi_class": "ovr"}, "OneVsRestClassifier"),
        (LDA, {"covariance_estimator": LedoitWolf()}, "from_sklearn"),
        (QDA, {"covariance_estimator": LedoitWolf()}, "from_sklearn"),
    ],
)
def test_refusals(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        build(name, **arguments).fit(X, y)


def test_two_classes_one_against_the_rest():
    model = LogisticRegression(multi_class="ovr").fit(X, y == 1)
    assert is_optimal(model, X, y == 1)


def test_two_classes_as_a_softmax():
    rows, labels, C = np.column_stack([np.ones(len(X)), X]), (y == 1).astype(int), 0.02

    def objective(theta):
        scores = rows @ theta.reshape(-1, 2)
        loss = (logsumexp(scores, axis=1) - scores[np.arange(len(X)), labels]).sum()
        return loss + theta[2:] @ theta[2:] / (2 * C)

    expected = softmax(rows @ minimize(objective, np.zeros(8), tol=1e-9).x.reshape(-1, 2), axis=1)
    for model in LogisticRegression(C=C), LogisticRegressionCV(Cs=[C]):
        model.set_params(multi_class="multinomial").fit(X, labels)
        assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def test_no_steps_leave_the_start():
    model = LogisticRegression(warm_start=True).fit(X, y)
    fitted = model.predict_proba(X)
    with pytest.warns(ConvergenceWarning, match="max_iter=0"):
        assert_allclose(model.set_params(max_iter=0).fit(X, y).predict_proba(X), fitted)
    with pytest.warns(ConvergenceWarning, match="max_iter=0"):
        assert not model.set_params(warm_start=False).fit(X, y == 1).decision_function(X).any()
    assert model.n_iter_ == 0


def test_a_searchs_penalty_and_score():
    model = LogisticRegressionCV(Cs=[0.1], penalty="l1", scoring="roc_auc", cv=None).fit(X, y == 1)
    assert is_optimal(model, X, y == 1, C=0.1, l1_ratio=1)
    assert model.score(X, y == 1) == roc_auc_score(y == 1, model.decision_function(X))


@pytest.mark.parametrize("labels", [y, y == 1], ids=["three", "two"])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_search_with_no_refit_in_the_legacy_layout(labels, tmp_path):
    if "use_legacy_attributes" not in (defaults := linear_model.LogisticRegressionCV().get_params()):
        pytest.skip("this scikit-learn has no use_legacy_attributes")
    arguments = {"refit": False, "use_legacy_attributes": True, "scoring": "neg_log_loss", "cv": 3}
    arguments |= {"l1_ratios": [0.0], "solver": "newton-cg", "tol": 1e-9}
    arguments |= {"alphas": [10, 1, 0.1]} if "alphas" in defaults else {"Cs": [0.1, 1, 10]}
    theirs = linear_model.LogisticRegressionCV(**arguments).fit(X, labels)
    LogisticRegressionCV(**arguments).fit(X, labels).save(tmp_path / "model.npz")
    ours = fastclf.load(tmp_path / "model.npz")
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    assert (ours.C_.shape, ours.n_iter_.shape) == ((len(theirs.coef_),), theirs.n_iter_.shape)
    if "alphas" not in defaults:
        assert_allclose(ours.C_, theirs.C_)
    for name in "scores_", "coefs_paths_":
        assert list(getattr(ours, name)) == list(getattr(theirs, name))
        assert_allclose([*getattr(ours, name).values()], [*getattr(theirs, name).values()], atol=1e-3)


def test_the_discriminants_other_attributes():
    assert_allclose(build(LDA).fit(X, y).xbar_, X.mean(axis=0))
    model = build(QDA).fit(X, y)
    for k, (axes, variances) in enumerate(zip(model.rotations_, model.scalings_, strict=True)):
        assert_allclose(axes * variances @ axes.T, np.cov(X[y == k].T, bias=True))
        assert (np.diff(variances) < 0).all()
