"""Ordinary rows that break naive arithmetic: too few, in order, weightless, far out or very many."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_expit

from tests import datasets, reference
from tests.lineup import (
    GAUSSIAN,
    GENERATIVE,
    LDA,
    LOGISTIC,
    MINIBATCH,
    QDA,
    assert_distributions,
    assert_right_fit,
    build,
    gaussian_oracle,
)

X, y = datasets.plain()


def with_a_class_of_one_row():
    return X, np.array(["lonely", *np.array(["a", "b"])[y[1:]]])


@pytest.mark.parametrize("data", [with_a_class_of_one_row(), datasets.plain(20, 50)], ids=["one row", "wide"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_too_few_rows_still_give_probabilities(name, data, dtype):
    X, y = data
    model = build(name).fit(X.astype(dtype), y)
    assert_array_equal(model.classes_, np.unique(y))
    unseen = np.random.default_rng(1).standard_normal(X.shape)
    assert_distributions(model.predict_proba(np.vstack([X, unseen]).astype(dtype)))


def test_qda_names_a_class_of_one_row():
    with pytest.warns(UserWarning, match="lonely"):
        model = build(QDA).fit(*with_a_class_of_one_row())
    assert_right_fit(model, *with_a_class_of_one_row())


@pytest.mark.parametrize("name", [LDA, QDA])
def test_fewer_rows_than_columns_suggests_shrinkage(name):
    with pytest.warns(UserWarning) as caught:
        build(name).fit(*datasets.plain(20, 50))
    assert any('shrinkage="auto"' in str(warning.message) for warning in caught)


@pytest.mark.parametrize("rows", [300, 40_000])
@pytest.mark.parametrize("kind", ["sorted by label", "drifting", "outlier first"])
def test_the_order_of_rows_does_not_matter(name, rows, kind, dtype):
    X, y = datasets.plain(rows, classes=3)
    if kind == "sorted by label":
        X, y = X[np.argsort(y)], np.sort(y)
    elif kind == "drifting":
        X[:, 0] += np.linspace(0, 1e4, rows)
    else:
        X[0, 0] = 1e5
    X = X.astype(dtype)
    assert_right_fit(build(name).fit(X, y), X, y, atol=1e-4 if dtype is np.float32 else 1e-9)


@pytest.mark.parametrize("name", GAUSSIAN)
@pytest.mark.parametrize("chunks", [90, 3], ids=["row by row", "class by class"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_partial_fit_meets_classes_in_any_chunk(name, chunks):
    X, y = datasets.plain(90, classes=3)
    model = build(name)
    for rows in np.split(np.argsort(-y), chunks):
        model.partial_fit(X[rows], y[rows])
    assert_right_fit(model, X, y)


def test_minibatch_partial_fit_row_by_row_learns():
    model = build(MINIBATCH)
    for row in range(len(y)):
        model.partial_fit(X[row : row + 1], y[row : row + 1], classes=[0, 1])
    best = reference.logistic_log_proba(*reference.logistic_optimum(X, y), X).argmax(axis=1)
    assert np.mean(model.predict(X) == best) > 0.9


@pytest.mark.parametrize("position", [0, 150, 300])
def test_an_outlier_of_weight_zero_is_removed(name, position, dtype):
    clean = X.astype(dtype)
    model = build(name).fit(
        np.insert(clean, position, 1e30, axis=0),
        np.insert(y, position, 1),
        sample_weight=np.insert(np.ones(len(y)), position, 0),
    )
    assert_right_fit(model, clean, y, atol=1e-4 if dtype is np.float32 else 1e-9)


@pytest.mark.parametrize("name", GENERATIVE)
@pytest.mark.parametrize("scale", [1e-11, 1e11])
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_scale_of_the_weights_does_not_matter(name, scale):
    assert_right_fit(build(name).fit(X, y, sample_weight=np.full(len(y), scale)), X, y)


@pytest.mark.parametrize("name", LOGISTIC)
def test_tiny_weights_trade_against_the_penalty(name):
    weights = np.full(len(y), 1e-11)
    assert_right_fit(build(name, C=1e11).fit(X, y, sample_weight=weights), X, y, weights)


def test_extreme_scores_are_exact(name, dtype):
    model = build(name).fit(X, y)
    steps = np.geomspace(5, 2000, 40)
    far = np.concatenate([np.outer(steps, sign * np.eye(3)[j] + 0.1) for j in range(3) for sign in (1, -1)])
    far = far.astype(dtype)
    if name in LOGISTIC:
        log_odds = far @ model.coef_[0] + model.intercept_
    else:
        log_odds = np.diff(gaussian_oracle(model, X, y).predict_joint_log_proba(far))[:, 0]
    assert np.abs(log_odds).max() > 900
    expected = log_expit(np.column_stack([-log_odds, log_odds]))
    tolerance = 1e-3 if dtype is np.float32 else 1e-8
    probabilities = model.predict_proba(far)
    assert_allclose(model.predict_log_proba(far), expected, rtol=tolerance, atol=tolerance)
    assert_allclose(probabilities, np.exp(expected), rtol=100 * tolerance, atol=1e-30)
    assert_array_equal(model.predict(far), probabilities.argmax(axis=1))


def test_predict_tells_classes_apart_when_every_density_underflows(name):
    X, y = datasets.plain(classes=3)
    model, far = build(name).fit(X, y), 1000 * X
    log_probabilities = model.predict_log_proba(far)
    assert np.isfinite(log_probabilities).all()
    assert log_probabilities.min() < -900
    assert_array_equal(model.predict(far), log_probabilities.argmax(axis=1))
    assert_array_equal(model.predict(far), model.predict_proba(far).argmax(axis=1))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("power", [0.6, 1.0])
@pytest.mark.parametrize("signs", [(1, 1, 1), (1, -1, 1)])
def test_a_row_that_overflows_is_scored_or_named(name, classes, power, signs, dtype):
    X, y = datasets.plain(classes=classes)
    model, far = build(name).fit(X, y), X.astype(dtype)
    far[41] = np.multiply(signs, float(np.finfo(dtype).max) ** power)
    try:
        probabilities = model.predict_proba(far)
    except ValueError as error:
        assert "row 41" in str(error)
    else:
        assert_distributions(probabilities)


def test_an_empty_chunk_scores_to_an_empty_result(name, dtype):
    X, y = datasets.plain(classes=4)
    model, empty = build(name).fit(X, y), np.empty((0, 3), dtype)
    for method in (model.predict_proba, model.predict_log_proba, model.decision_function):
        assert_array_equal(method(empty), np.empty((0, 4), dtype), strict=True)
    assert_array_equal(model.predict(empty), y[:0], strict=True)
    assert [part.shape for part in model.predict_top_k(empty, 2)] == [(0, 2), (0, 2)]
    with pytest.raises(ValueError, match=r"no rows|0 (rows|sample)|empty"):
        model.fit(empty, y[:0])


@pytest.mark.slow
def test_more_rows_in_a_class_than_float32_can_count(name):
    X, y = datasets.plain(302)
    X, repeats = X.astype(np.float32), 111_113  # 151 times this is odd and above 2^24
    model = build(name).fit(np.tile(X, (repeats, 1)), np.tile(y.astype(np.int8), repeats))
    assert_right_fit(model, X, y, np.full(len(y), repeats), atol=1e-4)
    if name in GAUSSIAN:
        assert_array_equal(model.moments_.counts, [151 * repeats] * 2)


@pytest.mark.slow
def test_more_cells_than_int32_can_index(name):
    tail, tail_labels = datasets.correlated(4096, 64, 2, dtype=np.float32)
    blank = 2**25
    # Pages of zeros that are only read take no memory. All that varies lies past cell 2^31.
    X, y = np.zeros((blank + len(tail), 64), np.float32), np.zeros(blank + len(tail), np.int8)
    X[blank:], y[blank:], y[:blank:2] = tail, tail_labels, 1
    model = build(name).fit(X, y)
    weights = np.r_[blank / 2, blank / 2, np.ones(len(tail))]
    assert_right_fit(model, X[blank - 2 :], y[blank - 2 :], weights, atol=1e-4)
    assert_allclose(model.predict_proba(X)[blank:], model.predict_proba(tail), atol=1e-6)
