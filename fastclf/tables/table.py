"""Many files read as one table, as often as needed."""

import os
import random
import re
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import polars as pl

from fastclf.errors import shown
from fastclf.tables import numerals
from fastclf.tables.accounting import Account, Section, file_stamp
from fastclf.tables.chunk import SAMPLE_ROWS, TEXT_TYPES, Chunk, Selection
from fastclf.tables.columnar import ColumnarFile, non_numbers
from fastclf.tables.delimited import DelimitedFile
from fastclf.tables.errors import ColumnError, TableError
from fastclf.tables.formats import TEXT_FORMATS
from fastclf.tables.names import tidied
from fastclf.tables.numerals import DecimalMark
from fastclf.tables.paths import expand
from fastclf.tables.source import source_of

T = TypeVar("T")
# What pandas calls an index with no name, and one that it has read back from text. Copies keep these names.
_INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?")


class _Input(NamedTuple):
    file: ColumnarFile | DelimitedFile
    account: Account


class Table:
    """The rows of files, folders, globs and pipes, in memory a chunk at a time.

    `needed` names columns that every file must have, which is how a text file's header is found.
    `decimal` settles the decimal mark of files that do not show it. Use the table in a `with` block,
    which removes the temporary copies that pipes, Arrow streams and other encodings need.
    """

    def __init__(
        self,
        sources: Iterable[str | os.PathLike[str]],
        needed: Sequence[str],
        *,
        encoding: str = "utf-8",
        decimal: DecimalMark | None = None,
        chunk_bytes: int = 8 << 20,
    ) -> None:
        try:
            "".encode(encoding)
        except LookupError:
            raise TableError(f"unknown encoding {shown(encoding)}; try utf-8, cp1252 or utf-16") from None
        self.paths = expand(sources)
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._inputs: list[_Input] = []
        try:
            found = [source_of(path, self._scratch) for path in self.paths]
            self.size = sum(source.stored.stat().st_size for source in found)
            """Bytes on disk: what the `size` of one pass's chunks adds up to."""
            for source in found:
                account = Account(source.name, partial(file_stamp, source.stored))
                with account.watching():
                    file = (
                        DelimitedFile(source, needed, encoding, decimal, chunk_bytes, self._scratch)
                        if source.format in TEXT_FORMATS
                        else ColumnarFile(source, decimal, chunk_bytes, self._scratch)
                    )
                self._inputs.append(_Input(file, account))
            self._require(needed)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()

    def names_except(self, others: Iterable[str] = (), *, also: Iterable[str] = ()) -> list[str]:
        """The named columns that are not in `others`. All files must have the same ones.

        The keys of folders and the index of a pandas frame count only if they are in `also`.
        """
        first, indexes = self._inputs[0].file.names, self._indexes
        # What one file stores as its index, another may hold as a column.
        columns = {
            name: None
            for (file, _), index in zip(self._inputs, indexes, strict=True)
            for name in file.names.named
            if name not in index
        }
        first.require(columns)
        unasked = {*map(first.position, [*indexes[0], *first.keys])} - {
            *map(first.position, [*columns, *also])
        }
        taken = unasked | {*map(first.position, others)}
        return [name for at, name in enumerate(map(tidied, first.all)) if name and at not in taken]

    def non_numbers(self, names: Iterable[str]) -> dict[str, str]:
        """What those of `names` hold that do not hold numbers, judged by their first filled cells."""
        file, account = self._inputs[0]
        with account.watching():
            start = file.first_rows(list(names))
        kinds, empty = _kinds_of(start)
        with closing(self.chunks(Selection(kept=empty), flag_bad_rows=True)) as chunks:
            while empty and (chunk := next(chunks, None)) is not None:
                found, empty = _kinds_of([chunk.kept[name] for name in empty])
                kinds |= found
        return kinds

    def is_category(self, name: str) -> bool:
        """Whether the first file's type for a column makes it categorical, whatever it holds."""
        file, account = self._inputs[0]
        with account.watching():
            return file.is_category(name)

    def is_single(self, names: Sequence[str]) -> bool:
        """Whether these columns are float32 in every file."""
        return all(file.dtype(name) == pl.Float32 for file, _ in self._inputs for name in names)

    def is_untyped(self, path: Path, name: str) -> bool:
        """Whether a file's column is text only for want of types: a text file's, or a folder's key."""
        file, _ = self._inputs[self.paths.index(path)]
        return isinstance(file, DelimitedFile) or file.names.position(name) >= len(file.names.spellings)

    def common_type(self, name: str) -> pl.DataType:
        """The type that holds a column's cells from all files, in whatever order they come."""
        dtypes = [file.dtype(name) for file, _ in self._inputs]
        if len(set(dtypes)) == 1:
            return dtypes[0]
        # A writer that sees only nulls gives them a type of its own choosing.
        filled = set()
        for file, account in self._inputs:
            with account.watching():
                if file.dtype(name) not in filled and not file.is_all_null(name):
                    filled.add(file.dtype(name))
        return _supertype(name, sorted(filled or set(dtypes), key=str))

    def chunks(self, wanted: Selection, *, flag_bad_rows: bool = False) -> Generator[Chunk]:
        """Make one pass, in order. Every file gives at least one chunk, which may have no rows.

        A bad cell raises `BadRowError`, or with `flag_bad_rows` is described in `Chunk.reasons`.
        """
        self._require(wanted.names)
        in_order = (account.chunks(file.sections(wanted)) for file, account in self._inputs)
        for chunk in _read_ahead(chain.from_iterable(in_order)):
            if not flag_bad_rows:
                chunk.raise_if_bad()
            yield chunk

    def mixed_chunks(
        self, wanted: Selection, *, parts: int = 16, seed: int | None = None
    ) -> Generator[list[Chunk]]:
        """Make one pass in rounds, each with chunks from up to `parts` evenly spaced places.

        So each round resembles the whole even if the rows are sorted. A seed shuffles the rounds.
        Compressed text cannot be read from the middle, so it is first unpacked to a temporary folder.
        """
        self._require(wanted.names)
        pieces: list[tuple[Account, Section]] = []
        for file, account in self._inputs:
            with account.watching():
                pieces += [(account, piece) for piece in file.pieces(wanted)]
        count = -(-len(pieces) // parts)
        rounds = [pieces[first::count] for first in range(count)]
        if seed is not None:
            random.Random(seed).shuffle(rounds)
        yield from _read_ahead(map(_read_round, rounds))

    @cached_property
    def _indexes(self) -> list[set[str]]:
        return list(map(_index_columns, self._inputs))

    def _require(self, names: Sequence[str]) -> None:
        for file, _ in self._inputs:
            file.names.require(names)

    def _scratch(self) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="fastclf-")
        return Path(tempfile.mkdtemp(dir=self._folder.name)) / "table"


def _kinds_of(columns: Iterable[pl.Series]) -> tuple[dict[str, str], list[str]]:
    """What each column holds, unless that is numbers; and those that hold nothing so far."""
    kinds, empty = {}, []
    for cells in columns:
        name = cells.name
        if cells.dtype in TEXT_TYPES:
            cells = cells.alias("cells").cast(pl.String)
            cells = cells.filter(cells.str.strip_chars() != "")
        if not cells.count():
            empty.append(name)
        elif (
            kind := numerals.non_numbers(cells.head(SAMPLE_ROWS))
            if cells.dtype == pl.String
            else non_numbers(cells.dtype)
        ):
            kinds[name] = kind
    return kinds, empty


def _index_columns(each: _Input) -> set[str]:
    with each.account.watching():
        marked = set(map(tidied, each.file.index_columns()))
    return {name for name in each.file.names.named if name in marked or _INDEX_NAME.fullmatch(name)}


def _supertype(name: str, dtypes: list[pl.DataType]) -> pl.DataType:
    if len(dtypes) > 1 and any(dtype in TEXT_TYPES for dtype in dtypes):
        return pl.String()
    # Polars would turn a date into its count of days.
    if len({_family(dtype) for dtype in dtypes if dtype != pl.Null}) > 1:
        raise ColumnError(
            f"column {shown(name)} holds {' and '.join(map(str, dtypes))} among the inputs; give it one type"
        )
    # Polars has none for times in two zones, which one of the zones holds well enough.
    common = dtypes[0]
    with suppress(pl.exceptions.PolarsError):
        frames = [pl.DataFrame(schema={"cells": dtype}) for dtype in dtypes]
        common = pl.concat(frames, how="vertical_relaxed").dtypes[0]
    # It takes the coarser unit, which would lose digits.
    units = [dtype.time_unit for dtype in dtypes if isinstance(dtype, pl.Datetime | pl.Duration)]
    if isinstance(common, pl.Datetime | pl.Duration):
        finest = max(units, key=["ms", "us", "ns"].index)
        return (
            pl.Datetime(finest, common.time_zone) if isinstance(common, pl.Datetime) else pl.Duration(finest)
        )
    return common


def _family(dtype: pl.DataType) -> object:
    """Dates go with timestamps, and other kinds of time only with their own."""
    return pl.Datetime if dtype == pl.Date else dtype.is_temporal() and dtype.base_type()


def _read_round(pieces: list[tuple[Account, Section]]) -> list[Chunk]:
    chunks = [chunk for account, piece in pieces for chunk in account.chunks([piece])]
    for chunk in chunks:
        chunk.raise_if_bad()
    return chunks


def _read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Prepare the next item on another thread while the caller works on this one."""

    def advance() -> T | None:
        return next(items, None)

    with ThreadPoolExecutor(1, "fastclf-read") as reader:
        coming = reader.submit(advance)
        while (item := coming.result()) is not None:
            coming = reader.submit(advance)
            yield item
