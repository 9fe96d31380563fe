"""Each kernel through its thinnest public call: `pytest benchmarks/kernel_timings.py`."""

from dataclasses import replace

import numpy as np
import pytest

import fastclf
from benchmarks.asv_suites import standard_data
from benchmarks.jobs import GAUSSIAN_MODELS, TRAINING_ROWS, estimator
from benchmarks.workloads import WORKLOADS

# The first call may compile.
pytestmark = pytest.mark.benchmark(warmup=True, warmup_iterations=1, max_time=0.3, min_rounds=3)


@pytest.fixture(
    scope="module",
    params=[(name, dtype) for name in WORKLOADS for dtype in ("float32", "float64")],
    ids="-".join,
)
def data(request):
    name, dtype = request.param
    standard = standard_data(name)
    return replace(standard, values=standard.values.astype(dtype, copy=False))


@pytest.mark.parametrize("covariance", ["full", "pooled", "diagonal"])
def test_moments(benchmark, data, covariance):
    moments = benchmark(fastclf.ClassMoments.from_data, data.X, data.y, covariance=covariance)
    np.testing.assert_array_equal(moments.counts, data.class_counts)


@pytest.mark.parametrize("model", GAUSSIAN_MODELS)
class TestScorers:
    @pytest.fixture
    def fitted(self, data, model):
        training = data.head(TRAINING_ROWS)
        return estimator(model).fit(training.X, training.y)

    def test_probabilities(self, benchmark, data, fitted):
        out = np.zeros((len(data.y), len(fitted.classes_)), data.values.dtype)
        benchmark(fitted.predict_proba, data.X, out=out)
        np.testing.assert_allclose(out.sum(axis=1), 1, atol=1e-4)

    def test_labels(self, benchmark, data, fitted):
        labels = benchmark(fitted.predict, data.X)
        assert np.mean(labels == data.y) > 1 / len(fitted.classes_)
