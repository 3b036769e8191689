"""The geometry of a cube core's ops, as `access` has it for a vector core's.

The core's memories are laid end to end, so that one number says where a byte is.
"""

from itertools import accumulate

from ascdsl.backends.access import Call, Operand, Values, buffer_bytes, buffer_of, number
from ascdsl.dialects import cube
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import BYTES
from ascdsl.symbolic.expr import Expr
from ascdsl.targets.atlas_a2 import BLOCK, CUBE_CORE, FRACTAL, SQUARE

*_STARTS, CUBE_BYTES = accumulate((memory.size for memory in CUBE_CORE.memories.values()), initial=0)
STARTS = dict(zip(CUBE_CORE.memories, _STARTS, strict=True))
SUM_LINE = SQUARE * BYTES["f32"]  # bytes in a line of L0C

Stretches = tuple[int, int, int, int, int]  # an operand's number; and in bytes: start, length, count, pitch


def expressions(op: cube.Work) -> tuple[Expr, ...]:
    """What `resolve` needs the values of: all but an offset in device memory."""
    fields = [getattr(op, field) for field in op.LIMITS]
    for operand, at in zip(op.operands, op.offsets, strict=True):
        if cube.memory_of(operand) in STARTS:
            fields += [at, buffer_of(operand).address, buffer_of(operand).size]
    return tuple(dict.fromkeys(field for field in fields if isinstance(field, Expr)))


def fields_of(op: cube.Work, values: Values) -> dict[str, int]:
    return {field: number(getattr(op, field), values) for field in op.LIMITS}


def fractals(op: cube.Mmad, m: int, n: int, k: int) -> tuple[int, int, int, int]:
    """How many lie along m, n and k, and how many a row of L0A has room for."""
    along_k = -(-k * BYTES[dtype_of(op.left)] // BLOCK)
    return -(-m // SQUARE), -(-n // SQUARE), along_k, along_k + (op.k_aligned and along_k % 2)


def resolve(op: cube.Work, values: Values) -> Call:
    stretches = _stretches(op, fields_of(op, values))
    if any(min(length, count) <= 0 for _, _, length, count, _ in stretches):
        return Call(op, op.PIPE, 0, ())
    operands = []
    for place, start, length, count, pitch in stretches:
        value, own = op.operands[place], buffer_bytes(op.operands[place], values)
        base = STARTS[cube.memory_of(value)]
        start += base + own.start + number(op.offsets[place], values) * BYTES[dtype_of(value)]
        buffer, role = range(base + own.start, base + own.stop), "src" if place else "dst"
        operands.append(Operand(role, value, buffer, start, 1, length, count, pitch, writes=not place))
    return Call(op, op.PIPE, operands[0].repeats, tuple(operands))


def _stretches(op: cube.Work, f: dict[str, int]) -> list[Stretches]:
    item = BYTES[dtype_of(op.operands[-1])]
    match op:
        case cube.Nd2Nz():
            return [(0, 0, f["rows"] * BLOCK, -(-f["columns"] * item // BLOCK), f["strip_rows"] * BLOCK)]
        case cube.LoadStrips() | cube.Fill():
            return [(0, 0, f["rows"] * BLOCK, f["strips"], (f["rows"] + f["gap"]) * BLOCK)]
        case cube.LoadData2D():
            return [
                (0, 0, FRACTAL, f["repeats"], FRACTAL),
                (1, 0, FRACTAL, f["repeats"], f["stride"] * FRACTAL),
            ]
        case cube.LoadDataWithTranspose():
            halves = (0, (f["half_gap"] + 1) * FRACTAL)
            return [
                *((0, start, FRACTAL, f["repeats"], (f["gap"] + 1) * FRACTAL) for start in halves),
                (1, 0, 2 * FRACTAL, f["repeats"], 2 * f["stride"] * FRACTAL),
            ]
        case cube.LoadData3D():
            pitch = f["strip_rows"] * BLOCK
            start = f["first_column"] * item // BLOCK * pitch + f["first_row"] * BLOCK
            source = (1, start, f["rows"] * BLOCK, f["columns"] * item // BLOCK, pitch)
            return [(0, 0, f["rows"] * f["columns"] * item, 1, 0), source]
        case cube.Mmad():
            m, n, k, room = fractals(op, f["m"], f["n"], f["k"])
            return [
                (0, 0, m * n * SQUARE * SUM_LINE, 1, 0),
                (1, 0, k * FRACTAL, m, room * FRACTAL),
                (2, 0, k * n * FRACTAL, 1, 0),
            ]
    return [(1, 0, f["rows"] * SUM_LINE, -(-f["columns"] // SQUARE), f["strip_rows"] * SUM_LINE)]
