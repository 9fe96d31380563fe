"""One pass of the scoring kernel: a scorer laid out for it, in one dtype, and the launch."""

import math
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels import marginals, scores
from fastclf.kernels.codes import slot_width
from fastclf.kernels.reading import BY_COLUMNS
from fastclf.kernels.scoring import (
    Model,
    Scoring,
    ScoringAreas,
    from_dense,
    from_incomplete,
    scoring_areas,
    scoring_kernel,
    task_rows,
    with_levels,
)
from fastclf.machinery import target
from fastclf.machinery.records import Scratch, scratch
from fastclf.machinery.threads import CALL_WORK, CELL_WORK
from fastclf.rows.base import Rows
from fastclf.rows.segments import Dense, Segment, Use
from fastclf.scorers import (
    CountedScorer,
    Density,
    DiagonalScorer,
    LinearScorer,
    PooledScorer,
    QuadraticScorer,
    Scorer,
)
from fastclf.scoring.holes import marginal_terms

_TILE_SCORERS = {
    LinearScorer: scores.linear_scores,
    DiagonalScorer: scores.diagonal_scores,
    CountedScorer: scores.diagonal_scores,
    QuadraticScorer: scores.quadratic_scores,
    PooledScorer: scores.pooled_scores,
}
# The flops that finishing one score costs.
_OUTPUT_WORK = 64
# Integrating out a row's holes costs about this many scorings.
_HOLE_WORK = 4
_NO_ROWS = np.empty(0, np.intp)


class Results(NamedTuple):
    """What to write, and where: arrays with a row for each of X's, of which either may have no columns."""

    output: int
    values: Array
    labels: Array
    # Added to scores and densities.
    level: float = 0.0

    def blank(self, n_rows: int) -> "Results":
        values = np.empty((n_rows, self.values.shape[1]), self.values.dtype)
        labels = np.empty((n_rows, self.labels.shape[1]), self.labels.dtype)
        return self._replace(values=values, labels=labels)


def _by_slot(terms: Array) -> Array:
    """The last slot is that of an unseen level, which adds nothing."""
    n_scores, n_features = terms.shape
    by_slot = np.zeros((n_features + 1, slot_width(n_scores)))
    by_slot[:-1, :n_scores] = terms.T
    return by_slot


class ScoringPass:
    """Scores rows in `real`. With `holes`, the model's density, NaN is a hole to integrate over.

    Every cell is read, unless the pass is made for one kind of `segment`, which must suit the scorer.
    """

    def __init__(
        self, scorer: Scorer, real: Real, holes: Density | None = None, segment: Segment | None = None
    ) -> None:
        spans = segment.level_spans if segment else []
        self._dense, self._n_categorical = None if segment else Dense(len(scorer.centre)), len(spans)
        by_level = scorer.level_terms(spans) if spans else np.empty((0, 0))
        if segment and spans:
            # From here on the numbers are scored as if they were all the columns.
            numbers, segment = segment.number_places, None
            scorer, holes = scorer.of_features(numbers), holes and holes.of_features(numbers)
        terms = None if holes is None else marginal_terms(holes)
        d, self._n_classes = len(scorer.centre), len(scorer.offsets)
        self.real, self._itemsize = real, np.dtype(real).itemsize
        segment = segment or Dense(d)
        is_linear, is_diagonal = isinstance(scorer, LinearScorer), isinstance(scorer, DiagonalScorer)
        score_tile = _TILE_SCORERS[type(scorer)]
        stage = segment.linear_stage if is_linear else from_dense(score_tile)
        if terms is not None:
            marginalise = marginals.marginalise_diagonal if is_diagonal else marginals.marginalise_full
            stage = from_incomplete(score_tile, marginalise)
        self._kernel = scoring_kernel(with_levels(stage) if spans else stage)
        self._tile_columns = segment.tile_columns
        self._solves_holes, self._n_products = terms is not None and not is_diagonal, scorer.n_products
        self._work_factor = 1 if terms is None else _HOLE_WORK

        self._tile_rows = self._long_tile_rows = target.tile_rows(
            max(self._tile_columns, self._n_classes), self._itemsize
        )
        # Where arithmetic is the limit, long tiles would only push the weights out of the cache.
        if self._row_work(segment) < 8 * CELL_WORK * self._tile_columns * self._work_factor:
            self._long_tile_rows = target.long_tile_rows(d, self._itemsize)
        self._scratches: dict[tuple[int, int, int], Scratch[ScoringAreas]] = {}

        # The kernel keeps scores near zero, as `fastclf.kernels.scores` says. The level restores them.
        highest = scorer.offsets.max()
        self._level = float(highest) - (0 if is_linear else d / 2)
        centre, gains = np.zeros((2, target.padded(self._tile_columns, self._itemsize)), real)
        weights, self._limit = scorer.weights, math.inf
        with np.errstate(all="ignore"):
            centre[: self._tile_columns] = scorer.centre[: self._tile_columns]
            if real is np.float32:
                gains[:d], weights = scorer.gains(), scorer.float32_weights(centre[:d] - scorer.centre)
                # A score is a sum of d terms, each rounded by 6e-8 of the running total. This holds the error
                # in a probability to 1e-4 at about five standard deviations.
                self._limit = 900 / (1 + 0.3 * math.sqrt(d))
        self._model = Model(
            centre=centre,
            gains=gains,
            weights=segment.weights(weights, segment.kernel_centre(scorer.centre, real), real),
            offsets=(scorer.offsets - highest).astype(real),
            marginal_terms=np.empty((0, 0)) if terms is None else terms,
            level_terms=_by_slot(by_level),
            n_level_scores=len(by_level),
        )

    def _row_work(self, segment: Segment) -> int:
        return self._work_factor * (
            segment.product_work(self._n_products, self._itemsize) + _OUTPUT_WORK * self._n_classes
        )

    def _scratch(self, n_values: int, n_labels: int, tile_rows: int) -> Scratch[ScoringAreas]:
        areas = scoring_areas(
            tile_rows,
            self._tile_columns,
            self._n_categorical,
            self._n_classes,
            n_values,
            n_labels,
            self._solves_holes,
            self._itemsize,
        )
        return self._scratches.setdefault((n_values, n_labels, tile_rows), scratch(self.real, areas))

    def run(self, rows: Rows, results: Results, n_jobs: int | None) -> Array:
        """Fill `results`, and return the indexes of the rows whose results cannot be trusted."""
        output, values, labels, level = results
        segment, failed = self._dense or rows.segment, _NO_ROWS
        row_work = self._row_work(segment)
        most_rows = target.round_up(CALL_WORK // row_work + 1, 2 * self._tile_rows)
        for start, stop, source, _ in rows.blocks_as(segment, Use.PRODUCT, self.real, most_rows):
            n_rows, tile_rows = (
                stop - start,
                self._long_tile_rows if source[0, BY_COLUMNS] else self._tile_rows,
            )
            step = task_rows(n_rows, row_work, tile_rows)
            unreliable, shape = np.zeros(n_rows + 1, np.uint8), (values.shape[1], labels.shape[1], tile_rows)
            given = Scoring(
                source=source,
                task_rows=step,
                model=self._model,
                output=output,
                level=self._level + level,
                limit=self._limit,
                values=values[start:stop],
                labels=labels[start:stop],
                unreliable=unreliable,
            )
            areas = self._scratches.get(shape) or self._scratch(*shape)
            self._kernel.run(areas, given, n_tasks=-(-n_rows // step), work=n_rows * row_work, n_jobs=n_jobs)
            if unreliable[-1]:
                failed = np.concatenate([failed, start + np.flatnonzero(unreliable[:-1])])
        return failed
