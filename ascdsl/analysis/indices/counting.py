"""Indices that only count, as `iota(M)[:, None] + iota(K) * M` does, and so can be part of an address."""

import operator
from collections.abc import Mapping

from xdsl.ir import SSAValue

from ascdsl.analysis.indices.domains import Iterators
from ascdsl.analysis.nests import inputs_of, needed_for, stride
from ascdsl.dialects import nest
from ascdsl.dialects.base import dtype_of, producer
from ascdsl.dialects.nest import axes_of
from ascdsl.symbolic.expr import Call, Int, nonnegative


def counted_row(index: SSAValue, rows: Int, iterators: Iterators) -> Int | None:
    """The index as a formula in the iterators, if it is affine and provably names one of so many rows."""
    if (row := formula_of(index, {})) is None:
        return None
    steps = (stride(row, axis) for axis in iterators.used_in(row))
    margins = (iterators.lowest(row), rows - 1 - iterators.highest(row))
    return row if all(map(nonnegative, (*steps, *margins))) else None


def formula_of(index: SSAValue, known: Mapping[SSAValue, Int]) -> Int | None:
    """The index as a formula, if it is affine in the iterators. Some values may have one already."""
    formulas = dict(known)
    for value in needed_for([index], lambda v: () if v in known else inputs_of(producer(v))):
        if dtype_of(value) != "i32":
            return None
        match op := value.owner:
            case _ if value in known:
                pass
            case nest.Iota():
                formulas[value] = op.at
            case nest.Constant(value=Call(function="wrap32", args=[number])) | nest.Constant(value=number):
                formulas[value] = number
            case nest.Map(function="mul") if all(map(axes_of, op.operands)):
                return None
            case nest.Map(function="add" | "sub" | "mul"):
                formulas[value] = getattr(operator, op.function)(*(formulas[each] for each in op.operands))
            case _:
                return None
    return formulas[index]
