"""Dask collections as tasks that each give a block of rows, and the rules for working on one such block."""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from math import isnan
from typing import Any, Self
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.core import flatten, istask
from dask.optimization import cull
from dask.task_spec import Alias, DataNode, Task, TaskRef

from fastclf.errors import BadRowError
from fastclf.machinery.threads import one_thread
from fastclf.rows.pairing import index_of, with_repeatable_shuffles


@contextmanager
def in_partition(index: int) -> Iterator[None]:
    """Dask runs a task on each CPU, so each takes one thread. Errors say which partition they are about."""
    try:
        with one_thread():
            yield
    except BadRowError as error:
        raise BadRowError(error.row, f" of partition {index}{error.problem}") from None
    except ValueError as error:
        raise ValueError(f"in partition {index}, {error}") from error


def whole_rows(collection: Any) -> Any:
    """The collection, with each row in one block."""
    if isinstance(collection, da.Array) and collection.npartitions > collection.numblocks[0]:
        return collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return collection


def no_rows(X: Any) -> Any:
    """An empty table in memory with the columns and dtypes of X."""
    if not hasattr(X, "ndim"):
        raise TypeError(f"X is a Dask {type(X).__name__}; pass a Dask array or DataFrame")
    if X.ndim != 2:
        raise ValueError(f"X is a {X.ndim}D Dask {type(X).__name__}; pass a 2D one, of rows by columns")
    if not isinstance(X, da.Array):
        return X._meta
    if isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns; call X.compute_chunk_sizes() first")
    return np.empty((0, X.shape[1]), X.dtype)


@dataclass(frozen=True, eq=False)
class Partitions:
    """`keys` name the blocks in `graph`, in order. `get` is the scheduler that computes them."""

    graph: dict[Any, Any]
    keys: Sequence[Any]
    get: Callable[..., Any]
    known_lengths: Sequence[int] | None = None

    @classmethod
    def of(cls, collection: Any) -> Self:
        collection, lengths = whole_rows(collection), None
        get = get_scheduler(collections=[collection])
        if not isinstance(collection, da.Array):
            # Optimised apart, X and y could be read or shuffled separately, and so in different orders.
            blocks = collection.to_delayed(optimize_graph=False)
            return cls(with_repeatable_shuffles(blocks[0].dask), [block.key for block in blocks], get)
        if not isnan(collection.shape[0]):
            lengths = collection.chunks[0]
        keys = list(flatten(collection.__dask_keys__()))
        return cls(with_repeatable_shuffles(collection.dask), keys, get, lengths)

    @cached_property
    def lengths(self) -> Sequence[int]:
        """The rows in each block. Where Dask does not know them, counting them takes a pass."""
        return self.known_lengths or self.map("length", _length).compute()

    @property
    def is_in_memory(self) -> bool:
        """Whether the blocks exist already, and so are the same on every pass."""
        return all(isinstance(node, Alias) or not istask(node) for node in self.graph.values())

    def derive(self, name: str, calls: Iterable[tuple[Any, ...]], *others: "Partitions") -> "Partitions":
        """A block for each (function, *arguments), which may refer to these blocks and the others'."""
        name = f"fastclf-{name}-{uuid4().hex}"
        tasks = {(name, index): Task((name, index), *call) for index, call in enumerate(calls)}
        graph = {key: node for each in (self, *others) for key, node in each.graph.items()}
        return Partitions(graph | tasks, list(tasks), self.get)

    def map(self, name: str, function: Callable[..., Any], *others: "Partitions") -> "Partitions":
        """`function(index, block, *the others' blocks)` for each partition."""
        keys = zip(self.keys, *(other.keys for other in others), strict=True)
        calls = ((function, index, *map(TaskRef, some)) for index, some in enumerate(keys))
        return self.derive(name, calls, *others)

    def from_values(self, name: str, values: Iterable[Any]) -> "Partitions":
        """Blocks from this process, sent once to where these are computed."""
        name = f"fastclf-{name}-{uuid4().hex}"
        graph = {(name, index): DataNode((name, index), value) for index, value in enumerate(values)}
        return Partitions(graph, list(graph), self.get).held()

    def only(self, indexes: Iterable[int]) -> "Partitions":
        keys = [self.keys[index] for index in indexes]
        return Partitions(cull(self.graph, keys)[0], keys, self.get)

    def cut_to(self, lengths: Sequence[int]) -> "Partitions":
        """The same rows, in blocks of other lengths."""
        if list(lengths) == list(self.lengths):
            return self
        starts = [0, *accumulate(self.lengths)]

        def call(start: int, stop: int) -> tuple[Any, ...]:
            first = min(bisect_right(starts, start), len(self.keys)) - 1
            keys = self.keys[first : max(first + 1, bisect_left(starts, stop))]
            return _rows_of, slice(start - starts[first], stop - starts[first]), *map(TaskRef, keys)

        return self.derive("cut", (call(*span) for span in pairwise([0, *accumulate(lengths)])))

    def compute(self) -> list[Any]:
        return list(self.get(self.graph, list(self.keys)))

    def held(self) -> "Partitions":
        """The blocks, computed once and kept for as long as the result is. A cluster recomputes lost ones."""
        if hasattr(getattr(self.get, "__self__", None), "scheduler"):
            nodes = self.get(self.graph, list(self.keys), sync=False)
        else:
            nodes = map(DataNode, self.keys, self.compute())
        return replace(self, graph=dict(zip(self.keys, nodes, strict=True)))


def computed_together(collections: Sequence[Any]) -> list[Any]:
    """Each collection's rows in memory, from one reading of any source that they share."""
    parts = list(map(Partitions.of, collections))
    graph = {key: node for part in parts for key, node in part.graph.items()}
    return [_rows_of(slice(None), *blocks) for blocks in parts[0].get(graph, [list(p.keys) for p in parts])]


def _length(_: int, block: Any) -> int:
    return int(block.shape[0])


def _rows_of(span: slice, *blocks: Any) -> Any:
    if len(blocks) == 1:
        return getattr(blocks[0], "iloc", blocks[0])[span]
    if index_of(blocks[0]) is not None:
        return sys.modules["pandas"].concat(blocks).iloc[span]
    # Only the masked form of `concatenate` keeps a masked label missing.
    return np.ma.concatenate(list(map(np.asanyarray, blocks)))[span]  # type: ignore[no-untyped-call]
