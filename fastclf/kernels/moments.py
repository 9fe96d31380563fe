"""Weighted sums of deviations from a shift for each class, and of their squares or products.

The rows are read a tile at a time, and each tile is taken class by class, so that a class's sums stay in
registers. For products, each matrix has a *queue* in which its rows wait until there are enough. Sums are in
the dtype of the arithmetic over one tile or queue at most, and are then added into float64.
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
from fastclf.machinery.records import Area, record
from fastclf.machinery.simd import add_to, broadcast, fma, lanes, load, load_up_to, select, store
from fastclf.machinery.target import CACHE_LINE, padded, staggered
from fastclf.machinery.views import View, address_of, as_integers, at, prefetch

# More bytes than this, fetched during a product, would push its operands out of the cache.
_MOST_AHEAD = 2**17
# With so few, counting would wait on the same cell row after row, and a scan for each class is quicker.
_FEW_CLASSES = 6


@record
class Measuring:
    """With w = weights / weight_unit (1 if there are none), and v = x - shifts[k] for a row of class k."""

    source: View
    n_columns: int
    codes: View
    weights: View
    weight_unit: float
    shifts: View
    # A task takes one part of the rows, for one group of the classes.
    n_parts: int
    n_groups: int
    # One matrix for each class, one for all, or none; and the rows that each of their products takes.
    n_matrices: int
    depth: int
    # (parts, K) += w
    counts: View
    # (parts, K, n_sums, width) += w v; then w v^2, if there are no matrices; then the w of
    # the cells that are not NaN, if those are allowed.
    sums: View
    # (parts, n_matrices, d, width) += w v v', above the diagonal.
    products: View


@record
class MomentAreas:
    # A tile as it is fetched, and as rows if it came as columns. `origin` is zeros, to centre it by nothing.
    staging: Area
    turned: Area
    origin: Area
    # The tile's rows in order of class, the classes that it has, and where each one's rows end.
    order: Area
    present: Area
    ends: Area
    # The roots of the weights of one class's rows.
    roots: Area
    # For each matrix, the scaled deviations that wait for a product, and their number.
    queues: Area
    n_waiting: Area


def moment_areas(
    tile_rows: int, n_columns: int, n_classes: int, n_queues: int, depth: int, itemsize: int
) -> MomentAreas:
    """`n_classes` are those of one group."""
    stride, per_class = staggered(n_columns, itemsize), (1, padded(n_classes + 1, itemsize))
    return MomentAreas(
        staging=(tile_rows, n_columns),
        turned=(tile_rows, stride),
        origin=(1, padded(n_columns, itemsize)),
        order=(1, tile_rows + 1),
        present=(1, tile_rows + 1),
        ends=per_class,
        roots=(1, padded(tile_rows, itemsize)),
        queues=(n_queues * depth, stride),
        n_waiting=per_class,
    )


@inline
def _place_among(code: int, low: int, n_classes: int) -> int:
    """A class's place among those from `low` on, or else their number."""
    return min(int(np.uint32(code - low)), n_classes)


@routine
def _sort_by_class(
    codes: View, n_rows: int, low: int, n_classes: int, order: View, present: View, ends: View
) -> int:
    """List the rows of the classes from `low` on, in time that follows the rows. Gives the classes present.

    `ends` must start at zero. Other classes' rows are counted in its spare last cell.
    """
    n_present = 0
    if n_classes <= _FEW_CLASSES:
        place = 0
        for k in range(n_classes):
            for i in range(n_rows):
                order[place] = i
                place += codes[i] == low + k
            ends[k], present[k] = place, k
        return n_classes
    # Not zero, so that other groups' classes are never listed as present.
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
    product: View, queue: View, n_columns: int, depth: int, ahead: int, limit: int, row_bytes: int
) -> int:
    """Memory would stand idle during a product, so it fetches the rows to come, up to the address `limit`."""
    return add_gram(
        product, queue, n_columns, depth, ahead, max(0, min(2 * depth * row_bytes, limit - ahead))
    )


@cache
def moments_kernel(has_products: bool, allows_nan: bool) -> Kernel[MomentAreas, Measuring]:
    @inline
    def add_class_rows(
        rows: View,
        order: View,
        roots: View,
        count: int,
        n_columns: int,
        shift: View,
        sums: View,
        queue: View,
        ahead: int,
        step: int,
    ) -> int:
        """Add the first `count` rows of `order`, all of one class. Gives the address that it prefetched to.

        With no `step`, the rows that come next are not its concern, and it prefetches along its own.
        """
        for j in range(0, n_columns, 2 * lanes(queue)):
            centre = load(shift, 0, j, 2)
            total = squares = observed = broadcast(queue, 0.0, 2)
            for place in range(count):
                prefetch(ahead if step else address_of(at(rows, order[place], j)) + 2 * CACHE_LINE)
                ahead += step
                root, deviation = roots[place], load_up_to(rows, order[place], j, n_columns, 2) - centre
                if allows_nan:
                    observed += select(deviation == deviation, broadcast(queue, root * root, 2), 0.0)
                    deviation = select(deviation == deviation, deviation, 0.0)
                scaled = deviation * root
                total, squares = fma(scaled, root, total), fma(scaled, scaled, squares)
                if has_products:
                    store(queue, place, j, scaled)
            add_to(sums, 0, j, total)
            if not has_products:
                add_to(sums, 1, j, squares)
            if allows_nan:
                add_to(sums, 2, j, observed)
        return ahead

    @Kernel
    def add_moments(task: int, scratch: MomentAreas, given: Measuring) -> None:
        """Add one part of the rows, for one group of classes, to that part's counts, sums and products."""
        source, n_columns, depth, n_parts = given.source, given.n_columns, given.depth, given.n_parts
        n_rows, n_classes, n_sums = (
            given.codes.stride,
            given.shifts.rows,
            1 if has_products else 2 + allows_nan,
        )
        part, group = task // given.n_groups, task % given.n_groups
        low, high = group * n_classes // given.n_groups, (group + 1) * n_classes // given.n_groups
        matrices_per_class = 1 if given.n_matrices > 1 else 0
        counts = at(part_of(given.counts, part, n_parts), 0, low)
        sums = at(part_of(given.sums, part, n_parts), low * n_sums, 0)
        products = at(part_of(given.products, part, n_parts), low * matrices_per_class * n_columns, 0)
        for area in scratch.ends, scratch.n_waiting, scratch.origin:
            fill(area, 1, area.stride, 0.0)
        fill(scratch.roots, 1, scratch.roots.stride, 1.0)
        order, present, roots = as_integers(scratch.order), as_integers(scratch.present), scratch.roots
        ends, n_waiting = as_integers(scratch.ends), as_integers(scratch.n_waiting)

        stop, ahead = (part + 1) * n_rows // n_parts, 0
        for first in range(part * n_rows // n_parts, stop, scratch.staging.rows):
            n_read = min(scratch.staging.rows, stop - first)
            rows = fetch(source, first, n_read, scratch.staging)
            if source[BY_COLUMNS]:
                as_rows(source, rows, n_read, n_columns, scratch.origin, scratch.turned)
                rows = scratch.turned
            following, n_following = upcoming(source, first + n_read, n_read if given.n_groups == 1 else 0)
            ahead, limit, row_bytes = max(ahead, following), following + _MOST_AHEAD, n_following // n_read
            n_loads = n_read * scratch.origin.stride // (2 * lanes(roots))
            step = prefetch_step(max(0, following + n_following - ahead), n_loads)

            codes, weights, start = at(given.codes, 0, first), at(given.weights, 0, first), 0
            for place in range(_sort_by_class(codes, n_read, low, high - low, order, present, ends)):
                k = present[place]
                m, shift, own = k * matrices_per_class, at(given.shifts, low + k, 0), at(sums, k * n_sums, 0)
                queue, product = at(scratch.queues, m * depth, 0), at(products, m * n_columns, 0)
                while start < ends[k]:
                    listed, count = at(order, 0, start), min(ends[k] - start, depth - n_waiting[m])
                    counts[k] += (
                        _weigh(weights, given.weight_unit, listed, count, roots) if weights.stride else count
                    )
                    ahead = add_class_rows(
                        rows,
                        listed,
                        roots,
                        count,
                        n_columns,
                        shift,
                        own,
                        at(queue, n_waiting[m], 0),
                        ahead,
                        step,
                    )
                    start += count
                    if has_products:
                        n_waiting[m] += count
                        if n_waiting[m] == depth:
                            ahead = _multiply(product, queue, n_columns, depth, ahead, limit, row_bytes)
                            n_waiting[m] = 0
                ends[k] = 0

        for m in range(high - low):
            if has_products and n_waiting[m]:
                queue, product = at(scratch.queues, m * depth, 0), at(products, m * n_columns, 0)
                add_gram(product, queue, n_columns, n_waiting[m], 0, 0)

    return add_moments
