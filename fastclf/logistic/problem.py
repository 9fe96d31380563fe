"""From an estimator's parameters and its data to `Prepared` data and a `Penalty`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.logistic.passes import Layout
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.prepared import Prepared
from fastclf.logistic.statistics import Statistics, sampled_statistics, statistics_of
from fastclf.rows.labelled import Dataset
from fastclf.rows.labels import require_two_classes
from fastclf.schema import Columns
from fastclf.scorers import logit_count

# With fewer products in a pass, float32 arithmetic would save too little to be worth its noise.
_WORTH_SINGLE = 2**21


class Problem(NamedTuple):
    """The parameters that define the optimum, and the threads to seek it with."""

    C: float
    l1_ratio: float
    fit_intercept: bool
    class_weight: Any
    n_jobs: int | None
    standardize: bool = False
    # Whether two classes are penalised as a softmax. Each then has half of w, which halves the L2 term.
    has_two_logits: bool = False

    def statistics(self, data: Dataset) -> Statistics:
        """Class weights need exact counts, and scales exact variances. A sample would miss rare levels."""
        if self.class_weight is None and not (self.standardize or data.columns.levels):
            return sampled_statistics(data, self.n_jobs)
        return statistics_of(data, self.n_jobs, is_exact=self.standardize)

    def penalty(self, data: Prepared, statistics: Statistics) -> Penalty:
        scales = _deviations(data.rows.columns, statistics) if self.standardize else 1.0
        l2 = (1 - self.l1_ratio) / (2 if self.has_two_logits and data.layout.n_logits == 1 else 1)
        return Penalty(l2, self.l1_ratio, scales).over(self.C * data.unit)


def _deviations(columns: Columns, statistics: Statistics) -> Array:
    """Of each numeric column's observed cells. A constant, a level and a mark have 1."""
    numbers, marks = np.split(columns.places.numbers, [len(columns.numeric)])
    variance, scales = statistics.variance[numbers], np.ones(columns.n_features)
    # A filled hole is at the mean, and so adds weight but no scatter.
    variance[list(columns.marked)] /= np.maximum(1 - statistics.mean[marks], 1e-16)
    scales[numbers] = np.where(variance > 0, np.sqrt(variance), 1)
    return scales


def prepared_of(data: Dataset, statistics: Statistics, problem: Problem) -> Prepared:
    factors = class_factors(problem.class_weight, statistics.classes, statistics.counts)
    is_kept = factors > 0
    classes, counts = statistics.classes[is_kept], (statistics.counts * factors)[is_kept]
    require_two_classes(classes)
    unit = float(counts.sum()) / statistics.n_rows

    centre = statistics.mean if problem.fit_intercept else np.zeros_like(statistics.mean)
    spread = np.append(1.0, statistics.variance + (statistics.mean - centre) ** 2)
    is_free = np.append(problem.fit_intercept, spread[1:] > 0)
    real: Real = np.float32 if _suits_single(data, statistics, spread, problem.fit_intercept) else np.float64
    centre = centre.astype(real).astype(np.float64)
    layout = Layout(classes, factors[is_kept] / unit, centre, real, statistics.segment, problem.n_jobs)
    return Prepared(data, layout, counts / unit, unit, spread, is_free, statistics.census)


def _suits_single(data: Dataset, statistics: Statistics, spread: Array, is_centred: bool) -> bool:
    """Whether float32 pays, holds the columns' squares, and loses few digits to their means."""
    is_large = (
        statistics.n_rows * len(statistics.mean) * logit_count(len(statistics.classes)) >= _WORTH_SINGLE
    )
    if statistics.segment.arithmetic_for(data.real) is not np.float32 or not is_large:
        return False
    if not (np.abs(np.log10(spread[spread > 0])) < 16).all():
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
    if len(factors) and not factors.any():
        raise ValueError("class_weight is zero for every class that has rows; give some class weight")
    return factors
