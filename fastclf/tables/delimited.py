"""CSV and TSV files, compressed or not."""

import codecs
import io
import shutil
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO

import polars as pl

from fastclf.errors import shown
from fastclf.tables import numerals
from fastclf.tables.accounting import Section
from fastclf.tables.chunk import SAMPLE_ROWS, Chunk, Selection, checked
from fastclf.tables.errors import TableError
from fastclf.tables.formats import is_compressed, plain_stream
from fastclf.tables.header import find_header
from fastclf.tables.records import Passage, Records
from fastclf.tables.source import Scratch, Source

_HEADER_BYTES = 4 << 20


@dataclass(frozen=True)
class _Span:
    """Where a passage lies in the UTF-8 text, and how many bytes on disk it stands for."""

    offset: int
    length: int
    first_row: int
    n_rows: int
    size: float


class DelimitedFile:
    """A file of text, whose numbers are all read as float64, however its first rows look."""

    def __init__(
        self,
        source: Source,
        needed: Sequence[str],
        encoding: str,
        decimal: numerals.DecimalMark | None,
        chunk_bytes: int,
        scratch: Scratch,
    ) -> None:
        self.path, self._stored = source.name, source.stored
        self._size = source.stored.stat().st_size
        self._encoding = encoding
        self._mark = decimal
        self._mark_is_given = decimal is not None
        self._chunk_bytes = chunk_bytes
        self._scratch = scratch
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            self._unpack()
        with self._open() as (stream, _):
            self._header = find_header(source, stream.read(_HEADER_BYTES) + stream.readline(1 << 20), needed)
        self.names = self._header.names
        self._records = Records(self._header)

    def index_columns(self) -> list[str]:
        """pandas leaves no mark in text."""
        return []

    def is_category(self, name: str) -> bool:
        return False

    def first_rows(self, names: list[str]) -> list[pl.Series]:
        with closing(self._passages()) as passages, self._decoding():
            _, passage = next(passages)
            sample = self._with_keys(self._records.cells(passage).head(SAMPLE_ROWS))
        return [sample[self._key(name)].alias(name) for name in names]

    def dtype(self, name: str) -> pl.DataType:
        return pl.String()

    def is_all_null(self, name: str) -> bool:
        """Taken to be false, since it would take a pass to know, and text can hold any other file's cells."""
        return False

    def sections(self, wanted: Selection) -> Iterator[Section]:
        for span, passage in self._passages():
            yield Section(span.first_row, span.n_rows, partial(self._read, passage, span, wanted))

    def pieces(self, wanted: Selection) -> list[Section]:
        if is_compressed(self._stored):
            self._unpack()
        return [
            Section(span.first_row, span.n_rows, partial(self._piece, span, wanted)) for span in self._spans
        ]

    @cached_property
    def _spans(self) -> list[_Span]:
        return [span for span, _ in self._passages()]

    def _piece(self, span: _Span, wanted: Selection) -> list[Chunk]:
        with self._open() as (stream, _):
            stream.seek(span.offset)
            text = stream.read(span.length)
        # The file's last row may lack the newline that its passage was given.
        if len(text) < span.length:
            text += self._header.newline
        return self._read(Passage(text, span.first_row, span.n_rows), span, wanted)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise TableError(
                f"{self.path}: is not {self._encoding} text; name its encoding with --encoding, "
                "such as cp1252 or utf-16"
            ) from error

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Yield the text, and the file under it, whose position measures progress."""
        with (
            self._decoding(),
            self._stored.open("rb") as raw,
            plain_stream(raw, self._stored, "rb") as stream,
        ):
            yield stream, raw

    def _unpack(self) -> None:
        """Read from a plain UTF-8 copy from now on."""
        copy = self._scratch()
        with self._open() as (stream, _), copy.open("w", encoding="utf-8", newline="") as target:
            shutil.copyfileobj(io.TextIOWrapper(stream, self._encoding, newline=""), target)
        self._stored = copy

    def _passages(self) -> Generator[tuple[_Span, Passage]]:
        """Yield the passages under the header: an empty one if there are no rows."""
        offset, position = self._header.end, 0
        with self._open() as (stream, raw):
            scale = self._size / self._stored.stat().st_size
            stream.read(offset)
            for passage in self._records.passages(stream, self._chunk_bytes):
                size = (raw.tell() - position) * scale
                yield _Span(offset, len(passage.text), passage.first_row, passage.n_rows, size), passage
                offset, position = offset + len(passage.text), raw.tell()
        if not position:
            row = self._header.row + 1
            yield _Span(offset, 0, row, 0, self._size), Passage(b"", row, 0)

    def _key(self, name: str) -> str:
        return str(self.names.position(name))

    def _with_keys(self, cells: pl.DataFrame) -> pl.DataFrame:
        keys = self.names.keys.items()
        return cells.with_columns(pl.lit(value, pl.String).alias(self._key(name)) for name, value in keys)

    def _read(self, passage: Passage, span: _Span, wanted: Selection) -> list[Chunk]:
        keys = {name: self._key(name) for name in wanted.names}
        as_text = {keys[name] for name in [*wanted.text, *wanted.kept, *wanted.categories]}
        with self._decoding():
            cells = self._typed(passage, {keys[name] for name in wanted.numbers} - as_text)
            if cells is None:
                cells = self._records.cells(passage)
        n_read = cells.height
        cells, rows = _without_empty_rows(cells, span.first_row)
        reasons = self._surplus(cells)
        cells = self._with_keys(cells)
        numeric = cells.select(list(dict.fromkeys(keys[name] for name in wanted.numbers)))
        numeric = numeric.with_columns(self._parse(numeric.select(pl.col(pl.String)), rows))

        def pick(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
            return pl.DataFrame([frame[keys[name]].alias(name) for name in names])

        chunk = Chunk(
            numbers=pick(numeric, wanted.numbers),
            text=pick(cells, wanted.text),
            kept=pick(cells, wanted.kept),
            categories={name: cells[keys[name]].alias(name) for name in wanted.categories},
            source=self.path,
            rows=rows,
            size=span.size,
            reasons=reasons,
            n_empty=n_read - len(rows),
        )
        return [checked(chunk, pick(cells, wanted.names), wanted)]

    def _typed(self, passage: Passage, numbers: set[str]) -> pl.DataFrame | None:
        """Let Polars parse the numbers wherever it cannot mistake the decimal mark."""
        # Polars reads 1.234 as a little over one even when told that decimals follow a comma.
        if self._mark != "." and b"." in passage.text:
            return None
        return self._records.typed(passage, numbers, decimal_comma=self._mark == ",")

    def _parse(self, text: pl.DataFrame, rows: range | pl.Series) -> pl.DataFrame:
        if text.width and self._mark is None:
            self._mark = self._find_mark(text, rows)
        return numerals.parse_columns(text, self._mark or ".", certain=self._mark_is_given)

    def _find_mark(self, text: pl.DataFrame, rows: range | pl.Series) -> numerals.DecimalMark | None:
        """Take the mark that the cells show, or else the one that goes with the separator."""
        cells = pl.concat([column.alias("cells") for column in text])
        cells = cells.filter(cells.str.contains("[.,]"))
        if evident := numerals.evident_mark(cells.head(100_000)):
            return evident
        usual: numerals.DecimalMark = "," if self._header.separator == ";" else "."
        for column in text if len(cells) else ():
            doubtful = column.str.contains(numerals.AMBIGUOUS) & ~column.str.contains(usual, literal=True)
            if doubtful.any():
                first = doubtful.arg_true()[0]
                raise TableError(
                    f"{self.path}: row {rows[first]}, column {shown(self.names.all[int(column.name)])} "
                    f"holds {shown(column[first])}, where the mark may start decimals or group thousands; "
                    "give --decimal . or --decimal ,"
                )
        return usual if cells.str.contains(numerals.NUMERAL).any() else None

    def _surplus(self, cells: pl.DataFrame) -> pl.Series | None:
        """A cell past the last name means that the row's other cells may have shifted."""
        width = self._header.widths.start
        if cells.width == width:
            return None
        reason = (
            f"more cells than the header's {width}; "
            f"put double quotes around a cell that holds {self._header.separator!r}"
        )
        reasons = cells.select(pl.when(_any_filled(cells.columns[width:])).then(pl.lit(reason)))
        return reasons.to_series() if reasons.to_series().count() else None


def _any_filled(keys: list[str]) -> pl.Expr:
    return pl.any_horizontal(pl.col(keys).cast(pl.String).str.strip_chars().fill_null("") != "")


def _without_empty_rows(cells: pl.DataFrame, first_row: int) -> tuple[pl.DataFrame, range | pl.Series]:
    if not any(column.dtype == pl.Float64 and not column.has_nulls() for column in cells):
        filled = cells.select(_any_filled(cells.columns)).to_series()
        if not filled.all():
            return cells.filter(filled), filled.arg_true().cast(pl.Int64) + first_row
    return cells, range(first_row, first_row + cells.height)
