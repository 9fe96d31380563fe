"""The CPU that Numba compiles for, and the tile sizes that follow from it."""

from llvmlite import binding
from numba import config

from fastclf.machinery.numba_private import get_host_cpu_features

CPU_NAME: str = config.CPU_NAME or binding.get_host_cpu_name()
CPU_FEATURES: str = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

_features = CPU_FEATURES.split(",")
_is_arm = binding.get_process_triple().startswith(("aarch64", "arm64"))

CACHE_LINE = 64
VECTOR_BYTES = 64 if "+avx512f" in _features else 32 if "+avx" in _features else 16
N_REGISTERS = 32 if "+avx512f" in _features or _is_arm else 16

# Registers across a product tile -> its greatest height. Each shape has enough accumulators to hide
# the latency of a multiply-add, and leaves room for its operands, so that none spills.
TILE_HEIGHTS = {1: 8, 2: 8, 4: 4} if N_REGISTERS == 32 else {1: 8, 2: 6, 4: 2}

# The dot products that are summed side by side: a whole number of registers' worth of either dtype.
DOT_ROWS = max(8, VECTOR_BYTES // 4)
# A register is made of pieces, and shuffles within a piece are the quick ones.
PIECE_BYTES = 16

# Kernels that hold rows in the vector lanes take them in whole panels of this many registers.
PANEL = 4


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def padded(count: int, itemsize: int) -> int:
    """The cells in a row that holds `count` of them and ends on a whole product tile."""
    return round_up(count, 2 * VECTOR_BYTES // itemsize)


def staggered(count: int, itemsize: int) -> int:
    """As `padded`, and an odd number of cache lines, so that a column spreads over all cache sets."""
    lines = round_up(padded(count, itemsize) * itemsize, CACHE_LINE) // CACHE_LINE
    return (lines | 1 if lines > 2 else lines) * CACHE_LINE // itemsize


def long_tile_rows(n_columns: int, itemsize: int) -> int:
    """For columns that lie apart, each of which memory delivers well only several cache lines at a time."""
    return tile_rows(min(n_columns, 64), itemsize, 32_768) * (2 if n_columns <= 256 else 1)


def tile_rows(n_columns: int, itemsize: int, budget: int = 8192) -> int:
    """The rows in a tile: as many whole panels as fit in `budget` bytes, from one to eight."""
    panel = PANEL * VECTOR_BYTES // itemsize
    return panel * min(8, max(1, budget // (panel * itemsize * n_columns)))
