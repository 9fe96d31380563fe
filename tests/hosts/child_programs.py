"""Hosts with a parallel function of their own, whose children use fastclf. Nothing is imported ahead."""

import ctypes
import multiprocessing
import os
import traceback
from importlib import import_module
from unittest.mock import patch

WRONG = 100


def own_parallel_function():
    import numba
    import numpy as np

    assert numba.njit(parallel=True)(lambda x: x.sum())(np.ones(1000)) == 1000


def take_steps(steps):
    """A step is "parallel", for the host's own function, or the name of a module to import."""
    for step in steps:
        own_parallel_function() if step == "parallel" else import_module(step)


def exit_with_threads_used(steps):
    """After the steps, measure some rows. The exit status is the most threads that a kernel was given."""
    take_steps(steps)
    import numpy as np

    from fastclf import ClassMoments
    from fastclf.machinery.launch import Kernel

    X, y = np.random.default_rng(0).standard_normal((200_000, 8)), np.arange(200_000) % 2
    with patch.object(Kernel, "_launch", autospec=True, side_effect=Kernel._launch) as launch:
        means = ClassMoments.from_data(X, y).means
    is_right = np.allclose(means, [X[::2].mean(axis=0), X[1::2].mean(axis=0)], rtol=0, atol=1e-12)
    os._exit(max(call.args[-1] for call in launch.call_args_list) if is_right else WRONG)


def threads_of_child(method, parent_steps, child_steps):
    """Negative if a signal killed the child."""
    take_steps(parent_steps)
    if method in multiprocessing.get_all_start_methods():
        child = multiprocessing.get_context(method).Process(target=exit_with_threads_used, args=[child_steps])
        child.start()
        child.join()
        return child.exitcode
    fork = {"os.fork": os.fork, "C fork": ctypes.PyDLL(None).fork}[method]
    if (pid := fork()) == 0:
        try:
            exit_with_threads_used(child_steps)
        finally:
            traceback.print_exc()
            os._exit(WRONG)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
