"""`Rows`: a table in memory, as kernels read it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.kernels.reading import BY_COLUMNS, CONVERTER, dense_converter
from fastclf.rows.segments import Dense, Segment, Use
from fastclf.schema import Columns, Places

# Input that kernels cannot read where it lies is copied about this many bytes at a time.
COPY_BYTES = 2**24
KERNEL_DTYPES = frozenset(map(np.dtype, "bBhHiIlLqQfd"))


class Block(NamedTuple):
    """Rows `start` to `stop`, as a source for `fastclf.kernels.reading`, which `owner` keeps alive."""

    start: int
    stop: int
    source: Array
    owner: object


class Spreads(NamedTuple):
    """Each column's weighted mean and variance."""

    mean: Array
    variance: Array


class Rows(ABC):
    n_rows: int
    n_columns: int
    # The dtype of results: float32 for float32 input, and float64 for anything else.
    real: Real
    names: tuple[str, ...] | None = None
    # What messages call each column, where that is neither its name nor its position.
    labels: Sequence[str | int] | None = None
    # Only rows with categorical columns have these.
    places: Places | None = None

    @abstractmethod
    def blocks(self, real: Real, most_rows: int) -> Iterator[Block]:
        """All rows in order, for arithmetic in `real`. Missing cells are NaN."""

    @property
    def segment(self) -> Segment:
        """The way to multiply these rows as they are stored."""
        return Dense(self.n_columns)

    def blocks_as(self, segment: Segment, use: Use, real: Real, most_rows: int) -> Iterator[Block]:
        """As `blocks`, for the kernels of `segment`, which is of these rows' own kind or else dense."""
        if type(segment) is not Dense:
            raise ValueError(
                "X was stored in one way in one pass, and in another in the next; give it one form"
            )
        return self.blocks(real, most_rows)

    @property
    def numbers(self) -> "Rows":
        """All but the levels."""
        return self

    def levels(self) -> Iterator[Array]:
        """For each categorical column, every row's level, which is negative if it has none."""
        return iter(())

    def level_weights(self, weights: Array, labels: Array, n_classes: int, n_jobs: int | None) -> list[Array]:
        """For each categorical column, the weight of each level in each class, and then that of none."""
        return []

    def without_levels(self, is_dropped: Array) -> "Rows":
        """The same features, of which the levels in this mask are always 0."""
        return self

    def described(self) -> Columns:
        """The columns of rows that were read with none expected."""
        return Columns(self.n_columns, self.names)

    def free_array(self) -> Array | None:
        """All rows as one array, if that costs nothing."""
        return None

    def observed_spreads(self, weights: Array) -> tuple[Array, Spreads] | None:
        """The weight and the exact spreads of the cells that are not NaN, or None as for `quick_spreads`."""
        return None

    def quick_spreads(self, weights: Array, n_jobs: int | None) -> Spreads | None:
        """None unless they cost less than reading every cell. `weights` is empty if all are 1."""
        return None

    @abstractmethod
    def take(self, indexes: Array) -> "Rows":
        """A copy of the given rows."""

    @abstractmethod
    def take_columns(self, columns: Array) -> "Rows":
        """The given columns, which may be a copy."""

    @abstractmethod
    def dense(self) -> Array:
        """All rows as one array of `self.real`. For the few rows that `take` gives."""

    def rounding(self) -> Array:
        """The relative rounding error of each column's dtype."""
        return rounding_of(np.full(self.n_columns, self.real is np.float32))

    def column_label(self, column: int) -> str:
        return repr((self.labels or self.names or range(self.n_columns))[column])


def rounding_of(is_single: Any) -> Array:
    return np.where(is_single, 2.0**-24, 2.0**-53)


def is_numpy_like(values: object) -> bool:
    """Whether NumPy can read labels or weights by itself, which spares importing and asking narwhals."""
    if isinstance(values, np.ndarray | list | tuple | int | float):
        return True
    return isinstance(dtype := getattr(values, "dtype", None), np.dtype) and dtype.kind in "biuf"


def holds_numbers(dtype: np.dtype[np.generic]) -> bool:
    """bfloat16 and the other narrow types of `ml_dtypes` are of no kind that NumPy knows."""
    return dtype.kind in "biuf" or (dtype.kind == "V" and np.can_cast(dtype, np.float64))


def readable(array: Array, real: Real) -> Array:
    """`array` itself if kernels can read its cells, or else a converted copy."""
    if array.dtype in KERNEL_DTYPES:
        return array
    return array.view(np.uint8) if array.dtype == bool else array.astype(real)


def by_columns(source: Array, real: Real) -> Array:
    """The same dense cells, with every strip converted, a column at a time."""
    source = source.copy()
    source[:, BY_COLUMNS] = True
    if not source[0, CONVERTER]:
        source[0, CONVERTER] = dense_converter(np.dtype(real), np.dtype(real))
    return source


def table_fields(table: Array) -> tuple[int, int, int]:
    """For `fastclf.kernels.reading.table_at`. A vector is one row."""
    return table.ctypes.data, len(table) if table.ndim == 2 else 1, table.shape[-1]


class Strip(NamedTuple):
    """Columns that lie at even steps, in bytes, from an address."""

    dtype: np.dtype[np.generic]
    width: int
    address: int
    row_step: int
    column_step: int

    def fields(self, by_columns: bool, real: Real, is_alone: bool) -> tuple[int, ...]:
        """Its row of a source. One that is alone there may need no converter."""
        dtype, width, address, row_step, column_step = self
        near, far = (row_step, column_step) if by_columns else (column_step, row_step)
        in_place = is_alone and dtype.type is real and near == dtype.itemsize and far % near == 0
        converter = 0 if in_place else dense_converter(dtype, np.dtype(real))
        return converter, by_columns, width, address, row_step, column_step
