"""The threading layers that this machine has."""

import os
import sys
from importlib.util import find_spec

import pytest

MODULES = {"omp": "numba.np.ufunc.omppool", "workqueue": "numba.np.ufunc.workqueue"}


@pytest.fixture(scope="session")
def layers():
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs Linux and two CPUs")
    return [layer for layer, module in MODULES.items() if find_spec(module)]


@pytest.fixture(scope="module", params=list(MODULES))
def layer(request, layers):
    if request.param not in layers:
        pytest.skip(f"this Numba has no {request.param} layer")
    return request.param
