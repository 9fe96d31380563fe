"""The three Gaussian classifiers, as functions from moments to scorers of the log-likelihoods."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.gaussian.basis import Checked
from fastclf.gaussian.moments import LEAST_WEIGHT, ClassMoments, is_rounding
from fastclf.gaussian.shrinkage import Shrinkage
from fastclf.gaussian.state import Likelihoods
from fastclf.gaussian.subspace import Subspace
from fastclf.gaussian.whitening import VARIANCE_FLOOR, Columnwise, Whitening
from fastclf.scorers import CountedScorer, DiagonalScorer, PooledScorer, QuadraticScorer

# With a singular class, far better on real tables than a small floor under its variances.
FALLBACK_POOLING = 0.9
# A class of fewer rows shows nothing about a column by being constant in it.
_FEWEST_TELLING_ROWS = 10


# Checks directions that look redundant on the rows, if those can be read again. Called only if there are any.
SecondLook = Callable[[], Checked | None]


class Model(Protocol):
    """One of the functions below, with its settings given."""

    def __call__(self, moments: ClassMoments, *, second_look: SecondLook | None) -> Likelihoods: ...


@serial_blas
def linear_discriminant(
    moments: ClassMoments, shrinkage: Shrinkage, unbiased: bool, second_look: SecondLook | None = None
) -> Likelihoods:
    columns, counts = Columnwise(moments), moments.counts.sum(keepdims=True)
    regularised = partial(
        shrinkage.applied, moments.pooled_covariance(unbiased)[None], counts, columns.varies
    )
    (covariance,) = regularised()
    whitening, centre = columns.plain_whitening(covariance), columns.centre
    redundancies, warning = columns.constants(), ""
    if whitening is None:
        within = covariance
        if checked := second_look() if second_look else None:
            (within,) = regularised((checked.basis.matrix, checked.moments.pooled_covariance(unbiased)[None]))
        subspace = Subspace(columns, within, checked)
        whitening, centre, redundancies = subspace.whitening(within), subspace.centre, subspace.redundancies
        warning = _warning(columns, subspace, whitening.was_floored, second_look)

    density = pooled_density(centre, whitening, redundancies)
    scorer = replace(density.linear, weights=density.linear.weights.copy())
    return Likelihoods(scorer, density, covariance, 1.0, warning)


def pooled_density(centre: Array, whitening: Whitening, redundancies: Array) -> PooledScorer:
    factor, means = whitening.factor, whitening.means
    # Two classes need only one linear term if the first class's mean is the origin.
    origin, ends = (means[0], means[1:]) if len(means) == 2 else (np.zeros(len(centre)), means)
    density, steps = PooledScorer.zeros(centre, len(means)), ends - origin
    density.shifts[0], density.factors[0], density.offsets[:] = -origin, factor, whitening.log_scale
    density.linear.at_centre[:], density.linear.coef[:] = np.vecdot(steps, ends + origin) / -2, steps @ factor
    return replace(density, redundancies=redundancies)


@serial_blas
def quadratic_discriminant(
    moments: ClassMoments,
    shrinkage: Shrinkage,
    unbiased: bool,
    pooling: float | None,
    n_jobs: int | None = 1,
    second_look: SecondLook | None = None,
) -> Likelihoods:
    """A `pooling` of None is 0 if every class's covariance has full rank, and otherwise the fallback."""
    columns = Columnwise(moments)
    blended = partial(blended_covariances, pooling or 0.0, unbiased)
    covariances = shrinkage.applied(blended(moments), moments.counts, columns.varies)
    scorer = QuadraticScorer.zeros(columns.centre, len(moments.classes))
    centre, redundancies, warning = columns.centre, columns.constants(), ""
    factors, offsets, is_plain = columns.plain_whitenings(covariances, scorer.blocks, n_jobs)
    with np.errstate(all="ignore"):
        scorer.shifts[:, :, None] = factors @ -columns.centred_means()[:, :, None]
    if not is_plain.all():
        own = covariances
        if checked := second_look() if second_look else None:
            rotated = checked.basis.matrix, blended(checked.moments)
            own = shrinkage.applied(blended(moments), moments.counts, columns.varies, rotated)
        subspace = Subspace(columns, np.tensordot(moments.counts / moments.counts.sum(), own, 1), checked)
        if pooling is None and (singular := _singular_among(own, moments.counts > 0, subspace)):
            del scorer, factors, covariances, own
            looked = (lambda: checked) if second_look else None
            pooled = quadratic_discriminant(moments, shrinkage, unbiased, FALLBACK_POOLING, n_jobs, looked)
            warning = f"{singular_classes(moments.classes[singular])} {pooled.warning}"
            return pooled._replace(warning=warning.strip())
        centre, redundancies, was_floored = subspace.centre, subspace.redundancies, False
        is_moved = checked is not None or subspace.rank < len(columns.scale)
        for k in np.flatnonzero(is_moved | ~is_plain):
            factors[k], (mean,), offsets[k], is_floored = subspace.whitening(own[k], slice(k, k + 1))
            scorer.shifts[k], was_floored = -mean, was_floored or is_floored
        warning = _warning(columns, subspace, was_floored, second_look)
    scorer = replace(scorer, centre=centre, offsets=offsets, redundancies=redundancies)
    return Likelihoods(scorer, scorer, covariances, pooling or 0.0, warning)


def blended_covariances(pooling: float, unbiased: bool, moments: ClassMoments) -> Array:
    """Each class's covariance, moved toward the pooled one. A class with no rows gets only that."""
    covariances, is_seen = moments.class_covariances(unbiased), moments.counts > 0
    if pooling or not is_seen.all():
        amounts = np.where(is_seen, pooling, 1.0)[:, None, None]
        covariances *= 1 - amounts
        covariances += amounts * moments.pooled_covariance(unbiased)
    return covariances


def naive_bayes(
    moments: ClassMoments, var_smoothing: float, unbiased: bool, second_look: SecondLook | None = None
) -> Likelihoods:
    """Each column stands alone, so there is never need of a second look."""
    if moments.columns.levels:
        return _with_counted_levels(moments, naive_bayes(moments.of_numbers(), var_smoothing, unbiased))
    centre, overall = moments.overall()
    # A class that never had a value in a column learns nothing from it.
    variances = np.where(moments.cell_counts > 0, _pooled_where_constant(moments, unbiased), overall)
    variances += var_smoothing * overall
    variances = np.where(variances > 0, variances, VARIANCE_FLOOR * overall)
    return diagonal_likelihoods(centre, moments.means_about(centre), np.where(overall > 0, variances, 0))


def _with_counted_levels(moments: ClassMoments, of_numbers: Likelihoods) -> Likelihoods:
    """P(level | class) = (its count + 1) / (the class's count + the number of levels)."""
    places, counts, gaussian = moments.columns.places, moments.counts[:, None], of_numbers.scorer
    scorer = CountedScorer.zeros(np.zeros(places.n_features), len(counts))
    for span, size in zip(places.spans(), places.sizes, strict=True):
        scorer.shifts[:, span] = np.log((moments.means[:, span] * counts + 1) / (counts + size))
    scorer.centre[places.numbers], scorer.offsets[:] = gaussian.centre, gaussian.offsets
    scorer.weights[:, 1 + places.numbers] = gaussian.weights[:, 1:]
    variances = moments.means * (1 - moments.means)
    variances[:, places.numbers] = of_numbers.covariance
    return Likelihoods(scorer, scorer, variances)


def _pooled_where_constant(moments: ClassMoments, unbiased: bool) -> Array:
    """Each class's variances, moved toward the pooled ones in the columns where some class has none.

    Such a class has no maximum-likelihood fit there, and under a small floor that column alone would veto it.
    """
    counts, variances = moments.cell_counts, moments.class_covariances(unbiased)
    is_constant = (counts > 0) & is_rounding(variances, moments.means)
    if not is_constant.any():
        return variances
    # Weights count as rows, unless they are too small on average to be counts.
    n_rows = counts * max(1.0, moments.n_rows / moments.counts.sum())
    is_pooled = is_constant | (is_constant & (n_rows > _FEWEST_TELLING_ROWS - 0.5)).any(axis=0)
    divisor = (counts - unbiased).clip(min=0).sum(axis=0)
    pooled = moments.scatter.sum(axis=0) / np.maximum(divisor, LEAST_WEIGHT)
    return np.where(is_pooled, (1 - FALLBACK_POOLING) * variances + FALLBACK_POOLING * pooled, variances)


def diagonal_likelihoods(centre: Array, centred_means: Array, variances: Array) -> Likelihoods:
    """A column whose variances are zero is left out."""
    varies = variances > 0
    slopes = np.divide(1, np.sqrt(variances), out=np.zeros_like(variances), where=varies)
    scorer = DiagonalScorer.zeros(centre, len(slopes))
    scorer.slopes[:], scorer.shifts[:] = slopes, -slopes * centred_means
    logs = np.log(2 * np.pi * variances, out=np.zeros_like(variances), where=varies)
    scorer.offsets[:] = -logs.sum(axis=1) / 2
    return Likelihoods(scorer, scorer, variances)


def _singular_among(covariances: Array, is_seen: Array, subspace: Subspace) -> list[int]:
    return [int(k) for k in np.flatnonzero(is_seen) if not subspace.has_full_rank(covariances[k])]


def singular_classes(classes: Array) -> str:
    names = ", ".join(map(repr, classes[:20].tolist())) + (" and others" if len(classes) > 20 else "")
    return (
        f"The covariance of class {names} is singular, so QDA has no maximum-likelihood fit, and used "
        f"pooling={FALLBACK_POOLING}. Set pooling, shrinkage or reg_param yourself, "
        "or let DiscriminantAnalysisCV choose."
    )


def _warning(
    columns: Columnwise, subspace: Subspace, was_floored: bool, second_look: SecondLook | None
) -> str:
    moments = columns.moments
    if was_floored and moments.n_rows - np.count_nonzero(moments.counts) < len(columns.scale):
        return 'There are too few rows to estimate a covariance of this many columns; pass shrinkage="auto".'
    # Levels are 0 or 1, and have no late digits to differ in.
    if (
        second_look
        or not (is_unclear := subspace.unresolved_columns() & ~moments.columns.places.is_level()).any()
    ):
        return ""
    return (
        f"Columns {moments.columns.listed(is_unclear)} are redundant or nearly so, and moments alone cannot "
        "tell which, so the model may have lost a small but real difference between them. Drop one that "
        "follows from the others, replace one by its difference, or call fit on all rows, which checks."
    )
