"""`to_sklearn` gives plain scikit-learn objects with the same probabilities, or says what it cannot."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import fastclf
from fastclf.registry import ESTIMATORS
from tests import datasets
from tests.conversion.tables import assert_agree, customers, with_unseen
from tests.lineup import EXACT, GAUSSIAN, LDA, MINIBATCH, NAIVE_BAYES, QDA, build

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::fastclf.SingularCovarianceWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)


def raw(classes=2):
    X, y = customers(classes)
    return X.drop(columns="note"), y


def assert_exports(model, X):
    """There and back again."""
    pickled = pickle.dumps(model.to_sklearn())
    assert b"fastclf" not in pickled
    assert_agree(exported := pickle.loads(pickled), model, X)
    assert_agree(fastclf.from_sklearn(exported), model, X)
    return exported


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator(name, classes):
    X, y = datasets.correlated(200, 4, classes)
    X, y = pd.DataFrame(X * [1e-6, 1, 30, 1e6] + [0, 5, 100, 0], columns=list("abcd")), np.array([*"xyz"])[y]
    model = build(name, **{"Cs": [0.1, 1.0], "cv": 2} if name == "LogisticRegressionCV" else {}).fit(X, y)
    exported = assert_exports(model, X)
    assert_array_equal(exported.predict(X), model.predict(X))
    assert exported.feature_names_in_.tolist() == list("abcd")


@pytest.mark.parametrize("name", [*GAUSSIAN, EXACT])
def test_new_priors_and_constant_and_redundant_columns(name):
    X, y = datasets.correlated(200, 3, 3)
    X = np.column_stack([X, np.full(len(X), 7.0), X[:, 0] - 5 * X[:, 1]])
    model = build(name).fit(X, y).with_priors([0.7, 0.2, 0.1])
    assert_exports(model, X + np.array([0, 0, 0, 1000, 0.5]))


@pytest.mark.parametrize(
    ("name", "params", "classes"),
    [
        (EXACT, {}, 3),
        (EXACT, {"C": np.inf}, 2),
        (EXACT, {"l1_ratio": 0.5, "standardize": True, "fit_intercept": False}, 2),
        (MINIBATCH, {"max_iter": 2}, 2),
    ],
    ids=str,
)
def test_holes_and_unseen_levels(name, params, classes):
    X, y = raw(classes)
    X["plan"] = pd.Categorical(X["plan"], [7, 3, 1, 2, 4], ordered=True)
    model = build(name, missing="indicator", categorical_features=["member"], **params).fit(X, y)
    new = with_unseen(X.astype({"plan": int})).assign(age=X["age"].where(X.index % 3 > 0))
    new.loc[[1, 2], "city"] = [None, ""]
    exported = assert_exports(model, new)
    with pytest.warns(UserWarning, match="unknown categories"):
        exported.predict_proba(new)


def test_nulls_among_numeric_levels_in_polars_and_in_arrays():
    X, y = raw()
    X = X[["plan", "age"]].assign(plan=X["plan"].where(X.index % 4 > 0))
    for table in X.to_numpy(), pl.from_pandas(X):
        assert_exports(build(EXACT, categorical_features=[0]).fit(table, y), table)


def test_holes_are_marked_in_rows_of_any_type():
    X, y = raw()
    X = X[["income", "member"]].to_numpy(float)
    model = build(EXACT, missing="indicator").fit(X, y)
    for rows in sparse.csr_array(X), np.nan_to_num(X).astype(int):
        assert_exports(model, rows)
    single = X.astype(np.float32)
    assert_allclose(model.to_sklearn().predict_proba(single), model.predict_proba(single), atol=1e-5)


@pytest.mark.parametrize("name", [LDA, QDA, EXACT])
def test_levels_that_must_be_known(name):
    X, y = raw(3)
    X = X.drop(columns="income")
    model = build(name, unseen="error").fit(X, y)
    assert_agree(exported := model.to_sklearn(), model, X)
    with pytest.raises(ValueError, match="unknown categories"):
        exported.predict_proba(with_unseen(X))


@pytest.mark.parametrize(("C", "l1_ratio"), [(0.1, 0.0), (0.1, 0.5), (np.inf, 0.0)])
def test_a_clone_fits_the_same_problem(C, l1_ratio):
    X, y = datasets.correlated(200, 3, 2)
    model = build(EXACT, C=C, l1_ratio=l1_ratio, class_weight={0: 2, 1: 1}).fit(X, y)
    again = clone(model.to_sklearn()).set_params(tol=1e-8, random_state=0).fit(X, y)
    assert_allclose(again.predict_proba(X), model.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("name", [*GAUSSIAN, EXACT])
def test_the_result_shares_no_memory(name):
    X, y = datasets.correlated(200, 3, 2)
    model = build(name).fit(X, y)
    before = pickle.dumps(model.to_sklearn())
    for attribute in vars(model.to_sklearn()).values():
        if isinstance(attribute, np.ndarray):
            attribute[...] = 0
    assert pickle.dumps(model.to_sklearn()) == before


def test_an_lda_that_kept_no_covariance():
    X, y = datasets.correlated(200, 4, 3)
    model = fastclf.from_sklearn(LinearDiscriminantAnalysis().fit(X, y))
    assert type(assert_exports(model, X)) is LogisticRegression


def test_what_skl2onnx_gets_wrong_is_avoided():
    X, y = raw()
    assert type(build(LDA).fit(X[["age"]], y).to_sklearn()) is LogisticRegression
    parameters = build(EXACT, missing="indicator").fit(X, y).to_sklearn().get_params()
    assert {value for name, value in parameters.items() if name.endswith("add_indicator")} == {False}


@pytest.mark.parametrize(
    ("name", "params", "columns", "setting"),
    [
        (NAIVE_BAYES, {"missing": "marginalize"}, ["age", "income"], "missing"),
        (LDA, {}, ["age", "city"], "unseen"),
    ],
)
def test_integrating_out_is_refused_until_it_is_given_up(name, params, columns, setting):
    X, y = raw()
    model = build(name, **params).fit(X[columns], y)
    with pytest.raises(ValueError, match=rf'integrates out .*set_params\({setting}="error"\)'):
        model.to_sklearn()
    exported = assert_exports(model.set_params(**{setting: "error"}), X[columns].dropna())
    with pytest.raises(ValueError, match=r"NaN|unknown categories"):
        exported.predict_proba(with_unseen(X)[columns])


class Recalibrated(fastclf.GaussianNB):
    pass


def test_refusals():
    X, y = raw()
    with pytest.raises(ValueError, match="counts the levels of column 'city'"):
        build(NAIVE_BAYES).fit(X[["age", "city"]], y).to_sklearn()
    with pytest.raises(TypeError, match="Recalibrated: a subclass"):
        Recalibrated().fit(X[["age"]], y).to_sklearn()
    with pytest.raises(ValueError, match="only one class"):
        build(NAIVE_BAYES).partial_fit(X[["age"]], 0 * y).to_sklearn()
    with pytest.raises(NotFittedError):
        build(EXACT).to_sklearn()
    huge = pl.DataFrame({"id": [2**60 + 1, 2**60 + 2, None]})
    with pytest.raises(ValueError, match="column 'id' as floats"):
        build(EXACT, categorical_features=["id"]).fit(huge, [0, 1, 1]).to_sklearn()


@pytest.mark.parametrize("name", [EXACT, LDA])
@pytest.mark.parametrize("dtype", ["float32", "bool", "boolean", "category"])
def test_levels_that_scikit_learn_reads_as_other_values(name, dtype):
    X, y = raw()
    cells = X["plan"] / 10 if dtype == "float32" else X["member"]
    X = X[["age"]].assign(kind=cells.astype(dtype))
    assert_exports(build(name, categorical_features=["kind"], unseen="error").fit(X, y), X)
