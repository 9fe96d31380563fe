"""The rule under which fits use BLAS."""

import os
import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from functools import cache

_lock = threading.Lock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@cache
def _controls() -> list[tuple[Callable[[], int], Callable[[int], None]]]:
    """Each library's getter and setter of its threads. Imported on first use, since scoring needs none."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    # OpenBLAS's public setter obeys only the first thread that ever called it. Through that, a fit would
    # disable other threads' limits, and one that ends on another thread could not put the count back.
    return [
        (library.get_num_threads, getattr(library, "_real_set_num_threads", library.set_num_threads))
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
    ]


class _SerialBlas(ContextDecorator):
    """Holds BLAS to one thread, until the last fit that is running leaves.

    Its threads spin after each call and would compete with the kernels', and their number would
    show in the last bits of a fit.
    """

    def __init__(self) -> None:
        self._n_inside = 0
        self._saved: list[tuple[Callable[[int], None], int]] = []

    def __enter__(self) -> None:
        controls = _controls()
        with _lock:
            if self._n_inside == 0:
                self._saved = [(setter, count) for getter, setter in controls if (count := getter()) != 1]
                for setter, _ in self._saved:
                    setter(1)
            self._n_inside += 1

    def __exit__(self, *_: object) -> None:
        with _lock:
            self._n_inside -= 1
            if self._n_inside == 0:
                for setter, count in self._saved:
                    setter(count)


serial_blas = _SerialBlas()
