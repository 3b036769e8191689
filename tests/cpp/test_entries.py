"""What the emitted file has for each variant: an entry, its arguments, and the functions that it shares."""

import re

import numpy as np
import pytest

import ascdsl

SOFTMAX = "kernel k(x: f32[M, N]) -> (y: f32[M, N]) { y = softmax(x, axis=-1) }"


def entries(text):
    found = re.findall(r"__global__ __aicore__ void (\w+)\(([^)]*)\)", text)
    return {name: dict(each.split()[::-1] for each in listed.split(",")) for name, listed in found}


def test_each_variant_is_an_entry_with_its_own_arguments():
    found = entries(ascdsl.loads(SOFTMAX)["k"].source())
    assert {"k_rows", "k_streamed_rows", "k_partial_results", "k_apply_totals"} <= found.keys()
    assert "chunks" in found["k_apply_totals"] and "chunks" not in found["k_rows"]
    assert "y" not in found["k_partial_results"]


def test_only_what_must_fit_on_chip_is_passed_in_32_bits():
    found = entries(ascdsl.loads(SOFTMAX)["k"].source())
    assert (found["k_rows"]["M"], found["k_rows"]["M_tile"]) == ("int64_t", "int32_t")
    assert found["k_streamed_rows"]["N"] == "int64_t"


@pytest.mark.parametrize(
    ("length", "wanted"),
    [(4096, {"k_long_rows"}), (1_000_000, {"k_streamed_rows", "k_partial_results", "k_apply_totals"})],
)
def test_a_fixed_extent_rules_variants_out(length, wanted):
    assert entries(ascdsl.loads(SOFTMAX)["k"].source(N=length)).keys() == wanted


def sequence(instruction, buffer, count, size=64):
    return f"""
    flow.for (var="i", stop={count}) {{
      flow.let (var="at", value=64 * i)
      vec.{instruction} %{buffer}, %{buffer} (at=[at, at], mask={size}, routine="each_row")
      vec.barrier
    }}"""


def two_sequences(first, second):
    return ascdsl.loads(
        f"""flow.kernel (title="k") {{
  %x = flow.tensor : f32[256] (title="x", role="inout")
  flow.parameter (var="A", kind="dim")
  flow.task (title="t") {{
    %a = vec.buffer : f32 (size=1024, address=0)
    %b = vec.buffer : f32 (size=512, address=512)
    vec.load %a, %x (length=1024)
    vec.barrier (pipe="ALL")
    {first}
    vec.barrier (pipe="ALL")
    vec.Abs %a, %a (count=1)
    vec.barrier
    {second}
    vec.barrier (pipe="ALL")
    vec.store %x, %a (length=1024)
  }}
}}""",
        "cpu",
    )["k"]


def test_a_repeated_sequence_is_one_function():
    kernel = two_sequences(sequence("Abs", "a", "A"), sequence("Sqrt", "b", 2))
    assert kernel.source().count("::call(") == 1
    assert "each_row<AbsOp>(a_ub, A);" in kernel.source()
    assert "each_row<SqrtOp>(b_ub, 2);" in kernel.source()
    x = np.full(256, -4, np.float32)
    kernel(x, A=3)
    np.testing.assert_array_equal(x, np.repeat([4, 4, 2, np.nan], 64))


def test_sequences_that_differ_only_in_a_number_stay_apart():
    kernel = two_sequences(sequence("Abs", "a", "A"), sequence("Abs", "b", "A", size=32))
    assert "each_row" not in kernel.source()
