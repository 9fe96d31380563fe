"""The fused pass of `explain`: read a tile, find each column's contribution, and write the k greatest."""

import math

import numpy as np

from fastclf.kernels.centring import as_rows
from fastclf.kernels.codes import NUMBERS, read_slots
from fastclf.kernels.products import clear, prefetch_step
from fastclf.kernels.reading import BY_COLUMNS, fetch, table_at, upcoming
from fastclf.machinery import target
from fastclf.machinery.compiling import inline, routine
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import Area, record
from fastclf.machinery.shuffles import transpose_slab
from fastclf.machinery.simd import (
    absolute,
    add_to,
    broadcast,
    fma,
    lane_sum,
    lanes,
    load,
    load_up_to,
    maximum,
    piece_lanes,
    select,
    store,
)
from fastclf.machinery.target import PANEL
from fastclf.machinery.views import View, as_integers, at, prefetch

# A number that is z from its centre contributes SQUARE z^2 + SLOPE z + CONSTANT, and a NaN contributes HOLE.
SQUARE, SLOPE, CONSTANT, HOLE = range(4)
N_TERMS = 4


@record
class Terms:
    """`fastclf.scorers.Contributions`, as kernels take them. The numbers end with the marks of holes."""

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
    # The numbers as they are fetched, their contributions by rows, and all contributions by columns.
    staging: Area
    rows: Area
    tile: Area
    slots: Area
    # A centre that moves nothing.
    zeros: Area
    # Each row's greatest contribution that is left, and its column.
    leaders: Area


def explaining_areas(tile_rows: int, n_numbers: int, n_categorical: int, itemsize: int) -> ExplainingAreas:
    # Transposing reads and writes whole slabs.
    slab = target.VECTOR_BYTES // itemsize
    return ExplainingAreas(
        staging=(tile_rows, n_numbers),
        rows=(tile_rows, target.staggered(n_numbers, itemsize)),
        tile=(n_numbers + n_categorical + slab, tile_rows),
        slots=(n_categorical, tile_rows),
        zeros=(1, target.padded(n_numbers, itemsize)),
        leaders=(2, tile_rows),
    )


@inline
def class_of(towards: View, row: int) -> int:
    return int(towards[row if towards.stride > 1 else 0])


@routine
def _of_numbers(
    terms: Terms, towards: View, first: int, n_rows: int, cells: View, rows: View, ahead: int, n_ahead: int
) -> float:
    """rows[i, j] = the contribution of cells[i, j]. Gives the sum of their sizes.

    Each row may have its own class, so the columns are in the lanes.
    """
    n_numbers, span, sizes = terms.n_numbers, 2 * lanes(rows), broadcast(rows, 0.0, 2)
    step = prefetch_step(n_ahead, n_rows * (n_numbers // span))
    for i in range(n_rows):
        own, j = at(terms.of_numbers, N_TERMS * class_of(towards, first + i), 0), 0
        while j < n_numbers:
            prefetch(ahead)
            z = load_up_to(cells, i, j, n_numbers, 2) - load(terms.centre, 0, j, 2)
            value = fma(fma(load(own, SQUARE, j, 2), z, load(own, SLOPE, j, 2)), z, load(own, CONSTANT, j, 2))
            value = select(z == z, value, load(own, HOLE, j, 2))
            store(rows, i, j, value)
            sizes, ahead, j = sizes + absolute(value), ahead + step, j + span
    return lane_sum(sizes)


@routine
def _by_columns(terms: Terms, rows: View, n_rows: int, tile: View) -> None:
    """tile[j, i] = rows[i, j], and each mark's contribution is added to its number's."""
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
    for c in range(slots.rows):
        own, cells = at(slots, c, 0), at(tile, c, 0)
        for i in range(n_rows):
            cells[i] = of_levels[class_of(towards, first + i), own[i] if own[i] < d else d + c]


@routine
def _flag_unreliable(rows: View, n_numbers: int, first: int, n_rows: int, reasons: Reasons) -> None:
    for i in range(n_rows):
        size = 0.0
        for j in range(n_numbers):
            size += abs(rows[i, j])
        if not size < reasons.limit:
            reasons.unreliable[first + i] = reasons.unreliable[reasons.columns.rows] = 1


@routine
def _write_greatest(
    tile: View,
    entries: View,
    n_rows: int,
    reasons: Reasons,
    first: int,
    leaders: View,
    ahead: int,
    n_ahead: int,
) -> None:
    """Write the greatest contributions in order, and their columns. Ties go to the first column.

    Each place is a search with no branch, after which the winner is struck out with NaN.
    """
    k, span = reasons.columns.stride, PANEL * lanes(tile)
    step = prefetch_step(n_ahead, k * entries.stride * (n_rows // span))
    for place in range(k):
        for i in range(0, n_rows, span):
            top, best = broadcast(tile, -math.inf, PANEL), broadcast(tile, 0.0, PANEL)
            for column in range(entries.stride - 1, -1, -1):
                prefetch(ahead)
                rival, ahead = load(tile, entries[column], i, PANEL), ahead + step
                best, top = select(rival >= top, column, best), maximum(rival, top)
            store(leaders, 0, i, top)
            store(leaders, 1, i, best)
        columns, contributions = at(reasons.columns, first, place), at(reasons.contributions, first, place)
        for i in range(n_rows):
            winner = np.int32(leaders[1, i])
            columns[i, 0], contributions[i, 0] = winner, leaders[0, i]
            tile[entries[winner], i] = math.nan


@Kernel
def explain_rows(task: int, scratch: ExplainingAreas, given: Explaining) -> None:
    """Write the reasons for one task's rows, a tile at a time."""
    terms, reasons, tile, slots = given.terms, given.reasons, scratch.tile, as_integers(scratch.slots)
    numbers = table_at(given.source, NUMBERS) if slots.rows else given.source
    rows, stop = scratch.rows, min((task + 1) * given.task_rows, reasons.columns.rows)
    clear(scratch.zeros)
    for first in range(task * given.task_rows, stop, tile.stride):
        n_rows = min(tile.stride, stop - first)
        cells = fetch(numbers, first, n_rows, scratch.staging)
        if numbers[BY_COLUMNS]:
            as_rows(numbers, cells, n_rows, terms.n_numbers, scratch.zeros, rows)
            cells = rows
        ahead, n_ahead = upcoming(numbers, first + n_rows, n_rows)
        share = n_ahead // 2
        if not _of_numbers(terms, reasons.towards, first, n_rows, cells, rows, ahead, share) < reasons.limit:
            _flag_unreliable(rows, terms.n_numbers, first, n_rows, reasons)
        _by_columns(terms, rows, n_rows, tile)
        if slots.rows:
            read_slots(given.source, first, n_rows, slots)
            _of_levels(terms.of_levels, reasons.towards, first, n_rows, slots, at(tile, terms.n_numbers, 0))
        _write_greatest(tile, terms.entries, n_rows, reasons, first, scratch.leaders, ahead + share, share)
