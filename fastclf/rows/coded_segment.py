"""`Coded`: the segment of rows with categorical columns. `fastclf.kernels.coded_segment` has its layouts."""

from dataclasses import dataclass

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels import coded_segment
from fastclf.kernels.codes import slot_width
from fastclf.kernels.segment import SegmentKernels
from fastclf.machinery import target
from fastclf.machinery.threads import CELL_WORK
from fastclf.rows.segments import Dense, Segment
from fastclf.schema import Columns, Places

# Looking a code up costs about as much as reading this many dense cells, and adding to a matrix as many.
_CODE_CELLS = 2
# Flat arrays are cut into rows of this length, so that a gap between two parts is not another whole one.
_FLAT_WIDTH = 64


@dataclass(slots=True, eq=False)
class Coded(Segment):
    places: Places

    @property
    def kernels(self) -> SegmentKernels:
        return coded_segment.KERNELS

    @property
    def tile_columns(self) -> int:
        return len(self.places.numbers)

    @property
    def reads_every_cell(self) -> bool:
        return False

    @property
    def number_places(self) -> Array:
        return self.places.numbers

    @property
    def level_spans(self) -> list[slice]:
        return [span for span in self.places.spans() if span.stop > span.start]

    @property
    def cells_per_row(self) -> int:
        return self.tile_columns + len(self.places.sizes)

    def arithmetic_for(self, real: Real) -> Real:
        """The lookups cost the same in float64, and a rare level's sums need its digits."""
        return np.float64

    def late_centre(self, centre: Array) -> Array:
        centre = centre.copy()
        centre[self.places.numbers] = 0
        return centre

    def kernel_centre(self, centre: Array, real: Real) -> Array:
        of_numbers = Dense(self.tile_columns).kernel_centre(centre[self.places.numbers], real)
        return np.concatenate([of_numbers, self.late_centre(centre)])

    def _flat_shape(self, height: int, width: int, n_logits: int) -> tuple[int, int]:
        size = coded_segment.slots_start(height, width) + (self.n_columns + 1) * slot_width(n_logits)
        return -(-size // _FLAT_WIDTH), _FLAT_WIDTH

    def weights(self, theta: Array, centre: Array, real: Real) -> Array:
        return self._laid_out(theta, centre, self._flat_shape(len(theta), 1 + self.tile_columns, len(theta)))

    def gradient_shape(self, n_logits: int, itemsize: int) -> tuple[int, int]:
        return self._flat_shape(n_logits, target.padded(self.tile_columns, 8), n_logits)

    def powers_shape(self, n_logits: int, itemsize: int) -> tuple[int, int]:
        return self._flat_shape(3 * n_logits, target.padded(self.tile_columns, 8), n_logits)

    def powers(self, sums: Array, curvatures: Array, centre: Array) -> Array:
        n_logits, width, flat = len(curvatures), target.padded(self.tile_columns, 8), sums.ravel()
        start, stride = coded_segment.slots_start(3 * n_logits, width), slot_width(n_logits)
        of_ones = flat[start : start + self.n_columns * stride].reshape(-1, stride)[:, :n_logits].T
        powers, at_one = np.empty((3, *of_ones.shape)), 1 - centre
        of_ones, of_zeros = of_ones * at_one, (curvatures[:, None] - of_ones).clip(min=0) * centre
        np.subtract(of_ones, of_zeros, out=powers[0])
        of_ones, of_zeros = of_ones * at_one, of_zeros * centre
        np.add(of_ones, of_zeros, out=powers[1])
        np.add(of_ones * np.abs(at_one), of_zeros * np.abs(centre), out=powers[2])
        of_numbers = flat[: 3 * n_logits * width].reshape(3, n_logits, width)
        powers[:, :, self.places.numbers] = of_numbers[:, :, : self.tile_columns]
        return powers

    def outer_work(self, size: int, n_factors: int, itemsize: int) -> float:
        if size <= coded_segment.DENSE_OUTER * self.cells_per_row:
            return Dense(self.n_columns).outer_work(size, n_factors, itemsize)
        return (n_factors * (2 + self.cells_per_row)) ** 2 / 2 * _CODE_CELLS * CELL_WORK

    def product_work(self, n_logits: int, itemsize: int) -> int:
        of_codes = len(self.places.sizes) * (_CODE_CELLS * CELL_WORK + itemsize * n_logits)
        return Dense(self.tile_columns).product_work(n_logits, itemsize) + of_codes

    def gradient_work(self, n_logits: int, itemsize: int) -> int:
        return 2 * self.product_work(n_logits, itemsize)

    def steepness(self, n_rows: int, step_rows: int) -> float:
        """As for CSR rows."""
        return 2.0

    def of_columns(self, columns: Array, rows: Segment) -> Segment:
        return Coded(len(columns), self.places.among(columns))

    def __add__(self, other: Segment) -> Segment:
        return self if isinstance(other, Coded) else Dense(self.n_columns)


def segment_for(columns: Columns) -> Segment:
    """That of any table with these columns."""
    return Coded(columns.n_features, columns.places) if columns.levels else Dense(columns.n_features)
