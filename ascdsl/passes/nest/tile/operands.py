"""Loading a part of a product's operand into L1."""

from collections.abc import Mapping
from typing import Any

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import stride
from ascdsl.analysis.products import Operand
from ascdsl.dialects import flow, nest, products
from ascdsl.dialects.base import dtype_of, value_type
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import Int, call, every, le, lt, maximum, select, substitute, symbol


class Loader:
    def __init__(self, operand: Operand, starts: Mapping[str, Int], scope: Scope) -> None:
        """It reads the index that picks the operand's matrix, if there is one."""
        self.operand, self.scope = operand, scope
        self.offset: Int = 0
        self.exists: Int = 1
        if isinstance(load := operand.value.owner, nest.Load) and load.index and load.run is None:
            name, at = (
                scope.names.fresh(f"{load.index.name_hint or 'index'}_read"),
                substitute(load.index_at, starts),
            )
            scope.add(flow.Read(load.index, var=name, at=at, typical=at % maximum(load.rows or 0, 1)))
            row = call("signed", symbol(name))
            self.exists = scope.let("in_range", every(le(0, row), lt(row, load.rows or 0)))
            self.offset = scope.let("looked_up", select(self.exists, row, 0)) * load.row_stride

    def load(
        self, starts: Mapping[str, Int], lengths: Mapping[str, Int], valid: Int, turn: Int, further: str = ""
    ) -> SSAValue:
        """Its rows may run along a `further` iterator too, which is the slower."""
        operand, load, starts = self.operand, self.operand.value.owner, dict(starts)
        rows = lengths[operand.outer] * lengths.get(further, 1)
        kind = value_type(dtype_of(operand.value), (rows, lengths[operand.inner]))
        if not isinstance(load, nest.Load):
            filled = self.scope.add(products.Filled(type=kind, value=int(not operand.is_right), turn=turn))
            filled.result.name_hint = "zeros" if operand.is_right else "ones"
            return filled.result
        offset, tensors, runs = self.offset, [load.tensor], dict[str, Any]()
        if load.strip is not None:  # a panel starts on a fractal
            offset += starts.pop(operand.inner) // operand.pitch * load.strip
        elif load.run is not None:
            first, starts[operand.outer] = starts[operand.outer], 0
            tensors += load.operands[1:]
            runs = {"run": load.run, "first": first, "run_stride": load.row_stride, "runs": load.rows}
            runs |= {
                "table_at": substitute(load.index_at, starts),
                "table_step": stride(load.index_at, operand.outer),
            }
        elif (
            lengths.get(further, 1) != 1
            and stride(load.at, further) != lengths[operand.outer] * operand.pitch
        ):
            runs = {"run": lengths[operand.outer], "run_stride": stride(load.at, further)}
        op = products.Matrix(
            *tensors,
            type=kind,
            offset=offset + substitute(load.at, {operand.inner: 0} | starts),
            pitch=operand.pitch,
            strip=load.strip,
            valid=every(self.exists, valid),
            turn=turn,
            **runs,
        )
        op.result.name_hint = "right" if operand.is_right else "left"
        return self.scope.add(op).result
