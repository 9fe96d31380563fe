"""Fixtures that run a test once for each estimator, dtype or memory layout."""

import numpy as np
import pytest

pytest.register_assert_rewrite("tests.lineup")

from tests import datasets, lineup  # noqa: E402


@pytest.fixture(params=lineup.ALL)
def name(request):
    """Every estimator's name. Parametrise `name` on a test to narrow it."""
    return request.param


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.fixture(params=list(datasets.LAYOUTS))
def layout(request):
    """A function that lays an array out in memory in one way."""
    return datasets.LAYOUTS[request.param]
