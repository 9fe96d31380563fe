"""Threads, children, workers, limits and Ctrl-C, in one host process for each threading layer."""

import pytest

from tests.hosts import processes
from tests.lineup import ALL

N_CPUS = 5


@pytest.fixture(scope="module")
def report(layer):
    # There may be more threads than CPUs, and then those that wait must not spin.
    variables = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": N_CPUS, "OMP_WAIT_POLICY": "passive"}
    return processes.call("busy_programs.live_through_everything", N_CPUS, **variables)


def test_the_layer_under_test_is_the_one_in_use(report, layer):
    assert (report["layer"], report["n_jobs=2"]) == (layer, 2)


@pytest.mark.parametrize(
    "situation", ["threads", "fork", "fork amid fits", "spawn", "loky", "threading", "after Ctrl-C"]
)
def test_fits_are_the_same_to_the_bit(report, situation):
    assert set(report[situation]) == {report["expected"]}


def test_threads_can_share_a_model(report):
    assert set(report["scores"]) == {True}


def test_overlapping_fits_give_blas_its_threads_back(report):
    before, after = report["blas"]
    assert after == before


def test_a_child_forked_before_any_threads_has_its_own(report):
    assert report["threads of an early fork"] > 1


def test_the_host_can_still_choose_its_start_method(report):
    assert report["start method"] is None


def test_a_limit_of_one_thread_starts_none(report):
    assert report["limits"] == {"n_jobs=1": 1, "OMP_NUM_THREADS": 1, "affinity": 1}
    assert report["layer under limits"] is None


def test_numbas_thread_count_is_obeyed_and_left_as_it_was(report):
    assert report["set_num_threads"] == [1, 1]
    assert report["n_jobs=2 leaves"] == [2, N_CPUS]


def test_numba_num_threads_of_one_starts_none(layer):
    result = processes.call("fresh_programs.score", NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=1)
    assert result["layer"] is None
    assert result["error"] < 1e-14


def test_every_thread_count_gives_the_same_bits(report):
    assert report["thread counts"].keys() >= set(ALL)
    for problem, runs in report["thread counts"].items():
        digests, counts = zip(*runs, strict=True)
        assert len(set(digests)) == 1, problem
        assert counts == (1, 2, N_CPUS), problem


@pytest.mark.parametrize("job", [*ALL, "scoring"])
def test_ctrl_c_stops_a_long_call(report, job):
    """It waits for one kernel, which must be work that one core does within a second."""
    largest_flops, left_as_it_should_be = report["interruptions"][job]
    assert largest_flops is not None
    assert largest_flops < 2e10
    assert left_as_it_should_be


def test_ctrl_c_leaves_the_threads_usable(report):
    assert report["threads after Ctrl-C"] == 2


def test_importing_changes_nothing(layer):
    result = processes.call("fresh_programs.import_everything", NUMBA_THREADING_LAYER=layer)
    assert result["fastclf"] == result["lower layers"] == []
    assert result["after"] == result["before"]
    assert result["after"]["threading layer"] is result["after"]["start method"] is None
