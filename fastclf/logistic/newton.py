"""The loop of the exact solver: find a step, judge the gap, search along the step, and measure anew."""

import math

import numpy as np

from fastclf.kernels.logistic import DIAGONAL
from fastclf.logistic import line_search, stopping
from fastclf.logistic.curvature import Curvature, drift
from fastclf.logistic.line_search import Trial
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import FEWEST_STEPS, PATIENCE, Effort, Plan, next_plan, plan_for
from fastclf.logistic.position import Position
from fastclf.logistic.prepared import Point, Prepared
from fastclf.logistic.products import thinning_pays
from fastclf.logistic.separation import SPENT
from fastclf.logistic.solution import Limits, Outcome, Solution, Start
from fastclf.logistic.steps import Step
from fastclf.logistic.stiff import stiff_columns

# Below this gap float64 cannot tell the objective from its limit.
_NO_GAP = 1e-17
# A gap that is looser than any tolerance in use.
_CLOSE_GAP = 1e-2
# Within this gap and this mean square change in the scores, a step on the whole Hessian needs no checking.
_SHORT_GAP, _SHORT_SIZE = 1e-6, 1e-2
# These give each column's curvature to a few percent, and are drawn if they cost this share of a pass.
_WITNESS_ROWS, _WITNESS_COST = 2048, 1 / 16
# A damped step that gains more than this is making headway, and needs no better Hessian.
_SLOW_GAIN = 3e-3
# One that proves too short, and still gains less than this, is being held back by its damping.
_CRAWLING_GAIN = 1e-6
# The cost of a gradient in a stack of five, measured on tall rows, as a share of one alone.
_SHARED_PASS = 0.3


class Newton:
    def __init__(self, data: Prepared, penalty: Penalty, start: Start) -> None:
        self.position, self._sample = Position(data, penalty, start), start.sample
        if not self.position.point.value <= data.value_at_start() * (1 + line_search.ROUNDING):
            self.position = Position(data, penalty, Start(data.start(), data.curvature_at_start()))
        # What each step made of the gap, how many in a row have been taken whole, and how many were damped.
        self._gaps: list[float] = []
        self._n_whole = self._n_wild = 0
        # Once a step has been caught out, the curvature is measured for every one.
        self._is_careful = False
        self._spent = self._since_measured = 0.0
        # By the earlier fits of a path, whose later ones may be expected to spend as much again.
        self._spent_before = start.measured.spent if start.measured else 0.0
        self._hidden = np.zeros(data.shape)

    def run(self, limits: Limits) -> Solution:
        position, n_steps, stalls = self.position, limits.steps_before, stopping.Stalls()
        while True:
            point, is_unpenalised = position.point, position.penalty.is_none
            if is_unpenalised and point.separates:
                return self._solution(Outcome.SEPARABLE, n_steps, math.inf)
            proven = stopping.proven_gap(position.data, position.penalty, point)
            # Where a step is dear, there is no call for one more.
            if proven <= limits.tolerance and position.uses_products and not limits.is_rough:
                return self._solution(Outcome.CONVERGED, max(n_steps, 1), proven)
            step, point = position.step(limits.tolerance), position.point
            seen, is_new = (
                abs(step.decrement) / 2 / point.value,
                len(self._gaps) == n_steps - limits.steps_before,
            )
            self._gaps[n_steps - limits.steps_before :] = [seen]
            is_short = (
                position.plan.is_whole
                and seen < _SHORT_GAP
                and position.data.size_of(step.move) < _SHORT_SIZE
            )
            gap = min(proven, self._expected_gap(is_short))
            if limits.progress and is_new:
                limits.progress(n_steps, point.value * position.data.unit, gap)
            if limits.is_rough and seen <= limits.tolerance:
                has_moved = n_steps < limits.max_steps and step.decrement > 0 and self._advance(step, None)
                return self._solution(Outcome.CONVERGED, n_steps + has_moved, seen)
            if gap <= limits.tolerance < proven:
                # With the last step still to be taken, the slopes here show the gap before it.
                most_gap = max(limits.tolerance, 4 * seen)
                if not self._examine(most_gap):
                    continue
                if (is_hidden := self._hidden > most_gap).any():
                    gap = float(self._hidden.max())
                    if is_unpenalised and seen < _NO_GAP:
                        return self._solution(Outcome.PARTLY_SEPARABLE, n_steps, math.inf)._replace(
                            escape=point.theta * is_hidden
                        )
            if gap <= limits.tolerance:
                solution = self._solution(Outcome.CONVERGED, min(n_steps + 1, limits.max_steps), gap)
                return solution._replace(theta=point.theta + step.move) if is_short else solution
            if n_steps >= limits.max_steps:
                return self._solution(Outcome.OUT_OF_STEPS, n_steps, self._last_gap(gap))
            wanted = limits.tolerance * seen / min(gap, 1)
            has_moved = step.decrement > 0 and self._advance(step, self._next_plan(step, wanted))
            n_steps += has_moved
            # Steps that see far less than a bound says is left are blind to it.
            if seen < 1e-12 and gap > 1e-4 and not self._is_careful:
                self._take_care()
            stalls = stalls.after(point.value, position.point.value, seen, position.data.layout.real)
            if not has_moved or stalls.is_stuck:
                if not self._escalate():
                    return self._solution(Outcome.STALLED, n_steps, self._last_gap(gap))
                stalls = stopping.Stalls()

    def _solution(self, outcome: Outcome, n_steps: int, gap: float) -> Solution:
        position = self.position
        point, measured = position.point, position.knowledge._replace(spent=self._spent_before + self._spent)
        solution = Solution(
            position.data, point.theta, point.value, outcome, n_steps, gap, measured.point.curvature
        )
        return solution._replace(point=point, measured=measured, sample=self._sample)

    def _last_gap(self, gap: float) -> float:
        """Of a fit that ends early. One that looks close may be taken as done, so it is examined too."""
        position = self.position
        if not gap < _CLOSE_GAP:
            return gap
        return max(
            gap,
            float(
                stopping.hidden_gaps(position.data, position.penalty, position.point, position.powers()).max()
            ),
        )

    def _expected_gap(self, is_short: bool) -> float:
        """That after the step, if it is short."""
        position, gaps = self.position, self._gaps
        gap = gaps[-1] if position.is_exact else stopping.expected_gap(gaps)
        if position.plan.kind <= DIAGONAL:
            gap = max(gap, stopping.gap_on_diagonal(position.data, position.penalty, position.point))
        return gap * min(1, 10 * stopping.shrinking_rate(gaps, 1)) if is_short and self._n_whole else gap

    def _examine(self, most_gap: float) -> bool:
        """Find the gaps that the step may have missed. False if its model had to change, and it with that."""
        position = self.position
        data, penalty, point = position.data, position.penalty, position.point
        if position.damping:
            position.damping = 0.0
            position.rebuild()
            return False
        if self._sample is None and data.rows.sample_cost(_WITNESS_ROWS) < _WITNESS_COST:
            self._sample = data.on_sample(_WITNESS_ROWS)
        # A sample can clear a point, but only all the rows can fault it.
        uses_sample = self._sample and not self._is_careful and point.curvature.kind != DIAGONAL
        for sample in [self._sample, None] if uses_sample else [None]:
            powers = position.powers(sample)
            if not sample and position.recentre(powers):
                return False
            self._hidden = stopping.hidden_gaps(
                data, penalty, point, powers, data.n_rows / (sample or data).n_rows
            )
            is_stiff = not position.plan.is_whole and len(stiff_columns(data, penalty, powers))
            if (
                self._hidden.max() <= most_gap
                and not is_stiff
                and not (sample and _has_drifted(data, powers))
            ):
                return True
        return not self._take_care()

    def _take_care(self) -> bool:
        """False if there is no more care to take."""
        position = self.position
        was_exact, self._is_careful = self._is_careful and position.is_exact, True
        if was_exact or (position.is_exact and position.measured is position.point):
            return False
        position.use_more_rows()
        return True

    def _escalate(self) -> bool:
        """Remove one cause of noise from the steps, if any is left."""
        if self.position.data.layout.real is np.float32:
            self.position.use_double()
            return True
        if self.position.damping:
            self.position.damping = 0.0
            self.position.rebuild()
            return True
        return self._take_care()

    def _next_plan(self, step: Step, wanted: float) -> Plan | None:
        """What to measure at the end of this step, if the gap that steps see must fall to `wanted`."""
        position, gaps = self.position, self._gaps
        # Measuring takes a pass of this fit's own, which is dearer than its part in a shared one.
        of_pass = _SHARED_PASS if position.data.shared and not position.uses_products else 1
        self._spent += step.cost + of_pass
        self._since_measured += step.cost + of_pass
        steps_left = stopping.steps_left(gaps, max(wanted, _NO_GAP))
        gained = (position.measured.value - position.point.value) / position.point.value + gaps[-1]
        # With products the steps are Newton's already, and a better Hessian can only save the products.
        ahead = (
            min(steps_left, FEWEST_STEPS + len(gaps) / 2) * step.cost
            if position.uses_products
            else steps_left * of_pass
        )
        effort = Effort(self._spent + self._spent_before, self._since_measured, ahead, self._spent_before)
        is_slow = min(len(gaps), steps_left / 2) > PATIENCE
        # While steps are being damped or caught out, the curvature is changing fast.
        gained = math.inf if self._is_careful or position.damping else gained
        plan = next_plan(
            position.data, position.penalty, position.plan, effort, gained, position.uses_products
        )
        if (plan or position.plan).is_whole:
            return plan or (position.plan if self._is_careful or is_slow else None)
        if not position.uses_products and (
            is_slow or self._n_wild > 2 or thinning_pays(position.data, position.penalty, position.point)
        ):
            position.uses_products, plan = True, plan or position.plan
            return plan_for(position.data, DIAGONAL) if plan.kind < DIAGONAL else plan
        return plan

    def _advance(self, step: Step, plan: Plan | None) -> bool:
        """Move to a lower point, and measure there by the plan. False if there is none to be found."""
        position, points = self.position, dict[float, Point]()
        data, penalty, before = position.data, position.penalty, position.point

        def try_length(length: float) -> Trial:
            theta, move = penalty.along(before.theta, step.move, length)
            # Measure nothing dear at a point that may well be passed over.
            is_worth_it = plan and (plan.cost < 1 or (self._n_whole and not points))
            point = points[length] = position.evaluate(
                theta, plan if is_worth_it else None, position.measured.curvature
            )
            return Trial(length, point.value, penalty.slope(theta, point.gradient, move))

        curvature = step.decrement / (data.n_rows * data.size_of(step.move))
        if penalty.is_none and curvature < SPENT:
            # Such a step is rounding over rounding, and so long that the scores would lose all their digits.
            return False
        is_newton = position.plan.is_whole or position.uses_products
        # No step can gain more than the whole objective.
        first = min(1.0, before.value / step.decrement)
        found = line_search.search(try_length, Trial(0.0, before.value, -step.decrement), first, is_newton)
        self._spent, self._since_measured = (
            self._spent + len(points) - 1,
            self._since_measured + len(points) - 1,
        )
        if found is None:
            return False
        self._n_whole = self._n_whole + 1 if found.length >= 1 else 0
        damping = position.damping
        position.damping = line_search.next_damping(
            damping, found.length / (1 if is_newton else first), curvature, self._n_whole
        )
        # Damping is sized by each column's spread. Where far cells make that up, it blocks the other rows
        # too.
        if found.length > 1 and before.value - found.value < _CRAWLING_GAIN * before.value:
            position.damping = 0.0
        if position.damping > damping and not position.uses_products:
            # The Hessian was stale, or of too simple a kind, or else from too few rows.
            plan, self._n_wild = plan or position.plan, self._n_wild + 1
            if plan.is_whole and position.measured is before and self._gaps[-1] * found.length < _SLOW_GAIN:
                plan = plan_for(data, plan.kind, 2 * plan.n_rows)
        position.move_to(points[found.length], plan)
        if position.damping != damping and not (plan or position.uses_products):
            position.rebuild()
        self._since_measured *= not plan
        return True


def _has_drifted(data: Prepared, of_sample: Curvature) -> bool:
    """A level that the sample lacks only seems to have. Its cells are 0 and 1, so none can be far."""
    if (shift := drift(of_sample)) is None:
        return False
    for span in data.layout.segment.level_spans:
        shift[span] = 0
    return bool(shift.any())
