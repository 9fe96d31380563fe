"""A lasso path on many columns spends its time showing that most stay at zero, in a pass for each penalty.

So follow a stretch of it on the columns with the steepest slopes, and check all of those optima in one pass.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fastclf.arrays import Array
from fastclf.logistic.passes import Layout
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.solution import Limits, Outcome, Solution
from fastclf.logistic.working_sets import LEAST_ROOM, on_all_columns
from fastclf.rows.labelled import Batch
from fastclf.tuning.following import Path
from fastclf.tuning.stacks import MOST_LOGITS, Stacked, gradients

# While the penalty halves, the columns that come in are among this many times the room of a working set.
_STRETCH, _ROOMS = 0.5, 6
# A stretch costs a copy and a check, about two passes, and must read this many times fewer columns.
_LEAST_FITS, _LEAST_SAVING = 3, 4


def follow(path: Path, penalties: Sequence[Penalty], limits: Limits) -> Iterator[Solution]:
    """The optimum under each."""
    done = 0
    while done < len(penalties):
        penalty, done = penalties[done], done + 1
        yield (last := path.solve(penalty, limits))
        stretch = [each for each in penalties[done:] if each.l1 > _STRETCH * penalty.l1]
        for solution in _screened(path, last, penalty, stretch[: MOST_LOGITS // len(last.theta)], limits):
            done += 1
            yield solution


def _screened(
    path: Path, last: Solution, before: Penalty, penalties: Sequence[Penalty], limits: Limits
) -> Iterator[Solution]:
    """It ends at the first optimum that needs another column."""
    data, is_used = last.data, np.asarray(last.theta[:, 1:].any(axis=0))
    count = _ROOMS * max(LEAST_ROOM, int(is_used.sum()))
    if not last.point or len(penalties) < _LEAST_FITS or _LEAST_SAVING * count > len(is_used):
        return
    slopes = np.where(is_used, np.inf, np.abs(last.point.gradient[:, 1:]).max(axis=0) / before.scales)
    columns = np.sort(np.argpartition(-slopes, count)[:count])
    inner = path.on_columns(columns)
    found = [
        on_all_columns(inner.solve(each.on_columns(columns), limits), data, columns) for each in penalties
    ]
    layout, is_outside = found[-1].data.layout, data.is_free[1:].copy()
    is_outside[columns] = False
    if any(not np.array_equal(each.data.layout.centre, layout.centre) for each in found):
        return
    checks = data.rows.total(partial(_slopes, layout, [each.theta for each in found]))
    for solution, penalty, slopes in zip(found, penalties, checks, strict=True):
        if solution.outcome is not Outcome.CONVERGED or not (slopes <= penalty.lasso)[is_outside].all():
            return
        path.note(penalty, solution)
        yield solution


def _slopes(layout: Layout, thetas: Sequence[Array], batch: Batch) -> Array:
    """Each column's steepest, at each theta. The rows have weights."""
    sums = gradients(layout, [Stacked(0, layout, theta) for theta in thetas], batch, batch.weights[None])
    return np.array([np.abs(each.gradient[:, 1:]).max(axis=0) for each in sums])
