"""Fits on a Dask cluster.

One single-threaded worker process for each CPU, on the loopback address, with the rows already persisted.
dask-ml runs on the same cluster, with the fastest of its solvers and step limits that reaches a gap of 1e-6.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from benchmarks import peers
from benchmarks.jobs import fit
from benchmarks.lines import Case, Line, Options
from benchmarks.logistic_jobs import EXACT_GAP, Problem
from benchmarks.stopwatch import best_of, measure_ours, pause, run_once
from benchmarks.workloads import Data, Workload, generate

PARTITIONS_PER_WORKER = 4
WORKLOAD = Workload(1_000_000, 32, 2)
# The steps that each solver is allowed, in turn, with the likeliest winner first. dask-ml's Newton method has
# no penalty, which on this many rows moves the objective by far less than the gap.
STEPS = {"newton": (2, 3, 4, 5), "lbfgs": (5, 10, 15, 20), "admm": (1, 4)}


def cases(options: Options) -> Iterator[Case]:
    workload = WORKLOAD.sized(options.tiny)
    yield f"logistic fit on Dask {workload}", partial(_logistic, workload, options)


def _logistic(workload: Workload, options: Options) -> Line:
    problem = Problem(generate(workload), options)
    n_workers = 1 if options.tiny else options.threads
    settings = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": None,
        "processes": not options.tiny,
    }
    with (
        LocalCluster(n_workers=n_workers, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        n_partitions = PARTITIONS_PER_WORKER * n_workers
        X, y = (_persisted(client, each, n_partitions) for each in (problem.data.X, problem.data.y))
        ours = measure_ours(partial(fit, "logistic", Data(X, y), options), options)
        line = Line(ours.seconds, notes=[f"{n_partitions} partitions on {n_workers} workers"])
        peer_gap = _race(line, problem, X, y) if options.peers and peers.installed("dask_ml") else None
    gap = problem.gap(problem.objective(ours.answer))
    line.agrees, line.evidence = gap <= EXACT_GAP, f"gap {gap:.0e}"
    if peer_gap is not None:
        line.evidence += f", peer's {peer_gap:.0e}"
        line.targets["a gap no larger than the peer's"] = gap <= peer_gap
    return line.require_speedup(5)


def _persisted(client: Client, values: np.ndarray, n_partitions: int) -> da.Array:
    parts, workers = np.array_split(values, n_partitions), list(client.nthreads())
    blocks = [
        da.from_delayed(client.scatter(part, [workers[index % len(workers)]]), part.shape, part.dtype)
        for index, part in enumerate(parts)
    ]
    wait(array := da.concatenate(blocks).persist())
    return array


def _race(line: Line, problem: Problem, X: Any, y: Any) -> float:
    """Write dask-ml's best time into the line, and return the gap that it reached in that time."""
    from dask_ml.linear_model import LogisticRegression

    best = None
    for solver, ladder in STEPS.items():
        for steps in ladder[:1] if problem.options.tiny else ladder:
            call = partial(LogisticRegression(solver=solver, C=problem.C, max_iter=steps, tol=0).fit, X, y)
            pause(problem.options)
            result = run_once(call)
            gap = problem.gap(problem.objective(result.answer))
            rank = max(gap, EXACT_GAP), result.seconds
            if best is None or rank < best[0]:
                best = rank, gap, solver, call
            # More steps would only take longer than a fit that has reached the gap.
            if best[0] <= (EXACT_GAP, result.seconds):
                break
    (_, seconds), gap, solver, call = best
    line.peer, line.lower_bound = f"dask-ml {solver}", gap > EXACT_GAP
    line.other_seconds = min(seconds, best_of(call, problem.options))
    return gap
