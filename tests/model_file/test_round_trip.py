import inspect
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import discriminant_analysis, linear_model, naive_bayes
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastclf
from fastclf.cli.main import run
from fastclf.model_file import read_model
from fastclf.registry import ESTIMATORS
from tests import datasets, lineup

X, y = datasets.correlated(rows=200)
VERSION_1 = Path(__file__).parent / "version_1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture
def reloaded(path):
    def reloaded(model):
        model.save(path)
        return fastclf.load(path)

    return reloaded


def assert_identical_scores(loaded, model, rows=X):
    methods = [
        "predict",
        "predict_proba",
        "predict_log_proba",
        "decision_function",
        "score_samples",
        "transform",
    ]
    for method in filter(lambda method: hasattr(model, method), methods):
        assert_array_equal(getattr(loaded, method)(rows), getattr(model, method)(rows), strict=True)


@pytest.mark.parametrize("classes", [2, 3])
def test_loaded_model_scores_identically(name, classes, reloaded):
    model = lineup.build(name).fit(X, y % classes)
    loaded = reloaded(model)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert_identical_scores(loaded, model)


def test_files_of_format_1_still_open(name):
    expected = json.loads((VERSION_1 / "expected.json").read_text())
    model = fastclf.load(VERSION_1 / f"{name}.npz")
    assert type(model).__name__ == name
    assert model.classes_.tolist() == expected["classes"]
    shuffled = pd.DataFrame(expected["rows"]).iloc[:, ::-1]
    assert_allclose(model.predict_proba(shuffled), expected["probabilities"][name], rtol=1e-10)


@pytest.mark.parametrize("name", lineup.STREAMING)
@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_loaded_model_goes_on_with_partial_fit(name, start, reloaded):
    model = getattr(lineup.build(name), start)(X[:120], y[:120])
    loaded = reloaded(model)
    assert_identical_scores(loaded.partial_fit(X[120:], y[120:]), model.partial_fit(X[120:], y[120:]))


@pytest.mark.parametrize("name", lineup.GENERATIVE)
def test_loaded_model_takes_new_priors_and_missing_cells(name, reloaded):
    model, holed = lineup.build(name, missing="marginalize").fit(X, y), X.copy()
    holed[::3, 1] = np.nan
    loaded = reloaded(reloaded(model).with_priors([0.7, 0.3, 0]))
    assert_array_equal(loaded.predict_proba(holed), model.with_priors([0.7, 0.3, 0]).predict_proba(holed))


def test_class_that_is_declared_but_unseen_and_naive_bayes_holes_survive(reloaded):
    holed = np.where(np.arange(200)[:, None] % 7 == np.arange(5), np.nan, X)
    model = fastclf.GaussianNB(missing="marginalize").partial_fit(holed, y, classes=[0, 1, 2, 9])
    assert_identical_scores(reloaded(model).partial_fit(X, y), model.partial_fit(X, y))


def test_search_results_survive(reloaded):
    model = fastclf.DiscriminantAnalysisCV(shrinkages=np.array([0, 0.5])).fit(X, y)
    loaded = reloaded(model)
    np.testing.assert_equal(loaded.cv_results_, model.cv_results_)
    assert loaded.best_params_ == model.best_params_
    assert_identical_scores(loaded.best_estimator_, model.best_estimator_)


@pytest.mark.parametrize(
    "source",
    [
        discriminant_analysis.LinearDiscriminantAnalysis(),
        discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr", priors=[0.2, 0.3, 0.5]),
        discriminant_analysis.QuadraticDiscriminantAnalysis(),
        naive_bayes.GaussianNB(),
        linear_model.LogisticRegression(),
    ],
    ids=repr,
)
def test_converted_model_is_saved(source, reloaded):
    pipeline = make_pipeline(StandardScaler(), source).fit(X, y)
    model = fastclf.from_sklearn(pipeline)
    assert_array_equal(reloaded(model).predict_proba(X), model.predict_proba(X))
    assert_allclose(reloaded(model).predict_proba(X), pipeline.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([-5, 3], np.int8),
        np.array([2**64 - 1, 2**64 - 2], np.uint64),
        np.array([1, 2], np.float32),
        np.array(["01", "é"]),
        np.array(["NA", "a\0"], object),
        np.array([b"\xff", b"a"], object),
        np.array(["2024-01-01", "2025-01-01"], "datetime64[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_dtype(labels, reloaded):
    model = fastclf.GaussianNB().fit(X, labels[y % 2])
    assert_array_equal(reloaded(model).classes_, model.classes_, strict=True)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        (lineup.LDA, "priors", {2: 0.5, 0: 0.25, 1: 0.25}),
        (lineup.LDA, "priors", np.array([0.5, 0.25, 0.25], np.float32)),
        (lineup.LDA, "priors", (0.5, 0.25, 0.25)),
        (lineup.LDA, "unbiased", np.True_),
        (lineup.QDA, "pooling", np.float32(0.1)),
        (lineup.EXACT, "C", float("inf")),
        (lineup.EXACT, "class_weight", {np.int64(0): 2, 1: 0.5}),
    ],
)
def test_parameters_keep_their_types(name, parameter, value, reloaded):
    model = lineup.build(name, **{parameter: value}).fit(X, y)
    assert repr(getattr(reloaded(model), parameter)) == repr(value)


def test_series_of_priors_is_still_matched_by_label(reloaded):
    loaded = reloaded(fastclf.GaussianNB(priors=pd.Series({2: 0.5, 0: 0.3, 1: 0.2})).fit(X, y))
    assert_allclose(loaded.fit(X, y).priors_, [0.3, 0.2, 0.5])


@pytest.mark.parametrize(
    ("name", "parameter", "value", "default"),
    [(lineup.MINIBATCH, "random_state", np.random.default_rng(0), None), (lineup.CV, "cv", KFold(3), 5)],
)
def test_object_parameter_gives_way_to_the_default_with_a_warning(name, parameter, value, default, reloaded):
    model = lineup.build(name, **{parameter: value}).fit(X, y)
    with pytest.warns(UserWarning, match=f"{parameter} is a {type(value).__name__}"):
        loaded = reloaded(model)
    assert getattr(loaded, parameter) == default
    assert_identical_scores(loaded, model)


def test_label_name_lasts_until_a_new_fit(path):
    table = path.with_name("table.csv")
    pd.DataFrame(X).add_prefix("x").assign(kind=y).to_csv(table, index=False)
    assert run(["fit", str(table), "--label", "kind", "--model", "nb", "-o", str(path)]) == 0
    fastclf.load(path).partial_fit(X, y).save(path)
    assert read_model(path).label == "kind"
    fastclf.load(path).fit(X, y).save(path)
    assert read_model(path).label is None


def test_failed_save_leaves_the_earlier_file(path, monkeypatch):
    def fill_the_disk(file, **_):
        file.write(b"PK")
        raise OSError("No space left on device")

    path.write_bytes(b"earlier")
    with pytest.raises(NotFittedError):
        fastclf.GaussianNB().save(path)
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fastclf.GaussianNB().fit(X, y).save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"earlier"]


PREDICTION_METHODS = [
    "predict", "predict_proba", "predict_log_proba", "decision_function", "predict_top_k",
    "predict_joint_log_proba", "score_samples",
]  # fmt: skip


@pytest.mark.parametrize("method", PREDICTION_METHODS)
def test_a_bare_predictor_has_the_estimators_signatures(method, path):
    model = fastclf.GaussianNB().fit(X, y)
    model.save(path)
    bare = inspect.signature(getattr(read_model(path).state.predictor, method)).parameters
    positional = [each for each in bare.values() if each.kind is not each.KEYWORD_ONLY]
    assert positional == list(inspect.signature(getattr(model, method)).parameters.values())


def test_a_bare_predictor_takes_k_and_out_by_position(path):
    model, out = fastclf.GaussianNB().fit(X, y), np.empty((200, 3))
    model.save(path)
    predictor = read_model(path).state.predictor
    np.testing.assert_equal(predictor.predict_top_k(X, 3), model.predict_top_k(X, 3))
    assert predictor.predict_proba(X, out) is out
    assert_array_equal(out, model.predict_proba(X))


def test_reading_imports_neither_numba_nor_scikit_learn():
    program = """
import sys
from fastclf.cli.main import run
from fastclf.model_file import read_model
states = [read_model(path).state for path in sys.argv[1:]]
print(len(states), sorted({"numba", "sklearn"} & set(sys.modules)))
predictors = [state.predictor for state in states]
print(sorted({"numba", "sklearn"} & set(sys.modules)))
"""
    paths = [VERSION_1.with_name("version_2") / f"{name}.npz" for name in ESTIMATORS]
    printed = subprocess.check_output([sys.executable, "-c", program, *paths], text=True)
    assert printed.splitlines() == [f"{len(ESTIMATORS)} []", "['numba']"]
