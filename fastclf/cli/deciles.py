"""Rows ranked by predicted probability, and cut into tenths."""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array


class Decile(NamedTuple):
    """Decile 1 has the highest probabilities. With no positives at all, the last three figures are NaN."""

    decile: int
    rows: int
    mean_probability: float
    observed_rate: float
    # The share of all positives that are in this decile, and in this or an earlier one.
    captured: float
    cumulative_captured: float
    # The observed rate over that of all rows.
    lift: float


def deciles_of(rows: Array, positives: Array, probabilities: Array) -> list[Decile]:
    """From the sums over each set of tied rows, in ascending order of probability.

    The row of rank r among n, from 0 at the top, is in decile 1 + 10 r // n, so fewer than ten rows leave
    some deciles out. A set that lies across a boundary is shared in proportion. That is the mean over every
    way to break its tie, so the order of the rows does not matter.
    """
    n_rows, n_positives = int(rows.sum()), int(positives.sum())
    rows_below = n_rows + n_rows * np.arange(11) // -10
    (filled,) = np.nonzero(rows)

    def by_decile(sums: Array) -> Array:
        # Summing from the bottom keeps the digits of small probabilities.
        running_rows, running = (np.append(0, each[filled].cumsum()) for each in (rows, sums))
        below = np.interp(rows_below, running_rows, running)
        return np.asarray(below[:-1] - below[1:])

    sizes, hits = -np.diff(rows_below), by_decile(positives)
    with np.errstate(invalid="ignore"):
        captured = hits / n_positives
        figures = np.column_stack(
            [
                by_decile(probabilities) / sizes,
                hits / sizes,
                captured,
                hits.cumsum() / n_positives,
                captured * n_rows / sizes,
            ]
        )
    return [Decile(at + 1, size, *figures[at].tolist()) for at, size in enumerate(sizes.tolist()) if size]
