"""Reading categorical columns, each of which is an *index* for every row and a *table* from those to levels.

A source of such rows is one strip, which points to the source of the numbers, to their places among the
features, and to a row for each categorical column that has any levels. A cell's *slot* is its level's place
among the d features, or d if it has no level.
"""

from functools import cache

import numpy as np

from fastclf.kernels.reading import WIDTH, convert, reader_address, table_at
from fastclf.machinery.compiling import call_address, inline, routine
from fastclf.machinery.simd import broadcast, lanes, load, store
from fastclf.machinery.target import CACHE_LINE, VECTOR_BYTES
from fastclf.machinery.views import View, address_of, as_integers, at, cells_of, itemsize, prefetch, reshaped

# The tables that the strip points to.
NUMBERS, PLACES, CATEGORICAL = 3, 6, 9
# The fields of a categorical column. With no TABLE the indexes are the levels. An index that is not below
# N_INDEXES is a null, whose level is the table's last entry. SPARE is d.
READER, INDEXES, TABLE, N_INDEXES, START, SPARE = range(6)
# More logits than this are gathered a register at a time.
_FEW_LOGITS = 4
_ROWS_AHEAD = 8
_LANES = VECTOR_BYTES // 8


@inline
def slot_width(n_logits: int) -> int:
    """The stride of terms or sums that are stored a slot to a row."""
    return n_logits if n_logits <= _FEW_LOGITS else -(-n_logits // _LANES) * _LANES


@inline
def _look_up(indexes: View, table: View, count: np.uint32, n_rows: int, levels: View) -> None:
    """Leaving the loop at a null keeps LLVM from using gathers, which are slower than loads."""
    i = 0
    while i < n_rows:
        while i < n_rows and np.uint32(indexes[i]) < count:
            levels[i], i = table[np.uint32(indexes[i])], i + 1
        if i < n_rows:
            levels[i], i = table[count], i + 1


@cache
def slot_reader(dtype: np.dtype[np.generic]) -> int:
    cells, levels = cells_of(dtype), cells_of(np.dtype(np.int32))

    def read(column: View, first: int, n_rows: int, slots: View) -> None:
        """slots[i] = the slot of row first + i."""
        indexes, table = at(cells(column[INDEXES]), 0, first), levels(column[TABLE])
        count, start, spare = np.uint32(column[N_INDEXES]), np.int32(column[START]), np.int32(column[SPARE])
        # Memory does not look ahead by itself on so many short stretches.
        size = n_rows * itemsize(indexes)
        for offset in range(size, 2 * size, CACHE_LINE):
            prefetch(address_of(indexes) + offset)
        if column[TABLE]:
            _look_up(indexes, table, count, n_rows, slots)
            for i in range(n_rows):
                slots[i] = start + slots[i] if slots[i] >= 0 else spare
        else:
            for i in range(n_rows):
                slots[i] = start + indexes[i] if np.uint32(indexes[i]) < count else spare

    return reader_address(read, np.int32)


@routine
def read_slots(source: View, first: int, n_rows: int, slots: View) -> None:
    """`slots` is (categorical columns, rows of a tile)."""
    columns = table_at(source, CATEGORICAL)
    for c in range(columns.rows):
        call_address(columns[c, READER], at(columns, c, 0), first, n_rows, at(slots, c, 0))


@inline
def _add_one_term(logit: View, terms: View, slots: View, n_rows: int) -> None:
    """Four rows at a time, by hand, for the same reason."""
    for i in range(0, n_rows - 3, 4):
        a, b, c, d = logit[i], logit[i + 1], logit[i + 2], logit[i + 3]
        column = 0
        while column < slots.rows:
            own = at(slots, column, i)
            a, b, c, d = (
                a + terms[own[0], 0],
                b + terms[own[1], 0],
                c + terms[own[2], 0],
                d + terms[own[3], 0],
            )
            column += 1
        logit[i], logit[i + 1], logit[i + 2], logit[i + 3] = a, b, c, d
    for i in range(n_rows - n_rows % 4, n_rows):
        for column in range(slots.rows):
            logit[i] += terms[slots[column, i], 0]


@inline
def _fetch_slots(table: View, slots: View, i: int) -> None:
    for c in range(slots.rows):
        prefetch(address_of(at(table, slots[c, i], 0)))


@routine
def add_terms(logits: View, terms: View, slots: View, n_rows: int, per_class: View) -> None:
    """logits[k, i] += the sum over c of terms[slots[c, i], k]."""
    if terms.stride == 1:
        _add_one_term(logits, reshaped(terms, 0, 1), slots, n_rows)
    elif logits.rows <= _FEW_LOGITS:
        for k in range(logits.rows):
            _add_one_term(at(logits, k, 0), at(terms, 0, k), slots, n_rows)
    else:
        for i in range(n_rows):
            _fetch_slots(terms, slots, min(i + _ROWS_AHEAD, n_rows - 1))
            for k in range(0, terms.stride, lanes(terms)):
                total = broadcast(terms, 0.0, 1)
                for c in range(slots.rows):
                    total += load(terms, slots[c, i], k, 1)
                store(per_class, 0, k, total)
            for k in range(logits.rows):
                logits[k, i] += per_class[k]


@inline
def _add_one_factor(sums: View, factor: View, slots: View, n_rows: int) -> None:
    """Going a row at a time keeps two additions to one level far enough apart not to wait for each other."""
    for i in range(n_rows):
        own, value = at(slots, 0, i), factor[i]
        for c in range(slots.rows):
            sums[own[c, 0], 0] += value


@routine
def add_to_slots(sums: View, factors: View, slots: View, n_rows: int, per_class: View) -> None:
    """sums[slots[c, i], k] += factors[k, i]. The padding of `sums` gets junk."""
    if sums.stride == 1:
        _add_one_factor(reshaped(sums, 0, 1), factors, slots, n_rows)
    elif factors.rows <= _FEW_LOGITS:
        for k in range(factors.rows):
            _add_one_factor(at(sums, 0, k), at(factors, k, 0), slots, n_rows)
    else:
        # A register that is loaded from fresh stores of single cells waits for every store before them.
        for k in range(factors.rows):
            for i in range(n_rows):
                per_class[i, k] = factors[k, i]
        for i in range(n_rows):
            _fetch_slots(sums, slots, min(i + _ROWS_AHEAD, n_rows - 1))
            for k in range(0, sums.stride, lanes(sums)):
                own = load(per_class, i, k, 1)
                for c in range(slots.rows):
                    store(sums, slots[c, i], k, load(sums, slots[c, i], k, 1) + own)


@cache
def expanding_converter(real: np.dtype[np.generic]) -> int:
    """For kernels that read every cell. A cell with no level has 0 for them all."""

    def expand(strip: View, first: int, n_rows: int, target: View) -> None:
        """The numbers must be converted by columns."""
        convert(table_at(strip, NUMBERS), first, n_rows, target)
        places, columns = table_at(strip, PLACES), table_at(strip, CATEGORICAL)
        for j in range(places.stride - 1, -1, -1):
            for i in range(n_rows):
                target[places[j], i] = target[j, i]
        j = 0
        for feature in range(strip[WIDTH]):
            is_number = j < places.stride and places[j] == feature
            j += is_number
            for i in range(0 if is_number else n_rows):
                target[feature, i] = 0
        for c in range(columns.rows):
            # The first level's cells hold the slots for a moment. Those are no wider, so they are read from
            # the end.
            cells = at(target, columns[c, START], 0)
            slots = as_integers(cells)
            call_address(columns[c, READER], at(columns, c, 0), first, n_rows, slots)
            for i in range(n_rows - 1, -1, -1):
                slot, cells[i] = slots[i], 0
                if slot < strip[WIDTH]:
                    target[slot, i] = 1

    return reader_address(expand, real)
