"""Parquet's text as the dictionaries that it is stored in. Polars would spell out or hash every cell."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fastclf.tables.arrow import reporting_damage
from fastclf.tables.errors import damaged
from fastclf.tables.source import Source

if TYPE_CHECKING:
    import pyarrow as pa

# Each batch gets its own copy of the dictionary, which these many rows make up for.
_BATCH_ROWS = 2**20


class DictionaryPages:
    """Gives the rows of some columns in order, as many at a time as are asked for."""

    def __init__(self, source: Source, names: list[str], most_rows: int) -> None:
        self._source, self._names = source, names
        self._batches = self._read(max(most_rows, _BATCH_ROWS // len(names)))
        self._rest: pa.RecordBatch | None = None

    def _read(self, batch_rows: int) -> "Iterator[pa.RecordBatch]":
        import pyarrow as pa
        import pyarrow.parquet as pq

        with reporting_damage(self._source), pa.OSFile(str(self._source.stored)) as file:
            reader = pq.ParquetFile(file, read_dictionary=self._names, page_checksum_verification=True)
            # One row group at a time, or PyArrow keeps the pages of them all.
            for group in range(reader.num_row_groups):
                for batch in reader.iter_batches(batch_rows, [group], self._names):
                    batch.validate(full=True)
                    yield batch

    def take(self, n_rows: int) -> "list[pa.ChunkedArray]":
        import pyarrow as pa

        parts = []
        while n_rows:
            if not (batch := self._rest or next(self._batches, None)):
                raise damaged(self._source.name, "its columns differ in their count of rows")
            parts.append(batch[:n_rows])
            self._rest, n_rows = batch[n_rows:], n_rows - len(parts[-1])
        return [pa.chunked_array([part.column(name) for part in parts]) for name in self._names]
