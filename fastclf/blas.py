"""The rule under which fits use BLAS, and the only module that uses threadpoolctl or its private parts."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import ContextDecorator
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from threadpoolctl import LibController


class _Limit(NamedTuple):
    """One library's limit on its threads. `swap(count)` sets it, and gives what will put it back."""

    swap: Callable[[int], int]
    is_per_thread: bool


def _swap(getter: Callable[[], int], setter: Callable[[int], object], count: int) -> int:
    if (previous := getter()) != count:
        setter(count)
    return previous


def _limit_of(library: "LibController") -> _Limit:
    """Limits that are per thread are set directly, since threadpoolctl's releases set different ones."""
    functions = library.dynlib
    if library.internal_api == "mkl":
        return _Limit(functions.MKL_Set_Num_Threads_Local, is_per_thread=True)
    # A BLAS built on OpenMP obeys the calling thread's count, which Windows keeps for the whole process.
    is_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    if is_openmp and sys.platform != "win32" and hasattr(functions, "omp_set_num_threads"):
        swap = partial(_swap, functions.omp_get_max_threads, functions.omp_set_num_threads)
        return _Limit(swap, is_per_thread=True)
    # OpenBLAS's public setter obeys only the first thread that ever called it. Through that, a fit would
    # disable other threads' limits, and one that ends on another thread could not put the count back.
    setter = getattr(library, "_real_set_num_threads", library.set_num_threads)
    return _Limit(partial(_swap, library.get_num_threads, setter), is_per_thread=False)


@cache
def _limits() -> list[_Limit]:
    """Imported on first use, since scoring needs none."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return list(map(_limit_of, ThreadpoolController().select(user_api="blas").lib_controllers))


class _Hold:
    """Keeps some limits at one thread, from the first entry to the last exit."""

    def __init__(self) -> None:
        self.n_inside = 0
        self._saved: list[tuple[_Limit, int]] = []

    def enter(self, limits: Iterable[_Limit]) -> None:
        if self.n_inside == 0:
            self._saved = [(limit, limit.swap(1)) for limit in limits]
        self.n_inside += 1

    def leave(self, n_leaving: int = 1) -> None:
        self.n_inside -= n_leaving
        # Backwards, since two libraries may share one OpenMP runtime, and so one limit.
        while self.n_inside == 0 and self._saved:
            limit, count = self._saved.pop()
            limit.swap(count)


class _ThreadHold(_Hold, threading.local):
    """A separate hold for each thread."""


class _SerialBlas(ContextDecorator):
    """Holds BLAS to one thread: in the caller alone where it can, and else until the last fit leaves.

    Its threads spin after each call and would compete with the kernels', and their number would
    show in the last bits of a fit.
    """

    def __init__(self) -> None:
        self._lock, self._process, self._thread = threading.Lock(), _Hold(), _ThreadHold()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._lock.acquire, after_in_parent=self._lock.release, after_in_child=self._after_fork
            )

    def __enter__(self) -> None:
        limits = _limits()
        with self._lock:
            self._process.enter(limit for limit in limits if not limit.is_per_thread)
            self._thread.enter(limit for limit in limits if limit.is_per_thread)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._thread.leave()
            self._process.leave()

    def _after_fork(self) -> None:
        """The other threads' fits do not go on in a child, so they will never leave by themselves."""
        self._lock.release()
        self._process.leave(self._process.n_inside - self._thread.n_inside)


serial_blas = _SerialBlas()
