"""The kernels, compiled for other x86-64 CPUs than this one."""

import platform

import pytest
from numba.core.codegen import get_host_cpu_features

from fastclf.machinery import target
from tests.hosts import processes

pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs x86-64")

AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2"
CPUS = {
    "baseline": ("x86-64", "+sse2"),
    "AVX2": ("haswell", AVX2),
    "AVX-512": ("skylake-avx512", f"{AVX2},+avx512f,+avx512vl,+avx512dq,+avx512bw"),
}
# Between them these reach every tile, the dot products, the transposition, exp and log1p, in both dtypes.
SELECTION = [
    "tests/kernels/test_against_reference.py::test_moments_of_many_rows_at_every_width[full]",
    "tests/kernels/test_against_reference.py::test_scores[float32-C-QuadraticDiscriminantAnalysis-columns]",
    "tests/kernels/test_against_reference.py::test_scores[float64-Fortran-LinearDiscriminantAnalysis-classes]",
    "tests/logistic/test_passes.py::test_loss_gradient_and_hessian[columns-float32]",
]


def compiling_for(cpu):
    name, features = CPUS[cpu]
    return {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}


def can_run(cpu):
    return set(CPUS[cpu][1].split(",")) <= set(get_host_cpu_features().split(","))


@pytest.mark.parametrize(("cpu", "vector_bytes"), [("baseline", 16), ("AVX2", 32)])
def test_kernels_agree_with_the_oracle(cpu, vector_bytes):
    if not can_run(cpu):
        pytest.skip(f"this CPU cannot run {cpu} code")
    if vector_bytes == target.VECTOR_BYTES:
        pytest.skip(f"the whole suite runs with {cpu}'s vectors and tiles on this CPU")
    run = processes.start("-m", "pytest", "-q", "-p", "no:cacheprovider", *SELECTION, **compiling_for(cpu))
    assert f"{len(SELECTION)} passed" in processes.output_of(run)


@pytest.mark.skipif(target.VECTOR_BYTES == 64, reason="the whole suite runs with these vectors on this CPU")
def test_kernels_agree_with_the_oracle_at_the_widest_vectors():
    run = processes.start(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "tests.hosts.wide_vectors", *SELECTION
    )
    assert f"{len(SELECTION)} passed" in processes.output_of(run)


@pytest.mark.parametrize("cpu", ["AVX2", "AVX-512"])
def test_no_product_tile_spills_a_vector(cpu, tmp_path):
    report = processes.call("assembly_programs.tile_loops", NUMBA_CACHE_DIR=tmp_path, **compiling_for(cpu))
    assert report["spills"] == []
    assert min(report["accumulators"]) >= 2 * report["heights"]["2"]
    assert report["too tall"] > 0
