"""From the user's groups to a code for each row. Unlike classes, they may be as many as the rows."""

import numpy as np

from fastclf.arrays import Array
from fastclf.errors import BadRowError
from fastclf.rows.base import is_numpy_like
from fastclf.rows.labels import is_missing_value


def encode_groups(groups: object, n_rows: int) -> Array:
    """Codes from 0, which are equal where the groups are."""
    values = _as_array(groups)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape != (n_rows,):
        raise ValueError(f"groups has shape {values.shape}, but X has {n_rows} rows; pass one group for each")
    if isinstance(groups, np.ma.MaskedArray):
        _refuse_missing(np.ma.getmaskarray(groups))
    if values.dtype.kind not in "OT":
        _refuse_missing(values != values)
        return np.unique(values, return_inverse=True)[1]
    items = values.tolist()
    try:
        code_of = {group: code for code, group in enumerate(dict.fromkeys(items))}
    except TypeError as error:
        raise ValueError(f"groups holds an {error}; give each row one number, text or date") from error
    codes = np.fromiter(map(code_of.__getitem__, items), np.intp, n_rows)
    _refuse_missing(np.array([is_missing_value(group) for group in code_of])[codes])
    return codes


def _as_array(groups: object) -> Array:
    # NumPy would turn a NaN among strings into text, and round large integers that are beside floats.
    if isinstance(groups, list | tuple):
        return np.asarray(groups, object)
    if is_numpy_like(groups):
        return np.asarray(groups)
    import narwhals as nw

    from fastclf.rows.series import as_series, decoded

    if (series := as_series(groups)) is None:
        return np.asarray(groups)
    series = decoded(series)
    _refuse_missing(series.is_null().to_numpy())
    # Polars would round its 128-bit integers on their way to NumPy.
    is_wide = type(series.dtype) in (nw.Int128, nw.UInt128)
    return np.array(series.to_list(), object) if is_wide else np.asarray(series.to_native())


def _refuse_missing(is_missing: Array) -> None:
    if is_missing.any():
        raise BadRowError(
            int(is_missing.argmax()),
            " has a missing group (groups is NaN or null); give it a group, or fit without the row",
        )
