"""Time and memory of one call."""

from __future__ import annotations

import _thread
import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.lines import Line, Options

Call = Callable[[], Any]

PAUSE_SECONDS = 0.06
REPEAT_SECONDS = 0.1
RUN_ONCE_SECONDS = 1.0
BATCH_SECONDS = 1e-3


class Result(NamedTuple):
    seconds: float
    answer: Any


def run_once(call: Call) -> Result:
    start = time.perf_counter()
    answer = call()
    return Result(time.perf_counter() - start, answer)


def pause(options: Options) -> None:
    """Let the threads of the previous library stop spinning."""
    if not options.tiny:
        time.sleep(PAUSE_SECONDS)


def best_of(call: Call, options: Options, runs: int = 1) -> float:
    """The best of at least `runs` runs, and of more while they are cheap."""
    best = run_once(call).seconds
    # Reading the clock would be a visible part of a call that takes microseconds.
    batch = max(1, int(BATCH_SECONDS / max(best, 1e-6)))
    spent, done = best, 1
    while not options.tiny and (done < runs or spent < REPEAT_SECONDS):
        start = time.perf_counter()
        for _ in range(batch):
            call()
        seconds = time.perf_counter() - start
        best, spent, done = min(best, seconds / batch), spent + seconds, done + 1
    return best


def measure_ours(call: Call, options: Options) -> Result:
    """Time a fastclf call warm: the first run may compile, so it is never the only one."""
    pause(options)
    first = run_once(call)
    runs = 1 if first.seconds > RUN_ONCE_SECONDS else 3
    seconds = best_of(call, options, runs)
    if runs == 1 and seconds < RUN_ONCE_SECONDS / 2:
        seconds = min(seconds, best_of(call, options, 2))
    return Result(seconds, first.answer)


def repeat_if_cheap(call: Call, first: Result, options: Options) -> Result:
    if first.seconds > RUN_ONCE_SECONDS:
        return first
    return Result(min(first.seconds, best_of(call, options)), first.answer)


def race(line: Line, peers: Mapping[str, Call], options: Options) -> Any:
    """Write the fastest peer into the line and return its answer, or None if no peer ran."""
    answer = None
    for name, call in peers.items() if options.peers else ():
        pause(options)
        result = run_once(call)
        # Warming up does not make a call of this length three times faster.
        if line.other_seconds is None or result.seconds < max(3 * line.other_seconds, REPEAT_SECONDS):
            result = repeat_if_cheap(call, result, options)
        if line.other_seconds is None or result.seconds < line.other_seconds:
            line.peer, line.other_seconds, answer = name, result.seconds, result.answer
    return answer


def run_within(call: Call, seconds: float) -> Result | None:
    """Run once, giving up (None) at the first return to Python after `seconds`."""
    expired = threading.Event()

    def interrupt() -> None:
        expired.set()
        _thread.interrupt_main()

    timer = threading.Timer(seconds, interrupt)
    # A shell's background jobs ignore SIGINT, and `interrupt_main` then does nothing.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        try:
            timer.start()
            return run_once(call)
        finally:
            timer.cancel()
            timer.join()
    except KeyboardInterrupt:
        if not expired.is_set():
            raise
        return None
    finally:
        signal.signal(signal.SIGINT, previous)


def run_forked(call: Call, seconds: float) -> Result | None:
    """`run_within` for a call that stays in compiled code: it runs in a child process, which can be killed.

    The call must not use OpenMP, whose threads do not survive a fork. Only Linux forks safely.
    """
    if sys.platform != "linux":
        return run_within(call, seconds)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run() -> None:
        sender.send("started")
        sender.send(run_once(call))

    child = context.Process(target=run, daemon=True)
    with receiver:
        # At each fork Numba prints a warning about the child's TBB threads, which these calls do not use.
        with sender, _without_output():
            child.start()
        try:
            receiver.recv()
            return receiver.recv() if receiver.poll(seconds) else None
        except EOFError:
            raise RuntimeError("a peer failed in its child process; any traceback is above") from None
        finally:
            child.kill()
            child.join()


@contextmanager
def _without_output() -> Iterator[None]:
    """Discard what compiled code writes to standard output."""
    sys.stdout.flush()
    saved = os.dup(1)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


def extra_memory(call: Call) -> int:
    """Bytes by which the resident set, sampled every millisecond, rises during the call."""
    process, finished = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def sample() -> None:
        while not finished.wait(1e-3):
            samples.append(process.memory_info().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        call()
    finally:
        finished.set()
        sampler.join()
    return int(max(samples) - samples[0])
