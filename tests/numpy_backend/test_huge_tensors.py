"""Tensors far too large to allocate, checked by address alone."""

import math
import random
from array import array
from collections import Counter, defaultdict
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from product_kernels import SOURCE as PRODUCTS
from product_kernels import plan_of
from vec_programs import DRAIN, kernel

import ascdsl
from ascdsl.backends.numpy import check_addresses
from ascdsl.backends.program import TaskFunction, TilingFunction
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import dtype_of, walk
from ascdsl.dtypes import BYTES
from ascdsl.errors import AscError

EXAMPLES = Path(__file__).parents[2] / "examples"
SOURCE = """
kernel map(x: f16[M, N], bias: f32[N]) -> (y: f16[M, N]) { y = x + bias }
kernel rows(x: f32[M, N]) -> (y: f32[M, N], total: f32[M]) { y = softmax(x); total = sum(x, axis=-1) }
kernel columns(x: bf16[M, N]) -> (y: f32[N]) { y = sum(x, axis=0) }
kernel middle(x: f32[A, M, N]) -> (y: f32[A, M, N]) { y = x - max(x, axis=1, keepdims=true) }
kernel whole(x: f16[M, N]) -> (y: f32[]) { y = max(x) }
"""
MODULE = ascdsl.loads(SOURCE)


@cache
def variant(name):
    return MODULE[name].variant({})


def fill(offset):
    return kernel(f"""
    %y = flow.tensor : f32[N] (title="y", role="out")
    flow.parameter (var="N")
    flow.task (title="t", cores=4) {{
      %a = vec.buffer : f32 (size=32768, address=0)
      vec.Duplicate %a (scalar=0.0, count=8192)
      {DRAIN}
      flow.for (var="i", start=8192 * core(), stop=N, step=32768) {{
        vec.store %y, %a (at=[{offset}, 0], length=4 * min(8192, N - i))
      }}
    }}""")


def test_an_offset_that_wraps_at_32_bits_is_found():
    check_addresses(fill("i"), {"N": 2**33 + 5})
    check_addresses(fill("wrap32(i)"), {"N": 2**31})
    with pytest.raises(AscError, match=r"out of bounds: vec.store on core 0 .* bytes -8589934592\.\."):
        check_addresses(fill("wrap32(i)"), {"N": 2**31 + 5})
    with pytest.raises(AscError, match=r"race: .* bytes 0\.\.19 of 'y'"):
        check_addresses(fill("wrap32(i) % 4294967296"), {"N": 2**32 + 5})


def test_with_every_trip_an_unwritten_output_is_found():
    with pytest.raises(AscError, match="output never written"):
        check_addresses(kernel('%y = flow.tensor : f32[4] (title="y", role="out")'), {}, trips=None)


@pytest.mark.parametrize("shape", [(2**20 + 1, 4099), (3, 2**31 + 7), (2**31 + 1, 3)])
def test_softmax_past_two_to_the_31(shape):
    softmax = ascdsl.load(EXAMPLES / "softmax.asc")["softmax"].variant({"T": "f16"})
    numbers = dict(zip("MN", shape, strict=True))
    check_addresses(softmax.lowered(), numbers)
    check_addresses(softmax.specialised(numbers).lowered(), numbers)


# Bytes 0..n-1 are each copied once if, and all but only if, the sum of BASE ** byte over every byte
# copied is that over 0..n-1. Each copy's share has a closed form.
PRIME, BASE = 2**32 - 5, 0x9E3779B1


def series(step, terms):
    ratio = pow(BASE, step, PRIME)
    return (pow(ratio, terms, PRIME) - 1) * pow(ratio - 1, -1, PRIME) % PRIME


def sum_of_powers(exponents):
    powers = np.ones(len(exponents), np.uint64)
    for shift in range(0, 40, 8):
        table = np.array([pow(BASE, digit << shift, PRIME) for digit in range(256)], np.uint64)
        powers = powers * table[np.asarray(exponents) >> shift & 255] % PRIME
    return int(powers.sum())


def fingerprints(lowered, numbers, titles):
    """Of every copy that every core makes to or from these tensors: no loop around one is sampled."""
    transfers = (op for op in walk(lowered.body) if isinstance(op, vec.Transfer))
    copies = {op for op in transfers if vec.storage(op.memory).title in titles}
    loops = {id(op) for op in walk(lowered.body) if isinstance(op, flow.For) and copies & set(walk(op.body))}
    starts = defaultdict(lambda: array("q"))

    def describe(op):
        if op in copies:
            start = op.at[op.memory_operand] * BYTES[dtype_of(op.memory)]
            return start, (vec.storage(op.memory).title, op.bursts, op.length, op.memory_gap)

    def visit(op, copy):
        starts[copy[1]].append(copy[0])

    for run in TilingFunction(lowered)(numbers).runs:
        function = TaskFunction(run.task, describe)
        for core in range(run.cores):
            function(run, core, visit, None, lambda loop, values: values if id(loop) in loops else ())
    sums = Counter()
    for (title, bursts, length, gap), found in starts.items():
        if length:
            sums[title] += sum_of_powers(found) * series(1, length) * series(length + gap, bursts)
    return {title: total % PRIME for title, total in sums.items()}


def test_the_fingerprint_tells_a_wrong_cover_from_a_right_one():
    right = {"y": series(1, 4 * 100_000)}
    assert fingerprints(fill("i"), {"N": 100_000}, "y") == right
    assert fingerprints(fill("select(i == 16384, 8192, i)"), {"N": 100_000}, "y") != right


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", MODULE)
@pytest.mark.slow
def test_any_extents_fit_the_chip_and_cover_each_element_once(name, seed):
    rng, subject = random.Random(f"{name} {seed}"), variant(name)
    bits = 33 if (name, seed) == ("map", 0) else rng.uniform(0, 33)
    cuts = sorted([0, bits, *(rng.uniform(0, bits) for _ in list(subject.parameters)[1:])])
    extents = [max(1, round(2 ** (b - a)) + rng.choice([-1, 0, 0, 1])) for a, b in pairwise(cuts)]
    numbers = dict(zip(subject.parameters, extents, strict=True))
    check_addresses(subject.lowered(), numbers, trips=1)
    sizes = {
        title: math.prod(shape) * BYTES[dtype_of(subject.tensors[title].result)]
        for title, shape in subject.shapes(numbers).items()
        if subject.tensors[title].role == "out" or name in ("columns", "whole")  # these read x just once
    }
    assert fingerprints(subject.lowered(), numbers, sizes) == {
        title: series(1, size) for title, size in sizes.items()
    }


def test_an_extent_that_must_be_a_multiple_is_given_as_the_author_wrote_it():
    source = "kernel k(x: nz i8[M, N]) -> (y: i8[M, N]) { y = x }"
    lowered = ascdsl.loads(source)["k"].variant({}).lowered()
    check_addresses(lowered, {"M": 1 << 20, "N": 1 << 13})
    with pytest.raises(AscError, match="N must be a multiple of 32"):
        check_addresses(lowered, {"M": 16, "N": 16})


def test_the_two_sides_of_a_ring_stay_in_step():
    lowered = ascdsl.loads(PRODUCTS, cores=2)["dequantised"].variant({}).lowered()
    for depth in (5000, 5300, 5600):
        numbers = {"B": 1, "M": 33, "K": depth, "N": 256}
        assert plan_of([run.task for run in TilingFunction(lowered)(numbers).runs]) == "operand ring"
        check_addresses(lowered, numbers)
