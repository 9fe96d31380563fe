"""One input: its name, its format, and a file that holds its bytes and can be read again."""

import shutil
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from fastclf.tables.errors import TableError
from fastclf.tables.formats import EXTENSIONS, TEXT_FORMATS, Format, format_by_content, format_by_name
from fastclf.tables.paths import STANDARD_INPUT

Scratch = Callable[[], Path]
"""Gives a new path for a temporary file, which lasts as long as the table is open."""

_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Source:
    name: Path
    stored: Path
    """The file itself, or the copy of a pipe."""
    format: Format

    @property
    def keys(self) -> dict[str, str | None]:
        """The columns that folders such as `month=1` give to each of the file's rows."""
        pairs = (folder.split("=", 1) for folder in self.name.parent.parts if "=" in folder[1:])
        return {unquote(key): None if value == _NULL_KEY else unquote(value) for key, value in pairs}


def source_of(path: Path, scratch: Scratch) -> Source:
    is_pipe = path is STANDARD_INPUT or not path.is_file()
    stored = _copy_of_pipe(path, scratch().with_suffix(path.suffix)) if is_pipe else path
    kind = format_by_name(path)
    if kind not in TEXT_FORMATS:
        # Arrow's two formats share their extensions, and Hive's parts have none.
        kind = format_by_content(stored) or kind or ("csv" if is_pipe else None)
    if kind:
        return Source(path, stored, kind)
    raise TableError(
        f"{path}: unknown format; if it is a table, its name must end in {EXTENSIONS}. "
        "To leave it out of a folder, start its name with _, or give a glob"
    )


def _copy_of_pipe(path: Path, copy: Path) -> Path:
    """Parquet is read from its end, and a fit reads everything several times."""
    if path is STANDARD_INPUT and (sys.stdin is None or sys.stdin.isatty()):
        raise TableError(f"{path}: holds no table; pipe one in, or give a file")
    with (
        nullcontext(sys.stdin.buffer) if path is STANDARD_INPUT else path.open("rb") as pipe,
        copy.open("wb") as target,
    ):
        shutil.copyfileobj(pipe, target)
    return copy
