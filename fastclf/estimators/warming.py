"""`warm_up`: compiling, or loading from the cache, what later calls will need."""

from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import fastclf
from fastclf.arrays import Array
from fastclf.errors import BadRowError
from fastclf.estimators.base import Classifier
from fastclf.estimators.discriminant import LinearDiscriminantAnalysis
from fastclf.estimators.gaussian import GaussianScoring
from fastclf.kernels.single_row import DIAGONAL, LINEAR, QUADRATIC, SHARED
from fastclf.machinery.threads import spread_address
from fastclf.rows.columns import as_rows
from fastclf.schema import Columns
from fastclf.scorers import Scorer
from fastclf.scoring.predictor import Predictor

# The kinds of each estimator's scorer and density.
_KINDS = {
    "LinearDiscriminantAnalysis": (LINEAR, SHARED),
    "QuadraticDiscriminantAnalysis": (QUADRATIC, QUADRATIC),
    "DiscriminantAnalysisCV": (QUADRATIC, QUADRATIC),
    "GaussianNB": (DIAGONAL, DIAGONAL),
    "LogisticRegression": (LINEAR, None),
    "MiniBatchLogisticRegression": (LINEAR, None),
}
# Fits of float32 rows use float32 arithmetic only when there are enough of them.
_FIT_SHAPES = (600, 4), (2**16, 32)


def warm_up(
    *models: Any,
    dtypes: Iterable[Any] = (np.float32, np.float64, np.int64, np.bool_),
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
    dtypes = [np.dtype(dtype) for dtype in dtypes]
    if not dtypes or any(dtype.kind not in "biuf" for dtype in dtypes):
        raise ValueError(f"dtypes is {dtypes}; pass one or more dtypes of real numbers or booleans")
    estimators = [_estimator_of(model) for model in models or _KINDS]
    import_module("fastclf.rows.matching")
    if parallel:
        spread_address()
    for estimator, dtype in product(estimators, dtypes):
        _warm_scoring(estimator, dtype, sparse)
        if fit:
            _warm_fitting(estimator, dtype, sparse, parallel)


def _estimator_of(model: Any) -> Classifier:
    if isinstance(model, str) and model in _KINDS:
        model = getattr(fastclf, model)
    if isinstance(model, type) and issubclass(model, Classifier):
        model = model()
    if not isinstance(model, Classifier):
        raise TypeError(
            f"cannot warm up {model!r}; pass a fastclf estimator, its class, or one of {', '.join(_KINDS)}"
        )
    return model


def _stand_in(estimator: Classifier) -> Predictor:
    """A model of one column and two classes. Sizes are no part of a kernel's signature."""

    def scorer(kind: int) -> Scorer:
        n_lines = {LINEAR: 1, DIAGONAL: 4, QUADRATIC: 2, SHARED: 2}[kind]
        return Scorer(kind, np.zeros(1), np.ones((n_lines, 2)), np.zeros(2), np.empty((0, 1)))

    name = next(base.__name__ for base in type(estimator).__mro__ if base.__name__ in _KINDS)
    kind, density_kind = _KINDS[name]
    marginalize = isinstance(estimator, GaussianScoring) and estimator.missing == "marginalize"
    density = None if density_kind is None else scorer(density_kind)
    return Predictor(name, Columns(1), np.arange(2), scorer(kind), density, marginalize)


def _forms(X: Array, sparse: bool) -> list[Any]:
    """The same rows in each form that has code of its own. A table's columns are read as strided ones are."""
    forms: list[Any] = [X, np.repeat(X, 2, axis=1)[:, ::2]]
    for index in [np.int32, np.int64] if sparse and X.dtype != np.float16 else []:
        matrix = csr_array(X)
        matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
        forms.append(matrix)
    return forms


def _warm_scoring(estimator: Classifier, dtype: np.dtype[Any], sparse: bool) -> None:
    is_fitted = estimator.__sklearn_is_fitted__()
    predictor = estimator._fit.predictor if is_fitted else _stand_in(estimator)
    given = np.zeros((2, predictor.columns.n_features), dtype)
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
    if is_fitted and isinstance(estimator, LinearDiscriminantAnalysis):
        _ = estimator.scalings_


def _warm_fitting(estimator: Classifier, dtype: np.dtype[Any], sparse: bool, parallel: bool) -> None:
    """Only the settings that choose kernels are kept, since others may not suit the made-up rows."""
    settings = {key: value for key, value in estimator.get_params().items() if key in ("l1_ratio", "missing")}
    copy = type(estimator)().set_params(**settings, n_jobs=None if parallel else 1)
    random = np.random.default_rng(0)
    for shape, n_classes in product(_FIT_SHAPES, (2, 3)):
        y = random.integers(n_classes, size=shape[0])
        X = (random.random(shape) < 0.3 + 0.05 * y[:, None]).astype(dtype)
        for form in _forms(X, sparse):
            copy.fit(form, y).score(form, y)
