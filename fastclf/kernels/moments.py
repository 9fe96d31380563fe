"""Weighted sums of deviations from a shift for each class, and of their squares or products.

The rows are read a block at a time, and each block is taken class by class, so that a class's sums stay in
registers. Sums are in the dtype of the arithmetic over one tile's worth of rows at most, and are then
added into float64.
"""

import math
from functools import cache

import numpy as np

from fastclf.kernels.centring import as_rows
from fastclf.kernels.products import add_gram, fill, prefetch_step
from fastclf.kernels.reading import BY_COLUMNS, fetch, upcoming
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.launch import Kernel
from fastclf.machinery.parts import part_of
from fastclf.machinery.simd import add_to, broadcast, fma, lanes, load, load_up_to, select, store
from fastclf.machinery.target import CACHE_LINE
from fastclf.machinery.views import View, address_of, as_integers, at, prefetch

# Lines of the tallies, for each class: where its rows end in the block's order, and the rows in its tile.
END, FILLED = range(2)
# Lines of the listing: a block's rows in order of class, and the classes that it has.
ORDER, PRESENT = range(2)
# More bytes than this, fetched during a product, would push its operands out of the cache.
_MOST_AHEAD = 2**17
# With so few, counting would wait on the same cell row after row, and a scan for each class is quicker.
_FEW_CLASSES = 6


@inline
def _place_among(code: int, low: int, n_classes: int) -> int:
    """A class's place among those from `low` on, or else their number."""
    return min(int(np.uint32(code - low)), n_classes)


@routine
def _sort_by_class(codes: View, n_rows: int, low: int, n_classes: int, ends: View, listing: View) -> int:
    """List the rows of the classes from `low` on, in time that follows the rows. Gives the classes present.

    `ends` must start at zero. Other classes' rows are counted in its spare last cell.
    """
    order, present, n_present = at(listing, ORDER, 0), at(listing, PRESENT, 0), 0
    if n_classes <= _FEW_CLASSES:
        place = 0
        for k in range(n_classes):
            for i in range(n_rows):
                order[place] = i
                place += codes[i] == low + k
            ends[k], present[k] = place, k
        return n_classes
    ends[n_classes] = 1
    for i in range(n_rows):
        k = _place_among(codes[i], low, n_classes)
        size = ends[k]
        ends[k], present[n_present] = size + 1, k
        n_present += size == 0
    start = 0
    for place in range(n_present):
        k = present[place]
        ends[k], start = start, start + ends[k]
    ends[n_classes] = start
    for i in range(n_rows):
        k = _place_among(codes[i], low, n_classes)
        place = ends[k]
        ends[k], order[place] = place + 1, i
    return n_present


@inline
def _weigh(weights: View, unit: float, order: View, count: int, roots: View) -> float:
    """Note the root of each listed row's weight, and give the weights' sum."""
    total = 0.0
    for place in range(count):
        weight = weights[order[place]] / unit
        roots[place] = math.sqrt(weight)
        total += weight
    return total


@inline
def _multiply(
    product: View, tile: View, n_columns: int, depth: int, ahead: int, limit: int, row_bytes: int
) -> int:
    """Memory would stand idle during a product, so it fetches the rows to come, up to the address `limit`."""
    return add_gram(product, tile, n_columns, depth, ahead, max(0, min(2 * depth * row_bytes, limit - ahead)))


@cache
def moments_kernel(has_products: bool, allows_nan: bool) -> Kernel:
    @inline
    def add_run(
        rows: View,
        order: View,
        roots: View,
        count: int,
        n_columns: int,
        shift: View,
        sums: View,
        tile: View,
        ahead: int,
        step: int,
    ) -> int:
        """Add the first `count` rows of `order`, all of one class. Gives the address that it prefetched to.

        With no `step`, the rows that come next are not its concern, and it prefetches along its own.
        """
        for j in range(0, n_columns, 2 * lanes(tile)):
            centre = load(shift, 0, j, 2)
            total = squares = observed = broadcast(tile, 0.0, 2)
            for place in range(count):
                prefetch(ahead if step else address_of(at(rows, order[place], j)) + 2 * CACHE_LINE)
                ahead += step
                root, deviation = roots[place], load_up_to(rows, order[place], j, n_columns, 2) - centre
                if allows_nan:
                    observed += select(deviation == deviation, broadcast(tile, root * root, 2), 0.0)
                    deviation = select(deviation == deviation, deviation, 0.0)
                scaled = deviation * root
                total, squares = fma(scaled, root, total), fma(scaled, scaled, squares)
                if has_products:
                    store(tile, place, j, scaled)
            add_to(sums, 0, j, total)
            if not has_products:
                add_to(sums, 1, j, squares)
            if allows_nan:
                add_to(sums, 2, j, observed)
        return ahead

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
        n_parts: int,
        n_groups: int,
        n_matrices: int,
        depth: int,
        counts: View,
        sums: View,
        products: View,
    ) -> None:
        """Add the rows of one part of the source, for one group of classes, to that part's totals.

        With w = weights / weight_unit (1 if there are none) and v = x - shifts[k] for a row of class k:
        counts (parts, K) += w, and sums (parts, K, n_sums, width) += w v, then w v^2 unless it has products,
        and then the w of cells that are not NaN if it allows those.
        products (parts, K or 1 if pooled, d, width) += w v v', above the diagonal, `depth` rows at a time.
        """
        staging, turned, tiles, tallies, listing, origin, roots = scratch
        n_rows, n_classes, n_sums = codes.stride, shifts.rows, 1 if has_products else 2 + allows_nan
        part, group = task // n_groups, task % n_groups
        low, high = group * n_classes // n_groups, (group + 1) * n_classes // n_groups
        per_class = 1 if n_matrices > 1 else 0
        for area in tallies, origin:
            fill(area, area.rows, area.stride, 0.0)
        fill(roots, 1, roots.stride, 1.0)
        tally, listed = as_integers(tallies), as_integers(listing)
        counts = at(part_of(counts, part, n_parts), 0, low)
        sums = at(part_of(sums, part, n_parts), low * n_sums, 0)
        products = at(part_of(products, part, n_parts), low * per_class * n_columns, 0)

        stop, ahead = (part + 1) * n_rows // n_parts, 0
        for first in range(part * n_rows // n_parts, stop, staging.rows):
            n_read = min(staging.rows, stop - first)
            rows = fetch(source, first, n_read, staging)
            if source[BY_COLUMNS]:
                as_rows(source, rows, n_read, n_columns, origin, turned)
                rows = turned
            following, n_following = upcoming(source, first + n_read, n_read if n_groups == 1 else 0)
            ahead, limit, row_bytes = max(ahead, following), following + _MOST_AHEAD, n_following // n_read
            n_lines = n_read * origin.stride // (2 * lanes(tiles))
            step = prefetch_step(max(0, following + n_following - ahead), n_lines)

            start = 0
            for place in range(_sort_by_class(at(codes, 0, first), n_read, low, high - low, tally, listed)):
                k = listed[PRESENT, place]
                slot, shift, own = k * per_class, at(shifts, low + k, 0), at(sums, k * n_sums, 0)
                tile, product = at(tiles, slot * depth, 0), at(products, slot * n_columns, 0)
                while start < tally[END, k]:
                    order, filled = at(listed, ORDER, start), tally[FILLED, slot]
                    count = min(tally[END, k] - start, depth - filled)
                    if weights.stride:
                        counts[k] += _weigh(at(weights, 0, first), weight_unit, order, count, roots)
                    else:
                        counts[k] += count
                    free = at(tile, filled, 0)
                    ahead = add_run(rows, order, roots, count, n_columns, shift, own, free, ahead, step)
                    start += count
                    if has_products:
                        tally[FILLED, slot] = filled + count
                        if filled + count == depth:
                            ahead = _multiply(product, tile, n_columns, depth, ahead, limit, row_bytes)
                            tally[FILLED, slot] = 0
                tally[END, k] = 0

        for slot in range(high - low):
            if has_products and tally[FILLED, slot]:
                tile, product = at(tiles, slot * depth, 0), at(products, slot * n_columns, 0)
                add_gram(product, tile, n_columns, tally[FILLED, slot], 0, 0)

    return add_moments
