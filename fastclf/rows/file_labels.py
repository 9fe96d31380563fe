"""The classes of a fit, from files that may each spell or store them in their own way."""

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Self

import polars as pl

from fastclf.errors import shown
from fastclf.rows.file_features import Advance
from fastclf.spelling import has_two_spellings, without_point
from fastclf.tables import Chunk, ColumnError, Selection, Table, TableError

# Grades such as 0.5 and 1.5 can be classes. More different fractions than this are measurements.
_MOST_FRACTIONS = 100
# NumPy has no type for these.
_NOT_CLASSES = (pl.Decimal, pl.Time, pl.Int128, pl.UInt128)


class LabelsDifferError(ColumnError):
    """Some labels do not go with those from which the classes' type and spelling were settled."""


class Labels:
    """Gives every file's labels one type and one spelling.

    The type is the first file's. A text file's labels are integers if that changes the spelling of none.
    Whole numbers lose their point, as in 1.0, only if some file has them without it or as numbers.
    """

    def __init__(self, table: Table, first: Chunk, samples: Sequence[pl.Series]) -> None:
        cells = first.text.to_series()
        self._name, self._first_type = cells.name, cells.dtype
        self._spellings = {text for labels in samples for text in _spellings(labels)}
        self._drops_points = cells.dtype.is_numeric() or has_two_spellings(self._spellings)
        self._dtype = pl.Int64() if table.is_untyped(first.source, cells.name) else cells.dtype
        if self._dtype.is_integer() and any(self._converted(labels) is None for labels in samples):
            self._dtype = pl.String()

    @classmethod
    def from_start(cls, table: Table, name: str) -> Self:
        """A guess, which saves a pass. `of` raises `LabelsDifferError` where it proves wrong."""
        first = _first_labels(table, name)
        return cls(table, first, [first.text[name].unique()])

    @classmethod
    def from_all(cls, table: Table, name: str, advance: Advance) -> Self:
        samples: dict[pl.DataType, pl.Series] = {}
        with closing(table.chunks(Selection(text=[name]))) as chunks:
            for chunk in chunks:
                labels = chunk.text[name]
                samples[labels.dtype] = pl.concat([samples.get(labels.dtype, labels[:0]), labels]).unique()
                advance(chunk.size)
        return cls(table, _first_labels(table, name), list(samples.values()))

    def of(self, chunk: Chunk) -> pl.Series:
        given = chunk.text[self._name]
        labels = self._converted(given)
        if labels is not None and self._dtype == pl.String and not self._drops_points:
            self._spellings.update(labels.unique())
            labels = None if has_two_spellings(self._spellings) else labels
        if labels is None:
            raise LabelsDifferError(
                f"{chunk.source}: column {shown(given.name)} holds {given.dtype} labels, and an earlier file "
                f"holds {self._first_type}; give them one type"
            )
        return labels

    def _converted(self, labels: pl.Series) -> pl.Series | None:
        if labels.dtype == pl.String and self._drops_points:
            labels = _without_points(labels)
        if labels.dtype == pl.Boolean and self._dtype == pl.String:
            # As text, it would be `true`, and another class than a text file's `True`.
            return None
        if labels.dtype.is_float() and self._dtype == pl.String:
            # Only whole numbers, since text may spell a fraction in another way than Polars does.
            whole = _cast(labels, pl.Int64())
            return None if whole is None else whole.cast(pl.String)
        if labels.dtype == pl.String and self._dtype.is_float():
            numbers = labels.cast(self._dtype, strict=False)
            spelt = _without_points(numbers.cast(pl.String))
            return numbers if spelt.equals(labels) else None
        return _cast(labels, self._dtype)


def _first_labels(table: Table, name: str) -> Chunk:
    with closing(table.chunks(Selection(text=[name]))) as chunks:
        if (chunk := next(filter(len, chunks), None)) is None:
            raise _no_rows(table)
    labels = chunk.text[name]
    if labels.dtype in _NOT_CLASSES:
        raise ColumnError(
            f"{chunk.source}: column {shown(name)} holds {labels.dtype} values, which cannot be classes; "
            "store them as text or as 64-bit integers"
        )
    if table.is_untyped(chunk.source, name):
        numbers = labels.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if not numbers.has_nulls() and numbers.filter(numbers % 1 != 0).n_unique() > _MOST_FRACTIONS:
            raise ColumnError(
                f"{chunk.source}: column {shown(name)} holds continuous values, and a classifier needs a few "
                "discrete classes; bin it, or give another --label"
            )
    return chunk


def _spellings(labels: pl.Series) -> list[str]:
    """Numbers that are stored as numbers count as written without a point."""
    return [label if isinstance(label, str) else without_point(str(label)) for label in labels]


def _without_points(labels: pl.Series) -> pl.Series:
    texts = labels.unique().drop_nulls()
    return labels.replace(texts, pl.Series([without_point(text) for text in texts], dtype=pl.String))


def _cast(labels: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """None if any label would not be the same when converted back."""
    if labels.dtype == dtype:
        return labels
    with suppress(pl.exceptions.PolarsError):
        if (converted := labels.cast(dtype)).cast(labels.dtype).equals(labels):
            return converted
    return None


def _no_rows(table: Table) -> TableError:
    return TableError(f"{table.paths[0]}: has no rows to fit on")
