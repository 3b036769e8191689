"""Each term of the model on a hand-written vec program, against figures worked out by hand."""

from dataclasses import fields, replace

import pytest
from pytest import approx

from ascdsl.dialects import flow
from ascdsl.dialects.module import from_text
from ascdsl.profile import profile
from ascdsl.profile.assumptions import PESSIMISTIC, USUAL
from ascdsl.targets import DEFAULT_SOC, SOCS
from ascdsl.targets.costs import Costs

MB = 1 << 20
HBM = 1.425e6  # bytes a microsecond
EMPTY_TASK_LINES = 8 / 32 + 0.5
BUFFERS = """
    %a = vec.buffer : f32 (size=32768, address=0)
    %b = vec.buffer : f32 (size=32768, address=65792)
    %c = vec.buffer : f32 (size=32768, address=131072)
    %h = vec.view %c : f16
"""


def task(body, cores=1, launch=0):
    return f'flow.task (title="t", cores={cores}, launch={launch}) {{ {BUFFERS} {body} }}'


def estimate(*tasks, size=MB, assumptions=USUAL, sample=True):
    text = f"""flow.kernel (title="k") {{
        %x = flow.tensor : f32[{size // 4096}, 1024] (title="x")
        %index = flow.tensor : i32[4096] (title="index")
        %y = flow.tensor : f32[{size // 4}] (title="y", role="out")
        {" ".join(tasks)}
    }}"""
    return profile(flow.kernels(from_text(text))[0], {}, assumptions, sample=sample)


def line_us(cores):
    return 0.06 + 0.004 * cores


def least_fixed_us(cores):
    return 1.2 + 0.04 * cores + EMPTY_TASK_LINES * line_us(cores)


def instructions(body, host=""):
    """How much code the body adds to a task."""
    full, empty = (estimate(host, task(each)).launches[0].core.code_instructions for each in (body, ""))
    return full - empty


def sweep(size, body, cores=48):
    """`body` for every 32 KiB of a tensor. `i` is an offset in elements."""
    return f'flow.for (var="i", start=core() * 8192, stop={size // 4}, step={cores * 8192}) {{ {body} }}'


LOAD = "vec.load %a, %x (at=[0, i], length=32768)"
STORE = "vec.store %y, %a (at=[i, 0], length=32768)"
ADD = "vec.Add %c, %a, %b (mask=64, repeats=100)"


@pytest.mark.parametrize(
    ("body", "cycles"),
    [
        (ADD, 100 + 22),
        (ADD + ADD, 200 + 22),
        (ADD + "vec.barrier" + " " + ADD, 200 + 44),
        (ADD + 'vec.set (event="V_MTE3")' + ADD, 200 + 44),
        ("vec.Add %c, %a, %b (mask=64)" + ADD, 3 + 100 + 22),
        ("vec.Add %c, %a, %b (mask=64)", 1 + 22),
        ("vec.Add %c, %a, %b (count=6400)", 100 + 22 + 4),
        ("vec.Add %c, %a, %b (count=6401)", 101 + 22 + 4 + 15),
        ("vec.Add %c, %a, %b (mask=63, repeats=100)", 100 + 22 + 15),
        ("vec.Add %c, %a, %b (bits=[block_lanes(3), 0], repeats=100)", 100 + 22 + 15),
        ("vec.counter (count=64000) { vec.Add %c, %a, %b (strides=[0, 0, 0]) }", 1000 + 22 + 4),
        ("vec.Add %c, %a, %b (count=0) vec.Add %c, %a, %b (mask=0)", 0),
        ("vec.Exp %c, %a (mask=64, repeats=100)", 200 + 28),
        ("vec.Exp %h, %h (mask=128, repeats=100)", 400 + 28),
        ('vec.Cast %h, %a (mode="RINT", mask=64, repeats=100)', 50 + 20),
        ('vec.Cast %a, %h (mode="NONE", mask=64, repeats=100)', 100 + 20),
        ("vec.WholeReduceSum %c, %a (mask=64, repeats=100)", 700 + 32),
        ("vec.Brcb %c, %a (repeats=100)", 100 + 13),
    ],
)
def test_vector_cycles(body, cycles):
    assert estimate(task(body)).vector_cycles == cycles


@pytest.mark.parametrize(
    ("instruction", "factor"),
    [
        ("Add %c, %a, %a (", 1),
        ("Add %c, %a, %b (at=[0, 0, 64],", 2),
        ("Div %c, %a, %b (at=[0, 0, 64],", 2),
        ("Add %c, %a, %b (at=[0, 0, 8],", 1.75),
        ("Add %c, %a, %b (strides=[8, 8, 0],", 1.75),
        ("Abs %a, %a (at=[4096, 0],", 1),
        ("Abs %a, %a (at=[4160, 0],", 1),
        ("Abs %a, %a (at=[4104, 0],", 1.75),
        ("Abs %c, %a (at=[8, 0],", 1),
        ("Abs %c, %a (blocks=[1, 8],", 4),
        ("Abs %c, %a (blocks=[16, 1],", 8),
        ("Abs %c, %a (blocks=[17, 0],", 1),
        ("Axpy %c, %a (scalar=2.0,", 2),
    ],
)
def test_bank_conflicts_follow_from_addresses(instruction, factor):
    report = estimate(task(f"vec.{instruction} mask=64, repeats=16)"))
    assert [entry["conflict"] for entry in report.to_json()["launches"][0]["instructions"]] == [factor]


def test_a_group_of_loads_pays_one_latency_and_each_store_its_own():
    load, done = "vec.load %a, %x (length=10000)", 'vec.set (event="MTE2_V") vec.wait (event="MTE2_V")'
    copies, latency = 0.1 + 0.05, 0.15 + 0.003 / 2  # the second hits L2
    assert estimate(task(load + load + done)).busy_us["load"] == approx(copies + latency)
    assert estimate(task(2 * (load + done))).busy_us["load"] == approx(copies + 2 * latency)
    assert estimate(task(2 * "vec.store %y, %a (length=13500)")).busy_us["store"] == approx(2 * (0.1 + 0.08))


def test_pipes_overlap_unless_a_flag_or_barrier_joins_them():
    load, add = "vec.load %a, %x (length=30000)", "vec.Add %c, %a, %b (mask=64, repeats=248)"

    def core_us(between):
        """From the start of the load."""
        core = estimate(task(load + between + add)).launches[0].core
        return (core.cycles - min(span.start for span in core.spans if span.pipe == "MTE2")) / 1800

    assert core_us("") == approx(0.45, abs=0.01)
    assert core_us('vec.set (event="MTE2_V") vec.wait (event="MTE2_V")') == approx(0.45 + 0.15, abs=0.01)
    assert core_us('vec.barrier (pipe="ALL")') == approx(0.453 + 60 / 1800 + 0.15, abs=0.01)


def test_the_scalar_pipe_limits_a_loop_of_tiny_instructions():
    report = estimate(task('flow.for (var="i", stop=1000000) { vec.Add %c, %a, %b (mask=64) }'))
    assert report.limit == "scalar"
    assert report.launches[0].core.cycles == approx((5 + 1.5 + 2) * 1e6, rel=1e-4)  # trip, call and mask


def test_the_slowest_core_need_not_be_the_first():
    report = estimate(task(f'flow.for (var="i", stop=select(core() == 5, 9, 1)) {{ {ADD} }}', cores=8))
    assert (report.launches[0].slowest_core, report.vector_cycles) == (5, 922)


@pytest.mark.parametrize(
    ("copy", "bursts"),
    [
        ("load %a, %x (at=[0, 128], bursts=10, length=1024)", 0),
        ("load %a, %x (at=[0, 1], bursts=10, length=1024)", 10),
        ("load %a, %x (bursts=10, length=1280)", 5),
        ("load %a, %x (bursts=100, length=128)", 0),
        ("load %a, %x (bursts=64, length=4)", 62),
        ("store %y, %a (at=[1, 0], bursts=10, length=1024)", 10),
    ],
)
def test_misaligned_bursts_cost_a_line(copy, bursts):
    assert estimate(task("vec." + copy)).launches[0].memory.misaligned == 512 * bursts


@pytest.mark.parametrize("size", [16 * MB, 128 * MB, 1024 * MB])
@pytest.mark.parametrize("bypass", [False, True])
def test_the_chip_term(size, bypass):
    report = estimate(task("vec.bypass_l2 %x " * bypass + sweep(size, LOAD + STORE), cores=48), size=size)
    overflow = max(0, size - 192 * MB)
    spill = max(size * min(1, size / 250e6), overflow)
    assert report.time_us == approx(1.2 + 48 * 0.04 + report.cold_start_us + (size + spill) / HBM)
    assert report.deferred_us == approx(bypass * (spill - overflow) / HBM)
    assert report.limit == "memory"
    assert report.floor_us < report.time_us


def test_pessimistic_assumptions():
    report = estimate(task(sweep(16 * MB, LOAD + STORE), cores=48), size=16 * MB, assumptions=PESSIMISTIC)
    assert report.time_us == approx(1.2 + 48 * 0.12 + 32 * MB / HBM)
    usual, far_end = (estimate(task(200 * ADD, 48), assumptions=each) for each in (USUAL, PESSIMISTIC))
    assert far_end.cold_start_us == approx(1.4 * usual.cold_start_us)


@pytest.mark.parametrize("cores", [1, 48])
def test_the_cold_start_is_for_each_line_that_runs_however_often(cores):
    def cold_start_us(body):
        return estimate(task(body, cores)).cold_start_us

    one, more = cold_start_us(ADD), cold_start_us(65 * ADD)
    assert more - one == approx(64 * (1.5 + 2) / 32 * line_us(cores))
    looped = 'flow.for (var="i", stop={}) {{ {} }}'.format
    assert cold_start_us(looped(1, ADD)) == cold_start_us(looped(100000, ADD))
    assert cold_start_us(looped(0, ADD)) == cold_start_us(looped(0, 65 * ADD))
    skipped = "flow.if (condition=core() == 99) {{ {} }}".format
    assert cold_start_us(skipped(ADD)) == cold_start_us(skipped(65 * ADD))


def test_a_name_from_the_host_is_an_argument_and_a_tasks_arithmetic_is_code():
    inputs = 'flow.let (var="a", value=70) flow.let (var="b", value=9)'
    let, use = 'flow.let (var="n", value=min(a, b))', "vec.Add %c, %a, %b (count=n)"
    assert instructions(use, inputs + let) == instructions("vec.Add %c, %a, %b (count=9)") + 1.5
    assert instructions(let + use, inputs) == instructions(use, inputs + let) + 1.5 + 2 * 1.25
    assert instructions(let, inputs) == 0  # nothing uses it
    twice = 2 * "vec.Add %c, %a, %b (count=min(a, b))"
    assert instructions(twice, inputs) == instructions(let + 2 * use, inputs)


def test_only_a_division_by_a_variable_is_slow():
    def cycles(divisor):
        body = f'flow.for (var="i", stop=100) {{ vec.Add %c, %a, %b (count=i // {divisor}) }}'
        return estimate('flow.let (var="n", value=8)', task(body)).launches[0].core.scalar_cycles

    assert cycles("n") - cycles(8) == approx(100 * (20 + 1.25) + 1.5)


@pytest.mark.parametrize(("calls", "waited_for"), [(16, 0), (17, 1), (40, 24)])
def test_a_full_queue_holds_back_a_later_load(calls, waited_for):
    """Each call is two entries, with its mask."""
    core = estimate(task(calls * ADD + " vec.load %a, %x (length=32)")).launches[0].core
    load = min(span.start for span in core.spans if span.pipe == "MTE2")
    ends = [span.end for span in core.spans if span.name == "Add"]
    assert sum(end <= load for end in ends) == waited_for
    assert (core.stalled_cycles > 0) == (waited_for > 0)


@pytest.mark.parametrize(("start", "copy_us"), [("0", 28000 * 48 / 560e3), ("core() * 8192", 28000 / 100e3)])
def test_cores_that_read_the_same_bytes_queue_for_them(start, copy_us):
    report = estimate(
        task(f"vec.bypass_l2 %x vec.load %a, %x (at=[0, {start}], length=28000)", 48), size=2 * MB
    )
    assert report.busy_us["load"] == approx(copy_us + 0.15 + 48 * 0.003)


@pytest.mark.parametrize(("size", "hits"), [(64 * MB, 1), (256 * MB, 0)])
def test_a_second_pass_hits_only_if_the_tensor_fits_l2(size, hits):
    once = sweep(size, LOAD)
    assert estimate(task(once + once, 48), size=size).launches[0].memory.l2_hits == hits * size
    first, second = estimate(task(once, 48), task(once, 48, launch=1), size=size).launches
    assert (first.memory.l2_hits, second.memory.l2_hits) == (0, hits * size)


def test_a_prompt_second_read_hits_however_large_the_tensor_unless_it_bypasses():
    twice, size = sweep(1024 * MB, LOAD + LOAD), 1024 * MB
    assert estimate(task(twice, 48), size=size).launches[0].memory.l2_hits == size
    assert estimate(task("vec.bypass_l2 %x " + twice, 48), size=size).launches[0].memory.hbm_read == 2 * size


def test_each_launch_has_its_cost_and_the_floor_has_one():
    report = estimate(task(ADD, 48), task(ADD, 10, launch=1))
    assert [launch.launch_us for launch in report.launches] == approx([3.12, 1.6])
    assert report.floor_us == approx(least_fixed_us(1))


def test_the_floor_does_not_depend_on_the_tiling():
    size = 64 * MB
    good = estimate(task(sweep(size, LOAD + STORE), 48), size=size)
    wasteful = estimate(
        task(sweep(size, LOAD, 1)), task(sweep(size, LOAD + LOAD + STORE, 3), 3, 1), size=size
    )
    chip = (size + size * size / 250e6) / HBM
    assert good.floor_us == approx(wasteful.floor_us) == approx(least_fixed_us(12) + chip)
    assert good.all_cores_floor_us == approx(least_fixed_us(48) + chip)


def test_a_table_counts_only_the_rows_that_are_looked_up():
    body = """flow.for (var="i", start=core(), stop=4096, step=48) {
        flow.read %index (var="row", at=i)
        flow.if (condition=0 <= signed(row) && signed(row) < 262144) {
            vec.load %a, %x (at=[0, row * 1024], length=4096)
        }
    }"""
    report = estimate(task(body, 48), size=1024 * MB)
    assert report.launches[0].memory.hbm_read == approx(4096 * 4100, rel=0.01)
    assert report.all_cores_floor_us == approx(least_fixed_us(48) + 4096 * 4100 / HBM, rel=0.01)
    assert report.busy_us["scalar"] > 86 * 0.15  # every read is of a new line


def test_scalar_reads_of_one_line_wait_for_it_once():
    body = 'flow.for (var="i", stop=4096) { flow.read %index (var="row", at=i) }'
    assert estimate(task(body)).launches[0].core.cycles == approx(4096 * (5.5 + 10 + 270 / 16), rel=0.01)


@pytest.mark.parametrize(("lines", "misses"), [(8, 8), (1024, 2048)])
def test_a_line_is_fetched_again_only_if_it_has_left_the_cache(lines, misses):
    body = f'flow.for (var="i", stop={lines}) {{ flow.read %index (var="row", at=16 * i) }}\n'
    cycles = estimate(task(body * 2), sample=False).launches[0].core.cycles
    assert cycles == approx(2 * lines * (5.5 + 10) + misses * 270, rel=0.02)


def test_every_cost_is_read_from_the_chip(monkeypatch):
    """A figure that the model kept a copy of, or never read, would not reach the spy."""
    read, chip = set(), SOCS[DEFAULT_SOC]

    class Spy(Costs):
        def __getattribute__(self, name):
            read.add(name)
            return super().__getattribute__(name)

    arithmetic = """
        vec.Add %c, %a, %b (count=100)
        vec.Cast %h, %a (mode="RINT", count=64)
        flow.read %index (var="row", at=0)
        %offsets = vec.view %b : u32
        vec.Scatter %c, %a, %offsets (mode="SUM", count=64, typical=8)
        vec.MrgSort %c, %a, %a, %a, %a (lengths=[4, 4, 0, 0])
        vec.barrier (pipe="ALL")
    """
    program = task(sweep(MB, LOAD + arithmetic + STORE))
    usual = estimate(program).time_us
    monkeypatch.setitem(SOCS, DEFAULT_SOC, replace(chip, costs=Spy(launch_us=chip.costs.launch_us + 5)))
    assert estimate(program).time_us == approx(usual + 5)
    assert read >= {field.name for field in fields(Costs)}


def test_the_model_matches_published_timings(benchmark):
    calibration = benchmark("calibration")
    figures = calibration.figures("Small kernels")
    assert len({figure.name for figure in figures}) >= 12
    assert calibration.median_error(figures) <= 0.10
    assert [figure.name[:6] for figure in figures if abs(figure.error) > 0.15] == ["Read 1"]


def test_the_model_matches_whole_operators_and_is_not_too_fast(benchmark):
    calibration = benchmark("calibration")
    figures = calibration.figures("Whole operators")
    assert len(figures) == 34
    for chosen in (figures, [figure for figure in figures if figure.measured < 25]):
        assert calibration.median_error(chosen) <= 0.15
        assert calibration.bias(chosen) >= 0


def test_the_sorting_instructions_are_priced_as_the_published_top_k_ran(benchmark):
    calibration = benchmark("calibration")
    figures = calibration.figures("Sorting")
    assert max(abs(figure.error) for figure in figures) <= 0.07
    assert calibration.bias(figures) >= 0


def test_the_rebuilt_swiglu_runs_as_much_code_as_the_vendors(benchmark):
    operators = benchmark("calibration_operators")
    assert 25 <= operators.swiglu(*operators.SWIGLU[0][:-1]).launches[0].code_lines <= 28


@pytest.mark.parametrize(
    "length", ["select(i % 5 == 4, 32, 8192)", "select(i < 15000, 8192, 32)", "i % 97 * 64"]
)
def test_sampling_follows_loops_whose_trips_differ(length):
    body = f"""flow.for (var="i", start=core(), stop=20000, step=7) {{
        vec.load %a, %x (at=[0, i * 2048], length={length})
        vec.set (event="MTE2_V") vec.wait (event="MTE2_V")
        vec.Exp %c, %a (count={length}) vec.barrier
    }}"""
    sampled, whole = (estimate(task(body, 7), size=256 * MB, sample=sample) for sample in (True, False))
    assert sampled.time_us == approx(whole.time_us, rel=0.02)
    assert sampled.launches[0].memory.hbm_read == approx(whole.launches[0].memory.hbm_read, rel=0.02)
