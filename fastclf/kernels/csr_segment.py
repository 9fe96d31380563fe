"""The products of CSR rows, which read only their entries.

Weights and gradients are stored a column to a row, with the logits across. Centring would fill the rows in,
so the centre is folded into the weights' intercepts, and taken out of the gradient afterwards.
"""

from fastclf.kernels.csr import OUTER, POWERS, PRODUCT, SQUARED_PRODUCT, TRANSPOSED_PRODUCT
from fastclf.kernels.products import fill
from fastclf.kernels.scores import logits_of
from fastclf.kernels.segment import GradientAreas, Gram, SegmentKernels, Span
from fastclf.machinery.compiling import call_address, inline
from fastclf.machinery.views import View, reshaped, rows_of


@inline
def _lay_out(theta: View, centre: View, places: View, weights: View) -> None:
    for k in range(theta.rows):
        shift = 0.0
        for j in range(1, theta.stride):
            weights[j, k] = theta[k, j]
            shift += theta[k, j] * centre[j - 1]
        weights[0, k] = theta[k, 0] - shift


@inline
def linear_scores(
    source: View, first: int, n_rows: int, weights: View, scores: View, per_class: View
) -> None:
    fill(scores, scores.rows, n_rows, 0.0)
    call_address(source[PRODUCT], source, first, n_rows, weights, logits_of(scores), per_class)


@inline
def _multiply(span: Span, weights: View, is_repeated: bool, scratch: GradientAreas) -> None:
    linear_scores(span.source, span.first, span.n_rows, weights, scratch.scores, scratch.per_class)


@inline
def _add_transposed(span: Span, scratch: GradientAreas, gradient: View) -> None:
    source, first, n_rows, _, _ = span
    call_address(
        source[TRANSPOSED_PRODUCT], source, first, n_rows, scratch.residuals, gradient, scratch.per_class
    )


@inline
def _add_slopes(
    slopes: View, gradient: View, logit: int, residual_sum: float, centre: View, places: View, scale: float
) -> None:
    for j in range(slopes.stride - 1):
        slopes[logit, 1 + j] += scale * (gradient[j, logit] - residual_sum * centre[j])


@inline
def _weigh_squares(span: Span, gains: View, scratch: GradientAreas, out: View) -> None:
    (source, first, n_rows, _, _), by_column = span, reshaped(gains, gains.stride, 1)
    call_address(
        source[SQUARED_PRODUCT], source, first, n_rows, by_column, rows_of(out, 0, 1), scratch.per_class
    )


@inline
def _add_powers(span: Span, scratch: GradientAreas, sums: View) -> None:
    source, first, n_rows, _, centre = span
    call_address(source[POWERS], source, first, n_rows, scratch.residuals, sums, centre, scratch.per_class)


@inline
def _add_outer(span: Span, i: int, gram: Gram, scratch: GradientAreas) -> int:
    source = span.source
    call_address(
        source[OUTER], source, span.first + i, gram.size, gram.factors, gram.places, gram.waiting, gram.matrix
    )
    return 0


KERNELS = SegmentKernels(
    _lay_out, _multiply, _add_transposed, _add_slopes, _add_powers, _weigh_squares, _add_outer
)
