"""A subclass's override reaches the same other methods as it does in scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import discriminant_analysis, naive_bayes
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

import fastclf
from tests import datasets
from tests.lineup import build
from tests.scikit_learn import is_unbiased, logistic

METHODS = ["predict", "predict_proba", "predict_log_proba", "decision_function"]
THEIRS = [
    logistic(tol=1e-10, solver="newton-cholesky"),
    discriminant_analysis.LinearDiscriminantAnalysis(),
    discriminant_analysis.QuadraticDiscriminantAnalysis(),
    naive_bayes.GaussianNB(),
]


def overriding(model, method):
    """A model whose method gives each row what another row should have."""
    parent = type(model)
    reversing = {method: lambda self, X: getattr(parent, method)(self, X)[::-1]}
    return type("Reversing", (parent,), reversing)(**model.get_params())


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("theirs", THEIRS, ids=lambda model: type(model).__name__)
def test_an_override_reaches_what_it_does_in_scikit_learn(theirs, method, classes):
    (X, y), name = datasets.plain(90, classes=classes), type(theirs).__name__
    ours = build(name, **({"unbiased": is_unbiased(theirs)} if "Discriminant" in name else {}))
    ours, theirs = overriding(ours, method).fit(X, y), overriding(theirs, method).fit(X, y)
    for each in METHODS[:3]:
        assert_allclose(getattr(ours, each)(X), getattr(theirs, each)(X), atol=1e-5)
    assert ours.score(X, y, y + 1) == pytest.approx(theirs.score(X, y, y + 1))
    labels, probabilities = ours.predict_top_k(X, 1)
    assert_array_equal(labels[:, 0], theirs.predict_proba(X).argmax(axis=1))
    assert_allclose(probabilities[:, 0], theirs.predict_proba(X).max(axis=1), atol=1e-5)


def test_an_overridden_model_takes_out_and_named_labels(name):
    X, y = datasets.plain(90)
    table, out = pd.DataFrame(X, columns=list("abc")).assign(y=y), np.empty((90, 2))
    model = overriding(build(name), "predict").fit(table, "y")
    assert model.score(table, "y") == np.mean(model.predict(X) == y) < 0.7
    model = overriding(build(name), "decision_function").fit(X, y)
    assert model.predict_proba(X, out) is out
    assert_allclose(out, model.predict_proba(X))


def test_a_subclass_with_parameters_of_its_own():
    class Cautious(fastclf.LogisticRegression):
        def __init__(self, threshold=0.5, solver="lbfgs"):
            super().__init__("l1", solver=solver)
            self.threshold = threshold

        def predict(self, X):
            return (self.predict_proba(X)[:, 1] > self.threshold).astype(int)

    X, y = datasets.plain(90)
    model = clone(Cautious(threshold=1.0))
    assert model.get_params() == {"threshold": 1.0, "solver": "lbfgs"}
    assert model.fit(X, y).score(X, y) == np.mean(y == 0)


def test_a_subclass_may_have_a_helper_named_fit(name):
    class Own(getattr(fastclf, name)):
        def _fit(self, X, y):
            return super().fit(X, y)

    X, y = datasets.correlated()
    assert Own()._fit(X, y).score(X, y) == pytest.approx(build(name).fit(X, y).score(X, y), abs=0.02)


def test_naive_bayes_calibrates_as_well_as_scikit_learns():
    X, y = make_classification(2000, 30, n_informative=10, n_redundant=10, n_classes=3, random_state=0)
    ours, theirs = (
        log_loss(y[1000:], CalibratedClassifierCV(each).fit(X[:1000], y[:1000]).predict_proba(X[1000:]))
        for each in (fastclf.GaussianNB(), naive_bayes.GaussianNB())
    )
    assert ours < 1.02 * theirs
