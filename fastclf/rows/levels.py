"""From a column of categories to codes."""

from collections.abc import Sequence
from decimal import Decimal

import narwhals as nw
import numpy as np

from fastclf.arrays import Array
from fastclf.rows.series import Series, decoded
from fastclf.rows.spelling import positions_among

UNKNOWN = -1


def codes_of(cells: Series, known: Sequence[object]) -> Array:
    """Each cell's position in `known`, or UNKNOWN if it is not there or is null."""
    cells, codes = decoded(cells), np.full(len(cells), UNKNOWN, np.int32)
    is_filled = ~cells.is_null().to_numpy() if cells.null_count() else slice(None)
    cells, is_decimal = cells.drop_nulls(), cells.dtype == nw.Decimal
    if is_decimal or cells.dtype in (nw.Categorical, nw.Enum):
        cells = cells.cast(nw.String)
    if len(distinct := cells.unique()):
        values = distinct.to_list()
        positions = positions_among(known, map(Decimal, values) if is_decimal else values)
        new = [UNKNOWN if position is None else position for position in positions]
        if cells.implementation.is_polars():
            # As Python's own times, the values would lose their nanoseconds.
            codes[is_filled] = cells.to_native().replace_strict(distinct.to_native(), new).to_numpy()
        else:
            codes[is_filled] = cells.replace_strict(values, new, return_dtype=nw.Int32).to_numpy()
    return codes
