"""No kernel touches memory outside its arrays.

Each array lies flush against a page that cannot be read or written, so an overrun ends the test run with a
segmentation fault, and pytest's fault handler shows the call.
"""

import ctypes
import errno
import mmap
import os
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests import datasets
from tests.lineup import CV, GAUSSIAN, QDA, build

pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect"),
    pytest.mark.parametrize("edge", ["start", "end"]),
]

PROT_NONE = 0
SHAPES = [(61, 1, 2), (127, 3, 3), (257, 7, 2), (511, 9, 5), (1025, 17, 13), (1023, 33, 2), (40_001, 15, 3)]
orders = pytest.mark.parametrize("order", ["C", "F"])


def guarded(array, edge, order="C"):
    """A copy of the array with a forbidden page right before its start or right after its end."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, page + room + page), dtype=np.uint8)
    mprotect = ctypes.CDLL(None).mprotect
    mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    for offset in (0, page + room):
        assert mprotect(memory.ctypes.data + offset, page, PROT_NONE) == 0
    start = page if edge == "start" else page + room - array.nbytes
    copy = np.ndarray(array.shape, array.dtype, buffer=memory, offset=start, order=order)
    copy[...] = array
    return copy


def test_the_byte_beyond_the_edge_is_forbidden(edge, tmp_path):
    array = guarded(np.ones(5), edge)
    beyond = array.ctypes.data + (-1 if edge == "start" else array.nbytes)
    # A system call reports a forbidden address as an error, where a load would crash.
    with (tmp_path / "sink").open("wb") as sink, pytest.raises(OSError, match=os.strerror(errno.EFAULT)):
        os.write(sink.fileno(), (ctypes.c_char * 1).from_address(beyond))


@orders
@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
def test_fit_stays_inside_its_arrays(name, dtype, order, edge, weighted):
    for shape in SHAPES:
        X, y = datasets.correlated(*shape, dtype=dtype)
        arrays = [np.asarray(X, order=order), y] + [datasets.weights(len(y))] * weighted
        model = build(name).fit(*(guarded(array, edge, order) for array in arrays))
        assert_allclose(model.predict_proba(X), build(name).fit(*arrays).predict_proba(X), atol=1e-4)


@orders
def test_scoring_stays_inside_its_arrays(name, dtype, order, edge):
    methods = ["predict_proba", "predict_log_proba", "decision_function", "predict"]
    methods += ["predict_joint_log_proba", "score_samples"] * (name in GAUSSIAN)
    for shape in SHAPES:
        X, y = datasets.correlated(*shape, dtype=dtype)
        model = build(name).fit(X, y)
        for rows in (1, 2, 7, 15, 16, 17, 33, len(X)):
            free = np.asarray(X[:rows], order=order)
            fenced = guarded(free, edge, order)
            for method in methods:
                assert_array_equal(getattr(model, method)(fenced), getattr(model, method)(free))
            assert_array_equal(model.predict_top_k(fenced, 2), model.predict_top_k(free, 2))
            if name not in (QDA, CV):
                assert_array_equal(model.explain(fenced, 1), model.explain(free, 1))
            out = guarded(np.full((rows, len(model.classes_)), np.nan, dtype), edge)
            model.predict_proba(fenced, out=out)
            assert_array_equal(out, model.predict_proba(free))


@pytest.mark.filterwarnings("ignore::fastclf.SingularCovarianceWarning")
@pytest.mark.parametrize("size", [5, 130], ids=["int8", "int16"])
def test_codes_are_read_inside_their_arrays(name, edge, size):
    def table(X, place):
        codes = place((np.arange(len(X)) % 6 - 1).astype(np.int8 if size < 127 else np.int16))
        shops = pd.Categorical.from_codes(codes, range(size))
        frame = pd.DataFrame({"x": place(X[:, 0]), "shop": shops}, copy=False)
        assert np.shares_memory(frame["shop"].array.codes, codes)
        return frame

    for rows, _, classes in SHAPES:
        X, y = datasets.correlated(rows, 1, classes)
        model = build(name).fit(table(X, lambda array: guarded(array, edge)), y)
        expected = build(name).fit(table(X, np.copy), y).predict_proba(table(X, np.copy))
        for count in (9, 15, 16, 17, 33, rows):
            fenced = table(X[:count], lambda array: guarded(array, edge))
            assert_allclose(model.predict_proba(fenced), expected[:count], atol=1e-4)
