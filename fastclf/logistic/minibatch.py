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
from fastclf.logistic.curvature import Curvature
from fastclf.logistic.epochs import UPDATE_WORK, Schedule, run_epoch
from fastclf.logistic.exact import Fit, fit_of
from fastclf.logistic.passes import Request
from fastclf.logistic.penalty import Penalty
from fastclf.logistic.plans import PATIENCE, best_plan, plan_for, plans_for
from fastclf.logistic.preconditioners import Preconditioner, floor_of, preconditioner_of, summing_to_zero
from fastclf.logistic.prepared import Point, Prepared
from fastclf.logistic.problem import Problem, prepared_of
from fastclf.logistic.redundancy import prepare
from fastclf.logistic.solution import Limits, Outcome, Solution
from fastclf.logistic.solver import solve
from fastclf.logistic.state import Stream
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
    """After one epoch: `value` is the objective, and `gap` a guess, infinite if there is none."""

    theta: Array
    value: float
    gap: float
    separates: bool = False


@serial_blas
@np.errstate(all="ignore")
def fit_by_ascent(name: str, rows: Dataset, problem: Problem, settings: Settings, limits: Limits) -> Fit:
    if settings.is_tuned:
        data, statistics, design = prepare(rows, problem, is_judged=affords_covariance(rows))
    else:
        statistics, design = statistics_of(rows, problem.n_jobs, is_exact=problem.standardize), None
        data = prepared_of(rows, statistics, problem)
    penalty = problem.penalty(data, statistics)
    solution, values = (_by_tuned_rule if settings.is_tuned else _by_plain_rule)(
        data, penalty, settings, limits
    )
    fit = fit_of(name, rows.columns, solution, penalty, statistics, design)
    counts, mean = statistics.population(problem.n_jobs)
    counts = counts[np.isin(statistics.classes, data.layout.classes)]
    iterate = np.column_stack([fit.state.intercept, fit.state.coef])
    stream = Stream(iterate, statistics.n_rows, counts, mean, counts.sum() * statistics.variance)
    curve = tuple(value / data.n_rows for value in values)
    return fit._replace(state=replace(fit.state, n_iter=len(curve), stream=stream, loss_curve=curve))


def _reported(reports: Iterator[Report], unit: float, limits: Limits) -> Iterator[Report]:
    for epoch, report in enumerate(islice(reports, limits.max_steps), 1):
        if limits.progress:
            limits.progress(epoch, report.value * unit, report.gap)
        yield report


def _checking(limits: Limits) -> Limits:
    """For the exact solver. Its estimates are rougher this far from the optimum, so it is asked for more."""
    return Limits(limits.tolerance / 10, max_steps=1000)


def _by_tuned_rule(
    data: Prepared, penalty: Penalty, settings: Settings, limits: Limits
) -> tuple[Solution, list[float]]:
    """Once the epochs seem done or prove slow, the exact solver confirms the fit or finishes it."""
    values = []
    for report in _reported(_tuned_epochs(data, penalty, settings), data.unit, limits):
        values.append(report.value)
        if report.separates and penalty.is_none:
            return Solution(data, report.theta, report.value, Outcome.SEPARABLE, 0, math.inf), values
        if report.gap < limits.tolerance or (len(values) == PATIENCE and limits.tolerance):
            solution = solve(data, penalty, report.theta, _checking(limits))
            if limits.progress:
                limits.progress(len(values), solution.value * data.unit, solution.gap)
            return solution, [*values[:-1], solution.value]
    return Solution(data, report.theta, report.value, Outcome.OUT_OF_STEPS, 0, report.gap), values


def _by_plain_rule(
    centred: Prepared, penalty: Penalty, settings: Settings, limits: Limits
) -> tuple[Solution, list[float]]:
    """Only its own steps may move it. So once it seems done, it is set against an optimum found on a copy."""
    data, best, values, outcome = uncentred(centred), None, [], Outcome.OUT_OF_STEPS
    for report in _reported(_plain_epochs(data, penalty, settings), data.unit, limits):
        values.append(report.value)
        gap = report.gap
        if report.separates and penalty.is_none:
            outcome = Outcome.SEPARABLE
        elif best or gap < limits.tolerance:
            start = centred.theta_of(*data.parameters_of(report.theta, penalty))
            best = best or solve(centred, penalty, start, _checking(limits))
            if (gap := report.value / best.value - 1 + best.gap) < limits.tolerance:
                outcome = Outcome.CONVERGED
                break
    if best and best.escape is not None and outcome is Outcome.OUT_OF_STEPS:
        return Solution(data, report.theta, report.value, best.outcome, 0, gap, escape=best.escape), values
    return Solution(data, report.theta, report.value, outcome, 0, gap), values


def uncentred(data: Prepared) -> Prepared:
    """The plain rule works on the user's own columns, in float64."""
    layout = replace(data.layout, centre=np.zeros_like(data.layout.centre), real=np.float64)
    is_free = np.append(data.is_free[0], np.ones(len(layout.centre), bool))
    spread = data.spread + np.append(0, data.layout.centre**2)
    return replace(data, layout=layout, is_free=is_free, spread=spread)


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


def step_preconditioner(data: Prepared, penalty: Penalty, curvature: Curvature) -> Preconditioner:
    """Classes that pool their curvature share one matrix, which makes a step one product."""
    return preconditioner_of(data, curvature, floor_of(data, penalty, 0.0), data.is_free, spacing=math.inf)


def _plain_epochs(data: Prepared, penalty: Penalty, settings: Settings) -> Iterator[Report]:
    schedule, theta = plain_schedule(settings), np.zeros(data.shape)
    request = best_plan(plans_for(data, penalty), _GAP_HESSIAN_COST).request(data, data.curvature_at_start())
    while True:
        theta = run_epoch(data, penalty, schedule, settings.random, theta).iterate
        point = data.evaluate(theta, penalty, request)
        check_not_diverged(schedule.rate, theta, point.value / data.n_rows, len(data.counts))
        yield Report(
            theta,
            point.value,
            _gap(point, step_preconditioner(data, penalty, point.curvature)),
            point.separates,
        )


def _run_rows(step_rows: int) -> int:
    """The longest runs that make up a mini-batch exactly."""
    longest = max(1, min(_MOST_RUN_ROWS, step_rows // _LEAST_RUNS))
    return next(rows for rows in range(longest, 0, -1) if step_rows % rows == 0)


def tuned_schedule(data: Prepared, settings: Settings, kind: int) -> Schedule:
    """Mini-batches so large that a step costs no more than its rows, and chains that each get many."""
    n_rows = data.n_rows
    by_steps = min(n_rows / _WANTED_STEPS, max(_USUAL_STEP_ROWS, n_rows / _MANY_STEPS), _MOST_STEP_ROWS)
    by_cost = _step_work(data, kind) * n_rows / data.pass_work
    wanted = max(_LEAST_STEP_ROWS, min(max(by_steps, by_cost), n_rows / _FEWEST_STEPS))
    step_rows, n_chains = settings.step_rows or 2 ** round(math.log2(wanted)), 1
    # A mini-batch that is not full takes a short step, so none is larger than the data.
    step_rows = min(step_rows, max(_LEAST_STEP_ROWS, round(n_rows)))
    if n_rows >= _MANY_ROWS and settings.random:
        n_chains = 2 ** int(math.log2(min(_MOST_CHAINS, max(1, n_rows // (_LEAST_CHAIN_STEPS * step_rows)))))
    # Whitened steps are stable up to a rate of 2 over the steepness. A quarter of that leaves room for noise.
    rate = 0.5 / data.layout.segment.steepness(n_rows, step_rows)
    return Schedule(step_rows, _run_rows(step_rows), rate, n_chains)


def _step_work(data: Prepared, kind: int) -> float:
    count, width = data.layout.matrix_shape(kind, data.shape[1])
    # A level's coefficient is also laid out anew, and its sum gathered and cleared.
    update_work = UPDATE_WORK * (3 if data.layout.segment.level_spans else 1)
    return math.prod(data.shape) * (update_work + 2 * width * bool(count))


def _gap(point: Point, preconditioner: Preconditioner) -> float:
    return (
        abs(float(np.vdot(point.gradient, summing_to_zero(preconditioner)(point.gradient))))
        / 2
        / (point.value or 1)
    )


def _tuned_epochs(data: Prepared, penalty: Penalty, settings: Settings) -> Iterator[Report]:
    theta = data.start()
    # In a noisy step each row stands for many, which throws a rare level's coefficient far off.
    has_levels = bool(data.layout.segment.level_spans)
    if (
        settings.random
        and not has_levels
        and data.n_rows >= max(_MANY_ROWS, _ROWS_PER_COEFFICIENT * theta.size)
    ):
        for report in _noisy_epochs(data, penalty, settings):
            theta = report.theta
            yield report
    yield from _anchored_epochs(data, penalty, settings, theta)


def _noisy_epochs(data: Prepared, penalty: Penalty, settings: Settings) -> Iterator[Report]:
    """Preconditioned, averaged steps that read each row once.

    A sample gives the curvature, and checks the result.
    """
    sample = data.on_sample(max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN * data.shape[1]))
    scale, plan = data.n_rows / sample.n_rows, plan_for(sample, POOLED)
    if plan.cost * sample.pass_work >= _SAMPLE_HESSIAN_COST * data.pass_work + _NEGLIGIBLE_WORK:
        plan = plan_for(sample, NO_HESSIAN)
    is_cheap = plan.cost * sample.pass_work < _CHEAP_HESSIAN_COST * data.pass_work
    schedule = tuned_schedule(data, settings, plan.kind)
    n_steps = data.n_rows / schedule.step_rows / schedule.n_chains
    point = sample.evaluate(
        data.start(), penalty.over(scale), plan.request(sample, sample.curvature_at_start())
    )
    for epoch in range(_NOISY_EPOCHS):
        if is_cheap or not epoch:
            preconditioner = step_preconditioner(data, penalty, point.curvature.times(scale))
        averaged = schedule._replace(average_from=0 if epoch else n_steps / 2)
        result = run_epoch(
            data, penalty, averaged, settings.random, point.theta, preconditioner=preconditioner
        )
        is_needed = is_cheap and epoch + 1 < _NOISY_EPOCHS
        after = sample.evaluate(
            result.average,
            penalty.over(scale),
            plan.request(sample, point.curvature) if is_needed else Request(),
        )
        if not math.isfinite(result.mean_loss + after.value):
            return
        has_gained = after.value < point.value * (1 + _SAMPLE_NOISE if epoch else 1)
        if not has_gained or data.is_too_coarse_for(after.theta):
            yield Report(point.theta, point.value * scale, math.inf)
            return
        point = after
        yield Report(point.theta, result.mean_loss * data.n_rows + penalty.value(point.theta), math.inf)


def _anchored_epochs(data: Prepared, penalty: Penalty, settings: Settings, theta: Array) -> Iterator[Report]:
    """Variance-reduced steps, on a Hessian measured after each epoch. An epoch that does harm is undone."""
    plan = best_plan(plans_for(data, penalty), _STEP_HESSIAN_COST)
    schedule, request = (
        tuned_schedule(data, settings, plan.kind),
        plan.request(data, data.curvature_at_start()),
    )
    point = data.evaluate(theta, penalty, request)
    if not point.is_finite():
        data = data.checked()
    if not (point.is_finite() and point.value <= data.value_at_start()):
        point = data.evaluate(data.start(), penalty, request)
    n_steps = max(1.0, data.n_rows / schedule.step_rows / schedule.n_chains)
    # The first epochs go about as far as one Newton step would. Later ones go as far as stays stable.
    rate, preconditioner = (
        min(schedule.rate, 2 / n_steps),
        step_preconditioner(data, penalty, point.curvature),
    )
    while True:
        if data.is_too_coarse_for(point.theta):
            data = data.in_double()
        averaged = schedule._replace(rate=rate, average_from=_AVERAGED_FROM * n_steps)
        epoch = run_epoch(
            data, penalty, averaged, settings.random, point.theta, preconditioner=preconditioner, anchor=point
        )
        after = data.evaluate(epoch.average, penalty, plan.request(data, point.curvature))
        if after.value <= point.value * (1 + _ROUNDING):
            point, preconditioner = after, step_preconditioner(data, penalty, after.curvature)
            rate = min(_RATE_GROWTH * rate, schedule.rate)
        else:
            rate /= _RATE_CUT
        yield Report(point.theta, point.value, _gap(point, preconditioner), point.separates)
