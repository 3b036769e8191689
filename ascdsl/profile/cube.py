"""What one execution of a cube core's op costs."""

from ascdsl.backends.cube_access import fractals
from ascdsl.dialects import cube
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import BYTES
from ascdsl.profile.traffic import misaligned_bursts
from ascdsl.targets.atlas_a2 import BLOCK, FRACTAL
from ascdsl.targets.chip import Chip

_3D_ENTRIES = 3  # in its pipe's queue: it first writes two control registers


def queue_entries(op: cube.Work) -> int:
    return _3D_ENTRIES if isinstance(op, cube.LoadData3D) else 1


def price(op: cube.Work, f: dict[str, int], chip: Chip, at: int, hits: float) -> tuple[float, float]:
    """The cycles for which it holds its pipe, and how many more pass before a flag can follow.

    `f` has its fields. A load reads at the element `at`, and finds this share of its bytes in L2.
    """
    costs, clock, item = chip.costs.cube, chip.clock_mhz, BYTES[dtype_of(op.operands[-1])]
    miss_rate = costs.nd2nz_rate if isinstance(op, cube.Nd2Nz) else chip.costs.load_rate
    us_per_byte = hits / costs.load_rate_from_l2 + (1 - hits) / miss_rate
    match op:
        case cube.Nd2Nz():
            start, rows, length, pitch = at * item, f["rows"], f["columns"] * item, f["pitch"] * item
            wasted = chip.costs.misaligned_bytes * misaligned_bursts(
                start, rows, length, pitch - length, chip.costs
            )
            row_us = costs.odd_row_us if (start | pitch * (rows > 1)) % BLOCK else costs.row_us
            return max(
                (rows * length + wasted) * us_per_byte, rows * row_us
            ) * clock, costs.nd2nz_latency_us * clock
        case cube.LoadStrips():
            return f["strips"] * f["rows"] * BLOCK * us_per_byte * clock, chip.costs.load_latency_us * clock
        case cube.Fill():
            return f["strips"] * f["rows"], 0
        case cube.Mmad():
            m, n, k, _ = fractals(op, f["m"], f["n"], f["k"])
            return m * n * k * (costs.f32_factor if item == 4 else 1) + costs.mmad_cycles, 0
        case cube.Fixpipe():
            return max(f["rows"] * f["columns"] / costs.fixpipe_elements, costs.fixpipe_us * clock), 0
        case cube.LoadData3D():
            moved = f["rows"] * f["columns"] * item
        case _:
            moved = f["repeats"] * FRACTAL * (1 + isinstance(op, cube.LoadDataWithTranspose))
    rate = costs.l0a_bytes if cube.memory_of(op.operands[0]) == "L0A" else costs.l0b_bytes
    return moved / rate * costs.l0_slowdown + costs.l0_cycles, 0
