"""Bounds a logistic fit's gap from both sides, in NumPy and SciPy. It imports nothing from fastclf.

The optimum lies between a floor, the value of a feasible dual point, and a ceiling, the lowest objective
seen. Neither depends on where its point came from, so a fit may be the start of the search that judges it.
"""

import time
from typing import NamedTuple

import numpy as np

from tests.logistic import oracle_separation as separation
from tests.logistic.oracle_newton import polish
from tests.logistic.oracle_objective import Objective

RIGHT, WRONG, UNDECIDED = "right", "wrong", "undecided"
# With no penalty, the Newton steps between attempts at the dearer proof that allows for separation.
ROUNDS = 2, 3, 5, 10, 20, 40


class Gap(NamedTuple):
    at_least: float
    at_most: float

    def verdict(self, limit):
        return WRONG if self.at_least > limit else RIGHT if self.at_most <= limit else UNDECIDED


class Oracle:
    """What is known of one problem's optimum. Each question gets about `seconds` of CPU time at most."""

    def __init__(self, problem, seconds=60):
        self.objective, self.seconds = Objective(problem), seconds
        self.floor, self.best = 0.0, np.zeros(self.objective.movable.shape)
        self.ceiling = self.objective.weights.sum() * np.log(len(self.best))

    def gap(self, coef, intercept, limit):
        """Bounds on (objective - optimum) / optimum, tightened until both are on one side of `limit`."""
        value = self._consider(coef, intercept)

        def bounds():
            return Gap(*(value / end - 1 if end > 0 else np.inf for end in (self.ceiling, self.floor)))

        if not np.isfinite(value):
            return Gap(np.inf, np.inf)
        deadline = time.process_time() + self.seconds

        def is_settled():
            return bounds().verdict(limit) != UNDECIDED

        for n_steps in [200] if self.objective.is_penalised else ROUNDS:
            self._polish(is_settled, deadline, n_steps)
            if is_settled() or time.process_time() > deadline:
                break
            if not self.objective.is_penalised:
                self._by_dual_point(deadline)
        return bounds()

    def has_optimum(self, coef, intercept):
        """Whether finite coefficients reach the least objective, or None if that is undecided."""
        if self.objective.is_penalised:
            return True
        self._consider(coef, intercept)
        if self.ceiling == 0 or separation.one_column_separates(self.objective):
            return False
        deadline = time.process_time() + self.seconds
        for n_steps in (0, *ROUNDS):
            self._polish(lambda: False, deadline, n_steps)
            exists = False if self.ceiling == 0 else self._by_dual_point(deadline)
            if exists is not None:
                return exists
            if time.process_time() > deadline:
                break
        return separation.by_linear_programme(self.objective)

    def _consider(self, coef, intercept):
        theta = self.objective.theta_of(coef, intercept)
        value = self.objective.evaluate(theta)[0]
        self._note(theta, value if self.objective.is_penalised else self.objective.evaluate_upward(theta)[0])
        return value

    def _note(self, theta, value):
        if value <= self.ceiling * (1 + 1e-13):
            self.best, self.ceiling = theta, min(value, self.ceiling)
        if not self.objective.is_penalised and separation.separates_all(self.objective, theta):
            self.ceiling = 0.0

    def _raise_floor(self, floor):
        self.floor = max(self.floor, floor)
        assert self.floor <= self.ceiling * (1 + 1e-8), "The oracle's floor is above an objective it has seen"

    def _polish(self, is_settled, deadline, n_steps):
        if is_settled():
            return
        for theta, value, floor in polish(self.objective, self.best, n_steps, deadline):
            self._note(theta, value)
            self._raise_floor(floor)
            if is_settled() or self.ceiling == 0:
                return

    def _by_dual_point(self, deadline):
        exists, floor = separation.by_dual_point(self.objective, self.best, deadline)
        self._raise_floor(floor)
        return exists
