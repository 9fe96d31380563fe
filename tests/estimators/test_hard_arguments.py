"""Unusual arrays, labels and priors give the clean result; bad ones, an error that loses nothing."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from tests import datasets
from tests.lineup import (
    ALL,
    GAUSSIAN,
    LDA,
    NAIVE_BAYES,
    ORACLES,
    STREAMING,
    assert_right_fit,
    assert_same_probabilities,
    build,
)

X, y = datasets.plain(classes=3)
TREES = np.array(["ash", "birch", "cedar"])
SCORING = ["predict", "predict_proba", "predict_log_proba", "decision_function"]
gaussian = pytest.mark.parametrize("name", GAUSSIAN)


def replaced(array, index, value):
    array = np.array(array, dtype=object if value is None else np.result_type(array, value))
    array[index] = value
    return array


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


ARRAYS = {
    "Fortran": np.asfortranarray(X),
    "strided": datasets.strided(X),
    "negative strides": X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned(X),
    "int8": (10 * X).astype(np.int8),
    "uint64": (10 * X + 100).astype(np.uint64),
    "bool": X > 1,
    "float16": X.astype(np.float16),
    "big-endian": X.astype(">f8"),
    "object": X.astype(object),
    "nothing masked": np.ma.masked_array(X, mask=False),
    "list": X.tolist(),
}


@pytest.mark.parametrize("kind", list(ARRAYS))
def test_any_array_gives_the_result_of_the_clean_one(name, kind):
    model = build(name).fit(ARRAYS[kind], y)
    assert model.predict_proba(ARRAYS[kind]).dtype == np.float64
    assert_right_fit(model, np.array(ARRAYS[kind], dtype=float), y, given=ARRAYS[kind])


@pytest.mark.parametrize("stored", ["<f4", ">f4"])
def test_a_read_only_memmap(name, stored, tmp_path):
    np.save(tmp_path / "X.npy", X.astype(stored))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_right_fit(build(name).fit(mapped, y), mapped, y, atol=1e-4)


def test_arguments_are_left_as_they_were(name, dtype):
    originals = X.astype(dtype), y, datasets.weights(len(y))
    copies = [array.copy() for array in originals]
    build(name).fit(*copies).predict_proba(copies[0])
    for copy, original in zip(copies, originals, strict=True):
        assert_array_equal(copy, original)


LABELS = {
    "string": np.array(["pear", "äpple", "10"])[y],
    "object": TREES.astype(object)[y],
    "list": TREES[y].tolist(),
    "bool": y == 1,
    "negative": np.array([5, -1, -128], dtype=np.int8)[y],
    "huge": np.array([2**63 - 1, -(2**63), 2**63 - 2])[y],
    "unsigned": np.array([2**64 - 1, 0, 2**64 - 2], dtype=np.uint64)[y],
    "big-endian": np.array([300, 1, 2], dtype=">i4")[y],
    "whole floats": np.array([2.0, -1.0, 7.0])[y],
    "categorical": pd.Series(pd.Categorical(TREES[y], categories=["cedar", "unused", "ash", "birch"])),
}


@pytest.mark.parametrize("kind", list(LABELS))
def test_any_labels_give_the_same_fit_and_come_back(name, kind):
    classes, codes = np.unique(np.asarray(LABELS[kind]), return_inverse=True)
    model, coded = build(name).fit(X, LABELS[kind]), build(name).fit(X, codes)
    assert model.classes_.tolist() == classes.tolist()
    assert_same_probabilities(name, model.predict_proba(X), coded.predict_proba(X))
    assert_right_fit(model, X, codes)
    best = classes[model.predict_proba(X).argmax(axis=1)].tolist()
    assert model.predict(X).tolist() == best
    assert model.predict_top_k(X, 2)[0][:, 0].tolist() == best


@gaussian
@pytest.mark.parametrize("container", [dict, pd.Series])
def test_labelled_priors_are_matched_by_label(name, container):
    for classes in (TREES, np.arange(3)):
        priors = container(dict(zip(classes[[2, 0, 1]].tolist(), [0.7, 0.1, 0.2], strict=True)))
        expected = ORACLES[name](X, y, priors=[0.1, 0.2, 0.7]).predict_proba(X)
        given, default = (build(name, priors=p).fit(X, classes[y]) for p in (priors, None))
        assert_allclose(given.predict_proba(X), expected, atol=1e-9)
        assert_allclose(default.with_priors(priors).predict_proba(X), expected, atol=1e-9)


@gaussian
@pytest.mark.parametrize(
    "priors",
    [
        [-0.1, 0.6, 0.5],
        [0.5, 0.5],
        [0.25] * 4,
        [np.nan, 0.5, 0.5],
        [0, 0, 0],
        {0: 0.5, 1: 0.25, 9: 0.25},
        {1, 2, 3},
        ["a", "b", "c"],
    ],
    ids=str,
)
def test_bad_priors_are_refused(name, priors):
    with pytest.raises(ValueError, match="prior"):
        build(name, priors=priors).fit(X, y)
    model = build(name).fit(X, y)
    with pytest.raises(ValueError, match="prior"):
        model.with_priors(priors)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinite"), (-np.inf, "infinite")])
@pytest.mark.parametrize(("rows", "row"), [(300, 0), (300, 299), (70_001, 41_041)])
def test_the_first_bad_cell_is_named(name, value, word, rows, row, dtype):
    bad, labels = datasets.plain(rows, classes=3)
    bad[row, 2] = bad[row + 1 :: 7, 0] = value
    model = build(name).fit(X, y)
    calls = [getattr(model, method) for method in SCORING]
    for call in [*calls, lambda X: model.predict_top_k(X, 2), lambda X: model.fit(X, labels)]:
        with pytest.raises(ValueError, match=rf"row {row}, column 2 is {word}"):
            call(bad.astype(dtype))


def test_nan_is_found_in_a_column_that_the_model_ignores(name):
    padded = np.insert(X, 1, 0.1, axis=1)
    model = build(name).fit(padded, y)
    with pytest.raises(ValueError, match="row 7, column 1"):
        model.predict_proba(replaced(padded, (7, 1), np.nan))


def test_a_masked_cell_is_missing(name):
    masked = np.ma.masked_array(X, mask=replaced(np.zeros(X.shape, bool), (7, 1), True))
    model = build(name).fit(X, y)
    for call in (model.predict_proba, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="row 7, column 1"):
            call(masked)


ONES = np.ones(len(y))
BAD_FITS = {
    "NaN cell": ((replaced(X, (299, 1), np.nan), y), "row 299"),
    "NaN label": ((X, replaced(y, 17, np.nan)), "row 17"),
    "None label": ((X, replaced(TREES[y], 17, None)), "row 17"),
    "null label": ((X, pd.Series(replaced(y, 17, None), dtype="Int64")), "row 17"),
    "missing category": ((X, pd.Series(replaced(TREES[y], 17, None), dtype="category")), "row 17"),
    "continuous target": ((X, X[:, 0]), "continuous"),
    "too few labels": ((X, y[:-1]), "299"),
    "negative weight": ((X, y, replaced(ONES, 17, -1.0)), "weight"),
    "NaN weight": ((X, y, replaced(ONES, 17, np.nan)), "weight"),
    "infinite weight": ((X, y, replaced(ONES, 17, np.inf)), "weight"),
    "too few weights": ((X, y, ONES[:-1]), "weight"),
    "no weight at all": ((X, y, 0 * ONES), "weight"),
    "one class": ((X, 0 * y), "class"),
    "one dimension": ((X[:, 0], y), r"2-?D|two-dimensional|[Rr]eshape"),
}


# As in scikit-learn, these two fit one class.
GOOD_FITS = [(LDA, "one class"), (NAIVE_BAYES, "one class")]


@pytest.mark.parametrize(("name", "kind"), [each for each in product(ALL, BAD_FITS) if each not in GOOD_FITS])
def test_a_bad_fit_is_refused_and_changes_nothing(name, kind):
    arguments, words = BAD_FITS[kind]
    fresh = build(name)
    earlier = pd.DataFrame(X[:, :2], columns=["a", "b"])
    fitted = build(name).fit(earlier, y == 0)
    before = fitted.predict_proba(earlier)
    for model in (fresh, fitted):
        with pytest.raises(ValueError, match=words):
            model.fit(*arguments)
    with pytest.raises(NotFittedError):
        fresh.predict(X)
    assert (fitted.n_features_in_, fitted.feature_names_in_.tolist()) == (2, ["a", "b"])
    assert fitted.classes_.tolist() == [False, True]
    assert_array_equal(fitted.predict_proba(earlier), before)


@pytest.mark.parametrize("name", STREAMING)
@pytest.mark.parametrize("bad", [replaced(X, (299, 1), np.nan), X[:, :2]], ids=["NaN", "narrow"])
def test_a_bad_chunk_leaves_no_trace(name, bad):
    model, untroubled = (build(name).partial_fit(X, y, classes=[0, 1, 2]) for _ in range(2))
    with pytest.raises(ValueError, match=r"column|features"):
        model.partial_fit(bad, y)
    assert_array_equal(
        model.partial_fit(X, y).predict_proba(X), untroubled.partial_fit(X, y).predict_proba(X)
    )


def test_an_interrupted_fit_changes_nothing(name):
    class Interruption:
        def __float__(self):
            raise KeyboardInterrupt

    model = build(name).fit(X, y)
    before = model.predict_proba(X)
    other, labels = datasets.plain(columns=5)
    other = other.astype(object)
    other[-1, -1] = Interruption()
    with pytest.raises(KeyboardInterrupt):
        model.fit(other, labels)
    assert (model.n_features_in_, len(model.classes_)) == (3, 3)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("method", SCORING)
def test_scoring_needs_a_fit_and_the_same_number_of_columns(name, method):
    with pytest.raises(NotFittedError):
        getattr(build(name), method)(X)
    model = build(name).fit(X, y)
    for columns in (2, 4):
        with pytest.raises(ValueError, match=rf"{columns} (features|columns)"):
            getattr(model, method)(np.ones((5, columns)))
