"""Moments and scores agree with the oracle on both sides of every vector, tile and block boundary."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastclf
from tests import datasets, reference
from tests.lineup import GAUSSIAN, ORACLES, assert_right_fit, build


def around(*boundaries):
    return [boundary + step for boundary in boundaries for step in (-1, 0, 1)]


ROWS = [*range(1, 10), *around(16, 32, 64, 128, 256)]
COLUMNS = [*range(1, 10), *around(16, 24, 32, 64)]
CLASSES = [*range(2, 15), 33, 100]

# (rows, columns, classes). The large shapes bring in threads and float32 arithmetic.
SWEEPS = {
    "rows": [(rows, columns, classes) for rows in ROWS for columns, classes in [(3, 2), (17, 5)]],
    "columns": [(131, columns, classes) for columns in COLUMNS for classes in (2, 3)],
    "classes": [(259, 5, classes) for classes in CLASSES],
    "large": [(40_001, 1, 2), (65_537, 7, 2), (32_768, 16, 13), (30_011, 33, 3), (20_479, 65, 2)],
}
TOLERANCE = {np.float32: 1e-4, np.float64: 1e-9}

sweeps = pytest.mark.parametrize("sweep", list(SWEEPS))
kinds = pytest.mark.parametrize("kind", ["full", "pooled", "diagonal"])
gaussian = pytest.mark.parametrize("name", GAUSSIAN)


def assert_moments(actual, expected, kind, dtype, shape):
    def close(actual, expected):
        atol = 1e-5 if dtype is np.float32 else 1e-12
        assert actual.dtype == np.float64
        assert_allclose(actual, expected, rtol=atol, atol=atol, err_msg=str(shape), strict=True)

    assert_array_equal(actual.classes, expected.classes)
    close(actual.counts, expected.counts)
    close(actual.means, expected.means)
    if kind == "diagonal":
        close(actual.class_covariances(), np.einsum("kii->ki", expected.class_covariances()))
    else:
        close(actual.pooled_covariance(), expected.pooled_covariance())
    if kind == "full":
        close(actual.class_covariances(), expected.class_covariances())


@sweeps
@kinds
@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
def test_moments(sweep, kind, weighted, dtype, layout):
    for seed, shape in enumerate(SWEEPS[sweep]):
        X, y = datasets.correlated(*shape, seed, dtype)
        weights = datasets.weights(len(y), seed) if weighted else None
        actual = fastclf.ClassMoments.from_data(layout(X), y, sample_weight=weights, covariance=kind)
        assert_moments(actual, reference.moments(X, y, weights), kind, dtype, shape)


@kinds
def test_moments_of_many_rows_at_every_width(kind):
    for columns in COLUMNS:
        X, y = datasets.correlated(20_003, columns, 3, columns, np.float32)
        actual = fastclf.ClassMoments.from_data(X, y, covariance=kind)
        assert_moments(actual, reference.moments(X, y), kind, np.float32, X.shape)


@pytest.mark.parametrize("classes", [3, 20])
def test_moments_of_classes_that_are_shared_among_tasks(classes):
    X, y = datasets.correlated(3001, 131, classes)
    weights = datasets.weights(len(y))
    actual = fastclf.ClassMoments.from_data(X, y, sample_weight=weights)
    assert_moments(actual, reference.moments(X, y, weights), "full", np.float64, X.shape)


@kinds
@pytest.mark.parametrize("by_label", [False, True], ids=["shuffled", "sorted"])
@pytest.mark.parametrize("cut", [1, 2, 129, 599])
def test_moments_of_parts_add_up_to_the_whole(kind, by_label, cut, dtype):
    X, y = datasets.correlated(600, 9, 4, cut, dtype)
    weights = datasets.weights(len(y))
    order = np.argsort(-y) if by_label else np.arange(len(y))
    parts = np.split(order, [cut])
    a, b = (fastclf.ClassMoments.from_data(X[i], y[i], weights[i], covariance=kind) for i in parts)
    for total in (a + b, b + a):
        assert_moments(total, reference.moments(X, y, weights), kind, dtype, X.shape)
    for operand, i in zip((a, b), parts, strict=True):
        assert_moments(operand, reference.moments(X[i], y[i], weights[i]), kind, dtype, X.shape)


def assert_scores(model, oracle, X, shape):
    tolerance = TOLERANCE[X.dtype.type]
    joint = oracle.predict_joint_log_proba(X)
    log_density = np.logaddexp.reduce(joint, axis=1)
    log_proba = joint - log_density[:, None]
    proba = np.exp(log_proba)

    def close(actual, expected, rtol=tolerance):
        assert (actual.dtype, actual.shape) == (X.dtype, expected.shape)
        assert_allclose(actual, expected, rtol=rtol, atol=tolerance, err_msg=str(shape))

    close(model.predict_proba(X), proba, rtol=0)
    close(model.predict_log_proba(X), log_proba)
    close(model.predict_joint_log_proba(X), joint)
    close(model.score_samples(X), log_density)

    out = np.full(proba.shape, np.nan, dtype=X.dtype)
    assert model.predict_proba(X, out=out) is out
    close(out, proba, rtol=0)

    # With more than two classes, decision scores are fixed only up to a constant in each row.
    scores, log_odds = model.decision_function(X), joint[:, 1:] - joint[:, :1]
    if len(oracle.classes) == 2:
        close(scores, log_odds[:, 0])
    else:
        close(scores[:, 1:] - scores[:, :1], log_odds)

    # A label is judged by its probability, since rounding may reorder a near tie.
    ranked, rows = -np.sort(-proba, axis=1), np.arange(len(X))
    assert_allclose(proba[rows, model.predict(X)], ranked[:, 0], rtol=0, atol=2 * tolerance)
    for k in {1, min(5, proba.shape[1] - 1), proba.shape[1]}:
        labels, top = model.predict_top_k(X, k)
        close(top, ranked[:, :k], rtol=0)
        assert_allclose(proba[rows[:, None], labels], ranked[:, :k], rtol=0, atol=2 * tolerance)
        assert np.diff(np.sort(labels, axis=1), axis=1).all()


@sweeps
@gaussian
def test_scores(sweep, name, dtype, layout):
    for seed, shape in enumerate(SWEEPS[sweep]):
        rows, columns, classes = shape
        X, y = datasets.correlated(max(rows, 8 * classes * (columns + 4)), columns, classes, seed, dtype)
        model = build(name).fit(layout(X), y)
        assert_scores(model, ORACLES[name](X, y), layout(X[:rows]), shape)


@gaussian
def test_a_rows_score_does_not_depend_on_its_neighbours(name, dtype):
    X, y = datasets.correlated(dtype=dtype)
    model = build(name).fit(X, y)
    mixed = X[:67].copy()
    mixed[::2] *= 1e6
    expected = ORACLES[name](X, y).predict_proba(mixed[1::2])
    assert_allclose(model.predict_proba(mixed)[1::2], expected, rtol=0, atol=TOLERANCE[dtype])


@gaussian
@pytest.mark.parametrize("rows", [600, 40_000])
@pytest.mark.parametrize("smallest_spread", [0.3, 0.1, 1e-2, 1e-3, 1e-4])
def test_ill_conditioned_float32(name, rows, smallest_spread):
    X, y = datasets.correlated(rows, 12)
    rotation, _ = np.linalg.qr(np.random.default_rng(1).standard_normal((12, 12)))
    X = (X * np.geomspace(1, smallest_spread, 12) @ rotation * np.geomspace(1e-3, 1e3, 12)).astype(np.float32)
    assert_right_fit(build(name).fit(X, y), X, y, atol=1e-4)


@gaussian
def test_float32_conditioning_that_a_sample_of_rows_would_miss(name):
    X, y = datasets.plain(60_000, 4, 2)
    rare = np.arange(30_001, 30_101)
    y[rare] = 2
    X[rare, 3] = X[rare, 0] + 1e-3 * X[rare, 3]
    X = X.astype(np.float32)
    assert_right_fit(build(name).fit(X, y), X, y, atol=1e-4)


@pytest.mark.parametrize("repeats", [1, 2000], ids=["row by row", "in tiles"])
def test_a_float32_probability_is_1_only_where_its_logarithm_is_next_to_nothing(repeats):
    model = build("LogisticRegression", fit_intercept=False).fit([[-1.0], [1.0]], [0, 1])
    X = np.tile([[18.0], [30.0], [40.0]] / model.coef_, (repeats, 1)).astype(np.float32)
    assert (model.predict_proba(X)[:3, 1] == 1).tolist() == [False, False, True]
