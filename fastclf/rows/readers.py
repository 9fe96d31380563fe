"""Arrow's record-batch readers, which give their rows only once."""

import sys
from typing import TypeVar
from weakref import WeakSet

Given = TypeVar("Given")
_ADVICE = "a reader gives its rows only once, so make a new one, or pass the table from its read_all()"
# One that failed part of the way would give only the rest of its rows to a second try.
_started: WeakSet[object] = WeakSet()


def read_whole(X: Given) -> Given:
    """All the rows of a reader as a table, and anything else as it is."""
    pyarrow = sys.modules.get("pyarrow")
    if not (pyarrow and isinstance(X, pyarrow.RecordBatchReader)):
        return X
    if X in _started:
        raise ValueError(f"X is a record-batch reader that an earlier call has read; {_ADVICE}")
    _started.add(X)
    if not len(table := X.read_all()):
        raise ValueError(f"X is a record-batch reader with no rows left; {_ADVICE}")
    return table  # type: ignore[no-any-return]
