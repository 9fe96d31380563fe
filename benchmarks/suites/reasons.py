"""Scoring with three reasons.

`explain(X, 3)` against `predict_proba(X)`, and `score --reasons 3` against `score` from Parquet to Parquet,
on tall, multi and clicks. Only clicks has named columns in memory. The command runs in this process, so
without its start-up.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from benchmarks import jobs
from benchmarks.lines import Case, Line, Options
from benchmarks.raw_jobs import CLICK_LEVELS, clicks
from benchmarks.stopwatch import measure_ours
from benchmarks.workloads import WORKLOADS, generate
from fastclf.cli.main import run

N_REASONS, MOST_TIMES_AS_LONG = 3, 4
CHECKED_ROWS = 1000


def cases(options: Options) -> Iterator[Case]:
    for name in "tall", "multi", "clicks":
        # A covariance of clicks' 129,000 levels is too large for LDA.
        for model in ("logistic", "nb") if name == "clicks" else ("logistic", "lda", "nb"):
            yield f"{name} {model} explain", partial(_explain, name, model, options)
        yield f"{name} logistic, the command", partial(_command, name, options)
    _rows.cache_clear()


@lru_cache(maxsize=1)
def _rows(name: str, tiny: bool) -> tuple[Any, np.ndarray]:
    if name == "clicks":
        return clicks(3000, CLICK_LEVELS[:10]) if tiny else clicks(1_000_000)
    data = generate(WORKLOADS[name].sized(tiny))
    return data.X, data.y


def _against_plain(call: Callable[[], object], plain: Callable[[], object], options: Options) -> Line:
    seconds, plain_seconds = (measure_ours(each, options).seconds for each in (call, plain))
    line = Line(seconds, baseline="plain scoring", other_seconds=plain_seconds)
    return line.require_time_within(MOST_TIMES_AS_LONG)


def _explain(name: str, model: str, options: Options) -> Line:
    X, y = _rows(name, options.tiny)
    fitted = jobs.estimator(model, n_jobs=options.threads).fit(X, y)
    line = _against_plain(partial(fitted.explain, X, N_REASONS), partial(fitted.predict_proba, X), options)
    # Towards the second class, all contributions add up to its lead over the others, less a constant.
    head = X[:CHECKED_ROWS]
    scores = fitted.predict_log_proba(head).astype(np.float64)
    lead = scores[:, 1] - np.delete(scores, 1, axis=1).mean(axis=1)
    totals = fitted.explain(head, towards=fitted.classes_[1])[1].sum(axis=1)
    line.agrees = bool(np.ptp(lead - totals) < 1e-3)
    return line


def _command(name: str, options: Options) -> Line:
    X, y = _rows(name, options.tiny)
    frame = pd.DataFrame(X, copy=False).rename(columns=str)
    fitted = jobs.estimator("logistic", n_jobs=options.threads).fit(frame, y)
    with TemporaryDirectory() as folder:
        model, table, plain, explained = (
            str(Path(folder, each)) for each in ("m.npz", "t.parquet", "a.parquet", "b.parquet")
        )
        fitted.save(model)
        frame.to_parquet(table)
        line = _against_plain(
            partial(run, ["score", model, table, "-o", explained, "--reasons", str(N_REASONS)]),
            partial(run, ["score", model, table, "-o", plain]),
            options,
        )
        written = pl.read_parquet(explained, n_rows=CHECKED_ROWS)["reason1_column"]
    line.agrees = written.to_list() == fitted.explain(frame[:CHECKED_ROWS], 1)[0][:, 0].tolist()
    return line
