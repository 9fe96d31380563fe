"""The moments of rows with holes, by the EM algorithm of Dempster, Laird and Rubin.

A pass fills each hole with its conditional mean under the current Gaussians, measures the filled rows, and
adds the holes' conditional covariances to the scatter. Those moments give the next Gaussians. They are
regularised as the model will be, so that a fit exists wherever the regularised one of complete rows does.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.gaussian.basis import Checked, find_basis
from fastclf.gaussian.conditioning import Conditioning, conditioning
from fastclf.gaussian.dependence import arithmetic_share
from fastclf.gaussian.extrapolation import Point, extrapolated, whitened_step
from fastclf.gaussian.incomplete import Passes, Sorted
from fastclf.gaussian.models import FALLBACK_POOLING, blended_covariances, singular_classes
from fastclf.gaussian.moments import ClassMoments, moments_of
from fastclf.gaussian.scatter import Covariance, check_size
from fastclf.gaussian.shrinkage import Shrinkage
from fastclf.gaussian.whitening import Columnwise
from fastclf.linalg import diagonal_of
from fastclf.rows.derived import DerivedRows
from fastclf.rows.labelled import Batch, Dataset
from fastclf.rows.labels import require_weight
from fastclf.rows.rotated import changed_columns

MOST_PASSES = 1000
# The estimated distance from the fixed point, in standard deviations, at which to stop.
_TOLERANCE = 1e-8


class Regularisation(NamedTuple):
    """A `pooling` of None is 0 until some class's covariance turns singular, and then the fallback.

    It moves each class's covariance toward `anchor`, or without one, toward the moments' own pooled one.
    """

    shrinkage: Shrinkage
    pooling: float | None = 0.0
    anchor: Array | None = None

    def point(self, moments: ClassMoments, varies: Array) -> Point:
        if moments.covariance == "pooled":
            plain, counts = moments.pooled_covariance()[None], moments.counts.sum(keepdims=True)
        elif self.pooling and self.anchor is not None:
            plain = (1 - self.pooling) * moments.class_covariances() + self.pooling * self.anchor
            counts = moments.counts
        else:
            plain, counts = blended_covariances(self.pooling or 0.0, False, moments), moments.counts
        return Point(moments, self.shrinkage.applied(plain, counts, varies))


class Expected(NamedTuple):
    """`pooling` is the one that was given, unless EM fell back. `warnings` are of what the rows left open."""

    moments: ClassMoments
    pooling: float | None
    warnings: list[str]
    converged: bool


@serial_blas
def expected_moments(
    data: Dataset, covariance: Covariance, rule: Regularisation, n_jobs: int | None
) -> Expected:
    observed = moments_of(data, "diagonal", n_jobs, allow_nan=True)
    require_weight(observed.classes)
    check_size(covariance, *observed.means.shape)
    columns = Columnwise(observed)
    _require_every_mean(observed, columns.varies)
    origins = np.where(columns.varies, observed.means, columns.centre)
    moments = _uncorrelated(observed, covariance)
    empty = replace(moments, counts=0 * moments.counts, scatter=0 * moments.scatter, n_rows=0)
    passes = Passes(empty, origins, n_jobs)
    found = data.total(passes.sort)
    expect = (found.held_batch() or data).repeatable(passes.expecting)
    iterate = partial(_anchored, moments, found, expect, columns)
    moments, converged, is_singular = iterate(rule)
    warnings = []
    if is_singular.any():
        warnings.append(singular_classes(moments.classes[is_singular]))
        rule = rule._replace(pooling=FALLBACK_POOLING)
        moments, converged, _ = iterate(rule)

    is_apart = covariance == "full" and not rule.pooling
    has_complete = found.complete.counts > 0
    if not (has_complete.all() if is_apart else has_complete.any()):
        warnings += _unseen_pairs(data.total(passes.seen_together), is_apart, columns)
    moments = replace(moments, means=moments.means + origins, weightless=observed.weightless)
    return Expected(moments, rule.pooling, warnings, converged)


def _anchored(
    moments: ClassMoments,
    found: Sorted,
    expect: Callable[[Array, Array], ClassMoments],
    columns: Columnwise,
    rule: Regularisation,
) -> tuple[ClassMoments, bool, Array]:
    """As `_iterated`, but partial pooling is toward the covariance of a fully pooled fit, which comes first.

    A fixed anchor is a Wishart prior, so the passes climb a posterior. One that moved with them would leave
    nothing to climb, and what no row shows, as a column's mean in a level that never has it, would run away.
    """
    if not rule.pooling or rule.pooling == 1:
        return _iterated(moments, found, expect, columns, rule)
    pooled, is_anchor_settled, _ = _iterated(moments, found, expect, columns, rule._replace(pooling=1.0))
    rule = rule._replace(anchor=pooled.pooled_covariance())
    moments, converged, is_singular = _iterated(pooled, found, expect, columns, rule)
    return moments, is_anchor_settled and converged, is_singular


def _iterated(
    moments: ClassMoments,
    found: Sorted,
    expect: Callable[[Array, Array], ClassMoments],
    columns: Columnwise,
    rule: Regularisation,
) -> tuple[ClassMoments, bool, Array]:
    """The last moments, whether they are the fixed point, and a mask of classes that call for pooling."""
    condition = partial(conditioning, columns=columns, has_holes=found.has_holes)
    point, is_singular = rule.point(moments, columns.varies), np.zeros(len(moments.classes), bool)
    path: list[Point] = []
    change, longest_reach = np.inf, 1.0
    for _ in range(MOST_PASSES):
        groups = list(map(condition, point.covariances))
        if rule.pooling is None:
            shared = condition(np.average(point.covariances, axis=0, weights=moments.counts))
            if (is_singular := np.array([_is_singular(group, shared) for group in groups])).any():
                break
        _require_none_determined(groups, moments)
        # A jump is only a guess, so it comes after those verdicts on the data, and may not lose a direction.
        if len(path) == 3:
            guess, reach = extrapolated(groups, path)
            ahead, path = rule.point(guess, columns.varies), []
            groups_ahead = list(map(condition, ahead.covariances))
            if _ranks(groups_ahead) == _ranks(groups):
                point, groups, longest_reach = ahead, groups_ahead, max(reach, longest_reach)
        moments = found.complete + expect(point.moments.means, _precisions(groups, columns.varies))
        moments = _with_exact_constants(moments, columns.varies)
        earlier, point = point, rule.point(moments, columns.varies)
        earlier_change, change = change, np.abs(whitened_step(groups, earlier, point)).max(initial=0)
        # Steps that shrink by a steady ratio add up to change / (1 - ratio). A reach estimates that too.
        is_close = change <= _TOLERANCE * min(1 - change / earlier_change, 1 / longest_reach)
        if is_close or earlier_change <= change <= _rounding(groups, earlier.covariances, moments.n_rows):
            return moments, True, is_singular
        path.append(point)
    return moments, False, is_singular


def _uncorrelated(observed: ClassMoments, covariance: Covariance) -> ClassMoments:
    """Where EM starts: each column by itself, measured from the means of its observed cells."""
    squares, d = observed.class_covariances() * observed.counts[:, None], observed.means.shape[1]
    squares = squares.sum(axis=0) if covariance == "pooled" else squares
    scatter = np.zeros((*squares.shape, d))
    diagonal_of(scatter)[...] = squares
    means = np.zeros_like(observed.means)
    return replace(observed, covariance=covariance, means=means, scatter=scatter, observed=None)


def _precisions(groups: list[Conditioning], varies: Array) -> Array:
    """A constant column is given a variance of 1, so that its holes can be solved for with the others."""
    return np.array([group.whitening.T @ group.whitening + np.diag(~varies) for group in groups])


def _with_exact_constants(moments: ClassMoments, varies: Array) -> ClassMoments:
    return replace(moments, means=moments.means * varies, scatter=moments.scatter * np.outer(varies, varies))


def _rounding(groups: list[Conditioning], covariances: Array, n_rows: int) -> float:
    """The whitened size of a step that is only the error of the sums."""
    return arithmetic_share(n_rows) * max(
        float((group.whitening**2 @ variances).max(initial=0))
        for group, variances in zip(groups, diagonal_of(covariances), strict=True)
    )


def _ranks(groups: list[Conditioning]) -> list[int]:
    return [len(group.whitening) for group in groups]


def _is_singular(own: Conditioning, shared: Conditioning) -> bool:
    return bool(own.is_determined.any()) or len(own.whitening) < len(shared.whitening)


def _require_every_mean(observed: ClassMoments, varies: Array) -> None:
    if (is_unseen := (observed.cell_counts == 0) & varies).any():
        k = int(is_unseen.any(axis=1).argmax())
        raise ValueError(
            f"class {observed.classes.tolist()[k]!r} has no value in column "
            f"{observed.columns.listed(is_unseen[k])}, so its mean there is unknown; "
            "drop or fill the column, or use GaussianNB"
        )


def _require_none_determined(groups: list[Conditioning], moments: ClassMoments) -> None:
    for k, (_, is_determined) in enumerate(groups):
        if is_determined.any():
            where = f"class {moments.classes.tolist()[k]!r}" if len(groups) > 1 else "each class"
            raise ValueError(
                f"column {moments.columns.listed(is_determined)} has holes, and within {where} its values "
                "are constant or follow from other columns in all but late digits, so the likelihood has no "
                "maximum that can be resolved. If those digits matter, as between two timestamps, replace it "
                "by its difference from the others. Otherwise drop it, or pass a shrinkage: "
                'shrinkage="auto" serves unless it is constant'
            )


def _unseen_pairs(is_seen: Array, is_apart: bool, columns: Columnwise) -> list[str]:
    is_seen = is_seen if is_apart else is_seen.max(axis=0, keepdims=True)
    if not len(unseen := np.argwhere(~is_seen & np.outer(columns.varies, columns.varies))):
        return []
    (k, *pair), moments = unseen[0], columns.moments
    names = moments.columns.listed(np.isin(np.arange(len(columns.varies)), pair))
    where = f" of class {moments.classes.tolist()[k]!r}" if is_apart else ""
    return [
        f"No row{where} has both of the columns {names}, so their covariance is a guess, and so are the "
        "scores of rows that have both. Drop one of them, or add rows that have both."
    ]


def checked_despite_holes(data: Dataset, moments: ClassMoments, n_jobs: int | None) -> Checked | None:
    """As `checked_moments`. EM leaves redundancies only among columns with no holes, so any filling does."""
    filled = data.changed(partial(_filled_with, moments.overall()[0]), data.columns, np.float64)
    if (basis := find_basis(filled, moments, n_jobs)) is None:
        return None
    if basis.is_rotated:
        raise ValueError(
            f"column {data.columns.listed(changed_columns(basis.matrix) & ~basis.is_spare)} differs from "
            "others only in late digits, or beside far-out cells, which a fit on rows with holes cannot "
            "resolve; replace it by its difference from them, correct those cells, or fill the holes"
        )
    return basis.applied(moments)


def _filled_with(values: Array, batch: Batch) -> Batch:
    return replace(batch, rows=DerivedRows(batch.rows, partial(_fill_with, values), batch.rows.rounding()))


def _fill_with(values: Array, cells: Array) -> None:
    np.copyto(cells, values, where=np.isnan(cells))
