"""The step that ends every scorer: from a tile of scores to what the caller asked for, in log space."""

import math

import numpy as np

from fastclf.kernels.elementary import exp, log1p
from fastclf.kernels.jit import routine
from fastclf.kernels.products import fill
from fastclf.kernels.simd import (
    absolute,
    any_lane,
    broadcast,
    fma,
    lanes,
    load,
    maximum,
    minimum,
    select,
    sqrt,
    store,
)
from fastclf.kernels.tiles import transpose_square
from fastclf.kernels.views import View, address_of, at, itemsize, prefetch, view_at

# What to write. Those from SCORES on are not invariant to a constant added to all of a row's scores.
LABELS, PROBABILITIES, LOG_PROBABILITIES, TOP_K, SCORES, MARGINS, DENSITIES = range(7)
# Lines of the notes, which hold one number for each row of the tile.
TOP, BEST, LEAD, REST, REACH, DOUBT = range(6)
N_NOTES = 6
# A class that trails by more than this has too little probability for its error to matter.
_DECISIVE_MARGIN = 12.0


@routine
def rank(
    scores: View, offsets: View, n_rows: int, notes: View, limit: float, needs_level: bool, out: View
) -> bool:
    """Add the offsets, and note each row's TOP score, its first BEST class, its LEAD, and any DOUBT.

    A row is in doubt if a score is not finite, or if its terms are so large, beyond `limit`, that
    rounding could show in the result. Returns whether any is, counting the padding. It also
    prefetches the rows of `out`, so that writing them will not wait.
    """
    any_doubt, ahead = False, address_of(out)
    step = 2 * lanes(scores) * itemsize(out) if out.stride == scores.rows else 0
    for i in range(0, n_rows, 2 * lanes(scores)):
        top = second = broadcast(scores, -math.inf, 2)
        best = probe = broadcast(scores, 0.0, 2)
        for k in range(scores.rows):
            score = load(scores, k, i, 2)
            prefetch(ahead)
            ahead += step
            probe = fma(score, 0.0, probe)
            score += offsets[k]
            store(scores, k, i, score)
            best = select(score > top, k, best)
            second = maximum(second, minimum(top, score))
            top = maximum(score, top)
        reach = sqrt(load(notes, REACH, i, 2))
        size = reach + absolute(top)
        is_close = top - second < size * 1e-5 + _DECISIVE_MARGIN
        doubt = (probe != 0.0) | ((reach > limit) if needs_level else (size > limit) & is_close)
        any_doubt |= any_lane(doubt)
        store(notes, TOP, i, top)
        store(notes, BEST, i, best)
        store(notes, LEAD, i, top - second)
        store(notes, DOUBT, i, select(doubt, 1.0, broadcast(scores, 0.0, 2)))
    return any_doubt


@routine
def sum_exponentials(scores: View, n_rows: int, notes: View, to_probabilities: bool) -> None:
    """Note the REST: the sum of exp(score - TOP) over all but the BEST class, whose own term is 1.

    Or else turn the scores into probabilities.
    """
    for i in range(0, n_rows, 4 * lanes(scores)):
        top, best, rest = load(notes, TOP, i, 4), load(notes, BEST, i, 4), broadcast(scores, 0.0, 4)
        for k in range(scores.rows):
            term = exp(load(scores, k, i, 4) - top)
            rest += term if to_probabilities else select(best == k, 0.0, term)
            if to_probabilities:
                store(scores, k, i, term)
        store(notes, REST, i, rest)
        if to_probabilities:
            if itemsize(scores) == 4:
                # Short of a vast lead, round down from 1, so that the exact log-probability agrees with it.
                rest = select(load(notes, LEAD, i, 4) < 32.0, maximum(rest, 1.0 + 2.0**-23), rest)
            scale = 1.0 / rest
            for k in range(scores.rows):
                store(scores, k, i, load(scores, k, i, 4) * scale)


@routine
def select_leaders(scores: View, n_rows: int, notes: View, leaders: View) -> None:
    """leaders = the highest probabilities in order, and then their classes. Ties go to the first class."""
    count = leaders.rows // 2
    fill(leaders, count, n_rows, -math.inf)
    fill(at(leaders, count, 0), count, n_rows, -1.0)
    for i in range(0, n_rows, lanes(scores)):
        for k in range(scores.rows):
            score, label = load(scores, k, i, 1), broadcast(scores, k, 1)
            # Insert from the end, for as long as the newcomer outranks the holder in any lane.
            place = min(k, count - 1)
            while place >= 0:
                holder, held = load(leaders, place, i, 1), load(leaders, count + place, i, 1)
                moves = (score > holder) | (held < 0.0)
                if not any_lane(moves):
                    break
                if place + 1 < count:
                    below, labelled = load(leaders, place + 1, i, 1), load(leaders, count + place + 1, i, 1)
                    store(leaders, place + 1, i, select(moves, holder, below))
                    store(leaders, count + place + 1, i, select(moves, held, labelled))
                store(leaders, place, i, select(moves, score, holder))
                store(leaders, count + place, i, select(moves, label, held))
                place -= 1
        top, scale = load(notes, TOP, i, 1), 1.0 / (1.0 + load(notes, REST, i, 1))
        for place in range(count):
            store(leaders, place, i, exp(load(leaders, place, i, 1) - top) * scale)


@routine
def _pack(lines: View, count: int, n_rows: int, packed: View) -> View:
    """Turn `count` lines with rows in the lanes into rows with no gap between them.

    A register's worth of lines must be readable past the last.
    """
    if count == 1:
        return view_at(lines, address_of(lines), 1)
    size, rows = lanes(lines), view_at(packed, address_of(packed), count)
    if count == 2:
        second = at(lines, 1, 0)
        for i in range(n_rows):
            rows[2 * i], rows[2 * i + 1] = lines[i], second[i]
        return rows
    # The last square of a row spills into the next row, so it goes first and is then overwritten.
    for i in range(0, n_rows, size):
        for k in range((count - 1) // size * size, -1, -size):
            transpose_square(at(rows, i, k), at(lines, k, i), size, size, None, None)
    return rows


@routine
def write_results(
    output: int,
    scores: View,
    n_rows: int,
    notes: View,
    level: float,
    leaders: View,
    packed: View,
    out: View,
    labels: View,
) -> None:
    """Finish ranked scores, which are `level` too low, into `out` and `labels`, whose widths may be zero."""
    values, classes = scores, at(notes, BEST, 0)
    if output != LABELS and output != SCORES and output != MARGINS:
        sum_exponentials(scores, n_rows, notes, output == PROBABILITIES)
    if output == TOP_K:
        select_leaders(scores, n_rows, notes, leaders)
        values, classes = leaders, at(leaders, labels.stride, 0)
    elif output >= LOG_PROBABILITIES:
        for i in range(0, n_rows, 2 * lanes(scores)):
            if output == MARGINS:
                store(scores, 0, i, load(scores, 1, i, 2) - load(scores, 0, i, 2))
                continue
            top, log_total = broadcast(scores, -level, 2), broadcast(scores, 0.0, 2)
            if output != SCORES:
                top, rest = load(notes, TOP, i, 2), load(notes, REST, i, 2)
                log_total = log1p(rest)
            if output == DENSITIES:
                store(scores, 0, i, top + log_total + level)
                continue
            for k in range(scores.rows):
                store(scores, k, i, load(scores, k, i, 2) - top - log_total)
    if out.stride:
        rows = _pack(values, out.stride, n_rows, packed)
        for cell in range(n_rows * out.stride):
            out[cell] = rows[cell]
    if labels.stride:
        rows = _pack(classes, labels.stride, n_rows, packed)
        for cell in range(n_rows * labels.stride):
            labels[cell] = np.int32(rows[cell])
