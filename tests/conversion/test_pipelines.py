"""`from_sklearn` folds each option of each step in exactly, or names the step."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

import fastclf
from tests.conversion.tables import CATEGORIES, NUMBERS, assert_agree, customers, with_unseen

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Skipping features"
)

LDA, QDA = LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
SCALED = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
LOGISTIC = LogisticRegression(max_iter=10)


def one_hot(**params):
    return OneHotEncoder(**{"handle_unknown": "ignore"} | params)


def columns(numbers=SCALED, levels=None, *more, **params):
    parts = [("numbers", numbers, NUMBERS), ("levels", levels or one_hot(), CATEGORIES), *more]
    return ColumnTransformer(parts, **params)


def fitted(prepare, X, y, model=LOGISTIC):
    return clone(Pipeline([("prepare", prepare), ("model", model)])).fit(X, y)


def assert_converts(source, *tables):
    converted = fastclf.from_sklearn(source)
    for X in tables:
        assert_agree(converted, source, X)
    return converted


ENCODERS = {
    "plain": one_hot(),
    "drop first": one_hot(drop="first"),
    "drop if binary": one_hot(drop="if_binary", sparse_output=False, dtype=np.int8),
    "drop named": one_hot(drop=[np.nan, 2, True]),
    "infrequent, unknown ignored": one_hot(min_frequency=5),
    "infrequent, unknown among them": one_hot(min_frequency=5, handle_unknown="infrequent_if_exist"),
    "infrequent nulls, drop first": one_hot(max_categories=3, handle_unknown="warn", drop="first"),
    "infrequent dropped": one_hot(max_categories=1, handle_unknown="warn", drop="if_binary"),
    "given categories": one_hot(categories=[["Rome", "Pune", "Oslo"], [1, 3, 5], [False, True]]),
    "then scaled": make_pipeline(one_hot(sparse_output=False, drop="first"), StandardScaler()),
}
NUMERIC_STEPS = {
    "median, robust": make_pipeline(SimpleImputer(strategy="median"), RobustScaler()),
    "constant, range": make_pipeline(
        SimpleImputer(strategy="constant", fill_value=-1), MinMaxScaler((-2, 3))
    ),
    "scaled first": make_pipeline(StandardScaler(), SimpleImputer(strategy="constant", add_indicator=True)),
    "a function's fill": make_pipeline(SimpleImputer(strategy=np.max), RobustScaler(with_centering=False)),
    "any null": make_pipeline(SimpleImputer(missing_values=pd.NA), MinMaxScaler(), "passthrough", SCALED),
    "not scaled": make_pipeline(SimpleImputer(), RobustScaler(with_scaling=False), FunctionTransformer()),
}


@pytest.mark.parametrize("encoder", ENCODERS.values(), ids=ENCODERS)
def test_encoders(encoder):
    X, y = customers(3)
    assert_converts(fitted(columns(SCALED, encoder), X, y), with_unseen(X))


@pytest.mark.parametrize("steps", NUMERIC_STEPS.values(), ids=NUMERIC_STEPS)
def test_imputers_and_scalers(steps):
    X, y = customers()
    assert_converts(fitted(columns(steps), X, y), X.assign(age=X["age"].where(X.index % 3 > 0)))


@pytest.mark.parametrize(
    ("null", "imputer"),
    [
        (None, "passthrough"),
        ("", "passthrough"),
        (np.nan, SimpleImputer(strategy="most_frequent", add_indicator=True)),
        (np.nan, SimpleImputer(strategy="constant")),
        (None, SimpleImputer(strategy="most_frequent", missing_values=None)),
        (pd.NA, SimpleImputer(strategy="constant", missing_values=pd.NA)),
        ("?", SimpleImputer(strategy="most_frequent", missing_values="?", add_indicator=True)),
    ],
    ids=str,
)
def test_each_spelling_of_a_missing_category(null, imputer):
    X, y = customers()
    X["city"] = pd.Series([null if cell is np.nan else cell for cell in X["city"]], dtype=object)
    prepare = ColumnTransformer([("city", make_pipeline(imputer, one_hot()), ["city"])])
    assert_converts(fitted(prepare, X, y), with_unseen(X))


def test_categories_that_differ_only_in_spaces_stay_apart():
    X, y = customers()
    X["city"] = X["city"].replace({"Rome": "Oslo ", "Lima": " Oslo"})
    assert_converts(fitted(columns(), X, y), X)


@pytest.mark.parametrize("keeps", [False, True])
@pytest.mark.parametrize("marks", [False, True])
def test_a_column_that_had_no_values(keeps, marks):
    X, y = customers()
    imputer = SimpleImputer(keep_empty_features=keeps, add_indicator=marks)
    source = fitted(columns(imputer), X.assign(income=np.nan), y)
    source[-1].coef_ += 1e-4
    assert ("income" in assert_converts(source, X).feature_names_in_) == (keeps or marks)


def test_a_scaler_of_a_column_that_had_no_values_is_refused():
    X, y = customers()
    with np.errstate(invalid="ignore"):
        source = fitted(columns(make_pipeline(StandardScaler(), SCALED)), X.assign(income=np.nan), y)
    with pytest.raises(ValueError, match=r"'prepare__numbers__standardscaler' .*had no values"):
        fastclf.from_sklearn(source)


def test_columns_used_twice_with_weights():
    X, y = customers(3)
    again = ("again", make_pipeline(SimpleImputer(strategy="constant"), MinMaxScaler()), ["income"])
    coarse = ("coarse", one_hot(max_categories=2, handle_unknown="infrequent_if_exist"), ["city"])
    weights = {"numbers": -2.0, "coarse": 3, "again": 0.5}
    prepare = columns(SimpleImputer(), None, again, coarse, transformer_weights=weights)
    assert_converts(fitted(make_pipeline(prepare, StandardScaler(with_mean=False)), X, y), with_unseen(X))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("remainder", ["drop", "passthrough", RobustScaler()], ids=str)
def test_selectors_remainders_and_nesting(remainder):
    X, y = customers()
    inner = ColumnTransformer([("last", SCALED, [-1]), ("none", OrdinalEncoder(), [])], remainder="drop")
    parts = [
        ("text", one_hot(sparse_output=False), make_column_selector("city")),
        ("note", "drop", X.columns == "note"),
        ("inner", inner, slice("plan", "income")),
    ]
    prepare = ColumnTransformer(parts, remainder=remainder, transformer_weights={"remainder": 0.1})
    source = fitted(prepare.set_output(transform="pandas"), X, y, make_pipeline(MinMaxScaler(), LOGISTIC))
    converted = assert_converts(source, with_unseen(X))
    kept = ["city", "income"] if remainder == "drop" else ["city", "age", "income", "member"]
    assert converted.feature_names_in_.tolist() == kept


def test_an_array_keeps_the_places_of_dropped_columns():
    X, y = customers()
    X = X[["income", "plan", "age", "income"]].to_numpy(float)
    source = fitted(ColumnTransformer([("plan", one_hot(drop="first"), [1]), ("rest", SCALED, [3, 2])]), X, y)
    assert assert_converts(source, X).n_features_in_ == 4


def test_sparse_rows_with_holes():
    X, y = customers()
    X = sparse.csr_array(X[["income", "member"]].to_numpy(float))
    steps = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(with_mean=False))
    assert_converts(fitted(steps, X, y), X)


def test_what_the_pipeline_refuses_is_still_an_error(tmp_path):
    X, y = customers()
    parts = [("age", "passthrough", ["age"]), ("income", SCALED, ["income"])]
    prepare = ColumnTransformer([*parts, ("levels", OneHotEncoder(drop="first"), CATEGORIES)])
    assert_converts(fitted(prepare, X, y), X).save(tmp_path / "model.npz")
    model = fastclf.load(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="row 0, column 'city' is 'Pune'"):
        model.predict_proba(with_unseen(X))
    with pytest.raises(ValueError, match="row 3, column 'age' is NaN"):
        model.predict_proba(X.assign(age=X["age"].where(X.index != 3)))


def test_the_result_is_an_ordinary_model(command):
    X, y = customers(3)
    source, new = fitted(columns(SCALED, one_hot(drop="first")), X, y), with_unseen(X)
    converted = fastclf.from_sklearn(source)
    with pytest.warns(fastclf.UnseenLevelWarning):
        expected = converted.predict_proba(new)
    assert converted.categories_["city"].tolist() == ["Bern", "Kyiv", "Lima", "Oslo", "Rome", None]
    assert converted.coef_names_[-1] == "income is missing"
    converted.save("model.npz")
    assert_agree(fastclf.load("model.npz"), source, new)
    new.to_csv("new.csv", index=False)
    scores = command("score model.npz new.csv -o -").table().select(pl.col("^proba_.*$"))
    assert_allclose(scores, expected, rtol=0, atol=1e-9)
    assert converted.fit(X.drop(columns="note"), y).categories_.keys() == set(CATEGORIES)


@pytest.mark.parametrize("model", [LDA(), LDA(solver="lsqr"), QDA(reg_param=0.1), GaussianNB()], ids=repr)
def test_gaussians_of_filled_and_reordered_numbers(model, tmp_path):
    X, y = customers(3)
    parts = [("income", SCALED, ["income"]), ("rest", MinMaxScaler(), ["plan", "age"])]
    source = fitted(ColumnTransformer(parts, transformer_weights={"rest": -2}), X, y, model)
    assert_converts(source, X).save(tmp_path / "model.npz")
    loaded = fastclf.load(tmp_path / "model.npz")
    assert type(loaded).__name__ == type(model).__name__
    assert_allclose(loaded.means_[:, :2], X.groupby(y)[["age", "plan"]].mean())
    assert_agree(loaded, source, X)


def test_an_lda_of_levels_is_logistic():
    X, y = customers(3)
    source = fitted(columns(sparse_threshold=0), X, y, LDA())
    assert type(assert_converts(source, with_unseen(X))) is fastclf.LogisticRegression


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("classes", "refit"), [(2, True), (3, True), (2, False)])
def test_a_search_gives_the_model_that_it_chose(classes, refit):
    X, y = customers(classes)
    grid = {"alphas": [4.0]} if "alphas" in LogisticRegressionCV().get_params() else {"Cs": [0.25]}
    search = LogisticRegressionCV(**grid, cv=2, max_iter=10, refit=refit)
    converted = assert_converts(fitted(columns(), X, y, search), with_unseen(X))
    assert (converted.C, converted.l1_ratio) == (0.25, 0)


@pytest.mark.parametrize(
    "model",
    [fastclf.LogisticRegression(), fastclf.LinearDiscriminantAnalysis(), fastclf.GaussianNB()],
    ids=repr,
)
def test_a_pipeline_that_ends_in_one_of_ours(model):
    X, y = customers()
    source = fitted(ColumnTransformer([("numbers", SCALED, NUMBERS[::-1])]), X, y, model)
    assert type(assert_converts(source, X)) is type(model)


def test_ours_keeps_its_own_fills_and_levels_behind_other_steps():
    X, y = customers()
    prepare = columns(RobustScaler(), "passthrough").set_output(transform="pandas")
    model = fastclf.LogisticRegression(missing="indicator", categorical_features=["levels__plan"])
    assert_converts(fitted(prepare, X, y, model), with_unseen(X))


def test_ours_alone_is_copied():
    X, y = customers()
    source = make_pipeline("passthrough", fastclf.GaussianNB()).fit(X[CATEGORIES], y)
    converted = fastclf.from_sklearn(source)
    assert converted is not source[-1]
    assert_array_equal(converted.predict_proba(X), source.predict_proba(X))


class Rescaled(StandardScaler):
    pass


def imputed(step):
    return Pipeline([("fill", SimpleImputer()), ("last", step)])


REFUSALS = {
    r"'prepare__levels' \(OrdinalEncoder\)": columns(SCALED, OrdinalEncoder(encoded_missing_value=-1)),
    r"'prepare__numbers__last' \(Rescaled\)": columns(imputed(Rescaled())),
    r"'prepare__numbers__last' \(MinMaxScaler\): clip": columns(imputed(MinMaxScaler(clip=True))),
    r"'prepare__numbers__last' \(Binarizer\)": columns(imputed(Binarizer())),
    r"'prepare__numbers__last' .*runs a function": columns(imputed(FunctionTransformer(np.log))),
    r"'prepare__numbers__last' .*missing_values=0 .*'age'": columns(imputed(SimpleImputer(missing_values=0))),
    r"'prepare__numbers__simpleimputer' .*already scaled": columns(
        make_pipeline(SCALED, SimpleImputer(missing_values=0))
    ),
    r"'prepare__numbers__onehotencoder' .*already scaled": columns(make_pipeline(SCALED, one_hot())),
    r"'prepare__levels' .*'plan' is also used as a number": columns(SCALED, None, ("n", SCALED, ["plan"])),
    r"'prepare__strict' .*'prepare__levels'": columns(SCALED, None, ("strict", OneHotEncoder(), ["note"])),
    r"'prepare' .*transformer_weights is 0 for 'levels'": columns(transformer_weights={"levels": 0}),
}


@pytest.mark.parametrize(("words", "prepare"), REFUSALS.items(), ids=range(len(REFUSALS)))
def test_refusals_name_the_step(words, prepare):
    source = fitted(prepare, *customers())
    with pytest.raises((TypeError, ValueError), match=f"cannot convert step {words}"):
        fastclf.from_sklearn(source)


@pytest.mark.parametrize(
    ("cells", "imputer", "words"),
    [
        (pd.Series(["a", None, np.nan], dtype=object), "passthrough", "None and NaN score differently"),
        (pd.Series(["a", "a", None], dtype=object), SimpleImputer(strategy="most_frequent"), "None and NaN"),
        (pd.Series([b"a", b"b", b"c"]), "passthrough", "neither all text nor all finite numbers"),
        (pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-03"]), "passthrough", "dtype datetime64"),
    ],
    ids=["both nulls", "None left by the imputer", "bytes", "dates"],
)
def test_categories_that_levels_cannot_stand_for(cells, imputer, words):
    source = fitted(make_pipeline(imputer, one_hot()), pd.DataFrame({"c": cells}), [0, 0, 1])
    with pytest.raises(ValueError, match=f"'prepare__onehotencoder' .*{words}"):
        fastclf.from_sklearn(source)


def test_gaussians_of_anything_but_the_numbers_are_refused():
    X, y = customers()
    with pytest.raises(ValueError, match=r"'prepare__levels' .*'model' \(GaussianNB\) takes its 0/1 columns"):
        fastclf.from_sklearn(fitted(columns(sparse_threshold=0), X, y, GaussianNB()))
    twice = ColumnTransformer([("twice", "passthrough", [1, 1])])
    with pytest.raises(ValueError, match=r"'model' \(GaussianNB\).*each used once"):
        fastclf.from_sklearn(fitted(twice, X[["plan", "age"]].to_numpy(), y, GaussianNB()))


def test_steps_that_were_fitted_apart_must_fit_together():
    X, y = customers()
    scaler = StandardScaler().set_output(transform="pandas").fit(X[["age", "plan"]])
    for names, words in (
        (["plan", "age"], "in another order"),
        (["age"], "fitted on 1 columns and is given 2"),
    ):
        with pytest.raises(ValueError, match=words):
            fastclf.from_sklearn(make_pipeline(scaler, fastclf.GaussianNB().fit(X[names], y)))


@pytest.mark.parametrize(
    ("levels", "imputer", "is_clear"),
    [
        (["a", "b", ""], "passthrough", True),
        (["a", "b", ""], SimpleImputer(strategy="constant", fill_value=""), True),
        (["a", "a", ""], SimpleImputer(strategy="most_frequent"), False),
        (np.float32([0.1, 0.2, 0.3]), "passthrough", True),
    ],
)
def test_a_text_file_scores_as_the_table_or_says_why_not(command, levels, imputer, is_clear):
    y = np.arange(90) % 5 < 2
    X = pd.DataFrame({"kind": np.take(levels, np.arange(90) % 5 % 3), "x": np.arange(90.0) % 7})
    steps = [("kind", make_pipeline(imputer, OneHotEncoder()), ["kind"]), ("x", "passthrough", ["x"])]
    source = make_pipeline(ColumnTransformer(steps), LogisticRegression()).fit(X, y)
    assert_agree(converted := fastclf.from_sklearn(source), source, X)
    converted.save("model.npz")
    X.to_csv("new.csv", index=False)
    result = command("score model.npz new.csv -o -", status=int(not is_clear))
    if is_clear:
        assert_allclose(result.table().select(pl.col("^proba_.*$")), source.predict_proba(X), atol=1e-9)
    else:
        assert "row 4, column 'kind' is empty, which may be a null" in result.err
