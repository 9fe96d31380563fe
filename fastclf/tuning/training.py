"""`TrainingSet`: one set of rows, with what is learnt from them alone, and its fits."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.logistic.exact import Fit, fit_exactly, fit_of
from fastclf.logistic.features import with_holes_filled, with_references
from fastclf.logistic.passes import Layout, Sums
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.prepared import Prepared, SharedPass
from fastclf.logistic.problem import Problem, prepared_of
from fastclf.logistic.solution import Limits, Outcome, Solution
from fastclf.logistic.solver import solve, start_from, starting_sample
from fastclf.logistic.statistics import Statistics
from fastclf.schema import Columns
from fastclf.tuning.coordinates import Coordinates
from fastclf.tuning.following import Path
from fastclf.tuning.screening import follow
from fastclf.tuning.sharing import SharedRows
from fastclf.tuning.stacks import Stacked


class Candidate(NamedTuple):
    C: float
    l1_ratio: float


class Model(NamedTuple):
    """Its parameters are for the training set's own classes and fills."""

    coef: Array
    intercept: Array
    n_steps: int
    outcome: Outcome


class TrainingSet:
    def __init__(
        self, shared: SharedRows, index: int, problem: Problem, statistics: Statistics | None = None
    ) -> None:
        """Only a set of all the rows is given its `statistics`."""
        self._shared, self._index, self._problem, columns = shared, index, problem, shared.columns
        if columns.marked and not statistics:
            unfilled = shared.training_set(index, shared.data.columns)
            # The marks stay those of all rows. One that is constant here gets no coefficient.
            columns = replace(columns, fills=with_holes_filled(unfilled, None, problem.n_jobs).columns.fills)
        rows = shared.training_set(index, columns)
        self.statistics = statistics or problem.statistics(rows)._replace(census=None)
        self.data = prepared_of(rows, self.statistics, problem)
        self._paths: dict[float, Path] = {}
        self._sample: Prepared | None = None

    @property
    def classes(self) -> Array:
        return self.data.layout.classes

    @property
    def columns(self) -> Columns:
        return self.data.rows.columns

    @property
    def centre(self) -> Array:
        return self.data.layout.centre

    def join_stacks(self) -> None:
        """Unless the shared centre is far from these rows, as another set's outlier can put it."""
        data = self.data
        coordinates = self._shared.coordinates(self.columns, self.centre)
        if (coordinates.offset**2 <= data.spread[1:])[data.is_free[1:]].all():
            run = partial(self._gradient, coordinates)
            self.data = replace(data, shared=SharedPass(data.rows, data.layout.centre, run))

    def _gradient(self, coordinates: Coordinates, layout: Layout, theta: Array) -> Sums:
        sums = self._shared.gradient(Stacked(self._index, layout, coordinates.to_shared(theta)))
        return replace(sums, gradient=coordinates.from_shared(sums.gradient))

    def draw_sample(self) -> None:
        self._sample = starting_sample(self.data)

    def penalty(self, candidate: Candidate) -> Penalty:
        return self._problem._replace(**candidate._asdict()).penalty(self.data, self.statistics)

    def follow(self, Cs: Sequence[float], l1_ratio: float, limits: Limits) -> list[Model]:
        """For ascending Cs, each from the last that this ratio had."""
        penalties = [self.penalty(Candidate(C, l1_ratio)) for C in Cs if math.isfinite(C)]
        solutions = follow(self._paths.setdefault(l1_ratio, Path(self.data)), penalties, limits)
        return [
            *map(_model_of, solutions, penalties),
            *(self._unpenalised(limits) for _ in Cs[len(penalties) :]),
        ]

    def fit(self, candidate: Candidate, limits: Limits) -> Model:
        """From the sample."""
        if math.isinf(candidate.C):
            return self._unpenalised(limits)
        penalty = self.penalty(candidate)
        return _model_of(solve(*start_from(self._sample, self.data, penalty), limits), penalty)

    def _fit_unpenalised(self, name: str, limits: Limits) -> Fit:
        rows = with_references(self.data.rows, self._problem.fit_intercept)
        return fit_exactly(name, rows, self._problem._replace(C=math.inf), limits, None)

    def _unpenalised(self, limits: Limits) -> Model:
        state, _, outcome, *_ = self._fit_unpenalised("", limits)
        coef = state.coef.copy()
        for span in state.columns.places.spans():
            # A level that only held-out rows have gets the mean effect, as any unseen one does.
            of_levels = coef[:, span]
            of_levels[:, self.statistics.mean[span] == 0] = (of_levels @ state.centre[span])[:, None]
        return Model(coef, state.intercept, state.n_iter, outcome)

    def refit(self, name: str, candidate: Candidate, near: Array, limits: Limits) -> Fit:
        """From the coefficients, and then the intercepts, in `near`."""
        if math.isinf(candidate.C):
            return self._fit_unpenalised(name, limits)
        data, penalty = replace(self.data, shared=None), self.penalty(candidate)
        start = data.theta_of(near[:, :-1], near[:, -1]) if np.isfinite(near).all() else None
        solution = solve(data, penalty, start, limits)
        return fit_of(name, data.rows.columns, solution, penalty, self.statistics, None)


class CertainSet(NamedTuple):
    """A training set with only one class, which every candidate makes certain. It needs no solver."""

    classes: Array
    columns: Columns

    @property
    def centre(self) -> Array:
        return np.zeros(self.columns.n_features)

    def fit(self, candidate: Candidate, limits: Limits) -> Model:
        return Model(self.centre[None], np.zeros(1), 0, Outcome.CONVERGED)

    def follow(self, Cs: Sequence[float], l1_ratio: float, limits: Limits) -> list[Model]:
        return [self.fit(Candidate(C, l1_ratio), limits) for C in Cs]


def _model_of(solution: Solution, penalty: Penalty) -> Model:
    return Model(*solution.data.parameters_of(solution.theta, penalty), solution.n_steps, solution.outcome)
