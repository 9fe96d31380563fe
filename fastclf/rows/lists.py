"""Columns whose cells are lists of one length, as embeddings are stored. Each element is a feature."""

import numbers
import re
from collections import Counter
from collections.abc import Iterable
from typing import cast

import narwhals as nw
import numpy as np

from fastclf.arrays import Array
from fastclf.errors import BadRowError, shown
from fastclf.rows.base import holds_numbers
from fastclf.rows.labels import is_missing_value
from fastclf.rows.series import PLAIN_DTYPES, Series, as_series, numbers_of, real_of

_ELEMENT = re.compile(r"(.*)\[\d+\]", re.DOTALL)
_SEQUENCES = list, tuple, np.ndarray
# The length of a cell that holds no list.
_NO_LIST = -1


def element_names(name: str, width: int) -> list[str]:
    return [f"{name}[{at}]" for at in range(width)]


def widths_of(features: Iterable[str]) -> dict[str, int]:
    """The columns of lists that would give these features, and the length of each one's lists."""
    return Counter(match[1] for match in map(_ELEMENT.fullmatch, features) if match)


def holds_lists(column: Series) -> bool:
    """pandas' objects are judged by the first that is not missing."""
    native = column.to_native()
    if column.implementation.is_polars():
        return isinstance(column.dtype, nw.List | nw.Array)
    dtype = native.type if column.implementation.is_pyarrow() else native.dtype
    if not isinstance(dtype, np.dtype):
        dtype = getattr(dtype, "pyarrow_dtype", dtype)
        return hasattr(getattr(dtype, "storage_type", dtype), "value_field")
    for cell in native.to_numpy() if dtype == np.object_ else ():
        if (is_list := isinstance(cell, _SEQUENCES)) or not is_missing_value(cell):
            return is_list
    return False


def matrix_of(column: Series, width: int | None = None) -> Array:
    """A row for each list, with NaN for a null in one. With no `width`, the first list sets it."""
    subject = f"column {shown(column.name)}" if column.name not in (None, "") else "the column"
    column = _as_stored(column, subject)
    is_objects = column.implementation.is_pandas_like() and column.to_native().dtype == np.object_
    if not (is_objects or holds_lists(column)):
        raise ValueError(f"{subject} holds no lists; pass lists of length {width}, as in the fit")
    lengths = _lengths(column)
    reference = "the first row has" if width is None else "the model takes"
    if width is None:
        width = int(lengths[0]) if len(lengths) else _declared_width(column, subject)
    if (is_wrong := (lengths != width) | (lengths < 1)).any():
        row = int(is_wrong.argmax())
        raise BadRowError(row, f", {subject} {_problem(int(lengths[row]), f'{reference} {width}')}")
    elements = _object_elements(column) if is_objects else _typed_elements(column)
    if elements is None:
        raise ValueError(f"{subject} holds lists of something other than numbers; convert it or drop it")
    return elements.reshape(len(lengths), width)


def _as_stored(column: Series, subject: str) -> Series:
    """Arrow's own column for one that pandas wraps, and the lists that hold a column of Arrow's tensors."""
    column = cast(Series, as_series(column.to_native()))
    native = column.to_native()
    if column.implementation.is_pyarrow() and hasattr(native.type, "storage_type"):
        if (axes := getattr(native.type, "permutation", None)) and axes != sorted(axes):
            raise ValueError(
                f"{subject} holds tensors whose axes are stored in another order; "
                "make it from a C-ordered array, as numpy.ascontiguousarray gives"
            )
        column = nw.from_native(native.cast(native.type.storage_type), series_only=True)
    return column


def _problem(length: int, wanted: str) -> str:
    if length < 1:
        return f"has {'no' if length == _NO_LIST else 'an empty'} list; drop the row, or give it a whole list"
    return f"has a list of length {length}, but {wanted}; pass lists of that length, or drop the column"


def _lengths(column: Series) -> Array:
    native = column.to_native()
    if column.implementation.is_pandas_like():
        is_list = (isinstance(cell, _SEQUENCES) and getattr(cell, "ndim", 1) for cell in native)
        return np.array([len(cell) if own else _NO_LIST for cell, own in zip(native, is_list, strict=True)])
    if column.implementation.is_polars():
        lengths = (native.arr if isinstance(column.dtype, nw.Array) else native.list).len().cast(int)
    else:
        from pyarrow.compute import list_value_length

        lengths = list_value_length(native)
    return np.where(column.is_null().to_numpy(), _NO_LIST, lengths.fill_null(0).to_numpy())


def _declared_width(column: Series, subject: str) -> int:
    if not isinstance(dtype := column.dtype, nw.Array):
        raise ValueError(
            f"{subject} has no rows to show the length of its lists; pass some, or give it a fixed-size type"
        )
    return int(dtype.size)


def _typed_elements(column: Series) -> Array | None:
    """All lists end to end, in the column's own buffer if that is one chunk of plain numbers."""
    if column.implementation.is_polars():
        flat = column.to_native().explode()
    else:
        from pyarrow.compute import list_flatten

        flat = list_flatten(column.to_native())
    elements = nw.from_native(flat, series_only=True)
    if (real := real_of(elements)) is None:
        return None
    is_plain = elements.dtype in PLAIN_DTYPES and not elements.null_count()
    return np.asarray(flat.to_numpy()) if is_plain else numbers_of(elements, slice(None), real)


def _object_elements(column: Series) -> Array | None:
    cells = column.to_native().tolist()
    if any(isinstance(cell, np.ma.MaskedArray) for cell in cells):
        # NumPy would drop the masks. A masked cell becomes None.
        cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]
    try:
        elements = np.array(cells)
    except ValueError:
        # Some elements are lists themselves.
        return None
    if elements.ndim > 2:
        return None
    if holds_numbers(elements.dtype):
        return elements
    are_numbers = all(each is None or isinstance(each, numbers.Number) for each in elements.flat)
    return elements.astype(np.float64) if are_numbers and elements.dtype == np.object_ else None
