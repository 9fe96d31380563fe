"""Time zones that are an offset such as +05:30, which Arrow allows and Polars does not know."""

import os

import polars as pl


def allow_offsets() -> None:
    """Polars otherwise panics on opening a file that has such a column, used or not."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def in_known_zone(cells: pl.Series) -> pl.Series:
    """The same moments in a zone that Polars can write as text: UTC in place of an offset."""
    if isinstance(cells.dtype, pl.Datetime) and (cells.dtype.time_zone or "").startswith(("+", "-")):
        return cells.dt.convert_time_zone("UTC")
    return cells
