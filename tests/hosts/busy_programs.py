"""A host that uses fastclf from threads, children and workers, and reports what came of each."""

import hashlib
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import joblib
import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from fastclf.machinery import threads
from fastclf.machinery.launch import Kernel
from tests import datasets
from tests.hosts.fresh_programs import started_layer
from tests.lineup import ALL, EXACT, LDA, LOGISTIC, QDA, build


@cache
def rows():
    return datasets.correlated(70_000, 32, 3, dtype=np.float32)


def fingerprint(name=QDA, n_jobs=None, X=None, y=None):
    """A digest of every bit of a fit's probabilities."""
    X, y = rows() if X is None else (X, y)
    model = build(name, n_jobs=n_jobs).fit(X, y)
    return hashlib.sha256(model.predict_log_proba(X).tobytes()).hexdigest()


@contextmanager
def launches():
    """The number of threads that each kernel is given."""
    counts, launch = [], Kernel._launch

    def recording(self, *arguments):
        counts.append(arguments[-1])
        launch(self, *arguments)

    with patch.object(Kernel, "_launch", recording):
        yield counts


def most_threads(n_jobs=None):
    with launches() as counts:
        fingerprint(n_jobs=n_jobs)
    return max(counts)


def in_child(method, function):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        return pool.submit(function).result(timeout=300)


def limits():
    """Any one of these limits must keep the threading layer from starting at all."""
    report = {"n_jobs=1": most_threads(1)}
    with patch.dict(os.environ, OMP_NUM_THREADS="1"):
        report["OMP_NUM_THREADS"] = most_threads()
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cpus)])
    report["affinity"] = max(most_threads(), most_threads(2))
    os.sched_setaffinity(0, cpus)
    return report


def from_threads():
    X, y = rows()
    model = build(QDA).fit(X, y)
    expected = model.predict_proba(X)
    blas = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(6) as pool:
        fits = [pool.submit(fingerprint) for _ in range(6)]
        scores = pool.map(lambda n: np.array_equal(model.predict_proba(X[:n]), expected[:n]), [69_999] * 24)
        report = {"fits": [fit.result() for fit in fits], "scores": list(scores)}
    return report | {"blas": [blas, [library["num_threads"] for library in threadpool_info()]]}


def forked_amid_fits():
    stop = threading.Event()

    def keep_fitting():
        while not stop.is_set():
            fingerprint()

    with ThreadPoolExecutor(1) as pool:
        background = pool.submit(keep_fitting)
        try:
            return [in_child("fork", fingerprint) for _ in range(3)]
        finally:
            stop.set()
            background.result()


def at_each_thread_count(n_cpus):
    """The host claims more CPUs than it may have, so that odd counts are tried on any machine."""
    X, y = rows()
    problems = {name: (name, X, y) for name in ALL}
    problems["float64"] = LDA, X.astype(float), y
    problems["two classes"] = EXACT, X, y == 0
    problems |= {
        f"sparse {name}": (name, sparse.csr_array(X[:, :12] * (y[:, None] + X[:, 12:24] > 1)), y)
        for name in LOGISTIC
    }
    report = {}
    with patch("os.sched_getaffinity", lambda _: range(n_cpus)), patch.object(threads, "_cpu_quota", int):
        for title, (name, *data) in problems.items():
            report[title] = []
            for n_jobs in (1, 2, n_cpus):
                with launches() as counts, threadpool_limits(min(n_jobs, 2), "blas"):
                    report[title].append([fingerprint(name, n_jobs, *data), max(counts)])
    return report


def interrupted(action):
    """Press Ctrl-C as the first long kernel starts. Gives the work of all kernels that ran."""
    works, run = [], Kernel.run
    keyboard = threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGINT])

    def recording(self, *arguments, work=0, **launch):
        if work > 2**30 and keyboard.ident is None:
            keyboard.start()
        works.append(float(work))
        run(self, *arguments, work=work, **launch)

    try:
        with patch.object(Kernel, "run", recording):
            action()
    except KeyboardInterrupt:
        return max(works)
    return None


def interruptions():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Rows that overlap in memory make a long job out of a small array.
    X = sliding_window_view(np.random.default_rng(0).standard_normal(4_000_000), 256)
    y, report = np.arange(len(X)) % 4, {}
    for name in ALL:
        model = build(name).fit(*rows())
        before = model.predict_proba(rows()[0][:100])
        largest_work = interrupted(lambda model=model: model.fit(X, y))
        report[name] = [largest_work, np.array_equal(model.predict_proba(rows()[0][:100]), before)]
    model, out = build(QDA).fit(X[:4000], y[:4000]), np.zeros((len(X), 4))
    # Otherwise Ctrl-C could come while the kernel is being loaded, before it has written any row.
    model.predict_proba(X[:600])
    largest_work = interrupted(lambda: model.predict_proba(X, out=out))
    report["scoring"] = [largest_work, bool(out[0].any() and not out[len(X) // 10 :].any())]
    return report


def live_through_everything(n_cpus):
    report = {"limits": limits(), "layer under limits": started_layer()}
    report["threads of an early fork"] = in_child("fork", most_threads)
    report |= {"expected": fingerprint(), "layer": started_layer(), "n_jobs=2": most_threads(2)}
    report["start method"] = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn")

    numba.set_num_threads(1)
    report["set_num_threads"] = [most_threads(), numba.get_num_threads()]
    numba.set_num_threads(n_cpus)
    report["n_jobs=2 leaves"] = [most_threads(2), numba.get_num_threads()]

    from_many = from_threads()
    report["threads"] = from_many.pop("fits")
    report["fork"] = [in_child("fork", fingerprint)]
    report["fork amid fits"] = forked_amid_fits()
    report["spawn"] = [in_child("spawn", fingerprint)]
    for backend in ("loky", "threading"):
        report[backend] = joblib.Parallel(2, backend=backend)(joblib.delayed(fingerprint)() for _ in range(3))
    report["thread counts"] = at_each_thread_count(n_cpus)
    report["interruptions"] = interruptions()
    report["after Ctrl-C"], report["threads after Ctrl-C"] = [fingerprint()], most_threads(2)
    return report | from_many
