"""Logistic regression, fitted exactly."""

import copy
import numbers
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from typing import Any, ClassVar, Concatenate, Literal, ParamSpec, Self, TypeVar, Unpack

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastclf.arrays import Array
from fastclf.estimators import overrides
from fastclf.estimators.base import FRACTION, CategoricalFeatures, Classifier, coef_names, editable, fitted
from fastclf.estimators.editing import Assigned, Edits, edited_logistic
from fastclf.estimators.sklearn_arguments import (
    LOGISTIC_ORDER,
    LogisticArguments,
    accepting,
    has_two_logits,
    penalty_of,
    refuse_one_versus_rest,
)
from fastclf.estimators.sklearn_private import Constraints, Interval, StrOptions
from fastclf.estimators.summarising import Summarising
from fastclf.logistic.exact import Fit, certain_fit, fit_exactly
from fastclf.logistic.features import with_holes_filled, with_references
from fastclf.logistic.problem import Problem
from fastclf.logistic.solution import Limits, Outcome
from fastclf.logistic.state import LogisticState
from fastclf.priors import Priors
from fastclf.rows.labelled import Dataset, classes_of
from fastclf.rows.labels import OneClassError

Estimator = TypeVar("Estimator", bound=Classifier[LogisticState])
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
# A factor on the weights for each label.
ClassWeight = dict[Any, float] | Literal["balanced"] | None
_ADVICE = {
    Outcome.OUT_OF_STEPS: "The fit used all of max_iter={max_iter}{gap}; raise max_iter or tol.",
    Outcome.STALLED: "Rounding stopped the fit{gap}; raise tol, or lower C.",
    Outcome.SEPARABLE: (
        "The classes are separable, so with C=inf no finite optimum exists. These coefficients separate "
        "them, but their size means nothing; pass a finite C."
    ),
    Outcome.PARTLY_SEPARABLE: (
        "Some rows are perfectly separable from the other classes by column {columns}, so with C=inf no "
        "finite optimum exists. The probabilities are at their limit, but those columns' coefficients mean "
        "nothing; drop the columns, merge their rare levels, or pass a finite C."
    ),
}


class LogisticClassifier(Classifier[LogisticState]):
    """The attributes of any model whose state is a `LogisticState`."""

    _parameter_constraints: ClassVar[Constraints] = {
        **Classifier._parameter_constraints,
        "C": [Interval(numbers.Real, 0, np.inf, closed="right")],
        "fit_intercept": ["boolean"],
        "class_weight": [None, dict, StrOptions({"balanced"})],
        "tol": [Interval(numbers.Real, 0, None, closed="left")],
        "max_iter": [Interval(numbers.Integral, 1, None, closed="left")],
        "verbose": ["verbose"],
        "missing": [StrOptions({"error", "indicator"})],
        "standardize": ["boolean"],
    }
    _sources = overrides.LINEAR
    fit_intercept: bool
    missing: str
    tol: float
    max_iter: int
    verbose: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "indicator"
        return tags

    coef_names_ = fitted(coef_names)

    def _edited(self, base: LogisticState | None, assigned: Assigned) -> LogisticState:
        if base is None and not self.fit_intercept:
            assigned = {"intercept_": np.zeros(1), **assigned}
        return edited_logistic(type(self).__name__, base, assigned)

    @editable
    def coef_(self) -> Array:
        return self._fitted_state.coef

    @editable
    def intercept_(self) -> Array:
        return self._fitted_state.intercept

    @fitted
    def converged_(self) -> bool:
        return bool(self._fitted_state.converged)

    def with_priors(self, priors: Priors) -> Self:
        """A copy of the fitted model, for a population with another mix of classes.

        Each class's intercept gains log(prior / training share). None restores the training shares.
        """
        other = copy.copy(self)
        other._state = self._fitted_state.with_priors(priors)
        return other

    def sparsify(self) -> Self:
        """Make `coef_` a sparse matrix. That saves no time here."""
        self.coef_ = csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Make `coef_` an array again."""
        if issparse(self.coef_):
            self.coef_ = self._fitted_state.coef.copy()
        return self

    def _features(self, data: Dataset, problem: Problem, earlier: LogisticState | None = None) -> Dataset:
        if self.missing == "indicator" or (earlier and earlier.columns.fills):
            data = with_holes_filled(data, earlier, self.n_jobs)
        return with_references(data, self.fit_intercept) if np.isinf(problem.C) else data

    def _adopt(self, state: LogisticState) -> Self:
        self._state = replace(state, columns=self._with_rule_for_unseen(state.columns))
        return self

    def _show_progress(self, step: int, value: float, gap: float) -> None:
        if self.verbose:
            print(
                f"{type(self).__name__} {step:4d}  objective {value:<16.10g}  estimated gap {gap:.1e}",
                file=sys.stderr,
            )

    def _limits(self) -> Limits:
        return Limits(float(self.tol), int(self.max_iter), self._show_progress)

    def _solved(self, solve: Callable[[str, Dataset, Problem], Fit], data: Dataset, problem: Problem) -> Fit:
        try:
            return solve(type(self).__name__, data, problem)
        except OneClassError:
            # Counting the classes first would cost every other fit a pass.
            if fit := certain_fit(type(self).__name__, data, problem):
                return fit
            raise

    def _finish(self, fit: Fit) -> Self:
        if fit.outcome is not Outcome.CONVERGED:
            estimate = f" at an estimated gap of {fit.gap:.1e}" if fit.gap < 1 else ""
            advice = _ADVICE[fit.outcome].format(max_iter=self.max_iter, gap=estimate, columns=fit.separating)
            warnings.warn(advice, ConvergenceWarning, stacklevel=3)
        return self._adopt(fit.state.with_classes(fit.labels))


def _on_own_priors(
    method: Callable[Concatenate[Estimator, Parameters], Result],
) -> Callable[Concatenate[Estimator, Parameters], Result]:
    @wraps(method)
    def checked(self: Estimator, /, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        self._fitted_state.check_has_own_priors(method.__name__)
        return method(self, *arguments, **keywords)

    return checked


@accepting(LogisticArguments, LOGISTIC_ORDER)
class LogisticRegression(LogisticClassifier, Summarising):
    """Binary or multinomial logistic regression that reaches its optimum on unscaled columns.

    Parameters
    ----------
    C : the inverse of the penalty's strength; `numpy.inf` for none.
    alpha : 1 / C, in place of `C`.
    l1_ratio : the penalty's share that is L1, from 0 (ridge) to 1 (lasso).
    fit_intercept : whether there is an intercept. It is never penalised.
    class_weight : None, "balanced", or a factor on the weights for each label.
    tol : stop when (objective - optimum) / optimum is estimated to be below this.
    max_iter : the most steps to take. A step is one pass over the rows, or several.
    warm_start : start from the last fit, if it had the same columns and classes.
    verbose : print each step's objective and estimated gap to standard error.
    missing : "error", or "indicator" to read a hole as its column's mean, beside a column that marks it.
    standardize : penalise each numeric column per standard deviation. `coef_` stays in its own units.
    categorical_features : columns that are categorical besides those of such a type, by name or position.
    unseen : "ignore", to warn of a level that the fit never saw and score without it, or "error".
    n_jobs : the number of threads. None means every CPU that the process may use.

    scikit-learn's other arguments are accepted too, in its order.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **LogisticClassifier._parameter_constraints,
        "l1_ratio": [FRACTION],
        "max_iter": [Interval(numbers.Integral, 0, None, closed="left")],
        "warm_start": ["boolean"],
    }

    def __init__(
        self,
        *_: object,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        tol: float = 1e-8,
        max_iter: int = 1000,
        warm_start: bool = False,
        verbose: int = 0,
        missing: str = "error",
        standardize: bool = False,
        categorical_features: CategoricalFeatures = "from_dtype",
        unseen: str = "ignore",
        n_jobs: int | None = None,
        **__: Unpack[LogisticArguments],
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.verbose = verbose
        self.missing = missing
        self.standardize = standardize
        self.categorical_features = categorical_features
        self.unseen = unseen
        self.n_jobs = n_jobs

    @editable
    def n_iter_(self) -> Array:
        """The steps taken, in an array of one, as in scikit-learn."""
        return np.array([self._fitted_state.n_iter], np.int32)

    summary = _on_own_priors(Summarising.summary)

    def _problem(self) -> Problem:
        return Problem(
            *penalty_of(self),
            bool(self.fit_intercept),
            self.class_weight,
            self.n_jobs,
            bool(self.standardize),
            has_two_logits(self),
        )

    def _warm_start(self, data: Dataset) -> LogisticState | None:
        """Assigned coefficients are for these data's columns and classes, whatever an earlier fit had."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        if not isinstance(edits := self._state, Edits):
            return edits
        if not edits.values.keys() & {"coef_", "intercept_"}:
            return edits.base
        fitted = {"coef_": edits.base.coef, "intercept_": edits.base.intercept} if edits.base else {}
        given = {name: value for name, value in edits.assigned().items() if name in ("coef_", "intercept_")}
        shape = {"classes_": classes_of(data), "n_features_in_": np.array(data.columns.n_features)}
        return replace(self._edited(None, {**fitted, **given, **shape}), columns=data.columns)

    def fit(self, X: object, y: object, sample_weight: object = None) -> Self:
        """An integer weight counts as that many copies of its row."""
        data, problem = self._training_data(X, y, sample_weight), self._problem()
        refuse_one_versus_rest(self, data)
        data = self._features(data, problem)
        solve = partial(fit_exactly, limits=self._limits(), earlier=self._warm_start(data))
        return self._finish(self._solved(solve, data, problem))
