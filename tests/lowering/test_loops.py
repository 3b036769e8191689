"""`range` loops against the same loops in NumPy, on chip and launched trip by trip."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from example_kernels import kernels, run

import ascdsl
from ascdsl.dialects.module import from_text, to_text
from ascdsl.diff import Case
from ascdsl.diff.compare import Expectation

RNG = np.random.default_rng(0)
BACKENDS = ("reference", "tiles", "numpy")


@cache
def module():
    return ascdsl.load(Path(__file__).with_name("loops.asc"), cores=3)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def check(name, given, expected, backends=BACKENDS):
    for backend in backends:
        results = run(module()[name], backend, **given)
        for output, wanted in expected.items():
            np.testing.assert_allclose(results[output], wanted, rtol=1e-5, atol=1e-5, err_msg=backend)


def launches(name, **numbers):
    return [launch.times for launch in module()[name].profile(**numbers).launches]


@pytest.mark.parametrize("shape", [(3, 5, 70), (2, 0, 9), (1, 3, 20000)])
def test_a_state_for_each_element_stays_on_chip(shape):
    x, a, y, h = normal(*shape), normal(*shape), np.zeros(shape), np.zeros(shape[::2])
    for t in range(shape[1]):
        y[:, t] = h = a[:, t] * h + x[:, t]
    check("decay", {"x": x, "a": a}, {"y": y, "last": h})
    report = module()["decay"].profile(**dict(zip("BLD", shape, strict=True)))
    assert (len(report.launches), report.workspace_bytes) == (1, 0)


@pytest.mark.parametrize(("shape", "most"), [((3, 100), 1), ((3, 30000), 3), ((0, 30000), 1)])
def test_rows_that_do_not_fit_go_through_the_workspace(shape, most):
    x, h = normal(*shape), np.zeros(shape[1:])
    for row in x:
        h = (h + row) / np.abs(h + row).sum(-1, keepdims=True)
    check("normalised", {"x": x}, {"y": h}, ["numpy"])
    assert max(launches("normalised", L=shape[0], N=shape[1])) == most


@pytest.mark.parametrize("steps", [-2, 4])
def test_loops_nest_and_count_down(steps):
    x = RNG.integers(-9, 9, (4, 5), np.int32)
    a, b = x, x * np.arange(4)[:, None]
    for _ in range(steps):
        a, b = b, a + b
    check("nested", {"x": x, "steps": steps}, {"y": a[::-1].cumsum(0)[::-1], "count": 8})
    assert launches("nested", L=4, steps=steps) == [1]


def test_a_trip_reads_what_earlier_ones_stored():
    c, table, index = normal(5, 70), normal(4, 70).astype(np.float16), np.int32([0, 3, 4, 1, 1])
    expected = c.astype(np.float64)
    for t in range(1, 5):
        expected[t] += expected[t - 1] / 2 + (table[index[t]] if index[t] < 4 else 0)
    check("in_place", {"c": c, "table": table, "index": index}, {"c": expected})
    assert launches("in_place", L=5) == [1]


def test_shapes_and_reals_may_change_from_trip_to_trip():
    x, seen, t = normal(4), normal(), np.arange(4)
    check(
        "prefixes",
        {"x": x, "seen": seen},
        {"y": x.cumsum(0) * 0.5**t + 2 * seen + t, "seen": 2 * seen + 4},
        (*BACKENDS, "cpu"),
    )
    whys = [launch.tasks[0].why for launch in module()["prefixes"].profile(L=4).launches]
    assert any("launched trip by trip: a shape on line" in why for why in whys)


def test_slots_that_may_repeat_keep_their_order():
    state, slots = normal(4, 8), np.int32([[0, 1], [1, 1], [2, 0], [0, -1]])
    expected, s = state.copy(), state[slots[:, 0]]
    for column in slots.T:
        s = s + 1
        expected[column[column >= 0]] = s[column >= 0]
    check("paged", {"state": state, "slots": slots}, {"state": expected})


def test_the_delta_rule_needs_one_launch_and_no_workspace():
    sizes = {"B": 256, "L": 4, "H": 32, "J": 16, "K": 128, "V": 128, "S": 1024, "scale": 1.0}
    report = kernels()["gated_delta_rule"].profile(T="bf16", U="bf16", accepted=None, **sizes)
    assert (len(report.launches), report.workspace_bytes) == (1, 0)
    assert report.time_us < 1.5 * report.floor_us


def test_a_call_that_breaks_the_promise_of_distinct_is_refused():
    kernel = ascdsl.loads("kernel k(i: distinct i32[N]) -> (y: i32[N]) { y = i }")["k"]
    assert run(kernel, "reference", i=np.int32([-1, 2, -1]))["y"].tolist() == [-1, 2, -1]
    with pytest.raises(ascdsl.AscError, match="'i' is declared distinct, but 2 repeats in it"):
        run(kernel, "reference", i=np.int32([2, 0, 2]))


@pytest.mark.parametrize(("index", "longest"), [("t + 1", 4), ("t * t", 3)])
def test_every_trip_must_stay_within_its_tensors(index, longest):
    body = f"s = 0.0; for t in range(n) {{ s += x[{index}] }}; y = s"
    kernel = ascdsl.loads(f"kernel k(x: f32[N], n: i32) -> (y: f32[]) {{ {body} }}")["k"]
    assert run(kernel, "reference", x=np.ones(5, np.float32), n=longest)["y"] == longest
    assert run(kernel, "reference", x=np.ones(0, np.float32), n=0)["y"] == 0
    with pytest.raises(ascdsl.AscError, match="must lie within the extent N"):
        run(kernel, "reference", x=np.ones(5, np.float32), n=longest + 1)


@pytest.mark.parametrize("level", ["tensor", "outline-loops", "nest", "tile"])
def test_saved_ir_reads_back(level):
    text = module()["normalised"].ir(level)
    assert to_text(from_text(text)) == text


def test_intervals_stay_tight_over_many_trips():
    variant = module()["normalised"].variant({})
    call = Case(variant, {"L": 30, "N": 9}).call()
    runner = variant.runner("reference")

    def off(numbers, tensors):
        runner(numbers, tensors)
        tensors["y"] *= 1.002

    expectation = Expectation(call)
    assert expectation.run("right", runner).ok
    assert not expectation.run("off", off).ok


def test_a_kernel_may_loop_over_segments_too():
    x, inside = normal(6, 4), np.float32([0, 1, 1, 1, 1, 0])[:, None]
    expected = {"y": (x + (np.arange(6) > 1)[:, None]) * inside, "z": (x - x.max(0).clip(0)) * inside}
    check("beside_segments", {"x": x, "offsets": np.int32([1, 2, 5])}, expected, ("reference", "numpy"))


def test_a_shift_register_stays_on_chip():
    x = np.pad(normal(5, 9), [(2, 0), (0, 0)])
    check("window", {"x": x[2:]}, {"y": x[2:] + x[1:-1] + x[:-2]}, ["numpy"])
    assert launches("window", L=5) == [1]
