"""The loosest setting at which a peer's solver reaches a gap."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import sqrt
from typing import Any, NamedTuple

from numpy.linalg import LinAlgError

from benchmarks.lines import Options
from benchmarks.logistic_peers import Solver
from benchmarks.stopwatch import REPEAT_SECONDS, Result, pause, run_forked, run_within

# Two halvings leave a tolerance within a factor of 1.8 of one that fails.
BISECTIONS = 2
# From a miss that is this many times the gap, no setting short of the next rung is likely to reach it.
FAR = 100


class Attempt(NamedTuple):
    """One fit. `excess` is its gap over the wanted gap; a fit that was stopped has no result."""

    setting: float
    result: Result | None
    excess: float

    @property
    def reached(self) -> bool:
        return self.excess <= 1


def climb(solver: Solver, excess: Callable[[Any], float], seconds: float, options: Options) -> Attempt:
    """The loosest fit that reaches the gap within `seconds`, or else the last one tried."""

    def attempt(setting: float) -> Attempt:
        pause(options)
        try:
            result = (run_within if solver.interruptible else run_forked)(
                partial(solver.fit, setting), seconds
            )
        except LinAlgError:
            # A peer that gives up on a singular Hessian has reached no gap.
            return Attempt(setting, Result(0, None), float("inf"))
        return Attempt(setting, result, float("inf") if result is None else excess(result.answer))

    # A rung before the first, in case that one already overshoots.
    loose = Attempt(solver.ladder[0] ** 2 / solver.ladder[1], Result(0, None), float("inf"))
    for setting in solver.ladder:
        tight = attempt(setting)
        if tight.reached or tight.result is None:
            break
        loose = tight
    else:
        return tight

    for _ in range(0 if options.tiny else BISECTIONS):
        if not _may_gain(loose, tight, seconds):
            break
        middle = attempt(sqrt(loose.setting * tight.setting))
        if middle.reached or (middle.result is None and not tight.reached):
            tight = middle
        elif middle.result is not None:
            loose = middle
    return tight


def _may_gain(loose: Attempt, tight: Attempt, seconds: float) -> bool:
    """Whether a setting between the two could reach the gap in noticeably less time."""
    assert loose.result is not None
    if tight.result is not None:
        seconds = tight.result.seconds
    elif loose.excess > FAR:
        return False
    # One run of a short fit is too noisy to judge by, and another is cheap.
    return seconds < REPEAT_SECONDS or loose.result.seconds < 0.8 * seconds
