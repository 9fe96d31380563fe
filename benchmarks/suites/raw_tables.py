"""Raw tables, with categorical columns.

`clicks` has 1,000,000 rows: ten columns of numbers, and fifteen of categories with 3 to 100,000 levels. The
public tables, from the folder `FASTCLF_DATA`, are fitted and scored from text. A peer's fit must reach a gap
of 1e-4, and includes its encoding; `SGDClassifier` is given CSR rows at no charge. The command runs in this
process, so without its start-up.
"""

import os
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.linear_model import SGDClassifier

import fastclf
from benchmarks.lines import Case, Line, Options
from benchmarks.raw_jobs import CLICK_LEVELS, RawProblem, clicks, converted_scoring, raw_fit, raw_scoring
from benchmarks.stopwatch import best_of, extra_memory, measure_ours, race
from fastclf.cli.main import run

ESTIMATORS = "LogisticRegression", "MiniBatchLogisticRegression", "GaussianNB"
# A fit may hold this many floats for each row, and for each coefficient with its level's text.
ROW_FLOATS, COEFFICIENT_FLOATS = 4, 64


def cases(options: Options) -> Iterator[Case]:
    rows, levels = (3000, CLICK_LEVELS[:10]) if options.tiny else (1_000_000, CLICK_LEVELS)
    coded = cache(lambda: RawProblem(*clicks(rows, levels), options))
    text = cache(lambda: _as_text(coded()))
    yield "clicks fit", lambda: raw_fit(coded()).require_speedup(8)
    yield "clicks, two mini-batch epochs", lambda: _two_epochs(coded()).require_speedup(5)
    yield "clicks scoring, from categories", lambda: raw_scoring(coded(), coded().X).require_speedup(12)
    yield "clicks scoring, from text", lambda: raw_scoring(text(), text().X, False).require_speedup(10)
    yield "a converted pipeline, from categories", lambda: converted_scoring(coded()).require_speedup(12)
    yield "a converted pipeline, from text", lambda: converted_scoring(text(), False).require_speedup(10)
    for name, convert in {"pandas": pd.DataFrame.copy, "Polars": pl.from_pandas}.items():
        yield f"one row of {name}, ten text columns", partial(_one_row, text, convert)
    yield (
        "the command on Parquet from pandas, with categories",
        lambda: _command(coded(), coded().X.to_parquet),
    )
    yield (
        "the command on Parquet from Polars, with text",
        lambda: _command(coded(), pl.from_pandas(text().X).write_parquet),
    )
    yield "clicks fit, memory from text", lambda: _memory(text())
    for name in ESTIMATORS[:1] if options.tiny else ESTIMATORS:
        for method in "fit", "predict_proba":
            yield (
                f"{name} {method}, ten times the levels",
                partial(_growth, name, method, rows, levels, options),
            )
    for name in ["adult_raw", "insteval"] if os.environ.get("FASTCLF_DATA") else ():
        table = cache(partial(_public, name, options))
        yield f"{name} fit", lambda table=table: raw_fit(table()).require_speedup(4)
        yield f"{name} scoring", lambda table=table: raw_scoring(table(), table().X).require_speedup(8)


def _as_text(problem: RawProblem) -> RawProblem:
    return RawProblem(problem.X.astype(dict.fromkeys(problem.categorical, str)), problem.y, problem.options)


def _public(name: str, options: Options) -> RawProblem:
    table = pd.read_csv(
        Path(os.environ["FASTCLF_DATA"], f"{name}.csv.gz"), nrows=1000 if options.tiny else None
    )
    table = table[table.pop("split") == "train"]
    return RawProblem(table.iloc[:, :-1], np.unique(table.iloc[:, -1], return_inverse=True)[1], options)


def _two_epochs(problem: RawProblem) -> Line:
    options, X, y = problem.options, problem.X, problem.y
    model = fastclf.MiniBatchLogisticRegression(max_iter=2, random_state=0, n_jobs=options.threads)
    ours = measure_ours(partial(model.fit, X, y), options)
    line, gap = Line(ours.seconds), problem.gap(ours.answer)
    line.evidence, line.targets["gap under 0.01"] = f"gap {gap:.0e}", gap <= 0.01
    if options.peers:
        rows = problem.encoder().fit_transform(X)
        sgd = SGDClassifier("log_loss", alpha=1 / len(y), max_iter=2, tol=None, random_state=0)
        peer_gap = problem.gap(race(line, {"SGDClassifier": partial(sgd.fit, rows, y)}, options), rows)
        line.agrees, line.evidence = gap <= peer_gap, f"{line.evidence}, peer's {peer_gap:.0e}"
    return line


def _one_row(text: Callable[[], RawProblem], convert: Callable[[pd.DataFrame], Any]) -> Line:
    problem = RawProblem(text().X.iloc[:20_000, :20], text().y[:20_000], text().options)
    return raw_scoring(problem, problem.X[:1], False, convert).require_speedup(10)


def _command(problem: RawProblem, write: Callable[[Path], object]) -> Line:
    with TemporaryDirectory() as folder:
        model, table, ours, theirs = (
            Path(folder, name) for name in ("m.npz", "t.parquet", "a.parquet", "b.parquet")
        )
        problem.best.save(model)
        write(table)
        line = Line(
            measure_ours(
                partial(run, ["score", str(model), str(table), "-o", str(ours)]), problem.options
            ).seconds
        )
        scores = pl.read_parquet(ours)
        line.baseline = "Polars reading and writing"
        line.other_seconds = best_of(
            lambda: (pl.read_parquet(table), scores.write_parquet(theirs)), problem.options, 3
        )
    line.agrees = np.allclose(
        scores["proba_1"], problem.best.predict_proba(problem.X)[:, 1], rtol=0, atol=1e-12
    )
    return line.require_time_within(1.5)


def _memory(problem: RawProblem) -> Line:
    line, (rows, _) = Line(measure_ours(problem.ours, problem.options).seconds), problem.X.shape
    allowed = (
        rows * (4 * len(problem.categorical) + 8 * ROW_FLOATS)
        + 8 * COEFFICIENT_FLOATS * problem.best.coef_.size
    )
    return line.require_memory_under(extra_memory(problem.ours), allowed)


def _growth(name: str, method: str, rows: int, levels: tuple[int, ...], options: Options) -> Line:
    """`clicks` against the same with a tenth of its levels."""
    seconds = []
    for counts in levels, tuple(max(2, count // 10) for count in levels):
        X, y = clicks(rows, counts)
        model = getattr(fastclf, name)(n_jobs=options.threads).fit(X, y)
        seconds.append(
            measure_ours(partial(getattr(model, method), X, *[y] * (method == "fit")), options).seconds
        )
    return Line(seconds[0], baseline="a tenth of the levels", other_seconds=seconds[1]).require_time_within(2)
