"""One pass of the moments kernel over a batch: how the work is cut up, and how the parts are added."""

from typing import Literal, NamedTuple

import numpy as np

from fastclf.kernels import moments, target
from fastclf.kernels.launch import NO_SCRATCH, scratch
from fastclf.kernels.threads import CALL_WORK, CELL_WORK, part_count
from fastclf.rows.base import Array, Real
from fastclf.rows.labelled import Batch

Covariance = Literal["full", "pooled", "diagonal"]

# A task's tiles, one for each of its classes, should stay in cache.
_TILES_BYTES = 2**22


class Totals(NamedTuple):
    counts: Array
    means: Array
    scatter: Array
    observed: Array | None


def accumulate(
    batch: Batch,
    covariance: Covariance,
    real: Real,
    shifts: Array,
    n_jobs: int | None,
    allow_nan: bool = False,
) -> tuple[Totals, Array]:
    """The moments, from deviations about `shifts` (K, d), and the scatter (K, d) that their error added."""
    (n_classes, d), itemsize, n_rows = shifts.shape, np.dtype(real).itemsize, batch.rows.n_rows
    width = target.padded(d, itemsize)
    n_matrices = {"full": n_classes, "pooled": 1, "diagonal": 0}[covariance]
    n_sums = 1 if n_matrices else 2 + allow_nan
    row_work = 200 + CELL_WORK * d + (d * d * itemsize // 4 if n_matrices else 0)
    state_bytes = 8 * width * (n_matrices * d + n_classes * n_sums)
    n_parts = part_count(n_rows * row_work, state_bytes, n_rows * d * itemsize)

    tile_stride = target.staggered(d, itemsize)
    depth = 256 if d >= 128 else 128
    n_groups = 1
    if n_matrices > 1 and d >= 64:
        # Each group reads the rows again, which only a large product makes up for.
        to_stay_in_cache = n_classes * depth * tile_stride * itemsize // _TILES_BYTES
        n_groups = min(n_classes, max(to_stay_in_cache, 8 // n_parts, 1))
    group_size = -(-n_classes // n_groups)
    n_tiles = group_size if n_matrices > 1 else n_matrices
    if n_tiles > 1:
        depth = min(depth, max(32, _TILES_BYTES // (n_tiles * tile_stride * itemsize)), n_rows)
    read_rows = 128 if d <= 128 else 64 if d <= 8192 else 16
    areas = scratch(
        real,
        (read_rows, d),
        (read_rows, tile_stride),
        (n_tiles * depth, tile_stride),
        (group_size * n_sums, width),
        (2, target.padded(group_size, itemsize)),
        (1, width),
        (1, target.padded(read_rows, itemsize)),
    )

    padded_shifts = np.zeros((n_classes, width), real)
    padded_shifts[:, :d] = shifts
    # Weights are brought near 1, so that float32 neither overflows nor underflows on their account.
    unit = float(batch.weights.max(initial=0)) or 1.0
    counts, sums = np.zeros((n_parts, n_classes)), np.zeros((n_parts, n_classes, n_sums, width))
    products = np.zeros((n_parts, n_matrices, d, width))
    if n_matrices:
        add_cells = moments.keep_deviation
    else:
        add_cells = moments.add_observed_square if allow_nan else moments.add_square
    kernel = moments.moments_kernel(add_cells, n_matrices > 0)
    for start, stop, source, _ in batch.rows.blocks(real, 2 * CALL_WORK // row_work + 1):
        rows = source, d, batch.codes[start:stop], batch.weights[start:stop], unit, padded_shifts
        work, written = (stop - start) * row_work, (counts, sums, products)
        kernel.run(n_parts * n_groups, work, n_jobs, areas, *rows, n_groups, depth, *written)

    counts, sums = counts.sum(axis=0), sums.sum(axis=0)[:, :, :d]
    cell_counts = sums[:, 2] if allow_nan else counts[:, None]
    offsets = sums[:, 0] / np.where(cell_counts > 0, cell_counts, 1)
    drift = offsets * np.sqrt(cell_counts)
    if covariance == "diagonal":
        scatter = (sums[:, 1] - drift * drift) * unit
    else:
        scatter = np.empty((n_matrices, d, d))
        own_drift = drift if covariance == "full" else np.zeros((1, d))
        moments.fold_products.run(
            n_matrices, CELL_WORK * 4 * products.size, n_jobs, NO_SCRATCH, products, own_drift, unit, scatter
        )
        if covariance == "pooled":
            scatter = scatter[0]
            scatter -= (unit * drift.T) @ drift
    observed = cell_counts * unit if allow_nan else None
    return Totals(counts * unit, padded_shifts[:, :d] + offsets, scatter, observed), drift * drift * unit
