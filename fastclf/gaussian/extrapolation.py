"""Judging the steps of EM, and jumping ahead of them by Varadhan and Roland's squared extrapolation.

Where the observed cells say little, each step is only a little shorter than the last. With r the first of two
steps and v the second less the first, such steps add up to 2 a r + a^2 v, for a reach of a = |r| / |v|.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.gaussian.conditioning import Conditioning
from fastclf.gaussian.moments import ClassMoments

# A whitened jump below 1 cannot make a covariance indefinite.
_LONGEST_JUMP = 0.5


class Point(NamedTuple):
    """Moments, and the regularised covariances (G, d, d) that follow from them."""

    moments: ClassMoments
    covariances: Array


def whitened_step(groups: list[Conditioning], start: Point, end: Point) -> Array:
    """Whitened, so that units do not matter, and a variance that sinks towards zero never looks settled."""
    means = (end.moments.means - start.moments.means).reshape(len(groups), -1, start.covariances.shape[1])
    steps = zip(groups, means, end.covariances - start.covariances, strict=True)
    return np.concatenate(
        [(np.vstack([mean, white @ covariance]) @ white.T).ravel() for (white, _), mean, covariance in steps]
    )


def extrapolated(groups: list[Conditioning], path: list[Point]) -> tuple[ClassMoments, float]:
    """Where three successive points are heading, and the reach that was used. A reach of 1 gives the last.

    `groups` must whiten the last point, where the jump starts. A variance may fall manyfold in one step, and
    then a jump that is short by an earlier point's measure takes it below zero.
    """
    first, second = whitened_step(groups, *path[:2]), whitened_step(groups, *path[1:])
    bend = second - first
    reach = float(np.linalg.norm(first) / np.linalg.norm(bend)) if bend.any() else 1.0
    while reach > 1 and np.linalg.norm(2 * (reach - 1) * first + (reach**2 - 1) * bend) > _LONGEST_JUMP:
        reach /= 2
    a, b, c = (point.moments for point in path)
    if reach <= 1:
        return c, 1.0

    def ahead(start: Array, middle: Array, end: Array) -> Array:
        return np.asarray(start + 2 * reach * (middle - start) + reach**2 * (end - middle - (middle - start)))

    means, scatter = ahead(a.means, b.means, c.means), ahead(a.scatter, b.scatter, c.scatter)
    return replace(c, means=means, scatter=scatter), reach
