"""Finding the cell that made a kernel's result NaN or infinite. Kernels only notice that one did."""

import numpy as np

from fastclf.arrays import Array
from fastclf.errors import BadRowError
from fastclf.rows.base import COPY_BYTES, Rows
from fastclf.rows.sparse import SparseRows


def check_finite(
    rows: Rows, suspects: Array | None = None, *, allow_nan: bool = False, nan_advice: str = ""
) -> None:
    """Raise for the first NaN or infinity among the suspect rows, or among all."""
    rows = rows.numbers
    n_suspects = rows.n_rows if suspects is None else len(suspects)
    width = rows.n_entries // max(rows.n_rows, 1) + 1 if isinstance(rows, SparseRows) else rows.n_columns
    step = max(1, COPY_BYTES // (8 * width + 1))
    for start in range(0, n_suspects, step):
        indexes = (
            np.arange(start, min(start + step, n_suspects))
            if suspects is None
            else suspects[start : start + step]
        )
        part = rows.take(indexes)
        entries = part.matrix.tocoo() if isinstance(part, SparseRows) else None
        values = part.dense().ravel() if entries is None else entries.data
        is_bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
        if is_bad.any():
            cell = int(is_bad.argmax())
            row, column = (
                divmod(cell, rows.n_columns) if entries is None else (entries.row[cell], entries.col[cell])
            )
            problem = (
                f"NaN; drop or fill it{nan_advice}"
                if np.isnan(values[cell])
                else "infinite; drop or replace it"
            )
            raise BadRowError(int(indexes[row]), f", column {rows.column_label(column)} is {problem}")


def overflow_error(rows: Rows, column: int) -> ValueError:
    return ValueError(
        f"column {rows.column_label(column)} has values so large that their squares overflow; rescale it"
    )
