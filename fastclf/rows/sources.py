"""Telling apart the kinds of training data."""

from typing import Any

from fastclf.rows.columns import Columns
from fastclf.rows.labelled import Dataset, as_batch


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def as_dataset(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    expected: Columns | None = None,
    n_jobs: int | None = None,
    model: str = "the model",
) -> Dataset:
    """A `Dataset` brings its own labels and weights."""
    if isinstance(X, Dataset):
        return X
    if is_dask(X):
        from fastclf.rows.dask import DaskDataset

        return DaskDataset(X, y, sample_weight, expected, model)
    if is_dask(y) or is_dask(sample_weight):
        from fastclf.rows.dask import computed_beside

        y, sample_weight = computed_beside(X, y, sample_weight)
    return as_batch(X, y, sample_weight, expected, n_jobs, model)
