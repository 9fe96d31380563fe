import json

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve

from fastclf.cli.metrics import Evaluation


def evaluated(classes, scale=1.0, offset=0.0, rows=5000):
    random = np.random.default_rng(0)
    truth = random.integers(classes, size=rows).astype(np.int8)
    scores = scale * (random.normal(size=(rows, classes)) + np.eye(classes)[truth])
    scores[:, 0] += offset
    log_proba = log_softmax(scores, axis=1)
    evaluation = Evaluation(range(classes))
    for part in np.split(np.arange(rows), [0, 1, rows // 3]):
        evaluation.update(truth[part], log_proba[part])
    return evaluation, truth, log_proba


@pytest.mark.parametrize("classes", [2, 3, 20])
def test_batches_give_scikit_learns_figures(classes):
    evaluation, truth, log_proba = evaluated(classes)
    predicted = log_proba.argmax(axis=1)
    assert evaluation.accuracy == metrics.accuracy_score(truth, predicted)
    assert evaluation.log_loss == pytest.approx(metrics.log_loss(truth, np.exp(log_proba)))
    np.testing.assert_array_equal(evaluation.confusion, metrics.confusion_matrix(truth, predicted))
    np.testing.assert_allclose(evaluation.precision, metrics.precision_score(truth, predicted, average=None))
    np.testing.assert_allclose(evaluation.recall, metrics.recall_score(truth, predicted, average=None))


@pytest.mark.parametrize("rows", [200, 70_000])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-5, 0), (1e6, 0), (0.05, 12), (1, -500)])
def test_auc_holds_for_timid_confident_and_lopsided_models(scale, offset, rows):
    evaluation, truth, log_proba = evaluated(2, scale, offset, rows)
    exact = metrics.roc_auc_score(truth, log_proba[:, 1] - log_proba[:, 0])
    assert evaluation.roc_auc == pytest.approx(exact, abs=1e-4)


def test_curves():
    evaluation, truth, log_proba = evaluated(2)
    observed, predicted = calibration_curve(truth, np.exp(log_proba[:, 1]), n_bins=10)
    np.testing.assert_allclose(evaluation.calibration_curve(), [predicted, observed])
    evaluation, truth, log_proba = evaluated(3)
    false_rate, true_rate = evaluation.roc_curves()[2]
    exact = metrics.roc_auc_score(truth == 2, log_proba[:, 2])
    assert np.trapezoid(true_rate, false_rate) == pytest.approx(exact, abs=1e-3)


@pytest.mark.filterwarnings("error")
def test_undefined_figures_are_null_in_json():
    evaluation = Evaluation(np.array([3, 7]))
    assert evaluation.as_dict()["accuracy"] is None
    evaluation.update(np.array([0, 0]), np.array([[0, -np.inf], [0, -900]], np.float32))
    assert json.loads(json.dumps(evaluation.as_dict(), allow_nan=False)) == {
        "rows": 2,
        "accuracy": 1,
        "log_loss": 0,
        "roc_auc": None,
        "classes": [3, 7],
        "precision": [1, None],
        "recall": [1, None],
        "support": [2, 0],
        "confusion_matrix": [[2, 0], [0, 0]],
    }


def test_an_unknown_class_is_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        Evaluation("ab").update(np.array([-1]), np.log([[0.5, 0.5]]))
