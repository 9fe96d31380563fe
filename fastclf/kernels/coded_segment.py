"""The products of rows with categorical columns: the dense ones of their numbers, and a lookup for each code.

Weights and sums are flat. They hold the numbers' part as `dense_segment` has it, and then a row for each
slot. The centre holds the numbers' centre, and at its end that of all d features, with 0 for the numbers.
As with CSR rows, the levels' centre is folded into the intercepts.
"""

from fastclf.kernels import dense_segment
from fastclf.kernels.codes import NUMBERS, PLACES, add_terms, add_to_slots, read_slots, slot_width
from fastclf.kernels.csr_curvature import add_sparse_outer
from fastclf.kernels.reading import WIDTH, table_at
from fastclf.kernels.scores import logits_of
from fastclf.kernels.segment import GradientAreas, Gram, SegmentKernels, Span
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.target import CACHE_LINE, padded
from fastclf.machinery.views import View, as_integers, at, reshaped

_LINE_CELLS, _TILE_CELLS = CACHE_LINE // 8, padded(1, 8)
# A matrix product does 16 cells for each one that is added singly, so it serves rows that are a quarter full.
DENSE_OUTER = 4


@inline
def _padded(n_numbers: int) -> int:
    return -(-n_numbers // _TILE_CELLS) * _TILE_CELLS


@inline
def slots_start(height: int, width: int) -> int:
    """Where the slots' rows start, after a numbers' part of this shape."""
    return -(-height * width // _LINE_CELLS) * _LINE_CELLS


@inline
def _parts(flat: View, height: int, width: int, n_logits: int) -> tuple[View, View]:
    of_slots = at(flat, 0, slots_start(height, width))
    return reshaped(flat, height, width), reshaped(of_slots, 0, slot_width(n_logits))


@inline
def _of_numbers(span: Span) -> Span:
    return Span(table_at(span.source, NUMBERS), span.first, span.n_rows, span.following, span.centre)


@routine
def _lay_out(theta: View, centre: View, places: View, weights: View) -> None:
    d = theta.stride - 1
    of_numbers, terms = _parts(weights, theta.rows, 1 + places.stride, theta.rows)
    shares = at(centre, 0, centre.stride - d)
    for k in range(theta.rows):
        coef, shift = at(theta, k, 1), 0.0
        for j in range(d):
            terms[j, k] = coef[j]
            shift += coef[j] * shares[j]
        of_numbers[k, 0] = theta[k, 0] - shift
        for j in range(places.stride):
            of_numbers[k, 1 + j] = coef[places[j]]


@inline
def _multiply(span: Span, weights: View, is_repeated: bool, scratch: GradientAreas) -> None:
    n_logits, slots = scratch.residuals.rows, as_integers(scratch.slots)
    of_numbers, terms = _parts(weights, n_logits, 1 + scratch.staging.stride, n_logits)
    dense_segment.multiply(_of_numbers(span), of_numbers, is_repeated, scratch)
    if not is_repeated:
        read_slots(span.source, span.first, span.n_rows, slots)
    add_terms(logits_of(scratch.scores), terms, slots, span.n_rows, scratch.per_class)


@inline
def _add_transposed(span: Span, scratch: GradientAreas, gradient: View) -> None:
    n_logits, slots = scratch.residuals.rows, as_integers(scratch.slots)
    of_numbers, sums = _parts(gradient, n_logits, _padded(scratch.staging.stride), n_logits)
    dense_segment.add_transposed(_of_numbers(span), scratch, of_numbers)
    add_to_slots(sums, scratch.residuals, slots, span.n_rows, scratch.per_class)


@routine
def _add_slopes(
    slopes: View, gradient: View, logit: int, residual_sum: float, centre: View, places: View, scale: float
) -> None:
    d, coef = slopes.stride - 1, at(slopes, logit, 1)
    of_numbers, sums = _parts(gradient, slopes.rows, _padded(places.stride), slopes.rows)
    shares = at(centre, 0, centre.stride - d)
    for j in range(d):
        coef[j] += scale * (sums[j, logit] - residual_sum * shares[j])
    for j in range(places.stride):
        coef[places[j]] += scale * of_numbers[logit, j]


@inline
def _add_powers(span: Span, scratch: GradientAreas, sums: View) -> None:
    """A level's cells are 0 or 1, so one sum gives all of its powers."""
    n_logits, slots = scratch.residuals.rows, as_integers(scratch.slots)
    of_numbers, of_slots = _parts(sums, 3 * n_logits, _padded(scratch.staging.stride), n_logits)
    dense_segment.add_powers(_of_numbers(span), scratch, of_numbers)
    add_to_slots(of_slots, scratch.residuals, slots, span.n_rows, scratch.per_class)


@routine
def _weigh_squares(span: Span, gains: View, scratch: GradientAreas, out: View) -> None:
    places, slots = table_at(span.source, PLACES), as_integers(scratch.slots)
    cells, by_row, by_column = dense_segment.centred_cells(_of_numbers(span), scratch)
    for i in range(span.n_rows):
        total = 0.0
        for j in range(places.stride):
            total += gains[1 + places[j]] * cells[i * by_row + j * by_column] ** 2
        for c in range(slots.rows):
            total += gains[1 + slots[c, i]] if slots[c, i] < span.source[WIDTH] else 0.0
        out[i] = total


@routine
def _add_dense_outer(span: Span, i: int, gram: Gram, scratch: GradientAreas) -> int:
    places, slots, d = table_at(span.source, PLACES), as_integers(scratch.slots), span.source[WIDTH]
    numbers, by_row, by_column = dense_segment.centred_cells(_of_numbers(span), scratch)
    for k in range(gram.factors.stride):
        part, factor = at(gram.waiting, gram.n_waiting, k * gram.size), gram.factors[k]
        for place in range(gram.size):
            part[place] = 0.0
        for j in range(places.stride):
            part[_place_of(places[j], gram)] = factor * numbers[i * by_row + j * by_column]
        for c in range(slots.rows):
            if slots[c, i] < d:
                part[_place_of(slots[c, i], gram)] = factor
        part[0] = factor
    return dense_segment.wait_for_more(gram)


@inline
def _place_of(feature: int, gram: Gram) -> int:
    return int(gram.places[feature]) if gram.places.stride else 1 + feature


@routine
def _add_outer(span: Span, i: int, gram: Gram, scratch: GradientAreas) -> int:
    places, slots, d = table_at(span.source, PLACES), as_integers(scratch.slots), span.source[WIDTH]
    if gram.size <= DENSE_OUTER * (places.stride + slots.rows):
        return _add_dense_outer(span, i, gram, scratch)
    numbers, by_row, by_column = dense_segment.centred_cells(_of_numbers(span), scratch)
    cells, found, count, j, c = gram.waiting, as_integers(at(gram.waiting, 1, 0)), 1, 0, 0
    cells[0], found[0] = 1.0, 0
    # The numbers and the levels are merged in the order of the features.
    while j < places.stride or c < slots.rows:
        if c < slots.rows and (j == places.stride or not places[j] < slots[c, i] < d):
            feature, cell, c = int(slots[c, i]), 1.0, c + 1
        else:
            feature, cell, j = places[j], numbers[i * by_row + j * by_column], j + 1
        place = _place_of(feature, gram) if feature < d else 0
        if place:
            cells[count], found[count], count = cell, place, count + 1
    add_sparse_outer(gram.matrix, gram.factors, gram.size, found, cells, count)
    return 0


KERNELS = SegmentKernels(
    _lay_out, _multiply, _add_transposed, _add_slopes, _add_powers, _weigh_squares, _add_outer
)
