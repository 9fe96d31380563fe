"""Against the hardware's limit.

Scoring is timed with `out=`. Threads are compared in float32, with a target only where arithmetic, not
memory, is the limit. Growth compares a workload with its first tenth.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import hardware, jobs
from benchmarks.lines import Case, Line, Options
from benchmarks.stopwatch import Call, measure_ours
from benchmarks.workloads import WORKLOADS, Data, Workload, generate
from fastclf.logistic.problem import Problem, prepared_of
from fastclf.logistic.statistics import statistics_of
from fastclf.rows.labelled import as_batch

JOBS = [(model, job) for job in ("fit", "score") for model in jobs.GAUSSIAN_MODELS] + [("logistic", "pass")]


def cases(options: Options) -> Iterator[Case]:
    for name, standard in WORKLOADS.items():
        for dtype in ("float32", "float64"):
            workload = replace(standard, dtype=dtype).sized(options.tiny)
            kinds: dict[str, Callable[..., Line]] = {"limit": _against_limit}
            if dtype == "float32" and options.threads > 1:
                kinds["threads"] = _two_threads
            if dtype == "float32" and name == "multi":
                kinds["growth"] = _ten_times_the_rows
            for kind, measure in kinds.items():
                for model, job in JOBS:
                    yield (
                        f"{name} {dtype} {model} {job} {kind}",
                        partial(measure, model, job, workload, options),
                    )


def logistic_pass(data: Data, options: Options) -> Call:
    """One evaluation of the loss and its gradient over all rows, as the exact solver makes it."""
    batch = as_batch(data.X, data.y)
    problem = Problem(1.0, 0.0, True, None, options.threads)
    statistics = statistics_of(batch, options.threads)
    prepared = prepared_of(batch, statistics, problem)
    theta = np.random.default_rng(0).normal(0, 0.05, prepared.shape)
    return partial(prepared.evaluate, theta, problem.penalty(prepared, statistics))


def _seconds(model: str, job: str, data: Data, options: Options) -> float:
    if job == "fit":
        call: Call = partial(jobs.fit, model, data, options)
    elif job == "score":
        fitted = jobs.fit(model, data.head(jobs.TRAINING_ROWS), options)
        out = np.empty((len(data.y), len(fitted.classes_)), data.values.dtype)
        call = partial(fitted.predict_proba, data.X, out=out)
    else:
        call = logistic_pass(data, options)
    return measure_ours(call, options).seconds


def _bounds(model: str, job: str, workload: Workload, options: Options) -> tuple[float, float]:
    written = workload.rows * workload.classes * np.dtype(workload.dtype).itemsize
    return hardware.bounds(model, job, generate(workload), workload.classes, written, options)


def _against_limit(model: str, job: str, workload: Workload, options: Options) -> Line:
    memory, arithmetic = _bounds(model, job, workload, options)
    limit, seconds = max(memory, arithmetic), _seconds(model, job, generate(workload), options)
    note = f"{seconds / limit:.2f}x the {'memory' if memory > arithmetic else 'arithmetic'} limit"
    return Line(seconds, limit=limit, targets={"within 2x of the limit": seconds <= 2 * limit}, notes=[note])


def _two_threads(model: str, job: str, workload: Workload, options: Options) -> Line:
    one, two = (_seconds(model, job, generate(workload), replace(options, threads=n)) for n in (1, 2))
    line = Line(two, baseline="one thread", other_seconds=one)
    memory, arithmetic = _bounds(model, job, workload, replace(options, threads=2))
    return line.require_speedup(1.7) if arithmetic > memory else line


def _ten_times_the_rows(model: str, job: str, workload: Workload, options: Options) -> Line:
    data = generate(workload)
    tenth, whole = (_seconds(model, job, part, options) for part in (data.head(workload.rows // 10), data))
    return Line(whole, baseline="a tenth of the rows", other_seconds=tenth).require_time_within(11)
