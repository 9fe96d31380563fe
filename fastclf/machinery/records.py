"""Records: the named arguments and scratch areas of a kernel, matched by name and checked by mypy."""

from collections import namedtuple
from collections.abc import Hashable, Iterator
from functools import lru_cache, partial
from typing import Generic, NamedTuple, TypeVar, cast, dataclass_transform

import numpy as np

from fastclf.arrays import Real
from fastclf.machinery.target import CACHE_LINE, round_up
from fastclf.machinery.views import View

Fields = TypeVar("Fields")
Areas = TypeVar("Areas")


class Record(partial[tuple[object, ...]]):
    """Calling it gives a plain tuple, which Numba takes quickest. Kernels see that as a `named` one."""

    fields: dict[str, "type | Record"]
    named: type


@dataclass_transform(kw_only_default=True, frozen_default=True)
def record(declared: type[Fields]) -> type[Fields]:
    """Decorates a class of annotations: `View`, `Area`, `int`, `float`, `bool` or other records."""
    fields = dict(declared.__annotations__)
    named = namedtuple(declared.__name__, fields, module=declared.__module__)  # type: ignore[misc]
    # The disk cache pickles Numba's types, and so must be able to find this class.
    named.__qualname__ = f"{declared.__qualname__}.named"
    made = Record(named.__new__, tuple)
    made.fields, made.named, made.__doc__ = fields, named, declared.__doc__
    return cast(type[Fields], made)


class Area:
    """A record's field that is given as (rows, stride), and that kernels see as a view of scratch."""

    def __get__(self, record: object, owner: object = None) -> View:
        raise NotImplementedError

    def __set__(self, record: object, shape: tuple[int, int]) -> None: ...


class Scratch(NamedTuple, Generic[Areas]):
    """The private memory of one worker: some areas, each starting on a cache line, not cleared."""

    dtype: type[np.generic]
    size: int
    # The start, stride and rows of each area in turn.
    layout: tuple[int, ...]


def scratch(dtype: Real | type[np.int32], areas: Areas) -> Scratch[Areas]:
    return _laid_out(cast(Hashable, dtype), cast(tuple[object, ...], areas))


@lru_cache(maxsize=256)
def _laid_out(dtype: type[np.generic], areas: tuple[object, ...]) -> Scratch[Areas]:
    line = CACHE_LINE // np.dtype(dtype).itemsize
    size, layout = 0, []
    for rows, stride in _shapes(areas):
        layout += [size, stride, rows]
        size += round_up(rows * stride, line) + line
    return Scratch(dtype, size + line, tuple(layout))


def _shapes(areas: tuple[object, ...]) -> Iterator[tuple[int, int]]:
    for area in cast(tuple[tuple[int, int], ...], areas):
        yield from _shapes(area) if isinstance(area[0], tuple) else [area]


@record
class NoAreas:
    """For a kernel that needs no scratch."""


NO_SCRATCH = scratch(np.float64, NoAreas())
