"""Logistic regression, with its penalty chosen by cross-validation."""

import numbers
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, Self, Unpack

import numpy as np

from fastclf.arrays import Array
from fastclf.estimators.base import CategoricalFeatures, fitted
from fastclf.estimators.legacy_layout import LegacyLayout
from fastclf.estimators.logistic import ClassWeight, LogisticClassifier
from fastclf.estimators.penalties import AutoStrengths, Strengths, grid_of, warn_of
from fastclf.estimators.scorers import scorer_of, weights_for
from fastclf.estimators.sklearn_arguments import (
    SearchArguments,
    accepting,
    has_two_logits,
    is_spelt_otherwise,
    l1_ratios_of,
    meaning_of,
    refuse_one_versus_rest,
)
from fastclf.estimators.sklearn_private import Constraints, Interval, StrOptions
from fastclf.estimators.splitting import CV, Cv, splits_of
from fastclf.logistic.problem import Problem
from fastclf.logistic.solution import Limits
from fastclf.logistic.tuned import Tuned, TunedState
from fastclf.rows.named import split_named
from fastclf.tuning.judging import ACCURACY, LOG_LOSS, SCORINGS
from fastclf.tuning.search import Task, search
from fastclf.tuning.training import Candidate

_COUNT = Interval(numbers.Integral, 1, None, closed="left")


@accepting(SearchArguments)
class LogisticRegressionCV(LogisticClassifier):
    """The `LogisticRegression` whose penalty scores best on held-out rows.

    The folds and penalties share their passes over X. Levels, means for holes and scales are learnt within
    each training set.

    Parameters
    ----------
    Cs : a list, a count of values from 1e-4 to 1e4, or "auto". That goes from the strongest penalty of any
        use until the held-out score has turned or levelled off.
    alphas : 1 / C for each candidate, or a count, in place of `Cs`.
    l1_ratios : the penalty's shares that are L1, each from 0 (ridge) to 1 (lasso).
    cv : a number of stratified folds, a scikit-learn splitter, or pairs of training and test indexes.
        Files and Dask collections take only a number.
    scoring : "neg_log_loss", "accuracy", "roc_auc" or "neg_brier_score", weighted by `sample_weight`.
        For rows in memory, any other scikit-learn scorer or its name works too, more slowly.
    verbose : print each candidate's mean score to standard error.
    tol : as in `LogisticRegression`. Training sets are fitted more closely, to give their scores to 1e-5.
    fit_intercept, class_weight, max_iter, missing, standardize : as in `LogisticRegression`.
    categorical_features, unseen, n_jobs : likewise.

    scikit-learn's other arguments are accepted too.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **{name: each for name, each in LogisticClassifier._parameter_constraints.items() if name != "C"},
        "Cs": [StrOptions({"auto"}), _COUNT, "array-like"],
        "alphas": [None, _COUNT, "array-like"],
        "l1_ratios": ["array-like"],
        "cv": CV,
        "scoring": [str, callable],
    }

    def __init__(
        self,
        *,
        Cs: AutoStrengths = "auto",
        alphas: Strengths | None = None,
        l1_ratios: Sequence[float] | Array = (0.0,),
        cv: Cv = 5,
        scoring: str | Callable[..., float] = "neg_log_loss",
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        tol: float = 1e-8,
        max_iter: int = 1000,
        verbose: int = 0,
        missing: str = "error",
        standardize: bool = False,
        categorical_features: CategoricalFeatures = "from_dtype",
        unseen: str = "ignore",
        n_jobs: int | None = None,
        **__: Unpack[SearchArguments],
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.l1_ratios = l1_ratios
        self.cv = cv
        self.scoring = scoring
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose
        self.missing = missing
        self.standardize = standardize
        self.categorical_features = categorical_features
        self.unseen = unseen
        self.n_jobs = n_jobs

    def fit(self, X: object, y: object, sample_weight: object = None, groups: object = None) -> Self:
        """Score each candidate on each split, and fit the best on all rows. `groups` goes to the splitter."""
        X, y, sample_weight, groups = split_named(X, None, y=y, sample_weight=sample_weight, groups=groups)
        data = self._training_data(X, y, sample_weight)
        refuse_one_versus_rest(self, data)
        task = Task(
            type(self).__name__,
            Problem(
                1.0,
                0.0,
                bool(self.fit_intercept),
                self.class_weight,
                self.n_jobs,
                bool(self.standardize),
                has_two_logits(self),
            ),
            self.missing == "indicator",
            Limits(float(self.tol), int(self.max_iter)),
            grid_of(meaning_of(self, "Cs"), self.alphas),
            l1_ratios_of(self).tolist(),
        )
        splits, scoring = splits_of(meaning_of(self, "cv"), data, X, groups), meaning_of(self, "scoring")
        if scoring not in SCORINGS:
            scoring = scorer_of(scoring, X, data, splits, self.n_jobs)
        fit, tuned, outcomes = search(data, splits, task, scoring, self._show_score if self.verbose else None)
        warn_of(outcomes)
        state = TunedState.of(fit.state, tuned)
        return self._finish(fit._replace(state=state if self.refit else state.averaged()))

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """By `scoring`, as in scikit-learn. The default gives accuracy, as scikit-learn's default does."""
        if (scoring := meaning_of(self, "scoring")) in (LOG_LOSS, ACCURACY):
            return super().score(X, y, sample_weight)
        # It is slow to import.
        from sklearn.metrics import get_scorer

        X, y, sample_weight = self._split_named(X, y, sample_weight)
        scorer = get_scorer(scoring)
        return float(scorer(self, X, y, **weights_for(scorer, sample_weight)))

    def _show_score(self, candidate: Candidate, score: float) -> None:
        settings = f"C {candidate.C:<10.4g}  l1_ratio {candidate.l1_ratio:<5.3g}"
        print(f"{type(self).__name__}  {settings}  mean score {score:.6g}", file=sys.stderr)

    @property
    def _tuned(self) -> Tuned:
        if not isinstance(state := self._fitted_state, TunedState):
            raise AttributeError("this model's coefficients were assigned, and are of no search; call fit")
        return state.tuned

    @property
    def _legacy(self) -> LegacyLayout | None:
        if isinstance(self.use_legacy_attributes, str) or not self.use_legacy_attributes:
            return None
        return LegacyLayout(self._fitted_state.classes, not is_spelt_otherwise(self, "l1_ratios"))

    def _chosen(self, name: str) -> float | Array:
        value = self._tuned.chosen()[name]
        return legacy.choice(value) if (legacy := self._legacy) else value

    @fitted
    def C_(self) -> float | Array:
        return self._chosen("C")

    @fitted
    def alpha_(self) -> float | Array:
        return 1 / self.C_

    @fitted
    def l1_ratio_(self) -> float | Array:
        return self._chosen("l1_ratio")

    @fitted
    def Cs_(self) -> Array:
        return self._tuned.Cs

    @fitted
    def alphas_(self) -> Array:
        return 1 / self._tuned.Cs

    @fitted
    def l1_ratios_(self) -> Array:
        return self._tuned.l1_ratios

    @fitted
    def scores_(self) -> Array | dict[Hashable, Array]:
        """(splits, ratios, Cs)"""
        scores = self._tuned.scores
        return legacy.scores(scores) if (legacy := self._legacy) else scores

    @fitted
    def n_iter_(self) -> Array:
        """The steps of each fit, (splits, ratios, Cs)."""
        steps = self._tuned.n_steps.astype(np.int32)
        return legacy.steps(steps) if (legacy := self._legacy) else steps

    @fitted
    def coefs_paths_(self) -> Array | dict[Hashable, Array]:
        """(splits, ratios, Cs, rows of `coef_`, features), followed by the intercept if there is one."""
        paths = self._tuned.paths if self.fit_intercept else self._tuned.paths[..., :-1]
        return legacy.paths(paths) if (legacy := self._legacy) else paths
