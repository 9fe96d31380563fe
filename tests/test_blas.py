"""Fits hold BLAS to one thread and give the count back, on whichever threads they begin and end."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from fastclf import blas
from fastclf.blas import serial_blas
from tests import datasets
from tests.lineup import LDA, build


def counts():
    return {library["num_threads"] for library in ThreadpoolController().select(user_api="blas").info()}


@pytest.fixture
def elsewhere():
    """Runs a function on another thread, which stays alive, while BLAS starts with two threads."""
    with serial_blas:
        pass
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        if counts() != {2}:
            pytest.skip("this BLAS has no threads")
        yield lambda function: pool.submit(function).result()


def test_the_count_comes_back_when_the_last_fit_ends_on_another_thread(elsewhere):
    before = elsewhere(counts)
    serial_blas.__enter__()
    elsewhere(serial_blas.__enter__)
    serial_blas.__exit__()
    assert elsewhere(counts) == {1}
    elsewhere(serial_blas.__exit__)
    assert (counts(), elsewhere(counts)) == ({2}, before)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_child_forked_during_another_threads_fit_has_the_count_back(elsewhere):
    elsewhere(serial_blas.__enter__)
    if (pid := os.fork()) == 0:
        try:
            os._exit(min(counts()))
        finally:
            os._exit(0)
    elsewhere(serial_blas.__exit__)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 2


class ThreadCount(threading.local):
    """The C functions of a BLAS whose limit is per thread, under OpenMP's names and MKL's."""

    count = 4

    def omp_get_max_threads(self):
        return self.count

    def omp_set_num_threads(self, count):
        self.count = count

    def MKL_Set_Num_Threads_Local(self, count):
        previous, self.count = self.count, count
        return previous


@pytest.mark.skipif(os.name == "nt", reason="OpenMP's limit is for the whole process on Windows")
@pytest.mark.parametrize("apis", [["openblas"], ["mkl"], ["openblas", "openblas"]], ids=str)
def test_overlapping_fits_each_hold_and_give_back_a_limit_that_is_per_thread(monkeypatch, apis):
    runtime = ThreadCount()
    libraries = [SimpleNamespace(internal_api=api, threading_layer="openmp", dynlib=runtime) for api in apis]
    monkeypatch.setattr(blas, "_limits", lambda: list(map(blas._limit_of, libraries)))
    with ThreadPoolExecutor(1) as pool:

        def both():
            return runtime.count, pool.submit(runtime.omp_get_max_threads).result()

        runtime.count = 3
        with serial_blas:
            with serial_blas:
                seen = [both()]
            pool.submit(serial_blas.__enter__).result()
            seen.append(both())
        seen.append(both())
        pool.submit(serial_blas.__exit__).result()
        assert [*seen, both()] == [(1, 4), (1, 1), (3, 1), (3, 4)]


def test_a_fit_on_another_thread_is_held_too(elsewhere):
    assert elsewhere(serial_blas(counts)) == {1}


def test_a_fit_does_not_keep_other_threads_from_setting_limits():
    build(LDA).fit(*datasets.plain())
    wanted = 1 if counts() != {1} else 2
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(threadpool_limits.wrap(wanted, "blas")(counts)).result() == {wanted}


def test_threadpoolctl_still_has_the_private_parts_that_are_used(elsewhere):
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    assert libraries, "threadpoolctl finds no BLAS, so no fit is held to one thread"
    for library in libraries:
        assert hasattr(library, "dynlib"), "threadpoolctl's controllers have lost `dynlib`; mend blas.py"
        limit = blas._limit_of(library)
        previous = limit.swap(1)
        count = library.get_num_threads()
        limit.swap(previous)
        assert count == 1, f"the setter that blas.py takes from threadpoolctl misses {library.internal_api}"
