"""What each built-in means: one record for each, which every other part of the compiler reads.

    elementwise   the element-wise functions; `record` says what a record holds
    reductions    the reductions
    conversions   casts: which are legal, and how the host does them
    host          formulas for the host, which computes whatever depends on scalars alone
    meanings      formulas for the reference, in NumPy

How the chip computes a built-in is not here but in `passes/tensor/decompose`, so that the reference
cannot agree with it by sharing a mistake.
"""

from collections.abc import Sequence

from ascdsl.builtins.conversions import CONVERSIONS, conversion_is_legal
from ascdsl.builtins.elementwise import ELEMENTWISE
from ascdsl.builtins.reductions import IDENTITY, REDUCTIONS

__all__ = ["ELEMENTWISE", "IDENTITY", "REDUCTIONS", "primitive_is_legal"]


def primitive_is_legal(function: str, operands: Sequence[str], result: str) -> bool:
    """For what a `nest.map` or a `tile.map` may compute."""
    if function == "broadcast":
        return list(operands) == [result]
    if (builtin := ELEMENTWISE.get(function)) is None:
        return function in CONVERSIONS and conversion_is_legal(function, operands, result)
    known = len(operands) == builtin.arity and operands[-1] in builtin.primitive
    return known and builtin.result(operands) == result
