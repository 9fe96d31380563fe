"""The rule by which every logistic fit stops. It knows no unit but the penalty's.

A gap is (objective - optimum) / optimum. A fit is at its optimum when the penalty proves the gap to be small.
Failing that, its step must expect little gain, and the curvature which says so must be there to stay.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.logistic.curvature import Curvature
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.prepared import Point, Prepared

# Of sum h |dz|^3 / sum h dz^2, which is 1 or more where rows that are becoming certain hold a step back.
MOST_INSTABILITY = 0.1


def _most_gains(slopes: Array, penalty: Penalty, value: float, curvature: Array | float = 0.0) -> Array:
    """The most that each coefficient can gain, if the loss keeps only this much curvature.

    With an L1 penalty, none can go further from zero than value / l1.
    """
    gains = slopes * slopes / (2 * (penalty.ridge + curvature) + 1e-300)
    return np.asarray(np.minimum(gains, value / penalty.lasso * np.abs(slopes)) if penalty.l1 else gains)


def proven_gap(data: Prepared, penalty: Penalty, point: Point, trusted: float = 0.0) -> float:
    """The duality gap: what the slopes could gain against the penalty, and this share of their curvature."""
    if penalty.is_none and not trusted:
        return math.inf
    slopes, totals = penalty.steepest(point.theta, point.gradient), point.curvature.totals
    curvature = trusted and trusted * totals[:, None] * data.spread[1:]
    gains = _most_gains(slopes[:, 1:], penalty, point.value, curvature).sum()
    return float(gains + (slopes[:, 0] ** 2 / (totals + 1e-300)).sum()) / point.value


def sought_gap(data: Prepared, penalty: Penalty, tolerance: float) -> float:
    """What steps must see, if the true gap is to be within the tolerance.

    Rows that are becoming certain may also block a combination of coefficients, which no single one shows.
    With cells of size x they hold back a slope of their loss times x, whose gain is about the square of that.
    The penalty gives x its unit.
    """
    if penalty.is_none:
        return tolerance
    size = math.sqrt((data.spread[1:] / penalty.scales**2).max())
    return min(tolerance, max(math.sqrt(tolerance) / (size or 1), 1e-14))


def gap_on_diagonal(data: Prepared, penalty: Penalty, point: Point) -> float:
    """A diagonal cannot show that columns are nearly the same, as two timestamps are.

    So trust only the share of it that float64 could resolve. That bound is loose, and gets a factor of slack.
    Once it is within the default tolerance, it has done its job.
    """
    bound = proven_gap(data, penalty, point, trusted=1e-12) / 10
    return bound if bound > 1e-8 else 0.0


def shrinking_rate(gaps: Sequence[float], span: int) -> float:
    """The factor by which the latest steps have each shrunk the gap."""
    span = min(span, len(gaps) - 1)
    return min(float((gaps[-1] / (gaps[-1 - span] or 1)) ** (1 / span)), 0.99) if span else 0.99


def steps_left(gaps: Sequence[float], wanted: float) -> float:
    """At the present rate. A first step is expected to halve the gap."""
    rate = shrinking_rate(gaps, 3 + len(gaps) // 8) if len(gaps) > 1 else 0.5
    return math.log(wanted / gaps[-1]) / math.log(rate) if rate > 0 else 0.0


class Stalls(NamedTuple):
    """Counts the steps in a row that have lowered neither the objective nor the least gap seen."""

    n_idle: int = 0
    least_gap: float = math.inf

    @property
    def is_stuck(self) -> bool:
        return self.n_idle > 10

    def after(self, before: float, value: float, gap: float, real: Real) -> "Stalls":
        if before - value > 10 * np.finfo(real).eps * before:
            return Stalls()
        return Stalls(0, gap) if gap < 0.9 * self.least_gap else Stalls(self.n_idle + 1, self.least_gap)


def expected_gap(gaps: Sequence[float]) -> float:
    """A step sees the whole gap only if its Hessian is right. Given what each saw, allow for the rest."""
    span = 1 + len(gaps) // 8
    rate = shrinking_rate(gaps, span)
    return max(gap * rate**age for age, gap in enumerate(gaps[: -2 - span : -1])) / (1 - rate)


def hidden_gaps(
    data: Prepared, penalty: Penalty, point: Point, powers: Curvature, scale: float = 1.0
) -> Array:
    """The gap along each coefficient alone, from the DIAGONAL curvature here, of 1 / scale of the rows.

    Rows that are becoming certain block a step with a curvature that then vanishes. The sign is that the
    coefficient's own Newton step would change their scores by 1 or more. Then only the penalty counts.
    """
    totals, (first, second, third) = powers.totals[:, None] + 1e-300, powers.sums
    gradient, variance = point.gradient.copy(), second
    if data.is_free[0]:
        gradient[:, 1:] -= first / totals * gradient[:, :1]
        variance = np.maximum(second - first * first / totals, 1e-13 * second)
    slopes = np.abs(penalty.steepest(point.theta, gradient)) * data.is_free
    # A sample may hold all the blocking rows, so its curvature is not scaled up here.
    instability = slopes[:, 1:] / (variance + penalty.ridge) * (third / (second + penalty.ridge))
    most = min(MOST_INSTABILITY * scale, 0.5)
    gains = _most_gains(
        slopes[:, 1:], penalty, point.value, np.where(instability < most, scale * variance, 0)
    )
    of_intercepts = np.where(slopes[:, :1] < most * totals, slopes[:, :1] ** 2 / (2 * scale * totals), np.inf)
    return np.asarray(np.hstack([of_intercepts, gains]) / point.value)
