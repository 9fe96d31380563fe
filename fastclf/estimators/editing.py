"""`Edits`: what has been assigned to a model's fitted attributes, and the state that follows from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Generic, TypeAlias, TypeVar

import numpy as np
from sklearn.exceptions import NotFittedError

from fastclf.arrays import Array
from fastclf.gaussian.moments import ClassMoments
from fastclf.gaussian.state import GaussianState, Likelihoods
from fastclf.logistic.state import LogisticState, is_sound_intercept, split_intercept
from fastclf.model_file.saved_model import FittedState
from fastclf.priors import log_priors_of
from fastclf.schema import Columns
from fastclf.scorers import LinearScorer, PooledScorer, logit_count

State = TypeVar("State", bound=FittedState, covariant=True)
# Copies of the assigned values, by the attribute's name. None is for one that was deleted.
Assigned: TypeAlias = Mapping[str, Array | None]


@dataclass(frozen=True, eq=False)
class Edits(Generic[State]):
    """They are checked when the model is next used, since between two assignments the shapes may not fit.

    The `values` are the user's own objects, as in scikit-learn. So each use looks for a change in place.
    """

    base: State | None
    values: Mapping[str, object]
    _latest: list[tuple[Assigned, State]] = field(default_factory=list)

    def including(self, name: str, value: object) -> "Edits[State]":
        return Edits(self.base, {**self.values, name: value})

    @property
    def is_a_model(self) -> bool:
        return self.values.get("coef_", self.base) is not None

    def assigned(self) -> Assigned:
        return {name: _copied(value) for name, value in self.values.items()}

    def state(self, build: Callable[[State | None, Assigned], State]) -> State:
        assigned = self.assigned()
        for seen, state in self._latest:
            if all(map(_are_equal, seen.values(), assigned.values())):
                return state
        state = build(self.base, assigned)
        self._latest[:] = [(assigned, state)]
        return state


def _copied(value: object) -> Array | None:
    return None if value is None else np.array(value.toarray() if hasattr(value, "toarray") else value)


def _are_equal(a: Array | None, b: Array | None) -> bool:
    return a is b if a is None or b is None else np.array_equal(a, b)


def _required(assigned: Assigned, name: str, fitted: Array | None) -> Array:
    if (value := assigned.get(name, fitted)) is None:
        raise NotFittedError(f"this model has no {name}; assign coef_, intercept_ and classes_, or call fit")
    return value


def _classes(base: FittedState | None, assigned: Assigned) -> Array:
    classes = _required(assigned, "classes_", base.classes if base else None)
    if classes.ndim != 1 or len(np.unique(classes)) < len(classes):
        raise ValueError(f"classes_ is {classes!r}; assign a flat list of different labels")
    return classes


def _columns(own: Columns, assigned: Assigned) -> Columns:
    count, names = assigned.get("n_features_in_"), assigned.get("feature_names_in_", own.names)
    if count is not None and not (count.shape == () and count.dtype.kind in "iu" and count > 0):
        raise ValueError(f"n_features_in_ is {count}; assign a positive whole number")
    columns = own if count is None else replace(own, count=int(count))
    if columns.count != own.count and (own.levels or own.fills):
        raise ValueError(
            f"n_features_in_ must stay {own.count}, since the model has levels or fills for those columns; "
            "fit it again on the others"
        )
    if names is None:
        return replace(columns, names=None)
    given = np.array(names, object).ravel().tolist()
    if not (all(isinstance(name, str) for name in given) and len(set(given)) == len(given) == columns.count):
        raise ValueError(
            f"feature_names_in_ does not hold {columns.count} different texts, one for each column; "
            "assign those, or delete it"
        )
    return replace(columns, names=tuple(given))


def _numbers(assigned: Assigned, name: str, fitted: Array | None) -> Array:
    if (values := _required(assigned, name, fitted)).dtype.kind not in "biuf":
        raise ValueError(f"{name} holds {values.dtype} values; assign real numbers")
    return np.array(values, np.float64, order="C")


def _linear_model(
    base: FittedState | None, coef: Array | None, intercept: Array | None, assigned: Assigned
) -> tuple[Columns, Array, Array, Array]:
    """The columns, classes, coefficients and intercepts, each as assigned or else as fitted."""
    coef, intercept = _numbers(assigned, "coef_", coef), _numbers(assigned, "intercept_", intercept)
    columns = _columns(
        base.columns if base else Columns(coef.shape[-1] if coef.size and coef.ndim else 1), assigned
    )
    classes = _classes(base, assigned)
    if len(classes) < 2:
        raise ValueError("classes_ has under two labels, and coefficients need two; assign more")
    shape = logit_count(len(classes)), columns.n_features
    if coef.shape != shape:
        raise ValueError(
            f"coef_ has shape {coef.shape}, but {len(classes)} classes and {columns.n_features} features "
            f"need {shape}; assign coef_, classes_ and n_features_in_ so that they agree"
        )
    if intercept.shape not in ((), (1,), shape[:1]):
        raise ValueError(
            f"intercept_ has shape {intercept.shape}, but coef_ has {len(coef)} rows; assign one for each"
        )
    intercept = intercept + np.zeros(len(coef))
    if not (np.isfinite(coef).all() and is_sound_intercept(intercept)):
        raise ValueError("coef_ or intercept_ holds NaN or infinity; assign finite numbers")
    return columns, classes, coef, intercept


def edited_logistic(name: str, base: LogisticState | None, assigned: Assigned) -> LogisticState:
    coef, intercept = (base.coef, base.intercept) if base else (None, None)
    columns, classes, coef, intercept = _linear_model(base, coef, intercept, assigned)
    if base is None or coef.shape != base.coef.shape:
        # What a fit learnt of its rows does not hold for other columns or classes. The centre is kept if it
        # can be, since an unseen level reads as it.
        centre = base.centre if base and columns.count == base.columns.count else np.zeros(columns.n_features)
        base = LogisticState(name, columns, classes, coef, intercept, centre, 0, False, True)
    elif base.given_priors is not None and "intercept_" in assigned:
        base = replace(base, shares=base.priors, given_priors=None)
    state = replace(base, columns=columns, classes=classes, coef=coef)
    if "intercept_" in assigned:
        state = replace(state, fitted_intercept=intercept)
    if state.stream and assigned.keys() & {"coef_", "intercept_"}:
        iterate = np.column_stack([split_intercept(state.fitted_intercept)[0], coef])
        state = replace(state, stream=state.stream._replace(iterate=iterate))
    if (n_iter := assigned.get("n_iter_")) is not None:
        state = replace(state, n_iter=int(n_iter.max()))
    return state


def renamed_gaussian(name: str, base: GaussianState | None, assigned: Assigned) -> GaussianState:
    """With other names for the same classes and columns."""
    assert base
    columns, classes = _columns(base.columns, assigned), _classes(base, assigned)
    if (columns.count, len(classes)) != (base.columns.count, len(base.classes)):
        raise ValueError(
            f"this {name} has {base.columns.count} columns and {len(base.classes)} classes, but "
            f"n_features_in_ and classes_ say {columns.count} and {len(classes)}; assign them so that they "
            "agree, or fit it again"
        )
    moments = replace(base.moments, columns=columns, classes=classes, weightless=np.empty(0))
    # Priors by label would name the old classes.
    priors = base.given_priors if base.given_priors is None or "classes_" not in assigned else base.priors
    return replace(base, moments=moments, model=base.likelihoods, given_priors=priors)


def edited_lda(name: str, base: GaussianState | None, assigned: Assigned) -> GaussianState:
    """Assigned coefficients follow from no covariance, so the model then has no density."""
    if not assigned.keys() & {"coef_", "intercept_"}:
        return renamed_gaussian(name, base, assigned)
    own = base.predictor.scorer if base else None
    coef, intercept = (own.coef, own.intercept()) if isinstance(own, LinearScorer) else (None, None)
    columns, classes, coef, intercept = _linear_model(base, coef, intercept, assigned)
    if base and (len(classes), columns.count) == (len(base.classes), base.columns.count):
        state = renamed_gaussian(name, base, assigned)
    else:
        state = _without_moments(name, columns, classes)
    # The predictor adds the priors' logarithms back.
    is_possible, log_priors = state.priors > 0, log_priors_of(np.where(state.priors > 0, state.priors, 1))
    intercept, offsets = split_intercept(intercept)
    if (np.isfinite(offsets) != is_possible).any():
        raise ValueError(
            "intercept_ must be infinite for the classes whose prior is zero, and for no others; "
            "change those with with_priors"
        )
    intercept = intercept - (np.diff(log_priors) if len(classes) == 2 else log_priors)
    likelihoods = state.likelihoods
    scorer = LinearScorer.of(coef, intercept, likelihoods.scorer.centre)
    return replace(state, model=likelihoods._replace(scorer=scorer, covariance=np.empty(0)))


def _without_moments(name: str, columns: Columns, classes: Array) -> GaussianState:
    centre, nothing = np.zeros(columns.n_features), np.empty(0)
    moments = ClassMoments("pooled", columns, classes, np.ones(len(classes)), nothing, nothing, 0, nothing)
    density = PooledScorer.zeros(centre, len(classes))
    return GaussianState(name, moments, Likelihoods(density.linear, density, nothing), None, False)
