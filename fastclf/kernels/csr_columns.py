"""Finding the entries of some columns of a CSR matrix."""

import numpy as np

from fastclf.machinery.launch import Kernel
from fastclf.machinery.records import NoAreas, record
from fastclf.machinery.views import View


@record
class EntrySearch:
    row_starts: View
    columns: View
    is_wanted: View
    # The numbers of the wanted entries, with room for one more than all; and where each row's start among
    # them.
    found: View
    found_starts: View


@Kernel
def find_entries(task: int, scratch: NoAreas, given: EntrySearch) -> None:
    """A column that is out of range is never wanted."""
    count, width = 0, np.uint64(given.is_wanted.stride)
    for i in range(given.row_starts.stride - 1):
        given.found_starts[i] = count
        for entry in range(given.row_starts[i], given.row_starts[i + 1]):
            column = np.int64(given.columns[entry])
            given.found[count] = entry
            count += given.is_wanted[column] if np.uint64(column) < width else 0
    given.found_starts[given.row_starts.stride - 1] = count
