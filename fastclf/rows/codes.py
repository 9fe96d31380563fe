"""`Codes`: a categorical column as kernels read it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.kernels.codes import slot_reader
from fastclf.kernels.tallies import SLOT_SCRATCH, ColumnJob, Tallying, add_tallies, write_levels
from fastclf.machinery.parts import total_of
from fastclf.machinery.target import CACHE_LINE
from fastclf.machinery.threads import CALL_WORK
from fastclf.spelling import UNKNOWN

NO_TABLE, _NO_WEIGHTS = np.empty(0, np.int32), np.empty(0)
# The flops that counting or copying a cell takes.
_CELL_WORK = 64
# A tally is kept in several copies while those fit in the first-level cache.
_COPIES, _CACHED_SUMS = 4, 4096


class Codes(NamedTuple):
    """Row i has level table[indexes[i]], or with no table indexes[i]. A negative level is none.

    The index of a null is -1, and the table ends with its level.
    """

    indexes: Array
    table: Array = NO_TABLE

    def levels(self, rows: slice | Array = slice(None)) -> Array:
        return self.table[self.indexes[rows]] if len(self.table) else self.indexes[rows]

    def renumbered(self, numbers: Array) -> "Codes":
        """With each level's number replaced by its entry here."""
        numbers = np.append(numbers, UNKNOWN).astype(np.int32)
        return Codes(self.indexes, numbers[self.table.clip(min=-1)] if len(self.table) else numbers)

    def fields(self, first: int, size: int, start: int, spare: int) -> tuple[int, ...]:
        """Its row of a source, from that row on, if it has `size` levels."""
        indexes, table = self
        address = indexes.ctypes.data + first * indexes.itemsize
        looked_up = (table.ctypes.data, len(table) - 1) if len(table) else (0, size)
        return slot_reader(indexes.dtype), address, *looked_up, start, spare


def _jobs(
    codes: Sequence[Codes], sizes: Sequence[int], results: Sequence[Array], result_sizes: Sequence[int]
) -> Iterator[tuple[ColumnJob, int]]:
    """The launches, each with its work."""
    columns = np.array(
        [each.fields(0, size, 0, size) for each, size in zip(codes, sizes, strict=True)], np.int64
    )
    targets = np.array([[each.ctypes.data for each in results], result_sizes], np.int64).T.copy()
    n_rows, row_work = len(codes[0].indexes) if codes else 0, _CELL_WORK * max(1, len(codes))
    for first in range(0, n_rows, step := CALL_WORK // row_work + 1):
        stop = min(first + step, n_rows)
        yield ColumnJob(columns=columns, results=targets, first=first, stop=stop), (stop - first) * row_work


def without_tables(codes: Sequence[Codes], sizes: Sequence[int], n_jobs: int | None) -> list[Codes]:
    """Copies that hold the levels themselves, in the narrowest dtype."""
    levels = [
        np.empty(len(each.indexes), np.min_scalar_type(-1 - size))
        for each, size in zip(codes, sizes, strict=True)
    ]
    for job, work in _jobs(codes, sizes, levels, [each.itemsize for each in levels]):
        write_levels.run(SLOT_SCRATCH, job, n_tasks=len(codes), work=work, n_jobs=n_jobs)
    return list(map(Codes, levels))


def tallies_of(
    codes: Sequence[Codes],
    sizes: Sequence[int],
    n_jobs: int | None,
    weights: Array = _NO_WEIGHTS,
    labels: Array = NO_TABLE,
    n_classes: int = 1,
) -> list[Array]:
    """For each column, the weight of each level in each class, and then that of the rows with none."""
    copies = [_COPIES if _COPIES * size * n_classes <= _CACHED_SUMS else 1 for size in sizes]
    sums = [_zeroed(count, size + 1, n_classes) for count, size in zip(copies, sizes, strict=True)]
    for job, work in _jobs(codes, sizes, sums, copies):
        given = Tallying(job=job, labels=labels, weights=weights, n_classes=n_classes)
        add_tallies.run(SLOT_SCRATCH, given, n_tasks=len(codes), work=work, n_jobs=n_jobs)
    return [total_of(each, size + 1) for each, size in zip(sums, sizes, strict=True)]


def _zeroed(*shape: int) -> Array:
    """With room after it, since threads that write to neighbouring cache lines take them from each other."""
    return np.zeros(math.prod(shape) + CACHE_LINE)[:-CACHE_LINE].reshape(shape)
