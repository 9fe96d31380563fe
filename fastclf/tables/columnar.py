"""Parquet and Arrow IPC files."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial

import polars as pl

from fastclf.errors import shown
from fastclf.tables import arrow, numerals, zones
from fastclf.tables.accounting import Section
from fastclf.tables.chunk import SAMPLE_ROWS, TEXT_TYPES, Cells, Chunk, Selection, checked
from fastclf.tables.dictionary_pages import DictionaryPages
from fastclf.tables.errors import ColumnError
from fastclf.tables.names import Names
from fastclf.tables.source import Scratch, Source
from fastclf.tables.writer import writing

# Polars reads far ahead of a slow consumer, and keeps an IPC file's mapped pages until its query
# ends. One query per window bounds both, at the price of decoding the row group at each seam twice.
_WINDOW_BYTES = 256 << 20


class ColumnarFile:
    """A file whose columns have types, which are kept."""

    def __init__(
        self, source: Source, decimal: numerals.DecimalMark | None, chunk_bytes: int, scratch: Scratch
    ) -> None:
        self.path, self._source = source.name, source
        self._size = source.stored.stat().st_size
        self._decimal = decimal
        self._chunk_bytes = chunk_bytes
        zones.allow_offsets()
        own = _scan(source, scratch)
        schema = own.collect_schema()
        in_groups = arrow.rows_in_groups(source)
        self._height: int = max(own.select(pl.len()).collect().item(), in_groups)
        self._suits_pyarrow = source.format == "ipc" and in_groups > 0
        self._has_pages = source.format == "parquet" and in_groups > 0
        self.names = Names(self.path, schema.names(), source.keys)
        keys = self.names.keys
        self._scan = own.with_columns(pl.lit(value, pl.String).alias(name) for name, value in keys.items())
        self._dtypes = [*schema.dtypes(), *[pl.String()] * len(keys)]

    def index_columns(self) -> list[str]:
        return arrow.index_columns(self._source)

    def is_category(self, name: str) -> bool:
        """Whether its type says so. Parquet leaves a category of numbers to pandas' own notes."""
        return (
            self.dtype(name) in (pl.Categorical, pl.Enum)
            or self.names.position(name) in self._noted_categories
        )

    @cached_property
    def _noted_categories(self) -> set[int]:
        noted = set(arrow.category_columns(self._source))
        return {at for at, name in enumerate(self.names.spellings) if name in noted}

    def first_rows(self, names: list[str]) -> list[pl.Series]:
        """Numbers need no judging, unless they are only a writer's guess at a column of nulls."""
        if not names:
            return []
        top = self._select(names).head(1).collect()
        doubtful = [cells.name for cells in top if not (cells.dtype.is_numeric() and cells.count())]
        return self._select(doubtful).head(SAMPLE_ROWS).collect().get_columns()

    def dtype(self, name: str) -> pl.DataType:
        return self._dtypes[self.names.position(name)]

    def is_all_null(self, name: str) -> bool:
        filled = self._scan.select(pl.nth(self.names.position(name)).is_not_null().any())
        return not filled.collect(engine="streaming").item()

    def sections(self, wanted: Selection) -> Iterator[Section]:
        paged = self._in_dictionary_pages(wanted)
        query, row_bytes = self._plan(
            replace(wanted, categories=[name for name in wanted.categories if name not in paged])
        )
        row_bytes += 4 * len(paged)
        # Polars decodes a row group at once anyway, and fewer chunks cost less to check.
        chunk_rows = max(1, 4 * self._chunk_bytes // row_bytes)
        pages = DictionaryPages(self._source, list(paged.values()), chunk_rows) if paged else None

        def stream(frames: Callable[[], Iterable[pl.DataFrame]], start: int) -> Iterator[Chunk]:
            for frame in frames():
                for cells in frame.iter_slices(chunk_rows):
                    from_pages = dict(zip(paged, pages.take(cells.height), strict=True)) if pages else {}
                    yield self._chunk(cells, wanted, start, from_pages)
                    start += cells.height

        if not self._height:
            yield from self.pieces(wanted)
        elif self._suits_pyarrow:
            yield Section(1, self._height, partial(stream, partial(self._ipc_frames, wanted.names), 0))
        else:
            for window, start, rows in self._slices(query, _WINDOW_BYTES // row_bytes):
                yield Section(start + 1, rows, partial(stream, window.collect_batches, start))

    def pieces(self, wanted: Selection) -> list[Section]:
        query, row_bytes = self._plan(wanted)

        def read(piece: pl.LazyFrame, start: int) -> list[Chunk]:
            cells = piece.collect()
            # A copy lets go of the mapped pages and row groups around the piece, as many are held at once.
            return [self._chunk(cells[:1].vstack(cells[1:]).rechunk(), wanted, start, {})]

        pieces = self._slices(query, self._chunk_bytes // row_bytes)
        return [Section(start + 1, rows, partial(read, piece, start)) for piece, start, rows in pieces]

    def _in_dictionary_pages(self, wanted: Selection) -> dict[str, str]:
        """The file's own name for each column to be read so. Polars reads one at least, to count the rows."""
        positions = {name: self.names.position(name) for name in wanted.categories}
        paged = {
            name: self.names.spellings[at]
            for name, at in positions.items()
            if self._has_pages
            and at < len(self.names.spellings)
            and self.dtype(name) in (pl.String, pl.Categorical)
        }
        is_all = len(paged) == len(wanted.names) and not (wanted.kept or wanted.text)
        return dict(list(paged.items())[is_all:])

    def _ipc_frames(self, names: list[str]) -> Iterator[pl.DataFrame]:
        positions = {name: self.names.position(name) for name in names}
        # The keys of folders alone would leave no column to give the height.
        own = sorted({at for at in positions.values() if at < len(self.names.spellings)}) or [0]
        for frame in arrow.file_frames(self._source, own):
            columns = dict(zip(own, frame, strict=True))
            for at, value in enumerate(self.names.keys.values(), len(self.names.spellings)):
                columns[at] = pl.repeat(value, frame.height, dtype=pl.String, eager=True)
            yield pl.DataFrame(
                [columns[at].cast(self._dtypes[at]).alias(name) for name, at in positions.items()]
            )

    def _slices(self, query: pl.LazyFrame, most_rows: int) -> Iterator[tuple[pl.LazyFrame, int, int]]:
        """At least one slice, each with its start and its count of rows."""
        step = max(1, most_rows)
        for start in range(0, max(1, self._height), step):
            rows = min(step, self._height - start)
            # The last asks for a row too many, to find out a file that has more than it declares.
            yield query.slice(start, rows + (start + rows == self._height)), start, rows

    def _select(self, names: list[str]) -> pl.LazyFrame:
        # By position, since Polars reads a name such as `*` or `^a$` as a pattern.
        return self._scan.select(pl.nth(self.names.position(name)).alias(name) for name in names)

    def _plan(self, wanted: Selection) -> tuple[pl.LazyFrame, int]:
        """Return the query, and the bytes that a row takes in memory, judged by the first few."""
        for name in wanted.numbers:
            if (dtype := self.dtype(name)) not in TEXT_TYPES and (kind := non_numbers(dtype)):
                raise ColumnError(f"{self.path}: column {shown(name)} holds {kind}, not numbers")
        for name in [*wanted.text, *wanted.categories]:
            if (dtype := self.dtype(name)).is_nested() or dtype in (pl.Binary, pl.Duration):
                raise ColumnError(f"{self.path}: column {shown(name)} holds {dtype} values, not labels")
        query = self._select(wanted.names)
        sample = query.head(256).collect()
        return query, max(8, int(sample.estimated_size()) // max(1, sample.height))

    def _chunk(self, cells: pl.DataFrame, wanted: Selection, start: int, paged: Mapping[str, Cells]) -> Chunk:
        chunk = Chunk(
            numbers=pl.DataFrame([self._as_numbers(cells[name]) for name in wanted.numbers]),
            text=pl.DataFrame([_as_labels(cells[name]) for name in wanted.text]),
            kept=pl.DataFrame([cells[name] for name in wanted.kept]),
            categories={
                name: paged[name] if name in paged else zones.in_known_zone(cells[name])
                for name in wanted.categories
            },
            source=self.path,
            rows=range(start + 1, start + 1 + cells.height),
            size=self._size * (cells.height / self._height if self._height else 1),
        )
        return checked(chunk, cells, wanted)

    def _as_numbers(self, cells: pl.Series) -> pl.Series:
        # NumPy has no 128-bit integers.
        if cells.dtype.is_float() or (
            cells.dtype.is_integer() and cells.dtype not in (pl.Int128, pl.UInt128)
        ):
            return cells
        if cells.dtype in TEXT_TYPES:
            text = cells.cast(pl.String).to_frame("cells")
            numbers = numerals.parse_columns(text, self._decimal or ".", certain=self._decimal is not None)
            return numbers.to_series().alias(cells.name)
        return cells.cast(pl.UInt8 if cells.dtype == pl.Boolean else pl.Float64)


def _scan(source: Source, scratch: Scratch) -> pl.LazyFrame:
    path = source.stored
    if source.format == "ipc stream":
        # A stream can be read only from its start, and Polars would hold it whole.
        with writing(path := scratch().with_suffix(".arrow")) as write:
            for frame in arrow.stream_frames(source):
                write(frame)
    scan = pl.scan_parquet if source.format == "parquet" else pl.scan_ipc
    return scan(path.resolve(), glob=False, hive_partitioning=False)


def _as_labels(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String) if cells.dtype in TEXT_TYPES else zones.in_known_zone(cells)


def non_numbers(dtype: pl.DataType) -> str | None:
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return None
    return "dates or times" if dtype.is_temporal() else f"{dtype} values"
