"""The objective of both logistic estimators, over any `Dataset`:

    sum over rows of weight * loss  +  l2 |W|^2 / 2  +  l1 |W|_1

theta (logits, 1 + d) holds the intercepts, at the centre of the data, and then W in the user's own units.
Weights are scaled to a mean of 1, and the penalties with them.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels import residuals
from fastclf.kernels.quasi_newton import Penalising, PenaltyAreas, penalise
from fastclf.logistic.passes import BatchPass, Curvature, Layout, Sums
from fastclf.logistic.statistics import Statistics, sampled_statistics, statistics_of
from fastclf.machinery.records import scratch
from fastclf.rows.errors import check_finite
from fastclf.rows.labelled import Batch, Dataset, thinned
from fastclf.rows.labels import require_two_classes

# With fewer cells, float32 arithmetic would save too little to be worth its noise.
_WORTH_SINGLE = 2**21
# Beyond this size of a typical score's terms, float32's rounding would hide a gap of 1e-6.
_MOST_SINGLE_SCORE = 40.0
_SAMPLE_CELLS = 2**22


class Point(NamedTuple):
    """`value` has both penalties in it and `gradient` only the smooth one.

    `curvatures` sums p (1 - p) for each logit.
    """

    theta: Array
    value: float
    gradient: Array
    curvatures: Array
    matrices: Array
    loss: float
    separates: bool

    def is_finite(self) -> bool:
        return math.isfinite(self.value + self.gradient.sum() + self.matrices.sum())


@dataclass(frozen=True, eq=False)
class Objective:
    data: Dataset
    layout: Layout
    # The scaled weight of each class, which sums to the number of rows, and the weight that 1 stands for.
    counts: Array
    unit: float
    # The mean square of (1, x - centre), the same without far cells, and which entries have a coefficient.
    spread: Array
    typical: Array
    is_free: Array
    l2: float
    l1: float

    @cached_property
    def n_rows(self) -> int:
        return round(float(self.counts.sum()))

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.layout.n_logits, len(self.spread)

    @cached_property
    def pass_work(self) -> float:
        return self.n_rows * self.layout.row_work

    @cached_property
    def free_coefficients(self) -> Array:
        """1 for each entry of theta that is fitted, and 0 for the rest."""
        return np.asarray(np.ones(self.shape) * self.is_free)

    @cached_property
    def least_curvature(self) -> Array:
        """Of each parameter of a logit: the penalty's, and a trace, lest saturated rows leave it none."""
        least = self.n_rows * 1e-20 * self.typical
        least[1:] += self.l2
        return least

    def start(self) -> Array:
        """The best fit of the intercepts alone."""
        theta, logs = np.zeros(self.shape), np.log(self.counts)
        if self.is_free[0]:
            theta[:, 0] = logs[1] - logs[0] if len(theta) == 1 else logs - logs.sum() / len(logs)
        return theta

    @cached_property
    def _shares_at_start(self) -> Array:
        if self.is_free[0]:
            return np.asarray(self.counts / self.counts.sum())
        return np.full(len(self.counts), 1 / len(self.counts))

    def value_at_start(self) -> float:
        return float(-self.counts @ np.log(self._shares_at_start))

    def curvatures_at_start(self) -> Array:
        shares = self._shares_at_start
        return np.asarray(self.counts.sum() * shares * (1 - shares))[-self.layout.n_logits :]

    def penalty(self, theta: Array) -> float:
        return self._penalise(theta, np.zeros(self.shape))

    def _penalise(self, theta: Array, slopes: Array) -> float:
        """Make the loss's `slopes` those of the smooth objective, in place, and give the penalty."""
        total = np.empty(1)
        given = Penalising(
            theta=np.ascontiguousarray(theta),
            is_free=self.free_coefficients,
            l2=self.l2,
            l1=self.l1,
            slopes=slopes,
            penalty=total,
        )
        penalise.run(scratch(np.float64, PenaltyAreas(totals=(1, len(self.spread)))), given)
        return total.item()

    @cached_property
    def _sums(self) -> Callable[[Array, Curvature], Sums]:
        return self.data.repeatable(partial(BatchPass, self.layout))

    def evaluate(self, theta: Array, curvature: Curvature = Curvature()) -> Point:  # noqa: B008
        """One pass."""
        sums = self._sums(theta, curvature)
        totals, loss = sums.totals, sums.totals.item(residuals.LOSS)
        value, separates = loss + self._penalise(theta, sums.gradient), not totals.item(residuals.N_UNSURE)
        return Point(
            theta, value, sums.gradient, totals[:, residuals.CURVATURE], sums.matrices, loss, separates
        )

    @cached_property
    def _most_curvature(self) -> Array:
        curvatures = self.n_rows / 4 * self.typical[1:] + self.l2
        return np.where(curvatures > 0, curvatures, np.inf)

    def hidden_gap(self, point: Point) -> float:
        """The gap that one far cell can hide from the Hessian.

        Such a cell is nearly all of its column's curvature until its row is certain, and none of it after.
        So set each slope against the curvature of ordinary rows, at the most that p (1 - p) can be.
        """
        slopes = np.maximum(np.abs(point.gradient[:, 1:]) - self.l1, 0)
        return float((slopes * slopes / self._most_curvature).max() / 2 / (point.value or 1))

    def checked(self) -> "Objective":
        """This objective, after a pass came to NaN: in float64, unless the rows are at fault.

        Statistics from a sample have not ruled that out.
        """
        self.data.total(_checked_rows)
        return self.in_double()

    def in_double(self) -> "Objective":
        if self.layout.real is np.float64:
            return self
        return replace(self, layout=replace(self.layout, real=np.float64))

    def is_too_coarse_for(self, theta: Array) -> bool:
        return self.layout.real is np.float32 and (theta**2 @ self.spread).max() > _MOST_SINGLE_SCORE**2

    @property
    def most_sampled(self) -> int:
        """The rows that a sample may have: few beside all of them, and in bounded memory."""
        return min(self.n_rows // 8, _SAMPLE_CELLS // (1 + self.layout.segment.cells_per_row))

    def on_sample(self, n_rows: int) -> "Objective":
        """The same problem on about `n_rows` evenly spread rows, or `most_sampled`, in memory."""
        step = self.n_rows // max(1, min(n_rows, self.most_sampled))
        sample = thinned(self.data, step)
        return replace(self, data=sample, counts=self.counts / step, l2=self.l2 / step, l1=self.l1 / step)

    def theta_of(self, coef: Array, intercept: Array) -> Array:
        coef = coef * self.is_free[1:]
        return np.column_stack([(intercept + coef @ self.layout.centre) * self.is_free[0], coef])

    def parameters_of(self, theta: Array) -> tuple[Array, Array]:
        """coef and intercept. Intercepts of three or more classes sum to zero."""
        coef = theta[:, 1:] + 0.0
        if len(coef) > 1 and not self.l1:
            coef -= coef.sum(axis=0) / len(coef)
        intercept = (theta[:, 0] - coef @ self.layout.centre) * self.is_free[0]
        return coef, intercept - intercept.sum() / len(coef) if len(coef) > 1 else intercept


def _checked_rows(batch: Batch) -> int:
    check_finite(batch.rows)
    return batch.rows.n_rows


class Problem(NamedTuple):
    """The parameters that define the optimum, and the threads to seek it with."""

    C: float
    l1_ratio: float
    fit_intercept: bool
    class_weight: Any
    n_jobs: int | None

    def statistics(self, data: Dataset) -> Statistics:
        """Class weights need exact counts."""
        return (sampled_statistics if self.class_weight is None else statistics_of)(data, self.n_jobs)


def objective_of(data: Dataset, statistics: Statistics, problem: Problem) -> Objective:
    factors = class_factors(problem.class_weight, statistics.classes, statistics.counts)
    is_kept = factors > 0
    classes, counts, factors = (
        statistics.classes[is_kept],
        (statistics.counts * factors)[is_kept],
        factors[is_kept],
    )
    require_two_classes(classes)
    unit = float(counts.sum()) / statistics.n_rows

    centre = statistics.middle if problem.fit_intercept else np.zeros_like(statistics.mean)
    spread = np.append(1.0, statistics.variance + (statistics.mean - centre) ** 2)
    typical = np.append(1.0, statistics.typical + (statistics.middle - centre) ** 2)
    is_free = np.append(problem.fit_intercept, spread[1:] > 0)
    real: Real = np.float32 if _suits_single(data, statistics, spread, problem.fit_intercept) else np.float64
    centre = centre.astype(real).astype(np.float64)
    layout = Layout(classes, factors / unit, centre, real, statistics.segment, problem.n_jobs)
    strength = 1 / (problem.C * unit)
    l2, l1 = (1 - problem.l1_ratio) * strength, problem.l1_ratio * strength
    return Objective(data, layout, counts / unit, unit, spread, typical, is_free, l2, l1)


def _suits_single(data: Dataset, statistics: Statistics, spread: Array, is_centred: bool) -> bool:
    """Whether float32 pays, holds the columns' squares, and loses few digits to their means."""
    is_large = statistics.n_rows * len(statistics.mean) >= _WORTH_SINGLE
    if statistics.segment.arithmetic_for(data.real) is not np.float32 or not is_large:
        return False
    if (
        not (np.abs(np.log10(spread[spread > 0])) < 16).all()
        or (statistics.typical < statistics.variance).any()
    ):
        return False
    return is_centred or bool(
        (statistics.mean**2 <= 100 * statistics.variance)[statistics.variance > 0].all()
    )


def class_factors(class_weight: Any, classes: Array, counts: Array) -> Array:
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        return np.asarray(counts.sum() / (len(counts) * counts))
    labels = classes.tolist()
    # Weights may name classes that a fold lacks, but not in place of those that it has.
    strangers = [label for label in class_weight if label not in labels]
    if strangers and not all(label in class_weight for label in labels):
        raise ValueError(
            f"class_weight names {strangers}, but the classes are {labels}; use their labels as keys"
        )
    factors = np.array([class_weight.get(label, 1) for label in labels], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight is {class_weight}; weights must be finite and not negative")
    return factors
