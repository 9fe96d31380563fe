"""The mathematics of LDA, QDA and naive Bayes, through their public members."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import multivariate_normal
from sklearn import discriminant_analysis

import fastclf
from tests import datasets, reference
from tests.lineup import GAUSSIAN, LDA, NAIVE_BAYES, ORACLES, QDA, assert_right_fit, build
from tests.scikit_learn import is_unbiased

X, y = datasets.correlated()
X *= [1, 0.5, 2, 3, 0.2]
WEIGHTS = datasets.weights(len(y))
PRIORS = [0.7, 0.1, 0.2]

SHRINKAGES = [
    {"shrinkage": 0.3},
    {"shrinkage": 1.0},
    {"shrinkage": 0.3, "shrinkage_target": "diagonal"},
    {"shrinkage": "auto"},
]
SETTINGS = [
    *((name, params) for name in GAUSSIAN for params in [{}, {"priors": PRIORS}, {"unbiased": True}]),
    *((name, params) for name in (LDA, QDA) for params in SHRINKAGES),
    (QDA, {"reg_param": 0.2}),
    (QDA, {"pooling": 0.4}),
    (QDA, {"pooling": 0.4, "unbiased": True}),
    (QDA, {"pooling": 0.4, "shrinkage": 0.3, "reg_param": 0.2}),
    (NAIVE_BAYES, {"var_smoothing": 0.1}),
    (NAIVE_BAYES, {"var_smoothing": 0.0}),
]
settings = pytest.mark.parametrize(("name", "params"), SETTINGS, ids=str)
gaussian = pytest.mark.parametrize("name", GAUSSIAN)


@settings
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.filterwarnings("error::UserWarning")
def test_each_setting_gives_its_model(name, params, weights):
    model, oracle = build(name, **params).fit(X, y, weights), ORACLES[name](X, y, weights, **params)
    assert_allclose(model.predict_joint_log_proba(X), oracle.predict_joint_log_proba(X), rtol=1e-9)
    assert_allclose(model.predict_proba(X), oracle.predict_proba(X), rtol=0, atol=1e-9)
    assert_allclose(model.priors_, oracle.priors)
    assert_allclose(model.means_, oracle.means)
    if name == NAIVE_BAYES:
        assert_allclose(model.theta_, oracle.means)
        assert_allclose(model.var_, np.einsum("kii->ki", oracle.covariances))
        assert_allclose(model.class_prior_, oracle.priors)
        assert_allclose(model.class_count_, np.bincount(y, weights))
    else:
        assert_allclose(model.covariance_, oracle.covariances[0 if name == LDA else ...], atol=1e-12)


@settings
def test_an_integer_weight_repeats_its_row(name, params):
    repeats = np.random.default_rng(0).integers(0, 4, len(y))
    model = build(name, **params).fit(X, y, sample_weight=repeats)
    assert_right_fit(model, X.repeat(repeats, axis=0), y.repeat(repeats))


@settings
def test_chunks_give_the_fit_of_all_rows(name, params):
    model = build(name, **params)
    for rows in np.split(np.arange(len(y)), [100, 101, 350]):
        assert model.partial_fit(X[rows], y[rows], sample_weight=WEIGHTS[rows]) is model
    assert_right_fit(model, X, y, WEIGHTS)


@gaussian
def test_partial_fit_continues_a_fit_and_fit_starts_again(name):
    model = build(name).fit(X[:200], y[:200]).partial_fit(X[200:], y[200:])
    assert_right_fit(model, X, y)
    assert_array_equal(model.moments_.counts, np.bincount(y))
    assert_right_fit(model.fit(X[:200], y[:200]), X[:200], y[:200])


@gaussian
def test_a_declared_class_has_no_probability_until_it_has_rows(name):
    model = build(name).partial_fit(X[y != 1], y[y != 1], classes=[0, 1, 2])
    assert_array_equal(model.classes_, [0, 1, 2])
    expected = np.insert(ORACLES[name](X[y != 1], y[y != 1]).predict_proba(X), 1, 0, axis=1)
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)
    assert_right_fit(model.partial_fit(X[y == 1], y[y == 1]), X, y)


@pytest.mark.parametrize(
    ("name", "kind"), [*((name, "full") for name in GAUSSIAN), (LDA, "pooled"), (NAIVE_BAYES, "diagonal")]
)
def test_fit_moments(name, kind):
    a, b = (fastclf.ClassMoments.from_data(X[i::2], y[i::2], covariance=kind) for i in (0, 1))
    model = build(name).fit_moments(a + b)
    assert model.n_features_in_ == X.shape[1]
    assert_right_fit(model, X, y)


@pytest.mark.parametrize(
    ("name", "kind"), [(LDA, "diagonal"), (QDA, "diagonal"), (QDA, "pooled"), (NAIVE_BAYES, "pooled")]
)
def test_fit_moments_refuses_moments_that_hold_too_little(name, kind):
    with pytest.raises(ValueError, match="covariance"):
        build(name).fit_moments(fastclf.ClassMoments.from_data(X, y, covariance=kind))


def test_moments_of_different_widths_do_not_add():
    with pytest.raises(ValueError, match=r"columns|features"):
        fastclf.ClassMoments.from_data(X, y) + fastclf.ClassMoments.from_data(X[:, :1], y)


@gaussian
def test_with_priors_is_the_refit_and_leaves_the_original(name):
    model = build(name).fit(X, y)
    shifted, oracle = model.with_priors(PRIORS), ORACLES[name](X, y, priors=PRIORS)
    assert_allclose(shifted.priors_, PRIORS)
    assert_allclose(shifted.predict_proba(X), oracle.predict_proba(X), atol=1e-9)
    assert_allclose(shifted.score_samples(X), oracle.score_samples(X), rtol=1e-9)
    assert model.priors is None
    assert_right_fit(model, X, y)


@gaussian
def test_a_prior_of_zero_rules_a_class_out(name):
    probabilities = build(name, priors=[0.5, 0.0, 0.5]).fit(X, y).predict_proba(X)
    assert_array_equal(probabilities[:, 1], 0)
    assert_allclose(probabilities.sum(axis=1), 1)


@gaussian
def test_a_tie_goes_to_the_first_class(name):
    model = build(name).fit([[-3.0], [-1.0], [1.0], [3.0]], ["b", "b", "a", "a"])
    assert model.predict([[0.0]]).tolist() == ["a"]
    assert model.predict_top_k([[0.0]], 2)[0].tolist() == [["a", "b"]]


def test_two_class_lda_is_both_bayes_rule_and_a_sigmoid():
    X, y = datasets.correlated(classes=2)
    (n0, n1), (m0, m1) = np.bincount(y), (X[y == k].mean(axis=0) for k in (0, 1))
    S = (n0 * np.cov(X[y == 0].T, ddof=0) + n1 * np.cov(X[y == 1].T, ddof=0)) / len(y)
    f0, f1 = multivariate_normal(m0, S).pdf(X), multivariate_normal(m1, S).pdf(X)
    w = np.linalg.solve(S, m1 - m0)
    b = -m1 @ np.linalg.solve(S, m1) / 2 + m0 @ np.linalg.solve(S, m0) / 2 + np.log(n1 / n0)

    model = build(LDA).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], n1 * f1 / (n0 * f0 + n1 * f1), rtol=1e-9)
    assert_allclose(model.predict_proba(X)[:, 1], expit(X @ w + b), rtol=1e-9)
    assert_allclose(model.coef_, [w], rtol=1e-9, strict=True)
    assert_allclose(model.intercept_, [b], rtol=1e-9, strict=True)


def test_lda_coefficients_give_its_decision_function():
    model = build(LDA).fit(X, y)
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_, atol=1e-9)


def test_priors_change_only_the_intercept():
    default, given = (build(LDA, priors=priors).fit(X, y == 0) for priors in (None, [0.9, 0.1]))
    assert_allclose(given.coef_, default.coef_)
    assert_allclose(given.intercept_ - default.intercept_, np.diff(np.log(given.priors_ / default.priors_)))


@pytest.mark.parametrize(("classes", "n_components"), [(2, None), (4, None), (4, 2), (8, None)])
def test_transform_matches_scikit_learn_up_to_sign(classes, n_components, dtype):
    X, y = datasets.correlated(classes=classes, dtype=dtype)
    peer = discriminant_analysis.LinearDiscriminantAnalysis(n_components=n_components).fit(X.astype(float), y)
    model = build(LDA, n_components=n_components, unbiased=is_unbiased(type(peer)())).fit(X, y)
    actual, expected = model.transform(X), peer.transform(X.astype(float))
    signs = np.sign((actual * expected).sum(axis=0))
    atol = 1e-4 if dtype is np.float32 else 1e-9
    assert actual.dtype == dtype
    assert_allclose(actual * signs, expected, atol=atol)
    assert_allclose(model.scalings_[:, : len(signs)] * signs, peer.scalings_[:, : len(signs)], atol=atol)
    assert_allclose(model.explained_variance_ratio_, peer.explained_variance_ratio_, atol=atol)


def test_full_pooling_is_lda():
    expected = reference.lda(X, y).predict_proba(X)
    assert_allclose(build(QDA, pooling=1.0).fit(X, y).predict_proba(X), expected, atol=1e-9)


def with_a_singular_class():
    flat = X.copy()
    flat[y == 1, 0] = 0.25
    return flat, np.array(["ash", "birch", "cedar"])[y]


def test_a_singular_class_pools_all_classes_and_is_named():
    X, y = with_a_singular_class()
    with pytest.warns(UserWarning, match="birch") as caught:
        model = build(QDA).fit(X, y)
    assert not any("cedar" in str(warning.message) for warning in caught)
    assert model.pooling_ == 0.9
    assert_allclose(model.predict_proba(X), reference.qda(X, y, pooling=0.9).predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("params", [{"reg_param": 0.1}, {"shrinkage": 0.1}, {"pooling": 0.2}], ids=str)
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_users_own_regularisation_needs_no_more_pooling(params):
    X, y = with_a_singular_class()
    model = build(QDA, **params).fit(X, y)
    assert model.pooling_ == params.get("pooling", 0)
    assert_right_fit(model, X, y)


def test_a_direction_that_varies_only_between_classes_is_floored():
    marked = np.column_stack([X, y == 2])
    expected = reference.lda(marked, y).score_samples(marked)
    assert_allclose(build(LDA).fit(marked, y).score_samples(marked), expected, atol=1e-4)


@settings
def test_constant_columns_go_before_any_regularisation(name, params):
    padded = np.insert(X, [0, 3], [0.1, -7e5], axis=1)
    assert_right_fit(build(name, **params).fit(padded, y), X, y, given=padded)


@pytest.mark.parametrize("name", [LDA, QDA])
@pytest.mark.parametrize("params", SHRINKAGES[2:], ids=str)
def test_diagonal_shrinkage_does_not_depend_on_units(name, params):
    rescaled = X * [1e6, 1, 1e-6, 1, -3]
    assert_right_fit(build(name, **params).fit(rescaled, y), X, y, given=rescaled)


@gaussian
def test_unbiased_needs_a_positive_divisor(name):
    with pytest.raises(ValueError, match="unbiased"):
        build(name, unbiased=True).fit(X, y, sample_weight=np.full(len(y), 1e-3))


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        (LDA, "shrinkage", 1.5),
        (LDA, "shrinkage", "ledoit"),
        (LDA, "shrinkage_target", "zero"),
        (LDA, "n_components", 3),
        (QDA, "pooling", -0.1),
        (QDA, "reg_param", 2.0),
        (NAIVE_BAYES, "var_smoothing", -1.0),
        (NAIVE_BAYES, "missing", "ignore"),
    ],
)
def test_a_bad_setting_is_named(name, parameter, value):
    with pytest.raises(ValueError, match=parameter):
        build(name, **{parameter: value}).fit(X, y)


@pytest.mark.parametrize("seed", range(4))
def test_directions_of_equal_spread_aim_at_the_first_classes(seed):
    """Three classes at the corners of a regular triangle, in any units and any row order."""
    random, angles = np.random.default_rng(seed), 2 * np.pi * np.arange(3) / 3
    corners = np.column_stack([np.cos(angles), np.sin(angles)])
    unit_spread = np.sqrt(2) * np.vstack([np.eye(2), -np.eye(2)])
    X, y = (corners[:, None] + unit_spread).reshape(-1, 2), np.repeat(np.arange(3), 4)
    mixing, order = random.normal(size=(2, 2)), random.permutation(12)
    model = build(LDA).fit(X[order] @ mixing, y[order])
    assert_allclose(model.transform(corners @ mixing), corners, atol=1e-9)
