"""Cuts delimited text into passages of whole rows, and splits a passage into cells.

Polars could scan the file itself, but it cannot say in which row it failed or start from the middle,
it overlooks surplus cells when columns are left out, and it takes an inch mark for an opening quote.
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from typing import IO, NamedTuple

import polars as pl

from fastclf.tables.errors import TableError
from fastclf.tables.header import LONGEST_ROW, ROWS_SAMPLED, Header
from fastclf.tables.row_shape import habits_of

_QUOTING = "put double quotes around a cell that holds one, and write that one twice"


class Passage(NamedTuple):
    text: bytes
    first_row: int
    n_rows: int


class Records:
    """The rows under a header. Cells come in columns named "0", "1" and so on."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._columns = [str(position) for position in range(len(header.names.spellings))]
        newline = header.newline
        edge = re.escape(header.separator.encode()) + newline
        cell_start = rb"(?<![^%b])" % edge
        opening = rb"(?:%b|(?<=[%b] ))" % (cell_start, edge) if header.spaced else cell_start
        quoted = rb'"[^"]*+(?:""[^"]*+)*+"'
        inch_mark = rb'(?!%b)"' % opening

        def row(cell: bytes) -> bytes:
            return rb'(?:[^"%b]++|%b(?:%b)|%b)*+%b' % (newline, opening, cell, inch_mark, newline)

        # Text may follow the closing quote, as in `"Big" Joe`, where the quotes have joined nothing.
        closed = rb'%b(?= *+[\r%b])|"(?:[^"%b]|"")*+"' % (quoted, edge, edge)
        self._row_or_rest = re.compile(rb"(%b)|.+" % row(closed), re.DOTALL)
        self._misquoted_row = re.compile(row(quoted))
        self._well_quoted = re.compile(rb'(?:[^"]++|%b(?=[\r%b]))*+' % (cell_start + quoted, edge))

    def passages(self, stream: IO[bytes], size: int) -> Iterator[Passage]:
        """Yield about `size` bytes at a time, each ending with a row's newline."""
        newline, row = self._header.newline, self._header.row + 1
        rest = b""
        while (block := stream.read(size)) or rest:
            text = rest + block
            is_last = len(block) < size
            if is_last and not text.endswith(newline):
                text += newline
            passage = self._whole_rows(text, row)
            if passage.n_rows:
                yield passage
            rest, row = text[len(passage.text) :], row + passage.n_rows
            if self._misquoted_row.match(rest):
                raise self._error(
                    row, f"opens a double quote that closes in the middle of a cell; {_QUOTING}"
                )
            if len(rest) > (0 if is_last else LONGEST_ROW):
                raise self._error(row, "never ends; look there for a double quote that is not closed")

    def typed(self, passage: Passage, numbers: Collection[str], decimal_comma: bool) -> pl.DataFrame | None:
        """Split a regular passage at full speed, parsing `numbers`; return None for any other."""
        if self._header.doubled_return or (
            b'"' in passage.text and not self._well_quoted.fullmatch(passage.text)
        ):
            return None
        # Polars counts the columns in the first row, which may be short or empty.
        ruler = self._header.separator.join(self._columns).encode() + self._header.newline
        try:
            cells = pl.read_csv(
                ruler + passage.text,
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

    def cells(self, passage: Passage) -> pl.DataFrame:
        """Split any passage into text. Cells beyond the header's are joined in one more column."""
        regular = self.typed(passage, (), decimal_comma=False)
        if regular is not None:
            return regular
        width = len(self._columns)
        rows = [
            [cell or None for cell in [*row[:width], *[""] * (width - len(row)), "".join(row[width:])]]
            for row in self._split(self._records(passage.text), passage.first_row)
        ]
        return pl.DataFrame(rows, dict.fromkeys([*self._columns, "surplus"], pl.String), orient="row")

    def _whole_rows(self, text: bytes, first_row: int) -> Passage:
        """The rows that end within `text`, counted without Polars, so that its count can be checked."""
        newline = self._header.newline
        if (zero := text.find(b"\0")) >= 0:
            row = first_row + len(self._records(text[:zero]))
            raise self._error(row, "holds a zero byte, as a damaged file does; write or copy it again")
        if b'"' not in text:
            return Passage(text[: text.rfind(newline) + 1], first_row, text.count(newline))
        records = self._records(text)
        whole = text[: sum(map(len, records))]
        if whole.count(newline) > len(records):
            self._refuse_joined_rows(records, first_row)
        return Passage(whole, first_row, len(records))

    def _records(self, text: bytes) -> list[bytes]:
        """Each row's text, up to the first that is unfinished or misquoted."""
        records = self._row_or_rest.findall(text)
        return records if all(records[-1:]) else records[:-1]

    def _refuse_joined_rows(self, records: list[bytes], first_row: int) -> None:
        header = self._header
        sample = list(self._split(records[:ROWS_SAMPLED], first_row))
        habits = habits_of(sample, header.separator, header.widths, header.spaced)
        for row, record in enumerate(records, first_row):
            is_suspect = record.count(header.newline) > 1 and habits.may_join_rows(record)
            if is_suspect and habits.joins_rows(record, next(self._split([record], row))):
                raise self._error(
                    row,
                    f"opens a double quote that runs over other whole rows; {_QUOTING}. "
                    "If those lines are truly one cell, save the table as Parquet",
                )

    def _split(self, records: Iterable[bytes], first_row: int) -> Iterator[list[str]]:
        lines = map(bytes.decode, records)
        reader = csv.reader(lines, delimiter=self._header.separator, skipinitialspace=self._header.spaced)
        try:
            yield from reader
        except csv.Error as error:
            raise self._error(
                first_row + reader.line_num - 1,
                "has a line break of another kind than the header's; save the file with one kind",
            ) from error

    def _error(self, row: int, problem: str) -> TableError:
        return TableError(f"{self._header.names.path}: row {row} {problem}")
