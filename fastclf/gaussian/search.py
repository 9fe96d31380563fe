"""Cross-validation in two passes: one for each fold's moments, and one to score the held-out rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.folds import Split, StratifiedFolds, empty_split, folds_of
from fastclf.gaussian.basis import Checked, find_basis
from fastclf.gaussian.candidates import Grid, families_of
from fastclf.gaussian.fold_moments import complements, fold_moments, moments_of_rows
from fastclf.gaussian.judging import Candidates, total_scores
from fastclf.gaussian.moments import ClassMoments, moments_of
from fastclf.gaussian.scatter import check_size
from fastclf.gaussian.search_results import SearchResults
from fastclf.priors import Priors, resolve_priors
from fastclf.rows.labelled import Batch, Dataset
from fastclf.rows.labels import require_two_classes
from fastclf.rows.rotated import Data, rotated


class Searched(NamedTuple):
    """The moments of all rows, any second look at those, and every candidate's score on every fold."""

    moments: ClassMoments
    checked: Checked | None
    results: SearchResults


class Search(NamedTuple):
    grid: Grid
    priors: Priors
    scoring: str
    n_jobs: int | None
    nan_advice: str

    def on_stratified_folds(self, data: Dataset, n_folds: int) -> Searched:
        check_size("full", 1, data.columns.n_features)
        folds = StratifiedFolds(data, n_folds)

        def measure(data: Dataset) -> tuple[ClassMoments, Iterable[ClassMoments]]:
            parts = data.total(partial(self._measure_folds, folds))
            return parts.sum(), complements(parts)

        whole, checked, fits = self._fits(data, measure)
        judge = partial(self._judge_folds, folds, data.for_each_batch(fits))
        return Searched(whole, checked, self._results(data.total(judge)))

    def on_splits(self, batch: Batch, splits: Sequence[Split]) -> Searched:
        folds = folds_of(splits, batch.rows.n_rows) if len(splits) > 1 else None

        def measure(batch: Batch) -> tuple[ClassMoments, Iterable[ClassMoments]]:
            if folds is None:
                whole = moments_of(batch, "full", self.n_jobs, nan_advice=self.nan_advice)
                return whole, (moments_of_rows(batch, train, self.n_jobs) for train, _ in splits)
            parts = fold_moments(batch, folds, len(splits), self.n_jobs, self.nan_advice)
            return parts.sum(), complements(parts)

        whole, checked, fits = self._fits(batch, measure)
        return Searched(whole, checked, self._results(self._judge(fits, batch, (test for _, test in splits))))

    def _measure_folds(self, folds: StratifiedFolds, batch: Batch) -> Array:
        return fold_moments(batch, folds.of(batch), len(folds), self.n_jobs, self.nan_advice)

    def _fits(
        self, data: Data, measure: Callable[[Data], tuple[ClassMoments, Iterable[ClassMoments]]]
    ) -> tuple[ClassMoments, Checked | None, Iterator[Candidates]]:
        """Columns that look redundant are checked once, on all rows, and that serves every training set.

        `measure` gives the moments of all rows, and those of each training set.
        """
        whole, training = measure(data)
        require_two_classes(whole.classes)
        labelled = whole.with_weightless()
        given = resolve_priors(self.priors, labelled.classes, labelled.counts)
        basis = find_basis(data, whole, self.n_jobs)
        if basis and basis.is_rotated:
            rotated_whole, rotated_training = measure(rotated(data, basis.matrix))
            pairs: Iterable[tuple[ClassMoments, ClassMoments]] = zip(training, rotated_training, strict=True)
        else:
            rotated_whole, pairs = whole, ((moments, moments) for moments in training)

        def fits() -> Iterator[Candidates]:
            for split, (moments, rotated_moments) in enumerate(pairs):
                if not moments.n_rows:
                    raise empty_split(split, "training")
                own = None if self.priors is None else given[labelled.classes.searchsorted(moments.classes)]
                priors = resolve_priors(own, moments.classes, moments.counts)
                checked = basis.applied(rotated_moments) if basis else None
                yield Candidates(moments.classes, families_of(moments, self.grid, priors, checked))

        return whole, basis.applied(rotated_whole) if basis else None, fits()

    def _judge_folds(self, folds: StratifiedFolds, fits: Iterable[Candidates], batch: Batch) -> Array:
        return self._judge(fits, batch, folds.held_out(batch))

    def _judge(self, fits: Iterable[Candidates], batch: Batch, held_out: Iterable[Array]) -> Array:
        pairs = zip(fits, held_out, strict=True)
        return np.column_stack(
            [total_scores(fit, batch, test, self.scoring, self.n_jobs) for fit, test in pairs]
        )

    def _results(self, totals: Array) -> SearchResults:
        sums, weights = totals[:-1], totals[-1]
        if not weights.all():
            raise empty_split(int(weights.argmin()), "held-out")
        poolings, shrinkages = np.meshgrid(self.grid.poolings, self.grid.shrinkages, indexing="ij")
        toward_diagonal = np.full(len(sums), self.grid.target == "diagonal")
        return SearchResults(poolings.ravel(), shrinkages.ravel(), sums / weights, toward_diagonal)
