"""The step that ends every scorer: from a tile of scores to what the caller asked for, in log space."""

import math

import numpy as np

from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.elementary import exp, log1p
from fastclf.machinery.shuffles import transpose_slab
from fastclf.machinery.simd import (
    Vector,
    absolute,
    any_lane,
    broadcast,
    fma,
    lanes,
    load,
    load_up_to,
    maximum,
    minimum,
    piece_lanes,
    select,
    sqrt,
    store,
)
from fastclf.machinery.target import PANEL
from fastclf.machinery.views import View, address_of, at, itemsize, prefetch, reshaped

# What to write. Those from SCORES on are not invariant to a constant added to all of a row's scores.
LABELS, PROBABILITIES, LOG_PROBABILITIES, TOP_K, SCORES, MARGINS, DENSITIES = range(7)
# The rows of the area `per_row`, which each hold one number for each of the tile's rows. TERM_SIZE is the
# squared size of the terms that a score adds up.
TOP, BEST, LEAD, REST, SCALE, TERM_SIZE, UNRELIABLE = range(7)
N_PER_ROW = 7
# A class that trails by more than this has too little probability for its error to matter.
_DECISIVE_MARGIN = 12.0
# Short of a vast lead, a float32 probability rounds down from 1, so that the exact logarithm agrees with it.
VAST_LEAD = 32.0
LEAST_TOTAL = 1.0 + 2.0**-23


@inline
def _out_step(scores: View, out: View) -> int:
    """The bytes of `out` that two registers of scores will fill, if all of them are written."""
    return 2 * lanes(scores) * itemsize(out) if out.stride == scores.rows else 0


@inline
def _rank(scores: View, n_classes: int, offsets: View, n_rows: int, per_row: View, out: View) -> None:
    ahead, step = address_of(out), _out_step(scores, out)
    for i in range(0, n_rows, 2 * lanes(scores)):
        top = second = broadcast(scores, -math.inf, 2)
        best = probe = label = broadcast(scores, 0.0, 2)
        for k in range(n_classes):
            score = load(scores, k, i, 2)
            prefetch(ahead)
            ahead += step
            probe = fma(score, 0.0, probe)
            score += offsets[k]
            store(scores, k, i, score)
            best = select(score > top, label, best)
            if itemsize(scores) == 4:
                second = maximum(second, minimum(top, score))
            top, label = maximum(score, top), label + 1.0
        store(per_row, TOP, i, top)
        store(per_row, BEST, i, best)
        store(per_row, UNRELIABLE, i, probe)
        if itemsize(scores) == 4:
            store(per_row, LEAD, i, top - second)


@routine
def rank(scores: View, offsets: View, n_rows: int, per_row: View, out: View) -> None:
    """Add the offsets, and note each row's TOP score, its first BEST class, and in float32 its LEAD.

    A row is UNRELIABLE if a score is not finite. It also prefetches the rows of `out`, so that
    writing them will not wait.
    """
    # The constant lets the loop over classes fold away.
    if scores.rows == 2:
        _rank(scores, 2, offsets, n_rows, per_row, out)
    else:
        _rank(scores, scores.rows, offsets, n_rows, per_row, out)


@routine
def add_offsets(scores: View, offsets: View, level: float, n_rows: int, per_row: View, out: View) -> None:
    """In place of `rank`, where no order is needed: add offsets and level, and note what is UNRELIABLE."""
    ahead, step = address_of(out), _out_step(scores, out)
    for i in range(0, n_rows, 2 * lanes(scores)):
        probe = broadcast(scores, 0.0, 2)
        for k in range(scores.rows):
            score = load(scores, k, i, 2)
            prefetch(ahead)
            probe, ahead = fma(score, 0.0, probe), ahead + step
            store(scores, k, i, score + offsets[k] + level)
        store(per_row, UNRELIABLE, i, probe)


@routine
def any_unreliable(n_rows: int, per_row: View, limit: float, needs_level: bool) -> bool:
    """Whether any row is UNRELIABLE.

    In float32 that takes in rows whose terms are so large, beyond `limit`, that rounding could show.
    """
    zero = flags = broadcast(per_row, 0.0, 2)
    for i in range(0, n_rows, 2 * lanes(per_row)):
        flag = load_up_to(per_row, UNRELIABLE, i, n_rows, 2)
        if itemsize(per_row) == 4:
            terms, top = (
                load(per_row, TERM_SIZE, i, 2),
                zero if needs_level else absolute(load(per_row, TOP, i, 2)),
            )
            # (a + b)^2 is at most 2 (a^2 + b^2), which spares most rows the square root.
            if any_lane(fma(top, top, terms) > limit * limit / 2):
                size = sqrt(terms) + top
                is_close = (
                    zero if needs_level else load(per_row, LEAD, i, 2)
                ) < size * 1e-5 + _DECISIVE_MARGIN
                flag = select((size > limit) & is_close, 1.0, flag)
                store(per_row, UNRELIABLE, i, flag)
        flags += flag
    return any_lane(flags != 0.0)


@inline
def exponentiate(scores: View, i: int, top: Vector) -> Vector:
    """Replace a panel of rows by exp(score - top), and give each row's sum."""
    if scores.rows == 2:
        # The higher of two scores needs no exponential.
        first, second = load(scores, 0, i, PANEL), load(scores, 1, i, PANEL)
        lower = exp(minimum(first, second) - top)
        store(scores, 0, i, select(first < second, lower, 1.0))
        store(scores, 1, i, select(first < second, 1.0, lower))
        return lower + 1.0
    total = broadcast(scores, 0.0, PANEL)
    for k in range(scores.rows):
        term = exp(load(scores, k, i, PANEL) - top)
        store(scores, k, i, term)
        total += term
    return total


@routine
def normalise(scores: View, n_rows: int, per_row: View) -> None:
    """Turn ranked scores into probabilities."""
    span = PANEL * lanes(scores)
    for i in range(0, n_rows, span):
        total = exponentiate(scores, i, load(per_row, TOP, i, PANEL))
        if itemsize(scores) == 4:
            total = select(load(per_row, LEAD, i, PANEL) < VAST_LEAD, maximum(total, LEAST_TOTAL), total)
        store(per_row, SCALE, i, 1.0 / total)
    for k in range(scores.rows):
        for i in range(0, n_rows, span):
            store(scores, k, i, load(scores, k, i, PANEL) * load(per_row, SCALE, i, PANEL))


@routine
def sum_the_rest(scores: View, n_rows: int, per_row: View) -> None:
    """Note the REST: the sum of exp(score - TOP) over all but the BEST class, whose own term is 1."""
    for i in range(0, n_rows, PANEL * lanes(scores)):
        top, best = load(per_row, TOP, i, PANEL), load(per_row, BEST, i, PANEL)
        rest = label = broadcast(scores, 0.0, PANEL)
        if scores.rows == 2:
            rest = exp(minimum(load(scores, 0, i, PANEL), load(scores, 1, i, PANEL)) - top)
        else:
            for k in range(scores.rows):
                rest += select(best == label, 0.0, exp(load(scores, k, i, PANEL) - top))
                label += 1.0
        store(per_row, REST, i, rest)


@routine
def select_leaders(scores: View, n_rows: int, per_row: View, leaders: View) -> None:
    """leaders = the highest probabilities in order, and then their classes. Ties go to the first class.

    Each place is a search with no branch, after which the winner is struck out with NaN.
    """
    count = leaders.rows // 2
    for place in range(count):
        if place:
            for i in range(n_rows):
                scores[np.int32(leaders[count + place - 1, i]), i] = math.nan
        for i in range(0, n_rows, PANEL * lanes(scores)):
            top, best = load(per_row, TOP, i, PANEL), load(per_row, BEST, i, PANEL)
            score = top
            if place:
                score = broadcast(scores, -math.inf, PANEL)
                for k in range(scores.rows - 1, -1, -1):
                    rival = load(scores, k, i, PANEL)
                    best, score = select(rival >= score, k, best), maximum(rival, score)
            store(leaders, place, i, exp(score - top) / (1.0 + load(per_row, REST, i, PANEL)))
            store(leaders, count + place, i, best)


@routine
def _write_rows(tile: View, n_rows: int, packed: View, out: View) -> None:
    """out[i, k] = tile[k, i]. A register's worth of rows must be readable past the last."""
    count, size = out.stride, lanes(tile)
    if count == 2:
        second = at(tile, 1, 0)
        for i in range(n_rows):
            out[2 * i], out[2 * i + 1] = tile[i], second[i]
        return
    rows = reshaped(packed if count > 1 else tile, n_rows, count)
    if count > 1:
        # The last slab of a row spills into the next row, so it goes first and is then overwritten.
        for i in range(0, n_rows, piece_lanes(tile)):
            for k in range((count - 1) // size * size, -1, -size):
                transpose_slab(at(rows, i, k), at(tile, k, i), None, None)
    for cell in range(n_rows * count):
        out[cell] = rows[cell]


@routine
def write_results(
    output: int,
    scores: View,
    n_rows: int,
    per_row: View,
    level: float,
    leaders: View,
    packed: View,
    out: View,
    labels: View,
) -> None:
    """Finish scores into `out` and `labels`, whose widths may be zero. Ranked ones are `level` too low."""
    values, classes, span = scores, at(per_row, BEST, 0), 2 * lanes(scores)
    if output == PROBABILITIES:
        normalise(scores, n_rows, per_row)
    elif output == MARGINS:
        for i in range(0, n_rows, span):
            store(scores, 0, i, load(scores, 1, i, 2) - load(scores, 0, i, 2))
    elif output == TOP_K:
        sum_the_rest(scores, n_rows, per_row)
        select_leaders(scores, n_rows, per_row, leaders)
        values, classes = leaders, at(leaders, labels.stride, 0)
    elif output != LABELS and output != SCORES:
        sum_the_rest(scores, n_rows, per_row)
        for i in range(0, n_rows, span):
            top, log_total = load(per_row, TOP, i, 2), log1p(load(per_row, REST, i, 2))
            if output == DENSITIES:
                store(scores, 0, i, top + log_total + level)
                continue
            for k in range(scores.rows):
                store(scores, k, i, load(scores, k, i, 2) - top - log_total)
    if out.stride:
        _write_rows(values, n_rows, packed, out)
    if labels.stride:
        _write_rows(classes, n_rows, packed, labels)
