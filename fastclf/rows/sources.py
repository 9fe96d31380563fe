"""Telling apart the kinds of training data."""

import sys
from dataclasses import replace
from typing import Any

from fastclf.rows.declaring import Named, positions_of
from fastclf.rows.labelled import Dataset, as_batch
from fastclf.rows.named import split_named
from fastclf.schema import Columns


def is_dask(X: Any) -> bool:
    """xarray's arrays have Dask's methods even when they lie in memory, so Dask itself is asked."""
    dask = hasattr(type(X), "__dask_graph__") and sys.modules.get("dask")
    return bool(dask and dask.is_dask_collection(X))


def is_query(X: object) -> bool:
    """Whether it is a Polars lazy frame."""
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(X, polars.LazyFrame)


def unwrapped(X: Any) -> Any:
    """The NumPy or Dask array inside one of xarray's, and anything else as it is."""
    xarray = sys.modules.get("xarray")
    return X.data if xarray and isinstance(X, xarray.DataArray | xarray.Variable) else X


def as_dataset(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    expected: Columns | None = None,
    n_jobs: int | None = None,
    model: str = "the model",
    named: Named = (),
) -> Dataset:
    """A `Dataset` brings its own labels and weights. Those of a table may be names of its columns."""
    if isinstance(X, Dataset):
        return X
    X, y, sample_weight = map(unwrapped, split_named(X, expected, y=y, sample_weight=sample_weight))
    if is_query(X):
        from fastclf.rows.queries import QueryDataset

        return QueryDataset(X, y, sample_weight, expected, n_jobs, model, named)
    if is_dask(X):
        from fastclf.rows.dask import DaskDataset

        return DaskDataset(X, y, sample_weight, expected, model, named)
    if is_dask(y) or is_dask(sample_weight):
        from fastclf.rows.dask import computed_beside

        y, sample_weight = computed_beside(X, y, sample_weight)
    return as_batch(X, y, sample_weight, expected, n_jobs, model, named)


def training_data(
    X: Any,
    y: Any,
    sample_weight: Any,
    earlier: Columns | None,
    n_jobs: int | None,
    model: str,
    named: Named = (),
) -> Dataset:
    """Data whose columns have all the levels of their rows, and any `earlier` ones, and no fills."""
    expected = earlier and replace(earlier, fills=None, marked=())
    data = as_dataset(X, y, sample_weight, expected, n_jobs, model, named)
    if (columns := data.columns).levels:
        trusted = [] if earlier else positions_of(named, columns.count, columns.names)
        data = data.read_as(data.survey(trusted, n_jobs).added_to(columns), n_jobs)
    return data.held_if_small()
