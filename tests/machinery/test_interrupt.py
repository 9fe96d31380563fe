"""Ctrl-C never lands inside LLVM, and is not lost."""

import signal

import pytest
from numba import types

from fastclf.machinery import cache, compiling


def doubled(number):
    return 2 * number


def test_ctrl_c_waits_for_a_compilation(monkeypatch):
    saved = []
    monkeypatch.setattr(cache, "load", lambda symbol: signal.raise_signal(signal.SIGINT))
    monkeypatch.setattr(cache, "save", lambda symbol, entry: saved.append(symbol))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            compiling.compiled(doubled, (types.int64,))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert saved == [compiling.compiled(doubled, (types.int64,)).symbol]
