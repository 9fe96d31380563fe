"""From a column's `Dictionary` to the `Codes` of a model's levels. Only values in use are read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.kernels.codes import Tally, add_tally
from fastclf.levels import Levels
from fastclf.machinery.records import NO_SCRATCH
from fastclf.spelling import UNKNOWN, Spellings

_NO_TABLE, _NO_WEIGHTS = np.empty(0, np.int32), np.empty(0)
# An entry of a table that has not been looked up, since no row has had it yet.
_PENDING = -2
# Whole numbers up to this, or up to the number of rows, serve as their own indexes.
_DIRECT_INDEXES = 2**16
# In a file with no types these stand for a null, as pandas reads them, unless they are levels.
_NULL_WORDS = frozenset(["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"])


class Codes(NamedTuple):
    """Row i has level table[indexes[i]], or with no table indexes[i]. The table ends with a null's level.

    A negative level is none.
    """

    indexes: Array
    table: Array = _NO_TABLE

    def levels(self, rows: slice | Array = slice(None)) -> Array:
        """int32. The index of a null is -1."""
        indexes = self.indexes[rows]
        return self.table[indexes] if len(self.table) else indexes.astype(np.int32, copy=False)

    def renumbered(self, numbers: Array) -> "Codes":
        """With each level's number replaced by its entry here."""
        numbers = np.append(numbers, [UNKNOWN, UNKNOWN]).astype(np.int32)
        return Codes(self.indexes, numbers[self.table] if len(self.table) else numbers[:-1])

    def tally(
        self, size: int, weights: Array = _NO_WEIGHTS, labels: Array = _NO_TABLE, n_classes: int = 1
    ) -> Array:
        """The weight of each level in each class, and then that of the rows with none."""
        sums = np.zeros((size + 1, n_classes))
        add_tally.run(
            NO_SCRATCH,
            Tally(indexes=self.indexes, table=self.table, labels=labels, weights=weights, sums=sums),
        )
        return sums


@dataclass(frozen=True, eq=False)
class Dictionary:
    """A column whose row i holds value number indexes[i] of `size`, or a null if that is -1."""

    indexes: Array
    size: int
    values_at: Callable[[Array], list[object]]
    # If other columns may come with the same values, something that equals theirs when they do.
    identity: object = None
    is_ordered: bool = False
    is_plain_text: bool = False
    # Whether it is text only because its file has no types.
    is_untyped: bool = False

    @cached_property
    def counts(self) -> Array:
        """The rows with each value, and then the nulls."""
        return Codes(self.indexes).tally(self.size)[:, 0]

    def value_in(self, row: int) -> object:
        return None if self.indexes[row] < 0 else self.values_at(self.indexes[row : row + 1])[0]

    def codes_among(self, known: Spellings, earlier: Array = _NO_TABLE) -> tuple[Codes, int]:
        """The codes, and how many rows have none. `earlier` is the table of an equal dictionary."""
        table = earlier
        if len(earlier) <= self.size:
            table = np.full(self.size + 1, _PENDING, np.int32)
            table[: max(0, len(earlier) - 1)], table[-1] = earlier[:-1], known.exact.get(None, UNKNOWN)
        own = table[: self.size]
        if own.min(initial=0) >= 0:
            has_unknown_nulls = table[-1] < 0 and self.indexes.min(initial=0) < 0
            return Codes(self.indexes, table), int(self.counts[-1]) if has_unknown_nulls else 0
        counts = self.counts[:-1]
        if len(pending := np.flatnonzero((own == _PENDING) & (counts > 0))):
            values = self.values_at(pending)
            if self.is_untyped and (words := _NULL_WORDS.intersection(values) - known.exact.keys()):
                values = [None if value in words else value for value in values]
            own[pending] = known.positions(values)
        return Codes(self.indexes, table), int(counts.sum(where=own < 0) + self.counts[-1] * (table[-1] < 0))

    def codes_of(self, levels: Levels) -> tuple[Codes, int]:
        """The same, with each value of a dictionary that comes again looked up only once."""
        if not len(levels):
            # They are still to be learnt.
            return Codes(self.indexes, np.full(self.size + 1, UNKNOWN, np.int32)), len(self.indexes)
        if self.identity is None:
            return self.codes_among(levels.spellings)
        earlier = next(
            (table for identity, table in levels.matched[:] if identity == self.identity), _NO_TABLE
        )
        codes, n_unknown = self.codes_among(levels.spellings, earlier)
        levels.matched[:] = [(self.identity, codes.table)]
        return codes, n_unknown


def of_array(cells: Array) -> Dictionary:
    """Of a vector of numbers, text or objects."""
    if isinstance(cells, np.ma.MaskedArray):
        cells = np.where(np.ma.getmaskarray(cells), None, cells.data)  # type: ignore[call-overload]
    indexes: Array
    if cells.dtype.kind in "iuf":
        with np.errstate(invalid="ignore"):
            indexes = cells.astype(np.int32)
        is_null, most = np.isnan(cells), max(_DIRECT_INDEXES, len(cells))
        if (((indexes == cells) & (indexes.view(np.uint32) < most)) | is_null).all():
            indexes[is_null] = -1
            return Dictionary(indexes, int(indexes.max(initial=-1)) + 1, np.ndarray.tolist)
    if cells.dtype.kind == "O":
        numbers: dict[object, int] = {}
        indexes = np.array([numbers.setdefault(cell, len(numbers)) for cell in cells], np.int32)
        values = np.fromiter(numbers, object, len(numbers))
    else:
        values, indexes = np.unique(cells, return_inverse=True)
    return Dictionary(indexes.astype(np.int32, copy=False), len(values), lambda some: values[some].tolist())
