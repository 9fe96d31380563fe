"""`from_sklearn` gives the source's probabilities, and names what it cannot convert."""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.covariance import OAS
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import fastclf
from tests import datasets, reference
from tests.scikit_learn import LOGISTIC_DEFAULTS, is_unbiased, logistic, with_params

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

LDA, QDA = LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
KINDS = [LDA(), LDA(solver="lsqr"), QDA(), GaussianNB(), LogisticRegression()]
SGD = SGDClassifier(loss="log_loss", random_state=0)
SOURCES = [
    *KINDS,
    LDA(store_covariance=True),
    LDA(solver="eigen"),
    LDA(solver="lsqr", shrinkage="auto"),
    LDA(solver="eigen", shrinkage=0.3),
    LDA(solver="lsqr", covariance_estimator=OAS()),
    QDA(reg_param=0.2),
    GaussianNB(var_smoothing=0.1),
    logistic(C=np.inf),
    LogisticRegression(fit_intercept=False, class_weight="balanced"),
    logistic(solver="saga", l1_ratio=0.5, C=0.05, max_iter=20, random_state=0),
]
SCALERS = [
    None,
    StandardScaler(),
    StandardScaler(with_mean=False),
    StandardScaler(with_std=False),
    StandardScaler(with_mean=False, with_std=False),
]
kinds = pytest.mark.parametrize("source", [*KINDS, SGD], ids=repr)
class_counts = pytest.mark.parametrize("classes", [2, 4])


def raw(classes=2):
    X, y = datasets.correlated(300, 5, classes)
    return X * [0.1, 1, 3, 10, 30] + [5, -3, 0, 40, 100], y


def behind(scaler, source):
    return clone(source if scaler is None else make_pipeline(scaler, source))


def assert_converts(source, X):
    converted = fastclf.from_sklearn(source)
    for rows in (X, X[:1]):
        assert_allclose(converted.predict_proba(rows), source.predict_proba(rows), rtol=0, atol=1e-9)
    assert_array_equal(converted.classes_, source.classes_)
    assert_array_equal(converted.predict(X), source.predict(X))
    return converted


@class_counts
@pytest.mark.parametrize("source", SOURCES, ids=repr)
def test_probabilities_are_the_sources(source, classes):
    X, y = raw(classes)
    for scaler in SCALERS:
        assert_converts(behind(scaler, source).fit(X, y), X)


@class_counts
def test_qda_by_eigenvalues(classes):
    X, y = raw(classes)
    for scaler in SCALERS:
        source = behind(scaler, with_params(QDA(), solver="eigen", shrinkage="auto")).fit(X, y)
        assert assert_converts(source, X).shrinkage == "auto"


def test_qda_with_fewer_rows_in_a_class_than_columns():
    X, y = raw()
    y = np.where(np.arange(len(y)) < 3, 2, y)
    try:
        with warnings.catch_warnings(action="ignore"):
            source = QDA(reg_param=0.1).fit(X, y)
    except np.linalg.LinAlgError:
        pytest.skip("this scikit-learn refuses such a class")
    assert_converts(source, X)


@pytest.mark.parametrize(("C", "l1_ratio"), [(1.0, 0.0), (0.25, 0.0), (4.0, 1.0), (0.5, 0.5), (np.inf, 0.0)])
def test_the_penalty_is_carried_over(C, l1_ratio):
    X, y = raw()
    converted = assert_converts(logistic(C, l1_ratio, solver="saga", max_iter=5).fit(X, y), X)
    assert (converted.C, converted.l1_ratio) == (C, l1_ratio)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"C": 0.25}, (0.25, 0.0)),
        ({"C": np.inf}, (np.inf, 0.0)),
        ({"alpha": 0, "l1_ratio": 0.5}, (np.inf, 0.0)),
        ({"C": 0.25, "penalty": None}, (np.inf, 0.0)),
        ({"C": 0.25, "penalty": "l1"}, (0.25, 1.0)),
        ({"penalty": "l2", "l1_ratio": 0.5}, (1.0, 0.0)),
    ],
    ids=str,
)
def test_deprecated_and_overriding_spellings_of_the_penalty(params, expected):
    X, y = raw()
    source = with_params(LogisticRegression(solver="saga", max_iter=5), **params).fit(X, y)
    converted = assert_converts(source, X)
    assert (converted.C, converted.l1_ratio) == expected


@pytest.mark.skipif("multi_class" not in LOGISTIC_DEFAULTS, reason="this scikit-learn fits only the softmax")
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("params", [{"multi_class": "ovr"}, {"solver": "liblinear"}], ids=str)
def test_one_against_the_rest_is_a_softmax_only_for_two_classes(params):
    assert_converts(LogisticRegression(**params).fit(*raw()), raw()[0])
    with pytest.raises(ValueError, match="3 classes are fitted one against the rest"):
        fastclf.from_sklearn(LogisticRegression(**params).fit(*raw(3)))


@class_counts
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_softmax_that_was_asked_for_by_name(classes):
    X, y = raw(classes)
    for scaler in SCALERS:
        source = with_params(LogisticRegression(), multi_class="multinomial")
        assert_converts(behind(scaler, source).fit(X, y), X)


@pytest.mark.parametrize("params", [{}, {"average": True}, {"penalty": None}, {"penalty": "l1"}], ids=str)
def test_two_class_sgd(params):
    X, y = raw()
    for scaler in SCALERS:
        assert_converts(behind(scaler, clone(SGD).set_params(**params)).fit(X, y), X)


@class_counts
@pytest.mark.parametrize("source", [*KINDS[:4], LDA(store_covariance=True)], ids=repr)
def test_given_priors(source, classes):
    X, y = raw(classes)
    priors = np.arange(1, classes + 1) / sum(range(classes + 1))
    converted = assert_converts(clone(source).set_params(priors=priors).fit(X, y), X)
    assert_allclose(converted.priors_, priors)


@kinds
@pytest.mark.parametrize("scaler", SCALERS[:2], ids=repr)
def test_a_model_fitted_on_float32(source, scaler):
    X, y = raw()
    assert_converts(behind(scaler, source).fit(X.astype(np.float32), y), X)


@kinds
def test_float32_rows_of_timestamps_and_mixed_scales(source):
    X, y = raw()
    X = (X * [1e-6, 1, 1e6, 1, 1e4] + [0, 1e4, 0, 0, 1.7e9]).astype(np.float32)
    fitted = behind(StandardScaler(), source).fit(X.astype(float), y)
    converted = assert_converts(fitted, X.astype(float))
    assert_allclose(converted.predict_proba(X), fitted.predict_proba(X.astype(float)), rtol=0, atol=1e-4)


@pytest.mark.parametrize("source", [*KINDS[:2], QDA(reg_param=0.01), *KINDS[3:]], ids=repr)
def test_real_data_with_a_constant_and_a_duplicate_column(source):
    X, y = load_breast_cancer(return_X_y=True)
    X = np.column_stack([X, np.ones(len(X)), X[:, 0]])
    assert_converts(behind(StandardScaler(), source).fit(X, y), X)


@pytest.mark.parametrize(
    "source", [logistic(solver="saga", l1_ratio=1, C=0.1, random_state=0), SGD], ids=repr
)
def test_sparsified_coefficients_and_sparse_rows(source):
    X, y = raw()
    X = sparse.csr_array(np.where(np.median(X, axis=0) < X, X, 0))
    fitted = behind(StandardScaler(with_mean=False), source).fit(X, y)
    fitted[-1].sparsify()
    assert_converts(fitted, X)


@kinds
@pytest.mark.parametrize("scaler", SCALERS[:2], ids=repr)
def test_names_and_labels_survive_saving_and_pickling(source, scaler, tmp_path):
    X, y = raw()
    X, y = pd.DataFrame(X, columns=list("abcde")), pd.Series(np.array(["no", "yes"])[y])
    converted = assert_converts(behind(scaler, source).fit(X, y), X)
    converted.save(tmp_path / "model.npz")
    for copy in (converted, pickle.loads(pickle.dumps(converted)), fastclf.load(tmp_path / "model.npz")):
        assert copy.feature_names_in_.tolist() == list("abcde")
        assert_array_equal(copy.predict_proba(X[list("edcba")]), converted.predict_proba(X))
        assert_array_equal(copy.predict(X), converted.predict(X))


def test_an_lda_that_kept_no_covariance_refuses_densities(tmp_path):
    X, y = raw(3)
    fastclf.from_sklearn(LDA().fit(X, y)).save(tmp_path / "model.npz")
    converted = fastclf.load(tmp_path / "model.npz")
    assert not hasattr(converted, "covariance_")
    with pytest.raises(ValueError, match="no model of the rows' density"):
        converted.score_samples(X)


@class_counts
@pytest.mark.parametrize(
    ("source", "oracle"),
    [
        (LDA(solver="lsqr"), reference.lda),
        (LDA(store_covariance=True), partial(reference.lda, unbiased=is_unbiased(LDA()))),
        (QDA(), partial(reference.qda, unbiased=is_unbiased(QDA()))),
        (GaussianNB(), reference.naive_bayes),
    ],
    ids=["lsqr", "svd", "qda", "naive Bayes"],
)
def test_densities_and_new_priors_are_in_the_raw_columns(source, oracle, classes):
    X, y = raw(classes)
    converted = fastclf.from_sklearn(behind(StandardScaler(), source).fit(X, y))
    assert_allclose(converted.means_, oracle(X, y).means)
    assert_allclose(converted.predict_joint_log_proba(X), oracle(X, y).predict_joint_log_proba(X))
    equal = np.full(classes, 1 / classes)
    assert_allclose(
        converted.with_priors(equal).predict_proba(X), oracle(X, y, priors=equal).predict_proba(X)
    )
    if not isinstance(source, GaussianNB):
        covariances = oracle(X, y).covariances
        assert_allclose(np.broadcast_to(converted.covariance_, covariances.shape), covariances)


@class_counts
def test_an_lda_with_no_covariance_keeps_its_discriminant_coordinates(classes):
    X, y = raw(classes)
    source = behind(StandardScaler(), LDA()).fit(X, y)
    converted, coordinates = fastclf.from_sklearn(source), source.transform(X)
    assert_allclose(np.abs(converted.transform(X)), np.abs(coordinates), atol=1e-9)
    assert_allclose(converted.explained_variance_ratio_, source[-1].explained_variance_ratio_)


@kinds
def test_the_result_stands_alone_and_can_be_fitted_afresh(source):
    X, y = raw()
    source = clone(source).fit(X, y)
    converted = fastclf.from_sklearn(source)
    before = converted.predict_proba(X)
    for attribute in vars(source).values():
        if isinstance(attribute, np.ndarray):
            attribute[...] = 0
    assert_array_equal(converted.predict_proba(X), before)
    assert_array_equal(converted.classes_, [0, 1])
    assert_array_equal(converted.fit(X, y).predict_proba(X), clone(converted).fit(X, y).predict_proba(X))


def test_partial_fit_says_that_there_are_no_moments():
    X, y = raw()
    with pytest.raises(ValueError, match="no moments to add to"):
        fastclf.from_sklearn(GaussianNB().fit(X, y)).partial_fit(X, y)


def test_steps_that_pass_through_are_passed_over():
    X, y = raw()
    assert_converts(Pipeline([("a", "passthrough"), ("b", StandardScaler()), ("c", LDA())]).fit(X, y), X)


class Recalibrated(LogisticRegression):
    pass


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        (MultinomialNB(), TypeError, "MultinomialNB"),
        (Recalibrated(), TypeError, "Recalibrated"),
        (make_pipeline(PCA(), LDA()), TypeError, "PCA"),
        (SGDClassifier(), ValueError, "hinge"),
        (SGD, ValueError, "3 classes are fitted one against the rest"),
        (LDA(priors=[0, 0.5, 0.5]), ValueError, "a prior or a variance of zero"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_refusals_name_their_cause(source, error, words):
    X, y = raw(3)
    with pytest.raises(error, match=words):
        fastclf.from_sklearn(clone(source).fit(np.abs(X), y))


def test_classes_that_were_put_in_another_order_are_refused():
    source = LogisticRegression().fit(*raw())
    source.classes_ = np.array(["stays", "leaves"])
    with pytest.raises(ValueError, match="classes_ are not distinct and sorted"):
        fastclf.from_sklearn(source)


def test_naive_bayes_with_a_class_that_has_no_rows():
    X, y = raw()
    with np.errstate(divide="ignore"):
        assert_converts(GaussianNB().partial_fit(X, y, classes=[0, 1, 2]), X)
    with pytest.raises(ValueError, match="class 2 has a prior but no rows"):
        fastclf.from_sklearn(GaussianNB(priors=[0.2, 0.3, 0.5]).partial_fit(X, y, classes=[0, 1, 2]))


@pytest.mark.parametrize("source", [LDA(), make_pipeline(StandardScaler(), GaussianNB())], ids=repr)
def test_an_unfitted_model_is_refused(source):
    with pytest.raises(NotFittedError):
        fastclf.from_sklearn(source)
