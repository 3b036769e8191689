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
    assert estimate(task(load + load + done)).busy_us["load"] == approx(
        0.1 + 0.05 + 0.15
    )  # the second hits L2
    assert estimate(task(2 * (load + done))).busy_us["load"] == approx(0.1 + 0.05 + 2 * 0.15)
    assert estimate(task(2 * "vec.store %y, %a (length=13500)")).busy_us["store"] == approx(2 * (0.1 + 0.08))


def test_pipes_overlap_unless_a_flag_or_barrier_joins_them():
    load, add = "vec.load %a, %x (length=30000)", "vec.Add %c, %a, %b (mask=64, repeats=248)"

    def core_us(between):
        return estimate(task(load + between + add)).launches[0].core_us

    assert core_us("") == approx(0.45, abs=0.01)
    assert core_us('vec.set (event="MTE2_V") vec.wait (event="MTE2_V")') == approx(0.45 + 0.15, abs=0.01)
    assert core_us('vec.barrier (pipe="ALL")') == approx(0.45 + 60 / 1800 + 0.15, abs=0.01)


def test_the_scalar_pipe_limits_a_loop_of_tiny_instructions():
    report = estimate(task('flow.for (var="i", stop=1000000) { vec.Add %c, %a, %b (mask=64) }'))
    assert report.limit == "scalar"
    assert report.launches[0].core.cycles == approx(11e6, rel=1e-4)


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
    spill = max(0 if bypass else size * min(1, size / 250e6), size - 192 * MB)
    assert report.time_us == approx(1.2 + 48 * 0.04 + (size + spill) / 1.5e6)
    assert report.limit == "memory"
    assert report.floor_us < report.time_us


def test_pessimistic_assumptions():
    report = estimate(task(sweep(16 * MB, LOAD + STORE), cores=48), size=16 * MB, assumptions=PESSIMISTIC)
    assert report.time_us == approx(1.2 + 48 * 0.12 + 32 * MB / 1.5e6)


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
    assert report.floor_us == approx(1.24)


def test_the_floor_does_not_depend_on_the_tiling():
    size = 64 * MB
    good = estimate(task(sweep(size, LOAD + STORE), 48), size=size)
    wasteful = estimate(
        task(sweep(size, LOAD, 1)), task(sweep(size, LOAD + LOAD + STORE, 3), 3, 1), size=size
    )
    chip = (size + size * size / 250e6) / 1.5e6
    assert good.floor_us == approx(wasteful.floor_us) == approx(1.2 + 12 * 0.04 + chip)
    assert good.all_cores_floor_us == approx(3.12 + chip)


def test_a_table_counts_only_the_rows_that_are_looked_up():
    body = """flow.for (var="i", start=core(), stop=4096, step=48) {
        flow.read %index (var="row", at=i)
        flow.if (condition=0 <= signed(row) && signed(row) < 262144) {
            vec.load %a, %x (at=[0, row * 1024], length=4096)
        }
    }"""
    report = estimate(task(body, 48), size=1024 * MB)
    assert report.launches[0].memory.hbm_read == approx(4096 * 4100, rel=0.01)
    assert report.all_cores_floor_us == approx(3.12 + 4096 * 4100 / 1.5e6, rel=0.01)
    assert report.busy_us["scalar"] > 86 * 0.15  # every read is of a new line


def test_scalar_reads_of_one_line_wait_for_it_once():
    body = 'flow.for (var="i", stop=4096) { flow.read %index (var="row", at=i) }'
    assert estimate(task(body)).launches[0].core.cycles == approx(4096 * (8 + 10 + 270 / 16), rel=0.01)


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
        vec.barrier (pipe="ALL")
    """
    program = task(sweep(MB, LOAD + arithmetic + STORE))
    usual = estimate(program).time_us
    monkeypatch.setitem(SOCS, DEFAULT_SOC, replace(chip, costs=Spy(launch_us=chip.costs.launch_us + 5)))
    assert estimate(program).time_us == approx(usual + 5)
    assert read >= {field.name for field in fields(Costs)}


def test_the_model_matches_published_timings(benchmark):
    calibration = benchmark("calibration")
    figures = calibration.figures()
    assert len({figure.name for figure in figures}) >= 12
    assert calibration.median_error(figures) <= 0.10
    assert [figure.name[:6] for figure in figures if abs(figure.error) > 0.15] == ["Read 7"]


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
