"""Scoring a Dask collection or a Polars lazy frame: the same call on each part, when it is asked for."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np

from fastclf.arrays import Array
from fastclf.rows.sources import is_query, unwrapped
from fastclf.scoring.explainer import Explainer
from fastclf.scoring.predictor import Predictor

Scores: TypeAlias = Array | tuple[Array, Array]
Method: TypeAlias = Callable[..., Scores]
_ONE_COLUMN_PER_CLASS = (
    Predictor.predict_proba,
    Predictor.predict_log_proba,
    Predictor.predict_joint_log_proba,
    Predictor.decision_function,
)


def apply_lazily(method: Method, predictor: Predictor | Explainer, X: Any, *arguments: object) -> object:
    """A method of `predictor`, with a lazy result of X's own library for each array that it gives."""
    if method is Predictor.predict_proba and arguments[0] is not None:
        raise ValueError("out cannot be filled lazily; leave it out, and store the lazy result instead")
    mapped: Callable[[Callable[[object], Array], Array, Array | None], object]
    # Either library may be absent.
    if is_query(X):
        from fastclf.scoring.queries import ScoredQuery

        query = ScoredQuery(X, method, predictor)
        sample, mapped = query.no_rows(), query.mapped
    else:
        from fastclf.rows.partitions import no_rows
        from fastclf.scoring.partitions import mapped_partitions

        sample, mapped = no_rows(unwrapped(X)), partial(mapped_partitions, unwrapped(X))
    score = partial(_score, method, predictor, arguments)
    # Scoring no rows refuses wrong columns and arguments now, and shows the result's dtype and width.
    empty = score(sample)
    names = predictor.classes if method in _ONE_COLUMN_PER_CLASS else None
    if isinstance(empty, tuple):
        return tuple(mapped(partial(_member, score, at), each, names) for at, each in enumerate(empty))
    return mapped(cast(Callable[[object], Array], score), empty, names)


def _score(
    method: Method, predictor: Predictor | Explainer, arguments: tuple[object, ...], X: object
) -> Scores:
    return method(predictor, X, *arguments, n_jobs=1)


def _member(score: Callable[[object], Scores], position: int, X: object) -> Array:
    return np.asarray(score(X)[position])
