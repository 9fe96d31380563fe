"""`solve`: the exact solver's strategy. docs/mathematics.md says when each method is chosen, and why."""

import math
from contextlib import suppress

import numpy as np

from fastclf.arrays import Array
from fastclf.logistic.newton import Newton
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import PATIENCE, is_small, plans_for
from fastclf.logistic.prepared import Prepared
from fastclf.logistic.row_space import row_space, row_space_cost
from fastclf.logistic.separation import FULL_PRECISION, escape
from fastclf.logistic.solution import Limits, Outcome, Solution, Start
from fastclf.logistic.stopping import sought_gap
from fastclf.logistic.working_sets import solve_on_working_sets

# A sample's optimum is only a start, so it is not sought closely.
_SAMPLE_LIMITS = Limits(tolerance=1e-4, max_steps=12)
# With this many rows for each coefficient, that optimum has a gap of about a hundredth.
_SAMPLE_ROWS_PER_COEFFICIENT, _LEAST_SAMPLE_ROWS = 40, 2000


def solve(data: Prepared, penalty: Penalty, start: Array | Start | None, limits: Limits) -> Solution:
    """The optimum, from any theta or none."""
    solution = _solve(
        data, penalty, start, limits._replace(tolerance=sought_gap(data, penalty, limits.tolerance))
    )
    is_close = solution.gap <= limits.tolerance and solution.escape is None
    return solution._replace(outcome=Outcome.CONVERGED) if is_close else solution


def _solve(data: Prepared, penalty: Penalty, start: Array | Start | None, limits: Limits) -> Solution:
    # A fit on the whole Hessian takes only a few passes anyway.
    if data.rows.reading_work and plans_for(data, penalty)[0].cost > 1:
        data = data.held_if_small()
    # Only full precision shows whether there is an optimum. And people read the coefficients of small fits.
    if penalty.is_none or is_small(data):
        return _to_full_precision(*_start(data.in_double(), penalty, start), limits)
    cost = math.inf if penalty.l1 else row_space_cost(data)
    if cost < 2 * PATIENCE:
        return _in_row_space(data, penalty, limits)
    # A row space that costs more than an easy fit would is kept for one that proves hard.
    patience = min(limits.max_steps, 2 * PATIENCE) if cost < math.inf else limits.max_steps
    solution = _descend(*_start(data, penalty, start), limits._replace(max_steps=patience))
    if solution.outcome is Outcome.CONVERGED or patience == limits.max_steps:
        return solution
    return _in_row_space(data, penalty, limits._replace(steps_before=solution.n_steps))


def _descend(data: Prepared, penalty: Penalty, start: Start, limits: Limits) -> Solution:
    if penalty.l1 and plans_for(data, penalty)[0].cost > 1:
        return solve_on_working_sets(data, penalty, start, limits)
    return Newton(data, penalty, start).run(limits)


def _start(data: Prepared, penalty: Penalty, given: Array | Start | None) -> tuple[Prepared, Penalty, Start]:
    """Where given, or at the optimum of a sample, or else with the intercepts alone."""
    if isinstance(given, Start):
        return data, penalty, given
    if given is None:
        return start_from(starting_sample(data), data, penalty)
    if len(given) > 1 and not penalty.l1:
        given = given - given.mean(axis=0)
    return data, penalty, Start(given, data.curvature_at_start())


def starting_sample(data: Prepared) -> Prepared | None:
    needed = _LEAST_SAMPLE_ROWS + _SAMPLE_ROWS_PER_COEFFICIENT * math.prod(data.shape)
    return data.on_sample(max(needed, data.n_rows // 128)) if needed <= data.most_sampled else None


def start_from(sample: Prepared | None, data: Prepared, penalty: Penalty) -> tuple[Prepared, Penalty, Start]:
    """A sample may move the centre."""
    # A bad cell is left for the pass over all rows, which can say where it is.
    with suppress(ValueError):
        if sample:
            scale = data.n_rows / sample.n_rows
            found = _descend(*_start(sample, penalty.over(scale), None), _SAMPLE_LIMITS)
            assert found.curvature
            data = data.in_double() if found.data.layout.real is np.float64 else data
            start = Start(found.theta, found.curvature.times(scale), sample)
            return data.centred_at(found.data.layout.centre), penalty, start
    return data, penalty, Start(data.start(), data.curvature_at_start())


def _in_row_space(data: Prepared, penalty: Penalty, limits: Limits) -> Solution:
    space = row_space(data, penalty)
    return space.lifted(_descend(*_start(space.data, penalty._replace(scales=1.0), None), limits), data)


def _to_full_precision(data: Prepared, penalty: Penalty, start: Start, limits: Limits) -> Solution:
    newton = Newton(data, penalty, start)
    solution = newton.run(limits._replace(tolerance=min(limits.tolerance, FULL_PRECISION)))
    if penalty.is_none and solution.outcome in (Outcome.CONVERGED, Outcome.STALLED):
        move = escape(newton.position)
        if move is not None:
            return solution._replace(outcome=Outcome.PARTLY_SEPARABLE, gap=math.inf, escape=move)
    return solution
