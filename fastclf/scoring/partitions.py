"""Scoring each partition of a Dask collection."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import dask.array as da
import numpy as np

from fastclf.arrays import Array
from fastclf.rows.partitions import in_partition, no_rows, whole_rows

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

Collection: TypeAlias = "da.Array | dd.DataFrame | dd.Series"


def mapped_partitions(
    X: Collection, score: Callable[[object], Array], empty: Array, names: Array | None
) -> Collection:
    """An array gives an array, and a DataFrame a Series or DataFrame. `empty` is the result for no rows."""
    if isinstance(X, da.Array):
        return whole_rows(X).map_blocks(
            partial(_score_block, score),
            chunks=(X.chunks[0], *empty.shape[1:]),
            drop_axis=[] if empty.ndim == 2 else [1],
            meta=empty,
        )
    return X.map_partitions(partial(_on_frame, score, names), meta=_framed(empty, no_rows(X).index, names))


def _score_block(score: Callable[[object], Array], X: object, block_id: tuple[int, ...] = (0,)) -> Array:
    with in_partition(block_id[0]):
        return score(X)


def _on_frame(
    score: Callable[[object], Array],
    names: Array | None,
    X: "pd.DataFrame",
    partition_info: dict[str, int] | None = None,
) -> "pd.Series | pd.DataFrame":
    assert partition_info
    return _framed(_score_block(score, X, (partition_info["number"],)), X.index, names)


def _framed(values: Array, index: "pd.Index", names: Array | None) -> "pd.Series | pd.DataFrame":
    import pandas as pd

    # Left to pandas, text would get one dtype in a partition with rows and another in one without.
    dtype = np.dtype(object) if values.dtype.kind in "OSU" else values.dtype
    if values.ndim == 1:
        return pd.Series(values, index, dtype, copy=False)
    return pd.DataFrame(values, index, names, dtype, copy=False)
