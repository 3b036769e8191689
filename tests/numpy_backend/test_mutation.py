"""A sample of `benchmarks/mutation.py`."""

import random
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from mutants import CHANGED, INPUTS, PADDING, REDUNDANT, REPORTED, SAME, SURVIVED, Mutant, Subject
from product_kernels import PLANS, SOURCE, plan_of
from vec_programs import DRAIN

import ascdsl
from ascdsl.backends.numpy.simulator import Simulator
from ascdsl.dialects import cube, vec
from ascdsl.dialects.base import ops, walk

EXAMPLES = Path(__file__).parents[2] / "examples"


def subject(file, name, **numbers):
    variant = ascdsl.load(EXAMPLES / file, cores=2)[name].variants({})[0]
    return Subject(variant, variant.numbers(numbers))


@pytest.mark.parametrize(
    ("file", "name", "numbers"),
    [
        ("softmax.asc", "softmax", {"M": 49, "N": 100}),
        ("softmax.asc", "softmax", {"M": 1, "N": 70001}),
        ("layer_norm.asc", "layer_norm", {"B": 90, "N": 1000}),
        ("rotary.asc", "rotary_half", {"M": 9, "H": 3, "D": 20, "P": 7}),
        ("dropout.asc", "dropout", {"M": 49, "N": 100, "keep_prob": 0.5}),
    ],
)
@pytest.mark.slow
def test_no_mutant_survives(file, name, numbers):
    lowered = subject(file, name, **numbers)
    assert_none_survives(lowered, lowered.mutants())


@pytest.mark.slow
def test_no_mutant_survives_in_a_loop_over_segments():
    source = """kernel k(w: f32[6, 8], offsets: i32[7], inout x: f32[30, 8]) {
        for e, rows in segments(offsets) { x[rows] = x[rows] * w[e] + len(rows) }
    }"""
    lowered = Subject(ascdsl.loads(source, cores=1)["k"].variant({}), {})
    in_loop = set(walk(list(ops(lowered.kernel.body))[-1].body))
    assert_none_survives(lowered, [mutant for mutant in lowered.mutants() if mutant.op in in_loop])


def test_no_mutant_survives_in_a_sort():
    source = "kernel k(x: f16[2, 150]) -> (i: i32[2, 150]) { i = argsort(x) }"
    lowered = Subject(ascdsl.loads(source, cores=1)["k"].variant({}), {})
    assert_none_survives(lowered, lowered.mutants())


@cache
def product(plan):
    name, cores, numbers = PLANS[plan]
    lowered = Subject(ascdsl.loads(SOURCE, cores=cores)[name].variant({}), numbers)
    assert plan_of(lowered.kernel.tasks) == plan
    return lowered


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.slow
def test_no_mutant_survives_in_a_product(plan):
    lowered = product(plan)
    assert_none_survives(lowered, lowered.mutants())


@pytest.mark.parametrize("plan", ["result ring", "operand ring"])
def test_a_ring_needs_every_flag(plan, monkeypatch):
    lowered = product(plan)
    flags = lowered.whole_flags()
    assert {lowered.outcome(flag) for flag in flags} == {REPORTED}
    _, _ = counters = [flag for flag in flags if isinstance(flag.ops[0], cube.CrossCoreFlag)]
    for counter in counters:
        with counter.applied(), pytest.raises(ascdsl.AscError, match=r"race: .* no cross-core flag orders"):
            lowered.call(*INPUTS[0]).run(Simulator(lowered.kernel))
    # Were the backend blind to races, the brute-force check must not call any redundant.
    monkeypatch.setattr(lowered, "_shows", lambda mutant, tried: None)
    assert {lowered.outcome(flag) for flag in flags} == {SURVIVED}
    assert {execution.race() for execution in lowered._executions} == {None}


def assert_none_survives(lowered, mutants):
    removals = [mutant for mutant in mutants if not mutant.field]
    assert any(isinstance(mutant.op, vec.Barrier) for mutant in removals)
    removed = {mutant: lowered.outcome(mutant) for mutant in removals}
    assert [str(mutant) for mutant, outcome in removed.items() if outcome not in (REPORTED, REDUNDANT)] == []
    assert Counter(removed.values())[REDUNDANT] <= len(removals) // 4
    disturbances = random.Random(0).sample([mutant for mutant in mutants if mutant.field], 12)
    outcomes = {str(mutant): lowered.outcome(mutant) for mutant in disturbances}
    assert [mutant for mutant, outcome in outcomes.items() if outcome == SURVIVED] == []
    assert Counter(outcomes.values())[REPORTED]


def test_one_barrier_before_all_the_writes_of_unpadded_rows_is_not_enough():
    source = "kernel k(x: f32[M, N], b: f32[M]) -> (y: f32[M, N]) { y = x + b[:, None] }"
    lowered = Subject(ascdsl.loads(source)["k"].variant({}), {"M": 3000, "N": 100})
    barrier = [op for op in walk(lowered.kernel.body) if isinstance(op, vec.Barrier)][-1]
    rounds = barrier.parent_op()
    rounds.parent.insert_op_before(rounds.body.detach_op(barrier), rounds)
    with pytest.raises(ascdsl.AscError, match=r"race: vec\.Add .* writes part of the block"):
        lowered.call(*INPUTS[0]).run(Simulator(lowered.kernel))


def test_the_mutation_test_can_fail(monkeypatch):
    lowered = subject("softmax.asc", "softmax", M=49, N=100)
    removals = [mutant for mutant in lowered.mutants() if not mutant.field]
    reported = [mutant for mutant in removals if lowered.outcome(mutant) == REPORTED]
    # Were the results not compared, the proof of padding must not excuse those that change one.
    changing = [mutant for mutant in lowered.mutants()[::4] if lowered._shows(mutant, INPUTS[:1]) == CHANGED]
    monkeypatch.setattr(lowered, "_shows", lambda mutant, tried: None)
    assert changing and {lowered.outcome(mutant) for mutant in changing} == {SURVIVED}
    # Were the backend blind to races, the brute-force check must not call their barriers redundant.
    assert any(isinstance(mutant.op, vec.Barrier) for mutant in reported)
    assert {lowered.outcome(mutant) for mutant in reported} == {SURVIVED}


def test_a_spare_barrier_is_shown_to_be_redundant():
    lowered = subject("softmax.asc", "softmax", M=49, N=100)
    barrier = next(op for op in walk(lowered.kernel.body) if isinstance(op, vec.Barrier))
    barrier.parent.insert_op_before(spare := vec.Barrier(), barrier)
    assert lowered.outcome(Mutant(spare)) == REDUNDANT


def test_only_a_lane_that_no_output_needs_is_padding():
    def outcome(count):
        text = f"""flow.kernel (title="k") {{
          %x = flow.tensor : f32[5] (title="x", role="inout")
          flow.task (title="t") {{
            %a = vec.buffer : f32 (size=32, address=0)
            vec.load %a, %x (length=20) {DRAIN} vec.Exp %a, %a (count={count}) {DRAIN}
            vec.store %x, %a (length=20)
          }}
        }}"""
        lowered = Subject(ascdsl.loads(text)["k"].variant({}), {})
        return lowered.outcome(next(mutant for mutant in lowered.mutants() if mutant.field == "count"))

    assert (outcome(6), outcome(5)) == (PADDING, CHANGED)


def test_only_a_zero_may_drop_out_of_a_sum(monkeypatch):
    def outcome(last_lane):
        text = f"""flow.kernel (title="k") {{
          %x = flow.tensor : f32[5] (title="x", role="inout")
          flow.task (title="t") {{
            %a = vec.buffer : f32 (size=32, address=0)
            %sum = vec.buffer : f32 (size=32, address=32)
            vec.load %a, %x (length=20) {DRAIN} vec.Duplicate %a (scalar={last_lane}, bits=[32, 0]) {DRAIN}
            vec.WholeReduceSum %sum, %a (mask=6) {DRAIN}
            vec.store %x, %sum (length=4)
          }}
        }}"""
        lowered = Subject(ascdsl.loads(text)["k"].variant({}), {})
        monkeypatch.setattr(lowered, "_shows", lambda mutant, tried: None)
        return lowered.outcome(next(mutant for mutant in lowered.mutants() if mutant.field == "mask"))

    assert (outcome("0.0"), outcome("1.0")) == (SAME, SURVIVED)
