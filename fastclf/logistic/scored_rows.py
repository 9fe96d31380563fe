"""A batch's rows with their probabilities, a block at a time, for the sums that no kernel takes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array
from fastclf.logistic.passes import Layout
from fastclf.rows.labelled import Batch

# A block's gradients should stay in cache, but a product needs some depth.
_BLOCK_CELLS, _LEAST_ROWS = 2**16, 1024


class ScoredRows(NamedTuple):
    """Rows that have weight. `design` is (1, x - centre), and `probabilities` is (rows, classes)."""

    indexes: Array
    design: Array
    labels: Array
    probabilities: Array
    # A row's weight, in the data's unit, is the product of these.
    class_factors: Array
    sample_weights: Array


def scored_rows(
    layout: Layout, theta: Array, batch: Batch, order: Array | None = None
) -> Iterator[ScoredRows]:
    """All rows that have weight, in their own order or the given one."""
    from scipy.special import softmax

    labels, factors = layout.classes_of(batch)
    n_rows, step = batch.rows.n_rows, max(_BLOCK_CELLS // theta.size, _LEAST_ROWS)
    for start in range(0, n_rows, step):
        indexes = (
            np.arange(start, min(start + step, n_rows)) if order is None else order[start : start + step]
        )
        weights = batch.weights[indexes] if len(batch.weights) else np.ones(len(indexes))
        has_weight = (weights > 0) & (factors[batch.codes[indexes]] > 0)
        if not has_weight.any():
            continue
        indexes = indexes[has_weight]
        design, codes = np.ones((len(indexes), theta.shape[1])), batch.codes[indexes]
        np.subtract(batch.rows.take(indexes).dense(), layout.centre, out=design[:, 1:])
        probabilities = softmax(class_scores(theta, design), axis=0).T
        yield ScoredRows(indexes, design, labels[codes], probabilities, factors[codes], weights[has_weight])


def class_scores(theta: Array, design: Array) -> Array:
    """(classes, rows). The first of two classes has no logit, and scores 0."""
    scores = theta @ design.T
    return np.vstack([np.zeros_like(scores), scores]) if len(theta) == 1 else np.asarray(scores)
