"""The logistic loss and gradient of a few consecutive rows, which the exact and mini-batch fits share."""

from collections.abc import Callable
from functools import cache

from fastclf.kernels.residuals import INTERCEPT_GRADIENT, N_PER_ROW, Labels, add_residuals, read_labels
from fastclf.kernels.segment import GradientAreas, SegmentKernels, Span
from fastclf.machinery import target
from fastclf.machinery.compiling import inline
from fastclf.machinery.views import View

# A tile of this many cells leaves room in the first-level cache for its transpose and its scores.
_TILE_CELLS = 4096


def tile_rows(tile_columns: int, n_classes: int, itemsize: int) -> int:
    return target.tile_rows(max(tile_columns, n_classes), itemsize, _TILE_CELLS * itemsize)


def gradient_areas(tile_columns: int, n_categorical: int, n_classes: int, itemsize: int) -> GradientAreas:
    """A segment that makes no tiles has no `tile_columns`."""
    n_rows = tile_rows(tile_columns, n_classes, itemsize)
    return GradientAreas(
        staging=(n_rows, tile_columns),
        columns=(1 + target.padded(tile_columns, itemsize), n_rows),
        rows=(n_rows, target.staggered(tile_columns, itemsize)),
        scores=(n_classes, n_rows),
        residuals=(1 if n_classes == 2 else n_classes, n_rows),
        per_row=(N_PER_ROW, n_rows),
        per_class=(n_rows if n_categorical else 1, target.padded(n_classes, itemsize)),
        slots=(n_categorical, n_rows),
    )


@cache
def gradient_adder(
    segment: SegmentKernels,
) -> Callable[[Span, Labels, View, View, GradientAreas, View, View], None]:
    multiply, add_transposed = segment.multiply, segment.add_transposed

    @inline
    def add_gradient(
        span: Span,
        labels: Labels,
        weights: View,
        anchor: View,
        scratch: GradientAreas,
        gradient: View,
        totals: View,
    ) -> None:
        """Add the rows' gradient at `weights`, less that at `anchor` if it has any rows, and their totals."""
        read_labels(labels, span.first, span.n_rows, scratch.per_row)
        for turn in range(2 if anchor.rows else 1):
            is_anchor = turn == 1
            multiply(span, anchor if is_anchor else weights, is_anchor, scratch)
            add_residuals(scratch.scores, scratch.per_row, span.n_rows, scratch.residuals, totals, is_anchor)
        add_transposed(span, scratch, gradient)

    return add_gradient


@cache
def slopes_adder(segment: SegmentKernels) -> Callable[[View, View, View, View, View, float], None]:
    add_column_slopes = segment.add_slopes

    @inline
    def add_slopes(
        slopes: View, gradient: View, totals: View, centre: View, places: View, scale: float
    ) -> None:
        """slopes (logits, 1 + d) += scale times the gradient of theta, from what the rows added up."""
        for k in range(slopes.rows):
            slopes[k, 0] += scale * totals[k, INTERCEPT_GRADIENT]
            add_column_slopes(slopes, gradient, k, totals[k, INTERCEPT_GRADIENT], centre, places, scale)

    return add_slopes
