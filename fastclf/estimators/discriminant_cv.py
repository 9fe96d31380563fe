"""Regularised discriminant analysis, with its two settings chosen by cross-validation."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self, cast

import numpy as np

from fastclf.arrays import Array
from fastclf.estimators.base import CategoricalFeatures, fitted
from fastclf.estimators.discriminant import SHRINKAGE_TARGETS, QuadraticDiscriminantAnalysis
from fastclf.estimators.gaussian import GaussianScoring
from fastclf.estimators.penalties import shares_of
from fastclf.estimators.sklearn_private import Constraints, StrOptions
from fastclf.estimators.splitting import CV, Cv, splits_of
from fastclf.gaussian.candidates import Grid
from fastclf.gaussian.search import Search
from fastclf.gaussian.search_results import Candidate, SearchResults
from fastclf.priors import Priors
from fastclf.rows.labelled import Batch
from fastclf.rows.named import split_named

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
        Files and Dask collections take only a number, and one more pass counts their labels.
    scoring : "neg_log_loss" or "accuracy". Either is weighted by `sample_weight`.
    priors, unbiased, categorical_features, unseen, n_jobs : as in `QuadraticDiscriminantAnalysis`.
    missing : "error", or "marginalize" to score a row with NaN. The rows of a fit must be complete.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **GaussianScoring._parameter_constraints,
        "poolings": ["array-like"],
        "shrinkages": ["array-like"],
        "shrinkage_target": SHRINKAGE_TARGETS,
        "cv": CV,
        "scoring": [StrOptions({"neg_log_loss", "accuracy"})],
    }

    def __init__(
        self,
        *,
        poolings: Sequence[float] | Array = POOLINGS,
        shrinkages: Sequence[float] | Array = SHRINKAGES,
        shrinkage_target: str = "diagonal",
        cv: Cv = 5,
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
        poolings, shrinkages = shares_of("poolings", self.poolings), shares_of("shrinkages", self.shrinkages)
        grid = Grid(poolings, shrinkages, self.shrinkage_target, self.unbiased)
        search = Search(grid, self.priors, self.scoring, self.n_jobs, _NAN_ADVICE)
        if isinstance(splits := splits_of(self.cv, data, X, groups), int):
            moments, checked, results = search.on_stratified_folds(data, splits)
        else:
            moments, checked, results = search.on_splits(cast(Batch, data), splits)
        state = self._quadratic(results, self.priors)._state_for(moments, lambda: checked)
        state.name, state.search = type(self).__name__, results
        _ = state.predictor
        self._state = state
        return self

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
        return cast(SearchResults, self._fitted_state.search)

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
        state = self._fitted_state
        model = self._quadratic(cast(SearchResults, state.search), state.given_priors)
        model._state = replace(state, name=type(model).__name__, search=None)
        return model

    @fitted
    def covariance_(self) -> Array:
        return self._fitted_state.likelihoods.covariance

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
