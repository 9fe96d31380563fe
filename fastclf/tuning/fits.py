"""`Fits`: every training set's model for each candidate, in few passes.

In memory a pass is cheap, so the penalties come one by one, each from the last, and only the training sets
share passes. From files or a cluster, all the candidates that are asked for share them too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TypeVar

import numpy as np

from fastclf.arrays import Array
from fastclf.folds import ListedSplits, Split, Splits, StratifiedFolds
from fastclf.logistic.features import with_holes_filled
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import bytes_of_a_fit, is_brief
from fastclf.logistic.problem import Problem, prepared_of
from fastclf.logistic.solution import Limits
from fastclf.logistic.statistics import statistics_of
from fastclf.rows.labelled import Batch, Dataset, thinned
from fastclf.rows.labels import OneClassError
from fastclf.tuning.sharing import SharedRows
from fastclf.tuning.training import Candidate, CertainSet, Model, TrainingSet

Result = TypeVar("Result")
# The fits that run together have about this much memory between them.
_MOST_BYTES, _MOST_FITS = 2**31, 512
# In memory, more logits than fill a register gain little from sharing a pass.
_STACKED_LOGITS = 8


@dataclass(frozen=True)
class _WithAllRows:
    """One more training set, after those of the splits."""

    splits: Splits

    def __len__(self) -> int:
        return len(self.splits) + 1

    def repeats(self, batch: Batch) -> Sequence[Array]:
        return [*self.splits.repeats(batch), np.ones(batch.rows.n_rows, bool)]

    def held_out(self, batch: Batch) -> Sequence[Array]:
        return self.splits.held_out(batch)


class Fits:
    """`cv` is a number of stratified folds, or the splits. `whole` is the training set of all rows."""

    def __init__(self, data: Dataset, cv: int | Sequence[Split], problem: Problem, fills_holes: bool) -> None:
        filled = with_holes_filled(data, None, problem.n_jobs) if fills_holes else data
        statistics = statistics_of(filled, problem.n_jobs, is_exact=True)
        whole = prepared_of(filled, statistics, problem)
        data = thinned(data, 1) if whole.is_worth_holding else data
        self.splits: Splits = StratifiedFolds(data, cv) if isinstance(cv, int) else ListedSplits(cv)
        self.shared = SharedRows(data, filled.columns, _WithAllRows(self.splits), problem.n_jobs)
        self.shared.layout = whole.centred_at(whole.layout.centre.astype(data.real)).layout
        self.follows = not data.reading_work
        self.width = min(max(1, _MOST_BYTES // bytes_of_a_fit(whole, Penalty(1, 0))), _MOST_FITS)
        if self.follows:
            self.width = 1 if is_brief(whole) else min(self.width, max(1, _STACKED_LOGITS // whole.shape[0]))

        self.whole = TrainingSet(self.shared, len(self.splits), problem, statistics)
        self.sets = self._run([partial(self._training_set, at, problem) for at in range(len(self.splits))])
        self._fitted = self.sets or [self.whole]
        solved = [each for each in self._fitted if isinstance(each, TrainingSet)]
        if self.width > 1 and (self.sets or not self.follows):
            for each in solved:
                each.join_stacks()
        if not self.follows:
            self._run([each.draw_sample for each in solved])

    def _training_set(self, index: int, problem: Problem) -> TrainingSet | CertainSet:
        try:
            return TrainingSet(self.shared, index, problem)
        except OneClassError as error:
            return CertainSet(error.classes, self.shared.columns)
        except ValueError as error:
            raise ValueError(
                f"in the training set of split {index} of cv, {error}; use other splits, or add rows"
            ) from error

    def _run(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        self.shared.n_fits = max(1, min(self.width, len(tasks)))
        try:
            return self.shared.lockstep.run(tasks, self.width)
        finally:
            self.shared.n_fits = 1

    def of(self, Cs: Sequence[float], l1_ratios: Sequence[float], limits: Limits) -> list[list[Model]]:
        """For each split, or else for all rows: the models of the first C's ratios, then the next C's."""
        if not self.follows:
            candidates = [Candidate(*pair) for pair in product(Cs, l1_ratios)]
            models = self._run(
                [partial(own.fit, each, limits) for each in candidates for own in self._fitted]
            )
            return [models[at :: len(self._fitted)] for at in range(len(self._fitted))]
        paths = [
            self._run([partial(own.follow, Cs, ratio, limits) for own in self._fitted]) for ratio in l1_ratios
        ]
        return [[path[step] for step in range(len(Cs)) for path in own] for own in zip(*paths, strict=True)]
