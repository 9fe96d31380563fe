"""What every estimator shares: scoring through its `Predictor`, and checking its training data."""

import numbers
import os
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils._param_validation import Interval

from fastclf.arrays import Array
from fastclf.rows.labelled import Dataset
from fastclf.rows.sources import as_dataset, is_dask, unwrapped
from fastclf.schema import Columns
from fastclf.scorers import Scorer
from fastclf.scoring.predictor import Predictor

Value = TypeVar("Value")
FRACTION = Interval(numbers.Real, 0, 1, closed="both")
N_JOBS = [
    None,
    Interval(numbers.Integral, 1, None, closed="left"),
    Interval(numbers.Integral, None, -1, closed="right"),
]

_PLAIN_TYPES = frozenset({type(None), bool, int, float, str})
_last_valid: dict[type, tuple[Any, ...] | None] = {}


class fitted(Generic[Value]):
    """A read-only attribute, derived from the fitted state, so that it cannot disagree with the scorer."""

    def __init__(self, derive: Callable[[Any], Value]) -> None:
        self._derive = derive
        self.__doc__ = derive.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Value:
        if estimator is None:
            return self  # type: ignore[return-value]
        value: Any = self._derive(estimator)
        if isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        return value  # type: ignore[no-any-return]

    def __set__(self, estimator: Any, value: Any) -> None:
        raise AttributeError(
            f"{self._name} is read-only; fit again, or convert a model with fastclf.from_sklearn"
        )


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A fit replaces `_state` in one step, so one that fails or is interrupted changes nothing.

    Every other method reads it once, so that a refit on another thread cannot give it parts of two models.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {"n_jobs": N_JOBS}
    n_jobs: int | None

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn inspects the signature at every fit, which is a tenth of a small one."""
        return list(super()._get_param_names())

    def _validate_params(self) -> None:
        """Plain values that have passed once are not checked again, which takes a sixth of a small fit."""
        values = [getattr(self, name) for name in self._get_param_names()]
        kinds = [*map(type, values)]
        key = (*kinds, *values) if _PLAIN_TYPES.issuperset(kinds) else None
        if key is None or key != _last_valid.get(type(self)):
            super()._validate_params()
            _last_valid[type(self)] = key

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _fit(self) -> Any:
        """The fitted state, which has `columns`, `classes` and a `predictor`."""
        try:
            return self.__dict__["_state"]
        except KeyError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first") from None

    @fitted
    def classes_(self) -> Array:
        return self._fit.classes  # type: ignore[no-any-return]

    @fitted
    def n_features_in_(self) -> int:
        return int(self._fit.columns.count)

    @fitted
    def feature_names_in_(self) -> Array:
        if (names := self._fit.columns.names) is None:
            raise AttributeError("feature_names_in_ exists only after fitting on a table with named columns")
        return np.array(names, object)

    @fitted
    def scorer_(self) -> Scorer:
        """The model as plain arrays, for `fastclf.score_row`."""
        return self._fit.predictor.scorer  # type: ignore[no-any-return]

    def _training_data(self, X: Any, y: Any, sample_weight: Any, expected: Columns | None = None) -> Dataset:
        self._validate_params()
        if y is not None and not is_dask(y) and getattr(y, "shape", ())[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected; pass y.ravel()"
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        return as_dataset(X, y, sample_weight, expected, self.n_jobs, type(self).__name__)

    def _apply(
        self, method: Callable[..., Value], X: Any, *arguments: Any, predictor: Predictor | None = None
    ) -> Value:
        """Call a method of `Predictor`, lazily if X is a Dask collection."""
        predictor = predictor or self._fit.predictor
        if type(X) is not np.ndarray and is_dask(X):
            from fastclf.scoring.lazy import apply_lazily

            return apply_lazily(method, predictor, unwrapped(X), *arguments)  # type: ignore[no-any-return]
        return method(predictor, X, *arguments, n_jobs=self.n_jobs)

    def predict(self, X: Any) -> Array:
        """The most probable class of each row. A tie goes to the first class."""
        return self._apply(Predictor.predict, X)

    def predict_proba(self, X: Any, out: Array | None = None) -> Array:
        """Each class's probability, (n, K), in the order of `classes_`, written into `out` if it is given."""
        return self._apply(Predictor.predict_proba, X, out)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of the probabilities, exact even where those round to 0 or 1."""
        return self._apply(Predictor.predict_log_proba, X)

    def decision_function(self, X: Any) -> Array:
        """The second class's log-odds, (n,), or with more classes the scores before the softmax, (n, K)."""
        return self._apply(Predictor.decision_function, X)

    def predict_top_k(self, X: Any, k: int) -> tuple[Array, Array]:
        """The labels and probabilities, (n, k) each, of each row's k most probable classes, best first."""
        return self._apply(Predictor.predict_top_k, X, k)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of rows whose class is predicted correctly."""
        predictor = self._fit.predictor
        data = as_dataset(X, y, sample_weight, predictor.columns, self.n_jobs, predictor.name)
        correct, total = data.total(partial(predictor.count_correct, n_jobs=self.n_jobs))
        if not total:
            raise ValueError("every sample_weight is zero; give some rows weight")
        return float(correct / total)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `fastclf.load` opens."""
        from fastclf.estimators.persistence import save

        save(self, path)
