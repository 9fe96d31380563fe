"""The product of `hessian_products`, over only the probabilities that matter. It reads every cell of a row.

With many classes and a weak penalty, nearly all of a row's probabilities are tiny. One below the row's cut
is kept with a chance of p / cut, and then counts as the cut, so the Hessian stays right on average. As in
`logistic`, the chances are summed and not drawn.
"""

import numpy as np

from fastclf.kernels.centring import as_rows
from fastclf.kernels.logistic import PassSums, tiles_of
from fastclf.kernels.products import clear
from fastclf.kernels.reading import fetch, upcoming
from fastclf.kernels.residuals import INTERCEPT_GRADIENT, WEIGHT, Labels, read_labels
from fastclf.kernels.segment import GradientAreas
from fastclf.machinery.compiling import inline
from fastclf.machinery.launch import Kernel
from fastclf.machinery.parts import part_of
from fastclf.machinery.records import Area, record
from fastclf.machinery.simd import broadcast, fma, lane_sum, lanes, load, store
from fastclf.machinery.target import CACHE_LINE, staggered
from fastclf.machinery.views import View, at, prefetch


@record
class Entries:
    """The probabilities that are kept, times their rows' weights. Each part has a row of each view."""

    # How many each part has. More than there is room for means that it gave up.
    counts: View
    rows: View
    classes: View
    shares: View


@record
class Thinning:
    source: View
    centre: View
    labels: Labels
    kept: View
    # A row's cut on weight p is the lesser of `most_cut` and `most_curvature` / |x - centre|^2.
    most_curvature: float
    most_cut: float
    entries: Entries


@inline
def _dot(a: View, b: View, length: int) -> float:
    """Both have zeros for padding."""
    total = broadcast(a, 0.0, 2)
    for j in range(0, length, 2 * lanes(a)):
        total = fma(load(a, 0, j, 2), load(b, 0, j, 2), total)
    return lane_sum(total)


@Kernel
def thin(task: int, scratch: GradientAreas, given: Thinning) -> None:
    """List one part's entries, by row. A row with only one has no curvature, and is left out."""
    entries, owed, (n_classes, tile_rows) = (
        given.entries,
        scratch.per_class,
        (scratch.scores.rows, given.kept.stride),
    )
    n_all, count, room = given.labels.codes.stride, 0, given.entries.rows.stride
    clear(owed)
    clear(scratch.rows)
    for tile in tiles_of(n_all, tile_rows, task, entries.rows.rows):
        first, p = tile * tile_rows, at(given.kept, tile * n_classes, 0)
        n_rows = min(tile_rows, n_all - first)
        read_labels(given.labels, first, n_rows, scratch.per_row)
        fetched = fetch(given.source, first, n_rows, scratch.staging)
        as_rows(given.source, fetched, n_rows, scratch.staging.stride, given.centre, scratch.rows)
        for i in range(n_rows):
            if count + n_classes > room:
                entries.counts[task] = room + 1
                return
            row, weight, start = at(scratch.rows, i, 0), scratch.per_row[WEIGHT, i], count
            # The likeliest class is never below weight / K.
            cut = min(given.most_curvature / _dot(row, row, scratch.staging.stride), given.most_cut)
            cut = min(cut, weight / n_classes)
            for k in range(n_classes if cut > 0.0 else 0):
                share = weight * p[k, i]
                owed[k] += min(np.float64(1.0), share * (1.0 / cut))
                if owed[k] > 0.5:
                    owed[k] -= 1.0
                    entries.rows[task, count], entries.classes[task, count] = first + i, k
                    entries.shares[task, count] = max(share, cut)
                    count += 1
            count = start if count == start + 1 else count
    entries.counts[task] = count


@record
class ThinnedProduct:
    source: View
    centre: View
    # v, (K, 1 + d).
    weights: View
    entries: Entries
    sums: PassSums


@record
class ThinnedAreas:
    staging: Area
    row: Area
    changes: Area
    # (K, d), aligned and in the arithmetic's dtype: v without its intercepts, and the product.
    slopes: Area
    product: Area


def thinned_areas(n_classes: int, n_columns: int, itemsize: int) -> ThinnedAreas:
    width = staggered(n_columns, itemsize)
    return ThinnedAreas(
        staging=(1, n_columns),
        row=(1, width),
        changes=(1, n_classes),
        slopes=(n_classes, width),
        product=(n_classes, width),
    )


@Kernel
def add_thinned_product(task: int, scratch: ThinnedAreas, given: ThinnedProduct) -> None:
    """Add one part's entries to that part's totals and gradient."""
    sums, entries, v, changes, row = given.sums, given.entries, given.weights, scratch.changes, scratch.row
    totals, gradient = part_of(sums.totals, task, sums.n_parts), part_of(sums.gradients, task, sums.n_parts)
    rows, classes, shares = (
        at(entries.rows, task, 0),
        at(entries.classes, task, 0),
        at(entries.shares, task, 0),
    )
    n_columns, count, start, product = scratch.staging.stride, entries.counts[task], 0, scratch.product
    for area in row, scratch.slopes, product:
        clear(area)
    for k in range(v.rows):
        for j in range(n_columns):
            scratch.slopes[k, j] = v[k, 1 + j]
    while start < count:
        i, stop, likeliest = rows[start], start, start
        as_rows(given.source, fetch(given.source, i, 1, scratch.staging), 1, n_columns, given.centre, row)
        ahead, n_ahead = upcoming(given.source, i + 2, 1)
        for offset in range(0, n_ahead, CACHE_LINE):
            prefetch(ahead + offset)
        while stop < count and rows[stop] == i:
            k = classes[stop]
            changes[stop - start] = v[k, 0] + _dot(row, at(scratch.slopes, k, 0), n_columns)
            likeliest = stop if shares[stop] > shares[likeliest] else likeliest
            stop += 1
        own, mean, total = np.float64(changes[likeliest - start]), 0.0, 0.0
        for entry in range(start, stop):
            mean, total = mean + shares[entry] * (changes[entry - start] - own), total + shares[entry]
        for entry in range(start, stop):
            k, residual = classes[entry], shares[entry] * ((changes[entry - start] - own) - mean / total)
            totals[k, INTERCEPT_GRADIENT] += residual
            for j in range(0, n_columns, 2 * lanes(row)):
                store(product, k, j, fma(load(row, 0, j, 2), residual, load(product, k, j, 2)))
        start = stop
    for k in range(v.rows):
        for j in range(n_columns):
            gradient[k, j] += product[k, j]
