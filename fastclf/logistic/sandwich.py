"""The middle of a sandwich covariance: the sum of the rows' squared gradients."""

from functools import partial

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.logistic.passes import Layout
from fastclf.logistic.prepared import Prepared
from fastclf.rows.labelled import Batch, Dataset

# A block's gradients should stay in cache, but a product needs some depth.
_BLOCK_CELLS, _LEAST_ROWS = 2**16, 256


def has_whole_weights(data: Dataset) -> bool:
    return not data.total(_has_fractions)


def _has_fractions(batch: Batch) -> bool:
    return bool((batch.weights % 1).any())


def gradient_scatter(data: Prepared, theta: Array, is_fitted: Array, weights_are_counts: bool) -> Array:
    """The sum of g g' over the fitted entries of theta, with g = weight (y - p) (1, x - centre).

    Weights are in the data's unit. One that is a count stands for that many rows, and is not squared.
    """
    measure = partial(_batch_scatter, data.layout, theta, is_fitted, weights_are_counts)
    return data.rows.total(measure)


def _batch_scatter(
    layout: Layout, theta: Array, is_fitted: Array, weights_are_counts: bool, batch: Batch
) -> Array:
    from scipy.special import softmax

    labels, factors = layout.classes_of(batch)
    size, n_rows = np.count_nonzero(is_fitted), batch.rows.n_rows
    total, step = np.zeros((size, size)), max(_BLOCK_CELLS // theta.size, _LEAST_ROWS)
    for start in range(0, n_rows, step):
        part = batch.take(np.arange(start, min(start + step, n_rows)))
        design = np.ones((len(part.codes), theta.shape[1]))
        np.subtract(part.rows.dense(), layout.centre, out=design[:, 1:])
        weights = factors[part.codes]
        if len(part.weights):
            weights *= np.sqrt(part.weights) if weights_are_counts else part.weights
        with serial_blas:
            scores = np.zeros((len(layout.classes), len(design)))
            scores[-len(theta) :] = theta @ design.T
            residuals = softmax(scores, axis=0)
            residuals[labels[part.codes], np.arange(len(design))] -= 1
            gradients = (residuals[-len(theta) :] * weights).T[:, :, None] * design[:, None]
            gradients = gradients.reshape(len(design), -1).compress(is_fitted.ravel(), axis=1)
            total += gradients.T @ gradients
    return total
