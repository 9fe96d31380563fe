"""Launching the logistic kernels on one batch."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels import gradients, logistic, residuals
from fastclf.kernels.folding import Folding, fold_products
from fastclf.kernels.logistic import Collection, HessianSample, LogisticPass, PassAreas, PassSums
from fastclf.kernels.residuals import Labels
from fastclf.kernels.segment import GradientAreas
from fastclf.machinery import target
from fastclf.machinery.parts import part_count, zeroed_parts
from fastclf.machinery.records import NO_SCRATCH, Scratch, scratch
from fastclf.machinery.threads import CALL_WORK, CELL_WORK
from fastclf.rows.base import Block
from fastclf.rows.labelled import Batch
from fastclf.rows.segments import Segment, Use
from fastclf.scorers import logit_count

# The rows that are gathered for each product of a Hessian.
_PICKED_ROWS = 128


class _Launch(NamedTuple):
    n_parts: int
    areas: Scratch[PassAreas]
    use: Use
    only_block: Block | None


class Curvature(NamedTuple):
    """A request for the matrices of `fastclf.kernels.logistic`.

    It is expected to take this `share` of the rows.
    """

    kind: int = logistic.NO_HESSIAN
    threshold: float = 0.0
    share: float = 0.0
    gains: Array = np.empty(0)


@dataclass(frozen=True)
class Sums:
    """What a pass adds up. The gradient is (logits, 1 + d), on centred rows, and has no penalty in it."""

    totals: Array
    gradient: Array
    matrices: Array

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.totals + other.totals, self.gradient + other.gradient, self.matrices + other.matrices
        )


@dataclass(frozen=True, eq=False)
class Layout:
    """How the kernels see a problem. `factors` multiply the weights of each of the `classes`."""

    classes: Array
    factors: Array
    centre: Array
    real: Real
    segment: Segment
    n_jobs: int | None

    @cached_property
    def n_logits(self) -> int:
        return logit_count(len(self.classes))

    @cached_property
    def itemsize(self) -> int:
        return 4 if self.real is np.float32 else 8

    @cached_property
    def padded_centre(self) -> Array:
        padded = np.zeros(target.padded(len(self.centre), self.itemsize), self.real)
        padded[: len(self.centre)] = self.centre
        return padded

    def classes_of(self, batch: Batch) -> tuple[Array, Array]:
        """For each of the batch's codes, its class and factor. A class that is not fitted has no weight."""
        positions = self.classes.searchsorted(batch.classes).clip(max=len(self.classes) - 1)
        return positions, self.factors[positions] * (self.classes[positions] == batch.classes)

    def lookup(self, batch: Batch) -> Array:
        """The same, as the kernels take it."""
        if batch.classes is self.classes or np.array_equal(batch.classes, self.classes):
            return self._own_lookup
        return np.pad(np.array(self.classes_of(batch)), [(0, 0), (0, 1)])

    @cached_property
    def _own_lookup(self) -> Array:
        count = 1 if (self.factors == self.factors[0]).all() else len(self.classes)
        return np.array([np.arange(count), self.factors[:count]])

    def weights(self, theta: Array) -> Array:
        return self.segment.weights(theta, self.centre, self.real)

    def gradient_shape(self) -> tuple[int, int]:
        return self.segment.gradient_shape(self.n_logits, self.itemsize)

    @cached_property
    def row_work(self) -> int:
        """The flops of one row's loss and gradient."""
        finishing = 400 + 32 * self.itemsize * len(self.classes)
        return self.segment.gradient_work(self.n_logits, self.itemsize) + finishing

    def areas(self, needs_dense_row: bool = False) -> GradientAreas:
        n_columns, tile_columns = self.segment.n_columns, self.segment.tile_columns
        return gradients.gradient_areas(
            n_columns, tile_columns, len(self.classes), self.itemsize, needs_dense_row
        )

    def matrix_shape(self, kind: int) -> tuple[int, int]:
        """How many matrices a kind of curvature has, and their size."""
        size = 1 + len(self.centre)
        return {
            logistic.NO_HESSIAN: (0, 1),
            logistic.POOLED: (1, size),
            logistic.PER_CLASS: (self.n_logits, size),
            logistic.CROSSED: (1, self.n_logits * size),
        }[kind]


class BatchPass:
    """Gives a batch's `Sums`. It keeps what stays the same from one pass to the next."""

    def __init__(self, layout: Layout, batch: Batch) -> None:
        self._layout, self._batch, self._lookup = layout, batch, layout.lookup(batch)
        self._kernel = logistic.logistic_kernel(layout.segment.kernels)
        self._collector = logistic.collecting_kernel(layout.segment.kernels)
        self._launches: dict[tuple[int, int], _Launch] = {}

    def _blocks(self, use: Use, row_work: int) -> Iterator[Block]:
        return self._batch.rows.blocks_as(
            self._layout.segment, use, self._layout.real, CALL_WORK // row_work + 1
        )

    def _launch_for(self, kind: int, row_work: int) -> _Launch:
        layout, rows = self._layout, self._batch.rows
        (n_matrices, size), work = layout.matrix_shape(kind), rows.n_rows * row_work
        n_parts = part_count(
            work, 8 * (layout.n_logits * (1 + rows.n_columns) + n_matrices * size * size), work // 8
        )
        depth = min(_PICKED_ROWS, rows.n_rows // n_parts + 1)
        tile_rows = gradients.tile_rows(layout.segment.tile_columns, len(layout.classes), layout.itemsize)
        areas = logistic.pass_areas(
            layout.areas(n_matrices > 0), tile_rows, n_matrices, size, depth, layout.itemsize
        )
        block = next(self._blocks(use := Use.GRAM if n_matrices else Use.GRADIENT, row_work))
        launch = _Launch(
            n_parts, scratch(layout.real, areas), use, block if block.stop == rows.n_rows else None
        )
        return self._launches.setdefault((kind, row_work), launch)

    def __call__(self, theta: Array, curvature: Curvature) -> Sums:
        layout, batch, (kind, threshold, share, gains) = self._layout, self._batch, curvature
        n_matrices, size = layout.matrix_shape(kind)
        row_work = layout.row_work + int(share * n_matrices * size * size * layout.itemsize / 4)
        n_parts, areas, use, only_block = self._launches.get((kind, row_work)) or self._launch_for(
            kind, row_work
        )

        matrices = zeroed_parts(n_parts, n_matrices * size, target.padded(size, layout.itemsize))
        parts = PassSums(
            n_parts=n_parts,
            totals=zeroed_parts(n_parts, len(theta), residuals.N_TOTALS),
            gradients=zeroed_parts(n_parts, *layout.gradient_shape()),
            matrices=matrices,
        )
        centre, weights = layout.padded_centre, layout.weights(theta)
        sample = HessianSample(
            kind=kind, threshold=threshold, gains=gains.astype(layout.real, copy=False), size=size
        )
        for start, stop, source, _ in [only_block] if only_block else self._blocks(use, row_work):
            labels = Labels(
                codes=batch.codes[start:stop], weights=batch.weights[start:stop], lookup=self._lookup
            )
            given = LogisticPass(
                source=source, centre=centre, labels=labels, weights=weights, sample=sample, sums=parts
            )
            self._kernel.run(
                areas, given, n_tasks=n_parts, work=(stop - start) * row_work, n_jobs=layout.n_jobs
            )

        sums = Sums(
            np.zeros((len(theta), residuals.N_TOTALS)),
            np.zeros(theta.shape),
            np.empty((n_matrices, size, size)),
        )
        self._collector.run(
            NO_SCRATCH, Collection(sums=parts, centre=centre, totals=sums.totals, slopes=sums.gradient)
        )
        if n_matrices:
            no_drift = np.zeros((n_matrices, size))
            folding = Folding(parts=matrices, n_parts=n_parts, drift=no_drift, scale=1.0, out=sums.matrices)
            fold_products.run(
                NO_SCRATCH,
                folding,
                n_tasks=n_matrices,
                work=4 * CELL_WORK * matrices.size,
                n_jobs=layout.n_jobs,
            )
        return sums
