"""Scoring a Dask collection: the same call on each partition, when its result is asked for."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, cast

import dask.array as da
import numpy as np

from fastclf.arrays import Array
from fastclf.rows.partitions import in_partition, no_rows, whole_rows
from fastclf.scoring.explainer import Explainer
from fastclf.scoring.predictor import Predictor

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

Collection: TypeAlias = "da.Array | dd.DataFrame | dd.Series"
Scores: TypeAlias = Array | tuple[Array, Array]
Method: TypeAlias = Callable[..., Scores]
_ONE_COLUMN_PER_CLASS = (
    Predictor.predict_proba,
    Predictor.predict_log_proba,
    Predictor.predict_joint_log_proba,
    Predictor.decision_function,
)


def apply_lazily(
    method: Method, predictor: Predictor | Explainer, X: Collection, *arguments: object
) -> "Collection | tuple[Collection, ...]":
    """A method of `predictor`. An array gives arrays, and a DataFrame gives a Series or DataFrames."""
    if method is Predictor.predict_proba and arguments[0] is not None:
        raise ValueError("out cannot be filled lazily; leave it out, and store the Dask result instead")
    score = partial(_score, method, predictor, arguments)
    # Scoring no rows refuses wrong columns and arguments now, and shows the result's dtype and width.
    empty = score(no_rows(X))
    names = predictor.classes if method in _ONE_COLUMN_PER_CLASS else None
    if isinstance(empty, tuple):
        return tuple(_mapped(partial(_member, score, at), X, each, names) for at, each in enumerate(empty))
    return _mapped(cast(Callable[[object], Array], score), X, empty, names)


def _score(
    method: Method, predictor: Predictor | Explainer, arguments: tuple[object, ...], X: object
) -> Scores:
    return method(predictor, X, *arguments, n_jobs=1)


def _member(score: Callable[[object], Scores], position: int, X: object) -> Array:
    return np.asarray(score(X)[position])


def _mapped(score: Callable[[object], Array], X: Collection, empty: Array, names: Array | None) -> Collection:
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
