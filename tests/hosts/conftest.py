"""The threading layers that this machine has."""

import os
import sys
from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session", params=["omp", "workqueue"])
def layer(request):
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs Linux and two CPUs")
    if find_spec(f"numba.np.ufunc.{'omppool' if request.param == 'omp' else 'workqueue'}") is None:
        pytest.skip(f"this Numba has no {request.param} layer")
    return request.param
