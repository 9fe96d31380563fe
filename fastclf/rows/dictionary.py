"""`Dictionary`: a categorical column as its distinct values and an index for each row, and its matching."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fastclf.arrays import Array
from fastclf.levels import Levels
from fastclf.rows.codes import NO_TABLE, Codes, tallies_of
from fastclf.spelling import UNKNOWN, Spellings

# An entry of a table that has not been looked up, since no row has had it yet.
_PENDING = -2
# Whole numbers up to this, or up to the number of rows, serve as their own indexes.
_DIRECT_INDEXES = 2**16
# In a file with no types these stand for a null, as pandas reads them, unless they are levels.
_NULL_WORDS = frozenset(["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"])


@dataclass(eq=False)
class Dictionary:
    """Row i holds value number indexes[i] of `size`, or a null if that is -1."""

    indexes: Array
    size: int
    values_at: Callable[[Array], list[object]]
    # If other columns may come with the same values, something that equals theirs when they do.
    identity: object = None
    is_ordered: bool = False
    # Whether some row has each value, as when they were found in the rows.
    is_all_used: bool = False
    is_plain_text: bool = False
    # Whether it is text only because its file has no types.
    is_untyped: bool = False
    # The rows with each value and then the nulls, once `count_rows` has been called.
    counts: Array = field(default_factory=lambda: NO_TABLE)
    _latest: tuple[Array, list[object]] = (NO_TABLE, [])

    def values(self, some: Array) -> list[object]:
        """Learning the levels and matching them ask for the same values, which are then made only once."""
        if not np.array_equal(some, self._latest[0]):
            self._latest = some, self.values_at(some)
        return self._latest[1]

    def value_in(self, row: int) -> object:
        return None if self.indexes[row] < 0 else self.values_at(self.indexes[row : row + 1])[0]

    def look_up(self, known: Spellings, table: Array) -> None:
        """Fill in the table's entries for the values in use, which must have been counted unless all are."""
        is_pending = table[: self.size] == _PENDING
        if len(
            pending := np.flatnonzero(is_pending if self.is_all_used else is_pending & (self.counts[:-1] > 0))
        ):
            values = self.values(pending)
            if self.is_untyped and (words := _NULL_WORDS.intersection(values) - known.exact.keys()):
                values = [None if value in words else value for value in values]
            table[pending] = known.positions(values)
        if self.is_untyped and table[-1] == UNKNOWN:
            # A converted model may have the empty text as a level.
            table[-1] = known.exact.get("", UNKNOWN)

    def codes_among(self, known: Spellings) -> Codes:
        count_rows([self], 1)
        self.look_up(known, table := _table(self.size, known))
        return Codes(self.indexes, table)


def count_rows(dictionaries: Sequence[Dictionary], n_jobs: int | None) -> None:
    if uncounted := [each for each in dictionaries if not len(each.counts)]:
        tallies = tallies_of(
            [Codes(each.indexes) for each in uncounted], [each.size for each in uncounted], n_jobs
        )
        for each, tally in zip(uncounted, tallies, strict=True):
            each.counts = tally[:, 0]


def _table(size: int, known: Spellings, earlier: Array = NO_TABLE) -> Array:
    """`earlier` is that of an equal dictionary, which may since have grown."""
    if len(earlier) > size:
        return earlier
    table = np.full(size + 1, _PENDING, np.int32)
    table[: max(0, len(earlier) - 1)], table[-1] = earlier[:-1], known.exact.get(None, UNKNOWN)
    return table


def _kept_table(dictionary: Dictionary, levels: Levels) -> Array:
    """A dictionary that comes again has each of its values looked up only once."""
    if dictionary.identity is None:
        return _table(dictionary.size, levels.spellings)
    equal = (table for identity, table in levels.matched[:] if identity == dictionary.identity)
    table = _table(dictionary.size, levels.spellings, next(equal, NO_TABLE))
    levels.matched[:] = [(dictionary.identity, table)]
    return table


def codes_for(
    dictionaries: Sequence[Dictionary], levels: Mapping[int, Levels], n_jobs: int | None
) -> tuple[list[Codes], dict[int, int]]:
    """Each column's codes, and by position the count of any rows that have an unseen level."""
    if not any(map(len, levels.values())):
        # They are still to be learnt.
        return [Codes(each.indexes, np.full(each.size + 1, UNKNOWN, np.int32)) for each in dictionaries], {}
    tables = list(map(_kept_table, dictionaries, levels.values()))
    for each, own, table in zip(dictionaries, levels.values(), tables, strict=True):
        if each.is_all_used:
            each.look_up(own.spellings, table)
    doubtful = {
        at: (each, table)
        for at, each, table in zip(levels, dictionaries, tables, strict=True)
        if table[: each.size].min(initial=0) < 0 or (table[-1] < 0 and each.indexes.min(initial=0) < 0)
    }
    count_rows([each for each, _ in doubtful.values()], n_jobs)
    unseen = {}
    for at, (each, table) in doubtful.items():
        each.look_up(levels[at].spellings, table)
        if count := int(
            np.einsum("i,i", each.counts[:-1], table[: each.size] < 0) + each.counts[-1] * (table[-1] < 0)
        ):
            unseen[at] = count
    return [Codes(each.indexes, table) for each, table in zip(dictionaries, tables, strict=True)], unseen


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
    return Dictionary(
        indexes.astype(np.int32, copy=False),
        len(values),
        lambda some: values[some].tolist(),
        is_all_used=True,
    )
