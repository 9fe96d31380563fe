"""Launching the logistic kernels on one batch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels import gradients, logistic, residuals
from fastclf.kernels.folding import folded
from fastclf.kernels.logistic import Collection, HessianSample, LogisticPass, PassAreas, PassSums
from fastclf.kernels.residuals import Labels
from fastclf.kernels.segment import GradientAreas
from fastclf.machinery import target
from fastclf.machinery.parts import part_count, total_of, zeroed_parts
from fastclf.machinery.records import NO_SCRATCH, Scratch, scratch
from fastclf.machinery.threads import CALL_WORK
from fastclf.rows.base import Block
from fastclf.rows.labelled import Batch
from fastclf.rows.segments import Segment, Use
from fastclf.scorers import logit_count

# The rows that are gathered for each product of a Hessian.
_WAITING_ROWS = 128
_ALL_COLUMNS, _NO_CURVATURES = np.empty(0, np.int64), np.empty((0, 0, 0))
_NO_CENSUS = PassSums(n_parts=0, totals=_NO_CURVATURES, gradients=_NO_CURVATURES, curvatures=_NO_CURVATURES)


class _Launch(NamedTuple):
    n_parts: int
    curvature_shape: tuple[int, int]
    areas: Scratch[PassAreas]
    use: Use
    # Empty if there are several, since those may be copies.
    only_block: list[tuple[Block, Labels]]


class Request(NamedTuple):
    """What a pass is to measure beside the gradient, in the terms of `fastclf.kernels.logistic`."""

    kind: int = logistic.NO_HESSIAN
    rates: Array = np.empty(0)
    # Of the rows that the matrices are expected to take.
    share: float = 1.0
    gains: Array = np.empty(0)
    # The matrices are of these, in order, or else of all.
    columns: Array | None = None
    keeps_probabilities: bool = False
    takes_census: bool = False


class Kept(NamedTuple):
    """The probabilities of each block, where blocks were cut for rows of this much work."""

    row_work: int
    blocks: list[Array]


@dataclass(frozen=True)
class Sums:
    """What a pass adds up. The gradient is (logits, 1 + d), on centred rows, and has no penalty in it."""

    totals: Array
    gradient: Array
    curvature: Array
    # If it was asked for: each class's weight, and then the weighted sum of each centred column.
    census: Array
    kept: Kept | None = None

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.totals + other.totals,
            self.gradient + other.gradient,
            self.curvature + other.curvature,
            self.census + other.census,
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
    def kernel_centre(self) -> Array:
        return self.segment.kernel_centre(self.centre, self.real)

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
        return self.segment.weights(theta, self.kernel_centre, self.real)

    def gradient_shape(self) -> tuple[int, int]:
        return self.segment.gradient_shape(self.n_logits, self.itemsize)

    @cached_property
    def row_work(self) -> int:
        """The flops of one row's loss and gradient."""
        finishing = 400 + 32 * self.itemsize * len(self.classes)
        return self.segment.gradient_work(self.n_logits, self.itemsize) + finishing

    @cached_property
    def tile_rows(self) -> int:
        return gradients.tile_rows(self.segment.tile_columns, len(self.classes), self.itemsize)

    def areas(self) -> GradientAreas:
        return gradients.gradient_areas(
            self.segment.tile_columns, len(self.segment.level_spans), len(self.classes), self.itemsize
        )

    @cached_property
    def whole_kind(self) -> int:
        """The kind of curvature that is the Hessian itself."""
        return logistic.POOLED if self.n_logits == 1 else logistic.CROSSED

    def matrix_shape(self, kind: int, size: int) -> tuple[int, int]:
        """How many matrices a kind of curvature has, and their width, if each logit has `size` parameters."""
        count = 0 if kind < logistic.POOLED else self.n_logits if kind == logistic.PER_CLASS else 1
        return count, size * (self.n_logits if kind == logistic.CROSSED else 1)

    def matrix_work(self, kind: int, size: int) -> float:
        """The flops that each row adds, if it is taken."""
        count, width = self.matrix_shape(kind, size)
        return count * self.segment.outer_work(size, width // size, self.itemsize)

    def zeroed_sums(self, n_parts: int, curvatures: Array = _NO_CURVATURES) -> PassSums:
        return PassSums(
            n_parts=n_parts,
            totals=zeroed_parts(n_parts, self.n_logits, residuals.N_TOTALS),
            gradients=zeroed_parts(n_parts, *self.gradient_shape()),
            curvatures=curvatures,
        )

    def collected(self, parts: PassSums) -> tuple[Array, Array]:
        """The totals and the gradient."""
        totals, slopes = (
            np.zeros((self.n_logits, residuals.N_TOTALS)),
            np.zeros((self.n_logits, 1 + len(self.centre))),
        )
        given = Collection(
            sums=parts,
            centre=self.kernel_centre,
            places=self.segment.number_places,
            totals=totals,
            slopes=slopes,
        )
        logistic.collecting_kernel(self.segment.kernels).run(NO_SCRATCH, given)
        return totals, slopes

    def blocks(self, batch: Batch, use: Use, row_work: int) -> Iterator[tuple[Block, Labels]]:
        lookup = self.lookup(batch)
        for block in batch.rows.blocks_as(self.segment, use, self.real, CALL_WORK // row_work + 1):
            rows = slice(block.start, block.stop)
            yield block, Labels(codes=batch.codes[rows], weights=batch.weights[rows], lookup=lookup)


class BatchPass:
    """Gives a batch's `Sums`. It keeps what stays the same from one pass to the next."""

    def __init__(self, layout: Layout, batch: Batch) -> None:
        self._layout, self._batch = layout, batch
        self._kernel = logistic.logistic_kernel(layout.segment.kernels)
        self._launches: dict[tuple[int, int, int], _Launch] = {}

    def _launch_for(self, kind: int, size: int, row_work: int) -> _Launch:
        layout, n_rows = self._layout, self._batch.rows.n_rows
        (count, width), work = layout.matrix_shape(kind, size), n_rows * row_work
        shape = count * width, target.padded(width, layout.itemsize)
        if kind == logistic.DIAGONAL:
            shape = layout.segment.powers_shape(layout.n_logits, layout.itemsize)
        n_parts = part_count(work, 8 * (math.prod(layout.gradient_shape()) + math.prod(shape)), work // 8)
        depth = min(_WAITING_ROWS, n_rows // n_parts + 2)
        areas = logistic.pass_areas(layout.areas(), layout.tile_rows, count, width, depth, layout.itemsize)
        use = Use.GRADIENT if kind == logistic.NO_HESSIAN else Use.CURVATURE
        first = next(layout.blocks(self._batch, use, row_work))
        launch = _Launch(
            n_parts, shape, scratch(layout.real, areas), use, [first] * (first[0].stop == n_rows)
        )
        return self._launches.setdefault((kind, size, row_work), launch)

    def __call__(self, theta: Array, request: Request) -> Sums:
        layout, kind, size, places = self._layout, request.kind, theta.shape[1], _ALL_COLUMNS
        if request.columns is not None:
            size, places = 1 + len(request.columns), np.zeros(size - 1, np.int64)
            places[request.columns] = range(1, size)
        row_work = layout.row_work + int(request.share * layout.matrix_work(kind, size))
        launch = self._launches.get((kind, size, row_work)) or self._launch_for(kind, size, row_work)

        curvatures = zeroed_parts(launch.n_parts, *launch.curvature_shape)
        parts, weights, kept = layout.zeroed_sums(launch.n_parts, curvatures), layout.weights(theta), []
        gains = request.gains.astype(layout.real, copy=False)
        sample = HessianSample(kind=kind, rates=request.rates, gains=gains, places=places, size=size)
        census, counts, counted = _NO_CENSUS, _NO_CURVATURES, np.empty(0)
        if request.takes_census:
            census = layout.zeroed_sums(launch.n_parts)
            counts = zeroed_parts(launch.n_parts, 1, len(layout.classes))
        for block, labels in launch.only_block or layout.blocks(self._batch, launch.use, row_work):
            n_rows = block.stop - block.start
            n_tiles = -(-n_rows // layout.tile_rows) * request.keeps_probabilities
            kept.append(np.empty((n_tiles, len(layout.classes), layout.tile_rows), layout.real))
            given = LogisticPass(
                source=block.source,
                centre=layout.kernel_centre,
                labels=labels,
                weights=weights,
                sample=sample,
                sums=parts,
                census=census,
                class_counts=counts,
                kept=kept[-1],
            )
            self._kernel.run(
                launch.areas, given, n_tasks=launch.n_parts, work=n_rows * row_work, n_jobs=layout.n_jobs
            )

        if request.takes_census:
            counted = np.append(total_of(counts, 1), layout.collected(census)[1][:, 1:].sum(axis=0))
        count, width = layout.matrix_shape(kind, size)
        if count:
            curvature = folded(curvatures, np.zeros((count, width)), 1.0, layout.n_jobs)
        else:
            curvature = total_of(curvatures, launch.curvature_shape[0])
        return Sums(
            *layout.collected(parts),
            curvature,
            counted,
            Kept(row_work, kept) if request.keeps_probabilities else None,
        )
