"""With missing="marginalize", LDA and QDA maximise the likelihood of the cells that are observed."""

from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import fastclf
from fastclf.estimators.gaussian import SingularCovarianceWarning
from tests import datasets, reference
from tests.estimators.test_missing import CONTAINERS, marginalizing, with_holes
from tests.lineup import LDA, ORACLES, QDA, build

pytestmark = pytest.mark.filterwarnings("error")
X, y = datasets.correlated(450, 4, 3)
HOLED, WEIGHTS = with_holes(X, 0.2), datasets.weights(len(y))
HOLED[7] = np.nan


@pytest.fixture(params=[LDA, QDA])
def name(request):
    return request.param


def probabilities(name, rows, labels=y, weights=None, given=X, **params):
    return marginalizing(name, **params).fit(rows, labels, weights).predict_proba(given)


def oracle_em(name, rows, labels, weights=None, pooling=0.0, **params):
    """The passes pool toward the covariance of a fully pooled fit, and the model toward its own."""
    em = partial(reference.em, X=rows, y=labels, sample_weight=weights, passes=50)
    if not pooling:
        return em(ORACLES[name], **params)
    latest = []

    def fully_pooled(*filled):
        latest[:] = filled
        return reference.qda(*filled, pooling=1.0, **params)

    em(fully_pooled)
    anchor = reference.lda(*latest).covariances[0]
    # Rows of this mean and covariance, in every class, add the anchor to its covariance.
    spokes = np.sqrt(len(anchor)) * np.linalg.cholesky(anchor).T
    spokes = np.vstack([spokes, -spokes])

    def anchored(*filled):
        latest[:] = cells, classes, shares = filled
        own = reference.moments(*filled)
        return reference.qda(
            np.vstack([cells, *(mean + spokes for mean in own.means)]),
            np.append(classes, own.classes.repeat(len(spokes))),
            np.append((1 - pooling) * shares, (pooling * own.counts / len(spokes)).repeat(len(spokes))),
            pooling=0.0,
            **params,
        )

    em(anchored)
    return reference.qda(*latest, pooling=pooling, **params)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        (LDA, {}),
        (LDA, {"shrinkage": "auto"}),
        (QDA, {}),
        (QDA, {"pooling": 0.5, "shrinkage": 0.2, "reg_param": 0.1}),
    ],
)
def test_it_matches_the_oracle(name, params):
    model = marginalizing(name, **params).fit(HOLED, y, WEIGHTS)
    oracle = oracle_em(name, HOLED, y, WEIGHTS, **params)
    assert_allclose(model.means_, oracle.means, atol=1e-7)
    assert_allclose(np.broadcast_to(model.covariance_, (3, 4, 4)), oracle.covariances, atol=1e-7)
    assert_allclose(model.predict_proba(HOLED), oracle.predict_proba(HOLED), atol=1e-7)


def test_the_likelihood_of_the_observed_cells_is_flat_at_the_fit(name):
    model, random = marginalizing(name).fit(HOLED, y), np.random.default_rng(0)
    mean_step, step = random.normal(size=(3, 4)), random.normal(size=model.covariance_.shape)

    def likelihood(size):
        covariances = np.broadcast_to(model.covariance_ + size * (step + step.mT), (3, 4, 4))
        fit = reference.Gaussians(model.classes_, model.priors_, model.means_ + size * mean_step, covariances)
        return fit.predict_joint_log_proba(HOLED)[np.arange(len(y)), y].sum()

    assert abs(likelihood(1e-6) - likelihood(-1e-6)) / 2e-6 < 1e-4


def test_it_recovers_the_means_where_holes_depend_on_another_column(name):
    rows, labels = datasets.plain(20_000)
    rows[:, 1] = rows[:, 0] + rows[:, 1] / 2
    holed, means = rows.copy(), reference.moments(rows, labels).means
    holed[rows[:, 0] > 1, 1] = np.nan
    assert means[1, 1] - np.nanmean(holed[labels == 1, 1]) > 0.7
    assert_allclose(marginalizing(name).fit(holed, labels).means_, means, atol=0.03)


def test_complete_rows_give_the_plain_fit_to_the_bit(name, dtype):
    rows = X.astype(dtype)
    assert_array_equal(probabilities(name, rows), build(name).fit(rows, y).predict_proba(X))


def test_a_weight_is_copies_of_its_row(name):
    counts = np.arange(len(y)) % 3 * (y != 1)
    copies = HOLED.repeat(counts, axis=0), y.repeat(counts)
    actual = probabilities(name, HOLED, y, counts, unbiased=True)
    assert_allclose(actual, np.insert(probabilities(name, *copies, unbiased=True), 1, 0, axis=1), atol=1e-8)


def test_holes_in_rows_without_weight_change_nothing(name):
    kept = ~np.isnan(HOLED).any(axis=1)
    assert_allclose(probabilities(name, HOLED, y, kept), probabilities(name, X[kept], y[kept]), atol=1e-12)


def test_units_offsets_and_float32(name):
    units, offsets = np.array([1e9, 1e-9, 1, 1]), np.array([0, 0, 1e8, 0])
    moved = probabilities(name, HOLED * units + offsets, given=X * units + offsets)
    assert_allclose(moved, probabilities(name, HOLED), atol=1e-6)
    single = HOLED.astype(np.float32)
    assert_allclose(probabilities(name, single), probabilities(name, single.astype(float)), atol=1e-8)


@pytest.mark.parametrize("kind", list(CONTAINERS))
def test_any_kind_of_null_is_a_hole(name, kind):
    assert_allclose(probabilities(name, CONTAINERS[kind](HOLED)), probabilities(name, HOLED), atol=1e-8)


@pytest.mark.parametrize("is_held", [True, False])
def test_partitions_and_blocks_give_the_same_model(name, is_held, monkeypatch):
    expected, order = probabilities(name, HOLED, y, WEIGHTS), np.lexsort([np.isnan(HOLED).any(axis=1), y])
    if not is_held:
        monkeypatch.setattr("fastclf.gaussian.incomplete.COPY_BYTES", 0)
        monkeypatch.setattr("fastclf.rows.derived.COPY_BYTES", 2000)
    for rows in HOLED[order], da.from_array(HOLED[order], chunks=(70, -1)):
        assert_allclose(probabilities(name, rows, y[order], WEIGHTS[order]), expected, atol=1e-8)


def test_the_model_is_saved_and_can_take_more_rows(name, tmp_path):
    (model := marginalizing(name).fit(HOLED, y)).save(tmp_path / "model.npz")
    loaded = fastclf.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict_proba(HOLED), model.predict_proba(HOLED))
    both = build(name).fit_moments(model.moments_ + build(name).fit(X, y).moments_)
    assert_allclose(loaded.partial_fit(X, y).predict_proba(X), both.predict_proba(X))


def test_constant_empty_and_complete_redundant_columns_change_nothing(name, dtype):
    levels, (extra, _) = np.eye(3)[np.arange(len(y)) % 3], datasets.plain(len(y), 2, seed=1)
    constant = with_holes(np.where(y == 1, np.nan, 0.1), 0.3)
    narrow = np.column_stack([HOLED, levels[:, :2], extra]).astype(dtype)
    spare = levels[:, 2], extra.sum(axis=1), constant, np.full(len(y), np.nan)
    wide = np.column_stack([narrow, *spare]).astype(dtype)
    expected = probabilities(name, narrow, given=narrow)
    assert_allclose(probabilities(name, wide, given=wide), expected, atol=1e-5)


@pytest.mark.parametrize("column", [X[:, 0] + X[:, 1], y], ids=["a total", "the class"])
def test_a_column_with_holes_that_others_determine_is_refused(name, column):
    with pytest.raises(ValueError, match=r"column \d has holes, .* no maximum"):
        marginalizing(name).fit(with_holes(np.column_stack([X, column]), 0.1), y)


@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
def test_a_total_is_refused_however_many_holes_it_has(name, share):
    with pytest.raises(ValueError, match="no maximum"):
        marginalizing(name).fit(np.column_stack([X, with_holes(X[:, 0] + X[:, 1], share)]), y)


def test_late_digits_are_refused(name):
    start, duration = datasets.plain(len(y), 2, seed=1)[0].T
    with pytest.raises(ValueError, match="only in late digits"):
        marginalizing(name).fit(np.column_stack([HOLED, 1e7 * start, 1e7 * start + duration]), y)


def test_shrinkage_fits_fewer_rows_than_columns(name):
    rows, labels = datasets.plain(30, 40)
    with pytest.raises(ValueError, match='shrinkage="auto"'):
        marginalizing(name).fit(holed := with_holes(rows, 0.03), labels)
    assert marginalizing(name, shrinkage="auto").fit(holed, labels).score(rows, labels) == 1


@pytest.mark.parametrize("cause", ["few rows", "constant", "constant with holes"])
def test_a_singular_class_is_pooled(cause):
    rows, labels = np.column_stack([HOLED, datasets.plain(len(y), 1, seed=1)[0]]), y.copy()
    if cause == "few rows":
        labels[labels == 2], labels[:5] = 1, 2
    else:
        rows[y == 2, 4] = with_holes(np.full(np.sum(y == 2), 0.1), 0.2 * (cause != "constant"))
    with pytest.warns(SingularCovarianceWarning, match="class 2 is singular"):
        model = marginalizing(QDA).fit(rows, labels)
    assert model.pooling_ == 0.9
    expected = probabilities(QDA, rows, labels, given=rows, pooling=0.9)
    assert_allclose(model.predict_proba(rows), expected, atol=1e-7)


def test_a_column_that_a_class_never_has_is_refused(name):
    with pytest.raises(ValueError, match="class 1 has no value in column 2"):
        marginalizing(name).fit(np.where(np.outer(y == 1, np.arange(4) == 2), np.nan, X), y)


def test_columns_that_no_row_has_together_warn(name):
    rows = X.copy()
    rows[::2, 0] = rows[1::2, 3] = np.nan
    with pytest.warns(SingularCovarianceWarning, match="both of the columns 0, 3"):
        marginalizing(name, shrinkage=0.2).fit(rows, y)


def test_a_column_of_nearly_all_holes_gets_its_regression_on_the_others():
    rows, labels = datasets.plain(6000, 2)
    rows[30:, 1] = np.nan
    design = np.column_stack([np.eye(2)[labels], rows[:, 0]])
    filled = design @ np.linalg.lstsq(design[:30], rows[:30, 1])[0]
    expected = [filled[labels == k].mean() for k in (0, 1)]
    assert_allclose(marginalizing(LDA).fit(rows, labels).means_[:, 1], expected, atol=1e-7)


def assert_last_column_has_its_regression(name, rows, labels):
    """With holes in one column only, the maximum is its least-squares fit on the rows that have it."""
    model, is_seen = marginalizing(name).fit(rows, labels), ~np.isnan(rows[:, -1])
    groups = [labels >= 0] if name == LDA else [labels == 0, labels == 1]
    centred, filled = rows - np.nanmean(rows, axis=0), np.empty(len(rows))
    scales = np.nanstd(rows, axis=0)
    design = np.column_stack([np.eye(2)[labels], (centred / scales)[:, :-1]])
    for members, covariance in zip(groups, model.covariance_.reshape(len(groups), 3, 3), strict=True):
        seen = members & is_seen
        slopes = np.linalg.lstsq(design[seen], centred[seen, -1])[0]
        filled[members] = design[members] @ slopes
        variance = np.mean((centred[seen, -1] - filled[seen]) ** 2)
        assert_allclose(np.linalg.cholesky(covariance)[-1, -1] ** 2, variance, rtol=1e-5)
        fitted_slopes = np.linalg.solve(covariance[:2, :2], covariance[:2, 2]) * scales[:2]
        assert_allclose(fitted_slopes, slopes[2:], rtol=0, atol=1e-5 * np.sqrt(variance))
    means = np.nanmean(rows[:, -1]) + np.array([filled[labels == k].mean() for k in (0, 1)])
    assert_allclose(model.means_[:, -1], means, rtol=0, atol=1e-5 * np.sqrt(variance))


@pytest.mark.parametrize("share", [0.05, 0.2, 0.8])
@pytest.mark.parametrize("gap", [1e-2, 1e-3, 1e-4])
def test_a_column_that_others_nearly_determine_gets_its_regression(name, gap, share):
    for random in map(np.random.default_rng, range(5)):
        labels, (first, other, noise) = random.integers(0, 2, 2000), random.normal(size=(3, 2000))
        close = np.where(random.random(2000) < share, np.nan, first + gap * (noise + labels))
        assert_last_column_has_its_regression(name, np.column_stack([first, other, close]), labels)


def timestamps(seconds_apart):
    random = np.random.default_rng(0)
    labels, start = random.integers(0, 2, 2000), 1.7e9 + random.uniform(0, 3e7, 2000).round()
    end = start + random.exponential(seconds_apart * (1 + labels)).round()
    return np.column_stack([start, random.normal(size=2000), with_holes(end, 0.2)]), labels


@pytest.mark.parametrize("seconds_apart", [36_000, 600])
def test_an_end_time_with_holes_gets_its_regression_on_the_start(name, seconds_apart):
    assert_last_column_has_its_regression(name, *timestamps(seconds_apart))


def test_times_too_close_to_resolve_are_refused_with_the_remedy(name):
    with pytest.raises(ValueError, match=r"late digits, .* replace it by its difference"):
        marginalizing(name).fit(*timestamps(10))


def test_a_jump_to_a_singular_covariance_is_not_taken(name, monkeypatch):
    expected = probabilities(name, HOLED)
    monkeypatch.setattr(
        "fastclf.gaussian.em.extrapolated",
        lambda _, path: (replace(path[-1].moments, scatter=-path[-1].moments.scatter), 2.0),
    )
    assert_allclose(probabilities(name, HOLED), expected, atol=1e-7)


def with_text(levels):
    """A table with a text column, and its array, in which the first level comes last."""
    table = pd.DataFrame(HOLED[:, :3], columns=list("abc")).assign(text=np.array(list("pqrs"))[levels])
    return table, np.column_stack([HOLED[:, :3], np.roll(np.eye(levels.max() + 1)[levels], -1, axis=1)])


LEVELS = np.random.default_rng(0).integers(0, 3, len(y))
IS_FIRST_A_HOLE = np.isnan(HOLED[:, 0])


@pytest.mark.parametrize(
    ("name", "params", "levels"),
    [
        (LDA, {}, LEVELS),
        (QDA, {}, LEVELS),
        (LDA, {}, np.where((y == 1) & (LEVELS == 2), 0, LEVELS)),
        (QDA, {"pooling": 0.9}, np.where((y == 1) & (LEVELS == 2), 0, LEVELS)),
        (LDA, {}, np.where(IS_FIRST_A_HOLE, 3, LEVELS)),
        (QDA, {}, np.where(IS_FIRST_A_HOLE, 3, LEVELS)),
    ],
)
def test_a_text_column_is_its_levels(name, params, levels):
    table, array = with_text(levels)
    actual = probabilities(name, table, given=table, **params)
    assert_allclose(actual, probabilities(name, array, given=array, **params), atol=1e-8)
    independent = array[:, :-1]
    assert_allclose(actual, oracle_em(name, independent, y, **params).predict_proba(independent), atol=1e-6)


@pytest.mark.parametrize("pooling", [0.1, 0.5, 0.9])
def test_pooling_settles_though_a_level_never_has_some_column(pooling):
    table, array = with_text(np.where(IS_FIRST_A_HOLE & (LEVELS == 0), 3, LEVELS))
    model = marginalizing(QDA, pooling=pooling).fit(table, y)
    assert_allclose(model.predict_proba(table), probabilities(QDA, array, given=array, pooling=pooling), 1e-6)
    assert_allclose(model.means_[:, 0], reference.moments(X, y).means[:, 0], atol=X[:, 0].std() / 5)


def test_running_out_of_passes_warns(name, monkeypatch):
    monkeypatch.setattr("fastclf.gaussian.em.MOST_PASSES", 3)
    with pytest.warns(ConvergenceWarning, match="mostly holes"):
        marginalizing(name).fit(HOLED, y)


def test_errors_name_the_cell(name):
    with pytest.raises(ValueError, match=r'row 0, column 1 is NaN.*missing="marginalize"'):
        build(name).fit(np.vstack([[0, np.nan, 0, 0], X[1:]]), y)
    with pytest.raises(ValueError, match="row 449, column 2 is infinite"):
        marginalizing(name).fit(np.vstack([HOLED[:-1], [0, 0, np.inf, 0]]), y)
