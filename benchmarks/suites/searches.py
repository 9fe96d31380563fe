"""Paths, and searches for a penalty.

Searches have five folds. `tall` is 300,000 x 50 in float64. adelie fits the path of each training set and of
all rows, and scores nothing. A search that is set beside one fit has ten Cs, which end at that fit's: from
0.001 to 1 for `clicks`, and from 0.01 to 100 for `probe`.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl
from sklearn import linear_model
from sklearn.model_selection import StratifiedKFold

import fastclf
from benchmarks.lines import Case, Line, Options
from benchmarks.raw_jobs import CLICK_LEVELS, clicks
from benchmarks.recipes import genes, probe
from benchmarks.stopwatch import measure_ours, race, run_once
from fastclf.cli.main import run
from fastclf.tables import Table


def cases(options: Options) -> Iterator[Case]:
    tiny = options.tiny
    tall = partial(_tall, *((1000, 5) if tiny else (300_000, 50)), options.seed)
    wide = partial(genes, *((40, 200) if tiny else (300, 20_000)), options.seed)
    coded = partial(clicks, *((2000, CLICK_LEVELS[:5]) if tiny else (1_000_000, CLICK_LEVELS)))
    many = partial(probe, *((300, 10, 4) if tiny else (50_000, 512, 100)), options.seed)
    yield "genes, a lasso path of 100 Cs", lambda: _path(*wide(), options).require_speedup(2)
    yield "tall, ridge search of 10 Cs", lambda: _ridge(*tall(), options).require_speedup(15)
    yield "tall, lasso search of 50 Cs", lambda: _lasso(*tall(), options).require_speedup(8)
    yield "clicks, search", partial(_beside_one_fit, coded, np.geomspace(1e-3, 1, 10), options)
    yield "probe, search", partial(_beside_one_fit, many, np.geomspace(1e-2, 100, 10), options)
    yield "tall, the default search of a Parquet file", lambda: _from_file(*tall(), options)


def _tall(rows: int, columns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns are correlated, and half of them matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) @ (np.eye(columns) + rng.normal(0, 0.1, (columns, columns)))
    coef = rng.normal(0, 0.4, columns) * (np.arange(columns) % 2 == 0)
    return X, (X @ coef + rng.logistic(size=rows) > 0).astype(int)


def _lasso_Cs(X: np.ndarray, y: np.ndarray, count: int, span: float) -> np.ndarray:
    return np.geomspace(1, span, count) / np.abs(X.T @ (y - y.mean())).max()


def _adelie(X: np.ndarray, y: np.ndarray, Cs: np.ndarray, options: Options) -> tuple[np.ndarray, np.ndarray]:
    """X is in Fortran order, which it needs."""
    adelie = import_module("adelie")
    state = adelie.grpnet(
        X,
        adelie.glm.binomial(y.astype(float)),
        lmda_path=1 / (Cs * len(y)),
        early_exit=False,
        progress_bar=False,
        n_threads=options.threads,
    )
    return state.betas.toarray(), state.intercepts


def _races_adelie(options: Options) -> bool:
    """It is imported here, since that takes longer than a path."""
    return bool(options.peers and find_spec("adelie") and import_module("adelie"))


def _lasso_objectives(
    X: np.ndarray, y: np.ndarray, Cs: np.ndarray, coefs: np.ndarray, intercepts: np.ndarray
) -> np.ndarray:
    margins = (X @ coefs.T + intercepts) * (2 * y - 1)[:, None]
    return np.logaddexp(0, -margins).sum(axis=0) + np.abs(coefs).sum(axis=1) / Cs


def _note_excess(line: Line, ours: np.ndarray, theirs: np.ndarray) -> None:
    excess = theirs / ours - 1
    line.agrees, line.evidence = (
        bool(excess.min() > -1e-6),
        f"peer's objective up to {excess.max():.0e} higher",
    )


def _path(X: np.ndarray, y: np.ndarray, options: Options) -> Line:
    Cs = _lasso_Cs(X, y, 100, 100)
    ours = measure_ours(partial(fastclf.logistic_path, X, y, Cs, n_jobs=options.threads), options)
    line, (_, coefs, intercepts) = Line(ours.seconds), ours.answer
    if _races_adelie(options):
        theirs = race(line, {"adelie": partial(_adelie, np.asfortranarray(X), y, Cs, options)}, options)
        objectives = partial(_lasso_objectives, X, y, Cs)
        _note_excess(line, objectives(coefs[:, 0], intercepts[:, 0]), objectives(*theirs))
    return line


def _lasso(X: np.ndarray, y: np.ndarray, options: Options) -> Line:
    Cs = _lasso_Cs(X, y, 50, 1000)
    search = fastclf.LogisticRegressionCV(Cs=Cs, l1_ratios=[1], n_jobs=options.threads)
    line = Line(measure_ours(partial(search.fit, X, y), options).seconds)
    if _races_adelie(options):
        sets = [train for train, _ in StratifiedKFold().split(X, y)] + [slice(None)]
        tables = [(np.asfortranarray(X[rows]), y[rows]) for rows in sets]
        theirs = race(line, {"adelie": lambda: [_adelie(*table, Cs, options) for table in tables]}, options)
        objectives, path = partial(_lasso_objectives, *tables[0], Cs), search.coefs_paths_[0, 0, :, 0]
        _note_excess(line, objectives(path[:, :-1], path[:, -1]), objectives(*theirs[0]))
    return line


def _ridge(X: np.ndarray, y: np.ndarray, options: Options) -> Line:
    search = fastclf.LogisticRegressionCV(Cs=10, n_jobs=options.threads)
    line = Line(measure_ours(partial(search.fit, X, y), options).seconds)
    peers = {
        f"scikit-learn {solver}": partial(
            linear_model.LogisticRegressionCV(Cs=10, scoring="neg_log_loss", solver=solver).fit, X, y
        )
        for solver in ("lbfgs", "newton-cholesky")
    }
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        theirs = race(line, peers, options)
    if theirs:
        scores = theirs.scores_[1] if isinstance(theirs.scores_, dict) else theirs.scores_
        difference = np.abs(scores.ravel() - search.scores_.ravel()).max()
        line.agrees, line.evidence = bool(difference < 1e-3), f"scores within {difference:.0e}"
    return line


def _beside_one_fit(table: Callable[[], tuple[Any, np.ndarray]], Cs: np.ndarray, options: Options) -> Line:
    X, y = table()
    one = measure_ours(
        partial(fastclf.LogisticRegression(C=Cs[-1], n_jobs=options.threads).fit, X, y), options
    )
    search = fastclf.LogisticRegressionCV(Cs=Cs, n_jobs=options.threads)
    seconds = measure_ours(partial(search.fit, X, y), options).seconds
    return Line(seconds, baseline="one fit", other_seconds=one.seconds).require_time_within(15)


def _from_file(X: np.ndarray, y: np.ndarray, options: Options) -> Line:
    readings, seconds = [], []
    with TemporaryDirectory() as folder:
        path = Path(folder, "table.parquet")
        pl.DataFrame(X).with_columns(label=y).write_parquet(path)
        for model in "logistic", "logistic-cv":
            fit = partial(
                run, ["fit", str(path), "--label", "label", "--model", model, "-o", f"{folder}/m.npz"]
            )
            with patch.object(Table, "chunks", autospec=True, side_effect=Table.chunks) as chunks:
                fit()
            readings.append(chunks.call_count)
            seconds.append(run_once(fit).seconds)
    line = Line(seconds[1], baseline="one fit", other_seconds=seconds[0])
    line.targets["at most 3x the readings"] = readings[1] <= 3 * readings[0]
    line.notes.append(f"{readings[1]} readings against {readings[0]}")
    return line
