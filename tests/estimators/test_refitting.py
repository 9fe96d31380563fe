"""A call that another thread's refit overtakes gives the old model's answer or the new one's."""

import numpy as np
import pytest

import fastclf
from fastclf.estimators.base import Classifier
from tests import datasets
from tests.lineup import CV, LDA, build

OLD, NEW = datasets.correlated(200, 4, 3), datasets.correlated(200, 4, 4, seed=1)
X = OLD[0]


@pytest.fixture
def overtaken(monkeypatch):
    """Gives a model whose refit lands just after its state is first read, which is the worst moment."""

    def overtaken(name):
        model, refitted = build(name).fit(*OLD), build(name).fit(*NEW)
        read = Classifier._fitted_state.fget

        def read_and_refit(self):
            state = read(self)
            vars(model).update(vars(refitted))
            return state

        monkeypatch.setattr(Classifier, "_fitted_state", property(read_and_refit))
        return model

    return overtaken


@pytest.mark.parametrize(
    ("name", "call"),
    [
        (LDA, lambda model: model.transform(X)),
        (LDA, lambda model: model.predict_top_k(X, 2)),
        (LDA, lambda model: model.intercept_),
        (CV, lambda model: model.best_score_),
        (CV, lambda model: model.best_params_),
        (CV, lambda model: model.best_estimator_.predict_proba(X)),
        (CV, lambda model: model.with_priors(None).cv_results_),
    ],
)
def test_a_call_sees_one_model(name, call, overtaken):
    expected = call(build(name).fit(*OLD))
    np.testing.assert_equal(call(overtaken(name)), expected)


def test_a_saved_search_is_that_of_the_saved_model(overtaken, tmp_path):
    expected = build(CV).fit(*OLD)
    overtaken(CV).save(tmp_path / "model.npz")
    loaded = fastclf.load(tmp_path / "model.npz")
    np.testing.assert_equal(loaded.cv_results_, expected.cv_results_)
    np.testing.assert_equal(loaded.predict_proba(X), expected.predict_proba(X))
