"""Judging a family of Gaussian models on held-out rows. No probability is ever written out."""

import math

from fastclf.kernels.centring import as_columns
from fastclf.kernels.outputs import (
    BEST,
    N_PER_ROW,
    REST,
    TERM_SIZE,
    TOP,
    UNRELIABLE,
    any_unreliable,
    rank,
    sum_the_rest,
)
from fastclf.kernels.products import add_product, fill
from fastclf.kernels.reading import fetch, upcoming
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.elementary import log1p
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import Area, record
from fastclf.machinery.simd import lanes, load, store
from fastclf.machinery.target import padded
from fastclf.machinery.views import View, at, reshaped


@record
class PackedFamily:
    """bases is (K or 1, r, d), shifts (K, r), gains (K, S, r) and offsets (S, K), for S members."""

    centre: View
    bases: View
    shifts: View
    gains: View
    offsets: View


@record
class Judging:
    source: View
    task_rows: int
    # A label of -1 is never predicted.
    labels: View
    weights: View
    family: PackedFamily
    # A row's merit is minus its log loss, held between these. If they are 0, it is 1 for a right prediction.
    least_loss: float
    most_loss: float
    totals: View


@record
class JudgingAreas:
    staging: Area
    tile: Area
    rotated: Area
    squares: Area
    scores: Area
    per_row: Area


def judging_areas(tile_rows: int, n_columns: int, rank: int, n_scores: int, itemsize: int) -> JudgingAreas:
    tile, projected = (padded(n_columns, itemsize), tile_rows), (rank, tile_rows)
    return JudgingAreas(
        staging=tile,
        tile=tile,
        rotated=projected,
        squares=projected,
        scores=(n_scores, tile_rows),
        per_row=(N_PER_ROW, tile_rows),
    )


@routine
def family_scores(family: PackedFamily, n_rows: int, scratch: JudgingAreas) -> None:
    """scores[k S + s] = gains[k S + s] . (bases[k] x + shifts[k])^2. A single basis serves every class."""
    bases, shifts, gains = family.bases, family.shifts, family.gains
    tile, rotated, squares, scores = scratch.tile, scratch.rotated, scratch.squares, scratch.scores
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
        first = k * n_members
        add_product(at(scores, first, 0), at(gains, first, 0), squares, n_members, n_rows, size, 0, 0)


@inline
def _weight_right(labels: View, weights: View, n_rows: int, per_row: View) -> float:
    total = 0.0
    for i in range(n_rows):
        total += weights[i] * (per_row[BEST, i] == labels[i])
    return total


@inline
def _log_loss(
    scores: View, labels: View, weights: View, n_rows: int, per_row: View, least: float, most: float
) -> float:
    sum_the_rest(scores, n_rows, per_row)
    for i in range(0, n_rows, lanes(per_row)):
        store(per_row, REST, i, log1p(load(per_row, REST, i, 1)))
    total = 0.0
    for i in range(n_rows):
        loss = per_row[TOP, i] - scores[labels[i], i] + per_row[REST, i] if labels[i] >= 0 else most
        total += weights[i] * min(max(loss, least), most)
    return total


@Kernel
def judge_rows(task: int, scratch: JudgingAreas, given: Judging) -> None:
    """Add to totals[task, s] member s's weighted merit on one task's rows; NaN if a score overflows."""
    source, family, offsets, per_row = given.source, given.family, given.family.offsets, scratch.per_row
    stop, totals = min((task + 1) * given.task_rows, given.labels.stride), at(given.totals, task, 0)
    fill(at(per_row, TERM_SIZE, 0), 1, per_row.stride, 0.0)
    for first in range(task * given.task_rows, stop, per_row.stride):
        n_rows = min(per_row.stride, stop - first)
        ahead, n_ahead = upcoming(source, first + n_rows, n_rows)
        fetched = fetch(source, first, n_rows, scratch.staging)
        as_columns(source, fetched, n_rows, family.bases.stride, family.centre, scratch.tile, ahead, n_ahead)
        family_scores(family, n_rows, scratch)
        labels, weights = at(given.labels, 0, first), at(given.weights, 0, first)
        for s in range(offsets.rows):
            scores = reshaped(at(scratch.scores, s, 0), offsets.stride, offsets.rows * per_row.stride)
            rank(scores, at(offsets, s, 0), n_rows, per_row, per_row)
            if any_unreliable(n_rows, per_row, math.inf, True):
                for i in range(n_rows):
                    if per_row[UNRELIABLE, i]:
                        totals[s] = math.nan
            if given.most_loss:
                totals[s] -= _log_loss(
                    scores, labels, weights, n_rows, per_row, given.least_loss, given.most_loss
                )
            else:
                totals[s] += _weight_right(labels, weights, n_rows, per_row)
