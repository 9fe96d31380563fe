"""The middle of a sandwich covariance: the sum of the squared gradients of rows, or of groups of rows.

A row's gradient is g = weight (p - y) (1, x - centre), over the fitted entries of theta. Weights are in the
data's unit.
"""

from functools import partial

import numpy as np

from fastclf.arrays import Array
from fastclf.blas import serial_blas
from fastclf.logistic.limit import Separation
from fastclf.logistic.passes import Layout
from fastclf.logistic.prepared import Prepared
from fastclf.logistic.scored_rows import ScoredRows, scored_rows
from fastclf.rows.labelled import Batch, Dataset


def has_whole_weights(data: Dataset) -> bool:
    return not data.total(_has_fractions)


def _has_fractions(batch: Batch) -> bool:
    return bool((batch.weights % 1).any())


def gradient_scatter(data: Prepared, theta: Array, is_fitted: Array, weights_are_counts: bool) -> Array:
    """The sum of g g'. A sample weight that is a count stands for that many rows, and is not squared."""
    return data.rows.total(partial(_batch_scatter, data.layout, theta, is_fitted, weights_are_counts))


def _batch_scatter(
    layout: Layout, theta: Array, is_fitted: Array, weights_are_counts: bool, batch: Batch
) -> Array:
    total = np.zeros((np.count_nonzero(is_fitted),) * 2)
    with serial_blas:
        for rows in scored_rows(layout, theta, batch):
            weights = np.sqrt(rows.sample_weights) if weights_are_counts else rows.sample_weights
            gradients = _gradients(rows, weights, is_fitted)
            total += gradients.T @ gradients
    return total


def clustered_scatter(
    data: Prepared, theta: Array, is_fitted: Array, groups: Array, separation: Separation | None
) -> tuple[Array, int]:
    """G / (G - 1) times the sum of s s', where s is a group's sum of g; and G. The data are one batch.

    Only groups that bear on the estimates count in G: those with a row that has weight and is not separated.
    """
    measure = partial(_group_scatter, data.layout, theta, is_fitted, groups, separation)
    ((scatter, n_groups),) = data.rows.total(measure)
    if n_groups < 2:
        counted = "have weight and are not separated" if separation else "have weight"
        raise ValueError(
            f"groups has only one group among the rows that {counted}, "
            "and clustered errors need at least two; pass finer groups, or none"
        )
    return scatter * (n_groups / (n_groups - 1)), n_groups


def _group_scatter(
    layout: Layout, theta: Array, is_fitted: Array, groups: Array, separation: Separation | None, batch: Batch
) -> list[tuple[Array, int]]:
    """Rows are read group by group, so only the sum of the last, which may go on, outlives a block."""
    size, is_counted = np.count_nonzero(is_fitted), np.zeros(groups.max() + 1, bool)
    total, last_sum, last_group = np.zeros((size, size)), np.zeros(size), -1
    for rows in scored_rows(layout, theta, batch, groups.argsort(kind="stable")):
        codes = groups[rows.indexes]
        is_counted[codes[~separation.is_certain(rows)] if separation else codes] = True
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        sums = np.add.reduceat(_gradients(rows, rows.sample_weights, is_fitted), starts)
        if codes[0] == last_group:
            sums[0] += last_sum
        else:
            sums = np.vstack([last_sum, sums])
        total += sums[:-1].T @ sums[:-1]
        last_sum, last_group = sums[-1], codes[-1]
    return [(total + np.outer(last_sum, last_sum), int(np.count_nonzero(is_counted)))]


def _gradients(rows: ScoredRows, weights: Array, is_fitted: Array) -> Array:
    residuals = rows.probabilities.copy(order="K")
    residuals[np.arange(len(residuals)), rows.labels] -= 1
    residuals = residuals[:, -len(is_fitted) :] * (rows.class_factors * weights)[:, None]
    gradients = residuals[:, :, None] * rows.design[:, None]
    return np.asarray(gradients.reshape(len(gradients), -1).compress(is_fitted.ravel(), axis=1))
