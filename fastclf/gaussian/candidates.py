"""The models of a grid of poolings and shrinkages, in families that share most of their work.

If D is the shrinkage target and D^-1/2 S D^-1/2 = V diag(lambda) V', then with z = V' D^-1/2 (x - m) the
squared distance under (1 - a) S + a D is the sum of z^2 / ((1 - a) lambda + a). So one z serves every a.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.gaussian.basis import Checked
from fastclf.gaussian.models import quadratic_discriminant
from fastclf.gaussian.moments import ClassMoments
from fastclf.gaussian.shrinkage import Shrinkage
from fastclf.gaussian.whitening import VARIANCE_FLOOR, Columnwise
from fastclf.linalg import diagonal_of
from fastclf.priors import log_priors_of
from fastclf.scorers import QuadraticScorer

# An eigenvalue is only known to 1e-16 of the largest.
_LEAST_EIGENVALUE = 1e-7


class Grid(NamedTuple):
    """Candidate i * len(shrinkages) + j has poolings[i] and shrinkages[j]."""

    poolings: Array
    shrinkages: Array
    target: str
    unbiased: bool


class Family(NamedTuple):
    """Member s scores class k by offsets[s, k] - gains[k, s] . (bases[k] (x - centre) + shifts[k])^2 / 2.

    `members` are the candidates' numbers. `bases` is (K, r, d), or (1, r, d) if the classes share one.
    `term_size` is the typical size of the terms that a score adds up, which says whether float32 will do.
    """

    members: Array
    centre: Array
    bases: Array
    shifts: Array
    gains: Array
    offsets: Array
    term_size: float


@serial_blas
def families_of(moments: ClassMoments, grid: Grid, priors: Array, checked: Checked | None) -> list[Family]:
    """Every candidate, fitted on `moments`, in just one family."""
    columns = Columnwise(moments)
    log_priors = log_priors_of(priors)
    return [
        family._replace(
            members=family.members + i * len(grid.shrinkages), offsets=family.offsets + log_priors
        )
        for i, pooling in enumerate(grid.poolings.tolist())
        for family in _of_one_pooling(columns, checked, grid, pooling)
    ]


def _of_one_pooling(
    columns: Columnwise, checked: Checked | None, grid: Grid, pooling: float
) -> Iterator[Family]:
    shared = _spectral_family(columns.moments, columns, grid, pooling)
    if shared:
        yield shared
    for member in range(len(grid.shrinkages)):
        if not shared or member not in shared.members:
            yield _family_of_one(columns, checked, grid, pooling, member)


def _spectral_family(moments: ClassMoments, columns: Columnwise, grid: Grid, pooling: float) -> Family | None:
    """The shrinkages that leave every class so far from singular that nothing is floored or projected out."""
    covariances = moments.pooled_covariance(grid.unbiased)[None]
    if pooling < 1:
        covariances = (1 - pooling) * moments.class_covariances(grid.unbiased) + pooling * covariances
    varies, amounts = columns.varies, grid.shrinkages[:, None]
    targets = diagonal_of(Shrinkage(1.0, grid.target).applied(covariances, moments.counts, varies))[:, varies]
    if not (targets > VARIANCE_FLOOR**2 * columns.scale**2).all():
        return None
    roots = np.sqrt(targets)[:, None]
    eigenvalues, directions = np.linalg.eigh(covariances[:, varies][:, :, varies] / roots / roots.mT)
    axes = directions.mT / roots
    variances = (1 - amounts) * eigenvalues[:, None] + amounts
    least = _LEAST_EIGENVALUE * variances[:, :, -1:]
    gains = 1 / np.maximum(variances, least)
    traces = np.einsum("ksj,kj->ks", gains, axes**2 @ columns.scale**2).max(axis=0)
    is_plain = columns.is_far_from_singular(traces)
    is_exact = (variances > least).all(axis=(0, 2))
    if not len(members := np.flatnonzero(is_plain & is_exact)):
        return None

    bases = np.zeros((*axes.shape[:2], len(varies)))
    bases[:, :, varies] = axes
    shifts = (bases @ (columns.centre - moments.means)[:, :, None])[:, :, 0]
    gains = np.broadcast_to(gains[:, members], (len(shifts), len(members), axes.shape[1]))
    offsets = (np.log(gains).sum(axis=2).T - np.log(targets).sum(axis=1)) / 2
    return Family(members, columns.centre, bases, shifts, gains, offsets, np.sqrt(traces[members].max()))


def _family_of_one(
    columns: Columnwise, checked: Checked | None, grid: Grid, pooling: float, member: int
) -> Family:
    """A candidate near to singular is fitted just as QDA would be, with all of its rules."""
    moments, shrinkage = columns.moments, Shrinkage(float(grid.shrinkages[member]), grid.target)
    scorer = quadratic_discriminant(moments, shrinkage, grid.unbiased, pooling, 1, lambda: checked).density
    assert isinstance(scorer, QuadraticScorer)
    n_classes = len(moments.classes)
    blocks = scorer.blocks[:, scorer.blocks.any(axis=(0, 2))]
    bases = blocks[: 1 if pooling == 1 else n_classes, :, 1:]
    term_size = np.linalg.norm(bases[:, :, columns.varies] * columns.scale, axis=(1, 2)).max()
    gains = np.ones((n_classes, 1, blocks.shape[1]))
    return Family(
        np.array([member]), scorer.centre, bases, blocks[:, :, 0], gains, scorer.offsets[None], term_size
    )
