"""Finding each label among the known classes, by its bytes."""

import numpy as np

from fastclf.machinery.compiling import inline
from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import Area, record
from fastclf.machinery.views import View, at

UNKNOWN = -1
TASK_LABELS = 2**16
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@inline
def _home(keys: View, row: int, n_words: int, bits: int) -> int:
    mixed = np.uint64(0)
    for word in range(n_words):
        mixed = (mixed + np.uint64(keys[row, word])) * _MIXER
    return np.int64(mixed >> np.uint64(64 - bits))  # type: ignore[return-value]


@inline
def _find(labels: View, row: int, classes: View, n_words: int, slots: View, bits: int) -> int:
    slot = _home(labels, row, n_words, bits)
    while slots[slot] != UNKNOWN:
        differs = False
        for word in range(n_words):
            differs |= labels[row, word] != classes[slots[slot], word]
        if not differs:
            break
        slot = (slot + 1) & (slots.stride - 1)
    return int(slots[slot])


@inline
def _is_range(classes: View) -> bool:
    """Whether the classes are consecutive words, as 0, 1, 2 are, and so need no table."""
    is_range = classes.stride == 1
    for k in range(classes.rows):
        is_range &= np.int64(classes[k]) - np.int64(classes[0]) == k
    return is_range


@inline
def _subtract(labels: View, count: int, classes: View, codes: View) -> int:
    lowest, n_missed = np.int64(classes[0]), 0
    for i in range(count):
        code = np.int64(labels[i]) - lowest
        is_known = np.uint64(code) < np.uint64(classes.rows)
        codes[i] = code if is_known else UNKNOWN
        n_missed += not is_known
    return n_missed


@record
class LabelSearch:
    """Both hold one label to a row, as machine words."""

    labels: View
    classes: View
    bits: int
    codes: View
    misses: View


@record
class LabelAreas:
    # A hash table of 2^bits slots.
    slots: Area


@Kernel
def find_labels(task: int, scratch: LabelAreas, given: LabelSearch) -> None:
    """codes[i] = the row of `classes` that equals labels[i], or UNKNOWN, which misses[task] counts."""
    labels, classes, bits, codes, slots = given.labels, given.classes, given.bits, given.codes, scratch.slots
    start, stop = task * TASK_LABELS, min((task + 1) * TASK_LABELS, labels.rows)
    if _is_range(classes):
        given.misses[task] = _subtract(at(labels, start, 0), stop - start, classes, at(codes, 0, start))
        return
    for slot in range(slots.stride):
        slots[slot] = UNKNOWN
    for k in range(classes.rows):
        slot = _home(classes, k, classes.stride, bits)
        while slots[slot] != UNKNOWN:
            slot = (slot + 1) & (slots.stride - 1)
        slots[slot] = k
    n_missed = 0
    for i in range(start, stop):
        # Numbers are one word each, and the constant lets their loops fold away.
        if labels.stride == 1:
            code = _find(labels, i, classes, 1, slots, bits)
        else:
            code = _find(labels, i, classes, labels.stride, slots, bits)
        codes[i] = code
        n_missed += code == UNKNOWN
    given.misses[task] = n_missed
