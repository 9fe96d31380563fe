"""The one place that decides whether work runs in parallel, and the one parallel loop."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import NoneType
from typing import TypeVar

import numba
from llvmlite import ir
from numba import types

from fastclf.machinery.compiling import compiled, primitive
from fastclf.machinery.forks import threads_are_inherited
from fastclf.machinery.llvm_ir import INT, Builder, Value, pointer_to

# Work is counted in flops, with a cell read from memory costing as much as this many.
CELL_WORK = 24
# About 40 microseconds: below it, waking a thread costs more than it saves.
THREAD_WORK = 2**22
# A few tenths of a second. Ctrl-C waits for a kernel to return, so no one call gets much more.
CALL_WORK = 2**33
# Starting one of Python's threads pays only with this many times the work that waking one of Numba's does.
_POOL_THREADS = 128
Item = TypeVar("Item")
Result = TypeVar("Result")

TASK_FUNCTION = ir.FunctionType(ir.VoidType(), [INT, INT, INT])
SPREAD_SIGNATURE = types.none(*[types.int64] * 5)

# The workqueue layer aborts the process when two threads enter it at once.
_in_parallel = threading.Lock()
_is_confined = ContextVar("is_confined", default=False)


def _renew_lock() -> None:
    global _in_parallel
    _in_parallel = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


@cache
def _cpu_quota() -> int | None:
    """The CPUs that a container's control group allows, which the affinity mask does not show."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split()
            return -(-int(quota) // int(period)) if int(quota) > 0 else None
    return None


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` stands for. OMP_NUM_THREADS caps it unless it is a positive number."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cpus = min(cpus, _cpu_quota() or cpus, numba.config.NUMBA_NUM_THREADS)
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, cpus)
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if setting.isdecimal():
        cpus = min(cpus, int(setting))
    return max(1, cpus + 1 + (n_jobs or -1))


@primitive(int)
def _take_next(builder: Builder, counter: int) -> Value:
    return builder.atomic_rmw("add", builder.inttoptr(counter, pointer_to(INT)), INT(1), "monotonic")


@primitive(NoneType)
def _run_task(builder: Builder, function: int, *arguments: int) -> None:
    builder.call(builder.inttoptr(function, pointer_to(TASK_FUNCTION)), arguments)


def _spread(function: int, frame: int, counter: int, n_workers: int, n_tasks: int) -> None:
    """Run every task. Each writes only its own results, so who takes which changes no bit."""
    for worker in numba.prange(n_workers):
        task = _take_next(counter)
        while task < n_tasks:
            _run_task(function, frame, task, worker)
            task = _take_next(counter)


@cache
def spread_address() -> int:
    """Start the threads and give the parallel loop, which all kernels share and so compile once."""
    # Asked before the layer starts, so that a child's own threads are not taken for its parent's.
    threads_are_inherited()
    start_method = multiprocessing.get_start_method(allow_none=True)
    numba.get_num_threads()
    # Numba has now fixed the start method, and the host's own set_start_method would raise.
    if start_method is None:
        multiprocessing.set_start_method(None, force=True)
    return compiled(_spread, SPREAD_SIGNATURE.args, parallel=True, no_cpython_wrapper=True).address


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep this thread's kernels on it, whatever `n_jobs` says: for callers with a thread on every CPU."""
    token = _is_confined.set(True)
    try:
        yield
    finally:
        _is_confined.reset(token)


def run_on_threads(launch: Callable[[int, int], None], n_tasks: int, work: float, n_jobs: int | None) -> None:
    """Call `launch(spread, n_workers)` with as many threads as may run these tasks now.

    For one, `spread` is 0, and the threading layer is not entered.
    """
    wanted, lock = min(n_tasks, int(work // THREAD_WORK), thread_count(n_jobs)), _in_parallel
    if wanted < 2 or threads_are_inherited() or _is_confined.get() or not lock.acquire(blocking=False):
        launch(0, 1)
        return
    try:
        spread, allowed = spread_address(), numba.get_num_threads()
        if wanted >= allowed:
            launch(spread, allowed)
            return
        try:
            numba.set_num_threads(wanted)
            launch(spread, wanted)
        finally:
            numba.set_num_threads(allowed)
    finally:
        lock.release()


def map_on_threads(
    function: Callable[[Item], Result], items: Sequence[Item], work: float, n_jobs: int | None
) -> list[Result]:
    """For functions that spend about `work` flops in all outside the GIL, as other libraries' do."""
    wanted = min(len(items), int(work // (_POOL_THREADS * THREAD_WORK)))
    if wanted < 2 or _is_confined.get() or (wanted := min(wanted, thread_count(n_jobs))) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(wanted, "fastclf") as pool:
        return list(pool.map(function, items))
