"""What the searches make of their parameter `cv`."""

import numbers
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from fastclf.estimators.sklearn_private import HasMethods, Interval
from fastclf.folds import Split
from fastclf.rows.labelled import Batch, Dataset

if TYPE_CHECKING:
    from sklearn.model_selection import BaseCrossValidator

Cv: TypeAlias = "int | BaseCrossValidator | Iterable[Split]"
CV = [Interval(numbers.Integral, 2, None, closed="left"), HasMethods(["split"]), Iterable]


def splits_of(cv: Cv, data: Dataset, X: object, groups: object) -> int | list[Split]:
    """A number of stratified folds, or else the splits of a batch, as positions from 0."""
    is_splitter = hasattr(cv, "split") and not isinstance(cv, str | bytes)
    if isinstance(cv, numbers.Integral):
        if groups is not None:
            raise ValueError(f"cv={cv} would ignore groups; pass a splitter such as GroupKFold as cv")
        return int(cv)
    if not isinstance(data, Batch):
        raise ValueError(
            "a splitter needs all rows in memory; for files, Dask or a lazy frame, pass a number as cv"
        )
    if is_splitter:
        cv = list(cast("BaseCrossValidator", cv).split(X, data.classes[data.codes], groups))
    every_row = np.arange(data.rows.n_rows)
    try:
        splits = [(every_row[train], every_row[test]) for train, test in cast(Iterable[Split], cv)]
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"cv does not hold pairs of training and test indexes ({error}); "
            "pass those, a splitter or a number"
        ) from error
    if not splits:
        raise ValueError("cv gave no splits; pass a splitter or a list, since a generator is used up")
    return splits
