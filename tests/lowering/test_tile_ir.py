"""Legal tile IR compiles rightly, whoever wrote it, and the rest is refused with its place."""

from dataclasses import replace

import numpy as np
import pytest
from tile_programs import Program, differences
from vec_programs import kernel

import ascdsl
from ascdsl import backends
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import walk
from ascdsl.dialects.module import from_text, to_text
from ascdsl.errors import AscError
from ascdsl.passes.pipeline import BUILT_IN, lower
from ascdsl.targets import DEFAULT_SOC, SOCS
from ascdsl.targets.instructions import INSTRUCTIONS

ROWS = """
tile.axis (var="m", size=4, whole=true)
tile.axis (var="n", size=20, whole=true)
flow.let (var="m", value=4)
flow.let (var="n", value=20)
"""


def task(body, axes=ROWS):
    return f"""
    %x = flow.tensor : f32[4, 20] (title="x")
    %index = flow.tensor : i32[4] (title="index", role="inout")
    %rows = flow.tensor : i32[4] (title="rows")
    %bits = flow.tensor : u8[12] (title="bits")
    %s = flow.tensor : f32[6, 20] (title="s", role="inout")
    flow.task (title="t") {{ {axes}\n{body}\n}}"""


def run(text, backend, **given):
    program = kernel(text)
    arrays = {
        "x": np.arange(80, dtype=np.float32).reshape(4, 20),
        "s": np.ones((6, 20), np.float32),
        "bits": np.zeros(12, np.uint8),
        **{name: np.array(given.get(name, [0] * 4), np.int32) for name in ("index", "rows")},
    }
    backends.prepare(backend, program if backend == "tiles" else lower(program))({}, arrays)
    return arrays


@pytest.mark.parametrize(
    ("backend", "seeds"), [("numpy", range(0, 20)), ("numpy", range(20, 40)), ("cpu", range(40, 46))]
)
@pytest.mark.slow
def test_random_programs_agree_with_their_meaning(backend, seeds):
    compared = 0
    for seed in seeds:
        try:
            assert differences(Program(seed), backend) == [], seed
            compared += 1
        except AscError as error:
            assert "do not fit on chip" in str(error), seed
    assert compared > 0.7 * len(seeds)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.slow
def test_the_ir_after_each_pass_reads_back_and_goes_on_from_there(seed):
    (program,) = flow.kernels(from_text(Program(seed).text))
    finished = lower(program)
    for step in BUILT_IN[[step.name for step in BUILT_IN].index("select-instructions") :]:
        program = lower(program, step.name)
        (program,) = flow.kernels(from_text(text := to_text(program)))
        assert to_text(program.clone()).split() == text.split()
    assert [op.name for op in walk(program.body)] == [op.name for op in walk(finished.body)]


UPDATE = """
flow.for (var="i", stop=2, slot=i % 2, slots=2, load_slots=2) {{
  flow.let (var="m", value=2)
  %old = tile.load %s, %rows : f32[m, n] ({0}, fresh={1})
  %u = tile.load %x : f32[m, n] (offset=40 * i, strides=[20, 1])
  %new = tile.map %old, %u : f32[m, n] (function="add")
  tile.store %s, %new, %rows ({0}, once={2})
}}"""
BY_ROW = "strides=[0, 1], rows=6, row_stride=20, index_offset=2 * i, index_strides=[1, 0]"
TWO_ROWS = 'tile.axis (var="m", size=2) tile.axis (var="n", size=20, whole=true) flow.let (var="n", value=20)'


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_rows_are_updated_in_place_and_a_fresh_load_sees_the_last_trip(backend):
    text, x = task(UPDATE.format(BY_ROW, "true", "false"), TWO_ROWS), np.arange(80).reshape(4, 20)
    expected = np.ones((6, 20))
    np.add.at(expected, [5, 2, 2], x[:3])
    assert np.array_equal(run(text, backend, rows=[5, 2, 2, -1])["s"], expected)


def test_a_repeated_row_is_no_race_unless_its_load_is_fresh():
    text = task(UPDATE.format(BY_ROW, "false", "true"), TWO_ROWS)
    s = run(text, "numpy", rows=[5, 2, 2, 0])["s"]
    assert (s[[5, 0], 0].tolist(), s[2, 0] in (21, 41, 61)) == ([1, 61], True)

    finished = lower(kernel(text), "synchronize")
    next(op for op in walk(finished.body) if isinstance(op, vec.Load) and op.indexed).fresh = True
    arrays = run(text, "tiles", rows=[5, 2, 2, 0])
    with pytest.raises(AscError, match=r"race: vec\.load .* no MTE3_MTE2 flag orders them"):
        backends.prepare("numpy", finished)({}, arrays)


@pytest.mark.parametrize("backend", ["tiles", "numpy", "cpu"])
def test_a_load_sees_what_its_task_has_just_stored(backend):
    body = """%a = tile.load %x : f32[m, n] (strides=[20, 1])
        tile.store %s, %a (strides=[20, 1])
        %b = tile.load %s : f32[m, n] (offset=20, strides=[20, 1])
        %sum = tile.map %a, %b : f32[m, n] (function="add")
        tile.store %s, %sum (offset=40, strides=[20, 1])"""
    arrays = run(task(body), backend)
    x = arrays["x"]
    np.testing.assert_array_equal(arrays["s"], np.vstack([x[:2], x + np.vstack([x[1:], np.ones(20)])]))


@pytest.mark.parametrize("backend", ["tiles", "numpy", "cpu"])
@pytest.mark.parametrize("first", [0, 1])
def test_a_branch_around_tile_ops_runs_one_side(backend, first):
    body = """flow.read %rows (var="first", at=0)
        %a = tile.load %x : f32[m, n] (strides=[20, 1])
        flow.if (condition=first) {
            %square = tile.map %a, %a : f32[m, n] (function="mul")
            tile.store %s, %square (strides=[20, 1])
        } else {
            tile.store %s, %a (offset=40, strides=[20, 1])
        }"""
    arrays = run(task(body), backend, rows=[first, 0, 0, 0])
    x, ones = arrays["x"], np.ones((2, 20))
    np.testing.assert_array_equal(arrays["s"], np.vstack([x * x, ones] if first else [ones, x]))


LOAD = "%a = tile.load %x : f32[m, n] (strides=[20, 1])\n"
ILLEGAL = [
    ("%a = tile.load %x : f32[n, m] (strides=[1, 20])", "a shape must list axes of the task, in their order"),
    (LOAD + "tile.store %s, %a (strides=[0, 1])", "several elements would go to one address"),
    (
        '%a = tile.load %bits : bool[m, n] (strides=[20, 1], bits="lsb")',
        "each row of bits must start on a byte",
    ),
    ("%a = tile.load %x : f32[m] (strides=[1], index_strides=[1])", "'index_strides' needs an index tensor"),
    (
        '%k = tile.iota : i32[m]\ntile.store %index, %k (strides=[1])\nflow.read %index (var="k", at=0)',
        "the scalar unit cannot read what its own task stores",
    ),
    ('flow.let (var="k", value=3)\ntile.axis (var="p", size=k)', "the host must know 'size'"),
    ('flow.for (var="i", stop=2, slot=0, slots=1 + core()) {}', "the host must know how many slots"),
    ('tile.axis (var="p", size=3)\nflow.let (var="p", value=4)', "the count of 'p' does not suit its size"),
    (
        '%t = flow.for %x : f32[4, 20] (var="i", stop=2) with %u : f32[4, 20] { flow.yield %u }',
        "a shape must list",
    ),
    (LOAD + '%e = tile.map %a : f32[m, n] (function="cube")', "no primitive 'cube' makes f32"),
    (LOAD + 'vec.set (event="V_S")', "a task of tile ops gets its flags from 'synchronize'"),
    ("vec.counter (count=8) { %k = tile.iota : i32[m] }", "cannot stand in a vec.counter"),
    (
        LOAD + "%k = tile.iota : i32[m] layout(strides=[1], elements=4)",
        "either all values have layouts, or none",
    ),
    ("%k = tile.iota : i32[m] layout(strides=[1, 1])", "the layout does not suit the shape"),
    ("%k = tile.iota : i32[m] layout(strides=[1], elements=room)", "'room' is not defined here"),
    (LOAD + '%e = tile.instruction %a : f32[m, n] (instruction="Tanh")', "the chip has no such instruction"),
    (LOAD + '%e = tile.instruction %a : i32[m, n] (instruction="Exp")', "Exp has no such form"),
    (
        "%a = tile.load %x : f32[m] layout(strides=[8], elements=32) (strides=[20])\n"
        '%e = tile.instruction %a : f32[m] layout(strides=[1], elements=4) (instruction="Exp")',
        "cannot read an operand in that layout",
    ),
    (
        "%a = tile.load %x : f32[m] layout(strides=[8], elements=32) (strides=[20])\n"
        '%e = tile.relayout %a : f32[m] layout(strides=[1], elements=4) (by="copy")',
        "cannot be done by 'copy'",
    ),
    (
        "%a = tile.load %x : f32 layout(elements=1)\n"
        '%e = tile.map %a : f32 layout(elements=1) (function="exp")',
        "the only map with a layout is a bitcast",
    ),
]


@pytest.mark.parametrize(("body", "message"), ILLEGAL, ids=[message for _, message in ILLEGAL])
def test_illegal_ir_is_refused_at_its_line(body, message):
    with pytest.raises(AscError, match=message) as caught:
        kernel(task(body))
    assert caught.value.place.text == body.splitlines()[-1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('flow.let (var="m", value=3 - core())', "has 3 elements along 'm', whose size is 2"),
        ('flow.let (var="m", value=core())', "has 0 elements along 'm'"),
    ],
)
def test_the_tiles_backend_holds_counts_to_their_sizes(body, message):
    text = task(f"{body}\n%k = tile.iota : i32[m]", TWO_ROWS)
    with pytest.raises(AscError, match=message):
        run(text, "tiles")


@pytest.mark.parametrize(
    ("passes", "needed"),
    [
        ("assign-layouts", "select-instructions"),
        ("select-instructions,assign-buffers", "assign-layouts"),
        ("lower-copies", "assign-buffers"),
        ("select-instructions,assign-layouts,assign-buffers,lower-elementwise", "lower-copies"),
    ],
)
def test_a_pass_that_is_run_too_early_names_the_one_that_it_needs(cli, passes, needed):
    body = LOAD + '%e = tile.map %a : f32[m, n] (function="exp")\ntile.store %s, %e (strides=[20, 1])'
    result = cli("opt", "-", "-p", passes, stdin=to_text(kernel(task(body))))
    assert result.exit_code == 1
    assert f"must first go through the pass '{needed}'" in result.stderr


def test_a_tile_that_is_too_large_is_refused():
    axes = 'tile.axis (var="n", size=20000) flow.let (var="n", value=20)'
    body = "%a = tile.load %x : f32[n] (strides=[1])\ntile.store %s, %a (strides=[1])"
    with pytest.raises(AscError, match="the buffers of 't' do not fit on chip"):
        run(task(body, axes), "numpy")


def test_selection_follows_the_chips_table(monkeypatch):
    body = (
        LOAD
        + '%two = tile.constant : f32 (value=2.0)\n%top = tile.map %a, %two : f32[m, n] (function="maximum")'
    )
    text = task(body + "\ntile.store %s, %top (strides=[20, 1])")

    def calls():
        return {op.name for op in walk(lower(kernel(text)).body) if isinstance(op, vec.Vector)}

    assert calls() == {"vec.Maxs"}
    fewer = {name: row for name, row in INSTRUCTIONS.items() if name != "Maxs"}
    monkeypatch.setitem(SOCS, DEFAULT_SOC, replace(SOCS[DEFAULT_SOC], instructions=fewer))
    assert calls() == {"vec.Duplicate", "vec.Max"}
    assert np.array_equal(run(text, "numpy")["s"], run(text, "tiles")["s"])


def test_every_axis_along_the_lanes_is_as_fast_as_the_last():
    def cycles(order):
        axes = {
            "d": 'tile.axis (var="d", size=1000, whole=true, lanes=true)',
            "r": 'tile.axis (var="r", size=8)',
        }
        text = f"""flow.kernel (title="k") {{
          %x = flow.tensor : f32[64, 1000] (title="x", role="inout")
          %w = flow.tensor : f32[1000] (title="w")
          flow.task (title="t") {{
            tile.axis (var="m", size=8, whole=true) {" ".join(axes[name] for name in order)}
            flow.let (var="m", value=8) flow.let (var="d", value=1000)
            %weights = tile.load %w : f32[d] (strides=[1])
            flow.for (var="i", stop=8, slot=i % 2, slots=2, load_slots=2) {{
              %a = tile.load %x : f32[m, d] (offset=8000 * i, strides=[1000, 1])
              %top = tile.reduce %a : f32[m] (function="max")
              %below = tile.map %a, %top : f32[m, d] (function="sub")
              %y = tile.map %below, %weights : f32[m, d] (function="mul")
              tile.store %x, %y (offset=8000 * i, strides=[1000, 1])
            }}
          }}
        }}"""
        return ascdsl.loads(text)["k"].profile().vector_cycles

    assert cycles("dr") == cycles("d")


def test_rows_of_bools_that_are_no_whole_blocks_are_padded_although_the_floats_are():
    source = """kernel k(x: nz f32[M, N], keep: bool[M, N]) -> (y: f32[N]) {
        require (M % 16 == 0) & (N % 16 == 0)
        y = sum(where(keep, x, 1), axis=0)
    }"""
    x, keep = np.arange(512, dtype=np.float32).reshape(16, 32), np.arange(512).reshape(16, 32) % 3 == 0
    nz = x.reshape(16, 2, 16).transpose(1, 0, 2).reshape(2, 1, 16, 16)
    assert np.array_equal(ascdsl.loads(source)["k"](nz, keep), np.where(keep, x, 1).sum(0))


def test_loops_that_nest_too_deeply_for_python_get_a_clear_error():
    opening = "".join(f'flow.for (var="i{k}", stop=1 + core()) {{\n' for k in range(24))
    text = task(opening + LOAD + "tile.store %s, %a (strides=[20, 1])" + "}" * 24)
    assert np.array_equal(run(text, "cpu")["s"][:4].ravel(), np.arange(80))
    with pytest.raises(AscError, match="nest deeper than Python's limit of 20"):
        run(text, "numpy")
