"""The fused pass of `explain`: read a tile, find each column's contribution, and write the k greatest."""

import math

import numpy as np

from fastclf.kernels.centring import as_rows
from fastclf.kernels.codes import NUMBERS, read_slots
from fastclf.kernels.outputs import write_rows
from fastclf.kernels.products import prefetch_step
from fastclf.kernels.reading import fetch, table_at, upcoming
from fastclf.machinery import target
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import Area, record
from fastclf.machinery.shuffles import transpose_slab
from fastclf.machinery.simd import (
    absolute,
    add_to,
    any_lane,
    broadcast,
    fma,
    lanes,
    load,
    load_up_to,
    maximum,
    piece_lanes,
    select,
    store,
)
from fastclf.machinery.target import PANEL
from fastclf.machinery.views import View, as_integers, at, prefetch, rows_of

# A number that is z from its centre contributes SQUARE z^2 + SLOPE z + CONSTANT, and a NaN contributes HOLE.
SQUARE, SLOPE, CONSTANT, HOLE = range(4)
N_TERMS = 4


@record
class Terms:
    """`fastclf.scoring.contributions` says what they mean. The numbers end with the marks of holes."""

    n_numbers: int
    # (padded numbers) and (K, N_TERMS, padded numbers).
    centre: View
    of_numbers: View
    # (K, d + categorical columns): each level's contribution, and then each column's for an unseen one.
    of_levels: View
    # For each mark, the number that it counts as one with.
    marked: View
    # Where each column is among the numbers, which the categorical columns follow.
    entries: View


@record
class Reasons:
    # Each row's class, or else a single one for all.
    towards: View
    # (n, k) each.
    columns: View
    contributions: View
    # The most that `contributions` can hold.
    limit: float
    # (n + 1): a 1 for each row with a contribution that is NaN or too large, and a last one if there are any.
    unreliable: View


@record
class Explaining:
    source: View
    task_rows: int
    terms: Terms
    reasons: Reasons


@record
class ExplainingAreas:
    # The numbers as they are fetched; centred, and then their contributions, by rows; all by columns.
    staging: Area
    rows: Area
    tile: Area
    slots: Area
    # The k greatest contributions, and then their columns.
    leaders: Area
    packed: Area


def explaining_areas(
    tile_rows: int, n_numbers: int, n_categorical: int, k: int, itemsize: int
) -> ExplainingAreas:
    # Transposing reads and writes whole slabs.
    slab = target.VECTOR_BYTES // itemsize
    return ExplainingAreas(
        staging=(tile_rows, n_numbers),
        rows=(tile_rows, target.staggered(n_numbers, itemsize)),
        tile=(n_numbers + n_categorical + slab, tile_rows),
        slots=(n_categorical, tile_rows),
        leaders=(2 * k + slab, tile_rows),
        packed=(k + slab, tile_rows),
    )


@inline
def class_of(towards: View, row: int) -> int:
    return int(towards[row if towards.stride > 1 else 0])


@routine
def _of_numbers(terms: Terms, towards: View, first: int, n_rows: int, rows: View, tile: View) -> None:
    """From centred `rows` to tile[j, i]. Each row may have its own class, so the columns are in the lanes."""
    for i in range(n_rows):
        own = at(terms.of_numbers, N_TERMS * class_of(towards, first + i), 0)
        for j in range(0, terms.n_numbers, 2 * lanes(rows)):
            z = load(rows, i, j, 2)
            value = fma(fma(load(own, SQUARE, j, 2), z, load(own, SLOPE, j, 2)), z, load(own, CONSTANT, j, 2))
            store(rows, i, j, select(z == z, value, load(own, HOLE, j, 2)))
    for i in range(0, n_rows, lanes(tile)):
        for j in range(0, terms.n_numbers, piece_lanes(tile)):
            transpose_slab(at(tile, j, i), at(rows, i, j), None, None)
    first_mark = terms.n_numbers - terms.marked.stride
    for mark in range(terms.marked.stride):
        for i in range(0, n_rows, 2 * lanes(tile)):
            add_to(tile, terms.marked[mark], i, load(tile, first_mark + mark, i, 2))


@routine
def _of_levels(of_levels: View, towards: View, first: int, n_rows: int, slots: View, tile: View) -> None:
    """tile[c, i] = the contribution of slots[c, i]."""
    d = of_levels.stride - slots.rows
    for i in range(n_rows):
        own = at(of_levels, class_of(towards, first + i), 0)
        for c in range(slots.rows):
            tile[c, i] = own[slots[c, i] if slots[c, i] < d else d + c]


@routine
def _flag_unreliable(tile: View, height: int, first: int, n_rows: int, reasons: Reasons, sizes: View) -> None:
    flags = broadcast(tile, 0.0, PANEL)
    for i in range(0, n_rows, PANEL * lanes(tile)):
        size = broadcast(tile, 0.0, PANEL)
        for j in range(height):
            size += absolute(load(tile, j, i, PANEL))
        store(sizes, 0, i, select(size < reasons.limit, broadcast(tile, 0.0, PANEL), 1.0))
        flags += load_up_to(sizes, 0, i, n_rows, PANEL)
    for i in range(n_rows if any_lane(flags != 0.0) else 0):
        if sizes[i]:
            reasons.unreliable[first + i] = reasons.unreliable[reasons.columns.rows] = 1


@routine
def _select_greatest(tile: View, entries: View, n_rows: int, leaders: View, ahead: int, n_ahead: int) -> None:
    """leaders = the greatest contributions in order, and then their columns. Ties go to the first column.

    Each place is a search with no branch, after which the winner is struck out with NaN.
    """
    k, span = leaders.rows // 2, PANEL * lanes(tile)
    step = prefetch_step(n_ahead, k * entries.stride * (n_rows // span) * 2)
    for place in range(k):
        for i in range(n_rows if place else 0):
            tile[entries[np.int32(leaders[k + place - 1, i])], i] = math.nan
        for i in range(0, n_rows, span):
            top, best = broadcast(tile, -math.inf, PANEL), broadcast(tile, 0.0, PANEL)
            for column in range(entries.stride - 1, -1, -1):
                prefetch(ahead)
                prefetch(ahead + step)
                rival, ahead = load(tile, entries[column], i, PANEL), ahead + 2 * step
                best, top = select(rival >= top, column, best), maximum(rival, top)
            store(leaders, place, i, top)
            store(leaders, k + place, i, best)


@Kernel
def explain_rows(task: int, scratch: ExplainingAreas, given: Explaining) -> None:
    """Write the reasons for one task's rows, a tile at a time."""
    terms, reasons, tile, slots = given.terms, given.reasons, scratch.tile, as_integers(scratch.slots)
    numbers = table_at(given.source, NUMBERS) if slots.rows else given.source
    k, stop = reasons.columns.stride, min((task + 1) * given.task_rows, reasons.columns.rows)
    leaders = rows_of(scratch.leaders, 0, 2 * k)
    for first in range(task * given.task_rows, stop, tile.stride):
        n_rows = min(tile.stride, stop - first)
        fetched = fetch(numbers, first, n_rows, scratch.staging)
        as_rows(numbers, fetched, n_rows, terms.n_numbers, terms.centre, scratch.rows)
        _of_numbers(terms, reasons.towards, first, n_rows, scratch.rows, tile)
        if slots.rows:
            read_slots(given.source, first, n_rows, slots)
            _of_levels(terms.of_levels, reasons.towards, first, n_rows, slots, at(tile, terms.n_numbers, 0))
        _flag_unreliable(tile, terms.n_numbers + slots.rows, first, n_rows, reasons, scratch.packed)
        ahead, n_ahead = upcoming(numbers, first + n_rows, n_rows)
        _select_greatest(tile, terms.entries, n_rows, leaders, ahead, n_ahead)
        write_rows(leaders, n_rows, scratch.packed, at(reasons.contributions, first, 0))
        write_rows(at(leaders, k, 0), n_rows, scratch.packed, at(reasons.columns, first, 0))
