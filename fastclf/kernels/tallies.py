"""Jobs on whole categorical columns, with a task for each. A column's slots start at 0, and SPARE follows."""

import numpy as np

from fastclf.kernels.codes import READER, SPARE
from fastclf.machinery.compiling import call_address, inline
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import Area, record, scratch
from fastclf.machinery.views import View, at, cells_of, reshaped

_BYTES, _SHORTS, _INTEGERS, _DOUBLES = (cells_of(np.dtype(code)) for code in ("i1", "i2", "i4", "f8"))


@record
class ColumnJob:
    # A row for each column, as in `fastclf.kernels.codes`; and the address of its result, and a size.
    columns: View
    results: View
    first: int
    stop: int


@record
class SlotAreas:
    slots: Area


SLOT_SCRATCH = scratch(np.int32, SlotAreas(slots=(1, 1024)))


@inline
def _read(job: ColumnJob, task: int, first: int, slots: View) -> int:
    n_rows = min(slots.stride, job.stop - first)
    call_address(job.columns[task, READER], at(job.columns, task, 0), first, n_rows, slots)
    return n_rows


@inline
def _copy(slots: View, n_rows: int, spare: int, levels: View) -> None:
    for i in range(n_rows):
        levels[i] = slots[i] if slots[i] < spare else -1


@Kernel
def write_levels(task: int, scratch: SlotAreas, given: ColumnJob) -> None:
    """The result is each row's level or -1, as integers of that size in bytes."""
    address, size, spare = given.results[task, 0], given.results[task, 1], given.columns[task, SPARE]
    for first in range(given.first, given.stop, scratch.slots.stride):
        n_rows, start = _read(given, task, first, scratch.slots), address + first * size
        if size == 1:
            _copy(scratch.slots, n_rows, spare, _BYTES(start))
        elif size == 2:
            _copy(scratch.slots, n_rows, spare, _SHORTS(start))
        else:
            _copy(scratch.slots, n_rows, spare, _INTEGERS(start))


@record
class Tallying:
    job: ColumnJob
    # Either of these may be empty.
    labels: View
    weights: View
    n_classes: int


@Kernel
def add_tallies(task: int, scratch: SlotAreas, given: Tallying) -> None:
    """The result (copies, slots, classes) gets the weight of each slot in each class.

    Its size is the number of copies, a power of two. Rows take turns among them, so that additions to one
    level do not wait for each other.
    """
    job, labels, weights, slots = given.job, given.labels, given.weights, scratch.slots
    sums, last_copy = reshaped(_DOUBLES(job.results[task, 0]), 0, given.n_classes), job.results[task, 1] - 1
    n_slots = job.columns[task, SPARE] + 1
    for first in range(job.first, job.stop, slots.stride):
        n_rows = _read(job, task, first, slots)
        for i in range(n_rows):
            slots[i] += (i & last_copy) * n_slots
        for i in range(n_rows):
            label = labels[first + i] if labels.stride else 0
            sums[slots[i], label] += weights[first + i] if weights.stride else 1.0
