"""What every estimator shares: scoring through its `Predictor`, and checking its training data."""

import copy
import numbers
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic, Literal, TypeVar, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils import Tags

from fastclf.arrays import Array
from fastclf.estimators import overrides
from fastclf.estimators.editing import Assigned, Edits
from fastclf.estimators.sklearn_arguments import parameters_to_save
from fastclf.estimators.sklearn_private import CheckedEstimator, Constraints, Interval, StrOptions
from fastclf.kernels.single_row import PackedScorer
from fastclf.model_file import SavedModel, write_model
from fastclf.model_file.saved_model import FittedState
from fastclf.model_file.values import is_storable
from fastclf.registry import ESTIMATORS
from fastclf.rows.labelled import Dataset
from fastclf.rows.named import split_named
from fastclf.rows.sources import as_dataset, is_dask, is_query, training_data
from fastclf.schema import Columns
from fastclf.scoring.explainer import Explainer
from fastclf.scoring.predictor import Predictor, check_out, checked_k

Value = TypeVar("Value")
Scores = TypeVar("Scores", Array, tuple[Array, Array])
State = TypeVar("State", bound=FittedState, covariant=True)
CategoricalFeatures = Literal["from_dtype"] | Sequence[str | int | bool] | Array
FRACTION = Interval(numbers.Real, 0, 1, closed="both")
N_JOBS = [
    None,
    Interval(numbers.Integral, 1, None, closed="left"),
    Interval(numbers.Integral, None, -1, closed="right"),
]


class fitted(Generic[Value]):
    """A read-only attribute, derived from the fitted state, so that it cannot disagree with the scorer."""

    def __init__(self, derive: Callable[[Any], Value]) -> None:
        self._derive = derive
        self.__doc__ = derive.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: object, owner: type | None = None) -> Value:
        if estimator is None:
            return self  # type: ignore[return-value]
        return cast(Value, _frozen(self._derive(estimator)))

    def __set__(self, estimator: "Classifier[FittedState]", value: object) -> None:
        raise AttributeError(
            f"{self._name} is read-only; fit again, or convert a model with fastclf.from_sklearn"
        )


def _frozen(value: object) -> object:
    """Unlike a plain view, these arrays cannot be made writeable again."""
    if isinstance(value, dict):
        return {key: _frozen(each) for key, each in value.items()}
    return as_strided(value, writeable=False) if isinstance(value, np.ndarray) else value


class editable(fitted[Value]):
    """One that may be assigned or deleted, which the model's `Edits` record."""

    def __get__(self, estimator: object, owner: type | None = None) -> Value:
        edits = getattr(estimator, "_state", None)
        if isinstance(edits, Edits):
            if self._name in edits.values:
                if (value := edits.values[self._name]) is None:
                    raise AttributeError(f"{self._name} has been deleted")
                return cast(Value, value)
            if edits.base:
                # It can be read even while the assigned ones do not fit one another.
                estimator = copy.copy(estimator)
                vars(estimator)["_state"] = edits.base
        return super().__get__(estimator, owner)

    def __set__(self, estimator: "Classifier[FittedState]", value: object) -> None:
        state = vars(estimator).get("_state")
        edits = state if isinstance(state, Edits) else Edits(state, {})
        estimator._state = edits.including(self._name, value)

    def __delete__(self, estimator: "Classifier[FittedState]") -> None:
        self.__set__(estimator, None)


class Classifier(ClassifierMixin, CheckedEstimator, Generic[State]):  # type: ignore[misc]
    """A fit replaces `_state` in one step, so one that fails or is interrupted changes nothing.

    Every other method reads it once, so that a refit on another thread cannot give it parts of two models.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "categorical_features": [StrOptions({"from_dtype"}), "array-like"],
        "unseen": [StrOptions({"ignore", "error"})],
        "n_jobs": N_JOBS,
    }
    categorical_features: CategoricalFeatures
    unseen: str
    n_jobs: int | None
    _state: State | Edits[State]
    # The parameters that `sklearn_arguments.accepting` has added.
    _added_defaults: ClassVar[dict[str, object]] = {}
    # Which methods scikit-learn derives from which, and those whose source this class has overridden.
    _sources: ClassVar[overrides.Sources] = overrides.GENERATIVE
    _following: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        cls._following = overrides.following_overrides(cls, Classifier, cls._sources)

    def __sklearn_is_fitted__(self) -> bool:
        state = vars(self).get("_state")
        return state.is_a_model if isinstance(state, Edits) else state is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _fitted_state(self) -> State:
        try:
            state = self._state
        except AttributeError:
            raise self._not_fitted() from None
        if state.__class__ is not Edits:
            return state  # type: ignore[return-value]
        if not state.is_a_model:
            raise self._not_fitted()
        return state.state(self._edited)

    def _not_fitted(self) -> NotFittedError:
        return NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first")

    def _edited(self, base: State | None, assigned: Assigned) -> State:
        raise NotImplementedError

    def _state_to_go_on_from(self) -> State | None:
        return self._sorted_state("partial_fit") if self.__sklearn_is_fitted__() else None

    def _sorted_state(self, method: str) -> State:
        """For a method that finds labels among the classes by their order."""
        classes = (state := self._fitted_state).classes
        if not (classes[:-1] < classes[1:]).all():
            raise ValueError(f"{method} needs classes_ in sorted order; assign them so, or call fit")
        return state

    @editable
    def classes_(self) -> Array:
        return self._fitted_state.classes

    @editable
    def n_features_in_(self) -> int:
        return int(self._fitted_state.columns.count)

    @editable
    def feature_names_in_(self) -> Array:
        if (names := self._fitted_state.columns.names) is None:
            raise AttributeError("feature_names_in_ exists only after fitting on a table with named columns")
        return np.array(names, object)

    @fitted
    def categories_(self) -> dict[str | int, Array]:
        """The levels of each categorical column, by its name or else its position. None is that of a null."""
        columns = self._fitted_state.columns
        return {columns.key(at): levels.as_array() for at, levels in columns.levels.items()}

    @fitted
    def scorer_(self) -> PackedScorer:
        """The model as plain arrays, for `fastclf.score_row`."""
        return self._fitted_state.predictor.packed

    def _training_data(
        self, X: object, y: object, sample_weight: object, earlier: Columns | None = None
    ) -> Dataset:
        """Its columns have the levels of these rows, and any `earlier` ones."""
        self._check_parameters()
        if y is not None and not is_dask(y) and getattr(y, "shape", ())[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected; pass y.ravel()"
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        named = () if isinstance(self.categorical_features, str) else list(self.categorical_features)
        return training_data(X, y, sample_weight, earlier, self.n_jobs, type(self).__name__, named)

    def _with_rule_for_unseen(self, columns: Columns) -> Columns:
        refuses_unseen = self.unseen == "error"
        return (
            columns
            if columns.refuses_unseen == refuses_unseen
            else replace(columns, refuses_unseen=refuses_unseen)
        )

    def _apply(
        self,
        method: Callable[..., Scores],
        X: object,
        *arguments: object,
        predictor: Predictor | Explainer | None = None,
    ) -> Scores:
        """Call a method of the `Predictor` or `Explainer`, lazily if X is a Dask collection or lazy frame."""
        predictor = predictor or self._fitted_state.predictor
        if type(X) is not np.ndarray and (is_dask(X) or is_query(X)):
            from fastclf.scoring.lazy import apply_lazily

            return cast(Scores, apply_lazily(method, predictor, X, *arguments))
        return method(predictor, X, *arguments, n_jobs=self.n_jobs)

    def predict(self, X: object) -> Array:
        """The most probable class of each row. A tie goes to the first class."""
        if "predict" in self._following:
            return self._fitted_state.classes.take(overrides.best_of(self.decision_function(X)))
        return self._apply(Predictor.predict, X)

    def predict_proba(self, X: object, out: Array | None = None) -> Array:
        """Each class's probability, (n, K), in the order of `classes_`, written into `out` if it is given."""
        if "predict_proba" in self._following:
            return self._probabilities_by_override(X, out)
        return self._apply(Predictor.predict_proba, X, out)

    def _probabilities_by_override(self, X: object, out: Array | None) -> Array:
        if self._sources["predict_proba"] == "decision_function":
            probabilities = overrides.probabilities_of(self.decision_function(X))
        else:
            probabilities = np.exp(np.asarray(self.predict_log_proba(X)))
        if out is None:
            return probabilities
        check_out(out, probabilities.shape, probabilities.dtype.type, X)
        out[:] = probabilities
        return out

    def predict_log_proba(self, X: object) -> Array:
        """The logarithms of the probabilities, exact even where those round to 0 or 1."""
        if "predict_log_proba" in self._following:
            with np.errstate(divide="ignore"):
                return np.asarray(np.log(self.predict_proba(X)))
        return self._apply(Predictor.predict_log_proba, X)

    def decision_function(self, X: object) -> Array:
        """The second class's log-odds, (n,), or with more classes the scores before the softmax, (n, K)."""
        return self._apply(Predictor.decision_function, X)

    def predict_top_k(self, X: object, k: int) -> tuple[Array, Array]:
        """The labels and probabilities, (n, k) each, of each row's k most probable classes, best first."""
        if "predict_top_k" in self._following:
            classes = self._fitted_state.classes
            order, probabilities = overrides.leaders_of(self.predict_proba(X), checked_k(k, classes))
            return classes.take(order), probabilities
        return self._apply(Predictor.predict_top_k, X, k)

    def explain(self, X: object, k: int | None = None, towards: object = None) -> tuple[Array, Array]:
        """The columns and their contributions, (n, k) each, from the most positive down. QDA has none.

        A contribution is what a column adds to the score of the class `towards`, against the mean of the
        other classes' scores, less its average over the training rows. `towards` defaults to the second of
        two classes, and otherwise to each row's predicted one. Columns are given by name if the model has
        names, and otherwise by position. With no `k`, all are given.
        """
        return self._apply(Explainer.explain, X, k, towards, predictor=self._fitted_state.explainer)

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """The weighted share of rows whose class is predicted correctly."""
        if "predict" in self._following or getattr(self.predict, "__func__", None) is not Classifier.predict:
            return float(ClassifierMixin.score(self, *self._split_named(X, y, sample_weight)))
        predictor = self._fitted_state.predictor
        data = as_dataset(X, y, sample_weight, predictor.columns, self.n_jobs, predictor.name)
        correct, total = data.total(partial(predictor.count_correct, n_jobs=self.n_jobs))
        if not total:
            raise ValueError("every sample_weight is zero; give some rows weight")
        return float(correct / total)

    def to_sklearn(self) -> BaseEstimator:
        """Plain scikit-learn objects with the same probabilities: a pipeline if there are levels or fills."""
        from fastclf.estimators.conversion.exporting import exported
        from fastclf.estimators.conversion.steps import Step

        return exported(Step(self))

    def _split_named(self, X: object, y: object, sample_weight: object) -> Sequence[object]:
        """For scikit-learn's metrics, to which y and the weights cannot be names of columns.

        A subclass that predicts by itself need have no state.
        """
        columns = self._fitted_state.columns if self.__sklearn_is_fitted__() else None
        return split_named(X, columns, y=y, sample_weight=sample_weight)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `fastclf.load` opens."""
        state, name = self._fitted_state, type(self).__name__
        if name not in ESTIMATORS:
            raise TypeError(
                f"a model file holds only fastclf's own estimators, not the subclass {name}; pickle it"
            )
        self._check_parameters()
        parameters = parameters_to_save(self)
        for key in [key for key, value in parameters.items() if not is_storable(value)]:
            warnings.warn(
                f"{key} is a {type(parameters.pop(key)).__name__}, which a model file cannot hold. The "
                f"loaded model scores the same but has the default {key}; set it again before any "
                "further fit.",
                stacklevel=3,
            )
        write_model(path, SavedModel(name, parameters, state))


def coef_names(estimator: Classifier[FittedState]) -> Array:
    """A name for each column of `coef_`: `income`, `city=Oslo` or `income is missing`."""
    return np.array(estimator._fitted_state.columns.feature_names(), object)
