"""Reading categorical columns, each of which is an *index* for every row and a *table* from those to levels.

A source of such rows is one strip, which points to the source of the numbers, to their places among the
features, and to a row for each categorical column that has any levels. A cell's *slot* is its level's place
among the d features, or d if it has no level.
"""

from functools import cache

import numpy as np

from fastclf.kernels.reading import WIDTH, convert, reader_address, table_at
from fastclf.machinery.compiling import call_address, inline, routine
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import NoAreas, record
from fastclf.machinery.simd import lanes, load, store
from fastclf.machinery.target import VECTOR_BYTES
from fastclf.machinery.views import View, as_integers, at, cells_of, itemsize, reshaped

# The tables that the strip points to.
NUMBERS, PLACES, CATEGORICAL = 3, 6, 9
# The fields of a categorical column. With no TABLE the indexes are the levels. An index that is not below
# N_INDEXES is a null, whose level is the table's last entry. SPARE is d.
READER, INDEXES, TABLE, N_INDEXES, START, SPARE = range(6)
# More logits than this are gathered a register at a time.
_FEW_LOGITS = 4
_LANES = VECTOR_BYTES // 8


@inline
def slot_width(n_logits: int) -> int:
    """The stride of terms or sums that are stored a slot to a row."""
    return n_logits if n_logits <= _FEW_LOGITS else -(-n_logits // _LANES) * _LANES


@cache
def slot_reader(dtype: np.dtype[np.generic]) -> int:
    cells, levels = cells_of(dtype), cells_of(np.dtype(np.int32))

    def read(column: View, first: int, n_rows: int, slots: View) -> None:
        """slots[i, 0] = the slot of row first + i."""
        indexes, table = at(cells(column[INDEXES]), 0, first), levels(column[TABLE])
        count, start, spare = np.uint64(column[N_INDEXES]), column[START], column[SPARE]
        if column[TABLE]:
            for i in range(n_rows):
                level = table[min(np.uint64(np.int64(indexes[i])), count)]
                slots[i, 0] = start + level if level >= 0 else spare
        else:
            for i in range(n_rows):
                level = np.int64(indexes[i])
                slots[i, 0] = start + level if np.uint64(level) < count else spare

    return reader_address(read, np.int32)


@inline
def slots_in(source: View, area: View) -> View:
    """Scratch memory as (rows, categorical columns)."""
    return reshaped(as_integers(area), area.rows, source[CATEGORICAL + 1])


@routine
def read_slots(source: View, first: int, n_rows: int, slots: View) -> None:
    columns = table_at(source, CATEGORICAL)
    for c in range(columns.rows):
        call_address(columns[c, READER], at(columns, c, 0), first, n_rows, at(slots, 0, c))


@routine
def add_terms(logits: View, terms: View, slots: View, n_rows: int, per_class: View) -> None:
    """logits[k, i] += the sum over c of terms[slots[i, c], k]."""
    for k in range(logits.rows if logits.rows <= _FEW_LOGITS else 0):
        own = at(terms, 0, k)
        for i in range(n_rows):
            # Two sums, by hand, since LLVM would otherwise use gathers, which are slower than loads.
            row, even, odd, c = at(slots, i, 0), logits[k, i], 0.0, slots.stride
            while c > 1:
                even, odd, c = even + own[row[c - 1], 0], odd + own[row[c - 2], 0], c - 2
            logits[k, i] = even + odd + (own[row[0], 0] if c else 0.0)
    for i in range(n_rows if logits.rows > _FEW_LOGITS and slots.stride else 0):
        for k in range(0, terms.stride, lanes(terms)):
            total = load(terms, slots[i, 0], k, 1)
            for c in range(1, slots.stride):
                total += load(terms, slots[i, c], k, 1)
            store(per_class, 0, k, total)
        for k in range(logits.rows):
            logits[k, i] += per_class[k]


@routine
def add_to_slots(sums: View, factors: View, slots: View, n_rows: int, per_class: View) -> None:
    """sums[slots[i, c], k] += factors[k, i]. The padding of `sums` gets junk.

    Going a row at a time keeps two additions to one level far enough apart not to wait for each other.
    """
    for k in range(factors.rows if factors.rows <= _FEW_LOGITS else 0):
        own = at(sums, 0, k)
        for i in range(n_rows):
            row, factor = at(slots, i, 0), factors[k, i]
            for c in range(slots.stride):
                own[row[c], 0] += factor
    for i in range(n_rows if factors.rows > _FEW_LOGITS else 0):
        for k in range(factors.rows):
            per_class[k] = factors[k, i]
        for c in range(slots.stride):
            for k in range(0, sums.stride, lanes(sums)):
                store(sums, slots[i, c], k, load(sums, slots[i, c], k, 1) + load(per_class, 0, k, 1))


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
            # Each cell of the first level holds its row's slot, until that is read.
            cells = at(target, columns[c, START], 0)
            slots = reshaped(as_integers(cells), n_rows, itemsize(cells) // 4)
            call_address(columns[c, READER], at(columns, c, 0), first, n_rows, slots)
            for i in range(n_rows):
                slot, cells[i] = slots[i, 0], 0
                if slot < strip[WIDTH]:
                    target[slot, i] = 1

    return reader_address(expand, real)


@record
class Tally:
    indexes: View
    # Either of these three may be empty. The table is as above.
    table: View
    labels: View
    weights: View
    # (levels + 1, classes). The last row is for cells with no level.
    sums: View


@Kernel
def add_tally(task: int, scratch: NoAreas, given: Tally) -> None:
    """Add up the weight of each level in each class."""
    table, labels, weights, sums = given.table, given.labels, given.weights, given.sums
    for i in range(given.indexes.stride):
        level = np.uint64(np.int64(given.indexes[i]))
        if table.stride:
            level = np.uint64(np.int64(table[min(level, np.uint64(table.stride - 1))]))
        label = labels[i] if labels.stride else 0
        sums[min(level, np.uint64(sums.rows - 1)), label] += weights[i] if weights.stride else 1.0
