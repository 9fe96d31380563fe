"""Finds the header of a text file: the line that holds the columns needed."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fastclf.tables.errors import TableError
from fastclf.tables.names import Names

_SEPARATORS = ",;\t|"
_ROWS_SEARCHED = 200


@dataclass(frozen=True)
class Header:
    names: Names
    separator: str
    spaced: bool
    """Whether a space follows each separator, here and in the next row, and so belongs to no cell."""
    newline: bytes
    row: int
    end: int
    """The offset of the first byte after it."""


def find_header(path: Path, start: bytes, needed: Sequence[str]) -> Header:
    """Search the first bytes of a file, trying each separator on each row."""
    lines = start.splitlines(keepends=True)
    readings: list[Header] = []
    last_row = _ROWS_SEARCHED
    for separator in _SEPARATORS:
        for header in _rows(path, lines, separator, last_row):
            readings.append(header)
            if len(header.names.named) > 1 and not header.names.missing(needed):
                # No later row can better this one, with any separator.
                last_row = header.row
                break
    if not readings:
        raise TableError(f"{path}: is empty; it needs a header that names its columns")
    found = [header for header in readings if not header.names.missing(needed)]
    if not found:
        nearest = min(readings, key=lambda header: (len(header.names.missing(needed)), *_rank(header)))
        nearest.names.require(needed)
    best = min(found, key=_rank)
    for rival in found:
        if needed and rival.row == best.row and len(rival.names.named) > 1 and rival is not best:
            raise TableError(
                f"{path}: row {best.row} holds the columns needed whether {best.separator!r} or "
                f"{rival.separator!r} separates them; put the names in double quotes"
            )
    return best


def _rank(header: Header) -> tuple[bool, int, int]:
    """A title can be the very name that is needed, so a row of one cell comes last."""
    width = len(header.names.named)
    return width == 1, header.row, -width


def _rows(path: Path, lines: list[bytes], separator: str, last_row: int) -> Iterator[Header]:
    """Read each filled row as a header."""
    reader = csv.reader(_decoded(lines), delimiter=separator, skipinitialspace=True)
    try:
        for row, cells in enumerate(islice(reader, last_row), start=1):
            names = Names(path, cells)
            if names.named:
                last = reader.line_num - 1
                newline = b"\r" if lines[last].endswith(b"\r") else b"\n"
                spaced = _is_spaced(islice(lines, last, None), separator, len(names.named))
                yield Header(names, separator, spaced, newline, row, sum(map(len, lines[: last + 1])))
    except csv.Error:
        # A row too long to be one cell: this is not the separator.
        return


def _is_spaced(lines: Iterator[bytes], separator: str, width: int) -> bool:
    first_two = islice(filter(bytes.strip, lines), 2)
    return all(line.count(f"{separator} ".encode()) >= width - 1 for line in first_two)


def _decoded(lines: list[bytes]) -> Iterator[str]:
    return (line.decode("utf-8-sig") for line in lines)
