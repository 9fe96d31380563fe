"""CSV and TSV files, gzipped or not."""

import codecs
import gzip
import io
import shutil
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, cast

import polars as pl

from fastclf.tables import numerals
from fastclf.tables.batch import Batch, Selection, checked
from fastclf.tables.errors import TableError, reading, shown
from fastclf.tables.header import find_header
from fastclf.tables.paths import is_gzipped
from fastclf.tables.records import Records, UnfinishedRowError

_HEADER_BYTES = 4 << 20


@dataclass(frozen=True)
class _Span:
    """Where a chunk lies in the UTF-8 text, and how many bytes on disk it stands for."""

    offset: int
    length: int
    first_row: int
    size: float


class DelimitedFile:
    """A file of text, whose numbers are all read as float64, however its first rows look."""

    def __init__(
        self,
        path: Path,
        needed: Sequence[str],
        encoding: str,
        decimal: numerals.DecimalMark | None,
        batch_bytes: int,
        scratch: Callable[[], Path],
    ) -> None:
        self.path = self._stored = path
        self._encoding = encoding
        self._mark = decimal
        self._mark_is_given = decimal is not None
        self._batch_bytes = batch_bytes
        self._scratch = scratch
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            self._unpack()
        with self._open() as (stream, _):
            self._header = find_header(path, stream.read(_HEADER_BYTES) + stream.readline(1 << 20), needed)
        self.names = self._header.names
        self._records = Records(self._header)
        self._named_width = 1 + max(at for at, name in enumerate(self.names.spellings) if name.strip())

    def text_columns(self, names: list[str]) -> list[str]:
        with closing(self._chunks()) as chunks, self._errors():
            span, chunk = next(chunks)
            sample = self._records.cells(chunk, span.first_row).head(10_000)
        return [name for name in names if numerals.is_text(sample[self._key(name)])]

    def batches(self, wanted: Selection) -> Iterator[Batch]:
        return (self._batch(chunk, span, wanted) for span, chunk in self._chunks())

    def pieces(self, wanted: Selection) -> list[Callable[[], Batch]]:
        if is_gzipped(self._stored):
            self._unpack()
        return [partial(self._piece, span, wanted) for span in self._spans]

    @cached_property
    def _spans(self) -> list[_Span]:
        return [span for span, _ in self._chunks()]

    def _piece(self, span: _Span, wanted: Selection) -> Batch:
        with self._open() as (stream, _):
            stream.seek(span.offset)
            # The file's last row may lack the newline that its chunk was given.
            chunk = stream.read(span.length).ljust(span.length, self._header.newline)
        return self._batch(chunk, span, wanted)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        with reading(self.path):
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
        with self._errors(), self._stored.open("rb") as raw:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if is_gzipped(self._stored) else raw, raw

    def _unpack(self) -> None:
        """Read from a plain UTF-8 copy from now on."""
        copy = self._scratch()
        with self._open() as (stream, _), copy.open("w", encoding="utf-8", newline="") as target:
            shutil.copyfileobj(io.TextIOWrapper(stream, self._encoding, newline=""), target)
        self._stored = copy

    def _chunks(self) -> Generator[tuple[_Span, bytes]]:
        """Yield the chunks under the header: an empty one if there are no rows."""
        offset, row, position = self._header.end, self._header.row + 1, 0
        with self._open() as (stream, raw):
            size = self.path.stat().st_size
            scale = size / self._stored.stat().st_size
            stream.seek(offset)
            try:
                for chunk in self._records.chunks(stream, self._batch_bytes):
                    yield _Span(offset, len(chunk), row, (raw.tell() - position) * scale), chunk
                    offset, position = offset + len(chunk), raw.tell()
                    row += self._records.count(chunk, row)
            except UnfinishedRowError:
                raise TableError(
                    f"{self.path}: row {row} never ends; look there for a double quote that is not closed"
                ) from None
        if not position:
            yield _Span(offset, 0, row, size), b""

    def _key(self, name: str) -> str:
        return str(self.names.position(name))

    def _batch(self, chunk: bytes, span: _Span, wanted: Selection) -> Batch:
        keys = {name: self._key(name) for name in wanted.names}
        as_text = {keys[name] for name in [*wanted.text, *wanted.kept]}
        with self._errors():
            cells = self._typed(chunk, {keys[name] for name in wanted.numbers} - as_text)
            if cells is None:
                cells = self._records.cells(chunk, span.first_row)
        cells, rows = _without_empty_rows(cells, span.first_row)
        numeric = cells.select(list(dict.fromkeys(keys[name] for name in wanted.numbers)))
        numeric = numeric.with_columns(self._parse(numeric.select(pl.col(pl.String)), rows))

        def pick(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
            return pl.DataFrame([frame[keys[name]].alias(name) for name in names])

        batch = Batch(
            numbers=pick(numeric, wanted.numbers),
            text=pick(cells, wanted.text),
            kept=pick(cells, wanted.kept),
            source=self.path,
            rows=rows,
            size=span.size,
            reasons=self._surplus(cells),
        )
        return checked(batch, pick(cells, wanted.names), wanted)

    def _typed(self, chunk: bytes, numbers: set[str]) -> pl.DataFrame | None:
        """Let Polars parse the numbers wherever it cannot mistake the decimal mark."""
        # Polars reads 1.234 as a little over one even when told that decimals follow a comma.
        if self._mark != "." and b"." in chunk:
            return None
        return self._records.typed(chunk, numbers, decimal_comma=self._mark == ",")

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
                    f"{self.path}: row {rows[first]}, column {shown(self.names.spellings[int(column.name)])} "
                    f"holds {shown(column[first])}, where the mark may start decimals or group thousands; "
                    "give --decimal . or --decimal ,"
                )
        return usual if cells.str.contains(numerals.NUMERAL).any() else None

    def _surplus(self, cells: pl.DataFrame) -> pl.Series | None:
        """A cell past the last name means that the row's other cells may have shifted."""
        if cells.width == self._named_width:
            return None
        reason = (
            f"more cells than the header's {self._named_width}; "
            f"put double quotes around a cell that holds {self._header.separator!r}"
        )
        reasons = cells.select(pl.when(_any_filled(cells.columns[self._named_width :])).then(pl.lit(reason)))
        return reasons.to_series() if reasons.to_series().count() else None


def _any_filled(keys: list[str]) -> pl.Expr:
    return pl.any_horizontal(pl.col(keys).cast(pl.String).str.strip_chars().fill_null("") != "")


def _without_empty_rows(cells: pl.DataFrame, first_row: int) -> tuple[pl.DataFrame, range | pl.Series]:
    if not any(column.dtype == pl.Float64 and not column.has_nulls() for column in cells):
        filled = cells.select(_any_filled(cells.columns)).to_series()
        if not filled.all():
            return cells.filter(filled), filled.arg_true().cast(pl.Int64) + first_row
    return cells, range(first_row, first_row + cells.height)
