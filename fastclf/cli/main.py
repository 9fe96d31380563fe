"""The process around a command: its signals, its messages and its exit status."""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NoReturn

from fastclf.cli.terminal import silence_libraries, tell

_EXTRA = (
    "matplotlib",
    "polars",
    "pyarrow",
    "rich",
    "typer",
    *["backports.zstd"] * (sys.version_info < (3, 14)),
)


def main() -> NoReturn:
    # Unwinding, rather than dying on the spot, removes temporary files.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    # Idle kernel threads would otherwise spin on the CPUs that reading and writing need.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # Imports make a few hundred thousand objects that are never garbage, and searching them takes
    # a good part of a short run, both now and when the interpreter stops.
    gc.set_threshold(100_000)
    silence_libraries()
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def _is_installed(name: str) -> bool:
    # Looking for a module raises if the package that would hold it is absent.
    return all(map(find_spec, (name.partition(".")[0], name)))


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    if absent := [name for name in _EXTRA if not _is_installed(name)]:
        tell(f'the command needs {", ".join(absent)}; install its extra with: pip install "fastclf[cli]"')
        return 1
    import typer

    from fastclf.cli.options import app

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            status = app(list(arguments) or ["--help"], prog_name="fastclf", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has what it wanted. Python would fail again as it flushed on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except typer.TyperException as error:
        tell(f"{error.format_message()} (see --help)")
        return 2
    except OSError as error:
        tell(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    except (ValueError, MemoryError) as error:
        tell(str(error) or "out of memory")
        return 1
    return int(status or 0)
