"""The figures of the cost model. None was measured by this project; docs/profiling.md has the sources.

The defaults are those of a 910B2. Each instruction's rate and latency is in `instructions.py`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class CodeSizes:
    """Scalar instructions for each part of a task, fitted to the proxy of benchmarks/code_size.py."""

    entry: float = 8
    argument: float = 1.5  # a tensor, or a name that the host bound
    constant: float = 2.5  # a scalar, address, bitwise mask or word of strides that no earlier op had
    operation: float = 1.25  # in an expression
    branch: float = 4  # a flow.if, or the start of a flow.for
    loop: float = 5  # each trip
    sync: float = 1  # a flag or barrier
    copy: float = 3
    call: float = 1.5  # a vector instruction
    offset: float = 0.5  # an operand that starts inside its buffer or tensor
    field: float = 1.5  # a repeat count, stride, length or flag id that is no constant
    mask: float = 2  # the mask writes of a call
    computed_mask: float = 7.5  # the same, from a number of lanes that is no constant
    counter: float = 14  # the same, around a count-form call or a vec.counter
    sequence: float = 20  # more for Pack and Scatter, which are helper functions
    addresses: float = 64  # of TransDataTo5HD: 32 to work out, and to put in registers
    lists: float = 10  # of MrgSort: four addresses and four lengths to pack into registers
    select: float = 12  # more for Select, which passes an operand through scratch memory


@dataclass(frozen=True)
class CubeCosts:
    """Of one cube core."""

    start_us_per_core: float = 0.2  # added to the cold start; fitted, and its cause is unknown

    # Bytes a microsecond. A plain copy that misses L2 goes at the vector cores' rate.
    load_rate_from_l2: int = 155_000
    nd2nz_rate: int = 75_000  # from HBM
    row_us: float = 0.0024  # the least for each row of Nd2Nz
    odd_row_us: float = 0.0173  # the same, for rows that do not start on a block
    nd2nz_latency_us: float = 0.43

    # From L1 to L0: bytes a cycle, and how much slower that is in a whole product.
    l0a_bytes: int = 256
    l0b_bytes: int = 128
    l0_slowdown: float = 1.35
    l0_cycles: int = 2  # for each call

    # Mmad multiplies two fractals a cycle.
    f32_factor: int = 2
    mmad_cycles: int = 13  # for each call

    fixpipe_elements: int = 32  # a cycle
    fixpipe_us: float = 0.05  # the least for a call

    cross_core_cycles: int = 500  # for a report to arrive; a guess
    # What a launch of both kinds of core takes more: 1 to 5 us, says the vendor.
    mixed_launch_us: float = 1.0
    mixed_launch_us_per_block: float = 4 / 24

    @property
    def barrier_cycles(self) -> int:
        """Vector cores report to their cube core, those meet, and each releases its own."""
        return 3 * self.cross_core_cycles


@dataclass(frozen=True)
class Costs:
    # A launch takes `launch_us + launch_us_per_core * cores`, then its cold start, and then its work.
    launch_us: float = 1.2
    launch_us_per_core: float = 0.04

    # The cold start is `cold_line_us + cold_line_us_per_core * cores` for each line of code that a core runs.
    cold_line_us: float = 0.06
    cold_line_us_per_core: float = 0.004
    instructions_per_line: int = 32
    lines_per_branch: float = 0.125  # a jump leaves parts of lines unused
    code: CodeSizes = CodeSizes()
    cube: CubeCosts = CubeCosts()

    # What a TPipe adds to the cold start.
    tpipe_us: float = 0.3
    tpipe_lines: int = 4

    # The whole chip, in bytes a microsecond.
    hbm_rate: int = 1_425_000
    l2_rate: int = 4_940_000
    shared_line_rate: int = 560_000  # for all the cores together that read the same bytes
    spill_bytes: int = 250_000_000  # reading this much through L2 pushes every written byte out to HBM
    misaligned_bytes: int = 512  # extra HBM traffic for a burst that starts off a line
    short_burst_alignment: int = 128  # a burst that starts on this and stays in its line costs nothing extra

    # One core's copies. Rates are in bytes a microsecond.
    load_rate: int = 100_000
    load_rate_from_l2: int = 200_000
    store_rate: int = 135_000
    load_latency_us: float = 0.15  # once for each group of loads that is waited for
    miss_latency_us_per_core: float = 0.003  # more, if they come from HBM, for each core of the launch
    store_latency_us: float = 0.08  # for every store
    min_load_cycles: int = 20

    # The vector pipe, in cycles.
    min_vector_cycles: int = 3
    count_form_cycles: int = 4  # the four mask writes around a count-form call or a vec.counter
    partial_mask_cycles: int = 15
    merge_cycles: int = 6  # for each call of MrgSort
    cast_to_f16_rate: float = 0.5  # a repeat, from f32

    # Bank conflicts multiply an instruction's rate.
    bank_bytes: int = 65536  # addresses in one such range and one group are in the same bank
    partial_conflict: float = 1.75
    worst_conflict: int = 8

    # The scalar pipe, in cycles.
    instruction_cycles: float = 1
    division_cycles: int = 20  # by anything but a constant
    queue_depth: int = 32  # entries that may wait for each other pipe; the scalar unit stalls beyond that
    scalar_read_cycles: int = 10
    update_cycles: int = 34  # a trip of a loop with two on-chip reads, an add and a write
    scalar_line: int = 64  # bytes that the scalar unit fetches at once, waiting as long as a load does
    scalar_cache: int = 32768  # bytes of such lines that it keeps
    round_trip_cycles: int = 60  # for the scalar pipe to learn that the vector pipe is done

    def cold_start_us(self, lines: float, cores: int) -> float:
        return lines * (self.cold_line_us + self.cold_line_us_per_core * cores)
