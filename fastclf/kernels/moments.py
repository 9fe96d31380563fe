"""Weighted sums of deviations from a shift for each class, and of their squares or products.

Sums are taken in the dtype of the arithmetic over one tile's worth of rows at most, and are then
added into float64.
"""

import math
from collections.abc import Callable
from functools import cache

from fastclf.kernels.jit import inline, routine
from fastclf.kernels.launch import Kernel
from fastclf.kernels.products import add_gram, fill
from fastclf.kernels.reading import BY_COLUMNS, as_rows, fetch, upcoming
from fastclf.kernels.simd import add_to, broadcast, lanes, load, load_up_to, select, store
from fastclf.kernels.views import View, as_integers, at, prefetch


@inline
def keep_deviation(deviation: View, root: float, recent: View, tile: View, j: int) -> None:
    """Leave the weighted deviation in its tile, for the product."""
    scaled = deviation * root
    add_to(recent, 0, j, scaled * root)
    store(tile, 0, j, scaled)


@inline
def add_square(deviation: View, root: float, recent: View, tile: View, j: int) -> None:
    scaled = deviation * root
    add_to(recent, 0, j, scaled * root)
    add_to(recent, 1, j, scaled * scaled)


@inline
def add_observed_square(deviation: View, root: float, recent: View, tile: View, j: int) -> None:
    """As `add_square`, passing over NaN, and counting the weight that each column did see."""
    is_observed = deviation == deviation
    add_square(select(is_observed, deviation, 0.0), root, recent, tile, j)
    add_to(recent, 2, j, select(is_observed, broadcast(recent, root * root, 1), 0.0))


@routine
def flush_sums(sums: View, recent: View, n_sums: int) -> None:
    for row in range(n_sums):
        for j in range(0, recent.stride, lanes(recent)):
            add_to(sums, row, j, load(recent, row, j, 1))
    fill(recent, n_sums, recent.stride, 0.0)


@cache
def moments_kernel(add_cells: Callable[..., None], has_products: bool) -> Kernel:
    @Kernel
    def add_moments(
        task: int,
        scratch: tuple[View, ...],
        source: View,
        n_columns: int,
        codes: View,
        weights: View,
        weight_unit: float,
        shifts: View,
        n_groups: int,
        depth: int,
        counts: View,
        sums: View,
        products: View,
    ) -> None:
        """Add the rows of one part of the source, for one group of classes, to that part's totals.

        With w = weights / weight_unit (1 if there are none) and v = x - shifts[k] for a row of class k:
        counts (parts, K) += w; sums (parts, K, n_sums, width) += w v, and what `add_cells` adds;
        products (parts, K or 1 if pooled, d, width) += w v v', above the diagonal, `depth` rows at a time.
        """
        staging, turned, tiles, recent, tallies, origin = scratch
        n_rows, n_parts, n_classes = codes.stride, counts.rows, counts.stride
        n_sums, n_matrices = sums.rows // (n_parts * n_classes), products.rows // (n_parts * n_columns)
        part, group = task // n_groups, task % n_groups
        low, high = group * n_classes // n_groups, (group + 1) * n_classes // n_groups
        # Rows since the last flush: of each class's sums, and in each tile.
        pending, filled = as_integers(at(tallies, 0, 0)), as_integers(at(tallies, 1, 0))
        fill(tallies, 2, tallies.stride, 0.0)
        fill(origin, 1, origin.stride, 0.0)
        fill(recent, (high - low) * n_sums, recent.stride, 0.0)
        sums, products = (
            at(sums, part * n_classes * n_sums, 0),
            at(products, part * n_matrices * n_columns, 0),
        )
        per_class = 1 if n_matrices > 1 else 0

        stop = (part + 1) * n_rows // n_parts
        for first in range(part * n_rows // n_parts, stop, staging.rows):
            n_read = min(staging.rows, stop - first)
            rows = fetch(source, first, n_read, staging)
            if source[BY_COLUMNS]:
                as_rows(source, rows, n_read, n_columns, origin, turned)
                rows = turned
            ahead, row_bytes = upcoming(source, first + 1, 1)
            for i in range(n_read):
                k = codes[first + i]
                if not low <= k < high:
                    continue
                weight = weights[first + i] / weight_unit if weights.stride else 1.0
                root = math.sqrt(weight) if weights.stride else 1.0
                own, slot = k - low, (k - low) * per_class
                own_sums, row = at(recent, own * n_sums, 0), at(tiles, slot * depth + filled[slot], 0)
                for j in range(0, n_columns, lanes(tiles)):
                    prefetch(ahead + i * row_bytes + 2048 + j * 4)
                    add_cells(
                        load_up_to(rows, i, j, n_columns) - load(shifts, k, j, 1), root, own_sums, row, j
                    )
                counts[part, k] += weight
                pending[own] += 1
                if pending[own] == depth:
                    flush_sums(at(sums, k * n_sums, 0), own_sums, n_sums)
                    pending[own] = 0
                if has_products:
                    filled[slot] += 1
                    if filled[slot] == depth:
                        matrix, tile = at(products, k * per_class * n_columns, 0), at(tiles, slot * depth, 0)
                        add_gram(matrix, tile, n_columns, depth, ahead + i * row_bytes, depth * row_bytes)
                        filled[slot] = 0

        flush_sums(at(sums, low * n_sums, 0), recent, (high - low) * n_sums)
        if has_products:
            for slot in range(high - low if per_class else 1):
                matrix = at(products, (low + slot) * n_columns, 0)
                if filled[slot]:
                    add_gram(matrix, at(tiles, slot * depth, 0), n_columns, filled[slot], 0, 0)

    return add_moments


@Kernel
def fold_products(
    task: int, scratch: tuple[View, ...], parts: View, drift: View, scale: float, out: View
) -> None:
    """out[task] = scale (sum of parts[:, task] - drift[task] drift[task]'), mirrored from above the diagonal."""
    size = out.stride
    matrix, n_parts = at(out, task * size, 0), parts.rows // out.rows
    for i in range(size):
        row, left = at(matrix, i, 0), drift[task, i]
        for j in range(i, size):
            row[j] = -scale * (left * drift[task, j])
        for part in range(n_parts):
            added = at(parts, part * out.rows + task * size + i, 0)
            for j in range(i, size):
                row[j] += scale * added[j]
    for start in range(0, size, 8):
        for i in range(start, size):
            for j in range(start, min(i, start + 8)):
                matrix[i, j] = matrix[j, i]
