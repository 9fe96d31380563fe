"""The kinds of segment: the ways in which linear models multiply a block's columns.

A kind supplies its kernels, the layouts that those want, and what they cost. Code above never asks which
kind it has.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels import csr_segment, dense_segment
from fastclf.kernels.csr import by_column_width
from fastclf.kernels.csr_curvature import N_POWERS
from fastclf.kernels.scoring import Stage, from_csr, from_linear
from fastclf.kernels.segment import LayingOut, SegmentKernels, laying_kernel
from fastclf.machinery import target
from fastclf.machinery.parts import aligned_zeros
from fastclf.machinery.records import NO_SCRATCH
from fastclf.machinery.threads import CELL_WORK

# An entry costs about as much as this many dense cells, for its index and its scattered weights.
_ENTRY_CELLS = 4
_NO_PLACES = np.empty(0, np.int64)


class Use(Enum):
    """What blocks are wanted for. Each use needs the operations of those before it; no others compile."""

    PRODUCT = 1
    GRADIENT = 2
    CURVATURE = 3


@dataclass(slots=True)
class Segment(ABC):
    n_columns: int

    @property
    @abstractmethod
    def kernels(self) -> SegmentKernels: ...

    @property
    def linear_stage(self) -> Stage:
        """For `fastclf.kernels.scoring`. Any levels are added after it."""
        return from_linear

    @property
    @abstractmethod
    def tile_columns(self) -> int:
        """The columns that its kernels copy into tiles."""

    @property
    def reads_every_cell(self) -> bool:
        return self.tile_columns == self.n_columns

    @property
    def number_places(self) -> Array:
        """Where the tiles' columns lie among all, if they are only some of them."""
        return _NO_PLACES

    @property
    def level_spans(self) -> list[slice]:
        """The columns that stand for the levels of each categorical one. A row has a 1 in at most one."""
        return []

    @property
    @abstractmethod
    def cells_per_row(self) -> int:
        """How many an average row has to be read."""

    @abstractmethod
    def arithmetic_for(self, real: Real) -> Real:
        """The dtype that its kernels compute in, if `real` would be exact enough."""

    def kernel_centre(self, centre: Array, real: Real) -> Array:
        """The centre, as its kernels take it."""
        padded = np.zeros(target.padded(len(centre), np.dtype(real).itemsize), real)
        padded[: len(centre)] = centre
        return padded

    @abstractmethod
    def weights(self, theta: Array, centre: Array, real: Real) -> Array:
        """theta (logits, 1 + d), which is for rows less that `kernel_centre`, as its kernels take it."""

    def _laid_out(self, theta: Array, centre: Array, shape: tuple[int, int]) -> Array:
        weights = aligned_zeros(*shape)
        given = LayingOut(
            theta=np.ascontiguousarray(theta), centre=centre, places=self.number_places, weights=weights
        )
        laying_kernel(self.kernels).run(NO_SCRATCH, given)
        return weights

    @abstractmethod
    def gradient_shape(self, n_logits: int, itemsize: int) -> tuple[int, int]: ...

    @abstractmethod
    def powers_shape(self, n_logits: int, itemsize: int) -> tuple[int, int]:
        """Of the sums that its kernels' `add_powers` makes."""

    @abstractmethod
    def powers(self, sums: Array, curvatures: Array, centre: Array) -> Array:
        """Those sums as (3, logits, d). `curvatures` are the same sums of 1, for each logit."""

    @abstractmethod
    def late_centre(self, centre: Array) -> Array:
        """The part of the centre that is not taken off the rows, but off their sums."""

    @abstractmethod
    def outer_work(self, size: int, n_factors: int, itemsize: int) -> float:
        """The flops of `add_outer`, for one row."""

    @abstractmethod
    def product_work(self, n_logits: int, itemsize: int) -> int:
        """The flops of one row's scores."""

    @abstractmethod
    def gradient_work(self, n_logits: int, itemsize: int) -> int:
        """The flops of one row's scores, and of its transposed product."""

    @abstractmethod
    def steepness(self, n_rows: int, step_rows: int) -> float:
        """A mini-batch's Hessian is about this many times that of all rows, in its steepest direction."""

    def of_columns(self, columns: Array, rows: "Segment") -> "Segment":
        """The segment for some of the columns, given what their `rows` know of themselves."""
        return rows.cheapest() if type(rows) is type(self) else replace(self, n_columns=len(columns))

    def cheapest(self) -> "Segment":
        """This, or a dense segment if that would pass over the same rows for less."""
        return self

    def __add__(self, other: "Segment") -> "Segment":
        """One that serves the rows of both. Any rows can be read as dense ones."""
        return Dense(self.n_columns)


@dataclass(slots=True)
class Dense(Segment):
    @property
    def kernels(self) -> SegmentKernels:
        return dense_segment.KERNELS

    @property
    def tile_columns(self) -> int:
        return self.n_columns

    @property
    def cells_per_row(self) -> int:
        return self.n_columns

    def arithmetic_for(self, real: Real) -> Real:
        return real

    def weights(self, theta: Array, centre: Array, real: Real) -> Array:
        return np.ascontiguousarray(theta, real)

    def gradient_shape(self, n_logits: int, itemsize: int) -> tuple[int, int]:
        return n_logits, target.padded(self.n_columns, itemsize)

    def powers_shape(self, n_logits: int, itemsize: int) -> tuple[int, int]:
        return self.gradient_shape(3 * n_logits, itemsize)

    def powers(self, sums: Array, curvatures: Array, centre: Array) -> Array:
        return sums.reshape(3, len(curvatures), -1)[:, :, : self.n_columns]

    def late_centre(self, centre: Array) -> Array:
        return np.zeros(len(centre))

    def outer_work(self, size: int, n_factors: int, itemsize: int) -> float:
        # Tiles on the diagonal are computed whole, and gathering the rows takes a third of the time.
        return 1.5 * n_factors * size * (n_factors * size + 64) * itemsize / 4

    def product_work(self, n_logits: int, itemsize: int) -> int:
        return n_logits * (1 + self.n_columns) * itemsize // 2 + CELL_WORK * self.n_columns

    def gradient_work(self, n_logits: int, itemsize: int) -> int:
        return self.n_columns * itemsize * (CELL_WORK // 2 + n_logits)

    def steepness(self, n_rows: int, step_rows: int) -> float:
        """The top of a sample covariance's spectrum is about 1 + 2 d / n, where n is several times d."""
        return 1 + 2 * min(1 + self.n_columns, n_rows) / step_rows


@dataclass(slots=True)
class Csr(Segment):
    n_rows: int
    n_entries: int

    @property
    def kernels(self) -> SegmentKernels:
        return csr_segment.KERNELS

    @property
    def linear_stage(self) -> Stage:
        return from_csr

    @property
    def tile_columns(self) -> int:
        return 0

    @property
    def cells_per_row(self) -> int:
        return self.n_entries // max(1, self.n_rows)

    def arithmetic_for(self, real: Real) -> Real:
        """Rows that are not centred need the digits of float64, and the gathers cost the same."""
        return np.float64

    def weights(self, theta: Array, centre: Array, real: Real) -> Array:
        return self._laid_out(theta, centre, (theta.shape[1], by_column_width(len(theta))))

    def gradient_shape(self, n_logits: int, itemsize: int) -> tuple[int, int]:
        return self.n_columns, by_column_width(n_logits)

    def powers_shape(self, n_logits: int, itemsize: int) -> tuple[int, int]:
        return self.n_columns, N_POWERS * n_logits

    def powers(self, sums: Array, curvatures: Array, centre: Array) -> Array:
        of_entries, *powers = sums.T.reshape(N_POWERS, len(curvatures), -1)
        of_zeros = curvatures[:, None] - of_entries
        # In a column with no zeros only rounding is left, which a large centre would magnify.
        of_zeros *= of_zeros > 1e-12 * of_entries
        at_zero = -centre, centre**2, np.abs(centre) * centre**2
        return np.array([total + of_zeros * zero for total, zero in zip(powers, at_zero, strict=True)])

    def late_centre(self, centre: Array) -> Array:
        return centre

    def outer_work(self, size: int, n_factors: int, itemsize: int) -> float:
        n_entries = 2 + self.n_entries / self.n_rows * size / (1 + self.n_columns)
        return (n_factors * n_entries) ** 2 / 2 * _ENTRY_CELLS * CELL_WORK

    def product_work(self, n_logits: int, itemsize: int) -> int:
        # Starting a row costs about as much as four entries.
        return (self.cells_per_row + 4) * (_ENTRY_CELLS * CELL_WORK + itemsize * n_logits)

    def gradient_work(self, n_logits: int, itemsize: int) -> int:
        return 2 * self.product_work(n_logits, itemsize)

    def steepness(self, n_rows: int, step_rows: int) -> float:
        """A mini-batch touches few of the columns, however many there are."""
        return 2.0

    def cheapest(self) -> Segment:
        is_cheaper = _ENTRY_CELLS * self.n_entries < self.n_rows * self.n_columns
        return self if is_cheaper else Dense(self.n_columns)

    def __add__(self, other: Segment) -> Segment:
        if not isinstance(other, Csr):
            return Dense(self.n_columns)
        return Csr(self.n_columns, self.n_rows + other.n_rows, self.n_entries + other.n_entries)
