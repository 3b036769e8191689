"""Give every buffer an address, and tell the tiling function what they add up to.

Needs buffers with sizes that the host knows. Guarantees that buffers that are live together do not overlap,
and that the tiling function picks no tile whose buffers exceed the usable on-chip memory. A buffer that a
copy fills or drains gets one slot for each tile in flight. The two sources of an instruction are put in
different banks where that can be had for nothing.

Before:  %x = vec.buffer : f32 (size=4 * n)
After:   %x = vec.buffer : f32 (size=x_bytes, address=x_bytes * slot + 256, partition=0, slot=slot)
"""

from collections import Counter
from collections.abc import Iterable
from itertools import count, takewhile

from ascdsl.analysis.liveness import Liveness
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import dtype_of, walk
from ascdsl.dtypes import BYTES
from ascdsl.passes.cursor import Cursor, name_of
from ascdsl.passes.fits import require, restrict_tiles
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.vec.allocate.banks import Banks
from ascdsl.passes.vec.allocate.partitions import Partition, Partitions, Use, tile_loop
from ascdsl.symbolic.expr import Call, Expr, Int, align, le, maximum, minimum
from ascdsl.targets.chip import Memory


class Allocate(KernelPass):
    name = "allocate"

    def rewrite(self, kernel: flow.Kernel) -> None:
        memory = kernel.chip.vector_core.memories[vec.UB]
        for cursor in Cursor.over(kernel):
            if any(type(op) is vec.Buffer and op.address is None for op in walk(cursor.task.body)):
                _allocate(cursor, memory)


def _allocate(cursor: Cursor, memory: Memory) -> None:
    task, liveness = cursor.task, Liveness(cursor.task)
    banks = Banks(liveness)
    partitions = Partitions(task, liveness, banks)
    slotted: dict[vec.Buffer, tuple[Partition, Int]] = {}
    names, sharing = _names(partitions), Counter(partition.size for partition in partitions)

    def lay_out(start: Int, chosen: Iterable[Partition]) -> Int:
        for partition in chosen:
            name = names[partition]
            stem = name if sharing[partition.size] == 1 else _kind(partition.lifetimes[0].buffer)
            size = cursor.let(f"{stem}_bytes", align(partition.size, memory.bank_period))
            start = cursor.let(f"{name}_at", start)
            shifts = [memory.bank_period // 2 * banks.is_shifted(each) for each in partition.lifetimes]
            pitch = size + memory.bank_period * any(shifts)
            pitch = pitch if partition.slots == 1 else cursor.let(f"{name}_slot_bytes", pitch)
            for lifetime, shift in zip(partition.lifetimes, shifts, strict=True):
                buffer = lifetime.buffer
                buffer.address, buffer.partition, buffer.slot = start + shift, partition.number, 0
                buffer.size = size if isinstance(buffer.size, Expr) else buffer.size
                if partition.slots != 1:
                    slotted[buffer] = partition, pitch
            start += pitch * partition.slots
        return start

    # What only the setup needs shares its bytes with what the vector pipe is first to touch after it.
    # Among the rest, fixed sizes come first: their addresses are then numbers, which need no arguments.
    setup = [partition for partition in partitions if partition.use is Use.SETUP]
    varies = any(isinstance(each.size, Expr) for each in partitions)
    fixed = [each for each in partitions if varies and isinstance(each.size, int)]
    later = [each for each in partitions if partitions.follows_setup(each) and each not in fixed]
    kept = (each for each in partitions if each not in setup and each not in later)
    shared = lay_out(0, sorted(kept, key=lambda each: isinstance(each.size, Expr)))
    task.footprint = maximum(lay_out(shared, setup), lay_out(shared, later))
    if setup and later and partitions.after_setup:
        task.body.insert_op_before(vec.Barrier(), partitions.after_setup)
    for buffer in cursor.visit(vec.Buffer) if slotted else ():
        if buffer in slotted:
            partition, pitch = slotted[buffer]
            buffer.slot = _slot(cursor, tile_loop(buffer), partition.use)
            buffer.address = (buffer.address or 0) + buffer.slot * pitch
    restrict_tiles(task, has_room := le(task.footprint, memory.usable))
    if task.fits and has_room != 1:  # the sizes are rounded after the search, and the chip checks no address
        require(task, has_room, "would overflow the chip, which is a bug in ascdsl")


def _names(partitions: Partitions) -> dict[Partition, str]:
    """After the buffer that a copy uses, or else after what the names of all its buffers end in."""
    names, unnamed = {}, count(1)
    for partition in partitions:
        tenants = [
            name_of(each.buffer.result).split("_") for each in partition.copied[:1] or partition.lifetimes
        ]
        backwards = zip(*map(reversed, tenants), strict=False)
        ending = [words[0] for words in takewhile(lambda words: len(set(words)) == 1, backwards)][::-1]
        is_telling = ending and ending[0] not in BYTES
        names[partition] = "_".join(ending) if is_telling else f"scratch_{next(unnamed)}"
    return names


def _kind(buffer: vec.Buffer) -> str:
    return f"{dtype_of(buffer.result)}_{'small' if buffer.small else 'tile'}"


def _slot(cursor: Cursor, loop: flow.For | None, use: Use) -> Int:
    """There are one or two, so no division by their number is needed."""
    assert loop is not None and loop.slot is not None
    trip = loop.slot
    if isinstance(trip, Call) and (trip.function, *trip.args[1:]) == ("mod", loop.slots):
        trip = trip.args[0]
    name, slots = "slot", loop.slots
    if use is Use.LOADED and loop.load_slots != slots:
        name, slots = "load_slot", loop.load_slots
    slot = trip % flow.MAX_SLOTS
    return cursor.let(
        name, slot if slots == flow.MAX_SLOTS else minimum(slot, cursor.let(f"last_{name}", slots - 1))
    )
