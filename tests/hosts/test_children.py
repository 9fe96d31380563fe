"""A child uses Numba's threads if they are its own, and one thread if they may be its parent's."""

import pytest

from fastclf.machinery import forks
from tests.hosts import processes

KERNELS = "fastclf.machinery.threads"


@pytest.mark.parametrize(
    ("method", "parent_steps", "child_steps", "n_threads"),
    [
        ("os.fork", ["fastclf", "parallel"], [], 1),
        ("os.fork", ["parallel"], [], 1),
        ("fork", ["parallel"], [], 1),
        ("C fork", [KERNELS, "parallel"], [], 1),
        ("C fork", [KERNELS], [], 2),
        ("os.fork", ["fastclf"], ["parallel"], 2),
        ("forkserver", [], ["fastclf", "parallel"], 2),
        ("spawn", [], ["parallel"], 2),
    ],
    ids=str,
)
def test_a_child_fits_with_the_threads_that_it_may_use(layers, method, parent_steps, child_steps, n_threads):
    variables = {"NUMBA_THREADING_LAYER": layers[0], "NUMBA_NUM_THREADS": 2}
    arguments = method, parent_steps, child_steps
    assert processes.call("child_programs.threads_of_child", *arguments, **variables) == n_threads


@pytest.mark.parametrize(("method", "is_fork"), [(None, False), ("spawn", False), ("fork", True)])
def test_multiprocessing_tells_a_fork_where_the_system_does_not(monkeypatch, method, is_fork):
    monkeypatch.setattr(forks, "_process_flags", lambda: 0)
    monkeypatch.setattr("multiprocessing.parent_process", lambda: method and object())
    monkeypatch.setattr("multiprocessing.get_start_method", lambda: method or "fork")
    assert forks._is_fork() is is_fork
