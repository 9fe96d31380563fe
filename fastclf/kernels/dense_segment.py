"""The products of rows whose every cell is read. Weights are theta, and a gradient is (logits, padded d).

The next rows are prefetched in three shares: while centring, in the product, and in the transposed product.
"""

from fastclf.kernels.centring import as_columns, as_rows
from fastclf.kernels.products import (
    add_centred_dots,
    add_centred_squares,
    add_dots,
    add_gram,
    add_product,
    dots_pay,
    fill,
)
from fastclf.kernels.reading import BY_COLUMNS, fetch, upcoming
from fastclf.kernels.scores import linear_scores, start_at_intercepts, weighted_squares
from fastclf.kernels.segment import GradientAreas, Gram, SegmentKernels, Span
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.simd import lanes, load, sqrt, store
from fastclf.machinery.views import View, at


@inline
def _lay_out(theta: View, centre: View, places: View, weights: View) -> None:
    for k in range(theta.rows):
        for j in range(theta.stride):
            weights[k, j] = theta[k, j]


@inline
def _tiles_made(source: View, scratch: GradientAreas) -> tuple[bool, bool]:
    """Whether to fill scratch.rows, and .columns. With few logits or columns, one serves both products."""
    n_logits, n_columns, columns = scratch.residuals.rows, scratch.staging.stride, scratch.columns
    if n_columns <= lanes(columns) or (source[BY_COLUMNS] and dots_pay(n_logits, columns.stride, columns)):
        return False, True
    return True, source[BY_COLUMNS] != 0 or not dots_pay(n_logits, n_columns, columns)


@inline
def centred_cells(span: Span, scratch: GradientAreas) -> tuple[View, int, int]:
    """The tile that `multiply` has left, with the steps from one row to the next, and one column."""
    if _tiles_made(span.source, scratch)[0]:
        return scratch.rows, scratch.rows.stride, 1
    return at(scratch.columns, 1, 0), 1, scratch.columns.stride


@routine
def multiply(span: Span, weights: View, is_repeated: bool, scratch: GradientAreas) -> None:
    source, first, n_rows, following, centre = span
    n_columns, (has_rows, has_columns) = weights.stride - 1, _tiles_made(source, scratch)
    ahead, n_ahead = upcoming(source, following, n_rows)
    share = n_ahead // 3
    fetched = scratch.staging if is_repeated else fetch(source, first, n_rows, scratch.staging)
    if has_columns:
        if not is_repeated:
            fill(scratch.columns, 1, n_rows, 1.0)
            as_columns(source, fetched, n_rows, n_columns, centre, at(scratch.columns, 1, 0), ahead, share)
            if has_rows:
                as_rows(source, fetched, n_rows, n_columns, centre, scratch.rows)
        linear_scores(scratch.scores, weights, scratch.columns, n_rows, ahead + share, share)
        return
    logits, slopes, early = start_at_intercepts(scratch.scores, weights, n_rows), at(weights, 0, 1), 0
    if not is_repeated:
        # The first logit's product also centres the rows, for the other logits and for the gradient.
        early = 2 * share // weights.rows
        add_centred_dots(logits, slopes, fetched, n_rows, n_columns, centre, scratch.rows, ahead, early)
        logits, slopes = at(logits, 1, 0), at(slopes, 1, 0)
    add_dots(logits, slopes, scratch.rows, logits.rows, n_rows, n_columns, ahead + early, 2 * share - early)


@routine
def add_transposed(span: Span, scratch: GradientAreas, gradient: View) -> None:
    residuals, n_columns, (has_rows, _) = (
        scratch.residuals,
        scratch.staging.stride,
        _tiles_made(span.source, scratch),
    )
    ahead, n_ahead = upcoming(span.source, span.following, span.n_rows)
    ahead, share = ahead + 2 * (n_ahead // 3), n_ahead // 3
    if has_rows:
        add_product(gradient, residuals, scratch.rows, residuals.rows, n_columns, span.n_rows, ahead, share)
    else:
        columns = at(scratch.columns, 1, 0)
        add_dots(gradient, residuals, columns, residuals.rows, n_columns, span.n_rows, ahead, share)


@inline
def _add_slopes(
    slopes: View, gradient: View, logit: int, residual_sum: float, centre: View, places: View, scale: float
) -> None:
    for j in range(slopes.stride - 1):
        slopes[logit, 1 + j] += scale * gradient[logit, j]


@inline
def _weigh_squares(span: Span, gains: View, scratch: GradientAreas, out: View) -> None:
    _, has_columns = _tiles_made(span.source, scratch)
    if has_columns:
        weighted_squares(out, at(gains, 0, 1), scratch.columns, gains.stride - 1, span.n_rows)
    else:
        fill(out, 1, span.n_rows, 0.0)
        add_centred_squares(out, at(gains, 0, 1), scratch.rows, span.n_rows, gains.stride - 1, None, 0, 0)


@routine
def _raise_power(tile: View, height: int, width: int, is_square: bool) -> None:
    """From z to z^2, or from that to |z|^3."""
    for i in range(height):
        for j in range(0, width, 2 * lanes(tile)):
            cells = load(tile, i, j, 2)
            store(tile, i, j, cells * (sqrt(cells) if is_square else cells))


@inline
def add_powers(span: Span, scratch: GradientAreas, sums: View) -> None:
    n_columns, (has_rows, _) = scratch.staging.stride, _tiles_made(span.source, scratch)
    for power in range(3):
        if power and has_rows:
            _raise_power(scratch.rows, span.n_rows, n_columns, power == 2)
        elif power:
            _raise_power(at(scratch.columns, 1, 0), n_columns, span.n_rows, power == 2)
        add_transposed(span, scratch, at(sums, power * scratch.residuals.rows, 0))


@routine
def _add_outer(span: Span, i: int, gram: Gram, scratch: GradientAreas) -> int:
    """Rows wait until there are enough for a matrix product. It may write two registers beyond one."""
    row, (has_rows, _) = at(scratch.rows, i, 0), _tiles_made(span.source, scratch)
    for j in range(0 if has_rows else scratch.staging.stride):
        row[j] = scratch.columns[1 + j, i]
    for k in range(gram.factors.stride):
        part, factor, j = at(gram.waiting, gram.n_waiting, k * gram.size), gram.factors[k], 0
        for column in range(gram.places.stride):
            part[gram.places[column]] = factor * row[column]
        while j < gram.size - 1 and not gram.places.stride:
            store(part, 0, 1 + j, load(row, 0, j, 2) * factor)
            j += 2 * lanes(row)
        part[0] = factor
    return wait_for_more(gram)


@inline
def wait_for_more(gram: Gram) -> int:
    """After one more row was put in `waiting`: how many are there, once a full set has been added."""
    if gram.n_waiting + 1 < gram.waiting.rows:
        return gram.n_waiting + 1
    add_gram(gram.matrix, gram.waiting, gram.factors.stride * gram.size, gram.waiting.rows, 0, 0)
    return 0


KERNELS = SegmentKernels(
    _lay_out, multiply, add_transposed, _add_slopes, add_powers, _weigh_squares, _add_outer
)
