"""The rule of every pass: each row of each input is used, flagged or the cause of an error.

A reader does not hand out chunks. It divides its input into sections, and declares how many rows each
has by other means than decoding them. The chunks then come through the input's `Account`.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fastclf.tables.chunk import Chunk
from fastclf.tables.errors import TableError, reading


@dataclass(frozen=True)
class Section:
    first_row: int
    n_rows: int
    read: Callable[[], Iterable[Chunk]]


class Account:
    """Holds an input to the rows that it declares, and to being what it was when it was opened."""

    def __init__(self, name: Path, stamp: Callable[[], object]) -> None:
        self._name = name
        self._stamp = stamp
        self._opened = stamp()

    def chunks(self, sections: Iterable[Section]) -> Iterator[Chunk]:
        with self.watching():
            for section in sections:
                n_rows = 0
                for chunk in section.read():
                    self._require_unchanged()
                    n_rows += len(chunk) + chunk.n_empty
                    yield chunk
                if n_rows != section.n_rows:
                    raise TableError(
                        f"{self._name}: is damaged: {n_rows:,} rows were read where it has "
                        f"{section.n_rows:,}, from row {section.first_row} on; write or copy it again"
                    )

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Enclose any reading. A change is reported in place of whatever error it led to."""
        self._require_unchanged()
        try:
            with reading(self._name):
                yield
        except Exception:
            self._require_unchanged()
            raise
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        if self._stamp() != self._opened:
            raise TableError(
                f"{self._name}: changed while it was being read; run again when nothing is writing to it"
            )


def file_stamp(path: Path) -> tuple[int, int, int] | None:
    """What differs once a file has been written to, replaced or removed."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
