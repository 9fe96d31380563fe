"""From a tile of scores to the logistic loss and its residuals, with rows in the vector lanes."""

from fastclf.kernels.outputs import exponentiate
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.elementary import log1p
from fastclf.machinery.records import record
from fastclf.machinery.simd import (
    Vector,
    broadcast,
    fma,
    lane_sum,
    lanes,
    load,
    maximum,
    minimum,
    select,
    store,
)
from fastclf.machinery.target import PANEL
from fastclf.machinery.views import View, at

# The rows of the area `per_row`, which each hold one number for each of the tile's rows.
# REST is the probability of all classes but the likeliest.
LABEL, WEIGHT, SCALE, SHORTFALL, REST, LEVERAGE, CHANCE = range(7)
N_PER_ROW = 7
# The columns of the totals, which have a row for each logit. The last three use the first row only.
INTERCEPT_GRADIENT, CURVATURE, LOSS, TOTAL_WEIGHT, N_UNSURE = range(5)
N_TOTALS = 5
# A row whose loss is below this is on the right side of every boundary, with some room.
_SURE_LOSS = 0.5


@record
class Labels:
    codes: View
    # Empty if all are 1.
    weights: View
    # (2, codes): each code's class, and the factor on its weight. A single column stands for codes that are
    # their own classes, and all have that factor.
    lookup: View


@inline
def read_labels(given: Labels, first: int, n_rows: int, per_row: View) -> None:
    note_labels(given.codes, given.weights, given.lookup, first, n_rows, per_row)


@routine
def note_labels(codes: View, weights: View, lookup: View, first: int, n_rows: int, per_row: View) -> None:
    """Note each row's LABEL and WEIGHT, from the fields of `Labels`. The padding gets no weight."""
    panel = PANEL * lanes(per_row)
    labels, row_weights, factors = at(per_row, LABEL, 0), at(per_row, WEIGHT, 0), at(lookup, 1, 0)
    store(per_row, WEIGHT, (n_rows - 1) // panel * panel, broadcast(per_row, 0.0, PANEL))
    if lookup.stride == 1:
        factor = factors[0]
        for i in range(n_rows):
            labels[i], row_weights[i] = codes[first + i], factor
    else:
        for i in range(n_rows):
            labels[i], row_weights[i] = lookup[codes[first + i]], factors[codes[first + i]]
    for i in range(n_rows if weights.stride else 0):
        row_weights[i] *= weights[first + i]


@inline
def complement(p: Vector, rest: Vector) -> Vector:
    """1 - p, with all its digits however near 1 p is. A cell of 1e9 multiplies any that are lost."""
    return select(p > 0.5, rest, 1.0 - p)


@inline
def _rest(terms: View, i: int, total: Vector) -> Vector:
    """total - 1 without cancelling, where each row's greatest term is 1."""
    if terms.rows == 2:
        return minimum(load(terms, 0, i, PANEL), load(terms, 1, i, PANEL))
    rest = broadcast(terms, 0.0, PANEL)
    for k in range(terms.rows):
        term = load(terms, k, i, PANEL)
        rest += select(term < 1.0, term, 0.0)
    # Where classes tie for the lead, all but one are part of the rest.
    return select(total < 2.0, rest, total - 1.0)


@routine
def add_residuals(
    scores: View, per_row: View, n_rows: int, residuals: View, totals: View, is_anchor: bool
) -> None:
    """Turn logits into probabilities p, set residuals = weight (p - [label is k]), and add to the totals.

    The CURVATURE is the sum of weight p (1 - p). Scores at an anchor are instead taken off the residuals
    and the intercepts' gradient, and add to nothing else. Rows without weight may hold anything.
    """
    n_lanes, zero = PANEL * lanes(scores), broadcast(scores, 0.0, PANEL)
    for i in range(0, n_rows, n_lanes):
        label, k_lanes = load(per_row, LABEL, i, PANEL), zero
        top = own = load(scores, 0, i, PANEL)
        for k in range(1, scores.rows):
            score, k_lanes = load(scores, k, i, PANEL), k_lanes + 1.0
            top, own = maximum(score, top), select(label == k_lanes, score, own)
        store(per_row, SCALE, i, exponentiate(scores, i, top))
        store(per_row, SHORTFALL, i, top - own)
    losses = weight_sum = unsure = zero
    for i in range(0, n_rows, n_lanes):
        total, weight = load(per_row, SCALE, i, PANEL), load(per_row, WEIGHT, i, PANEL)
        scale, rest = select(total > 0.0, 1.0 / total, 0.0), _rest(scores, i, total)
        store(per_row, SCALE, i, scale)
        store(per_row, REST, i, rest * scale)
        loss = select(weight > 0.0, load(per_row, SHORTFALL, i, PANEL) + log1p(rest), 0.0)
        losses, weight_sum = fma(weight, loss, losses), weight_sum + weight
        unsure += select(loss < _SURE_LOSS, zero, 1.0)
    if not is_anchor:
        totals[LOSS] += lane_sum(losses)
        totals[TOTAL_WEIGHT] += lane_sum(weight_sum)
        totals[N_UNSURE] += lane_sum(unsure)

    for logit in range(residuals.rows):
        k, gradient, curvature = logit + scores.rows - residuals.rows, zero, zero
        for i in range(0, n_rows, n_lanes):
            p = load(scores, k, i, PANEL) * load(per_row, SCALE, i, PANEL)
            weight = load(per_row, WEIGHT, i, PANEL)
            store(scores, k, i, p)
            others = complement(p, load(per_row, REST, i, PANEL))
            residual = weight * select(load(per_row, LABEL, i, PANEL) == k, zero - others, p)
            store(residuals, logit, i, load(residuals, logit, i, PANEL) - residual if is_anchor else residual)
            gradient, curvature = gradient + residual, fma(weight * p, others, curvature)
        totals[logit, INTERCEPT_GRADIENT] += -lane_sum(gradient) if is_anchor else lane_sum(gradient)
        totals[logit, CURVATURE] += 0.0 if is_anchor else lane_sum(curvature)
