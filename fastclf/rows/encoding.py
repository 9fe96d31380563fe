"""From a column of pandas, Polars or Arrow to a `Dictionary`, which its own library makes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import narwhals as nw
import numpy as np

from fastclf.arrays import Array
from fastclf.errors import shown
from fastclf.machinery.threads import map_on_threads
from fastclf.rows.dictionary import Dictionary, of_array
from fastclf.rows.series import Series, arrow_decoded, decoded, holds_text

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

# The flops in which a library hashes a cell of text.
_HASHING_WORK = 1000


def is_categorical(column: Series) -> bool:
    """Whether its type says so: text, a category, an enum or a dictionary."""
    return _is_declared(column) or holds_text(column)


def _is_declared(column: Series) -> bool:
    native = column.to_native()
    if column.implementation.is_polars():
        # Old releases of narwhals do not know a `Categorical` that has its own `Categories`.
        polars = nw.dependencies.get_polars()
        return isinstance(native.dtype, polars.Categorical | polars.Enum)
    dtype = native.type if column.implementation.is_pyarrow() else native.dtype
    return hasattr(dtype, "categories") or hasattr(getattr(dtype, "pyarrow_dtype", dtype), "index_type")


def dictionaries_of(columns: Sequence[Series], n_jobs: int | None) -> list[Dictionary]:
    n_hashed = sum(len(column) for column in columns if not _is_declared(column))
    return map_on_threads(_dictionary_of, columns, _HASHING_WORK * n_hashed, n_jobs)


def _dictionary_of(column: Series) -> Dictionary:
    native = column.to_native()
    try:
        if not len(native):
            return of_array(np.empty(0, np.int32))
        if column.implementation.is_polars():
            dictionary = _of_polars(native)
        else:
            dictionary = _of_arrow(native) if column.implementation.is_pyarrow() else _of_pandas(column)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(
            f"column {shown(column.name)} holds values that cannot be levels ({error}); convert or drop it"
        ) from error
    return replace(dictionary, is_plain_text=not _is_declared(column) and holds_text(column))


class _Comparable(Protocol):
    def equals(self, other: Any, /) -> bool: ...


@dataclass(frozen=True)
class _Values:
    """An immutable dictionary of pandas or Arrow. Tables that were cut from one have the very same."""

    values: _Comparable

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, _Values) and type(other.values) is type(self.values)):
            return False
        return other.values is self.values or bool(self.values.equals(other.values))


@dataclass(frozen=True)
class _Categories:
    """Those of Polars only ever grow, for as long as some series of theirs is alive."""

    empty: "pl.Series"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Categories) and self.empty.dtype == other.empty.dtype


def _of_pandas(column: Series) -> Dictionary:
    native: pd.Series = column.to_native()
    array, dtype = native.array, native.dtype
    if hasattr(dtype, "categories"):
        values = dtype.categories
        identity, is_ordered = _Values(values), bool(dtype.ordered)
        return Dictionary(
            np.ascontiguousarray(array.codes), len(values), partial(_taken, values), identity, is_ordered
        )
    if hasattr(dtype, "pyarrow_dtype") or str(getattr(dtype, "storage", "")).startswith("pyarrow"):
        return _of_arrow(array.__arrow_array__())
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return of_array(native.to_numpy())
    indexes, values = decoded(column).to_native().factorize()
    return Dictionary(indexes.astype(np.int32), len(values), partial(_taken, values), is_all_used=True)


def _taken(values: "pd.Index", indexes: Array) -> list[object]:
    return list(values.take(indexes).to_numpy(object).tolist())


def _of_arrow(column: "pa.ChunkedArray") -> Dictionary:
    pyarrow = nw.dependencies.get_pyarrow()
    is_declared = pyarrow.types.is_dictionary(column.type)
    if pyarrow.types.is_null(column.type):
        return of_array(np.full(len(column), np.nan))
    chunks = [
        chunk
        for chunk in (column if is_declared else arrow_decoded(column).dictionary_encode()).chunks
        if len(chunk)
    ]
    # Each chunk has its own dictionary, which may hold a value twice, or a null.
    dictionaries, parts, start = [chunks[0].dictionary], [], 0
    for chunk in chunks:
        if is_declared and not chunk.dictionary.equals(dictionaries[-1]):
            start += len(dictionaries[-1])
            dictionaries.append(chunk.dictionary)
        part = chunk.indices
        if part.null_count or len(chunks) > 1:
            part = part.cast("int32").fill_null(-1 - start)
        parts.append(part.to_numpy() + np.int32(start) if start else part.to_numpy())
    values = arrow_decoded(pyarrow.chunked_array(dictionaries))
    return Dictionary(
        parts[0] if len(parts) == 1 else np.concatenate(parts),
        len(values),
        lambda some: (values if len(some) == len(values) else values.take(some)).to_pylist(),
        identity=_Values(values) if is_declared else None,
        is_ordered=is_declared and column.type.ordered,
        is_all_used=not is_declared,
    )


def _of_polars(column: "pl.Series") -> Dictionary:
    polars = nw.dependencies.get_polars()
    if column.dtype.is_nested() or column.dtype == polars.Object:
        raise TypeError(column.dtype)
    if column.null_count() == len(column):
        return of_array(np.full(len(column), np.nan))
    if column.dtype.is_float() or (column.dtype in (polars.Int32, polars.Int64) and not column.null_count()):
        return of_array(column.to_numpy())
    is_enum, identity = column.dtype == polars.Enum, None
    # Before Polars had `Categories`, two columns of one dtype could give a code different meanings.
    has_categories = hasattr(polars, "Categories")
    if is_enum or column.dtype == polars.Categorical:
        codes, identity = column.to_physical(), _Categories(column[:1].clear()) if has_categories else None
    elif column.dtype == polars.String and has_categories:
        # The default categories are shared by the whole process, and would keep every text.
        codes = column.cast(polars.Categorical(polars.Categories.random())).to_physical()
    else:
        codes = column.rank("dense")
    indexes = (codes.cast(polars.Int32).fill_null(-1) if codes.null_count() else codes).to_numpy()
    if is_enum:
        values = column.dtype.categories  # type: ignore[attr-defined]
        return Dictionary(
            indexes, len(values), lambda some: values.gather(some).to_list(), identity, is_ordered=True
        )
    size = int(indexes.max()) + 1
    return Dictionary(
        indexes,
        size,
        partial(_from_rows, lambda rows: column.gather(rows).to_list(), indexes, size),
        identity,
    )


def _from_rows(
    cells_at: Callable[[Array], list[object]], indexes: Array, size: int, some: Array
) -> list[object]:
    """Values that are in use, each from a row that has it."""
    rows = np.empty(size + 1, np.uint32)
    rows[indexes] = np.arange(len(indexes), dtype=np.uint32)
    return cells_at(rows[some])
