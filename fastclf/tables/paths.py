"""Which files the user means."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from fastclf.tables.errors import TableError
from fastclf.tables.formats import TEXT_FORMATS, format_by_name

STANDARD_INPUT = Path("standard input")

_LOGS = {"a Delta": "_delta_log", "an Iceberg": "metadata/*.metadata.json*", "a Hudi": ".hoodie"}


def expand(sources: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Turn files, folders and globs into files, in the order given, with part-2 before part-10.

    `-` becomes the very object `STANDARD_INPUT`.
    """
    files: dict[Path, Path] = {}
    for source in [os.fspath(each) for each in sources]:
        # An unset shell variable would otherwise stand for the working folder.
        if not source:
            raise TableError("an input's name is empty; give a file, a folder or a glob")
        # Path.expanduser raises on a file name such as ~draft.csv.
        paths = [STANDARD_INPUT] if source == "-" else _files_of(Path(os.path.expanduser(source)))  # noqa: PTH111
        for path in paths:
            if (target := path.resolve()) in files:
                raise TableError(f"{path}: is given twice, so its rows would count twice")
            files[target] = path
    if not files:
        raise TableError("no input; give a file, a folder or a glob")
    _refuse_logged_tables(path for path in files.values() if path is not STANDARD_INPUT)
    return list(files.values())


def _files_of(source: Path) -> list[Path]:
    if source.exists() and not source.is_dir():
        return [source]
    matches = [source] if os.path.lexists(source) else _matches(source)
    if not (found := {path for match in matches for path in _files_under(match)}):
        raise TableError(f"{source}: holds no file, apart from any whose name starts with _ or a dot")
    return sorted(found, key=_natural_order)


def _matches(pattern: Path) -> list[Path]:
    """A wildcard leaves out what a folder does, except for a file that is named as a table."""
    # Path.glob refuses absolute patterns.
    matches = [Path(match) for match in glob.glob(str(pattern), recursive=True)]  # noqa: PTH207
    if not matches:
        raise TableError(f"{pattern}: no such file or folder")

    def count_hidden(path: Path) -> int:
        return sum(map(_is_hidden, path.parent.parts if format_by_name(path) else path.parts))

    return [match for match in matches if count_hidden(match) <= count_hidden(pattern)]


def _files_under(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif not path.is_dir():
        what = "is not a regular file" if path.exists() else "is a link that leads nowhere"
        raise TableError(f"{path}: {what}; mend it or remove it")
    elif path.resolve() in above:
        raise TableError(f"{path}: is a link to a folder that holds it; remove it")
    else:
        above = (*above, path.resolve())
        for child in path.iterdir():
            if not _is_hidden(child.name):
                yield from _files_under(child, above)


def _is_hidden(name: str) -> bool:
    """Spark and its kin keep logs and unfinished parts under such names. `_day=1` is a partition."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _refuse_logged_tables(files: Iterable[Path]) -> None:
    """Such a table keeps the files of rows that were deleted or replaced, and only its log says which."""
    folders = {path.parent for path in files if format_by_name(path) not in TEXT_FORMATS}
    for folder in sorted({above for path in map(Path.resolve, folders) for above in (path, *path.parents)}):
        for kind, log in _LOGS.items():
            if glob.glob(log, root_dir=folder):  # noqa: PTH207
                raise TableError(
                    f"{folder}: is {kind} table, whose files include deleted and outdated rows; "
                    "export it to plain Parquet in another folder, with Spark, DuckDB or Polars"
                )


def _natural_order(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix()), path
