"""One pass for a stack of logistic models, whose logits are multiplied as if they were one model's.

So each cell is read once, and the products are those of matrices. A stack has at least three logits, since a
segment takes two rows of scores for one logit.
"""

from functools import cache

from fastclf.kernels.logistic import PassSums, tiles_of
from fastclf.kernels.products import fill
from fastclf.kernels.residuals import add_residuals, note_labels
from fastclf.kernels.segment import GradientAreas, SegmentKernels, Span
from fastclf.machinery.launch import Kernel
from fastclf.machinery.parts import part_of
from fastclf.machinery.records import Area, record
from fastclf.machinery.simd import lanes, load, store
from fastclf.machinery.views import View, at, rows_of

LEAST_LOGITS = 3


@record
class StackPass:
    source: View
    centre: View
    weights: View
    codes: View
    # (training sets, the batch's rows), of which the source starts at row `start`.
    row_weights: View
    start: int
    # For each model: its training set, and the two rows of its `Labels.lookup`.
    sets: View
    lookups: View
    n_logits: int
    sums: PassSums


@record
class StackAreas:
    gradient_areas: GradientAreas
    # The scores of a model with two classes.
    pair: Area


@cache
def stack_kernel(segment: SegmentKernels) -> Kernel[StackAreas, StackPass]:
    multiply, add_transposed = segment.multiply, segment.add_transposed

    @Kernel
    def add_stack(task: int, scratch: StackAreas, given: StackPass) -> None:
        """Add one part of the rows to that part's totals and gradient, for every model."""
        sums, tiles, n_logits = given.sums, scratch.gradient_areas, given.n_logits
        totals, gradient = (
            part_of(sums.totals, task, sums.n_parts),
            part_of(sums.gradients, task, sums.n_parts),
        )
        n_all, scores, residuals = given.codes.stride, tiles.scores, tiles.residuals
        fill(residuals, residuals.rows, residuals.stride, 0.0)
        for tile in tiles_of(n_all, scores.stride, task, sums.n_parts):
            first = tile * scores.stride
            n_rows = min(scores.stride, n_all - first)
            span = Span(given.source, first, n_rows, first + 2 * n_rows, given.centre)
            multiply(span, given.weights, False, tiles)
            for model in range(given.sets.stride):
                row_weights = at(given.row_weights, given.sets[model], given.start)
                lookup = rows_of(given.lookups, 2 * model, 2 * model + 2)
                note_labels(given.codes, row_weights, lookup, first, n_rows, tiles.per_row)
                low, high = model * n_logits, (model + 1) * n_logits
                own = rows_of(scores, low, high)
                if n_logits == 1:
                    fill(scratch.pair, 1, scores.stride, 0.0)
                    for i in range(0, scores.stride, 2 * lanes(scores)):
                        store(scratch.pair, 1, i, load(own, 0, i, 2))
                    own = scratch.pair
                add_residuals(
                    own,
                    tiles.per_row,
                    n_rows,
                    rows_of(residuals, low, high),
                    rows_of(totals, low, high),
                    False,
                )
            add_transposed(span, tiles, gradient)

    return add_stack


@record
class StackScoring:
    source: View
    centre: View
    weights: View
    n_parts: int
    # (logits, the source's rows)
    out: View


@cache
def stack_scoring_kernel(segment: SegmentKernels) -> Kernel[GradientAreas, StackScoring]:
    multiply = segment.multiply

    @Kernel
    def score_stack(task: int, scratch: GradientAreas, given: StackScoring) -> None:
        """out = the logits, for one part of the rows."""
        scores, out = scratch.scores, given.out
        for tile in tiles_of(out.stride, scores.stride, task, given.n_parts):
            first = tile * scores.stride
            n_rows = min(scores.stride, out.stride - first)
            multiply(
                Span(given.source, first, n_rows, first + 2 * n_rows, given.centre),
                given.weights,
                False,
                scratch,
            )
            for k in range(out.rows):
                for i in range(n_rows):
                    out[k, first + i] = scores[k, i]

    return score_stack
