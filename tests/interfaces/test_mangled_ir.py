"""Damaged IR is refused or run. `benchmarks/mangled_ir.py` tries thousands of these mutants."""

from collections import Counter

import numpy as np
import pytest
from mangler import HAND_WRITTEN, KERNELS, attempt, mutant

import ascdsl
from ascdsl.passes.tensor.simplify import Simplify

QUICK = [source for source in KERNELS if "take(" in source or "sub_relu_cast(" in source]  # to compile
STEPS = {"load", "compile", "profile", "bind", "reference", "tiles", "numpy"}


@pytest.mark.slow
def test_no_mutant_crashes_or_hangs():
    reached, count = Counter(), 120
    for seed in range(count):
        done, faults = attempt(mutant(seed, QUICK))
        assert faults == [], f"seed {seed}"
        reached.update(done)
    assert reached.keys() == STEPS
    assert reached["load"] < count


def forever(*_):
    while True:
        pass


@pytest.mark.parametrize(
    ("broken", "fault"),
    [(lambda *_: 1 / 0, "the pass 'simplify' crashed: ZeroDivisionError"), (forever, "TooSlow")],
    ids=["crash", "hang"],
)
def test_the_mangler_notices_a_fault(monkeypatch, broken, fault):
    text = ascdsl.loads("kernel k(x: f32[N]) -> (y: f32[N]) { y = x }")["k"].ir("tensor")
    monkeypatch.setattr(Simplify, "rewrite", broken)
    assert f"compile: {fault}" in attempt(text, seconds=0.3)[1][0]


def test_the_undamaged_example_gets_through():
    assert attempt(HAND_WRITTEN.read_text()) == (["load", "compile", "profile", "bind", "numpy"], [])


COPY = """flow.kernel (title="k") {{
  %x = flow.tensor : f32[64] (title="x")
  %y = flow.tensor : f32[64] (title="y", role="out")
  flow.parameter (var="N", kind="dim")
  %spare = flow.tensor : f32[{spare}] (title="spare", role="workspace")
  flow.task (title="t", cores={cores}) {{
    tile.axis (var="n", size=64, whole=true)
    flow.for (var="i", start=core(), stop={stop}, step={step}, slot=0, slots={slots}) {{
      flow.let (var="n", value=64)
      %v = tile.load %x : f32[n] (offset={offset}, strides=[1])
      tile.store %y, %v (strides=[1])
    }}
  }}
}}"""
USUAL = {"spare": 0, "cores": 1, "stop": 1, "step": 1, "slots": 1, "offset": 0}


@pytest.mark.parametrize("backend", ["tiles", "numpy"])
@pytest.mark.parametrize(
    ("field", "formula", "fatal", "message"),
    [
        ("step", "N", 0, "the loop over 'i' has a step of 0"),
        ("stop", "N", 2**40, "the loop over 'i' has 1,099,511,627,776 trips, which is too many to run"),
        ("stop", "N * N", 2**40, "trips, which is too many to run"),
        ("cores", "N", 2**40, "too many cores: task 't' asks for 1099511627776 of 48 cores"),
        ("slots", "N", 0, "a buffer has one slot or two"),
        ("spare", "1 - N", 2, "an extent is negative"),
        ("spare", "N", 2**55, "the workspace.* needs about"),
    ],
)
def test_what_only_a_call_can_show_is_refused_then(backend, field, formula, fatal, message):
    kernel, x = ascdsl.loads(COPY.format_map(USUAL | {field: formula}), backend)["k"], np.ones(64, "f4")
    np.testing.assert_array_equal(kernel(x, N=1), x)
    with pytest.raises(ascdsl.AscError, match=message):
        kernel(x, N=fatal)


@pytest.mark.parametrize("backend", ["tiles", "numpy", "cpu"])
def test_a_shift_out_of_range_gives_0(backend):
    kernel = ascdsl.loads(COPY.format_map(USUAL | {"offset": "shl(8, N - 1)"}), backend)["k"]
    x = np.arange(64, dtype="f4")
    for bits in (-1, 2**50):
        np.testing.assert_array_equal(kernel(x, N=bits + 1), x)


@pytest.mark.parametrize(
    ("extent", "message"), [(2**50, "needs about"), (2**62, "cannot hold a value of shape")]
)
def test_the_reference_refuses_a_value_that_is_too_large(extent, message):
    source = "kernel k(x: f32[1], N: dim) -> (y: f32[]) { y = sum(x + iota(N)) }"
    text = ascdsl.loads(source)["k"].ir("tensor")
    unguarded = "\n".join(line for line in text.splitlines() if "flow.require" not in line)
    with pytest.raises(ascdsl.AscError, match=message):
        ascdsl.loads(unguarded, "reference")["k"](np.ones(1, "f4"), N=extent)
