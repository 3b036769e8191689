"""The tensor passes on whole kernels: they keep results, lines and names, and their work stays linear."""

import random
from collections import Counter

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
from ascdsl.passes.tensor.patterns import Pattern


@pytest.mark.parametrize("first", range(0, 120, 30))
@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("text", "is_kept"), [("abs(x) ** 2", False), ("abs(x) ** 3", True), ("abs(x) * x", True)]
)
def test_a_square_needs_no_abs(text, is_kept):
    assert ("tensor.abs" in to_text(variant_of(text).lowered("simplify"))) == is_kept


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


# Each builds a chain of `count` links, on which a careless driver would need a walk for each link.
CHAINS = {
    "plain": lambda count: "v = x\n" + "v = softmax(v * 0.5 - w)\n" * count + "y = v",
    "unused": lambda count: "v = x\n" + "v = v * v\n" * count + "y = where(true, w, v)",
    "commuted": lambda count: "a = x; b = x\n" + "a = exp(a + w); b = exp(w + b)\n" * count + "y = a - b",
}


@pytest.mark.parametrize("chain", CHAINS)
def test_the_work_is_linear(chain, monkeypatch):
    tried, original = Counter(), Pattern.match_and_rewrite

    def counting(*arguments):
        tried[count] += 1
        original(*arguments)

    monkeypatch.setattr(Pattern, "match_and_rewrite", counting)
    for count in (20, 60):
        variant_of(CHAINS[chain](count)).lowered("simplify")
    assert 0 < tried[60] < 3.5 * tried[20]


def test_a_magnitude_is_found_at_the_end_of_a_long_chain():
    kernel = variant_of("v = exp(x)\n" + "v = v * v\n" * 1200 + "y = abs(v)").lowered("simplify")
    assert "tensor.abs" not in to_text(kernel)
