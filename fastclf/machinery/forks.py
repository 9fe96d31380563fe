"""Whether Numba's threads belong to this process. OpenMP kills a forked child that uses its parent's.

`import fastclf` loads this module, so that it sees every later fork. It must import nothing heavy.
"""

import os
import sys

# In the kernel's flags of a process: it was forked, and has started no new program since.
_FORKED_WITHOUT_EXEC = 0x40


def _layer_started() -> bool:
    try:
        return bool(sys.modules["numba"].threading_layer())
    except (KeyError, AttributeError, ValueError):
        # Numba is not imported, is being imported by another thread, or has started no layer.
        return False


def _process_flags() -> int:
    """Linux's flags of this process, or 0 where the system does not tell."""
    try:
        with open("/proc/self/stat", "rb") as stat:  # noqa: PTH123 (pathlib is slow to import)
            # The program's name, in brackets, may hold spaces.
            return int(stat.read().rpartition(b")")[2].split()[6])
    except (OSError, IndexError, ValueError):
        return 0


def _is_fork() -> bool:
    if flags := _process_flags():
        return bool(flags & _FORKED_WITHOUT_EXEC)
    import multiprocessing

    return multiprocessing.parent_process() is not None and "fork" in multiprocessing.get_start_method()


# Numba does not say which process started its layer. In a fork, it may have been the parent.
_pid, _are_inherited = os.getpid(), _layer_started() and _is_fork()


def threads_are_inherited() -> bool:
    """The first call in a child decides, since a layer that starts after it is the child's own."""
    global _pid, _are_inherited
    # A server that forks from C may run none of Python's handlers.
    if _pid != os.getpid():
        _are_inherited = _layer_started()
        _pid = os.getpid()
    return _are_inherited


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=threads_are_inherited)
