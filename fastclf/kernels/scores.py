"""The scorers: from a tile of centred rows to a tile of class scores, with rows in the vector lanes.

tile (1 + d, T) holds a row of ones and then the columns. `fastclf.scorers` gives the layout of
each scorer's weights. All leave scores (K, T), short of each class's offset; the Gaussian ones are
also d / 2 too high, which keeps them near zero, where float32 is most exact.
"""

from fastclf.kernels.products import add_distances, add_product, fill, prefetch_step
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.simd import add_to, broadcast, fma, lanes, load, store
from fastclf.machinery.target import PANEL
from fastclf.machinery.views import View, at, prefetch

# Columns of a panel that stay in the first-level cache while every class reads them.
_CHUNK = 32


@inline
def _halve_and_negate(scores: View, n_classes: int, n_rows: int) -> None:
    for k in range(n_classes):
        for i in range(0, n_rows, 2 * lanes(scores)):
            store(scores, k, i, load(scores, k, i, 2) * -0.5)


@inline
def logits_of(scores: View) -> View:
    """The scores that linear weights give. Of two classes, the first always scores zero."""
    return at(scores, 1 if scores.rows == 2 else 0, 0)


@routine
def linear_scores(scores: View, weights: View, tile: View, n_rows: int, ahead: int, n_ahead: int) -> None:
    """b_k + w_k . x"""
    fill(scores, scores.rows, n_rows, 0.0)
    add_product(logits_of(scores), weights, tile, weights.rows, n_rows, weights.stride, ahead, n_ahead)


@inline
def start_at_intercepts(scores: View, weights: View, n_rows: int) -> View:
    """For linear scores that are summed by dot products. Gives the logits."""
    logits = logits_of(scores)
    fill(scores, scores.rows - logits.rows, n_rows, 0.0)
    for k in range(logits.rows):
        fill(at(logits, k, 0), 1, n_rows, weights[k, 0])
    return logits


@routine
def quadratic_scores(scores: View, weights: View, tile: View, n_rows: int, ahead: int, n_ahead: int) -> None:
    """-|b_k + L_k x|^2 / 2, with L_k lower triangular."""
    size, share = weights.stride - 1, n_ahead // scores.rows
    fill(scores, scores.rows, n_rows, 0.0)
    for k in range(scores.rows):
        add_distances(
            at(scores, k, 0), at(weights, k * size, 0), tile, size, n_rows, ahead + k * share, share
        )
    _halve_and_negate(scores, scores.rows, n_rows)


@routine
def pooled_scores(scores: View, weights: View, tile: View, n_rows: int, ahead: int, n_ahead: int) -> None:
    """-|b + L x|^2 / 2 + b_k + w_k . x: the quadratic term that all classes share, and their linear ones."""
    size = weights.stride - 1
    linear = at(weights, size, 0)
    fill(scores, 1, n_rows, 0.0)
    add_distances(scores, weights, tile, size, n_rows, ahead, n_ahead)
    _halve_and_negate(scores, 1, n_rows)
    for k in range(1, scores.rows):
        for i in range(0, n_rows, 2 * lanes(scores)):
            store(scores, k, i, load(scores, 0, i, 2))
    add_product(logits_of(scores), linear, tile, linear.rows, n_rows, size + 1, 0, 0)


@routine
def diagonal_scores(scores: View, weights: View, tile: View, n_rows: int, ahead: int, n_ahead: int) -> None:
    """-|b_k + s_k * x|^2 / 2, with s_k and b_k in rows 2k and 2k + 1 of the weights."""
    span, end = PANEL * lanes(tile), weights.stride
    step = prefetch_step(n_ahead, scores.rows * end * (n_rows // span))
    fill(scores, scores.rows, scores.stride, 0.0)
    for i in range(0, n_rows, span):
        for start in range(1, end, _CHUNK):
            stop = min(start + _CHUNK, end)
            for k in range(scores.rows):
                excess = broadcast(tile, start - stop, PANEL)
                for j in range(start, stop):
                    prefetch(ahead)
                    ahead += step
                    whitened = fma(load(tile, j, i, PANEL), weights[2 * k, j], weights[2 * k + 1, j])
                    excess = fma(whitened, whitened, excess)
                add_to(scores, k, i, excess * -0.5)


@routine
def weighted_squares(out: View, gains: View, tile: View, n_columns: int, n_rows: int) -> None:
    """out = sum over j of gains[j] x_j^2"""
    for i in range(0, n_rows, PANEL * lanes(tile)):
        total = broadcast(tile, 0.0, PANEL)
        for j in range(n_columns):
            column = load(tile, 1 + j, i, PANEL)
            total = fma(column * column, gains[j], total)
        store(out, 0, i, total)
