"""From a tile of scores to the logistic loss and its residuals, with rows in the vector lanes."""

from fastclf.kernels.outputs import exponentiate
from fastclf.machinery.compiling import routine
from fastclf.machinery.elementary import log1p
from fastclf.machinery.simd import broadcast, fma, lane_sum, lanes, load, maximum, select, store
from fastclf.machinery.target import PANEL
from fastclf.machinery.views import View, at

# Lines of the facts, which hold one number for each row of the tile.
LABEL, WEIGHT, SCALE, SHORTFALL, LEVERAGE, CHANCE = range(6)
N_FACTS = 6
# Columns of the tallies, which have a line for each line of weights. The last three use the first line only.
INTERCEPT_GRADIENT, CURVATURE, LOSS, TOTAL_WEIGHT, N_UNSURE = range(5)
N_TALLIES = 5
# A row whose loss is below this is on the right side of every boundary, with some room.
_SURE_LOSS = 0.5


@routine
def read_labels(codes: View, weights: View, lookup: View, first: int, n_rows: int, facts: View) -> None:
    """Note each row's class and weight.

    lookup (2, codes) gives each code's class and the factor on its weight. A single column stands for
    codes that are their own classes, and all have that factor. The padding gets no weight.
    """
    labels, row_weights, factors = at(facts, LABEL, 0), at(facts, WEIGHT, 0), at(lookup, 1, 0)
    store(
        facts,
        WEIGHT,
        (n_rows - 1) // (PANEL * lanes(facts)) * PANEL * lanes(facts),
        broadcast(facts, 0.0, PANEL),
    )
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
    scores: View, facts: View, n_rows: int, residuals: View, tallies: View, is_anchor: bool
) -> None:
    """Turn scores into probabilities p, set residuals = weight (p - [label is k]), and add to the tallies.

    The CURVATURE is the sum of weight p (1 - p). Scores at an anchor are instead taken off the residuals
    and the intercepts' gradient, and tally nothing else. Rows without weight may hold anything.
    """
    span, zero = PANEL * lanes(scores), broadcast(scores, 0.0, PANEL)
    for i in range(0, n_rows, span):
        label, k_lanes = load(facts, LABEL, i, PANEL), zero
        top = own = load(scores, 0, i, PANEL)
        for k in range(1, scores.rows):
            score, k_lanes = load(scores, k, i, PANEL), k_lanes + 1.0
            top, own = maximum(score, top), select(label == k_lanes, score, own)
        store(facts, SCALE, i, exponentiate(scores, i, top))
        store(facts, SHORTFALL, i, top - own)
    losses = weight_sum = unsure = zero
    for i in range(0, n_rows, span):
        total, weight = load(facts, SCALE, i, PANEL), load(facts, WEIGHT, i, PANEL)
        store(facts, SCALE, i, select(total > 0.0, 1.0 / total, 0.0))
        loss = select(weight > 0.0, load(facts, SHORTFALL, i, PANEL) + log1p(total - 1.0), 0.0)
        losses, weight_sum = fma(weight, loss, losses), weight_sum + weight
        unsure += select(loss < _SURE_LOSS, zero, 1.0)
    if not is_anchor:
        tallies[LOSS] += lane_sum(losses)
        tallies[TOTAL_WEIGHT] += lane_sum(weight_sum)
        tallies[N_UNSURE] += lane_sum(unsure)

    for line in range(residuals.rows):
        k, gradient, curvature = line + scores.rows - residuals.rows, zero, zero
        for i in range(0, n_rows, span):
            p = load(scores, k, i, PANEL) * load(facts, SCALE, i, PANEL)
            weight = load(facts, WEIGHT, i, PANEL)
            residual = weight * select(load(facts, LABEL, i, PANEL) == k, p - 1.0, p)
            store(scores, k, i, p)
            store(residuals, line, i, load(residuals, line, i, PANEL) - residual if is_anchor else residual)
            gradient, curvature = gradient + residual, fma(weight * p, 1.0 - p, curvature)
        tallies[line, INTERCEPT_GRADIENT] += -lane_sum(gradient) if is_anchor else lane_sum(gradient)
        tallies[line, CURVATURE] += 0.0 if is_anchor else lane_sum(curvature)
