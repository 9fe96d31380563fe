"""The values in one column of pandas, Polars or Arrow, however the column stores them.

Each library is asked directly, since narwhals knows neither every dtype nor what a category stands for.
"""

from typing import TYPE_CHECKING, Any, TypeAlias

import narwhals as nw
import numpy as np

from fastclf.arrays import Array, Real
from fastclf.rows.base import holds_numbers, readable

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Series: TypeAlias = nw.Series[Any]

_INTEGERS = nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64
# Kernels read the buffers of these as they are.
PLAIN_DTYPES = nw.Float32, nw.Float64, *_INTEGERS
# pandas keeps numbers as objects when None or a boolean is among them.
_NUMBERS_AS_OBJECTS = "boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"
_MIXED_OBJECTS = "mixed", "mixed-integer"
_TEXT_TYPES = "str", "string", "large_string", "string_view"


def as_series(values: object) -> Series | None:
    """None unless `values` is a column of one of those libraries."""
    if nw.dependencies.is_pandas_series(values) and hasattr(values.dtype, "pyarrow_dtype"):
        values = values.array.__arrow_array__()
    if (pyarrow := nw.dependencies.get_pyarrow()) and isinstance(values, pyarrow.Array):
        values = pyarrow.chunked_array([values])
    series = nw.from_native(values, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def as_vector(values: object) -> object:
    """A column of numbers as an array, with NaN for its missing cells, and anything else as it is."""
    if (series := as_series(values)) is None or real_of(series) is None:
        return values
    return numbers_of(series, slice(None), np.float64)


def real_of(column: Series) -> Real | None:
    """float32 for a column of those, float64 for other numbers, and None for anything else."""
    native = column.to_native()
    if column.implementation.is_polars():
        is_number = native.dtype.is_numeric() or column.dtype == nw.Boolean
        return (np.float32 if column.dtype == nw.Float32 else np.float64) if is_number else None
    return _arrow_real(native.type) if column.implementation.is_pyarrow() else _pandas_real(native)


def _arrow_real(dtype: "pa.DataType") -> Real | None:
    types = nw.dependencies.get_pyarrow().types
    if types.is_dictionary(dtype):
        return _arrow_real(dtype.value_type)
    if any(test(dtype) for test in (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal)):
        return np.float32 if types.is_float32(dtype) else np.float64
    return None


def _pandas_real(column: "pd.Series") -> Real | None:
    dtype = column.dtype
    if hasattr(dtype, "pyarrow_dtype"):
        return _arrow_real(dtype.pyarrow_dtype)
    if hasattr(dtype, "categories"):
        return _pandas_real(dtype.categories.to_series())
    if dtype.kind in "biuf" or (isinstance(dtype, np.dtype) and holds_numbers(dtype)):
        return np.float32 if dtype.type is np.float32 else np.float64
    infer_dtype = nw.dependencies.get_pandas().api.types.infer_dtype
    return np.float64 if dtype == np.object_ and infer_dtype(column) in _NUMBERS_AS_OBJECTS else None


def holds_text(column: Series) -> bool:
    """pandas' objects count if any of them is text."""
    native = column.to_native()
    if column.implementation.is_polars():
        return bool(column.dtype == nw.String)
    dtype = native.type if column.implementation.is_pyarrow() else native.dtype
    if isinstance(dtype, np.dtype):
        infer_dtype = nw.dependencies.get_pandas().api.types.infer_dtype
        kind = infer_dtype(native) if dtype == np.object_ else None
        return kind == "string" or (kind in _MIXED_OBJECTS and any(isinstance(cell, str) for cell in native))
    return str(getattr(dtype, "pyarrow_dtype", dtype)) in _TEXT_TYPES


def numbers_of(column: Series, rows: slice | Array, real: Real) -> Array:
    """Some rows of a column of numbers, in a dtype that kernels read. Missing cells are NaN."""
    native = column.to_native()
    if column.implementation.is_polars():
        # NumPy has no 128-bit numbers, and would hold booleans with nulls as objects.
        return np.asarray((native[rows] if real is np.float32 else native[rows].cast(float)).to_numpy())
    if column.implementation.is_pyarrow():
        return _arrow_numbers(native, rows, real)
    return _pandas_numbers(native, rows, real)


def _arrow_numbers(column: "pa.ChunkedArray", rows: slice | Array, real: Real) -> Array:
    part = arrow_decoded(column[rows]) if isinstance(rows, slice) else arrow_decoded(column).take(rows)
    # A safe cast refuses integers that it would round.
    return np.asarray(part.cast(np.dtype(real).name, safe=False).to_numpy())


def _pandas_numbers(column: "pd.Series", rows: slice | Array, real: Real) -> Array:
    dtype = column.dtype
    if hasattr(dtype, "pyarrow_dtype"):
        return _arrow_numbers(column.array.__arrow_array__(), rows, real)
    if hasattr(dtype, "categories"):
        # The code of a missing cell is -1.
        values = np.append(_pandas_numbers(dtype.categories.to_series(), slice(None), real), real(np.nan))
        return np.asarray(values[column.array.codes[rows]])
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        # pandas itself cannot pick rows from a big-endian column.
        return readable(column.to_numpy()[rows], real)
    return np.asarray(column.iloc[rows].to_numpy(real, na_value=np.nan))


def decoded(column: Series) -> Series:
    """The same values, stored so that their library can count, compare and look them up."""
    native = column.to_native()
    if column.implementation.is_polars():
        return column
    plain = arrow_decoded(native) if column.implementation.is_pyarrow() else _pandas_decoded(native)
    return column if plain is native else nw.from_native(plain, series_only=True).alias(column.name)


def _pandas_decoded(column: "pd.Series") -> "pd.Series":
    dtype, pandas = column.dtype, nw.dependencies.get_pandas()
    if hasattr(dtype, "pyarrow_dtype"):
        values = pandas.arrays.ArrowExtensionArray(arrow_decoded(column.array.__arrow_array__()))
    elif hasattr(dtype, "categories") and _pandas_real(column):
        values = dtype.categories.array.take(column.array.codes, allow_fill=True)
    elif isinstance(dtype, pandas.SparseDtype):
        values = np.asarray(column)
    elif isinstance(dtype, np.dtype) and not dtype.isnative:
        values = column.to_numpy().astype(dtype.newbyteorder())
    else:
        return column
    return pandas.Series(values, column.index)


def arrow_decoded(column: "pa.ChunkedArray") -> "pa.ChunkedArray":
    pyarrow = nw.dependencies.get_pyarrow()
    is_dictionary = pyarrow.types.is_dictionary(column.type)
    dtype = column.type.value_type if is_dictionary else column.type
    # Few of Arrow's functions take narrow decimals, or the views in which Polars hands over text.
    if pyarrow.types.is_decimal(dtype) and dtype.bit_width < 128:
        dtype = pyarrow.decimal128(dtype.precision, dtype.scale)
    elif dtype in (pyarrow.string_view(), pyarrow.binary_view()):
        dtype = pyarrow.large_string() if dtype == pyarrow.string_view() else pyarrow.large_binary()
    if not is_dictionary:
        return column if dtype == column.type else column.cast(dtype)
    # Each chunk has its own dictionary, which may hold a value twice, or a null.
    return pyarrow.chunked_array(
        [each.dictionary.cast(dtype).take(each.indices) for each in column.chunks], dtype
    )
