"""Scoring a Dask collection: the same call on each partition, when its result is asked for."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from fastclf.arrays import Array
from fastclf.rows.partitions import in_partition, no_rows, whole_rows
from fastclf.scoring.predictor import Predictor

_ONE_COLUMN_PER_CLASS = (
    Predictor.predict_proba,
    Predictor.predict_log_proba,
    Predictor.predict_joint_log_proba,
    Predictor.decision_function,
)


def apply_lazily(method: Callable[..., Any], predictor: Predictor, X: Any, *arguments: Any) -> Any:
    """A method of `Predictor`. An array gives arrays, and a DataFrame gives a Series or DataFrames."""
    if method is Predictor.predict_proba and arguments[0] is not None:
        raise ValueError("out cannot be filled lazily; leave it out, and store the Dask result instead")
    score = partial(_score, method, predictor, arguments)
    # Scoring no rows refuses wrong columns and arguments now, and shows the result's dtype and width.
    empty = score(no_rows(X))
    names = predictor.classes if method in _ONE_COLUMN_PER_CLASS else None
    if isinstance(empty, tuple):
        return tuple(_mapped(partial(_member, score, at), X, each, names) for at, each in enumerate(empty))
    return _mapped(score, X, empty, names)


def _score(method: Callable[..., Any], predictor: Predictor, arguments: tuple[Any, ...], X: Any) -> Any:
    return method(predictor, X, *arguments, n_jobs=1)


def _member(score: Callable[[Any], Any], position: int, X: Any) -> Any:
    return score(X)[position]


def _mapped(score: Callable[[Any], Array], X: Any, empty: Array, names: Array | None) -> Any:
    if isinstance(X, da.Array):
        return whole_rows(X).map_blocks(
            partial(_score_block, score),
            chunks=(X.chunks[0], *empty.shape[1:]),
            drop_axis=[] if empty.ndim == 2 else [1],
            meta=empty,
        )
    return X.map_partitions(partial(_on_frame, score, names), meta=_framed(empty, no_rows(X).index, names))


def _score_block(score: Callable[[Any], Array], X: Any, block_id: tuple[int, ...] = (0,)) -> Array:
    with in_partition(block_id[0]):
        return score(X)


def _on_frame(score: Callable[[Any], Array], names: Array | None, X: Any, partition_info: Any = None) -> Any:
    return _framed(_score_block(score, X, (partition_info["number"],)), X.index, names)


def _framed(values: Array, index: Any, names: Array | None) -> Any:
    import pandas as pd

    # Left to pandas, text would get one dtype in a partition with rows and another in one without.
    dtype = np.dtype(object) if values.dtype.kind in "OSU" else values.dtype
    if values.ndim == 1:
        return pd.Series(values, index, dtype, copy=False)
    return pd.DataFrame(values, index, names, dtype, copy=False)
