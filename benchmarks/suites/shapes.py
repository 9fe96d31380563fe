"""Shapes drawn from a seed.

Rows (1 to 10,000,000), columns (1 to 2,000) and classes (2 to 1,000) are log-uniform. Columns and classes are
redrawn where a peer would need many seconds, and text labels stop at a million rows. A fit uses at least ten
rows for each class. The target is 2x the fastest peer; 1.5x the limit counts where the peer is within 3x of
it, and a tie counts where the peer takes under 20 microseconds. The aim for the geometric mean is 10x. Peers'
logistic fits need only reach a gap of 1e-4, and are stopped after 2 s or twice fastclf's time, if longer.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import jobs, logistic_jobs
from benchmarks.lines import Case, Line, Options
from benchmarks.workloads import CONTAINERS, MIN_CLASS_ROWS, Workload, generate


def cases(options: Options) -> Iterator[Case]:
    rng = np.random.default_rng(options.seed)

    def deal(choices: Sequence[Any]) -> list[Any]:
        """A choice for each shape, with every choice about equally often."""
        return [choices[i] for i in rng.permutation(max(options.shapes, len(choices))) % len(choices)]

    dtypes = deal(["float32", "float32", "float64", "float64", "int32", "int64"])
    containers = deal(["C", "C", "sparse", *CONTAINERS])
    skewed, text, weighted, serial = (deal([False, False, True]) for _ in range(4))
    methods = {model: deal(jobs.SCORING_METHODS) for model in jobs.GAUSSIAN_MODELS}
    for i in range(options.shapes):
        # One shape from each equal part of the logarithmic range, so that the largest sizes always appear.
        rows = round(1e7 ** ((i + rng.random()) / options.shapes))
        columns, classes = _draw_columns_and_classes(rows, rng)
        shape = Workload(rows, columns, classes, dtypes[i], containers[i], skewed[i], weighted=weighted[i])
        shape = replace(shape, text_labels=text[i] and rows <= 1e6, seed=int(rng.integers(1 << 31)))
        models = jobs.GAUSSIAN_MODELS
        if containers[i] == "sparse":
            # No peer has a sparse QDA or naive Bayes, and their variances within a class would be zero.
            shape, models = replace(shape, container="C", entries_per_row=max(1, columns // 10)), models[:1]
        shape = shape.sized(options.tiny)
        setting = replace(options, threads=1) if serial[i] else options
        calls = [(model, "fit") for model in (*models, "logistic")]
        for model, method in calls + [(model, methods[model][i]) for model in models]:
            name = f"{i}: {shape}{' one thread' * serial[i]} {model} {method}"
            yield name, partial(_measure, model, method, shape, setting)


def _draw_columns_and_classes(rows: int, rng: np.random.Generator) -> tuple[int, int]:
    while True:
        columns, classes = (np.array([2000, 1000]) ** rng.random(2)).round()
        classes = max(classes, 2)
        fitted = max(rows, MIN_CLASS_ROWS * classes)
        cells, scores = fitted * columns * classes, fitted * classes
        if cells <= 6e7 and scores <= 2e7 and cells * columns <= 1e10 and classes * columns**3 <= 1.6e10:
            return int(columns), int(classes)


def _measure(model: str, method: str, shape: Workload, options: Options) -> Line:
    data = generate(replace(shape, rows=max(shape.rows, MIN_CLASS_ROWS * shape.classes)))
    with threadpool_limits(options.threads):
        if model == "logistic":
            line = logistic_jobs.exact_fit(logistic_jobs.Problem(data, options), peer_gap=1e-4, patience=2)
        elif method == "fit":
            line = jobs.gaussian_fit(model, data, options)
        else:
            line = jobs.scoring(model, method, data, options, shape.rows)
    if method == "fit" and len(data.y) > shape.rows:
        line.notes.append(f"{len(data.y)} rows")
    if line.other_seconds is None:
        return line
    if line.other_seconds < 20e-6:
        return line.require_speedup(1)
    if line.limit and line.other_seconds <= 3 * line.limit and line.other_seconds < 2 * line.seconds:
        line.targets["within 1.5x of the limit"] = line.seconds <= 1.5 * line.limit
        return line
    return line.require_speedup(2)
