"""The figures of the cost model. None was measured by this project; docs/profiling.md has the sources.

The defaults are those of a 910B2. Each instruction's rate and latency is in `instructions.py`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    # A launch takes `launch_us + launch_us_per_core * cores`, and then its work.
    launch_us: float = 1.2
    launch_us_per_core: float = 0.04

    # The whole chip, in bytes a microsecond.
    hbm_rate: int = 1_500_000
    l2_rate: int = 5_200_000
    spill_bytes: int = 250_000_000  # reading this much through L2 pushes every written byte out to HBM
    misaligned_bytes: int = 512  # extra HBM traffic for a burst that starts off a line
    short_burst_alignment: int = 128  # a burst that starts on this and stays in its line costs nothing extra

    # One core's copies. Rates are in bytes a microsecond.
    load_rate: int = 100_000
    load_rate_from_l2: int = 200_000
    store_rate: int = 135_000
    load_latency_us: float = 0.15  # once for each group of loads that is waited for
    store_latency_us: float = 0.08  # for every store
    min_load_cycles: int = 20

    # The vector pipe, in cycles.
    min_vector_cycles: int = 3
    count_form_cycles: int = 4  # the four mask writes around a count-form call or a vec.counter
    partial_mask_cycles: int = 15
    cast_to_f16_rate: float = 0.5  # a repeat, from f32

    # Bank conflicts multiply an instruction's rate.
    bank_bytes: int = 65536  # addresses in one such range and one group are in the same bank
    partial_conflict: float = 1.75
    worst_conflict: int = 8

    # The scalar pipe, in cycles.
    loop_cycles: int = 8  # a trip; with one count-form call and its barrier, that is the 13 measured
    call_cycles: int = 3
    flag_cycles: int = 1
    scalar_read_cycles: int = 10
    scalar_line: int = 64  # bytes that the scalar unit fetches at once, waiting as long as a load does
    round_trip_cycles: int = 60  # for the scalar pipe to learn that the vector pipe is done
