"""The hardware's limit for a job: max(bytes / read rate, useful flops / matrix-product rate)."""

from __future__ import annotations

from functools import cache

import numba
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.lines import Options
from benchmarks.stopwatch import best_of, pause
from benchmarks.workloads import Data

# Useful flops per row, from the numbers of columns and classes.
FLOPS = {
    ("lda", "fit"): lambda d, k: d * d,
    ("qda", "fit"): lambda d, k: d * d,
    ("nb", "fit"): lambda d, k: 3 * d,
    ("lda", "score"): lambda d, k: 2 * d * k,
    ("qda", "score"): lambda d, k: d * d * k,
    ("nb", "score"): lambda d, k: 3 * d * k,
    ("logistic", "score"): lambda d, k: 2 * d * k,
    ("minibatch", "score"): lambda d, k: 2 * d * k,
    ("logistic", "pass"): lambda d, k: 4 * d * k,
}


@numba.njit(parallel=True, fastmath=True)
def _parallel_sum(blocks: np.ndarray) -> float:
    total = 0.0
    for index in numba.prange(len(blocks)):
        block, subtotal = blocks[index], np.float32(0)
        for i in range(len(block)):
            subtotal += block[i]
        total += subtotal
    return total


@cache
def read_rate(options: Options) -> float:
    """Bytes a second, summing an array that is far larger than any cache."""
    blocks = np.ones((4 if options.tiny else 2048, 1 << 16), np.float32)
    previous = numba.get_num_threads()
    numba.set_num_threads(min(options.threads, numba.config.NUMBA_NUM_THREADS))
    _parallel_sum(blocks)
    pause(options)
    seconds = best_of(lambda: _parallel_sum(blocks), options, runs=10)
    numba.set_num_threads(previous)
    return blocks.nbytes / seconds


@cache
def product_rate(dtype: str, options: Options) -> float:
    """Flops a second of a large BLAS matrix product."""
    size = 64 if options.tiny else 1536
    a, b, out = np.ones((3, size, size), dtype)
    pause(options)
    with threadpool_limits(options.threads):
        return 2 * size**3 / best_of(lambda: np.matmul(a, b, out=out), options, runs=6)


def bounds(
    model: str, job: str, data: Data, classes: int, written: int, options: Options
) -> tuple[float, float]:
    """Seconds to move a dense job's bytes, and seconds to do its arithmetic."""
    rows, columns = data.values.shape
    moved = data.values.nbytes + (written if job == "score" else data.y.nbytes)
    flops = rows * FLOPS[model, job](columns, classes)
    return moved / read_rate(options), flops / product_rate(data.float_dtype, options)


def limit(model: str, job: str, data: Data, classes: int, written: int, options: Options) -> float | None:
    """The least possible seconds. None for sparse rows, whose limit is the memory's latency."""
    return None if data.sparse else max(bounds(model, job, data, classes, written, options))
