"""From a tile of scores to the logistic loss and its residuals, with rows in the vector lanes."""

from fastclf.kernels.outputs import exponentiate
from fastclf.machinery.compiling import routine
from fastclf.machinery.elementary import log1p
from fastclf.machinery.records import record
from fastclf.machinery.simd import broadcast, fma, lane_sum, lanes, load, maximum, select, store
from fastclf.machinery.target import PANEL
from fastclf.machinery.views import View, at

# The rows of the area `per_row`, which each hold one number for each of the tile's rows.
LABEL, WEIGHT, SCALE, SHORTFALL, LEVERAGE, CHANCE = range(6)
N_PER_ROW = 6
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


@routine
def read_labels(given: Labels, first: int, n_rows: int, per_row: View) -> None:
    """Note each row's LABEL and WEIGHT. The padding gets no weight."""
    codes, weights, lookup, panel = given.codes, given.weights, given.lookup, PANEL * lanes(per_row)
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


@routine
def add_residuals(
    scores: View, per_row: View, n_rows: int, residuals: View, totals: View, is_anchor: bool
) -> None:
    """Turn scores into probabilities p, set residuals = weight (p - [label is k]), and add to the totals.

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
        store(per_row, SCALE, i, select(total > 0.0, 1.0 / total, 0.0))
        loss = select(weight > 0.0, load(per_row, SHORTFALL, i, PANEL) + log1p(total - 1.0), 0.0)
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
            residual = weight * select(load(per_row, LABEL, i, PANEL) == k, p - 1.0, p)
            store(scores, k, i, p)
            store(residuals, logit, i, load(residuals, logit, i, PANEL) - residual if is_anchor else residual)
            gradient, curvature = gradient + residual, fma(weight * p, 1.0 - p, curvature)
        totals[logit, INTERCEPT_GRADIENT] += -lane_sum(gradient) if is_anchor else lane_sum(gradient)
        totals[logit, CURVATURE] += 0.0 if is_anchor else lane_sum(curvature)
