"""One pass of the moments kernel over a batch: how the work is cut up, and how the parts are added."""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.gaussian.scatter import Covariance
from fastclf.kernels.folding import folded
from fastclf.kernels.moments import Measuring, moment_areas, moments_kernel
from fastclf.machinery import target
from fastclf.machinery.parts import part_count, total_of, zeroed_parts
from fastclf.machinery.records import scratch
from fastclf.machinery.threads import CALL_WORK, CELL_WORK
from fastclf.rows.labelled import Batch

# A task's queues, one for each of its classes, should stay in cache.
_WAITING_BYTES = 2**22
_TILE_BYTES = 2**17
_ROWS_PER_CLASS = 32
# Each group of classes passes over all the rows, which only a product of this many columns makes up for.
_WORTH_REREADING = 128
# Groups then make up this many tasks.
_LEAST_TASKS = 8
# The rows in a queue. A wide matrix does not stay in cache, so each product with it should take more.
_LEAST_DEPTH, _DEPTH, _WIDE_DEPTH = 32, 128, 256
# The flops of sorting one row by its class.
_SORTING_WORK = 200


class Totals(NamedTuple):
    counts: Array
    means: Array
    scatter: Array
    observed: Array | None


def _tile_rows(row_bytes: int, n_classes: int, n_rows: int) -> int:
    """Several rows of each class if the second-level cache allows, and at least what the first holds."""
    wanted = max(
        min(_ROWS_PER_CLASS * n_classes, _TILE_BYTES // row_bytes), _TILE_BYTES // 8 // max(row_bytes, 64)
    )
    return target.round_up(max(1, min(wanted, n_rows)), 16)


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
    row_work = _SORTING_WORK + CELL_WORK * d + (d * d * itemsize // 4 if n_matrices else 0)
    state_bytes = 8 * width * (n_matrices * d + n_classes * n_sums)
    n_parts = part_count(n_rows * row_work, state_bytes, n_rows * d * itemsize)

    stride = target.staggered(d, itemsize)
    depth = _WIDE_DEPTH if d >= _DEPTH else _DEPTH
    n_groups = 1
    if n_matrices > 1 and d >= _WORTH_REREADING:
        to_stay_in_cache = n_classes * depth * stride * itemsize // _WAITING_BYTES
        n_groups = min(n_classes, max(to_stay_in_cache, _LEAST_TASKS // n_parts, 1))
    group_size = -(-n_classes // n_groups)
    n_queues = group_size if n_matrices > 1 else n_matrices
    if n_queues > 1:
        depth = min(depth, max(_LEAST_DEPTH, _WAITING_BYTES // (n_queues * stride * itemsize)), n_rows)
    tile_rows = _tile_rows(d * itemsize, n_classes, n_rows)
    areas = scratch(real, moment_areas(tile_rows, d, group_size, n_queues, depth, itemsize))

    padded_shifts = np.zeros((n_classes, width), real)
    padded_shifts[:, :d] = shifts
    # Weights are brought near 1, so that float32 neither overflows nor underflows on their account.
    unit = float(batch.weights.max(initial=0)) or 1.0
    counts, sums = zeroed_parts(n_parts, 1, n_classes), zeroed_parts(n_parts, n_classes * n_sums, width)
    products = zeroed_parts(n_parts, n_matrices * d, width)
    kernel = moments_kernel(n_matrices > 0, allow_nan)
    # Twice the usual, since wide rows come few to a launch, and each launch ends with half-empty queues.
    for start, stop, source, _ in batch.rows.blocks(real, 2 * CALL_WORK // row_work + 1):
        given = Measuring(
            source=source,
            n_columns=d,
            codes=batch.codes[start:stop],
            weights=batch.weights[start:stop],
            weight_unit=unit,
            shifts=padded_shifts,
            n_parts=n_parts,
            n_groups=n_groups,
            n_matrices=n_matrices,
            depth=depth,
            counts=counts,
            sums=sums,
            products=products,
        )
        kernel.run(areas, given, n_tasks=n_parts * n_groups, work=(stop - start) * row_work, n_jobs=n_jobs)

    counts = total_of(counts, 1)[0]
    sums = total_of(sums, n_classes * n_sums).reshape(n_classes, n_sums, width)[:, :, :d]
    cell_counts = sums[:, 2] if allow_nan else counts[:, None]
    offsets = sums[:, 0] / np.where(cell_counts > 0, cell_counts, 1)
    drift = offsets * np.sqrt(cell_counts)
    if covariance == "diagonal":
        scatter = (sums[:, 1] - drift * drift) * unit
    else:
        scatter = folded(products, drift if covariance == "full" else np.zeros((1, d)), unit, n_jobs)
        if covariance == "pooled":
            scatter = scatter[0]
            scatter -= (unit * drift.T) @ drift
    observed = cell_counts * unit if allow_nan else None
    return Totals(counts * unit, padded_shifts[:, :d] + offsets, scatter, observed), drift * drift * unit
