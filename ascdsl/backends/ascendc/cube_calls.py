"""A cube core's ops, and the cross-core flags, as calls of the Ascend C API."""

from collections.abc import Sequence

from ascdsl.backends.ascendc.calls import with_offsets
from ascdsl.backends.ascendc.scalars import CoreScope
from ascdsl.dialects import cube
from ascdsl.dialects.base import dtype_of
from ascdsl.symbolic.expr import Int

_WITHIN_A_BLOCK = 2  # the mode of a flag between a cube core and its vector cores
_ONES = {"f16": ("uint16_t", "0x3C00"), "bf16": ("uint16_t", "0x3F80"), "f32": ("uint32_t", "0x3F800000")}


def instruction(op: cube.Work, tensors: Sequence[str], scope: CoreScope) -> str:
    def listed(*fields: Int | str) -> str:
        return ", ".join(each if isinstance(each, str) else scope(each) for each in fields)

    operands = listed(*with_offsets(tensors, op.offsets, scope))
    match op:
        case cube.Nd2Nz():
            fields = listed(1, op.rows, op.columns, 0, op.pitch, op.strip_rows, 1, 0)
            return f"DataCopy({operands}, Nd2NzParams({fields}));"
        case cube.LoadStrips():
            return (
                f"DataCopy({operands}, DataCopyParams({listed(op.strips, op.rows, op.source_gap, op.gap)}));"
            )
        case cube.Zero():
            fields = listed(op.strips, op.rows, op.gap, 0)
            return f"InitConstValue({operands}, InitConstValueParams<uint16_t>({fields}));"
        case cube.Ones():  # by its bits, since the scalar unit cannot make a bf16
            word, bits = _ONES[dtype_of(op.destination)]
            words, fields = f"{operands}.ReinterpretCast<{word}>()", listed(op.strips, op.rows, op.gap, bits)
            return f"InitConstValue({words}, InitConstValueParams<{word}>({fields}));"
        case cube.LoadData2D():
            fields = listed(0, op.repeats, op.stride, 0, 0, "false", 0)
            return f"LoadData({operands}, LoadData2DParams({fields}));"
        case cube.LoadDataWithTranspose():
            fields = listed(0, op.repeats, op.stride, op.gap, op.half_gap)
            return f"LoadDataWithTranspose({operands}, LoadData2dTransposeParams({fields}));"
        case cube.LoadData3D():
            fields = listed(op.strip_rows, op.width, op.first_row, op.rows, op.first_column, op.columns)
            return f"load_fractals({operands}, {fields}{', true' * op.transpose});"
        case cube.Mmad():
            return f"multiply({operands}, {listed(op.m, op.n, op.k, op.restart)}{', true' * op.k_aligned});"
    assert isinstance(op, cube.Fixpipe)
    mode = cube.CONVERSIONS[dtype_of(op.source), dtype_of(op.destination)]
    fields = listed(op.rows, op.columns, op.strip_rows, op.pitch, f"QuantMode_t::{mode}")
    return f"store_sums({operands}, {fields});"


def flag(op: cube.CrossCoreFlag) -> str:
    if isinstance(op, cube.CrossCoreSet):
        return f"CrossCoreSetFlag<{_WITHIN_A_BLOCK}, PIPE_{op.pipe}>({op.id});"
    return f"CrossCoreWaitFlag({op.id});"
