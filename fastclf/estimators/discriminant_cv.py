"""Regularised discriminant analysis, with its two settings chosen by cross-validation."""

import copy
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self, cast

import numpy as np

from fastclf.arrays import Array
from fastclf.estimators.base import CategoricalFeatures, fitted
from fastclf.estimators.discriminant import SHRINKAGE_TARGETS, QuadraticDiscriminantAnalysis
from fastclf.estimators.gaussian import GaussianScoring
from fastclf.estimators.sklearn_private import Constraints, HasMethods, Interval, StrOptions
from fastclf.folds import Split
from fastclf.gaussian.candidates import Grid
from fastclf.gaussian.search import Search
from fastclf.gaussian.search_results import Candidate, SearchResults
from fastclf.priors import Priors
from fastclf.rows.labelled import Batch, Dataset
from fastclf.rows.named import split_named

if TYPE_CHECKING:
    from sklearn.model_selection import BaseCrossValidator

# Both settings act on a covariance's smallest variances first, so the steps are finest near the ends.
# A tie goes to the earlier candidate, and so to the one nearer to LDA.
POOLINGS = (1.0, 0.9, 0.5, 0.1, 0.0)
SHRINKAGES = (0.0, 0.001, 0.01, 0.03, 0.1, 0.3, 0.6, 1.0)
_NAN_ADVICE = (
    ". DiscriminantAnalysisCV cannot be fitted on incomplete rows; "
    'QuadraticDiscriminantAnalysis(missing="marginalize") can, and GridSearchCV can tune it'
)


class DiscriminantAnalysisCV(GaussianScoring):
    """The `QuadraticDiscriminantAnalysis` whose pooling and shrinkage score best on held-out rows.

    The whole search takes two passes over X, however many candidates there are, and more only if some
    columns look redundant.

    Parameters
    ----------
    poolings : the shares, from 0 (QDA) to 1 (LDA), by which to try moving toward the pooled covariance.
    shrinkages : the shares, from 0 to 1, by which to try moving toward the target. More cost little.
    shrinkage_target : "diagonal", with which units do not matter, or "identity".
    cv : a number of stratified folds, a scikit-learn splitter, or pairs of training and test indexes.
        Files and Dask collections take only a number, and each of their batches is stratified by itself.
    scoring : "neg_log_loss" or "accuracy". Either is weighted by `sample_weight`.
    priors, unbiased, categorical_features, unseen, n_jobs : as in `QuadraticDiscriminantAnalysis`.
    missing : "error", or "marginalize" to score a row with NaN. The rows of a fit must be complete.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **GaussianScoring._parameter_constraints,
        "poolings": ["array-like"],
        "shrinkages": ["array-like"],
        "shrinkage_target": SHRINKAGE_TARGETS,
        "cv": [Interval(numbers.Integral, 2, None, closed="left"), HasMethods(["split"]), Iterable],
        "scoring": [StrOptions({"neg_log_loss", "accuracy"})],
    }

    def __init__(
        self,
        *,
        poolings: Sequence[float] | Array = POOLINGS,
        shrinkages: Sequence[float] | Array = SHRINKAGES,
        shrinkage_target: str = "diagonal",
        cv: "int | BaseCrossValidator | Iterable[Split]" = 5,
        scoring: str = "neg_log_loss",
        priors: Priors = None,
        unbiased: bool = False,
        missing: str = "error",
        categorical_features: CategoricalFeatures = "from_dtype",
        unseen: str = "ignore",
        n_jobs: int | None = None,
    ) -> None:
        self.poolings = poolings
        self.shrinkages = shrinkages
        self.shrinkage_target = shrinkage_target
        self.cv = cv
        self.scoring = scoring
        self.priors = priors
        self.unbiased = unbiased
        self.missing = missing
        self.categorical_features = categorical_features
        self.unseen = unseen
        self.n_jobs = n_jobs

    def fit(self, X: object, y: object, sample_weight: object = None, groups: object = None) -> Self:
        """Score each candidate on each fold, and fit the best on all rows. `groups` goes to the splitter."""
        X, y, sample_weight, groups = split_named(X, None, y=y, sample_weight=sample_weight, groups=groups)
        data = self._training_data(X, y, sample_weight)
        poolings, shrinkages = _shares("poolings", self.poolings), _shares("shrinkages", self.shrinkages)
        grid = Grid(poolings, shrinkages, self.shrinkage_target, self.unbiased)
        search = Search(grid, self.priors, self.scoring, self.n_jobs, _NAN_ADVICE)
        if not isinstance(self.cv, numbers.Integral):
            moments, checked, results = search.on_splits(*self._splits(data, X, groups))
        elif groups is None:
            moments, checked, results = search.on_stratified_folds(data, int(self.cv))
        else:
            raise ValueError(f"cv={self.cv} would ignore groups; pass a splitter such as GroupKFold as cv")
        state = self._quadratic(results, self.priors)._state_for(moments, lambda: checked)
        state.name, state.search = type(self).__name__, results
        _ = state.predictor
        self._state = state
        return self

    def _splits(self, data: Dataset, X: object, groups: object) -> tuple[Batch, list[Split]]:
        if not isinstance(data, Batch):
            raise ValueError("a splitter needs all rows in memory; for files or Dask, pass a number as cv")
        if hasattr(self.cv, "split") and not isinstance(self.cv, str | bytes):
            return data, list(self.cv.split(X, data.classes[data.codes], groups))
        try:
            return data, [(train, test) for train, test in cast(Iterable[Split], self.cv)]
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"cv does not hold pairs of training and test indexes ({error}); "
                "pass those, a splitter or a number"
            ) from error

    def _quadratic(self, results: SearchResults, priors: Priors) -> QuadraticDiscriminantAnalysis:
        return QuadraticDiscriminantAnalysis(
            **results.params(results.best()),
            priors=copy.deepcopy(priors),
            unbiased=self.unbiased,
            missing=self.missing,
            categorical_features=copy.deepcopy(self.categorical_features),
            unseen=self.unseen,
            n_jobs=self.n_jobs,
        )

    @property
    def _results(self) -> SearchResults:
        return cast(SearchResults, self._fit.search)

    @fitted
    def best_index_(self) -> int:
        return self._results.best()

    @fitted
    def best_params_(self) -> Candidate:
        results = self._results
        return results.params(results.best())

    @fitted
    def best_score_(self) -> float:
        results = self._results
        return float(results.scores[results.best()].mean())

    @fitted
    def best_estimator_(self) -> QuadraticDiscriminantAnalysis:
        state = self._fit
        model = self._quadratic(cast(SearchResults, state.search), state.given_priors)
        model._state = replace(state, name=type(model).__name__, search=None)
        return model

    @fitted
    def covariance_(self) -> Array:
        return self._fit.likelihoods.covariance

    @fitted
    def cv_results_(self) -> dict[str, Array | list[Candidate]]:
        """A column for each setting and score, with a row for each candidate, as in `GridSearchCV`."""
        results = self._results
        params = [results.params(candidate) for candidate in range(len(results.scores))]
        return {
            "params": params,
            **{f"param_{name}": np.array([dict(each)[name] for each in params]) for name in params[0]},
            **{f"split{fold}_test_score": scores.copy() for fold, scores in enumerate(results.scores.T)},
            "mean_test_score": results.scores.mean(axis=1),
            "std_test_score": results.scores.std(axis=1),
            "rank_test_score": results.ranks(),
        }


def _shares(name: str, values: Sequence[float] | Array) -> Array:
    are_shares = all(isinstance(each, numbers.Real) and 0 <= float(each) <= 1 for each in values)
    if not (len(values) and are_shares):
        raise ValueError(f"{name} is {values!r}; pass a list of one or more numbers from 0 to 1")
    return np.array(values, np.float64)
