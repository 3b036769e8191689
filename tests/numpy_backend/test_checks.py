"""Every check can fail, and says what a reader needs. Its nearest legal neighbour passes."""

import numpy as np
import pytest
from vec_programs import DRAIN, flag, kernel, run

from ascdsl.backends import numpy as simulator
from ascdsl.errors import AscError

TENSORS = """
flow.source (text="y = exp(x)", line=3)
%x = flow.tensor : f32[128] (title="x")
%i = flow.tensor : i32[2] (title="i")
%s = flow.tensor : f32[128] (title="s", role="inout")
%w = flow.tensor : i32[128] (title="w", role="workspace")
"""
BUFFERS = """
%a = vec.buffer : f32 (size=512, address=0)
%b = vec.buffer : f32 (size=512, address=512)
%h = vec.view %a : f16
%n = vec.view %a : i32
%o = vec.view %b : u32
%m = vec.view %b : u8
"""
LOAD, STORE = "vec.load %a, %x (length=512, line=2)", "vec.store %s, %a (length=512, line=4)"
EXP = "vec.Exp %a, %a (count=128, line=3)"
LOW_HALF, HIGH_HALF = "vec.Duplicate %a (scalar=1.0, mask=4)", "vec.Duplicate %a (scalar=2.0, bits=[240, 0])"


def task(*lines, title="t", cores=1, launch=0):
    body = "\n".join(lines)
    return f'flow.task (title="{title}", cores={cores}, launch={launch}) {{{BUFFERS}{body}\n}}\n'


def fault(*tasks, **arrays):
    with pytest.raises(AscError) as caught:
        run(TENSORS + "".join(tasks), **arrays)
    return str(caught.value)


def clean(*tasks, **arrays):
    return run(TENSORS + "".join(tasks), **arrays)


@pytest.mark.parametrize(
    ("line", "kind", "words"),
    [
        (
            "vec.load %a, %x (at=[0, 1], length=512)",
            "out of bounds",
            "reads bytes 4..515 of 'x', which has 512",
        ),
        ("vec.store %s, %a (at=[-1, 0], length=4)", "out of bounds", "writes bytes -4..-1 of 's'"),
        ('flow.read %i (var="k", at=2)', "out of bounds", "reads bytes 8..11 of 'i', which has 8"),
        (
            "vec.Abs %b, %a (count=129)",
            "out of bounds",
            "512..1027 (dst %b), outside that buffer's bytes 512..1023",
        ),
        (
            "vec.load %a, %x (length=4, padding=[9, 0])",
            "field overflow",
            "padding = 9, but the field holds 0..8",
        ),
        ("vec.load %a, %x (length=512, padding=[1, 0])", "out of bounds", "writes on-chip bytes 0..543"),
        ("vec.load %a, %x (bursts=17, length=4)", "out of bounds", "writes on-chip bytes 0..543 (dst %a)"),
        ("vec.Abs %b, %a (at=[0, 128], count=0)", "out of bounds", "points at byte 512 of %a, which has 512"),
        ("vec.Abs %b, %a (at=[-8, 0], mask=8, repeats=0)", "out of bounds", "points at byte -32 of %b"),
        (
            "vec.Abs %h, %h (at=[256, 0], mask=0)",
            "out of bounds",
            "does nothing, but points at byte 512 of %a",
        ),
        ("vec.load %a, %x (at=[128, 0], length=0)", "out of bounds", "points at byte 512 of %a"),
        ("vec.store %s, %a (at=[0, 128], bursts=0, length=4)", "out of bounds", "points at byte 512 of %a"),
        (
            "vec.Gather %a, %b, %o (at=[0, 64, 0], count=128)",
            "out of bounds",
            "has a source of 256 bytes, and its repeats need 288",
        ),
        (
            "vec.Gather %a, %b, %o (at=[0, 120, 0], mask=1, repeats=2)",
            "out of bounds",
            "has a source of 32 bytes, and its repeats need 36",
        ),
        ("vec.Brcb %b, %a (repeats=3)", "out of bounds", "writes on-chip bytes 512..1279"),
        ("vec.Abs %a, %a (count=47105)", "out of bounds", "in the reserved 8 KiB that start at 188416"),
        ("vec.Abs %a, %a (count=49153)", "out of bounds", "outside the 196608 bytes of on-chip memory"),
        (
            "vec.Abs %b, %a (at=[0, 4], count=8)",
            "misaligned",
            "16..47 (src %a), which must start at a multiple of 32",
        ),
        ("vec.WholeReduceMax %b, %a (at=[1, 0], mask=8)", "misaligned", "must start at a multiple of 8"),
        ("vec.load %a, %x (length=6)", "misaligned", "copies 6 bytes, no whole number of f32 elements"),
        (
            "vec.Abs %b, %a (mask=1, repeats=256)",
            "field overflow",
            "repeats = 256, but the field holds 0..255",
        ),
        ("vec.Abs %b, %a (mask=65)", "field overflow", "mask = 65, but the field holds 0..64"),
        (
            "vec.Abs %b, %a (bits=[1, 1])",
            "field overflow",
            "the high mask word = 1, but the field holds 0..0",
        ),
        ("vec.Abs %b, %a (count=-1)", "field overflow", "count = -1"),
        ("vec.Abs %b, %a (mask=1, strides=[8, 256])", "field overflow", "the repeat stride of src = 256"),
        (
            "vec.Add %b, %a, %a (mask=1, blocks=[1, 256, 1])",
            "field overflow",
            "the block stride of src0 = 256",
        ),
        (
            "vec.Gather %a, %a, %o (count=16384)",
            "field overflow",
            "count = 16384, but the field holds 0..16383",
        ),
        ("vec.ShiftRight %n, %n (scalar=33, count=1)", "field overflow", "the shift = 33"),
        ("vec.load %a, %x (bursts=4096, length=4)", "field overflow", "bursts = 4096"),
        ("vec.load %a, %x (length=2097152)", "field overflow", "length = 2097152"),
        ("vec.load %a, %x (bursts=2, length=4, memory_gap=-4)", "field overflow", "memory_gap = -4"),
        (flag("MTE2_V", 6), "field overflow", "id = 6, but the field holds 0..5"),
        ("vec.Abs %a, %a (at=[0, 8], mask=16)", "illegal overlap", "32..63 (src %a), which repeat 0 writes"),
        (
            "vec.Abs %a, %a (at=[8, 0], mask=8, repeats=2, strides=[1, 1])",
            "illegal overlap",
            "after an earlier",
        ),
        (
            "vec.Add %a, %a, %b (mask=8, repeats=2, strides=[0, 0, 8])",
            "illegal overlap",
            "repeats that overlap",
        ),
        (
            "vec.Abs %b, %a (mask=16, blocks=[0, 1])",
            "illegal overlap",
            "with block stride 0, which is undefined",
        ),
        ('vec.Cast %h, %a (mode="RINT", count=8)', "illegal overlap", "it cannot work in place"),
        ("vec.Brcb %a, %a", "illegal overlap", "it cannot work in place"),
        ("vec.BlockReduceSum %a, %a (mask=64)", "illegal overlap", "it cannot work in place"),
        ("vec.store %x, %a (length=8)", "input modified", "writes bytes 0..7 of 'x', an input"),
        ('vec.wait (event="V_MTE3")', "wait with no set", "waits for flag V_MTE3 0, which is not set"),
        ('vec.set (event="V_MTE3", id=1)', "flag left over", "sets flag V_MTE3 1, and nothing waits for it"),
        ('vec.set (event="V_MTE3")\n' * 2, "double set", "which vec.set set and nothing waited for"),
        (flag("MTE2_V") + flag("MTE2_V"), "double set", "before vec.wait has lowered it: no V_MTE2 flag"),
        (
            "vec.load %n, %w (length=8)",
            "read before written",
            "0..7 of workspace 'w', which nothing has written",
        ),
    ],
)
def test_a_faulty_instruction_is_named(line, kind, words):
    message = fault(task(line))
    assert message.startswith(f"{kind}: {line.split()[0]} on core 0 of task 't' ")
    assert words in message


@pytest.mark.parametrize(
    "line",
    [
        "vec.Abs %a, %a (at=[0, 8], mask=8, repeats=2, strides=[1, 1])",  # the output trails the input
        "vec.Add %a, %b, %a (mask=8, repeats=2, strides=[0, 8, 0])",
        "vec.WholeReduceSum %b, %a (at=[1, 0], mask=8)",
        "vec.Abs %a, %a (mask=8, repeats=8, strides=[2, 2])\nvec.Abs %a, %a (at=[8, 8], mask=8)",
        "vec.Abs %b, %a (at=[120, 8], count=0)\nvec.load %a, %x (at=[120, 999], length=0)",
        f"vec.Duplicate %o (scalar=0, count=128)\n{DRAIN}\nvec.Gather %a, %b, %o (at=[0, 56, 0], count=128)",
        f"vec.Duplicate %o (scalar=0, count=128)\n{DRAIN}\nvec.Gather %a, %b, %o (at=[0, 64, 0], count=127)",
        f"{LOW_HALF}\nvec.barrier\n{HIGH_HALF}",
        f"{LOW_HALF}\nvec.Duplicate %a (scalar=1.0, bits=[65280, 0])",  # no lane of the first block is on
        "vec.Abs %a, %b (count=65)\nvec.Abs %a, %b (at=[72, 0], count=8)",
        flag("MTE2_V") + flag("V_MTE2") + flag("MTE2_V"),
    ],
)
def test_a_legal_neighbour_passes_and_leaves_memory_alone(line):
    assert (clean(task(line), s=7)["s"] == 7).all()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("vec.Exp %n, %n (count=8)", "vec.Exp: the chip has no form from i32 to i32"),
        ('vec.Cast %n, %b (mode="NONE", count=8)', "the mode from f32 to i32 must be one of"),
        ("vec.counter (count=8) { vec.Abs %a, %a (mask=8) }", "would clash with the enclosing vec.counter"),
    ],
)
def test_types_modes_and_mask_state_are_checked_before_anything_runs(line, words):
    assert words in fault(task(line))


def test_a_race_names_both_parties_and_the_source_line():
    assert fault(task(LOAD, EXP)) == (
        "k.asc:3:1: race: vec.Exp (line 3) on core 0 of task 't' writes on-chip bytes 0..511 (dst %a), "
        "which vec.load (line 2) writes, and no MTE2_V flag orders them\n"
        "  vec.Exp %a, %a (count=128)\n"
        "  vec.load %a, %x (length=512)\n"
        "    y = exp(x)\n"
        "    ^"
    )


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (
            [EXP, "vec.Abs %b, %a (count=8)"],
            "reads on-chip bytes 0..31 (src %a), which vec.Exp (line 3) writes",
        ),
        (["vec.Abs %b, %a (count=8)", EXP], "which vec.Abs reads, and no V barrier lies between them"),
        (
            [LOW_HALF, HIGH_HALF],
            "part of the block at on-chip bytes 0..31 (dst %a), vec.Duplicate writes another",
        ),
        (
            ["vec.Abs %a, %b (count=65)", "vec.WholeReduceSum %a, %b (at=[71, 0], mask=8)"],
            "writes part of the block at on-chip bytes 256..287",
        ),
        ([LOAD, LOAD], "no MTE2 barrier lies between them"),
        ([LOAD, flag("MTE2_V"), EXP, STORE], "no V_MTE3 flag orders them"),
        ([EXP, flag("V_MTE3"), STORE, flag("V_MTE2"), LOAD], "no MTE3_MTE2 flag orders them"),
        (['vec.set (event="MTE2_V")', LOAD, 'vec.wait (event="MTE2_V")', EXP], "no MTE2_V flag"),
        ([STORE, "vec.store %s, %b (length=4)"], "bytes 0..3 of 's', which vec.store on core 0"),
        ([STORE, "vec.load %b, %s (length=4)"], "writes, and no MTE3_MTE2 flag orders them"),
        (["vec.load %b, %s (length=4)", STORE], "writes, and no MTE2_MTE3 flag orders them"),
    ],
)
def test_races_on_one_core(lines, words):
    message = fault(task(*lines))
    assert "race: " in message and words in message


@pytest.mark.parametrize(
    "between",
    [flag("MTE2_MTE3"), flag("MTE2_V") + flag("V_MTE3"), flag("MTE2_S"), DRAIN],
)
def test_order_is_transitive(between):
    assert (clean(task(LOAD, between, STORE), x=3)["s"] == 3).all()


def test_races_between_cores_and_tasks():
    halves = "vec.store %s, %a (at=[{} * core(), 0], length=256, indexed={})"
    clean(task(LOAD, DRAIN, halves.format(64, "false"), cores=2))
    clean(task(LOAD, DRAIN, halves.format(63, "true"), cores=2))
    assert "race" in fault(task(LOAD, DRAIN, halves.format(63, "true, last_wins=true"), cores=2))
    message = fault(task(LOAD, DRAIN, halves.format(63, "false"), cores=2))
    assert "core 0 of task 't' writes bytes 252..255 of 's', which vec.store on core 1 of task 't'" in message
    writer, reader = task(LOAD, DRAIN, STORE), "vec.load %a, %s (length=4)"
    clean(writer, task(reader, title="u", launch=1))
    assert "nothing orders the cores and tasks of one launch" in fault(writer, task(reader, title="u"))


@pytest.mark.parametrize("late", [0, 20, 40])
def test_one_race_among_many_stores_of_the_same_bytes(late):
    stores, read = [STORE + "\n" + DRAIN] * 41, "vec.load %b, %s (length=4)"
    clean(task(LOAD, DRAIN, *stores[:late], read, DRAIN, *stores[late:]))
    assert "no MTE2_MTE3 flag" in fault(task(LOAD, DRAIN, *stores[:late], read, *stores[late:]))
    assert "no MTE3_MTE2 flag" in fault(task(LOAD, DRAIN, *stores[:late], STORE, read, DRAIN, *stores[late:]))
    assert "nothing orders the cores" in fault(task(LOAD, DRAIN, *stores), task(read, title="u"))


FILL_WORKSPACE = f"vec.Duplicate %n (scalar=1, count=2)\n{DRAIN}\nvec.store %w, %n (length=16)\n{DRAIN}"


def test_the_scalar_unit_reads_only_what_earlier_launches_wrote():
    read = 'flow.read %w (var="k", at={})'
    assert "the scalar unit's cache does not see" in fault(task(FILL_WORKSPACE, read.format(0)))
    use = task(
        read.format(1),
        "vec.load %a, %x (at=[0, k], length=4)",
        DRAIN,
        "vec.store %s, %a (length=4)",
        launch=1,
    )
    assert clean(task(FILL_WORKSPACE), use, x=np.arange(128))["s"][0] == 1
    message = fault(task(FILL_WORKSPACE), task(read.format(2), launch=1))
    assert "garbage read: flow.read on core 0 of task 't' reads garbage in bytes 8..11" in message


def test_workspace_must_be_written_first():
    clean(task(FILL_WORKSPACE, "vec.load %n, %w (length=16)"))
    assert "bytes 16..19 of workspace 'w'" in fault(task(FILL_WORKSPACE, "vec.load %n, %w (length=20)"))
    assert "read before written" in fault(task("vec.load %n, %w (length=16)", DRAIN, FILL_WORKSPACE))


def test_garbage_is_followed_through_the_workspace():
    copy = f"vec.load %n, %w (length=16)\n{DRAIN}\nvec.store %s, %a (at=[8 * core(), 0], length={{}})"
    clean(task(FILL_WORKSPACE), task(copy.format(8), launch=1, cores=2))
    assert "vec.load loaded garbage there" in fault(task(FILL_WORKSPACE), task(copy.format(12), launch=1))


def test_an_output_byte_never_written():
    output = '%y = flow.tensor : f32[4] (title="y", role="out")\n'
    store = "vec.store %y, %a (bursts=2, length=4, memory_gap=8)"
    message = fault(output, task(LOAD, DRAIN, store))
    assert message == "output never written: no store on any core covers bytes 4..11 of 'y'"
    assert "bytes 0..15 of 'y'" in fault(output)


def test_too_many_cores():
    assert fault(task(cores=49)) == "too many cores: task 't' asks for 49 of 48 cores"


def test_garbage_in_an_output():
    short = "vec.load %a, %x (length=500)"
    assert fault(task(short, DRAIN, STORE)).startswith(
        "garbage in an output: vec.store (line 4) on core 0 of task 't' writes bytes 500..511 of 's' "
        "from on-chip bytes 500..511 (src %a), and vec.load left filler there"
    )
    assert "and nothing has written them" in fault(task(STORE))
    assert "vec.Exp (line 3) computed them from uninitialised" in fault(task(short, DRAIN, EXP, DRAIN, STORE))


def steps(*lines, stored):
    """Lanes 0..4 of %a hold x and the rest are garbage. The first `stored` bytes of %a are output."""
    lines = ("vec.load %a, %x (length=20)", *lines, f"vec.store %s, %a (length={stored})")
    return task(f"\n{DRAIN}\n".join(lines))


SCRATCH = """%c = vec.buffer : f32 (size=512, address=1024)
%c16 = vec.view %c : u16
%ch = vec.view %c : f16
%a16 = vec.view %a : u16
%a32 = vec.view %a : u32
%b16 = vec.view %b : u16"""
COMPARE = 'vec.CompareScalar %m, %a (scalar=0.0, mode="EQ", count=64)'


@pytest.mark.parametrize(
    ("lines", "good_bytes"),
    [
        ([EXP], 20),
        (["vec.Muls %a, %a (scalar=0.0, count=8)"], 20),
        (['vec.Cast %ch, %a (mode="RINT", count=64)', 'vec.Cast %a, %ch (mode="NONE", count=64)'], 20),
        (["vec.Copy %c, %a (mask=8)", "vec.Brcb %a, %c"], 160),
        (["vec.Copy %c, %a (mask=8)", 'vec.GatherMask %a, %c (mode="EVEN")'], 12),
        (["vec.BlockReduceMax %c, %a (mask=5)", "vec.Copy %a, %c (mask=8)"], 4),
        (["vec.WholeReduceSum %c, %a (mask=6)", "vec.Copy %a, %c (at=[8, 0], mask=8)"], 20),
        (["vec.Duplicate %c (scalar=1.0, count=8)", "vec.Axpy %a, %c (scalar=1.0, count=8)"], 20),
        (["vec.Duplicate %c (scalar=1.0, count=64)", COMPARE, "vec.Select %a, %m, %c, %c (count=64)"], 20),
        ([COMPARE, "vec.Not %b16, %b16 (count=4)", "vec.SelectScalar %a, %m, %a (scalar=0.0, count=8)"], 20),
        (
            [
                "vec.Duplicate %b16 (scalar=0x9F, count=4)",
                "vec.SelectScalar %a, %m, %a (scalar=0.0, count=8)",
            ],
            28,
        ),
        (["vec.Duplicate %c16 (scalar=0, count=12)", "vec.And %a16, %a16, %c16 (count=16)"], 24),
        (["vec.Duplicate %c16 (scalar=65535, count=14)", "vec.Or %a16, %c16, %a16 (count=16)"], 28),
        (["vec.ShiftLeft %a32, %a32 (scalar=32, count=6)"], 24),
        (
            [
                "vec.Copy %c, %a (mask=8)",
                "vec.Duplicate %o (scalar=20, count=8)",
                "vec.Duplicate %o (scalar=16, count=7)",
                "vec.Gather %a, %c, %o (count=8)",
            ],
            28,
        ),
    ],
)
def test_garbage_is_followed_exactly(lines, good_bytes):
    clean(steps(SCRATCH, *lines, stored=good_bytes))
    assert "garbage in an output" in fault(steps(SCRATCH, *lines, stored=good_bytes + 4))


@pytest.mark.parametrize(
    ("offset", "words"),
    [
        (512, "out of bounds: vec.Gather on core 0 of task 't' reads, by offset 0, on-chip bytes 512..515"),
        (6, "misaligned: vec.Gather on core 0 of task 't' reads, by offset 0, on-chip bytes 6..9"),
        (32, "in its own destination"),
    ],
)
def test_gather_offsets(offset, words):
    lines = f"vec.Duplicate %o (scalar={offset}, count=8)", "vec.Gather %a, %a, %o (at=[8, 0, 0], count=8)"
    assert words in fault(steps(*lines, stored=4))


# Each core adds 1 to its half of s, then overwrites lane 0 with garbage if its own x is 0.
DATA_DEPENDENT = task(
    "%c = vec.buffer : f32 (size=512, address=1024)",
    *(
        f"{line}\n{DRAIN}"
        for line in (
            "vec.load %a, %s (at=[0, 64 * core()], length=256)",
            "vec.Adds %a, %a (scalar=1.0, count=64)",
            "vec.store %s, %a (at=[64 * core(), 0], length=256)",
            "vec.load %a, %x (at=[0, 64 * core()], length=256)",
            COMPARE,
            "vec.Select %a, %m, %c, %a (count=64)",
            "vec.store %s, %a (at=[64 * core(), 0], length=4)",
        )
    ),
    cores=2,
)


def test_cores_share_a_verdict_only_while_their_data_agrees():
    x = np.ones(128)
    x[65] = 0  # core 1 chooses other lanes than core 0 did, so it starts again; s must not gain 2
    assert (clean(DATA_DEPENDENT, x=x)["s"] == 1).all()
    x[64] = 0
    assert "garbage in an output: vec.store on core 1" in fault(DATA_DEPENDENT, x=x)


def test_only_finished_vec_ir_runs():
    with pytest.raises(AscError, match=r"a vec\.buffer has no address"):
        simulator.prepare(kernel('flow.task (title="t") { %a = vec.buffer : f32 (size=32) }'))


def test_padding_is_no_garbage_but_filler_is():
    def padded(padding):
        return task(
            f"vec.load %a, %x (length=8, padding={padding}, fill=7.0)", DRAIN, "vec.store %s, %a (length=32)"
        )

    assert clean(padded([3, 0]), x=1)["s"][:8].tolist() == [7, 7, 7, 1, 1, 7, 7, 7]
    assert "left filler there" in fault(padded([0, 0]))


def test_the_scalar_unit_reads_on_chip_only_what_is_ordered_and_written():
    fill, read = "vec.Duplicate %n (scalar=5, count=8)", 'flow.read %n (var="k", at={})'
    store = "vec.load %b, %x (length=4)\n" + DRAIN + "\nvec.store %s, %b (at=[k, 0], length=4)"
    assert clean(task(fill, flag("V_S"), read.format(7), store), x=3)["s"].nonzero()[0].tolist() == [5]
    assert "no V_S flag orders them" in fault(task(fill, read.format(7), store))
    assert "no S_V flag orders them" in fault(task(fill, flag("V_S"), read.format(7), fill, store))
    assert "garbage read" in fault(task(fill, flag("V_S"), read.format(8), store))
    assert "outside that buffer" in fault(task(fill, flag("V_S"), read.format(128), store))


@pytest.mark.parametrize(
    ("offsets", "length", "words"),
    [
        ("vec.Duplicate %o (scalar=128, count=16)", 1, "writes element 128"),
        ("vec.Duplicate %o (scalar=0, count=16)", 9, "finds a list of 9"),
        ("vec.ShiftRight %o, %o (scalar=28, count=16)", 2, "writes where garbage"),  # but in range
    ],
)
def test_a_scatter_is_held_to_its_lists(offsets, length, words):
    scatter = '%v = vec.view %b : f32\nvec.Scatter %a, %v, %o (mode="SUM", count=8)'
    assert words in fault(
        task(offsets, DRAIN, f"vec.Duplicate %o (scalar={length}, count=8)", DRAIN, scatter)
    )
