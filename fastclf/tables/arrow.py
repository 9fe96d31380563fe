"""What Polars cannot do with Parquet and Arrow. PyArrow is imported late, since text has no need of it."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import polars as pl

from fastclf.tables.errors import TableError, damaged
from fastclf.tables.source import Source

_END_OF_STREAM = b"\xff\xff\xff\xff\x00\x00\x00\x00"


def stream_frames(source: Source) -> Iterator[pl.DataFrame]:
    """The batches of an Arrow stream, after an empty one that gives the columns."""
    import pyarrow as pa

    with reporting_damage(source), pa.OSFile(str(source.stored)) as file:
        reader = pa.ipc.open_stream(file)
        # Polars passes names on as C strings.
        if any("\0" in name for name in reader.schema.names):
            raise damaged(source.name, "a column's name holds a zero byte")
        yield pl.DataFrame(pa.Table.from_batches([], reader.schema))
        end_of_batches = file.tell()
        for batch in reader:
            batch.validate(full=True)
            yield pl.DataFrame(pa.Table.from_batches([batch]))
            end_of_batches = file.tell()
        # A stream declares no count of rows, so only its last marker shows that it is whole.
        file.seek(end_of_batches)
        if file.read(len(_END_OF_STREAM) + 1) != _END_OF_STREAM:
            raise TableError(
                f"{source.name}: is not one whole Arrow stream, with its end marker last; "
                "write it again, and close the writer"
            )


def file_frames(source: Source, positions: list[int]) -> Iterator[pl.DataFrame]:
    """The batches of an IPC file, with the columns at these ascending positions.

    Polars maps such a file into memory, and the process then dies if the file is cut short.
    """
    import pyarrow as pa

    with reporting_damage(source), pa.OSFile(str(source.stored)) as file:
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=positions))
        for at in range(reader.num_record_batches):
            batch = reader.get_batch(at)
            batch.validate(full=True)
            yield pl.DataFrame(pa.Table.from_batches([batch]))


def rows_in_groups(source: Source) -> int:
    """A second count of a file's rows, from its row groups or record batches; 0 if there is none to be had.

    Polars stops at the count in a Parquet file's footer, and skips an IPC batch that declares no rows.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    with reporting_damage(source), _unless_of_polars(), pa.OSFile(str(source.stored)) as file:
        if source.format == "parquet":
            footer = pq.read_metadata(file)
            return sum(footer.row_group(at).num_rows for at in range(footer.num_row_groups))
        if source.format == "ipc":
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=[0]))
            return sum(len(reader.get_batch(at).column(0)) for at in range(reader.num_record_batches))
    return 0


def index_columns(source: Source) -> list[str]:
    """The columns in which pandas stored a frame's index."""
    # A range is described in place, and has no column.
    return [name for name in _pandas_notes(source, "index_columns") if isinstance(name, str)]


def category_columns(source: Source) -> list[str]:
    """The columns that pandas held as categories."""
    noted = [each for each in _pandas_notes(source, "columns") if isinstance(each, dict)]
    return [str(each.get("field_name")) for each in noted if each.get("pandas_type") == "categorical"]


def _pandas_notes(source: Source, topic: str) -> list[object]:
    metadata = _pandas_metadata(source)
    try:
        return list(json.loads(metadata or "{}").get(topic, ()))
    except ValueError as error:
        raise damaged(source.name, error) from error


def _pandas_metadata(source: Source) -> str | bytes | None:
    if source.format == "parquet":
        return pl.read_parquet_metadata(source.stored.resolve()).get("pandas")
    import pyarrow as pa

    metadata: dict[bytes, bytes] = {}
    with reporting_damage(source), _unless_of_polars(), pa.OSFile(str(source.stored)) as file:
        reader = pa.ipc.open_file(file) if source.format == "ipc" else pa.ipc.open_stream(file)
        metadata.update(reader.schema.metadata or {})
    return metadata.get(b"pandas")


def _unless_of_polars() -> AbstractContextManager[None]:
    """PyArrow cannot open a file that has a type of Polars' own, such as Int128."""
    import pyarrow as pa

    return suppress(pa.ArrowNotImplementedError)


@contextmanager
def reporting_damage(source: Source) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, UnicodeError) as error:
        raise damaged(source.name, error) from error
