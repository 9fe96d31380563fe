"""A short cut for pandas, Polars and Arrow tables of plain numbers.

Looking at each column through narwhals costs more than scoring thousands of its rows.
"""

import sys
from typing import Any

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.rows.arrays import ArrayRows
from fastclf.rows.base import COPY_BYTES, KERNEL_DTYPES, Rows
from fastclf.rows.sparse import SparseRows
from fastclf.rows.vectors import VectorRows

# With fewer rows, copying a column is quicker than asking for its buffer.
_FEW_ROWS = 8192
_POLARS_INTEGERS = {f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}
_POLARS_NUMBERS = {"Float32", "Float64", *_POLARS_INTEGERS}
_ARROW_NUMBERS = {"float", "double", *(name.lower() for name in _POLARS_INTEGERS)}


def plain_rows(X: Any, names: tuple[str, ...] | None = None) -> Rows | None:
    """None unless X is such a table, with exactly the given columns if any are given."""
    pandas, polars, pyarrow = map(sys.modules.get, ("pandas", "polars", "pyarrow"))
    if pandas and isinstance(X, pandas.DataFrame):
        present, read = tuple(X.columns.tolist()), _from_pandas
    elif polars and isinstance(X, polars.DataFrame):
        present, read = tuple(X.columns), _from_polars
    elif pyarrow and isinstance(X, pyarrow.Table):
        present, read = tuple(X.schema.names), _from_arrow
    else:
        return None
    if not present or (present != names and (names or len(set(present)) < len(present))):
        return None
    if rows := read(X):
        rows.names = names or (present if all(isinstance(name, str) for name in present) else None)
    return rows


def _is_small(X: Any) -> bool:
    n_rows, n_columns = X.shape
    return bool(n_rows <= _FEW_ROWS and 4 * n_rows * n_columns <= COPY_BYTES)


def _as_one_array(values: Array, n_dtypes: int, has_single: bool) -> Rows | None:
    """A table's `values`, unless they hide a float32 column among others."""
    is_faithful = values.dtype.kind != "O" and (values.dtype == np.float32) == has_single
    return ArrayRows(values) if is_faithful and not (has_single and n_dtypes > 1) else None


def _real(n_dtypes: int, has_single: bool) -> Real:
    return np.float32 if has_single and n_dtypes == 1 else np.float64


def _is_plain(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and (dtype in KERNEL_DTYPES or dtype == np.bool_)


def _is_sparse(dtype: Any) -> bool:
    """Whether a pandas dtype is of numbers that are zero unless stored, as in SciPy."""
    fill = getattr(dtype, "fill_value", None)
    return isinstance(fill, int | float | np.generic) and fill == 0 and _is_plain(dtype.subtype)


@np.errstate(invalid="ignore")
def _tried_as_array(X: Any) -> Array | None:
    """pandas miscasts or refuses some columns of categories, whose dtypes turn the table away in any case."""
    try:
        return X.to_numpy()  # type: ignore[no-any-return]
    except (ValueError, NotImplementedError):
        return None


def _from_pandas(X: Any) -> Rows | None:
    values = _tried_as_array(X) if _is_small(X) else None
    # pandas lends a table that is one array inside as a read-only view, which spares asking for the dtypes.
    # A single column may stand for categories.
    if (
        values is not None
        and not values.flags.writeable
        and values.shape[1] > 1
        and values.dtype in KERNEL_DTYPES
    ):
        return ArrayRows(values)
    dtypes = set(X.dtypes.tolist())
    if len(dtypes) == 1 and _is_sparse(*dtypes):
        return SparseRows(X.sparse.to_coo())
    if not all(map(_is_plain, dtypes)):
        return None
    kinds = len(dtypes), np.dtype(np.float32) in dtypes
    if values is not None and (rows := _as_one_array(values, *kinds)):
        return rows
    # A table that is one array inside gives that array, and any other a copy.
    if len(dtypes) == 1 and np.may_share_memory(X.iloc[:1].to_numpy(), X.iloc[:1].to_numpy()):
        return ArrayRows(X.to_numpy())
    return VectorRows([column.to_numpy() for _, column in X.items()], _real(*kinds))


def _from_polars(X: Any) -> Rows | None:
    dtypes = {type(dtype).__name__ for dtype in X.dtypes}
    if not dtypes <= _POLARS_NUMBERS:
        return None
    kinds = len(dtypes), "Float32" in dtypes
    if _is_small(X) and (rows := _as_one_array(X.to_numpy(), *kinds)):
        return rows
    columns = X.get_columns()
    if any(column.n_chunks() > 1 or column.null_count() for column in columns):
        return None
    return VectorRows([column.to_numpy() for column in columns], _real(*kinds))


def _from_arrow(X: Any) -> Rows | None:
    dtypes = set(map(str, set(X.schema.types)))
    if not dtypes <= _ARROW_NUMBERS:
        return None
    kinds = len(dtypes), "float" in dtypes
    if _is_small(X) and len(dtypes) == 1 and len(batches := X.to_batches()) == 1:
        return _as_one_array(batches[0].to_tensor(null_to_nan=True, row_major=False).to_numpy(), *kinds)
    columns = X.columns
    if any(column.num_chunks != 1 or column.null_count for column in columns):
        return None
    return VectorRows([column.chunk(0).to_numpy() for column in columns], _real(*kinds))
