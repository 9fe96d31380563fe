"""One fused pass for the logistic loss, its gradient and, when asked, its Hessian.

A row adds weight h z z' to the Hessian, where z = (1, x - centre) and h = p (1 - p). That costs far more
than its gradient, and most rows add little. So a row is taken with a chance in proportion to weight h and
its leverage, and counts for that much more. The chances are summed and not drawn, which needs no seed.
"""

import math
from collections.abc import Callable
from functools import cache

from fastclf.kernels.gradients import gradient_adder, slopes_adder
from fastclf.kernels.products import add_gram, fill
from fastclf.kernels.residuals import (
    CHANCE,
    INTERCEPT_GRADIENT,
    LABEL,
    LEVERAGE,
    REST,
    SCALE,
    WEIGHT,
    Labels,
    complement,
)
from fastclf.kernels.scores import logits_of
from fastclf.kernels.segment import GradientAreas, Gram, SegmentKernels, Span
from fastclf.machinery import target
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.launch import Kernel
from fastclf.machinery.parts import part_of
from fastclf.machinery.records import Area, NoAreas, record
from fastclf.machinery.simd import any_lane, broadcast, fma, lane_sum, lanes, load, minimum, select, store
from fastclf.machinery.target import PANEL
from fastclf.machinery.views import View, as_integers, at, itemsize, reshaped, rows_of

# What curvature to sum. DIAGONAL: each class's h times the powers of each column, over all rows. POOLED: one
# matrix, with h summed over the classes. PER_CLASS: one for each class. CROSSED: weight (p z)(p z)' for all
# classes side by side, whose blocks off the diagonal are the Hessian's, negated.
NO_HESSIAN, DIAGONAL, POOLED, PER_CLASS, CROSSED = range(5)
# Smaller factors would make subnormal products, which are slow.
_NEGLIGIBLE_SINGLE, _NEGLIGIBLE_DOUBLE = 1e-15, 1e-100


@record
class HessianSample:
    kind: int
    # A row's chance is weight h (1/2 + its leverage), up to 1, with each class's h times its rate here.
    # With none, every row is taken.
    rates: View
    # A row's leverage is the sum of gains[1 + j] x_j^2.
    gains: View
    # Of each class's block, as in `Gram`.
    places: View
    size: int


@record
class PassSums:
    """Each view has a part for each task. Its curvature is (count, width, padded width), or else powers."""

    n_parts: int
    totals: View
    gradients: View
    curvatures: View


@record
class LogisticPass:
    source: View
    centre: View
    labels: Labels
    weights: View
    sample: HessianSample
    sums: PassSums
    # Unless it has no parts: the sums for residuals that add up to each row's weight, whose gradient is the
    # weighted sum of the rows, and each class's weight, (parts, K).
    census: PassSums
    class_counts: View
    # Empty, or (tiles, K, rows of a tile), where the probabilities are left.
    kept: View


@record
class PassAreas:
    gradient_areas: GradientAreas
    # For each matrix: its rows that wait for a product, their number, and its chances less the rows taken.
    waiting: Area
    n_waiting: Area
    owed: Area
    # Which of a tile's rows are taken.
    picks: Area


def pass_areas(
    gradient_areas: GradientAreas, tile_rows: int, n_matrices: int, size: int, depth: int, itemsize: int
) -> PassAreas:
    """Each product of a Hessian takes `depth` rows."""
    per_matrix = 1, target.padded(max(1, n_matrices), itemsize)
    waiting = n_matrices * depth, target.staggered(size + target.padded(1, itemsize), itemsize)
    return PassAreas(
        gradient_areas=gradient_areas,
        waiting=waiting,
        n_waiting=per_matrix,
        owed=per_matrix,
        picks=(1, tile_rows + 1),
    )


@routine
def _weigh_rows(p: View, n_rows: int, rates: View, is_crossed: bool, per_row: View) -> float:
    """Note each row's CHANCE, and the SCALE of its z if it is taken. Gives the chances' sum."""
    total = broadcast(p, 0.0, 2)
    for i in range(0, n_rows, 2 * lanes(p)):
        h = rated = broadcast(p, 0.0, 2)
        weight, rest = load(per_row, WEIGHT, i, 2), load(per_row, REST, i, 2)
        for k in range(p.rows):
            own = load(p, k, i, 2) * complement(load(p, k, i, 2), rest)
            h, rated = h + own, fma(own, rates[k] if rates.stride else 0.0, rated)
        chance = broadcast(p, 1.0, 2)
        if rates.stride:
            chance = minimum(weight * rated * (0.5 + load(per_row, LEVERAGE, i, 2)), chance)
        chance = select(weight * h > 0.0, chance, 0.0)
        store(per_row, CHANCE, i, chance)
        store(per_row, SCALE, i, weight if is_crossed else weight * h)
        total += chance
    return lane_sum(total)


@routine
def _pick(per_row: View, n_rows: int, owed: float, picks: View) -> int:
    """List the rows at which the running sum of chances, which starts at `owed`, passes a half."""
    count, n_lanes = 0, 2 * lanes(per_row)
    for start in range(0, n_rows, n_lanes):
        chances = load(per_row, CHANCE, start, 2)
        after, before = owed + lane_sum(chances), count
        if not any_lane(chances != 1.0):
            for i in range(n_lanes):
                picks[count + i] = start + i
            count += n_lanes
        elif after > 0.5:
            for i in range(start, start + n_lanes):
                owed += per_row[CHANCE, i]
                # Keep the row, with no branch, if more than half a row is still owed.
                picks[count] = i
                count += (owed - 0.5 > count - before) & (per_row[CHANCE, i] > 0.0)
        owed = after - (count - before)
    return count


@routine
def _note_curvatures(p: View, per_row: View, n_rows: int, out: View) -> None:
    """out = weight p (1 - p)"""
    for k in range(p.rows):
        for i in range(0, n_rows, 2 * lanes(p)):
            own = load(p, k, i, 2)
            store(out, k, i, load(per_row, WEIGHT, i, 2) * own * complement(own, load(per_row, REST, i, 2)))


@routine
def _count_classes(tiles: GradientAreas, n_rows: int, counts: View, totals: View) -> None:
    """Add to each class's weight, and make each row's weight its residual in its own logit."""
    per_row, residuals = tiles.per_row, tiles.residuals
    for k in range(tiles.scores.rows):
        logit, count = min(k, residuals.rows - 1), broadcast(per_row, 0.0, PANEL)
        for i in range(0, n_rows, PANEL * lanes(per_row)):
            weight = load(per_row, WEIGHT, i, PANEL)
            own = select(load(per_row, LABEL, i, PANEL) == k, weight, 0.0)
            store(residuals, logit, i, own if residuals.rows > 1 else weight)
            count += own
        counts[k] += lane_sum(count)
        totals[logit, INTERCEPT_GRADIENT] += lane_sum(count)


@cache
def _matrix_adder(segment: SegmentKernels) -> Callable[[Span, HessianSample, PassAreas, View], None]:
    weigh_squares, add_outer = segment.weigh_squares, segment.add_outer

    @inline
    def add_matrices(span: Span, sample: HessianSample, scratch: PassAreas, matrices: View) -> None:
        """Pick some of the rows, whose probabilities are in the scores, and add them."""
        tiles, kind, size = scratch.gradient_areas, sample.kind, sample.size
        p, per_row, picks = logits_of(tiles.scores), tiles.per_row, as_integers(scratch.picks)
        if sample.rates.stride:
            weigh_squares(span, sample.gains, tiles, at(per_row, LEVERAGE, 0))
        n_matrices = p.rows if kind == PER_CLASS else 1
        factors = reshaped(tiles.per_class, 1, p.rows if kind == CROSSED else 1)
        negligible = _NEGLIGIBLE_SINGLE if itemsize(p) == 4 else _NEGLIGIBLE_DOUBLE
        for m in range(n_matrices):
            own = rows_of(p, m, m + 1) if kind == PER_CLASS else p
            owed = scratch.owed[m] + _weigh_rows(
                own, span.n_rows, at(sample.rates, 0, m), kind == CROSSED, per_row
            )
            count = _pick(per_row, span.n_rows, scratch.owed[m], picks) if owed > 0.5 else 0
            waiting, n_waiting = part_of(scratch.waiting, m, n_matrices), int(scratch.n_waiting[m])
            for pick in range(count):
                i = picks[pick]
                factors[0] = root = math.sqrt(per_row[SCALE, i] / per_row[CHANCE, i])
                for k in range(p.rows if kind == CROSSED else 0):
                    factors[k] = root * p[k, i] if p[k, i] > negligible else 0.0
                gram = Gram(at(matrices, m * size, 0), factors, sample.places, size, waiting, n_waiting)
                n_waiting = add_outer(span, i, gram, tiles)
            scratch.owed[m], scratch.n_waiting[m] = owed - count, n_waiting

    return add_matrices


@inline
def tiles_of(n_rows: int, tile_rows: int, task: int, n_tasks: int) -> range:
    """The numbers of one task's tiles."""
    n_tiles = (n_rows + tile_rows - 1) // tile_rows
    return range(task * n_tiles // n_tasks, (task + 1) * n_tiles // n_tasks)


@cache
def logistic_kernel(segment: SegmentKernels) -> Kernel[PassAreas, LogisticPass]:
    add_gradient, add_matrices, add_powers = (
        gradient_adder(segment),
        _matrix_adder(segment),
        segment.add_powers,
    )
    add_transposed = segment.add_transposed

    @Kernel
    def add_logistic(task: int, scratch: PassAreas, given: LogisticPass) -> None:
        """Add one part of the rows to that part's totals, gradient and curvature."""
        sums, n_parts, sample, tiles = given.sums, given.sums.n_parts, given.sample, scratch.gradient_areas
        totals, gradient = part_of(sums.totals, task, n_parts), part_of(sums.gradients, task, n_parts)
        curvature, no_anchor = part_of(sums.curvatures, task, n_parts), rows_of(given.weights, 0, 0)
        for area in scratch.owed, scratch.n_waiting:
            fill(area, 1, area.stride, 0.0)
        n_all, p = given.labels.codes.stride, tiles.scores
        for tile in tiles_of(n_all, p.stride, task, n_parts):
            first = tile * p.stride
            n_rows = min(p.stride, n_all - first)
            span = Span(given.source, first, n_rows, first + 2 * n_rows, given.centre)
            add_gradient(span, given.labels, given.weights, no_anchor, tiles, gradient, totals)
            if given.census.n_parts:
                census, counts = given.census, part_of(given.class_counts, task, n_parts)
                _count_classes(tiles, n_rows, counts, part_of(census.totals, task, n_parts))
                add_transposed(span, tiles, part_of(census.gradients, task, n_parts))
            if given.kept.rows:
                kept = at(given.kept, tile * p.rows, 0)
                for cell in range(0, p.rows * p.stride, 2 * lanes(p)):
                    store(kept, 0, cell, load(p, 0, cell, 2))
                # The first of two classes has no logit, so its scores are still to be scaled.
                for i in range(0, p.stride * (p.rows == 2), 2 * lanes(p)):
                    store(kept, 0, i, load(p, 0, i, 2) * load(tiles.per_row, SCALE, i, 2))
            if sample.kind == DIAGONAL:
                _note_curvatures(logits_of(p), tiles.per_row, n_rows, tiles.residuals)
                add_powers(span, tiles, curvature)
            elif sample.kind != NO_HESSIAN:
                add_matrices(span, sample, scratch, curvature)
        n_logits = tiles.residuals.rows
        n_matrices = n_logits if sample.kind == PER_CLASS else 1
        width = sample.size * (n_logits if sample.kind == CROSSED else 1)
        for m in range(n_matrices):
            waiting, n_waiting = part_of(scratch.waiting, m, n_matrices), int(scratch.n_waiting[m])
            if n_waiting > 0:
                add_gram(at(curvature, m * sample.size, 0), waiting, width, n_waiting, 0, 0)

    return add_logistic


@record
class Collection:
    sums: PassSums
    centre: View
    places: View
    # (logits, N_TOTALS) and (logits, 1 + d).
    totals: View
    slopes: View


@cache
def collecting_kernel(segment: SegmentKernels) -> Kernel[NoAreas, Collection]:
    add_slopes = slopes_adder(segment)

    @Kernel
    def collect_parts(task: int, scratch: NoAreas, given: Collection) -> None:
        """Add the parts' totals and gradients to the whole pass's."""
        sums = given.sums
        for part in range(sums.n_parts):
            totals, gradient = (
                part_of(sums.totals, part, sums.n_parts),
                part_of(sums.gradients, part, sums.n_parts),
            )
            add_slopes(given.slopes, gradient, totals, given.centre, given.places, 1.0)
            for cell in range(given.totals.rows * given.totals.stride):
                given.totals[cell] += totals[cell]

    return collect_parts
