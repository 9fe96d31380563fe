"""Parquet and Arrow IPC files."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from fastclf.tables import numerals
from fastclf.tables.batch import Batch, Selection, checked
from fastclf.tables.errors import ColumnError, reading, shown
from fastclf.tables.names import Names
from fastclf.tables.paths import format_of

# Polars reads far ahead of a slow consumer, and keeps an IPC file's mapped pages until its query
# ends. One query per window bounds both, at the price of decoding the row group at each seam twice.
_WINDOW_BYTES = 256 << 20
_TEXT = (pl.String, pl.Categorical, pl.Enum)


class ColumnarFile:
    """A file whose columns have types, which are kept."""

    def __init__(self, path: Path, decimal: numerals.DecimalMark | None, batch_bytes: int) -> None:
        self.path = path
        self._decimal = decimal
        self._batch_bytes = batch_bytes
        scan = pl.scan_parquet if format_of(path) == "parquet" else pl.scan_ipc
        with reading(path):
            self._scan = scan(path.absolute(), glob=False, hive_partitioning=False)
            schema = self._scan.collect_schema()
            self._height: int = self._scan.select(pl.len()).collect().item()
        self._dtypes = schema.dtypes()
        self.names = Names(path, schema.names())

    def text_columns(self, names: list[str]) -> list[str]:
        with reading(self.path):
            strings = [name for name in names if self._dtype(name) in _TEXT]
            sample = self._select(strings).head(10_000).collect()
        return [
            name
            for name in names
            if (numerals.is_text(sample[name]) if name in strings else not _is_number(self._dtype(name)))
        ]

    def is_single(self, names: Sequence[str]) -> bool:
        return all(self._dtype(name) == pl.Float32 for name in names)

    def batches(self, wanted: Selection) -> Iterator[Batch]:
        query, row_bytes = self._plan(wanted)
        window = max(1, _WINDOW_BYTES // row_bytes)
        # Polars decodes a row group at once anyway, and fewer batches cost less to check.
        batch_rows = max(1, 4 * self._batch_bytes // row_bytes)
        if not self._height:
            yield self._piece(query, wanted, 0, 0)
        done = 0
        with reading(self.path):
            for start in range(0, self._height, window):
                for frame in query.slice(start, window).collect_batches():
                    for cells in frame.iter_slices(batch_rows):
                        yield self._batch(cells, wanted, done)
                        done += cells.height

    def pieces(self, wanted: Selection) -> list[Callable[[], Batch]]:
        query, row_bytes = self._plan(wanted)
        rows = max(1, self._batch_bytes // row_bytes)
        return [partial(self._piece, query, wanted, start, rows) for start in range(0, self._height, rows)]

    def _piece(self, query: pl.LazyFrame, wanted: Selection, start: int, rows: int) -> Batch:
        with reading(self.path):
            cells = query.slice(start, rows).collect()
        # A copy lets go of the mapped pages and row groups around the piece, as many are held at once.
        return self._batch(cells[:1].vstack(cells[1:]).rechunk(), wanted, start)

    def _dtype(self, name: str) -> pl.DataType:
        return self._dtypes[self.names.position(name)]

    def _select(self, names: list[str]) -> pl.LazyFrame:
        # By position, since Polars reads a name such as `*` or `^a$` as a pattern.
        return self._scan.select(pl.nth(self.names.position(name)).alias(name) for name in names)

    def _plan(self, wanted: Selection) -> tuple[pl.LazyFrame, int]:
        """Return the query, and the bytes that a row takes in memory, judged by the first few."""
        for name in wanted.numbers:
            if not _is_number(dtype := self._dtype(name)) and dtype not in _TEXT:
                raise ColumnError(f"{self.path}: column {shown(name)} holds {dtype} values, not numbers")
        for name in wanted.text:
            if (dtype := self._dtype(name)).is_nested() or dtype in (pl.Binary, pl.Duration):
                raise ColumnError(f"{self.path}: column {shown(name)} holds {dtype} values, not labels")
        query = self._select(wanted.names)
        with reading(self.path):
            sample = query.head(256).collect()
        return query, max(8, int(sample.estimated_size()) // max(1, sample.height))

    def _batch(self, cells: pl.DataFrame, wanted: Selection, start: int) -> Batch:
        batch = Batch(
            numbers=pl.DataFrame([self._as_numbers(cells[name]) for name in wanted.numbers]),
            text=pl.DataFrame([_as_labels(cells[name]) for name in wanted.text]),
            kept=pl.DataFrame([cells[name] for name in wanted.kept]),
            source=self.path,
            rows=range(start + 1, start + 1 + cells.height),
            size=self.path.stat().st_size * (cells.height / self._height if self._height else 1),
        )
        return checked(batch, cells, wanted)

    def _as_numbers(self, cells: pl.Series) -> pl.Series:
        # NumPy has no 128-bit integers.
        if cells.dtype.is_float() or (
            cells.dtype.is_integer() and cells.dtype not in (pl.Int128, pl.UInt128)
        ):
            return cells
        if cells.dtype in _TEXT:
            text = cells.cast(pl.String).to_frame("cells")
            numbers = numerals.parse_columns(text, self._decimal or ".", certain=self._decimal is not None)
            return numbers.to_series().alias(cells.name)
        return cells.cast(pl.UInt8 if cells.dtype == pl.Boolean else pl.Float64)


def _as_labels(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String) if cells.dtype in _TEXT else cells


def _is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)
