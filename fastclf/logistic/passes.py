"""Launching the logistic kernels on one batch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels import logistic, residuals, target
from fastclf.kernels.launch import NO_SCRATCH, scratch
from fastclf.kernels.moments import fold_products
from fastclf.kernels.sparse import by_column_width, sparse_product, sparse_sums
from fastclf.kernels.threads import CALL_WORK, CELL_WORK, part_count
from fastclf.rows.base import Array, Real
from fastclf.rows.labelled import Batch
from fastclf.rows.sparse import SparseRows, by_columns


class Curvature(NamedTuple):
    """A request for the matrices of `fastclf.kernels.logistic`. It is expected to take this `share` of the rows."""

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
    is_sparse: bool
    n_jobs: int | None

    @property
    def n_lines(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def itemsize(self) -> int:
        return 4 if self.real is np.float32 else 8

    @cached_property
    def padded_centre(self) -> Array:
        padded = np.zeros(target.padded(len(self.centre), self.itemsize), self.real)
        padded[: len(self.centre)] = self.centre
        return padded

    def lookup(self, batch: Batch) -> Array:
        """For each of the batch's codes, its class and factor. A class that is not fitted has no weight."""
        if batch.classes is self.classes or np.array_equal(batch.classes, self.classes):
            return self._own_lookup
        positions = self.classes.searchsorted(batch.classes).clip(max=len(self.classes) - 1)
        lookup = np.array([positions, self.factors[positions] * (self.classes[positions] == batch.classes)])
        return np.pad(lookup, [(0, 0), (0, 1)])

    @cached_property
    def _own_lookup(self) -> Array:
        count = 1 if (self.factors == self.factors[0]).all() else len(self.classes)
        return np.array([np.arange(count), self.factors[:count]])

    def functions(self, batch: Batch, with_leverage: bool = False) -> Array:
        if not (self.is_sparse and isinstance(rows := batch.rows, SparseRows)):
            return np.empty(0, np.int64)
        squared = sparse_product(rows.types, squared=True) if with_leverage else 0
        return np.array([sparse_product(rows.types), sparse_sums(rows.types), squared], np.int64)

    def weights(self, theta: Array) -> Array:
        return by_columns(theta, self.centre) if self.is_sparse else np.ascontiguousarray(theta, self.real)

    def gradient_shape(self) -> tuple[int, int]:
        d = len(self.centre)
        return (
            (d, by_column_width(self.n_lines))
            if self.is_sparse
            else (self.n_lines, target.padded(d, self.itemsize))
        )

    def row_work(self, rows: Any) -> int:
        """The flops of one row's loss and gradient. Only sparse rows need be given."""
        finishing = 400 + 32 * self.itemsize * len(self.classes)
        if self.is_sparse:
            return int(2 * rows.row_work(self.n_lines) + finishing)
        return len(self.centre) * self.itemsize * (CELL_WORK // 2 + self.n_lines) + finishing

    def areas(self, densifies: bool = False) -> tuple[tuple[int, int], ...]:
        """The shapes of the areas that `fastclf.kernels.gradients` names."""
        d, n_classes = len(self.centre), len(self.classes)
        n_columns = 0 if self.is_sparse else d
        rows, width = (
            target.tile_rows(max(n_columns, n_classes), self.itemsize),
            target.staggered(d, self.itemsize),
        )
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
        d, n_lines, n_rows = len(self.centre), self.n_lines, batch.rows.n_rows
        n_matrices, size = self.matrix_shape(curvature.kind)
        row_work = self.row_work(batch.rows) + int(
            curvature.share * n_matrices * size * size * self.itemsize / 4
        )
        width = target.padded(size, self.itemsize)
        n_parts = part_count(
            n_rows * row_work, 8 * (theta.size + n_matrices * size * width), n_rows * row_work // 8
        )
        picked = n_matrices * 128, target.staggered(size + target.padded(1, self.itemsize), self.itemsize)
        areas = scratch(
            self.real, *self.areas(n_matrices > 0), picked, (2, target.padded(n_matrices, self.itemsize))
        )

        tallies, gradients = (
            np.zeros((n_parts, n_lines, residuals.N_TALLIES)),
            np.zeros((n_parts, *self.gradient_shape())),
        )
        parts = np.zeros((n_parts, n_matrices, size, width))
        kernel, functions = (
            logistic.logistic_kernel(self.is_sparse),
            self.functions(batch, curvature.threshold > 0),
        )
        model = self.lookup(batch), self.padded_centre, self.weights(theta), n_parts
        request = curvature.kind, curvature.threshold, size, curvature.gains.astype(self.real)
        for start, stop, source, _ in batch.rows.blocks(self.real, CALL_WORK // row_work + 1):
            rows = source, functions, batch.codes[start:stop], batch.weights[start:stop]
            kernel.run(
                n_parts,
                (stop - start) * row_work,
                self.n_jobs,
                areas,
                *rows,
                *model,
                *request,
                tallies,
                gradients,
                parts,
            )

        tallies, summed, gradient = tallies.sum(axis=0), gradients.sum(axis=0), np.empty_like(theta)
        gradient[:, 0] = tallies[:, residuals.INTERCEPT_GRADIENT]
        gradient[:, 1:] = (
            summed.T[:n_lines] - gradient[:, :1] * self.centre if self.is_sparse else summed[:, :d]
        )
        matrices = np.empty((n_matrices, size, size))
        if n_matrices:
            fold_products.run(
                n_matrices,
                4 * CELL_WORK * parts.size,
                self.n_jobs,
                NO_SCRATCH,
                parts,
                np.zeros((n_matrices, size)),
                1.0,
                matrices,
            )
        return Sums(tallies, gradient, matrices)
