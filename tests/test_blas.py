"""Fits hold BLAS to one thread and give the count back, on whichever threads they begin and end."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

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
    serial_blas.__enter__()
    elsewhere(serial_blas.__enter__)
    serial_blas.__exit__()
    assert counts() == {1}
    elsewhere(serial_blas.__exit__)
    assert counts() == {2}


def test_a_fit_on_another_thread_is_held_too(elsewhere):
    assert elsewhere(serial_blas(counts)) == {1}


def test_a_fit_does_not_keep_other_threads_from_setting_limits():
    build(LDA).fit(*datasets.plain())
    wanted = 1 if counts() != {1} else 2
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(threadpool_limits.wrap(wanted, "blas")(counts)).result() == {wanted}
