"""Launching the logistic kernels on one batch."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastclf.kernels import gradients, logistic, residuals
from fastclf.kernels.sparse import by_column_width, sparse_product, sparse_sums
from fastclf.machinery import target
from fastclf.machinery.launch import NO_SCRATCH, Scratch, scratch
from fastclf.machinery.parts import fold_products, part_count, zeroed_parts
from fastclf.machinery.threads import CALL_WORK, CELL_WORK
from fastclf.rows.base import Array, Block, Real
from fastclf.rows.labelled import Batch
from fastclf.rows.sparse import SparseRows, by_columns, sparse_row_work

# The rows that are gathered for each product of a Hessian, and the size of a tile.
_PICKED_ROWS = 128
_TILE_CELLS = 4096


class _Launch(NamedTuple):
    n_parts: int
    areas: Scratch
    sparse_functions: Array
    only_block: Block | None


class Curvature(NamedTuple):
    """A request for the matrices of `fastclf.kernels.logistic`.

    It is expected to take this `share` of the rows.
    """

    kind: int = logistic.NONE
    threshold: float = 0.0
    share: float = 0.0
    gains: Array = np.empty(0)


@dataclass(frozen=True)
class Sums:
    """What a pass adds up. The gradient is (lines, 1 + d), on centred rows, and has no penalty in it."""

    tallies: Array
    gradient: Array
    matrices: Array

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.tallies + other.tallies, self.gradient + other.gradient, self.matrices + other.matrices
        )


@dataclass(frozen=True, eq=False)
class Layout:
    """How the kernels see a problem. `factors` multiply the weights of each of the `classes`."""

    classes: Array
    factors: Array
    centre: Array
    real: Real
    # The entries of an average row, if the kernels are to read only those.
    row_entries: int | None
    n_jobs: int | None

    @cached_property
    def is_sparse(self) -> bool:
        return self.row_entries is not None

    @cached_property
    def n_lines(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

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

    def functions(self, batch: Batch, with_leverage: bool = False) -> Array:
        if not self.is_sparse:
            return np.empty(0, np.int64)
        if not isinstance(rows := batch.rows, SparseRows):
            raise ValueError("X had sparse rows in one pass and dense ones in another; give it one form")
        squared = sparse_product(rows.types, squared=True) if with_leverage else 0
        return np.array([sparse_product(rows.types), sparse_sums(rows.types), squared], np.int64)

    def weights(self, theta: Array) -> Array:
        return by_columns(theta, self.centre) if self.is_sparse else np.ascontiguousarray(theta, self.real)

    def gradient_shape(self) -> tuple[int, int]:
        d = len(self.centre)
        if self.is_sparse:
            return d, by_column_width(self.n_lines)
        return self.n_lines, target.padded(d, self.itemsize)

    @cached_property
    def row_work(self) -> int:
        """The flops of one row's loss and gradient."""
        finishing = 400 + 32 * self.itemsize * len(self.classes)
        if self.row_entries is not None:
            return 2 * sparse_row_work(self.row_entries, self.n_lines) + finishing
        return len(self.centre) * self.itemsize * (CELL_WORK // 2 + self.n_lines) + finishing

    def areas(self, densifies: bool = False) -> tuple[tuple[int, int], ...]:
        """The shapes of the areas that `fastclf.kernels.gradients` names."""
        d, n_classes = len(self.centre), len(self.classes)
        n_columns = 0 if self.is_sparse else d
        rows = target.tile_rows(max(n_columns, n_classes), self.itemsize, _TILE_CELLS * self.itemsize)
        width = target.staggered(d, self.itemsize)
        n_dense = int(densifies) if self.is_sparse else rows
        columns = (1 + target.padded(n_columns, self.itemsize), rows)
        lines = (
            (n_classes, rows),
            (self.n_lines, rows),
            (residuals.N_FACTS, rows),
            (1, by_column_width(n_classes)),
        )
        return (n_dense, d), columns, (n_dense, width), *lines

    def matrix_shape(self, kind: int) -> tuple[int, int]:
        """How many matrices a kind of curvature has, and their size."""
        size = 1 + len(self.centre)
        return {
            logistic.NONE: (0, 1),
            logistic.SHARED: (1, size),
            logistic.BLOCKS: (self.n_lines, size),
            logistic.PAIRS: (1, self.n_lines * size),
        }[kind]

    def sums(self, theta: Array, curvature: Curvature, batch: Batch) -> Sums:
        return BatchPass(self, batch).sums(theta, curvature)


class BatchPass:
    """What stays the same from one pass over a batch to the next."""

    def __init__(self, layout: Layout, batch: Batch) -> None:
        self._layout, self._batch = layout, batch
        self._kernel, self._lookup = logistic.logistic_kernel(layout.is_sparse), layout.lookup(batch)
        self._launches: dict[tuple[int, int], _Launch] = {}

    def _launch_for(self, kind: int, row_work: int) -> _Launch:
        layout, rows, itemsize = self._layout, self._batch.rows, self._layout.itemsize
        (n_matrices, size), work = layout.matrix_shape(kind), rows.n_rows * row_work
        n_parts = part_count(
            work, 8 * (layout.n_lines * (1 + rows.n_columns) + n_matrices * size * size), work // 8
        )
        depth = min(_PICKED_ROWS, rows.n_rows // n_parts + 1)
        picked = n_matrices * depth, target.staggered(size + target.padded(1, itemsize), itemsize)
        tiles, chances = layout.areas(n_matrices > 0), (2, target.padded(n_matrices, itemsize))
        areas = scratch(layout.real, *tiles, picked, (1, tiles[gradients.FACTS][1]), chances)
        block = next(rows.blocks(layout.real, CALL_WORK // row_work + 1))
        only = block if block.stop == rows.n_rows else None
        launch = _Launch(n_parts, areas, layout.functions(self._batch, n_matrices > 0), only)
        return self._launches.setdefault((kind, row_work), launch)

    def sums(self, theta: Array, curvature: Curvature) -> Sums:
        layout, batch, (kind, threshold, share, gains) = self._layout, self._batch, curvature
        n_matrices, size = layout.matrix_shape(kind)
        row_work = layout.row_work + int(share * n_matrices * size * size * layout.itemsize / 4)
        launch = self._launches.get((kind, row_work)) or self._launch_for(kind, row_work)
        n_parts, areas, functions, only = launch

        tallies = zeroed_parts(n_parts, len(theta), residuals.N_TALLIES)
        slopes = zeroed_parts(n_parts, *layout.gradient_shape())
        parts = zeroed_parts(n_parts, n_matrices * size, target.padded(size, layout.itemsize))
        model = self._lookup, layout.padded_centre, layout.weights(theta), n_parts
        request = kind, threshold, size, gains.astype(layout.real, copy=False)
        blocks = [only] if only else batch.rows.blocks(layout.real, CALL_WORK // row_work + 1)
        for start, stop, source, _ in blocks:
            rows = source, functions, batch.codes[start:stop], batch.weights[start:stop]
            written = tallies, slopes, parts
            self._kernel.run(
                n_parts, (stop - start) * row_work, layout.n_jobs, areas, *rows, *model, *request, *written
            )

        sums = Sums(
            np.zeros((len(theta), residuals.N_TALLIES)),
            np.zeros(theta.shape),
            np.empty((n_matrices, size, size)),
        )
        summed = tallies, slopes, n_parts, layout.padded_centre, layout.is_sparse
        logistic.collect_parts.run(1, 0, 1, NO_SCRATCH, *summed, sums.tallies, sums.gradient)
        if n_matrices:
            folded, work = (parts, n_parts, np.zeros((n_matrices, size)), 1.0), 4 * CELL_WORK * parts.size
            fold_products.run(n_matrices, work, layout.n_jobs, NO_SCRATCH, *folded, sums.matrices)
        return sums
