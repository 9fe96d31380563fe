"""What can be wrong with a table."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from fastclf.tables.formats import DECOMPRESSION_ERRORS

# A panic is no `Exception`.
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


class TableError(ValueError):
    """A file cannot be read or written as a table."""


class ColumnError(TableError):
    """A column is missing, ambiguous or of the wrong type."""


def first_line(error: BaseException | str) -> str:
    """Polars follows its message with advice on its own API, which our users cannot take."""
    return str(error).partition("\n")[0]


def damaged(path: Path, error: BaseException | str) -> TableError:
    return TableError(f"{path}: is damaged or cut short ({first_line(error)}); write or copy it again")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a damaged or unreadable file by its name."""
    try:
        yield
    except DECOMPRESSION_ERRORS as error:
        raise damaged(path, error) from error
    except (OSError, *POLARS_ERRORS) as error:
        raise TableError(f"{path}: cannot be read ({first_line(error)})") from error
