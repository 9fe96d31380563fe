"""The data that every benchmark draws on: correlated Gaussian classes that overlap."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import scipy.linalg
import scipy.signal
import scipy.sparse

NEIGHBOUR_CORRELATION = 0.6
MIN_CLASS_ROWS = 10
MOST_MIXED_COLUMNS = 2000
CHUNK_CELLS = 1 << 20
DASK_PARTITIONS = 4


@dataclass(frozen=True, eq=False)
class Data:
    """Rows as a plain array or CSR matrix, and the container in which they are handed to a library."""

    values: Any
    y: np.ndarray
    weights: np.ndarray | None = None
    container: str = "C"

    @cached_property
    def X(self) -> Any:
        return CONTAINERS[self.container](self.values)

    @cached_property
    def class_counts(self) -> np.ndarray:
        return np.unique(self.y, return_counts=True)[1]

    @property
    def sparse(self) -> bool:
        return bool(scipy.sparse.issparse(self.values))

    @property
    def float_dtype(self) -> str:
        """The precision in which these rows are scored."""
        return "float32" if self.values.dtype == np.float32 else "float64"

    def head(self, rows: int) -> Data:
        return self if rows >= len(self.y) else self.part(slice(rows))

    def part(self, rows: slice) -> Data:
        weights = None if self.weights is None else self.weights[rows]
        return Data(self.values[rows], self.y[rows], weights, self.container)


@dataclass(frozen=True)
class Workload:
    """A recipe for data. Equal recipes give equal rows."""

    rows: int
    columns: int
    classes: int
    dtype: str = "float32"
    container: str = "C"
    skewed: bool = False
    text_labels: bool = False
    weighted: bool = False
    entries_per_row: int | None = None
    seed: int = 0
    separable: bool = False

    def __str__(self) -> str:
        flags = {"skewed": self.skewed, "text labels": self.text_labels, "weights": self.weighted}
        flags["separable"] = self.separable
        layout = "sparse" if self.entries_per_row else self.container
        size = f"{self.rows}x{self.columns} K={self.classes}"
        return " ".join([size, self.dtype, layout, *(name for name, on in flags.items() if on)])

    @property
    def separation(self) -> int:
        """How many times further apart than usual the classes are."""
        return 4 if self.separable else 1

    def sized(self, tiny: bool) -> Workload:
        """This workload, or a miniature that only shows that a benchmark runs."""
        if not tiny:
            return self
        return replace(
            self,
            rows=min(self.rows, 600),
            columns=min(self.columns, 9),
            classes=min(self.classes, 6),
            entries_per_row=self.entries_per_row and min(self.entries_per_row, 3),
        )


WORKLOADS = {
    "tall": Workload(2_000_000, 32, 2),
    "multi": Workload(1_000_000, 64, 10),
    "wide": Workload(100_000, 512, 10),
}


@lru_cache(maxsize=1)
def generate(workload: Workload) -> Data:
    """Draw the rows. The first `MIN_CLASS_ROWS` times `classes` of them hold every class equally often."""
    rng = np.random.default_rng(workload.seed)
    shares = 1 / np.arange(1, workload.classes + 1) if workload.skewed else np.ones(workload.classes)
    y = rng.choice(workload.classes, workload.rows, p=shares / shares.sum())
    guaranteed = min(workload.rows, MIN_CLASS_ROWS * workload.classes)
    y[:guaranteed] = rng.permutation(guaranteed) % workload.classes
    values = (_sparse_rows if workload.entries_per_row else _gaussian_rows)(workload, y, rng)
    weights = rng.integers(1, 3, workload.rows).astype(np.float64) if workload.weighted else None
    if workload.text_labels:
        y = np.array([f"class {k}" for k in range(workload.classes)])[y]
    return Data(values, y, weights, workload.container)


def _gaussian_rows(workload: Workload, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    d = workload.columns
    mix = _mixer(d, scale=30 if np.dtype(workload.dtype).kind == "i" else 1)
    # Any two classes are about two standard deviations apart, whatever the number of columns.
    means = rng.normal(0, 1.5 * workload.separation / np.sqrt(d), (workload.classes, d)).astype(np.float32)
    values = np.empty((workload.rows, d), workload.dtype)
    for chunk in row_chunks(workload.rows, d):
        white = rng.standard_normal(values[chunk].shape, dtype=np.float32)
        white += means[y[chunk]]
        values[chunk] = mix(white)
    return values


def _mixer(columns: int, scale: float) -> Callable[[np.ndarray], np.ndarray]:
    """What correlates neighbouring columns of white noise."""
    if columns > MOST_MIXED_COLUMNS:
        # The matrix would take gigabytes. This recursion differs from it only in the first few columns.
        fresh = scale * np.sqrt(1 - NEIGHBOUR_CORRELATION**2)
        return partial(scipy.signal.lfilter, [fresh], [1, -NEIGHBOUR_CORRELATION])
    mixing = scipy.linalg.cholesky(scipy.linalg.toeplitz(NEIGHBOUR_CORRELATION ** np.arange(columns)))
    mixing[np.abs(mixing) < 1e-12] = 0  # Subnormal float32 factors would make the product crawl.
    mixing = (mixing * scale).astype(np.float32)
    return lambda white: white @ mixing


def _sparse_rows(workload: Workload, y: np.ndarray, rng: np.random.Generator) -> Any:
    """Like words in documents: a few columns are common, most are rare, and each leans to one class."""
    assert workload.entries_per_row
    shape = (workload.rows, workload.entries_per_row)
    columns = (rng.random(shape, dtype=np.float32) ** 3 * (workload.columns - 0.5)).astype(np.int32)
    entries = rng.standard_normal(shape, dtype=np.float32)
    lean = np.float32(3 * workload.separation / np.sqrt(shape[1]))
    entries += (columns % workload.classes == y[:, None]) * lean
    starts = np.arange(0, entries.size + 1, shape[1], dtype=np.int32)
    matrix = scipy.sparse.csr_matrix(
        (entries.ravel().astype(workload.dtype), columns.ravel(), starts), (workload.rows, workload.columns)
    )
    matrix.sum_duplicates()
    return matrix


def row_chunks(rows: int, cells_per_row: int, cells: int = CHUNK_CELLS) -> list[slice]:
    """Slices that cover the rows with about `cells` cells each."""
    step = max(1, cells // cells_per_row)
    return [slice(start, start + step) for start in range(0, rows, step)]


def _named_columns(values: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{j}": column for j, column in enumerate(_fortran(values).T)}


def _fortran(values: np.ndarray) -> np.ndarray:
    # NumPy's own transposing copy of a whole tall array misses the cache on every element.
    copy = np.empty_like(values, order="F")
    for chunk in row_chunks(*values.shape, cells=1 << 16):
        copy[chunk] = values[chunk]
    return copy


def _pandas(values: np.ndarray) -> Any:
    import pandas

    return pandas.DataFrame(_named_columns(values))


def _polars(values: np.ndarray) -> Any:
    import polars

    return polars.DataFrame(_named_columns(values))


def _arrow(values: np.ndarray) -> Any:
    import pyarrow

    return pyarrow.table(_named_columns(values))


def _dask_array(values: np.ndarray) -> Any:
    import dask.array

    return dask.array.from_array(values, chunks=(-(-len(values) // DASK_PARTITIONS), -1)).persist()


def _dask_frame(values: np.ndarray) -> Any:
    import dask.dataframe

    return dask.dataframe.from_pandas(_pandas(values), npartitions=DASK_PARTITIONS).persist()


CONTAINERS = {
    "C": lambda values: values,
    "Fortran": _fortran,
    "strided": lambda values: np.repeat(values, 2, axis=1)[:, ::2],
    "pandas": _pandas,
    "polars": _polars,
    "arrow": _arrow,
    "dask array": _dask_array,
    "dask frame": _dask_frame,
}
