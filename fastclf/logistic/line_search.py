"""How far to go along a step. It sees only the objective's value and slope at each length that it tries."""

import math
from collections.abc import Callable
from typing import NamedTuple

# A length must gain this share of what its slope promises, and use up the rest of the slope (Wolfe).
_SUFFICIENT_GAIN, _MOST_SLOPE_LEFT = 1e-4, 0.9
# Along a Newton step, a loss that only dies away keeps 1 / e of its slope.
_TAIL_SLOPE = 0.3
# A share of the objective that rounding may account for.
ROUNDING = 1e-7
# A step that is cut to less than this went where the Hessian showed no curvature.
_WILD = 0.25
_LONGEST, _MOST_TRIES = 16.0, 30


class Trial(NamedTuple):
    length: float
    value: float
    slope: float


def search(
    try_length: Callable[[float], Trial], start: Trial, length: float, is_newton: bool
) -> Trial | None:
    """A lower trial, unless rounding hides any that there is.

    The objective is convex, so a trial that is still going down is lower, whatever rounding makes of its
    value.
    """
    low, high, first = start, None, length
    for _ in range(_MOST_TRIES):
        trial = try_length(length)
        has_gained = trial.value < low.value + _SUFFICIENT_GAIN * (length - low.length) * low.slope
        is_level = trial.slope <= -low.slope / 10 and trial.value <= low.value * (1 + ROUNDING)
        if not (math.isfinite(trial.value + trial.slope) and (has_gained or is_level or trial.slope <= 0)):
            if high is None and low is not start:
                return low
            high = trial
        else:
            low, left = trial, trial.slope / start.slope
            is_tail = is_newton and high is None and first == 1 and left > _TAIL_SLOPE**length
            if length >= _LONGEST or not (is_tail or left > _MOST_SLOPE_LEFT):
                return low
        length = _between(low, high) if high else 2 * length
    return None if low is start else low


def next_damping(damping: float, length: float, curvature: float, n_whole: int) -> float:
    """Levenberg and Marquardt's rule, after a step with this mean curvature was taken to this length.

    Saturated rows show no curvature, and a step may run far past where they regain it. Damping shortens it
    there, and leaves other directions alone. It fades ever faster while steps are taken whole.
    """
    if length < _WILD:
        return damping + (1 / length - 1) * curvature
    return damping / 10**n_whole if n_whole < 5 else 0.0


def _between(low: Trial, high: Trial) -> float:
    """Where the slope should be zero, by whichever shape fits: a parabola, a wall or a corner."""
    width, turn = high.length - low.length, high.slope - low.slope
    if not (math.isfinite(high.value + turn) and turn > 0):
        return low.length + width / 1000
    # As shares of the width: where the tangents meet, and where a parabola's slope is zero.
    corner = (high.slope - (high.value - low.value) / width) / turn
    secant = -low.slope / turn
    if turn * width < ROUNDING * low.value / 1000 or not 0 < corner < 1:
        # The values differ by little more than their rounding.
        return low.length + width * max(secant, 0.1)
    # Rows that are nearly certain rise as an exponential, whose tangent gives its scale.
    wall = 1 + (1 - corner) * math.log(secant)
    share = wall if wall > secant else max(secant, 0.1) if abs(corner - 0.5) < 0.1 else corner
    return low.length + width * min(max(share, 1e-8), 1 - 1e-8)
