from pathlib import Path

import pytest


@pytest.fixture
def benchmark(monkeypatch):
    """Imports a script of benchmarks/ by name."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return __import__
