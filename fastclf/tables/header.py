"""Finds the header of a text file: the line that holds the columns needed."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from fastclf.tables.errors import TableError
from fastclf.tables.names import Names
from fastclf.tables.row_shape import shape_of
from fastclf.tables.source import Source

if TYPE_CHECKING:
    from _csv import Reader

LONGEST_ROW = 64 << 20
ROWS_SAMPLED = 200
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Header:
    names: Names
    separator: str
    spaced: bool
    """Whether a space follows each separator, here and in the next row, and so belongs to no cell."""
    newline: bytes
    doubled_return: bool
    """Whether lines end in CR CR LF, as when Windows translates a CR LF once more."""
    row: int
    lines: range
    """The lines that it takes, from 0."""
    end: int
    """The offset of the first byte after it."""

    @property
    def widths(self) -> range:
        """How many cells a row has, with or without the unnamed last ones."""
        spellings = self.names.spellings
        return range(1 + max(at for at, name in enumerate(spellings) if name.strip()), len(spellings) + 1)


def find_header(source: Source, start: bytes, needed: Sequence[str]) -> Header:
    """Search the first bytes of a file, trying each separator on each row."""
    # The module's limit on a cell, of 128 kB, can only be set for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_ROW))
    lines = start.splitlines(keepends=True)
    header = _best_reading(source, lines, needed)
    below = list(islice(_reader(lines[header.lines.stop :], header.separator), ROWS_SAMPLED))
    _refuse_open_quote(header, lines)
    _refuse_rows_above(header, lines, below)
    _refuse_row_names(header, below)
    return header


def _best_reading(source: Source, lines: list[bytes], needed: Sequence[str]) -> Header:
    path = source.name
    readings: list[Header] = []
    last_row = ROWS_SAMPLED
    for separator in _SEPARATORS:
        for header in _rows(source, lines, separator, last_row):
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


def _rows(source: Source, lines: list[bytes], separator: str, last_row: int) -> Iterator[Header]:
    """Read each filled row as a header."""
    reader, keys, first = _reader(lines, separator), source.keys, 0
    for row, cells in enumerate(islice(reader, last_row), start=1):
        names, stop = Names(source.name, cells, keys), reader.line_num
        if names.named:
            ends_in_return = lines[stop - 1].endswith(b"\r")
            doubled = ends_in_return and lines[stop : stop + 1] == [b"\r\n"]
            newline = b"\r" if ends_in_return and not doubled else b"\n"
            spaced = _is_spaced(islice(lines, stop - 1, None), separator, len(names.named))
            end = sum(map(len, lines[: stop + doubled]))
            yield Header(names, separator, spaced, newline, doubled, row, range(first, stop), end)
        first = stop


def _refuse_open_quote(header: Header, lines: list[bytes]) -> None:
    """A name may have line breaks, but not the rows under it."""
    if len(header.lines) == 1:
        return
    own, separator = lines[header.lines.start : header.lines.stop], header.separator
    first, *others = map(_text, own)
    width = first.count(separator) + 1
    shape = shape_of((text.split(separator) for text in others), separator, range(width, width + 1))
    with suppress(csv.Error):
        next(_reader(own, separator, strict=True))
        if not (shape.numbers and any(map(shape.fits, others))):
            return
    raise TableError(
        f"{header.names.path}: row {header.row} opens a double quote that runs over other rows; close it"
    )


def _refuse_rows_above(header: Header, lines: list[bytes], below: list[list[str]]) -> None:
    """What comes before the header is passed over, and so may be a title but not a row."""
    if not (above := list(map(_text, lines[: header.lines.start]))):
        return
    sample = below if any(below) else [text.split(header.separator) for text in above]
    shape = shape_of(sample, header.separator, header.widths)
    for line, text in enumerate(above, start=1):
        if shape.numbers and shape.fits(text, allow_missing=False):
            raise TableError(
                f"{header.names.path}: line {line} is a row of data, above the header in row {header.row}; "
                "put the header first, or remove that line"
            )


def _refuse_row_names(header: Header, below: list[list[str]]) -> None:
    rows, width = [row for row in below if row], len(header.names.spellings)
    is_one_short = all(len(row) == width + 1 for row in rows) and any(row[-1].strip() for row in rows)
    if is_one_short and len(rows) == len({row[0] for row in rows}) > 1:
        raise TableError(
            f"{header.names.path}: the header is one cell shorter than the rows, as when R's write.table "
            f"writes row names; start it with {header.separator!r}, or write it with row.names=FALSE"
        )


def _is_spaced(lines: Iterator[bytes], separator: str, width: int) -> bool:
    first_two = islice(filter(bytes.strip, lines), 2)
    return all(line.count(f"{separator} ".encode()) >= width - 1 for line in first_two)


def _reader(lines: list[bytes], separator: str, strict: bool = False) -> "Reader":
    return csv.reader(map(_decoded, lines), delimiter=separator, skipinitialspace=True, strict=strict)


def _text(line: bytes) -> str:
    return _decoded(line).rstrip("\r\n")


def _decoded(line: bytes) -> str:
    # The last line may stop in the middle of a letter.
    return line.decode("utf-8-sig", "strict" if line.endswith((b"\r", b"\n")) else "replace")
