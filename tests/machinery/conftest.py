import pytest

from fastclf.machinery import cache


@pytest.fixture
def uncached(monkeypatch):
    """The cache's key covers the package's sources, and not kernels that a test defines."""
    monkeypatch.setattr(cache, "load", lambda symbol: None)
    monkeypatch.setattr(cache, "save", lambda symbol, entry: None)
