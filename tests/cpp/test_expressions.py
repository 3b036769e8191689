"""Printed expressions compute what `symbolic` says, on the host and on a core."""

import itertools
import math
import random

import numpy as np
import pytest
from vec_programs import DRAIN, kernel

from ascdsl.backends import cpu
from ascdsl.symbolic.expr import evaluate
from ascdsl.symbolic.functions import FUNCTIONS
from ascdsl.symbolic.text import parse

ON_REALS = [name for name, f in FUNCTIONS.items() if f.result == "real" and name != "to_real"]
SPELT_AS_OPERATORS = {"floordiv", "mod", "le", "lt", "eq", "and", "or", "core"}
BINARY = ("fadd", "fsub", "fmul", "fdiv", "fpow", "fmax", "fmin")
REALS = [f"{name}(x, y)" if name in BINARY else f"{name}(x)" for name in ON_REALS] + [
    "fsub(x, fsub(y, -1.5))",
    "fdiv(x, fmul(y, to_real(n)))",
    "select(flt(x, y) || feq(x, 0.0), fadd(x, -inf), nan)",
    "to_real(to_int(x))",
    "to_real(select(fle(x, x), f32_bits(x), 0) % 4096)",
]


def random_integer(rng, depth):
    if depth == 0:
        return rng.choice(["n", "m", "signed(i)", "signed(j)", str(rng.choice([0, 1, 2, 3, 8, -4]))])
    a, b, c = (random_integer(rng, rng.randrange(depth)) for _ in range(3))
    condition = rng.choice(
        [f"({a} < {b})", f"({a} != {b})", f"not({a})", f"({a} <= {b} && {c} || {b} == {c})"]
    )
    return rng.choice([
        *(f"({a} {sign} {b})" for sign in ("+", "-", "*", "//", "%")),
        *(f"{name}({a}, {b})" for name in ("min", "max", "ceildiv")), f"align({a}, signed(j))",
        f"ceildiv({a}, m + 1)", f"(n % max({b}, 3))", f"align({a}, 32)", "align(n, 24)", f"log2ceil({a})",
        f"shl({a}, m % 5)", f"wrap32({a} * 1000003)", f"select({condition}, {b}, {c})", condition,
        f"(select({condition}, 70000, 3) * 70000 // 4096)", f"(({a} < {b}) * 2000000000 * 2 // 65536)",
    ])  # fmt: skip


def evaluator(texts, dtype, where):
    """Runs a kernel that stores each expression, computed by the tiling function or by the core."""
    lets = [f'flow.let (var="e{k}", value={text})' for k, text in enumerate(texts)]
    fills = [f"vec.Duplicate %b (at=[{8 * k}], scalar=e{k}, count=1)" for k in range(len(texts))]
    kinds = {"n": "dim", "m": "dim", "i": "i32", "j": "i32", "x": "f32", "y": "f32"}
    lines = [
        f'%out = flow.tensor : {dtype}[{len(texts)}] (title="out", role="out")',
        *(f'flow.parameter (var="{name}", kind="{kind}")' for name, kind in kinds.items()),
        *lets * (where == "host"),
        f'flow.task (title="t") {{ %b = vec.buffer : {dtype} (size={32 * len(texts)}, address=0)',
        *lets * (where == "core"),
        *fills,
        DRAIN,
        f"vec.store %out, %b (bursts={len(texts)}, length=4) }}",
    ]
    runner = cpu.prepare(kernel("\n".join(lines)))

    def run(numbers):
        out = np.zeros(len(texts), {"i32": np.int32, "f32": np.float32}[dtype])
        runner(dict.fromkeys(kinds, 0) | numbers, {"out": out})
        return out

    return run


@pytest.mark.parametrize("where", ["host", "core"])
def test_integers(where):
    rng = random.Random(1)
    texts = [random_integer(rng, 4) for _ in range(300)]
    texts += [
        "block_lanes(n % 9)",
        "lane_range(signed(j), n)",
        "lane_range(m, 70)",
        "lane_range(n, signed(i))",
    ]
    assert all(name in str(texts + REALS) for name in FUNCTIONS.keys() - SPELT_AS_OPERATORS)
    run, values = evaluator(texts, "i32", where), list(map(parse, texts))
    for n, m, i, j in [(0, 0, 0, 0), (7, 3, -7, 2), (64, 1, 5, -3), (1, 100, -64, -8), (33, 32, 31, 1)]:
        numbers = {"n": n, "m": m, "i": i, "j": j}
        for text, value, got in zip(texts, values, run(numbers), strict=True):
            assert got == FUNCTIONS["wrap32"].evaluate(evaluate(value, numbers)), (text, numbers)


def test_reals():
    run, values = evaluator(REALS, "f32", "core"), list(map(parse, REALS))
    xs = [0.0, -1.0, 2.5, -0.3, 65520.0, 1e-7, 1.00390625, 3.4e38, 1e300, math.inf, -math.inf, math.nan]
    for x, y in itertools.product(xs, [0.0, -3.0, 0.5, math.nan]):
        numbers = {"x": x, "y": y, "n": 3}
        with np.errstate(over="ignore"):
            expected = np.array([evaluate(value, numbers) for value in values]).astype(np.float32)
        for text, got, wanted in zip(REALS, run(numbers), expected, strict=True):
            assert got == wanted or (np.isnan(got) and np.isnan(wanted)), (text, numbers)
