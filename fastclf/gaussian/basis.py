"""Checking on the rows whether columns that look redundant are.

A scatter matrix holds half the digits that the rows do, so it cannot tell a small direction from none:
`end` and `start` differ in their late digits, and so does every column beside a row of 999999999s. Each
such column is replaced by what the others leave of it, and measured again.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.gaussian.dependence import CLEAR_SHARE, arithmetic_share, dependence
from fastclf.gaussian.moments import ClassMoments, moments_of
from fastclf.gaussian.rounding import UsualCells, column_noise, rounding_noise, usual_cells
from fastclf.kernels.outputs import MARGINS
from fastclf.rows.base import COPY_BYTES
from fastclf.rows.labelled import ONE_CLASS, Batch, Dataset
from fastclf.rows.rotated import changed_columns, rotated, rotated_batch
from fastclf.scorers import LinearScorer
from fastclf.scoring.engine import Engine
from fastclf.scoring.passes import Results

# A round gains five digits or more, and float64 has sixteen.
_MOST_ROUNDS = 4
# A row with a cell this many times its column's usual size is far out, and is judged by its own rounding.
_FAR = 1000.0
# The share of a column's spread by which solving for a redundancy may miss it.
_SOLVING_ERROR = 2e-14
# Where far cells multiply a variance by more than this, their rounding alone outweighs the other rows.
_MOST_EXCESS = 2.0**112


class Basis(NamedTuple):
    """Columns z = matrix (x - centre), of which the spare ones are 0 on every row. The determinant is 1.

    `variance` is that of each column of x, with far rows weighed down if they were in the way, and `noise`
    the part of it that is rounding.
    """

    matrix: Array
    is_spare: Array
    centre: Array
    variance: Array
    noise: Array

    @property
    def is_rotated(self) -> bool:
        """Whether any of the other columns differs from the user's, and so must be measured again."""
        return bool((changed_columns(self.matrix) & ~self.is_spare).any())

    def applied(self, moments: ClassMoments) -> "Checked":
        """`moments` are those of matrix x, or if that changes only spare columns, of x."""
        is_kept = ~self.is_spare
        means = (moments.means - self.matrix @ self.centre) * is_kept
        return Checked(
            self, replace(moments, means=means, scatter=moments.scatter * np.outer(is_kept, is_kept))
        )


class Checked(NamedTuple):
    """The moments of a basis's columns."""

    basis: Basis
    moments: ClassMoments


def checked_moments(
    data: Dataset, moments: ClassMoments, measure: Callable[[Dataset], ClassMoments], n_jobs: int | None
) -> Checked | None:
    """None if the `moments`, which `measure` gave, resolve every direction."""
    if (basis := find_basis(data, moments, n_jobs)) is None:
        return None
    return basis.applied(measure(rotated(data, basis.matrix)) if basis.is_rotated else moments)


@serial_blas
def find_basis(
    data: Dataset, moments: ClassMoments, n_jobs: int | None, about_mean: bool = True
) -> Basis | None:
    """None if the `moments` resolve every direction. Without `about_mean`, a constant is not redundant."""
    centre, covariance = spread_of(moments, about_mean)
    variance, d = covariance.diagonal(), len(centre)
    noise = column_noise(moments.rounding, centre, variance)
    found = dependence(covariance, CLEAR_SHARE * variance + noise)
    relations = found.relations[variance[found.is_spare] > 0]
    # N rows have at most N - 1 directions about their mean, whatever their late digits.
    if not len(relations) or len(found.whitening) >= moments.n_rows - about_mean:
        return None
    matrix = np.eye(d)
    matrix[found.is_spare] = found.relations
    is_broken, usual = data.total(partial(_first_look, relations, centre, variance, n_jobs))
    if not is_broken:
        return Basis(matrix, found.is_spare, centre, variance, noise)
    for _ in range(_MOST_ROUNDS):
        plain, balanced = data.total(partial(_measure_both_ways, matrix, usual.size, n_jobs))
        basis, is_unsettled = _improved(matrix, plain, balanced, moments.rounding, usual.step, about_mean)
        if (is_lost := found.is_spare & (variance > _MOST_EXCESS * basis.variance)).any():
            is_unsettled = is_lost
            break
        if not is_unsettled.any():
            return basis
        matrix = basis.matrix
    raise ValueError(
        f"column {data.columns.listed(is_unsettled)} has a few cells so far out that float64 cannot hold the "
        "other rows' variation beside them; drop or correct those rows"
    )


def spread_of(moments: ClassMoments, about_mean: bool) -> tuple[Array, Array]:
    """The mean or the origin, and the covariance of all rows about it, in which a constant has only zeros."""
    pooled = moments.reduced_to("pooled")
    mean, variance = pooled.overall()
    varies = (variance > 0) | (not about_mean)
    scatter = pooled.total_scatter(mean * about_mean) * np.outer(varies, varies)
    return mean * about_mean, scatter / pooled.counts.sum()


class _FirstLook(NamedTuple):
    is_broken: bool
    usual: UsualCells

    def __add__(self, other: "_FirstLook") -> "_FirstLook":  # type: ignore[override]
        return _FirstLook(self.is_broken or other.is_broken, self.usual + other.usual)


def _first_look(
    relations: Array, centre: Array, variance: Array, n_jobs: int | None, batch: Batch
) -> _FirstLook:
    """Whether some relation . (x - centre) exceeds the rounding of an ordinary row.

    It is one quick pass, so exact redundancies, such as one-hot sets, cost no second measurement.
    """
    usual = usual_cells(batch)
    sizes = np.where(np.isfinite(usual.size), usual.size, 0)
    spreads = np.minimum(variance, usual.size**2)
    noise = rounding_noise(batch.rows.rounding(), sizes, spreads * (sizes > 0)) + _SOLVING_ERROR**2 * spreads
    # One mixture stands for all the relations, since their errors cannot cancel under arbitrary factors.
    factors = np.random.default_rng(0).uniform(1, 2, len(relations))
    mixture = (factors / np.sqrt(relations**2 @ noise)) @ relations
    # Not scored from the centre, which a far row may have dragged away from the others' digits.
    scorer = LinearScorer.of(mixture[None], -(mixture[None] @ centre), np.zeros(len(centre)))
    errors = np.empty((batch.rows.n_rows, 1))
    Engine(scorer).run(batch.rows, Results(MARGINS, errors, np.empty((len(errors), 0), np.intp)), n_jobs)
    errors = errors[batch.weights > 0] if len(batch.weights) else errors
    return _FirstLook(not np.einsum("ij,ij", errors, errors) <= len(errors) * (factors @ factors), usual)


def _measure_both_ways(matrix: Array, usual_sizes: Array, n_jobs: int | None, batch: Batch) -> Array:
    """The moments of all rows, and the same with far rows weighed down to the size of the others.

    Weights change no redundancy, and without these one far row's rounding would hide all the other rows.
    """
    rows, limits, step = batch.rows, _FAR * usual_sizes, COPY_BYTES // (8 * batch.rows.n_columns) + 1
    parts = (
        rows.take(np.arange(start, min(start + step, rows.n_rows))) for start in range(0, rows.n_rows, step)
    )
    excess = np.concatenate([(np.abs(part.dense()) / limits).max(axis=1, initial=1) for part in parts])
    weights = (batch.weights if len(batch.weights) else 1) * excess**-2
    plain = replace(rotated_batch(matrix, batch), classes=ONE_CLASS, codes=np.zeros(rows.n_rows, np.int32))
    return np.array([moments_of(each, "pooled", n_jobs) for each in (plain, replace(plain, weights=weights))])


def _improved(
    matrix: Array,
    plain: ClassMoments,
    balanced: ClassMoments,
    rounding: Array,
    steps: Array,
    about_mean: bool,
) -> tuple[Basis, Array]:
    """A better basis, from both moments of `matrix` x, and a mask of its columns that need another round.

    The balanced moments say which columns are spare. One of those is settled once the input's rounding, and
    not the error of the sums, is what hides it. Any other is settled once the plain moments, from which the
    model will come, hold it clearly.
    """
    (mean, covariance), inverse = spread_of(balanced, about_mean), np.linalg.inv(matrix)
    centre, variance = inverse @ mean, np.vecdot(inverse @ covariance, inverse).clip(min=0)
    noise = column_noise(rounding, centre, variance)
    # A direction that the first moments held clearly stays, however coarse the steps.
    noise += np.minimum(steps**2, CLEAR_SHARE * variance)
    input_noise, sum_noise = matrix**2 @ noise, arithmetic_share(balanced.n_rows) * covariance.diagonal()
    redundant = dependence(covariance, input_noise + sum_noise)
    _, unweighted = spread_of(plain, about_mean)
    unclear = dependence(unweighted, CLEAR_SHARE * unweighted.diagonal() * ~redundant.is_spare)

    step, is_unsettled = np.eye(len(matrix)), unclear.is_spare.copy()
    step[unclear.is_spare] = unclear.relations
    step[redundant.is_spare] = redundant.relations
    is_unsettled[redundant.is_spare] = redundant.relations**2 @ (sum_noise - input_noise) > 0
    return Basis(step @ matrix, redundant.is_spare, centre, variance, noise), is_unsettled
