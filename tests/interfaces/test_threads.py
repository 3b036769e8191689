"""First calls from several threads at once."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ascdsl
from ascdsl.symbolic import expr

THREADS = 4
SOURCE = "kernel sums(x: f32[M, 2*H]) -> (y: f32[M]) { y = sum(x[:, :H] * x[:, H:], axis=1) }"


def together(function):
    """Each thread's result. They start at once, and take turns as often as Python allows."""
    barrier, interval = threading.Barrier(THREADS), sys.getswitchinterval()

    def start(number):
        barrier.wait()
        return function(number)

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(start, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def test_equal_expressions_are_one_object(monkeypatch):
    barrier, intern = threading.Barrier(THREADS, timeout=60), expr._intern

    def once_all_have_missed(*arguments):
        barrier.wait()
        return intern(*arguments)

    monkeypatch.setattr(expr, "_intern", once_all_have_missed)
    (extent,) = set(together(lambda _: expr.symbol("only_in_this_test")))
    assert extent.symbols == {"only_in_this_test"}


def test_a_kernel_is_compiled_once_and_right_in_every_thread():
    passes = []
    sums = ascdsl.loads(SOURCE, after_each=lambda name, _: passes.append(name))["sums"]
    results = together(lambda n: sums(np.full((n + 1, 200), n)).tolist())
    assert results == [[100 * n * n] * (n + 1) for n in range(THREADS)]
    assert passes.count("schedule") == 1


def test_threads_may_load_sources():
    assert len(set(together(lambda _: ascdsl.loads(SOURCE)["sums"].ir("tensor")))) == 1


@pytest.mark.torch
def test_a_kernel_becomes_one_operator():
    import torch

    sums = ascdsl.loads(SOURCE, backend="reference")["sums"]
    (operator,) = set(together(lambda _: sums.torch()))
    assert operator(torch.ones(1, 6)).tolist() == [3]
