"""Gaussian fits and scores of rows that are not one array: files, and Dask collections."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
import numpy as np
import pandas as pd
import polars as pl

import fastclf
from benchmarks import hardware, jobs, peers
from benchmarks.agreement import CHECKED_ROWS, check_agreement
from benchmarks.lines import Line, Options
from benchmarks.stopwatch import measure_ours, race
from benchmarks.workloads import Data
from fastclf.cli.main import run

READERS: dict[str, dict[str, Callable[[Path], pd.DataFrame]]] = {
    "parquet": {"pandas and scikit-learn": pd.read_parquet},
    "csv": {
        "pandas and scikit-learn": pd.read_csv,
        "pandas (pyarrow) and scikit-learn": partial(pd.read_csv, engine="pyarrow"),
    },
}


def file_fit(model: str, data: Data, options: Options) -> Line:
    """From a table, in the format that the container names, to a model file."""
    parameters = jobs.regularisation(model, data)
    settings = [f"--set={name}={value}" for name, value in parameters.items()]
    with _written(data) as table:
        saved = table.with_name("model.npz")
        command = partial(
            _command, "fit", table, "--label", "label", "--model", model, *settings, "-o", saved
        )
        line = Line(measure_ours(command, options).seconds)

        def script(read: Callable[[Path], pd.DataFrame]) -> Any:
            frame = read(table)
            peer = peers.GAUSSIAN[model](**parameters).fit(frame.drop(columns="label"), frame["label"])
            table.with_name("model.pickle").write_bytes(pickle.dumps(peer))
            return peer

        if (peer := _race_scripts(line, script, data, options)) is not None:
            sample = replace(data.head(CHECKED_ROWS), container="pandas").X
            answers = fastclf.load(saved).predict_proba(sample), peer.predict_proba(sample)
            check_agreement(line, "predict_proba", *answers, data.values.dtype)
    return line


def file_scoring(model: str, data: Data, options: Options, rows: int) -> Line:
    """From a model file and a table to a Parquet file of labels and probabilities."""
    training = replace(jobs.training_rows(data), container="pandas")
    fitted = jobs.fit_regularised(model, training, options)
    with _written(data.head(rows)) as table:
        saved, pickled, ours, theirs = map(
            table.with_name, ["model.npz", "model.pickle", "ours.parquet", "theirs.parquet"]
        )
        fitted.save(saved)
        pickled.write_bytes(pickle.dumps(jobs.fitted_peer(model, fitted, training)))
        line = Line(measure_ours(partial(_command, "score", saved, table, "-o", ours), options).seconds)

        def script(read: Callable[[Path], pd.DataFrame]) -> np.ndarray:
            peer = pickle.loads(pickled.read_bytes())
            proba = peer.predict_proba(read(table).drop(columns="label").to_numpy())
            scores = pd.DataFrame(proba, columns=[f"proba_{label}" for label in peer.classes_])
            scores.assign(prediction=peer.classes_[proba.argmax(axis=1)]).to_parquet(theirs)
            return proba

        if (proba := _race_scripts(line, script, data, options)) is not None:
            written = pl.read_parquet(ours).drop("prediction").to_numpy()
            check_agreement(line, "predict_proba", written, proba, data.values.dtype)
    return line


def dask_fit(model: str, data: Data, options: Options) -> Line:
    """scikit-learn gathers the partitions first."""
    with dask.config.set(num_workers=options.threads):
        return jobs.gaussian_fit(model, data, options)


def dask_scoring(model: str, data: Data, options: Options, rows: int) -> Line:
    """`predict_proba`, computed. scikit-learn is mapped over the partitions; every peer also gathers them."""
    training, scored = replace(jobs.training_rows(data), container="C"), data.head(rows)
    fitted, X = jobs.fit_regularised(model, training, options), scored.X
    with dask.config.set(num_workers=options.threads):
        ours = measure_ours(lambda: np.asarray(fitted.predict_proba(X).compute()), options)
        line = Line(ours.seconds)
        line.limit = hardware.limit(model, "score", scored, len(fitted.classes_), ours.answer.nbytes, options)
        if options.peers:
            peer = jobs.fitted_peer(model, fitted, training)

            def mapped() -> np.ndarray:
                score = dask.delayed(lambda part: peer.predict_proba(np.asarray(part)))
                return np.concatenate(dask.compute(*map(score, np.ravel(X.to_delayed()))))

            gathered = peers.scorers(peer, "predict_proba", (), scored, options)
            theirs = race(line, {"scikit-learn on each partition": mapped, **gathered}, options)
            check_agreement(line, "predict_proba", ours.answer, theirs, data.values.dtype)
    return line


@contextmanager
def _written(data: Data) -> Iterator[Path]:
    frame = replace(data, container="polars").X.with_columns(label=data.y)
    with TemporaryDirectory() as folder:
        path = Path(folder, f"table.{data.container}")
        getattr(frame, f"write_{data.container}")(path)
        yield path


def _command(*arguments: object) -> None:
    with redirect_stderr(io.StringIO()) as messages, redirect_stdout(messages):
        status = run([str(argument) for argument in arguments])
    if status:
        raise RuntimeError(messages.getvalue())


def _race_scripts(line: Line, script: Callable[..., Any], data: Data, options: Options) -> Any:
    return race(
        line, {name: partial(script, read) for name, read in READERS[data.container].items()}, options
    )
