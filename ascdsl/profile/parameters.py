"""The cost model's figures for a 910B2. None was measured by this project; docs/profiling.md has the sources.

Each instruction's rate and latency is in `targets/instructions.py`.
"""

from dataclasses import dataclass

# A launch takes LAUNCH_US + LAUNCH_US_PER_CORE * cores, and then its work.
LAUNCH_US = 1.2
LAUNCH_US_PER_CORE = 0.04

# The whole chip, in bytes a microsecond.
HBM_RATE = 1_500_000
L2_RATE = 5_200_000
SPILL_BYTES = 250_000_000  # reading this much through L2 pushes every written byte out to HBM
MISALIGNED_BYTES = 512  # extra HBM traffic for a burst that starts off a line
SHORT_BURST_ALIGNMENT = 128  # a burst that starts on this and stays in its line costs nothing extra

# One core's copies. Rates are in bytes a microsecond.
LOAD_RATE = 100_000
LOAD_RATE_FROM_L2 = 200_000
STORE_RATE = 135_000
LOAD_LATENCY_US = 0.15  # once for each group of loads that is waited for
STORE_LATENCY_US = 0.08  # for every store
MIN_LOAD_CYCLES = 20

# The vector pipe, in cycles.
MIN_VECTOR_CYCLES = 3
COUNT_FORM_CYCLES = 4  # the four mask writes around a count-form call or a vec.counter
PARTIAL_MASK_CYCLES = 15
CAST_TO_F16_RATE = 0.5  # a repeat, from f32

# Bank conflicts multiply an instruction's rate.
BANK_BYTES = 65536  # addresses in one such range and one group are in the same bank
PARTIAL_CONFLICT = 1.75
WORST_CONFLICT = 8

# The scalar pipe, in cycles.
LOOP_CYCLES = 8  # a trip; with one count-form call and its barrier, that is the 13 measured
CALL_CYCLES = 3
FLAG_CYCLES = 1
SCALAR_READ_CYCLES = 10
SCALAR_LINE = 64  # bytes that the scalar unit fetches at once, waiting as long as a load does
ROUND_TRIP_CYCLES = 60  # for the scalar pipe to learn that the vector pipe is done


@dataclass(frozen=True)
class Assumptions:
    """The two figures that the published timings leave most in doubt."""

    launch_us_per_core: float = LAUNCH_US_PER_CORE
    every_write_reaches_hbm: bool = False

    def launch_us(self, cores: int) -> float:
        return LAUNCH_US + self.launch_us_per_core * cores


USUAL = Assumptions()
PESSIMISTIC = Assumptions(launch_us_per_core=0.12, every_write_reaches_hbm=True)
