"""Weighted sums of deviations from a shift for each class, and of their squares or products.

Sums are taken in the dtype of the arithmetic over one tile's worth of rows at most, and are then
added into float64.
"""

import math
from collections.abc import Callable
from functools import cache

from fastclf.kernels.centring import as_rows
from fastclf.kernels.jit import inline, routine
from fastclf.kernels.launch import Kernel
from fastclf.kernels.products import add_gram, fill
from fastclf.kernels.reading import BY_COLUMNS, fetch, upcoming
from fastclf.kernels.simd import add_to, broadcast, fma, lanes, load, load_up_to, select, store
from fastclf.kernels.views import View, address_of, as_integers, at, lines_of, prefetch

# Lines of the tallies: the rows in each class's sums, and in each tile, since they were last flushed.
PENDING, FILLED = range(2)
# How far beyond the row being read to prefetch, in bytes.
_AHEAD = 2048
# More rows than this, fetched during a product, would push its operands out of the cache.
_MOST_AHEAD = 2**17


@inline
def keep_deviation(deviation: View, root: float, recent: View, tile: View, j: int) -> None:
    """Leave the weighted deviation in its tile, for the product."""
    scaled = deviation * root
    store(recent, 0, j, fma(scaled, root, load(recent, 0, j, 2)))
    store(tile, 0, j, scaled)


@inline
def add_square(deviation: View, root: float, recent: View, tile: View, j: int) -> None:
    scaled = deviation * root
    store(recent, 0, j, fma(scaled, root, load(recent, 0, j, 2)))
    store(recent, 1, j, fma(scaled, scaled, load(recent, 1, j, 2)))


@inline
def add_observed_square(deviation: View, root: float, recent: View, tile: View, j: int) -> None:
    """As `add_square`, passing over NaN, and counting the weight that each column did see."""
    is_observed = deviation == deviation
    add_square(select(is_observed, deviation, 0.0), root, recent, tile, j)
    add_to(recent, 2, j, select(is_observed, broadcast(recent, root * root, 2), 0.0))


@routine
def flush_sums(sums: View, recent: View, n_sums: int) -> None:
    for row in range(n_sums):
        for j in range(0, recent.stride, lanes(recent)):
            add_to(sums, row, j, load(recent, row, j, 1))
    fill(recent, n_sums, recent.stride, 0.0)


@routine
def _weigh(
    weights: View, unit: float, codes: View, n_rows: int, low: int, high: int, roots: View, counts: View
) -> None:
    for i in range(n_rows):
        roots[i] = math.sqrt(weights[i] / unit)
    for i in range(n_rows):
        if low <= codes[i] < high:
            counts[codes[i] - low] += weights[i] / unit


@cache
def moments_kernel(add_cells: Callable[..., None], has_products: bool) -> Kernel:
    @inline
    def add_rows(
        rows: View,
        start: int,
        stop: int,
        n_columns: int,
        codes: View,
        roots: View,
        low: int,
        shifts: View,
        recent: View,
        tiles: View,
        tallies: View,
        per_class: int,
        depth: int,
    ) -> int:
        """Add rows until a class's sums or a tile is due to be flushed, and return the last row added.

        It calls nothing, so that all it needs stays in registers.
        """
        n_sums, span = recent.rows // shifts.rows, 2 * lanes(tiles)
        for i in range(start, stop):
            k = codes[i] - low
            if not 0 <= k < shifts.rows:
                continue
            slot, root, pending = k * per_class, roots[i], tallies[PENDING, k] + 1
            filled = tallies[FILLED, slot]
            cells, shift, sums = at(rows, i, 0), at(shifts, k, 0), at(recent, k * n_sums, 0)
            line, j = at(tiles, slot * depth + filled, 0), 0
            while j + span <= n_columns:
                prefetch(address_of(at(cells, 0, j)) + _AHEAD)
                add_cells(load(cells, 0, j, 2) - load(shift, 0, j, 2), root, sums, line, j)
                j += span
            if j < n_columns:
                add_cells(load_up_to(cells, 0, j, n_columns, 2) - load(shift, 0, j, 2), root, sums, line, j)
            tallies[PENDING, k] = pending
            if has_products:
                tallies[FILLED, slot] = filled + 1
            if pending == depth or (has_products and filled + 1 == depth):
                return i
        return stop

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
        staging, turned, tiles, recent, tallies, origin, roots = scratch
        n_rows, n_parts, n_classes = codes.stride, counts.rows, counts.stride
        n_sums, n_matrices = sums.rows // (n_parts * n_classes), products.rows // (n_parts * n_columns)
        part, group, per_class = task // n_groups, task % n_groups, 1 if n_matrices > 1 else 0
        low, high = group * n_classes // n_groups, (group + 1) * n_classes // n_groups
        for area in tallies, origin, recent:
            fill(area, area.rows, area.stride, 0.0)
        fill(roots, 1, roots.stride, 1.0)
        tally, counts = as_integers(tallies), at(counts, part, low)
        shifts, recent = lines_of(shifts, low, high), lines_of(recent, 0, (high - low) * n_sums)
        sums = at(sums, (part * n_classes + low) * n_sums, 0)
        products = at(products, (part * n_matrices + low * per_class) * n_columns, 0)

        stop, asked = (part + 1) * n_rows // n_parts, 0
        for first in range(part * n_rows // n_parts, stop, staging.rows):
            n_read, read_codes = min(staging.rows, stop - first), at(codes, 0, first)
            rows = fetch(source, first, n_read, staging)
            if source[BY_COLUMNS]:
                as_rows(source, rows, n_read, n_columns, origin, turned, 0, 0)
                rows = turned
            if weights.stride:
                _weigh(at(weights, 0, first), weight_unit, read_codes, n_read, low, high, roots, counts)
            i = 0
            while True:
                i = add_rows(
                    rows,
                    i,
                    n_read,
                    n_columns,
                    read_codes,
                    roots,
                    low,
                    shifts,
                    recent,
                    tiles,
                    tally,
                    per_class,
                    depth,
                )
                if i == n_read:
                    break
                k = read_codes[i] - low
                if tally[PENDING, k] == depth:
                    flush_sums(at(sums, k * n_sums, 0), at(recent, k * n_sums, 0), n_sums)
                    counts[k] += 0 if weights.stride else depth
                    tally[PENDING, k] = 0
                slot, i = k * per_class, i + 1
                if has_products and tally[FILLED, slot] == depth:
                    # Memory would stand idle during the product, so it fetches the rows for the next.
                    asked = max(asked, first + i)
                    ahead, n_ahead = upcoming(source, asked, depth if asked < first + i + depth else 0)
                    tile, asked = at(tiles, slot * depth, 0), asked + depth * (n_ahead > 0)
                    add_gram(
                        at(products, slot * n_columns, 0),
                        tile,
                        n_columns,
                        depth,
                        ahead,
                        min(n_ahead, _MOST_AHEAD),
                    )
                    tally[FILLED, slot] = 0

        flush_sums(sums, recent, recent.rows)
        for k in range(high - low):
            counts[k] += 0 if weights.stride else tally[PENDING, k]
            if has_products and tally[FILLED, k]:
                add_gram(
                    at(products, k * n_columns, 0), at(tiles, k * depth, 0), n_columns, tally[FILLED, k], 0, 0
                )

    return add_moments


@Kernel
def fold_products(
    task: int, scratch: tuple[View, ...], parts: View, drift: View, scale: float, out: View
) -> None:
    """out[task] = scale (sum of parts[:, task] - drift[task] drift[task]'), from the upper triangle."""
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
