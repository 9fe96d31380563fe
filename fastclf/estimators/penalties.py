"""What `logistic_path` and `LogisticRegressionCV` make of the penalties that they are given."""

import numbers
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastclf.arrays import Array
from fastclf.logistic.solution import Outcome

Strengths = int | Sequence[float] | Array
AutoStrengths = Literal["auto"] | Strengths
_CAUSES = {
    Outcome.OUT_OF_STEPS: "used all of max_iter; raise it, or leave out the largest Cs",
    Outcome.STALLED: "were stopped by rounding; raise tol, or leave out the largest Cs",
    Outcome.SEPARABLE: "have separable classes, and so no finite optimum; leave out C=inf",
    Outcome.PARTLY_SEPARABLE: "have some separable rows, and so no finite optimum; leave out C=inf",
}


def grid_of(Cs: AutoStrengths, alphas: Strengths | None = None) -> Array | None:
    """None stands for "auto". A count gives scikit-learn's grid."""
    is_auto = isinstance(Cs, str) and Cs == "auto"
    if alphas is not None and not is_auto:
        raise ValueError("both Cs and alphas are set, and alpha is 1 / C; set only one")
    if alphas is None and is_auto:
        return None
    name, given = ("Cs", Cs) if alphas is None else ("alphas", alphas)
    if isinstance(given, numbers.Integral) and int(given) > 0:
        return np.logspace(-4, 4, int(given))
    with np.errstate(divide="ignore"):
        values = _numbers(given) if alphas is None else 1 / (_numbers(given) + 0.0)
    if not (len(values) and (values > 0).all()):
        wanted = (
            'positive numbers, a count, or "auto"' if alphas is None else "finite numbers from 0, or a count"
        )
        raise ValueError(f"{name} is {given!r}; pass a list of one or more {wanted}")
    return values


def shares_of(name: str, given: Sequence[float] | Array) -> Array:
    values = _numbers(given)
    if not (len(values) and ((values >= 0) & (values <= 1)).all()):
        raise ValueError(f"{name} is {given!r}; pass a list of one or more numbers from 0 to 1")
    return values


def _numbers(given: object) -> Array:
    """Empty, unless it is a flat list of numbers."""
    cells = np.asarray(given, object)
    is_flat = cells.ndim == 1 and all(isinstance(each, numbers.Real) for each in cells)
    return cells.astype(np.float64) if is_flat else np.empty(0)


def warn_of(outcomes: Counter[Outcome]) -> None:
    for outcome, cause in _CAUSES.items():
        if outcomes[outcome]:
            message = f"{outcomes[outcome]} of the {outcomes.total()} fits {cause}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
