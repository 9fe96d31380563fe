"""`Prepared`: any `Dataset` as the logistic fits see it. They minimise

    sum over rows of weight * loss  +  penalty

theta (logits, 1 + d) holds the intercepts, at the data's centre, and then W in the user's own units.
Weights are scaled to a mean of 1, and penalties with them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.kernels import residuals
from fastclf.kernels.logistic import NO_HESSIAN
from fastclf.logistic.census import Census, Population
from fastclf.logistic.curvature import Curvature, curvature_of
from fastclf.logistic.passes import BatchPass, Kept, Layout, Request, Sums
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.statistics import NAN_ADVICE
from fastclf.rows.errors import check_finite
from fastclf.rows.labelled import Batch, Dataset, thinned

# Beyond this size of a typical score's terms, float32's rounding would hide a gap of 1e-6.
_MOST_SINGLE_SCORE = 40.0
_SAMPLE_CELLS, _HELD_CELLS = 2**22, 2**23


class Point(NamedTuple):
    """`value` has the whole penalty in it, and `gradient` all but the L1 term."""

    theta: Array
    value: float
    gradient: Array
    curvature: Curvature
    loss: float
    separates: bool
    kept: Kept | None

    def under(self, penalty: Penalty, before: Penalty) -> "Point":
        """The same point with another penalty, which takes no pass."""
        gradient = self.gradient.copy()
        gradient[:, 1:] += (penalty.ridge - before.ridge) * self.theta[:, 1:]
        return self._replace(value=self.loss + penalty.value(self.theta), gradient=gradient)

    def is_finite(self) -> bool:
        return math.isfinite(self.value + self.gradient.sum() + self.curvature.sums.sum())


class SharedPass(NamedTuple):
    """Gives the sums of a gradient beside other fits' own, for just these rows at this centre."""

    rows: Dataset
    centre: Array
    run: Callable[[Layout, Array], Sums]


@dataclass(frozen=True, eq=False)
class Prepared:
    rows: Dataset
    layout: Layout
    # The scaled weight of each class, which sums to the number of rows, and the weight that 1 stands for.
    counts: Array
    unit: float
    # The mean square of (1, x - mean), and which of those entries have a coefficient.
    spread: Array
    is_free: Array
    census: Census | None = None
    shared: SharedPass | None = None

    @cached_property
    def n_rows(self) -> int:
        return round(float(self.counts.sum()))

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.layout.n_logits, len(self.spread)

    @cached_property
    def pass_work(self) -> float:
        reading = self.rows.reading_work * self.layout.segment.cells_per_row / self.rows.n_sharing
        return self.n_rows * (self.layout.row_work + reading)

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

    def curvature_at_start(self) -> Curvature:
        shares = self._shares_at_start
        return Curvature((self.counts.sum() * shares * (1 - shares))[-self.layout.n_logits :])

    @cached_property
    def _sums(self) -> Callable[[Array, Request], Sums]:
        return self.rows.repeatable(partial(BatchPass, self.layout))

    def evaluate(self, theta: Array, penalty: Penalty, request: Request = Request()) -> Point:  # noqa: B008
        """One pass."""
        shared, is_plain = self.shared, request.kind == NO_HESSIAN and not request.keeps_probabilities
        if self.census and self.census.is_due(self.rows):
            sums = self._sums(theta, request._replace(takes_census=True))
            counts, columns = np.split(sums.census, [len(self.counts)])
            self.census.note(Population(counts * self.unit, self.layout.centre + columns / counts.sum()))
        elif shared and is_plain and shared.rows is self.rows and shared.centre is self.layout.centre:
            sums = shared.run(self.layout, theta)
        else:
            sums = self._sums(theta, request)
        gradient, totals = sums.gradient, sums.totals
        if len(theta) > 1 and self.layout.real is np.float32:
            # The classes' gradients sum to zero. Rounding must not push along a direction with no curvature.
            gradient -= gradient.sum(axis=0) / len(theta)
        if penalty.l2:
            gradient[:, 1:] += penalty.ridge * theta[:, 1:]
        gradient *= self.is_free
        loss, separates = totals.item(residuals.LOSS), not totals.item(residuals.N_UNSURE)
        curvature = curvature_of(self.layout, request, sums)
        return Point(theta, loss + penalty.value(theta), gradient, curvature, loss, separates, sums.kept)

    def size_of(self, move: Array) -> float:
        """The mean square change that a move makes in a row's scores, if the columns were uncorrelated."""
        return float((move * move @ self.spread).sum())

    def checked(self) -> "Prepared":
        """These data after a pass came to NaN: in float64, unless the rows are at fault.

        Statistics from a sample have not ruled that out.
        """
        self.rows.total(_checked_rows)
        return self.in_double()

    def in_double(self) -> "Prepared":
        if self.layout.real is np.float64:
            return self
        return replace(self, layout=replace(self.layout, real=np.float64))

    def is_too_coarse_for(self, theta: Array) -> bool:
        return self.layout.real is np.float32 and (theta**2 @ self.spread).max() > _MOST_SINGLE_SCORE**2

    def centred_at(self, centre: Array) -> "Prepared":
        """The centre is rounded to what the arithmetic holds."""
        centre = centre.astype(self.layout.real).astype(np.float64)
        if np.array_equal(centre, self.layout.centre):
            return self
        return replace(self, layout=replace(self.layout, centre=centre))

    @property
    def most_sampled(self) -> int:
        """The rows that a sample may have: few beside all of them, and in bounded memory."""
        return min(self.n_rows // 8, _SAMPLE_CELLS // (1 + self.layout.segment.cells_per_row))

    def on_sample(self, n_rows: int) -> "Prepared":
        """About `n_rows` evenly spread rows, or `most_sampled`, in memory."""
        step = self.n_rows // max(1, min(n_rows, self.most_sampled))
        return replace(self, rows=thinned(self.rows, step), counts=self.counts / step)

    def on_columns(self, columns: Array) -> "Prepared":
        """A copy of those columns in memory, unless they come from outside it and are too large."""
        rows, entries = self.rows.take_columns(columns), np.append(0, 1 + columns)
        segment = self.layout.segment.of_columns(columns, rows.segment)
        real = segment.arithmetic_for(self.layout.real)
        layout = replace(self.layout, centre=self.layout.centre[columns], segment=segment, real=real)
        return Prepared(
            rows, layout, self.counts, self.unit, self.spread[entries], self.is_free[entries]
        ).held_if_small()

    @property
    def is_worth_holding(self) -> bool:
        """Whether the rows come from files or a cluster, and are few enough to bring into memory."""
        n_cells = self.n_rows * (1 + self.layout.segment.cells_per_row)
        return bool(self.rows.reading_work) and n_cells * self.rows.n_sharing <= _HELD_CELLS

    def held_if_small(self) -> "Prepared":
        return replace(self, rows=thinned(self.rows, 1)) if self.is_worth_holding else self

    def theta_of(self, coef: Array, intercept: Array) -> Array:
        coef = coef * self.is_free[1:]
        return np.column_stack([(intercept + coef @ self.layout.centre) * self.is_free[0], coef])

    def parameters_of(self, theta: Array, penalty: Penalty) -> tuple[Array, Array]:
        """coef and intercept. Intercepts of three or more classes sum to zero."""
        coef = theta[:, 1:] + 0.0
        if len(coef) > 1 and not penalty.l1:
            coef -= coef.sum(axis=0) / len(coef)
        intercept = (theta[:, 0] - coef @ self.layout.centre) * self.is_free[0]
        return coef, intercept - intercept.sum() / len(coef) if len(coef) > 1 else intercept


def _checked_rows(batch: Batch) -> int:
    check_finite(batch.rows, nan_advice=NAN_ADVICE)
    return batch.rows.n_rows
