"""The three Gaussian classifiers, as functions from moments to scorers of the log-likelihoods."""

from typing import NamedTuple

import numpy as np

from fastclf.blas import serial_blas
from fastclf.gaussian.moments import LEAST_WEIGHT, ClassMoments, is_rounding
from fastclf.gaussian.shrinkage import Shrinkage
from fastclf.gaussian.whitening import VARIANCE_FLOOR, Columnwise, Subspace, Whitening
from fastclf.kernels.single_row import DIAGONAL, LINEAR, QUADRATIC, SHARED
from fastclf.rows.base import Array
from fastclf.scorers import Scorer

# With a singular class, far better on real tables than a small floor under its variances.
FALLBACK_POOLING = 0.9
# A class of fewer rows shows nothing about a column by being constant in it.
_FEWEST_TELLING_ROWS = 10


class Likelihoods(NamedTuple):
    """`density` scores log f_k(x). `scorer` does too, but may leave out what all classes share."""

    scorer: Scorer
    density: Scorer
    # After regularisation: (d, d) for LDA, (K, d, d) for QDA, and variances (K, d) for naive Bayes.
    # It is empty for a converted LDA that kept none, whose density is then good only for projecting.
    covariance: Array
    pooling: float = 0.0
    warning: str = ""


@serial_blas
def linear_discriminant(moments: ClassMoments, shrinkage: Shrinkage, unbiased: bool) -> Likelihoods:
    columns = Columnwise(moments)
    counts = moments.counts.sum(keepdims=True)
    (covariance,) = shrinkage.applied(moments.pooled_covariance(unbiased)[None], counts, columns.varies)
    whitening, redundancies, warning = columns.plain_whitening(covariance), columns.constants(), ""
    if whitening is None:
        subspace = Subspace(columns, covariance)
        whitening, redundancies = subspace.whitening(covariance), subspace.redundancies()
        warning = _too_few_rows(moments, columns, whitening.was_floored)

    density = shared_density(columns.centre, _centred_means(moments, columns.centre), whitening, redundancies)
    lines = density.weights[len(covariance) :].copy()
    scorer = Scorer(LINEAR, columns.centre, lines, np.zeros(len(moments.classes)), redundancies)
    return Likelihoods(scorer, density, covariance, 1.0, warning)


def shared_density(centre: Array, centred_means: Array, whitening: Whitening, redundancies: Array) -> Scorer:
    factor, means = whitening.factor, centred_means @ whitening.factor.T
    # Two classes need only one linear term if the first class's mean is the origin.
    origin, ends = (means[0], means[1:]) if len(means) == 2 else (np.zeros(len(centre)), means)
    weights = np.empty((len(factor) + len(ends), 1 + len(centre)))
    block, lines, steps = weights[: len(factor)], weights[len(factor) :], ends - origin
    block[:, 0], block[:, 1:] = -origin, factor
    lines[:, 0], lines[:, 1:] = np.vecdot(steps, ends + origin) / -2, steps @ factor
    return Scorer(SHARED, centre, weights, np.full(len(means), whitening.log_scale), redundancies)


@serial_blas
def quadratic_discriminant(
    moments: ClassMoments, shrinkage: Shrinkage, unbiased: bool, pooling: float | None, n_jobs: int | None = 1
) -> Likelihoods:
    """A `pooling` of None is 0 if every class's covariance has full rank, and otherwise the fallback."""
    columns, is_seen = Columnwise(moments), moments.counts > 0
    covariances = moments.class_covariances(unbiased)
    if pooling or not is_seen.all():
        amounts = np.where(is_seen, pooling or 0.0, 1.0)[:, None, None]
        covariances *= 1 - amounts
        covariances += amounts * moments.pooled_covariance(unbiased)
    covariances = shrinkage.applied(covariances, moments.counts, columns.varies)

    n_classes, d = moments.means.shape
    weights, redundancies, was_floored = np.empty((n_classes, d, 1 + d)), columns.constants(), False
    factors, offsets, is_plain = columns.plain_whitenings(covariances, weights, n_jobs)
    if not is_plain.all():
        subspace = Subspace(columns, np.tensordot(moments.counts / moments.counts.sum(), covariances, 1))
        if pooling is None and (singular := _singular_among(covariances, is_seen, subspace)):
            del weights, factors, covariances
            pooled = quadratic_discriminant(moments, shrinkage, unbiased, FALLBACK_POOLING, n_jobs)
            warning = f"{_singular_classes(moments.classes[singular])} {pooled.warning}"
            return pooled._replace(warning=warning.strip())
        redundancies, is_projected = subspace.redundancies(), subspace.rank < len(columns.scale)
        for k in np.flatnonzero(is_projected | ~is_plain):
            factors[k], offsets[k], is_floored = subspace.whitening(covariances[k])
            was_floored |= is_floored
    weights[:, :, :1] = factors @ -_centred_means(moments, columns.centre)[:, :, None]
    scorer = Scorer(QUADRATIC, columns.centre, weights.reshape(-1, 1 + d), offsets, redundancies)
    return Likelihoods(
        scorer, scorer, covariances, pooling or 0.0, _too_few_rows(moments, columns, was_floored)
    )


def naive_bayes(moments: ClassMoments, var_smoothing: float, unbiased: bool) -> Likelihoods:
    centre, overall = moments.overall()
    # A class that never had a value in a column learns nothing from it.
    variances = np.where(moments.cell_counts > 0, _pooled_where_constant(moments, unbiased), overall)
    variances += var_smoothing * overall
    variances = np.where(variances > 0, variances, VARIANCE_FLOOR * overall)
    return diagonal_likelihoods(centre, _centred_means(moments, centre), np.where(overall > 0, variances, 0))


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
    weights = np.zeros((2 * len(slopes), 1 + len(centre)))
    weights[::2, 1:], weights[1::2, 1:] = slopes, -slopes * centred_means
    offsets = -np.log(2 * np.pi * variances, out=np.zeros_like(variances), where=varies).sum(axis=1) / 2
    scorer = Scorer(DIAGONAL, centre, weights, offsets, np.empty((0, len(centre))))
    return Likelihoods(scorer, scorer, variances)


def _centred_means(moments: ClassMoments, centre: Array) -> Array:
    return np.where(moments.cell_counts > 0, moments.means - centre, 0)


def _singular_among(covariances: Array, is_seen: Array, subspace: Subspace) -> list[int]:
    return [int(k) for k in np.flatnonzero(is_seen) if not subspace.has_full_rank(covariances[k])]


def _singular_classes(classes: Array) -> str:
    names = ", ".join(map(repr, classes[:20].tolist())) + (" and others" if len(classes) > 20 else "")
    return (
        f"The covariance of class {names} is singular, so QDA has no maximum-likelihood fit, and used "
        f"pooling={FALLBACK_POOLING}. Set pooling, shrinkage or reg_param yourself, "
        "or let DiscriminantAnalysisCV choose."
    )


def _too_few_rows(moments: ClassMoments, columns: Columnwise, was_floored: bool) -> str:
    if was_floored and moments.n_rows - np.count_nonzero(moments.counts) < len(columns.scale):
        return 'There are too few rows to estimate a covariance of this many columns; pass shrinkage="auto".'
    return ""
