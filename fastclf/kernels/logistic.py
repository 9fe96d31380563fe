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
from fastclf.kernels.residuals import CHANCE, LEVERAGE, SCALE, WEIGHT, Labels
from fastclf.kernels.scores import logits_of
from fastclf.kernels.segment import GradientAreas, SegmentKernels, Span
from fastclf.machinery import target
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.launch import Kernel
from fastclf.machinery.parts import part_of
from fastclf.machinery.records import Area, NoAreas, record
from fastclf.machinery.simd import any_lane, broadcast, fma, lane_sum, lanes, load, minimum, select, store
from fastclf.machinery.views import View, as_integers, at, rows_of

# Which matrices to sum. POOLED: one, with h summed over the classes. PER_CLASS: one for each class.
# CROSSED: weight (p z)(p z)' for all classes side by side, whose blocks off the diagonal are the
# Hessian's, negated.
NO_HESSIAN, POOLED, PER_CLASS, CROSSED = range(4)
# Smaller factors would make subnormal products, which are slow.
_NEGLIGIBLE = 1e-15


@record
class HessianSample:
    kind: int
    # A row's chance is weight h (1/2 + its leverage) / threshold, up to 1. A threshold of 0 takes every row.
    threshold: float
    # A row's leverage is the sum of gains[1 + j] x_j^2.
    gains: View
    # Of each matrix.
    size: int


@record
class PassSums:
    """Each view has a part for each task. A part of the matrices is (count, size, padded size)."""

    n_parts: int
    totals: View
    gradients: View
    matrices: View


@record
class LogisticPass:
    source: View
    centre: View
    labels: Labels
    weights: View
    sample: HessianSample
    sums: PassSums


@record
class PassAreas:
    gradient_areas: GradientAreas
    # For each matrix: its rows that wait for a product, their number, and its chances less the rows taken.
    picked: Area
    n_waiting: Area
    owed: Area
    # Which of a tile's rows are taken.
    picks: Area


def pass_areas(
    gradient_areas: GradientAreas, tile_rows: int, n_matrices: int, size: int, depth: int, itemsize: int
) -> PassAreas:
    """Each product of a Hessian takes `depth` rows."""
    per_matrix = 1, target.padded(n_matrices, itemsize)
    picked = n_matrices * depth, target.staggered(size + target.padded(1, itemsize), itemsize)
    return PassAreas(
        gradient_areas=gradient_areas,
        picked=picked,
        n_waiting=per_matrix,
        owed=per_matrix,
        picks=(1, tile_rows + 1),
    )


@routine
def _weigh_rows(p: View, n_rows: int, threshold: float, is_crossed: bool, per_row: View) -> float:
    """Note each row's CHANCE, and the SCALE of its z if it is taken. Gives the chances' sum."""
    total = broadcast(p, 0.0, 2)
    for i in range(0, n_rows, 2 * lanes(p)):
        h, weight = broadcast(p, 0.0, 2), load(per_row, WEIGHT, i, 2)
        for k in range(p.rows):
            h = fma(load(p, k, i, 2), 1.0 - load(p, k, i, 2), h)
        chance = broadcast(p, 1.0, 2)
        if threshold:
            chance = minimum(weight * h * (0.5 + load(per_row, LEVERAGE, i, 2)) * (1.0 / threshold), chance)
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


@inline
def _write_scaled(out: View, row: View, n_columns: int, p: View, i: int, root: float) -> None:
    """out = root (p[0] z, p[1] z, ...), or root z if p has no rows. It may write two registers beyond."""
    for k in range(max(1, p.rows)):
        factor = root if not p.rows else root * p[k, i] if p[k, i] > _NEGLIGIBLE else 0.0
        part, j = at(out, 0, k * (1 + n_columns)), 0
        part[0] = factor
        while j < n_columns:
            store(part, 0, 1 + j, load(row, 0, j, 2) * factor)
            j += 2 * lanes(row)


@cache
def _curvature_adder(segment: SegmentKernels) -> Callable[[Span, HessianSample, PassAreas, View], None]:
    weigh_squares, centred_row = segment.weigh_squares, segment.centred_row

    @inline
    def add_curvature(span: Span, sample: HessianSample, scratch: PassAreas, matrices: View) -> None:
        """Pick some of the rows, whose probabilities are in the scores, and multiply whenever enough wait."""
        tiles, kind, size = scratch.gradient_areas, sample.kind, sample.size
        p, per_row, picks = logits_of(tiles.scores), tiles.per_row, as_integers(scratch.picks)
        if sample.threshold:
            weigh_squares(span, sample.gains, tiles, at(per_row, LEVERAGE, 0))
        n_matrices, factors = (
            p.rows if kind == PER_CLASS else 1,
            rows_of(p, 0, p.rows if kind == CROSSED else 0),
        )
        for m in range(n_matrices):
            own = rows_of(p, m, m + 1) if kind == PER_CLASS else p
            owed = scratch.owed[m] + _weigh_rows(own, span.n_rows, sample.threshold, kind == CROSSED, per_row)
            count = _pick(per_row, span.n_rows, scratch.owed[m], picks) if owed > 0.5 else 0
            picked, n_waiting = part_of(scratch.picked, m, n_matrices), int(scratch.n_waiting[m])
            for pick in range(count):
                i = picks[pick]
                row, root = centred_row(span, i, tiles), math.sqrt(per_row[SCALE, i] / per_row[CHANCE, i])
                _write_scaled(at(picked, n_waiting, 0), row, tiles.staging.stride, factors, i, root)
                n_waiting += 1
                if n_waiting == picked.rows:
                    add_gram(at(matrices, m * size, 0), picked, size, n_waiting, 0, 0)
                    n_waiting = 0
            scratch.owed[m], scratch.n_waiting[m] = owed - count, n_waiting

    return add_curvature


@cache
def logistic_kernel(segment: SegmentKernels) -> Kernel[PassAreas, LogisticPass]:
    add_gradient, add_curvature = gradient_adder(segment), _curvature_adder(segment)

    @Kernel
    def add_logistic(task: int, scratch: PassAreas, given: LogisticPass) -> None:
        """Add one part of the rows to that part's totals, gradient and matrices."""
        sums, n_parts, kind, size = given.sums, given.sums.n_parts, given.sample.kind, given.sample.size
        totals, gradient = part_of(sums.totals, task, n_parts), part_of(sums.gradients, task, n_parts)
        matrices, no_anchor = part_of(sums.matrices, task, n_parts), rows_of(given.weights, 0, 0)
        for area in scratch.owed, scratch.n_waiting:
            fill(area, 1, area.stride, 0.0)
        n_all, tile_rows = given.labels.codes.stride, scratch.gradient_areas.scores.stride
        stop = (task + 1) * n_all // n_parts
        for first in range(task * n_all // n_parts, stop, tile_rows):
            n_rows = min(tile_rows, stop - first)
            span = Span(given.source, first, n_rows, first + 2 * n_rows, given.centre)
            add_gradient(
                span, given.labels, given.weights, no_anchor, scratch.gradient_areas, gradient, totals
            )
            if kind != NO_HESSIAN:
                add_curvature(span, given.sample, scratch, matrices)
        n_matrices = scratch.gradient_areas.residuals.rows if kind == PER_CLASS else int(kind != NO_HESSIAN)
        for m in range(n_matrices):
            picked = part_of(scratch.picked, m, n_matrices)
            add_gram(at(matrices, m * size, 0), picked, size, int(scratch.n_waiting[m]), 0, 0)

    return add_logistic


@record
class Collection:
    sums: PassSums
    centre: View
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
            add_slopes(given.slopes, gradient, totals, given.centre, 1.0)
            for cell in range(given.totals.rows * given.totals.stride):
                given.totals[cell] += totals[cell]

    return collect_parts
