"""The shapes and values that `ascdsl diff` makes up."""

import numpy as np
import pytest

import ascdsl
from ascdsl.backends.program import TilingFunction
from ascdsl.diff import Case, sweep
from ascdsl.diff.values import KINDS


def variant_of(text):
    return ascdsl.loads(text)["k"].variant({})


@pytest.mark.parametrize("body", ["softmax(x)", "x - mean(x, axis=0)"])
def test_every_task_is_reached(body):
    variant = variant_of(f"kernel k(x: f32[M, N]) -> (y: f32[M, N]) {{ y = {body} }}")
    cases, tiling = sweep(variant), TilingFunction(variant.lowered())
    grid = [{"M": 3**m, "N": 3**n} for m in range(13) for n in range(13 - m)]
    reachable = {run.task for numbers in grid for run in tiling(numbers).runs}
    assert {run.task for case in cases for run in tiling(case.numbers).runs} >= reachable
    assert {case.values for case in cases} == set(KINDS) - {"domain"}
    assert any(0 in case.numbers.values() for case in cases)


@pytest.mark.parametrize(
    "condition",
    [
        "N % 48 == 5",
        "M == 2 * N + 1",
        "(N % G == 0) & (G > 4)",
        "M * N == 720",
        "(s > 3) & (s < 3.5)",
        "n < -9",
    ],
)
def test_requirements_are_met(condition):
    signature = "(x: f32[M, N], G: dim, s: f32, n: i32) -> (y: f32[M, N])"
    cases = sweep(variant_of(f"kernel k{signature} {{ require {condition}; y = x * s + n }}"))
    assert all(eval(condition, dict(case.numbers)) for case in cases)
    assert len({(case.numbers["M"], case.numbers["N"]) for case in cases}) >= 3


@pytest.mark.parametrize(
    ("written", "offsets_of"),
    [("o", np.asarray), ("cumsum(pad(o, [[1, 0]]))", lambda lengths: np.cumsum([0, *lengths]))],
)
def test_offsets_are_plausible_and_wild(written, offsets_of):
    loop = f"for e, rows in segments({written}) {{ x[rows] += e }}"
    variant = variant_of(f"kernel k(inout x: f32[1000], o: i32[20]) {{ {loop} }}")

    def lengths(kind, seed=0):
        """With the rows before the first segment, and those after the last."""
        return np.diff([0, *offsets_of(Case(variant, {}, kind, seed).call().inputs["o"]), 1000])

    wild = {kind for kind in KINDS for seed in range(4) if lengths(kind, seed).min() < 0}
    assert wild == {"special", "extreme"}
    assert lengths("normal")[1:-1].sum() == 1000
    assert lengths("offset").max() > 900
    assert np.count_nonzero(lengths("ties")) <= 5


def test_fixed_extents_may_be_large():
    cases = sweep(variant_of("kernel k(x: f32[M, 151936]) -> (y: f32[M, 151936]) { y = x + 1 }"))
    assert any(case.numbers["M"] > 1 for case in cases)
    assert cases[0].numbers["M"] > 0


@pytest.mark.parametrize(
    "formula",
    [
        "log(a)",
        "log(a) + log(1 - a) * b",
        "sqrt(a - b)",
        "sqrt(1 - a * a)",
        "log(log(a)) * sqrt(-b)",
        "a / n",
        "log(a + b)",
    ],
)
def test_inputs_lie_in_the_domain_that_the_kernel_needs(formula):
    variant = variant_of(f"kernel k(a: f32[N], b: f32[N], n: i32[N]) -> (y: f32[N]) {{ y = {formula} }}")
    case = sweep(variant)[0]
    assert case.values == "domain"
    assert np.isfinite(case.call().run(variant.runner("reference"))["y"]).all()


def test_row_stores_get_repeated_indices_and_a_few_bad_ones():
    variant = variant_of("kernel k(inout t: f32[R, C], i: i64[N], r: f32[N, C]) { t[i] = r }")
    index = Case(variant, {"R": 500, "N": 400, "C": 2}).call().inputs["i"]
    good = index[(index >= 0) & (index < 500)]
    assert 100 < len(set(good)) < len(good) - 80 < 320
    assert {-1, 500, 2**32} <= set(index)


def test_values_include_the_kernels_own_constants():
    variant = variant_of(
        "kernel k(x: f32[M, K], m: f16[M]) -> (y: f32[M, K]) { y, _ = adjust_softmax_res(x, m, 0x7C01, 0) }"
    )
    assert 0x7C01 in Case(variant, {"M": 49, "K": 2}, "ties").call().inputs["m"].view(np.uint16)


def test_a_product_gets_the_shapes_that_matter_and_results_to_judge():
    variant = variant_of("kernel k(a: f16[M, K], b: f16[K, N]) -> (y: f32[M, N]) { y = a @ b }")
    cases, tiling = sweep(variant), TilingFunction(variant.lowered())
    shapes = {tuple(map(case.numbers.get, "MKN")) for case in cases}
    for wanted in ("M == 1 < K", "K == 0 < M * N", "K > 65535 > M > 1", "N > 65535", "min(M, K, N) > 512"):
        assert any(eval(wanted, dict(zip("MKN", shape, strict=True))) for shape in shapes), wanted
    assert {run.task for case in cases for run in tiling(case.numbers).runs} == set(variant.lowered().tasks)
    special = Case(variant, {"M": 49, "K": 100, "N": 70}, "special").call()
    assert 0.5 < np.isfinite(special.run(variant.runner("reference"))["y"]).mean() < 1
