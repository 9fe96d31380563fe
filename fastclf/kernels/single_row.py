"""Scoring one row, with columns in the vector lanes, where a tile of rows would be nearly all padding."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numba
import numpy as np
from numba import types

from fastclf.arrays import Array, Real
from fastclf.kernels.outputs import LEAST_TOTAL, VAST_LEAD
from fastclf.machinery.compiling import POLICY, entry_point, inline

LINEAR, DIAGONAL, QUADRATIC = range(3)


class PackedScorer(NamedTuple):
    """A scorer of `fastclf.scorers` as compiled code takes it, with its class as one of the kinds above."""

    kind: int
    centre: Array
    weights: Array
    offsets: Array
    redundancies: Array


@inline
def _score_row(
    kind: int, centre: Array, weights: Array, offsets: Array, x: Array, out: Array, scores: Array
) -> int:
    d, n_classes = len(centre), len(offsets)
    if len(x) != d or len(out) != n_classes:
        return -1
    probe = 0.0
    for k in range(n_classes):
        total = 0.0
        if kind == DIAGONAL:
            for j in range(d):
                whitened = weights[2 * k, 1 + j] * (x[j] - centre[j]) + weights[2 * k + 1, 1 + j]
                total -= whitened * whitened / 2
        elif kind == QUADRATIC:
            for i in range(d):
                whitened = weights[k * d + i, 0]
                for j in range(i + 1):
                    whitened += weights[k * d + i, 1 + j] * (x[j] - centre[j])
                total -= whitened * whitened / 2
        elif k + len(weights) >= n_classes:
            logit = k + len(weights) - n_classes
            total = weights[logit, 0]
            for j in range(d):
                total += weights[logit, 1 + j] * (x[j] - centre[j])
        probe += total * 0.0
        scores[k] = total + offsets[k]
    if probe != 0.0:
        return -1
    best = 0
    for k in range(n_classes):
        best = k if scores[k] > scores[best] else best
    top, total = scores[best], 0.0
    for k in range(n_classes):
        scores[k] = math.exp(scores[k] - top)
        total += scores[k]
    if out.itemsize == 4 and total > 1.0 + math.exp(-VAST_LEAD):
        total = max(total, LEAST_TOTAL)
    for k in range(n_classes):
        out[k] = scores[k] / total
    return best


@numba.njit(nogil=True, **POLICY)  # type: ignore[untyped-decorator]
def score_row(scorer: PackedScorer, x: Array, out: Array) -> int:
    """Write the class probabilities of the row `x` into `out`, and return the index of the best class.

    `scorer` is a fitted model's `scorer_`, and `out` a float64 array with a cell for each class. This
    can be called from your own `@njit` functions. It returns -1, with nothing of use in `out`, if `x` or
    `out` has the wrong length, or `x` holds NaN, infinity or a number so large that a score overflows.
    """
    return _score_row(scorer.kind, scorer.centre, scorer.weights, scorer.offsets, x, out, out)


def _score_rows(
    kind: int, centre: Array, weights: Array, offsets: Array, X: Array, out: Array, best: Array, scores: Array
) -> bool:
    for i in range(len(X)):
        best[i] = _score_row(kind, centre, weights, offsets, X[i], out[i], scores)
        if best[i] < 0:
            return False
    return True


@cache
def few_rows_scorer(real: Real) -> Callable[..., bool]:
    """`f(kind, centre, weights, offsets, X, out, best, scores)`, which is false for any trouble."""
    cell = numba.from_dtype(np.dtype(real))
    vector, matrix = (types.Array(types.float64, n, "C", readonly=True) for n in (1, 2))
    rows = types.Array(cell, 2, "C", readonly=True)
    return entry_point(
        _score_rows,
        (types.int64, vector, matrix, vector, rows, cell[:, ::1], types.intp[::1], types.float64[::1]),
    )
