"""How `cann_bench.py` turns the benchmark's cases into calls of its kernels, and judges them."""

import json

import numpy as np
import pytest

import ascdsl

NORM = {"dtypes": ["float32"], "attrs": {"scalar": 2}, "value_ranges": [-1, 1]}


def cases_file(folder, **operators):
    common = {"attrs": {}, "baseline_us": 10, "baseline_kind": "measured"}
    entries = {
        name: {"attr_defaults": {}, "threshold_overrides": {}, "cases": [common | case for case in cases]}
        for name, cases in operators.items()
    }
    (file := folder / "cases.json").write_text(json.dumps({"ops": entries}))
    return str(file)


def test_a_list_costs_a_launch_for_each_tensor(benchmark, capsys, tmp_path):
    file = cases_file(tmp_path, foreach_norm=[NORM | {"id": 3, "shapes": [[[8, 8], [5000]]]}])
    assert not benchmark("cann_bench").main([file])
    norm = ascdsl.load(benchmark("operator_cases").KERNELS)["foreach_norm"]
    both = sum(norm.profile(T="f32", p=2.0, B=count).time_us for count in (64, 5000))
    assert f"Like for like, 1 cases: an estimated speed-up of {10 / both:.2f}" in capsys.readouterr().out


def test_cases_that_are_left_out_or_unlike_are_named_with_their_reasons(benchmark, capsys, tmp_path):
    pair = {"shapes": [[4, 8], [4, 8]], "dtypes": ["int64"] * 2, "value_ranges": [[0, 9]] * 2}
    both_stretch = pair | {"shapes": [[4, 1], [1, 8]]}
    maximum = [both_stretch | {"id": 2}, both_stretch | {"id": 19}]
    file = cases_file(tmp_path, maximum=maximum, foreach_norm=[NORM | {"id": 13, "shapes": [[[64]]]}])
    assert not benchmark("cann_bench").main([file])
    printed = " ".join(capsys.readouterr().out.split())
    assert "Left out, 2 of 3 cases" in printed
    assert "| maximum | 2, 19 | operators.asc has no kernel for this broadcast |" in printed
    assert "| foreach_norm | 13 | one kernel sums and another takes the root |" in printed
    assert "Like for like" not in printed


@pytest.mark.parametrize(
    "operator",
    [
        "apply_rotary_pos_emb",
        "cross_entropy_loss",
        "maximum",
        "dequant_swiglu_quant",
        "moe_finalize_routing",
        "moe_re_routing",
        "transpose",
        "strided_slice",
        "cummin",
        "quant_matmul",
        "weight_quant_batch_matmul",
        "grouped_matmul",
        "grouped_matmul_swiglu_quant",
    ],
)
@pytest.mark.parametrize("is_odd", [False, True])
def test_a_kernel_passes_by_its_formula_and_a_wrong_result_fails(benchmark, monkeypatch, operator, is_odd):
    cases, script = benchmark("operator_cases"), benchmark("cann_bench")
    monkeypatch.setattr(script, "CHUNK", 100)
    inputs, attributes = next(
        row[1:] for row in cases.own_inputs((3, 8, 20), "f16", is_odd) if row[0] == operator
    )
    case = cases.Case(operator, 1, [inputs], attributes, {"i8": 1})
    (call,), kernel, rng = case.calls(), ascdsl.load(cases.KERNELS)[case.kernel], np.random.default_rng(0)
    arrays = script.draw_inputs(call, rng)
    bound = kernel.bind(kernel.by_name(arrays, call.arguments))
    right = bound.run(bound.variant.runner("reference"))
    wrong = {name: array.copy() for name, array in right.items()}
    wrong[next(iter(wrong))].flat[-5:] = 99  # the standard forgives two errors near zero
    failures = script.judge(case, call, bound, {"right": right, "wrong": wrong})
    assert failures["wrong"] and not failures["right"]
