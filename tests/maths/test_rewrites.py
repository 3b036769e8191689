"""The tensor passes on whole kernels: they keep results, lines and names, and their work stays linear."""

import random

import numpy as np
import pytest
from maths.chip import on_chip, variant_of
from maths.formulas import INPUTS, formula

import ascdsl
from ascdsl.backends import reference
from ascdsl.dialects import tensor
from ascdsl.dialects.base import ops
from ascdsl.dialects.module import from_text, to_text
from ascdsl.diff import Case, Expectation
from ascdsl.diff.values import KINDS


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_random_formulas_stay_within_their_bounds(first):
    for seed in range(first, first + 30):
        chooser = random.Random(seed)
        text = formula(chooser, chooser.choice((1, 2, 3)))
        variant = variant_of(text, INPUTS)
        simplified = reference.prepare(variant.lowered("simplify"))
        for kind in KINDS:
            call = Case(
                variant, variant.numbers({"M": 12, "N": chooser.choice((1, 5, 40))}), kind, seed
            ).call()
            expectation = Expectation(call)
            assert expectation.judge(on_chip(call, np.random.default_rng(seed)))[1] is None, (text, kind)
            assert expectation.judge(call.run(simplified))[1] is None, (text, kind)
            bounds, y = expectation.bounds["y"], expectation.results["y"]
            assert (bounds.holds(y) | (bounds.nan & np.isnan(y))).all(), (text, kind)


def test_lines_and_names_survive():
    kernel = variant_of("act = gelu(x)\ny = softmax(act) + w").lowered("simplify")
    maths = [op for op in ops(kernel.body) if isinstance(op, tensor.Elementwise | tensor.Reduce)]
    assert {op.line for op in maths} == {2, 3}
    assert {op.result.name_hint: op.line for op in maths}.items() >= {"act": 2, "row_max": 3}.items()


def test_a_mean_is_the_same_however_it_is_written():
    body = "sum(x, axis=-1, keepdims=true) / N + mean(x, axis=-1, keepdims=true) * w"
    names = [op.name for op in ops(variant_of(body).lowered("simplify").body)]
    assert (names.count("tensor.reduce"), names.count("tensor.mul"), names.count("tensor.div")) == (1, 2, 0)


@pytest.mark.parametrize(("dtype", "subtractions"), [("f16", 2), ("f32", 3)])
def test_only_a_masked_row_that_can_overflow_is_halved(dtype, subtractions):
    variant = variant_of("log_softmax(where(iota(N) < 5, x, -inf), base=10)", f"x: {dtype}[M, N]")
    assert to_text(variant.lowered("simplify")).count("tensor.sub ") == subtractions


def test_a_long_chain_of_constants_stays_short():
    steps = [f"%c{n + 1} = tensor.{'mul' if n % 2 else 'add'} %c{n}, %c{n} : f32" for n in range(2000)]
    text = f"""flow.kernel (title="k") {{
        %y = flow.tensor : f32 (title="y", role="out")
        flow.parameter (var="s", kind="f32")
        %c0 = tensor.constant : f32 (value=s)
        {" ".join(steps)}
        tensor.write %y, %c2000
    }}"""
    simplified = to_text(ascdsl.loads(text)["k"].variant({}).lowered("simplify"))
    assert len(simplified) < 4 * len(text)
    kernel = ascdsl.loads(to_text(from_text(simplified)), backend="reference")["k"]
    assert (kernel(s=0.25), kernel(s=0.2), kernel(s=0.3)) == (0.25, 0, np.inf)
