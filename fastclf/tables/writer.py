"""Writes a table a frame at a time, on another thread."""

import io
import os
import queue
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from fastclf.atomic import replacing
from fastclf.errors import shown
from fastclf.tables.errors import POLARS_ERRORS, ColumnError, TableError, first_line
from fastclf.tables.formats import EXTENSIONS, TEXT_FORMATS, Format, format_by_name, plain_stream
from fastclf.tables.formulas import FormulaGuard
from fastclf.tables.zones import in_known_zone

Write = Callable[[pl.DataFrame], None]


def refuse_overwriting(output: str | os.PathLike[str], inputs: Iterable[Path]) -> None:
    """Raise if the output is one of the inputs, under whatever name."""
    if Path(output).exists() and any(path.exists() and path.samefile(output) for path in inputs):
        raise TableError(f"{output}: is also an input; choose another output")


@contextmanager
def writing(
    output: str | os.PathLike[str],
    inputs: Iterable[Path] = (),
    *,
    types: Mapping[str, pl.DataType] | None = None,
    guard: FormulaGuard | None = None,
) -> Iterator[Write]:
    """Yield a function that appends a frame. The first frame, even if empty, sets the columns.

    The format follows the extension, and `-` is CSV on standard output. A file appears only when the
    block ends without an error. In Parquet and Arrow a column has its type in `types`, or else in the
    first frame. In CSV and TSV, text goes through `guard`.
    """
    if os.fspath(output) == "-":
        sink = partial(_write_text, write=sys.stdout.buffer.write, separator=",", guard=guard)
        with _in_background(sink, output) as write:
            yield write
        sys.stdout.buffer.flush()
        return
    path = Path(output)
    if not (kind := format_by_name(path)):
        raise TableError(f"{path}: unknown format; the name must end in {EXTENSIONS}")
    refuse_overwriting(path, inputs)

    def write_file(frames: Iterator[pl.DataFrame]) -> None:
        if kind in TEXT_FORMATS:
            with temporary.open("wb") as raw, plain_stream(raw, path, "wb") as stream:
                _write_text(frames, stream.write, "," if kind == "csv" else "\t", guard)
        else:
            _write_typed(frames, temporary, kind)

    with replacing(path) as temporary, _in_background(write_file, path) as write:
        yield write if kind in TEXT_FORMATS else _conforming(write, types or {}, path)


@contextmanager
def _in_background(sink: Callable[[Iterator[pl.DataFrame]], None], output: object) -> Iterator[Write]:
    waiting: queue.Queue[pl.DataFrame | None] = queue.Queue(maxsize=2)

    def frames() -> Iterator[pl.DataFrame]:
        while (frame := waiting.get()) is not None:
            yield frame

    def hand_over(frame: pl.DataFrame | None) -> None:
        # A sink that has failed takes no more, so never wait on the queue alone.
        while not writer.done():
            with suppress(queue.Full):
                return waiting.put(frame, timeout=0.05)

    def write(frame: pl.DataFrame) -> None:
        hand_over(frame)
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
    except (OSError, *POLARS_ERRORS) as error:
        raise TableError(f"{output}: cannot be written ({first_line(error)})") from error


def _conforming(write: Write, types: Mapping[str, pl.DataType], output: Path) -> Write:
    schema = dict(types)

    def write_conformed(frame: pl.DataFrame) -> None:
        write(
            pl.DataFrame(
                [_conformed(cells, schema.setdefault(cells.name, cells.dtype), output) for cells in frame]
            )
        )

    return write_conformed


def _conformed(cells: pl.Series, dtype: pl.DataType, output: Path) -> pl.Series:
    """Give a column this type, provided that no value changes."""
    if cells.dtype == dtype:
        return cells
    if cells.null_count() == len(cells):
        return pl.Series(cells.name, dtype=dtype).clear(len(cells))
    known = in_known_zone(cells)
    with suppress(*POLARS_ERRORS):
        if (converted := known.cast(dtype)).cast(known.dtype).equals(known):
            return converted
    raise ColumnError(
        f"{output}: column {shown(cells.name)} is {cells.dtype} in one input, whose values cannot be stored "
        f"as the {dtype} that another needs; write them to separate outputs"
    )


def _write_typed(frames: Iterator[pl.DataFrame], path: Path, kind: Format) -> None:
    first = next(frames, pl.DataFrame())
    source = register_io_source(lambda *_: chain([first], frames), schema=first.schema)
    if kind == "parquet":
        source.sink_parquet(path)
    else:
        source.sink_ipc(path)


def _write_text(
    frames: Iterator[pl.DataFrame],
    write: Callable[[bytes], object],
    separator: str,
    guard: FormulaGuard | None,
) -> None:
    for index, frame in enumerate(frames):
        columns = list(map(in_known_zone, frame))
        if guard:
            names = frame.columns if index else guard.guarded(pl.Series(frame.columns))
            columns = [guard.guarded(cells).alias(name) for cells, name in zip(columns, names, strict=True)]
        text = io.BytesIO()
        pl.DataFrame(columns).write_csv(text, separator=separator, include_header=index == 0)
        write(text.getvalue())
