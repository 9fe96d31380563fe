"""The Hessian times a vector v, from probabilities that a pass has kept.

A row adds z times its weight p_k (dz_k - p . dz) for each class k, where dz = v z is the change in its
scores.
"""

from functools import cache

from fastclf.kernels.logistic import PassSums, tiles_of
from fastclf.kernels.residuals import INTERCEPT_GRADIENT, LABEL, SCALE, SHORTFALL, WEIGHT, Labels, read_labels
from fastclf.kernels.segment import GradientAreas, SegmentKernels, Span
from fastclf.machinery.compiling import routine
from fastclf.machinery.launch import Kernel
from fastclf.machinery.parts import part_of
from fastclf.machinery.records import record
from fastclf.machinery.simd import broadcast, fma, lane_sum, lanes, load, select, store
from fastclf.machinery.target import PANEL
from fastclf.machinery.views import View, at


@record
class Product:
    source: View
    centre: View
    labels: Labels
    # v, in the segment's layout.
    weights: View
    kept: View
    sums: PassSums


@routine
def _weigh_changes(p: View, n_rows: int, scratch: GradientAreas, totals: View) -> None:
    """From changes in the scores to changes in the residuals.

    They are measured from the row's own class, or else a certain row's would cancel to noise.
    """
    changes, per_row, residuals = scratch.scores, scratch.per_row, scratch.residuals
    n_lanes, zero = PANEL * lanes(p), broadcast(p, 0.0, PANEL)
    for i in range(0, n_rows, n_lanes):
        label, own, mean = load(per_row, LABEL, i, PANEL), zero, zero
        for k in range(changes.rows):
            own = select(label == k, load(changes, k, i, PANEL), own)
        for k in range(changes.rows):
            mean = fma(load(p, k, i, PANEL), load(changes, k, i, PANEL) - own, mean)
        store(per_row, SHORTFALL, i, own)
        store(per_row, SCALE, i, mean)
    for logit in range(residuals.rows):
        k, total = logit + changes.rows - residuals.rows, zero
        for i in range(0, n_rows, n_lanes):
            change, weight = load(changes, k, i, PANEL), load(per_row, WEIGHT, i, PANEL)
            change = (change - load(per_row, SHORTFALL, i, PANEL)) - load(per_row, SCALE, i, PANEL)
            residual = select(weight > 0.0, weight * load(p, k, i, PANEL) * change, 0.0)
            store(residuals, logit, i, residual)
            total += residual
        totals[logit, INTERCEPT_GRADIENT] += lane_sum(total)


@cache
def product_kernel(segment: SegmentKernels) -> Kernel[GradientAreas, Product]:
    multiply, add_transposed = segment.multiply, segment.add_transposed

    @Kernel
    def add_hessian_product(task: int, scratch: GradientAreas, given: Product) -> None:
        """Add one part of the rows to that part's totals and gradient."""
        sums, n_all, tile_rows = given.sums, given.labels.codes.stride, scratch.scores.stride
        totals, gradient = (
            part_of(sums.totals, task, sums.n_parts),
            part_of(sums.gradients, task, sums.n_parts),
        )
        for tile in tiles_of(n_all, tile_rows, task, sums.n_parts):
            first = tile * tile_rows
            n_rows = min(tile_rows, n_all - first)
            span = Span(given.source, first, n_rows, first + 2 * n_rows, given.centre)
            read_labels(given.labels, first, n_rows, scratch.per_row)
            multiply(span, given.weights, False, scratch)
            _weigh_changes(at(given.kept, tile * scratch.scores.rows, 0), n_rows, scratch, totals)
            add_transposed(span, scratch, gradient)

    return add_hessian_product
