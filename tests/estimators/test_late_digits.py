"""Columns that differ only in digits which a scatter matrix cannot hold are not redundant."""

from contextlib import nullcontext
from fractions import Fraction

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.preprocessing import StandardScaler

import fastclf
from fastclf.rows.labelled import Dataset, as_batch
from tests import datasets, reference
from tests.lineup import CV, EXACT, LDA, MINIBATCH, ORACLES, QDA, assert_right_fit, build

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

random = np.random.default_rng(0)
START, TOOK = 1.7e9 + 3e7 * random.random(3000), random.exponential(3, 3000)
Y = TOOK + random.logistic(size=3000) > 3
TIMES = np.column_stack([START, START + TOOK])
LEVELS = np.eye(3)[random.integers(3, size=3000)]
OTHER = random.standard_normal(3000) + Y
UNPENALISED = {LDA: {}, QDA: {}, EXACT: {"C": np.inf}}


def as_difference(X):
    """The same information in columns that are far from collinear. The subtraction is exact."""
    return np.column_stack([X[:, 0], X[:, 1] - X[:, 0], X[:, 2:]])


def fitted(name, X, y=Y, *weights, **params):
    return build(name, **UNPENALISED[name] | params).fit(X, y, *weights)


@pytest.mark.parametrize("name", UNPENALISED)
@pytest.mark.parametrize("unit", [1e3, 1, 1e-3])
def test_two_timestamps_give_the_fit_on_their_difference(name, unit):
    X = np.column_stack([START, START + unit * TOOK])
    model, apart = fitted(name, X), as_difference(X) - [1.7e9, 0]
    assert model.score(X, Y) > 0.8
    assert_allclose(model.predict_proba(X), fitted(name, apart).predict_proba(apart), rtol=0, atol=1e-4)


FORMS = {
    "frame of whole microseconds": lambda X: pd.DataFrame((X * 1e6).round().astype(np.int64)),
    "sparse": sparse.csr_array,
    "Dask": lambda X: da.from_array(X, (700, 2)),
}


@pytest.mark.parametrize("name", UNPENALISED)
@pytest.mark.parametrize("form", FORMS)
def test_in_any_form_and_with_weights(name, form):
    given, weights = FORMS[form](TIMES), datasets.weights(3000) * (np.arange(3000) % 9 > 0)
    expected = fitted(name, as_difference(TIMES), Y, weights).predict_proba(as_difference(TIMES))
    assert_allclose(fitted(name, given, Y, weights).predict_proba(given), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", [LDA, QDA])
def test_true_redundancies_beside_them_are_still_dropped(name):
    X = np.column_stack([TIMES, OTHER, LEVELS, TIMES[:, 1] - START, np.full(3000, 0.1), 2 * START])
    model, kept = fitted(name, X), as_difference(X[:, :5])
    assert_right_fit(model, kept, Y, given=X, atol=1e-5)
    assert_allclose(model.score_samples(X), ORACLES[name](kept, Y).score_samples(kept), rtol=0, atol=1e-4)


def test_a_difference_on_a_few_rows_is_found():
    is_late = (np.arange(3000) % 300 == 7) & Y
    X = np.column_stack([START, START + 2 * is_late, OTHER])
    assert_right_fit(fitted(LDA, X), as_difference(X), Y, given=X, atol=1e-5)


def test_a_penalty_on_the_covariance_is_in_the_users_units():
    moments = reference.moments(as_difference(TIMES), Y)
    covariances = 0.9 * moments.class_covariances() + 0.1 * np.array([[1, -1], [-1, 2]])
    expected = reference.Gaussians(moments.classes, moments.priors(), moments.means, covariances)
    actual = fitted(QDA, TIMES, reg_param=0.1).predict_proba(TIMES)
    assert_allclose(actual, expected.predict_proba(as_difference(TIMES)), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "cv", [5, KFold(3), ShuffleSplit(2, random_state=0)], ids=lambda cv: type(cv).__name__
)
def test_a_search_scores_them_as_it_does_their_difference(cv):
    search, expected = (build(CV, shrinkages=[0], cv=cv).fit(X, Y) for X in (TIMES, as_difference(TIMES)))
    assert_allclose(search.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], rtol=1e-6)
    assert_allclose(
        search.predict_proba(TIMES), expected.predict_proba(as_difference(TIMES)), rtol=0, atol=1e-6
    )


def test_mini_batch_ascent_finds_them():
    X = np.column_stack([START, START + TOOK / 100])
    assert build(MINIBATCH, C=np.inf).fit(X, Y).score(X, Y) > 0.8


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("cov", ["model", "robust"])
def test_their_standard_errors(fit_intercept, cov):
    summary, expected = (
        fitted(EXACT, X, fit_intercept=fit_intercept).summary(X, Y, cov=cov)
        for X in (TIMES, as_difference(TIMES))
    )
    assert_allclose(summary.coef[::2], expected.coef[::2], rtol=1e-5)
    assert_allclose(summary.std_err[::2], expected.std_err[::2], rtol=1e-5)


def test_a_warm_start_begins_at_their_optimum():
    model = fitted(EXACT, np.column_stack([TIMES, LEVELS]), warm_start=True)
    assert model.n_iter_ > model.fit(np.column_stack([TIMES, LEVELS]), Y).n_iter_ <= 3


@pytest.mark.parametrize("name", [LDA, QDA])
@pytest.mark.parametrize("unit", [1, 1e-2])
@pytest.mark.parametrize("classes", [2, 3])
def test_holes_in_them_are_integrated_out(name, unit, classes):
    X = np.column_stack([START, START + unit * TOOK, OTHER, LEVELS[:, 0], 1 - LEVELS[:, 0]])
    y = np.where(OTHER > 1.5, classes - 1, Y)
    model = fitted(name, X, y, missing="marginalize")
    for holes, kept in [
        ([0], [1, 2, 3]),
        ([1, 3], [0, 2, 4]),
        ([0, 1], [2, 3]),
        ([2, 3, 4], [0, 1]),
        ([2], [0, 1, 3]),
    ]:
        rows, seen = X[:50].copy(), as_difference(X[:, kept]) if kept[:2] == [0, 1] else X[:, kept]
        rows[:, holes] = np.nan
        expected = ORACLES[name](seen, y).predict_joint_log_proba(seen[:50])
        assert_allclose(model.predict_joint_log_proba(rows), expected, rtol=0, atol=1e-4)
        assert_allclose(model.predict_proba(rows), ORACLES[name](seen, y).predict_proba(seen[:50]), atol=1e-4)


def with_far_row(value, dtype=np.float64, row=7):
    random = np.random.default_rng(0)
    y = random.integers(2, size=2000)
    X = random.standard_normal((2000, 3)) + y[:, None] * [1.5, -1.2, 0.5]
    X[row] = value
    return X.astype(dtype), y


def exact_lda(X, y):
    """The second class's probability, in rational arithmetic up to the sigmoid."""
    X = np.array([[Fraction(float(cell)) for cell in row] for row in X])
    means = np.array([X[y == k].sum(axis=0) / int((y == k).sum()) for k in (0, 1)])
    deviations = X - means[y]
    system = np.column_stack([deviations.T @ deviations / len(y), means[1] - means[0]])
    for i in range(len(system)):
        pivot = system[i] / system[i, i]
        system -= np.outer(system[:, i], pivot)
        system[i] = pivot
    return expit(
        ((X - means.sum(axis=0) / 2) @ system[:, -1]).astype(float) + np.log(y.mean() / (1 - y.mean()))
    )


@pytest.mark.parametrize("value", [999999999, [-1e15, 3e14, 7e13]], ids=["nines", "larger"])
@pytest.mark.parametrize("row", [7, -1])
def test_one_far_row_gives_the_lda_of_exact_arithmetic(value, row, dtype):
    X, y = with_far_row(value, dtype, row)
    errors = fitted(LDA, X, y).predict_proba(X)[:, 1] - exact_lda(X, y)
    assert np.abs(np.delete(errors, row)).max() < (1e-4 if dtype is np.float32 else 1e-7)


@pytest.mark.parametrize("name", UNPENALISED)
def test_one_far_row_hides_no_column_and_keeps_no_total(name, dtype):
    X, y = with_far_row(999999999, dtype)
    total = np.column_stack([X, X[:, 0] + X[:, 1]])
    # Beside that row's class, the other has next to no variance along it.
    with pytest.warns(match="class 1 is singular") if name == QDA else nullcontext():
        model, with_total = fitted(name, X, y), fitted(name, total, y)
    assert model.score(X, y) > 0.82
    assert_allclose(with_total.predict_proba(total)[8:], model.predict_proba(X)[8:], atol=1e-4)


@pytest.mark.parametrize("name", UNPENALISED)
def test_a_row_too_far_for_float64_is_refused(name):
    with pytest.raises(ValueError, match=r"column \d, \d has a few cells so far out.*drop or correct"):
        fitted(name, *with_far_row(9.97e36))


@pytest.mark.parametrize("name", [LDA, QDA])
def test_a_float32_total_of_heavy_tailed_amounts_is_redundant(name):
    amounts = np.random.default_rng(0).lognormal(0, 3, (3000, 3)).astype(np.float32)
    X = np.column_stack([OTHER.astype(np.float32), amounts, amounts.sum(axis=1)])
    assert_right_fit(fitted(name, X), X[:, :-1], Y, given=X, atol=1e-4)


@pytest.mark.parametrize(
    ("columns", "n_passes"),
    [([OTHER, TOOK], 1), ([OTHER, np.ones(3000)], 1), ([OTHER, LEVELS, 3 * OTHER], 2), ([TIMES], 4)],
    ids=["plain", "constant", "exactly redundant", "timestamps"],
)
def test_only_doubt_costs_passes(columns, n_passes):
    class Counted(Dataset):
        batch = as_batch(np.column_stack(columns), Y)
        real, mixed = batch.real, batch.mixed

        def total(self, measure):
            passes.append(measure)
            return measure(self.batch)

    passes, data = [], Counted()
    data.columns = data.batch.columns
    build(QDA).fit(data, None)
    assert len(passes) == n_passes


def streamed(name, X, y):
    model = build(name)
    for part in np.array_split(np.arange(len(y)), 3):
        model.partial_fit(X.iloc[part], y[part])
    return model


def from_moments(name, X, y):
    return build(name).fit_moments(fastclf.ClassMoments.from_data(X, y))


@pytest.mark.parametrize("name", [LDA, QDA])
@pytest.mark.parametrize("fit", [streamed, from_moments])
def test_moments_alone_keep_what_they_resolve_and_name_the_columns_in_doubt(name, fit):
    table = pd.DataFrame({"start": START, "other": OTHER, "end": START + TOOK})
    with pytest.warns(
        fastclf.SingularCovarianceWarning, match="Columns 'start', 'end' are redundant or nearly"
    ):
        assert fit(name, table, Y).score(table, Y) > 0.8


@pytest.mark.parametrize("fit", [streamed, from_moments])
def test_moments_alone_do_not_drop_columns_unsaid(fit, dtype):
    X, y = with_far_row(999999999, dtype)
    with pytest.warns(fastclf.SingularCovarianceWarning, match="Columns 0, 1, 2 .* call fit on all rows"):
        fit(LDA, pd.DataFrame(X), y).predict(X)


def scaled(X):
    return StandardScaler().fit_transform(X)


def through_text(X, form):
    return np.array([[float(form % cell) for cell in row] for row in X])


ROUNDINGS = {
    "scaled float32": lambda X: scaled((100 + 15 * X).astype(np.float32)),
    "scaled float64": lambda X: scaled(1000 + 5 * X),
    "float32 as float64": lambda X: X.astype(np.float32).astype(float),
    "float32 through text": lambda X: through_text(X.astype(np.float32), "%s"),
    "12 digits": lambda X: through_text(X, "%.12g"),
    "6 decimals": lambda X: through_text(X, "%.6f"),
    "round(10)": lambda X: X.round(10),
}


@pytest.mark.parametrize("name", UNPENALISED)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_the_rounding_of_a_total_is_not_a_column(name, rounding):
    parts, y = datasets.plain(2000)
    X = ROUNDINGS[rounding](np.column_stack([parts, parts.sum(axis=1)]))
    expected = fitted(name, X[:, :3], y).predict_proba(X[:, :3])
    assert_allclose(fitted(name, X, y).predict_proba(X), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("decimals", [0, 1, 3])
def test_timestamps_that_were_rounded_keep_their_difference(decimals):
    X = TIMES.round(decimals)
    assert_right_fit(fitted(LDA, X), as_difference(X), Y, given=X, atol=1e-5)


@pytest.mark.parametrize("name", [LDA, EXACT])
@pytest.mark.parametrize("degree", [6, 7, 9])
def test_powers_of_a_year_fit_no_worse_than_fewer_of_them(name, degree):
    for seed in range(20):
        random = np.random.default_rng(seed)
        years = random.uniform(1990, 2024, 1000).round(seed % 2 * 20)
        X, y = (
            np.vander(years, 1 + degree, increasing=seed % 4 < 2),
            np.sin(years / 5) + random.logistic(size=1000) > 0,
        )
        cubic = np.vander(years - 2007, 4)
        losses = [log_loss(y, fitted(name, each, y).predict_proba(each)) for each in (X, cubic)]
        assert losses[0] < losses[1] + 2e-3, seed


@pytest.mark.parametrize(("n_coded", "chunk"), [(200, 200), (1600, 2000)])
def test_many_far_rows_hide_no_float32_column_in_any_partitions(n_coded, chunk):
    X, y = with_far_row(999999999, np.float32, slice(n_coded))
    model = fitted(LDA, da.from_array(X, (chunk, 3)), y)
    assert_allclose(model.predict_proba(X[n_coded:])[:, 1], exact_lda(X, y)[n_coded:], rtol=0, atol=1e-4)


def test_rows_of_no_weight_do_not_count_as_usual():
    X = np.vstack([TIMES, 1e30 * np.random.default_rng(0).random((9000, 2))])
    model = fitted(LDA, X, np.tile(Y, 4), np.arange(12_000) < 3000)
    assert_right_fit(model, as_difference(TIMES), Y, given=TIMES, atol=1e-5)
