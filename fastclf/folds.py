"""Dividing rows into folds."""

from collections.abc import Sequence

import numpy as np

from fastclf.arrays import Array
from fastclf.rows.labelled import Batch

# The indexes of the training rows and of the held-out rows.
Split = tuple[Array, Array]
NO_FOLD = -1


def stratified_folds(batch: Batch, n_folds: int) -> Array:
    """Each row's fold, as scikit-learn's `StratifiedKFold` gives it once rows of no weight are removed.

    The classes, in order of appearance, are dealt round the folds. That sets how many rows of a class
    each fold gets, and the class's rows then fill the folds in order.
    """
    kept = np.flatnonzero(batch.weights) if len(batch.weights) else slice(None)
    codes = batch.codes[kept]
    # NumPy sorts 16 bits in linear time.
    by_class = codes.astype(np.uint16).argsort(kind="stable")
    sizes = np.bincount(codes)
    sizes = sizes[sizes > 0]
    appearance = by_class[sizes.cumsum() - sizes].argsort()
    ends = sizes[appearance].cumsum()[appearance.argsort()]
    places = np.arange(n_folds, dtype=np.int32)
    dealt = (places - (ends - sizes)[:, None]) // n_folds - (places - ends[:, None]) // n_folds
    chosen, folds = np.empty(len(codes), np.int32), np.full(len(batch.codes), NO_FOLD, np.int32)
    chosen[by_class] = np.tile(places, len(sizes)).repeat(dealt.ravel())
    folds[kept] = chosen
    return folds


def folds_of(splits: Sequence[Split], n_rows: int) -> Array | None:
    """Each row's fold, if every row is held out once and each training set is all the other folds."""
    folds = np.full(n_rows, NO_FOLD, np.int32)
    for fold, (train, test) in enumerate(splits):
        is_whole = (np.bincount(np.concatenate([train, test]), minlength=n_rows) == 1).all()
        if not is_whole or (folds[test] != NO_FOLD).any():
            return None
        folds[test] = fold
    return None if (folds == NO_FOLD).any() else folds
