"""Scoring as a step of a Polars query."""

from collections.abc import Callable
from functools import partial

import polars as pl

from fastclf.arrays import Array
from fastclf.machinery.threads import one_thread
from fastclf.rows.queries import from_row, narrowed
from fastclf.scoring.explainer import Explainer
from fastclf.scoring.predictor import Predictor


class ScoredQuery:
    """A query, and what the columns of a method's results on it are to be."""

    def __init__(self, query: pl.LazyFrame, method: object, model: Predictor | Explainer) -> None:
        predictor = model.predictor if isinstance(model, Explainer) else model
        self._query = narrowed(query, predictor.columns)
        self._vector_name = "prediction" if method is Predictor.predict else "score"
        # An array of objects holds the names of columns or else classes, and has no type while it is empty.
        self._objects = predictor.classes.tolist() if model is predictor else [""]

    def no_rows(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self._query.collect_schema())

    def mapped(self, score: Callable[[object], Array], empty: Array, classes: Array | None) -> pl.LazyFrame:
        """`empty` is the result of `score` for no rows. Its columns may stand for `classes`."""
        if empty.ndim == 1:
            names = [self._vector_name]
        else:
            names = list(map(str, range(empty.shape[1]) if classes is None else classes))
        dtype = pl.Series(self._objects if empty.dtype == object else empty.ravel()).dtype
        schema = pl.Schema(dict.fromkeys(names, dtype))
        # It is longer than any other name, and so is none of them.
        index = max(self._query.collect_schema(), key=len, default="") + " row"
        return self._query.with_row_index(index).map_batches(
            partial(_scored, score, schema, index),
            schema=schema,
            streamable=True,
            # Later steps name the results' columns, and one of X's may have the same name.
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=True,
        )


def _scored(
    score: Callable[[object], Array], schema: pl.Schema, index: str, frame: pl.DataFrame
) -> pl.DataFrame:
    if not frame.height:
        return pl.DataFrame(schema=schema)
    cells = pl.DataFrame([column for column in frame.get_columns() if column.name != index])
    # Polars scores a batch on each of its threads.
    with one_thread(), from_row(frame[index][0]):
        values = score(cells).reshape(frame.height, -1)
    return pl.DataFrame(
        [
            pl.Series(name, column.tolist() if column.dtype == object else column, dtype)
            for (name, dtype), column in zip(schema.items(), values.T, strict=True)
        ]
    )
