"""A pytest plugin that gives the kernels AVX-512's vectors and tiles. LLVM splits them to suit this CPU."""

from importlib import import_module
from unittest.mock import patch

from numba import config
from numba.core.codegen import get_host_cpu_features

with patch.object(config, "CPU_FEATURES", f"{get_host_cpu_features()},+avx512f"):
    assert import_module("fastclf.machinery.target").VECTOR_BYTES == 64
