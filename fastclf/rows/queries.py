"""Training data in a Polars lazy frame, whose query is streamed again for each pass."""

import copy
import operator
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import polars as pl

from fastclf.arrays import Real
from fastclf.errors import BadRowError
from fastclf.rows.columns import as_rows
from fastclf.rows.dealing import dealt_on_disk
from fastclf.rows.declaring import Named
from fastclf.rows.labelled import Batch, Dataset, Total, as_batch
from fastclf.rows.lists import widths_of
from fastclf.rows.named import split_named
from fastclf.schema import Columns

# The cells of one batch. Polars has a few more batches under way.
BATCH_CELLS = 2**22
_ADVICE = "write it out once with sink_parquet and scan that file, or collect it"


def narrowed(query: pl.LazyFrame, columns: Columns | None, others: Sequence[str] = ()) -> pl.LazyFrame:
    """Only what a model with named columns reads, and the `others`, so that Polars reads no more."""
    if not (columns and columns.names):
        return query
    wanted = {*columns.names, *widths_of(columns.names), *others}
    # By position, since Polars reads a name such as `*` or `^a$` as a pattern.
    kept = [pl.nth(at) for at, name in enumerate(query.collect_schema()) if name in wanted]
    # With none, the error is to name the columns that are missing.
    return query.select(kept) if kept else query


@contextmanager
def from_row(start: int) -> Iterator[None]:
    """Errors about a batch that starts at this row count from the query's first."""
    try:
        yield
    except BadRowError as error:
        raise BadRowError(start + error.row, error.problem) from None


class QueryAccount:
    """Holds each pass to the rows that Polars counts, and to those of the first pass in any order.

    Joins and groups have no set order, and a sum over the rows needs none.
    """

    def __init__(self, query: pl.LazyFrame) -> None:
        self._query = query
        self.n_rows: int = query.select(pl.len()).collect(engine="streaming").item()
        self._checksum: int | None = None

    def frames(self, batch_rows: int) -> Generator[tuple[pl.DataFrame, int]]:
        """One pass. Each frame comes with a checksum of its rows in their order."""
        n_rows = checksum = 0
        for frame in self._query.collect_batches(chunk_size=batch_rows):
            if frame.height:
                # Hashed twice, so that cells that change rows change the sum however Polars combines them.
                hashes = frame.hash_rows().hash().to_numpy()
                n_rows, checksum = n_rows + frame.height, (checksum + int(hashes.sum())) % 2**64
                yield frame, zlib.crc32(hashes.data)
        # Some releases of Polars just end the batches of a query that fails.
        if n_rows != self.n_rows:
            raise ValueError(
                f"the lazy frame X gave {n_rows:,} rows where Polars had counted {self.n_rows:,}, so it "
                f"failed part of the way or gives other rows each time; {_ADVICE}"
            )
        if self._checksum not in (None, checksum):
            raise ValueError(
                "the lazy frame X gave other rows in a later pass than in the first, as when it samples, "
                f"adds up floats in no set order or reads a source that changes; {_ADVICE}"
            )
        self._checksum = checksum


class QueryDataset(Dataset):
    """The labels and weights are columns of the query, so that they stay with their rows in any order."""

    def __init__(
        self,
        query: pl.LazyFrame,
        y: object,
        sample_weight: object,
        expected: Columns | None,
        n_jobs: int | None,
        model: str,
        named: Named,
    ) -> None:
        label = _column_name("y", y)
        weight = None if sample_weight is None else _column_name("sample_weight", sample_weight)
        query = narrowed(query, expected, [label] if weight is None else [label, weight])
        self._split = partial(split_named, expected=None, y=label, sample_weight=weight)
        sample = as_rows(self._split(_typed_sample(query))[0], expected, model, named)
        self.columns, self._real = expected or sample.described(), sample.real
        self._n_jobs, self._model = n_jobs, model
        if not self.columns.count:
            raise ValueError("X is empty: it has no columns; pass at least one")
        self._account = QueryAccount(query)
        if not self._account.n_rows:
            raise ValueError("X is empty: the lazy frame gives no rows; pass at least one row")
        self._batch_rows = max(1, BATCH_CELLS // self.columns.count)

    @property
    def real(self) -> Real:
        return self._real

    def read_as(self, columns: Columns, n_jobs: int | None) -> Dataset:
        other = copy.copy(self)
        other.columns = columns
        return other

    def total(self, measure: Callable[[Batch], Total]) -> Total:
        with closing(self._measured(measure)) as results:
            return reduce(operator.add, results)

    def mixed(self, random: np.random.Generator | None) -> Iterator[Batch]:
        n_batches = -(-self._account.n_rows // self._batch_rows)
        with closing(self._measured(lambda batch: batch)) as batches:
            yield from dealt_on_disk(batches, n_batches, random) if random and n_batches > 1 else batches

    def _measured(self, measure: Callable[[Batch], Total]) -> Generator[Total]:
        start = 0
        # A traceback would keep an unfinished query alive, with a thread of Polars waiting on it.
        with closing(self._account.frames(self._batch_rows)) as frames:
            for number, (frame, checksum) in enumerate(frames):
                with from_row(start):
                    X, y, weights = self._split(frame)
                    batch = as_batch(X, y, weights, self.columns, self._n_jobs, self._model)
                    result = measure(replace(batch, number=number, checksum=checksum))
                yield result
                start += frame.height


def _column_name(argument: str, given: object) -> str:
    if not isinstance(given, str):
        raise ValueError(
            f"X is a lazy frame, so {argument} must be the name of one of its columns, and not a "
            f"{type(given).__name__}; add the column to the query, or collect X"
        )
    return given


def _typed_sample(query: pl.LazyFrame) -> pl.DataFrame:
    """Rows that show each column's kind. Only a row can tell how long a `List` is."""
    schema = query.collect_schema()
    has_lists = any(dtype == pl.List for dtype in schema.dtypes())
    return query.head(1).collect(engine="streaming") if has_lists else pl.DataFrame(schema=schema)
