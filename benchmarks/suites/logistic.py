"""Exact logistic fits.

Public tables with their raw columns, gene-like rows with far more columns than rows (`genes`), and embeddings
in many classes that are nearly separable (`probe`), where a peer must reach a gap of 1e-4; then L1,
elastic-net and very wide sparse fits on generated rows, where it must reach 1e-6. The larger `probe` is raced
against newton-cg alone. The tables are read from the folder `FASTCLF_DATA`.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars
from sklearn.datasets import load_svmlight_file

from benchmarks import jobs
from benchmarks.lines import Case, Line, Options
from benchmarks.logistic_jobs import L1_RATIOS, LOOSE_GAP, Problem, exact_fit
from benchmarks.recipes import genes, probe
from benchmarks.stopwatch import extra_memory
from benchmarks.workloads import Data, Workload, generate

# At C=1 on the training rows, from scikit-learn's Newton solvers at tol=1e-11.
OPTIMA = {
    "adult_hw2_106.csv.gz": 10321.977987,
    "esl_spam.csv.gz": 635.207815,
    "shuttle.csv.gz": 4608.165497,
    "letter.csv.gz": 13208.056839,
    "covtype_15120.csv.gz": 7836.381790,
    "esl_zip.csv.gz": 475.227383,
    "a9a_train.libsvm.gz": 10528.572431,
    "sms_train.libsvm.gz": 173.476651,
}
# Each with a C at which L1 sets some of the coefficients to zero.
PENALISED = {
    "dense": (Workload(100_000, 100, 2, "float64"), 0.002),
    "sparse": (Workload(100_000, 20_000, 2, "float64", entries_per_row=30), 0.1),
}
VERY_WIDE = Workload(1_000_000, 1_000_000, 2, "float64", entries_per_row=30)


class Fit(NamedTuple):
    penalty: str
    C: float
    floor: float
    only: str | None = None

    def __str__(self) -> str:
        return f"{self.penalty} C={self.C:g}"


RECIPES = {
    (genes, (300, 20_000)): [
        Fit("lasso", 0.1, floor=2),
        Fit("lasso", 10, floor=2),
        Fit("elastic net", 1, floor=2),
        Fit("ridge", 1, floor=5),
    ],
    (probe, (4000, 384, 100)): [Fit("ridge", C, floor=2) for C in (0.01, 1, 100, 10_000)],
    # The slower peers would take minutes to lose.
    (probe, (50_000, 512, 100)): [Fit("ridge", 100, floor=8, only="newton-cg")],
}
TINY_SIZES = {genes: (30, 40), probe: (100, 6, 4)}
SMS_LASSO = Fit("lasso", 10, floor=2)


def cases(options: Options) -> Iterator[Case]:
    if folder := os.environ.get("FASTCLF_DATA"):
        for name in ["esl_spam.csv.gz", "a9a_train.libsvm.gz"] if options.tiny else OPTIMA:
            yield f"{name.split('.')[0]} logistic fit", partial(_table, Path(folder, name), options)
        if not options.tiny:
            sms = partial(_read, Path(folder, "sms_train.libsvm.gz"))
            yield f"sms_train {SMS_LASSO}", partial(_against_floor, sms, SMS_LASSO, options)
    else:
        print("Skipping the public tables: FASTCLF_DATA is not set.", file=sys.stderr)
    for (recipe, size), fits in RECIPES.items():
        data = partial(_drawn, recipe, TINY_SIZES[recipe] if options.tiny else size)
        for fit in fits:
            yield f"{recipe.__name__}{size} {fit}", partial(_against_floor, data, fit, options)
    for name, (workload, full_size_C) in PENALISED.items():
        C = 0.1 if options.tiny else full_size_C
        for penalty, l1_ratio in {"L1": 1.0, "elastic net": 0.5}.items():
            sized = workload.sized(options.tiny)
            yield f"{name} {penalty} C={C} {sized}", partial(_penalised, sized, C, l1_ratio, options)
    very_wide = VERY_WIDE.sized(options.tiny)
    yield f"very wide L2 {very_wide}", partial(_very_wide, very_wide, options)


def _read(path: Path) -> Data:
    if ".libsvm" in path.suffixes:
        X, y = load_svmlight_file(path)
        # liblinear refuses the 64-bit indexes that the reader gives.
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        return Data(X, y)
    table = polars.read_csv(path, infer_schema_length=None).filter(split="train").drop("split")
    return Data(table[:, :-1].cast(polars.Float64).to_numpy(order="c"), np.array(table[:, -1].to_list()))


def _table(path: Path, options: Options) -> Line:
    problem = Problem(_read(path), options, known_optimum=OPTIMA[path.name])
    return exact_fit(problem, LOOSE_GAP, patience=10).require_speedup(2)


def _drawn(recipe: Callable[..., tuple[np.ndarray, np.ndarray]], size: tuple[int, ...]) -> Data:
    return Data(*recipe(*size))


def _against_floor(data: Callable[[], Data], fit: Fit, options: Options) -> Line:
    problem = Problem(data(), options, fit.C, L1_RATIOS[fit.penalty])
    # A stopped peer must have had the time to clear the floor.
    line = exact_fit(problem, LOOSE_GAP, patience=10, lead=1.1 * fit.floor, only=fit.only)
    return line.require_speedup(fit.floor)


def _penalised(workload: Workload, C: float, l1_ratio: float, options: Options) -> Line:
    return exact_fit(Problem(generate(workload), options, C, l1_ratio), patience=10).require_speedup(2)


def _very_wide(workload: Workload, options: Options) -> Line:
    data = generate(workload)
    line = exact_fit(Problem(data, options), patience=30).require_speedup(2)
    # Room for one copy of the entries, and for a quasi-Newton history of float64 coefficient vectors.
    allowed = 12 * data.values.nnz + 50 * 8 * workload.columns
    return line.require_memory_under(extra_memory(partial(jobs.fit, "logistic", data, options)), allowed)
