"""One pass of the scoring kernel: a scorer laid out for it, in one dtype, and the launch."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclf.kernels import marginals, outputs, scores
from fastclf.kernels.reading import BY_COLUMNS
from fastclf.kernels.scoring import from_dense, from_incomplete, from_linear, from_sparse, scoring_kernel
from fastclf.kernels.single_row import DIAGONAL, LINEAR, QUADRATIC, SHARED
from fastclf.kernels.sparse import sparse_product
from fastclf.machinery import target
from fastclf.machinery.launch import Scratch, scratch
from fastclf.machinery.threads import CALL_WORK, CELL_WORK, THREAD_WORK
from fastclf.rows.base import Array, Block, Real, Rows
from fastclf.rows.sparse import SparseRows, by_columns
from fastclf.scorers import Scorer

_SCORES = {
    LINEAR: scores.linear_scores,
    DIAGONAL: scores.diagonal_scores,
    QUADRATIC: scores.quadratic_scores,
    SHARED: scores.shared_scores,
}
# The flops that finishing one score costs.
_OUTPUT_WORK = 64
_NO_ROWS = np.empty(0, np.intp)


class Results(NamedTuple):
    """What to write, and where: arrays with a line for each row, of which either may have no columns."""

    output: int
    values: Array
    labels: Array
    # Added to scores and densities.
    level: float = 0.0

    def blank(self, n_rows: int) -> "Results":
        values = np.empty((n_rows, self.values.shape[1]), self.values.dtype)
        labels = np.empty((n_rows, self.labels.shape[1]), self.labels.dtype)
        return self._replace(values=values, labels=labels)


class ScoringPass:
    """Scores dense rows in `real`. With `terms`, NaN is a hole to integrate over."""

    def __init__(self, scorer: Scorer, real: Real, terms: Array | None = None) -> None:
        self.real, self.n_columns, self.n_classes = real, len(scorer.centre), len(scorer.offsets)
        self.itemsize = np.dtype(real).itemsize
        highest = scorer.offsets.max()
        self.offsets = (scorer.offsets - highest).astype(real)
        self.level = float(highest) - (0 if scorer.kind == LINEAR else self.n_columns / 2)
        self.terms = np.empty((0, 0)) if terms is None else terms
        self.row_work = scorer.weights.size * (1 if scorer.kind >= QUADRATIC else 2) * self.itemsize // 4
        self.row_work += CELL_WORK * self.n_columns + _OUTPUT_WORK * self.n_classes
        self.tile_rows = target.tile_rows(max(self.n_columns, self.n_classes), self.itemsize)
        # Where arithmetic is the limit, long tiles would only push the weights out of the cache.
        is_light = self.row_work < 8 * CELL_WORK * self.n_columns
        self.long_tile_rows = (
            target.long_tile_rows(self.n_columns, self.itemsize) if is_light else self.tile_rows
        )
        self._scratches: dict[tuple[int, int, int], Scratch] = {}
        self._lay_out(scorer)

    def _lay_out(self, scorer: Scorer) -> None:
        d = self.n_columns
        stage = from_linear if scorer.kind == LINEAR else from_dense(_SCORES[scorer.kind])
        if self.terms.size:
            marginalise = (
                marginals.marginalise_diagonal if scorer.kind == DIAGONAL else marginals.marginalise_full
            )
            stage = from_incomplete(_SCORES[scorer.kind], marginalise)
            self.row_work *= 4
        self.kernel = scoring_kernel(stage)
        self.has_work_area = bool(self.terms.size) and scorer.kind != DIAGONAL
        self.centring = np.zeros((2, target.padded(d, self.itemsize)), self.real)
        self.weights, self.limit = scorer.weights, math.inf
        if self.real is np.float64:
            self.centring[0, :d] = scorer.centre
            return
        with np.errstate(all="ignore"):
            self.centring[:, :d] = scorer.centre, _gains(scorer)
            self.weights = _recentred(scorer, self.centring[0, :d] - scorer.centre)
        # A score is a sum of d terms, each rounded by 6e-8 of the running total. This holds the error
        # in a probability to 1e-4 at about five standard deviations.
        self.limit = 900 / (1 + 0.3 * math.sqrt(d))

    def _scratch(self, n_values: int, n_labels: int, rows: int) -> Scratch:
        columns = 1 + target.padded(self.n_columns, self.itemsize)
        # Transposing reads and writes whole slabs. Reads run on into the next area, and do no harm.
        spare = target.VECTOR_BYTES // self.itemsize
        areas = self._scratches[n_values, n_labels, rows] = scratch(
            self.real,
            (columns, rows),
            (columns, rows),
            (self.n_classes, rows),
            (outputs.N_NOTES, rows),
            (2 * n_labels, rows),
            (max(n_values, n_labels) + spare, rows),
            marginals.work_shape(self.n_columns if self.has_work_area else 0),
        )
        return areas

    def run(self, rows: Rows, results: Results, n_jobs: int | None) -> Array:
        """Fill `results`, and return the indexes of the rows whose results cannot be trusted."""
        output, values, labels, level = results
        blocks, row_work = self._blocks(rows)
        doubted = _NO_ROWS
        for start, stop, source, _ in blocks:
            tile_rows = self.long_tile_rows if source[0, BY_COLUMNS] else self.tile_rows
            shape = values.shape[1], labels.shape[1], tile_rows
            areas = self._scratches.get(shape) or self._scratch(*shape)
            work = (stop - start) * row_work
            task_rows = target.round_up(
                max(THREAD_WORK // (2 * row_work), (stop - start) // 128, 1), tile_rows
            )
            doubts = np.zeros(stop - start + 1, np.uint8)
            model = self.centring, self.weights, self.terms, self.offsets
            request = output, self.level + level, self.limit
            written = values[start:stop], labels[start:stop], doubts
            n_tasks = -((start - stop) // task_rows)
            self.kernel.run(n_tasks, work, n_jobs, areas, source, task_rows, *model, *request, *written)
            if doubts[-1]:
                doubted = np.concatenate([doubted, start + np.flatnonzero(doubts[:-1])])
        return doubted

    def _blocks(self, rows: Rows) -> tuple[Iterator[Block], int]:
        most_rows = target.round_up(CALL_WORK // self.row_work + 1, 2 * self.tile_rows)
        return rows.blocks(self.real, most_rows), self.row_work


class SparseScoringPass(ScoringPass):
    """Linear scores of sparse rows, in time that follows their entries."""

    def _lay_out(self, scorer: Scorer) -> None:
        self.kernel, self.limit, self.has_work_area = scoring_kernel(from_sparse), math.inf, False
        self.centring, self.weights = np.empty((0, 0)), by_columns(scorer.weights, scorer.centre)
        # No tile of columns is ever made.
        self.n_columns, self.tile_rows = 0, target.tile_rows(self.n_classes, self.itemsize)

    def _blocks(self, rows: Rows) -> tuple[Iterator[Block], int]:
        assert isinstance(rows, SparseRows)
        row_work = rows.row_work(self.weights.shape[1]) + _OUTPUT_WORK * self.n_classes
        return rows.blocks_through(sparse_product, CALL_WORK // row_work + 1), row_work


def _gains(scorer: Scorer) -> Array:
    """For each column, the largest squared factor by which it enters any class's score."""
    d, slopes = len(scorer.centre), scorer.weights[:, 1:]
    n_triangular = {QUADRATIC: len(slopes), SHARED: d}.get(scorer.kind, 0)
    blocks = slopes[:n_triangular].reshape(-1, d, d)
    lines = slopes[::2] if scorer.kind == DIAGONAL else slopes[n_triangular:]
    return np.asarray(np.vstack([np.einsum("kij,kij->kj", blocks, blocks), lines**2]).max(axis=0))


def _recentred(scorer: Scorer, moved: Array) -> Array:
    """The weights in float32, for a centre that rounding has moved."""
    weights = scorer.weights.astype(np.float32)
    if scorer.kind == DIAGONAL:
        weights[1::2, 1:] = scorer.weights[1::2, 1:] + scorer.weights[::2, 1:] * moved
    else:
        weights[:, 0] = scorer.weights[:, 0] + np.einsum("ij,j->i", scorer.weights[:, 1:], moved)
    return weights
