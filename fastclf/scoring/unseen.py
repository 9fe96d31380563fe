"""Under a full covariance, a categorical column whose level is unseen is a hole, and is integrated out."""

from functools import lru_cache, partial

import numpy as np

from fastclf.arrays import Array
from fastclf.rows.arrays import ArrayRows
from fastclf.rows.base import Rows
from fastclf.schema import Places
from fastclf.scorers import QuadraticScorer
from fastclf.scoring.engine import Engine, on_copies
from fastclf.scoring.marginal_density import without_columns
from fastclf.scoring.passes import Results

# Each is as large as the model, and takes a factorisation to make.
_KEPT_MARGINALS = 4


class Marginals:
    """Rows with the same unseen columns share a model of the others, since those may have many levels."""

    def __init__(self, density: QuadraticScorer, places: Places) -> None:
        self._places = places
        self._engine_without = lru_cache(_KEPT_MARGINALS)(partial(_engine_without, density, places))

    def rescore(self, engine: Engine, rows: Rows, results: Results, n_jobs: int | None) -> None:
        """After `engine` has scored all the rows, with 0 for the levels of such a column."""
        is_unseen = np.column_stack([levels < 0 for levels in rows.levels()])
        indexes = np.flatnonzero(is_unseen.any(axis=1))
        patterns, which = np.unique(is_unseen[indexes], axis=0, return_inverse=True)
        for number, pattern in enumerate(map(tuple, patterns)):
            run = partial(self._run, engine, pattern, n_jobs)
            on_copies(run, rows, indexes[which.ravel() == number], results, rows.n_columns)

    def _run(
        self, engine: Engine, pattern: tuple[bool, ...], n_jobs: int | None, rows: Rows, results: Results
    ) -> Array:
        cells = rows.dense()
        is_hole = np.isnan(cells)
        self._engine_without(pattern).run(ArrayRows(np.where(is_hole, 0, cells)), results, n_jobs)
        if len(incomplete := np.flatnonzero(is_hole.any(axis=1))):
            cells[:, _features_of(self._places, pattern)] = np.nan
            again = results.blank(len(incomplete))
            engine.run(ArrayRows(cells[incomplete]), again, n_jobs)
            results.values[incomplete], results.labels[incomplete] = again.values, again.labels
        return np.empty(0, np.intp)


def _features_of(places: Places, pattern: tuple[bool, ...]) -> Array:
    is_hole = np.zeros(places.n_features, bool)
    for span, is_unseen in zip(places.spans(), pattern, strict=True):
        is_hole[span] = is_unseen
    return is_hole


def _engine_without(density: QuadraticScorer, places: Places, pattern: tuple[bool, ...]) -> Engine:
    return Engine(without_columns(density, _features_of(places, pattern)))
