"""What the compiler may ask about a chip."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ascdsl.dtypes import BYTES
from ascdsl.targets.costs import Costs
from ascdsl.targets.instructions import Instruction

DEVICE_MEMORY = "GM"
VECTOR_CORES = 2  # in a block, beside its cube core


@dataclass(frozen=True)
class Memory:
    """One of a core's on-chip memories. All sizes are in bytes."""

    size: int
    alignment: int
    reserved: int = 0  # at its top, for the vendor's own calls
    bank_period: int = 0  # addresses this far apart are in the same bank group
    slow_to_fill: bool = False  # so that each of its buffers should be handed on without waiting for another

    @property
    def usable(self) -> int:
        return self.size - self.reserved


@dataclass(frozen=True)
class Pipe:
    """A queue of instructions. The pipes of a core run at the same time, and meet only at flags."""

    reads: tuple[str, ...]  # on-chip memories, or DEVICE_MEMORY
    writes: tuple[str, ...]
    overlaps_itself: bool = True  # an instruction may start before the last has ended


@dataclass(frozen=True)
class Core:
    memories: Mapping[str, Memory]
    pipes: Mapping[str, Pipe]
    event_ids: int  # for each ordered pair of pipes

    @property
    def store_pipe(self) -> str:
        return next(name for name, pipe in self.pipes.items() if DEVICE_MEMORY in pipe.writes)


@dataclass(frozen=True)
class Geometry:
    """The units in which vector instructions and copies work."""

    block: int  # bytes: the unit of on-chip alignment and of vector strides
    blocks: int  # in one repeat of a vector instruction
    max_repeats: int
    max_stride: int  # in blocks: the largest that every instruction's fields hold
    max_bursts: int  # in one copy
    max_gap: int  # in bytes, between two bursts of a copy
    mask_word: int  # bits in each of the two words of a bitwise mask
    square: int  # the rows that one repeat of TransDataTo5HD turns into columns
    small_mmad: int  # fractals of sums, below which two Mmads need a barrier between them
    line: int  # bytes: kernel pointers are aligned to this, and copies are fastest on it

    @property
    def repeat(self) -> int:
        """In bytes."""
        return self.block * self.blocks

    def per_block(self, dtype: str = "f32") -> int:
        return self.block // BYTES[dtype]

    def lanes(self, dtype: str = "f32") -> int:
        """The elements in one repeat."""
        return self.repeat // BYTES[dtype]

    def square_unit(self, width: int) -> int:
        """The fewest elements of this many bytes that are whole blocks and whole squares."""
        return max(self.square, self.block // width)

    @property
    def max_tile(self) -> int:
        """The most elements for which no instruction over a tile overflows its repeat count."""
        return self.max_repeats * self.lanes()

    @property
    def short_row(self) -> int:
        """The longest row for which a repeat can take one block from each of several rows."""
        return self.max_stride // self.blocks * self.per_block()


@dataclass(frozen=True, eq=False)
class Chip:
    vendor_name: str
    cores: int  # vector cores; there is a cube core for every two
    clock_mhz: int
    l2_mib: int
    vector_core: Core
    cube_core: Core
    geometry: Geometry
    instructions: Mapping[str, Instruction]
    costs: Costs

    @property
    def l2_bytes(self) -> int:
        return self.l2_mib << 20
