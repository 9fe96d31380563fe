"""Keeping kernels on the calling thread, for callers that already have a thread on every CPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import numba

from fastclf.kernels.threads import spread_address


@contextmanager
def one_thread() -> Iterator[None]:
    """Whatever `n_jobs` says. Other threads of the process are not affected."""
    # Asking Numba first would start its threads without restoring the host's start method.
    spread_address()
    allowed = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        yield
    finally:
        numba.set_num_threads(allowed)
