"""Judging a family of Gaussian models on held-out rows. No probability is ever written out."""

import math

from fastclf.kernels.centring import as_columns
from fastclf.kernels.outputs import BEST, DOUBT, REACH, REST, TOP, has_doubts, rank, sum_the_rest
from fastclf.kernels.products import add_product, fill
from fastclf.kernels.reading import fetch, upcoming
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.elementary import log1p
from fastclf.machinery.launch import Kernel
from fastclf.machinery.simd import lanes, load, store
from fastclf.machinery.views import View, at, reshaped

STAGING, TILE, ROTATED, SQUARES, SCORE_LINES, NOTES = range(6)


@routine
def family_scores(
    scores: View,
    bases: View,
    shifts: View,
    gains: View,
    tile: View,
    n_rows: int,
    rotated: View,
    squares: View,
) -> None:
    """scores[k S + s] = gains[k S + s] . (bases[k] x + shifts[k])^2. A single basis serves every class."""
    size, n_members = shifts.stride, gains.rows // shifts.rows
    fill(scores, scores.rows, n_rows, 0.0)
    for k in range(shifts.rows):
        if k * size < bases.rows:
            fill(rotated, size, n_rows, 0.0)
            add_product(rotated, at(bases, k * size, 0), tile, size, n_rows, bases.stride, 0, 0)
        for j in range(size):
            shift = shifts[k, j]
            for i in range(0, n_rows, 2 * lanes(tile)):
                z = load(rotated, j, i, 2) + shift
                store(squares, j, i, z * z)
        line = k * n_members
        add_product(at(scores, line, 0), at(gains, line, 0), squares, n_members, n_rows, size, 0, 0)


@inline
def _weight_right(labels: View, weights: View, n_rows: int, notes: View) -> float:
    total = 0.0
    for i in range(n_rows):
        total += weights[i] * (notes[BEST, i] == labels[i])
    return total


@inline
def _log_loss(
    scores: View, labels: View, weights: View, n_rows: int, notes: View, least: float, most: float
) -> float:
    sum_the_rest(scores, n_rows, notes)
    for i in range(0, n_rows, lanes(notes)):
        store(notes, REST, i, log1p(load(notes, REST, i, 1)))
    total = 0.0
    for i in range(n_rows):
        loss = notes[TOP, i] - scores[labels[i], i] + notes[REST, i] if labels[i] >= 0 else most
        total += weights[i] * min(max(loss, least), most)
    return total


@Kernel
def judge_rows(
    task: int,
    scratch: tuple[View, ...],
    source: View,
    task_rows: int,
    labels: View,
    weights: View,
    centre: View,
    bases: View,
    shifts: View,
    gains: View,
    offsets: View,
    least_loss: float,
    most_loss: float,
    totals: View,
) -> None:
    """Add to totals[task, s] member s's weighted merit on one task's rows; NaN if a score overflows.

    A row's merit is minus its log loss, held between the two limits. If `most_loss` is 0, it is 1 for a
    right prediction. A label of -1 is never predicted. bases is (K or 1, r, d), shifts (K, r),
    gains (K, S, r) and offsets (S, K).
    """
    tile, lines, notes = scratch[TILE], scratch[SCORE_LINES], scratch[NOTES]
    stop = min((task + 1) * task_rows, labels.stride)
    fill(at(notes, REACH, 0), 1, notes.stride, 0.0)
    for first in range(task * task_rows, stop, notes.stride):
        n_rows = min(notes.stride, stop - first)
        ahead, n_ahead = upcoming(source, first + n_rows, n_rows)
        fetched = fetch(source, first, n_rows, scratch[STAGING])
        as_columns(source, fetched, n_rows, bases.stride, centre, tile, ahead, n_ahead)
        family_scores(lines, bases, shifts, gains, tile, n_rows, scratch[ROTATED], scratch[SQUARES])
        own_labels, own_weights = at(labels, 0, first), at(weights, 0, first)
        for s in range(offsets.rows):
            scores = reshaped(at(lines, s, 0), offsets.stride, offsets.rows * lines.stride)
            rank(scores, at(offsets, s, 0), n_rows, notes, notes)
            if has_doubts(n_rows, notes, math.inf, True):
                for i in range(n_rows):
                    if notes[DOUBT, i]:
                        totals[task, s] = math.nan
            if most_loss:
                totals[task, s] -= _log_loss(
                    scores, own_labels, own_weights, n_rows, notes, least_loss, most_loss
                )
            else:
                totals[task, s] += _weight_right(own_labels, own_weights, n_rows, notes)
