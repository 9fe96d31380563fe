"""Tells a quoted cell that has line breaks from rows that two stray quotes have run together.

Both are well-formed CSV. The sign of the second is that its lines are whole rows, numbers and all.
"""

import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

from fastclf.tables.numerals import MISSING, NUMERAL

_NUMERAL = re.compile(NUMERAL)


@dataclass(frozen=True)
class RowShape:
    separator: str
    widths: range
    """How many cells a row has, with or without the header's unnamed last ones."""
    numbers: Sequence[int]
    """The positions of the columns of numbers."""

    def fits(self, line: str, *, allow_missing: bool = True) -> bool:
        """Whether a line is a whole row when its quotes are taken for letters."""
        if line.count(self.separator) + 1 not in self.widths:
            return False
        cells = line.split(self.separator)
        numbers = [cells[at].strip('"') for at in self.numbers]
        if allow_missing:
            numbers = _filled(numbers) or numbers
        return all(map(_NUMERAL.match, numbers))


@dataclass(frozen=True)
class RowHabits:
    """How the rows near a record are written, which rows that quotes have joined would share."""

    shape: RowShape
    widths: Set[int]
    """Also those of rows that leave out empty cells, or end in a separator."""
    spaces_cells: bool
    """Whether a space may follow a separator, as it does in prose."""

    def may_join_rows(self, record: bytes) -> bool:
        """Most records have no more separators than one row, and are not worth splitting."""
        return record.count(self.shape.separator.encode()) >= 2 * (min(self.widths) - 1)

    def joins_rows(self, record: bytes, cells: Sequence[str]) -> bool:
        """`cells` are the record's, if its quotes enclose them. Most of its lines must be rows."""
        between_cells = re.escape(self.shape.separator) + ("" if self.spaces_cells else "(?! )")
        first, *later = [re.split(between_cells, line.decode()) for line in record.splitlines() if line]
        # The first line may have more separators, in the cell that the quote was meant for.
        rows = [first] * (len(first) >= min(self.widths)) + [row for row in later if len(row) in self.widths]
        if not later or 2 * len(rows) <= 1 + len(later):
            return False
        # A true row has each of its numbers once.
        return not self.shape.numbers or sum(map(self._n_numbers, rows)) > self._n_numbers(cells)

    def _n_numbers(self, cells: Sequence[str]) -> int:
        return sum(bool(_NUMERAL.match(cells[at].strip('"'))) for at in self.shape.numbers if at < len(cells))


def habits_of(rows: Sequence[Sequence[str]], separator: str, widths: range, is_spaced: bool) -> RowHabits:
    seen = {len(row) for row in rows if 2 * len(row) > widths.start} | {*widths}
    shape = shape_of(([*row, *[""] * widths.start][: widths.start] for row in rows), separator, widths)
    return RowHabits(shape, seen, is_spaced or any(cell.startswith(" ") for row in rows for cell in row[1:]))


def shape_of(rows: Iterable[Sequence[str]], separator: str, widths: range) -> RowShape:
    """The shape that most of these rows have."""
    whole = (row for row in rows if len(row) in widths)
    columns = [_filled(cells) for cells in zip(*whole, strict=False)]
    numbers = [
        at
        for at, cells in enumerate(columns[: widths.start])
        if 0 < len(cells) <= 2 * len(list(filter(_NUMERAL.match, cells)))
    ]
    return RowShape(separator, widths, numbers)


def _filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if cell.strip().lower() not in MISSING]
