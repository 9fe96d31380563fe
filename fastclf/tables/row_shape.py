"""Tells a quoted cell that has line breaks from rows that two stray quotes have run together.

Both are well-formed CSV. The sign of the second is that its lines are whole rows, numbers and all.
"""

import re
from collections.abc import Iterable, Sequence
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

    def joins_rows(self, record: bytes) -> bool:
        # Most such records have no more separators than one row, and are not worth splitting.
        if record.count(self.separator.encode()) < 2 * (self.widths.start - 1):
            return False
        lines = [line.decode() for line in record.splitlines() if line]
        # A true row has its numbers on one line. Without any, there is only the count of cells to go by.
        enough = 2 if self.numbers else max(2, len(lines))
        return sum(map(self.fits, lines)) >= enough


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
