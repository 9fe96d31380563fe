"""`explain`, against contributions that NumPy works out from the definition."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import discriminant_analysis, linear_model, naive_bayes

import fastclf
from fastclf import GaussianNB, LinearDiscriminantAnalysis, LogisticRegression, MiniBatchLogisticRegression
from fastclf.rows import ranking

KINDS = [LogisticRegression, MiniBatchLogisticRegression, LinearDiscriminantAnalysis, GaussianNB]


def drawn(n_rows, n_columns, n_classes):
    random = np.random.default_rng(n_columns)
    y = np.arange(n_rows) % n_classes
    X = random.normal(size=(n_rows, n_columns)) * random.uniform(0.5, 2, (n_classes, n_columns))[y]
    return X + random.normal(0, 0.3, (n_classes, n_columns))[y] + 3, y, random.uniform(0, 2, n_rows)


def table_of(n_classes, has_holes):
    X, y, weights = drawn(400, 4, n_classes)
    table = pd.DataFrame(
        {"a": X[:, 0], "city": np.array(list("pqrs"))[X[:, 1].round().astype(int) % 4], "b": X[:, 2]}
    )
    table["shop"] = np.where(X[:, 3] > 3, "big", None)
    table.loc[(X[:, 1] > 4) & has_holes, "b"] = np.nan
    return table, y, weights


def numeric_terms(model, X):
    """(rows, classes, columns): what each cell adds to each class's score."""
    X = np.asarray(X, float)[:, None]
    if isinstance(model, GaussianNB):
        return stats.norm.logpdf(X, model.theta_, np.sqrt(model.var_))
    return X * per_class(model.coef_)


def per_class(coef):
    return np.vstack([0 * coef, coef]) if len(coef) == 1 else coef


def linear_terms(model, table, training, weights):
    """An unseen level has no coefficient, or with no penalty the column's mean effect."""
    coef, terms = dict(zip(model.coef_names_, per_class(model.coef_).T, strict=True)), []
    zero = np.zeros(len(model.classes_))
    for name, cells in table.items():
        mark = coef.get(f"{name} is missing", zero)
        if name in ("a", "b"):
            is_seen = training[name].notna()
            fill = np.average(training[name][is_seen], weights=weights[is_seen])
            terms.append(np.outer(cells.fillna(fill), coef[name]) + np.outer(cells.isna(), mark))
            continue
        seen = [mark if pd.isna(cell) else coef[f"{name}={cell}"] for cell in training[name]]
        unseen = np.average(seen, 0, weights) if np.isinf(getattr(model, "C", 1)) else zero
        terms.append([mark if pd.isna(cell) else coef.get(f"{name}={cell}", unseen) for cell in cells])
    return np.stack(terms, axis=2)


def bayes_terms(table, training, y, weights):
    terms = np.zeros((len(table), y.max() + 1, table.shape[1]))
    for k, j in np.ndindex(terms.shape[1:]):
        cells, seen, own = table.iloc[:, j], training.iloc[:, j], weights * (y == k)
        if cells.name in ("a", "b"):
            seen, own = seen.dropna(), own[seen.notna()]
            mean = np.average(seen, weights=own)
            deviation = np.sqrt(np.average((seen - mean) ** 2, weights=own))
            terms[:, k, j] = np.nan_to_num(stats.norm.logpdf(cells, mean, deviation))
        else:
            counts = pd.Series(own).groupby(seen.fillna("null")).sum() + 1
            terms[:, k, j] = cells.fillna("null").map(np.log(counts / counts.sum())).fillna(0)
    return terms


def contributions(terms, training_terms, weights, towards):
    terms = terms - np.average(training_terms, 0, weights)
    own = terms[np.arange(len(terms)), towards]
    return own - (terms.sum(axis=1) - own) / (terms.shape[1] - 1)


def default_class(model, X):
    return 1 if len(model.classes_) == 2 else model.predict(X)


def assert_leads(explained, expected, names=None, tolerance=1e-8):
    columns, values = explained
    positions = (
        columns if names is None else pd.Index(names).get_indexer(columns.ravel()).reshape(columns.shape)
    )
    assert (np.diff(np.sort(positions)) > 0).all()
    assert (np.diff(values) <= 0).all()
    assert_allclose(values, np.take_along_axis(expected, positions, 1), rtol=tolerance, atol=tolerance)
    assert_allclose(values, -np.sort(-expected)[:, : values.shape[1]], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_columns", "n_classes"), [(1, 2), (5, 3), (33, 2), (70, 6)])
def test_numbers_in_any_form(kind, n_columns, n_classes):
    X, y, weights = drawn(701, n_columns, n_classes)
    X = (X * (np.abs(X - 3) < 1.5)).astype(np.float32).astype(float)
    model = kind().fit(X, y, weights)
    terms = numeric_terms(model, X)
    expected = contributions(terms, terms, weights, default_class(model, X))
    for form in np.asarray, np.asfortranarray, np.float32, sparse.csr_array:
        for k in None, min(3, n_columns):
            explained = model.explain(form(X), k)
            assert explained[1].shape == (len(X), k or n_columns)
            assert explained[1].dtype == form(X).dtype
            assert_leads(explained, expected, tolerance=1e-4 if form is np.float32 else 1e-8)
        assert_leads(model.explain(form(X[:1])), expected[:1], tolerance=1e-4)
        assert_leads(model.explain(form(X), 1, 0), contributions(terms, terms, weights, 0), tolerance=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(missing="indicator"),
        LogisticRegression(missing="indicator", C=np.inf, class_weight="balanced"),
        MiniBatchLogisticRegression(missing="indicator", random_state=0),
        LinearDiscriminantAnalysis(),
        GaussianNB(missing="marginalize", var_smoothing=0),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::fastclf.UnseenLevelWarning")
def test_tables_with_holes_and_unseen_levels(model, n_classes):
    takes_holes = model.missing != "error"
    training, y, weights = table_of(n_classes, takes_holes)
    model, table = model.fit(training, y, weights), training.copy()
    if takes_holes:
        table.loc[::7, "city"], table.loc[::5, "a"] = "new", np.nan
    terms = [
        bayes_terms(each, training, y, weights)
        if isinstance(model, GaussianNB)
        else linear_terms(model, each, training, weights)
        for each in (table, training)
    ]
    expected = contributions(*terms, weights, default_class(model, table))
    assert_leads(model.explain(table), expected, table.columns)
    assert_leads(model.explain(table.iloc[:1, ::-1], 2), expected[:1], table.columns)
    assert_leads(model.explain(table.astype({"a": "f4", "b": "f4"}), 3), expected, table.columns, 1e-4)
    if n_classes == 2:
        mean = np.average(model.decision_function(training), weights=weights)
        assert_allclose(model.explain(table)[1].sum(axis=1), model.decision_function(table) - mean, atol=1e-8)


def test_only_categorical_columns():
    table, y, weights = table_of(3, False)
    table = table[["city", "shop"]]
    model, terms = GaussianNB().fit(table, y, weights), bayes_terms(table, table, y, weights)
    assert_leads(
        model.explain(table), contributions(terms, terms, weights, model.predict(table)), table.columns
    )


@pytest.mark.parametrize(
    "model", [LogisticRegression(missing="indicator"), GaussianNB(missing="marginalize")]
)
def test_sparse_rows_with_holes_and_repeated_entries(model):
    X, y, _ = drawn(300, 12, 3)
    X[X < 3.5], X[::9, 2], X[::4, 7] = 0, np.nan, np.nan
    halves = sparse.csr_array(X / 2)
    repeated = sparse.csr_array((halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr), X.shape)
    (columns, values), expected = model.fit(X, y).explain(repeated, 5), model.explain(X, 5)
    assert_array_equal(columns, expected[0])
    assert_allclose(values, expected[1], atol=1e-12)


def test_ties_go_to_the_first_column():
    X, y, _ = drawn(100, 6, 2)
    X[X < 3] = 0
    model = LogisticRegression(C=1e-6, l1_ratio=1).fit(X, y)
    for form in np.asarray, sparse.csr_array:
        assert_array_equal(model.explain(form(X), 4)[0], np.tile(np.arange(4), (100, 1)))


@pytest.mark.parametrize("kind", [LinearDiscriminantAnalysis, GaussianNB])
@pytest.mark.parametrize(("scale", "shift"), [(1, 1e5), (1e25, 0), (1e-25, 0)])
def test_float32_in_any_units(kind, scale, shift):
    X, y, _ = drawn(200, 4, 2)
    X = np.float32(X * scale + shift)
    model = kind().fit(X.astype(float), y)
    terms = numeric_terms(model, X)
    assert_leads(model.explain(X), contributions(terms, terms, None, 1), tolerance=1e-4)


@pytest.mark.parametrize("kind", [LinearDiscriminantAnalysis, GaussianNB])
def test_a_class_with_no_rows_takes_no_part(kind):
    X, y, _ = drawn(200, 4, 2)
    model = kind().partial_fit(X, 2 * y, classes=[0, 1, 2, 3])
    assert_allclose(model.explain(X), kind().fit(X, y).explain(X), atol=1e-9)
    with pytest.raises(ValueError, match="towards is 1, but the classes with rows are '0', '2'"):
        model.explain(X, towards=1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_blocks_and_threads_change_nothing(form, monkeypatch):
    X, y, _ = drawn(30_001, 9, 3)
    model = LinearDiscriminantAnalysis(n_jobs=1).fit(X, y)
    expected = model.explain(form(X), 2)
    assert_array_equal(model.set_params(n_jobs=2).explain(form(X), 2), expected)
    monkeypatch.setattr(ranking, "CALL_WORK", 2**20)
    assert_array_equal(model.explain(form(X), 2), expected)
    X[29_000, 4] = np.inf
    with pytest.raises(ValueError, match="row 29000, column 4 is infinite"):
        model.explain(form(X), 2, towards=0)


@pytest.mark.parametrize("kind", KINDS)
def test_copies_and_lazy_rows_get_the_same_reasons(kind, tmp_path):
    table, y, _ = table_of(2, False)
    model = kind().fit(table, np.array(["no", "yes"])[y])
    columns, values = model.explain(table, 2, "no")
    model.save(tmp_path / "model")
    copies = fastclf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), model.with_priors([1, 9])
    lazy = [each.compute() for each in model.explain(dd.from_pandas(table, 3), 2, "no")]
    for other in [lazy, *(each.explain(table, 2, "no") for each in copies)]:
        assert_array_equal(other[0], columns)
        assert_array_equal(other[1], values)


def test_a_dask_array_gives_dask_arrays():
    X, y, _ = drawn(200, 4, 3)
    model = GaussianNB().fit(X, y)
    lazy = model.explain(da.from_array(X, (70, 2)))
    assert all(isinstance(each, da.Array) for each in lazy)
    assert_array_equal([each.compute() for each in lazy], model.explain(X))


def test_bad_arguments_and_cells():
    X, y, _ = drawn(50, 4, 2)
    model = GaussianNB().fit(X, y)
    for k in 0, 5, 1.5, True:
        with pytest.raises(ValueError, match="a whole number from 1 to the model's 4 columns"):
            model.explain(X, k)
    for towards in 2, "1", [0, 1]:
        with pytest.raises(ValueError, match="pass one of them"):
            model.explain(X, towards=towards)
    for form in np.float32, sparse.csr_array:
        for cell, problem in (np.nan, ", column 2 is NaN"), (-np.inf, ", column 2 is infinite"):
            X[40, 2] = cell
            with pytest.raises(ValueError, match=f"row 40{problem}"):
                model.explain(form(X), 1)
    X[40, 2] = 1e30
    with pytest.raises(ValueError, match="row 40 is so far from the training data"):
        model.explain(np.float32(X), 1)


def test_an_unseen_level_is_told_of_once():
    table, y, _ = table_of(3, False)
    with pytest.warns(fastclf.UnseenLevelWarning) as caught:
        LogisticRegression().fit(table, y).explain(table.assign(city="new"))
    assert len(caught) == 1
    with pytest.raises(ValueError, match="row 0, column 'city' is 'new', a level not seen"):
        LogisticRegression(unseen="error").fit(table, y).explain(table.assign(city="new"))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_lda_refuses_rows_that_it_marginalises(n_classes):
    table, y, _ = table_of(n_classes, False)
    model = LinearDiscriminantAnalysis(missing="marginalize").fit(table, y)
    for name, cell in ("b", np.nan), ("city", "new"):
        changed = table.copy()
        changed.loc[17, name] = cell
        with pytest.raises(ValueError, match=rf"row 17, column '{name}' .* LDA cannot explain"):
            model.explain(changed)


def test_models_that_cannot_be_explained():
    X, y, _ = drawn(100, 3, 2)
    with pytest.raises(ValueError, match="have products of columns"):
        fastclf.QuadraticDiscriminantAnalysis().fit(X, y).explain(X)
    for source in (
        linear_model.LogisticRegression,
        discriminant_analysis.LinearDiscriminantAnalysis,
        naive_bayes.GaussianNB,
    ):
        with pytest.raises(ValueError, match=r"lacks the columns' training means.*converted"):
            fastclf.from_sklearn(source().fit(X, y)).explain(X)
