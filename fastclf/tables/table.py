"""Many files read as one table, as often as needed."""

import os
import random
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

from fastclf.tables.batch import Batch, Selection
from fastclf.tables.columnar import ColumnarFile
from fastclf.tables.delimited import DelimitedFile
from fastclf.tables.errors import TableError, shown
from fastclf.tables.names import tidied
from fastclf.tables.numerals import DecimalMark
from fastclf.tables.paths import expand, is_delimited

T = TypeVar("T")


class Table:
    """The rows of files, folders and globs, in memory a batch at a time.

    `needed` names columns that every file must have, which is how a text file's header is found.
    `decimal` settles the decimal mark of files that do not show it. Use the table in a `with` block,
    which removes the temporary copies that other encodings need.
    """

    def __init__(
        self,
        sources: Iterable[str | os.PathLike[str]],
        needed: Sequence[str],
        *,
        encoding: str = "utf-8",
        decimal: DecimalMark | None = None,
        batch_bytes: int = 8 << 20,
    ) -> None:
        try:
            "".encode(encoding)
        except LookupError:
            raise TableError(f"unknown encoding {shown(encoding)}; try utf-8, cp1252 or utf-16") from None
        self.paths = expand(sources)
        self.size = sum(path.stat().st_size for path in self.paths)
        """Bytes on disk: what the `size` of one pass's batches adds up to."""
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._files: list[ColumnarFile | DelimitedFile] = []
        try:
            for path in self.paths:
                self._files.append(
                    DelimitedFile(path, needed, encoding, decimal, batch_bytes, self._scratch)
                    if is_delimited(path)
                    else ColumnarFile(path, decimal, batch_bytes)
                )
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

    def names_except(self, others: Iterable[str] = ()) -> list[str]:
        """The named columns that are not in `others`. All files must have the same ones."""
        first, others = self._files[0].names, list(others)
        taken = {first.position(name) for name in others}
        for file in self._files[1:]:
            first.require(file.names.named)
        return [name for at, name in enumerate(map(tidied, first.spellings)) if name and at not in taken]

    def text_columns(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that do not hold numbers, judged by the start of the first file."""
        return self._files[0].text_columns(list(names))

    def is_single(self, names: Sequence[str]) -> bool:
        """Whether these columns are float32 in every file."""
        return all(isinstance(file, ColumnarFile) and file.is_single(names) for file in self._files)

    def batches(self, wanted: Selection, *, flag_bad_rows: bool = False) -> Generator[Batch]:
        """Make one pass, in order. Every file gives at least one batch, which may have no rows.

        A bad cell raises `BadRowError`, or with `flag_bad_rows` is described in `Batch.reasons`.
        """
        self._require(wanted.names)
        for batch in _read_ahead(batch for file in self._files for batch in file.batches(wanted)):
            if not flag_bad_rows:
                batch.raise_if_bad()
            yield batch

    def mixed_batches(
        self, wanted: Selection, *, parts: int = 16, seed: int | None = None
    ) -> Generator[list[Batch]]:
        """Make one pass in rounds, each with batches from up to `parts` evenly spaced places.

        So each round resembles the whole even if the rows are sorted. A seed shuffles the rounds.
        Gzip cannot be read from the middle, so such files are first unpacked to a temporary folder.
        """
        self._require(wanted.names)
        pieces = [piece for file in self._files for piece in file.pieces(wanted)]
        count = -(-len(pieces) // parts)
        rounds = [pieces[first::count] for first in range(count)]
        if seed is not None:
            random.Random(seed).shuffle(rounds)
        yield from _read_ahead(map(_read_round, rounds))

    def _require(self, names: Sequence[str]) -> None:
        for file in self._files:
            file.names.require(names)

    def _scratch(self) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="fastclf-")
        return Path(tempfile.mkdtemp(dir=self._folder.name)) / "table.csv"


def _read_round(pieces: list[Callable[[], Batch]]) -> list[Batch]:
    batches = [piece() for piece in pieces]
    for batch in batches:
        batch.raise_if_bad()
    return batches


def _read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Prepare the next item on another thread while the caller works on this one."""

    def advance() -> T | None:
        return next(items, None)

    with ThreadPoolExecutor(1, "fastclf-read") as reader:
        coming = reader.submit(advance)
        while (item := coming.result()) is not None:
            coming = reader.submit(advance)
            yield item
