"""Every check of a cube core and of a block can fail, and says why. Its nearest legal neighbour passes."""

import numpy as np
import pytest
from cube_programs import (
    GIVE,
    LINES,
    LOAD_HALF,
    ONES,
    PRODUCT,
    PRODUCT_WITH_ONES,
    STORE_HALF,
    TAKE,
    TENSORS,
    TO_RING,
    A,
    B,
    edited,
    lines,
    on_cube,
    on_vectors,
    report,
    reports_ahead,
    wait,
)
from vec_programs import DRAIN, flag, run

from ascdsl.errors import AscError

ADD_AGAIN = "vec.Mmad %c, %a0, %b0 (m=32, n=48, k=24, restart=0)"


def result(on_cube_core, on_vector_cores=None, **options):
    tasks = on_cube(on_cube_core) + (on_vectors(on_vector_cores, **options) if on_vector_cores else "")
    return run(TENSORS + tasks, a=A, b=B)["y"]


def fault(*bodies, **options):
    with pytest.raises(AscError) as caught:
        result(*bodies, **options)
    return caught.value.message.splitlines()[0]


def test_a_product_with_a_tail_on_every_axis():
    np.testing.assert_array_equal(result(lines()), PRODUCT)


def test_ones_are_a_write_like_any_other():
    assert fault(lines(load_a=f"{LINES['load_a']}\n{ONES}")).endswith("no MTE2 barrier lies between them")
    np.testing.assert_array_equal(result(lines(zero=f"{LINES['zero']}\n{DRAIN}\n{ONES}")), PRODUCT_WITH_ONES)


def test_the_right_operand_may_lie_with_k_along_its_rows():
    body = lines(
        load_b="vec.Nd2Nz %b1, %b (rows=40, columns=24, pitch=24, strip_rows=48)",
        zero="",
        move_b="vec.LoadData2D %b0, %b1 (repeats=6)",
    )
    np.testing.assert_array_equal(result(body), A.astype(np.float32) @ B.reshape(40, 24).T)


def test_mmad_has_no_strides():
    """With a smaller n than L0B was filled for, the second half of k comes from the wrong fractals."""
    narrow = lines(store=LINES["store"].replace("columns=40", "columns=32")).replace("n=48", "n=32")
    assert fault(narrow).startswith("garbage in an output: vec.Fixpipe")
    packed = narrow.replace("columns=48", "columns=32")
    np.testing.assert_array_equal(result(f"{lines()}\n{DRAIN}\n{packed}"), PRODUCT)


@pytest.mark.parametrize(
    ("left_out", "message"),
    [
        (
            "loaded",
            "vec.LoadData3D on core 0 of task 'cube' reads L1 bytes 0..639 (src %a1), "
            "which vec.Nd2Nz writes, and no MTE2_MTE1 flag orders them",
        ),
        (
            "moved",
            "vec.Mmad on core 0 of task 'cube' reads L0A bytes 0..2047 (src %a0), "
            "which vec.LoadData3D writes, and no MTE1_M flag orders them",
        ),
        (
            "summed",
            "vec.Fixpipe on core 0 of task 'cube' reads L0C bytes 0..1279 (src %c), "
            "which vec.Mmad writes, and no M_FIX flag orders them",
        ),
    ],
)
def test_a_read_races_with_the_write_before_it(left_out, message):
    assert fault(lines(**{left_out: ""})) == f"race: {message}"


@pytest.mark.parametrize(
    ("line", "event", "words"),
    [
        ("load_a", "MTE1_MTE2", "writes L1 bytes 0..639 (dst %a1)"),
        ("move_a", "M_MTE1", "writes L0A bytes 0..2047 (dst %a0)"),
        ("move_b", "M_MTE1", "writes L0B bytes 0..3071 (dst %b0)"),
        ("multiply", "FIX_M", "writes L0C bytes 0..1279 (dst %c)"),
    ],
)
def test_a_write_races_with_the_read_before_it(line, event, words):
    barrier = f'vec.barrier (pipe="{event.split("_")[1]}")'
    message = fault(lines(barrier, LINES[line]))
    assert message.startswith("race: ") and words in message
    assert message.endswith(f"reads, and no {event} flag orders them")
    np.testing.assert_array_equal(result(lines(flag(event), LINES[line])), PRODUCT)


def test_small_mmads_need_a_barrier_and_large_ones_do_not():
    small = f"{LINES['multiply']}\n{ADD_AGAIN}"
    assert fault(lines(multiply=small)) == (
        "race: vec.Mmad on core 0 of task 'cube' writes L0C bytes 0..6143 (dst %c), "
        "which vec.Mmad writes, and no M barrier lies between them"
    )
    parted = small.replace("\n", '\nvec.barrier (pipe="M")\n')
    np.testing.assert_array_equal(result(lines(multiply=parted)), 2 * PRODUCT)

    def twice(m, n):
        return lines(DRAIN, f"vec.Mmad %c, %a0, %b0 (m={m}, n={n}, k=16)\n" * 2)

    assert "no M barrier" in fault(twice(48, 48))  # nine fractals
    np.testing.assert_array_equal(result(twice(32, 80)), PRODUCT)


@pytest.mark.parametrize(
    ("body", "place"),
    [
        pytest.param(lines(zero=""), "0..3", id="K padding that nothing zeroes"),
        pytest.param(edited("zero", "strips=3", "strips=2"), "128..131", id="in the last strip"),
        pytest.param(edited("multiply", "k=24", "k=23"), "0..3", id="K padding that holds data"),
        pytest.param(edited("load_a", "rows=20", "rows=19"), "3040..3043", id="M padding"),
        pytest.param(edited("load_b", "columns=40", "columns=32"), "128..131", id="N padding"),
        pytest.param(lines(multiply=ADD_AGAIN), "0..3", id="sums that nothing started"),
    ],
)
def test_padding_may_not_reach_an_output(body, place):
    assert fault(body) == (
        f"garbage in an output: vec.Fixpipe on core 0 of task 'cube' writes bytes {place} of 'y' "
        "from sums of padding, or of bytes that nothing has written"
    )


def test_padding_is_followed_through_the_workspace():
    message = fault(GIVE.replace("rows=20, columns=24", "rows=19, columns=24"), TAKE)
    assert message.startswith("garbage in an output: vec.store on core 1 of task 'vector'")
    assert "bytes 3040..3199 of 'y'" in message


@pytest.mark.parametrize(
    ("line", "old", "new", "kind", "words"),
    [
        ("multiply", "m=32", "m=1", "illegal field", "has m = 1, for which the chip reads L0A in another"),
        ("multiply", "k=24", "k=4096", "field overflow", "has k = 4096, but the field holds 0..4095"),
        (
            "load_a",
            "pitch=24",
            "pitch=65536",
            "field overflow",
            "pitch = 65536, but the field holds 0..65535",
        ),
        ("load_a", "rows=20", "rows=16385", "field overflow", "rows = 16385, but the field holds 0..16384"),
        ("zero", "gap=24", "gap=32768", "field overflow", "gap = 32768, but the field holds 0..32767"),
        ("store", "columns=40", "columns=4096", "field overflow", "4096, but the field holds 0..4095"),
        ("load_a", "pitch=24", "pitch=0", "illegal field", "has a pitch of 0"),
        ("store", "pitch=40", "pitch=39", "illegal field", "writes rows that overlap"),
        ("move_a", " rows=32", " rows=20", "illegal field", "must move whole fractals"),
        ("move_b", "width=48", "width=32", "illegal field", "reaches past the end of its matrix"),
        ("load_a", "strip_rows=32", "strip_rows=16", "illegal overlap", "with strips that overlap"),
        ("load_a", "strip_rows=32", "strip_rows=48", "out of bounds", "(dst %a1), outside that buffer"),
        ("move_a", "(", "(at=[128, 0], ", "misaligned", "L0A bytes 256..2303 (dst %a0), which must start at"),
        ("multiply", "(", "(at=[128, 0, 0], ", "misaligned", "must start at a multiple of 1024"),
        ("load_a", "(", "(at=[0, 1], ", "out of bounds", "reads bytes 2..961 of 'a', which has 960"),
        ("store", "rows=20", "rows=21", "out of bounds", "writes bytes 0..3359 of 'y', which has 3200"),
        ("store", "rows=20", "rows=19", "output never written", "bytes 3040..3199 of 'y'"),
    ],
)
def test_fields_and_addresses(line, old, new, kind, words):
    message = fault(edited(line, old, new))
    assert message.startswith(f"{kind}: ") and words in message


@pytest.mark.parametrize(
    ("memory", "size", "dtype", "line"),
    [
        ("L1", 524288, "u16", "vec.Zero %last (strips=1, rows=64)"),
        ("L0A", 65536, "f16", "vec.LoadData2D %last, %a1 (repeats=4)"),
        ("L0B", 65536, "f16", "vec.LoadData2D %last, %a1 (repeats=4)"),
        ("L0C", 131072, "f32", "vec.Mmad %last, %a0, %b0 (m=32, n=16, k=16)"),
    ],
)
def test_each_memory_ends(memory, size, dtype, line):
    def at(address):
        return lines(f'%last = vec.buffer : {dtype} (memory="{memory}", size=2048, address={address})', line)

    np.testing.assert_array_equal(result(at(size - 2048)), PRODUCT)
    message = fault(at(size - 1024))
    assert message.startswith("out of bounds: ")
    assert f"{memory} bytes {size - 1024}..{size + 1023} (dst %last), outside the {size} bytes" in message


@pytest.mark.parametrize(
    ("bodies", "words"),
    [
        ((edited("multiply", "%a0, %b0", "%b0, %a0"),), "operand 2 must lie in L0A"),
        ((lines(flag("V_MTE2")),), "no event 'V_MTE2'"),
        ((lines(flag("S_MTE2")),), "no event 'S_MTE2'"),
        ((lines("vec.Abs %c, %c (count=8)"),), "cannot run on a cube core"),
        ((lines(report(11, "FIX")),), "the ids are 0 to 10"),
        ((lines(), report(0, "FIX")), "on this core, the pipe is one of"),
    ],
)
def test_what_a_core_lacks_is_refused(bodies, words):
    assert words in fault(*bodies)


def test_sums_pass_through_a_slot():
    np.testing.assert_array_equal(result(GIVE, TAKE), PRODUCT)


SLOT_RACE = (
    "race: vec.load on core 0 of task 'vector' reads bytes 0..1599 of workspace 'ring', "
    "which vec.Fixpipe on core 0 of task 'cube' writes, and no cross-core flag orders them"
)


@pytest.mark.parametrize(
    ("give", "take"),
    [
        pytest.param(GIVE, f"{LOAD_HALF}\n{wait(0)}{STORE_HALF}", id="a load before the wait"),
        pytest.param(lines(store=report(0, "FIX") + TO_RING), TAKE, id="a report before the store"),
        pytest.param(lines(report(0, "M"), store=TO_RING), TAKE, id="a report on another pipe"),
        pytest.param(GIVE + TO_RING, TAKE, id="a slot that is never given back"),
        pytest.param(GIVE + wait(1) + TO_RING, report(1, "MTE2") + TAKE, id="given back early"),
        pytest.param(GIVE + wait(1) + TO_RING, TAKE + report(1, "V"), id="given back on another pipe"),
    ],
)
def test_a_race_through_a_slot(give, take):
    assert fault(give, take) == SLOT_RACE


@pytest.mark.parametrize("pipe", ["MTE2", "MTE3"])  # the second has waited for the first
def test_a_slot_that_is_given_back_may_be_written_again(pipe):
    again = f"{DRAIN}\n{ADD_AGAIN}\n{flag('M_FIX')}\n{wait(1)}{TO_RING}\n{report(0, 'FIX')}"
    take = f"{TAKE}{report(1, pipe)}{DRAIN}\n{TAKE}"
    np.testing.assert_array_equal(result(GIVE + again, take), 2 * PRODUCT)


def test_reports_on_two_pipes_may_overtake_each_other():
    give = GIVE + report(0, "MTE2")
    assert fault(give, TAKE + wait(0)) == (
        "race: vec.cross_core_set on core 0 of task 'cube' reports to counter 0 from MTE2, "
        "and may overtake an earlier report from FIX"
    )
    answered = GIVE + wait(1) + report(0, "MTE2"), TAKE + report(1, "MTE2") + wait(0)
    np.testing.assert_array_equal(result(*answered), PRODUCT)
    np.testing.assert_array_equal(result(f"{GIVE}{DRAIN}\n{report(0, 'MTE2')}", TAKE + wait(0)), PRODUCT)


def test_a_phase_orders_what_nothing_else_does():
    bodies = lines(store=TO_RING), f"{LOAD_HALF}\n{STORE_HALF}"
    assert fault(*bodies).endswith("and nothing orders the cores and tasks of one launch")
    np.testing.assert_array_equal(result(*bodies, phase=1), PRODUCT)


def test_the_scalar_unit_may_not_read_what_an_earlier_phase_wrote():
    read = '%integers = vec.view %ring : i32\nflow.read %integers (var="k", at=0)'
    message = fault(lines(store=TO_RING), f"{read}\n{LOAD_HALF}\n{STORE_HALF}", phase=1)
    assert message.startswith("race: flow.read") and "reads 'ring', which an earlier phase wrote" in message


def test_a_read_on_chip_of_sums_needs_a_later_phase():
    read = f'{DRAIN}\n%integers = vec.view %half : i32\nflow.read %integers (var="k", at=0)'
    assert "cannot follow a flow.read on chip in task 'vector'" in fault(GIVE, TAKE + read)
    later = lines(store=TO_RING), f"{LOAD_HALF}\n{STORE_HALF}\n{read}"
    np.testing.assert_array_equal(result(*later, phase=1), PRODUCT)


def test_a_counter_holds_15():
    np.testing.assert_array_equal(result(*reports_ahead(15)), PRODUCT)
    assert fault(*reports_ahead(16)) == (
        "counter overflow: vec.cross_core_set on core 0 of task 'cube' "
        "may raise counter 1 above 15, as no report comes back in time"
    )


def test_only_an_answer_shows_that_a_counter_has_fallen():
    """The vector cores wait at once, but nothing makes them run before the cube core."""
    assert fault(report(1, "FIX", 16) + GIVE, wait(1, 16) + TAKE).startswith("counter overflow")
    give, take = (report(1, "FIX") + wait(2)) * 16 + GIVE, (wait(1) + report(2, "MTE2")) * 16 + TAKE
    np.testing.assert_array_equal(result(give, take), PRODUCT)


@pytest.mark.parametrize(
    ("give", "take", "sender"),
    [(GIVE + report(3, "FIX"), TAKE, "cube"), (GIVE, TAKE + report(3, "MTE3"), "vector")],
    ids=["cube", "vector"],
)
def test_a_counter_left_over(give, take, sender):
    assert fault(give, take) == (
        f"counter left over: vec.cross_core_set on core 0 of task '{sender}' "
        "sends a report that nothing waits for"
    )


@pytest.mark.parametrize(
    ("give", "take", "cores", "waiter"),
    [
        pytest.param(GIVE, TAKE + wait(0), 2, "vector", id="one wait too many"),
        pytest.param(wait(1) + GIVE, TAKE + report(1, "MTE2"), 2, "cube", id="each waits for the other"),
        pytest.param(GIVE + wait(1), TAKE + report(1, "MTE2"), 1, "cube", id="one vector core is idle"),
    ],
)
def test_deadlock(give, take, cores, waiter):
    whom = {"cube": "both its vector cores", "vector": "its cube core"}[waiter]
    assert fault(give, take, cores=cores) == (
        f"deadlock: vec.cross_core_wait on core 0 of task '{waiter}' "
        f"waits for a report from {whom}, which never comes"
    )
