"""The disk cache of compiled code.

Numba's own cache goes stale when a callee in another file changes, trusts damaged files, and is not
read from a folder that cannot be written. Here each compiled function is one checksummed file, in a
folder named for everything that the code depends on. A file that is absent or damaged is a miss.
"""

import hashlib
import os
import pickle
import shutil
import sys
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np

from fastclf.atomic import replacing
from fastclf.machinery.numba_private import pickled, user_cache_folder
from fastclf.machinery.target import CPU_FEATURES, CPU_NAME

_KERNELS = Path(__file__).parents[1] / "kernels"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _digest_of_sources() -> str | None:
    """Of the kernels as installed: source or bytecode, in a folder or a zip. None if they cannot be read."""
    with suppress(OSError):
        files = [
            file
            for name in ("machinery", "kernels")
            for file in (resources.files("fastclf") / name).iterdir()
        ]
        modules = sorted(
            (file.name, file.read_bytes()) for file in files if file.name.endswith((".py", ".pyc"))
        )
        return digest(modules) if modules else None
    return None


# Taken at import, so that a process that outlives an upgrade does not store old code under the new key.
_SOURCES = _digest_of_sources()


@cache
def _folders() -> list[Path]:
    """Where entries may lie, in order of preference: <one installation>/<sources>/<toolchain>."""
    if _SOURCES is None:
        return []
    config = numba.config
    versions = sys.version, sys.platform, numba.__version__, llvmlite.__version__, np.__version__
    flags = config.BOUNDSCHECK, int(config.OPT), config.LOOP_VECTORIZE, config.DEBUGINFO_DEFAULT
    toolchain = digest(versions, flags, CPU_NAME, CPU_FEATURES)
    installation = f"fastclf-{digest(str(_KERNELS))}"
    if config.CACHE_DIR:
        roots = [Path(config.CACHE_DIR) / installation]
    else:
        user_cache = Path(user_cache_folder())
        roots = [_KERNELS / "__pycache__" / "compiled", user_cache / installation]
    return [root / _SOURCES / toolchain for root in roots]


def load(name: str) -> Any | None:
    for folder in _folders():
        with suppress(OSError):
            content = (folder / name).read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return pickle.loads(payload)
    return None


def save(name: str, entry: object) -> None:
    """Store `entry` in the first folder that can be written, if there is one."""
    payload = pickled(entry)
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(folder / name) as path:
                path.write_bytes(hashlib.sha256(payload).digest() + payload)
            _remove_siblings(folder.parent)
            return


def _remove_siblings(current: Path) -> None:
    for entry in os.scandir(current.parent):
        if entry.name != current.name:
            shutil.rmtree(entry.path, ignore_errors=True)
