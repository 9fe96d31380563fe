"""`warm_up`: compiling, or loading from the cache, what later calls will need."""

from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from itertools import product

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

import fastclf
from fastclf.arrays import Array
from fastclf.errors import BadRowError
from fastclf.estimators.base import Classifier
from fastclf.estimators.discriminant import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastclf.estimators.gaussian import GaussianScoring
from fastclf.gaussian.state import SCORER_TYPES
from fastclf.machinery.threads import spread_address
from fastclf.model_file.saved_model import FittedState
from fastclf.registry import ESTIMATORS
from fastclf.rows.coded import CodedRows, no_numbers
from fastclf.rows.codes import NO_TABLE, Codes
from fastclf.rows.columns import as_rows
from fastclf.rows.filled import filled
from fastclf.rows.labelled import UNWEIGHTED
from fastclf.rows.vectors import VectorRows
from fastclf.schema import Columns
from fastclf.scorers import LinearScorer, QuadraticScorer
from fastclf.scoring.contributions import Training
from fastclf.scoring.explainer import Explainer
from fastclf.scoring.predictor import Predictor

# Fits of float32 rows use float32 arithmetic only when there are enough of them.
_FIT_SHAPES = (600, 4), (2**16, 32)
_INDEX_DTYPES = np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32


def warm_up(
    *models: object,
    dtypes: Iterable[DTypeLike] = (np.float32, np.float64, np.int64, np.bool_),
    sparse: bool = False,
    fit: bool = False,
    parallel: bool = True,
) -> None:
    """Make ready the code that scoring needs, so that no request waits for the compiler.

    Parameters
    ----------
    models : estimators, fitted or not, or their classes or names. None at all means every estimator.
        An estimator's `missing` is honoured, and a fitted one also lays out its weights.
    dtypes : those of the arrays and table columns that will come.
    sparse : prepare for sparse rows too.
    fit : prepare for fitting too, with integer labels. This fits copies on made-up rows.
    parallel : start the threads. Pass False in a process that will fork its workers, since the
        child of a process whose threads have started runs on one.
    """
    wanted = [np.dtype(dtype) for dtype in dtypes]
    if not wanted or any(dtype.kind not in "biuf" for dtype in wanted):
        raise ValueError(f"dtypes is {wanted}; pass one or more dtypes of real numbers or booleans")
    estimators = [_estimator_of(model) for model in models or ESTIMATORS]
    import_module("fastclf.rows.matching")
    if parallel:
        spread_address()
    for estimator, dtype in product(estimators, wanted):
        _warm_scoring(estimator, dtype, sparse)
        if fit:
            _warm_fitting(estimator, dtype, sparse, parallel)


def _estimator_of(model: object) -> Classifier[FittedState]:
    if isinstance(model, str) and model in ESTIMATORS:
        model = getattr(fastclf, model)
    if isinstance(model, type) and issubclass(model, Classifier):
        model = model()
    if not isinstance(model, Classifier):
        raise TypeError(
            f"cannot warm up {model!r}; pass a fastclf estimator, its class, "
            f"or one of {', '.join(ESTIMATORS)}"
        )
    return model


def _stand_in(estimator: Classifier[FittedState]) -> Predictor:
    """A model of one column and two classes. Sizes are no part of a kernel's signature."""

    name = next(base.__name__ for base in type(estimator).__mro__ if base.__name__ in ESTIMATORS)
    if not isinstance(estimator, GaussianScoring):
        return Predictor(name, Columns(1), np.arange(2), LinearScorer.zeros(np.zeros(1), 2))
    scorer_type, density_type = SCORER_TYPES[ESTIMATORS[name].covariance]
    scorer, density = scorer_type.zeros(np.zeros(1), 2), density_type.zeros(np.zeros(1), 2)
    # A density with no slope could not be marginalised.
    scorer.weights[:] = density.weights[:] = 1
    return Predictor(name, Columns(1), np.arange(2), scorer, density, estimator.missing == "marginalize")


def _explainer_of(estimator: Classifier[FittedState], predictor: Predictor) -> Explainer | None:
    """None for a model that cannot be explained."""
    if estimator.__sklearn_is_fitted__():
        with suppress(ValueError):
            return estimator._fitted_state.explainer
    elif not isinstance(predictor.scorer, QuadraticScorer):
        return Explainer(predictor, Training(np.ones(2, bool), np.zeros(1)))
    return None


def _forms(X: Array, sparse: bool) -> list[Array | csr_array]:
    """The same rows in each form that has code of its own. A table's columns are read as strided ones are."""
    forms: list[Array | csr_array] = [X, np.repeat(X, 2, axis=1)[:, ::2]]
    for index in [np.int32, np.int64] if sparse and X.dtype != np.float16 else []:
        matrix = csr_array(X)
        matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
        forms.append(matrix)
    return forms


def _warm_scoring(estimator: Classifier[FittedState], dtype: np.dtype[np.generic], sparse: bool) -> None:
    is_fitted = estimator.__sklearn_is_fitted__()
    predictor = estimator._fitted_state.predictor if is_fitted else _stand_in(estimator)
    given, explainer = np.zeros((2, predictor.columns.count), dtype), _explainer_of(estimator, predictor)
    if predictor.columns.levels:
        _warm_levels(predictor, explainer, given)
        if isinstance(predictor.density, QuadraticScorer):
            # An unseen level sends its row to a quadratic model of the other columns.
            _warm_scoring(
                QuadraticDiscriminantAnalysis(missing=estimator.get_params()["missing"]), dtype, False
            )
            _warm_scoring(type(estimator)(missing=estimator.get_params()["missing"]), dtype, False)
        return
    # A hole sends its row through the careful pass, as rows that float32 cannot be trusted with are sent.
    holed = given.astype(as_rows(given).real)
    holed[-1, 0] = np.nan
    for X in [*_forms(given, sparse), *_forms(holed, sparse)]:
        next(as_rows(X).blocks(np.float64, 2))
        predictor.predict_proba(X[:1])
        with suppress(BadRowError):
            predictor.predict_log_proba(X)
        with suppress(BadRowError):
            if predictor.density is not None:
                predictor.score_samples(X)
        with suppress(BadRowError):
            if explainer:
                explainer.explain(X, 1)
    if is_fitted and isinstance(estimator, LinearDiscriminantAnalysis):
        _ = estimator.scalings_


def _warm_levels(predictor: Predictor, explainer: Explainer | None, given: Array) -> None:
    """Tables bring indexes of any width, and a hole sends its row through the careful pass."""
    columns, real = predictor.columns, as_rows(given).real
    for cells, index in product((given, np.full(given.shape, np.nan, real)), _INDEX_DTYPES):
        numbers = no_numbers(len(cells))
        if columns.numeric:
            numbers = filled(VectorRows([cells[:, at] for at in columns.numeric], real), columns)
        codes = [Codes(np.zeros(len(cells), index))] * len(columns.levels)
        rows = CodedRows(numbers, codes, columns.places)
        rows.level_weights(UNWEIGHTED, NO_TABLE, 1, 1)
        with suppress(BadRowError):
            predictor.predict_log_proba(rows)
            if predictor.density is not None:
                predictor.score_samples(rows)
            if explainer:
                explainer.explain(rows, 1)


def _warm_fitting(
    estimator: Classifier[FittedState], dtype: np.dtype[np.generic], sparse: bool, parallel: bool
) -> None:
    """Only the settings that choose kernels are kept, since others may not suit the made-up rows."""
    settings = {
        key: value
        for key, value in estimator.get_params().items()
        if key in ("penalty", "l1_ratio", "l1_ratios", "missing")
    }
    copy = type(estimator)().set_params(**settings, n_jobs=None if parallel else 1)
    random = np.random.default_rng(0)
    for shape, n_classes in product(_FIT_SHAPES, (2, 3)):
        y = random.integers(n_classes, size=shape[0])
        X = (random.random(shape) < 0.3 + 0.05 * y[:, None]).astype(dtype)
        for form in _forms(X, sparse):
            copy.fit(form, y).score(form, y)
        if copy.__sklearn_tags__().input_tags.allow_nan:
            holed = X.astype(as_rows(X).real)
            holed[0, 0] = np.nan
            copy.fit(holed, y)
