"""Writes a table a frame at a time, on another thread."""

import gzip
import io
import os
import queue
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from fastclf.atomic import replacing
from fastclf.tables.errors import ColumnError, TableError, first_line, shown
from fastclf.tables.paths import Format, format_of, is_gzipped

Write = Callable[[pl.DataFrame], None]


def refuse_overwriting(output: str | os.PathLike[str], inputs: Iterable[Path]) -> None:
    """Raise if the output is one of the inputs, under whatever name."""
    if Path(output).exists() and any(Path(output).samefile(path) for path in inputs):
        raise TableError(f"{output}: is also an input; choose another output")


@contextmanager
def writing(output: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Iterator[Write]:
    """Yield a function that appends a frame. The first frame, even if empty, sets the columns.

    The format follows the extension, and `-` is CSV on standard output. A file appears only when the
    block ends without an error.
    """
    if os.fspath(output) == "-":
        with _in_background(
            lambda frames: _write_text(frames, sys.stdout.buffer.write, ","), output
        ) as write:
            yield write
        sys.stdout.buffer.flush()
        return
    path = Path(output)
    kind = format_of(path)
    refuse_overwriting(path, inputs)
    with (
        replacing(path) as temporary,
        _in_background(lambda frames: _write_file(frames, temporary, kind, is_gzipped(path)), path) as write,
    ):
        yield write


@contextmanager
def _in_background(sink: Callable[[Iterator[pl.DataFrame]], None], output: object) -> Iterator[Write]:
    waiting: queue.Queue[pl.DataFrame | None] = queue.Queue(maxsize=2)
    schema: pl.Schema | None = None

    def frames() -> Iterator[pl.DataFrame]:
        while (frame := waiting.get()) is not None:
            yield frame

    def hand_over(frame: pl.DataFrame | None) -> None:
        # A sink that has failed takes no more, so never wait on the queue alone.
        while not writer.done():
            with suppress(queue.Full):
                return waiting.put(frame, timeout=0.05)

    def write(frame: pl.DataFrame) -> None:
        nonlocal schema
        schema = schema or frame.schema
        hand_over(_conformed(frame, schema, output))
        if writer.done():
            _finish(writer, output)

    with ThreadPoolExecutor(1, "fastclf-write") as pool:
        writer = pool.submit(sink, frames())
        try:
            yield write
        finally:
            hand_over(None)
            # Polars' source thread can outlive a failed sink, still waiting for a frame.
            with suppress(queue.Full):
                waiting.put_nowait(None)
    _finish(writer, output)


def _finish(writer: Future[None], output: object) -> None:
    try:
        writer.result()
    except BrokenPipeError:
        raise
    except (OSError, pl.exceptions.PolarsError) as error:
        raise TableError(f"{output}: cannot be written ({first_line(error)})") from error


def _conformed(frame: pl.DataFrame, schema: pl.Schema, output: object) -> pl.DataFrame:
    """Give a frame the first one's types, provided that no value changes."""
    if frame.schema == schema:
        return frame
    columns = []
    for name, dtype in schema.items():
        column = frame[name]
        with suppress(pl.exceptions.PolarsError):
            if column.cast(dtype).cast(column.dtype).equals(column):
                columns.append(column.cast(dtype))
                continue
        raise ColumnError(
            f"{output}: column {shown(name)} is {dtype} in one input and {column.dtype} in a later one; "
            "write them to separate outputs"
        )
    return pl.DataFrame(columns)


def _write_file(frames: Iterator[pl.DataFrame], path: Path, kind: Format, gzipped: bool) -> None:
    if kind in ("csv", "tsv"):
        # Level 1 keeps up with scoring, and digits compress little better at any other.
        with (
            path.open("wb") as raw,
            gzip.GzipFile("", "wb", 1, raw, mtime=0) if gzipped else nullcontext(raw) as stream,
        ):
            _write_text(frames, stream.write, "," if kind == "csv" else "\t")
        return
    first = next(frames, pl.DataFrame())
    source = register_io_source(lambda *_: chain([first], frames), schema=first.schema)
    if kind == "parquet":
        source.sink_parquet(path)
    else:
        source.sink_ipc(path)


def _write_text(frames: Iterator[pl.DataFrame], write: Callable[[bytes], object], separator: str) -> None:
    for index, frame in enumerate(frames):
        text = io.BytesIO()
        frame.write_csv(text, separator=separator, include_header=index == 0)
        write(text.getvalue())
