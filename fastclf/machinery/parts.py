"""Sums that are cut into parts, so that each task adds into a copy of its own."""

import math

import numpy as np

from fastclf.arrays import Array
from fastclf.machinery.compiling import inline
from fastclf.machinery.target import CACHE_LINE
from fastclf.machinery.threads import THREAD_WORK
from fastclf.machinery.views import View, rows_of

# Threads that write within a few cache lines of each other take those lines from each other.
_GAP_BYTES = 8 * CACHE_LINE


def part_count(work: float, state_bytes: int, input_bytes: int) -> int:
    """Into how many parts to cut a sum, each with its own copy of the state.

    It depends on the data's shape and never on the threads, so neither does the sum's rounding.
    """
    affordable = max(2, (input_bytes // 128 + 2**16) // state_bytes)
    wanted = int(max(1, min(work // THREAD_WORK, affordable, 64)))
    # A power of two divides evenly among the usual numbers of threads.
    return 1 << (wanted.bit_length() - 1)


def zeroed_parts(n_parts: int, rows: int, width: int) -> Array:
    """float64 (n_parts, rows or more, width). Rows past those asked for keep the parts apart."""
    if n_parts == 1 or not rows:
        return np.zeros((n_parts, rows, width))
    rows += -(-_GAP_BYTES // (8 * width))
    return aligned_zeros(n_parts, rows, width)


def aligned_zeros(*shape: int) -> Array:
    """float64, from the start of a cache line, so that a register's worth lies in one."""
    cells = np.zeros(math.prod(shape) + CACHE_LINE // 8)
    start = -cells.ctypes.data % CACHE_LINE // 8
    return cells[start : start + math.prod(shape)].reshape(shape)


def total_of(parts: Array, rows: int) -> Array:
    return np.asarray(parts[0] if len(parts) == 1 else parts[:, :rows].sum(axis=0))


@inline
def part_of(parts: View, part: int, n_parts: int) -> View:
    rows = parts.rows // n_parts
    return rows_of(parts, part * rows, (part + 1) * rows)
