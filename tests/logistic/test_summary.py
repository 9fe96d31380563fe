"""`summary`: standard errors, tests and deviances, and when it refuses."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from tests import datasets, reference
from tests.lineup import EXACT, build


def summary_of(X, y, weights=None, cov="auto", **params):
    return build(EXACT, C=np.inf, **params).fit(X, y, weights).summary(X, y, weights, cov=cov)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_every_statistic(classes, form, dtype):
    X, y = datasets.correlated(3000, 5, classes)
    X = (X * [1e-3, 1, 1, 10, 1e3] * (np.random.default_rng(0).random(X.shape) < 0.2)).astype(dtype)
    weights = datasets.weights(len(y))
    summary = summary_of(form(X), y, weights, cov="model")

    optimum = reference.logistic_optimum(X, y, weights, C=np.inf)
    lines = np.column_stack(optimum[::-1])
    coef = lines[0] if classes == 2 else lines[1:] - lines[0]
    std_err = reference.standard_errors(*optimum, X, weights).reshape(coef.shape)
    assert_allclose(summary.coef, coef, rtol=1e-6, strict=True)
    assert_allclose(summary.std_err, std_err, rtol=1e-6, strict=True)
    assert_allclose(summary.z, coef / std_err, rtol=1e-6)
    assert_allclose(summary.p_value, stats.chi2.sf((coef / std_err) ** 2, 1), rtol=1e-3)
    assert_allclose(summary.conf_int, np.stack(stats.norm.interval(0.95, coef, std_err), axis=-1), rtol=1e-4)

    counts = np.bincount(y, weights)
    deviance = 2 * reference.logistic_objective(*optimum, X, y, weights, C=np.inf)
    assert summary.deviance == pytest.approx(deviance)
    assert summary.null_deviance == pytest.approx(-2 * counts @ np.log(counts / counts.sum()))
    assert summary.aic == pytest.approx(deviance + 2 * coef.size)


def test_a_two_by_two_table_has_woolfs_standard_error():
    counts = np.array([30, 10, 20, 45])
    summary = summary_of([[0], [0], [1], [1]], [0, 1, 0, 1], counts)
    assert summary.coef[1] == pytest.approx(np.log(30 * 45 / (10 * 20)))
    assert summary.std_err[1] == pytest.approx(np.sqrt((1 / counts).sum()))


def test_with_no_intercept():
    X, y = datasets.plain()
    summary = summary_of(X, y, fit_intercept=False)
    optimum = reference.logistic_optimum(X, y, C=np.inf, fit_intercept=False)
    hessian = reference.loss_hessian(*optimum, X, np.ones(len(y)))[1:, 1:]
    assert_allclose(summary.std_err[1:], np.sqrt(np.diag(np.linalg.inv(hessian))))
    assert summary.aic == pytest.approx(summary.deviance + 2 * 3)


def test_the_table_names_columns_and_classes():
    X, y = datasets.plain(classes=3)
    summary = summary_of(
        pd.DataFrame(X, columns=["age", "dose", "weight"]), np.array(["ill", "mild", "well"])[y]
    )
    text = str(summary)
    assert "'mild' against 'ill'" in text
    assert "'well' against 'ill'" in text
    doses = [
        [float(cell) for cell in line.split()[1:3]] for line in text.splitlines() if line.startswith("dose")
    ]
    assert_allclose(doses, np.column_stack([summary.coef[:, 2], summary.std_err[:, 2]]), rtol=1e-4)


X3, Y3 = datasets.correlated(900, 3, 3)
LEVELS = np.eye(4)[np.random.default_rng(0).choice(4, 900, p=[0.6, 0.2, 0.1, 0.1])]
A, B, C = X3.T
# The columns, and those of them that follow from earlier ones.
REDUNDANT = {
    "a multiple": ([A, B, C, 2 * A], [3]),
    "a sum first": ([A + B, A, B, C], [2]),
    "a sum of unlike sizes": ([1e3 * A + 1e-3 * B, 1e3 * A, 1e-3 * B, C], [2]),
    "one-hot": ([LEVELS, X3], [3]),
    "several": ([np.full(900, 0.1), A, LEVELS, 5 - A, LEVELS[:, 1] + B, B], [0, 5, 6, 8]),
}


@pytest.mark.parametrize("kind", REDUNDANT)
@pytest.mark.parametrize("classes", [2, 3])
def test_only_the_last_of_redundant_columns_lacks_a_coefficient(kind, classes):
    columns, last = REDUNDANT[kind]
    X, y = np.column_stack(columns), Y3 % classes
    model = build(EXACT, C=np.inf).fit(X, y)
    summary, plain = model.summary(X, y), summary_of(np.delete(X, last, axis=1), y)
    assert not model.coef_[:, last].any()
    assert_array_equal(np.flatnonzero(~summary.identified) - 1, last)
    assert (np.isnan(summary.p_value) == ~summary.identified).all()
    assert_allclose(summary.coef[..., summary.identified], plain.coef, rtol=1e-5)
    assert_allclose(summary.std_err[..., summary.identified], plain.std_err, rtol=1e-5)
    assert summary.aic == pytest.approx(plain.aic)
    assert str(summary).count("not identified") == len(last) * (classes - 1)


def test_without_an_intercept_a_one_hot_set_is_not_redundant():
    summary = summary_of(np.column_stack([LEVELS, A, LEVELS[:, 0] + A]), Y3 % 2, fit_intercept=False)
    assert_array_equal(summary.identified, [False, True, True, True, True, True, False])


def test_a_model_that_spreads_a_coefficient_over_a_one_hot_set_gets_the_same_table():
    X, y = np.column_stack([LEVELS, X3]), Y3 % 2
    model = build(EXACT, C=np.inf).fit(X, y)
    expected, state = model.summary(X, y), model._state
    model._state = replace(state, coef=state.coef + (np.arange(7) < 4), fitted_intercept=state.intercept - 1)
    assert_allclose(model.summary(X, y).coef, expected.coef, atol=1e-12)


WHOLE, FRACTIONS = np.random.default_rng(0).integers(0, 4, 900), datasets.weights(900)
FACTORS = {0: 1.0, 1: 5.0, 2: 0.5}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    ("weights", "class_weight", "cov"),
    [
        (None, None, "robust"),
        (WHOLE, None, "robust"),
        (FRACTIONS, None, "auto"),
        (FRACTIONS, FACTORS, "auto"),
    ],
)
def test_the_sandwich_reads_weights_as_sampling_weights(classes, form, weights, class_weight, cov):
    y = Y3 % classes
    summary = summary_of(form(X3), y, weights, cov, class_weight=class_weight)
    weights = reference.weights_of(y, weights) * (np.array([*FACTORS.values()])[y] if class_weight else 1)
    expected = reference.sandwich_errors(
        *reference.logistic_optimum(X3, y, weights, C=np.inf), X3, y, weights
    )
    assert_allclose(summary.std_err, expected.reshape(summary.std_err.shape), rtol=1e-6)
    assert summary.cov == "robust"
    assert str(summary).endswith("robust (sandwich)")


@pytest.mark.parametrize(
    ("class_weight", "used"), [(None, "model"), ("balanced", "robust"), (FACTORS, "robust")]
)
def test_by_default_whole_weights_count_as_rows(class_weight, used):
    summary = summary_of(X3, Y3, WHOLE, class_weight=class_weight)
    repeated = summary_of(X3.repeat(WHOLE, axis=0), Y3.repeat(WHOLE), cov=used, class_weight=class_weight)
    assert summary.cov == used
    assert_allclose(summary.std_err, repeated.std_err, rtol=1e-6)


@pytest.mark.parametrize("by_class_weight", [True, False])
def test_noise_is_significant_one_time_in_twenty_after_balancing(by_class_weight):
    random, p_values = np.random.default_rng(0), []
    for _ in range(100):
        X = random.standard_normal((3000, 5))
        y = X[:, 0] + random.logistic(size=3000) > 3.5
        weights = None if by_class_weight else np.where(y, 0.5 / y.mean(), 0.5 / (1 - y.mean()))
        p_values += [
            *summary_of(X, y, weights, class_weight="balanced" if by_class_weight else None).p_value[2:]
        ]
    assert 0.025 < np.mean(np.array(p_values) < 0.05) < 0.085


def customers(classes):
    X, y = datasets.correlated(400, 2, classes)
    city = np.random.default_rng(1).choice(["Bergen", "Oslo", "Tromso"], len(y))
    return pd.DataFrame({"age": X[:, 0], "city": city, "twice": 2 * X[:, 0]}), y


@pytest.mark.parametrize("classes", [2, 3])
def test_the_frame_tells_references_from_redundant_columns(classes):
    summary = summary_of(*customers(classes))
    frame, names = (
        summary.to_frame(),
        ["(intercept)", "age", "city=Bergen", "city=Oslo", "city=Tromso", "twice"],
    )
    statuses = ["estimated", "estimated", "reference", "estimated", "estimated", "not identified"]
    assert list(summary.names) == names
    assert frame.index.tolist() == (names if classes == 2 else [(k, name) for k in (1, 2) for name in names])
    assert frame["status"].tolist() == statuses * (classes - 1)
    assert_array_equal(summary.reference, np.array(statuses) == "reference")
    assert_array_equal(summary.identified, np.array(statuses) == "estimated")
    for title in "coef", "std_err", "z", "p_value", "odds_ratio":
        assert_array_equal(frame[title], getattr(summary, title).ravel())
    assert_array_equal(frame[["conf_low", "conf_high"]], summary.conf_int.reshape(-1, 2))
    assert_allclose(frame[["odds_ratio_low", "odds_ratio_high"]], np.exp(summary.conf_int.reshape(-1, 2)))
    assert_allclose(summary.odds_ratio, np.exp(summary.coef) * [1, 1, 1, 1, 1, np.nan])
    lines = [" ".join(line.split()) for line in str(summary).splitlines()]
    assert {"city=Bergen reference", "twice not identified"} <= set(lines)


def test_with_no_intercept_the_first_categorical_column_has_no_reference():
    summary = summary_of(*customers(2), fit_intercept=False)
    assert summary.to_frame()["status"].tolist() == ["not fitted", *["estimated"] * 4, "not identified"]


def test_the_frame_says_that_it_needs_pandas(monkeypatch):
    summary = summary_of(X3, Y3)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="to_frame needs pandas"):
        summary.to_frame()


def test_a_fit_that_stopped_early_is_refused():
    with pytest.warns(UserWarning, match="max_iter"), pytest.raises(ValueError, match="raise max_iter"):
        summary_of(X3, Y3, max_iter=1)


def test_an_unknown_cov_is_refused():
    with pytest.raises(ValueError, match=r'cov is .HC0.; pass "auto", "model" or "robust"'):
        summary_of(X3, Y3, cov="HC0")


def test_a_penalised_fit_is_refused():
    X, y = datasets.plain()
    with pytest.raises(ValueError, match=r"penalty biases.*C=numpy.inf"):
        build(EXACT).fit(X, y).summary(X, y)


def test_other_rows_than_the_fits_are_refused():
    X, y = datasets.plain()
    with pytest.raises(ValueError, match="rows and weights that fit was given"):
        build(EXACT, C=np.inf).fit(X, y).summary(X[:100], y[:100])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_separable_classes_get_no_standard_errors():
    X, y = datasets.plain()
    X = np.column_stack([X, y])
    with pytest.raises(ValueError, match=r"separable.*no finite optimum"):
        summary_of(X, y)
