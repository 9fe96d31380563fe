"""`ClassMoments`: all that a Gaussian classifier needs to know of its training data.

A model file holds them, so whatever needs Numba is imported only where it is used.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.gaussian.scatter import Covariance, check_size
from fastclf.schema import Columns

if TYPE_CHECKING:
    from fastclf.rows.labelled import Batch, Dataset

LEAST_WEIGHT = np.finfo(np.float64).smallest_subnormal


@dataclass(frozen=True, eq=False, repr=False)
class ClassMoments:
    """Each class's total weight, mean and centred scatter. `a + b` gives those of both sets of rows.

    `scatter` is the weighted sum of (x - mean)(x - mean)', of shape (K, d, d) if `covariance` is
    "full", summed over classes to (d, d) if "pooled", and only its diagonals, (K, d), if "diagonal".
    """

    covariance: Covariance
    columns: Columns
    classes: Array
    counts: Array
    means: Array
    scatter: Array
    # The rows that have any weight.
    n_rows: int
    # The relative rounding error of each column as it was given, which bears on what counts as redundant.
    rounding: Array
    # The weight that each class saw in each column, (K, d), if cells were allowed to be missing.
    observed: Array | None = None
    # Labels that some batch had only on rows of no weight. Fits work without them, and add them last.
    weightless: Array = field(default_factory=partial(np.empty, 0))

    @classmethod
    def from_data(
        cls,
        X: object,
        y: object,
        sample_weight: object = None,
        covariance: Covariance = "full",
        *,
        categorical_features: Sequence[object] = (),
        n_jobs: int | None = None,
    ) -> "ClassMoments":
        """Measure the moments in one pass. A class whose rows all have weight zero has a count of 0."""
        from fastclf.rows.sources import training_data

        if covariance not in ("full", "pooled", "diagonal"):
            raise ValueError(f'covariance is {covariance!r}; pass "full", "pooled" or "diagonal"')
        data = training_data(X, y, sample_weight, None, n_jobs, "ClassMoments", categorical_features)
        return moments_of(data, covariance, n_jobs).with_weightless()

    def __repr__(self) -> str:
        n_classes, n_columns = self.means.shape
        return (
            f"<ClassMoments: {self.covariance}, {n_classes} classes, {n_columns} columns, "
            f"weight {self.counts.sum():g}>"
        )

    @property
    def cell_counts(self) -> Array:
        """The weight behind each mean, (K, d) or (K, 1)."""
        return self.counts[:, None] if self.observed is None else self.observed

    def __add__(self, other: "ClassMoments") -> "ClassMoments":
        """The pairwise update of Chan, Golub and LeVeque."""
        from fastclf.rows.labels import merged_classes

        if not isinstance(other, ClassMoments):
            return NotImplemented
        if self.covariance != other.covariance or self.columns.count != other.columns.count:
            raise ValueError(
                f"cannot add {self} and {other}; measure both with the same covariance and columns"
            )
        own, theirs = self.columns, other.columns
        if (
            own.names and theirs.names and own.names != theirs.names
        ) or own.levels.keys() != theirs.levels.keys():
            raise ValueError(
                "cannot add moments whose columns differ in name, order or kind; "
                "select the same columns for both"
            )
        columns = own if own.names or not theirs.names else theirs
        if own.levels != theirs.levels:
            columns = columns.with_levels_of(theirs).with_levels_of(own)
        a, b = (
            self._widened(columns).with_classes(other.classes),
            other._widened(columns).with_classes(self.classes),
        )
        counts = a.cell_counts + b.cell_counts
        share = np.divide(b.cell_counts, counts, out=np.zeros_like(counts), where=counts > 0)
        step = b.means - a.means
        root = step * np.sqrt(a.cell_counts * share)
        if self.covariance == "diagonal":
            scatter = root * root
        else:
            with serial_blas:
                scatter = (
                    root.T @ root if self.covariance == "pooled" else root[:, :, None] * root[:, None, :]
                )
        scatter += a.scatter
        scatter += b.scatter
        return ClassMoments(
            self.covariance,
            columns,
            a.classes,
            a.counts + b.counts,
            a.means + step * share,
            scatter,
            a.n_rows + b.n_rows,
            np.maximum(a.rounding, b.rounding),
            None if a.observed is None and b.observed is None else counts,
            merged_classes(a.weightless, b.weightless),
        )

    def __radd__(self, other: object) -> "ClassMoments":
        """Let `sum` start from its default of 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def _widened(self, columns: Columns) -> "ClassMoments":
        """For columns with more levels, which none of these rows has."""
        if columns.levels == self.columns.levels:
            return self
        check_size(self.covariance, len(self.classes), columns.n_features)
        widened = partial(self.columns.widened, wider=columns)
        observed = self.observed
        if observed is not None:
            observed = np.where(columns.places.is_level(), self.counts[:, None], widened(observed))
        return replace(
            self,
            columns=columns,
            means=widened(self.means),
            scatter=widened(self.scatter, n_axes=1 if self.covariance == "diagonal" else 2),
            rounding=widened(self.rounding).clip(min=2.0**-53),
            observed=observed,
        )

    def of_numbers(self) -> "ClassMoments":
        """Diagonal moments without their levels."""
        numbers = self.columns.places.numbers
        return replace(
            self,
            columns=Columns(len(numbers)),
            means=self.means[:, numbers],
            scatter=self.scatter[:, numbers],
            rounding=self.rounding[numbers],
            observed=None if self.observed is None else self.observed[:, numbers],
        )

    def with_classes(self, classes: Array) -> "ClassMoments":
        """These moments, with the given classes among theirs. The new ones have no weight."""
        from fastclf.rows.labels import merged_classes

        union = merged_classes(self.classes, classes)
        if len(union) == len(self.classes):
            return self
        check_size(self.covariance, len(union), self.means.shape[1])

        def spread(array: Array) -> Array:
            wider = np.zeros((len(union), *array.shape[1:]))
            wider[union.searchsorted(self.classes)] = array
            return wider

        scatter = self.scatter if self.covariance == "pooled" else spread(self.scatter)
        observed = None if self.observed is None else spread(self.observed)
        return replace(
            self,
            classes=union,
            counts=spread(self.counts),
            means=spread(self.means),
            scatter=scatter,
            observed=observed,
        )

    def with_weightless(self) -> "ClassMoments":
        """These moments, with every label that was seen among their classes."""
        return self.with_classes(self.weightless) if len(self.weightless) else self

    def reduced_to(self, covariance: Covariance) -> "ClassMoments":
        """Full moments hold the other two kinds."""
        if covariance == self.covariance:
            return self
        if self.covariance != "full":
            raise ValueError(
                f'{self.covariance} moments do not give this; measure them with covariance="{covariance}"'
            )
        scatter = (
            self.scatter.sum(axis=0) if covariance == "pooled" else self.scatter.diagonal(0, 1, 2).copy()
        )
        return replace(self, covariance=covariance, scatter=scatter)

    def pooled_covariance(self, unbiased: bool = False) -> Array:
        """The total scatter over N, or over N - K if `unbiased`: (d, d), or (d,) for diagonal moments."""
        counts = self.cell_counts
        divisor = counts.sum(axis=0) - unbiased * (counts > 0).sum(axis=0)
        if unbiased and not (divisor > 0).all():
            raise ValueError(
                f"unbiased=True divides by N - K, which is {divisor.min():g} here, since weights are read "
                "as counts; add rows, scale the weights up, or pass unbiased=False"
            )
        return _divided(self.scatter if self.covariance == "pooled" else self.scatter.sum(axis=0), divisor)

    def class_covariances(self, unbiased: bool = False) -> Array:
        """Each scatter over N_k, or over N_k - 1 if `unbiased`: (K, d, d), or (K, d) for diagonal moments."""
        if self.covariance == "pooled":
            raise ValueError(
                'pooled moments have no covariance for each class; measure them with covariance="full"'
            )
        counts = self.cell_counts
        if unbiased and (is_short := (counts > 0) & (counts <= 1)).any():
            k = is_short.any(axis=1).argmax()
            raise ValueError(
                f"unbiased=True divides by N_k - 1, and class {self.classes.tolist()[k]!r} has a weight "
                f"of only {counts[k].min():g}; add rows, scale the weights up, or pass unbiased=False"
            )
        divisor = counts - unbiased
        return _divided(self.scatter, divisor[:, :, None] if self.covariance == "full" else divisor)

    def total_scatter(self, origin: Array) -> Array:
        """The scatter of all rows about one point, from pooled moments."""
        deviations = np.sqrt(self.counts)[:, None] * (self.means - origin)
        return np.asarray(self.scatter + deviations.T @ deviations)

    def means_about(self, origin: Array | float) -> Array:
        """A class that has no weight in a column is put at the origin there."""
        return np.where(self.cell_counts > 0, self.means - origin, 0)

    def as_one_class(self) -> "ClassMoments":
        """The moments of all rows, whatever their class, from pooled or diagonal moments."""
        from fastclf.rows.labelled import ONE_CLASS

        (mean, variance), counts = self.overall(), self.counts.sum(keepdims=True)
        scatter = self.total_scatter(mean) if self.covariance == "pooled" else counts * variance[None]
        return replace(self, classes=ONE_CLASS, counts=counts, means=mean[None], scatter=scatter)

    def overall(self) -> tuple[Array, Array]:
        """Each column's mean and variance over all classes. A constant column's variance is exactly 0."""
        if not len(self.classes):
            return np.zeros(self.columns.n_features), np.zeros(self.columns.n_features)
        counts = self.cell_counts
        total = np.maximum(counts.sum(axis=0), LEAST_WEIGHT)
        shares = counts / total
        # Measuring from a class's own mean keeps a constant exact.
        origin = self.means[counts.argmax(axis=0), np.arange(self.means.shape[1])]
        mean = origin + (shares * (self.means - origin)).sum(axis=0)
        squares = self.scatter if self.covariance == "diagonal" else self.scatter.diagonal(0, -2, -1)
        deviations = np.sqrt(shares) * (self.means - mean)
        within = squares if squares.ndim == 1 else squares.sum(axis=0)
        variance = within / total + (deviations * deviations).sum(axis=0)
        variance[is_rounding(variance, mean)] = 0
        return mean, variance


def is_rounding(variance: Array, mean: Array) -> Array:
    """Where a variance is none: 0.1 + 0.2 beside 0.3 is still a constant."""
    return np.asarray(np.sqrt(variance) <= 2.0**-52 * np.abs(mean))


def _divided(total: Array, divisor: Array) -> Array:
    """What has no weight has a total of zero, and stays zero."""
    return np.asarray(total / np.where(divisor > 0, divisor, 1))


def moments_of(
    data: "Dataset", covariance: Covariance, n_jobs: int | None, allow_nan: bool = False, nan_advice: str = ""
) -> ClassMoments:
    """`allow_nan` is for diagonal moments only."""
    check_size(covariance, 1, data.columns.n_features)
    return data.total(partial(_batch_moments, covariance, n_jobs, allow_nan, nan_advice))


def _batch_moments(
    covariance: Covariance, n_jobs: int | None, allow_nan: bool, nan_advice: str, batch: "Batch"
) -> ClassMoments:
    from fastclf.gaussian.measuring import measure

    counts, means, scatter, observed = measure(batch, covariance, n_jobs, allow_nan, nan_advice)
    kept = slice(None) if counts.all() else counts > 0
    return ClassMoments(
        covariance,
        batch.columns,
        batch.classes[kept],
        counts[kept],
        means[kept],
        scatter if covariance == "pooled" else scatter[kept],
        int(np.count_nonzero(batch.weights)) if len(batch.weights) else batch.rows.n_rows,
        batch.rows.rounding(),
        None if observed is None else observed[kept],
        batch.classes[counts == 0],
    )
