"""Cuts delimited text into chunks of whole rows, and splits a chunk into cells.

Polars could scan the file itself, but it cannot say in which row it failed or start from the middle,
it overlooks surplus cells when columns are left out, and it takes an inch mark for an opening quote.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator
from typing import IO

import polars as pl

from fastclf.tables.errors import TableError
from fastclf.tables.header import Header

_LONGEST_ROW = 64 << 20


class Records:
    """The rows under a header. Cells come in columns named "0", "1" and so on."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._path = header.names.path
        self._columns = [str(position) for position in range(len(header.names.spellings))]
        newline = header.newline
        edge = re.escape(header.separator.encode()) + newline
        cell_start = rb"(?<![^%b])" % edge
        opening = rb"(?:%b|(?<=[%b] ))" % (cell_start, edge) if header.spaced else cell_start
        quoted = rb'"[^"]*+(?:""[^"]*+)*+"'
        inch_mark = rb'(?!%b)"' % opening
        row = rb'(?:[^"%b]++|%b|%b)*+%b' % (newline, opening + quoted, inch_mark, newline)
        self._whole_rows = re.compile(rb"(?:%b)*+" % row)
        self._well_quoted = re.compile(rb'(?:[^"]++|%b(?=[\r%b]))*+' % (cell_start + quoted, edge))

    def chunks(self, stream: IO[bytes], size: int) -> Iterator[bytes]:
        """Yield about `size` bytes at a time, each ending with a row's newline."""
        newline = self._header.newline
        rest = b""
        while (block := stream.read(size)) or rest:
            text = rest + block
            is_last = len(block) < size
            if is_last and not text.endswith(newline):
                text += newline
            end = self._end_of_rows(text)
            if end:
                yield text[:end]
            rest = text[end:]
            if len(rest) > (0 if is_last else _LONGEST_ROW):
                raise UnfinishedRowError

    def count(self, chunk: bytes, first_row: int) -> int:
        return self.cells(chunk, first_row).height if b'"' in chunk else chunk.count(self._header.newline)

    def typed(self, chunk: bytes, numbers: Collection[str], decimal_comma: bool) -> pl.DataFrame | None:
        """Split a regular chunk at full speed, parsing `numbers`; return None for any other."""
        if b'"' in chunk and not self._well_quoted.fullmatch(chunk):
            return None
        # Polars counts the columns in the first row, which may be short or empty.
        ruler = self._header.separator.join(self._columns).encode() + self._header.newline
        try:
            cells = pl.read_csv(
                ruler + chunk,
                schema={name: pl.Float64 if name in numbers else pl.String for name in self._columns},
                separator=self._header.separator,
                eol_char=self._header.newline.decode(),
                decimal_comma=decimal_comma,
                truncate_ragged_lines=False,
            )
        except pl.exceptions.PolarsError:
            return None
        if self._header.spaced:
            return cells.with_columns(pl.col(pl.String).str.strip_chars_start(" ").replace("", None))
        return cells

    def cells(self, chunk: bytes, first_row: int) -> pl.DataFrame:
        """Split any chunk into text. Cells beyond the header's are joined in one more column."""
        regular = self.typed(chunk, (), decimal_comma=False)
        if regular is not None:
            return regular
        width = len(self._columns)
        rows: list[list[str | None]] = []
        lines = io.StringIO(chunk.decode(), newline="")
        try:
            for row in csv.reader(
                lines, delimiter=self._header.separator, skipinitialspace=self._header.spaced
            ):
                padded = [*row[:width], *[""] * (width - len(row)), "".join(row[width:])]
                rows.append([cell or None for cell in padded])
        except csv.Error as error:
            raise TableError(f"{self._path}: row {first_row + len(rows)} is malformed ({error})") from error
        return pl.DataFrame(rows, dict.fromkeys([*self._columns, str(width)], pl.String), orient="row")

    def _end_of_rows(self, text: bytes) -> int:
        if b'"' not in text:
            return text.rfind(self._header.newline) + 1
        match = self._whole_rows.match(text)
        return match.end() if match else 0


class UnfinishedRowError(Exception):
    """The row after the last chunk never ends."""
