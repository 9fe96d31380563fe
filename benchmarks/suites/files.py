"""Files, through the command.

Whole processes with a warm cache, on 4,000,000 x 32 float32 rows in Parquet (0.5 GB), on ten times as many
(5 GB), and on CSV files of those sizes. Memory is the peak resident set, sampled every 5 ms.
"""

import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psutil
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import fastclf
from benchmarks.agreement import check_agreement
from benchmarks.lines import Case, Line, Options
from benchmarks.stopwatch import run_once
from benchmarks.workloads import Workload, generate

WORKLOAD = Workload(4_000_000, 32, 2)
TIMES = 10
# A number takes about three times the bytes as text.
CSV_SHARE = 0.36
# What the allocator and the threads' timing add to one run's peak and not to another's.
MEMORY_NOISE = 1.25

PANDAS_SCRIPT = """
import pickle, sys, pandas as pd
model = pickle.load(open("peer.pickle", "rb"))
proba = model.predict_proba(pd.read_parquet(sys.argv[1], columns=list(model.feature_names_in_)))
columns = {"prediction": model.classes_[proba.argmax(axis=1)], "proba_0": proba[:, 0], "proba_1": proba[:, 1]}
pd.DataFrame(columns).to_parquet("theirs.parquet")
"""
# The maxima make Polars decode every feature, and cost little beside that.
POLARS_SCRIPT = """
import sys, polars as pl
pl.scan_parquet(sys.argv[1]).drop("label").max().collect(engine="streaming")
pl.scan_parquet("ours.parquet").sink_parquet("theirs.parquet")
"""
MEMORY_JOBS = {
    "score": ("parquet", "score model.npz {} -o ours.parquet"),
    "evaluate": ("parquet", "evaluate model.npz {} --label label"),
    "qda fit": ("parquet", "fit {} --label label --model qda -o fitted.npz"),
    "mini-batch epoch": ("parquet", "fit {} --label label --model minibatch --set max_iter=1 -o fitted.npz"),
    "score CSV": ("csv", "score model.npz {} -o ours.parquet"),
}


@dataclass
class Scratch:
    """A folder of models and tables. Each table is written when a case first needs it."""

    folder: Path
    options: Options

    @cached_property
    def rows(self) -> pl.DataFrame:
        data = generate(WORKLOAD.sized(self.options.tiny))
        rows = pl.DataFrame(data.values).with_columns(label=data.y)
        X, y = rows.head(30_000).drop("label").to_pandas(), data.y[:30_000]
        fastclf.LinearDiscriminantAnalysis().fit(X, y).save(self.folder / "model.npz")
        (self.folder / "peer.pickle").write_bytes(pickle.dumps(LinearDiscriminantAnalysis().fit(X, y)))
        return rows

    def table(self, times: int, extension: str = "parquet") -> Path:
        path = self.folder / f"rows-{times}.{extension}"
        if not path.exists():
            if extension == "parquet":
                pl.concat([self.rows.lazy()] * times).sink_parquet(path)
            else:
                rows = self.rows.head(int(CSV_SHARE * len(self.rows))).lazy()
                pl.concat([rows] * times).sink_csv(path)
        return path

    def run(self, *arguments: object) -> int:
        """Run Python to its end, and return its peak memory."""
        line, peak = [sys.executable, *map(str, arguments)], 0
        with psutil.Popen(line, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
            while child.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, child.memory_info().rss)
                time.sleep(0.005)
            if child.returncode:
                raise RuntimeError(child.stderr.read().decode())
        return peak

    def command(self, line: str, table: Path) -> int:
        return self.run("-m", "fastclf", *line.format(table.name).split())

    def best_time(self, runs: int, call: partial[int]) -> float:
        return min(run_once(call).seconds for _ in range(1 if self.options.tiny else runs))


def cases(options: Options) -> Iterator[Case]:
    with TemporaryDirectory() as folder:
        scratch = Scratch(Path(folder), options)
        yield "score 0.5 GB", partial(_against_pandas, scratch)
        yield "score 5 GB", partial(_against_polars, scratch)
        # One job is enough to show that the suite works.
        for name in list(MEMORY_JOBS)[: 1 if options.tiny else None]:
            yield f"memory of {name}, 5 GB", partial(_memory, scratch, *MEMORY_JOBS[name])


def _scoring(scratch: Scratch, table: Path, runs: int) -> Line:
    return Line(scratch.best_time(runs, partial(scratch.command, MEMORY_JOBS["score"][1], table)))


def _against_pandas(scratch: Scratch) -> Line:
    table = scratch.table(1)
    line = _scoring(scratch, table, runs=4)
    if scratch.options.peers:
        line.peer = "pandas and scikit-learn"
        line.other_seconds = scratch.best_time(3, partial(scratch.run, "-c", PANDAS_SCRIPT, table))
        outputs = (pl.read_parquet(scratch.folder / f"{whose}.parquet") for whose in ("ours", "theirs"))
        ours, theirs = (output[:, 1:].to_numpy() for output in outputs)
        # Both sides score with the same weights, so even float32 is held to the tighter tolerance.
        check_agreement(line, "predict_proba", ours, theirs, np.dtype(np.float64))
    return line.require_speedup(2)


def _against_polars(scratch: Scratch) -> Line:
    table = scratch.table(TIMES)
    line = _scoring(scratch, table, runs=2)
    line.baseline = "Polars reading and writing"
    line.other_seconds = scratch.best_time(2, partial(scratch.run, "-c", POLARS_SCRIPT, table))
    return line.require_time_within(1.3)


def _memory(scratch: Scratch, extension: str, arguments: str) -> Line:
    small, large = (
        partial(scratch.command, arguments, scratch.table(times, extension)) for times in (1, TIMES)
    )
    if not scratch.options.tiny:
        # Compiling takes memory of its own.
        small()
    tenth, (seconds, peak) = small(), run_once(large)
    return Line(
        seconds,
        targets={"under 1 GB": peak < 1e9, "no growth from a tenth": peak < MEMORY_NOISE * tenth},
        notes=[f"{peak / 1e6:.0f} MB, and {tenth / 1e6:.0f} MB on a tenth"],
    )
