import json
import pickle

import numpy as np
import pytest
from scipy.special import expit, log_softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve

from fastclf.cli.metrics import Evaluation
from fastclf.cli.reports import describe_evaluation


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


@pytest.mark.parametrize("classes", [2, 3, 20])
def test_the_brier_score_is_scikit_learns(classes):
    evaluation, truth, log_proba = evaluated(classes)
    # Before 1.7 it takes one class at a time.
    each = [metrics.brier_score_loss(truth == k, np.exp(log_proba[:, k])) for k in range(classes)]
    assert evaluation.brier_score == pytest.approx(each[1] if classes == 2 else sum(each))
    assert ("deciles" in evaluation.as_dict()) == (classes == 2)


def ranked(truth, log_odds):
    evaluation, log_proba = Evaluation(["no", "yes"]), log_softmax(np.outer(log_odds, [0, 1]), axis=1)
    for part in np.array_split(np.arange(len(truth)), 3):
        evaluation.update(truth[part], log_proba[part])
    return evaluation


def deciles_by_sorting(truth, log_odds):
    """Every row has the mean outcome of those that it ties with."""
    ties = np.unique(log_odds, return_inverse=True)[1]
    order = np.argsort(-log_odds)
    hits, proba = (np.bincount(ties, truth) / np.bincount(ties))[ties][order], expit(log_odds)[order]
    decile, lines = 1 + 10 * np.arange(len(truth)) // len(truth), []
    for number in np.unique(decile):
        own, so_far = decile == number, decile <= number
        shares = hits[own].sum() / truth.sum(), hits[so_far].sum() / truth.sum()
        rate = hits[own].mean()
        lines.append([number, own.sum(), proba[own].mean(), rate, *shares, rate / truth.mean()])
    return lines


@pytest.mark.parametrize("rows", [1, 3, 9, 10, 1003, 70_003])
@pytest.mark.parametrize("n_scores", [1, 4, 500])
@pytest.mark.parametrize("scale", [1, 30])
def test_deciles_share_ties_and_take_any_number_of_rows(rows, n_scores, scale):
    random = np.random.default_rng(0)
    log_odds = random.choice(scale * np.linspace(-3, 2, n_scores), rows)
    truth = np.append(1, random.random(rows - 1) < expit(log_odds[1:]))
    np.testing.assert_allclose(ranked(truth, log_odds).deciles(), deciles_by_sorting(truth, log_odds))


def test_deciles_of_many_distinct_scores_are_close_and_keep_no_rows():
    random = np.random.default_rng(0)
    log_odds = random.normal(-2, 1, 300_000)
    truth = (random.random(len(log_odds)) < expit(log_odds)).astype(int)
    evaluation = ranked(truth, log_odds)
    np.testing.assert_allclose(evaluation.deciles(), deciles_by_sorting(truth, log_odds), rtol=2e-3)
    size = len(pickle.dumps(evaluation))
    evaluation.update(truth, np.log(np.full((len(truth), 2), 0.5)))
    assert len(pickle.dumps(evaluation)) == size


def test_the_text_has_the_brier_score_and_the_deciles():
    text = describe_evaluation(ranked(np.array([1, 0, 1, 0]), np.log([4, 1, 1, 1 / 4])))
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert "Brier score 0.1450" in lines
    assert lines[-6:] == [
        "By probability of yes, from the highest",
        "decile rows mean probability observed rate captured cumulative lift",
        "1 1 0.8000 1.0000 0.5000 0.5000 2.0000",
        "3 1 0.5000 0.5000 0.2500 0.7500 1.0000",
        "6 1 0.5000 0.5000 0.2500 1.0000 1.0000",
        "8 1 0.2000 0.0000 0.0000 1.0000 0.0000",
    ]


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
        "brier_score": 0,
        "roc_auc": None,
        "classes": [3, 7],
        "precision": [1, None],
        "recall": [1, None],
        "support": [2, 0],
        "confusion_matrix": [[2, 0], [0, 0]],
        "deciles": [
            {"decile": decile, "rows": 1, "mean_probability": 0, "observed_rate": 0}
            | dict.fromkeys(["captured", "cumulative_captured", "lift"])
            for decile in (1, 6)
        ],
    }


def test_an_unknown_class_is_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        Evaluation("ab").update(np.array([-1]), np.log([[0.5, 0.5]]))
