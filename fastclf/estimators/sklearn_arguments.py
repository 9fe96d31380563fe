"""scikit-learn's arguments, of releases 1.6 to 1.10: accepting them, and what each means here.

Most only pick an algorithm, and so are stored and never read. The functions at the end read the rest.
"""

import inspect
import math
import numbers
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any, NamedTuple, TypedDict, TypeVar, get_type_hints

import numpy as np

from fastclf.arrays import Array
from fastclf.estimators.penalties import shares_of
from fastclf.estimators.sklearn_private import CheckedEstimator, HasMethods, Hidden, Interval, StrOptions
from fastclf.rows.labelled import Dataset, classes_of

Estimator = TypeVar("Estimator", bound=type[CheckedEstimator])
# What scikit-learn gives as the default of an argument that it is about to drop, or to change.
_DEPRECATED, _WARN = "deprecated", "warn"
_UNSET = Hidden(StrOptions({_DEPRECATED, _WARN}))
_NOT_NEGATIVE = Interval(numbers.Real, 0, None, closed="left")
_PENALTIES = StrOptions({"l1", "l2", "elasticnet"})
_L1_RATIOS = {"l1": 1.0, "l2": 0.0}
_LOGISTIC_SOLVERS = StrOptions(
    {
        "auto",
        "lbfgs",
        "liblinear",
        "newton-cd",
        "newton-cd-gram",
        "newton-cg",
        "newton-cholesky",
        "sag",
        "saga",
    }
)
# For fastclf's own parameters: the other values that scikit-learn takes, and what each stands for.
_SPELLINGS: dict[str, dict[str | None, object]] = {
    "C": {_DEPRECATED: 1.0},
    "l1_ratio": {None: 0.0},
    "Cs": {_DEPRECATED: "auto"},
    "l1_ratios": {None: (0.0,), _WARN: (0.0,)},
    "cv": {None: 5},
    "scoring": {None: "accuracy", _WARN: "accuracy"},
}


class Argument(NamedTuple):
    default: object
    constraints: Sequence[object]


class DiscriminantArguments(TypedDict, total=False):
    solver: Annotated[str, Argument("svd", [StrOptions({"svd", "lsqr", "eigen"})])]
    store_covariance: Annotated[bool, Argument(False, ["boolean"])]
    tol: Annotated[float, Argument(1e-4, [_NOT_NEGATIVE])]
    covariance_estimator: Annotated[object, Argument(None, [None, HasMethods(["fit"])])]


class _SolverArguments(TypedDict, total=False):
    solver: Annotated[str, Argument("auto", [_LOGISTIC_SOLVERS])]
    dual: Annotated[bool | str, Argument(False, ["boolean", _UNSET])]
    intercept_scaling: Annotated[float | str, Argument(1, [_NOT_NEGATIVE, _UNSET])]
    random_state: Annotated[int | np.random.RandomState | None, Argument(None, ["random_state"])]
    multi_class: Annotated[str, Argument("auto", [StrOptions({"auto", "multinomial", "ovr"}), _UNSET])]


class LogisticArguments(_SolverArguments, total=False):
    penalty: Annotated[str | None, Argument(_DEPRECATED, [_PENALTIES, None, _UNSET])]
    alpha: Annotated[float | None, Argument(None, [_NOT_NEGATIVE, None])]


class SearchArguments(_SolverArguments, total=False):
    penalty: Annotated[str, Argument(_DEPRECATED, [_PENALTIES, _UNSET])]
    refit: Annotated[bool, Argument(True, ["boolean"])]
    use_legacy_attributes: Annotated[bool | str, Argument(False, ["boolean", _UNSET])]


LOGISTIC_ORDER = ("penalty",)
LDA_ORDER = (
    "solver",
    "shrinkage",
    "priors",
    "n_components",
    "store_covariance",
    "tol",
    "covariance_estimator",
)


def accepting(arguments: type, order: Sequence[str] = ()) -> Callable[[Estimator], Estimator]:
    """Make these `arguments` parameters of an estimator, and let those in `order` be given by position.

    The estimator's own `__init__` never gets them. It declares `*_` and `**__` only for type checkers.
    """
    added = {
        name: hint.__metadata__[0] for name, hint in get_type_hints(arguments, include_extras=True).items()
    }
    defaults = {name: argument.default for name, argument in added.items()}

    def extend(estimator: Estimator) -> Estimator:
        own_init = estimator.__init__
        signature = _signature(own_init, defaults, order)

        @wraps(own_init)
        def __init__(self: CheckedEstimator, *by_position: object, **given: object) -> None:
            if len(by_position) > len(order):
                allowed = f"only {', '.join(order)}" if order else "no arguments"
                raise TypeError(f"{estimator.__name__} takes {allowed} by position; name the others")
            for name, value in zip(order, by_position, strict=False):
                if name in given:
                    raise TypeError(f"{estimator.__name__} got {name} both by position and by name")
                given[name] = value
            if unknown := [name for name in given if name not in signature.parameters]:
                raise TypeError(f"{estimator.__name__} got an unexpected keyword argument {unknown[0]!r}")
            for name, default in defaults.items():
                setattr(self, name, given.pop(name, default))
            own_init(self, **given)

        # scikit-learn finds an estimator's parameters, and their defaults, in this signature.
        __init__.__signature__ = signature  # type: ignore[attr-defined]
        estimator.__init__ = __init__  # type: ignore[method-assign, assignment]
        estimator._added_defaults = defaults
        estimator._parameter_constraints = {
            **{
                name: [*own, *_spelt_otherwise(name)]
                for name, own in estimator._parameter_constraints.items()
            },
            **{name: list(argument.constraints) for name, argument in added.items()},
        }
        return estimator

    return extend


def _signature(
    own_init: Callable[..., None], defaults: dict[str, object], order: Sequence[str]
) -> inspect.Signature:
    instance, *own = inspect.signature(own_init).parameters.values()
    named = {each.name: each for each in own if each.kind is each.KEYWORD_ONLY}
    for name, default in defaults.items():
        named[name] = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
    leading = [named.pop(name).replace(kind=inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in order]
    return inspect.Signature([instance, *leading, *named.values()])


def _spelt_otherwise(name: str) -> list[object]:
    return [Hidden(each and StrOptions({each})) for each in _SPELLINGS.get(name, ())]


def is_spelt_otherwise(model: CheckedEstimator, name: str) -> bool:
    value = getattr(model, name)
    return isinstance(value, str | None) and value in _SPELLINGS[name]


def meaning_of(model: CheckedEstimator, name: str) -> Any:
    """One of the model's own parameters, as fastclf spells it."""
    value = getattr(model, name)
    return _SPELLINGS[name][value] if is_spelt_otherwise(model, name) else value


def penalty_of(model: CheckedEstimator) -> tuple[float, float]:
    """A `LogisticRegression`'s C and L1 ratio. As in scikit-learn, `penalty` overrides the others."""
    C, l1_ratio = float(meaning_of(model, "C")), float(meaning_of(model, "l1_ratio"))
    if model.alpha is not None:
        if C != 1:
            raise ValueError("both C and alpha are set, and alpha is 1 / C; set only one")
        C = 1 / float(model.alpha) if model.alpha else math.inf
    if model.penalty is None:
        if C not in (1, math.inf):
            # These are scikit-learn's words, which programs filter by.
            warnings.warn("Setting penalty=None will ignore the C and l1_ratio parameters", stacklevel=4)
        return math.inf, 0.0
    return C, float(_ratios_under_penalty(model, "l1_ratio", np.array([l1_ratio]), stacklevel=5)[0])


def l1_ratios_of(model: CheckedEstimator) -> Array:
    """Those that a `LogisticRegressionCV` tries."""
    ratios = shares_of("l1_ratios", meaning_of(model, "l1_ratios"))
    return _ratios_under_penalty(model, "l1_ratios", ratios, stacklevel=4)


def _ratios_under_penalty(model: CheckedEstimator, name: str, ratios: Array, stacklevel: int) -> Array:
    penalty = model.penalty
    if penalty == "elasticnet" and is_spelt_otherwise(model, name):
        raise ValueError(f'penalty="elasticnet" needs {name}, from 0 (ridge) to 1 (lasso); pass it')
    if penalty not in _L1_RATIOS:
        return ratios
    if ratios.any() and (ratios != _L1_RATIOS[penalty]).any():
        warnings.warn(
            f"Inconsistent values: penalty={penalty} with {name}={getattr(model, name)}, which is ignored; "
            "leave out one of them",
            stacklevel=stacklevel,
        )
    return np.array([_L1_RATIOS[penalty]])


def parameters_to_save(model: CheckedEstimator) -> dict[str, object]:
    """scikit-learn's arguments are left out at their defaults, so that they do not crowd `fastclf info`."""
    parameters, defaults = model.get_params(deep=False), model._added_defaults
    return {
        name: value for name, value in parameters.items() if name not in defaults or value != defaults[name]
    }


def refuse_one_versus_rest(model: CheckedEstimator, data: Dataset) -> None:
    """With two classes it is the same model."""
    if model.multi_class == "ovr" and (count := len(classes_of(data))) > 2:
        raise ValueError(
            f'multi_class="ovr" fits each of the {count} classes against the rest, and fastclf fits their '
            "softmax; leave it out, or wrap the estimator in sklearn.multiclass.OneVsRestClassifier"
        )


def has_two_logits(model: CheckedEstimator) -> bool:
    """Whether two classes are penalised as a softmax, with coefficients for each."""
    return bool(model.multi_class == "multinomial")


def refuse_covariance_estimator(model: CheckedEstimator) -> None:
    if model.covariance_estimator is not None:
        raise ValueError(
            "covariance_estimator needs each class's rows, and fastclf keeps only their moments. For "
            'ShrunkCovariance pass its shrinkage, and for OAS or LedoitWolf shrinkage="auto"; or fit in '
            "scikit-learn, and convert the model with fastclf.from_sklearn"
        )
