"""Training data: one `Batch` in memory, or any `Dataset` that can map a function over its batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, ClassVar, ParamSpec, TypeVar

import numpy as np

from fastclf.arrays import Array, Real
from fastclf.errors import BadRowError
from fastclf.rows.arrays import ArrayRows
from fastclf.rows.base import Rows, is_numpy_like
from fastclf.rows.coded import CodedRows, MatchedRows
from fastclf.rows.coded_segment import segment_for
from fastclf.rows.codes import Codes
from fastclf.rows.columns import as_rows, read_as
from fastclf.rows.declaring import Named
from fastclf.rows.labels import encode_labels, merged_classes
from fastclf.rows.segments import Segment
from fastclf.rows.sparse import SparseRows
from fastclf.rows.survey import Survey, survey_of
from fastclf.schema import Columns

Total = TypeVar("Total")
Item = TypeVar("Item")
Given = ParamSpec("Given")
UNWEIGHTED = np.empty(0)
# The classes of rows whose labels do not matter.
ONE_CLASS = np.zeros(1, np.intp)
# Its multiples, modulo 1, spread evenly and never fall into a cycle.
_GOLDEN_SECTION = 0.6180339887


class Dataset(ABC):
    """All that fitting needs of its data, whether that is an array, some files or a cluster."""

    columns: Columns
    # The flops that a pass spends on each cell before any kernel sees it: about 10 ns to parse or decode it.
    reading_work: ClassVar[int] = 2000

    @property
    def n_sharing(self) -> int:
        """The fits that share each reading of these data, and so its cost, and the memory."""
        return 1

    @property
    @abstractmethod
    def real(self) -> Real:
        """float32 if every column is, and otherwise float64."""

    @abstractmethod
    def total(self, measure: Callable[["Batch"], Total]) -> Total:
        """One pass: the sum, by `+`, of `measure` over all batches that have rows.

        `measure` can be pickled.
        """

    @abstractmethod
    def mixed(self, random: np.random.Generator | None) -> Iterator["Batch"]:
        """One pass in this process, in batches that each draw on all the data; in order without `random`."""

    @property
    def segment(self) -> Segment:
        """One that serves every batch, as far as is known without a pass."""
        return segment_for(self.columns)

    def survey(self, trusted: Collection[int], n_jobs: int | None) -> Survey:
        """One pass, for what the categorical columns hold."""
        return self.total(partial(_survey, trusted, n_jobs))

    def read_as(self, columns: Columns, n_jobs: int | None) -> "Dataset":
        """These data, which have no fills so far, with the levels or fills that have been learnt."""
        raise NotImplementedError

    def held_if_small(self) -> "Dataset":
        """All rows as one batch in memory, where that is known to be cheap."""
        return self

    def sample_cost(self, n_rows: int) -> float:
        """What `thinned` takes to give about that many rows, as a share of a pass."""
        return 1.0

    def repeatable(self, prepare: Callable[["Batch"], Callable[Given, Total]]) -> Callable[Given, Total]:
        """A function that makes one pass: the sum over batches of `prepare(batch)(*its arguments)`.

        A batch that stays where it is gets prepared only once.
        """
        return lambda *arguments, **keywords: self.total(partial(_prepared, prepare, arguments, keywords))

    def for_each_batch(self, items: Iterator[Item]) -> Iterable[Item]:
        """The items, in a form that a measure can go through once for each batch."""
        return list(items)

    def changed(self, change: Callable[["Batch"], "Batch"], columns: Columns, real: Real) -> "Dataset":
        """These data with each batch changed as it is read, into rows of such columns."""
        return _Changed(self, change, columns, real)

    def take_columns(self, columns: Array) -> "Dataset":
        return self.changed(partial(_columns_of, columns), Columns(len(columns)), self.real)


class _Changed(Dataset):
    def __init__(
        self, data: Dataset, change: Callable[["Batch"], "Batch"], columns: Columns, real: Real
    ) -> None:
        self._data, self._change, self.columns, self._real = data, change, columns, real

    @property
    def n_sharing(self) -> int:
        return self._data.n_sharing

    @property
    def real(self) -> Real:
        return self._real

    def total(self, measure: Callable[["Batch"], Total]) -> Total:
        return self._data.total(partial(_measure_changed, measure, self._change))

    def mixed(self, random: np.random.Generator | None) -> Iterator["Batch"]:
        return map(self._change, self._data.mixed(random))


def _measure_changed(
    measure: Callable[["Batch"], Total], change: Callable[["Batch"], "Batch"], batch: "Batch"
) -> Total:
    return measure(change(batch))


def _survey(trusted: Collection[int], n_jobs: int | None, batch: "Batch") -> Survey:
    assert isinstance(batch.rows, MatchedRows)
    return survey_of(batch.rows.dictionaries, batch.weights, batch.columns, trusted, n_jobs)


def _columns_of(columns: Array, batch: "Batch") -> "Batch":
    return replace(batch, columns=Columns(len(columns)), rows=batch.rows.take_columns(columns))


def _prepared(
    prepare: Callable[["Batch"], Callable[..., Total]],
    arguments: tuple[object, ...],
    keywords: dict[str, object],
    batch: "Batch",
) -> Total:
    return prepare(batch)(*arguments, **keywords)


@dataclass(frozen=True, eq=False)
class Batch(Dataset):
    """Rows, with classes[codes] as their labels. `weights` is empty if all are 1."""

    columns: Columns
    rows: Rows
    classes: Array
    codes: Array
    weights: Array
    # It rises from one batch of a `total` to the next, and is the same in every pass.
    number: int = 0
    # Of the rows in their order, if their source may give them in another order in each pass.
    checksum: int = 0
    reading_work: ClassVar[int] = 0

    @property
    def real(self) -> Real:
        return self.rows.real

    def total(self, measure: Callable[["Batch"], Total]) -> Total:
        return measure(self)

    def mixed(self, random: np.random.Generator | None) -> Iterator["Batch"]:
        yield self

    @property
    def segment(self) -> Segment:
        return self.rows.segment

    def read_as(self, columns: Columns, n_jobs: int | None) -> "Batch":
        return replace(self, columns=columns, rows=read_as(self.rows, columns, n_jobs))

    def sample_cost(self, n_rows: int) -> float:
        return n_rows / self.rows.n_rows

    def repeatable(self, prepare: Callable[["Batch"], Callable[Given, Total]]) -> Callable[Given, Total]:
        return prepare(self)

    def for_each_batch(self, items: Iterator[Item]) -> Iterable[Item]:
        return items

    def changed(self, change: Callable[["Batch"], "Batch"], columns: Columns, real: Real) -> "Batch":
        return change(self)

    def take(self, indexes: Array) -> "Batch":
        weights = self.weights[indexes] if len(self.weights) else UNWEIGHTED
        return Batch(self.columns, self.rows.take(indexes), self.classes, self.codes[indexes], weights)

    def recoded(self, classes: Array) -> "Batch":
        """The same rows, coded by other sorted classes. A class that those lack must have no weight."""
        if np.array_equal(classes, self.classes):
            return self
        positions = classes.searchsorted(self.classes).clip(max=len(classes) - 1).astype(np.int32)
        return replace(self, classes=classes, codes=positions[self.codes])


def joined(batches: list[Batch]) -> Batch:
    """The rows of several batches, copied into one."""
    if len(batches) == 1:
        return batches[0]
    classes = reduce(merged_classes, [batch.classes for batch in batches])
    rows = _stacked([batch.rows for batch in batches])
    codes = np.concatenate([batch.recoded(classes).codes for batch in batches])
    return Batch(
        batches[0].columns, rows, classes, codes, np.concatenate([batch.weights for batch in batches])
    )


def _stacked(parts: list[Rows]) -> Rows:
    if coded := [part for part in parts if isinstance(part, CodedRows)]:
        by_column = zip(*[part.codes for part in coded], strict=True)
        codes = [Codes(np.concatenate([each.levels() for each in column])) for column in by_column]
        return CodedRows(_stacked([part.numbers for part in parts]), codes, coded[0].places)
    matrices = [part.matrix for part in parts if isinstance(part, SparseRows)]
    if len(matrices) < len(parts):
        return ArrayRows(np.concatenate([part.dense() for part in parts]))
    from scipy.sparse import vstack

    return SparseRows(vstack(matrices, format="csr"))


def classes_of(data: Dataset) -> Array:
    """One pass, for the sorted labels, whether or not they have weight."""
    return reduce(merged_classes, data.total(_own_classes))


def _own_classes(batch: Batch) -> list[Array]:
    return [batch.classes]


def thinned(data: Dataset, step: int) -> Batch:
    """One row in every `step`, from all parts of the data."""
    return joined(data.total(partial(_every, step)))


def _every(step: int, batch: Batch) -> list[Batch]:
    # Varying the place within each step keeps labels that repeat in a cycle from being missed.
    strides = np.arange(-(-batch.rows.n_rows // step))
    places = strides * step + (strides * _GOLDEN_SECTION % 1 * step).astype(np.intp)
    return [batch.take(places[places < batch.rows.n_rows])]


def as_batch(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    expected: Columns | None = None,
    n_jobs: int | None = None,
    model: str = "the model",
    named: Named = (),
) -> Batch:
    if y is None:
        raise ValueError(f"{model} requires y to be passed, but the target y is None")
    rows = as_rows(X, expected, model, named, n_jobs)
    columns = expected or rows.described()
    for count, unit in (rows.n_rows, "sample"), (columns.count, "feature"):
        if count == 0:
            shape = rows.n_rows, columns.count
            raise ValueError(
                f"X is empty: it has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required to fit"
            )
    classes, codes = encode_labels(y, n_jobs)
    if len(codes) != rows.n_rows:
        raise ValueError(
            f"X has {rows.n_rows} rows but y has {len(codes)} labels; pass one label for each row"
        )
    weights = as_weights(sample_weight, rows.n_rows)
    return Batch(columns, rows, classes, codes, weights)


def as_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return UNWEIGHTED
    if not is_numpy_like(sample_weight):
        from fastclf.rows.series import as_vector

        sample_weight = as_vector(sample_weight)
    is_masked = isinstance(sample_weight, np.ma.MaskedArray)
    weights = np.asarray(
        sample_weight.astype(float).filled(np.nan) if is_masked else sample_weight, np.float64
    )
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows; pass one weight for each"
        )
    if not (weights.min() >= 0 and weights.max() < np.inf):
        row = int((np.isfinite(weights) & (weights >= 0)).argmin())
        raise BadRowError(
            row, f" has a sample_weight of {weights[row]}; weights must be finite and not negative"
        )
    if weights.max() > 1e308 / n_rows:
        raise ValueError("sample_weight is so large that its sum overflows; scale it down")
    return np.ascontiguousarray(weights)
