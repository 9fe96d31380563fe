"""Fitting by mini-batch gradient ascent.

A given rate runs the *plain* rule. "auto" runs the *tuned* one: a few *noisy* epochs if the rows are many and
shuffled, and then *anchored* ones, whose variance vanishes near the optimum.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.kernels.logistic import NO_HESSIAN, POOLED
from fastclf.logistic.epochs import UPDATE_WORK, Schedule, run_epoch
from fastclf.logistic.objective import Objective, Point, Problem, objective_of
from fastclf.logistic.passes import Curvature
from fastclf.logistic.plans import best_plan, plan_for
from fastclf.logistic.preconditioners import Preconditioner
from fastclf.logistic.redundancy import mapped, prepare
from fastclf.logistic.search import Outcome, Progress, Solution
from fastclf.logistic.state import LogisticState, Stream
from fastclf.logistic.statistics import affords_covariance, statistics_of
from fastclf.rows.labelled import Dataset

PLAIN_STEP_ROWS = 256
# With this many rows, and enough for each coefficient, plain noisy steps get close before variance matters.
_MANY_ROWS, _ROWS_PER_COEFFICIENT = 60_000, 10
_NOISY_EPOCHS = 2
# Noise may leave a sound fit of uninformative columns above its start, but never this many times above.
_DIVERGED = 10.0
# A mini-batch has at least this many runs, so that it mixes sorted rows. Longer runs read no quicker.
_LEAST_RUNS, _MOST_RUN_ROWS = 16, 256
# An epoch has at least this many steps if it can, and many more once mini-batches reach the usual size,
# at which a step's fixed cost is small. Larger mini-batches than the most gain no speed.
_WANTED_STEPS, _MANY_STEPS = 64, 512
_LEAST_STEP_ROWS, _USUAL_STEP_ROWS, _MOST_STEP_ROWS = 16, 1024, 4096
# Even where steps are dear, an epoch has this many.
_FEWEST_STEPS = 8
# A chain needs this many steps to forget its start, and more chains than this add little to their average.
_LEAST_CHAIN_STEPS, _MOST_CHAINS = 32, 8
# The sample that whitens noisy steps has this many rows, or more if that is too few for each column.
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN = 8192, 16
# In passes, what a Hessian may cost where it only estimates the gap, and where it also steers the steps.
_GAP_HESSIAN_COST, _STEP_HESSIAN_COST = 4, 30
# The sample's Hessian may cost this many passes over all rows, beyond flops that take a few hundredths of a
# second. It is measured again after each epoch if it costs less than the last.
_SAMPLE_HESSIAN_COST, _NEGLIGIBLE_WORK, _CHEAP_HESSIAN_COST = 4, 1e9, 1 / 8
# A rise in the objective by less than these shares may be the sample's noise, or float32's rounding.
_SAMPLE_NOISE, _ROUNDING = 1e-2, 1e-7
# An anchored epoch's result is the average of its steps from this share of the way on.
_AVERAGED_FROM = 0.75
# The rate grows after an epoch that gains, and falls faster after one that does not.
_RATE_GROWTH, _RATE_CUT = 1.5, 3.0


class Settings(NamedTuple):
    """None stands for "auto", and a `random` of None for no shuffling."""

    step_rows: int | None
    rate: float | None
    random: np.random.Generator | None

    @property
    def is_tuned(self) -> bool:
        return self.rate is None


class Report(NamedTuple):
    """After one epoch: `value` is the objective, and `gap` an estimate, infinite if there is none."""

    theta: Array
    value: float
    gap: float
    separates: bool = False


@serial_blas
@np.errstate(all="ignore")
def fit_by_ascent(
    name: str,
    data: Dataset,
    problem: Problem,
    settings: Settings,
    tolerance: float,
    max_epochs: int,
    progress: Progress,
) -> tuple[LogisticState, Solution]:
    if settings.is_tuned:
        objective, statistics, design = prepare(data, problem, is_judged=affords_covariance(data))
        reports = _tuned_epochs(objective, settings)
    else:
        statistics, design = statistics_of(data, problem.n_jobs), None
        objective = uncentred(objective_of(data, statistics, problem))
        reports = _plain_epochs(objective, settings)
    curve, outcome = [], Outcome.OUT_OF_STEPS
    for report in islice(reports, max_epochs):
        curve.append(report.value / objective.n_rows)
        progress(len(curve), report.value * objective.unit, report.gap)
        if report.separates and not objective.l2:
            outcome = Outcome.SEPARABLE
        elif report.gap < tolerance:
            outcome = Outcome.CONVERGED
        # Separable classes stop only the tuned rule. The plain one keeps to its epochs.
        if outcome is Outcome.CONVERGED or (outcome is Outcome.SEPARABLE and settings.is_tuned):
            break

    coef, intercept = objective.parameters_of(report.theta)
    if design:
        coef, intercept = mapped(coef, intercept, design.to_user)
    counts = statistics.counts[np.isin(statistics.classes, objective.layout.classes)]
    stream = Stream(
        np.column_stack([intercept, coef]),
        statistics.n_rows,
        counts,
        statistics.mean,
        counts.sum() * statistics.variance,
    )
    state = LogisticState(
        name,
        data.columns,
        objective.layout.classes,
        coef,
        intercept,
        centre=statistics.middle,
        n_iter=len(curve),
        converged=outcome is Outcome.CONVERGED,
        is_penalised=objective.l2 > 0,
        stream=stream,
        loss_curve=tuple(curve),
    )
    return state, Solution(report.theta, outcome, len(curve), report.gap)


def uncentred(objective: Objective) -> Objective:
    """The plain rule works on the user's own columns, in float64."""
    layout = replace(objective.layout, centre=np.zeros_like(objective.layout.centre), real=np.float64)
    is_free = np.append(objective.is_free[0], np.ones(len(layout.centre), bool))
    spread = objective.spread + np.append(0, objective.layout.centre**2)
    return replace(objective, layout=layout, is_free=is_free, spread=spread)


def plain_schedule(settings: Settings) -> Schedule:
    assert settings.rate is not None
    step_rows = settings.step_rows or PLAIN_STEP_ROWS
    return Schedule(step_rows, _run_rows(step_rows), settings.rate, is_plain=True)


def check_not_diverged(rate: float, theta: Array, mean_value: float, n_classes: int) -> None:
    if not (np.isfinite(theta).all() and mean_value <= _DIVERGED * math.log(n_classes)):
        raise ValueError(
            f"the fit diverged with learning_rate={rate:g}, "
            "which is too large for the scale of these columns; "
            'lower it, or pass learning_rate="auto"'
        )


def _plain_epochs(objective: Objective, settings: Settings) -> Iterator[Report]:
    schedule, theta = plain_schedule(settings), np.zeros(objective.shape)
    plan = best_plan(objective, _GAP_HESSIAN_COST)
    while True:
        theta = run_epoch(objective, schedule, settings.random, theta).iterate
        point = objective.evaluate(theta, plan.request(objective, objective.curvatures_at_start()))
        check_not_diverged(schedule.rate, theta, point.value / objective.n_rows, len(objective.counts))
        preconditioner = Preconditioner(objective, plan.kind, point)
        yield Report(theta, point.value, _gap(point, preconditioner), point.separates)


def _run_rows(step_rows: int) -> int:
    """The longest runs that make up a mini-batch exactly."""
    longest = max(1, min(_MOST_RUN_ROWS, step_rows // _LEAST_RUNS))
    return next(rows for rows in range(longest, 0, -1) if step_rows % rows == 0)


def tuned_schedule(objective: Objective, settings: Settings, kind: int) -> Schedule:
    """Mini-batches so large that a step costs no more than its rows, and chains that each get many."""
    n_rows = objective.n_rows
    by_steps = min(n_rows / _WANTED_STEPS, max(_USUAL_STEP_ROWS, n_rows / _MANY_STEPS), _MOST_STEP_ROWS)
    by_cost = _step_work(objective, kind) * n_rows / objective.pass_work
    wanted = max(_LEAST_STEP_ROWS, min(max(by_steps, by_cost), n_rows / _FEWEST_STEPS))
    step_rows, n_chains = settings.step_rows or 2 ** round(math.log2(wanted)), 1
    # A mini-batch that is not full takes a short step, so none is larger than the data.
    step_rows = min(step_rows, max(_LEAST_STEP_ROWS, round(n_rows)))
    if n_rows >= _MANY_ROWS and settings.random:
        n_chains = 2 ** int(math.log2(min(_MOST_CHAINS, max(1, n_rows // (_LEAST_CHAIN_STEPS * step_rows)))))
    # Whitened steps are stable up to a rate of 2 over the steepness. A quarter of that leaves room for noise.
    rate = 0.5 / objective.layout.segment.steepness(n_rows, step_rows)
    return Schedule(step_rows, _run_rows(step_rows), rate, n_chains)


def _step_work(objective: Objective, kind: int) -> float:
    return math.prod(objective.shape) * (UPDATE_WORK + 2 * objective.layout.matrix_shape(kind)[1])


def _gap(point: Point, preconditioner: Preconditioner) -> float:
    gradient = point.gradient.ravel()
    return abs(float(gradient @ preconditioner.descent(gradient))) / 2 / (point.value or 1)


def _tuned_epochs(objective: Objective, settings: Settings) -> Iterator[Report]:
    theta = objective.start()
    if settings.random and objective.n_rows >= max(_MANY_ROWS, _ROWS_PER_COEFFICIENT * theta.size):
        for report in _noisy_epochs(objective, settings):
            theta = report.theta
            yield report
    yield from _anchored_epochs(objective, settings, theta)


def _noisy_epochs(objective: Objective, settings: Settings) -> Iterator[Report]:
    """Preconditioned, averaged steps that read each row once.

    A sample gives the curvature, and checks the result.
    """
    sample = objective.on_sample(max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN * objective.shape[1]))
    plan = plan_for(sample, POOLED)
    if plan.cost * sample.pass_work >= _SAMPLE_HESSIAN_COST * objective.pass_work + _NEGLIGIBLE_WORK:
        plan = plan_for(sample, NO_HESSIAN)
    is_cheap = plan.cost * sample.pass_work < _CHEAP_HESSIAN_COST * objective.pass_work
    schedule = tuned_schedule(objective, settings, plan.kind)
    n_steps = objective.n_rows / schedule.step_rows / schedule.n_chains
    point = sample.evaluate(objective.start(), plan.request(sample, sample.curvatures_at_start()))
    preconditioner = Preconditioner(sample, plan.kind, point)
    for epoch in range(_NOISY_EPOCHS):
        averaged = schedule._replace(average_from=0 if epoch else n_steps / 2)
        result = run_epoch(objective, averaged, settings.random, point.theta, preconditioner=preconditioner)
        after = sample.evaluate(
            result.average, plan.request(sample, point.curvatures) if is_cheap else Curvature()
        )
        if not math.isfinite(result.mean_loss + after.value):
            return
        has_gained = after.value < point.value * (1 + _SAMPLE_NOISE if epoch else 1)
        if not has_gained or objective.is_too_coarse_for(after.theta):
            yield Report(point.theta, point.value * objective.n_rows / sample.n_rows, math.inf)
            return
        point = after
        if is_cheap:
            preconditioner = Preconditioner(sample, plan.kind, point)
        yield Report(
            point.theta, result.mean_loss * objective.n_rows + objective.penalty(point.theta), math.inf
        )


def _anchored_epochs(objective: Objective, settings: Settings, theta: Array) -> Iterator[Report]:
    """Variance-reduced steps, on a Hessian measured after each epoch. An epoch that does harm is undone."""
    plan = best_plan(objective, _STEP_HESSIAN_COST)
    schedule = tuned_schedule(objective, settings, plan.kind)
    point = objective.evaluate(theta, plan.request(objective, objective.curvatures_at_start()))
    if not point.is_finite():
        objective = objective.checked()
    if not (point.is_finite() and point.value <= objective.value_at_start()):
        point = objective.evaluate(
            objective.start(), plan.request(objective, objective.curvatures_at_start())
        )
    n_steps = max(1.0, objective.n_rows / schedule.step_rows / schedule.n_chains)
    # The first epochs go about as far as one Newton step would. Later ones go as far as stays stable.
    rate, values = min(schedule.rate, 2 / n_steps), [point.value]
    preconditioner = Preconditioner(objective, plan.kind, point)
    while True:
        if objective.is_too_coarse_for(point.theta):
            objective = objective.in_double()
        averaged = schedule._replace(rate=rate, average_from=_AVERAGED_FROM * n_steps)
        theta = run_epoch(
            objective, averaged, settings.random, point.theta, preconditioner=preconditioner, anchor=point
        ).average
        after = objective.evaluate(theta, plan.request(objective, point.curvatures))
        if after.value <= point.value * (1 + _ROUNDING):
            point, preconditioner = after, Preconditioner(objective, plan.kind, after)
            rate = min(_RATE_GROWTH * rate, schedule.rate)
        else:
            rate /= _RATE_CUT
        # Where the Hessian is only approximate, the gap that it gives is too small. So also expect the
        # gains of the latest quarter of the epochs to come again.
        values.append(point.value)
        gain = 0.0 if plan.is_whole else values[(len(values) - 1) * 3 // 4] / point.value - 1
        gap = max(_gap(point, preconditioner), gain, objective.hidden_gap(point))
        yield Report(point.theta, point.value, gap, point.separates)
