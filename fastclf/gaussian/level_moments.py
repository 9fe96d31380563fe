"""The moments of rows with categorical columns, from those of their numbers and from counts of the codes."""

import numpy as np

from fastclf.arrays import Array
from fastclf.gaussian.accumulating import Totals
from fastclf.gaussian.scatter import Covariance
from fastclf.kernels.level_products import LevelAreas, LevelProducts, add_level_products
from fastclf.linalg import diagonal_of
from fastclf.machinery import target
from fastclf.machinery.records import scratch
from fastclf.machinery.threads import CALL_WORK
from fastclf.rows.labelled import Batch
from fastclf.rows.segments import Use
from fastclf.schema import Places


def with_levels(
    batch: Batch, places: Places, of_numbers: Totals, covariance: Covariance, n_jobs: int | None
) -> Totals:
    counts, numbers = of_numbers.counts, places.numbers
    means = np.zeros((len(counts), places.n_features))
    by_column = batch.rows.level_weights(batch.weights, batch.codes, len(counts), n_jobs)
    tallies = np.zeros(means.shape)
    for span, weights in zip(places.spans(), by_column, strict=True):
        # Dividing by the column's own total gives exactly 1 to a level that a whole class has.
        totals = weights.sum(axis=0)
        tallies[:, span], means[:, span] = weights[:-1].T, (weights[:-1] / np.where(totals, totals, 1)).T
    observed, squares = None, tallies * (1 - means)
    if covariance == "diagonal":
        scatter = squares
        scatter[:, numbers] = of_numbers.scatter
    else:
        scatter = _level_scatter(batch, of_numbers.means, tallies, means, covariance, n_jobs)
        diagonal_of(scatter)[...] = squares if covariance == "full" else squares.sum(axis=0)
        scatter[:, numbers[:, None], numbers] = of_numbers.scatter
    if of_numbers.observed is not None:
        observed = np.repeat(counts[:, None], places.n_features, axis=1)
        observed[:, numbers] = of_numbers.observed
    means[:, numbers] = of_numbers.means
    return Totals(counts, means, scatter[0] if covariance == "pooled" else scatter, observed)


def _level_scatter(
    batch: Batch,
    number_means: Array,
    tallies: Array,
    shares: Array,
    covariance: Covariance,
    n_jobs: int | None,
) -> Array:
    """(K or 1, d, d), right where a level meets another feature. Numbers have 0 for tallies and shares."""
    segment, (n_classes, d) = batch.rows.segment, shares.shape
    n_numbers, n_tasks = segment.tile_columns, len(segment.level_spans)
    matrices, drift = np.zeros((n_classes if covariance == "full" else 1, d, d)), np.zeros(number_means.shape)
    tile_rows, row_work = (
        target.tile_rows(n_numbers + n_tasks, 8),
        max(1, n_tasks) * segment.gradient_work(1, 8),
    )
    areas = LevelAreas(
        staging=(tile_rows, n_numbers), columns=(n_numbers, tile_rows), slots=(n_tasks, tile_rows)
    )
    for start, stop, source, _ in batch.rows.blocks_as(
        segment, Use.PRODUCT, np.float64, CALL_WORK // row_work + 1
    ):
        given = LevelProducts(
            source=source,
            labels=batch.codes[start:stop],
            weights=batch.weights[start:stop],
            means=np.ascontiguousarray(number_means),
            zeros=np.zeros(target.padded(n_numbers, 8)),
            matrices=matrices,
            drift=drift,
        )
        add_level_products.run(
            scratch(np.float64, areas), given, n_tasks=n_tasks, work=(stop - start) * row_work, n_jobs=n_jobs
        )
    # Half of each product of two levels' sums goes on either side of the diagonal.
    sums = tallies / 2
    sums[:, segment.number_places] = drift
    for number, matrix in enumerate(matrices):
        own = slice(number, number + 1) if covariance == "full" else slice(None)
        matrix -= shares[own].T @ sums[own]
        matrix += matrix.T.copy()
    # A level that is constant in its class has no covariance, but for the rounding of those differences.
    varies = (shares > 0) & (shares < 1)
    varies[:, segment.number_places] = True
    varies = varies if covariance == "full" else np.asarray(varies.any(axis=0, keepdims=True))
    matrices *= varies[:, :, None]
    matrices *= varies[:, None, :]
    return matrices
