"""Frames and Fortran order.

Fitting and then scoring 1 GB (4,000,000 x 64 float32, 10 classes), against the same values in C order.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np

from benchmarks import jobs
from benchmarks.agreement import CHECKED_ROWS, check_agreement
from benchmarks.lines import Case, Line, Options
from benchmarks.stopwatch import Result, extra_memory, measure_ours
from benchmarks.workloads import WORKLOADS, Data, generate

GIGABYTE = replace(WORKLOADS["multi"], rows=4_000_000)
LABEL_BYTES_PER_ROW = 4


def cases(options: Options) -> Iterator[Case]:
    for container in ("C", "Fortran", "pandas", "polars"):
        for model in jobs.GAUSSIAN_MODELS:
            yield f"{container} {model} fit and score", partial(_measure, model, container, options)
    _data.cache_clear()


@lru_cache(maxsize=1)
def _data(container: str, options: Options) -> Data:
    return replace(generate(GIGABYTE.sized(options.tiny)), container=container)


def _fit_and_score(model: str, data: Data, options: Options) -> np.ndarray:
    return jobs.fit(model, data, options).predict_proba(data.X)


@cache
def _result(model: str, container: str, options: Options) -> Result:
    seconds, proba = measure_ours(partial(_fit_and_score, model, _data(container, options), options), options)
    return Result(seconds, proba[-CHECKED_ROWS:].copy())


def _measure(model: str, container: str, options: Options) -> Line:
    baseline, ours = _result(model, "C", options), _result(model, container, options)
    data, line = _data(container, options), Line(ours.seconds)
    if container != "C":
        line.baseline, line.other_seconds = "C order", baseline.seconds
        check_agreement(line, "predict_proba", ours.answer, baseline.answer, data.values.dtype)
    rows = len(data.y)
    extra = extra_memory(partial(_fit_and_score, model, data, options)) - rows * ours.answer[0].nbytes
    return line.require_time_within(1.5).require_memory_under(
        max(extra, 0), 100e6 + LABEL_BYTES_PER_ROW * rows
    )
