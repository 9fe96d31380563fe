"""Which files the user means, and the format that each extension stands for."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from fastclf.tables.errors import TableError

Format = Literal["parquet", "ipc", "csv", "tsv"]

_FORMATS: dict[str, Format] = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "ipc",
    ".ipc": "ipc",
    ".feather": "ipc",
    ".csv": "csv",
    ".csv.gz": "csv",
    ".tsv": "tsv",
    ".tsv.gz": "tsv",
}
_EXTENSIONS = ", ".join(_FORMATS)


def format_of(path: Path) -> Format:
    """Return the format that the file's extension names."""
    for extension, name in _FORMATS.items():
        if path.name.lower().endswith(extension):
            return name
    raise TableError(f"{path}: unknown format; the name must end in one of {_EXTENSIONS}")


def is_delimited(path: Path) -> bool:
    return format_of(path) in ("csv", "tsv")


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def expand(sources: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Turn files, folders and globs into files, in the order given, with part-2 before part-10."""
    files: dict[Path, Path] = {}
    for source in sources:
        # An unset shell variable would otherwise stand for the working folder.
        if not os.fspath(source):
            raise TableError("an input's name is empty; give a file, a folder or a glob")
        # Path.expanduser raises on a file name such as ~draft.csv.
        for path in _files_of(Path(os.path.expanduser(source))):  # noqa: PTH111
            if path.resolve() in files:
                raise TableError(f"{path}: is given twice, so its rows would count twice")
            files[path.resolve()] = path
    if not files:
        raise TableError("no input; give a file, a folder or a glob")
    return list(files.values())


def _files_of(source: Path) -> list[Path]:
    if source.is_file():
        return [source]
    if source.is_dir():
        found = _tables_under(source)
    else:
        # Path.glob refuses absolute patterns.
        matches = [Path(match) for match in glob.glob(str(source), recursive=True)]  # noqa: PTH207
        if not matches:
            raise TableError(f"{source}: no such file or folder")
        found = {path for path in matches if _is_table(path)}.union(*map(_tables_under, matches))
    if not found:
        raise TableError(f"{source}: holds no file that ends in one of {_EXTENSIONS}")
    return sorted(found, key=_natural_order)


def _tables_under(folder: Path) -> set[Path]:
    """Spark and its kin keep logs and unfinished parts under names that start with `_` or a dot."""
    return {
        path
        for path in folder.rglob("*")
        if _is_table(path) and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    }


def _is_table(path: Path) -> bool:
    return path.name.lower().endswith(tuple(_FORMATS)) and path.is_file()


def _natural_order(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix()), path
